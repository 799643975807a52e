/* Reads and writes through integer arrays. Indices become checked byte offsets before any element moves, except that
 * one index array may be used as it is. A write checks that one beforehand too. */
#include <string.h>

#include "kernels/isa.h"
#include "ops/in_order.h"

typedef struct {
    const int64_t *indices;
    int64_t *offsets;
    int64_t length, stride;
    int axis;
    bool is_unsigned;
} resolution;

static inline bool resolve(const resolution *r, int64_t index, int64_t *offset) {
    int64_t wrapped = index;
    if (__builtin_expect((uint64_t)index >= (uint64_t)r->length, 0) &&
        (r->is_unsigned || (uint64_t)(wrapped += r->length) >= (uint64_t)r->length))
        return ax_fail(AX_INDEX_ERROR, AX_OUT_OF_BOUNDS, r->is_unsigned && index < 0 ? INT64_MAX : index, r->axis,
                       r->length);
    *offset = wrapped * r->stride;
    return true;
}

static bool resolve_indices(void *context, int64_t begin, int64_t end) {
    const resolution r = *(resolution *)context;
    for (int64_t i = begin; i < end; i++)
        if (!resolve(&r, r.indices[i], &r.offsets[i])) return false;
    return true;
}

static bool check_indices(void *context, int64_t begin, int64_t end) {
    const resolution r = *(resolution *)context;
    int64_t signs = 0;
    for (int64_t i = begin; i < end; i++) signs |= (r.indices[i] + r.length) | (r.length - 1 - r.indices[i]);
    for (int64_t i = begin; signs < 0 && i < end; i++)
        if (!resolve(&r, r.indices[i], &(int64_t){0})) return false;
    return true;
}

static resolution resolution_for(const ax_array *x, int axis, const ax_array *index) {
    return (resolution){NULL, NULL, x->shape[axis], x->strides[axis], axis, index->dtype == AX_U64};
}

static ax_array *offsets_along(const ax_array *x, int axis, const ax_array *index, bool used) {
    if (ax_kind_of(index->dtype) != AX_INTEGER)
        return ax_null(AX_INDEX_ERROR, "indices must be integers, not %s", ax_dtype_name(index->dtype));
    AX_LOCAL ax_array *dense = ax_dense(index, AX_I64);
    AX_LOCAL ax_array *offsets = dense ? ax_new(index->ndim, index->shape, AX_I64, x->device) : NULL;
    if (!offsets || !ax_has_work(offsets) || (!used && index->ndim)) return ax_take(&offsets);
    resolution r = resolution_for(x, axis, index);
    r.indices = (int64_t *)ax_data(dense), r.offsets = (int64_t *)ax_data(offsets);
    return ax_parallel(offsets->size, AX_COST_SCALAR / 2, resolve_indices, &r) ? ax_take(&offsets) : NULL;
}

/* The selected elements, as an array of `shape`: each is at its place in `x` plus its place in `offsets`, and if
 * `direct` is set, plus what that index gives. */
typedef struct {
    int ndim;
    int64_t shape[AX_MAX_DIMS], in_x[AX_MAX_DIMS], in_offsets[AX_MAX_DIMS], in_direct[AX_MAX_DIMS];
    const ax_array *direct;
    resolution along;
} selection;

/* Which index can be used in place, or -1. It must have the dtype for that, and each of its elements must be met. */
static int choose_direct(const ax_array *x, const ax_arrays *indices, const ax_ints *shape, bool reading) {
    for (int k = 0; ax_has_work(x) && k < indices->count; k++) {
        const ax_array *index = ax_at(indices, k);
        bool is_whole =
            index->ndim == shape->count && !memcmp(index->shape, shape->items, index->ndim * sizeof(int64_t));
        if (!reading && (!ax_is_row_major(index) || ax_may_overlap(index, x))) continue;
        if (is_whole && index->size > 1 && index->dtype == AX_I64 && ax_is_aligned(index)) return k;
    }
    return -1;
}

