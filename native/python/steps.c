/* Runs the steps of `_observer/steps.py`, each of which fetches one value, checks it, and appends it to a list; and
 * those of `_compiler/stages.py`, each of which makes one call. */
#include "python/objects/handle.h"
#include "python/temporaries.h"

enum { FEW = 128, FEW_ARGUMENTS = 8, DEEPEST = 32 };

typedef struct {
    PyObject *values, *absent, *redirect, *look_behind;
    PyObject **met; /* an open hash table of the objects that must all differ */
    size_t mask, count;
} run;

/* A training step has thousands of steps, so the commonest cases make no call of CPython's. */
static inline Py_ssize_t as_integer(PyObject *number) {
    if (!PyLong_CheckExact(number)) return PyLong_AsSsize_t(number);
    const PyLongObject *n = (PyLongObject *)number;
#if PY_VERSION_HEX >= 0x030c0000
    return PyUnstable_Long_IsCompact(n) ? PyUnstable_Long_CompactValue(n) : PyLong_AsSsize_t(number);
#else
    return Py_SIZE(n) == 1 ? (Py_ssize_t)n->ob_digit[0] : Py_SIZE(n) ? PyLong_AsSsize_t(number) : 0;
#endif
}

static inline PyObject *value_at(const run *r, PyObject *place) {
    Py_ssize_t index = as_integer(place);
    return (size_t)index < (size_t)Py_SIZE(r->values) ? PyList_GET_ITEM(r->values, index)
                                                      : PyList_GetItem(r->values, index);
}

/* Takes the reference. */
static inline bool append(PyObject *list, PyObject *value) {
    Py_ssize_t size = Py_SIZE(list);
    if (size < ((PyListObject *)list)->allocated) {
        ((PyListObject *)list)->ob_item[size] = value;
        Py_SET_SIZE(list, size + 1);
        return true;
    }
    int status = PyList_Append(list, value);
    Py_DECREF(value);
    return status == 0;
}

static PyObject *found_or_absent(const run *r, PyObject *found) {
    return found ? Py_NewRef(found) : PyErr_Occurred() ? NULL : Py_NewRef(r->absent);
}

/* No method of a subclass is called. */
static PyObject *item_of(const run *r, PyObject *container, PyObject *key) {
    if (PyDict_Check(container)) return found_or_absent(r, PyDict_GetItemWithError(container, key));
    if (!PyList_Check(container) && !PyTuple_Check(container)) return Py_NewRef(r->absent);
    Py_ssize_t index = as_integer(key), length = Py_SIZE(container);
    if (index == -1 && PyErr_Occurred()) return NULL;
    index += index < 0 ? length : 0;
    return found_or_absent(r, 0 <= index && index < length ? PySequence_Fast_GET_ITEM(container, index) : NULL);
}

static const struct {
    const char *name;
    size_t offset;
} function_fields[] = {
    {"__code__", offsetof(PyFunctionObject, func_code)},
    {"__globals__", offsetof(PyFunctionObject, func_globals)},
    {"__defaults__", offsetof(PyFunctionObject, func_defaults)},
    {"__kwdefaults__", offsetof(PyFunctionObject, func_kwdefaults)},
};
enum { FUNCTION_FIELDS = sizeof function_fields / sizeof *function_fields };
static PyObject *function_names[FUNCTION_FIELDS]; /* interned */

static bool intern_names(void) {
    for (int i = 0; !function_names[FUNCTION_FIELDS - 1]; i++)
        if (!(function_names[i] = PyUnicode_InternFromString(function_fields[i].name))) return false;
    return true;
}

static PyObject *attribute_of(const run *r, PyObject *object, PyObject *name) {
    for (int i = 0; PyFunction_Check(object) && i < FUNCTION_FIELDS; i++) {
        if (name != function_names[i]) continue;
        PyObject *field = *(PyObject **)((char *)object + function_fields[i].offset);
        return Py_NewRef(field ? field : Py_None);
    }
    PyObject *value = PyObject_GenericGetAttr(object, name);
    bool is_empty_cell = !value && PyCell_Check(object);
    if (value || !(is_empty_cell || PyErr_ExceptionMatches(PyExc_AttributeError))) return value;
    PyErr_Clear();
    return Py_NewRef(r->absent);
}

