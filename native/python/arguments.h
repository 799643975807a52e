/* Python objects as arguments of the core. */
#pragma once

#include "python/objects/handle.h"

/* What `py_operand_argument` fills. One of NumPy's scalars becomes the constant. */
typedef struct {
    ax_operand operand;
    ax_constant constant;
} py_operand_room;

/* Borrows the dtype of a NumPy scalar whose type the hook `numpy_scalars` lists. For any other object it gives NULL. */
static inline PyObject *py_numpy_scalar_dtype(PyObject *object) {
    return PyDict_GetItem(py_hooks.numpy_scalars, (PyObject *)Py_TYPE(object));
}

/* Whether an object is an array whose ops go straight to the core, as long as no mode is active. */
static inline bool py_is_plain(PyObject *object) {
    const py_handle *x = py_is_array(object) ? (py_handle *)object : NULL;
    return x && !x->base->tracker && !x->is_hooked && x->array->device >= 0;
}

/* Whether it is a plain scalar that holds an integer now. */
static inline bool py_is_plain_integer(PyObject *object) {
    const py_handle *x = py_is_plain(object) ? (py_handle *)object : NULL;
    return x && x->is_scalar && ax_kind_of(x->array->dtype) == AX_INTEGER && !x->deleted &&
           !x->array->storage->is_pending;
}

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
