/* Runs a factorization on each matrix of a batch, on the pool. */
#pragma once

#include "ops/ops.h"
#include "runtime/blas.h"

typedef struct ax_batch ax_batch;

/* One member of a batch. */
typedef struct {
    const ax_batch *batch;
    char *a;        /* a column-major copy of the matrix, to be overwritten */
    char *spare;    /* `spare_bytes` more, aligned for any dtype */
    ax_plane other; /* this member's part of `batch->other` */
    char *outputs[3];
} ax_member;

struct ax_batch {
    int m, n;
    ax_dtype dtype;  /* of the arithmetic */
    ax_dtype result; /* of the results, of which some may be its real or its complex counterpart */
    int64_t size;    /* of an element */
    const ax_blas *blas;
    int options[2];
    int64_t spare_bytes;
    const ax_array *x, *other; /* `other` is a second array of matrices, or NULL */
    ax_ints shape;             /* of the leading axes */
    ax_results outputs;
    bool failed;
};

/* Checks the arguments and plans a batch without outputs. After a failure here or in `ax_add_output`, the batch
 * is marked, and `ax_run_batch` reports it. */
void ax_plan_batch(ax_batch *batch, const ax_array *x, const ax_array *other, bool square);

/* Adds a row-major result with up to two axes for each member; `dtype` is that of the arithmetic. */
void ax_add_output(ax_batch *batch, ax_dtype dtype, int ndim, int64_t rows, int64_t cols);

/* Calls `factorize` on each member. It returns false after recording an error. */
ax_results ax_run_batch(ax_batch *batch, bool needs_blas, bool (*factorize)(const ax_member *));

static inline ax_plane ax_by_columns(const ax_batch *batch, char *data, int64_t rows) {
    return (ax_plane){data, batch->size, rows * batch->size};
}

static inline ax_plane ax_by_rows(const ax_batch *batch, char *data, int64_t cols) {
    return (ax_plane){data, cols * batch->size, batch->size};
}

/* Writes the identity to a dense square matrix. */
void ax_set_identity(const ax_batch *batch, char *data, int64_t n);
