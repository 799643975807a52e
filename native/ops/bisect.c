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

ax_array *ax_bisect(const ax_array *ordered, const ax_array *values, bool right) {
    if (ordered->ndim != 1)
        return ax_null(AX_VALUE_ERROR, "the sorted array must be a vector, not of shape %s", AX_SHAPE(ordered));
    AX_LOCAL ax_array *out = ax_new(values->ndim, values->shape, AX_I64, values->device);
    if (!out || !ax_has_work(out)) return ax_take(&out);
    ax_dtype dtype = ax_computed_as(ax_promote(ordered->dtype, values->dtype));
    dtype = dtype == AX_BOOL ? AX_U8 : dtype == AX_C64 ? AX_C128 : dtype;
    AX_LOCAL ax_array *table = ax_converted(ordered, dtype), *sought = ax_dense(values, dtype);
    if (!table || !sought) return NULL;
    search s = {ax_data(table), ax_data(sought), table->size, table->strides[0], (int64_t *)ax_data(out), right};
    double cost = AX_COST_SCALAR * (64 - __builtin_clzll(table->size + 1));
    return ax_parallel_interruptibly(out->size, cost, searches[dtype], &s) ? ax_take(&out) : NULL;
}
