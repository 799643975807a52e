/* Reads and writes through integer arrays. All indices become checked byte offsets before any element moves. */
#include <string.h>

#include "ops/ops.h"

typedef struct {
    const int64_t *indices;
    int64_t *offsets;
    int64_t length, stride;
    int axis;
    bool is_unsigned;
} resolution;

static bool resolve_indices(void *context, int64_t begin, int64_t end) {
    const resolution r = *(resolution *)context;
    for (int64_t i = begin; i < end; i++) {
        int64_t index = r.indices[i], wrapped = index < 0 && !r.is_unsigned ? index + r.length : index;
        if ((uint64_t)wrapped >= (uint64_t)r.length)
            return ax_fail(AX_INDEX_ERROR, AX_OUT_OF_BOUNDS, r.is_unsigned && index < 0 ? INT64_MAX : index, r.axis,
                           r.length);
        r.offsets[i] = wrapped * r.stride;
    }
    return true;
}

static ax_array *offsets_along(const ax_array *x, int axis, const ax_array *index, bool used) {
    if (ax_kind_of(index->dtype) != AX_INTEGER)
        return ax_null(AX_INDEX_ERROR, "indices must be integers, not %s", ax_dtype_name(index->dtype));
    AX_LOCAL ax_array *dense = ax_dense(index, AX_I64);
    AX_LOCAL ax_array *offsets = dense ? ax_new(index->ndim, index->shape, AX_I64, x->device) : NULL;
    if (!offsets || !ax_has_work(offsets) || (!used && index->ndim)) return ax_take(&offsets);
    resolution r = {(int64_t *)ax_data(dense), (int64_t *)ax_data(offsets), x->shape[axis], x->strides[axis], axis,
                    index->dtype == AX_U64};
    return ax_parallel(offsets->size, AX_COST_SCALAR, resolve_indices, &r) ? ax_take(&offsets) : NULL;
}

/* The selected elements, as an array of `shape`: each is at its place in `x` plus its place in `offsets`. */
typedef struct {
    int ndim;
    int64_t shape[AX_MAX_DIMS], in_x[AX_MAX_DIMS], in_offsets[AX_MAX_DIMS];
} selection;

static ax_array *select_elements(selection *s, const ax_array *x, const ax_arrays *indices, int64_t first) {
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
    AX_LOCAL ax_array *offsets = offsets_along(x, axis, ax_at(indices, 0), used);
    for (int k = 1; offsets && k < indices->count; k++) {
        AX_LOCAL ax_array *earlier = ax_take(&offsets), *next = offsets_along(x, axis + k, ax_at(indices, k), used);
        if (next)
            offsets = ax_elementwise(
                AX_OP_add, (const ax_operand *[]){&(ax_operand){.array = earlier}, &(ax_operand){.array = next}});
    }
    for (int i = 0; offsets && i < s->ndim; i++) {
        bool indexed = i >= axis && i < axis + shape.count;
        int own = i < axis ? i : i - shape.count + indices->count;
        s->shape[i] = indexed ? shape.items[i - axis] : x->shape[own];
        s->in_x[i] = indexed ? 0 : x->strides[own];
        s->in_offsets[i] = indexed ? offsets->strides[i - axis] : 0;
    }
    return ax_take(&offsets);
}

enum { PLAIN, INDEXED, OFFSETS, OPERANDS };

typedef enum { READ, WRITE, ADD } motion;

typedef struct {
    ax_walk walk; /* over blocks of the two innermost dimensions */
    int64_t block[2], length[2], strides[2][OPERANDS];
    char *data[OPERANDS];
    ax_dtype dtype;
    motion motion;
} transfer;

static inline __attribute__((always_inline)) void move_rows(const transfer *t, int64_t size, bool writing, int64_t rows,
                                                            int64_t cols, char *const *data) {
    const int64_t plain_step = t->strides[0][PLAIN], indexed_step = t->strides[0][INDEXED];
    const int64_t offset_step = t->strides[0][OFFSETS], *down = t->strides[1];
    bool runs = offset_step == 0 && plain_step == size && indexed_step == size && cols * size >= 32;
    for (int64_t r = 0; r < rows; r++) {
        char *plain = data[PLAIN] + r * down[PLAIN], *indexed = data[INDEXED] + r * down[INDEXED];
        const char *offset = data[OFFSETS] + r * down[OFFSETS];
        if (runs) {
            if (r + 4 < rows) __builtin_prefetch(indexed + *(const int64_t *)(offset + 4 * down[OFFSETS]));
            indexed += *(const int64_t *)offset;
            memcpy(writing ? indexed : plain, writing ? plain : indexed, cols * size);
            continue;
        }
        for (int64_t c = 0; c < cols; c++, plain += plain_step, indexed += indexed_step, offset += offset_step) {
            char *element = indexed + *(const int64_t *)offset;
            memcpy(writing ? element : plain, writing ? plain : element, size);
        }
    }
}

