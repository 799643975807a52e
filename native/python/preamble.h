/* Precedes the wrappers that cffi generates, and replaces the macros by which they convert arguments and results. A
 * Python call then reaches the core with no intermediate cdata object, and keeps the GIL unless the work is long.
 *
 * This leans on the text that cffi emits, so pyproject.toml pins the version that builds the core. */
#include "python/bridge.h"

#undef Py_BEGIN_ALLOW_THREADS
#undef Py_END_ALLOW_THREADS
#define Py_BEGIN_ALLOW_THREADS py_enter_core();
#define Py_END_ALLOW_THREADS py_leave_core();

#undef _cffi_restore_errno
#undef _cffi_save_errno
#define _cffi_restore_errno() (void)0
#define _cffi_save_errno() (void)0

/* cffi passes `(char **)&x`. Without the cast, the type of `x` chooses the conversion. */
#define DROP_CAST(type)
#define CONVERT(object, slot)                                                                                          \
    _Generic(*(slot),                                                                                                  \
        const ax_array *: py_array_argument,                                                                           \
        const ax_operand *: py_operand_argument,                                                                       \
        const ax_arrays *: py_arrays_argument,                                                                         \
        const ax_scalar *: py_scalar_argument,                                                                         \
        const ax_ints *: py_ints_argument,                                                                             \
        const int64_t *: py_int_argument,                                                                              \
        const bool *: py_flag_argument,                                                                                \
        const ax_dtype *: py_dtype_argument,                                                                           \
        const char *: py_text_argument,                                                                                \
        const ax_key *: py_key_argument)(object, slot, room)

#undef _cffi_prepare_pointer_call_argument
#undef _cffi_convert_array_argument
#define _cffi_prepare_pointer_call_argument(type, object, cast_slot)                                                   \
    ({                                                                                                                 \
        void *room = alloca(sizeof **(DROP_CAST cast_slot));                                                           \
        CONVERT(object, DROP_CAST cast_slot) ? 0 : -1;                                                                 \
    })
#define _cffi_convert_array_argument(...) (-1)

#undef _cffi_to_c_int
#undef _cffi_to_c__Bool
#undef _cffi_to_c_double
#define _cffi_to_c_int(object, type) _Generic((type)0, int: py_to_int_or_device, int64_t: py_to_integer)(object)
#define _cffi_to_c__Bool(object) PyObject_IsTrue(object)
#define _cffi_to_c_double(object) py_to_real(object)

static inline PyObject *as_it_is(PyObject *object) { return object; }

#undef _cffi_from_c_pointer
#undef _cffi_from_c_struct
#define _cffi_from_c_pointer(...)                                                                                      \
    _Generic(result, ax_array *: py_from_array, const char *: py_from_text, void *: as_it_is)(result)
#define _cffi_from_c_struct(...) _Generic(result, ax_results: py_from_results, ax_scalar: py_from_scalar)(result)

/* The module of the types and functions that work on Python objects. */
static void *bridge(void) { return py_new_bridge(); }
