/* A context manager that sets attributes. Python can raise KeyboardInterrupt on entering any function of its own, so an
 * `__exit__` written there may never get to restore them.
 *
 * A subclass has a method `_changes` that returns None or a tuple of (object, name, value on entry, value on exit).
 * While it is entered, its dict has a list of (thread, changes), under a key that no attribute can have. */
#include "python/errors.h"

enum { OBJECT, NAME, ON_ENTRY, ON_EXIT };

static PyObject *apply(PyObject *changes, int which) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(changes); i++) {
        PyObject **change = ((PyTupleObject *)PyTuple_GET_ITEM(changes, i))->ob_item;
        if (PyObject_SetAttr(change[OBJECT], change[NAME], change[which]) < 0) return NULL;
    }
    return Py_NewRef(Py_None);
}

#define ENTRIES "open blocks"

/* Returns the place of this thread's last entry, or -1. */
static Py_ssize_t last_entry(PyObject *entries) {
    Py_ssize_t place = entries ? PyList_GET_SIZE(entries) : 0;
    while (place--)
        if (PyLong_AsUnsignedLong(PyTuple_GET_ITEM(PyList_GET_ITEM(entries, place), 0)) == PyThread_get_thread_ident())
            break;
    return place;
}

static PyObject *enter(PyObject *self, __attribute__((unused)) PyObject *unused) {
    PyObject *changes = PyObject_CallMethod(self, "_changes", NULL);
    if (!changes || changes == Py_None) return changes;
    PyObject *first = Py_BuildValue("[(kN)]", PyThread_get_thread_ident(), changes);
    PyObject *attributes = first ? PyObject_GenericGetDict(self, NULL) : NULL, *result = NULL;
    if (attributes) {
        PyObject *entries = PyDict_GetItemString(attributes, ENTRIES);
        if ((entries ? PyList_Append(entries, PyList_GET_ITEM(first, 0))
                     : PyDict_SetItemString(attributes, ENTRIES, first)) == 0)
            result = apply(changes, ON_ENTRY);
    }
    Py_XDECREF(first);
    Py_XDECREF(attributes);
    return result;
}

static PyObject *leave(PyObject *self, __attribute__((unused)) PyObject *exception) {
    PyObject *attributes = PyObject_GenericGetDict(self, NULL), *result = NULL;
    if (!attributes) return NULL;
    PyObject *entries = PyDict_GetItemString(attributes, ENTRIES);
    Py_ssize_t place = last_entry(entries);
    PyObject *entry = place < 0 ? NULL : Py_NewRef(PyList_GET_ITEM(entries, place));
    if (!entry)
        (void)py_fail(AX_RUNTIME_ERROR, "this thread has not entered the block that it is leaving");
    else if ((PyList_GET_SIZE(entries) > 1 ? PySequence_DelItem(entries, place)
                                           : PyDict_DelItemString(attributes, ENTRIES)) == 0)
        result = apply(PyTuple_GET_ITEM(entry, 1), ON_EXIT);
    Py_XDECREF(entry);
    Py_DECREF(attributes);
    return result;
}

static PyObject *is_entered(PyObject *self, __attribute__((unused)) PyObject *unused) {
    PyObject *attributes = PyObject_GenericGetDict(self, NULL);
    PyObject *result = attributes ? PyBool_FromLong(last_entry(PyDict_GetItemString(attributes, ENTRIES)) >= 0) : NULL;
    Py_XDECREF(attributes);
    return result;
}

PyTypeObject py_scope_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "arrayx._ffi.Scope",
    .tp_doc = "A context manager whose changes are undone even if a signal arrives as it is left.",
    .tp_basicsize = sizeof(PyObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = PyType_GenericNew,
    .tp_methods = (PyMethodDef[]){{"__enter__", enter, METH_NOARGS, NULL},
                                  {"__exit__", leave, METH_VARARGS, NULL},
                                  {"_is_entered", is_entered, METH_NOARGS, NULL},
                                  {0}},
};
