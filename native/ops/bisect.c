/* Binary search, in the order that sort.c gives. */
#include <math.h>

#include "kernels/element.h"
#include "ops/ops.h"

/* Searches advance together, without branches, so that their cache misses overlap. */
enum { IN_FLIGHT = 16 };

typedef struct {
    const char *ordered, *values;
    int64_t length, step, *out;
    bool right;
    double first, scale; /* of a table that is evenly spaced */
} search;

#define BEFORE(a, b) ((a) < (b))
#define BEFORE_REAL(a, b) (((a) == (a)) & !((a) >= (b)))

static bool before_complex(ax_C128 a, ax_C128 b) {
    int rank_a = 2 * !!isnan(creal(a)) + !!isnan(cimag(a)), rank_b = 2 * !!isnan(creal(b)) + !!isnan(cimag(b));
    if (rank_a != rank_b) return rank_a < rank_b;
    return creal(a) < creal(b) || (!(creal(a) > creal(b)) && cimag(a) < cimag(b));
}

#define DEFINE(T, before)                                                                                              \
    static bool search_##T(void *context, int64_t begin, int64_t end) {                                                \
        const search s = *(search *)context;                                                                           \
        for (; begin < end; begin += IN_FLIGHT) {                                                                      \
            int count = ax_min(IN_FLIGHT, end - begin);                                                                \
            const ax_##T *value = (const ax_##T *)s.values + begin;                                                    \
            int64_t low[IN_FLIGHT] = {0};                                                                              \
            for (int64_t places = s.length + 1, half; (half = places / 2); places -= half) {                           \
                const char *middle = s.ordered + (half - 1) * s.step;                                                  \
                for (int i = 0; s.right && i < count; i++)                                                             \
                    low[i] += half & (before(value[i], *(const ax_##T *)(middle + low[i] * s.step)) - (int64_t)1);     \
                for (int i = 0; !s.right && i < count; i++)                                                            \
                    low[i] += half & -(int64_t)before(*(const ax_##T *)(middle + low[i] * s.step), value[i]);          \
            }                                                                                                          \
            memcpy(s.out + begin, low, count * sizeof *low);                                                           \
        }                                                                                                              \
        return true;                                                                                                   \
    }

// clang-format off
#define EACH_DTYPE(X) \
    X(I8, BEFORE) X(I16, BEFORE) X(I32, BEFORE) X(I64, BEFORE) X(U8, BEFORE) X(U16, BEFORE) X(U32, BEFORE) \
    X(U64, BEFORE) X(F32, BEFORE_REAL) X(F64, BEFORE_REAL) X(C128, before_complex)
// clang-format on

EACH_DTYPE(DEFINE)

#define ENTRY(T, before) [AX_##T] = search_##T,
static const ax_task searches[AX_DTYPE_COUNT] = {EACH_DTYPE(ENTRY)};

static double entry(const search *s, ax_dtype dtype, int64_t i) {
    return dtype == AX_F32 ? *(const float *)(s->ordered + i * s->step) : *(const double *)(s->ordered + i * s->step);
}

/* Whether arithmetic puts each entry within a quarter of its place, as for the edges of a histogram. That arithmetic is
 * monotonic, so a value need then be compared only with the entry whose place is nearest to its own. */
static bool is_evenly_spaced(search *s, ax_dtype dtype) {
    s->first = entry(s, dtype, 0), s->scale = (s->length - 1) / (entry(s, dtype, s->length - 1) - s->first);
    for (int64_t i = 0; i < s->length; i++)
        if (!(fabs((entry(s, dtype, i) - s->first) * s->scale - i) < 0.25)) return false;
    return s->scale > 0;
}

#define DEFINE_EVEN(T)                                                                                                 \
    static bool compute_##T(void *context, int64_t begin, int64_t end) {                                               \
        const search s = *(search *)context;                                                                           \
        for (const double last = s.length - 1; begin < end; begin++) {                                                 \
            ax_##T value = ((const ax_##T *)s.values)[begin];                                                          \
            double place = (value - s.first) * s.scale + 0.5;                                                          \
            place = place < last ? place : last;                                                                       \
            int64_t i = place > 0 ? place : 0;                                                                         \
            ax_##T nearest = *(const ax_##T *)(s.ordered + i * s.step);                                                \
            s.out[begin] = i + (s.right ? !(value < nearest) : !(value <= nearest));                                   \
        }                                                                                                              \
        return true;                                                                                                   \
    }

DEFINE_EVEN(F32)
DEFINE_EVEN(F64)

ax_array *ax_bisect(const ax_array *ordered, const ax_array *values, bool right) {
    if (ordered->ndim != 1)
        return ax_null(AX_VALUE_ERROR, "the sorted array must be a vector, not of shape %s", AX_SHAPE(ordered));
    AX_LOCAL ax_array *out = ax_new(values->ndim, values->shape, AX_I64, values->device);
    if (!out || !ax_has_work(out)) return ax_take(&out);
    ax_dtype dtype = ax_computed_as(ax_promote(ordered->dtype, values->dtype));
    dtype = dtype == AX_BOOL ? AX_U8 : dtype == AX_C64 ? AX_C128 : dtype;
    AX_LOCAL ax_array *table = ax_converted(ordered, dtype), *sought = ax_dense(values, dtype);
    if (!table || !sought) return NULL;
    search s = {ax_data(table), ax_data(sought), table->size, table->strides[0], (int64_t *)ax_data(out), right, 0, 0};
    double cost = AX_COST_SCALAR * (64 - __builtin_clzll(table->size + 1));
    ax_task task = searches[dtype];
    if (ax_kind_of(dtype) == AX_REAL && s.length > 3 && s.length <= out->size && is_evenly_spaced(&s, dtype))
        task = dtype == AX_F32 ? compute_F32 : compute_F64, cost = 2 * AX_COST_SCALAR;
    return ax_parallel_interruptibly(out->size, cost, task, &s) ? ax_take(&out) : NULL;
}
