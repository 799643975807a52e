/* The frames of a function that is being traced, for `_observer/`. No public function reaches a frame's stack. */
#include "python/errors.h"

#pragma GCC diagnostic ignored "-Wunused-parameter" /* in the inline functions of these headers */
#define Py_BUILD_CORE
#include <internal/pycore_frame.h>

#if PY_VERSION_HEX >= 0x030e0000
#include <internal/pycore_interpframe.h>
#include <internal/pycore_stackref.h>

typedef _PyStackRef slot;

static PyObject *held_by(slot s) {
    return PyStackRef_IsNull(s) || PyStackRef_IsTaggedInt(s) ? NULL : PyStackRef_AsPyObjectBorrow(s);
}

#define REPLACE(s, object) PyStackRef_XSETREF(s, PyStackRef_FromPyObjectNew(object))
#define CLEAR(s) PyStackRef_CLEAR(s)
#else
typedef PyObject *slot;

static PyObject *held_by(slot s) { return s; }

#define REPLACE(s, object) Py_XSETREF(s, Py_NewRef(object))
#define CLEAR(s) Py_CLEAR(s)
#endif

#if PY_VERSION_HEX < 0x030c0000
#define f_funcobj f_func
#endif

static bool is_frame(PyObject *object) { return PyFrame_Check(object) || py_fail(AX_TYPE_ERROR, "expected a frame"); }

/* The caller knows from the bytecode how many slots are in use. */
static slot *slots_at(PyObject *frame, PyObject *first, Py_ssize_t count) {
    Py_ssize_t start = is_frame(frame) ? PyLong_AsSsize_t(first) : -1;
    if (PyErr_Occurred()) return NULL;
    PyCodeObject *code = PyFrame_GetCode((PyFrameObject *)frame);
    bool fits = start >= 0 && count >= 0 && count <= code->co_nlocalsplus + code->co_stacksize - start;
    Py_DECREF(code);
    if (!fits) return (void)py_fail(AX_INDEX_ERROR, "the frame has no such slots"), NULL;
    return ((PyFrameObject *)frame)->f_frame->localsplus + start;
}

/* frame_slots(frame, start, count, absent): a list of some of its variables, which its stack follows. */
PY_FUNCTION(frame_slots) {
    Py_ssize_t wanted = py_expect_arguments(count, 4) ? PyLong_AsSsize_t(args[2]) : -1;
    slot *slots = PyErr_Occurred() ? NULL : slots_at(args[0], args[1], wanted);
    PyObject *list = slots ? PyList_New(wanted) : NULL;
    for (Py_ssize_t i = 0; list && i < wanted; i++)
        PyList_SET_ITEM(list, i, Py_NewRef(held_by(slots[i]) ? held_by(slots[i]) : args[3]));
    return list;
}

/* set_frame_slot(frame, place[, value]): with no value, a variable is left unbound. */
PY_FUNCTION(set_frame_slot) {
    slot *s = count == 2 || py_expect_arguments(count, 3) ? slots_at(args[0], args[1], 1) : NULL;
    if (!s) return NULL;
    if (count == 2)
        CLEAR(*s);
    else
        REPLACE(*s, args[2]);
    return Py_NewRef(Py_None);
}

/* frame_function(frame): the function that it runs, or None. */
PY_FUNCTION(frame_function) {
    if (!py_expect_arguments(count, 1) || !is_frame(args[0])) return NULL;
    PyObject *function = held_by((slot)((PyFrameObject *)args[0])->f_frame->f_funcobj);
    return Py_NewRef(function ? function : Py_None);
}

/* is_in_callback(): whether a debugger or a profiler is running on this thread, which then reports no events. */
PY_FUNCTION(is_in_callback) {
    return py_expect_arguments(count, 0) ? PyBool_FromLong(PyThreadState_Get()->tracing) : NULL;
}

/* CPython shares its small integers, but makes a new object for each of a subclass. */
static PyTypeObject unshared_int = {PyVarObject_HEAD_INIT(NULL, 0).tp_name = "int", .tp_flags = Py_TPFLAGS_DEFAULT};

