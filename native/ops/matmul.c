/* Matrix products: shapes, the choice between our kernel and BLAS, and the division of the work over the pool. */
#include <limits.h>
#include <string.h>

#include "ops/ops.h"
#include "runtime/blas.h"

enum {
    SMALL_RESULT = 128 * 128, /* a long sum into a result up to this size is cut into slabs */
    SLAB = 2048,
    MOST_SLABS = 64,
};

enum { C, A, B };

typedef struct {
    ax_dtype dtype;
    const ax_blas *blas; /* NULL for our own kernel */
    ax_walk batch;
    ax_product whole;
    int64_t parts, share; /* each product is cut into parts of `share` rows, columns or terms */
    enum { ROWS, COLUMNS, TERMS } cut;
    int64_t slab_bytes; /* between the partial results, where terms are cut */
} products;

/* A matrix as BLAS sees its transpose, which is column-major if the matrix is row-major. */
typedef struct {
    const char *flag;
    int lead;
} blas_layout;

static bool blas_takes(ax_plane x, int64_t rows, int64_t cols, int64_t size, blas_layout *layout) {
    for (int turn = 0; turn < 2; turn++) {
        int64_t lead = rows == 1 ? cols : x.row / size;
        if ((x.col == size || cols == 1) && (rows == 1 || x.row % size == 0) && lead >= cols && lead <= INT_MAX) {
            *layout = (blas_layout){turn ? "T" : "N", (int)lead};
            return true;
        }
        int64_t former_rows = rows;
        x = ax_transposed(x), rows = cols, cols = former_rows;
    }
    return false;
}

static void mirror_triangle(const ax_product *p, int64_t size) {
    for (int64_t i = 1; i < p->m; i++)
        ax_copy_plane(size, 1, i, ax_plane_from(p->c, i, 0), ax_plane_from(ax_transposed(p->c), i, 0));
}

/* In column-major terms this computes c' = b' a'. */
static void multiply_by_blas(const ax_blas *blas, ax_dtype dtype, const ax_product *p) {
    static const float single_one[2] = {1, 0};
    static const double double_one[2] = {1, 0}, zero[2];
    const void *one = ax_real_of(dtype) == AX_F32 ? (const void *)single_one : double_one;
    int64_t size = ax_itemsize(dtype);
    blas_layout a, b;
    if (!blas_takes(p->a, p->m, p->k, size, &a) || !blas_takes(p->b, p->k, p->n, size, &b)) __builtin_unreachable();
    int m = p->m, n = p->n, k = p->k, ldc = p->c.row / size, unit = 1;
    if (n == 1) {
        bool dense_rows = *a.flag == 'N';
        blas->gemv(dense_rows ? "T" : "N", dense_rows ? &k : &m, dense_rows ? &m : &k, one, p->a.data, &a.lead,
                   p->b.data, *b.flag == 'N' ? &b.lead : &unit, zero, p->c.data, &ldc);
    } else if (m == 1) {
        bool dense_rows = *b.flag == 'N';
        blas->gemv(b.flag, dense_rows ? &n : &k, dense_rows ? &k : &n, one, p->b.data, &b.lead, p->a.data,
                   *a.flag == 'N' ? &unit : &a.lead, zero, p->c.data, &unit);
    } else if (m == n && p->a.data == p->b.data && p->a.row == p->b.col && p->a.col == p->b.row) {
        blas->syrk("L", b.flag, &n, &k, one, p->b.data, &b.lead, zero, p->c.data, &ldc);
        mirror_triangle(p, size);
    } else {
        blas->gemm(b.flag, a.flag, &n, &m, &k, one, p->b.data, &b.lead, p->a.data, &a.lead, zero, p->c.data, &ldc);
    }
}

static bool multiply_parts(void *context, int64_t begin, int64_t end) {
    const products *all = context;
    ax_cursor at;
    ax_seek(&all->batch, begin / all->parts, &at);
    for (int64_t part = begin % all->parts; begin < end; begin++) {
        ax_product p = all->whole;
        int64_t from = part * all->share, *length = all->cut == ROWS ? &p.m : all->cut == COLUMNS ? &p.n : &p.k;
        *length = ax_min(all->share, *length - from);
        p.a.data += at.offsets[A] + from * (all->cut == ROWS ? p.a.row : all->cut == TERMS ? p.a.col : 0);
        p.b.data += at.offsets[B] + from * (all->cut == COLUMNS ? p.b.col : all->cut == TERMS ? p.b.row : 0);
        p.c.data += at.offsets[C] +
                    (all->cut == TERMS ? part * all->slab_bytes : from * (all->cut == ROWS ? p.c.row : p.c.col));
        all->blas ? multiply_by_blas(all->blas, all->dtype, &p) : ax_kernels.product[all->dtype](&p);
        if (++part == all->parts) part = 0, ax_advance(&all->batch, &at);
    }
    return true;
}

