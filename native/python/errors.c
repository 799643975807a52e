#include "python/errors.h"

PyObject *py_raise(void) {
    if (PyErr_Occurred()) return NULL; /* a hook raised, and knows the cause better */
    const ax_error *error = ax_last_error();
    PyObject *message = PyUnicode_DecodeUTF8(error->message, strlen(error->message), "replace");
    PyObject *exception = message ? PyObject_CallFunction(py_hooks.make_error, "iN", (int)error->kind, message) : NULL;
    if (exception) PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    return NULL;
}

bool py_expect_arguments(Py_ssize_t count, Py_ssize_t expected) {
    return count == expected || py_fail(AX_TYPE_ERROR, "expected %zd arguments, not %zd", expected, count);
}
