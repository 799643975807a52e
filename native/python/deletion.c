/* `x.delete()`. A call of the core on another thread may be using the storage, so it is dropped once none is running.
 */
#include "python/bridge.h"

#include <pthread.h>

Py_ssize_t py_running_calls;
PyObject *py_awaiting_release;

static void forget_other_threads(void) { py_running_calls = 0; }

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_other_threads); }

void py_release_deleted(void) {
    PyObject *list = py_awaiting_release;
    py_awaiting_release = NULL;
    /* Releasing imported memory can run Python code and with it other threads, so every array is emptied first. */
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(list); i++) {
        py_handle *handle = (py_handle *)PyList_GET_ITEM(list, i);
        handle->dropped = handle->array->storage;
        handle->array->storage = NULL, handle->array->device = AX_META;
    }
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(list); i++)
        ax_release_storage(((py_handle *)PyList_GET_ITEM(list, i))->dropped);
    Py_DECREF(list);
}

/* delete(x) */
PY_FUNCTION(delete) {
    if (count == 1 && py_is_array(args[0]) && ((py_handle *)args[0])->deleted) return Py_NewRef(Py_None);
    py_handle *x = py_first_handle(args, count, 1);
    PyObject *number = x ? PyObject_GetAttrString(x->base->device, "_number") : NULL;
    py_base *plain = number ? py_device_base(PyLong_AsLong(number)) : NULL;
    Py_XDECREF(number);
    if (!plain || !py_hand_over_saved(x)) return NULL;
    if (!py_awaiting_release && !(py_awaiting_release = PyList_New(0))) return NULL;
    if (!x->deleted && PyList_Append(py_awaiting_release, (PyObject *)x) < 0) return NULL;
    x->deleted = true;
    if (py_running_calls) return Py_NewRef(Py_None); /* one of them may yet give a view this array's base */
    py_release_deleted();
    x->is_root = true;
    Py_SETREF(x->base, (py_base *)Py_NewRef(plain));
    return Py_NewRef(Py_None);
}
