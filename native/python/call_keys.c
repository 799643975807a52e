/* All that an accelerator's launches for a call can depend on, as bytes. The backend finds a recording by them. */
#include "python/arguments.h"
#include "python/blocks.h"

enum { MOST_DEPTH = 4, ROOM = 128 };
enum { ARRAY, SEQUENCE, INTEGER, REAL, VARYING_INTEGER, VARYING_REAL, TEXT, SINGLETON };

typedef struct {
    PyObject *block;
    int64_t offset; /* of the first array that was in it */
} place;

typedef struct {
    int64_t *words, room[ROOM];
    Py_ssize_t size, count;
    place *places, few_places[ROOM / 8];
    PyObject *singletons;
    int64_t mask;
    bool writes, has_complex;
} key;

/* Makes room for one more item, in an array that starts on the stack. */
static bool grow(void *items, const void *first, Py_ssize_t count, Py_ssize_t room, size_t size) {
    if (count < room || count & (count - 1)) return true;
    void *old, *larger = PyMem_Malloc(2 * count * size);
    if (!larger) return PyErr_NoMemory();
    memcpy(&old, items, sizeof old), memcpy(larger, old, count * size), memcpy(items, &larger, sizeof larger);
    if (old != first) PyMem_Free(old);
    return true;
}

static bool add(key *k, int64_t word) {
    return grow(&k->words, k->room, k->size, ROOM, sizeof word) && (k->words[k->size++] = word, true);
}

/* These return false for an argument that no key can stand for, and also with an exception. */
static bool add_object(key *k, PyObject *object, int depth);

static bool add_block(key *k, PyObject *block, const ax_array *x) {
    for (Py_ssize_t i = 0; i < k->count; i++)
        if (k->places[i].block == block) return add(k, i) && add(k, x->offset - k->places[i].offset);
    if (k->writes && py_block_address(block)) return false; /* it may overlap another block */
    if (!grow(&k->places, k->few_places, k->count, ROOM / 8, sizeof(place))) return false;
    k->places[k->count++] = (place){Py_NewRef(block), x->offset};
    return add(k, -1) && add(k, x->offset & k->mask);
}

static bool add_array(key *k, const py_handle *handle) {
    const ax_array *x = handle->array;
    PyObject *block = x->storage && !handle->deleted ? x->storage->block : NULL;
    ax_kind kind = ax_kind_of(x->dtype);
    k->has_complex |= kind > AX_REAL;
    bool is_known = block && add(k, ARRAY | x->dtype << 8 | x->ndim << 16 | (int64_t)-x->device << 32);
    for (int i = 0; is_known && i < x->ndim; i++) is_known = add(k, x->shape[i]) && add(k, x->strides[i]);
    if (!is_known || !add_block(k, block, x)) return false;
    if (kind != AX_INTEGER) return true;
    PyObject *bounds = py_block_part(block, PY_BOUNDS);
    is_known = bounds && add_object(k, bounds, 0);
    Py_XDECREF(bounds);
    return is_known;
}

static bool add_object(key *k, PyObject *object, int depth) {
    if (py_is_array(object)) return add_array(k, (py_handle *)object);
    if (PyLong_CheckExact(object)) {
        int overflow;
        int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
        return !overflow && add(k, INTEGER) && add(k, value);
    }
    if (PyFloat_CheckExact(object)) {
        int64_t bits;
        memcpy(&bits, &((PyFloatObject *)object)->ob_fval, sizeof bits);
        return add(k, REAL) && add(k, bits);
    }
    if (PyTuple_CheckExact(object) || PyList_CheckExact(object)) {
        bool is_known = depth < MOST_DEPTH && add(k, SEQUENCE | Py_SIZE(object) << 8);
        for (Py_ssize_t i = 0; is_known && i < Py_SIZE(object); i++)
            is_known = add_object(k, PySequence_Fast_GET_ITEM(object, i), depth + 1);
        return is_known;
    }
    if (PyUnicode_CheckExact(object)) {
        bool is_known = add(k, TEXT | PyUnicode_GET_LENGTH(object) << 8);
        for (Py_ssize_t i = 0; is_known && i < PyUnicode_GET_LENGTH(object); i++)
            is_known = add(k, PyUnicode_READ_CHAR(object, i));
        return is_known;
    }
    return PySet_Contains(k->singletons, (PyObject *)Py_TYPE(object)) > 0 && add(k, SINGLETON) &&
           add(k, (intptr_t)object);
}

