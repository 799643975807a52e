/* Drives the fold kernels over any axes of an array.
 *
 * An axis is cut into chunks of a fixed length, and their partial results are folded in turn. That makes sums as
 * accurate as pairwise ones, and the same for any number of threads. */
#pragma once

#include <stdatomic.h>

#include "ops/ops.h"

typedef struct {
    ax_fold fold;
    ax_dtype read_as;        /* a dtype that has a kernel for the fold */
    ax_dtype dtype;          /* of the result */
    const ax_array *operand; /* float64, with the kept axes alone; for the folds that take one */
    const double *divisor;   /* of a floating result, if set */
    double factor;           /* if not 0, it multiplies the terms, which are read in double precision */
    atomic_bool *overflowed; /* if set, with a divisor, it is raised if a result may not be finite */
    ax_loop loop;            /* for AX_FOLD_BY_LOOP, on `read_as` */
    int cost;                /* of that, for one element */
} ax_folding;

/* Combines `length` runs of `width` dense elements, each of `size` bytes, into the first, a half at a time. */
static inline void ax_fold_in_place(ax_loop loop, char *data, int64_t length, int64_t width, int64_t size) {
    for (; length > 1; length -= length / 2)
        loop(length / 2 * width, data, data, data + (length - length / 2) * width * size, NULL);
}

/* One fold of at least one dense double. A finite sum shows quickly that all are finite. */
static inline double ax_fold_doubles(ax_fold fold, int64_t n, const double *values) {
    double result;
    ax_kernels.fold[fold][AX_F64].along(&(ax_fold_tile){1, n, 0, (const char *)values, .out = &result});
    return result;
}

/* Folds the axes in `set`. With no elements there, the result is `identity`, or an error if that is NULL. For the
 * folds that locate, `set` has one axis and the result is the index. */
ax_array *ax_fold_axes(const ax_folding *folding, const ax_array *x, uint64_t set, bool keepdims,
                       const ax_scalar *identity);
