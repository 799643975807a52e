#include "programs/procedures.h"

#include <stdlib.h>
#include <string.h>

#include "machine/routine.h"
#include "runtime/clock.h"
#include "runtime/hashes.h"
#include "runtime/interrupt.h"

/* A shorter run, or one that takes less for each byte of its results, is as quick as keeping those. */
enum { LEAST_NANOSECONDS = 2000000, LEAST_NANOSECONDS_PER_BYTE = 2 };

typedef struct ax_trial {
    uint64_t hash; /* of the operands */
    int64_t count;
    ax_array *results[]; /* the written operands, and then the yields */
} trial;

typedef struct {
    const ax_procedure_header *h;
    const ax_array *operands;
    const struct {
        int64_t place, undoing;
    } *written;
    ax_array **yields;
    ax_undo *journal;
} run;

static int64_t enter(const run *r) {
    char *addresses[r->h->operands + 1];
    for (int64_t i = 0; i < r->h->operands; i++) addresses[i] = ax_data(r->operands + i);
    ax_cell cells[r->h->cells + 1];
    memset(cells, 0, sizeof cells);
    ax_workspace space = {.given = addresses, .cells = cells, .cell_count = r->h->cells, .results = r->yields};
    if (r->journal) space.journal = r->journal->end;
    int64_t outcome;
    if (!ax_call_routine((const ax_routine *)(intptr_t)r->h->routine, (intptr_t)&space, 0, 0, &outcome))
        outcome = AX_OUTCOME_INTERRUPTED;
    if (r->journal) r->journal->end = space.journal;
    ax_empty_cells(&space);
    return outcome;
}

static void forget(trial *t) {
    for (int64_t i = 0; t && i < t->count; i++) ax_release(t->results[i]);
    free(t);
}

void ax_empty_memo(ax_memo *memo) { forget(atomic_exchange(memo, NULL)); }

static const ax_array *result_of(const run *r, int64_t place) {
    return place < r->h->written ? r->operands + r->written[place].place : r->yields[place - r->h->written];
}

/* Returns NULL if that is not worth it, or there is no memory for it. */
static trial *remembered(const run *r, uint64_t hash, int64_t nanoseconds) {
    int64_t count = r->h->written + r->h->yields, bytes = 0;
    for (int64_t i = 0; i < count; i++) bytes += result_of(r, i)->size * ax_itemsize(result_of(r, i)->dtype);
    if (nanoseconds < ax_max(LEAST_NANOSECONDS, bytes * LEAST_NANOSECONDS_PER_BYTE)) return NULL;
    trial *t = ax_alloc_plain(sizeof *t + count * sizeof *t->results);
    if (!t) return NULL;
    for (t->hash = hash, t->count = 0; t->count < count; t->count++) {
        const ax_array *y = result_of(r, t->count);
        if (!(t->results[t->count] = ax_copy(y, y->dtype, true))) return forget(t), NULL;
    }
    return t;
}

static int64_t recall(const run *r, const trial *t) {
    for (int64_t i = 0; i < r->h->yields; i++) {
        const ax_array *y = t->results[r->h->written + i];
        if (!(r->yields[i] = ax_copy(y, y->dtype, true))) return AX_OUTCOME_INTERRUPTED;
    }
    for (int64_t i = 0; i < r->h->written; i++) ax_copy_into(result_of(r, i), t->results[i]);
    return AX_OUTCOME_DONE;
}

static int64_t run_with_memo(const run *r, ax_memo *memo) {
    uint64_t hash = 0;
    for (int64_t i = 0; i < r->h->operands; i++) hash = hash * 0x9e3779b97f4a7c15u + ax_hash_of_span(r->operands + i);
    trial *t = atomic_exchange(memo, NULL);
    if (t && t->hash != hash) forget(t), t = NULL;
    const int64_t start = ax_nanoseconds(), outcome = t ? recall(r, t) : enter(r);
    if (r->h->is_trial && outcome == AX_OUTCOME_DONE && !*ax_interruption())
        t = atomic_exchange(memo, t ? t : remembered(r, hash, ax_nanoseconds() - start));
    forget(t);
    return outcome;
}

static bool is_journaled(const run *r, const char *address) {
    for (int64_t i = 0; i < r->h->written; i++) {
        const ax_array *x = result_of(r, i);
        if ((uintptr_t)address - (uintptr_t)ax_data(x) < (uint64_t)x->size * ax_itemsize(x->dtype))
            return r->written[i].undoing == AX_UNDO_BY_JOURNAL;
    }
    return false;
}

/* The memory of the other operands may be freed before the program ends. */
static int64_t run_with_journal(run *r, ax_undo **undo) {
    if (!ax_open_journal(&r->journal, r->h->entries)) return AX_OUTCOME_INTERRUPTED;
    const int64_t outcome = enter(r);
    ax_entry *end = r->journal->entries;
    for (const ax_entry *entry = end; entry < r->journal->end; entry++)
        if (is_journaled(r, entry->address)) *end++ = *entry;
    if ((r->journal->end = end) > r->journal->entries)
        r->journal->earlier = *undo, *undo = r->journal;
    else
        ax_close_undo(r->journal, false);
    return outcome;
}

int64_t ax_run_procedure(const int64_t *code, ax_array **slots, ax_undo **undo) {
    const ax_procedure_header *h = (const ax_procedure_header *)code;
    ax_array operands[h->operands + 1], *yields[h->yields + 1];
    memset(yields, 0, sizeof yields);
    code = (const int64_t *)(h + 1);
    for (int64_t i = 0; i < h->operands; i++) operands[i] = ax_read_view(&code, slots);
    run r = {h, operands, (const void *)code, yields, NULL};
    bool must_finish = false;
    for (int64_t i = 0; i < h->written; i++) {
        must_finish |= r.written[i].undoing == AX_UNDO_IMPOSSIBLE;
        if (r.written[i].undoing == AX_UNDO_BY_COPY && !ax_keep_copy(undo, result_of(&r, i)))
            return AX_OUTCOME_INTERRUPTED;
    }
    if (must_finish) ax_hold_interruption(true);
    ax_memo *memo = (ax_memo *)(intptr_t)h->memo;
    const int64_t outcome = h->entries             ? run_with_journal(&r, undo)
                            : h->is_trial || *memo ? run_with_memo(&r, memo)
                                                   : enter(&r);
    if (must_finish) ax_hold_interruption(false);
    for (int64_t i = 0; i < h->yields; i++) slots[code[2 * h->written + i]] = yields[i];
    return outcome;
}
