#include "python/objects/saved.h"

#include <structmember.h>

#include "python/arguments.h"
#include "python/blocks.h"

typedef struct py_saved {
    PyObject_HEAD
    PyObject *value;
    PyObject *check;               /* NULL, or a function that raises if another library has changed the value */
    struct py_saved *next, **link; /* `link` is what points here, or NULL once off the list */
} py_saved;

static void unlist(py_saved *saved) {
    if (!saved->link) return;
    *saved->link = saved->next;
    if (saved->next) saved->next->link = saved->link;
    saved->link = NULL;
}

static int visit_saved(py_saved *self, visitproc visit, void *arg) {
    Py_VISIT(self->value);
    Py_VISIT(self->check);
    return 0;
}

static void free_saved(py_saved *self) {
    PyObject_GC_UnTrack(self);
    unlist(self);
    Py_DECREF(self->value);
    Py_XDECREF(self->check);
    PyObject_GC_Del(self);
}

static PyObject *get_value(py_saved *self, __attribute__((unused)) void *closure) {
    PyObject *check = Py_XNewRef(self->check), *passed = check ? PyObject_CallNoArgs(check) : Py_NewRef(Py_None);
    Py_XDECREF(check);
    Py_XDECREF(passed);
    return passed ? Py_NewRef(self->value) : NULL;
}

static int set_value(py_saved *self, PyObject *value, __attribute__((unused)) void *closure) {
    unlist(self);
    Py_SETREF(self->value, Py_NewRef(value ? value : Py_None));
    Py_CLEAR(self->check);
    return 0;
}

PyTypeObject py_saved_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "arrayx._ffi.Saved",
    .tp_doc = "An array as it was when it was saved.",
    .tp_basicsize = sizeof(py_saved),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_traverse = (traverseproc)visit_saved,
    .tp_dealloc = (destructor)free_saved,
    .tp_getset = (PyGetSetDef[]){{"value", (getter)get_value, (setter)set_value, NULL, NULL}, {0}},
    .tp_members = (PyMemberDef[]){{"check", T_OBJECT, offsetof(py_saved, check), 0, NULL}, {0}},
};

static bool is_shared(const ax_array *x) {
    const ax_storage *storage = x->storage;
    return storage &&
           (storage->block ? py_is_shared_block(storage->block) : py_is_foreign(storage) || storage->exports);
}

/* save(x, is_sampled=False). If another library can write to `x`, the hook `watch` sees to that. */
PY_FUNCTION(save) {
    py_handle *x = py_first_handle(args, count, count == 2 ? 2 : 1);
    py_memory *memory = x ? py_memory_of(x) : NULL;
    py_saved *saved = memory ? (py_saved *)py_allocate(&py_saved_type) : NULL;
    if (!saved) return NULL;
    saved->value = Py_NewRef(x);
    saved->link = &memory->saved;
    if ((saved->next = memory->saved)) saved->next->link = &saved->next;
    memory->saved = saved;
    if (!is_shared(x->array)) return (PyObject *)saved;
    PyObject *watched = PyObject_CallFunctionObjArgs(py_hooks.watch, saved, count == 2 ? args[1] : Py_False, NULL);
    if (!watched) Py_CLEAR(saved);
    Py_XDECREF(watched);
    return (PyObject *)saved;
}

/* list_saved(x): those listed for the storage of `x`. Each leaves the list when its value is replaced. */
PY_FUNCTION(list_saved) {
    py_handle *x = py_first_handle(args, count, 1);
    PyObject *list = x ? PyList_New(0) : NULL;
    for (py_saved *saved = list && x->base->memory ? x->base->memory->saved : NULL; list && saved; saved = saved->next)
        if (PyList_Append(list, (PyObject *)saved) < 0) Py_CLEAR(list);
    return list;
}

bool py_hand_over_saved(py_handle *x) {
    if (!x->base->memory || !x->base->memory->saved) return true;
    PyObject *twin = py_new_like(x, ax_alias(x->array), (py_base *)Py_NewRef(x->base), x->is_root);
    if (!twin) return false;
    for (py_saved *saved = x->base->memory->saved; saved; saved = saved->next)
        if (saved->value == (PyObject *)x) Py_SETREF(saved->value, Py_NewRef(twin));
    Py_DECREF(twin);
    return true;
}
