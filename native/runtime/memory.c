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
#include "runtime/threads.h"
#include "runtime/watches.h"

/* AddressSanitizer is told which bytes of a block are in use. */
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) (void)0
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) (void)0
#endif

enum {
    MAPPED_FROM = 64 << 10, /* smaller blocks come from malloc, which recycles them well */
    HUGE_PAGE = 2 << 20,
    CACHE_SLOTS = 256,
    LARGEST_CACHE = 1 << 30,
    IDLE_NANOSECONDS = 1000000000, /* a block that waits longer is taken to be of a size that has gone out of use */
};

/* Sits just below the address handed out. */
typedef struct {
    void *start;
    int64_t mapped; /* the length of the mapping, or 0 for malloc */
    int64_t bytes;  /* as requested */
} header;

typedef struct {
    void *start;
    int64_t length;
    int64_t freed_at;
} mapping;

static struct {
    pthread_mutex_t lock;
    mapping slots[CACHE_SLOTS]; /* oldest first */
    int count;
    atomic_int_fast64_t bytes;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER};

static atomic_int_fast64_t live_bytes, peak_bytes;
static atomic_int_fast64_t cache_limit;
static int64_t page_size, core_cache_bytes;
static pthread_key_t room_key;

void (*ax_empty_other_cache)(void);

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

static void unmap(mapping block) {
    ASAN_UNPOISON_MEMORY_REGION(block.start, block.length);
    munmap(block.start, block.length);
}

static void free_room(void *room) { munmap(room, AX_ROOM_BYTES); }

static void lock_cache(void) { pthread_mutex_lock(&cache.lock); }
static void unlock_cache(void) { pthread_mutex_unlock(&cache.lock); }

__attribute__((constructor)) static void start_memory(void) {
    page_size = sysconf(_SC_PAGESIZE);
    cache_limit = ax_min(LARGEST_CACHE, ax_max(sysconf(_SC_PHYS_PAGES), 0) * page_size / 8);
#ifdef _SC_LEVEL2_CACHE_SIZE
    core_cache_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    core_cache_bytes = core_cache_bytes > 0 ? ax_max(core_cache_bytes, 256 << 10) : 512 << 10;
    pthread_key_create(&room_key, free_room);
    pthread_atfork(lock_cache, unlock_cache, unlock_cache);
}

/* Eight sizes per doubling, so that near sizes share blocks and at most an eighth is wasted. */
static int64_t size_class(int64_t bytes) {
    int64_t step = (int64_t)1 << (60 - __builtin_clzll(bytes));
    return ax_round_up(bytes, ax_max(step, page_size));
}

static mapping remove_slot(int slot) {
    mapping removed = cache.slots[slot];
    memmove(cache.slots + slot, cache.slots + slot + 1, (--cache.count - slot) * sizeof(mapping));
    cache.bytes -= removed.length;
    return removed;
}

static void evict_oldest(void) { unmap(remove_slot(0)); }

void ax_empty_cache(void) {
    lock_cache();
    while (cache.count) evict_oldest();
    unlock_cache();
    if (ax_empty_other_cache) ax_empty_other_cache();
}

void ax_set_cache_limit(int64_t bytes) {
    lock_cache();
    cache_limit = ax_max(bytes, 0);
    while (cache.bytes > cache_limit) evict_oldest();
    unlock_cache();
}

/* Newest first: that block is the likeliest to be in the CPU's caches still. */
static void *take_cached(int64_t length) {
    void *start = NULL;
    lock_cache();
    for (int slot = cache.count - 1; slot >= 0 && !start; slot--)
        if (cache.slots[slot].length == length) start = remove_slot(slot).start;
    unlock_cache();
    return start;
}

static void keep_or_unmap(mapping block) {
    ASAN_POISON_MEMORY_REGION(block.start, block.length);
    lock_cache();
    if (block.length > cache_limit) {
        unlock_cache();
        unmap(block);
        return;
    }
    while (cache.count == CACHE_SLOTS || cache.bytes + block.length > cache_limit) evict_oldest();
    block.freed_at = block.length >= HUGE_PAGE ? ax_nanoseconds() : 0;
    cache.slots[cache.count++] = block;
    cache.bytes += block.length;
    unlock_cache();
}

