/* Array descriptors over reference-counted storage, and the rules for shapes and axes. */
#pragma once

#include <inttypes.h>
#include <stdatomic.h>
#include <stddef.h>

#include "arrayx.h"
#include "runtime/dtype.h"
#include "runtime/error.h"
#include "runtime/integers.h"
#include "runtime/memory.h"

typedef struct ax_storage {
    atomic_int_fast64_t references;
    char *bytes;
    void (*release)(void *owner); /* for memory that belongs to another library */
    void *owner;
    struct ax_storage *next; /* while it waits to be released */
    void *block;             /* on an accelerator, what its backend has in place of `bytes` */
    atomic_int exports;      /* the buffers and capsules by which another library can write to it */
    bool is_pending;         /* the host has yet to compute its values, and keeps it from the core until then */
    atomic_bool has_kept;    /* see kept.h */
} ax_storage;

extern void (*ax_on_change_of_kept)(ax_storage *storage); /* kept.c sets it */

struct ax_array {
    ax_storage *storage; /* NULL on a device that only plans */
    int64_t offset;      /* of the first element, in bytes */
    int64_t size;
    int64_t *shape;
    int64_t *strides; /* in bytes, so that imports need not be aligned */
    int ndim;
    ax_dtype dtype;
    int device;
    bool read_only;
    bool expendable; /* set by the host for one elementwise op, which may then write its result here */
    void *tag;       /* the host's; a view starts with its parent's, and new storage with NULL */
};

/* These accept NULL. */
void ax_release(ax_array *x);
void ax_release_storage(ax_storage *storage);

static inline void ax_release_variable(ax_array **variable) { ax_release(*variable); }

/* Marks an array variable that is released when it leaves scope, unless it is passed on with `ax_take`. */
#define AX_LOCAL __attribute__((cleanup(ax_release_variable)))

static inline ax_array *ax_take(ax_array **variable) {
    ax_array *x = *variable;
    *variable = NULL;
    return x;
}

static inline bool ax_has_data(const ax_array *x) { return x->device >= 0; }

/* Whether there are elements to compute, and not just a result to plan. */
static inline bool ax_has_work(const ax_array *x) { return ax_has_data(x) && x->size > 0; }

static inline char *ax_data(const ax_array *x) { return x->storage->bytes + x->offset; }

/* Counts an export of `x` as it begins (1) or ends (-1). */
void ax_count_export(const ax_array *x, int change);

/* Fails for an array without bytes, when a result depends on its values. */
bool ax_require_data(const ax_array *x);
bool ax_require_writable(const ax_array *x);

/* New row-major arrays. The shape is checked. */
ax_array *ax_new(int ndim, const int64_t *shape, ax_dtype dtype, int device);
ax_array *ax_new_zeros(int ndim, const int64_t *shape, ax_dtype dtype, int device);

/* A new dense array whose axes lie in memory in the order that the operands of its own shape agree on. It takes the
 * memory of an operand that has just that layout, if its bit is set in `expendable`. */
ax_array *ax_new_like(int ndim, const int64_t *shape, ax_dtype dtype, int device, int count,
                      const ax_array *const *operands, unsigned expendable);

/* Whether `x` is the only array over a block from our own allocator, and starts where that does. */
bool ax_owns_memory(const ax_array *x);

/* An array over another library's memory; NULL strides mean row-major. `release(owner)` is called when the last
 * view is gone, or at once on failure. */
ax_array *ax_wrap(void *data, int ndim, const int64_t *shape, const int64_t *strides, ax_dtype dtype, int device,
                  bool read_only, void (*release)(void *owner), void *owner);

/* A view with the given layout, starting `shift` bytes after `x`. The caller keeps it within the storage. */
ax_array *ax_view(const ax_array *x, int ndim, const int64_t *shape, const int64_t *strides, int64_t shift);

static inline ax_array *ax_alias(const ax_array *x) { return ax_view(x, x->ndim, x->shape, x->strides, 0); }

/* A descriptor on the stack, valid while the array that it borrows from is. It is never released. */
typedef struct {
    ax_array array;
    int64_t shape[AX_MAX_DIMS], strides[AX_MAX_DIMS];
} ax_window;

ax_array *ax_open_window(ax_window *window, const ax_array *x);

/* Sets the length of one of a window's axes, or removes the axis and keeps its first position. */
void ax_resize_axis(ax_array *window, int axis, int64_t length);
void ax_drop_axis(ax_array *window, int axis);

/* A scalar as a 0-d array on the stack. It is neither released nor viewed. */
typedef struct {
    ax_array array;
    ax_storage storage;
    _Alignas(AX_MAX_ITEMSIZE) char bytes[AX_MAX_ITEMSIZE];
} ax_constant;

const ax_array *ax_open_constant(ax_constant *constant, const ax_scalar *value, ax_dtype dtype, int device);

bool ax_is_row_major(const ax_array *x);
bool ax_is_aligned(const ax_array *x);
bool ax_same_shape(const ax_array *a, const ax_array *b);

/* The bytes from the lowest element of a layout to the end of the highest, and how many lie below its first element. */
int64_t ax_span_of(const ax_array *form, int64_t *below);

/* Whether the address ranges meet. Interleaved arrays count as overlapping. */
bool ax_may_overlap(const ax_array *a, const ax_array *b);

void ax_row_major_strides(int ndim, const int64_t *shape, int64_t itemsize, int64_t *strides);

/* Fails for a negative length, too many dimensions, or more bytes than can be addressed. */
bool ax_check_shape(int ndim, const int64_t *shape, ax_dtype dtype);

/* Widens `shape` to take in another. Returns false, recording nothing, if they do not broadcast. */
bool ax_broadcast_into(ax_ints *shape, int ndim, const int64_t *other);

/* Whether `x` broadcasts to a shape as it is, and its strides if so. */
bool ax_broadcasts_to(const ax_array *x, int ndim, const int64_t *shape);
void ax_broadcast_strides(const ax_array *x, int ndim, int64_t *strides);

/* Resolve negative axes and check them. A set has bit `i` for axis `i`; NULL stands for all axes. */
bool ax_resolve_axis(int64_t axis, int ndim, int *resolved);
bool ax_resolve_axes(const ax_ints *axes, int ndim, uint64_t *set);

#define AX_OUT_OF_BOUNDS "index %" PRId64 " is out of bounds for axis %d with size %" PRId64

static inline bool ax_in_set(uint64_t set, int axis) { return set >> axis & 1; }

static inline const ax_array *ax_at(const ax_arrays *list, int64_t index) { return list->at(list->container, index); }

/* To be called after a write, and not before it, lest another thread pack the old values in between. */
static inline void ax_note_write(const ax_array *x) {
    if (x && x->storage && atomic_load_explicit(&x->storage->has_kept, memory_order_relaxed))
        ax_on_change_of_kept(x->storage);
}
