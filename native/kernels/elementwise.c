/* The loops of the elementwise rows. The generator writes them from the op table's expressions. */
#include <float.h>

#include "kernels/scalar.h"

#if AX_HAS_FMA
#include "kernels/coefficients.h"

#define SUFFIX F32
#define BITS uint32_t
#define PICK(single, double_) single
#include "kernels/vector_math.inc"

#define SUFFIX F64
#define BITS uint64_t
#define PICK(single, double_) double_
#include "kernels/vector_math.inc"

enum { BLOCK = 512 };

/* The body of a loop with a vector form. `vec_<name>` is computed for a whole block; the elements that are outside
 * its range, as `vec_<name>_covers` tells, are then computed again by `exact`. All take the same arguments. */
#define AX_VECTOR_BODY(name, dtype, exact, ...)                                                                        \
    ax_##dtype spare[BLOCK];                                                                                           \
    for (int64_t start = 0; start < n; start += BLOCK) {                                                               \
        const ax_##dtype *x1 = (const ax_##dtype *)a + start, *x2 = b ? (const ax_##dtype *)b + start : x1;            \
        ax_##dtype *y = (ax_##dtype *)out + start, *draft = y == x1 || y == x2 ? spare : y;                            \
        int64_t count = n - start < BLOCK ? n - start : BLOCK;                                                         \
        __typeof__(ax_bits_##dtype(0)) missed = 0;                                                                     \
        AX_INDEPENDENT                                                                                                 \
        for (int64_t i = 0; i < count; i++) {                                                                          \
            missed |= vec_##name##_covers_##dtype(__VA_ARGS__) ? 0 : 1;                                                \
            draft[i] = vec_##name##_##dtype(__VA_ARGS__);                                                              \
        }                                                                                                              \
        for (int64_t i = 0; missed && i < count; i++)                                                                  \
            if (!vec_##name##_covers_##dtype(__VA_ARGS__)) draft[i] = exact(__VA_ARGS__);                              \
        if (draft != y) memcpy(y, draft, count * sizeof *y);                                                           \
    }
#else
/* The vector forms need a fused multiply-add for their accuracy. */
#define AX_VECTOR_BODY(name, dtype, exact, ...)                                                                        \
    const ax_##dtype *x1 = a, *x2 __attribute__((unused)) = b;                                                         \
    for (int64_t i = 0; i < n; i++) ((ax_##dtype *)out)[i] = exact(__VA_ARGS__);
#endif

#include "generated/elementwise_loops.h"

/* A half power differs from a square root at -0 and at minus infinity. */
#define DEFINE_POWERS(dtype)                                                                                           \
    AX_LOOP(cube_##dtype) {                                                                                            \
        const ax_##dtype *x = a;                                                                                       \
        AX_INDEPENDENT                                                                                                 \
        for (int64_t i = 0; i < n; i++) ((ax_##dtype *)out)[i] = x[i] * x[i] * x[i];                                   \
    }                                                                                                                  \
    AX_LOOP(half_power_##dtype) {                                                                                      \
        const ax_##dtype *x = a;                                                                                       \
        AX_INDEPENDENT                                                                                                 \
        for (int64_t i = 0; i < n; i++) ((ax_##dtype *)out)[i] = sqrt(x[i] == -INFINITY ? INFINITY : x[i] + 0);        \
    }

/* Powers with one small whole exponent, by squaring. The running product is a pair of doubles, which is exact enough.
 * A result near the ends of the range is computed again by `pow`. */
#define DEFINE_WHOLE_POWER(dtype)                                                                                      \
    AX_LOOP(whole_power_##dtype) {                                                                                     \
        enum { PART = 256, PAIRED = sizeof(ax_##dtype) == 8 };                                                         \
        int exponent = *(const ax_##dtype *)b, count = exponent < 0 ? -exponent : exponent;                            \
        for (int64_t start = 0; start < n; start += PART) {                                                            \
            int length = n - start < PART ? n - start : PART;                                                          \
            double x[PART], high[PART], low[PART];                                                                     \
            ax_##dtype *y = (ax_##dtype *)out + start;                                                                 \
            for (int i = 0; i < length; i++) high[i] = x[i] = ((const ax_##dtype *)a)[start + i], low[i] = 0;          \
            for (int bit = 30 - __builtin_clz(count); bit >= 0; bit--) {                                               \
                for (int i = 0; i < length; i++) {                                                                     \
                    double square = high[i] * high[i];                                                                 \
                    if (PAIRED) low[i] = fma(2 * high[i], low[i], fma(high[i], high[i], -square));                     \
                    high[i] = square;                                                                                  \
                }                                                                                                      \
                for (int i = 0; count >> bit & 1 && i < length; i++) {                                                 \
                    double product = high[i] * x[i];                                                                   \
                    if (PAIRED) low[i] = fma(low[i], x[i], fma(high[i], x[i], -product));                              \
                    high[i] = product;                                                                                 \
                }                                                                                                      \
            }                                                                                                          \
            int64_t missed = 0;                                                                                        \
            for (int i = 0; i < length; i++) high[i] += low[i], missed |= IS_MODERATE(high[i]) ? 0 : 1;                \
            for (int i = 0; exponent > 0 && i < length; i++) y[i] = high[i];                                           \
            for (int i = 0; exponent < 0 && i < length; i++) y[i] = 1 / high[i];                                       \
            for (int i = 0; missed && i < length; i++)                                                                 \
                if (!IS_MODERATE(high[i])) y[i] = pow(x[i], (double)exponent);                                         \
        }                                                                                                              \
    }
#define IS_MODERATE(x) ((fabs(x) > 0x1p-900) & (fabs(x) < 0x1p900))

/* The magnitudes of complex numbers, by the vector form of `hypot`. */
#define DEFINE_MAGNITUDE(dtype)                                                                                        \
    AX_LOOP(magnitude_##dtype) {                                                                                       \
        enum { PART = 256 };                                                                                           \
        ax_##dtype real[PART], imag[PART];                                                                             \
        for (int64_t start = 0; start < n; start += PART) {                                                            \
            const ax_##dtype *parts = (const ax_##dtype *)a + 2 * start;                                               \
            int length = n - start < PART ? n - start : PART;                                                          \
            for (int i = 0; i < length; i++) real[i] = parts[2 * i], imag[i] = parts[2 * i + 1];                       \
            loop_hypot_##dtype(length, (ax_##dtype *)out + start, real, imag, NULL);                                   \
        }                                                                                                              \
    }

DEFINE_MAGNITUDE(F32)
DEFINE_MAGNITUDE(F64)
DEFINE_WHOLE_POWER(F32)
DEFINE_WHOLE_POWER(F64)
DEFINE_POWERS(F32)
DEFINE_POWERS(F64)

void AX_FOR_ISA(ax_install_elementwise)(ax_kernel_table *table) {
    memcpy(table->elementwise, loops, sizeof loops);
    table->elementwise[AX_OP_abs][AX_C64] = magnitude_F32;
    table->elementwise[AX_OP_abs][AX_C128] = magnitude_F64;
    table->whole_power[AX_F32] = whole_power_F32;
    table->whole_power[AX_F64] = AX_HAS_FMA ? whole_power_F64 : NULL;
    table->cube[AX_F32] = cube_F32;
    table->cube[AX_F64] = cube_F64;
    table->half_power[AX_F32] = half_power_F32;
    table->half_power[AX_F64] = half_power_F64;
}
