/* The arguments of `make_graph`'s function, and the calls that plan and run a compiled program. */
#include "python/arguments.h"
#include "python/blocks.h"
#include "python/calls.h"
#include "python/placeholders.h"
#include "programs/procedures.h"
#include "programs/program.h"
#include "programs/routines.h"
#include "programs/turns.h"

static void release_array(void *x) { ax_release(x); }

/* twin(x): an untracked root over the bytes of `x`, with a storage record of its own, by which a trace tells it apart.
 */
PY_FUNCTION(twin) {
    py_handle *x = py_first_handle(args, count, 1);
    const ax_array *own = x ? x->array : NULL;
    if (own && own->storage && own->storage->block)
        return py_new_handle(py_array_in_block(own->storage->block, own->device, own, own->offset), py_new_base_over(x),
                             true);
    if (x && !py_is_filled(args[0], __func__)) return NULL;
    ax_array *held = x && ax_require_data(x->array) ? ax_alias(x->array) : NULL;
    if (!held) return py_raise();
    ax_array *twin = ax_wrap(ax_data(held), held->ndim, held->shape, held->strides, held->dtype, held->device,
                             held->read_only, release_array, held);
    return py_new_handle(twin, py_new_base_over(x), true);
}

/* extent(x): the address of its lowest byte, and that after its highest. Each space of addresses lies 2^64 beyond
 * another, so that ranges meet only if they share bytes. */
PY_FUNCTION(extent) {
    py_handle *x = py_first_handle(args, count, 1);
    py_addresses found;
    if (!x || !py_find_addresses(x->array, &found)) return NULL;
    if (!found.space) return Py_BuildValue("KK", (unsigned long long)found.low, (unsigned long long)found.high);
    char low[40], high[40];
    snprintf(low, sizeof low, "%llx%016llx", (unsigned long long)found.space, (unsigned long long)found.low);
    snprintf(high, sizeof high, "%llx%016llx", (unsigned long long)found.space, (unsigned long long)found.high);
    return Py_BuildValue("NN", PyLong_FromString(low, NULL, 16), PyLong_FromString(high, NULL, 16));
}

/* Returns the link that does what a loop does, or -1. */
static int link_of(const ax_mapping *m) {
    static const int pairs[][2] = {
        {AX_OP_add, AX_LINK_ADD},
        {AX_OP_subtract, AX_LINK_SUBTRACT},
        {AX_OP_multiply, AX_LINK_MULTIPLY},
        {AX_OP_divide, AX_LINK_DIVIDE},
        {AX_OP_chain_multiply, AX_LINK_CHAIN},
        {AX_OP_chain_multiply_scaled, AX_LINK_CHAIN_SCALED},
        {AX_OP_negative, AX_LINK_NEGATE},
        {AX_OP_square, AX_LINK_SQUARE},
    };
    for (size_t i = 0; ax_kernels.chain[m->dtypes[0]] && i < sizeof pairs / sizeof *pairs; i++)
        if (m->loop == ax_kernels.elementwise[pairs[i][0]][m->dtypes[0]]) return pairs[i][1];
    return -1;
}

static PyObject *tuple_of_loop(const ax_mapping *m, int common) {
    return Py_BuildValue("iiii(nnn)", common, m->cost, m->inputs, link_of(m), (Py_ssize_t)m->loop,
                         m->holding ? (Py_ssize_t)m->holding[0] : 0, m->holding ? (Py_ssize_t)m->holding[1] : 0);
}

/* plan_loop(name, *operands): None if no one loop computes the row. Otherwise the dtype that the operands promote to,
 * the cost, and for the CPU's kernels: the inputs that it reads, its link, and its address and those of `holding`. */
PY_FUNCTION(plan_loop) {
    const char *name;
    ax_operand rooms[AX_WALK_OPERANDS - 1];
    const ax_operand *operands[AX_WALK_OPERANDS - 1];
    if (!py_expect_arguments(count, ax_max(2, ax_min(count, AX_WALK_OPERANDS))) ||
        !py_text_argument(args[0], &name, NULL))
        return NULL;
    for (int k = 0; k < count - 1; k++)
        if (!py_operand_argument(args[k + 1], &operands[k], &rooms[k])) return NULL;
    ax_mapping mapping;
    ax_dtype dtype, common;
    return ax_plan_loop(ax_op_named(name), count - 1, operands, &mapping, &dtype, &common)
               ? tuple_of_loop(&mapping, common)
               : Py_NewRef(Py_None);
}

