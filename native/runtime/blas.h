/* The bundled OpenBLAS, loaded privately on first use. It runs on one thread; callers split work over the pool. */
#pragma once

#include <stddef.h>

#include "runtime/dtype.h"

/* The routines for one dtype, by their Fortran interface: column-major matrices, 32-bit integers, every argument by
 * address, and the length of each string at the end. Where the real and complex routines differ, each has a field. */
typedef struct {
    void (*gemm)(const char *, const char *, const int *m, const int *n, const int *k, const void *alpha, const void *a,
                 const int *lda, const void *b, const int *ldb, const void *beta, void *c, const int *ldc);
    void (*gemv)(const char *, const int *m, const int *n, const void *alpha, const void *a, const int *lda,
                 const void *x, const int *incx, const void *beta, void *y, const int *incy);
    void (*syrk)(const char *uplo, const char *trans, const int *n, const int *k, const void *alpha, const void *a,
                 const int *lda, const void *beta, void *c, const int *ldc);
    void (*getrf)(const int *m, const int *n, void *a, const int *lda, int *pivots, int *info);
    void (*getrs)(const char *, const int *n, const int *nrhs, const void *a, const int *lda, const int *pivots,
                  void *b, const int *ldb, int *info, size_t);
    void (*trtrs)(const char *uplo, const char *trans, const char *diag, const int *n, const int *nrhs, const void *a,
                  const int *lda, void *b, const int *ldb, int *info, size_t, size_t, size_t);
    void (*potrf)(const char *uplo, const int *n, void *a, const int *lda, int *info, size_t);
    void (*geqrf)(const int *m, const int *n, void *a, const int *lda, void *tau, void *work, const int *lwork,
                  int *info);
    void (*geqrt)(const int *m, const int *n, const int *nb, void *a, const int *lda, void *t, const int *ldt,
                  void *work, int *info);
    void (*gemqrt)(const char *side, const char *trans, const int *m, const int *n, const int *k, const int *nb,
                   const void *v, const int *ldv, const void *t, const int *ldt, void *c, const int *ldc, void *work,
                   int *info, size_t, size_t);
    void (*orgqr)(const int *m, const int *n, const int *k, void *a, const int *lda, const void *tau, void *work,
                  const int *lwork, int *info);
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

/* Call before each region that uses BLAS, on the host's thread and before announcing long work. `dtype` is float32 or
 * wider. Returns NULL after recording an error. */
const ax_blas *ax_open_blas(ax_dtype dtype);
