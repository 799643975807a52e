#include "python/arguments.h"

#include <math.h>

#include "python/modes.h"

static bool wrong_type(const char *expected, PyObject *object) {
    return py_fail(AX_TYPE_ERROR, "expected %s, not %.100s", expected, Py_TYPE(object)->tp_name);
}

static const ax_array *array_of(PyObject *handle) { return ((py_handle *)handle)->array; }

bool py_array_argument(PyObject *object, const ax_array **slot, __attribute__((unused)) void *room) {
    *slot = py_is_array(object) ? array_of(object) : NULL;
    return *slot ? py_is_live(object) : wrong_type("an array", object);
}

py_handle *py_first_handle(PyObject *const *args, Py_ssize_t count, Py_ssize_t expected) {
    const ax_array *x;
    return py_expect_arguments(count, expected) && py_array_argument(args[0], &x, NULL) ? (py_handle *)args[0] : NULL;
}

static void read_integer(PyObject *object, ax_scalar *scalar) {
    int overflow;
    *scalar = ax_integer_scalar(PyLong_AsLongLongAndOverflow(object, &overflow));
    if (!overflow) return;
    scalar->negative = overflow < 0;
    scalar->bits = PyLong_AsUnsignedLongLong(object);
    scalar->huge = PyErr_Occurred();
    PyErr_Clear();
    scalar->real = PyLong_AsDouble(object);
    if (PyErr_Occurred()) scalar->real = copysign(INFINITY, overflow);
    PyErr_Clear();
}

bool py_read_number(PyObject *object, ax_scalar *scalar) {
    if (PyLong_Check(object)) {
        read_integer(object, scalar);
        if (PyBool_Check(object)) scalar->kind = AX_BOOLEAN;
    } else if (PyFloat_Check(object)) {
        *scalar = (ax_scalar){AX_REAL, .real = PyFloat_AS_DOUBLE(object)};
    } else if (PyComplex_Check(object)) {
        Py_complex value = ((PyComplexObject *)object)->cval;
        *scalar = (ax_scalar){AX_COMPLEX, .real = value.real, .imag = value.imag};
    } else {
        return false;
    }
    return true;
}

static bool find_dtype(PyObject *object, ax_dtype *dtype) {
    for (*dtype = 0; *dtype < AX_DTYPE_COUNT; ++*dtype)
        if (PyTuple_GET_ITEM(py_hooks.dtypes, *dtype) == object) return true;
    return false;
}

/* It lies on the first CPU. Its count of references lets the core take views of it for the length of a call. */
static bool read_numpy_scalar(PyObject *object, ax_dtype dtype, py_operand_room *room) {
    Py_buffer view;
    if (PyObject_GetBuffer(object, &view, PyBUF_SIMPLE) < 0) return false;
    ax_constant *constant = &room->constant;
    constant->storage = (ax_storage){.references = 1, .bytes = constant->bytes};
    constant->array = (ax_array){.storage = &constant->storage, .size = 1, .dtype = dtype};
    room->operand.array = &constant->array;
    memcpy(constant->bytes, view.buf, ax_min(view.len, AX_MAX_ITEMSIZE));
    PyBuffer_Release(&view);
    return true;
}

bool py_operand_argument(PyObject *object, const ax_operand **slot, void *room) {
    ax_operand *operand = room;
    *slot = operand;
    operand->array = py_is_array(object) ? array_of(object) : NULL;
    if (operand->array) return py_is_live(object);
    ax_dtype dtype;
    PyObject *listed = py_is_exact_scalar(object) ? NULL : py_numpy_scalar_dtype(object);
    if (listed && find_dtype(listed, &dtype)) return read_numpy_scalar(object, dtype, room);
    return py_read_number(object, &operand->scalar) || wrong_type("an array or a number", object);
}

static const ax_array *tuple_item(const void *tuple, int64_t index) {
    return array_of(((const PyTupleObject *)tuple)->ob_item[index]);
}

/* Only a tuple, as a list could change while the GIL is dropped. */
bool py_arrays_argument(PyObject *object, const ax_arrays **slot, void *room) {
    if (!PyTuple_Check(object)) return wrong_type("a tuple of arrays", object);
    const ax_array *item;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(object); i++)
        if (!py_array_argument(PyTuple_GET_ITEM(object, i), &item, NULL)) return false;
    *(ax_arrays *)room = (ax_arrays){PyTuple_GET_SIZE(object), object, tuple_item};
    *slot = room;
    return true;
}

bool py_scalar_argument(PyObject *object, const ax_scalar **slot, void *room) {
    *slot = object == Py_None ? NULL : room;
    if (!*slot || py_read_number(object, room)) return true;
    PyObject *number = PyObject_CallOneArg(py_hooks.as_scalar, object);
    bool read = number && (py_read_number(number, room) || wrong_type("a number", object));
    Py_XDECREF(number);
    return read;
}

int64_t py_to_integer(PyObject *object) {
    int overflow = 1;
    int64_t value = PyLong_CheckExact(object) ? PyLong_AsLongLongAndOverflow(object, &overflow) : 0;
    if (!overflow) return value;
    if (py_is_plain_integer(object) && !py_has_modes()) {
        ax_scalar held = ax_load_scalar(ax_data(array_of(object)), array_of(object)->dtype);
        return held.negative || held.bits <= INT64_MAX ? (int64_t)held.bits : INT64_MAX;
    }
    if (PyIndex_Check(object)) return PyNumber_AsSsize_t(object, NULL);
    (void)wrong_type("an integer", object);
    return -1;
}

