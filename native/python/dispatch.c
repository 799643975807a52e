/* The check that starts every op: plain arrays on one device go straight to its backend, and all else to the
 * dispatcher in Python, which converts operands, reports mixed devices and runs interpreters. */
#include "python/bridge.h"

static Py_ssize_t interpreters; /* active on any thread */

static inline PyObject *choose(PyObject *const *args, Py_ssize_t count, bool scalars, PyObject *dispatcher) {
    const py_base *first = NULL;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (Py_TYPE(args[i]) == (PyTypeObject *)py_hooks.array_type) {
            const py_base *base = ((py_handle *)args[i])->base;
            if (base->tracker || (first && first->device != base->device)) return Py_NewRef(dispatcher);
            first = base;
        } else if (!scalars || !py_is_exact_scalar(args[i])) {
            return Py_NewRef(dispatcher);
        }
    }
    return Py_NewRef(first && !interpreters ? first->backend : dispatcher);
}

PY_FUNCTION(backend_for) { return choose(args, count, true, py_hooks.dispatcher); }
PY_FUNCTION(backend_for_arrays) { return choose(args, count, false, py_hooks.dispatcher); }
PY_FUNCTION(backend_for_operator) { return choose(args, count, true, py_hooks.operator_dispatcher); }

/* backend_on(device) */
PY_FUNCTION(backend_on) {
    if (!py_expect_arguments(count, 1)) return NULL;
    int device = py_to_int_or_device(args[0]);
    const py_base *base = PyErr_Occurred() ? NULL : py_device_base(device);
    return base ? Py_NewRef(interpreters ? py_hooks.dispatcher : base->backend) : NULL;
}

/* count_interpreters(change) */
PY_FUNCTION(count_interpreters) {
    if (!py_expect_arguments(count, 1)) return NULL;
    int64_t change = py_to_integer(args[0]);
    return PyErr_Occurred() ? NULL : PyLong_FromSsize_t(interpreters += change);
}
