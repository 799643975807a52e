/* Strided iteration over several operands at once, with dimensions merged where all of them allow it. */
#pragma once

#include "kernels/kernels.h"
#include "runtime/array.h"

enum { AX_WALK_OPERANDS = 4 };

/* Dimensions run from the innermost outwards. There are always at least two, padded with length 1. */
typedef struct {
    int ndim, operands;
    int64_t size;
    int64_t shape[AX_MAX_DIMS];
    int64_t strides[AX_MAX_DIMS][AX_WALK_OPERANDS];
} ax_walk;

/* Walks `shape` in row-major order, or if `reorder`, in the memory order of the first operand. */
void ax_plan_walk(ax_walk *walk, int ndim, const int64_t *shape, int operands, const int64_t *const *strides,
                  bool reorder);

/* The same for arrays, which are broadcast to the shape of the first. */
void ax_plan_walk_over(ax_walk *walk, int operands, const ax_array *const *arrays, bool reorder);

/* Walks the lines along `axis` of two arrays that agree in their other axes, in the memory order of the first. */
void ax_plan_lines(ax_walk *walk, const ax_array *first, const ax_array *second, int axis);

/* Chooses the dimension along which to take several lines at once, and makes it the innermost: the innermost itself,
 * unless that is shorter than `enough` and another is longer. */
void ax_choose_inner(ax_walk *walk, int64_t enough);

void ax_swap_dimensions(ax_walk *walk, int a, int b);

/* A position in a walk, and each operand's offset there in bytes. */
typedef struct {
    int64_t index[AX_MAX_DIMS];
    int64_t offsets[AX_WALK_OPERANDS];
} ax_cursor;

void ax_seek(const ax_walk *walk, int64_t position, ax_cursor *cursor);

static inline void ax_advance(const ax_walk *walk, ax_cursor *cursor) {
    for (int d = 0; d < walk->ndim; d++) {
        bool wraps = ++cursor->index[d] == walk->shape[d];
        int64_t steps = wraps ? 1 - walk->shape[d] : 1;
        for (int k = 0; k < walk->operands; k++) cursor->offsets[k] += steps * walk->strides[d][k];
        if (!wraps) return;
        cursor->index[d] = 0;
    }
}

/* Makes each step along a dimension cover `block` elements. Returns the dimension's former length. */
int64_t ax_block_dimension(ax_walk *walk, int dimension, int64_t block);

/* Tiles: kernels see aligned, dense rows of one dtype. Data in any other form passes through a buffer. */

enum { AX_TILE_BYTES = 32 << 10 };

typedef struct {
    _Alignas(AX_ALIGNMENT) char bytes[AX_TILE_BYTES];
} ax_tile_buffer;

static inline void ax_copy_plane(int64_t itemsize, int64_t rows, int64_t cols, ax_plane to, ax_plane from) {
    ax_kernels.copy[__builtin_ctzll(itemsize)](rows, cols, to, from);
}

/* Copy between a strided plane of dtype `stored` and a dense tile of dtype `wanted` or `held`. The tile fits
 * an `ax_tile_buffer` in both dtypes. */
void ax_load_tile(int64_t rows, int64_t cols, char *tile, ax_dtype wanted, ax_plane from, ax_dtype stored);
void ax_store_tile(int64_t rows, int64_t cols, ax_plane to, ax_dtype stored, const char *tile, ax_dtype held);

/* Whether a kernel for `dtype` can use an array in place when its rows have this stride. */
static inline bool ax_usable_in_place(const ax_array *x, int64_t stride, ax_dtype dtype) {
    return x->dtype == dtype && stride == ax_itemsize(dtype) && ax_is_aligned(x);
}