static ax_plane matrix_of(const ax_array *x) {
    return (ax_plane){ax_data(x), x->strides[x->ndim - 2], x->strides[x->ndim - 1]};
}

static bool worth_blas(ax_dtype dtype, int64_t m, int64_t n, int64_t k) {
    double volume = (double)m * n * k;
    if (!ax_is_floating(dtype) || ax_max(m, ax_max(n, k)) > INT_MAX) return false;
    if (ax_is_complex(dtype)) return volume > 128;
    if (m == 1 || n == 1) return volume > 16384 && m * n > 1;
    return ax_min(m, n) > 16 && volume > 128.0 * 128 * 128;
}

/* `x` as `dtype`, in a layout that the chosen routine reads. */
static ax_array *operand_for(const ax_array *x, ax_dtype dtype, bool blas) {
    blas_layout unused;
    ax_array *ready = ax_converted(x, dtype);
    if (!ready || !blas ||
        blas_takes(matrix_of(ready), x->shape[x->ndim - 2], x->shape[x->ndim - 1], ax_itemsize(dtype), &unused))
        return ready;
    ax_release(ready);
    return ax_copy(x, dtype, true);
}

static void plan_products(products *all, const ax_array *a, const ax_array *b, const ax_array *c) {
    int64_t strides[3][AX_MAX_DIMS];
    int ndim = c->ndim - 2;
    const ax_array *arrays[] = {c, a, b};
    for (int k = 0; k < 3; k++) ax_broadcast_strides(arrays[k], c->ndim, strides[k]);
    ax_plan_walk(&all->batch, ndim, c->shape, 3, (const int64_t *[]){strides[C], strides[A], strides[B]}, false);
    ax_product *p = &all->whole;
    *p = (ax_product){c->shape[ndim], c->shape[ndim + 1], a->shape[a->ndim - 1],
                      matrix_of(a),   matrix_of(b),       matrix_of(c)};
    all->parts = 1, all->cut = ROWS, all->share = p->m;
}

/* Matrices that follow one another and meet the same `b` are one tall matrix. */
static void stack_rows(ax_array *a, const ax_array *b, ax_array *c) {
    for (int i = 0; i < b->ndim - 2; i++)
        if (b->shape[i] != 1) return;
    while (a->ndim > 2) {
        int outer = a->ndim - 3, rows = outer + 1;
        if (a->shape[rows] == 1) a->strides[rows] = a->strides[outer];
        if (a->shape[outer] > 1 && a->strides[outer] != a->shape[rows] * a->strides[rows]) return;
        int64_t height = a->shape[outer] * a->shape[rows];
        ax_drop_axis(a, outer), ax_resize_axis(a, outer, height);
        ax_drop_axis(c, c->ndim - 3), ax_resize_axis(c, c->ndim - 2, height);
    }
}

