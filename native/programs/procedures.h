/* Runs the machine code of a procedure: Python's own loops and branches.
 *
 * The words are an `ax_procedure_header`, the operands' views, the place and the `ax_undoing` of each that it writes to
 * in place, and the slots for what it yields. Its routine takes a workspace, and fills so many journal `entries` at
 * most. */
#pragma once

#include "programs/workspaces.h"

typedef struct {
    int64_t routine, cells, entries, memo, is_trial, operands, written, yields;
} ax_procedure_header;

/* A trace tries a procedure to learn whether it fails, and its program then runs it again. So a long *trial* leaves its
 * results in a memo, which the next run that is no trial uses if its operands are the same, and empties. */
typedef _Atomic(struct ax_trial *) ax_memo;

void ax_empty_memo(ax_memo *memo);

/* Returns an `ax_outcome`, or after those, the number of a statement that failed. */
int64_t ax_run_procedure(const int64_t *code, ax_array **slots, ax_undo **undo);
