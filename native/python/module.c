#include "python/module.h"

#include "python/arguments.h"
#include "python/calls.h"
#include "python/modes.h"
#include "python/objects/saved.h"

/* threadpoolctl tells this library from others named `_core` by this symbol. */
__attribute__((visibility("default"))) const bool arrayx_has_thread_pool = true;

/* set_hook(name, object) */
static PY_FUNCTION(set_hook) {
    const char *given;
    if (!py_expect_arguments(count, 2) || !py_text_argument(args[0], &given, NULL)) return NULL;
#define SET(name)                                                                                                      \
    if (strcmp(given, #name) == 0) {                                                                                   \
        Py_XSETREF(py_hooks.name, Py_NewRef(args[1]));                                                                 \
        return Py_NewRef(Py_None);                                                                                     \
    }
    PY_EACH_HOOK(SET)
    return PyErr_Format(PyExc_ValueError, "there is no hook named %s", given);
}

/* Each is a `PY_FUNCTION` of another file, and only Python calls it. */
#define EACH_FUNCTION(ENTRY)                                                                                           \
    ENTRY(register_device), ENTRY(backend_for_arrays), ENTRY(backend_for_operator), ENTRY(backend_for_elementwise),    \
        ENTRY(backend_for_arithmetic), ENTRY(backend_for_write), ENTRY(backend_for_update), ENTRY(backend_for_writes), \
        ENTRY(backend_for_layer), ENTRY(backend_among), ENTRY(backend_on), ENTRY(set_scalar), ENTRY(mark_picked),      \
        ENTRY(set_tracker), ENTRY(wrap), ENTRY(wrap_batch), ENTRY(view_within), ENTRY(separate), ENTRY(make_root),     \
        ENTRY(rejoin), ENTRY(base_of), ENTRY(root_on), ENTRY(root_of), ENTRY(hollow), ENTRY(instance_over),            \
        ENTRY(view_as), ENTRY(new_wrapper), ENTRY(dressed_as), ENTRY(open_watch), ENTRY(read_watch),                   \
        ENTRY(close_watch), ENTRY(exchange), ENTRY(save), ENTRY(delete), ENTRY(list_saved), ENTRY(fingerprint),        \
        ENTRY(twin), ENTRY(placeholder), ENTRY(set_pending), ENTRY(give_memory), ENTRY(extent), ENTRY(plan_loop),      \
        ENTRY(run_program), ENTRY(pause_address), ENTRY(single_for), ENTRY(layout_of), ENTRY(run_steps),               \
        ENTRY(frame_slots), ENTRY(set_frame_slot), ENTRY(frame_function), ENTRY(is_in_callback), ENTRY(new_int),       \
        ENTRY(listen), ENTRY(in_block), ENTRY(new_form), ENTRY(span), ENTRY(empty_in_order), ENTRY(spanned_bytes),     \
        ENTRY(key_kind), ENTRY(reads_directly), ENTRY(writes_directly), ENTRY(from_nested), ENTRY(to_nested),          \
        ENTRY(from_buffer), ENTRY(to_buffer), ENTRY(install_shortcuts), ENTRY(find_emitter), ENTRY(new_routine),       \
        ENTRY(cast_loop), ENTRY(from_capsule), ENTRY(to_capsule), ENTRY(overlap), ENTRY(count_writes),                 \
        ENTRY(run_stages), ENTRY(procedure_calls), ENTRY(new_memo), ENTRY(call_key)

#define C_NAME(name) py_##name
typedef PyObject *function(PyObject *module, PyObject *const *args, Py_ssize_t count);
extern function EACH_FUNCTION(C_NAME);
extern PyTypeObject py_exporter_type, py_scope_type;

#define METHOD(name) {#name, (PyCFunction)(void (*)(void))py_##name, METH_FASTCALL, NULL}
static PyMethodDef methods[] = {METHOD(set_hook), EACH_FUNCTION(METHOD), {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "arrayx._ffi", .m_size = -1, .m_methods = methods};

PyObject *py_new_bridge(void) {
    py_install_host_hooks();
    if (!py_hooks.numpy_scalars && !(py_hooks.numpy_scalars = PyDict_New())) return NULL;
    PyObject *module = PyType_Ready(&py_exporter_type) < 0 ? NULL : PyModule_Create(&definition);
    if (module && (PyModule_AddType(module, &py_base_type) < 0 || PyModule_AddType(module, &py_handle_type) < 0 ||
                   PyModule_AddType(module, &py_saved_type) < 0 || PyModule_AddType(module, &py_scope_type) < 0 ||
                   PyModule_AddType(module, &py_active_type) < 0))
        Py_CLEAR(module);
    return module;
}
