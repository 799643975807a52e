/* The handles by which a level stands in front of an array: the same layout on another base record. */
#include "python/arguments.h"
#include "python/objects/saved.h"

static py_base *tracked(py_base *base, PyObject *tracker) {
    if (base && !py_set_base_tracker(base, tracker)) Py_CLEAR(base);
    return base;
}

/* set_tracker(x, tracker): tracks `x` and all that shares its base, or with None, stops. */
PY_FUNCTION(set_tracker) {
    py_handle *x = py_first_handle(args, count, 2);
    py_base *base = x ? py_own_base(x) : NULL;
    return base && py_set_base_tracker(base, args[1] == Py_None ? NULL : args[1]) ? Py_NewRef(Py_None) : NULL;
}

/* wrap(x, tracker): a tracked root over the elements of `x`. */
PY_FUNCTION(wrap) {
    py_handle *x = py_first_handle(args, count, 2);
    return x ? py_new_like(x, ax_alias(x->array), tracked(py_new_base_over(x), args[1]), true) : NULL;
}

/* wrap_batch(x, tracker, plan, parent): a tracked root that stands for each `x[i]`, and so has no bytes of its own. It
 * is dense, with its axes in the order that they have in the memory of `plan`, or if that is None, of `x[i]`. It counts
 * as sharing the memory of `parent`, unless that is None. */
PY_FUNCTION(wrap_batch) {
    py_handle *x = py_first_handle(args, count, 4);
    int axis;
    if (!x || !ax_resolve_axis(0, x->array->ndim, &axis)) return py_raise();
    PyObject *failure;
    if (py_asks_trace(x, "layout", &failure)) return failure;
    ax_window window;
    ax_array *first = ax_open_window(&window, x->array);
    ax_drop_axis(first, 0);
    const ax_array *like = py_is_array(args[2]) ? ((py_handle *)args[2])->array : first;
    ax_array *member = ax_new_like(first->ndim, first->shape, first->dtype, AX_META, 1, &like, 0);
    if (member && like != first) member->read_only = like->read_only;
    py_base *base = py_is_array(args[3]) ? py_new_base_over((py_handle *)args[3]) : py_new_base(x->base);
    return py_with_scalar_flag(py_new_handle(member, tracked(base, args[1]), true), true);
}

/* view_within(view, inner): the same view of the array that its root was wrapped around. */
PY_FUNCTION(view_within) {
    py_handle *view = py_first_handle(args, count, 2), *inner = view ? py_first_handle(args + 1, 1, 1) : NULL;
    return inner ? py_new_like(view, ax_alias(view->array), (py_base *)Py_XNewRef(py_base_for_view(inner)), false)
                 : NULL;
}

/* A handle for the root of `of`, which has been viewed, over the storage of `x`. It takes the reference to `base`. */
static PyObject *new_root(const py_base *of, const py_handle *x, py_base *base) {
    ax_array root = *of->root;
    root.storage = x->array->storage, root.device = x->array->device;
    return py_new_like((py_handle *)of->root_like, ax_alias(&root), base, true);
}

/* separate(x, whole): `x`, or its root if `whole`, on a copy of its base record. Tracking one leaves the other alone.
 */
PY_FUNCTION(separate) {
    py_handle *x = py_first_handle(args, count, 2);
    py_base *base = x ? py_new_base_over(x) : NULL;
    if (!(base = base ? tracked(base, x->base->tracker) : NULL)) return NULL;
    if (x->is_root) return py_new_like(x, ax_alias(x->array), base, true);
    if (args[1] == Py_True) return new_root(x->base, x, base);
    base->root = py_without_storage(x->base->root);
    base->root_like = Py_XNewRef(x->base->root_like);
    return py_new_like(x, base->root ? ax_alias(x->array) : NULL, base, false);
}

/* base_of(x): its base record, which lives as long as `x` or any view of its root, and can be referred to weakly. */
PY_FUNCTION(base_of) {
    py_handle *x = py_first_handle(args, count, 1);
    return x ? Py_XNewRef(py_base_for_view(x)) : NULL;
}

/* root_on(x, base): the root of a record from `base_of`, or None if that is not over the memory of `x`. */
PY_FUNCTION(root_on) {
    py_handle *x = py_first_handle(args, count, 2);
    if (!x) return NULL;
    py_base *base = Py_IS_TYPE(args[1], &py_base_type) ? (py_base *)args[1] : NULL;
    if (!base || !base->root || !base->memory || base->memory != x->base->memory) return Py_NewRef(Py_None);
    return new_root(base, x, (py_base *)Py_NewRef(base));
}

