/* Each thread's stack of modes, and the events that modes hear of beside ops. */
#pragma once

#include "python/bridge.h"

extern PyTypeObject py_active_type;

/* The count spares a program without modes the look at its thread's data. */
extern Py_ssize_t py_threads_with_modes;
extern _Thread_local long py_casting;
extern _Thread_local PyObject *py_modes; /* a tuple that is not empty, or NULL */

static inline bool py_has_modes(void) { return py_threads_with_modes && py_modes; }

/* `source` is what the array was made from, or NULL. */
bool py_tell_modes(const char *method, PyObject *array, PyObject *source);
