/* Base records, and the one that each device lends to its new arrays. */
#pragma once

#include "python/errors.h"

/* What every array over one storage shares, whichever base record it has. */
typedef struct {
    Py_ssize_t references;
    int64_t version;        /* counts writes */
    struct py_saved *saved; /* the values that must be copied before the next write */
    PyObject *picks;        /* NULL, or a set of weak references to the origins of the picks that follow its writes */
} py_memory;

/* What a root array and its views share. Until an array is viewed or tracked, it borrows its device's record. */
typedef struct {
    PyObject_HEAD
    PyObject *device, *backend;
    PyObject *tracker;     /* NULL unless a level follows these arrays */
    PyObject *level;       /* the tracker's, which receives their ops */
    int64_t rank;          /* the level's: of several, the highest goes first */
    ax_array *root;        /* the root's layout, without storage; NULL until there is a view */
    PyObject *root_like;   /* from then on too, a handle with the root's class and attributes, if it has a hook */
    PyObject *root_handle; /* from then on too, a weak reference to a handle that was the root */
    py_memory *memory;     /* NULL until it is needed */
    PyObject *origin;      /* for a pick, a copy that a scalar index made: where its writes go too */
    PyObject *weak_references;
    bool borrowed;
} py_base;

static inline bool py_is_linked(const py_base *base) {
    return base->origin || (base->memory && base->memory->picks && PySet_GET_SIZE(base->memory->picks));
}

extern PyTypeObject py_base_type;

py_base *py_device_base(int device); /* borrowed: the record that a device's arrays start with */
py_base *py_new_base(py_base *like); /* untracked, on the same device */
bool py_set_base_tracker(py_base *base, PyObject *tracker);
ax_array *py_without_storage(const ax_array *x);