/* A tuple of names gives a tuple. */
static PyObject *inherited_by(const run *r, PyObject *type, PyObject *name) {
    if (PyTuple_CheckExact(name)) {
        PyObject *all = PyTuple_New(Py_SIZE(name));
        for (Py_ssize_t i = 0; all && i < Py_SIZE(name); i++) {
            PyObject *found = inherited_by(r, type, PyTuple_GET_ITEM(name, i));
            PyTuple_SET_ITEM(all, i, found);
            if (!found) Py_CLEAR(all);
        }
        return all;
    }
    PyObject *found = PyType_Check(type) ? _PyType_Lookup((PyTypeObject *)type, name) : NULL;
    if (found && (PyObject *)Py_TYPE(found) == r->redirect)
        return PyObject_CallFunctionObjArgs(r->look_behind, type, name, NULL);
    return found_or_absent(r, found);
}

static PyObject *result_of(const run *r, PyObject *function, PyObject *places) {
    Py_ssize_t count = PyTuple_Check(places) ? Py_SIZE(places) : PyTuple_Size(places);
    if (0 <= count && count <= FEW_ARGUMENTS) { /* the list keeps them alive */
        PyObject *few[FEW_ARGUMENTS];
        for (Py_ssize_t i = 0; i < count; i++)
            if (!(few[i] = value_at(r, PyTuple_GET_ITEM(places, i)))) return NULL;
        return PyObject_Vectorcall(function, few, count, NULL);
    }
    PyObject *args = count < 0 ? NULL : PyTuple_New(count);
    for (Py_ssize_t i = 0; args && i < count; i++) {
        PyObject *arg = Py_XNewRef(value_at(r, PyTuple_GET_ITEM(places, i)));
        PyTuple_SET_ITEM(args, i, arg);
        if (!arg) Py_CLEAR(args);
    }
    PyObject *result = args ? PyObject_Call(function, args, NULL) : NULL;
    Py_XDECREF(args);
    return result;
}

static PyObject *fetch(const run *r, long how, PyObject *source, PyObject *key) {
    if (how == AX_BY_CONSTANT) return Py_NewRef(key);
    if (how == AX_BY_CALL) return result_of(r, key, source);
    PyObject *from = how == AX_BY_INHERITED ? source : value_at(r, source);
    if (!from || how == AX_BY_SAME) return Py_XNewRef(from);
    if (how == AX_BY_ITEM) return item_of(r, from, key);
    return how == AX_BY_ATTRIBUTE ? attribute_of(r, from, key) : inherited_by(r, from, key);
}

/* Unlike `==`, it tells 1 from 1.0 and the two zeros apart, and lets a NaN equal itself. Returns -1 on failure. */
static int are_equal(PyObject *a, PyObject *b, int depth) {
    if (a == b) return true;
    if (Py_TYPE(a) != Py_TYPE(b)) return false;
    if (PyFloat_CheckExact(a))
        return memcmp(&(double){PyFloat_AS_DOUBLE(a)}, &(double){PyFloat_AS_DOUBLE(b)}, sizeof(double)) == 0;
    if (PyLong_CheckExact(a) || PyUnicode_CheckExact(a) || PyBytes_CheckExact(a))
        return PyObject_RichCompareBool(a, b, Py_EQ);
    int is_equal = PyTuple_CheckExact(a) && Py_SIZE(a) == Py_SIZE(b) && depth < DEEPEST;
    for (Py_ssize_t i = 0; is_equal > 0 && i < Py_SIZE(a); i++)
        is_equal = are_equal(PyTuple_GET_ITEM(a, i), PyTuple_GET_ITEM(b, i), depth + 1);
    return is_equal;
}

static PyObject **slot_for(PyObject **table, size_t mask, PyObject *object) {
    size_t slot = (uintptr_t)object * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    while (table[slot &= mask] && table[slot] != object) slot++;
    return table + slot;
}

