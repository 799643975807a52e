#include "dense/matrix.h"

enum { SIDE = 64 };

typedef struct {
    int64_t size, rows, cols;
    ax_plane to, from;
    ax_region region;
    bool skips_diagonal;
} copying;

static bool copy_bands(void *context, int64_t begin, int64_t end) {
    const copying *c = context;
    int64_t width = c->to.col == c->from.col ? c->cols : SIDE;
    for (int64_t row = begin * SIDE; row < ax_min(end * SIDE, c->rows); row += SIDE) {
        int64_t rows = ax_min(SIDE, c->rows - row);
        int64_t last = c->region == AX_LOWER ? ax_min(c->cols, c->skips_diagonal ? row : row + rows) : c->cols;
        for (int64_t col = c->region == AX_UPPER ? row : 0; col < last; col += width)
            ax_copy_plane(c->size, rows, ax_min(width, last - col), ax_plane_from(c->to, row, col),
                          ax_plane_from(c->from, row, col));
        for (int64_t i = 1; c->skips_diagonal && i < rows; i++)
            ax_copy_plane(c->size, 1, i, ax_plane_from(c->to, row + i, row), ax_plane_from(c->from, row + i, row));
    }
    return true;
}

static void run_copy(copying c) {
    ax_parallel(ax_ceil_div(c.rows, SIDE), 3.0 * SIDE * c.cols * c.size, copy_bands, &c);
}

void ax_copy_matrix(int64_t size, int64_t rows, int64_t cols, ax_plane to, ax_plane from, ax_region region) {
    if (rows <= SIDE && cols <= SIDE)
        ax_copy_plane(size, rows, cols, to, from);
    else if (to.row == size && to.col != size && cols > SIDE)
        run_copy((copying){size, cols, rows, ax_transposed(to), ax_transposed(from),
                           region == AX_WHOLE ? region : AX_UPPER + AX_LOWER - region, false});
    else
        run_copy((copying){size, rows, cols, to, from, region, false});
}

void ax_mirror_upper(int64_t size, int64_t n, ax_plane x) {
    run_copy((copying){size, n, n, x, ax_transposed(x), AX_LOWER, true});
}

typedef struct {
    int64_t cols;
    ax_plane x;
    ax_region region; /* less the diagonal, unless whole */
} clearing;

static bool clear_rows(void *context, int64_t begin, int64_t end) {
    const clearing *c = context;
    for (int64_t i = begin; i < end; i++) {
        int64_t first = c->region == AX_UPPER ? i + 1 : 0, last = c->region == AX_LOWER ? ax_min(i, c->cols) : c->cols;
        if (first < last) memset(ax_plane_from(c->x, i, first).data, 0, (last - first) * c->x.col);
    }
    return true;
}

void ax_keep_triangle(int64_t rows, int64_t cols, ax_plane x, bool upper) {
    ax_parallel(rows, cols * x.col, clear_rows, &(clearing){cols, x, upper ? AX_LOWER : AX_UPPER});
}

void ax_set_identity(ax_dtype dtype, int64_t rows, int64_t cols, ax_plane x) {
    ax_parallel(rows, cols * x.col, clear_rows, &(clearing){cols, x, AX_WHOLE});
    for (int64_t i = 0; i < ax_min(rows, cols); i++) ax_write_real(dtype, ax_plane_from(x, i, i).data, 1);
}
