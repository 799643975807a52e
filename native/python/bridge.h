/* The bridge between Python objects and the core. Unless noted, a function here needs the GIL, borrows its arguments,
 * and on failure returns NULL or false with a Python exception set. */
#pragma once

#include <Python.h>

#include "runtime/array.h"

/* What every array over one storage shares, whichever base record it has. */
typedef struct {
    Py_ssize_t references;
    Py_ssize_t picks;       /* of the references, those that are some record's `picked_from` */
    int64_t version;        /* counts writes */
    struct py_saved *saved; /* the values that must be copied before the next write */
} py_memory;

/* What a root array and its views share. Until an array is viewed or tracked, it borrows its device's record. */
typedef struct {
    PyObject_HEAD
    PyObject *device, *backend;
    PyObject *tracker;      /* NULL unless a level follows these arrays */
    PyObject *level;        /* the tracker's, which receives their ops */
    int64_t rank;           /* the level's: of several, the highest goes first */
    ax_array *root;         /* the root's layout, without storage; NULL until there is a view */
    PyObject *root_like;    /* from then on too, a handle with the root's class and attributes, if it has a hook */
    py_memory *memory;      /* NULL until it is needed */
    py_memory *picked_from; /* for a copy that a scalar index made, where NumPy's gives a view: that of its source */
    PyObject *weak_references;
    bool is_source_foreign;
    bool borrowed;
} py_base;

/* The C half of `arrayx.Array`. It owns its descriptor, whose tag points back to it. */
typedef struct {
    PyObject_HEAD
    ax_array *array;
    py_base *base;
    PyObject *shape; /* made on first use */
    PyObject *weak_references;
    py_base *deleted; /* set by `delete`, to the record of its device */
    int users;        /* the running calls of the core that were given it */
    bool is_root;
    bool is_scalar;  /* it is 0-d, and stands for one of NumPy's scalars: augmented assignment rebinds its name */
    bool is_hooked;  /* its class had `__arrayx_dispatch__` when it was made */
    bool is_wrapper; /* its hook alone knows its elements */
} py_handle;

extern PyTypeObject py_base_type, py_handle_type, py_saved_type, py_scope_type, py_active_type;

/* The objects that the Python layer lends the bridge, each under its field's name. */
#define PY_EACH_HOOK(X)                                                                                                \
    X(array_type)                                                                                                      \
    X(dtypes)                                                                                                          \
    X(as_dtype)                                                                                                        \
    X(as_scalar)                                                                                                       \
    X(make_error)                                                                                                      \
    X(blas_path)                                                                                                       \
    X(dispatcher) X(operator_dispatcher) X(stack_depth) X(mode_backend) X(tell_modes) X(hook_backend) X(watch) X(fill)

#define PY_HOOK_FIELD(name) PyObject *name;
extern struct py_hooks {
    PY_EACH_HOOK(PY_HOOK_FIELD)
} py_hooks;

static inline bool py_is_array(PyObject *object) {
    return Py_TYPE(object) == (PyTypeObject *)py_hooks.array_type || PyObject_TypeCheck(object, &py_handle_type);
}

/* Whether another library allocated the bytes. */
static inline bool py_is_foreign(const ax_storage *storage) {
    return storage && storage->release && storage->release != ax_free && !storage->block;
}

static inline bool py_is_exact_scalar(PyObject *object) {
    return PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyBool_Check(object) ||
           PyComplex_CheckExact(object);
}

/* The items of a tuple, or else the object alone. */
static inline PyObject *const *py_items(PyObject *const *object, Py_ssize_t *count) {
    *count = PyTuple_Check(*object) ? PyTuple_GET_SIZE(*object) : 1;
    return PyTuple_Check(*object) ? ((PyTupleObject *)*object)->ob_item : object;
}

/* Up to CPython 3.11 an allocation can start a collection, and with it any Python code. This one does not. */
static inline PyObject *py_allocate(PyTypeObject *type) {
    bool was_collecting = PY_VERSION_HEX < 0x030c0000 && PyGC_Disable();
    PyObject *object = type->tp_alloc(type, 0);
    if (was_collecting) PyGC_Enable();
    return object;
}

/* A function of the bridge module. */
#define PY_FUNCTION(name)                                                                                              \
    PyObject *py_##name(__attribute__((unused)) PyObject *module, PyObject *const *args, Py_ssize_t count)

bool py_expect_arguments(Py_ssize_t count, Py_ssize_t expected);

