/* Python numbers in nested lists, to and from arrays. */
#include "python/arguments.h"
#include "python/modes.h"
#include "python/objects/subclasses.h"
#include "python/placeholders.h"

/* No Python code runs between the survey and the fill, so the lists cannot change. */
typedef struct {
    ax_ints shape;
    bool empty, foreign; /* foreign: it holds something other than lists, tuples and numbers */
    ax_kind kind;
    bool any_negative, any_top_bit;
    PyObject *surveyed; /* a set, for lists that appear more than once; NULL if there is only one list */
    ax_dtype dtype;
    char *next;
} nest;

static bool is_nested(PyObject *object) { return PyList_Check(object) || PyTuple_Check(object); }

static bool measure(nest *n, PyObject *object) {
    for (; !n->empty && is_nested(object); n->shape.count++) {
        if (n->shape.count == AX_MAX_DIMS)
            return ax_fail(AX_VALUE_ERROR, "the lists are nested more than %d deep, or contain themselves",
                           AX_MAX_DIMS);
        n->empty = (n->shape.items[n->shape.count] = PySequence_Fast_GET_SIZE(object)) == 0;
        if (!n->empty) object = PySequence_Fast_GET_ITEM(object, 0);
    }
    /* Repeated references can describe far more elements than would fit, and converting foreign items would take long
     * to find that out. */
    AX_LOCAL ax_array *probe = n->shape.count > 1 ? ax_new(n->shape.count, n->shape.items, AX_BOOL, 0) : NULL;
    n->foreign = !n->empty && !PyLong_Check(object) && !PyFloat_Check(object) && !PyComplex_Check(object);
    return probe || n->shape.count < 2;
}

/* Returns 1 if a list has been met at this depth, 0 if not, and -1 on failure. */
static int note_visit(nest *n, PyObject *list, int depth) {
    if (!n->surveyed || Py_REFCNT(list) == 1) return 0;
    Py_ssize_t before = PySet_GET_SIZE(n->surveyed);
    PyObject *key = PyLong_FromSize_t((uintptr_t)list / sizeof(void *) * AX_MAX_DIMS + depth);
    int status = key ? PySet_Add(n->surveyed, key) : -1;
    Py_XDECREF(key);
    return status < 0 ? -1 : PySet_GET_SIZE(n->surveyed) == before;
}

/* Reads an int that an int64 holds, which is quicker than the general way. */
static inline bool is_short_int(PyObject *object, int64_t *value) {
    int overflow = 1;
    if (PyLong_CheckExact(object)) *value = PyLong_AsLongLongAndOverflow(object, &overflow);
    return !overflow;
}

static bool survey(nest *n, PyObject *object, int depth) {
    ax_scalar scalar;
    bool nested = is_nested(object);
    if (!nested && !py_read_number(object, &scalar)) return n->foreign = true;
    if (nested != (depth < n->shape.count) || (nested && PySequence_Fast_GET_SIZE(object) != n->shape.items[depth]))
        return ax_fail(AX_VALUE_ERROR,
                       "the lists are ragged: their first items have shape %s, and another differs at "
                       "depth %d",
                       AX_DIMS(n->shape.count, n->shape.items), depth);
    if (!nested) {
        n->kind = ax_max(n->kind, scalar.kind);
        n->any_negative |= scalar.negative;
        n->any_top_bit |= scalar.kind == AX_INTEGER && !scalar.huge && !scalar.negative && scalar.bits > INT64_MAX;
        return true;
    }
    int visit = note_visit(n, object, depth);
    if (visit) return visit > 0;
    PyObject **items = PySequence_Fast_ITEMS(object);
    bool is_last = depth + 1 == n->shape.count;
    for (int64_t i = 0, value; !n->foreign && i < n->shape.items[depth]; i++) {
        if (is_last && PyFloat_CheckExact(items[i]))
            n->kind = ax_max(n->kind, AX_REAL);
        else if (is_last && is_short_int(items[i], &value))
            n->kind = ax_max(n->kind, AX_INTEGER), n->any_negative |= value < 0;
        else if ((i == 0 || items[i] != items[i - 1]) && !survey(n, items[i], depth + 1))
            return false;
    }
    return true;
}

