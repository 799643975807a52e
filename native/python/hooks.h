/* The objects that the Python layer lends the bridge, each under its field's name. */
#pragma once

#include "python/bridge.h"

#define PY_EACH_HOOK(X)                                                                                                \
    X(array_type)                                                                                                      \
    X(dtypes)                                                                                                          \
    X(as_dtype)                                                                                                        \
    X(as_scalar)                                                                                                       \
    X(make_error)                                                                                                      \
    X(blas_path)                                                                                                       \
    X(numpy_scalars)                                                                                                   \
    X(layout_reader)                                                                                                   \
    X(dispatcher)                                                                                                      \
    X(operator_dispatcher) X(pick_writer) X(stack_depth) X(mode_backend) X(listeners) X(hook_backend) X(watch) X(fill)

#define PY_HOOK_FIELD(name) PyObject *name;
extern struct py_hooks {
    PY_EACH_HOOK(PY_HOOK_FIELD)
} py_hooks;
