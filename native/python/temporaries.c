#include "python/temporaries.h"

#include "python/objects/handle.h"

#if PY_VERSION_HEX < 0x030e0000 && !defined(Py_GIL_DISABLED)
#define Py_BUILD_CORE /* no public function of these versions reads a frame's stack */
#include <internal/pycore_frame.h>

/* Whether an array is large, and nothing but `references` references can reach its memory. */
static bool is_unshared(const py_handle *handle, Py_ssize_t references) {
    const ax_array *x = handle->array;
    return Py_REFCNT(handle) == references && x->size * ax_itemsize(x->dtype) >= PY_WORTH_REUSING &&
           handle->base->borrowed && !handle->weak_references && !handle->deleted && ax_owns_memory(x);
}

/* An operator's caller keeps one reference, which dies only if it is on the interpreter's stack. It could instead
 * belong to a bound method, a proxy, or NumPy's array of objects, and a tail call leaves no sign of those on the C
 * stack. So the caller must be running an operator on these very objects. Returns -1 on failure. */
static int are_on_the_stack(PyObject *const *args, Py_ssize_t count) {
    PyFrameObject *own = PyEval_GetFrame(), *caller = own ? PyFrame_GetBack(own) : NULL;
    if (!caller) return PyErr_Occurred() ? -1 : 0;
    PyCodeObject *code = PyFrame_GetCode(caller);
    PyObject *answer = PyObject_CallFunction(py_hooks.stack_depth, "Oin", code, PyFrame_GetLasti(caller), count);
    Py_ssize_t depth = answer ? PyLong_AsSsize_t(answer) : -1;
    PyObject *const *stack = caller->f_frame->localsplus + code->co_nlocalsplus;
    bool are_found =
        count <= depth && depth <= code->co_stacksize && memcmp(stack + depth - count, args, count * sizeof *args) == 0;
    Py_XDECREF(answer);
    Py_DECREF(code);
    Py_DECREF(caller);
    return depth < 0 ? -1 : are_found;
}

/* A wrapper holds its parameter and the argument that it passes here. A call from Python code hands its own reference
 * over, so there is no other. A call from C does not, and whatever holds the array then shows in the count. */
bool py_mark_temporaries(PyObject *const *args, Py_ssize_t count, bool by_operator) {
    for (Py_ssize_t i = 0; i < count; i++) {
        if (Py_TYPE(args[i]) != (PyTypeObject *)py_hooks.array_type) continue;
        py_handle *handle = (py_handle *)args[i];
        int dies = is_unshared(handle, 2 + by_operator);
        if (dies && by_operator && (dies = are_on_the_stack(args, count)) < 0) return false;
        handle->array->expendable = dies && is_unshared(handle, 2 + by_operator); /* Python code may have run */
    }
    return true;
}
#else
bool py_mark_temporaries(__attribute__((unused)) PyObject *const *args, __attribute__((unused)) Py_ssize_t count,
                         __attribute__((unused)) bool by_operator) {
    return true;
}
#endif
