/* What a key selects, and whether the core can be given it as it is. */
#include "python/keys.h"

#include "generated/codes.h"
#include "python/modes.h"

static bool is_numpy_integer(PyObject *part) {
    PyObject *dtype = py_numpy_scalar_dtype(part);
    for (ax_dtype each = AX_I8; dtype && each <= AX_U64; each++)
        if (dtype == PyTuple_GET_ITEM(py_hooks.dtypes, each)) return true;
    return false;
}

/* A scalar counts as an integer only if `x` is plain, as a level or a mode must otherwise see it. */
static ax_selection selection_of(const py_handle *x, PyObject *key, bool is_plain) {
    Py_ssize_t length, integers = 0;
    PyObject *const *parts = py_items(&key, &length);
    for (Py_ssize_t i = 0; i < length; i++) {
        if (PySlice_Check(parts[i]) || parts[i] == Py_None || parts[i] == Py_Ellipsis) continue;
        integers++;
        if (PyLong_CheckExact(parts[i]) || is_numpy_integer(parts[i])) continue;
        bool is_known =
            is_plain && py_is_plain_integer(parts[i]) && ((py_handle *)parts[i])->base->device == x->base->device;
        if (!is_known) return AX_SELECTS_ADVANCED;
    }
    if (integers == length && length == x->array->ndim) return AX_SELECTS_ELEMENT;
    return x->is_scalar ? AX_SELECTS_VIEW_OF_SCALAR : AX_SELECTS_VIEW;
}

static bool is_direct(PyObject *x) { return py_is_plain(x) && !py_has_modes(); }

/* key_kind(x, key): one of `Selection` in the table's codes. */
PY_FUNCTION(key_kind) {
    py_handle *x = py_first_handle(args, count, 2);
    return x ? PyLong_FromLong(selection_of(x, args[1], is_direct(args[0]))) : NULL;
}

bool py_can_read(PyObject *x, PyObject *key) {
    ax_selection kind = is_direct(x) ? selection_of((py_handle *)x, key, true) : AX_SELECTS_ADVANCED;
    return kind == AX_SELECTS_VIEW || kind == AX_SELECTS_ELEMENT;
}

bool py_begin_write(PyObject *target, PyObject *key, PyObject *value) {
    if (!is_direct(target)) return false;
    const py_handle *x = (py_handle *)target;
    bool is_beside = py_is_plain(value)
                         ? ((py_handle *)value)->base->device == x->base->device
                         : py_is_exact_scalar(value) || (!x->array->device && py_numpy_scalar_dtype(value));
    return is_beside && selection_of(x, key, true) != AX_SELECTS_ADVANCED && py_begin_plain_write(x);
}

/* reads_directly(x, key): whether `ax_read` gives `x[key]`. */
PY_FUNCTION(reads_directly) {
    return py_expect_arguments(count, 2) ? PyBool_FromLong(py_can_read(args[0], args[1])) : NULL;
}

/* writes_directly(x, key, value): whether `ax_write` does `x[key] = value`. If so, this counts the write. */
PY_FUNCTION(writes_directly) {
    return py_expect_arguments(count, 3) ? PyBool_FromLong(py_begin_write(args[0], args[1], args[2])) : NULL;
}
