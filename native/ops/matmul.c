/* `matmul`: shapes, dtypes, batches, and long sums. */
#include <string.h>

#include "dense/halves.h"
#include "dense/multiply.h"
#include "ops/ops.h"

enum {
    SMALL_RESULT = 128 * 128, /* a long sum into a result up to this size is cut into slabs */
    SLAB = 2048,
    MOST_SLABS = 64,
};

enum { C, A, B };

bool ax_sums_in_slabs(int64_t m, int64_t n, int64_t k) { return m * n <= SMALL_RESULT && k >= 2 * SLAB; }

/* A batch of products. Each may be cut into `slabs` of `depth` terms, whose results are `slab_bytes` apart. */
typedef struct {
    ax_dtype dtype;
    ax_walk batch;
    ax_product first;
    ax_product_kernel kernel; /* NULL if each product is cut into tiles */
    bool is_transposed;
    int64_t slabs, depth, slab_bytes;
} products;

static bool multiply_members(void *context, int64_t begin, int64_t end) {
    const products *all = context;
    ax_product p = all->first;
    ax_cursor at;
    ax_seek(&all->batch, begin / all->slabs, &at);
    for (int64_t slab = begin % all->slabs; begin < end; begin++) {
        int64_t from = slab * all->depth;
        p.k = ax_min(all->depth, all->first.k - from);
        p.a.data = all->first.a.data + at.offsets[all->is_transposed ? B : A] + from * p.a.col;
        p.b.data = all->first.b.data + at.offsets[all->is_transposed ? A : B] + from * p.b.row;
        p.c.data = all->first.c.data + at.offsets[C] + slab * all->slab_bytes;
        all->kernel ? all->kernel(&p) : ax_multiply(all->dtype, p);
        if (p.upper) ax_mirror_upper(ax_itemsize(all->dtype), p.n, p.c);
        if (++slab == all->slabs) slab = 0, ax_advance(&all->batch, &at);
    }
    return all->kernel || ax_carry_on();
}

static ax_plane matrix_of(const ax_array *x) {
    return (ax_plane){ax_data(x), x->strides[x->ndim - 2], x->strides[x->ndim - 1]};
}

/* Whether each product is of a matrix and its own transpose, and large enough to gain by computing half. */
static bool is_symmetric(const products *all) {
    const ax_product *p = &all->first;
    bool mirrors = p->m == p->n && p->a.data == p->b.data && p->a.row == p->b.col && p->a.col == p->b.row;
    for (int d = 0; mirrors && d < all->batch.ndim; d++) mirrors = all->batch.strides[d][A] == all->batch.strides[d][B];
    return mirrors && (ax_is_complex(all->dtype) || (p->n >= 64 && p->k >= 64));
}

static void plan_products(products *all, const ax_array *a, const ax_array *b, const ax_array *c) {
    int64_t strides[3][AX_MAX_DIMS];
    int ndim = c->ndim - 2;
    const ax_array *arrays[] = {c, a, b};
    for (int k = 0; k < 3; k++) ax_broadcast_strides(arrays[k], c->ndim, strides[k]);
    ax_plan_walk(&all->batch, ndim, c->shape, 3, (const int64_t *[]){strides[C], strides[A], strides[B]}, false);
    all->dtype = c->dtype;
    all->first = (ax_product){c->shape[ndim], c->shape[ndim + 1], a->shape[a->ndim - 1], matrix_of(a),
                              matrix_of(b),   matrix_of(c),       .update = AX_SET};
    all->first.upper = is_symmetric(all);
    all->slabs = 1, all->depth = all->first.k, all->slab_bytes = 0;
}

