#include "runtime/pages.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "arrayx.h"
#include "runtime/clock.h"
#include "runtime/integers.h"

enum {
    HUGE_PAGE = 2 << 20,
    CACHE_SLOTS = 256,
    LARGEST_CACHE = 1 << 30,
    MOST_OVERSIZE = 4,              /* of a block that is lent for a smaller size */
    SLACK_BYTES = 32 << 20,         /* beyond a share of the peak, for small programs with many sizes */
    SPARE_NANOSECONDS = 1000000000, /* a block that waits longer is taken to be of a size that has gone out of use */
    WORTH_SWEEPING = 4 << 20,
    SWEEPER_STACK_BYTES = 1 << 20,
    /* Ages are counted in the sweeper's ticks, so a process that was stopped does not wake to an empty cache. */
    TICK_NANOSECONDS = 500000000,
    QUIET_TICKS = 5,  /* after so many with no block taken or returned, all go back to the system */
    STALE_TICKS = 20, /* a block this old goes back even from a busy process, whose steps may take seconds */
};

static const int64_t PEAK_NANOSECONDS = (int64_t)STALE_TICKS * TICK_NANOSECONDS;

/* Each moved page can become a mapping of its own, and Linux allows a process 65,530. */
static const int64_t MOST_MOVED_BYTES = (int64_t)HUGE_PAGE << 14;

typedef struct {
    ax_pages pages;
    int64_t freed_at; /* for a block of huge pages */
    int age;
} entry;

static struct {
    pthread_mutex_t lock;     /* guards all of this; the atomics may be read without it */
    entry slots[CACHE_SLOTS]; /* oldest first */
    int count;
    atomic_int_fast64_t bytes, limit;
    int64_t memory;                       /* that the process may use */
    int64_t in_use;                       /* taken and not returned, by the sizes that were asked for */
    int64_t surplus;                      /* what those blocks have beyond that */
    int64_t peak, last_peak, peak_starts; /* of `in_use`, in this period and the one before */
    int quiet_ticks;
    enum { ABSENT, RUNNING, REFUSED } sweeper;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER, .memory = INT64_MAX};

static int64_t page_size;

void (*ax_age_other_cache)(int age);
void (*ax_drop_kept)(void);

static void lock_cache(void) { pthread_mutex_lock(&cache.lock); }
static void unlock_cache(void) { pthread_mutex_unlock(&cache.lock); }

/* Mappings */