/* root_of(view): the handle that is its root, which is made again if that is gone. */
PY_FUNCTION(root_of) {
    py_handle *x = py_first_handle(args, count, 1);
    if (!x || x->is_root) return Py_XNewRef(x);
    PyObject *known = x->base->root_handle ? PyObject_CallNoArgs(x->base->root_handle) : Py_NewRef(Py_None);
    if (!known || (known != Py_None && ((py_handle *)known)->base == x->base && ((py_handle *)known)->is_root))
        return known;
    Py_SETREF(known, new_root(x->base, x, (py_base *)Py_NewRef(x->base)));
    if (known && !py_note_root(x->base, known)) Py_CLEAR(known);
    return known;
}

/* make_root(x): moves a view to an untracked base record of its own. */
PY_FUNCTION(make_root) {
    py_handle *x = py_first_handle(args, count, 1);
    py_base *base = x ? py_new_base_over(x) : NULL;
    if (!base) return NULL;
    x->is_root = true;
    Py_SETREF(x->base, base);
    return Py_NewRef(Py_None);
}

/* rejoin(x, view): `x` is a root over the elements of a view. Its own views become views of that one's root. */
PY_FUNCTION(rejoin) {
    py_handle *x = py_first_handle(args, count, 2), *view = x ? py_first_handle(args + 1, 1, 1) : NULL;
    py_base *base = view ? py_base_for_view(x) : NULL, *other = base ? py_base_for_view(view) : NULL;
    ax_array *root = other ? py_without_storage(other->root) : NULL;
    if (!root) return py_raise();
    ax_release(base->root);
    base->root = root, x->is_root = false;
    return py_set_base_tracker(base, other->tracker) ? Py_NewRef(Py_None) : NULL;
}

/* hollow(x): an untracked array on `meta` with the layout of `x`, on which an op can be checked. */
PY_FUNCTION(hollow) {
    py_handle *x = py_first_handle(args, count, 1);
    PyObject *failure = NULL;
    return x && !py_asks_trace(x, "layout", &failure) ? py_from_array(py_without_storage(x->array)) : failure;
}

#define EXCHANGE(a, b)                                                                                                 \
    do {                                                                                                               \
        __auto_type held = a;                                                                                          \
        a = b, b = held;                                                                                               \
    } while (0)

static bool make_room(py_handle *x, int ndim) {
    ax_array *a = x->array;
    if (ndim <= a->ndim) return true;
    int64_t *dims = ax_alloc_plain(2 * ndim * sizeof *dims);
    for (int i = 0; dims && i < ndim; i++)
        dims[i] = i < a->ndim ? a->shape[i] : 0, dims[ndim + i] = i < a->ndim ? a->strides[i] : 0;
    if (dims) free(x->dims), a->shape = x->dims = dims, a->strides = dims + ndim;
    return dims != NULL;
}

/* exchange(x, y): each handle takes the other's elements and base record. The descriptors stay where they are, as a
 * call that is still reading its arguments may point to one. */
PY_FUNCTION(exchange) {
    py_handle *x = py_first_handle(args, count, 2), *y = x ? py_first_handle(args + 1, 1, 1) : NULL;
    if (!y || !py_hand_over_saved(x) || !py_hand_over_saved(y)) return NULL;
    ax_array *a = x->array, *b = y->array;
    if (x->users || y->users)
        return (void)py_fail(AX_RUNTIME_ERROR, "another thread is computing with the array"), NULL;
    if (!make_room(x, b->ndim) || !make_room(y, a->ndim)) return py_raise();
    for (int i = 0; i < ax_max(a->ndim, b->ndim); i++) {
        EXCHANGE(a->shape[i], b->shape[i]);
        EXCHANGE(a->strides[i], b->strides[i]);
    }
    EXCHANGE(*a, *b);
    EXCHANGE(a->shape, b->shape);
    EXCHANGE(a->strides, b->strides);
    EXCHANGE(a->tag, b->tag);
    EXCHANGE(x->base, y->base);
    EXCHANGE(x->shape, y->shape);
    EXCHANGE(x->is_root, y->is_root);
    x->is_scalar &= !a->ndim, y->is_scalar &= !b->ndim;
    return Py_NewRef(Py_None);
}
