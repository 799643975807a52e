/* The watches by which a profile follows memory. */
#include "python/arguments.h"
#include "runtime/watches.h"

static int watch_in(PyObject *const *args, Py_ssize_t count) {
    int64_t watch = py_expect_arguments(count, 1) ? py_to_integer(args[0]) : -1;
    return (watch >= 0 && watch < AX_WATCHES) || py_fail(AX_VALUE_ERROR, "there is no such watch") ? watch : -1;
}

/* open_watch() */
PY_FUNCTION(open_watch) {
    (void)args;
    int watch = py_expect_arguments(count, 0) ? ax_open_watch(ax_memory_stat(AX_LIVE_BYTES)) : -1;
    return watch < 0 ? py_raise() : PyLong_FromLong(watch);
}

/* read_watch(watch): the live bytes, and since the last reading, their peak and the bytes allocated. */
PY_FUNCTION(read_watch) {
    int watch = watch_in(args, count);
    if (watch < 0) return NULL;
    ax_reading reading = ax_read_watch(watch, ax_memory_stat(AX_LIVE_BYTES));
    return Py_BuildValue("LLL", (long long)reading.live, (long long)reading.peak, (long long)reading.allocated);
}

/* close_watch(watch) */
PY_FUNCTION(close_watch) {
    int watch = watch_in(args, count);
    if (watch < 0) return NULL;
    ax_close_watch(watch);
    return Py_NewRef(Py_None);
}
