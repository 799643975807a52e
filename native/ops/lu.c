/* What follows from an LU factorization with row pivoting: solutions, inverses and determinants. */
#include <complex.h>
#include <math.h>

#include "ops/matrices.h"

/* Up to this order, a real matrix is done here for less than it costs to call LAPACK. */
enum { SMALL = 10 };

/* What is known of a matrix to be solved with. */
enum { LOWER = 1, UPPER = 2, UNIT = 4 };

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

typedef struct {
    const ax_member *member;
    const int *pivots;
} substitution;

static bool substitute_columns(void *context, int64_t begin, int64_t end) {
    const substitution *s = context;
    const ax_batch *batch = s->member->batch;
    int n = batch->n, count = end - begin, info;
    batch->blas->getrs("N", &n, &count, s->member->a, &n, s->pivots, s->member->spare + begin * n * batch->size, &n,
                       &info, 1);
    return true;
}

static bool solve_member(const ax_member *member) {
    const ax_batch *batch = member->batch;
    int n = batch->n, count = batch->options[0];
    char *out = member->outputs[0], *b = needs_lapack(batch) ? member->spare : out;
    int *pivots = (int *)(member->spare + batch->size * n * count);
    if (factor(member, pivots))
        return ax_fail(AX_LINALG_ERROR, "the matrix is singular; pinv() gives a least-squares answer");
    ax_plane sides = needs_lapack(batch) ? ax_by_columns(batch, b, n) : ax_by_rows(batch, b, count);
    batch->other ? ax_copy_plane(batch->size, n, count, sides, member->other) : ax_set_identity(batch, b, n);
    if (needs_lapack(batch)) {
        ax_parallel_in_shares(count, (double)batch->size * n * n / 4, substitute_columns,
                              &(substitution){member, pivots});
        ax_copy_plane(batch->size, n, count, ax_by_rows(batch, out, count), sides);
    } else if (batch->dtype == AX_F32) {
        substitute_float(n, count, (float *)member->a, pivots, (float *)b);
    } else {
        substitute_double(n, count, (double *)member->a, pivots, (double *)b);
    }
    return true;
}

static bool substitute_member(const ax_member *member) {
    const ax_batch *batch = member->batch;
    int n = batch->n, count = batch->options[0], shape = batch->options[1], info;
    ax_plane sides = ax_by_columns(batch, member->spare, n);
    ax_copy_plane(batch->size, n, count, sides, member->other);
    batch->blas->trtrs(shape & LOWER ? "L" : "U", "N", shape & UNIT ? "U" : "N", &n, &count, member->a, &n,
                       member->spare, &n, &info, 1, 1, 1);
    ax_copy_plane(batch->size, n, count, ax_by_rows(batch, member->outputs[0], count), sides);
    return info == 0 ||
           ax_fail(AX_LINALG_ERROR, "the matrix is singular: element %d of its diagonal is zero", info - 1);
}

static ax_array *solve_as(int shape, const ax_array *a, const ax_array *b) {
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
    batch.options[1] = shape;
    ax_results results = ax_run_batch(&batch, shape || needs_lapack(&batch), shape ? substitute_member : solve_member);
    return results.count < 0 ? NULL : results.items[0];
}

ax_array *ax_solve(const ax_array *a, const ax_array *b) { return solve_as(0, a, b); }

ax_array *ax_triangular_solve(const ax_array *a, const ax_array *b, bool lower, bool unit) {
    return solve_as((lower ? LOWER : UPPER) | (unit ? UNIT : 0), a, b);
}

static bool lu_member(const ax_member *member) {
    const ax_batch *batch = member->batch;
    int m = batch->m, n = batch->n, info, *pivots = (int *)member->outputs[1];
    batch->blas->getrf(&m, &n, member->a, &m, pivots, &info);
    for (int i = 0; i < ax_min(m, n); i++) pivots[i]--;
    ax_copy_plane(batch->size, m, n, ax_by_rows(batch, member->outputs[0], n), ax_by_columns(batch, member->a, m));
    return true;
}

ax_results ax_pivoted_lu(const ax_array *x) {
    ax_batch batch;
    ax_plan_batch(&batch, x, NULL, false);
    ax_add_output(&batch, batch.dtype, 2, batch.m, batch.n);
    ax_add_output(&batch, AX_I32, 1, ax_min(batch.m, batch.n), 0);
    return ax_run_batch(&batch, true, lu_member);
}

ax_array *ax_row_order(const ax_array *pivots, int64_t rows) {
    int last = pivots->ndim - 1;
    if (last < 0 || ax_kind_of(pivots->dtype) != AX_INTEGER || pivots->shape[last] > rows)
        return ax_null(AX_VALUE_ERROR, "%s of shape %s are not pivots for %" PRId64 " rows",
                       ax_dtype_name(pivots->dtype), AX_SHAPE(pivots), rows);
    ax_window window;
    ax_open_window(&window, pivots)->shape[last] = rows;
    AX_LOCAL ax_array *swaps = ax_dense(pivots, AX_I64),
                      *out = swaps ? ax_new(last + 1, window.shape, AX_I64, pivots->device) : NULL;
    for (int64_t line = 0; out && ax_has_work(out) && line < out->size / rows; line++) {
        int64_t *order = (int64_t *)ax_data(out) + line * rows, count = pivots->shape[last];
        for (int64_t i = 0; i < rows; i++) order[i] = i;
        for (int64_t i = 0; i < count; i++) {
            int64_t other = ((int64_t *)ax_data(swaps))[line * count + i], held = order[i];
            if (other < 0 || other >= rows) return ax_null(AX_INDEX_ERROR, AX_OUT_OF_BOUNDS, other, last, rows);
            order[i] = order[other], order[other] = held;
        }
    }
    return ax_take(&out);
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
