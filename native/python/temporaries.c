/* Finds the operands that die with their op, such as `a + b` in `exp(a + b)`, so that the result can take their memory.
 *
 * This goes by reference counts, which say who holds an object only up to CPython 3.13, and only with the GIL. */
#include "python/bridge.h"

#include <dlfcn.h>
#include <opcode.h>
#include <unwind.h>

#if PY_VERSION_HEX < 0x030e0000 && !defined(Py_GIL_DISABLED)
enum { WORTH_REUSING = 128 << 10 };

/* Whether an array is large, and nothing but `references` references can reach its memory. */
static bool is_unshared(PyObject *object, Py_ssize_t references) {
    if (Py_REFCNT(object) != references || Py_TYPE(object) != (PyTypeObject *)py_hooks.array_type) return false;
    const py_handle *handle = (py_handle *)object;
    const ax_array *x = handle->array;
    return x->size * ax_itemsize(x->dtype) >= WORTH_REUSING && handle->base->borrowed && !handle->weak_references &&
           !handle->deleted && ax_owns_memory(x);
}

/* Whether the code that called the running method is at an operator. The in-place forms are left out, as `list +=`
 * runs iterators, which may call operators on objects that they alone hold. */
static bool is_at_operator(void) {
    PyFrameObject *method = PyEval_GetFrame(), *caller = method ? PyFrame_GetBack(method) : NULL;
    PyCodeObject *code = caller ? PyFrame_GetCode(caller) : NULL;
    PyObject *bytes = code ? PyCode_GetCode(code) : NULL;
    bool found = false;
    if (bytes && PyFrame_GetLasti(caller) >= 0) {
        const uint8_t *next = (const uint8_t *)PyBytes_AS_STRING(bytes) + PyFrame_GetLasti(caller);
        found =
            next[0] == UNARY_NEGATIVE || next[0] == UNARY_INVERT || (next[0] == BINARY_OP && next[1] < NB_INPLACE_ADD);
    }
    PyErr_Clear();
    Py_XDECREF(bytes);
    Py_XDECREF(code);
    Py_XDECREF(caller);
    return found;
}

static bool is_in_interpreter(uintptr_t address) {
    enum { REMEMBERED = 64 }; /* the search is slow, and the same few addresses recur */
    static uintptr_t known[REMEMBERED];
    static unsigned found;
    Dl_info here, interpreter;
    for (int i = 0; i < REMEMBERED && known[i]; i++)
        if (known[i] == address) return true;
    if (!dladdr((void *)address, &here) || !dladdr((void *)PyNumber_Add, &interpreter) ||
        here.dli_fbase != interpreter.dli_fbase)
        return false;
    known[found++ % REMEMBERED] = address;
    return true;
}

typedef struct {
    int frames, evaluations;
} climb;

/* The first evaluation is the method's own. From there to its caller's, all must be the interpreter's code. */
static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *frame, void *argument) {
    enum { MOST_FRAMES = 24 };
    climb *c = argument;
    if (++c->frames > MOST_FRAMES || (c->evaluations && !is_in_interpreter(_Unwind_GetIP(frame))))
        return _URC_END_OF_STACK;
    c->evaluations += _Unwind_GetRegionStart(frame) == (uintptr_t)_PyEval_EvalFrameDefault;
    return c->evaluations == 2 ? _URC_END_OF_STACK : _URC_NO_REASON;
}

/* An extension, such as NumPy with an array of objects, may apply an operator to an array that it alone holds. */
static bool is_called_by_interpreter(void) {
    climb c = {0};
    _Unwind_Backtrace(visit_frame, &c);
    return c.evaluations == 2;
}

/* A wrapper holds its parameter and the argument that it passes here. A call from Python code hands its own reference
 * over, while an operator keeps one on the caller's stack. */
void py_mark_temporaries(PyObject *const *args, Py_ssize_t count, bool by_operator) {
    for (Py_ssize_t i = 0; i < count; i++) {
        if (Py_TYPE(args[i]) != (PyTypeObject *)py_hooks.array_type) continue;
        bool dies =
            is_unshared(args[i], 2 + by_operator) && (!by_operator || (is_at_operator() && is_called_by_interpreter()));
        ((py_handle *)args[i])->array->expendable = dies;
    }
}
#else
void py_mark_temporaries(__attribute__((unused)) PyObject *const *args, __attribute__((unused)) Py_ssize_t count,
                         __attribute__((unused)) bool by_operator) {}
#endif
