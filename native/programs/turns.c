/* What a turn costs is known only by running it. So each run is timed, and the next goes by that. One that was expected
 * to be short starts on this thread, and takes the rest to the pool if it proves long. */
#include "programs/turns.h"

#include <math.h>
#include <string.h>

#include "machine/routine.h"
#include "runtime/clock.h"
#include "runtime/threads.h"

enum { NANOSECONDS_PER_THREAD = 2000, NANOSECONDS_PER_CHUNK = 8000, MOST_CHUNKS_PER_THREAD = 64, LONG_WORK = 100000 };

typedef struct {
    const ax_parallel_loop *loop;
    const ax_turns *turns;
    int64_t count, turns_per_item;
    int64_t first;          /* the item from which the pool counts */
    const ax_error *caller; /* tells its thread from the others */
    atomic_int_fast64_t outcome;
    ax_error error;
    /* Only the caller touches these, which are far from what all the threads read. */
    int64_t timed_items, nanoseconds;
} job;

static int64_t counter_of(const job *j, int64_t item) {
    uint64_t turn = (uint64_t)item * j->turns_per_item;
    return turn < (uint64_t)j->count ? (int64_t)(j->turns->start + turn * j->loop->step) : j->turns->stop;
}

static int64_t run_items(const job *j, int64_t begin, int64_t end) {
    const ax_parallel_loop *loop = j->loop;
    ax_cell cells[loop->cells + 1];
    memset(cells, 0, sizeof cells);
    ax_workspace space = {.given = j->turns->given, .cells = cells, .cell_count = loop->cells};
    int64_t outcome = AX_OUTCOME_DONE;
    for (int64_t next; begin < end && outcome == AX_OUTCOME_DONE; begin = next) {
        next = loop->fold_bytes ? begin + 1 : end;
        if (loop->fold_bytes) space.folds = j->turns->folds + begin * loop->fold_bytes;
        if (!ax_call_routine((const ax_routine *)(intptr_t)loop->routine, (intptr_t)&space, counter_of(j, begin),
                             counter_of(j, next), &outcome))
            outcome = AX_OUTCOME_INTERRUPTED;
    }
    ax_empty_cells(&space);
    return outcome;
}

/* A failure passes for an interruption until all have stopped, as another chunk may hold a turn that never ends. */
static bool run_chunk(void *context, int64_t begin, int64_t end) {
    job *j = context;
    const bool is_timed = ax_last_error() == j->caller;
    const int64_t start = is_timed ? ax_nanoseconds() : 0, outcome = run_items(j, j->first + begin, j->first + end);
    if (is_timed) j->nanoseconds += ax_nanoseconds() - start, j->timed_items += end - begin;
    if (outcome != AX_OUTCOME_DONE && !atomic_exchange(ax_interruption(), true))
        j->error = *ax_last_error(), j->outcome = outcome;
    return outcome == AX_OUTCOME_DONE;
}

static int64_t run_on_pool(job *j, int64_t items, double nanoseconds) {
    const int64_t most = ax_min(ax_free_threads(), items);
    const int threads = nanoseconds < most * NANOSECONDS_PER_THREAD ? nanoseconds / NANOSECONDS_PER_THREAD : most;
    const double wanted = nanoseconds / threads / NANOSECONDS_PER_CHUNK;
    const int64_t chunks = threads * (wanted < MOST_CHUNKS_PER_THREAD ? 1 + (int)wanted : MOST_CHUNKS_PER_THREAD);
    if (nanoseconds > LONG_WORK) ax_announce_work(INFINITY);
    if (ax_parallel_in_chunks(threads, items, (items - 1) / chunks + 1, run_chunk, j)) return AX_OUTCOME_DONE;
    if (j->outcome == AX_OUTCOME_DONE) return AX_OUTCOME_INTERRUPTED;
    *ax_last_error() = j->error, *ax_interruption() = false;
    return j->outcome;
}

/* Waking the pool takes longer than a short run. But when those keep coming, it is worth doing once. */
static bool is_worth_pool(double nanoseconds) {
    static _Thread_local int64_t forgone, asked_at;
    if (nanoseconds < 2 * NANOSECONDS_PER_THREAD) return false;
    if (ax_is_pool_awake()) return true;
    const int64_t now = ax_nanoseconds();
    forgone = (now - asked_at < LONG_WORK ? forgone : 0) + (nanoseconds < LONG_WORK ? nanoseconds : LONG_WORK);
    asked_at = now;
    return forgone >= LONG_WORK;
}

/* It saturates, as no loop gets that far. */
static int64_t count_of(int64_t start, int64_t stop, int64_t step) {
    if (step > 0 ? start >= stop : start <= stop) return 0;
    const uint64_t span = step > 0 ? (uint64_t)stop - start : (uint64_t)start - stop;
    const uint64_t count = step == 1 ? span : (span - 1) / (step > 0 ? (uint64_t)step : -(uint64_t)step) + 1;
    return count < INT64_MAX / 4 ? (int64_t)count : INT64_MAX / 4;
}

int64_t ax_run_turns(ax_workspace *space, ax_parallel_loop *loop, ax_turns *turns) {
    job j; /* whose error need not be cleared */
    j.loop = loop, j.turns = turns, j.caller = ax_last_error();
    j.count = count_of(turns->start, turns->stop, loop->step);
    j.turns_per_item = loop->fold_bytes ? ax_max(loop->least_turns, ax_ceil_div(j.count, AX_MOST_TOTALS)) : 1;
    j.first = j.timed_items = j.nanoseconds = 0;
    atomic_init(&j.outcome, AX_OUTCOME_DONE);
    const int64_t items = turns->chunks = loop->fold_bytes ? ax_ceil_div(j.count, j.turns_per_item) : j.count;
    if (j.count <= loop->short_turns) {
        const int64_t outcome = run_items(&j, 0, items);
        return outcome == AX_OUTCOME_DONE ? ax_spend(space, NANOSECONDS_PER_THREAD) : outcome;
    }

    const bool has_help = ax_free_threads() > 1;
    double each = atomic_load_explicit(&loop->picoseconds, memory_order_relaxed) * 1e-3 * j.count / items;
    int64_t outcome = AX_OUTCOME_DONE;
    for (int64_t start = 0; j.first < items && outcome == AX_OUTCOME_DONE;) {
        const int64_t left = items - j.first;
        if (has_help && left > 1 && is_worth_pool(each * left)) {
            outcome = run_on_pool(&j, left, each * left);
            break;
        }
        const int64_t some = has_help && !j.first ? ax_ceil_div(left, 4) : left;
        start = start ? start : ax_nanoseconds();
        outcome = run_items(&j, j.first, j.first + some);
        j.timed_items = j.first += some, j.nanoseconds = ax_nanoseconds() - start;
        each = (double)j.nanoseconds / j.timed_items;
    }
    if (outcome != AX_OUTCOME_DONE) return outcome;
    if (j.timed_items) each = (double)j.nanoseconds / j.timed_items;
    atomic_store_explicit(&loop->picoseconds, each * 1e3 * items / j.count, memory_order_relaxed);
    return ax_spend(space, each * items);
}
