/* Aligned blocks. The large ones are cached: see pages.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { AX_ALIGNMENT = 64 };

/* If memory runs out, the allocators empty the caches and try again. They then return NULL, and record a MemoryError.
 */
void *ax_alloc(int64_t bytes);
void *ax_alloc_zeros(int64_t bytes);

/* These blocks are not counted in the statistics, and go to `free`. A table is aligned. */
void *ax_alloc_plain(int64_t bytes);
void *ax_alloc_table(int64_t bytes);

/* Whether another library could map so much now. */
bool ax_can_map(int64_t bytes);

/* Accepts NULL. */
void ax_free(void *block);

static inline void ax_free_variable(void *variable) { ax_free(*(void **)variable); }

/* Marks a pointer variable whose block is freed when it leaves scope. */
#define AX_SCRATCH __attribute__((cleanup(ax_free_variable)))

/* A thread's room: memory that stays in its cache from one kernel to the next, and is freed when the thread ends. The
 * pool's workers have theirs; any other thread must reserve it, which fails as an allocation does. */
enum { AX_ROOM_BYTES = 2 << 20 };
bool ax_reserve_room(void);
char *ax_thread_room(void);

/* The size of one core's second-level cache. */
int64_t ax_cache_bytes(void);