static bool read_int64(PyObject *object, int64_t *value) {
    return (*value = py_to_integer(object)) != -1 || !PyErr_Occurred();
}

int py_to_int_or_device(PyObject *object) {
    static PyObject *name;
    if (!name && !(name = PyUnicode_InternFromString("_number"))) return -1;
    PyObject *number = PyLong_Check(object) ? Py_NewRef(object) : PyObject_GetAttr(object, name);
    int64_t value = number ? py_to_integer(number) : -1;
    Py_XDECREF(number);
    return ax_max(INT_MIN, ax_min(value, INT_MAX));
}

double py_to_real(PyObject *object) {
    if (PyNumber_Check(object)) return PyFloat_AsDouble(object);
    (void)wrong_type("a real number", object);
    return -1;
}

bool py_int_argument(PyObject *object, const int64_t **slot, void *room) {
    *slot = object == Py_None ? NULL : room;
    return !*slot || read_int64(object, room);
}

/* Arrays are sequences by type, although a 0-d one has no length. */
static Py_ssize_t length_if_sequence(PyObject *object) {
    if (PyLong_Check(object) || PyUnicode_Check(object) || !PySequence_Check(object)) return -1;
    Py_ssize_t length = PySequence_Size(object);
    if (length < 0) PyErr_Clear();
    return length;
}

bool py_ints_argument(PyObject *object, const ax_ints **slot, void *room) {
    ax_ints *ints = room;
    *slot = object == Py_None ? NULL : ints;
    if (!*slot) return true;
    Py_ssize_t length = length_if_sequence(object);
    if (length > AX_MAX_DIMS)
        return py_fail(AX_VALUE_ERROR, "an array has at most %d dimensions, not %zd", AX_MAX_DIMS, length);
    ints->count = length < 0 ? 1 : length;
    if (length < 0)
        return PyIndex_Check(object) ? read_int64(object, ints->items)
                                     : wrong_type("an integer or a tuple of them", object);
    for (int i = 0; i < length; i++) {
        PyObject *item = PySequence_GetItem(object, i);
        bool read = item && read_int64(item, &ints->items[i]);
        Py_XDECREF(item);
        if (!read) return false;
    }
    return true;
}

bool py_flag_argument(PyObject *object, const bool **slot, void *room) {
    *slot = object == Py_None ? NULL : room;
    if (PyUnicode_Check(object)) return wrong_type("True, False or None", object);
    int truth = PyObject_IsTrue(object);
    *(bool *)room = truth > 0;
    return truth >= 0;
}

bool py_dtype_argument(PyObject *object, const ax_dtype **slot, void *room) {
    *slot = object == Py_None ? NULL : room;
    if (!*slot || find_dtype(object, room)) return true;
    PyObject *dtype = PyObject_CallOneArg(py_hooks.as_dtype, object);
    bool found = dtype && (find_dtype(dtype, room) || wrong_type("a dtype", object));
    Py_XDECREF(dtype);
    return found;
}

bool py_text_argument(PyObject *object, const char **slot, __attribute__((unused)) void *room) {
    Py_ssize_t length;
    if (!PyUnicode_Check(object)) return wrong_type("a string", object);
    if (!(*slot = PyUnicode_AsUTF8AndSize(object, &length))) return false;
    return strlen(*slot) == (size_t)length || py_fail(AX_VALUE_ERROR, "the string contains a null character");
}

static bool read_bound(PyObject *object, int64_t open, int64_t *bound) {
    return object == Py_None ? (*bound = open, true) : read_int64(object, bound);
}

static bool read_slice(const PySliceObject *slice, ax_key_part *part) {
    part->kind = AX_KEY_SLICE;
    if (!read_bound(slice->step, 1, &part->step)) return false;
    part->step = ax_max(part->step, -INT64_MAX);
    return read_bound(slice->start, part->step < 0 ? INT64_MAX : 0, &part->start) &&
           read_bound(slice->stop, part->step < 0 ? INT64_MIN : INT64_MAX, &part->stop);
}

static bool read_key_part(PyObject *object, ax_key_part *part) {
    if (PySlice_Check(object)) return read_slice((PySliceObject *)object, part);
    part->kind = object == Py_None ? AX_KEY_NEW_AXIS : object == Py_Ellipsis ? AX_KEY_ELLIPSIS : AX_KEY_INDEX;
    if (part->kind != AX_KEY_INDEX) return true;
    if (PyIndex_Check(object) && !PyBool_Check(object)) return read_int64(object, &part->start);
    return py_fail(AX_INDEX_ERROR, "a view is selected by integers, slices, None and ..., not by %.100s",
                   Py_TYPE(object)->tp_name);
}

bool py_key_argument(PyObject *object, const ax_key **slot, void *room) {
    Py_ssize_t count;
    PyObject *const *parts = py_items(&object, &count);
    ax_key *key = room;
    *slot = key;
    if (count > AX_MAX_KEY) return py_fail(AX_INDEX_ERROR, "too many indices: %zd", count);
    for (key->count = 0; key->count < count; key->count++)
        if (!read_key_part(parts[key->count], &key->parts[key->count])) return false;
    return true;
}
