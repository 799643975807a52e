#include "dense/halves.h"

#include "dense/multiply.h"
#include "dense/weighing.h"

/* A factor, with a row for each row or column of the result. */
typedef struct {
    ax_plane plane;
    ax_dtype dtype;
    int64_t rows;
} factor;

static bool has_dense_rows(factor f) { return f.plane.col == ax_itemsize(f.dtype); }

typedef struct {
    factor few, many;
    int64_t k;
    const ax_finish *finish;
} blending;

enum { COLUMNS = 256, TERMS = AX_TILE_BYTES / COLUMNS / sizeof(float) };

/* For a few tokens, and weights that are dense across their rows. */
static bool blend_columns(void *context, int64_t begin, int64_t end) {
    const blending *b = context;
    ax_tile_buffer weights;
    _Alignas(AX_ALIGNMENT) float tokens[AX_FEW_TOKENS * TERMS], sums[AX_FEW_TOKENS * 16 * COLUMNS];
    for (int64_t col = begin * COLUMNS, last = ax_min(end * COLUMNS, b->many.rows), cols; col < last; col += cols) {
        cols = ax_min(16 * COLUMNS, last - col);
        const ax_plane tile = {(char *)sums, cols * sizeof(float), sizeof(float)};
        for (int64_t term = 0; term < b->k; term += TERMS) {
            const int64_t terms = ax_min(TERMS, b->k - term);
            ax_load_tile(b->few.rows, terms, (char *)tokens, AX_F32, ax_plane_from(b->few.plane, 0, term),
                         b->few.dtype);
            for (int64_t i = 0; i < cols; i += COLUMNS) {
                const int64_t count = ax_min(COLUMNS, cols - i);
                const ax_plane from = ax_transposed(ax_plane_from(b->many.plane, col + i, term));
                for (int64_t l = 0; l < terms; l++)
                    for (int64_t at = 0; at < COLUMNS * from.col; at += AX_ALIGNMENT)
                        __builtin_prefetch((char *)((uintptr_t)from.data + l * from.row + COLUMNS * from.col + at));
                ax_load_tile(terms, count, weights.bytes, AX_F32, from, b->many.dtype);
                ax_kernels.product[AX_F32].general(&(ax_product){b->few.rows,
                                                                 count,
                                                                 terms,
                                                                 {(char *)tokens, terms * sizeof(float), sizeof(float)},
                                                                 {weights.bytes, count * sizeof(float), sizeof(float)},
                                                                 ax_plane_from(tile, 0, i),
                                                                 .update = term ? AX_ADD : AX_SET});
            }
        }
        ax_finish_tile(b->finish, 0, col, b->few.rows, cols, tile);
    }
    return true;
}

bool ax_multiply_halves(ax_product p, ax_dtype a_dtype, ax_dtype b_dtype, ax_dtype result) {
    factor x = {p.a, a_dtype, p.m}, weights = {ax_transposed(p.b), b_dtype, p.n};
    const bool is_thin = ax_min(p.m, p.n) <= AX_FEW_TOKENS;
    const bool swaps = is_thin || has_dense_rows(x) == has_dense_rows(weights) ? p.m > p.n : has_dense_rows(x);
    if (swaps) x = weights, weights = (factor){p.a, a_dtype, p.m};
    AX_FINISH(finish);
    finish.out = swaps ? ax_transposed(p.c) : p.c, finish.dtype = result;
    if (is_thin && !has_dense_rows(weights))
        return ax_parallel_in_shares(ax_ceil_div(weights.rows, COLUMNS), 8.0 * COLUMNS * p.k, blend_columns,
                                     &(blending){x, weights, p.k, &finish}) &&
               ax_carry_on();
    const int64_t size = ax_itemsize(weights.dtype);
    const ax_plane given = weights.plane;
    AX_SCRATCH char *copy = NULL;
    if (!has_dense_rows(weights)) {
        weights.plane = ax_padded(weights.dtype, NULL, p.k);
        if (!(weights.plane.data = copy = ax_alloc(weights.rows * weights.plane.row))) return false;
        ax_copy_matrix(size, weights.rows, p.k, weights.plane, given, AX_WHOLE);
    }
    return ax_weigh(&(ax_weighing){x.rows, weights.rows, p.k, x.plane, x.dtype, weights.plane,
                                   ax_plain_format(weights.dtype), .finish = &finish});
}
