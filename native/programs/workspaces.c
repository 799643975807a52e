#include "programs/workspaces.h"

#include <string.h>

#include "programs/calls.h"
#include "programs/routines.h"

enum { NANOSECONDS_PER_PAUSE = 100000, NANOSECONDS_PER_CALL = 200 };

/* Stands for all memory, in the views that the code passes to the core. Its own reference is never released. */
static ax_storage anywhere = {.references = 1, .bytes = (char *)&anywhere};

static ax_array at_address_zero(void) { return (ax_array){.storage = &anywhere, .offset = -(intptr_t)&anywhere}; }

static int64_t failure(void) {
    return *ax_interruption() || ax_last_error()->kind == AX_MEMORY_ERROR ? AX_OUTCOME_INTERRUPTED : AX_OUTCOME_GAVE_UP;
}

/* Takes a dense array, or NULL. */
static void fill(ax_cell *cell, ax_array *x) {
    ax_release(cell->owner);
    *cell = x ? (ax_cell){ax_data(x), x->size * ax_itemsize(x->dtype), x} : (ax_cell){0};
}

void ax_empty_cells(ax_workspace *space) {
    for (int64_t i = 0; i < space->cell_count; i++) fill(space->cells + i, NULL);
}

int64_t ax_spend(ax_workspace *space, int64_t nanoseconds) {
    if ((space->nanoseconds += nanoseconds) < NANOSECONDS_PER_PAUSE)
        return *ax_interruption() ? ax_pause() : AX_OUTCOME_DONE;
    space->nanoseconds = 0;
    return ax_pause();
}

/* A cell that grows takes half as much again, as lengths often rise with a counter. */
int64_t ax_fit_cell(ax_cell *cell, int64_t dtype, int64_t ndim, const int64_t *shape) {
    if (!ax_check_shape(ndim, shape, dtype)) return AX_OUTCOME_GAVE_UP;
    int64_t bytes = ax_itemsize(dtype);
    for (int64_t i = 0; i < ndim; i++) bytes *= shape[i];
    if (bytes <= cell->bytes) return AX_OUTCOME_DONE;
    bytes = ax_max(bytes, cell->bytes + cell->bytes / 2);
    fill(cell, NULL);
    fill(cell, ax_new(1, &bytes, AX_U8, 0));
    return cell->owner ? AX_OUTCOME_DONE : AX_OUTCOME_INTERRUPTED;
}

static int64_t length_of(const int64_t *site) { return site[1 + *site]; }

static const int64_t *completed(const int64_t *site, const int64_t *values, int64_t *words) {
    memcpy(words, site + 2 + *site, length_of(site) * sizeof *words);
    for (int64_t i = 0; i < *site; i++) words[site[1 + i]] = values[i];
    return words;
}

/* The code trusts the dtype and the lengths that it was written for. */
static bool is_expected(const ax_array *y, const int64_t *words) {
    bool is_same = y->dtype == words[0] && y->ndim == words[1];
    for (int i = 0; is_same && i < y->ndim; i++) is_same = words[2 + i] < 0 || words[2 + i] == y->shape[i];
    return is_same || ax_fail(AX_VALUE_ERROR, "a row's result is not as it was planned");
}

/* Takes a result. */
static bool keep(ax_cell *cell, ax_array *made, const int64_t *words, int64_t *values) {
    AX_LOCAL ax_array *y = made;
    if (!is_expected(y, words + 1)) return false;
    if (*words && (y->storage == &anywhere || !ax_is_row_major(y))) {
        AX_LOCAL ax_array *strided = ax_take(&y);
        if (!(y = ax_copy(strided, strided->dtype, true))) return false;
    }
    values[0] = y->storage != &anywhere, values[1] = (intptr_t)ax_data(y);
    for (int i = 0; i < y->ndim; i++) values[2 + i] = y->shape[i], values[2 + y->ndim + i] = y->strides[i];
    if (values[0]) fill(cell, ax_take(&y));
    return true;
}

int64_t ax_call_at(ax_workspace *space, const int64_t *site, int64_t *values) {
    int64_t words[length_of(site)], nanoseconds = NANOSECONDS_PER_CALL;
    const int64_t count = *completed(site, values, words), *places = words + 1, *code = places + count;
    for (int64_t i = 0; i < count; i++) fill(space->cells + places[i], NULL);
    ax_array origin = at_address_zero();
    ax_results results = ax_call_row(&code, &(ax_array *){&origin}, NULL);
    if (results.count < 0) return failure();
    bool is_done = results.count == count || ax_fail(AX_VALUE_ERROR, "a row's results are not as they were planned");
    for (int i = 0; i < results.count; i++) {
        nanoseconds += results.items[i]->size;
        if (!is_done)
            ax_release(results.items[i]);
        else if ((is_done = keep(space->cells + places[i], results.items[i], code, values)))
            values += 2 + 2 * code[2], code += 3 + code[2];
    }
    return is_done ? ax_spend(space, nanoseconds) : failure();
}

/* Returns an array that may become the result, as it wastes little and no other result has its memory. */
static const ax_array *spare_at(const ax_workspace *space, const ax_array *view) {
    const int64_t bytes = view->size * ax_itemsize(view->dtype);
    for (const ax_cell *cell = space->cells; bytes && cell < space->cells + space->cell_count; cell++)
        if (cell->data == ax_data(view) && cell->bytes - bytes <= bytes / 2 && cell->owner->storage->references == 1)
            return ax_is_row_major(view) && !cell->owner->read_only ? cell->owner : NULL;
    return NULL;
}

int64_t ax_give_at(ax_workspace *space, const int64_t *site, const int64_t *values) {
    int64_t words[length_of(site)];
    const int64_t *code = completed(site, values, words) + 1;
    ax_array origin = at_address_zero(), view = ax_read_view(&code, &(ax_array *){&origin});
    const ax_array *spare = spare_at(space, &view);
    if (spare) view.storage = spare->storage, view.offset = spare->offset;
    space->results[*words] = spare ? ax_view(&view, view.ndim, view.shape, NULL, 0) : ax_copy(&view, view.dtype, true);
    return space->results[*words] ? AX_OUTCOME_DONE : AX_OUTCOME_INTERRUPTED;
}