static bool grow_table(run *r) {
    size_t mask = 8 * r->mask + 7;
    PyObject **table = PyMem_Calloc(mask + 1, sizeof *table);
    if (!table) return PyErr_NoMemory();
    for (size_t i = 0; i <= r->mask; i++)
        if (r->met[i]) *slot_for(table, mask, r->met[i]) = r->met[i];
    if (r->mask >= FEW) PyMem_Free(r->met);
    r->met = table, r->mask = mask;
    return true;
}

/* Returns -1 on failure. */
static int is_new(run *r, PyObject *object) {
    if (2 * r->count++ > r->mask && !grow_table(r)) return -1;
    PyObject **slot = slot_for(r->met, r->mask, object);
    return !*slot && (*slot = object);
}

typedef struct {
    int64_t words[3 + 2 * AX_MAX_DIMS];
    Py_ssize_t bytes;
} layout;

/* The guard that holds the layout keeps the class and the device alive. */
static void describe(const py_handle *x, PyObject *varying, layout *out) {
    bool is_exact = varying == Py_None;
    uint64_t axes = is_exact ? 0 : PyLong_AsUnsignedLongLongMask(varying);
    const ax_array *a = x->array;
    bool flags[] = {a->read_only,           x->is_scalar, x->is_hooked, x->deleted != NULL, x->base->tracker != NULL,
                    x->base->origin != NULL};
    int64_t *word = out->words;
    *word++ = (intptr_t)Py_TYPE(x), *word++ = (intptr_t)x->base->device, *word = a->dtype;
    for (size_t i = 0; i < sizeof flags; i++) *word = 2 * *word + flags[i];
    for (int i = 0; i < a->ndim; i++) *++word = axes >> i & 1 ? 0 : a->shape[i], *++word = is_exact ? a->strides[i] : 0;
    out->bytes = (word + 1 - out->words) * sizeof *word;
}

/* layout_of(x, varying=None): what a AX_CHECK_LAYOUT check expects of it. With `varying`, which has a bit for each axis
 * that may have any length, the strides may be any too. */
PY_FUNCTION(layout_of) {
    if (!py_expect_arguments(count, 1 + (count > 1))) return NULL;
    PyObject *varying = count > 1 ? args[1] : Py_None;
    if (!py_is_array(args[0])) return PyErr_Format(PyExc_TypeError, "expected an array");
    layout own;
    describe((py_handle *)args[0], varying, &own);
    PyObject *bytes = PyErr_Occurred() ? NULL : PyBytes_FromStringAndSize((char *)own.words, own.bytes);
    PyObject *described = bytes ? PyTuple_Pack(3, Py_TYPE(args[0]), bytes, varying) : NULL;
    Py_XDECREF(bytes);
    return described;
}

static bool has_layout(PyObject *x, PyObject *expected) {
    PyObject *bytes = PyTuple_Check(expected) && Py_SIZE(expected) == 3 ? PyTuple_GET_ITEM(expected, 1) : Py_None;
    if (!py_is_array(x) || !PyBytes_Check(bytes)) return false;
    layout own;
    describe((py_handle *)x, PyTuple_GET_ITEM(expected, 2), &own);
    return own.bytes == Py_SIZE(bytes) && memcmp(own.words, PyBytes_AS_STRING(bytes), own.bytes) == 0;
}

static int holds(run *r, long check, PyObject *value, PyObject *expected) {
    switch (check) {
    case AX_CHECK_IS: return value == expected;
    case AX_CHECK_EQUALS: return are_equal(value, expected, 0);
    case AX_CHECK_TYPE: return (PyObject *)Py_TYPE(value) == expected;
    case AX_CHECK_OBJECT: return (PyObject *)Py_TYPE(value) == expected ? is_new(r, value) : 0;
    case AX_CHECK_ALIAS: return (expected = value_at(r, expected)) ? value == expected : -1;
    case AX_CHECK_LAYOUT: return has_layout(value, expected) ? is_new(r, value) : PyErr_Occurred() ? -1 : 0;
    default: return true;
    }
}

static int take_step(run *r, PyObject *step) {
    if (!PyTuple_Check(step) || Py_SIZE(step) != 5) return PyErr_Format(PyExc_TypeError, "expected a step"), -1;
    PyObject **fields = ((PyTupleObject *)step)->ob_item;
    Py_ssize_t how = as_integer(fields[0]), check = as_integer(fields[3]);
    if ((how < 0 || check < 0) && PyErr_Occurred()) return -1;
    PyObject *value = fetch(r, how, fields[1], fields[2]);
    int status = value ? holds(r, check, value, fields[4]) : -1;
    if (status > 0) return append(r->values, value) ? 1 : -1;
    Py_XDECREF(value);
    return status;
}

