/* Finds the operands that die with their op, such as `a + b` in `exp(a + b)`, so that the result can take their memory.
 *
 * This goes by reference counts, which say who holds an object only up to CPython 3.13, and only with the GIL. */
#include "python/bridge.h"

#include <unwind.h>

#if PY_VERSION_HEX < 0x030e0000 && !defined(Py_GIL_DISABLED)
enum { WORTH_REUSING = 128 << 10, MOST_ROUTES = 64, MOST_FRAMES = 24 };

/* Whether an array is large, and nothing but `references` references can reach its memory. */
static bool is_unshared(const py_handle *handle, Py_ssize_t references) {
    const ax_array *x = handle->array;
    return Py_REFCNT(handle) == references && x->size * ax_itemsize(x->dtype) >= WORTH_REUSING &&
           handle->base->borrowed && !handle->weak_references && !handle->deleted && ax_owns_memory(x);
}

/* An operator's caller keeps one reference, which dies only if it is on the interpreter's stack. It could instead
 * belong to a bound method, a proxy, or NumPy's array of objects. Those reach the method through other C functions, so
 * the route is compared with those that plain operators were seen to take. */
static struct {
    uint64_t known[MOST_ROUTES];
    int count;
    bool is_surveyed;
    PyObject *probe; /* the array that the survey applies operators to */
} routes;

typedef struct {
    uint64_t hash;
    int frames, evaluations;
} climb;

/* The first evaluation is the method's own, and the second its caller's. */
static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *frame, void *argument) {
    climb *c = argument;
    if (c->evaluations) c->hash = ((c->hash << 23 | c->hash >> 41) ^ _Unwind_GetIP(frame)) * 0x9e3779b97f4a7c15;
    c->evaluations += _Unwind_GetRegionStart(frame) == (uintptr_t)_PyEval_EvalFrameDefault;
    return c->evaluations == 2 || ++c->frames == MOST_FRAMES ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static bool came_by_known_route(bool learn) {
    climb c = {0};
    _Unwind_Backtrace(visit_frame, &c);
    if (c.evaluations < 2) return false;
    for (int i = 0; i < routes.count; i++)
        if (routes.known[i] == c.hash) return true;
    if (learn && routes.count < MOST_ROUTES) routes.known[routes.count++] = c.hash;
    return false;
}

static bool survey_routes(int device) {
    routes.is_surveyed = true;
    PyObject *probe = py_from_array(ax_new_zeros(0, NULL, AX_I64, device));
    routes.probe = probe;
    PyObject *done = probe ? PyObject_CallOneArg(py_hooks.apply_operators, probe) : NULL;
    routes.probe = NULL;
    Py_XDECREF(probe);
    Py_XDECREF(done);
    return done != NULL;
}

/* A wrapper holds its parameter and the argument that it passes here. A call from Python code hands its own reference
 * over, so there is no other. */
bool py_mark_temporaries(PyObject *const *args, Py_ssize_t count, bool by_operator) {
    for (Py_ssize_t i = 0; i < count; i++) {
        if (Py_TYPE(args[i]) != (PyTypeObject *)py_hooks.array_type) continue;
        py_handle *handle = (py_handle *)args[i];
        if (args[i] == routes.probe && by_operator) came_by_known_route(true);
        if (by_operator && !routes.is_surveyed && is_unshared(handle, 3) && !survey_routes(handle->array->device))
            return false;
        handle->array->expendable =
            is_unshared(handle, 2 + by_operator) && (!by_operator || came_by_known_route(false));
    }
    return true;
}
#else
bool py_mark_temporaries(__attribute__((unused)) PyObject *const *args, __attribute__((unused)) Py_ssize_t count,
                         __attribute__((unused)) bool by_operator) {
    return true;
}
#endif
