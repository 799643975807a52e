/* Watches on the allocator, each of which has a peak of its own. They see the allocations of every thread.
 * `live` is the allocator's count of the bytes in use. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum { AX_WATCHES = 64 };

extern atomic_uint_fast64_t ax_open_watches; /* a bit for each */

typedef struct {
    int64_t live, peak, allocated; /* in bytes; the last two are since the previous reading */
} ax_reading;

/* Returns the number of a watch, or -1 after recording an error if all are in use. */
int ax_open_watch(int64_t live);
ax_reading ax_read_watch(int watch, int64_t live);
void ax_close_watch(int watch);

/* For the allocator, while a watch is open. `live` includes the new block. */
void ax_note_allocation(int64_t bytes, int64_t live);