/* The same, and returns the first argument, which must be an array. */
py_handle *py_first_handle(PyObject *const *args, Py_ssize_t count, Py_ssize_t expected);

/* calls.c */

/* The arguments of one call that are arrays, or tuples of them. */
typedef struct py_used {
    struct py_used *next;
    PyObject *object;
} py_used;

/* Bracket a call of the core, which may then drop the GIL if its work is long. Leaving fails if the call was
 * interrupted, and its result must be discarded. After entering, `py_stop_using` is due. */
bool py_enter_core(const py_used *arrays, const char *caller);
bool py_leave_core(void);
void py_install_host_hooks(void);

/* Raises the error in the core's record, and returns NULL. */
PyObject *py_raise(void);
#define py_fail(...) (ax_set_error(__VA_ARGS__), py_raise(), false)

/* arguments.c. Each fills `room` if it needs to, and points `slot` at the value, or at NULL for None. */
bool py_array_argument(PyObject *object, const ax_array **slot, void *room);
bool py_operand_argument(PyObject *object, const ax_operand **slot, void *room);
bool py_arrays_argument(PyObject *object, const ax_arrays **slot, void *room);
bool py_scalar_argument(PyObject *object, const ax_scalar **slot, void *room);
bool py_ints_argument(PyObject *object, const ax_ints **slot, void *room);
bool py_int_argument(PyObject *object, const int64_t **slot, void *room);
bool py_flag_argument(PyObject *object, const bool **slot, void *room);
bool py_dtype_argument(PyObject *object, const ax_dtype **slot, void *room);
bool py_text_argument(PyObject *object, const char **slot, void *room);
bool py_key_argument(PyObject *object, const ax_key **slot, void *room);

/* These return -1 on failure, and also as a value. An integer saturates, and a device gives its number. */
int64_t py_to_integer(PyObject *object);
int py_to_int_or_device(PyObject *object);
double py_to_real(PyObject *object);

/* Reads a Python number without running Python code. Returns false, raising nothing, for any other object. */
bool py_read_number(PyObject *object, ax_scalar *scalar);

PY_FUNCTION(key_kind);

/* handle.c. These take over their arrays, and raise the core's error for a failed result. */
PyObject *py_from_array(ax_array *x);
PyObject *py_from_results(ax_results results);
PyObject *py_from_scalar(ax_scalar scalar);
PyObject *py_from_text(const char *text);

/* Takes over `x`, which may be NULL after an error in the core, and a reference to `base`, which may be NULL too. */
PyObject *py_new_instance(PyTypeObject *type, ax_array *x, py_base *base, bool is_root);

static inline PyObject *py_new_handle(ax_array *x, py_base *base, bool is_root) {
    return py_new_instance((PyTypeObject *)py_hooks.array_type, x, base, is_root);
}

/* Says whether a handle that was just made, or NULL, is a scalar. Only a 0-d one can be. */
static inline PyObject *py_with_scalar_flag(PyObject *made, bool is_scalar) {
    if (made) ((py_handle *)made)->is_scalar = is_scalar && !((py_handle *)made)->array->ndim;
    return made;
}

PY_FUNCTION(set_scalar);

/* base.c. The records returned are borrowed, except the new ones. */
py_base *py_device_base(int device); /* the record that a device's arrays start with */
py_base *py_own_base(py_handle *handle);
py_base *py_base_for_view(py_handle *parent);
py_base *py_new_base(py_base *like);          /* untracked, on the same device */
py_base *py_new_base_over(py_handle *handle); /* the same, and sharing the handle's memory record */
py_memory *py_memory_of(py_handle *handle);
bool py_set_base_tracker(py_base *base, PyObject *tracker);
ax_array *py_without_storage(const ax_array *x);
PY_FUNCTION(register_device);
PY_FUNCTION(mark_picked);
bool py_has_live_source(const py_base *picked); /* whether anything can still see the array that it was picked from */
void py_forget_source(py_base *base);

/* tracking.c */
PY_FUNCTION(set_tracker);
PY_FUNCTION(wrap);
PY_FUNCTION(wrap_batch);
PY_FUNCTION(view_within);
PY_FUNCTION(separate);
PY_FUNCTION(make_root);
PY_FUNCTION(rejoin);
PY_FUNCTION(base_of);
PY_FUNCTION(root_on);
PY_FUNCTION(hollow);
PY_FUNCTION(exchange);

