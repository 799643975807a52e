#include "layers/operands.h"

bool ax_choose_precision(ax_precision *precision, int count, const ax_array *const *arrays) {
    ax_dtype dtype = AX_BOOL;
    for (int i = 0; i < count; i++)
        if (arrays[i]) dtype = ax_promote(dtype, arrays[i]->dtype);
    if (ax_is_complex(dtype)) return ax_fail(AX_TYPE_ERROR, "needs real numbers, not %s", ax_dtype_name(dtype));
    dtype = ax_floating_or_default(dtype);
    ax_dtype computed = ax_computed_as(dtype);
    *precision = (ax_precision){dtype, computed, ax_itemsize(computed), &ax_kernels.layers[computed]};
    return true;
}

bool ax_require_shape(const ax_array *x, const char *name, int ndim, const int64_t *shape) {
    bool same = x->ndim == ndim;
    for (int i = 0; same && i < ndim; i++) same = x->shape[i] == shape[i];
    return same || ax_fail(AX_VALUE_ERROR, "%s must have shape %s, not %s", name, AX_DIMS(ndim, shape), AX_SHAPE(x));
}

bool ax_require_axes(const ax_array *x, const char *name, int least, int most) {
    if (x->ndim >= least && x->ndim <= most) return true;
    return ax_fail(AX_VALUE_ERROR, "%s must have %s%d axes, not shape %s", name,
                   least == most     ? ""
                   : x->ndim < least ? "at least "
                                     : "at most ",
                   x->ndim < least ? least : most, AX_SHAPE(x));
}

bool ax_require_integers(const ax_array *x, const char *name) {
    return ax_kind_of(x->dtype) == AX_INTEGER ||
           ax_fail(AX_TYPE_ERROR, "%s must be integers, not %s", name, ax_dtype_name(x->dtype));
}

ax_array *ax_vector_of(const ax_operand *value, const char *name, int64_t length, ax_dtype dtype, int device) {
    if (!value->array) return ax_full(&(ax_ints){1, {length}}, value->scalar, dtype, device);
    return ax_require_shape(value->array, name, 1, &length) ? ax_dense(value->array, dtype) : NULL;
}

static void strides_along(const ax_array *x, int axis, int64_t *strides) {
    int64_t stride = strides[axis] = ax_itemsize(x->dtype);
    stride *= ax_max(x->shape[axis], 1);
    for (int i = x->ndim - 1; i >= 0; i--)
        if (i != axis) strides[i] = stride, stride *= ax_max(x->shape[i], 1);
}

ax_array *ax_new_along(int ndim, const int64_t *shape, int axis, ax_dtype dtype, int device) {
    ax_array *x = ax_new(ndim, shape, dtype, device);
    if (x) strides_along(x, axis, x->strides);
    return x;
}

ax_array *ax_dense_along(const ax_array *x, int axis, ax_dtype dtype) {
    int64_t strides[AX_MAX_DIMS];
    strides_along(x, axis, strides);
    bool is_ready = x->dtype == dtype && ax_is_aligned(x);
    for (int i = 0; is_ready && i < x->ndim; i++) is_ready = x->shape[i] == 1 || x->strides[i] == strides[i];
    if (is_ready) return ax_view(x, x->ndim, x->shape, strides, 0);
    ax_array *copy = ax_new_along(x->ndim, x->shape, axis, dtype, x->device);
    if (copy) ax_copy_into(copy, x);
    return copy;
}

ax_array *ax_sum_slabs(const ax_array *slabs) {
    return ax_accumulate(AX_FOLD_SUM, slabs, &(ax_ints){1, {0}}, &slabs->dtype, false);
}

ax_results ax_hand_over(ax_dtype dtype, int converted, int count, ax_array **const *variables) {
    ax_results results = {.count = count};
    for (int i = 0; i < count; i++) {
        if (i < converted) *variables[i] = ax_finish_as(ax_take(variables[i]), dtype);
        if (!*variables[i]) return AX_FAILED;
    }
    for (int i = 0; i < count; i++) results.items[i] = ax_take(variables[i]);
    return results;
}
