/* Triangular solves, and the LU and Cholesky factorizations, of one matrix with dense rows. Each halves its problem
 * until nearly all the work is in products, which run on the pool. The caller has reserved its thread's room. */
#pragma once

#include "dense/multiply.h"

typedef struct {
    ax_plane matrix; /* of any layout */
    bool lower, unit, conjugate;
} ax_triangle;

/* Overwrites `count` columns `b` with the solution. */
void ax_substitute(ax_dtype dtype, int64_t n, ax_triangle a, int64_t count, ax_plane b);

/* The same for a lower triangle and the identity, whose zeros it skips. */
void ax_invert_lower(ax_dtype dtype, int64_t n, ax_triangle a, ax_plane identity);

/* Overwrites `a` with both factors. Row `i` was exchanged with row `pivots[i]`. Returns whether a pivot was zero.
 * `spare` has `ax_lu_spare_bytes`. */
bool ax_factor_lu(ax_dtype dtype, int64_t m, int64_t n, ax_plane a, int *pivots, char *spare);
int64_t ax_lu_spare_bytes(ax_dtype dtype, int64_t m);

/* Makes the first `steps` exchanges of `pivots` in `count` columns. */
void ax_exchange_rows(ax_dtype dtype, int64_t steps, const int *pivots, int64_t count, ax_plane x);

/* Overwrites the upper triangle with its factor, and may spoil the lower. Returns 0, or the order of the first
 * leading minor that is not positive definite. */
int64_t ax_factor_cholesky(ax_dtype dtype, int64_t n, ax_plane a);
