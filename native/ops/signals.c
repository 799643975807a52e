/* Interpolating and correlating vectors. */
#include <math.h>
#include <string.h>

#include "ops/ops.h"

typedef struct {
    const double *x, *knots, *values;
    double *out;
    int64_t count;
} interpolation;

/* The last of `count` knots that is at most `x`, or the first. */
static inline int64_t piece_of(double x, const double *knots, int64_t count) {
    int64_t low = 0;
    for (int64_t half; (half = count / 2); count -= half) low += half & -(int64_t)(knots[low + half] <= x);
    return low;
}

/* An infinite end spoils the line from that side, but perhaps not from the other. */
static double between(double x, const double *knots, const double *values) {
    double slope = (values[1] - values[0]) / (knots[1] - knots[0]), y = slope * (x - knots[0]) + values[0];
    if (y != y) y = slope * (x - knots[1]) + values[1];
    return y != y && values[0] == values[1] ? values[0] : y;
}

/* Points often ascend, so the last piece is tried first, for as long as that has been right. */
static bool interpolate_points(void *context, int64_t begin, int64_t end) {
    enum { RUN = 32 };
    const interpolation s = *(interpolation *)context;
    const int64_t last = s.count - 1;
    for (; begin < end; begin += RUN) {
        const double *x = s.x + begin;
        int64_t n = ax_min(RUN, end - begin), pieces[RUN], guess = piece_of(x[0], s.knots, s.count), i = 0;
        for (; i < n && guess < last && s.knots[guess] <= x[i] && x[i] < s.knots[ax_min(guess + 2, last)]; i++)
            pieces[i] = guess += s.knots[guess + 1] <= x[i];
        for (; i < n; i++) pieces[i] = piece_of(x[i], s.knots, s.count);
        for (i = 0; i < n; i++) {
            int64_t j = pieces[i];
            s.out[begin + i] = x[i] != x[i] && last              ? x[i]
                               : j == last || x[i] <= s.knots[j] ? s.values[j]
                                                                 : between(x[i], s.knots + j, s.values + j);
        }
    }
    return true;
}

ax_array *ax_interpolate(const ax_array *x, const ax_array *knots, const ax_array *values) {
    ax_dtype dtype = ax_floating_or_default(ax_promote(x->dtype, ax_promote(knots->dtype, values->dtype)));
    if (ax_is_complex(dtype)) return ax_null(AX_TYPE_ERROR, "needs real numbers, not %s", ax_dtype_name(dtype));
    if (knots->ndim != 1 || !knots->size || !ax_same_shape(knots, values))
        return ax_null(AX_VALUE_ERROR,
                       "the knots and the values must be vectors of one length that is not 0, not of "
                       "shapes %s and %s",
                       AX_SHAPE(knots), AX_SHAPE(values));
    AX_LOCAL ax_array *out = ax_new(x->ndim, x->shape, AX_F64, x->device);
    if (out && ax_has_work(out)) {
        AX_LOCAL ax_array *points = ax_dense(x, AX_F64), *at = points ? ax_dense(knots, AX_F64) : NULL,
                          *heights = at ? ax_dense(values, AX_F64) : NULL;
        if (!heights) return NULL;
        interpolation s = {(double *)ax_data(points), (double *)ax_data(at), (double *)ax_data(heights),
                           (double *)ax_data(out), knots->size};
        if (!ax_parallel_interruptibly(out->size, 4 * AX_COST_SCALAR, interpolate_points, &s)) return NULL;
    }
    return ax_finish_as(ax_take(&out), dtype);
}

enum { FEW_TAPS = 8 };

typedef struct {
    const ax_array *signal, *factors, *out;
} sliding;

/* With a constant number of taps, the compiler vectorises across the windows. */
#define SLIDE(T, taps)                                                                                                 \
    case taps:                                                                                                         \
        for (int64_t i = begin; i < end; i++) {                                                                        \
            T total = 0;                                                                                               \
            for (int k = 0; k < taps; k++) total += x[i + k] * weights[k];                                             \
            out[i] = total;                                                                                            \
        }                                                                                                              \
        break;
#define DEFINE_SLIDE(T)                                                                                                \
    static bool slide_##T(void *context, int64_t begin, int64_t end) {                                                 \
        const sliding *s = context;                                                                                    \
        const T *restrict x = (T *)ax_data(s->signal);                                                                 \
        T *restrict out = (T *)ax_data(s->out), weights[FEW_TAPS];                                                     \
        memcpy(weights, ax_data(s->factors), s->factors->size * sizeof(T));                                            \
        switch (s->factors->size) {                                                                                    \
            SLIDE(T, 1) SLIDE(T, 2) SLIDE(T, 3) SLIDE(T, 4) SLIDE(T, 5) SLIDE(T, 6) SLIDE(T, 7) SLIDE(T, 8)            \
        }                                                                                                              \
        return true;                                                                                                   \
    }

DEFINE_SLIDE(float)
DEFINE_SLIDE(double)

ax_array *ax_correlate(const ax_array *x, const ax_array *weights) {
    if (x->ndim != 1 || weights->ndim != 1 || !weights->size || weights->size > x->size)
        return ax_null(AX_VALUE_ERROR, "needs a vector, and from 1 to as many weights, not shapes %s and %s",
                       AX_SHAPE(x), AX_SHAPE(weights));
    ax_dtype dtype = ax_promote(x->dtype, weights->dtype);
    int64_t count = x->size - weights->size + 1, taps = weights->size;
    /* Converted first, as the product would convert each window. */
    AX_LOCAL ax_array *signal = ax_dense(x, dtype == AX_BOOL ? AX_I64 : ax_computed_as(dtype));
    AX_LOCAL ax_array *factors = signal ? ax_dense(weights, signal->dtype) : NULL;
    if (!factors) return NULL;
    int64_t step = ax_itemsize(signal->dtype);
    if (taps > FEW_TAPS || ax_kind_of(dtype) != AX_REAL) {
        AX_LOCAL ax_array *windows = ax_view(signal, 2, (int64_t[]){count, taps}, (int64_t[]){step, step}, 0);
        return windows ? ax_finish_as(ax_matmul(windows, factors), dtype) : NULL;
    }
    ax_array *out = ax_new(1, &count, signal->dtype, x->device);
    if (out && ax_has_work(out))
        ax_parallel(count, step * (2 + taps), step == 4 ? slide_float : slide_double, &(sliding){signal, factors, out});
    return ax_finish_as(out, dtype);
}
