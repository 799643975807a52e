/* Packed forms of weights, which are kept with their storage until it is written to, exported or freed. */
#pragma once

#include "runtime/array.h"

typedef enum { AX_KEPT_ROWS, AX_KEPT_ROW_SUMS, AX_KEPT_PANELS, AX_KEPT_SPREAD_TAPS } ax_kept_kind;

/* Returns the new vector of bytes that `make` gives for `x`, which must depend only on its values, its layout, the kind
 * and the detail. Memory that another library can write to is packed each time. */
ax_array *ax_kept(const ax_array *x, ax_kept_kind kind, int64_t detail, ax_array *(*make)(const void *context),
                  const void *context);

bool ax_can_keep(const ax_array *x);

/* Whether it can be kept, and this was asked before with no write since. */
bool ax_recurs(const ax_array *x, ax_kept_kind kind);

/* With NULL, this forgets all. */
void ax_forget_kept(ax_storage *storage);