/* Takes the arrays, and releases them unless they are wanted. */
static PyObject *tuple_of(ax_array **arrays, int64_t count, bool is_wanted) {
    PyObject *tuple = is_wanted ? PyTuple_New(count) : NULL;
    for (int64_t i = 0; i < count; i++) {
        PyObject *item = tuple ? py_from_array(arrays[i]) : (ax_release(arrays[i]), NULL);
        if (item)
            PyTuple_SET_ITEM(tuple, i, item);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

static bool copy_results(PyObject *returned, int64_t wanted, ax_array **results) {
    PyObject *tuple = returned ? PySequence_Tuple(returned) : NULL;
    bool is_done = tuple && PyTuple_GET_SIZE(tuple) == wanted;
    for (int64_t i = 0; is_done && i < wanted; i++) {
        PyObject *item = PyTuple_GET_ITEM(tuple, i);
        const ax_array *x;
        is_done = py_array_argument(item, &x, NULL) && x && py_is_filled(item, "callback") && ax_has_data(x) &&
                  x->dtype == results[i]->dtype && ax_same_shape(x, results[i]);
        if (is_done) ax_copy_into(results[i], x);
    }
    Py_XDECREF(tuple);
    return is_done || py_fail(AX_TYPE_ERROR, "a callback must return arrays of the stated shapes and dtypes");
}

static bool call_back(void *function, int64_t count, ax_array **operands, int64_t wanted, ax_array **results) {
    PyObject *args = tuple_of(operands, count, py_leave_core());
    PyObject *returned = args ? PyObject_CallObject(function, args) : NULL;
    bool is_done = copy_results(returned, wanted, results);
    Py_XDECREF(args), Py_XDECREF(returned);
    return is_done && py_enter_core(NULL, __func__);
}

/* single_for(loop): the address of the function that does for one element what the loop at an address does, or 0. */
PY_FUNCTION(single_for) {
    if (!py_expect_arguments(count, 1)) return NULL;
    ax_loop loop = (ax_loop)PyLong_AsSsize_t(args[0]);
    for (int op = 0; op < AX_OP_COUNT; op++)
        for (int dtype = 0; dtype < AX_DTYPE_COUNT; dtype++)
            if (ax_kernels.single[op][dtype] && ax_kernels.elementwise[op][dtype] == loop)
                return PyLong_FromSsize_t((Py_ssize_t)ax_kernels.single[op][dtype]);
    return PyErr_Occurred() ? NULL : PyLong_FromLong(0);
}

/* pause_address(): that of `ax_pause`. */
PY_FUNCTION(pause_address) {
    (void)args;
    return py_expect_arguments(count, 0) ? PyLong_FromSsize_t((Py_ssize_t)ax_pause) : NULL;
}

/* procedure_calls(): the addresses of `ax_fit_cell`, `ax_call_at`, `ax_give_at` and `ax_run_turns`. */
PY_FUNCTION(procedure_calls) {
    (void)args;
    if (!py_expect_arguments(count, 0)) return NULL;
    return Py_BuildValue("nnnn", (Py_ssize_t)ax_fit_cell, (Py_ssize_t)ax_call_at, (Py_ssize_t)ax_give_at,
                         (Py_ssize_t)ax_run_turns);
}

static void free_memo(PyObject *capsule) {
    ax_memo *memo = PyCapsule_GetPointer(capsule, NULL);
    ax_empty_memo(memo), free(memo);
}

/* new_memo(): the owner of an `ax_memo`, and its address. */
PY_FUNCTION(new_memo) {
    (void)args;
    ax_memo *memo = py_expect_arguments(count, 0) ? ax_alloc_plain(sizeof *memo) : NULL;
    if (!memo) return py_raise();
    atomic_init(memo, NULL);
    PyObject *owner = PyCapsule_New(memo, NULL, free_memo);
    return owner ? Py_BuildValue("Nn", owner, (Py_ssize_t)memo) : (free(memo), NULL);
}

/* run_program(code, arrays, numbers): the results, the number of the guard that failed, or None if a routine gave up.
 */
PY_FUNCTION(run_program) {
    ax_arrays room;
    const ax_arrays *inputs;
    if (!py_expect_arguments(count, 3) || !py_arrays_argument(args[1], &inputs, &room)) return NULL;
    if (!PyBytes_Check(args[0]) || !PyBytes_Check(args[2])) return PyErr_Format(PyExc_TypeError, "expected bytes");
    const int64_t *code = (const int64_t *)PyBytes_AS_STRING(args[0]);
    int64_t wanted = ax_program_results(code), failed_guard = -1;
    ax_array **results = ax_alloc_plain((wanted + 1) * sizeof *results);
    py_used used = {NULL, args[1]};
    if (!results || !py_enter_core(&used, __func__)) return free(results), py_raise();
    bool is_done =
        ax_run_program(code, inputs, (const int64_t *)PyBytes_AS_STRING(args[2]), call_back, results, &failed_guard);
    PyObject *tuple = tuple_of(results, is_done ? wanted : 0, py_leave_core() && is_done);
    free(results);
    py_stop_using(&used);
    if (failed_guard == AX_GAVE_UP && !PyErr_Occurred()) return Py_NewRef(Py_None);
    return tuple ? tuple : failed_guard >= 0 && !PyErr_Occurred() ? PyLong_FromLongLong(failed_guard) : py_raise();
}
