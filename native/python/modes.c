/* Each thread's stack of modes, and the events that modes hear of beside ops. */
#include "python/bridge.h"

Py_ssize_t py_threads_with_modes;
_Thread_local PyObject *py_modes;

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

PyTypeObject py_active_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "arrayx._ffi.Active",
    .tp_doc = "What is active on the calling thread.",
    .tp_basicsize = sizeof(PyObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = PyType_GenericNew,
    .tp_getset = (PyGetSetDef[]){{"modes", get_modes, set_modes, "From the outermost to the innermost.", NULL}, {0}},
};

bool py_tell_modes(const char *event, PyObject *array) {
    if (!py_has_modes()) return true;
    PyObject *answer = PyObject_CallFunction(py_hooks.tell_modes, "sO", event, array);
    Py_XDECREF(answer);
    return answer != NULL;
}
