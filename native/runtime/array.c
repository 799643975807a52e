#include "runtime/array.h"

#include <stdlib.h>
#include <string.h>

void (*ax_on_change_of_kept)(ax_storage *storage);

/* Up to this size, the bytes follow their storage record in one block. */
enum { INLINE_BYTES = 4096 };

_Static_assert(sizeof(ax_storage) <= AX_ALIGNMENT, "inline bytes start one alignment unit after the record");

/* An import may be of an export of an import, and so on without limit. Such a chain is released in a loop. */
static void release_foreign(ax_storage *storage) {
    static _Thread_local ax_storage *waiting;
    static _Thread_local bool is_releasing;
    storage->next = waiting, waiting = storage;
    if (is_releasing) return;
    for (is_releasing = true; (storage = waiting); ax_free(storage)) {
        waiting = storage->next;
        storage->release(storage->owner);
    }
    is_releasing = false;
}

void ax_release_storage(ax_storage *storage) {
    if (!storage) return;
    /* A sole owner need not pay for an atomic update. */
    if (atomic_load_explicit(&storage->references, memory_order_acquire) > 1 && --storage->references > 0) return;
    if (atomic_load_explicit(&storage->has_kept, memory_order_relaxed)) ax_on_change_of_kept(storage);
    if (storage->release && storage->release != ax_free) {
        release_foreign(storage);
        return;
    }
    ax_free(storage->owner);
    ax_free(storage);
}

void ax_release(ax_array *x) {
    if (!x) return;
    ax_release_storage(x->storage);
    free(x);
}

void ax_count_export(const ax_array *x, int change) {
    if (!x->storage || x->read_only) return;
    x->storage->exports += change;
    ax_note_write(x);
}

bool ax_require_data(const ax_array *x) {
    if (x->device < AX_META)
        return ax_fail(AX_VALUE_ERROR, "the array is not in the host's memory; move it with to_device(\"cpu\")");
    return ax_has_data(x) ||
           ax_fail(AX_VALUE_ERROR, "the result depends on the array's values, and an array on the meta device has "
                                   "none; use a device that holds data");
}

bool ax_require_writable(const ax_array *x) {
    return !x->read_only || ax_fail(AX_VALUE_ERROR, "the target is read-only (a broadcast view, a diagonal or a "
                                                    "read-only import); copy it first with asarray(x, copy=True)");
}

bool ax_check_shape(int ndim, const int64_t *shape, ax_dtype dtype) {
    if (ndim > AX_MAX_DIMS)
        return ax_fail(AX_VALUE_ERROR, "an array has at most %d dimensions, not %d", AX_MAX_DIMS, ndim);
    int64_t bytes = ax_itemsize(dtype);
    for (int i = 0; i < ndim; i++) {
        if (shape[i] < 0) return ax_fail(AX_VALUE_ERROR, "shape %s has a negative length", AX_DIMS(ndim, shape));
        if (__builtin_mul_overflow(bytes, ax_max(shape[i], 1), &bytes))
            return ax_fail(AX_VALUE_ERROR, "an array of shape %s and dtype %s is too big to address",
                           AX_DIMS(ndim, shape), ax_dtype_name(dtype));
    }
    return true;
}

void ax_row_major_strides(int ndim, const int64_t *shape, int64_t itemsize, int64_t *strides) {
    for (int i = ndim - 1; i >= 0; i--) {
        strides[i] = itemsize;
        itemsize *= ax_max(shape[i], 1);
    }
}

static ax_array *new_descriptor(int ndim, const int64_t *shape, const int64_t *strides, ax_dtype dtype, int device) {
    ax_array *x = ax_alloc_plain(sizeof *x + 2 * ndim * sizeof(int64_t));
    if (!x) return NULL;
    int64_t *dims = (int64_t *)(x + 1);
    *x = (ax_array){.size = 1, .shape = dims, .strides = dims + ndim, .ndim = ndim, .dtype = dtype, .device = device};
    for (int i = 0; i < ndim; i++) {
        x->size *= x->shape[i] = shape[i];
        if (strides) x->strides[i] = strides[i];
    }
    if (!strides) ax_row_major_strides(ndim, shape, ax_itemsize(dtype), x->strides);
    return x;
}

static ax_storage *foreign_storage(void *bytes, void (*release)(void *), void *owner) {
    ax_storage *storage = ax_alloc(sizeof *storage);
    if (storage)
        *storage = (ax_storage){1, bytes, release, owner, NULL, NULL, 0, false, false};
    else
        release(owner);
    return storage;
}

static ax_storage *new_storage(int64_t bytes, void *(*allocate)(int64_t)) {
    if (bytes > INLINE_BYTES) {
        void *block = allocate(bytes);
        return block ? foreign_storage(block, ax_free, block) : NULL;
    }
    ax_storage *storage = allocate(AX_ALIGNMENT + bytes);
    if (storage) *storage = (ax_storage){1, (char *)storage + AX_ALIGNMENT, NULL, NULL, NULL, NULL, 0, false, false};
    return storage;
}

