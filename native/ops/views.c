/* New descriptors over the same storage. */
#include "ops/ops.h"

/* The axes of a view, added one by one. */
typedef struct {
    int ndim;
    int64_t shape[AX_MAX_DIMS], strides[AX_MAX_DIMS];
    int64_t shift;
} layout;

static void start(layout *l) { l->ndim = 0, l->shift = 0; }

static void add_axis(layout *l, int64_t length, int64_t stride) {
    l->shape[l->ndim] = length;
    l->strides[l->ndim++] = stride;
}

static void keep_axis(layout *l, const ax_array *x, int axis) { add_axis(l, x->shape[axis], x->strides[axis]); }

static ax_array *view_as(const ax_array *x, const layout *l) {
    return ax_view(x, l->ndim, l->shape, l->strides, l->shift);
}

static ax_array *read_only(ax_array *view) {
    if (view) view->read_only = true;
    return view;
}

static bool check_ndim(int ndim) {
    return ndim <= AX_MAX_DIMS ||
           ax_fail(AX_VALUE_ERROR, "an array has at most %d dimensions, not %d", AX_MAX_DIMS, ndim);
}

static int64_t clamp_bound(int64_t bound, int64_t length, bool backwards) {
    return bound < 0 ? ax_max(bound + length, -backwards) : ax_min(bound, length - backwards);
}

static void add_slice(layout *l, ax_key_part slice, int64_t length, int64_t stride) {
    bool backwards = slice.step < 0;
    int64_t first = clamp_bound(slice.start, length, backwards), end = clamp_bound(slice.stop, length, backwards);
    int64_t span = backwards ? first - end : end - first;
    int64_t count = span <= 0 ? 0 : slice.step == 1 ? span : 1 + ax_magnitude((span - 1) / slice.step);
    if (count) l->shift += first * stride;
    add_axis(l, count, count > 1 ? stride * slice.step : stride);
}

char *ax_element_at(const ax_array *x, const ax_key *key) {
    if (key->count != x->ndim || !ax_has_work(x)) return NULL;
    char *element = ax_data(x);
    for (int i = 0; i < x->ndim; i++) {
        int64_t index = key->parts[i].start;
        if (key->parts[i].kind != AX_KEY_INDEX || index < -x->shape[i] || index >= x->shape[i]) return NULL;
        element += (index < 0 ? index + x->shape[i] : index) * x->strides[i];
    }
    return element;
}

ax_array *ax_subview(const ax_array *x, const ax_key *key) {
    int counts[AX_KEY_ELLIPSIS + 1] = {0};
    for (int i = 0; i < key->count; i++) counts[key->parts[i].kind]++;
    int indexed = counts[AX_KEY_INDEX] + counts[AX_KEY_SLICE], axis = 0;
    if (counts[AX_KEY_ELLIPSIS] > 1) return ax_null(AX_INDEX_ERROR, "an index can have only one ellipsis");
    if (indexed > x->ndim)
        return ax_null(AX_INDEX_ERROR, "too many indices: %d for an array of shape %s", indexed, AX_SHAPE(x));
    if (x->ndim - counts[AX_KEY_INDEX] + counts[AX_KEY_NEW_AXIS] > AX_MAX_DIMS)
        return ax_null(AX_INDEX_ERROR, "the index gives more than %d dimensions", AX_MAX_DIMS);
    layout l;
    start(&l);
    for (const ax_key_part *part = key->parts; part < key->parts + key->count; part++) {
        switch (part->kind) {
        case AX_KEY_INDEX:
            if (part->start < -x->shape[axis] || part->start >= x->shape[axis])
                return ax_null(AX_INDEX_ERROR, AX_OUT_OF_BOUNDS, part->start, axis, x->shape[axis]);
            l.shift += (part->start < 0 ? part->start + x->shape[axis] : part->start) * x->strides[axis];
            axis++;
            break;
        case AX_KEY_SLICE:
            if (part->step == 0) return ax_null(AX_VALUE_ERROR, "a slice's step cannot be zero");
            add_slice(&l, *part, x->shape[axis], x->strides[axis]);
            axis++;
            break;
        case AX_KEY_NEW_AXIS: add_axis(&l, 1, 0); break;
        case AX_KEY_ELLIPSIS:
            for (int i = indexed; i < x->ndim; i++) keep_axis(&l, x, axis++);
        }
    }
    while (axis < x->ndim) keep_axis(&l, x, axis++);
    return view_as(x, &l);
}

