#include "python/objects/base.h"

static py_base *allocate(PyObject *device, PyObject *backend) {
    py_base *base = (py_base *)py_allocate(&py_base_type);
    if (base) base->device = Py_NewRef(device), base->backend = Py_NewRef(backend);
    return base;
}

py_base *py_new_base(py_base *like) { return allocate(like->device, like->backend); }

static int visit_base(py_base *self, visitproc visit, void *arg) {
    Py_VISIT(self->tracker);
    Py_VISIT(self->level);
    Py_VISIT(self->root_like);
    Py_VISIT(self->origin);
    return 0;
}

static int clear_base(py_base *self) {
    Py_CLEAR(self->origin);
    return !py_set_base_tracker(self, NULL);
}

static void release_memory(py_memory *memory) {
    if (!memory || --memory->references) return;
    Py_XDECREF(memory->picks);
    free(memory);
}

static void free_base(py_base *self) {
    PyObject_GC_UnTrack(self);
    if (self->weak_references) PyObject_ClearWeakRefs((PyObject *)self);
    clear_base(self);
    ax_release(self->root);
    Py_XDECREF(self->root_like);
    Py_XDECREF(self->root_handle);
    release_memory(self->memory);
    Py_DECREF(self->device);
    Py_DECREF(self->backend);
    PyObject_GC_Del(self);
}

PyTypeObject py_base_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "arrayx._ffi.Base",
    .tp_doc = "The record that a root array and its views share.",
    .tp_basicsize = sizeof(py_base),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_weaklistoffset = offsetof(py_base, weak_references),
    .tp_traverse = (traverseproc)visit_base,
    .tp_clear = (inquiry)clear_base,
    .tp_dealloc = (destructor)free_base,
};

static PyObject *attribute(PyObject *object, PyObject **name, const char *text) {
    return object && (*name || (*name = PyUnicode_InternFromString(text))) ? PyObject_GetAttr(object, *name) : NULL;
}

bool py_set_base_tracker(py_base *base, PyObject *tracker) {
    static PyObject *level_name, *rank_name;
    PyObject *level = attribute(tracker, &level_name, "level"), *number = attribute(level, &rank_name, "rank");
    int64_t rank = number ? PyLong_AsLongLong(number) : 0;
    Py_XDECREF(number);
    if (tracker && PyErr_Occurred()) {
        Py_XDECREF(level);
        return false;
    }
    /* Releasing the old ones can run Python code, which must find the record whole. */
    PyObject *old_tracker = base->tracker, *old_level = base->level;
    base->tracker = Py_XNewRef(tracker), base->level = level, base->rank = rank;
    Py_XDECREF(old_tracker);
    Py_XDECREF(old_level);
    return true;
}

ax_array *py_without_storage(const ax_array *x) {
    ax_array layout = *x;
    layout.storage = NULL, layout.device = AX_META, layout.tag = NULL;
    return ax_alias(&layout);
}

/* Devices */

static PyObject *device_bases; /* by device number */

/* register_device(device, backend) */
PY_FUNCTION(register_device) {
    if (!py_expect_arguments(count, 2) || (!device_bases && !(device_bases = PyDict_New()))) return NULL;
    PyObject *number = PyObject_GetAttrString(args[0], "_number");
    py_base *base = number ? allocate(args[0], args[1]) : NULL;
    if (base) base->borrowed = true;
    bool stored = base && PyDict_SetDefault(device_bases, number, (PyObject *)base);
    Py_XDECREF(number);
    Py_XDECREF(base);
    return stored ? Py_NewRef(Py_None) : NULL;
}

py_base *py_device_base(int device) {
    static py_base *latest;
    static int latest_device;
    if (latest && latest_device == device) return latest;
    PyObject *number = PyLong_FromLong(device);
    latest = number && device_bases ? (py_base *)PyDict_GetItemWithError(device_bases, number) : NULL;
    latest_device = device;
    Py_XDECREF(number);
    if (!latest) (void)py_fail(AX_VALUE_ERROR, "there is no device number %d", device);
    return latest;
}