static void *map_as_given(int64_t length) {
    void *start = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

static void *map_pages(int64_t length) {
    int64_t slack = length >= HUGE_PAGE ? HUGE_PAGE : 0;
    char *start = map_as_given(length + slack);
    if (!start || !slack) return start;
    int64_t skipped = -(uintptr_t)start % HUGE_PAGE;
    if (skipped) munmap(start, skipped);
    munmap(start + skipped + length, slack - skipped);
#ifdef MADV_HUGEPAGE
    madvise(start + skipped, length, MADV_HUGEPAGE);
#endif
    return start + skipped;
}

/* Moves the pages of idle blocks to the front of a new mapping, which spares it their faults. They go one huge page at
 * a time, as a move cannot span the joints of earlier ones. A failure may leave a hole in the mapping. */
static bool inherit_idle_pages(__attribute__((unused)) char *start, __attribute__((unused)) int64_t length) {
    bool is_whole = true;
#ifdef MREMAP_FIXED
    int64_t idle_before = ax_nanoseconds() - IDLE_NANOSECONDS;
    lock_cache();
    for (int slot = 0; slot < cache.count && length >= HUGE_PAGE;) {
        mapping *idle = &cache.slots[slot];
        if (idle->length < HUGE_PAGE || idle->freed_at > idle_before) {
            slot++;
            continue;
        }
        ASAN_UNPOISON_MEMORY_REGION(idle->start, HUGE_PAGE);
        is_whole = mremap(idle->start, HUGE_PAGE, HUGE_PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, start) != MAP_FAILED;
        if (!is_whole) break;
        start += HUGE_PAGE, length -= HUGE_PAGE;
        idle->start = (char *)idle->start + HUGE_PAGE, idle->length -= HUGE_PAGE, cache.bytes -= HUGE_PAGE;
        if (idle->length < HUGE_PAGE) unmap(remove_slot(slot));
    }
    unlock_cache();
#endif
    return is_whole;
}

/* Like map_pages, but the contents are arbitrary. */
static void *map_used_pages(int64_t length) {
    void *start = map_pages(length);
    if (!start || inherit_idle_pages(start, length)) return start;
    munmap(start, length);
    return map_pages(length);
}

static void *try_alloc(int64_t bytes, bool zeroed) {
    header found = {.bytes = bytes};
    int64_t padded = bytes + AX_ALIGNMENT + sizeof(header);
    if (bytes < MAPPED_FROM) {
        found.start = malloc(padded);
    } else {
        found.mapped = size_class(padded);
        found.start = take_cached(found.mapped);
        if (!found.start) {
            found.start = zeroed ? map_pages(found.mapped) : map_used_pages(found.mapped);
            zeroed = false; /* new pages are zero already, and stay untouched until they are used */
        }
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
        keep_or_unmap((mapping){.start = found.start, .length = found.mapped});
    else
        free(found.start);
}

bool ax_reserve_room(void) {
    if (ax_thread_room()) return true;
    void *room = obtain(map_pages, AX_ROOM_BYTES);
    if (!room || pthread_setspecific(room_key, room) == 0) return room != NULL;
    free_room(room);
    return ax_fail(AX_MEMORY_ERROR, "unable to allocate %d bytes for a thread to work in", AX_ROOM_BYTES);
}

char *ax_thread_room(void) { return pthread_getspecific(room_key); }

ax_results ax_require_memory(int64_t bytes) {
    void *start = obtain(map_as_given, bytes = ax_max(bytes, 1));
    if (start) munmap(start, bytes);
    return (ax_results){.count = start ? 0 : -1};
}

bool ax_can_map(int64_t bytes) {
    void *start = map_as_given(bytes);
    return start && munmap(start, bytes) == 0;
}

int64_t ax_cache_bytes(void) { return core_cache_bytes; }

int64_t ax_memory_stat(int figure) {
    switch (figure) {
    case AX_LIVE_BYTES: return live_bytes;
    case AX_PEAK_BYTES: return peak_bytes;
    case AX_CACHED_BYTES: return cache.bytes;
    default: return cache_limit;
    }
}