static ax_array *select_elements(selection *s, const ax_array *x, const ax_arrays *indices, int64_t first,
                                 bool reading) {
    int axis;
    if (!ax_resolve_axis(first, x->ndim, &axis)) return NULL;
    if (indices->count < 1 || indices->count > x->ndim - axis)
        return ax_null(AX_INDEX_ERROR, "%" PRId64 " index arrays do not fit shape %s from axis %d", indices->count,
                       AX_SHAPE(x), axis);
    ax_ints shape = {0};
    for (int k = 0; k < indices->count; k++)
        if (!ax_broadcast_into(&shape, ax_at(indices, k)->ndim, ax_at(indices, k)->shape))
            return ax_null(AX_INDEX_ERROR, "an index array of shape %s does not broadcast with the others, such as %s",
                           AX_SHAPE(ax_at(indices, k)), AX_SHAPE(ax_at(indices, 0)));
    s->ndim = x->ndim - indices->count + shape.count;
    if (s->ndim > AX_MAX_DIMS) return ax_null(AX_INDEX_ERROR, "the index gives more than %d dimensions", AX_MAX_DIMS);
    bool used = true;
    for (int i = 0; i < shape.count; i++) used &= shape.items[i] > 0;
    int direct = choose_direct(x, indices, &shape, reading);
    s->direct = direct < 0 ? NULL : ax_at(indices, direct);
    if (s->direct) s->along = resolution_for(x, axis + direct, s->direct);
    AX_LOCAL ax_array *offsets = NULL;
    for (int k = 0; k < indices->count; k++) {
        if (k == direct && !reading) {
            s->along.indices = (const int64_t *)ax_data(s->direct);
            if (!ax_parallel(s->direct->size, AX_COST_SCALAR / 2, check_indices, &s->along)) return NULL;
        }
        if (k == direct) continue;
        AX_LOCAL ax_array *earlier = ax_take(&offsets), *next = offsets_along(x, axis + k, ax_at(indices, k), used);
        offsets = !earlier || !next ? ax_take(&next)
                                    : ax_elementwise(AX_OP_add, (const ax_operand *[]){&(ax_operand){.array = earlier},
                                                                                       &(ax_operand){.array = next}});
        if (offsets) continue;
        if (direct >= 0 && direct < k)
            ax_release(offsets_along(x, axis + direct, s->direct, used)); /* its error comes first */
        return NULL;
    }
    if (!offsets && !(offsets = ax_new_zeros(0, NULL, AX_I64, x->device))) return NULL;
    int64_t strides[AX_MAX_DIMS];
    ax_broadcast_strides(offsets, shape.count, strides);
    for (int i = 0; i < s->ndim; i++) {
        bool indexed = i >= axis && i < axis + shape.count;
        int own = i < axis ? i : i - shape.count + indices->count;
        s->shape[i] = indexed ? shape.items[i - axis] : x->shape[own];
        s->in_x[i] = indexed ? 0 : x->strides[own];
        s->in_offsets[i] = indexed ? strides[i - axis] : 0;
        s->in_direct[i] = indexed && s->direct ? s->direct->strides[i - axis] : 0;
    }
    return ax_take(&offsets);
}

enum { PLAIN, INDEXED, OFFSETS, DIRECT, OPERANDS };

typedef enum { READ, WRITE, COMBINE } motion;

typedef struct {
    ax_walk walk; /* over blocks of the two innermost dimensions */
    int64_t block[2], length[2], strides[2][OPERANDS];
    char *data[OPERANDS];
    ax_dtype dtype;
    motion motion;
    const resolution *along; /* of the direct index, if there is one */
    const ax_stepper *stepper;
} transfer;

static void prefetch_row(const char *row, int64_t bytes) {
    for (int64_t at = 0; at < ax_min(bytes + AX_ALIGNMENT - 1, 512); at += AX_ALIGNMENT) __builtin_prefetch(row + at);
}