void *ax_map_pages(int64_t length) {
    void *start = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

void *ax_map_huge_pages(int64_t length) {
    int64_t slack = length >= HUGE_PAGE ? HUGE_PAGE : 0;
    char *start = ax_map_pages(length + slack);
    if (!start || !slack) return start;
    int64_t skipped = -(uintptr_t)start % HUGE_PAGE;
    if (skipped) munmap(start, skipped);
    munmap(start + skipped + length, slack - skipped);
#ifdef MADV_HUGEPAGE
    madvise(start + skipped, length, MADV_HUGEPAGE);
#endif
    return start + skipped;
}

static void unmap(ax_pages block) {
    ASAN_UNPOISON_MEMORY_REGION(block.start, block.length);
    if (block.length) munmap(block.start, block.length);
}

/* Eight sizes per doubling, so that near sizes share blocks and at most an eighth is wasted. */
static int64_t size_class(int64_t bytes) {
    int64_t step = (int64_t)1 << (60 - __builtin_clzll(bytes));
    return ax_round_up(bytes, ax_max(step, page_size));
}

/* Slots and bounds. These functions need the lock. */

static ax_pages remove_slot(int slot) {
    ax_pages removed = cache.slots[slot].pages;
    memmove(cache.slots + slot, cache.slots + slot + 1, (--cache.count - slot) * sizeof(entry));
    cache.bytes -= removed.length;
    return removed;
}

static void shrink_to(int64_t bytes) {
    while (cache.count && cache.bytes > bytes) unmap(remove_slot(0));
}

static void start_afresh(void) {
    shrink_to(0);
    cache.peak = cache.last_peak = cache.in_use;
}

static void forget_old_peaks(void) {
    int64_t now = ax_nanoseconds(), periods = (now - cache.peak_starts) / PEAK_NANOSECONDS;
    if (!periods) return;
    cache.last_peak = periods == 1 ? cache.peak : 0;
    cache.peak = cache.in_use, cache.peak_starts = now;
}

static void count_in_use(int64_t change) {
    cache.in_use += change;
    cache.peak = ax_max(cache.peak, cache.in_use);
    cache.quiet_ticks = 0;
}

/* The most to hold, in use or not. A loop needs each size's own peak, and those can add up to more than the peak of
 * their sum. But the cache never takes the total past half of the memory, unless the blocks in use have been there. */
static int64_t budget(int64_t peak) { return ax_min(peak + peak / 2 + SLACK_BYTES, ax_max(peak, cache.memory / 2)); }

static int64_t recent_peak(void) { return ax_max(cache.peak, cache.last_peak); }

/* What may stay cached. */
static int64_t allowance(void) { return budget(recent_peak()) - cache.in_use - cache.surplus; }

/* Newest first: that block is the likeliest to be in the CPU's caches still. */
static int exact_slot(int64_t length) {
    int slot = cache.count - 1;
    while (slot >= 0 && cache.slots[slot].pages.length != length) slot--;
    return slot;
}

/* Where a new block would only push others out, the next larger one serves, as in a loop whose sizes vary. A surplus
 * cannot be taken back, so all of them must fit in the budget beside the peak. */
static int larger_slot(int64_t length) {
    int64_t peak = recent_peak();
    int64_t longest = ax_min(MOST_OVERSIZE * ax_min(length, peak), length + budget(peak) - peak - cache.surplus);
    int best = -1;
    if (cache.bytes + length <= allowance()) return best;
    for (int slot = 0; slot < cache.count; slot++)
        if (cache.slots[slot].pages.length > length && cache.slots[slot].pages.length <= longest)
            best = slot, longest = cache.slots[slot].pages.length;
    return best;
}

/* Moves the pages of blocks that are spare, or over the allowance, to the front of a new mapping, which saves it their
 * faults. They go one huge page at a time, as a move cannot span the joints of earlier ones. A failure may leave a hole
 * in the mapping. */
static bool inherit_pages(__attribute__((unused)) ax_pages heir) {
#ifdef MREMAP_FIXED
    int64_t spare_before = ax_nanoseconds() - SPARE_NANOSECONDS;
    for (int slot = 0; slot < cache.count && heir.length >= HUGE_PAGE && cache.in_use < MOST_MOVED_BYTES;) {
        ax_pages *old = &cache.slots[slot].pages;
        if (old->length < HUGE_PAGE || (cache.slots[slot].freed_at > spare_before && cache.bytes <= allowance())) {
            slot++;
            continue;
        }
        ASAN_UNPOISON_MEMORY_REGION(old->start, HUGE_PAGE);
        if (mremap(old->start, HUGE_PAGE, HUGE_PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, heir.start) == MAP_FAILED)
            return false;
        heir.start += HUGE_PAGE, heir.length -= HUGE_PAGE;
        old->start += HUGE_PAGE, old->length -= HUGE_PAGE, cache.bytes -= HUGE_PAGE;
        cache.slots[slot].freed_at = 0; /* what is left is unlikely to be asked for */
        if (old->length < HUGE_PAGE) unmap(remove_slot(slot));
    }
#endif
    return true;
}

/* The sweeper */

/* Returns whether the process has gone quiet, which ends the sweeper. */
static bool tick(void) {
    lock_cache();
    forget_old_peaks();
    for (int slot = cache.count - 1; slot >= 0; slot--)
        if (++cache.slots[slot].age >= STALE_TICKS) unmap(remove_slot(slot));
    bool is_quiet = ++cache.quiet_ticks >= QUIET_TICKS;
    if (is_quiet) start_afresh(), cache.sweeper = ABSENT;
    unlock_cache();
    if (ax_age_other_cache) ax_age_other_cache(is_quiet ? QUIET_TICKS : STALE_TICKS);
    return is_quiet;
}

static void *sweep(__attribute__((unused)) void *nothing) {
    do nanosleep(&(struct timespec){0, TICK_NANOSECONDS}, NULL);
    while (!tick());
    return NULL;
}

/* Needs the lock. The sweeper blocks signals, which belong to the host's threads. If it cannot start, the other bounds
 * still hold, and the next new mapping allows another try. */
static void watch(int64_t cached_bytes) {
    if (cache.sweeper != ABSENT || cached_bytes < WORTH_SWEEPING) return;
    sigset_t all, previous;
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SWEEPER_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    cache.sweeper = pthread_create(&thread, &attributes, sweep, NULL) ? REFUSED : RUNNING;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
}

void ax_note_other_cache(int64_t bytes) {
    lock_cache();
    cache.quiet_ticks = 0;
    watch(bytes);
    unlock_cache();
}

/* Taking and returning */

/* Needs the lock. Untouched pages are zero, and cost nothing until they are used, so zeros inherit none. */
static char *map_block(int64_t length, bool zeroed) {
    char *start = ax_map_huge_pages(length);
    if (!start) return NULL;
    count_in_use(length);
    if (!zeroed && !inherit_pages((ax_pages){start, length})) {
        munmap(start, length);
        if (!(start = ax_map_huge_pages(length))) count_in_use(-length);
    }
    shrink_to(allowance());
    if (cache.sweeper == REFUSED) cache.sweeper = ABSENT;
    return start;
}

ax_pages ax_take_pages(int64_t bytes, bool *must_clear) {
    int64_t length = size_class(bytes);
    ax_pages block = {.length = length};
    lock_cache();
    int slot = exact_slot(length);
    if (slot < 0) forget_old_peaks(), slot = larger_slot(length);
    if (slot >= 0) {
        block = remove_slot(slot);
        count_in_use(length);
        cache.surplus += block.length - length;
    } else {
        block.start = map_block(length, *must_clear);
        *must_clear = false;
    }
    unlock_cache();
    return block;
}

void ax_return_pages(ax_pages block, int64_t bytes) {
    int64_t length = size_class(bytes);
    ASAN_POISON_MEMORY_REGION(block.start, block.length);
    lock_cache();
    count_in_use(-length);
    cache.surplus -= block.length - length;
    bool fits = block.length <= cache.limit;
    if (fits) {
        if (cache.count == CACHE_SLOTS) unmap(remove_slot(0));
        shrink_to(cache.limit - block.length);
        cache.slots[cache.count++] =
            (entry){.pages = block, .freed_at = block.length >= HUGE_PAGE ? ax_nanoseconds() : 0};
        watch(cache.bytes += block.length);
    }
    unlock_cache();
    if (!fits) unmap(block);
}

/* Settings */

void ax_empty_cache(void) {
    if (ax_drop_kept) ax_drop_kept();
    lock_cache();
    start_afresh();
    unlock_cache();
    if (ax_age_other_cache) ax_age_other_cache(0);
}

void ax_set_cache_limit(int64_t bytes) {
    lock_cache();
    shrink_to(cache.limit = ax_max(bytes, 0));
    unlock_cache();
}

void ax_set_usable_memory(int64_t bytes) {
    lock_cache();
    cache.memory = bytes;
    unlock_cache();
    ax_set_cache_limit(ax_min(LARGEST_CACHE, bytes / 8));
}

int64_t ax_cached_page_bytes(void) { return cache.bytes; }
int64_t ax_cache_limit(void) { return cache.limit; }

/* A child has no sweeper. Its first write to a cached page would copy that, so the cache is of no use to it. */
static void reset_in_child(void) {
    start_afresh();
    cache.sweeper = ABSENT;
    unlock_cache();
}

__attribute__((constructor)) static void start_pages(void) {
    page_size = sysconf(_SC_PAGESIZE);
    cache.limit = LARGEST_CACHE;
    pthread_atfork(lock_cache, unlock_cache, reset_in_child);
}
