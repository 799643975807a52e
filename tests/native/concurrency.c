/* Several threads at once use the pool, both caches, the gate to BLAS, and storage that they share. */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "check.h"
#include "runtime/blas_gate.h"
#include "runtime/host.h"

enum { THREADS = 6, ROUNDS = 60, LENGTH = 40000 };

/* Each thread leaves a view here and takes another's, so the last reference can be dropped on any of them. */
static _Atomic(ax_array *) passed;
static atomic_int imports, releases;
static _Thread_local bool is_stopping;

static void release_import(void *memory) { free(memory), releases++; }

static bool wants_to_stop(void) { return is_stopping; }

static ax_array *new_ones(int round) {
    if (round % 3) return made(arrayx_ones(&(ax_ints){1, {LENGTH + round * 1000}}, NULL, 0));
    void *memory = malloc(LENGTH * sizeof(double));
    ax_array *x = made(ax_wrap(memory, 1, (int64_t[]){LENGTH}, NULL, AX_F64, 0, false, release_import, memory));
    imports++;
    ax_fill(x, ax_integer_scalar(1));
    return x;
}

static void compute(const ax_array *ones, int round) {
    AX_LOCAL ax_array *twos = made(arrayx_add(OPERAND(ones), OPERAND(ones))),
                      *sum = made(arrayx_sum(twos, NULL, NULL, false));
    AX_LOCAL ax_array *spectrum = made(arrayx_fft_r2c(ones, 100 + round % 23, 0, false, 1));
    EXPECT(at(sum, 0, 0) == 2 * ones->size, "the sum");
    EXPECT(cabsl(at(spectrum, 0, 0) - (100 + round % 23)) < 1e-9, "the spectrum");
}

/* An error found on a worker, or an interruption, reaches the caller alone. */
static void fail(const ax_array *ones, int round) {
    if (round % 2) {
        AX_LOCAL ax_array *stack = made(arrayx_zeros(&(ax_ints){3, {400, 8, 8}}, NULL, 0)),
                          *inverse = arrayx_inv(stack);
        EXPECT(!inverse && ax_last_error()->kind == AX_LINALG_ERROR, "a singular matrix");
        return;
    }
    AX_LOCAL ax_array *many = made(ax_broadcast_to(ones, &(ax_ints){2, {100, ones->size}}));
    is_stopping = true;
    AX_LOCAL ax_array *sum = arrayx_sum(many, NULL, NULL, false);
    /* The workers may have done all of it before this thread looked. */
    EXPECT(sum ? at(sum, 0, 0) == many->size : ax_last_error()->kind == AX_RUNTIME_ERROR, "an interrupted sum");
    is_stopping = false, *ax_interruption() = false;
}

static void *work(void *argument) {
    for (int own = (intptr_t)argument, round = own; round < own + ROUNDS; round++) {
        AX_LOCAL ax_array *ones = new_ones(round), *others = atomic_exchange(&passed, made(ax_flip(ones, NULL)));
        ax_enter_blas(0);
        compute(others ? others : ones, round);
        ax_leave_blas();
        if (round % 31 == 0) fail(ones, round);
        if (round % 7 == 0) ax_set_thread_count(1 + round % 5);
        if (round % 11 == 0) ax_empty_cache();
        if (round % 13 == 0) ax_set_cache_limit(round << 16);
    }
    return NULL;
}

/* The sweeper empties both caches by itself, once nothing else is going on. */
static void check_sweeping(void) {
    ax_set_cache_limit(1 << 30);
    ax_release(made(arrayx_ones(&(ax_ints){1, {1 << 20}}, NULL, 0)));
    EXPECT(ax_memory_stat(AX_CACHED_BYTES) > 0, "a freed block is cached");
    for (int waits = 0; waits < 6000 && ax_memory_stat(AX_CACHED_BYTES); waits++)
        nanosleep(&(struct timespec){0, 10000000}, NULL);
    EXPECT(ax_memory_stat(AX_CACHED_BYTES) == 0, "idle blocks are given back");
}

void check_concurrency(void) {
    pthread_t threads[THREADS];
    ax_host.wants_to_stop = wants_to_stop;
    for (intptr_t i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, (void *)i);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    ax_release(passed);
    EXPECT(imports == releases, "%d imports were released %d times", (int)imports, (int)releases);
    check_sweeping();
}