/* new_int(n): an equal `int` that nothing else holds. */
PY_FUNCTION(new_int) {
    unshared_int.tp_base = &PyLong_Type;
    if (!py_expect_arguments(count, 1) || PyType_Ready(&unshared_int) < 0) return NULL;
    PyObject *copy = PyObject_CallOneArg((PyObject *)&unshared_int, args[0]);
    if (copy) Py_SET_TYPE(copy, &PyLong_Type);
    return copy;
}

#if PY_VERSION_HEX < 0x030c0000
/* This version has one trace function for each thread, so ours passes every event on to the one that it displaced. */
enum { FOR_US = 2 }; /* in a frame's `f_trace_opcodes` */

static _Thread_local PyObject *listener;
static _Thread_local Py_tracefunc displaced;

static int is_ignored(void *thing) {
    PyObject *key = PyLong_FromVoidPtr(thing);
    int found = key ? PySet_Contains(PyTuple_GET_ITEM(listener, 2), key) : -1;
    Py_XDECREF(key);
    return found;
}

static int on_start(PyFrameObject *frame) {
    int found = is_ignored(frame->f_frame->f_globals);
    if (!found) found = is_ignored(frame->f_frame->f_code);
    if (found > 0 && !displaced) frame->f_trace_lines = 0;
    if (found) return found < 0 ? -1 : 0;
    PyObject *start = Py_NewRef(PyTuple_GET_ITEM(listener, 0)), *answer = PyObject_CallOneArg(start, (PyObject *)frame);
    if (answer == Py_True && listener && !frame->f_trace_opcodes) frame->f_trace_opcodes = FOR_US;
    Py_DECREF(start);
    Py_XDECREF(answer);
    return answer ? 0 : -1;
}

static int on_step(PyFrameObject *frame) {
    PyObject *step = Py_NewRef(PyTuple_GET_ITEM(listener, 1));
    PyObject *answer = PyObject_CallFunction(step, "Oi", frame, PyFrame_GetLasti(frame));
    Py_DECREF(step);
    Py_XDECREF(answer);
    return answer ? 0 : -1;
}

static int on_event(PyObject *object, PyFrameObject *frame, int event, PyObject *arg) {
    bool is_for_us = frame->f_trace_opcodes == FOR_US;
    if (is_for_us && event == PyTrace_RETURN) frame->f_trace_opcodes = 0;
    if (displaced && !(is_for_us && event == PyTrace_OPCODE)) {
        int status = displaced(object, frame, event, arg);
        PyThreadState *thread = PyThreadState_Get();
        if (listener && thread->c_tracefunc != on_event)
            displaced = thread->c_tracefunc, thread->c_tracefunc = on_event;
        if (status < 0) return -1;
    }
    if (!listener) return 0;
    return event == PyTrace_CALL ? on_start(frame) : event == PyTrace_OPCODE ? on_step(frame) : 0;
}

/* listen((start, step, ignored) or None, is_over): `start(frame)` says whether to call `step(frame, offset)` before
 * each instruction. It is not asked about code whose `id`, or that of its globals, is in the set `ignored`. */
PY_FUNCTION(listen) {
    if (!py_expect_arguments(count, 2)) return NULL;
    bool is_on = PyTuple_Check(args[0]) && Py_SIZE(args[0]) == 3;
    PyThreadState *thread = PyThreadState_Get();
    if (is_on && thread->c_tracefunc != on_event) displaced = thread->c_tracefunc, thread->c_tracefunc = on_event;
    if (!is_on && thread->c_tracefunc == on_event) thread->c_tracefunc = displaced;
    for (_PyInterpreterFrame *f = args[1] == Py_True ? thread->cframe->current_frame : NULL; f; f = f->previous)
        if (f->frame_obj && f->frame_obj->f_trace_opcodes == FOR_US) f->frame_obj->f_trace_opcodes = 0;
    Py_XSETREF(listener, is_on ? Py_NewRef(args[0]) : NULL);
    PyThreadState_EnterTracing(thread), PyThreadState_LeaveTracing(thread); /* which tells the interpreter */
    return Py_NewRef(Py_None);
}
#else
PY_FUNCTION(listen) { return PyErr_Format(PyExc_RuntimeError, "this version has sys.monitoring"); }
#endif