/* subclasses.c */
PyObject *py_new_hooked(py_handle *like, ax_array *x, py_base *base, bool is_root);

/* A new handle that stands in for `like`, which may be NULL. It is a scalar if that is, and keeps the class and
 * attributes of one with a hook. */
static inline PyObject *py_new_like(py_handle *like, ax_array *x, py_base *base, bool is_root) {
    PyObject *made = like && like->is_hooked ? py_new_hooked(like, x, base, is_root) : py_new_handle(x, base, is_root);
    return py_with_scalar_flag(made, like && like->is_scalar);
}

bool py_has_memory(PyObject *x); /* fails for a wrapper */
PY_FUNCTION(instance_over);
PY_FUNCTION(view_as);
PY_FUNCTION(new_wrapper);
PY_FUNCTION(dressed_as);

/* profiling.c */
PY_FUNCTION(open_watch);
PY_FUNCTION(read_watch);
PY_FUNCTION(close_watch);

/* saved.c */
PY_FUNCTION(save);
PY_FUNCTION(list_saved);
bool py_hand_over_saved(py_handle *x); /* gives the graphs that saved `x` a handle of their own */

/* fingerprint.c */
PY_FUNCTION(fingerprint);

/* deletion.c */
static inline bool py_is_live(PyObject *handle) {
    return !((py_handle *)handle)->deleted || py_fail(AX_RUNTIME_ERROR, "the array was deleted by its delete() method");
}

/* Fails if one was deleted while later arguments were read. */
bool py_start_using(const py_used *arrays, const char *caller);
void py_stop_using(const py_used *arrays);
PY_FUNCTION(delete);

/* thread_checks.c */
bool py_check_thread(void);

/* dispatch.c */
PY_FUNCTION(backend_for_arrays);
PY_FUNCTION(backend_for_operator);
PY_FUNCTION(backend_for_elementwise);
PY_FUNCTION(backend_for_arithmetic);
PY_FUNCTION(backend_for_write);
PY_FUNCTION(backend_for_update);
PY_FUNCTION(backend_for_writes);
PY_FUNCTION(backend_among);
PY_FUNCTION(backend_on);

/* modes.c. The count spares a program without modes the look at its thread's data. */
extern Py_ssize_t py_threads_with_modes;
extern _Thread_local PyObject *py_modes; /* a tuple that is not empty, or NULL */

static inline bool py_has_modes(void) { return py_threads_with_modes && py_modes; }

/* `source` is what the array was made from, or NULL. */
bool py_tell_modes(const char *event, PyObject *array, PyObject *source);

/* compiling.c */
PY_FUNCTION(twin);
PY_FUNCTION(extent);
PY_FUNCTION(plan_loop);
PY_FUNCTION(run_program);

/* blocks.c */
ax_array *py_array_in_block(PyObject *block, int device, const ax_array *form, int64_t offset);
PY_FUNCTION(in_block);
PY_FUNCTION(new_form);
PY_FUNCTION(span);
PY_FUNCTION(empty_in_order);
PY_FUNCTION(spanned_bytes);

/* placeholders.c */
PY_FUNCTION(placeholder);
PY_FUNCTION(set_pending);
PY_FUNCTION(give_memory);
bool py_fill(PyObject *x, const char *caller);

/* Due before the bytes of an array are used. `caller` names the C function that wants them. */
static inline bool py_is_filled(PyObject *x, const char *caller) {
    const ax_storage *storage = ((py_handle *)x)->array->storage;
    return !storage || !storage->is_pending || py_fill(x, caller);
}

/* steps.c */
PY_FUNCTION(layout_of);
PY_FUNCTION(run_steps);

/* frames.c */
PY_FUNCTION(frame_slots);
PY_FUNCTION(set_frame_slot);
PY_FUNCTION(frame_function);
PY_FUNCTION(is_in_callback);
PY_FUNCTION(new_int);
PY_FUNCTION(listen);

/* temporaries.c */
bool py_mark_temporaries(PyObject *const *args, Py_ssize_t count, bool by_operator);

/* nested.c */
PY_FUNCTION(from_nested);
PY_FUNCTION(to_nested);

/* buffer.c */
PY_FUNCTION(from_buffer);
PY_FUNCTION(to_buffer);
extern PyTypeObject py_exporter_type;

/* dlpack.c */
PY_FUNCTION(from_capsule);
PY_FUNCTION(to_capsule);

/* module.c */
PyObject *py_new_bridge(void);
