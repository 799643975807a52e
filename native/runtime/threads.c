#include "runtime/threads.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "arrayx.h"
#include "runtime/clock.h"
#include "runtime/foresight.h"
#include "runtime/error.h"
#include "runtime/host.h"
#include "runtime/integers.h"
#include "runtime/memory.h"

enum {
    CHUNK_COST = 128 << 10,
    LONG_WORK = 2 << 20,
    STEP_COST = 128 << 20, /* between two chances to stop */
    CHUNKS_PER_SHARE = 16,
    SPIN_NANOSECONDS = 200000, /* covers the Python code between two ops */
    SPINS_PER_YIELD = 256,
    STACK_BYTES = 8 << 20, /* some C libraries default to less than the tile buffers and LAPACK need */
};

/* Each thread starts on its own share, so that it meets the same part of an array in op after op and finds
 * it in its cache. It then helps with the others' shares, so a late or descheduled worker costs nothing. Every other
 * job takes its chunks in reverse, and so starts with those that the last job left in the cache. */
typedef struct {
    _Alignas(AX_ALIGNMENT) atomic_int_fast64_t next;
    int64_t start, end;
} share;

static struct {
    atomic_bool taken; /* one job at a time; its owner alone writes the fields down to `workers` */
    ax_task task;
    void *context;
    atomic_bool *interruption;
    int64_t chunk;
    bool backwards;
    int threads;
    atomic_int workers; /* started so far */
    atomic_bool is_starting, failed;
    ax_error error;
    /* Odd while a job is open. A worker counts itself in `inside` and then checks that the job is still open;
     * the owner closes the job and then waits for `inside` to empty. */
    _Alignas(AX_ALIGNMENT) atomic_uint epoch;
    _Alignas(AX_ALIGNMENT) atomic_int inside;
    atomic_int sleepers;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    share shares[AX_MAX_THREADS];
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};

static atomic_int thread_count = 1;

void ax_set_thread_count(int count) { thread_count = ax_max(1, ax_min(count, AX_MAX_THREADS)); }

int ax_thread_count(void) { return thread_count; }

int ax_free_threads(void) { return pool.taken ? 1 : thread_count; }

bool ax_is_pool_awake(void) { return pool.sleepers < pool.workers; }

/* A forked child has no workers, and may have inherited a job or the lock from a thread that it lacks. */
static void reset_in_child(void) {
    pool.taken = false;
    pool.workers = 0;
    pool.inside = 0;
    pool.sleepers = 0;
    pool.epoch = 0;
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.wake, NULL);
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, reset_in_child); }

