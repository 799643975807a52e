/* Admits threads to OpenBLAS, which must be kept from three things. Its lock stays held in a forked child, and its
 * memory is unmapped at exit, so both wait until no thread is inside. And it ends the process if it cannot map a buffer
 * for each caller, so a thread joins others only if there is ample memory, and otherwise waits its turn. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Call once, just after loading, so that its handlers run before those of OpenBLAS and of the caches. */
void ax_guard_blas(void);

/* It also takes its thread-local data and small blocks from `malloc`, unchecked. Call this after allocating, and before
 * a routine that has so much workspace. Fails as an allocation does. */
bool ax_has_room_for_blas(int64_t workspace);

/* `workspace` bounds the bytes that the caller will allocate while inside. */
void ax_enter_blas(int64_t workspace);

/* Returns whether this thread was inside. */
bool ax_leave_blas(void);
