/* Runs the routines that keep small arrays in registers. */
#pragma once

#include "runtime/array.h"

/* An interruption or a lack of memory is recorded as an error. */
ax_outcome ax_run_routine(const int64_t *code, ax_array *const *slots);

/* A routine calls this between the turns of a long loop, so that the host can run other threads and stop it. */
int64_t ax_pause(void);