static ax_array *new_array(int ndim, const int64_t *shape, ax_dtype dtype, int device, void *(*allocate)(int64_t)) {
    if (!ax_check_shape(ndim, shape, dtype)) return NULL;
    AX_LOCAL ax_array *x = new_descriptor(ndim, shape, NULL, dtype, device);
    if (x && ax_has_data(x) && !(x->storage = new_storage(x->size * ax_itemsize(dtype), allocate))) return NULL;
    return ax_take(&x);
}

ax_array *ax_new(int ndim, const int64_t *shape, ax_dtype dtype, int device) {
    return new_array(ndim, shape, dtype, device, ax_alloc);
}

ax_array *ax_new_zeros(int ndim, const int64_t *shape, ax_dtype dtype, int device) {
    return new_array(ndim, shape, dtype, device, ax_alloc_zeros);
}

/* Lists the axes from the largest stride to the smallest. Returns false if a broadcast axis has no place. */
static bool order_in_memory(const ax_array *x, int *order) {
    for (int i = 0; i < x->ndim; i++) {
        if (x->strides[i] == 0 && x->shape[i] > 1) return false;
        int place = i;
        for (int j = i - 1; j >= 0 && x->shape[i] > 1; j--) {
            if (x->shape[order[j]] == 1) continue;
            if (ax_magnitude(x->strides[order[j]]) >= ax_magnitude(x->strides[i])) break;
            place = j;
        }
        memmove(order + place + 1, order + place, (i - place) * sizeof *order);
        order[place] = i;
    }
    return true;
}

static void follow_operands(ax_array *x, int count, const ax_array *const *operands) {
    int ndim = x->ndim;
    if (ndim < 2 || x->size < 2) return;
    int agreed[AX_MAX_DIMS], order[AX_MAX_DIMS];
    bool found = false;
    for (int k = 0; k < count; k++) {
        if (!ax_same_shape(operands[k], x)) continue;
        if (ax_is_row_major(operands[k])) return;
        if (!order_in_memory(operands[k], order)) continue;
        if (found && memcmp(agreed, order, ndim * sizeof *order) != 0) return;
        memcpy(agreed, order, ndim * sizeof *order);
        found = true;
    }
    for (int64_t i = ndim - 1, stride = ax_itemsize(x->dtype); found && i >= 0; i--) {
        x->strides[agreed[i]] = stride;
        stride *= x->shape[agreed[i]];
    }
}

bool ax_owns_memory(const ax_array *x) {
    return x->storage && x->storage->references == 1 && x->storage->release == ax_free && !x->offset && !x->read_only &&
           !x->storage->has_kept;
}

ax_array *ax_new_like(int ndim, const int64_t *shape, ax_dtype dtype, int device, int count,
                      const ax_array *const *operands, unsigned expendable) {
    AX_LOCAL ax_array *x = ax_check_shape(ndim, shape, dtype) ? new_descriptor(ndim, shape, NULL, dtype, device) : NULL;
    if (!x) return NULL;
    follow_operands(x, count, operands);
    for (int k = 0; k < count && !x->storage; k++) {
        const ax_array *spent = operands[k];
        if (expendable >> k & 1 && spent->dtype == dtype && ax_same_shape(spent, x) &&
            memcmp(spent->strides, x->strides, ndim * sizeof *shape) == 0)
            (x->storage = spent->storage)->references++;
    }
    if (ax_has_data(x) && !x->storage && !(x->storage = new_storage(x->size * ax_itemsize(dtype), ax_alloc)))
        return NULL;
    return ax_take(&x);
}

ax_array *ax_wrap(void *data, int ndim, const int64_t *shape, const int64_t *strides, ax_dtype dtype, int device,
                  bool read_only, void (*release)(void *owner), void *owner) {
    ax_array *x = ax_check_shape(ndim, shape, dtype) ? new_descriptor(ndim, shape, strides, dtype, device) : NULL;
    if (!x) {
        release(owner);
        return NULL;
    }
    x->read_only = read_only;
    for (int i = 0; i < ndim; i++) x->read_only |= x->size > 0 && shape[i] > 1 && x->strides[i] == 0;
    x->storage = foreign_storage(data, release, owner);
    if (x->storage) return x;
    ax_release(x);
    return NULL;
}

ax_array *ax_view(const ax_array *x, int ndim, const int64_t *shape, const int64_t *strides, int64_t shift) {
    ax_array *view = new_descriptor(ndim, shape, strides, x->dtype, x->device);
    if (!view) return NULL;
    view->storage = x->storage;
    if (x->storage) atomic_fetch_add_explicit(&x->storage->references, 1, memory_order_relaxed);
    view->offset = x->offset + (view->size ? shift : 0);
    view->read_only = x->read_only;
    view->tag = x->tag;
    return view;
}

ax_array *ax_open_window(ax_window *window, const ax_array *x) {
    window->array = *x;
    window->array.shape = window->shape;
    window->array.strides = window->strides;
    for (int i = 0; i < x->ndim; i++) window->shape[i] = x->shape[i], window->strides[i] = x->strides[i];
    return &window->array;
}

