/* What must be done before a compiled program writes to its inputs. Both functions take a tuple of arrays, and a tuple
 * of the places of those that are written. */
#include "programs/program.h"
#include "python/arguments.h"
#include "python/blocks.h"

typedef struct {
    uintptr_t space, low, high;
    bool is_target;
} range;

static bool are_tuples(PyObject *const *args, Py_ssize_t count) {
    if (!py_expect_arguments(count, 2)) return false;
    return (PyTuple_Check(args[0]) && PyTuple_Check(args[1])) || PyErr_Format(PyExc_TypeError, "expected two tuples");
}

static py_handle *handle_at(PyObject *arrays, Py_ssize_t place) {
    PyObject *x = PyErr_Occurred() ? NULL : PyTuple_GetItem(arrays, place);
    return x ? py_first_handle(&x, 1, 1) : NULL;
}

static bool find_range(const py_handle *x, range *found) {
    py_addresses own = {0};
    bool is_found = py_find_addresses(x->array, &own);
    *found = (range){own.space, own.low, own.high, false};
    return is_found;
}

/* By Shell's method, which for the few dozen inputs of most programs takes a fraction of the time of `qsort`. */
static void sort(range *ranges, Py_ssize_t count) {
    for (Py_ssize_t gap = count / 8 + 1; gap; gap = gap > 1 ? gap / 3 + 1 : 0)
        for (Py_ssize_t i = gap, k; i < count; i++) {
            range next = ranges[i];
            for (k = i; k >= gap; k -= gap) {
                const range *before = ranges + k - gap;
                if (before->space != next.space ? before->space < next.space : before->low <= next.low) break;
                ranges[k] = *before;
            }
            ranges[k] = next;
        }
}

static bool meet_a_target(range *ranges, Py_ssize_t count) {
    sort(ranges, count);
    uintptr_t end = 0, targets_end = 0;
    for (const range *r = ranges; r < ranges + count; r++) {
        if (r > ranges && r->space != r[-1].space) end = targets_end = 0;
        if (r->high && r->low < (r->is_target ? end : targets_end)) return true;
        if (r->high > end) end = r->high;
        if (r->is_target && r->high > targets_end) targets_end = r->high;
    }
    return false;
}

/* overlap(arrays, targets): whether a target may share memory with another of the arrays. */
PY_FUNCTION(overlap) {
    if (!are_tuples(args, count)) return NULL;
    Py_ssize_t size = Py_SIZE(args[0]);
    range *ranges = PyMem_New(range, size + 1);
    bool is_known = ranges || PyErr_NoMemory();
    for (Py_ssize_t i = 0; is_known && i < size; i++) {
        const py_handle *x = handle_at(args[0], i);
        is_known = x && find_range(x, ranges + i);
    }
    for (Py_ssize_t i = 0; is_known && i < Py_SIZE(args[1]); i++) {
        Py_ssize_t place = PyLong_AsSsize_t(PyTuple_GET_ITEM(args[1], i));
        if ((is_known = handle_at(args[0], place))) ranges[place].is_target = true;
    }
    PyObject *answer = is_known ? PyBool_FromLong(meet_a_target(ranges, size)) : NULL;
    PyMem_Free(ranges);
    return answer;
}

/* count_writes(arrays, targets): counts a write to each target, and lists those that a graph has saved values in. */
PY_FUNCTION(count_writes) {
    PyObject *saved = are_tuples(args, count) ? PyList_New(0) : NULL;
    for (Py_ssize_t i = 0; saved && i < Py_SIZE(args[1]); i++) {
        py_handle *x = handle_at(args[0], PyLong_AsSsize_t(PyTuple_GET_ITEM(args[1], i)));
        py_memory *memory = x ? x->base->memory : NULL;
        if (memory) memory->version++;
        if (!x || (memory && memory->saved && PyList_Append(saved, (PyObject *)x) < 0)) Py_CLEAR(saved);
    }
    return saved;
}