static bool infer_length(const ax_array *x, const ax_ints *wanted, int64_t *shape) {
    int unknown = -1;
    int64_t known = 1;
    for (int i = 0; i < wanted->count; i++) {
        shape[i] = wanted->items[i];
        if (shape[i] != -1) continue;
        if (unknown >= 0)
            return ax_fail(AX_VALUE_ERROR, "only one length of %s may be -1", AX_DIMS(wanted->count, wanted->items));
        shape[unknown = i] = 1;
    }
    if (!ax_check_shape(wanted->count, shape, x->dtype)) return false;
    for (int i = 0; i < wanted->count; i++) known *= shape[i];
    if (unknown >= 0 ? known == 0 || x->size % known : known != x->size)
        return ax_fail(AX_VALUE_ERROR, "cannot reshape an array of shape %s into %s", AX_SHAPE(x),
                       AX_DIMS(wanted->count, wanted->items));
    if (unknown >= 0) shape[unknown] = x->size / known;
    return true;
}

/* A view exists if every new axis falls within one run of elements that are evenly spaced. */
static bool strides_for_view(const ax_array *x, int ndim, const int64_t *shape, int64_t *strides) {
    ax_walk runs;
    ax_plan_walk_over(&runs, 1, &x, false);
    int64_t covered = 1;
    for (int i = ndim - 1, run = 0; i >= 0; i--) {
        if (shape[i] > 1 && covered == runs.shape[run]) run++, covered = 1;
        strides[i] = runs.strides[run][0] * covered;
        covered *= shape[i];
        if (runs.shape[run] % covered) return false;
    }
    return true;
}

ax_array *ax_reshape(const ax_array *x, const ax_ints *wanted, const bool *copy) {
    int64_t shape[AX_MAX_DIMS], strides[AX_MAX_DIMS];
    if (!infer_length(x, wanted, shape)) return NULL;
    if (!copy || !*copy) {
        if (ax_is_row_major(x)) return ax_view(x, wanted->count, shape, NULL, 0);
        if (strides_for_view(x, wanted->count, shape, strides)) return ax_view(x, wanted->count, shape, strides, 0);
        if (copy)
            return ax_null(AX_VALUE_ERROR, "this array of shape %s cannot be viewed as %s; allow a copy", AX_SHAPE(x),
                           AX_DIMS(wanted->count, shape));
    }
    if (x->storage && !x->storage->bytes && ax_has_work(x))
        return ax_null(AX_RUNTIME_ERROR, "a trace has yet to compute the array");
    AX_LOCAL ax_array *dense = ax_copy(x, x->dtype, true);
    return dense ? ax_view(dense, wanted->count, shape, NULL, 0) : NULL;
}

ax_array *ax_permute(const ax_array *x, const ax_ints *axes) {
    uint64_t set;
    if (axes->count != x->ndim)
        return ax_null(AX_VALUE_ERROR, "axes %s are not a permutation for an array of shape %s",
                       AX_DIMS(axes->count, axes->items), AX_SHAPE(x));
    if (!ax_resolve_axes(axes, x->ndim, &set)) return NULL;
    layout l;
    start(&l);
    for (int i = 0; i < x->ndim; i++) keep_axis(&l, x, axes->items[i] + (axes->items[i] < 0 ? x->ndim : 0));
    return view_as(x, &l);
}