void ax_resize_axis(ax_array *window, int axis, int64_t length) {
    window->shape[axis] = length;
    window->size = 1;
    for (int i = 0; i < window->ndim; i++) window->size *= window->shape[i];
}

void ax_drop_axis(ax_array *window, int axis) {
    ax_resize_axis(window, axis, 1);
    window->ndim--;
    for (int i = axis; i < window->ndim; i++) {
        window->shape[i] = window->shape[i + 1];
        window->strides[i] = window->strides[i + 1];
    }
}

const ax_array *ax_open_constant(ax_constant *constant, const ax_scalar *value, ax_dtype dtype, int device) {
    constant->storage.bytes = constant->bytes;
    constant->array = (ax_array){.storage = &constant->storage, .size = 1, .dtype = dtype, .device = device};
    return ax_store_scalar(value, dtype, constant->bytes) ? &constant->array : NULL;
}

bool ax_is_row_major(const ax_array *x) {
    int64_t expected = ax_itemsize(x->dtype);
    for (int i = x->ndim - 1; i >= 0; i--) {
        if (x->shape[i] != 1 && x->strides[i] != expected) return x->size == 0;
        expected *= x->shape[i];
    }
    return true;
}

bool ax_is_aligned(const ax_array *x) {
    if (!ax_has_work(x)) return true;
    uintptr_t bits = (uintptr_t)ax_data(x);
    for (int i = 0; i < x->ndim; i++)
        if (x->shape[i] > 1) bits |= x->strides[i];
    return (bits & (ax_itemsize(ax_real_of(x->dtype)) - 1)) == 0;
}

bool ax_same_shape(const ax_array *a, const ax_array *b) {
    if (a->ndim != b->ndim) return false;
    for (int i = 0; i < a->ndim; i++)
        if (a->shape[i] != b->shape[i]) return false;
    return true;
}

int64_t ax_span_of(const ax_array *form, int64_t *below) {
    int64_t bytes = ax_itemsize(form->dtype);
    *below = 0;
    for (int i = 0; form->size && i < form->ndim; i++) {
        int64_t reach = (form->shape[i] - 1) * form->strides[i];
        bytes += ax_magnitude(reach), *below += ax_max(-reach, 0);
    }
    return bytes;
}

typedef struct {
    uintptr_t low, high;
} address_range;

static address_range extent(const ax_array *x) {
    address_range range = {(uintptr_t)ax_data(x), (uintptr_t)ax_data(x) + ax_itemsize(x->dtype)};
    for (int i = 0; i < x->ndim; i++) {
        int64_t span = (x->shape[i] - 1) * x->strides[i];
        *(span < 0 ? &range.low : &range.high) += span;
    }
    return range;
}

bool ax_may_overlap(const ax_array *a, const ax_array *b) {
    if (!ax_has_work(a) || !ax_has_work(b)) return false;
    address_range first = extent(a), second = extent(b);
    return first.low < second.high && second.low < first.high;
}

bool ax_broadcast_into(ax_ints *shape, int ndim, const int64_t *other) {
    int missing = ndim - shape->count;
    if (missing > 0) {
        for (int i = ndim - 1; i >= 0; i--) shape->items[i] = i >= missing ? shape->items[i - missing] : 1;
        shape->count = ndim;
    }
    int64_t *lengths = shape->items + shape->count - ndim;
    for (int i = 0; i < ndim; i++) {
        if (lengths[i] == 1)
            lengths[i] = other[i];
        else if (other[i] != 1 && other[i] != lengths[i])
            return false;
    }
    return true;
}

bool ax_broadcasts_to(const ax_array *x, int ndim, const int64_t *shape) {
    if (x->ndim > ndim) return false;
    for (int i = 0; i < x->ndim; i++)
        if (x->shape[i] != 1 && x->shape[i] != shape[ndim - x->ndim + i]) return false;
    return true;
}

void ax_broadcast_strides(const ax_array *x, int ndim, int64_t *strides) {
    for (int i = 0, own = x->ndim - ndim; i < ndim; i++, own++)
        strides[i] = own < 0 || x->shape[own] == 1 ? 0 : x->strides[own];
}

bool ax_resolve_axis(int64_t axis, int ndim, int *resolved) {
    if (axis < -ndim || axis >= ndim)
        return ax_fail(AX_AXIS_ERROR, "axis %" PRId64 " is out of bounds for array of dimension %d", axis, ndim);
    *resolved = axis < 0 ? axis + ndim : axis;
    return true;
}

bool ax_resolve_axes(const ax_ints *axes, int ndim, uint64_t *set) {
    *set = axes || ndim == 0 ? 0 : UINT64_MAX >> (64 - ndim);
    for (int i = 0, axis; axes && i < axes->count; i++) {
        if (!ax_resolve_axis(axes->items[i], ndim, &axis)) return false;
        if (ax_in_set(*set, axis))
            return ax_fail(AX_VALUE_ERROR, "axis %d is repeated in %s", axis, AX_DIMS(axes->count, axes->items));
        *set |= UINT64_C(1) << axis;
    }
    return true;
}
