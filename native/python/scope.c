/* A context manager that sets attributes. Python can raise KeyboardInterrupt on entering any function of its own, so an
 * `__exit__` written there may never get to restore them.
 *
 * A subclass has a list `_entries`, and a method `_changes` that returns None or a tuple of (object, name, value on
 * entry, value on exit). The list holds (thread, changes) for each entry that has not been left. */
#include "python/bridge.h"

enum { OBJECT, NAME, ON_ENTRY, ON_EXIT };

static PyObject *apply(PyObject *changes, int which) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(changes); i++) {
        PyObject **change = ((PyTupleObject *)PyTuple_GET_ITEM(changes, i))->ob_item;
        if (PyObject_SetAttr(change[OBJECT], change[NAME], change[which]) < 0) return NULL;
    }
    return Py_NewRef(Py_None);
}

static PyObject *enter(PyObject *self, __attribute__((unused)) PyObject *unused) {
    PyObject *changes = PyObject_CallMethod(self, "_changes", NULL);
    if (!changes || changes == Py_None) return changes;
    PyObject *entry = Py_BuildValue("kN", PyThread_get_thread_ident(), changes);
    PyObject *entries = entry ? PyObject_GetAttrString(self, "_entries") : NULL;
    PyObject *result = entries && PyList_Append(entries, entry) == 0 ? apply(changes, ON_ENTRY) : NULL;
    Py_XDECREF(entry);
    Py_XDECREF(entries);
    return result;
}

static PyObject *leave(PyObject *self, __attribute__((unused)) PyObject *exception) {
    PyObject *entries = PyObject_GetAttrString(self, "_entries"), *entry = NULL, *result = NULL;
    if (!entries) return NULL;
    Py_ssize_t place = PyList_GET_SIZE(entries);
    while (!entry && place--)
        if (PyLong_AsUnsignedLong(PyTuple_GET_ITEM(PyList_GET_ITEM(entries, place), 0)) == PyThread_get_thread_ident())
            entry = Py_NewRef(PyList_GET_ITEM(entries, place));
    if (!entry)
        (void)py_fail(AX_RUNTIME_ERROR, "this thread has not entered the block that it is leaving");
    else if (PySequence_DelItem(entries, place) == 0)
        result = apply(PyTuple_GET_ITEM(entry, 1), ON_EXIT);
    Py_XDECREF(entry);
    Py_DECREF(entries);
    return result;
}

PyTypeObject py_scope_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "arrayx._ffi.Scope",
    .tp_doc = "A context manager whose changes are undone even if a signal arrives as it is left.",
    .tp_basicsize = sizeof(PyObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = PyType_GenericNew,
    .tp_methods =
        (PyMethodDef[]){{"__enter__", enter, METH_NOARGS, NULL}, {"__exit__", leave, METH_VARARGS, NULL}, {0}},
};
