/* DLPack capsules, both ways: version 1 and the legacy form. The records follow the DLPack ABI. */
#include "python/arguments.h"
#include "python/modes.h"
#include "python/objects/subclasses.h"
#include "python/placeholders.h"

enum { DL_CPU = 1, DL_CUDA_HOST = 3, DL_ROCM_HOST = 11 };
enum { DL_INT, DL_UINT, DL_FLOAT, DL_BFLOAT = 4, DL_COMPLEX, DL_BOOL };
enum { DL_READ_ONLY = 1, DL_IS_COPIED = 2 };

typedef struct {
    void *data;
    int32_t device_type, device_id, ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides; /* in elements; NULL strides mean row-major */
    uint64_t byte_offset;
} dl_tensor;

typedef struct dl_legacy {
    dl_tensor tensor;
    void *context;
    void (*deleter)(struct dl_legacy *);
} dl_legacy;

typedef struct dl_versioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct dl_versioned *);
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

static const char LEGACY[] = "dltensor", VERSIONED[] = "dltensor_versioned";

static uint8_t code_of(ax_dtype dtype) {
    switch (ax_kind_of(dtype)) {
    case AX_BOOLEAN: return DL_BOOL;
    case AX_INTEGER: return ax_is_signed(dtype) ? DL_INT : DL_UINT;
    case AX_REAL: return dtype == AX_BF16 ? DL_BFLOAT : DL_FLOAT;
    default: return DL_COMPLEX;
    }
}

static void delete_legacy(void *record) {
    dl_legacy *legacy = record;
    if (legacy->deleter) legacy->deleter(legacy);
}

static void delete_versioned(void *record) {
    dl_versioned *versioned = record;
    if (versioned->deleter) versioned->deleter(versioned);
}

/* Import */

static bool read_layout(const dl_tensor *t, int64_t type, ax_dtype *dtype, int64_t *strides) {
    bool is_on_host = t->device_type == DL_CPU || t->device_type == DL_CUDA_HOST || t->device_type == DL_ROCM_HOST;
    if (type == DL_CPU ? !is_on_host : t->device_type != type)
        return ax_fail(AX_BUFFER_ERROR, "the data is on DLPack device type %d; move it to the CPU first",
                       t->device_type);
    if (t->ndim < 0 || t->ndim > AX_MAX_DIMS)
        return ax_fail(AX_BUFFER_ERROR, "an array has at most %d dimensions, not %d", AX_MAX_DIMS, t->ndim);
    bool has_elements = true;
    for (int i = 0; i < t->ndim; i++) has_elements &= t->shape[i] != 0;
    if (has_elements && !t->data) /* as from PyTorch, for a subclass that wraps other tensors */
        return ax_fail(AX_BUFFER_ERROR, "the array has elements but no memory; convert it to a plain, dense one first");
    for (int i = 0; t->strides && i < t->ndim; i++) strides[i] = t->strides[i] * (t->bits / 8);
    for (*dtype = 0; *dtype < AX_DTYPE_COUNT; ++*dtype)
        if (code_of(*dtype) == t->code && 8 * ax_itemsize(*dtype) == t->bits && t->lanes == 1) return true;
    return ax_fail(AX_BUFFER_ERROR, "the DLPack type with code %d, %d bits and %d lanes has no arrayx dtype", t->code,
                   t->bits, t->lanes);
}

/* from_capsule(capsule, device, its DLPack type): an array, and whether the producer made a copy for it. A capsule that
 * is refused stays unused, so its own destructor frees it.
 *
 * On an accelerator the array has no block yet, and only keeps the memory alive. It comes with the memory's handle and
 * the offset of the first element. */
