/* The check that starts every op. Arrays on one device go to the highest level that tracks one of them, or else to the
 * hooks of their classes, or else to the thread's modes, or else straight to the device's backend. All else goes to the
 * dispatcher in Python, which converts operands, reports mixed devices and protects saved values. */
#include "python/arguments.h"
#include "python/modes.h"
#include "python/temporaries.h"

static inline const py_base *higher(const py_base *top, const py_base *base) {
    return !top || (base->tracker && (!top->tracker || base->rank > top->rank)) ? base : top;
}

static inline PyObject *receiver(const py_base *top) {
    return Py_NewRef(top->tracker ? top->level : py_has_modes() ? py_hooks.mode_backend : top->backend);
}

/* Returns NULL where the dispatcher is needed. Only the core reads NumPy's scalars, and only on the first CPU. */
static inline const py_base *find_top(PyObject *const *args, Py_ssize_t count, bool scalars) {
    const py_base *top = NULL;
    int device = 0;
    bool has_numpys = false;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (scalars && py_is_exact_scalar(args[i])) continue;
        if (py_is_array(args[i])) {
            const py_handle *x = (py_handle *)args[i];
            if (x->is_hooked || (top && top->device != x->base->device)) return NULL;
            top = higher(top, x->base), device = x->array->device;
        } else if (!scalars || !(has_numpys = py_numpy_scalar_dtype(args[i]))) {
            return NULL;
        }
    }
    return has_numpys && top && (device || top->tracker || py_has_modes()) ? NULL : top;
}

static inline PyObject *choose(PyObject *const *args, Py_ssize_t count, bool scalars, PyObject *dispatcher) {
    const py_base *top = find_top(args, count, scalars);
    return top ? receiver(top) : Py_NewRef(dispatcher);
}

PY_FUNCTION(backend_for_arrays) { return choose(args, count, false, py_hooks.dispatcher); }
PY_FUNCTION(backend_for_operator) { return choose(args, count, true, py_hooks.operator_dispatcher); }

/* backend_for_layer(count, *operands): the first so many must be arrays, and the others may be Python's numbers. */
PY_FUNCTION(backend_for_layer) {
    Py_ssize_t arrays = count ? py_to_integer(args[0]) : 0;
    if (PyErr_Occurred()) return NULL;
    for (Py_ssize_t i = 1; i < count; i++)
        if (!py_is_array(args[i]) && (i <= arrays || !py_is_exact_scalar(args[i])))
            return Py_NewRef(py_hooks.dispatcher);
    return choose(args + 1, count - 1, true, py_hooks.dispatcher);
}

/* These two are for generated wrappers alone, which make no further use of their operands. */
static inline PyObject *choose_elementwise(PyObject *const *args, Py_ssize_t count, bool by_operator) {
    PyObject *dispatcher = by_operator && count > 1 ? py_hooks.operator_dispatcher : py_hooks.dispatcher;
    const py_base *top = find_top(args, count, true);
    if (!top || top->tracker || py_has_modes()) return top ? receiver(top) : Py_NewRef(dispatcher);
    PyObject *backend = receiver(top);
    if (!py_mark_temporaries(args, count, by_operator)) Py_CLEAR(backend);
    return backend;
}

PY_FUNCTION(backend_for_elementwise) { return choose_elementwise(args, count, false); }
PY_FUNCTION(backend_for_arithmetic) { return choose_elementwise(args, count, true); }

/* The writer of picks comes back here with each target's origin put aside. Of the writes, only those with one target
 * and one value have operands that may be NumPy's scalars. */
static inline PyObject *choose_for_write(Py_ssize_t targets, PyObject *const *args, Py_ssize_t count) {
    bool is_plain = count > 0 && py_is_array(args[0]);
    for (Py_ssize_t i = 0; i < targets && i < count; i++) {
        if (!py_is_array(args[i])) continue;
        const py_base *base = ((py_handle *)args[i])->base;
        if (py_is_linked(base)) return Py_NewRef(py_hooks.pick_writer);
        if (base->memory) base->memory->version++, is_plain &= !base->memory->saved;
    }
    for (Py_ssize_t i = 1; i < count - (targets == 1); i++)
        is_plain &= py_is_array(args[i]) || py_is_exact_scalar(args[i]);
    return is_plain ? choose(args, count, true, py_hooks.dispatcher) : Py_NewRef(py_hooks.dispatcher);
}

/* backend_for_write(target, *operands) */
PY_FUNCTION(backend_for_write) { return choose_for_write(1, args, count); }

/* backend_for_update(target, operand): the same for an augmented assignment, or None if that rebinds a scalar. */
PY_FUNCTION(backend_for_update) {
    const py_handle *x = count && py_is_array(args[0]) ? (py_handle *)args[0] : NULL;
    if (x && x->is_scalar) return Py_NewRef(Py_None);
    return choose_for_write(1, args, count);
}

/* backend_for_writes(targets, *operands): the first so many operands are written. */
PY_FUNCTION(backend_for_writes) {
    if (!count) return Py_NewRef(py_hooks.dispatcher);
    int64_t targets = py_to_integer(args[0]);
    return PyErr_Occurred() ? NULL : choose_for_write(targets, args + 1, count - 1);
}

static const py_base *highest_in(PyObject *tuple, const py_base *top, bool descend, bool *has_hook) {
    for (Py_ssize_t i = 0; PyTuple_Check(tuple) && i < PyTuple_GET_SIZE(tuple); i++) {
        PyObject *item = PyTuple_GET_ITEM(tuple, i);
        if (py_is_array(item))
            top = higher(top, ((py_handle *)item)->base), *has_hook |= ((py_handle *)item)->is_hooked;
        else if (descend)
            top = highest_in(item, top, false, has_hook);
    }
    return top;
}

/* backend_among(args): the level or backend for a row's checked arguments, or None if they hold no array. */
PY_FUNCTION(backend_among) {
    if (!py_expect_arguments(count, 1)) return NULL;
    bool has_hook = false;
    const py_base *top = highest_in(args[0], NULL, true, &has_hook);
    if (has_hook) return Py_NewRef(py_hooks.hook_backend); /* which lets a level go first where that is due */
    return top ? receiver(top) : Py_NewRef(Py_None);
}

/* backend_on(device) */
PY_FUNCTION(backend_on) {
    if (!py_expect_arguments(count, 1)) return NULL;
    int device = py_to_int_or_device(args[0]);
    const py_base *base = PyErr_Occurred() ? NULL : py_device_base(device);
    return base ? receiver(base) : NULL;
}