static inline void fetch_items(PyObject *tuple) {
    for (Py_ssize_t i = 0; PyTuple_Check(tuple) && i < Py_SIZE(tuple); i++)
        __builtin_prefetch(PyTuple_GET_ITEM(tuple, i));
}

/* A large model's weights push the steps out of the cache between two calls. */
static inline void fetch_ahead(PyObject *steps, Py_ssize_t place) {
    enum { AHEAD = 4, MANY = 512 };
    if (Py_SIZE(steps) < MANY || place + 2 * AHEAD >= Py_SIZE(steps)) return;
    const char *later = (const char *)PyTuple_GET_ITEM(steps, place + 2 * AHEAD);
    __builtin_prefetch(later), __builtin_prefetch(later + 64);
    fetch_items(PyTuple_GET_ITEM(steps, place + AHEAD));
}

/* run_steps(absent, redirect, look_behind, steps, values): whether all the checks hold. It stops at one that does not.
 * `look_behind(cls, name)` finds the attribute that an instance of the class `redirect` hides. */
PY_FUNCTION(run_steps) {
    if (!py_expect_arguments(count, 5)) return NULL;
    if (!PyTuple_Check(args[3]) || !PyList_Check(args[4]))
        return PyErr_Format(PyExc_TypeError, "expected a tuple and a list");
    if (!intern_names()) return NULL;
    PyObject *few[FEW] = {0};
    run r = {args[4], args[0], args[1], args[2], few, FEW - 1, 0};
    int status = 1;
    for (Py_ssize_t i = 0; status > 0 && i < Py_SIZE(args[3]); i++) {
        fetch_ahead(args[3], i);
        status = take_step(&r, PyTuple_GET_ITEM(args[3], i));
    }
    if (r.met != few) PyMem_Free(r.met);
    return status < 0 || PyErr_Occurred() ? NULL : PyBool_FromLong(status);
}

/* Stages */

/* Returns the slot whose number `place` is, or NULL. */
static PyObject **slot_at(PyObject *slots, PyObject *place) {
    Py_ssize_t index = as_integer(place);
    if (0 <= index && index < Py_SIZE(slots)) return ((PyListObject *)slots)->ob_item + index;
    if (!PyErr_Occurred()) PyErr_SetString(PyExc_IndexError, "there is no such slot");
    return NULL;
}

/* A pattern is the number of a slot, or a tuple or a slice of patterns. */
static PyObject *filled(PyObject *slots, PyObject *pattern) {
    if (PyTuple_CheckExact(pattern)) {
        PyObject *items = PyTuple_New(Py_SIZE(pattern));
        for (Py_ssize_t i = 0; items && i < Py_SIZE(pattern); i++) {
            PyObject *item = filled(slots, PyTuple_GET_ITEM(pattern, i));
            PyTuple_SET_ITEM(items, i, item);
            if (!item) Py_CLEAR(items);
        }
        return items;
    }
    if (PySlice_Check(pattern)) {
        const PySliceObject *s = (PySliceObject *)pattern;
        PyObject **start = slot_at(slots, s->start), **stop = start ? slot_at(slots, s->stop) : NULL;
        PyObject **step = stop ? slot_at(slots, s->step) : NULL;
        return step ? PySlice_New(*start, *stop, *step) : NULL;
    }
    PyObject **slot = slot_at(slots, pattern);
    return slot ? Py_NewRef(*slot) : NULL;
}

static bool set_slot(PyObject *slots, PyObject *number, PyObject *value) {
    PyObject **slot = slot_at(slots, number);
    if (slot) Py_SETREF(*slot, Py_NewRef(value));
    return slot != NULL;
}