static void add_rows(const transfer *t, int64_t rows, int64_t cols, char *const *data) {
    const int64_t size = ax_itemsize(t->dtype), *step = t->strides[0], *down = t->strides[1];
    const ax_loop add = ax_kernels.elementwise[AX_OP_add][t->dtype];
    int64_t run = step[OFFSETS] == 0 && step[PLAIN] == size && step[INDEXED] == size ? cols : 1;
    for (int64_t r = 0; r < rows; r++)
        for (int64_t c = 0; c < cols; c += run) {
            int64_t offset = *(const int64_t *)(data[OFFSETS] + r * down[OFFSETS] + c * step[OFFSETS]);
            char *sum = data[INDEXED] + r * down[INDEXED] + c * step[INDEXED] + offset;
            const char *term = data[PLAIN] + r * down[PLAIN] + c * step[PLAIN];
            if (run == 1 && t->dtype == AX_F64)
                *(double *)sum += *(const double *)term;
            else if (run == 1 && t->dtype == AX_F32)
                *(float *)sum += *(const float *)term;
            else
                add(run, sum, sum, term, NULL);
        }
}

static bool move_blocks(void *context, int64_t begin, int64_t end) {
    const transfer *t = context;
    ax_cursor at;
    for (ax_seek(&t->walk, begin, &at); begin < end; begin++, ax_advance(&t->walk, &at)) {
        int64_t cols = ax_min(t->block[0], t->length[0] - at.index[0] * t->block[0]);
        int64_t rows = ax_min(t->block[1], t->length[1] - at.index[1] * t->block[1]);
        char *data[OPERANDS];
        for (int k = 0; k < OPERANDS; k++) data[k] = t->data[k] + at.offsets[k];
        if (t->motion == ADD) {
            add_rows(t, rows, cols, data);
            continue;
        }
#define MOVE(size)                                                                                                     \
    t->motion == WRITE ? move_rows(t, size, true, rows, cols, data) : move_rows(t, size, false, rows, cols, data)
        switch (ax_itemsize(t->dtype)) {
        case 1: MOVE(1); break;
        case 2: MOVE(2); break;
        case 4: MOVE(4); break;
        case 8: MOVE(8); break;
        default: MOVE(16);
        }
    }
    return true;
}

/* Moves the selected elements of `x` to or from `plain`, which has its dtype and broadcasts to the selection. */
static void move_selected(const selection *s, const ax_array *x, const ax_array *offsets, const ax_array *plain,
                          motion motion) {
    enum { BLOCK = 4096 };
    int64_t in_plain[AX_MAX_DIMS];
    transfer t = {.data = {ax_data(plain), ax_data(x), ax_data(offsets)}, x->dtype, motion};
    ax_broadcast_strides(plain, s->ndim, in_plain);
    ax_plan_walk(&t.walk, s->ndim, s->shape, OPERANDS, (const int64_t *[]){in_plain, s->in_x, s->in_offsets}, false);
    double cost = (double)t.walk.size * (t.walk.strides[0][OFFSETS] ? AX_COST_SCALAR : 3 * ax_itemsize(t.dtype));
    for (int d = 0; d < 2; d++) {
        memcpy(t.strides[d], t.walk.strides[d], sizeof t.strides[d]);
        t.block[d] = ax_min(t.walk.shape[d], d ? BLOCK / t.block[0] : BLOCK);
        t.length[d] = ax_block_dimension(&t.walk, d, t.block[d]);
    }
    if (motion != READ) { /* in order, so that the last of repeated indices wins */
        ax_announce_work(cost);
        move_blocks(&t, 0, t.walk.size);
    } else {
        ax_parallel(t.walk.size, cost / t.walk.size, move_blocks, &t);
    }
}

ax_array *ax_gather(const ax_array *x, const ax_arrays *indices, int64_t axis) {
    selection s;
    AX_LOCAL ax_array *offsets = select_elements(&s, x, indices, axis);
    ax_array *out = offsets ? ax_new(s.ndim, s.shape, x->dtype, x->device) : NULL;
    if (out && ax_has_work(out)) move_selected(&s, x, offsets, out, READ);
    return out;
}

bool ax_place(const ax_array *x, const ax_arrays *indices, int64_t axis, const ax_operand *value, bool adding) {
    if (adding && (ax_is_half(x->dtype) || !ax_is_aligned(x))) { /* there is no loop that adds these in place */
        AX_LOCAL ax_array *sums = ax_require_writable(x) ? ax_copy(x, ax_computed_as(x->dtype), false) : NULL;
        if (!sums || !ax_place(sums, indices, axis, value, true)) return false;
        ax_copy_into(x, sums);
        return true;
    }
    selection s;
    AX_LOCAL ax_array *offsets = select_elements(&s, x, indices, axis);
    if (!offsets || !ax_check_shape(s.ndim, s.shape, x->dtype)) return false;
    AX_LOCAL ax_array *given = ax_value_to_write(x, value, s.ndim, s.shape, false);
    AX_LOCAL ax_array *source = given ? ax_converted(given, x->dtype) : NULL;
    if (source && ax_has_work(x) && offsets->size) move_selected(&s, x, offsets, source, adding ? ADD : WRITE);
    return source != NULL;
}
