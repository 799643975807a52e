/* Base records, and the one that each device lends to its new arrays. */
#pragma once

#include "python/errors.h"

/* What every array over one storage shares, whichever base record it has. */
typedef struct {
    Py_ssize_t references;
    Py_ssize_t picks;       /* of the references, those that are some record's `picked_from` */
    int64_t version;        /* counts writes */
    struct py_saved *saved; /* the values that must be copied before the next write */
} py_memory;

/* What a root array and its views share. Until an array is viewed or tracked, it borrows its device's record. */
typedef struct {
    PyObject_HEAD
    PyObject *device, *backend;
    PyObject *tracker;      /* NULL unless a level follows these arrays */
    PyObject *level;        /* the tracker's, which receives their ops */
    int64_t rank;           /* the level's: of several, the highest goes first */
    ax_array *root;         /* the root's layout, without storage; NULL until there is a view */
    PyObject *root_like;    /* from then on too, a handle with the root's class and attributes, if it has a hook */
    py_memory *memory;      /* NULL until it is needed */
    py_memory *picked_from; /* for a copy that a scalar index made, where NumPy's gives a view: that of its source */
    PyObject *weak_references;
    bool is_source_foreign;
    bool borrowed;
} py_base;

extern PyTypeObject py_base_type;

py_base *py_device_base(int device); /* borrowed: the record that a device's arrays start with */
py_base *py_new_base(py_base *like); /* untracked, on the same device */
bool py_set_base_tracker(py_base *base, PyObject *tracker);
ax_array *py_without_storage(const ax_array *x);
bool py_has_live_source(const py_base *picked); /* whether anything can still see the array that it was picked from */
void py_forget_source(py_base *base);
