/* What follows from an LU factorization with row pivoting: solutions, inverses and determinants. */
#include <complex.h>
#include <math.h>

#include "ops/matrices.h"

/* Up to this order, a real matrix is done here for less than it costs to call LAPACK. */
enum { SMALL = 10 };

/* These keep LAPACK's conventions: column-major matrices, pivots counted from 1, and whether a pivot was zero. */
#define DEFINE_SMALL(T)                                                                                                \
    static bool factor_##T(int n, T *a, int *pivots) {                                                                 \
        bool singular = false;                                                                                         \
        for (int k = 0; k < n; k++) {                                                                                  \
            T *column = a + k * n;                                                                                     \
            int best = k;                                                                                              \
            for (int i = k + 1; i < n; i++)                                                                            \
                best = fabs(column[i]) > fabs(column[best]) || isnan(column[i]) ? i : best;                            \
            pivots[k] = best + 1;                                                                                      \
            singular |= column[best] == 0;                                                                             \
            if (column[best] == 0) continue;                                                                           \
            for (int j = 0; best != k && j < n; j++) {                                                                 \
                T held = a[j * n + k];                                                                                 \
                a[j * n + k] = a[j * n + best], a[j * n + best] = held;                                                \
            }                                                                                                          \
            for (int i = k + 1; i < n; i++) {                                                                          \
                T factor = column[i] /= column[k];                                                                     \
                for (int j = k + 1; j < n; j++) a[j * n + i] -= factor * a[j * n + k];                                 \
            }                                                                                                          \
        }                                                                                                              \
        return singular;                                                                                               \
    }                                                                                                                  \
    /* `b` is row-major here, so that all right-hand sides advance together. */                                        \
    static void substitute_##T(int n, int64_t count, const T *a, const int *pivots, T *b) {                            \
        for (int k = 0; k < n; k++) {                                                                                  \
            T *row = b + k * count, *other = b + (pivots[k] - 1) * count;                                              \
            for (int64_t j = 0; other != row && j < count; j++) {                                                      \
                T held = row[j];                                                                                       \
                row[j] = other[j], other[j] = held;                                                                    \
            }                                                                                                          \
            for (int i = 0; i < k; i++)                                                                                \
                for (int64_t j = 0; j < count; j++) row[j] -= a[i * n + k] * b[i * count + j];                         \
        }                                                                                                              \
        for (int k = n - 1; k >= 0; k--) {                                                                             \
            T *row = b + k * count;                                                                                    \
            for (int i = k + 1; i < n; i++)                                                                            \
                for (int64_t j = 0; j < count; j++) row[j] -= a[i * n + k] * b[i * count + j];                         \
            for (int64_t j = 0; j < count; j++) row[j] /= a[k * n + k];                                                \
        }                                                                                                              \
    }

DEFINE_SMALL(float)
DEFINE_SMALL(double)

static bool needs_lapack(const ax_batch *batch) { return batch->n > SMALL || ax_is_complex(batch->dtype); }

/* Returns whether the matrix is singular. */
static bool factor(const ax_member *member, int *pivots) {
    const ax_batch *batch = member->batch;
    int n = batch->n, info = 0;
    if (!needs_lapack(batch))
        return batch->dtype == AX_F32 ? factor_float(n, (float *)member->a, pivots)
                                      : factor_double(n, (double *)member->a, pivots);
    if (n) batch->blas->getrf(&n, &n, member->a, &n, pivots, &info);
    return info != 0;
}

static bool solve_member(const ax_member *member) {
    const ax_batch *batch = member->batch;
    int n = batch->n, count = batch->options[0], info;
    char *out = member->outputs[0], *b = needs_lapack(batch) ? member->spare : out;
    int *pivots = (int *)(member->spare + batch->size * n * count);
    if (factor(member, pivots))
        return ax_fail(AX_LINALG_ERROR, "the matrix is singular; pinv() gives a least-squares answer");
    ax_plane sides = needs_lapack(batch) ? ax_by_columns(batch, b, n) : ax_by_rows(batch, b, count);
    batch->other ? ax_copy_plane(batch->size, n, count, sides, member->other) : ax_set_identity(batch, b, n);
    if (needs_lapack(batch)) {
        batch->blas->getrs("N", &n, &count, member->a, &n, pivots, b, &n, &info, 1);
        ax_copy_plane(batch->size, n, count, ax_by_rows(batch, out, count), sides);
    } else if (batch->dtype == AX_F32) {
        substitute_float(n, count, (float *)member->a, pivots, (float *)b);
    } else {
        substitute_double(n, count, (double *)member->a, pivots, (double *)b);
    }
    return true;
}

