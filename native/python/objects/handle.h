/* The Python objects that own descriptors, and the core's results as Python objects. */
#pragma once

#include "python/objects/base.h"

/* The C half of `arrayx.Array`. It owns its descriptor, whose tag points back to it. */
typedef struct {
    PyObject_HEAD
    ax_array *array;
    py_base *base;
    PyObject *shape; /* made on first use */
    int64_t *dims;   /* the descriptor's shape and strides, once `exchange` has given it more axes */
    PyObject *weak_references;
    py_base *deleted; /* set by `delete`, to the record of its device */
    int users;        /* the running calls of the core that were given it */
    bool is_root;
    bool is_scalar;  /* it is 0-d, and stands for one of NumPy's scalars: augmented assignment rebinds its name */
    bool is_hooked;  /* its class had `__arrayx_dispatch__` when it was made */
    bool is_wrapper; /* its hook alone knows its elements */
} py_handle;

extern PyTypeObject py_handle_type;

static inline bool py_is_array(PyObject *object) {
    return Py_TYPE(object) == (PyTypeObject *)py_hooks.array_type || PyObject_TypeCheck(object, &py_handle_type);
}

static inline bool py_is_live(PyObject *handle) {
    return !((py_handle *)handle)->deleted || py_fail(AX_RUNTIME_ERROR, "the array was deleted by its delete() method");
}

/* Whether another library allocated the bytes. */
static inline bool py_is_foreign(const ax_storage *storage) {
    return storage && storage->release && storage->release != ax_free && !storage->block;
}

/* A trace whose lengths vary must learn of each read of a layout. Returns whether it raised, or gave an `answer` to use
 * in place of that part. It only ever raises for the part "layout", which stands for them all. */
bool py_asks_trace(py_handle *x, const char *part, PyObject **answer);

/* The records returned are borrowed, except the new one. */
py_base *py_own_base(py_handle *handle);
bool py_note_root(py_base *base, PyObject *root);
py_base *py_base_for_view(py_handle *parent);
py_base *py_new_base_over(py_handle *handle); /* untracked, and sharing the handle's memory record */
py_memory *py_memory_of(py_handle *handle);

/* Takes over `x`, which may be NULL after an error in the core, and a reference to `base`, which may be NULL too. */
PyObject *py_new_instance(PyTypeObject *type, ax_array *x, py_base *base, bool is_root);

static inline PyObject *py_new_handle(ax_array *x, py_base *base, bool is_root) {
    return py_new_instance((PyTypeObject *)py_hooks.array_type, x, base, is_root);
}

/* Says whether a handle that was just made, or NULL, is a scalar. Only a 0-d one can be. */
static inline PyObject *py_with_scalar_flag(PyObject *made, bool is_scalar) {
    if (made) ((py_handle *)made)->is_scalar = is_scalar && !((py_handle *)made)->array->ndim;
    return made;
}

/* As `py_new_instance`, with the class and the dict of `like`, which has a hook. */
PyObject *py_new_hooked(py_handle *like, ax_array *x, py_base *base, bool is_root);

/* A new handle that stands in for `like`, which may be NULL. It is a scalar if that is, and keeps the class and
 * attributes of one with a hook. */
static inline PyObject *py_new_like(py_handle *like, ax_array *x, py_base *base, bool is_root) {
    PyObject *made = like && like->is_hooked ? py_new_hooked(like, x, base, is_root) : py_new_handle(x, base, is_root);
    return py_with_scalar_flag(made, like && like->is_scalar);
}

/* These take over their arrays, and raise the core's error for a failed result. */
PyObject *py_from_array(ax_array *x);
PyObject *py_from_results(ax_results results);
PyObject *py_from_scalar(ax_scalar scalar);
PyObject *py_from_text(const char *text);
