/* What the core asks of the program that embeds it. */
#pragma once

#include <stdbool.h>

typedef struct {
    /* Called before long work, perhaps repeatedly and from any thread. Python drops the GIL here. */
    void (*before_long_work)(void);
    /* Called between the steps of long work, on the thread that made the call. Python handles signals here. */
    bool (*wants_to_stop)(void);
    /* The path of the BLAS library, or NULL after recording an error. */
    const char *(*blas_path)(void);
} ax_host_hooks;

extern ax_host_hooks ax_host;