/* `target` is the number of a slot, or a tuple of them for the items of `value`. */
static bool store(PyObject *slots, PyObject *target, PyObject *value) {
    if (!PyTuple_CheckExact(target)) return set_slot(slots, target, value);
    if (!PyTuple_Check(value) || Py_SIZE(value) != Py_SIZE(target))
        return PyErr_SetString(PyExc_TypeError, "expected a result for each slot"), false;
    for (Py_ssize_t i = 0; i < Py_SIZE(target); i++)
        if (!store(slots, PyTuple_GET_ITEM(target, i), PyTuple_GET_ITEM(value, i))) return false;
    return true;
}

static bool has_form(PyObject *value, PyObject *form) {
    if (!py_is_array(value) || !py_is_array(form)) return false;
    const ax_array *x = ((py_handle *)value)->array, *like = ((py_handle *)form)->array;
    bool is_alike = x->dtype == like->dtype && ax_same_shape(x, like);
    for (int i = 0; is_alike && x->size && i < x->ndim; i++)
        is_alike = x->shape[i] < 2 || x->strides[i] == like->strides[i];
    return is_alike;
}

/* An elementwise row may take the memory of an operand that only `arguments` and a dying slot hold. */
static bool offer_memory(PyObject *slots, PyObject *arguments, PyObject *dying) {
    for (Py_ssize_t i = 0; i < Py_SIZE(dying); i++) {
        PyObject **slot = slot_at(slots, PyTuple_GET_ITEM(dying, i));
        if (!slot) return false;
        for (Py_ssize_t k = 0; k < Py_SIZE(arguments); k++)
            if (PyTuple_GET_ITEM(arguments, k) == *slot && !py_mark_temporaries(slot, 1, false)) return false;
    }
    return true;
}

typedef struct {
    PyObject *function, *patterns, *target, *check, *expected, *is_elementwise, *dying;
} stage;

/* Returns NULL after an error. Otherwise `passes` says whether the result, which it returns, is as expected. */
static PyObject *run_stage(PyObject *slots, const stage *s, bool *passes) {
    fetch_items(s->patterns);
    if (PyTuple_CheckExact(s->target)) fetch_items(s->target);
    PyObject *arguments = filled(slots, s->patterns);
    bool is_ready = arguments && (s->is_elementwise != Py_True || offer_memory(slots, arguments, s->dying));
    PyObject *value = is_ready ? PyObject_Call(s->function, arguments, NULL) : NULL;
    Py_XDECREF(arguments);
    if (!value) return NULL;
    long check = PyLong_AsLong(s->check);
    *passes = check == AX_CHECK_LAYOUT   ? has_form(value, s->expected)
              : check == AX_CHECK_TYPE   ? (PyObject *)Py_TYPE(value) == s->expected
              : check == AX_CHECK_EQUALS ? are_equal(value, s->expected, 0) > 0
                                         : true;
    bool is_done = !*passes || store(slots, s->target, value);
    for (Py_ssize_t i = 0; is_done && *passes && i < Py_SIZE(s->dying); i++)
        is_done = set_slot(slots, PyTuple_GET_ITEM(s->dying, i), Py_None);
    if (!is_done) Py_CLEAR(value);
    return value;
}

/* run_stages(stages, slots): None, or the number of the first stage whose result is not as expected, and that result.
 */
PY_FUNCTION(run_stages) {
    if (!py_expect_arguments(count, 2)) return NULL;
    if (!PyTuple_Check(args[0]) || !PyList_Check(args[1]))
        return PyErr_Format(PyExc_TypeError, "expected a tuple and a list");
    for (Py_ssize_t i = 0; i < Py_SIZE(args[0]); i++) {
        PyObject *fields = PyTuple_GET_ITEM(args[0], i);
        fetch_ahead(args[0], i);
        stage s = {0};
        if (PyTuple_Check(fields) && Py_SIZE(fields) == sizeof s / sizeof fields)
            memcpy(&s, ((PyTupleObject *)fields)->ob_item, sizeof s);
        if (!s.function || !PyTuple_CheckExact(s.patterns) || !PyTuple_Check(s.dying))
            return PyErr_Format(PyExc_TypeError, "expected a stage");
        bool passes;
        PyObject *value = run_stage(args[1], &s, &passes);
        if (!value || !passes) return value ? Py_BuildValue("nN", i, value) : NULL;
        Py_DECREF(value);
    }
    return Py_NewRef(Py_None);
}
