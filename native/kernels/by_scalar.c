/* Loops that are cheaper because only their first operand varies: powers, clamps, and the division of integers. */
#include "kernels/scalar.h"

#define DEFINE_UNARY(name, dtype, expression)                                                                          \
    AX_LOOP(name##_##dtype) {                                                                                          \
        AX_INDEPENDENT                                                                                                 \
        for (int64_t i = 0; i < n; i++) {                                                                              \
            ax_##dtype x = ((const ax_##dtype *)a)[i];                                                                 \
            ((ax_##dtype *)out)[i] = expression;                                                                       \
        }                                                                                                              \
    }

/* A half power differs from a square root at -0 and at minus infinity. */
#define HALF_POWER(x) sqrt(x == -INFINITY ? INFINITY : x + 0)

#define DEFINE_POWERS(dtype)                                                                                           \
    DEFINE_UNARY(cube, dtype, x * x * x)                                                                               \
    DEFINE_UNARY(half_power, dtype, HALF_POWER(x))                                                                     \
    DEFINE_UNARY(inverse_half_power, dtype, 1 / HALF_POWER(x))

#define DEFINE_CLAMP(dtype)                                                                                            \
    AX_LOOP(clamp_##dtype) {                                                                                           \
        const ax_##dtype *x = a, low = *(const ax_##dtype *)b, high = *(const ax_##dtype *)c;                          \
        AX_INDEPENDENT                                                                                                 \
        for (int64_t i = 0; i < n; i++) {                                                                              \
            ax_##dtype raised = x[i] <= low ? low : x[i];                                                              \
            ((ax_##dtype *)out)[i] = raised >= high ? high : raised;                                                   \
        }                                                                                                              \
    }

DEFINE_CLAMP(F32)
DEFINE_CLAMP(F64)
DEFINE_POWERS(F32)
DEFINE_POWERS(F64)
DEFINE_UNARY(cube, I32, x * x * x)
DEFINE_UNARY(cube, I64, x * x * x)

/* A running product. For double precision it is a pair of doubles, which is exact enough. */
typedef struct {
    double high, low;
} running;

AX_INLINE running squared(running p, bool paired) {
    double square = p.high * p.high;
    return (running){square, paired ? fma(2 * p.high, p.low, fma(p.high, p.high, -square)) : 0};
}

AX_INLINE running times(running p, double x, bool paired) {
    double product = p.high * x;
    return (running){product, paired ? fma(p.low, x, fma(p.high, x, -product)) : 0};
}

#define IS_MODERATE(x) ((fabs(x) > 0x1p-900) & (fabs(x) < 0x1p900))

/* Powers with one small whole exponent, by squaring. A result near the ends of the range is computed again by `pow`. */
#define DEFINE_WHOLE_POWER(dtype)                                                                                      \
    AX_INLINE int64_t raise_##dtype(int top, int exponent, int length, ax_##dtype *y, double *kept, double *sizes,     \
                                    const ax_##dtype *x) {                                                             \
        enum { PAIRED = sizeof *x == 8 };                                                                              \
        int64_t missed = 0, count = exponent < 0 ? -exponent : exponent;                                               \
        for (int i = 0; i < length; i++) {                                                                             \
            running p = {kept[i] = x[i], 0};                                                                           \
            AX_UNROLL(6)                                                                                               \
            for (int bit = top - 1; bit >= 0; bit--)                                                                   \
                p = times(squared(p, PAIRED), count >> bit & 1 ? kept[i] : 1, PAIRED);                                 \
            sizes[i] = PAIRED ? p.high + p.low : p.high;                                                               \
            missed |= IS_MODERATE(sizes[i]) ? 0 : 1;                                                                   \
        }                                                                                                              \
        for (int i = 0; exponent > 0 && i < length; i++) y[i] = sizes[i];                                              \
        for (int i = 0; exponent < 0 && i < length; i++) y[i] = 1 / sizes[i];                                          \
        return missed;                                                                                                 \
    }                                                                                                                  \
    AX_LOOP(whole_power_##dtype) {                                                                                     \
        enum { PART = 128 };                                                                                           \
        int exponent = *(const ax_##dtype *)b, top = 31 - __builtin_clz(exponent < 0 ? -exponent : exponent);          \
        for (int64_t start = 0; start < n; start += PART) {                                                            \
            int length = n - start < PART ? n - start : PART;                                                          \
            double x[PART], sizes[PART];                                                                               \
            ax_##dtype *y = (ax_##dtype *)out + start;                                                                 \
            const ax_##dtype *given = (const ax_##dtype *)a + start;                                                   \
            bool missed = top == 1   ? raise_##dtype(1, exponent, length, y, x, sizes, given)                          \
                          : top == 2 ? raise_##dtype(2, exponent, length, y, x, sizes, given)                          \
                          : top == 3 ? raise_##dtype(3, exponent, length, y, x, sizes, given)                          \
                                     : raise_##dtype(4, exponent, length, y, x, sizes, given);                         \
            for (int i = 0; missed && i < length; i++)                                                                 \
                if (!IS_MODERATE(sizes[i]) && (x[i] != 0 || exponent % 2)) y[i] = pow(x[i], (double)exponent);         \
        }                                                                                                              \
    }

DEFINE_WHOLE_POWER(F32)
DEFINE_WHOLE_POWER(F64)

/* Below 2^51 an integer converts to a double and back by adding this to the bits, and the floor of a quotient by way
 * of the reciprocal is off by at most one. */
#define ROUNDER 0x1.8p52

AX_INLINE void divide_by_one(bool wants_rest, int64_t n, int64_t *out, const int64_t *x, int64_t divisor) {
    enum { PART = 256 };
    const int64_t reach = INT64_C(1) << 50, offset = ax_bits_F64(ROUNDER);
    const double by = divisor, inverse = 1 / by;
    for (; n > 0; n -= PART, x += PART, out += PART) {
        int length = n < PART ? n : PART;
        uint64_t bits = divisor > 0 ? divisor + reach : 2 * reach;
        for (int i = 0; i < length; i++) bits |= x[i] + reach;
        if (bits >= 2 * (uint64_t)reach) {
            for (int i = 0; i < length; i++)
                out[i] = wants_rest ? ax_remainder(x[i], divisor) : floor_divide_I64(x[i], divisor);
            continue;
        }
        AX_INDEPENDENT
        for (int i = 0; i < length; i++) {
            double dividend = ax_from_bits_F64(x[i] + offset) - ROUNDER,
                   nearest = dividend * inverse + ROUNDER - ROUNDER;
            double rest = dividend - nearest * by;
            double result = wants_rest ? rest + (rest < 0 ? by : 0) : nearest - (rest < 0 ? 1 : 0);
            out[i] = ax_bits_F64(result + ROUNDER) - offset;
        }
    }
}

AX_LOOP(quotient_I64) { divide_by_one(false, n, out, a, *(const int64_t *)b); }
AX_LOOP(rest_I64) { divide_by_one(true, n, out, a, *(const int64_t *)b); }

void AX_FOR_ISA(ax_install_by_scalar)(ax_kernel_table *table) {
    table->by_scalar[AX_F32] = (ax_scalar_loops){cube_F32, half_power_F32, inverse_half_power_F32,
                                                 .whole_power = whole_power_F32, .clamp = clamp_F32};
    table->by_scalar[AX_F64] =
        (ax_scalar_loops){cube_F64, half_power_F64, inverse_half_power_F64,
                          .whole_power = AX_HAS_FMA ? whole_power_F64 : NULL, .clamp = clamp_F64};
    table->by_scalar[AX_I32] = (ax_scalar_loops){.cube = cube_I32};
    table->by_scalar[AX_I64] = (ax_scalar_loops){.cube = cube_I64, .floor_divide = quotient_I64, .remainder = rest_I64};
}
