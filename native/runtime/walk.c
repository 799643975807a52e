#include "runtime/walk.h"

static bool continues(const ax_walk *walk, const int64_t *const *strides, int axis) {
    int inner = walk->ndim - 1;
    for (int k = 0; k < walk->operands; k++)
        if (strides[k][axis] != walk->strides[inner][k] * walk->shape[inner]) return false;
    return true;
}

/* Broadcast dimensions go outermost. */
static uint64_t distance(int64_t stride) { return (uint64_t)ax_magnitude(stride) - 1; }

void ax_plan_walk(ax_walk *walk, int ndim, const int64_t *shape, int operands, const int64_t *const *strides,
                  bool reorder) {
    int order[AX_MAX_DIMS], count = 0;
    for (int axis = ndim - 1; axis >= 0; axis--) {
        if (shape[axis] == 1) continue;
        int place = count++;
        for (; reorder && place > 0 && distance(strides[0][order[place - 1]]) > distance(strides[0][axis]); place--)
            order[place] = order[place - 1];
        order[place] = axis;
    }
    walk->ndim = 0;
    walk->operands = operands;
    walk->size = 1;
    for (int i = 0; i < count; i++) {
        int axis = order[i];
        walk->size *= shape[axis];
        if (walk->ndim && continues(walk, strides, axis)) {
            walk->shape[walk->ndim - 1] *= shape[axis];
            continue;
        }
        for (int k = 0; k < operands; k++) walk->strides[walk->ndim][k] = strides[k][axis];
        walk->shape[walk->ndim++] = shape[axis];
    }
    for (; walk->ndim < 2; walk->ndim++) {
        walk->shape[walk->ndim] = 1;
        for (int k = 0; k < operands; k++) walk->strides[walk->ndim][k] = 0;
    }
}

void ax_plan_walk_over(ax_walk *walk, int operands, const ax_array *const *arrays, bool reorder) {
    int64_t broadcast[AX_WALK_OPERANDS][AX_MAX_DIMS];
    const int64_t *strides[AX_WALK_OPERANDS] = {arrays[0]->strides};
    for (int k = 1; k < operands; k++) {
        ax_broadcast_strides(arrays[k], arrays[0]->ndim, broadcast[k]);
        strides[k] = broadcast[k];
    }
    ax_plan_walk(walk, arrays[0]->ndim, arrays[0]->shape, operands, strides, reorder);
}

void ax_plan_lines(ax_walk *walk, const ax_array *first, const ax_array *second, int axis) {
    int64_t shape[AX_MAX_DIMS];
    for (int i = 0; i < first->ndim; i++) shape[i] = i == axis ? 1 : first->shape[i];
    ax_plan_walk(walk, first->ndim, shape, 2, (const int64_t *[]){first->strides, second->strides}, true);
}

void ax_swap_dimensions(ax_walk *walk, int a, int b) {
    int64_t length = walk->shape[a];
    walk->shape[a] = walk->shape[b], walk->shape[b] = length;
    for (int k = 0; k < walk->operands; k++) {
        int64_t stride = walk->strides[a][k];
        walk->strides[a][k] = walk->strides[b][k], walk->strides[b][k] = stride;
    }
}

void ax_choose_inner(ax_walk *walk, int64_t enough) {
    int best = 0;
    for (int d = 1; d < walk->ndim && walk->shape[best] < enough; d++)
        if (walk->shape[d] > walk->shape[best]) best = d;
    ax_swap_dimensions(walk, 0, best);
}

void ax_seek(const ax_walk *walk, int64_t position, ax_cursor *cursor) {
    for (int k = 0; k < AX_WALK_OPERANDS; k++) cursor->offsets[k] = 0;
    for (int d = 0; d < walk->ndim; d++) {
        cursor->index[d] = 0;
        if (!position) continue;
        cursor->index[d] = position % walk->shape[d];
        position /= walk->shape[d];
        for (int k = 0; k < walk->operands; k++) cursor->offsets[k] += cursor->index[d] * walk->strides[d][k];
    }
}

int64_t ax_block_dimension(ax_walk *walk, int dimension, int64_t block) {
    int64_t length = walk->shape[dimension];
    walk->shape[dimension] = length <= block ? 1 : ax_ceil_div(length, block);
    for (int k = 0; k < walk->operands; k++) walk->strides[dimension][k] *= block;
    walk->size = 1;
    for (int d = 0; d < walk->ndim; d++) walk->size *= walk->shape[d];
    return length;
}

static ax_plane dense(const char *tile, int64_t cols, ax_dtype dtype) {
    return (ax_plane){(char *)tile, cols * ax_itemsize(dtype), ax_itemsize(dtype)};
}

/* Whether a cast loop can run over the rows of a plane as they lie. */
static bool castable_rows(int64_t rows, int64_t cols, ax_plane plane, ax_dtype dtype) {
    enum { SHORT_ROW = 32 };
    int64_t size = ax_itemsize(dtype);
    bool aligned = (((uintptr_t)plane.data | plane.row) & (ax_itemsize(ax_real_of(dtype)) - 1)) == 0;
    return aligned && (plane.col == size || cols == 1) && (rows == 1 || cols >= SHORT_ROW || plane.row == cols * size);
}

static void cast_rows(int64_t rows, int64_t cols, ax_plane to, ax_dtype to_dtype, ax_plane from, ax_dtype from_dtype) {
    if (to.row == cols * ax_itemsize(to_dtype) && from.row == cols * ax_itemsize(from_dtype)) cols *= rows, rows = 1;
    for (int64_t r = 0; r < rows; r++)
        ax_kernels.cast[from_dtype][to_dtype](cols, to.data + r * to.row, from.data + r * from.row, NULL, NULL);
}

void ax_load_tile(int64_t rows, int64_t cols, char *tile, ax_dtype wanted, ax_plane from, ax_dtype stored) {
    if (wanted == stored) {
        ax_copy_plane(ax_itemsize(stored), rows, cols, dense(tile, cols, stored), from);
        return;
    }
    ax_tile_buffer staged;
    if (!castable_rows(rows, cols, from, stored)) {
        ax_copy_plane(ax_itemsize(stored), rows, cols, dense(staged.bytes, cols, stored), from);
        from = dense(staged.bytes, cols, stored);
    }
    cast_rows(rows, cols, dense(tile, cols, wanted), wanted, from, stored);
}

void ax_store_tile(int64_t rows, int64_t cols, ax_plane to, ax_dtype stored, const char *tile, ax_dtype held) {
    ax_plane from = dense(tile, cols, held);
    ax_tile_buffer staged;
    if (held != stored) {
        bool direct = castable_rows(rows, cols, to, stored);
        cast_rows(rows, cols, direct ? to : dense(staged.bytes, cols, stored), stored, from, held);
        if (direct) return;
        from = dense(staged.bytes, cols, stored);
    }
    ax_copy_plane(ax_itemsize(stored), rows, cols, to, from);
}
