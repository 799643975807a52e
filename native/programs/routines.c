/* The words are a `header`, and the slots of the arrays that the routine reads and writes. It is given a table of their
 * addresses and a range of chunks, each of some members of a batch, and returns an `ax_outcome`. */
#include "programs/routines.h"

#include <math.h>

#include "machine/routine.h"
#include "runtime/threads.h"

typedef struct {
    int64_t routine, chunks, cost, count;
} header;

typedef struct {
    const ax_routine *routine;
    char **addresses;
    atomic_bool gave_up;
} calling;

static bool run_chunks(void *context, int64_t begin, int64_t end) {
    calling *c = context;
    int64_t outcome;
    if (!ax_call_routine(c->routine, (intptr_t)c->addresses, begin, end, &outcome)) return false;
    if (outcome == AX_OUTCOME_GAVE_UP) c->gave_up = true;
    return outcome == AX_OUTCOME_DONE;
}

ax_outcome ax_run_routine(const int64_t *code, ax_array *const *slots) {
    const header *h = (const header *)code;
    char *addresses[h->count + 1];
    for (int64_t i = 0; i < h->count; i++) addresses[i] = ax_data(slots[((const int64_t *)(h + 1))[i]]);
    calling c = {(const ax_routine *)(intptr_t)h->routine, addresses, false};
    if (ax_parallel_interruptibly(h->chunks, h->cost, run_chunks, &c)) return AX_OUTCOME_DONE;
    return c.gave_up && !*ax_interruption() ? AX_OUTCOME_GAVE_UP : AX_OUTCOME_INTERRUPTED;
}

int64_t ax_pause(void) {
    ax_announce_work(INFINITY);
    return ax_carry_on() ? AX_OUTCOME_DONE : AX_OUTCOME_INTERRUPTED;
}