static inline __attribute__((always_inline)) bool move_rows(const transfer *t, int64_t size, bool writing,
                                                            bool is_direct, int64_t rows, int64_t cols,
                                                            char *const *data) {
    enum { AHEAD = 8 };
    const int64_t plain_step = t->strides[0][PLAIN], indexed_step = t->strides[0][INDEXED];
    const int64_t offset_step = t->strides[0][OFFSETS], direct_step = t->strides[0][DIRECT], *down = t->strides[1];
    const resolution along = is_direct ? *t->along : (resolution){0};
    bool runs = offset_step == 0 && direct_step == 0 && plain_step == size && indexed_step == size && cols * size >= 32;
    for (int64_t r = 0, shift = 0; r < rows; r++) {
        char *plain = data[PLAIN] + r * down[PLAIN], *indexed = data[INDEXED] + r * down[INDEXED];
        const char *offset = data[OFFSETS] + r * down[OFFSETS], *index = data[DIRECT] + r * down[DIRECT];
        if (runs) {
            if (r + AHEAD < rows)
                prefetch_row(indexed + AHEAD * down[INDEXED] + *(const int64_t *)(offset + AHEAD * down[OFFSETS]) +
                                 (is_direct ? *(const int64_t *)(index + AHEAD * down[DIRECT]) * along.stride : 0),
                             cols * size);
            if (is_direct && !resolve(&along, *(const int64_t *)index, &shift)) return false;
            indexed += *(const int64_t *)offset + shift;
            memcpy(writing ? indexed : plain, writing ? plain : indexed, cols * size);
        } else if (is_direct && offset_step == 0 && indexed_step == 0 && plain_step == size &&
                   direct_step == sizeof shift) {
            indexed += *(const int64_t *)offset;
            AX_UNROLL(4)
            for (int64_t c = 0; c < cols; c++) {
                if (!resolve(&along, ((const int64_t *)index)[c], &shift)) return false;
                memcpy(writing ? indexed + shift : plain + c * size, writing ? plain + c * size : indexed + shift,
                       size);
            }
        } else {
            for (int64_t c = 0; c < cols; c++, plain += plain_step, indexed += indexed_step, offset += offset_step) {
                if (is_direct && !resolve(&along, *(const int64_t *)(index + c * direct_step), &shift)) return false;
                char *element = indexed + *(const int64_t *)offset + shift;
                memcpy(writing ? element : plain, writing ? plain : element, size);
            }
        }
    }
    return true;
}

