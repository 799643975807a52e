/* What `_compiler/signatures.py` finds, for the commonest arguments and in a fraction of the time. */
#include "python/bridge.h"

enum { DEEPEST = 16 };

typedef struct {
    char *bytes;
    size_t size, room;
    PyObject *arrays;
} signature;

static bool add(signature *s, const void *bytes, size_t size) {
    if (s->size + size > s->room) {
        char *larger = PyMem_Realloc(s->bytes, s->room = 2 * (s->size + size) + 256);
        if (!larger) return PyErr_NoMemory(), false;
        s->bytes = larger;
    }
    if (size) memcpy(s->bytes + s->size, bytes, size);
    s->size += size;
    return true;
}

static bool add_word(signature *s, char kind, int64_t word) { return add(s, &kind, 1) && add(s, &word, sizeof word); }

static bool add_array(signature *s, py_handle *x) {
    const ax_array *a = x->array;
    if (Py_TYPE(x) != (PyTypeObject *)py_hooks.array_type || x->is_hooked || x->deleted || x->base->tracker)
        return false;
    return add_word(s, 'a',
                    (int64_t)a->device << 24 | a->ndim << 16 | a->dtype << 8 | x->is_scalar << 1 | a->read_only) &&
           add(s, a->shape, a->ndim * sizeof *a->shape) && add(s, a->strides, a->ndim * sizeof *a->strides) &&
           PyList_Append(s->arrays, (PyObject *)x) == 0;
}

/* Fails, with or without an exception, at anything that is not plain. No Python code runs meanwhile. */
static bool add_tree(signature *s, PyObject *tree, int depth) {
    if (py_is_array(tree)) return add_array(s, (py_handle *)tree);
    if (tree == Py_None || PyBool_Check(tree)) return add_word(s, 'c', (intptr_t)tree);
    if (PyFloat_CheckExact(tree)) return add(s, "f", 1) && add(s, &(double){PyFloat_AS_DOUBLE(tree)}, sizeof(double));
    if (PyLong_CheckExact(tree)) {
        int overflow;
        int64_t number = PyLong_AsLongLongAndOverflow(tree, &overflow);
        return !overflow && add_word(s, 'i', number);
    }
    if (PyUnicode_CheckExact(tree))
        return PyUnicode_IS_COMPACT_ASCII(tree) && add_word(s, 's', PyUnicode_GET_LENGTH(tree)) &&
               add(s, PyUnicode_DATA(tree), PyUnicode_GET_LENGTH(tree));
    if (depth == DEEPEST) return false;
    if (PyDict_CheckExact(tree)) {
        PyObject *key, *value;
        bool is_plain = add_word(s, 'd', PyDict_GET_SIZE(tree));
        for (Py_ssize_t at = 0; is_plain && PyDict_Next(tree, &at, &key, &value);)
            is_plain = (PyUnicode_Check(key) || PyLong_Check(key)) && add_tree(s, key, depth + 1) &&
                       add_tree(s, value, depth + 1);
        return is_plain;
    }
    if (!PyTuple_CheckExact(tree) && !PyList_CheckExact(tree)) return false;
    bool is_plain = add_word(s, PyList_CheckExact(tree) ? 'l' : 't', Py_SIZE(tree));
    for (Py_ssize_t i = 0; is_plain && i < Py_SIZE(tree); i++)
        is_plain = add_tree(s, PySequence_Fast_GET_ITEM(tree, i), depth + 1);
    return is_plain;
}

/* plain_signature(args, kwargs, arrays): bytes that stand for the arguments, whose arrays it appends to the list. It is
 * None unless they are untracked arrays, numbers and text, in tuples, lists and dicts. */
PY_FUNCTION(plain_signature) {
    if (!py_expect_arguments(count, 3)) return NULL;
    if (!PyList_Check(args[2])) return PyErr_Format(PyExc_TypeError, "expected a list");
    signature s = {.arrays = args[2]};
    bool is_plain = add_tree(&s, args[0], 0) && add_tree(&s, args[1], 0);
    PyObject *key = is_plain           ? PyBytes_FromStringAndSize(s.bytes, s.size)
                    : PyErr_Occurred() ? NULL
                                       : Py_NewRef(Py_None);
    PyMem_Free(s.bytes);
    return key;
}
