/* Runs the turns of a procedure's parallel loop, on the pool if they take long enough. */
#pragma once

#include "programs/workspaces.h"

enum { AX_MOST_TOTALS = 256 };

/* Its routine takes a workspace, and the first and the last counter of a chunk, the last being past its end. */
typedef struct {
    int64_t routine, cells, step;
    int64_t fold_bytes;              /* of the totals of one chunk */
    int64_t least_turns;             /* in a chunk that has totals */
    int64_t short_turns;             /* so many are sure to be too few for the pool */
    atomic_int_fast64_t picoseconds; /* that a turn took last time */
} ax_parallel_loop;

/* What the code and the core tell each other of one run. */
typedef struct {
    int64_t start, stop;
    char *folds;    /* room for the totals of AX_MOST_TOTALS chunks, whose bounds follow from the count alone */
    int64_t chunks; /* as a result: how many left totals */
    int64_t given[];
} ax_turns;

/* Returns what the first chunk to fail did. The others stop at their next pause. */
int64_t ax_run_turns(ax_workspace *space, ax_parallel_loop *loop, ax_turns *turns);
