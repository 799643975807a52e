#include "runtime/watches.h"

#include "runtime/error.h"
#include "runtime/integers.h"

atomic_uint_fast64_t ax_open_watches;

static struct {
    atomic_int_fast64_t peak, allocated;
} watches[AX_WATCHES];

int ax_open_watch(int64_t live) {
    for (int watch = 0; watch < AX_WATCHES; watch++) {
        if (atomic_fetch_or(&ax_open_watches, (uint64_t)1 << watch) >> watch & 1) continue;
        ax_read_watch(watch, live);
        return watch;
    }
    ax_set_error(AX_RUNTIME_ERROR, "at most %d profiles can be active at once", AX_WATCHES);
    return -1;
}

ax_reading ax_read_watch(int watch, int64_t live) {
    int64_t peak = atomic_exchange(&watches[watch].peak, live);
    return (ax_reading){live, ax_max(peak, live), atomic_exchange(&watches[watch].allocated, 0)};
}

void ax_close_watch(int watch) { atomic_fetch_and(&ax_open_watches, ~((uint64_t)1 << watch)); }

void ax_note_allocation(int64_t bytes, int64_t live) {
    for (uint64_t open = ax_open_watches; open; open &= open - 1) {
        int watch = __builtin_ctzll(open);
        watches[watch].allocated += bytes;
        int_fast64_t peak = watches[watch].peak;
        while (live > peak && !atomic_compare_exchange_weak(&watches[watch].peak, &peak, live)) continue;
    }
}
