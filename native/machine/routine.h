/* Machine code, made from the instructions of `_table/machine.py`. */
#pragma once

#include "machine/orders.h"

typedef struct {
    int64_t (*entry)(char *frame, int64_t first, int64_t second, int64_t third);
    int64_t frame_bytes;
    char *mapping; /* its constants, and then its code */
    int64_t bytes;
} ax_routine;

/* Returns the emitter of that name, or for an empty name that for the kernels in use. NULL if there is none,
 * and for an empty name also if the system now refuses executable memory. */
const ax_emitter *ax_find_emitter(const char *name);

/* Fails if the system refuses executable memory. Its pages are never writable and executable at once. */
ax_routine *ax_new_routine(const int64_t *words, const ax_emitter *emitter);

/* Accepts NULL. */
void ax_free_routine(ax_routine *routine);

/* The bytes of a frame that can be on the stack. */
enum { AX_SMALL_FRAME = 4096 };

/* Runs a routine in a frame of its own, and fails only if there is no memory for that. */
bool ax_call_routine(const ax_routine *routine, int64_t first, int64_t second, int64_t third, int64_t *result);
