/* Whether the core can be given an array and a key as they are. None of these raises. */
#pragma once

#include "python/arguments.h"

bool py_can_read(PyObject *x, PyObject *key);

/* Each counts the write, if no saved value or pick stands in its way. */
bool py_begin_write(PyObject *x, PyObject *key, PyObject *value);

static inline bool py_begin_plain_write(const py_handle *x) {
    if (py_is_linked(x->base) || (x->base->memory && x->base->memory->saved)) return false;
    if (x->base->memory) x->base->memory->version++;
    return true;
}
