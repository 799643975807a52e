/* The eigenproblem of a symmetric tridiagonal matrix, in double precision. The caller has opened BLAS and reserved its
 * thread's room. */
#pragma once

#include "dense/multiply.h"

/* Overwrites the diagonal `d` with the ascending eigenvalues, and spoils `e`, which has room for `n`. Unless
 * `vectors.data` is NULL, the rows of that dense matrix of `dtype` get the eigenvectors. Returns false after recording
 * an error. */
bool ax_solve_tridiagonal(int n, double *d, double *e, ax_dtype dtype, ax_plane vectors);
