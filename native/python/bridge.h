/* The bridge between Python objects and the core. Unless noted, a function here needs the GIL, borrows its arguments,
 * and on failure returns NULL or false with a Python exception set. */
#pragma once

#include <Python.h>

#include "runtime/array.h"

static inline bool py_is_exact_scalar(PyObject *object) {
    return PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyBool_Check(object) ||
           PyComplex_CheckExact(object);
}

/* The items of a tuple, or else the object alone. */
static inline PyObject *const *py_items(PyObject *const *object, Py_ssize_t *count) {
    *count = PyTuple_Check(*object) ? PyTuple_GET_SIZE(*object) : 1;
    return PyTuple_Check(*object) ? ((PyTupleObject *)*object)->ob_item : object;
}

/* Up to CPython 3.11 an allocation can start a collection, and with it any Python code. This one does not. */
static inline PyObject *py_allocate(PyTypeObject *type) {
    bool was_collecting = PY_VERSION_HEX < 0x030c0000 && PyGC_Disable();
    PyObject *object = type->tp_alloc(type, 0);
    if (was_collecting) PyGC_Enable();
    return object;
}

/* A function of the bridge module. */
#define PY_FUNCTION(name)                                                                                              \
    PyObject *py_##name(__attribute__((unused)) PyObject *module, PyObject *const *args, Py_ssize_t count)
