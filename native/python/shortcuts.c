/* The operators of `Array` on small, plain arrays, without a Python frame, which would take longer than the work.
 *
 * Each stands in a slot of the class, and calls the same cffi function as the method would. The method gets every other
 * case, and every case that the core refuses, so that the error is the method's too. Subclasses have only the methods.
 */
#include "python/keys.h"
#include "python/modes.h"
#include "python/temporaries.h"

// clang-format off
#define EACH_ARITHMETIC(X) \
    X(add, add) X(subtract, sub) X(multiply, mul) X(true_divide, truediv) X(floor_divide, floordiv) X(remainder, mod) \
    X(and, and) X(or, or) X(xor, xor) X(lshift, lshift) X(rshift, rshift)
#define EACH_OTHER(X) \
    X(_, matmul) X(_, pow) X(_, lt) X(_, le) X(_, eq) X(_, ne) X(_, gt) X(_, ge) X(_, neg) X(_, abs) X(_, invert) \
    X(_, getitem) X(_, setitem) X(_, update) X(_, item)
// clang-format on
#define EACH_SHORTCUT(X) EACH_ARITHMETIC(X) EACH_OTHER(X)

typedef struct {
    PyObject *function, *row;
    PyObject *method, *reflected; /* their names */
} shortcut;

#define NUMBER(slot, name) AT_##name,
enum { EACH_SHORTCUT(NUMBER) SHORTCUTS };
static shortcut shortcuts[SHORTCUTS];
static PyHeapTypeObject usual; /* the slots that call the methods */

static inline bool is_exact(PyObject *object) { return (PyObject *)Py_TYPE(object) == py_hooks.array_type; }

/* A large operand may be a temporary, which the method finds. */
static inline bool is_small(PyObject *object) {
    const ax_array *x = ((py_handle *)object)->array;
    return is_exact(object) && py_is_plain(object) && x->size * ax_itemsize(x->dtype) < PY_WORTH_REUSING;
}

static inline bool goes_with(PyObject *array, PyObject *other) {
    const py_handle *x = (py_handle *)array;
    if (is_exact(other)) return is_small(other) && ((py_handle *)other)->base->device == x->base->device;
    return py_is_exact_scalar(other) || (!x->array->device && py_numpy_scalar_dtype(other));
}

static inline bool are_small(PyObject *a, PyObject *b) {
    return !py_has_modes() && (is_exact(a) ? is_small(a) && goes_with(a, b) : is_small(b) && goes_with(b, a));
}

/* Returns false if the method must run. An exception with no traceback is the core's, which has then changed nothing.
 */
static inline bool attempt(int at, PyObject **result, int count, PyObject *const *args) {
    static PyObject *spare[4]; /* cffi reads its tuple and keeps nothing of it, so that can borrow its items */
    PyObject *given = count == 1 ? args[0] : spare[count], *function = shortcuts[at].function;
    if (!given) {
        if (!(given = PyTuple_New(count))) return *result = NULL, true;
        PyObject_GC_UnTrack(given);
    }
    spare[count] = NULL;
    for (int i = 0; count > 1 && i < count; i++) PyTuple_SET_ITEM(given, i, args[i]);
    *result = PyCFunction_GET_FUNCTION(function)(PyCFunction_GET_SELF(function), given);
    for (int i = 0; count > 1 && i < count; i++) PyTuple_SET_ITEM(given, i, NULL);
    if (count > 1) Py_XSETREF(spare[count], given);
    if (*result || !PyErr_ExceptionMatches(PyExc_Exception)) return true;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_Restore(type, value, traceback);
    if (!traceback) PyErr_Clear();
    return traceback != NULL;
}

#define TRY(at, ...)                                                                                                   \
    attempt(at, &result, sizeof((PyObject *[]){__VA_ARGS__}) / sizeof(PyObject *), (PyObject *[]){__VA_ARGS__})

/* The usual slot of a binary operator works only while it is in place, so this calls the methods by name. */
static inline PyObject *by_method(int at, PyObject *a, PyObject *b) {
    if (is_exact(a)) return PyObject_CallMethodOneArg(a, shortcuts[at].method, b);
    return is_exact(b) ? PyObject_CallMethodOneArg(b, shortcuts[at].reflected, a) : Py_NewRef(Py_NotImplemented);
}

static inline PyObject *binary(int at, PyObject *a, PyObject *b) {
    PyObject *result;
    return are_small(a, b) && TRY(at, a, b) ? result : by_method(at, a, b);
}

static inline PyObject *in_place(int at, binaryfunc method, PyObject *x, PyObject *value) {
    PyObject *result;
    if (!is_exact(x) || !are_small(x, value)) return method(x, value);
    if (((py_handle *)x)->is_scalar) return TRY(at, x, value) ? result : method(x, value);
    if (!py_begin_plain_write((py_handle *)x) || !TRY(AT_update, x, shortcuts[at].row, value)) return method(x, value);
    Py_XDECREF(result);
    return result ? Py_NewRef(x) : NULL;
}