PY_FUNCTION(from_capsule) {
    if (!py_expect_arguments(count, 3)) return NULL;
    int device = py_to_int_or_device(args[1]);
    int64_t type = PyErr_Occurred() ? 0 : py_to_integer(args[2]);
    if (PyErr_Occurred()) return NULL;
    dl_versioned *versioned = PyCapsule_IsValid(args[0], VERSIONED) ? PyCapsule_GetPointer(args[0], VERSIONED) : NULL;
    dl_legacy *legacy = PyCapsule_IsValid(args[0], LEGACY) ? PyCapsule_GetPointer(args[0], LEGACY) : NULL;
    if (!versioned && !legacy) return py_from_array(ax_null(AX_BUFFER_ERROR, "expected a DLPack capsule not yet used"));
    if (versioned && versioned->major != 1)
        return py_from_array(ax_null(AX_BUFFER_ERROR, "DLPack version %u is not supported; 1 is", versioned->major));
    const dl_tensor *t = versioned ? &versioned->tensor : &legacy->tensor;
    uint64_t flags = versioned ? versioned->flags : 0;
    int64_t strides[AX_MAX_DIMS];
    ax_dtype dtype;
    if (!read_layout(t, type, &dtype, strides)) return py_raise();
    if (PyCapsule_SetName(args[0], versioned ? "used_dltensor_versioned" : "used_dltensor") < 0) return NULL;
    PyObject *array = py_from_array(ax_wrap(
        (char *)t->data + t->byte_offset, t->ndim, t->shape, t->strides ? strides : NULL, dtype, device,
        flags & DL_READ_ONLY, versioned ? delete_versioned : delete_legacy, versioned ? (void *)versioned : legacy));
    if (array && device < AX_META)
        return Py_BuildValue("NOnL", array, flags & DL_IS_COPIED ? Py_True : Py_False, (Py_ssize_t)t->data,
                             (long long)t->byte_offset);
    return array ? Py_BuildValue("NO", array, flags & DL_IS_COPIED ? Py_True : Py_False) : NULL;
}

/* Export. It holds only the storage, so a consumer may free it on any thread, or after Python ends. */

typedef struct {
    union {
        dl_legacy legacy;
        dl_versioned versioned;
    };
    ax_array *array;
    atomic_bool is_released;
    atomic_int holders; /* the consumer, and perhaps the capsule */
    int64_t strides[];
} export;

static void let_go(export *e) {
    if (e && --e->holders == 0) free(e);
}

static void free_export(export *e) {
    if (atomic_exchange(&e->is_released, true)) return;
    ax_count_export(e->array, -1);
    ax_release(e->array);
    let_go(e);
}

static void free_legacy(dl_legacy *record) { free_export(record->context); }
static void free_versioned(dl_versioned *record) { free_export(record->context); }

static void free_if_unused(PyObject *capsule) {
    const char *name = PyCapsule_GetName(capsule);
    export *held = PyCapsule_GetContext(capsule);
    if (name && (strcmp(name, LEGACY) == 0 || strcmp(name, VERSIONED) == 0))
        free_export(PyCapsule_GetPointer(capsule, name));
    let_go(held);
}

/* to_capsule(x, versioned, copied, place). The strides of `x` are whole numbers of elements. `place` is None on the
 * CPU, and otherwise a handle, the first element's offset from that, and DLPack's type and number for the device. */
PY_FUNCTION(to_capsule) {
    const ax_array *given;
    if (!py_expect_arguments(count, 4) || !py_tell_modes("on_export", args[0], NULL) ||
        !py_array_argument(args[0], &given, NULL))
        return NULL;
    Py_ssize_t handle = 0, offset = 0;
    int type = DL_CPU, id = 0;
    if (args[3] != Py_None && !PyArg_Parse(args[3], "(nnii)", &handle, &offset, &type, &id)) return NULL;
    if (!py_has_memory(args[0]) || !py_is_filled(args[0], __func__) || !(handle || ax_require_data(given)))
        return py_raise();
    AX_LOCAL ax_array *x = ax_alias(given);
    export *e = x ? ax_alloc_plain(sizeof *e + x->ndim * sizeof *e->strides) : NULL;
    if (!e) return py_raise();
    for (int i = 0; i < x->ndim; i++) e->strides[i] = x->strides[i] / ax_itemsize(x->dtype);
    void *data = handle ? (void *)handle : ax_data(x);
    uint8_t bits = 8 * ax_itemsize(x->dtype);
    dl_tensor tensor = {data, type, id, x->ndim, code_of(x->dtype), bits, 1, x->shape, e->strides, offset};
    uint64_t flags = (x->read_only ? DL_READ_ONLY : 0) | (args[2] == Py_True ? DL_IS_COPIED : 0);
    if (args[1] == Py_True)
        e->versioned = (dl_versioned){1, 0, e, free_versioned, flags, tensor};
    else
        e->legacy = (dl_legacy){tensor, e, free_legacy};
    e->array = ax_take(&x);
    ax_count_export(e->array, 1);
    atomic_init(&e->is_released, false);
    atomic_init(&e->holders, 1);
    PyObject *capsule = PyCapsule_New(e, args[1] == Py_True ? VERSIONED : LEGACY, free_if_unused);
    if (!capsule) free_export(e);
    /* PyTorch refuses an OpenCL tensor by calling its deleter, yet leaves the capsule marked as unused. */
    if (capsule && handle && PyCapsule_SetContext(capsule, e) == 0) e->holders++;
    return capsule;
}
