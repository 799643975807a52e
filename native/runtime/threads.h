/* The one thread pool. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "runtime/interrupt.h"

/* Does the items from `begin` up to `end`. Returns false after recording an error. */
typedef bool (*ax_task)(void *context, int64_t begin, int64_t end);

/* A cost is the number of bytes that could be streamed through the cache in the same time. */
enum {
    AX_COST_PER_FLOP = 1, /* of vector code */
    AX_COST_SCALAR = 32,  /* one step of a loop that is not vectorised */
    AX_COST_LIBM = 256,   /* one call of a scalar maths function */
    AX_WORTH_THREADS = 256 << 10,
};

/* Runs `task` over `count` items, on the pool if they are worth it and it is free, else on this thread. How
 * the items are grouped into calls varies, so results must not depend on it. Returns false, with a failed
 * task's error in this thread's record, if any failed. */
bool ax_parallel(int64_t count, double cost_each, ax_task task, void *context);

/* The same, but it also fails if the call is interrupted, and may then have left items undone. See interrupt.h. */
bool ax_parallel_interruptibly(int64_t count, double cost_each, ax_task task, void *context);

/* As `ax_parallel`, with one call for each thread, for a task that has a large cost for each call. */
bool ax_parallel_in_shares(int64_t count, double cost_each, ax_task task, void *context);

/* As `ax_parallel_interruptibly`, for work whose cost the caller has judged: on so many threads, `chunk` items a call.
 */
bool ax_parallel_in_chunks(int threads, int64_t count, int64_t chunk, ax_task task, void *context);

/* The same, with each thread's chunks always in ascending order, for a task that fetches beyond its own. */
bool ax_parallel_streams(int threads, int64_t count, int64_t chunk, ax_task task, void *context);

/* Lets the host run other threads if the work about to be done on this one is long. */
void ax_announce_work(double cost);

/* Whether some worker would join a job without being woken. */
bool ax_is_pool_awake(void);

/* How many threads an `ax_parallel` from here could use: 1 inside a task that is on the pool. */
int ax_free_threads(void);
