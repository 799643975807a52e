#include "python/objects/subclasses.h"

#include "python/arguments.h"

bool py_has_memory(PyObject *x) {
    return !((py_handle *)x)->is_wrapper ||
           py_fail(AX_TYPE_ERROR,
                   "this %.100s has no memory of its own; assign it to a plain array, or use an array that it holds",
                   Py_TYPE(x)->tp_name);
}

static bool is_subclass(PyObject *type) {
    return (PyType_Check(type) && PyType_IsSubtype((PyTypeObject *)type, &py_handle_type)) ||
           py_fail(AX_TYPE_ERROR, "expected a subclass of Array");
}

static bool has_hook(PyObject *type) {
    return type != py_hooks.array_type && PyObject_HasAttrString(type, "__arrayx_dispatch__");
}

static PyObject *instance_of(PyObject *type, bool is_hooked, ax_array *x, py_base *base, bool is_root) {
    PyObject *handle = py_new_instance((PyTypeObject *)type, x, base, is_root);
    if (handle) ((py_handle *)handle)->is_hooked = is_hooked;
    return handle;
}

/* instance_over(x, subclass): an untracked root of a subclass of `Array`, over the elements of `x`. */
PY_FUNCTION(instance_over) {
    bool is_hooked = count == 2 && has_hook(args[1]);
    py_handle *x = py_first_handle(args, count, 2);
    if (!x || !is_subclass(args[1]) || !py_has_memory(args[0])) return NULL;
    return instance_of(args[1], is_hooked, ax_alias(x->array), py_new_base_over(x), true);
}

/* view_as(x, subclass): a view of all of `x`. */
PY_FUNCTION(view_as) {
    bool is_hooked = count == 2 && has_hook(args[1]);
    py_handle *x = py_first_handle(args, count, 2);
    if (!x || !is_subclass(args[1]) || !py_has_memory(args[0])) return NULL;
    py_base *base = (py_base *)Py_XNewRef(py_base_for_view(x));
    PyObject *view = instance_of(args[1], is_hooked, ax_alias(x->array), base, false);
    return py_with_scalar_flag(view, x->is_scalar && (is_hooked || args[1] == py_hooks.array_type));
}

/* new_wrapper(plan, subclass, device): a root with the layout of `plan`, and no bytes. */
PY_FUNCTION(new_wrapper) {
    if (!py_expect_arguments(count, 3) || !is_subclass(args[1])) return NULL;
    int device = py_to_int_or_device(args[2]);
    py_base *base = PyErr_Occurred() ? NULL : py_device_base(device);
    py_handle *plan = base ? py_first_handle(args, count, 3) : NULL;
    if (!plan) return NULL;
    PyObject *handle = instance_of(args[1], true, py_without_storage(plan->array), (py_base *)Py_NewRef(base), true);
    if (handle) ((py_handle *)handle)->is_wrapper = true;
    return py_with_scalar_flag(handle, plan->is_scalar);
}

/* dressed_as(x, like): another handle for `x`, with the class and the attributes of `like`. */
PY_FUNCTION(dressed_as) {
    py_handle *x = py_first_handle(args, count, 2), *like = x ? py_first_handle(args + 1, 1, 1) : NULL;
    if (!like) return NULL;
    PyObject *dressed = py_new_like(like, ax_alias(x->array), (py_base *)Py_XNewRef(py_own_base(x)), x->is_root);
    return py_with_scalar_flag(dressed, x->is_scalar);
}
