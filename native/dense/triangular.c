#include "dense/triangular.h"

#include <math.h>

enum { PANEL = 16, BLOCK = 24 };

/* Where to halve a side, so that the products meet whole vectors. */
static int64_t first_half(int64_t n) { return ax_max(PANEL, (n + PANEL) / (2 * PANEL) * PANEL); }

static ax_triangle triangle_from(ax_triangle a, int64_t start) {
    a.matrix = ax_plane_from(a.matrix, start, start);
    return a;
}

static void substitute_block(ax_dtype dtype, int64_t n, ax_triangle a, int64_t count, ax_plane b) {
    enum { STRIP_BYTES = 768 }; /* of each row, so that the block stays in the nearest cache */
    for (int64_t strip = STRIP_BYTES / b.col, col = 0; col < count; col += strip)
        for (int64_t step = 0; step < n; step++) {
            int64_t i = a.lower ? step : n - 1 - step, known = a.lower ? 0 : i + 1;
            ax_kernels.factoring[dtype].eliminate(
                &(ax_elimination){ax_min(strip, count - col), step, ax_plane_from(b, i, col).data,
                                  ax_plane_from(b, known, col).data, b.row, ax_plane_from(a.matrix, i, known).data,
                                  a.matrix.col, a.conjugate, a.unit ? NULL : ax_plane_from(a.matrix, i, i).data});
        }
}

static void substitute(ax_dtype dtype, int64_t n, ax_triangle a, int64_t count, ax_plane b) {
    if (n <= BLOCK) {
        substitute_block(dtype, n, a, count, b);
        return;
    }
    int64_t half = first_half(n), early = a.lower ? 0 : half, late = a.lower ? half : 0;
    int64_t solved = a.lower ? half : n - half;
    substitute(dtype, solved, triangle_from(a, early), count, ax_plane_from(b, early, 0));
    ax_multiply(dtype, (ax_product){n - solved, count, solved, ax_plane_from(a.matrix, late, early),
                                    ax_plane_from(b, early, 0), ax_plane_from(b, late, 0), AX_SUBTRACT,
                                    .conjugate_a = a.conjugate});
    substitute(dtype, n - solved, triangle_from(a, late), count, ax_plane_from(b, late, 0));
}

typedef struct {
    ax_dtype dtype;
    int64_t n, count;
    ax_triangle a;
    ax_plane b;
} substitution;

/* The last group of columns takes the odd ones too, so that no part is narrow enough for another kernel. */
static bool substitute_groups(void *context, int64_t begin, int64_t end) {
    const substitution *s = context;
    int64_t last = end == s->count / PANEL ? s->count : end * PANEL;
    substitute(s->dtype, s->n, s->a, last - begin * PANEL, ax_plane_from(s->b, 0, begin * PANEL));
    return true;
}

void ax_substitute(ax_dtype dtype, int64_t n, ax_triangle a, int64_t count, ax_plane b) {
    if (count < 2 * PANEL * ax_free_threads())
        substitute(dtype, n, a, count, b);
    else
        ax_parallel_in_shares(count / PANEL, (double)b.col * n * (n + 64), substitute_groups,
                              &(substitution){dtype, n, count, a, b});
}

void ax_invert_lower(ax_dtype dtype, int64_t n, ax_triangle a, ax_plane identity) {
    int64_t half = n > 8 * PANEL ? first_half(n) : n;
    ax_substitute(dtype, n, a, half, identity);
    if (half < n) ax_invert_lower(dtype, n - half, triangle_from(a, half), ax_plane_from(identity, half, half));
}

void ax_exchange_rows(ax_dtype dtype, int64_t steps, const int *pivots, int64_t count, ax_plane x) {
    for (int64_t i = 0; i < steps; i++)
        if (pivots[i] != i)
            ax_kernels.factoring[dtype].exchange(count * x.col, x.data + i * x.row, x.data + pivots[i] * x.row);
}

typedef struct {
    ax_dtype dtype;
    int64_t m, n;
    ax_plane a;
    int *pivots;
    char *spare;
    bool singular;
} elimination;