/* `x` as `dtype`. If `for_dots`, the elements along `axis` are made dense, for the kernel that takes dot products. */
static ax_array *operand_for(const ax_array *x, ax_dtype dtype, int axis, bool for_dots) {
    int64_t size = ax_itemsize(dtype);
    if (!for_dots || (x->dtype == dtype && x->strides[axis] == size)) return ax_converted(x, dtype);
    ax_array *copy = ax_new(x->ndim, x->shape, dtype, x->device);
    if (!copy) return NULL;
    if (axis == x->ndim - 2) copy->strides[axis] = size, copy->strides[axis + 1] = x->shape[axis] * size;
    ax_copy_into(copy, x);
    return copy;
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
static bool multiply(ax_array *given_a, ax_array *given_b, ax_array *c, bool conjugates) {
    stack_rows(given_a, given_b, c);
    while (given_b->ndim > c->ndim) ax_drop_axis(given_b, 0);
    int64_t m = c->shape[c->ndim - 2], n = c->shape[c->ndim - 1], k = given_a->shape[given_a->ndim - 1];
    int rows_a = given_a->ndim - 2, rows_b = given_b->ndim - 2;
    bool is_long = k >= AX_LONG_DOT && ax_max(m, n) >= 8;
    bool few_rows = is_long && m <= AX_TINY && given_b->strides[rows_b] == ax_itemsize(given_b->dtype);
    bool few_cols = is_long && n <= AX_TINY && given_a->strides[rows_a + 1] == ax_itemsize(given_a->dtype);
    AX_LOCAL ax_array *a = operand_for(given_a, c->dtype, rows_a + 1, few_rows);
    AX_LOCAL ax_array *b = operand_for(given_b, c->dtype, rows_b, few_cols);
    if (!a || !b || !ax_reserve_room()) return false;
    products all;
    plan_products(&all, a, b, c);
    if (conjugates) all.first.conjugate_a = true, all.first.upper = false;
    AX_LOCAL ax_array *slabs = NULL;
    if (ax_sums_in_slabs(m, n, k)) {
        int64_t most = ax_max(MOST_SLABS, SMALL_RESULT / (m * n));
        all.depth = ax_round_up(ax_ceil_div(k, most), SLAB), all.slabs = ax_ceil_div(k, all.depth);
        if (!(slabs = ax_new(2, (int64_t[]){all.slabs, c->size}, c->dtype, c->device))) return false;
        all.first.c.data = ax_data(slabs), all.slab_bytes = slabs->strides[0];
    }
    int64_t count = all.batch.size * all.slabs;
    double cost = ax_product_cost(c->dtype, &all.first) / all.slabs;
    bool is_uneven = count == 1 || (count < 4 * ax_free_threads() && count % ax_free_threads());
    bool takes_turns = !slabs && cost >= AX_WORTH_THREADS && is_uneven;
    all.kernel = NULL, all.is_transposed = false;
    if (!takes_turns && cost <= AX_LONG_PRODUCT)
        all.kernel = ax_choose_product(c->dtype, &all.first, &all.is_transposed);
    if (!(takes_turns ? multiply_members(&all, 0, count)
                      : ax_parallel_interruptibly(count, cost, multiply_members, &all)))
        return false;
    if (!slabs) return true;
    AX_LOCAL ax_array *total = ax_accumulate(AX_FOLD_SUM, slabs, &(ax_ints){1, {0}}, &c->dtype, false);
    if (total) memcpy(ax_data(c), ax_data(total), c->size * ax_itemsize(c->dtype));
    return total != NULL;
}

typedef struct {
    products all;
    ax_dtype a_dtype, b_dtype;
} halves;

static bool multiply_half_members(void *context, int64_t begin, int64_t end) {
    const halves *h = context;
    ax_cursor at;
    for (ax_seek(&h->all.batch, begin, &at); begin < end; begin++, ax_advance(&h->all.batch, &at)) {
        ax_product p = h->all.first;
        p.a.data += at.offsets[A], p.b.data += at.offsets[B], p.c.data += at.offsets[C];
        if (!ax_multiply_halves(p, h->a_dtype, h->b_dtype, h->all.dtype)) return false;
    }
    return true;
}

/* Whether a factor in half precision is better converted as it is read. Few results gain more from slabs. */
static bool suits_halves(const ax_array *a, const ax_array *b) {
    enum { LEAST_ELEMENTS = 4096, FEWEST_TERMS = 32, FEWEST_LINES = 32 };
    const int64_t m = a->shape[a->ndim - 2], n = b->shape[b->ndim - 1], k = a->shape[a->ndim - 1];
    if (ax_computed_as(a->dtype) != AX_F32 || ax_computed_as(b->dtype) != AX_F32 || !ax_is_aligned(a) ||
        !ax_is_aligned(b))
        return false;
    const int64_t lines = ax_max(ax_is_half(a->dtype) * m, ax_is_half(b->dtype) * n);
    return lines * k >= LEAST_ELEMENTS && lines >= FEWEST_LINES && lines >= ax_min(m, n) && k >= FEWEST_TERMS;
}

static bool multiply_halves(ax_array *a, ax_array *b, ax_array *c) {
    stack_rows(a, b, c);
    while (b->ndim > c->ndim) ax_drop_axis(b, 0);
    halves h = {.a_dtype = a->dtype, b->dtype};
    plan_products(&h.all, a, b, c);
    h.all.first.upper = false;
    const int64_t count = h.all.batch.size;
    if (!ax_reserve_room()) return false;
    return count < 4 * ax_free_threads() && count % ax_free_threads()
               ? multiply_half_members(&h, 0, count)
               : ax_parallel_interruptibly(count, ax_product_cost(AX_F32, &h.all.first), multiply_half_members, &h);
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

/* Whether it is one product of vectors or tiny matrices, which needs no conversion, no plan and no threads. */
static bool is_slight(const ax_array *a, const ax_array *b) {
    if (a->dtype != b->dtype || multiplied_as(a->dtype) != a->dtype || !ax_has_work(a) || !b->size) return false;
    if (!a->ndim || !b->ndim || a->ndim > 2 || b->ndim > 2 || a->shape[a->ndim - 1] != b->shape[0] ||
        b->shape[0] >= 2 * SLAB)
        return false;
    return (a->ndim == 1 || a->shape[0] < 8) && (b->ndim == 1 || b->shape[1] < 8) && ax_data(a) != ax_data(b) &&
           ax_is_aligned(a) && ax_is_aligned(b);
}

static ax_array *multiply_slight(const ax_array *a, const ax_array *b) {
    int64_t size = ax_itemsize(a->dtype), k = b->shape[0], lengths[] = {a->ndim > 1 ? a->shape[0] : 1, b->size / k};
    ax_array *out =
        ax_reserve_room() ? ax_new(a->ndim + b->ndim - 2, lengths + (a->ndim == 1), a->dtype, a->device) : NULL;
    if (!out) return NULL;
    ax_plane left = a->ndim > 1 ? matrix_of(a) : (ax_plane){ax_data(a), k * a->strides[0], a->strides[0]};
    ax_plane right = b->ndim > 1 ? matrix_of(b) : (ax_plane){ax_data(b), b->strides[0], size};
    ax_product p = {lengths[0], lengths[1], k, left, right, {ax_data(out), lengths[1] * size, size}, .update = AX_SET};
    ax_choose_product(a->dtype, &p, &(bool){false})(&p);
    return out;
}

static ax_array *product_of(const ax_array *x1, const ax_array *x2, bool conjugates) {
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
    const bool has_halves = suits_halves(a, b);
    AX_LOCAL ax_array *out = ax_new(shape.count, shape.items, has_halves ? dtype : multiplied_as(dtype), x1->device);
    if (out && ax_has_work(out)) {
        ax_array *c = ax_open_window(&windows[C], out);
        if (x2->ndim == 1) insert_axis(c, c->ndim);
        if (x1->ndim == 1) insert_axis(c, batch_ndim);
        if (!(has_halves ? multiply_halves(a, b, c) : multiply(a, b, c, conjugates))) return NULL;
    }
    return ax_finish_as(ax_take(&out), dtype);
}

ax_array *ax_matmul(const ax_array *x1, const ax_array *x2) {
    return is_slight(x1, x2) ? multiply_slight(x1, x2) : product_of(x1, x2, false);
}

ax_array *ax_conjugate_dot(const ax_array *x1, const ax_array *x2) {
    if (!ax_is_complex(x1->dtype) || !ax_is_complex(x2->dtype))
        return ax_null(AX_TYPE_ERROR, "needs complex numbers, not %s and %s", ax_dtype_name(x1->dtype),
                       ax_dtype_name(x2->dtype));
    if (x1->ndim != 1 || x2->ndim != 1)
        return ax_null(AX_VALUE_ERROR, "needs vectors, not shapes %s and %s", AX_SHAPE(x1), AX_SHAPE(x2));
    return product_of(x1, x2, true);
}
