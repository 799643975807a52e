/* Python objects as arguments of the core. */
#pragma once

#include "python/objects/handle.h"

/* Each fills `room` if it needs to, and points `slot` at the value, or at NULL for None. */
bool py_array_argument(PyObject *object, const ax_array **slot, void *room);
bool py_operand_argument(PyObject *object, const ax_operand **slot, void *room);
bool py_arrays_argument(PyObject *object, const ax_arrays **slot, void *room);
bool py_scalar_argument(PyObject *object, const ax_scalar **slot, void *room);
bool py_ints_argument(PyObject *object, const ax_ints **slot, void *room);
bool py_int_argument(PyObject *object, const int64_t **slot, void *room);
bool py_flag_argument(PyObject *object, const bool **slot, void *room);
bool py_dtype_argument(PyObject *object, const ax_dtype **slot, void *room);
bool py_text_argument(PyObject *object, const char **slot, void *room);
bool py_key_argument(PyObject *object, const ax_key **slot, void *room);

/* These return -1 on failure, and also as a value. An integer saturates, and a device gives its number. */
int64_t py_to_integer(PyObject *object);
int py_to_int_or_device(PyObject *object);
double py_to_real(PyObject *object);

/* Reads a Python number without running Python code. Returns false, raising nothing, for any other object. */
bool py_read_number(PyObject *object, ax_scalar *scalar);

/* Checks the count, and returns the first argument, which must be an array. */
py_handle *py_first_handle(PyObject *const *args, Py_ssize_t count, Py_ssize_t expected);