static void relax(unsigned spins) {
    if (spins % SPINS_PER_YIELD == 0) sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void work_through_shares(int own) {
    for (int turn = 0; turn < pool.threads; turn++) {
        share *part = &pool.shares[(own + turn) % pool.threads];
        while (!atomic_load_explicit(&pool.failed, memory_order_relaxed)) {
            int64_t begin = atomic_fetch_add_explicit(&part->next, pool.chunk, memory_order_relaxed);
            if (begin >= part->end) break;
            int64_t end = ax_min(begin + pool.chunk, part->end), mirror = part->start + part->end;
            bool done = pool.backwards ? pool.task(pool.context, mirror - end, mirror - begin)
                                       : pool.task(pool.context, begin, end);
            if (!done && !atomic_exchange(&pool.failed, true)) pool.error = *ax_last_error();
        }
    }
}

static unsigned await_change(unsigned seen, int own, ax_fetching *fetching) {
    bool spin = own < thread_count;
    while (spin && pool.epoch == seen && ax_fetch_ahead(fetching, own, thread_count)) continue;
    int64_t deadline = ax_nanoseconds() + SPIN_NANOSECONDS;
    for (unsigned spins = 1; spin && pool.epoch == seen; spins++) {
        relax(spins);
        if (spins % SPINS_PER_YIELD == 0) spin = ax_nanoseconds() < deadline;
    }
    if (pool.epoch == seen) {
        pthread_mutex_lock(&pool.lock);
        pool.sleepers++;
        while (pool.epoch == seen) pthread_cond_wait(&pool.wake, &pool.lock);
        pool.sleepers--;
        pthread_mutex_unlock(&pool.lock);
    }
    return pool.epoch;
}

static void *serve(void *argument) {
    int own = (int)(intptr_t)argument;
    ax_follow_interruption(NULL);
    pool.is_starting = false;
    ax_fetching fetching = {0};
    for (unsigned seen = 0;;) {
        seen = await_change(seen, own, &fetching);
        if (seen % 2 == 0 || !ax_reserve_room()) continue;
        pool.inside++;
        if (pool.epoch == seen && own < pool.threads) {
            ax_follow_interruption(pool.interruption);
            work_through_shares(own);
        }
        pool.inside--;
    }
    return NULL;
}

/* Workers block signals, which belong to the host's threads. If one cannot start, the others take its share.
 * The C library aborts if it cannot allocate a thread's local data, so each takes that while there is known to be room.
 */
static void start_workers(int wanted) {
    sigset_t all, previous;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    for (pthread_t thread; pool.workers < wanted; pool.workers++) {
        pool.is_starting = true;
        if (!ax_can_map(STACK_BYTES + 2 * (int64_t)AX_ROOM_BYTES * (pool.workers + 1)) ||
            pthread_create(&thread, &attributes, serve, (void *)(intptr_t)(pool.workers + 1)))
            break;
        pthread_detach(thread);
        while (pool.is_starting) sched_yield();
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
}

/* A task that is given its items some at a time. */
typedef struct {
    int64_t step;
    ax_task task;
    void *context;
} stepping;

static bool run_steps(void *context, int64_t begin, int64_t end) {
    const stepping *s = context;
    for (; begin < end; begin += s->step)
        if (!ax_carry_on() || !s->task(s->context, begin, begin + ax_min(s->step, end - begin))) return false;
    return true;
}

/* A worker's last chunk can be a whole factorization, so a long wait sleeps. */
static void await_workers(bool is_interruptible) {
    enum { PATIENT_SPINS = 1 << 16 };
    for (unsigned spins = 1; pool.inside && spins < PATIENT_SPINS; spins++) relax(spins);
    while (pool.inside) {
        if (is_interruptible) ax_announce_work(LONG_WORK), ax_carry_on();
        nanosleep(&(struct timespec){0, 50000}, NULL);
    }
}

static bool run_on_pool(int threads, int64_t count, int64_t chunk, bool may_turn, ax_task task, void *context) {
    if (pool.workers < threads - 1) start_workers(threads - 1);
    pool.task = task;
    pool.context = context;
    pool.interruption = ax_interruption();
    pool.chunk = chunk;
    pool.threads = threads;
    pool.backwards = may_turn && !pool.backwards;
    atomic_store_explicit(&pool.failed, false, memory_order_relaxed);
    for (int64_t i = 0, begin = 0; i < threads; i++) {
        atomic_store_explicit(&pool.shares[i].next, begin, memory_order_relaxed);
        pool.shares[i].start = begin;
        pool.shares[i].end = begin += count / threads + (i < count % threads);
    }
    pool.epoch++;
    if (pool.sleepers) {
        pthread_mutex_lock(&pool.lock);
        pthread_cond_broadcast(&pool.wake);
        pthread_mutex_unlock(&pool.lock);
    }
    work_through_shares(0);
    pool.epoch += pool.epoch % 2; /* a signal's handler may have forked, which closed the job */
    await_workers(task == run_steps);
    bool failed = pool.failed;
    if (failed) *ax_last_error() = pool.error;
    pool.taken = false;
    return !failed;
}

void ax_announce_work(double cost) {
    if (cost >= LONG_WORK && ax_host.before_long_work) ax_host.before_long_work();
}

bool ax_parallel(int64_t count, double cost_each, ax_task task, void *context) {
    if (count <= 0) return true;
    double cost = count * cost_each;
    if (cost < AX_WORTH_THREADS) return task(context, 0, count);
    ax_announce_work(cost);
    int threads = ax_min(thread_count, count);
    if (threads > cost / CHUNK_COST) threads = (int)(cost / CHUNK_COST);
    if (threads < 2 || pool.taken || atomic_exchange(&pool.taken, true)) return task(context, 0, count);
    int64_t chunk = ax_max((int64_t)(CHUNK_COST / cost_each), ax_ceil_div(count, threads * CHUNKS_PER_SHARE));
    return run_on_pool(threads, count, chunk, true, task, context);
}

bool ax_parallel_interruptibly(int64_t count, double cost_each, ax_task task, void *context) {
    if (count * cost_each < LONG_WORK) return ax_parallel(count, cost_each, task, context);
    return ax_parallel(count, cost_each, run_steps, &(stepping){1 + STEP_COST / cost_each, task, context});
}

static bool in_chunks(int threads, int64_t count, int64_t chunk, bool may_turn, ax_task task, void *context) {
    stepping s = {chunk, task, context};
    if (threads < 2 || pool.taken || atomic_exchange(&pool.taken, true)) return run_steps(&s, 0, count);
    return run_on_pool(threads, count, chunk, may_turn, run_steps, &s);
}

bool ax_parallel_in_chunks(int threads, int64_t count, int64_t chunk, ax_task task, void *context) {
    return in_chunks(threads, count, chunk, true, task, context);
}

bool ax_parallel_streams(int threads, int64_t count, int64_t chunk, ax_task task, void *context) {
    return in_chunks(threads, count, chunk, false, task, context);
}

typedef struct {
    int64_t count, shares;
    ax_task task;
    void *context;
} sharing;

static bool run_shares(void *context, int64_t begin, int64_t end) {
    const sharing *s = context;
    return s->task(s->context, s->count * begin / s->shares, s->count * end / s->shares);
}

bool ax_parallel_in_shares(int64_t count, double cost_each, ax_task task, void *context) {
    int64_t shares = ax_min(ax_free_threads(), count);
    return !count ||
           ax_parallel(shares, cost_each * count / shares, run_shares, &(sharing){count, shares, task, context});
}
