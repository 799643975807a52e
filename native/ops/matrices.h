/* Runs a factorization on each matrix of a batch, on the pool. */
#pragma once

#include "dense/multiply.h"
#include "ops/ops.h"
#include "runtime/blas.h"

typedef struct ax_batch ax_batch;

enum { AX_LARGEST_BUNDLE = 112 };

/* One member of a batch, or a bundle of several. */
typedef struct {
    const ax_batch *batch;
    ax_plane x, other; /* this member's part of the batch's operands */
    char *a;           /* room for a matrix of the batch's shape, with padded rows or dense columns */
    char *spare;       /* `spare_bytes` more */
    ax_bundle bundle;  /* in place of the two above: copies of the operands, or for `other`, the identity */
    int64_t step;      /* in a bundle, the bytes from one member of `x` to the next */
    char *outputs[3];
} ax_member;

struct ax_batch {
    int m, n;
    int sides;       /* the number of right-hand sides, if any */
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

typedef enum { AX_ONE_BY_ONE, AX_WITH_LAPACK, AX_IN_BUNDLES } ax_batching;

/* Whether the matrices are real, square and small, so that each can take one lane of a vector. */
static inline bool ax_suits_bundles(const ax_batch *batch) {
    return !ax_is_complex(batch->dtype) && batch->n <= 16 && batch->sides <= 16;
}

/* Calls `factorize` on each member or bundle. It returns false after recording an error. */
ax_results ax_run_batch(ax_batch *batch, ax_batching batching, bool (*factorize)(const ax_member *));

/* Writes `elements` of each matrix in part of a bundle to the first output. */
void ax_write_bundle(const ax_member *member, int64_t elements, char *from);

static inline ax_plane ax_by_columns(const ax_batch *batch, char *data, int64_t rows) {
    return (ax_plane){data, batch->size, rows * batch->size};
}

static inline ax_plane ax_by_rows(const ax_batch *batch, char *data, int64_t cols) {
    return (ax_plane){data, cols * batch->size, batch->size};
}

static inline void ax_write_matrix(const ax_member *member, int output, int64_t rows, int64_t cols, ax_plane from) {
    const ax_batch *batch = member->batch;
    ax_copy_matrix(batch->size, rows, cols, ax_by_rows(batch, member->outputs[output], cols), from, AX_WHOLE);
}

/* Hands out consecutive parts of a member's spare memory. */
static inline char *ax_take_spare(char **spare, int64_t bytes) { return (*spare += bytes) - bytes; }
