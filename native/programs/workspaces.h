/* The memory of a running procedure, and the calls of the core that its machine code makes.
 *
 * The code knows an array only by its address, lengths and strides. Its memory is in a *cell*, which the code chooses
 * so that no live array is there. Cells keep their memory for the next turn, and are emptied however the code ends.
 *
 * The functions that the code calls return an `ax_outcome`. It gives up where a row raises any error but for memory. */
#pragma once

#include "programs/undoing.h"
#include "programs/words.h"

typedef struct {
    char *data;
    int64_t bytes;
    ax_array *owner;
} ax_cell;

/* The code reads the first four words, and the cells. */
typedef struct {
    const void *given; /* the addresses of the operands, or for a chunk of a loop, what that has from outside */
    char *folds;       /* where a chunk leaves its totals */
    ax_cell *cells;
    ax_entry *journal; /* its next entry */
    int64_t cell_count;
    ax_array **results;
    int64_t nanoseconds; /* roughly, of the work since the host last had a chance to run */
} ax_workspace;

void ax_empty_cells(ax_workspace *space);

/* Counts some work, and pauses if there has been enough. */
int64_t ax_spend(ax_workspace *space, int64_t nanoseconds);

/* Makes a cell large enough for an array. What it held is lost. */
int64_t ax_fit_cell(ax_cell *cell, int64_t dtype, int64_t ndim, const int64_t *shape);

/* A *site* is a count, so many places, a length, and so many words. The code's `values` go at those places among the
 * words. A view there has the slot 0, and its address for an offset. */

/* The words are a count and the places of the results' cells, and then a row and its arguments as in a program. Each
 * result then has whether it must be new row-major memory, its dtype, ndim, and its lengths or -1. For each, `values`
 * is given whether it is in its cell, its address, its lengths and its strides. */
int64_t ax_call_at(ax_workspace *space, const int64_t *site, int64_t *values);

/* The words are the place of one of the procedure's results, and a view. The result takes its memory if it can. */
int64_t ax_give_at(ax_workspace *space, const int64_t *site, const int64_t *values);
