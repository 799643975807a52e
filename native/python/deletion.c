#include "python/deletion.h"

#include "python/arguments.h"
#include "python/objects/saved.h"
#include "python/placeholders.h"

/* The release can run Python code, which must find the handle whole. */
static void release(py_handle *x) {
    ax_storage *storage = x->array->storage;
    py_base *base = x->base;
    x->array->storage = NULL, x->array->device = AX_META;
    x->base = (py_base *)Py_NewRef(x->deleted), x->is_root = true;
    ax_release_storage(storage);
    Py_DECREF(base);
}

bool py_start_using(const py_used *list, const char *caller) {
    Py_ssize_t count;
    for (const py_used *used = list; used; used = used->next)
        for (PyObject *const *x = py_items(&used->object, &count); count--; x++)
            if (!py_is_filled(*x, caller)) return false;
    for (const py_used *used = list; used; used = used->next)
        for (PyObject *const *x = py_items(&used->object, &count); count--; x++)
            if (!py_is_live(*x)) return false;
    for (const py_used *used = list; used; used = used->next)
        for (PyObject *const *x = py_items(&used->object, &count); count--; x++) ((py_handle *)*x)->users++;
    return true;
}

void py_stop_using(const py_used *list) {
    Py_ssize_t count;
    for (const py_used *used = list; used; used = used->next)
        for (PyObject *const *x = py_items(&used->object, &count); count--; x++)
            if (--((py_handle *)*x)->users == 0 && ((py_handle *)*x)->deleted) release((py_handle *)*x);
}

/* delete(x) */
PY_FUNCTION(delete) {
    if (count == 1 && py_is_array(args[0]) && ((py_handle *)args[0])->deleted) return Py_NewRef(Py_None);
    py_handle *x = py_first_handle(args, count, 1);
    int device = x ? py_to_int_or_device(x->base->device) : -1;
    py_base *plain = PyErr_Occurred() ? NULL : py_device_base(device);
    if (!plain || !py_hand_over_saved(x)) return NULL;
    x->deleted = plain;
    if (!x->users) release(x);
    return Py_NewRef(Py_None);
}
