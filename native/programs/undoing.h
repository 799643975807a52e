/* What puts a program's inputs back, if it fails after a procedure has written to them in place. */
#pragma once

#include "runtime/array.h"

/* An element before it was overwritten. */
typedef struct {
    char *address;
    int64_t size;
    char bytes[AX_MAX_ITEMSIZE];
} ax_entry;

/* Either the copy of a whole array, or a journal of elements. The latest comes first. */
typedef struct ax_undo {
    struct ax_undo *earlier;
    ax_array *target, *copy;
    ax_entry *end, entries[];
} ax_undo;

bool ax_keep_copy(ax_undo **undo, const ax_array *target);

/* Starts a journal with room for so many entries. */
bool ax_open_journal(ax_undo **undo, int64_t count);

/* Frees a list, and first puts back what it holds if asked. */
void ax_close_undo(ax_undo *undo, bool restores);