int64_t ax_lu_spare_bytes(ax_dtype dtype, int64_t m) { return PANEL * ax_padded_pitch(dtype, m); }

/* A panel is factored with its columns dense. Its exchanges are then made in the whole rows, on both sides of it. */
static void factor_panel(elimination *e, int64_t start, int64_t width) {
    int64_t rows = e->m - start, size = e->a.col;
    ax_plane panel = ax_plane_from(e->a, start, start), columns = {e->spare, size, ax_padded_pitch(e->dtype, rows)};
    int *pivots = e->pivots + start;
    ax_copy_plane(size, rows, width, columns, panel);
    e->singular |= ax_kernels.factoring[e->dtype].factor_panel(rows, width, columns.data, columns.col, pivots);
    ax_copy_plane(size, rows, width, panel, columns);
    ax_exchange_rows(e->dtype, width, pivots, start, ax_plane_from(e->a, start, 0));
    ax_exchange_rows(e->dtype, width, pivots, e->n - start - width, ax_plane_from(panel, 0, width));
    for (int64_t i = 0; i < width; i++) pivots[i] += start;
}

/* Brings `count` more columns up to date with the `width` factored ones before them. */
static void carry_forward(const elimination *e, int64_t start, int64_t width, int64_t count) {
    ax_plane corner = ax_plane_from(e->a, start, start), right = ax_plane_from(corner, 0, width);
    ax_substitute(e->dtype, width, (ax_triangle){corner, .lower = true, .unit = true}, count, right);
    ax_multiply(e->dtype, (ax_product){e->m - start - width, count, width, ax_plane_from(corner, width, 0), right,
                                       ax_plane_from(right, width, 0), .update = AX_SUBTRACT});
}

static void factor_columns(elimination *e, int64_t start, int64_t width) {
    if (width <= PANEL) {
        factor_panel(e, start, width);
        return;
    }
    int64_t half = first_half(width);
    factor_columns(e, start, half);
    carry_forward(e, start, half, width - half);
    factor_columns(e, start + half, width - half);
}

bool ax_factor_lu(ax_dtype dtype, int64_t m, int64_t n, ax_plane a, int *pivots, char *spare) {
    elimination e = {dtype, m, n, a, pivots, spare, false};
    factor_columns(&e, 0, ax_min(m, n));
    if (n > m) carry_forward(&e, 0, m, n - m);
    return e.singular;
}

static int64_t factor_cholesky_block(ax_dtype dtype, int64_t n, ax_plane a) {
    void (*eliminate)(const ax_elimination *) = ax_kernels.factoring[dtype].eliminate;
    for (int64_t i = 0; i < n; i++) {
        char *diagonal = ax_plane_from(a, i, i).data, *above = ax_plane_from(a, 0, i).data;
        eliminate(&(ax_elimination){n - i, i, diagonal, above, a.row, above, a.row, .conjugate = true});
        double square = ax_read_real(dtype, diagonal);
        if (square <= 0) return i + 1;
        ax_write_real(dtype, diagonal, square < INFINITY ? sqrt(square) : NAN);
        eliminate(&(ax_elimination){n - i - 1, 0, diagonal + a.col, .divisor = diagonal});
    }
    return 0;
}

int64_t ax_factor_cholesky(ax_dtype dtype, int64_t n, ax_plane a) {
    if (n <= 2 * PANEL) return factor_cholesky_block(dtype, n, a);
    int64_t half = first_half(n), rest = n - half, failed = ax_factor_cholesky(dtype, half, a);
    if (failed) return failed;
    ax_plane right = ax_plane_from(a, 0, half), corner = ax_plane_from(a, half, half);
    ax_substitute(dtype, half, (ax_triangle){ax_transposed(a), .lower = true, .conjugate = true}, rest, right);
    ax_multiply(dtype, (ax_product){rest, rest, half, ax_transposed(right), right, corner, AX_SUBTRACT,
                                    .conjugate_a = true, .upper = true});
    return (failed = ax_factor_cholesky(dtype, rest, corner)) ? half + failed : 0;
}
