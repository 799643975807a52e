/* Mapped pages, and the cache of the freed ones, whose faults would cost more than most ops.
 *
 * The cache is bounded three ways: by its own limit; with the blocks in use, by their recent peak; and by time, through
 * a thread that runs only while there is something to give back. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* AddressSanitizer is told which bytes of a block are in use. */
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) (void)0
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) (void)0
#endif

typedef struct {
    char *start; /* NULL if the system refused */
    int64_t length;
} ax_pages;

/* At least so many bytes, which the caller owns until it returns them with the same count. If `*must_clear` asks for
 * zeros, it is left true only where the caller has to write them. */
ax_pages ax_take_pages(int64_t bytes, bool *must_clear);
void ax_return_pages(ax_pages block, int64_t bytes);

/* These bypass the cache, and go to `munmap`. The second asks for huge pages. */
void *ax_map_pages(int64_t length);
void *ax_map_huge_pages(int64_t length);

int64_t ax_cached_page_bytes(void);
int64_t ax_cache_limit(void);

/* Another cache may set this, to be aged with the pages. Each call adds one to the age of its entries, and frees those
 * that have reached `age`. Using an entry makes its age 0. It is called on any thread, with no lock held. */
extern void (*ax_age_other_cache)(int age);

/* Frees the packed weights of kept.h, which do not age, when the caches are emptied. */
extern void (*ax_drop_kept)(void);

/* The other cache has grown to so many bytes. */
void ax_note_other_cache(int64_t bytes);
