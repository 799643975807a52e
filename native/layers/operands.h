/* The checks, dtypes and layouts that the layers share. */
#pragma once

#include "layers/layers.h"
#include "ops/ops.h"

/* The floating dtype of a result, and the one that it is computed in. */
typedef struct {
    ax_dtype result, computed;
    int64_t size; /* of a computed element */
    const ax_layer_kernels *kernels;
} ax_precision;

/* Skips NULL, and fails for a complex array. */
bool ax_choose_precision(ax_precision *precision, int count, const ax_array *const *arrays);

#define AX_LIST(type, ...) sizeof (type[]){__VA_ARGS__} / sizeof(type), ((type[]){__VA_ARGS__})
#define AX_PRECISION_OF(precision, ...) ax_choose_precision(precision, AX_LIST(const ax_array *, __VA_ARGS__))

bool ax_require_shape(const ax_array *x, const char *name, int ndim, const int64_t *shape);
bool ax_require_axes(const ax_array *x, const char *name, int least, int most);
bool ax_require_integers(const ax_array *x, const char *name);

/* A dense vector of the given length, from such a vector or from one number for all its elements. */
ax_array *ax_vector_of(const ax_operand *value, const char *name, int64_t length, ax_dtype dtype, int device);

/* These have `axis` innermost in memory, and the other axes in row-major order. The first is a view if it can be. */
ax_array *ax_dense_along(const ax_array *x, int axis, ax_dtype dtype);
ax_array *ax_new_along(int ndim, const int64_t *shape, int axis, ax_dtype dtype, int device);

/* The sum over the first axis. */
ax_array *ax_sum_slabs(const ax_array *slabs);

/* Takes the arrays out of their variables, and converts the first `converted` to `dtype`. Any may be NULL. */
ax_results ax_hand_over(ax_dtype dtype, int converted, int count, ax_array **const *variables);

#define AX_HAND_OVER(dtype, converted, ...) ax_hand_over(dtype, converted, AX_LIST(ax_array **, __VA_ARGS__))
#define AX_FAILED ((ax_results){.count = -1})
