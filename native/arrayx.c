/* The entry points: the mirror of the op table. Each is generated from its row, and checks that its arrays share a
 * device and that its arguments are given before it calls its family. Here is what they and the rows' calls use. */
#include "arrayx.h"

#include <math.h>
#include <string.h>

#include "layers/operands.h"
#include "ops/ops.h"
#include "runtime/kept.h"

/* Any of them may be NULL. */
static inline bool together(int count, const ax_array *const *arrays) {
    const ax_array *first = NULL;
    for (int i = 0; i < count; i++) {
        first = first ? first : arrays[i];
        if (arrays[i] && arrays[i]->device != first->device)
            return ax_fail(AX_VALUE_ERROR, "the arrays are on different devices (numbers %d and %d)", first->device,
                           arrays[i]->device);
    }
    return true;
}

#define TOGETHER(...) together(AX_LIST(const ax_array *, __VA_ARGS__))

static bool all_with(const ax_array *x, const ax_arrays *list) {
    for (int64_t i = 0; i < list->count; i++)
        if (!TOGETHER(x ? x : ax_at(list, 0), ax_at(list, i))) return false;
    return true;
}

/* For a parameter whose type admits None although its row does not. */
#define GIVEN(parameter) ((parameter) || ax_fail(AX_TYPE_ERROR, #parameter " must not be None"))

static inline ax_array *same_array(ax_array *x) { return x; }
static inline ax_array *only(ax_results results) { return results.count < 0 ? NULL : results.items[0]; }
static inline ax_results same_results(ax_results results) { return results; }
static inline ax_results written(bool done) { return (ax_results){.count = done ? 0 : -1}; }

/* Of a call that has written to its targets, any of which may be NULL. */
static inline ax_results noted(ax_results results, int count, const ax_array *const *targets) {
    for (int i = 0; i < count; i++) ax_note_write(targets[i]);
    return results;
}

#define NOTED(results, ...) noted(results, AX_LIST(const ax_array *, __VA_ARGS__))
#define AS_ARRAY(call) _Generic(call, ax_results: only, default: same_array)(call)
#define AS_RESULTS(call) _Generic(call, bool: written, default: same_results)(call)

static const ax_operand zero = {.scalar.kind = AX_INTEGER};

static ax_dtype given_or(const ax_dtype *dtype, ax_kind kind) { return dtype ? *dtype : ax_default_dtype(kind); }

static ax_kind widest(const ax_scalar *a, const ax_scalar *b, ax_kind least) {
    return ax_max(a->kind, ax_max(b->kind, least));
}

static ax_array *arange(const ax_scalar *start, const ax_scalar *stop, const ax_scalar *step, const ax_dtype *dtype,
                        int device) {
    ax_scalar first = stop ? *start : ax_integer_scalar(0), end = stop ? *stop : *start;
    ax_kind kind = widest(&first, &end, ax_max(step->kind, AX_INTEGER));
    return ax_arange(first, end, *step, kind, given_or(dtype, kind), device);
}

static ax_scalar item(const ax_array *x) {
    if (x->size != 1)
        ax_set_error(AX_VALUE_ERROR, "an array of shape %s is not a single value; index or reduce it first",
                     AX_SHAPE(x));
    return x->size == 1 && ax_require_data(x) ? ax_load_scalar(ax_data(x), x->dtype) : (ax_scalar){.failed = true};
}

#include "generated/entries.h"

ax_array *ax_read(const ax_array *x, const ax_key *key) {
    const char *found = ax_element_at(x, key);
    ax_array *result = found ? ax_new(0, NULL, x->dtype, x->device) : ax_subview(x, key);
    if (found && result) memcpy(ax_data(result), found, ax_itemsize(x->dtype));
    return result;
}

ax_results ax_write(const ax_array *x, const ax_key *key, const ax_operand *value) {
    const ax_array *given = value->array;
    bool is_alike = given && !given->ndim && given->dtype == x->dtype && given->device == x->device && !x->read_only;
    char *found = is_alike ? ax_element_at(x, key) : NULL;
    if (found) return memmove(found, ax_data(given), ax_itemsize(x->dtype)), NOTED(written(true), x);
    AX_LOCAL ax_array *view = ax_subview(x, key);
    return view ? arrayx_assign(view, value) : AX_FAILED;
}

ax_results ax_combine_at(const ax_array *x, const ax_arrays *indices, int64_t axis, const ax_operand *value,
                         const char *op) {
    bool is_usable = ax_require_data(x) && (!value->array || ax_require_data(value->array));
    for (int64_t k = 0; is_usable && k < indices->count; k++) is_usable = ax_require_data(ax_at(indices, k));
    return NOTED(written(is_usable && ax_place(x, indices, axis, value, op)), x);
}

ax_results ax_compute_into(const ax_array *x, const char *op, int64_t count, const ax_operand *x1,
                           const ax_operand *x2) {
    bool is_usable =
        ax_require_data(x) && (!x1->array || ax_require_data(x1->array)) && (!x2->array || ax_require_data(x2->array));
    return NOTED(written(is_usable && ax_map_into(x, op, count == 1 ? 1 : 2, (const ax_operand *[]){x1, x2})), x);
}
