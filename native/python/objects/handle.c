#include "python/objects/handle.h"

#include "python/modes.h"

/* Handles */

static int visit_handle(py_handle *self, visitproc visit, void *arg) {
    Py_VISIT(self->base);
    return 0;
}

static void free_handle(py_handle *self) {
    PyObject_GC_UnTrack(self);
    if (self->weak_references) PyObject_ClearWeakRefs((PyObject *)self);
    ax_release(self->array);
    if (self->dims) free(self->dims);
    Py_DECREF(self->base);
    Py_XDECREF(self->shape);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *tuple_of(int count, const int64_t *values) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(values[i]);
        PyTuple_SET_ITEM(tuple, i, item);
        if (!item) Py_CLEAR(tuple);
    }
    return tuple;
}

#define GETTER(name) static PyObject *get_##name(py_handle *self, __attribute__((unused)) void *closure)

bool py_asks_trace(py_handle *x, const char *part, PyObject **answer) {
    if (!py_has_modes() || !py_hooks.layout_reader || py_hooks.layout_reader == Py_None) return false;
    PyObject *reader = Py_NewRef(py_hooks.layout_reader);
    *answer = PyObject_CallFunction(reader, "Os", x, part);
    Py_DECREF(reader);
    if (*answer != Py_None) return true;
    Py_CLEAR(*answer);
    return false;
}

#define ASK_TRACE(part)                                                                                                \
    PyObject *answer;                                                                                                  \
    if (py_threads_with_modes && py_asks_trace(self, part, &answer)) return answer

GETTER(shape) {
    ASK_TRACE("shape");
    if (!self->shape) Py_XSETREF(self->shape, tuple_of(self->array->ndim, self->array->shape));
    return Py_XNewRef(self->shape);
}

GETTER(dtype) { return Py_NewRef(PyTuple_GET_ITEM(py_hooks.dtypes, self->array->dtype)); }
GETTER(ndim) { return PyLong_FromLong(self->array->ndim); }
GETTER(size) {
    ASK_TRACE("size");
    return PyLong_FromLongLong(self->array->size);
}
GETTER(device) { return Py_NewRef(self->base->device); }
GETTER(base) { return Py_XNewRef(py_own_base(self)); }
GETTER(tracker) { return Py_NewRef(self->base->tracker ? self->base->tracker : Py_None); }
GETTER(origin) { return Py_NewRef(self->base->origin ? self->base->origin : Py_None); }
GETTER(picks) {
    PyObject *fresh = PySet_New(NULL); /* first, as that can run a collection */
    py_memory *memory = fresh ? py_memory_of(self) : NULL;
    if (memory && !memory->picks) memory->picks = Py_NewRef(fresh);
    Py_XDECREF(fresh);
    return memory ? Py_NewRef(memory->picks) : NULL;
}
GETTER(strides) {
    ASK_TRACE("_strides");
    return tuple_of(self->array->ndim, self->array->strides);
}
GETTER(offset) {
    ASK_TRACE("_offset");
    return PyLong_FromLongLong(self->array->offset);
}
GETTER(deleted) { return PyBool_FromLong(self->deleted != NULL); }
GETTER(is_root) { return PyBool_FromLong(self->is_root); }
GETTER(is_scalar) { return PyBool_FromLong(self->is_scalar); }
GETTER(is_hooked) { return PyBool_FromLong(self->is_hooked); }
GETTER(is_wrapper) { return PyBool_FromLong(self->is_wrapper); }
GETTER(version) { return PyLong_FromLongLong(self->base->memory ? self->base->memory->version : 0); }
GETTER(storage) { return PyLong_FromVoidPtr(self->array->storage); }
GETTER(sharers) { return PyLong_FromLongLong(self->array->storage ? self->array->storage->references : 0); }
GETTER(is_foreign) { return PyBool_FromLong(py_is_foreign(self->array->storage)); }
GETTER(is_pending) { return PyBool_FromLong(self->array->storage && self->array->storage->is_pending); }
GETTER(block) {
    const ax_storage *storage = self->array->storage;
    return Py_NewRef(storage && storage->block ? storage->block : Py_None);
}
GETTER(read_only) { return PyBool_FromLong(self->array->read_only); }

static int set_shape(PyObject *self, PyObject *shape, __attribute__((unused)) void *closure) {
    PyObject *done = PyObject_CallMethod(self, "_set_shape", "(O)", shape ? shape : Py_None);
    Py_XDECREF(done);
    return done ? 0 : -1;
}

#define ATTRIBUTE(name, getter_name, doc) {name, (getter)get_##getter_name, NULL, doc, NULL}

