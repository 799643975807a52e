#include "python/calls.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "python/errors.h"
#include "python/thread_checks.h"
#include "runtime/blas_gate.h"
#include "runtime/clock.h"
#include "runtime/host.h"
#include "runtime/interrupt.h"

enum { SIGNAL_NANOSECONDS = 50000000 }; /* ten times as long as a busy Python thread keeps the GIL */

static _Thread_local struct {
    bool inside;
    PyThreadState *saved; /* set while the GIL is dropped */
    int64_t dropped_at;
    bool is_stopped; /* by an exception, which is set */
} call;

static void take_gil(void) {
    PyThreadState *saved = call.saved;
    call.inside = false;
    call.saved = NULL;
    if (saved) PyEval_RestoreThread(saved);
}

/* Kept apart, so that the thread's local data is first touched after its check. */
__attribute__((noinline)) static void mark_inside(void) { call.inside = true; }

bool py_enter_core(const py_used *arrays, const char *caller) {
    if (!py_check_thread() || !py_start_using(arrays, caller)) return false;
    mark_inside();
    return true;
}

bool py_leave_core(void) {
    take_gil();
    if (!call.is_stopped) return true;
    call.is_stopped = false;
    *ax_interruption() = false;
    return false;
}

/* The caller's references keep the operands alive meanwhile. */
static void drop_gil(void) {
    if (call.inside && !call.saved) call.saved = PyEval_SaveThread(), call.dropped_at = ax_nanoseconds();
}

/* Python handles signals on this thread alone. */
static bool is_main_thread(void) {
#if defined(__APPLE__)
    return pthread_main_np();
#else
    return syscall(SYS_gettid) == getpid();
#endif
}

static bool handle_signals(void) {
    if (!call.saved || ax_nanoseconds() < call.dropped_at + SIGNAL_NANOSECONDS) return false;
    call.dropped_at = ax_nanoseconds();
    if (!is_main_thread()) return false;
    bool was_in_blas = ax_leave_blas(); /* a thread that holds the GIL may be waiting to fork */
    pid_t process = getpid();
    take_gil();
    if (PyErr_CheckSignals() == 0 && getpid() != process)
        (void)py_fail(AX_RUNTIME_ERROR, "a signal's handler forked during this call, which cannot go on in the child");
    call.is_stopped = PyErr_Occurred(), call.inside = true;
    drop_gil();
    if (was_in_blas) ax_enter_blas(0);
    return call.is_stopped;
}

static const char *blas_path(void) {
    static PyObject *path;
    take_gil();
    if (!path) path = PyObject_CallNoArgs(py_hooks.blas_path);
    call.inside = true;
    return path ? PyBytes_AsString(path) : ax_null(AX_IMPORT_ERROR, "cannot find the bundled OpenBLAS");
}

void py_install_host_hooks(void) { ax_host = (ax_host_hooks){drop_gil, handle_signals, blas_path}; }