bool ax_require_matrices(const ax_array *x) {
    return x->ndim >= 2 || ax_fail(AX_VALUE_ERROR, "needs at least 2 dimensions, not shape %s", AX_SHAPE(x));
}

ax_array *ax_matrix_transpose(const ax_array *x) {
    if (!ax_require_matrices(x)) return NULL;
    layout l;
    start(&l);
    for (int i = 0; i < x->ndim; i++) keep_axis(&l, x, i < x->ndim - 2 ? i : 2 * x->ndim - 3 - i);
    return view_as(x, &l);
}

ax_array *ax_broadcast_to(const ax_array *x, const ax_ints *shape) {
    int64_t strides[AX_MAX_DIMS];
    if (!ax_check_shape(shape->count, shape->items, x->dtype)) return NULL;
    if (!ax_broadcasts_to(x, shape->count, shape->items))
        return ax_null(AX_VALUE_ERROR, "shape %s does not broadcast to %s", AX_SHAPE(x),
                       AX_DIMS(shape->count, shape->items));
    ax_broadcast_strides(x, shape->count, strides);
    return read_only(ax_view(x, shape->count, shape->items, strides, 0));
}

ax_array *ax_expand_dims(const ax_array *x, const ax_ints *axes) {
    int ndim = x->ndim + axes->count;
    uint64_t set;
    if (!check_ndim(ndim) || !ax_resolve_axes(axes, ndim, &set)) return NULL;
    layout l;
    start(&l);
    for (int i = 0, own = 0; i < ndim; i++) ax_in_set(set, i) ? add_axis(&l, 1, 0) : keep_axis(&l, x, own++);
    return view_as(x, &l);
}

ax_array *ax_squeeze(const ax_array *x, const ax_ints *axes) {
    uint64_t set;
    if (!ax_resolve_axes(axes, x->ndim, &set)) return NULL;
    layout l;
    start(&l);
    for (int i = 0; i < x->ndim; i++) {
        if (axes && ax_in_set(set, i) && x->shape[i] != 1)
            return ax_null(AX_VALUE_ERROR, "axis %d of shape %s does not have length 1", i, AX_SHAPE(x));
        if (!ax_in_set(set, i) || x->shape[i] != 1) keep_axis(&l, x, i);
    }
    return view_as(x, &l);
}

ax_array *ax_flip(const ax_array *x, const ax_ints *axes) {
    uint64_t set;
    if (!ax_resolve_axes(axes, x->ndim, &set)) return NULL;
    layout l;
    start(&l);
    for (int i = 0; i < x->ndim; i++) {
        add_axis(&l, x->shape[i], ax_in_set(set, i) ? -x->strides[i] : x->strides[i]);
        if (ax_in_set(set, i)) l.shift += (x->shape[i] - 1) * x->strides[i];
    }
    return view_as(x, &l);
}

ax_array *ax_diagonal(const ax_array *x, int64_t offset) {
    if (!ax_require_matrices(x)) return NULL;
    int row = x->ndim - 2, col = x->ndim - 1;
    offset = ax_max(-x->shape[row], ax_min(offset, x->shape[col]));
    int64_t down = ax_max(-offset, 0), across = ax_max(offset, 0);
    layout l;
    start(&l);
    for (int i = 0; i < row; i++) keep_axis(&l, x, i);
    add_axis(&l, ax_min(x->shape[row] - down, x->shape[col] - across), x->strides[row] + x->strides[col]);
    l.shift = down * x->strides[row] + across * x->strides[col];
    return read_only(view_as(x, &l));
}

ax_array *ax_part(const ax_array *x, bool imaginary) {
    ax_dtype dtype = ax_real_of(x->dtype);
    if (imaginary && dtype == x->dtype) return read_only(ax_new_zeros(x->ndim, x->shape, dtype, x->device));
    ax_array *view = ax_view(x, x->ndim, x->shape, x->strides, imaginary * ax_itemsize(dtype));
    if (view) view->dtype = dtype;
    return view;
}

