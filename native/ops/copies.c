/* Joins, transfers and assignment. */
#include "ops/ops.h"

ax_array *ax_transfer(const ax_array *x, int device) {
    if (device >= 0 && !ax_require_data(x)) return NULL;
    ax_array *out = ax_new_like(x->ndim, x->shape, x->dtype, device, 1, &x, 0);
    if (out) ax_copy_into(out, x);
    return out;
}

static bool joined_dtype(const ax_arrays *arrays, ax_dtype *dtype) {
    *dtype = AX_BOOL;
    /* Floats go first: float16 holds both int8 and uint8, but not the int16 that those two promote to. */
    for (int floats = 1; floats >= 0; floats--)
        for (int64_t i = 0; i < arrays->count; i++)
            if (ax_is_floating(ax_at(arrays, i)->dtype) == floats) *dtype = ax_promote(*dtype, ax_at(arrays, i)->dtype);
    return arrays->count > 0 || ax_fail(AX_VALUE_ERROR, "there must be at least one array to join");
}

/* `skipped` is an axis along which the arrays may differ, or -1. */
static bool check_joinable(const ax_arrays *arrays, int skipped) {
    const ax_array *first = ax_at(arrays, 0);
    for (int64_t k = 1; k < arrays->count; k++) {
        const ax_array *x = ax_at(arrays, k);
        bool fits = x->ndim == first->ndim;
        for (int i = 0; fits && i < x->ndim; i++) fits = i == skipped || x->shape[i] == first->shape[i];
        if (!fits)
            return ax_fail(AX_VALUE_ERROR, "array 0 has shape %s and array %" PRId64 " has shape %s; they must match%s",
                           AX_SHAPE(first), k, AX_SHAPE(x), skipped < 0 ? "" : " except along the joined axis");
    }
    return true;
}

static bool add_length(int64_t *total, int64_t length) {
    return !__builtin_add_overflow(*total, length, total) ||
           ax_fail(AX_VALUE_ERROR, "the result is too big to address");
}

static ax_array *concat_flattened(const ax_arrays *arrays, ax_dtype dtype) {
    int64_t total = 0, done = 0;
    for (int64_t k = 0; k < arrays->count; k++)
        if (!add_length(&total, ax_at(arrays, k)->size)) return NULL;
    ax_array *out = ax_new(1, &total, dtype, ax_at(arrays, 0)->device);
    for (int64_t k = 0; out && k < arrays->count; k++) {
        ax_window window;
        ax_array *part = ax_open_window(&window, ax_at(arrays, k));
        part->storage = out->storage, part->dtype = dtype, part->offset = done * ax_itemsize(dtype);
        ax_row_major_strides(part->ndim, part->shape, ax_itemsize(dtype), part->strides);
        ax_copy_into(part, ax_at(arrays, k));
        done += part->size;
    }
    return out;
}

ax_array *ax_concat(const ax_arrays *arrays, const int64_t *along) {
    ax_dtype dtype;
    int axis;
    if (!joined_dtype(arrays, &dtype)) return NULL;
    if (!along) return concat_flattened(arrays, dtype);
    const ax_array *first = ax_at(arrays, 0);
    if (first->ndim == 0) return ax_null(AX_VALUE_ERROR, "0-d arrays have no axis to join along; use stack()");
    if (!ax_resolve_axis(*along, first->ndim, &axis) || !check_joinable(arrays, axis)) return NULL;
    ax_window window;
    int64_t *shape = ax_open_window(&window, first)->shape;
    for (int64_t k = 1; k < arrays->count; k++)
        if (!add_length(&shape[axis], ax_at(arrays, k)->shape[axis])) return NULL;
    ax_array *out = ax_new(first->ndim, shape, dtype, first->device);
    if (!out) return NULL;
    ax_array *part = ax_open_window(&window, out);
    for (int64_t k = 0; k < arrays->count; k++) {
        ax_resize_axis(part, axis, ax_at(arrays, k)->shape[axis]);
        ax_copy_into(part, ax_at(arrays, k));
        part->offset += part->shape[axis] * part->strides[axis];
    }
    return out;
}

ax_array *ax_stack(const ax_arrays *arrays, int64_t along) {
    ax_dtype dtype;
    int axis;
    if (!joined_dtype(arrays, &dtype) || !check_joinable(arrays, -1)) return NULL;
    const ax_array *first = ax_at(arrays, 0);
    if (!ax_resolve_axis(along, first->ndim + 1, &axis)) return NULL;
    int64_t shape[AX_MAX_DIMS + 1];
    for (int i = 0; i <= first->ndim; i++) shape[i] = i == axis ? arrays->count : first->shape[i - (i > axis)];
    ax_array *out = ax_new(first->ndim + 1, shape, dtype, first->device);
    if (!out) return NULL;
    ax_window window;
    ax_array *part = ax_open_window(&window, out);
    ax_drop_axis(part, axis);
    for (int64_t k = 0; k < arrays->count; k++, part->offset += out->strides[axis])
        ax_copy_into(part, ax_at(arrays, k));
    return out;
}

ax_array *ax_value_to_write(const ax_array *target, const ax_operand *value, int ndim, const int64_t *shape,
                            bool in_step) {
    if (!ax_require_writable(target)) return NULL;
    if (!value->array) return ax_full(&(ax_ints){0}, value->scalar, target->dtype, target->device);
    ax_window window;
    ax_array *source = ax_open_window(&window, value->array);
    while (source->ndim > ndim && source->shape[0] == 1) ax_drop_axis(source, 0);
    if (!ax_broadcasts_to(source, ndim, shape))
        return ax_null(AX_VALUE_ERROR, "a value of shape %s does not broadcast to the shape %s that is being written",
                       AX_SHAPE(value->array), AX_DIMS(ndim, shape));
    if (!ax_check_cast(source->dtype, target->dtype)) return NULL;
    bool safe = in_step ? ax_safe_to_read(source, target) : !ax_may_overlap(source, target);
    return safe ? ax_alias(source) : ax_copy(source, target->dtype, false);
}

bool ax_assign(const ax_array *x, const ax_operand *value) {
    AX_LOCAL ax_array *source = ax_value_to_write(x, value, x->ndim, x->shape, true);
    /* `x[key] += y` ends by assigning a view to itself. */
    if (source && !ax_may_overlap(source, x)) ax_copy_into(x, source);
    return source != NULL;
}
