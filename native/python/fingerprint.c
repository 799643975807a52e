/* A hash of an array's memory, by which a graph notices that another library changed a value that it saved. */
#include "python/arguments.h"
#include "python/calls.h"
#include "python/placeholders.h"
#include "runtime/hashes.h"

/* fingerprint(x, is_sampled): of some of its elements, or else of all the bytes that it spans. */
PY_FUNCTION(fingerprint) {
    const ax_array *given;
    if (!py_expect_arguments(count, 2) || !py_array_argument(args[0], &given, NULL) || !py_is_filled(args[0], __func__))
        return NULL;
    AX_LOCAL ax_array *x = ax_require_data(given) ? ax_alias(given) : NULL;
    if (!x) return py_raise();
    if (args[1] == Py_True || !x->size) return PyLong_FromUnsignedLongLong(ax_hash_of_sample(x));
    if (!py_enter_core(NULL, __func__)) return NULL;
    const uint64_t hash = ax_hash_of_span(x);
    return py_leave_core() ? PyLong_FromUnsignedLongLong(hash) : NULL;
}
