#include "runtime/foresight.h"

#include <stdatomic.h>

#include "runtime/integers.h"

enum { SLOT_BITS = 12, LINE = 64, LINES_AT_ONCE = 8, MOST_BYTES = 512 << 10 };

typedef struct {
    atomic_uintptr_t start, bytes;
} stream;

static stream successors[1 << SLOT_BITS];
static atomic_uintptr_t latest;
static _Alignas(LINE) stream expected;

#define LOAD(x) atomic_load_explicit(&(x), memory_order_relaxed)
#define STORE(x, value) atomic_store_explicit(&(x), value, memory_order_relaxed)

static stream *successor_of(uintptr_t start) {
    return successors + (start * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SLOT_BITS));
}

void ax_note_stream(const void *start, int64_t bytes) {
    stream *before = successor_of(LOAD(latest)), *after = successor_of((uintptr_t)start);
    STORE(before->start, (uintptr_t)start), STORE(before->bytes, bytes), STORE(latest, (uintptr_t)start);
    STORE(expected.bytes, LOAD(after->bytes)), STORE(expected.start, LOAD(after->start));
}

bool ax_fetch_ahead(ax_fetching *f, int thread, int threads) {
    if (LOAD(expected.start) != f->matrix) {
        const int64_t share = LOAD(expected.bytes) / threads;
        f->matrix = LOAD(expected.start), f->next = f->matrix + thread * share;
        f->end = f->next + ax_min(share, MOST_BYTES);
    }
    if (f->next >= f->end) return false;
    for (int i = 0; i < LINES_AT_ONCE; i++, f->next += LINE) __builtin_prefetch((const void *)f->next, 0, 2);
    return true;
}
