#include "dense/multiply.h"

#include <math.h>

static ax_product transposed(const ax_product *p) {
    return (ax_product){p->n,
                        p->m,
                        p->k,
                        ax_transposed(p->b),
                        ax_transposed(p->a),
                        ax_transposed(p->c),
                        p->update,
                        .conjugate_a = p->conjugate_b,
                        .conjugate_b = p->conjugate_a};
}

static ax_product_kernel choose_thin(ax_dtype dtype, const ax_product *p) {
    const ax_product_kernels *kernels = &ax_kernels.product[dtype];
    int64_t size = ax_itemsize(dtype);
    if (p->n <= AX_TINY && p->k >= (p->n == 1 ? 5 : AX_LONG_DOT) && p->a.col == size && p->b.row == size)
        return kernels->dots;
    return p->m == 1 && p->n >= 8 && p->b.col == size && p->c.col == size ? kernels->blend : NULL;
}

ax_product_kernel ax_choose_product(ax_dtype dtype, ax_product *p, bool *is_transposed) {
    *is_transposed = false;
    const ax_product_kernels *kernels = &ax_kernels.product[dtype];
    if (p->n <= AX_TINY && p->k <= AX_TINY && p->update == AX_SET && kernels->tiny) return kernels->tiny;
    ax_product_kernel thin = choose_thin(dtype, p);
    if (thin) return thin;
    ax_product other = transposed(p);
    if (p->upper || !(thin = choose_thin(dtype, &other))) return kernels->general;
    *p = other, *is_transposed = true;
    return thin;
}

double ax_product_cost(ax_dtype dtype, const ax_product *p) {
    double size = ax_itemsize(dtype), m = p->m, n = p->n, k = p->k;
    return size * (m * k + k * n + m * n + (1 + ax_is_complex(dtype)) * m * n * k / (p->upper ? 32 : 16)) + 200;
}

typedef struct {
    ax_product whole;
    ax_product_kernel kernel;
    int64_t down, across; /* the number of tiles */
    int64_t depth;        /* the most terms that are added between two chances to stop */
} tiling;

/* Cuts fall on whole blocks of the kernels. The strips of a triangle narrow as they grow taller. */
static int64_t cut(int64_t length, int64_t tile, int64_t tiles, int64_t unit, bool triangle) {
    double fraction = (double)tile / tiles;
    return tile == tiles ? length
                         : ax_min(length, llrint(length * (triangle ? sqrt(fraction) : fraction) / unit) * unit);
}

static bool multiply_tiles(void *context, int64_t begin, int64_t end) {
    const tiling *t = context;
    for (; begin < end; begin++) {
        ax_product p = t->whole;
        int64_t i = begin / t->across, j = begin % t->across, rows = p.m / t->down < 96 ? 6 : 12;
        int64_t row = cut(p.m, i, t->down, rows, false), col = cut(p.n, j, t->across, 16, p.upper);
        p.m = cut(p.m, i + 1, t->down, rows, false) - row, p.n = cut(p.n, j + 1, t->across, 16, p.upper) - col;
        p.a = ax_plane_from(p.a, row, 0), p.b = ax_plane_from(p.b, 0, col), p.c = ax_plane_from(p.c, row, col);
        p.diagonal += row - col;
        for (int64_t left = p.k; p.m && p.n && left; left -= p.k) {
            p.k = ax_min(left, t->depth);
            t->kernel(&p);
            if (left > p.k && !ax_carry_on()) return false;
            p.a = ax_plane_from(p.a, 0, p.k), p.b = ax_plane_from(p.b, p.k, 0);
            p.update = p.update == AX_SET ? AX_ADD : p.update;
        }
    }
    return true;
}

void ax_multiply(ax_dtype dtype, ax_product p) {
    enum { TILE_ROWS = 1024, TILE_ROW_BYTES = 2048 }; /* beyond these, smaller tiles cost no more packing */
    enum { DEPTH = 1 << 16, FEW_TERMS = 64, ENOUGH_ROWS = 96 };
    if (!p.m || !p.n || !p.k) return;
    bool is_transposed;
    ax_product_kernel kernel = ax_choose_product(dtype, &p, &is_transposed);
    double cost = ax_product_cost(dtype, &p);
    if (cost < AX_WORTH_THREADS) {
        kernel(&p);
        return;
    }
    tiling t = {p, kernel, 1, 1, cost > AX_LONG_PRODUCT ? DEPTH : p.k};
    int64_t threads = fmin(ax_free_threads(), 2 * cost / AX_WORTH_THREADS);
    if ((threads > 1 || cost > AX_LONG_PRODUCT) && p.m > AX_TINY) {
        t.down = p.upper ? 1 : ax_max(1, p.m / TILE_ROWS);
        t.across = ax_ceil_div(p.n * ax_itemsize(dtype), TILE_ROW_BYTES);
        /* With few terms, moving the result between caches costs more than packing twice. The next op goes by rows. */
        if (!p.upper && p.k <= FEW_TERMS && p.m >= ENOUGH_ROWS * threads) t.down = ax_max(t.down, threads);
    }
    while (t.down * t.across % threads && t.down * t.across < 8 * threads) {
        bool is_tall = !p.upper && p.m * t.across >= p.n * t.down;
        t.down += is_tall, t.across += !is_tall;
    }
    ax_parallel_interruptibly(t.down * t.across, cost / (t.down * t.across), multiply_tiles, &t);
}