ax_array *ax_solve(const ax_array *a, const ax_array *b) {
    bool vector = b && b->ndim == 1;
    AX_LOCAL ax_array *column = vector ? ax_expand_dims(b, &(ax_ints){1, {1}}) : NULL;
    if (vector && !column) return NULL;
    const ax_array *sides = vector ? column : b;
    ax_batch batch;
    ax_plan_batch(&batch, a, sides, true);
    if (batch.failed) return NULL;
    if (sides && sides->shape[sides->ndim - 2] != batch.n)
        return ax_null(AX_VALUE_ERROR, "right-hand sides of shape %s do not fit matrices of shape %s", AX_SHAPE(b),
                       AX_SHAPE(a));
    int count = batch.options[0] = sides ? sides->shape[sides->ndim - 1] : batch.n;
    batch.spare_bytes = batch.n * (batch.size * count + sizeof(int));
    ax_add_output(&batch, batch.dtype, vector ? 1 : 2, batch.n, count);
    ax_results results = ax_run_batch(&batch, needs_lapack(&batch), solve_member);
    return results.count < 0 ? NULL : results.items[0];
}

static double complex diagonal_element(const ax_member *member, int64_t i) {
    double complex element;
    const ax_batch *batch = member->batch;
    ax_kernels.cast[batch->dtype][AX_C128](1, &element, member->a + i * (batch->n + 1) * batch->size, NULL, NULL);
    return element;
}

/* Moves the exponent of a number's larger part out of it. */
static double complex normalised(double complex z, int64_t *exponent) {
    double larger = fmax(fabs(creal(z)), fabs(cimag(z)));
    if (!isfinite(larger) || (larger > 0x1p-400 && larger < 0x1p400) || larger == 0) return z;
    int shift = ilogb(larger);
    *exponent += shift;
    return __builtin_complex(scalbn(creal(z), -shift), scalbn(cimag(z), -shift));
}

/* The product of the pivots keeps its exponent apart, so that only a result out of range overflows. */
static bool determinant_member(const ax_member *member) {
    const ax_batch *batch = member->batch;
    int *pivots = (int *)member->spare;
    bool singular = factor(member, pivots), is_complex = ax_is_complex(batch->dtype);
    double complex product = !singular;
    int64_t exponent = 0;
    for (int i = 0; !singular && i < batch->n; i++) {
        double complex pivot = normalised(diagonal_element(member, i), &exponent);
        product = normalised(is_complex ? product * pivot : creal(product) * creal(pivot), &exponent);
        if (pivots[i] != i + 1) product = -product;
    }
    if (batch->outputs.count == 2) {
        double magnitude = cabs(product), logarithm = log(magnitude) + exponent * M_LN2;
        ax_kernels.cast[AX_F64][ax_real_of(batch->dtype)](1, member->outputs[1], &logarithm, NULL, NULL);
        if (isinf(magnitude) && !is_complex)
            product = copysign(1, creal(product));
        else if (magnitude != 0)
            product /= magnitude;
    } else {
        product = __builtin_complex(scalbln(creal(product), exponent), scalbln(cimag(product), exponent));
    }
    ax_kernels.cast[AX_C128][batch->dtype](1, member->outputs[0], &product, NULL, NULL);
    return true;
}

ax_results ax_determinant(const ax_array *x, bool logarithm) {
    ax_batch batch;
    ax_plan_batch(&batch, x, NULL, true);
    batch.spare_bytes = batch.n * sizeof(int);
    ax_add_output(&batch, batch.dtype, 0, 0, 0);
    if (logarithm) ax_add_output(&batch, ax_real_of(batch.dtype), 0, 0, 0);
    return ax_run_batch(&batch, needs_lapack(&batch), determinant_member);
}