static PyGetSetDef attributes[] = {
    {"shape", (getter)get_shape, set_shape, "The length of each axis. Assigning to it reshapes in place.", NULL},
    ATTRIBUTE("dtype", dtype, "The data type of the elements."),
    ATTRIBUTE("ndim", ndim, "The number of axes."),
    ATTRIBUTE("size", size, "The number of elements."),
    ATTRIBUTE("device", device, "The device that holds the elements."),
    ATTRIBUTE("_base", base, "The record that this array shares with its views."),
    ATTRIBUTE("_tracker", tracker, "The base record's tracker, or None."),
    ATTRIBUTE("_origin", origin, "For a pick or a view of one, what it was copied from; else None."),
    ATTRIBUTE("_picks", picks, "Weak references to the origins of the picks that follow its memory."),
    ATTRIBUTE("_strides", strides, "The step along each axis, in bytes."),
    ATTRIBUTE("_offset", offset, "The place of the first element in the storage, in bytes."),
    ATTRIBUTE("_deleted", deleted, "Whether delete() was called."),
    ATTRIBUTE("_is_root", is_root, "Whether the other arrays on the base record are views of this one."),
    ATTRIBUTE("_is_scalar", is_scalar, "Whether augmented assignment rebinds it, as it does NumPy's scalars."),
    ATTRIBUTE("_is_hooked", is_hooked, "Whether its ops go to `__arrayx_dispatch__`."),
    ATTRIBUTE("_is_wrapper", is_wrapper, "Whether it has no memory of its own."),
    ATTRIBUTE("_version", version, "The number of writes to the storage since it was first wrapped or saved."),
    ATTRIBUTE("_storage", storage, "A number that identifies the storage while it lives."),
    ATTRIBUTE("_sharers", sharers, "How many descriptors hold the storage."),
    ATTRIBUTE("_is_foreign", is_foreign, "Whether something other than the core allocated the bytes."),
    ATTRIBUTE("_is_pending", is_pending, "Whether a trace has yet to compute its values."),
    ATTRIBUTE("_block", block, "The accelerator's memory that holds the elements, or None."),
    ATTRIBUTE("_read_only", read_only, "Whether writes are refused."),
    {0},
};

PyTypeObject py_handle_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "arrayx._ffi.Handle",
    .tp_doc = "The owner of one descriptor in the core.",
    .tp_basicsize = sizeof(py_handle),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_weaklistoffset = offsetof(py_handle, weak_references),
    .tp_traverse = (traverseproc)visit_handle,
    .tp_dealloc = (destructor)free_handle,
    .tp_getset = attributes,
};

PyObject *py_new_instance(PyTypeObject *type, ax_array *x, py_base *base, bool is_root) {
    py_handle *handle = x && base ? (py_handle *)py_allocate(type) : NULL;
    if (!handle) {
        ax_release(x);
        Py_XDECREF(base);
        return py_raise();
    }
    handle->array = x;
    handle->base = base;
    handle->is_root = is_root;
    return x->tag = handle;
}

static bool share_attributes(PyObject *handle, PyObject *source) {
    if (!Py_TYPE(source)->tp_dictoffset) return true;
    PyObject *attributes = PyObject_GenericGetDict(source, NULL);
    bool is_shared = attributes && PyObject_GenericSetDict(handle, attributes, NULL) == 0;
    Py_XDECREF(attributes);
    return is_shared;
}

PyObject *py_new_hooked(py_handle *like, ax_array *x, py_base *base, bool is_root) {
    PyObject *handle = py_new_instance(Py_TYPE(like), x, base, is_root);
    if (!handle) return NULL;
    ((py_handle *)handle)->is_hooked = true, ((py_handle *)handle)->is_wrapper = like->is_wrapper;
    if (!share_attributes(handle, (PyObject *)like)) Py_CLEAR(handle);
    return handle;
}

/* A handle's records */

py_base *py_own_base(py_handle *handle) {
    if (!handle->base->borrowed) return handle->base;
    py_base *base = py_new_base(handle->base);
    if (base) Py_SETREF(handle->base, base);
    return base;
}

bool py_note_root(py_base *base, PyObject *root) {
    bool was_collecting = PyGC_Disable();
    Py_XSETREF(base->root_handle, PyWeakref_NewRef(root, NULL));
    if (was_collecting) PyGC_Enable();
    return base->root_handle != NULL;
}

/* The first view of a base is always taken from its root. */
py_base *py_base_for_view(py_handle *parent) {
    py_base *base = py_own_base(parent);
    if (!base || base->root) return base;
    if (parent->is_hooked && !base->root_like &&
        !(base->root_like = py_new_hooked(parent, py_without_storage(parent->array), py_new_base(base), true)))
        return NULL;
    if (!py_note_root(base, (PyObject *)parent)) return NULL;
    return (base->root = py_without_storage(parent->array)) ? base : (py_base *)py_raise();
}

