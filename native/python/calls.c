/* What surrounds a call of the core: the GIL, the host's hooks, and errors. */
#include "python/bridge.h"

#include "runtime/host.h"

static _Thread_local struct {
    bool inside;
    PyThreadState *saved; /* set while the GIL is dropped */
} call;

static void take_gil(void) {
    PyThreadState *saved = call.saved;
    call.inside = false;
    call.saved = NULL;
    if (saved) PyEval_RestoreThread(saved);
}

void py_enter_core(void) {
    call.inside = true;
    py_running_calls++;
}

void py_leave_core(void) {
    take_gil();
    if (--py_running_calls == 0 && py_awaiting_release) {
        ax_error error = *ax_last_error(); /* the release can run Python code, and that other ops */
        py_release_deleted();
        *ax_last_error() = error;
    }
}

/* The caller's references keep the operands alive meanwhile. */
static void drop_gil(void) {
    if (call.inside && !call.saved) call.saved = PyEval_SaveThread();
}

static const char *blas_path(void) {
    static PyObject *path;
    take_gil();
    if (!path) path = PyObject_CallNoArgs(py_hooks.blas_path);
    call.inside = true;
    return path ? PyBytes_AsString(path) : ax_null(AX_IMPORT_ERROR, "cannot find the bundled OpenBLAS");
}

void py_install_host_hooks(void) { ax_host = (ax_host_hooks){drop_gil, blas_path}; }

PyObject *py_raise(void) {
    if (PyErr_Occurred()) return NULL; /* a hook raised, and knows the cause better */
    const ax_error *error = ax_last_error();
    PyObject *message = PyUnicode_DecodeUTF8(error->message, strlen(error->message), "replace");
    PyObject *exception = message ? PyObject_CallFunction(py_hooks.make_error, "iN", (int)error->kind, message) : NULL;
    if (exception) PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    return NULL;
}

bool py_expect_arguments(Py_ssize_t count, Py_ssize_t expected) {
    return count == expected || py_fail(AX_TYPE_ERROR, "expected %zd arguments, not %zd", expected, count);
}

py_handle *py_first_handle(PyObject *const *args, Py_ssize_t count, Py_ssize_t expected) {
    const ax_array *x;
    return py_expect_arguments(count, expected) && py_array_argument(args[0], &x, NULL) ? (py_handle *)args[0] : NULL;
}
