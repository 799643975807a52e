/* Machine code as Python objects, which own it. */
#include "kernels/kernels.h"
#include "machine/routine.h"
#include "python/arguments.h"
#include "python/errors.h"

static void free_routine(PyObject *capsule) { ax_free_routine(PyCapsule_GetPointer(capsule, NULL)); }

/* find_emitter(name): its name, the bytes of its vectors and how many it can hold, or None. */
PY_FUNCTION(find_emitter) {
    const char *name;
    if (!py_expect_arguments(count, 1) || !py_text_argument(args[0], &name, NULL)) return NULL;
    const ax_emitter *found = ax_find_emitter(name);
    if (!found) return Py_NewRef(Py_None);
    return Py_BuildValue("sii", found->name, found->vector_bytes,
                         __builtin_popcountll(found->usable >> AX_FIRST_VECTOR));
}

/* new_routine(words, emitter): its owner, the address of its `ax_routine`, and the address and bytes of its code. */
PY_FUNCTION(new_routine) {
    const char *name;
    if (!py_expect_arguments(count, 2) || !py_text_argument(args[1], &name, NULL)) return NULL;
    const ax_emitter *emitter = ax_find_emitter(name);
    if (!PyBytes_Check(args[0]) || !emitter) return PyErr_Format(PyExc_TypeError, "expected bytes and an emitter");
    ax_routine *routine = ax_new_routine((const int64_t *)PyBytes_AS_STRING(args[0]), emitter);
    if (!routine) return py_raise();
    PyObject *owner = PyCapsule_New(routine, NULL, free_routine);
    if (!owner) return ax_free_routine(routine), NULL;
    const char *code = (const char *)routine->entry;
    return Py_BuildValue("Nnnn", owner, (Py_ssize_t)routine, (Py_ssize_t)code,
                         routine->mapping + routine->bytes - code);
}

/* cast_loop(source, target): the address of the loop between the dtypes of two codes. */
PY_FUNCTION(cast_loop) {
    if (!py_expect_arguments(count, 2)) return NULL;
    size_t source = PyLong_AsSize_t(args[0]), target = PyLong_AsSize_t(args[1]);
    if (source >= AX_DTYPE_COUNT || target >= AX_DTYPE_COUNT)
        return PyErr_Format(PyExc_ValueError, "expected two codes");
    return PyLong_FromSsize_t((Py_ssize_t)ax_kernels.cast[source][target]);
}
