/* The LAPACK of the bundled OpenBLAS, loaded privately on first use. It runs on one thread. */
#pragma once

#include <stddef.h>

#include "runtime/dtype.h"
#include "runtime/error.h"

/* The routines for one dtype, by their Fortran interface: column-major matrices, 32-bit integers, every argument by
 * address, and the length of each string at the end. Where the real and complex routines differ, each has a field. */
typedef struct {
    void (*larfg)(const int *n, void *alpha, void *x, const int *incx, void *tau);
    void (*bdsdc)(const char *uplo, const char *job, const int *n, void *d, void *e, void *u, const int *ldu, void *vt,
                  const int *ldvt, void *q, int *iq, void *work, int *iwork, int *info, size_t, size_t);
    void (*gesdd)(const char *job, const int *m, const int *n, void *a, const int *lda, void *s, void *u,
                  const int *ldu, void *vt, const int *ldvt, void *work, const int *lwork, int *iwork, int *info,
                  size_t);
    void (*complex_gesdd)(const char *job, const int *m, const int *n, void *a, const int *lda, void *s, void *u,
                          const int *ldu, void *vt, const int *ldvt, void *work, const int *lwork, void *rwork,
                          int *iwork, int *info, size_t);
    void (*syevd)(const char *job, const char *uplo, const int *n, void *a, const int *lda, void *w, void *work,
                  const int *lwork, int *iwork, const int *liwork, int *info, size_t, size_t);
    void (*heevd)(const char *job, const char *uplo, const int *n, void *a, const int *lda, void *w, void *work,
                  const int *lwork, void *rwork, const int *lrwork, int *iwork, const int *liwork, int *info, size_t,
                  size_t);
    void (*geev)(const char *left, const char *right, const int *n, void *a, const int *lda, void *wr, void *wi,
                 void *vl, const int *ldvl, void *vr, const int *ldvr, void *work, const int *lwork, int *info, size_t,
                 size_t);
    void (*complex_geev)(const char *left, const char *right, const int *n, void *a, const int *lda, void *w, void *vl,
                         const int *ldvl, void *vr, const int *ldvr, void *work, const int *lwork, void *rwork,
                         int *info, size_t, size_t);
} ax_blas;

/* The steps of the symmetric tridiagonal eigenproblem, in double precision. They are set once BLAS is open. */
extern struct ax_tridiagonal_blas {
    void (*sterf)(const int *n, double *d, double *e, int *info);
    void (*steqr)(const char *job, const int *n, double *d, double *e, double *z, const int *ldz, double *work,
                  int *info, size_t);
    void (*laed2)(int *k, const int *n, const int *n1, double *d, double *q, const int *ldq, int *indxq, double *rho,
                  double *z, double *poles, double *w, double *q2, int *indx, int *indxc, int *indxp, int *coltyp,
                  int *info);
    void (*laed4)(const int *n, const int *i, const double *d, const double *z, double *delta, const double *rho,
                  double *root, int *info);
} ax_tridiagonal_blas;

static inline bool ax_converged(int info) {
    return info == 0 || ax_fail(AX_LINALG_ERROR, "the iteration did not converge");
}

/* Call on the host's thread, before announcing long work. The routines may then be used within `ax_enter_blas`. `dtype`
 * is float32 or wider. Returns NULL after recording an error. */
const ax_blas *ax_open_blas(ax_dtype dtype);
