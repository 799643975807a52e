/* The Python objects that own descriptors, and the core's results as Python objects. */
#include "python/bridge.h"

/* Base records */

static PyObject *device_bases; /* by device number */

static py_base *new_base(PyObject *device, PyObject *backend) {
    py_base *base = (py_base *)PyType_GenericAlloc(&py_base_type, 0);
    if (base) base->device = Py_NewRef(device), base->backend = Py_NewRef(backend);
    return base;
}

static int visit_base(py_base *self, visitproc visit, void *arg) {
    Py_VISIT(self->tracker);
    return 0;
}

static int clear_base(py_base *self) {
    Py_CLEAR(self->tracker);
    return 0;
}

static void free_base(py_base *self) {
    PyObject_GC_UnTrack(self);
    clear_base(self);
    Py_DECREF(self->device);
    Py_DECREF(self->backend);
    PyObject_GC_Del(self);
}

static PyObject *tracker_of(py_base *self, __attribute__((unused)) void *closure) {
    return Py_NewRef(self->tracker ? self->tracker : Py_None);
}

static int set_tracker(py_base *self, PyObject *tracker, __attribute__((unused)) void *closure) {
    Py_XSETREF(self->tracker, tracker == Py_None ? NULL : Py_XNewRef(tracker));
    return 0;
}

PyTypeObject py_base_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "arrayx._ffi.Base",
    .tp_doc = "The record that all views of one storage share.",
    .tp_basicsize = sizeof(py_base),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_traverse = (traverseproc)visit_base,
    .tp_clear = (inquiry)clear_base,
    .tp_dealloc = (destructor)free_base,
    .tp_getset = (PyGetSetDef[]){{"tracker", (getter)tracker_of, (setter)set_tracker, NULL, NULL}, {0}},
};

/* register_device(device, backend) */
PY_FUNCTION(register_device) {
    if (!py_expect_arguments(count, 2) || (!device_bases && !(device_bases = PyDict_New()))) return NULL;
    PyObject *number = PyObject_GetAttrString(args[0], "_number");
    py_base *base = number ? new_base(args[0], args[1]) : NULL;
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

static py_base *own_base(py_handle *handle) {
    if (!handle->base->borrowed) return handle->base;
    py_base *base = new_base(handle->base->device, handle->base->backend);
    if (!base) return NULL;
    /* The allocation can start a collection, and with it another thread that views this array too. */
    if (handle->base->borrowed)
        Py_SETREF(handle->base, base);
    else
        Py_DECREF(base);
    return handle->base;
}

/* Handles */

static int visit_handle(py_handle *self, visitproc visit, void *arg) {
    Py_VISIT(self->base);
    return 0;
}

static void free_handle(py_handle *self) {
    PyObject_GC_UnTrack(self);
    if (self->weak_references) PyObject_ClearWeakRefs((PyObject *)self);
    ax_release(self->array);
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

GETTER(shape) {
    if (!self->shape) Py_XSETREF(self->shape, tuple_of(self->array->ndim, self->array->shape));
    return Py_XNewRef(self->shape);
}

GETTER(dtype) { return Py_NewRef(PyTuple_GET_ITEM(py_hooks.dtypes, self->array->dtype)); }
GETTER(ndim) { return PyLong_FromLong(self->array->ndim); }
GETTER(size) { return PyLong_FromLongLong(self->array->size); }
GETTER(device) { return Py_NewRef(self->base->device); }
GETTER(base) { return Py_XNewRef(own_base(self)); }
GETTER(tracker) { return tracker_of(self->base, NULL); }
GETTER(strides) { return tuple_of(self->array->ndim, self->array->strides); }
GETTER(read_only) { return PyBool_FromLong(self->array->read_only); }

#define ATTRIBUTE(name, getter_name, doc) {name, (getter)get_##getter_name, NULL, doc, NULL}

static PyGetSetDef attributes[] = {
    ATTRIBUTE("shape", shape, "The length of each axis."),
    ATTRIBUTE("dtype", dtype, "The data type of the elements."),
    ATTRIBUTE("ndim", ndim, "The number of axes."),
    ATTRIBUTE("size", size, "The number of elements."),
    ATTRIBUTE("device", device, "The device that holds the elements."),
    ATTRIBUTE("_base", base, "The record that this array shares with its views."),
    ATTRIBUTE("_tracker", tracker, "The base record's tracker, or None."),
    ATTRIBUTE("_strides", strides, "The step along each axis, in bytes."),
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

/* Results */

PyObject *py_from_array(ax_array *x) {
    if (!x) return py_raise();
    PyTypeObject *type = (PyTypeObject *)py_hooks.array_type;
    /* A view's tag is the handle that it was taken from, which the caller still holds. */
    py_base *base = x->tag ? own_base(x->tag) : py_device_base(x->device);
    py_handle *handle = base ? (py_handle *)type->tp_alloc(type, 0) : NULL;
    if (!handle) {
        ax_release(x);
        return NULL;
    }
    handle->array = x;
    handle->base = (py_base *)Py_NewRef(base);
    return x->tag = handle;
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