/* An integer's sign and number of bits decide which dtypes hold it. */
static bool add_varying(key *k, PyObject *number) {
    if (PyFloat_CheckExact(number)) return add(k, VARYING_REAL);
    int overflow;
    int64_t value = PyLong_AsLongLongAndOverflow(number, &overflow);
    int spare_bits = __builtin_clzll((uint64_t)(value < 0 ? ~value : value) << 1 | 1);
    return !overflow && add(k, VARYING_INTEGER | (value < 0) << 8 | spare_bits << 16);
}

static PyObject *described(const key *k, uint64_t varying) {
    PyObject *buffers = PyList_New(k->count), *shifts = NULL;
    for (Py_ssize_t i = 0; buffers && i < k->count; i++) {
        PyObject *buffer = py_block_part(k->places[i].block, PY_BUFFER);
        int64_t shift = k->places[i].offset & ~k->mask;
        if (buffer) PyList_SET_ITEM(buffers, i, buffer);
        if (buffer && shift && (shifts || (shifts = PyDict_New()))) {
            PyObject *item = Py_BuildValue("nL", i, (long long)shift);
            if (item) PyDict_SetItem(shifts, PyTuple_GET_ITEM(item, 0), PyTuple_GET_ITEM(item, 1));
            Py_XDECREF(item);
        }
        if (PyErr_Occurred()) Py_CLEAR(buffers);
    }
    if (!buffers) return Py_XDECREF(shifts), NULL;
    PyObject *bytes = PyBytes_FromStringAndSize((char *)k->words, k->size * sizeof *k->words);
    return Py_BuildValue("NNNK", bytes, buffers, shifts ? shifts : Py_NewRef(Py_None), (unsigned long long)varying);
}

/* call_key(args, (mask, varying, writes, singletons)): None, or
 * - the key, which has the `mask` of each block's offset, and the identity of objects whose types are `singletons`;
 * - the buffers of the different blocks, in order;
 * - None, or a dict from the place of a buffer to the rest of its offset;
 * - those of the `varying` bits whose arguments are numbers that the key leaves out. */
PY_FUNCTION(call_key) {
    if (!py_expect_arguments(count, 2)) return NULL;
    if (!PyTuple_Check(args[0]) || !PyTuple_Check(args[1]) || Py_SIZE(args[1]) != 4)
        return PyErr_Format(PyExc_TypeError, "expected the arguments and four settings");
    PyObject *const *given = ((PyTupleObject *)args[0])->ob_item, *const *settings =
                                                                      ((PyTupleObject *)args[1])->ob_item;
    key k;
    k.words = k.room, k.places = k.few_places, k.size = k.count = 0, k.has_complex = false;
    k.mask = py_to_integer(settings[0]), k.writes = settings[2] == Py_True, k.singletons = settings[3];
    uint64_t may_vary = py_to_integer(settings[1]), varying = 0;
    bool is_known = !PyErr_Occurred() && add(&k, ax_default_dtype(AX_REAL));
    for (Py_ssize_t i = 0; is_known && i < Py_SIZE(args[0]); i++) {
        bool varies = i < 64 && may_vary >> i & 1 && (PyFloat_CheckExact(given[i]) || PyLong_CheckExact(given[i]));
        if (varies) varying |= (uint64_t)1 << i;
        is_known = varies ? add_varying(&k, given[i]) : add_object(&k, given[i], 0);
    }
    /* A complex number leaves no word free for a recording's mark. */
    for (Py_ssize_t i = 0; is_known && k.has_complex && varying; i++, varying >>= 1)
        if (varying & 1) is_known = add_object(&k, given[i], 0);
    PyObject *result = is_known ? described(&k, varying) : PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    while (k.count) Py_DECREF(k.places[--k.count].block);
    if (k.words != k.room) PyMem_Free(k.words);
    if (k.places != k.few_places) PyMem_Free(k.places);
    return result;
}