ax_array *ax_view_as_real(const ax_array *x) {
    if (!ax_is_complex(x->dtype))
        return ax_null(AX_TYPE_ERROR, "needs a complex array, not %s", ax_dtype_name(x->dtype));
    if (!check_ndim(x->ndim + 1)) return NULL;
    layout l;
    start(&l);
    for (int i = 0; i < x->ndim; i++) keep_axis(&l, x, i);
    add_axis(&l, 2, ax_itemsize(x->dtype) / 2);
    ax_array *view = view_as(x, &l);
    if (view) view->dtype = ax_real_of(x->dtype);
    return view;
}

/* Whether each axis steps over all that the finer ones span, so that no element appears twice. */
static bool is_nested(const ax_ints *shape, const ax_ints *strides) {
    for (int i = 0; i < shape->count; i++) {
        int64_t step = ax_magnitude(strides->items[i]), span = 0;
        for (int j = 0; j < shape->count; j++)
            if (j != i && shape->items[j] > 1 && ax_magnitude(strides->items[j]) <= step)
                span += (shape->items[j] - 1) * ax_magnitude(strides->items[j]);
        if (shape->items[i] > 1 && step <= span) return false;
    }
    return true;
}

ax_array *ax_strided(const ax_array *x, const ax_ints *shape, const ax_ints *strides, int64_t offset) {
    if (x->ndim == 0 || shape->count != strides->count)
        return ax_null(AX_VALUE_ERROR, "needs an axis to replace, and one stride for each length of %s",
                       AX_DIMS(shape->count, shape->items));
    int last = x->ndim - 1;
    if (!check_ndim(last + shape->count)) return NULL;
    layout l;
    start(&l);
    for (int i = 0; i < last; i++) keep_axis(&l, x, i);
    __int128 reach[2] = {offset, offset};
    bool empty = false;
    for (int i = 0; i < shape->count; i++) {
        add_axis(&l, shape->items[i], shape->items[i] > 1 ? strides->items[i] * x->strides[last] : 0);
        empty |= shape->items[i] == 0;
    }
    if (!ax_check_shape(l.ndim, l.shape, x->dtype)) return NULL;
    for (int i = 0; i < shape->count; i++)
        reach[strides->items[i] > 0] += (__int128)(shape->items[i] - 1) * strides->items[i];
    if (!empty && (reach[0] < 0 || reach[1] >= x->shape[last]))
        return ax_null(AX_VALUE_ERROR,
                       "shape %s with strides %s and offset %" PRId64 " reaches outside an axis of length %" PRId64,
                       AX_DIMS(shape->count, shape->items), AX_DIMS(strides->count, strides->items), offset,
                       x->shape[last]);
    l.shift = offset * x->strides[last];
    return empty || is_nested(shape, strides) ? view_as(x, &l) : read_only(view_as(x, &l));
}

ax_array *ax_bitcast(const ax_array *x, ax_dtype dtype) {
    int64_t from = ax_itemsize(x->dtype), to = ax_itemsize(dtype);
    ax_window window;
    ax_array *view = ax_open_window(&window, x);
    view->dtype = dtype;
    if (from == to) return ax_alias(view);
    int last = x->ndim - 1;
    if (last < 0 || (x->shape[last] > 1 && x->size > 0 && x->strides[last] != from) || x->shape[last] * from % to)
        return ax_null(AX_VALUE_ERROR,
                       "viewing %s of shape %s as %s needs a dense last axis that holds a whole number "
                       "of elements",
                       ax_dtype_name(x->dtype), AX_SHAPE(x), ax_dtype_name(dtype));
    ax_resize_axis(view, last, x->shape[last] * from / to);
    view->strides[last] = to;
    return ax_check_shape(view->ndim, view->shape, dtype) ? ax_alias(view) : NULL;
}