py_memory *py_memory_of(py_handle *handle) {
    py_base *base = py_own_base(handle);
    if (!base || base->memory) return base ? base->memory : NULL;
    if (!(base->memory = ax_alloc_plain(sizeof *base->memory))) return (py_memory *)py_raise();
    *base->memory = (py_memory){.references = 1};
    return base->memory;
}

py_base *py_new_base_over(py_handle *handle) {
    py_memory *memory = py_memory_of(handle);
    py_base *base = memory ? py_new_base(handle->base) : NULL;
    if (base) base->memory = memory, memory->references++;
    return base;
}

/* mark_picked(x, origin): returns `x`, which with its views now has that `_origin`. */
PY_FUNCTION(mark_picked) {
    if (!py_expect_arguments(count, 2)) return NULL;
    if (!py_is_array(args[0])) return Py_NewRef(args[0]);
    py_base *base = py_base_for_view((py_handle *)args[0]);
    if (base) Py_XSETREF(base->origin, args[1] == Py_None ? NULL : Py_NewRef(args[1]));
    return base ? Py_NewRef(args[0]) : NULL;
}

/* Results */

/* Whether a view has its parent's elements or their real or imaginary parts, and not just its bytes. */
static bool keeps_meaning(const ax_array *view, const ax_array *parent) {
    return view->dtype == parent->dtype ||
           (view->dtype == ax_real_of(parent->dtype) && (ax_same_shape(view, parent) || view->ndim > parent->ndim));
}

/* A 0-d result is a scalar, unless it lies in the memory of an array that is not one, or of another library. */
PyObject *py_from_array(ax_array *x) {
    if (!x) return py_raise();
    py_handle *parent = x->tag; /* a view's tag is the handle that it was taken from, which the caller still holds */
    bool is_root = !parent || !keeps_meaning(x, parent->array);
    bool is_scalar = !x->ndim && (parent ? parent->is_scalar : !py_is_foreign(x->storage));
    py_base *base = parent && is_root
                        ? py_new_base_over(parent)
                        : (py_base *)Py_XNewRef(parent ? py_base_for_view(parent) : py_device_base(x->device));
    PyObject *made = py_new_handle(x, base, is_root);
    return is_scalar ? py_with_scalar_flag(made, true) : made;
}

static bool set_scalar(py_handle *x, bool is_scalar) {
    if (x->array->ndim || x->is_scalar == is_scalar) return true;
    x->is_scalar = is_scalar;
    if (!x->base->tracker || !x->is_root) return true;
    /* The array that it stands in front of takes its place when it is detached, or leaves a transform. */
    PyObject *inner = PyObject_CallMethod(x->base->tracker, "inner", "O", x);
    bool is_set = inner && (!py_is_array(inner) || set_scalar((py_handle *)inner, is_scalar));
    Py_XDECREF(inner);
    return is_set;
}

/* set_scalar(x, like): returns `x`. If that is a 0-d array, it is now a scalar just if `like` is True or a scalar. */
PY_FUNCTION(set_scalar) {
    if (!py_expect_arguments(count, 2)) return NULL;
    if (!py_is_array(args[0]) || ((py_handle *)args[0])->array->ndim) return Py_NewRef(args[0]);
    bool is_scalar =
        args[1] == Py_True || (args[1] != Py_False && py_is_array(args[1]) && ((py_handle *)args[1])->is_scalar);
    return set_scalar((py_handle *)args[0], is_scalar) ? Py_NewRef(args[0]) : NULL;
}

PyObject *py_from_results(ax_results results) {
    if (results.count <= 0) return results.count ? py_raise() : Py_NewRef(Py_None);
    PyObject *tuple = PyTuple_New(results.count);
    for (int i = 0; i < results.count; i++) {
        PyObject *item = tuple ? py_from_array(results.items[i]) : (ax_release(results.items[i]), NULL);
        if (item)
            PyTuple_SET_ITEM(tuple, i, item);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *py_from_scalar(ax_scalar scalar) {
    if (scalar.failed) return py_raise();
    switch (scalar.kind) {
    case AX_BOOLEAN: return PyBool_FromLong(scalar.bits != 0);
    case AX_INTEGER:
        return scalar.negative ? PyLong_FromLongLong(scalar.bits) : PyLong_FromUnsignedLongLong(scalar.bits);
    case AX_REAL: return PyFloat_FromDouble(scalar.real);
    default: return PyComplex_FromDoubles(scalar.real, scalar.imag);
    }
}

PyObject *py_from_text(const char *text) { return text ? PyUnicode_FromString(text) : py_raise(); }
