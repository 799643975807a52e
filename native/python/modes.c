#include "python/modes.h"

#include "python/errors.h"
#include "python/thread_checks.h"

Py_ssize_t py_threads_with_modes;
_Thread_local PyObject *py_modes;
_Thread_local long py_casting;

static PyObject *get_casting(__attribute__((unused)) PyObject *self, __attribute__((unused)) void *closure) {
    return PyLong_FromLong(py_casting);
}

static int set_casting(__attribute__((unused)) PyObject *self, PyObject *code, __attribute__((unused)) void *closure) {
    long given = PyLong_AsLong(code ? code : Py_None);
    if (PyErr_Occurred()) return -1;
    py_casting = given;
    return 0;
}

static PyObject *get_modes(__attribute__((unused)) PyObject *self, __attribute__((unused)) void *closure) {
    return py_has_modes() ? Py_NewRef(py_modes) : PyTuple_New(0);
}

static int set_modes(__attribute__((unused)) PyObject *self, PyObject *modes, __attribute__((unused)) void *closure) {
    if (!modes || !PyTuple_Check(modes)) return (void)py_fail(AX_TYPE_ERROR, "the modes must be a tuple"), -1;
    if (!py_check_thread()) return -1;
    bool has_any = PyTuple_GET_SIZE(modes) > 0;
    py_threads_with_modes += has_any - (py_modes != NULL);
    Py_XSETREF(py_modes, has_any ? Py_NewRef(modes) : NULL);
    return 0;
}

static int enter_mode(PyObject *self, PyObject *mode, __attribute__((unused)) void *closure) {
    PyObject *modes = get_modes(self, NULL), *last = modes ? PyTuple_Pack(1, mode) : NULL;
    PyObject *joined = last ? PySequence_Concat(modes, last) : NULL;
    int status = set_modes(self, joined, NULL);
    Py_XDECREF(joined);
    Py_XDECREF(last);
    Py_XDECREF(modes);
    return status;
}

/* A mode that is left out of turn takes no other with it. */
static int leave_mode(PyObject *self, PyObject *mode, __attribute__((unused)) void *closure) {
    Py_ssize_t count = py_has_modes() ? PyTuple_GET_SIZE(py_modes) : 0, place = count - 1;
    while (place >= 0 && PyTuple_GET_ITEM(py_modes, place) != mode) place--;
    if (place < 0) return 0;
    PyObject *modes = Py_NewRef(py_modes), *rest = PyTuple_New(count - 1);
    for (Py_ssize_t i = 0; rest && i < count - 1; i++)
        PyTuple_SET_ITEM(rest, i, Py_NewRef(PyTuple_GET_ITEM(modes, i + (i >= place))));
    int status = set_modes(self, rest, NULL);
    Py_XDECREF(rest);
    Py_DECREF(modes);
    return status;
}

/* A setter, so that a `Scope` can apply it. */
static int set_membership(PyObject *self, PyObject *change, void *closure) {
    PyObject *mode;
    int is_entering;
    if (!PyArg_Parse(change ? change : Py_None, "(Op)", &mode, &is_entering)) return -1;
    return (is_entering ? enter_mode : leave_mode)(self, mode, closure);
}

PyTypeObject py_active_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "arrayx._ffi.Active",
    .tp_doc = "What is active on the calling thread.",
    .tp_basicsize = sizeof(PyObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = PyType_GenericNew,
    .tp_getset = (PyGetSetDef[]){{"modes", get_modes, set_modes, "From the outermost to the innermost.", NULL},
                                 {"casting", get_casting, set_casting, "What `autocast` has set, or 0.", NULL},
                                 {"membership", NULL, set_membership,
                                  "Set it to a mode and whether that is entered or left.", NULL},
                                 {0}},
};

bool py_tell_modes(const char *method, PyObject *array, PyObject *source) {
    if (!py_has_modes()) return true;
    PyObject *answer = PyObject_CallMethod(py_hooks.listeners, method, source ? "(OO)" : "(O)", array, source);
    Py_XDECREF(answer);
    return answer != NULL;
}
