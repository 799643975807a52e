/* The buffer protocol, both ways. */
#include "python/arguments.h"
#include "python/modes.h"
#include "python/objects/subclasses.h"
#include "python/placeholders.h"
#include "runtime/map.h"

_Static_assert(sizeof(Py_ssize_t) == sizeof(int64_t) && sizeof(long) == sizeof(int64_t), "only LP64 is supported");

static const char *const formats[AX_DTYPE_COUNT] = {
    [AX_BOOL] = "?", [AX_I8] = "b",  [AX_I16] = "h", [AX_I32] = "i", [AX_I64] = "l", [AX_U8] = "B",   [AX_U16] = "H",
    [AX_U32] = "I",  [AX_U64] = "L", [AX_F16] = "e", [AX_F32] = "f", [AX_F64] = "d", [AX_C64] = "Zf", [AX_C128] = "Zd",
};

/* Import */

static bool read_format(const Py_buffer *view, ax_dtype *dtype, bool *swapped) {
    const char *whole = view->format ? view->format : "B", *format = whole + (*whole && strchr("@=<>!^", *whole));
    *swapped = view->itemsize > 1 && *whole && strchr(PY_LITTLE_ENDIAN ? ">!" : "<", *whole);
    bool single = strlen(format) == 1;
    for (*dtype = 0; *dtype < AX_DTYPE_COUNT; ++*dtype) {
        if (ax_itemsize(*dtype) != view->itemsize || !formats[*dtype]) continue;
        /* The width of an integer code depends on the prefix and the platform, so the item size decides. */
        if (ax_kind_of(*dtype) == AX_INTEGER ? single && strchr(ax_is_signed(*dtype) ? "bhilqn" : "BHILQN", *format)
                                             : strcmp(format, formats[*dtype]) == 0)
            return true;
    }
    return ax_fail(AX_TYPE_ERROR, "a buffer of format '%.40s' has no arrayx dtype; convert it to a numeric one", whole);
}

/* May run on any thread, and after Python has ended, when a DLPack consumer lets go. */
static void release_view(void *view) {
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        PyBuffer_Release(view);
        PyGILState_Release(state);
    }
    free(view);
}

static ax_array *with_bytes_swapped(const ax_array *x) {
    ax_array *out = ax_copy(x, x->dtype, true);
    int64_t width = ax_itemsize(ax_real_of(x->dtype));
    for (int64_t start = 0; out && start < out->size * ax_itemsize(x->dtype); start += width)
        for (char *low = ax_data(out) + start, *high = low + width - 1; low < high; low++, high--) {
            char byte = *low;
            *low = *high;
            *high = byte;
        }
    return out;
}

/* from_buffer(object, device): an array and whether it is a copy, or None if the object offers no buffer. */
PY_FUNCTION(from_buffer) {
    if (!py_expect_arguments(count, 2)) return NULL;
    if (!PyObject_CheckBuffer(args[0])) return Py_NewRef(Py_None);
    int device = py_to_int_or_device(args[1]);
    if (PyErr_Occurred()) return NULL;
    Py_buffer *view = ax_alloc_plain(sizeof *view);
    if (!view) return py_raise();
    if (PyObject_GetBuffer(args[0], view, PyBUF_RECORDS_RO) < 0) {
        free(view);
        return NULL;
    }
    ax_dtype dtype;
    bool swapped;
    if (!read_format(view, &dtype, &swapped)) {
        release_view(view);
        return py_raise();
    }
    AX_LOCAL ax_array *x = ax_wrap(view->buf, view->ndim, (const int64_t *)view->shape, (const int64_t *)view->strides,
                                   dtype, device, view->readonly, release_view, view);
    PyObject *array = py_from_array(x && swapped ? with_bytes_swapped(x) : ax_take(&x));
    return array ? Py_BuildValue("NO", array, swapped ? Py_True : Py_False) : NULL;
}

/* Export */

static bool has_order(const Py_buffer *view, int flags) {
    if ((flags & PyBUF_F_CONTIGUOUS) == PyBUF_F_CONTIGUOUS) return PyBuffer_IsContiguous(view, 'F');
    if ((flags & PyBUF_ANY_CONTIGUOUS) == PyBUF_ANY_CONTIGUOUS) return PyBuffer_IsContiguous(view, 'A');
    bool row_major = (flags & PyBUF_C_CONTIGUOUS) == PyBUF_C_CONTIGUOUS || (flags & PyBUF_STRIDES) != PyBUF_STRIDES;
    return !row_major || PyBuffer_IsContiguous(view, 'C');
}

static bool describe(const ax_array *x, Py_buffer *view, int flags) {
    if (!formats[x->dtype])
        return ax_fail(AX_BUFFER_ERROR, "a buffer cannot hold %s; convert with astype(), or use DLPack",
                       ax_dtype_name(x->dtype));
    if (x->read_only && flags & PyBUF_WRITABLE) return ax_fail(AX_BUFFER_ERROR, "the array is read-only");
    *view = (Py_buffer){.buf = ax_data(x),
                        .len = x->size * ax_itemsize(x->dtype),
                        .itemsize = ax_itemsize(x->dtype),
                        .readonly = x->read_only,
                        .ndim = x->ndim,
                        .shape = (Py_ssize_t *)x->shape,
                        .strides = (Py_ssize_t *)x->strides};
    if (!has_order(view, flags)) return ax_fail(AX_BUFFER_ERROR, "the array is not contiguous; copy it first");
    if (flags & PyBUF_FORMAT) view->format = (char *)formats[x->dtype];
    if ((flags & PyBUF_STRIDES) != PyBUF_STRIDES || x->ndim == 0) view->strides = NULL;
    if (!(flags & PyBUF_ND) || x->ndim == 0) view->shape = NULL;
    if (!(flags & PyBUF_ND)) view->ndim = 1;
    return true;
}

/* The arrays themselves offer no buffer: `torch.asarray` would read one as float32 whatever its format. */
typedef struct {
    PyObject_HEAD
    ax_array *array;
} exporter;

static int export_buffer(PyObject *self, Py_buffer *view, int flags) {
    view->obj = NULL;
    if (!describe(((exporter *)self)->array, view, flags)) return py_raise(), -1;
    view->obj = Py_NewRef(self);
    return 0;
}

static void free_exporter(PyObject *self) {
    ax_array *x = ((exporter *)self)->array;
    if (x) ax_count_export(x, -1);
    ax_release(x);
    PyObject_Free(self);
}

PyTypeObject py_exporter_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "arrayx._ffi.Exporter",
    .tp_doc = "The holder of an array's storage while a buffer over it lives.",
    .tp_basicsize = sizeof(exporter),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = free_exporter,
    .tp_as_buffer = &(PyBufferProcs){export_buffer, NULL},
};

/* to_buffer(x): a memoryview. */
PY_FUNCTION(to_buffer) {
    const ax_array *x;
    if (!py_expect_arguments(count, 1) || !py_tell_modes("on_export", args[0], NULL) ||
        !py_array_argument(args[0], &x, NULL))
        return NULL;
    if (!py_has_memory(args[0]) || !py_is_filled(args[0], __func__) || !ax_require_data(x)) return py_raise();
    exporter *holder = PyObject_New(exporter, &py_exporter_type);
    if (!holder) return NULL;
    if ((holder->array = ax_alias(x))) ax_count_export(x, 1);
    PyObject *view = holder->array ? PyMemoryView_FromObject((PyObject *)holder) : py_raise();
    Py_DECREF(holder);
    return view;
}
