/* The arrays that a trace hands out. They have no memory until something needs their values. */
#pragma once

#include "python/objects/handle.h"

bool py_fill(PyObject *x, const char *caller);

/* Due before the bytes of an array are used. `caller` names the C function that wants them. */
static inline bool py_is_filled(PyObject *x, const char *caller) {
    const ax_storage *storage = ((py_handle *)x)->array->storage;
    return !storage || !storage->is_pending || py_fill(x, caller);
}
