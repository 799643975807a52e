#include "python/placeholders.h"

#include "programs/program.h"
#include "python/arguments.h"

/* placeholder(plan, device): an array with the dense layout of `plan`, which is pending. */
PY_FUNCTION(placeholder) {
    py_handle *plan = py_first_handle(args, count, 2);
    int device = plan ? py_to_int_or_device(args[1]) : -1;
    if (PyErr_Occurred()) return NULL;
    const ax_array *form = plan->array;
    ax_array *x = ax_wrap(NULL, form->ndim, form->shape, form->strides, form->dtype, device, false, ax_free, NULL);
    if (x) ax_span_of(form, &x->offset), x->storage->is_pending = true;
    return py_from_array(x);
}

/* set_pending(x, is_pending): says whether the hook `fill` must be called before its storage is used. */
PY_FUNCTION(set_pending) {
    py_handle *x = py_first_handle(args, count, 2);
    if (x && x->array->storage) x->array->storage->is_pending = args[1] == Py_True;
    return x ? Py_NewRef(Py_None) : NULL;
}

/* give_memory(x, values): gives a placeholder bytes, unless it has some. Returns whether those are the very bytes of
 * `values`, which may be None. That is so if it has the same layout and nothing else shares its memory. */
PY_FUNCTION(give_memory) {
    py_handle *handle = py_first_handle(args, count, 2);
    if (!handle) return NULL;
    ax_array *x = handle->array, *values = py_is_array(args[1]) ? ((py_handle *)args[1])->array : NULL;
    ax_storage *storage = x->storage;
    if (!storage || storage->bytes || storage->block) return Py_NewRef(Py_False);
    if (values && ax_owns_memory(values) && !x->offset && values->dtype == x->dtype && ax_same_shape(values, x) &&
        memcmp(values->strides, x->strides, x->ndim * sizeof *x->strides) == 0) {
        storage->bytes = values->storage->bytes, storage->owner = values->storage->owner, storage->references++;
        ax_free(values->storage);
        values->storage = storage;
        return Py_NewRef(Py_True);
    }
    int64_t below;
    storage->bytes = storage->owner = ax_alloc(ax_max(ax_span_of(x, &below), 1));
    return storage->bytes ? Py_NewRef(Py_False) : py_raise();
}

bool py_fill(PyObject *x, const char *caller) {
    PyObject *answer = PyObject_CallFunction(py_hooks.fill, "Os", x, caller);
    Py_XDECREF(answer);
    return answer != NULL;
}
