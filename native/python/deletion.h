/* `x.delete()`. A call of the core on another thread may be using the array, and the last of those then releases it. */
#pragma once

#include "python/bridge.h"

/* The arguments of one call that are arrays, or tuples of them. */
typedef struct py_used {
    struct py_used *next;
    PyObject *object;
} py_used;

/* Fails if one was deleted while later arguments were read. */
bool py_start_using(const py_used *arrays, const char *caller);
void py_stop_using(const py_used *arrays);
