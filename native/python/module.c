/* The bridge as a Python module. `arrayx/_ffi.py` declares its contents. */
#include "python/bridge.h"

struct py_hooks py_hooks;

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

#define METHOD(name) {#name, (PyCFunction)(void (*)(void))py_##name, METH_FASTCALL, NULL}

static PyMethodDef methods[] = {
    METHOD(set_hook),
    METHOD(register_device),
    METHOD(backend_for_arrays),
    METHOD(backend_for_operator),
    METHOD(backend_for_elementwise),
    METHOD(backend_for_arithmetic),
    METHOD(backend_for_write),
    METHOD(backend_for_update),
    METHOD(backend_for_writes),
    METHOD(backend_among),
    METHOD(backend_on),
    METHOD(set_scalar),
    METHOD(mark_picked),
    METHOD(set_tracker),
    METHOD(wrap),
    METHOD(wrap_batch),
    METHOD(view_within),
    METHOD(separate),
    METHOD(make_root),
    METHOD(rejoin),
    METHOD(base_of),
    METHOD(root_on),
    METHOD(hollow),
    METHOD(instance_over),
    METHOD(view_as),
    METHOD(new_wrapper),
    METHOD(dressed_as),
    METHOD(open_watch),
    METHOD(read_watch),
    METHOD(close_watch),
    METHOD(exchange),
    METHOD(save),
    METHOD(delete),
    METHOD(list_saved),
    METHOD(fingerprint),
    METHOD(twin),
    METHOD(placeholder),
    METHOD(set_pending),
    METHOD(give_memory),
    METHOD(extent),
    METHOD(plan_loop),
    METHOD(run_program),
    METHOD(layout_of),
    METHOD(run_steps),
    METHOD(frame_slots),
    METHOD(set_frame_slot),
    METHOD(frame_function),
    METHOD(is_in_callback),
    METHOD(new_int),
    METHOD(listen),
    METHOD(in_block),
    METHOD(new_form),
    METHOD(span),
    METHOD(empty_in_order),
    METHOD(spanned_bytes),
    METHOD(key_kind),
    METHOD(from_nested),
    METHOD(to_nested),
    METHOD(from_buffer),
    METHOD(to_buffer),
    METHOD(from_capsule),
    METHOD(to_capsule),
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "arrayx._ffi", .m_size = -1, .m_methods = methods};

PyObject *py_new_bridge(void) {
    py_install_host_hooks();
    PyObject *module = PyType_Ready(&py_exporter_type) < 0 ? NULL : PyModule_Create(&definition);
    if (module && (PyModule_AddType(module, &py_base_type) < 0 || PyModule_AddType(module, &py_handle_type) < 0 ||
                   PyModule_AddType(module, &py_saved_type) < 0 || PyModule_AddType(module, &py_scope_type) < 0 ||
                   PyModule_AddType(module, &py_active_type) < 0))
        Py_CLEAR(module);
    return module;
}
