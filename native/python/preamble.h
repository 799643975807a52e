/* Precedes the wrappers that cffi generates, and replaces the macros by which they convert arguments and results. A
 * Python call then reaches the core with no intermediate cdata object, and keeps the GIL unless the work is long.
 *
 * This leans on the text that cffi emits, so pyproject.toml pins the version that builds the core. */
#include "python/arguments.h"
#include "python/calls.h"
#include "python/module.h"

/* cffi gives each wrapper that takes pointers a list, for its copies of large arguments. Here it lists the arrays. */
#define _cffi_freeme_s py_used
#define _cffi_free_array_arguments py_stop_using

/* These stand in for the variables in a wrapper that lacks them. */
static py_used *const large_args_free;
static const int result;

static inline void discard_array(ax_array *const *x) { ax_release(*x); }
static inline void discard_results(const ax_results *results) {
    for (int i = 0; i < results->count; i++) ax_release(results->items[i]);
}
static inline void discard_nothing(__attribute__((unused)) const void *value) {}

#undef Py_BEGIN_ALLOW_THREADS
#undef Py_END_ALLOW_THREADS
#define Py_BEGIN_ALLOW_THREADS                                                                                         \
    if (!py_enter_core(large_args_free, __func__)) return NULL;
#define Py_END_ALLOW_THREADS                                                                                           \
    if (!py_leave_core()) {                                                                                            \
        _Generic(result, ax_array *: discard_array, ax_results: discard_results, default: discard_nothing)(&result);   \
        py_stop_using(large_args_free);                                                                                \
        return NULL;                                                                                                   \
    }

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

#define ROOM_FOR(slot) _Generic(*(slot), const ax_operand *: sizeof(py_operand_room), default: sizeof **(slot))

#define HOLDS_ARRAYS(object, slot)                                                                                     \
    _Generic(*(slot),                                                                                                  \
        const ax_array *: true,                                                                                        \
        const ax_arrays *: true,                                                                                       \
        const ax_operand *: py_is_array(object),                                                                       \
        default: false)

#undef _cffi_prepare_pointer_call_argument
#undef _cffi_convert_array_argument
#define _cffi_prepare_pointer_call_argument(type, object, cast_slot)                                                   \
    ({                                                                                                                 \
        void *room = alloca(ROOM_FOR(DROP_CAST cast_slot));                                                            \
        bool converted = CONVERT(object, DROP_CAST cast_slot);                                                         \
        if (converted && HOLDS_ARRAYS(object, DROP_CAST cast_slot)) {                                                  \
            py_used *used = alloca(sizeof *used);                                                                      \
            *used = (py_used){large_args_free, object}, large_args_free = used;                                        \
        }                                                                                                              \
        converted ? 0 : -1;                                                                                            \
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