static ax_dtype inferred_dtype(const nest *n) {
    if (n->kind == AX_INTEGER && n->any_top_bit) return n->any_negative ? AX_F64 : AX_U64;
    return ax_default_dtype(n->empty ? AX_REAL : n->kind);
}

static bool fill(nest *n, PyObject *object, int depth) {
    if (depth == n->shape.count) {
        ax_scalar scalar;
        n->next += ax_itemsize(n->dtype);
        return py_read_number(object, &scalar) && ax_store_scalar(&scalar, n->dtype, n->next - ax_itemsize(n->dtype));
    }
    for (int64_t i = 0; i < n->shape.items[depth]; i++) {
        PyObject *item = PySequence_Fast_GET_ITEM(object, i);
        if (n->dtype == AX_F64 && PyFloat_CheckExact(item))
            *(double *)n->next = PyFloat_AS_DOUBLE(item), n->next += sizeof(double);
        else if (n->dtype == AX_I64 && is_short_int(item, (int64_t *)n->next))
            n->next += sizeof(int64_t);
        else if (!fill(n, item, depth + 1))
            return false;
    }
    return true;
}

/* from_nested(object, dtype, device): an array, or None if the object holds anything but lists, tuples and numbers. */
PY_FUNCTION(from_nested) {
    const ax_dtype *dtype;
    ax_dtype room;
    if (!py_expect_arguments(count, 3) || !py_dtype_argument(args[1], &dtype, &room)) return NULL;
    int device = py_to_int_or_device(args[2]);
    if (PyErr_Occurred()) return NULL;
    nest n = {0};
    if (!measure(&n, args[0]) || (n.shape.count > 1 && !(n.surveyed = PySet_New(NULL)))) return py_raise();
    bool is_regular = n.foreign || survey(&n, args[0], 0);
    Py_XDECREF(n.surveyed);
    if (!is_regular) return py_raise();
    if (n.foreign) return Py_NewRef(Py_None);
    n.dtype = dtype ? *dtype : inferred_dtype(&n);
    AX_LOCAL ax_array *out = ax_new(n.shape.count, n.shape.items, n.dtype, device);
    if (out && ax_has_work(out)) {
        n.next = ax_data(out);
        if (!fill(&n, args[0], 0)) return py_raise();
    }
    PyObject *made = py_with_scalar_flag(py_from_array(ax_take(&out)), false);
    if (made && !py_tell_modes("on_literal", made, args[0])) Py_CLEAR(made);
    return made;
}

static PyObject *list_from(const ax_array *x, int axis, int64_t offset) {
    if (axis == x->ndim) return py_from_scalar(ax_load_scalar(ax_data(x) + offset, x->dtype));
    PyObject *list = PyErr_CheckSignals() < 0 ? NULL : PyList_New(x->shape[axis]);
    for (int64_t i = 0; list && i < x->shape[axis]; i++) {
        PyObject *item = list_from(x, axis + 1, offset + i * x->strides[axis]);
        PyList_SET_ITEM(list, i, item);
        if (!item) Py_CLEAR(list);
    }
    return list;
}

/* to_nested(x) */
PY_FUNCTION(to_nested) {
    const ax_array *x;
    if (!py_expect_arguments(count, 1) || !py_tell_modes("on_read", args[0], NULL) ||
        !py_array_argument(args[0], &x, NULL))
        return NULL;
    AX_LOCAL ax_array *held = py_has_memory(args[0]) && py_is_filled(args[0], __func__) && ax_require_data(x)
                                  ? ax_alias(x)
                                  : NULL; /* making lists can run other threads */
    return held ? list_from(held, 0, 0) : py_raise();
}
