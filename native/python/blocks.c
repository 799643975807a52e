#include "python/blocks.h"

#include "programs/program.h"
#include "python/arguments.h"
#include "python/objects/subclasses.h"
#include "python/placeholders.h"

/* May run on any thread, and after Python has ended, when a DLPack consumer lets go. */
static void release_block(void *block) {
    if (!Py_IsInitialized()) return;
    PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF(block);
    PyGILState_Release(state);
}

ax_array *py_array_in_block(PyObject *block, int device, const ax_array *form, int64_t offset) {
    ax_array *x = ax_wrap(NULL, form->ndim, form->shape, form->strides, form->dtype, device, form->read_only,
                          release_block, Py_NewRef(block));
    if (x) x->storage->block = block, x->offset = offset;
    return x;
}

PyObject *py_block_part(PyObject *block, py_block_name name) {
    static const char *const texts[] = {"buffer", "bounds", "address", "is_shared"};
    static PyObject *names[sizeof texts / sizeof *texts];
    if (!names[name]) names[name] = PyUnicode_InternFromString(texts[name]);
    return names[name] ? PyObject_GetAttr(block, names[name]) : NULL;
}

static uintptr_t number_in(PyObject *block, py_block_name name) {
    PyObject *part = py_block_part(block, name);
    uintptr_t number = part ? PyLong_AsUnsignedLongLongMask(part) : 0;
    Py_XDECREF(part);
    return PyErr_Occurred() ? (PyErr_Clear(), 0) : number;
}

uintptr_t py_block_address(PyObject *block) { return number_in(block, PY_ADDRESS); }
bool py_is_shared_block(PyObject *block) { return number_in(block, PY_IS_SHARED); }

bool py_find_addresses(const ax_array *x, py_addresses *found) {
    PyObject *block = x->storage ? x->storage->block : NULL;
    if (x->size && !block && !ax_require_data(x)) return py_raise();
    int64_t below, bytes = ax_span_of(x, &below);
    uintptr_t start = block ? py_block_address(block) : 0;
    uintptr_t low = x->size ? (block ? start + x->offset : (uintptr_t)ax_data(x)) - below : 0;
    *found = (py_addresses){start ? 1 : (uintptr_t)block, low, x->size ? low + bytes : 0};
    return true;
}

/* in_block(block, device, form, offset): a root with the dtype, shape and strides of `form`. */
PY_FUNCTION(in_block) {
    py_handle *form = py_expect_arguments(count, 4) ? py_first_handle(args + 2, 1, 1) : NULL;
    int device = form ? py_to_int_or_device(args[1]) : -1;
    int64_t offset = PyErr_Occurred() ? 0 : py_to_integer(args[3]);
    if (PyErr_Occurred()) return NULL;
    if (device >= AX_META) return py_from_array(ax_null(AX_VALUE_ERROR, "only an accelerator has blocks"));
    return py_from_array(py_array_in_block(args[0], device, form->array, offset));
}

/* new_form(dtype, shape, strides): an array on `meta` with any strides, in bytes. */
PY_FUNCTION(new_form) {
    const ax_dtype *dtype;
    const ax_ints *shape, *strides;
    ax_dtype room;
    ax_ints rooms[2];
    if (!py_expect_arguments(count, 3) || !py_dtype_argument(args[0], &dtype, &room) ||
        !py_ints_argument(args[1], &shape, &rooms[0]) || !py_ints_argument(args[2], &strides, &rooms[1]))
        return NULL;
    if (!dtype || !shape || !strides || shape->count != strides->count)
        return py_from_array(ax_null(AX_VALUE_ERROR, "expected a dtype, and as many strides as lengths"));
    ax_array *form = ax_new(shape->count, shape->items, *dtype, AX_META);
    if (form) memcpy(form->strides, strides->items, strides->count * sizeof *form->strides);
    return py_from_array(form);
}

/* span(x): how many bytes lie below its first element, and how many from the lowest to the highest. */
PY_FUNCTION(span) {
    py_handle *x = py_first_handle(args, count, 1);
    int64_t below, bytes = x ? ax_span_of(x->array, &below) : 0;
    return x ? Py_BuildValue("LL", (long long)below, (long long)bytes) : NULL;
}

/* empty_in_order(x, device): a dense array like `x`, with its axes in the same order in memory. */
PY_FUNCTION(empty_in_order) {
    py_handle *handle = py_first_handle(args, count, 2);
    int device = handle ? py_to_int_or_device(args[1]) : -1;
    if (PyErr_Occurred()) return NULL;
    const ax_array *x = handle->array;
    return py_from_array(ax_new_like(x->ndim, x->shape, x->dtype, device, 1, &x, 0));
}

/* spanned_bytes(x): a view of the memory that an array on the CPU spans. It must not outlive the array. */
PY_FUNCTION(spanned_bytes) {
    py_handle *x = py_first_handle(args, count, 1);
    if (!x || !py_has_memory(args[0]) || !py_is_filled(args[0], __func__) || !ax_require_data(x->array))
        return py_raise();
    int64_t below, bytes = ax_span_of(x->array, &below);
    return PyMemoryView_FromMemory(ax_data(x->array) - below, x->array->size ? bytes : 0,
                                   x->array->read_only ? PyBUF_READ : PyBUF_WRITE);
}
