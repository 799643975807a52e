/* Finds the operands that die with their op, such as `a + b` in `exp(a + b)`, so that the result can take their memory.
 *
 * This goes by reference counts, which say who holds an object only up to CPython 3.13, and only with the GIL. */
#pragma once

#include "python/bridge.h"

enum { PY_WORTH_REUSING = 128 << 10 }; /* bytes */

bool py_mark_temporaries(PyObject *const *args, Py_ssize_t count, bool by_operator);
