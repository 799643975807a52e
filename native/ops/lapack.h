/* What the ops that call LAPACK's drivers share. */
#pragma once

#include "ops/matrices.h"
#include "runtime/blas_gate.h"

/* A routine is called twice: with a length of -1, to which it answers with the length that it wants, and then with
 * that much. Use as `while (ax_next_call(&w, dtype)) routine(..., w.data, &w.length)`. */
typedef struct {
    void *data;
    int length;
    _Alignas(AX_MAX_ITEMSIZE) char answer[AX_MAX_ITEMSIZE];
    bool failed;
} ax_workspace;

bool ax_next_call(ax_workspace *w, ax_dtype dtype);
bool ax_fits_lapack(double length);

/* Fails for a matrix with dense rows that is not finite, on which an iteration might not end, or might print. Sets
 * `is_moderate` to whether it can be reduced without scaling. */
bool ax_check_finite(ax_dtype dtype, int64_t rows, int64_t cols, ax_plane x, bool upper_only, bool *is_moderate);

/* Copies a matrix into a member's room, with each column as a padded row. */
static inline ax_plane ax_load_columns(const ax_member *member, int64_t rows, int64_t cols, ax_plane x) {
    ax_plane columns = ax_padded(member->batch->dtype, member->a, rows);
    ax_copy_matrix(member->batch->size, cols, rows, columns, ax_transposed(x), AX_WHOLE);
    return columns;
}

static inline int ax_lead(ax_plane columns) { return columns.row / columns.col; }