static bool combine_rows(const transfer *t, int64_t rows, int64_t cols, char *const *data) {
    const int64_t size = ax_itemsize(t->dtype), *down = t->strides[1];
    const int64_t plain_step = t->strides[0][PLAIN], indexed_step = t->strides[0][INDEXED];
    const int64_t offset_step = t->strides[0][OFFSETS], direct_step = t->strides[0][DIRECT];
    const bool is_direct = t->along, runs = !offset_step && !direct_step && plain_step == size && indexed_step == size;
    const resolution along = is_direct ? *t->along : (resolution){0};
#define EACH_PLACE(count, statement)                                                                                   \
    for (int64_t r = 0, shift = 0; r < rows; r++) {                                                                    \
        const char *term = data[PLAIN] + r * down[PLAIN], *offset = data[OFFSETS] + r * down[OFFSETS];                 \
        const char *index = data[DIRECT] + r * down[DIRECT];                                                           \
        char *indexed = data[INDEXED] + r * down[INDEXED];                                                             \
        for (int64_t c = 0; c < (count); c++, term += plain_step, offset += offset_step, indexed += indexed_step) {    \
            if (is_direct && !resolve(&along, *(const int64_t *)(index + c * direct_step), &shift)) return false;      \
            char *element = indexed + *(const int64_t *)offset + shift;                                                \
            statement;                                                                                                 \
        }                                                                                                              \
    }                                                                                                                  \
    return true;
#define STEP(T, expression, element, term)                                                                             \
    ax_##T a = *(ax_##T *)(element), b = *(const ax_##T *)(term);                                                      \
    *(ax_##T *)(element) = expression
#define QUICKLY(op, T, expression)                                                                                     \
    case AX_STEP_CASE(AX_OP_##op, AX_##T):                                                                             \
        if (!is_flat) {                                                                                                \
            EACH_PLACE(cols, STEP(T, expression, element, term))                                                       \
        }                                                                                                              \
        for (int64_t c = 0, shift; c < cols; c++) {                                                                    \
            if (!resolve(&along, flat[c], &shift)) return false;                                                       \
            STEP(T, expression, start + shift, terms + c * plain_step);                                                \
        }                                                                                                              \
        return true;
    const bool is_flat = is_direct && rows == 1 && !offset_step && !indexed_step && direct_step == sizeof(int64_t);
    const int64_t *flat = (const int64_t *)data[DIRECT];
    char *start = data[INDEXED] + *(const int64_t *)data[OFFSETS], *terms = data[PLAIN];
    switch (runs ? -1 : (int)AX_STEP_CASE(t->stepper->op, t->dtype)) { AX_EACH_QUICK_STEP(QUICKLY) }
    EACH_PLACE(runs ? 1 : cols, t->stepper->loop(runs ? cols : 1, element, element, term, NULL))
}

static bool move_blocks(void *context, int64_t begin, int64_t end) {
    const transfer *t = context;
    ax_cursor at;
    for (ax_seek(&t->walk, begin, &at); begin < end; begin++, ax_advance(&t->walk, &at)) {
        int64_t cols = ax_min(t->block[0], t->length[0] - at.index[0] * t->block[0]);
        int64_t rows = ax_min(t->block[1], t->length[1] - at.index[1] * t->block[1]);
        char *data[OPERANDS];
        for (int k = 0; k < OPERANDS; k++) data[k] = t->data[k] + at.offsets[k];
        if (t->motion == COMBINE) {
            if (!combine_rows(t, rows, cols, data)) return false;
            continue;
        }
#define MOVE(size)                                                                                                     \
    (t->motion == WRITE ? (t->along ? move_rows(t, size, true, true, rows, cols, data)                                 \
                                    : move_rows(t, size, true, false, rows, cols, data))                               \
     : t->along         ? move_rows(t, size, false, true, rows, cols, data)                                            \
                        : move_rows(t, size, false, false, rows, cols, data))
        int64_t size = ax_itemsize(t->dtype);
        if (!(size == 1 ? MOVE(1) : size == 2 ? MOVE(2) : size == 4 ? MOVE(4) : size == 8 ? MOVE(8) : MOVE(16)))
            return false;
    }
    return true;
}

/* Moves the selected elements of `x` to or from `plain`, which has its dtype and broadcasts to the selection. */
static bool move_selected(const selection *s, const ax_array *x, const ax_array *offsets, const ax_array *plain,
                          motion motion, const ax_stepper *stepper) {
    enum { BLOCK = 4096 };
    int64_t in_plain[AX_MAX_DIMS];
    transfer t = {.data = {ax_data(plain), ax_data(x), ax_data(offsets), ax_data(s->direct ? s->direct : offsets)},
                  x->dtype,
                  motion,
                  s->direct ? &s->along : NULL,
                  stepper};
    ax_broadcast_strides(plain, s->ndim, in_plain);
    ax_plan_walk(&t.walk, s->ndim, s->shape, OPERANDS,
                 (const int64_t *[]){in_plain, s->in_x, s->in_offsets, s->in_direct}, false);
    double cost = (double)t.walk.size *
                  (t.walk.strides[0][OFFSETS] || t.walk.strides[0][DIRECT] ? AX_COST_SCALAR : 3 * ax_itemsize(t.dtype));
    for (int d = 0; d < 2; d++) {
        memcpy(t.strides[d], t.walk.strides[d], sizeof t.strides[d]);
        t.block[d] = ax_min(t.walk.shape[d], d ? BLOCK / t.block[0] : BLOCK);
        t.length[d] = ax_block_dimension(&t.walk, d, t.block[d]);
    }
    if (motion == READ) return ax_parallel(t.walk.size, cost / t.walk.size, move_blocks, &t);
    ax_announce_work(cost);
    return move_blocks(&t, 0, t.walk.size); /* in order, so that the last of repeated indices wins */
}

ax_array *ax_gather(const ax_array *x, const ax_arrays *indices, int64_t axis) {
    selection s;
    AX_LOCAL ax_array *offsets = select_elements(&s, x, indices, axis, true);
    AX_LOCAL ax_array *out = offsets ? ax_new(s.ndim, s.shape, x->dtype, x->device) : NULL;
    return out && (!ax_has_work(out) || move_selected(&s, x, offsets, out, READ, NULL)) ? ax_take(&out) : NULL;
}

bool ax_place(const ax_array *x, const ax_arrays *indices, int64_t axis, const ax_operand *value, const char *op) {
    if (op && (ax_is_half(x->dtype) || !ax_is_aligned(x))) { /* there is no loop that changes these in place */
        AX_LOCAL ax_array *sums = ax_require_writable(x) ? ax_copy(x, ax_computed_as(x->dtype), false) : NULL;
        if (!sums || !ax_place(sums, indices, axis, value, op)) return false;
        ax_copy_into(x, sums);
        return true;
    }
    selection s;
    ax_stepper stepper;
    if (op && !ax_find_stepper(&stepper, op, x)) return false;
    AX_LOCAL ax_array *offsets = select_elements(&s, x, indices, axis, false);
    if (!offsets || !ax_check_shape(s.ndim, s.shape, x->dtype)) return false;
    AX_LOCAL ax_array *given = ax_value_to_write(x, value, s.ndim, s.shape, false);
    AX_LOCAL ax_array *source = given ? ax_converted(given, x->dtype) : NULL;
    if (!source || !ax_has_work(x) || !offsets->size) return source != NULL;
    return move_selected(&s, x, offsets, source, op ? COMBINE : WRITE, &stepper);
}
