/* The core's errors as Python exceptions. */
#pragma once

#include "python/hooks.h"

/* Raises the error in the core's record, and returns NULL. */
PyObject *py_raise(void);
#define py_fail(...) (ax_set_error(__VA_ARGS__), py_raise(), false)

bool py_expect_arguments(Py_ssize_t count, Py_ssize_t expected);
