/* The right operand of many products, packed once for the kernel. It has a real floating dtype. */
#pragma once

#include "dense/matrix.h"

/* Panels of the kernel's full width follow one another, and the last is padded with zeros to whole vectors. */
typedef struct {
    ax_dtype dtype;
    int64_t terms, columns;
    char *data;
} ax_panels;

static inline int64_t ax_panel_width(ax_dtype dtype) { return ax_kernels.product[dtype].panel_columns; }

int64_t ax_panels_bytes(const ax_panels *b);

/* The panel that starts at `column`. Before it is filled, `ax_clear_panel` must set its padding. */
ax_plane ax_panel_at(const ax_panels *b, int64_t column);
void ax_clear_panel(const ax_panels *b, int64_t column);

/* Fills all the panels from a matrix, on the pool. */
void ax_pack_panels(const ax_panels *b, ax_plane from);

/* Runs a product on this thread, with the part of `b` from a term and a panel's first column on as its right operand.
 * The rows of its left operand are dense. The bits do not depend on how the result is cut up. */
void ax_multiply_panels(const ax_panels *b, int64_t term, int64_t column, ax_product product);
