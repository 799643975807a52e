#include "runtime/blas_gate.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "runtime/integers.h"
#include "runtime/memory.h"
#include "runtime/threads.h"

enum {
    MOST_INSIDE = 64, /* the threads that its table of buffers was built for */
    BUFFER_BYTES = 64 << 20,
    MARGIN_BYTES = 1 << 30, /* for what other threads map before this one needs its buffer */
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int inside, closers;
} gate = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static _Thread_local bool is_inside;

/* One buffer exists from the start. */
static bool admits(int64_t workspace) {
    if (gate.closers || gate.inside == MOST_INSIDE) return false;
    return !gate.inside || ax_can_map(MARGIN_BYTES + (BUFFER_BYTES + workspace) * (gate.inside + 1));
}

bool ax_has_room_for_blas(int64_t workspace) {
    enum { LEAST_BYTES = 1 << 20, MOST_BYTES = 16 << 20 };
    void *block = ax_alloc_plain(ax_min(LEAST_BYTES + workspace, MOST_BYTES));
    if (!block) return false;
    free(block);
    return true;
}

void ax_enter_blas(int64_t workspace) {
    pthread_mutex_lock(&gate.lock);
    while (!admits(workspace)) {
        ax_announce_work(INFINITY);
        pthread_cond_wait(&gate.changed, &gate.lock);
    }
    gate.inside++, is_inside = true;
    pthread_mutex_unlock(&gate.lock);
}

bool ax_leave_blas(void) {
    if (!is_inside) return false;
    pthread_mutex_lock(&gate.lock);
    gate.inside--, is_inside = false;
    pthread_cond_broadcast(&gate.changed);
    pthread_mutex_unlock(&gate.lock);
    return true;
}

static void close_gate(void) {
    ax_leave_blas();
    pthread_mutex_lock(&gate.lock);
    for (gate.closers++; gate.inside;) pthread_cond_wait(&gate.changed, &gate.lock);
    pthread_mutex_unlock(&gate.lock);
}

static void open_in_parent(void) {
    pthread_mutex_lock(&gate.lock);
    gate.closers--;
    pthread_cond_broadcast(&gate.changed);
    pthread_mutex_unlock(&gate.lock);
}

static void open_in_child(void) {
    gate.closers = 0;
    pthread_mutex_init(&gate.lock, NULL);
    pthread_cond_init(&gate.changed, NULL);
}

void ax_guard_blas(void) {
    pthread_atfork(close_gate, open_in_parent, open_in_child);
    atexit(close_gate);
}