/* c = a @ b, for arrays of matrices with elements to compute; `c` is row-major and has a dtype with a kernel. */
static bool multiply(ax_array *given_a, ax_array *given_b, ax_array *c) {
    stack_rows(given_a, given_b, c);
    while (given_b->ndim > c->ndim) ax_drop_axis(given_b, 0);
    int64_t m = c->shape[c->ndim - 2], n = c->shape[c->ndim - 1], k = given_a->shape[given_a->ndim - 1];
    products all;
    all.dtype = c->dtype;
    all.blas = NULL;
    if (worth_blas(c->dtype, m, n, k) && !(all.blas = ax_open_blas(c->dtype))) return false;
    AX_LOCAL ax_array *a = operand_for(given_a, c->dtype, all.blas), *b = operand_for(given_b, c->dtype, all.blas);
    if (!a || !b) return false;
    plan_products(&all, a, b, c);
    double size = ax_itemsize(c->dtype),
           cost = size * ((double)m * k + k * n + m * n) + size * size / 48 * m * n * k + 200;
    AX_LOCAL ax_array *slabs = NULL;
    if (m * n <= SMALL_RESULT && k >= 2 * SLAB) {
        int64_t most = ax_max(MOST_SLABS, SMALL_RESULT / (m * n));
        all.cut = TERMS, all.share = ax_round_up(ax_ceil_div(k, most), SLAB), all.parts = ax_ceil_div(k, all.share);
        if (!(slabs = ax_new(2, (int64_t[]){all.parts, c->size}, c->dtype, c->device))) return false;
        all.whole.c.data = ax_data(slabs), all.slab_bytes = slabs->strides[0];
    } else if (cost >= AX_WORTH_THREADS && all.batch.size < 4 * ax_free_threads()) {
        /* BLAS packs the operand that the parts share once for each, so it gets as few parts as will do. */
        int64_t wanted = ax_free_threads() * (all.blas && m > 1 && n > 1 ? 1 : 4), length = ax_max(m, n);
        all.cut = m >= n ? ROWS : COLUMNS;
        all.share = ax_round_up(ax_ceil_div(length, wanted), all.cut == ROWS && !all.blas ? 12 : all.blas ? 16 : 64);
        if (!all.blas && length % all.share == 1 && all.cut == COLUMNS)
            all.share *= 2; /* one column is summed otherwise */
        all.parts = ax_ceil_div(length, all.share);
    }
    ax_parallel(all.batch.size * all.parts, cost / all.parts, multiply_parts, &all);
    if (!slabs) return true;
    AX_LOCAL ax_array *total = ax_accumulate(AX_FOLD_SUM, slabs, &(ax_ints){1, {0}}, &c->dtype, false);
    if (total) memcpy(ax_data(c), ax_data(total), c->size * ax_itemsize(c->dtype));
    return total != NULL;
}

/* Integers wrap alike whatever their sign, and a sum of booleans as floats cannot return to zero. */
static ax_dtype multiplied_as(ax_dtype dtype) {
    if (ax_kind_of(dtype) == AX_INTEGER) return ax_itemsize(dtype) == 8 ? AX_I64 : AX_I32;
    return dtype == AX_BOOL ? AX_F32 : ax_computed_as(dtype);
}

/* Adds an axis of length 1 to a window, with the stride that a dense array would have there. */
static void insert_axis(ax_array *x, int axis) {
    for (int i = x->ndim++; i > axis; i--) x->shape[i] = x->shape[i - 1], x->strides[i] = x->strides[i - 1];
    x->shape[axis] = 1;
    x->strides[axis] = axis + 1 < x->ndim ? x->shape[axis + 1] * x->strides[axis + 1] : ax_itemsize(x->dtype);
}

ax_array *ax_matmul(const ax_array *x1, const ax_array *x2) {
    if (x1->ndim == 0 || x2->ndim == 0)
        return ax_null(AX_VALUE_ERROR, "shapes %s and %s: a 0-d array has no matrix product; use *", AX_SHAPE(x1),
                       AX_SHAPE(x2));
    ax_window windows[3];
    ax_array *a = ax_open_window(&windows[A], x1), *b = ax_open_window(&windows[B], x2);
    if (x1->ndim == 1) insert_axis(a, 0);
    if (x2->ndim == 1) insert_axis(b, 1);
    int64_t k = a->shape[a->ndim - 1];
    if (k != b->shape[b->ndim - 2])
        return ax_null(AX_VALUE_ERROR, "shapes %s and %s do not align: %" PRId64 " columns meet %" PRId64 " rows",
                       AX_SHAPE(x1), AX_SHAPE(x2), k, b->shape[b->ndim - 2]);
    ax_ints shape;
    shape.count = 0;
    if (!ax_broadcast_into(&shape, a->ndim - 2, a->shape) || !ax_broadcast_into(&shape, b->ndim - 2, b->shape))
        return ax_null(AX_VALUE_ERROR, "the leading axes of shapes %s and %s could not be broadcast together",
                       AX_SHAPE(x1), AX_SHAPE(x2));
    int batch_ndim = shape.count;
    if (x1->ndim > 1) shape.items[shape.count++] = a->shape[a->ndim - 2];
    if (x2->ndim > 1) shape.items[shape.count++] = b->shape[b->ndim - 1];
    ax_dtype dtype = ax_promote(x1->dtype, x2->dtype);
    if (k == 0) return ax_new_zeros(shape.count, shape.items, dtype, x1->device);
    AX_LOCAL ax_array *out = ax_new(shape.count, shape.items, multiplied_as(dtype), x1->device);
    if (out && ax_has_work(out)) {
        ax_array *c = ax_open_window(&windows[C], out);
        if (x2->ndim == 1) insert_axis(c, c->ndim);
        if (x1->ndim == 1) insert_axis(c, batch_ndim);
        if (!multiply(a, b, c)) return NULL;
    }
    return ax_finish_as(ax_take(&out), dtype);
}
