#include "runtime/memory.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "arrayx.h"
#include "runtime/error.h"
#include "runtime/integers.h"
#include "runtime/pages.h"
#include "runtime/watches.h"

enum { MAPPED_FROM = 64 << 10 }; /* smaller blocks come from malloc, which recycles them well */

/* Sits just below the address handed out. */
typedef struct {
    void *start;
    int64_t mapped; /* the length of the mapping, or 0 for malloc */
    int64_t bytes;  /* as requested */
} header;

enum { PADDING = AX_ALIGNMENT + sizeof(header) };

static atomic_int_fast64_t live_bytes, peak_bytes;
static int64_t core_cache_bytes;
static pthread_key_t room_key;

/* The attempts to let pass, the number to refuse after those, and how many have been. */
static struct {
    atomic_int_fast64_t passing, refusing, refused;
} trial;

int64_t ax_refuse_allocations(int64_t after, int64_t count) {
    trial.passing = after;
    trial.refusing = count;
    return atomic_exchange(&trial.refused, 0);
}

static inline bool is_refused(void) {
    return __builtin_expect(atomic_load_explicit(&trial.refusing, memory_order_relaxed) > 0, 0) &&
           trial.passing-- <= 0 && trial.refusing-- > 0 && ++trial.refused;
}

/* Every allocation of the core passes here. */
static inline void *obtain(void *(*attempt)(int64_t bytes), int64_t bytes) {
    if (bytes >= 0 && bytes < INT64_MAX / 2) {
        void *block = is_refused() ? NULL : attempt(bytes);
        if (block) return block;
        ax_empty_cache();
        if (!is_refused() && (block = attempt(bytes))) return block;
    }
    return ax_null(AX_MEMORY_ERROR, "unable to allocate %" PRId64 " bytes (%.3g GiB)", bytes, bytes / 0x1p30);
}

static void free_room(void *room) { munmap(room, AX_ROOM_BYTES); }

__attribute__((constructor)) static void start_memory(void) {
#ifdef _SC_LEVEL2_CACHE_SIZE
    core_cache_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    core_cache_bytes = core_cache_bytes > 0 ? ax_max(core_cache_bytes, 256 << 10) : 512 << 10;
    pthread_key_create(&room_key, free_room);
}

static void *try_alloc(int64_t bytes, bool zeroed) {
    header found = {.bytes = bytes};
    int64_t padded = bytes + PADDING;
    if (bytes < MAPPED_FROM) {
        found.start = malloc(padded);
    } else {
        ax_pages pages = ax_take_pages(padded, &zeroed);
        found.start = pages.start, found.mapped = pages.length;
    }
    if (!found.start) return NULL;
    char *block = (char *)found.start + sizeof(header);
    block += -(uintptr_t)block % AX_ALIGNMENT;
    ASAN_POISON_MEMORY_REGION(found.start, found.mapped ? found.mapped : padded);
    ASAN_UNPOISON_MEMORY_REGION((header *)block - 1, sizeof(header) + bytes);
    ((header *)block)[-1] = found;
    ASAN_POISON_MEMORY_REGION((header *)block - 1, sizeof(header));
    int64_t live = atomic_fetch_add_explicit(&live_bytes, bytes, memory_order_relaxed) + bytes;
    int_fast64_t peak = atomic_load_explicit(&peak_bytes, memory_order_relaxed);
    while (live > peak && !atomic_compare_exchange_weak(&peak_bytes, &peak, live)) continue;
    if (atomic_load_explicit(&ax_open_watches, memory_order_relaxed)) ax_note_allocation(bytes, live);
    return zeroed ? memset(block, 0, bytes) : block;
}

static void *try_unset(int64_t bytes) { return try_alloc(bytes, false); }
static void *try_zeroed(int64_t bytes) { return try_alloc(bytes, true); }
static void *try_plain(int64_t bytes) { return malloc(bytes); }
static void *try_aligned(int64_t bytes) { return aligned_alloc(AX_ALIGNMENT, ax_round_up(bytes, AX_ALIGNMENT)); }

void *ax_alloc(int64_t bytes) { return obtain(try_unset, bytes); }
void *ax_alloc_zeros(int64_t bytes) { return obtain(try_zeroed, bytes); }
void *ax_alloc_plain(int64_t bytes) { return obtain(try_plain, bytes); }
void *ax_alloc_table(int64_t bytes) { return obtain(try_aligned, bytes); }

void ax_free(void *block) {
    if (!block) return;
    ASAN_UNPOISON_MEMORY_REGION((header *)block - 1, sizeof(header));
    header found = ((header *)block)[-1];
    atomic_fetch_sub_explicit(&live_bytes, found.bytes, memory_order_relaxed);
    if (found.mapped)
        ax_return_pages((ax_pages){.start = found.start, .length = found.mapped}, found.bytes + PADDING);
    else
        free(found.start);
}

bool ax_reserve_room(void) {
    if (ax_thread_room()) return true;
    void *room = obtain(ax_map_huge_pages, AX_ROOM_BYTES);
    if (!room || pthread_setspecific(room_key, room) == 0) return room != NULL;
    free_room(room);
    return ax_fail(AX_MEMORY_ERROR, "unable to allocate %d bytes for a thread to work in", AX_ROOM_BYTES);
}

char *ax_thread_room(void) { return pthread_getspecific(room_key); }

ax_results ax_require_memory(int64_t bytes) {
    void *start = obtain(ax_map_pages, bytes = ax_max(bytes, 1));
    if (start) munmap(start, bytes);
    return (ax_results){.count = start ? 0 : -1};
}

bool ax_can_map(int64_t bytes) {
    void *start = ax_map_pages(bytes);
    return start && munmap(start, bytes) == 0;
}

int64_t ax_cache_bytes(void) { return core_cache_bytes; }

int64_t ax_memory_stat(int figure) {
    switch (figure) {
    case AX_LIVE_BYTES: return live_bytes;
    case AX_PEAK_BYTES: return peak_bytes;
    case AX_CACHED_BYTES: return ax_cached_page_bytes();
    default: return ax_cache_limit();
    }
}
