/* Householder reflectors, and the reductions that they make. Matrices are transposed here: a column of the problem is
 * a dense row. Those that return false have run out of memory or been interrupted. The caller has reserved its thread's
 * room. */
#pragma once

#include "dense/multiply.h"
#include "runtime/blas.h"

/* Reflector `i` is I - tau[i] v v^H, where `v` is 1 at place `i`, and row `i` of `rows` beyond it. */
typedef struct {
    ax_dtype dtype;
    const ax_blas *blas;
    int64_t count, length;
    ax_plane rows;
    char *tau;
} ax_reflectors;

/* Makes reflector `i` from its row, and leaves at place `i` the one element that remains. */
void ax_make_reflector(const ax_reflectors *r, int64_t i);

/* Factors `columns` rows, at least `r->count`. R is left before the reflectors, transposed. */
bool ax_factor_qr(const ax_reflectors *r, int64_t columns);

/* Multiplies `count` vectors by Q, the product of the reflectors. `from_identity` says that they are the first
 * rows of the identity, which spares work. */
bool ax_apply_reflectors(const ax_reflectors *r, int64_t count, ax_plane vectors, bool from_identity);

/* Reduces the real symmetric matrix in the upper triangle of `a` to tridiagonal form. `r` has `n - 1` reflectors, in
 * `a` from its second column on. The diagonal and the one beside it stay in `a`. */
bool ax_tridiagonalize(const ax_reflectors *r, ax_plane a);

/* Reduces the real matrix in `left->rows` to upper bidiagonal form. The diagonal stays there. `right` gets the
 * `left->count - 1` reflectors from the other side, and on its own diagonal, the elements above the main one. */
bool ax_bidiagonalize(const ax_reflectors *left, const ax_reflectors *right);