#define DEFINE(slot, name)                                                                                             \
    static PyObject *on_##name(PyObject *a, PyObject *b) { return binary(AT_##name, a, b); }                           \
    static PyObject *on_i##name(PyObject *a, PyObject *b) {                                                            \
        return in_place(AT_##name, usual.as_number.nb_inplace_##slot, a, b);                                           \
    }
EACH_ARITHMETIC(DEFINE)

static PyObject *on_matmul(PyObject *a, PyObject *b) {
    return py_casting ? by_method(AT_matmul, a, b) : binary(AT_matmul, a, b);
}

static PyObject *on_pow(PyObject *a, PyObject *b, PyObject *modulus) {
    return modulus == Py_None ? binary(AT_pow, a, b) : Py_NewRef(Py_NotImplemented);
}

static PyObject *on_comparison(PyObject *a, PyObject *b, int op) {
    _Static_assert(Py_LT == 0 && Py_GE == AT_ge - AT_lt, "the comparisons are in Python's order");
    PyObject *result;
    return is_exact(a) && are_small(a, b) && TRY(AT_lt + op, a, b) ? result : usual.ht_type.tp_richcompare(a, b, op);
}

static inline PyObject *unary(int at, unaryfunc method, PyObject *x) {
    PyObject *result;
    return is_small(x) && !py_has_modes() && TRY(at, x) ? result : method(x);
}

static PyObject *on_neg(PyObject *x) { return unary(AT_neg, usual.as_number.nb_negative, x); }
static PyObject *on_abs(PyObject *x) { return unary(AT_abs, usual.as_number.nb_absolute, x); }
static PyObject *on_invert(PyObject *x) { return unary(AT_invert, usual.as_number.nb_invert, x); }

static PyObject *on_index(PyObject *x) {
    return py_is_plain_integer(x) ? unary(AT_item, usual.as_number.nb_index, x) : usual.as_number.nb_index(x);
}

static PyObject *on_float(PyObject *x) {
    const ax_array *array = ((py_handle *)x)->array;
    bool is_float = !array->ndim && ax_kind_of(array->dtype) == AX_REAL;
    return is_float ? unary(AT_item, usual.as_number.nb_float, x) : usual.as_number.nb_float(x);
}

static int on_bool(PyObject *x) {
    PyObject *result;
    if (!is_small(x) || py_has_modes() || !TRY(AT_item, x)) return usual.as_number.nb_bool(x);
    int truth = result ? PyObject_IsTrue(result) : -1;
    Py_XDECREF(result);
    return truth;
}

static PyObject *on_getitem(PyObject *x, PyObject *key) {
    PyObject *result;
    return py_can_read(x, key) && TRY(AT_getitem, x, key) ? result : usual.as_mapping.mp_subscript(x, key);
}

static int on_setitem(PyObject *x, PyObject *key, PyObject *value) {
    PyObject *result;
    if (!value || !py_begin_write(x, key, value) || !TRY(AT_setitem, x, key, value))
        return usual.as_mapping.mp_ass_subscript(x, key, value);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static bool look_up(shortcut *s, PyObject *table, const char *name) {
    PyObject *entry = PyMapping_GetItemString(table, name);
    bool is_found = entry && PyArg_ParseTuple(entry, "UO!", &s->row, &PyCFunction_Type, &s->function);
    s->method = is_found ? PyUnicode_FromFormat("__%s__", name) : NULL;
    s->reflected = s->method ? PyUnicode_FromFormat("__r%s__", name) : NULL;
    if (s->reflected) PyUnicode_InternInPlace(&s->method), PyUnicode_InternInPlace(&s->reflected);
    return s->reflected != NULL; /* `entry` is kept for good */
}

/* install_shortcuts(table): given the row's name and its cffi function for each operator, once the class exists. */
PY_FUNCTION(install_shortcuts) {
    if (!py_expect_arguments(count, 1)) return NULL;
#define LOOK_UP(slot, name)                                                                                            \
    if (!look_up(&shortcuts[AT_##name], args[0], #name)) return NULL;
    EACH_SHORTCUT(LOOK_UP)
    PyHeapTypeObject *type = (PyHeapTypeObject *)py_hooks.array_type;
    PyNumberMethods *n = &type->as_number;
    if (n->nb_add != on_add) usual = *type;
#define INSTALL(slot, name) n->nb_##slot = on_##name, n->nb_inplace_##slot = on_i##name;
    EACH_ARITHMETIC(INSTALL)
    n->nb_matrix_multiply = on_matmul, n->nb_power = on_pow, type->ht_type.tp_richcompare = on_comparison;
    n->nb_negative = on_neg, n->nb_absolute = on_abs, n->nb_invert = on_invert;
    n->nb_index = on_index, n->nb_float = on_float, n->nb_bool = on_bool;
    type->as_mapping.mp_subscript = on_getitem, type->as_mapping.mp_ass_subscript = on_setitem;
    return Py_NewRef(Py_None);
}
