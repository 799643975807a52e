/* The loops of the rows that have a vector form, and those built on them. */
#if defined(__x86_64__) && !defined(__clang__)
/* Each element is one long chain of dependent steps, and this interleaves the chains of several vectors. */
#pragma GCC optimize("schedule-insns", "sched-pressure")
#endif

#include <float.h>

#include "kernels/scalar.h"
#include "kernels/vector.h"

enum { BLOCK = 512 };

#if AX_HAS_FMA
#include "kernels/coefficients.h"

#define SUFFIX F32
#define PICK(single, double_) single
#include "kernels/lanes.inc"
#include "kernels/vector_math.inc"

#include "kernels/vector_activations.inc"
#undef PICK
#undef SUFFIX

#define SUFFIX F64
#define PICK(single, double_) double_
#include "kernels/lanes.inc"
#include "kernels/vector_math.inc"

#include "kernels/vector_activations.inc"
#include "kernels/vector_special.inc"

enum { AT_ONCE = AX_VECTOR_REGISTERS == 32 ? 4 : 2 };

/* The loop over `vec_<name>`, of the arguments `x1` and perhaps `x2`. It takes several vectors at once, until a lane is
 * outside the range that `vec_<name>_covers` gives. It then takes one, and mends such lanes with `exact_<name>`. */
#define AX_VECTOR_LOOP(name, dtype, ...)                                                                               \
    __attribute__((noinline)) static ax_vector_##dtype mend_##name##_##dtype(                                          \
        unsigned missed, ax_vector_##dtype result, ax_vector_##dtype first, ax_vector_##dtype second) {                \
        for (; missed; missed &= missed - 1) {                                                                         \
            __attribute__((unused)) double x1 = first[__builtin_ctz(missed)], x2 = second[__builtin_ctz(missed)];      \
            result[__builtin_ctz(missed)] = exact_##name(__VA_ARGS__);                                                 \
        }                                                                                                              \
        return result;                                                                                                 \
    }                                                                                                                  \
    static ax_##dtype single_##name##_##dtype(ax_##dtype first, ax_##dtype second) {                                   \
        ax_vector_##dtype x1 = AX_SPLAT(ax_vector_##dtype, first), x2 = AX_SPLAT(ax_vector_##dtype, second);           \
        ax_vector_##dtype result = vec_##name##_##dtype(__VA_ARGS__);                                                  \
        if (__builtin_expect(lanes_in_##dtype(vec_##name##_covers_##dtype(__VA_ARGS__)) & 1, 1)) return result[0];     \
        return mend_##name##_##dtype(1, result, x1, x2)[0];                                                            \
    }                                                                                                                  \
    AX_LOOP(loop_##name##_##dtype) {                                                                                   \
        typedef ax_vector_##dtype vector;                                                                              \
        enum { LANES = AX_LANES(ax_##dtype), AHEAD = 2048 / sizeof(vector), ALL = (1 << LANES) - 1 };                  \
        const vector *first = a, *second = sizeof #__VA_ARGS__ > sizeof "x1" ? b : a;                                  \
        for (vector *y = out; n > 0; n -= LANES, first++, second++, y++) {                                             \
            for (; n >= AT_ONCE * LANES; n -= AT_ONCE * LANES, first += AT_ONCE, second += AT_ONCE, y += AT_ONCE) {    \
                vector results[AT_ONCE];                                                                               \
                mask_##dtype covered = ~(mask_##dtype){0};                                                             \
                AX_UNROLL(4)                                                                                           \
                for (int j = 0; j < AT_ONCE; j++) {                                                                    \
                    __attribute__((unused)) vector x1 = first[j], x2 = second[j];                                      \
                    if (j * sizeof(vector) % 64 == 0)                                                                  \
                        __builtin_prefetch(first + AHEAD + j), __builtin_prefetch(y + AHEAD + j);                      \
                    covered &= vec_##name##_covers_##dtype(__VA_ARGS__);                                               \
                    results[j] = vec_##name##_##dtype(__VA_ARGS__);                                                    \
                }                                                                                                      \
                if (__builtin_expect(lanes_in_##dtype(covered) != ALL, 0)) break;                                      \
                AX_UNROLL(4)                                                                                           \
                for (int j = 0; j < AT_ONCE; j++) y[j] = results[j];                                                   \
            }                                                                                                          \
            if (!n) break;                                                                                             \
            int64_t count = n < LANES ? n : LANES, bytes = count * sizeof(ax_##dtype);                                 \
            vector x1 = (vector)ax_load_part(first, bytes), x2 = (vector)ax_load_part(second, bytes);                  \
            unsigned missed = ~lanes_in_##dtype(vec_##name##_covers_##dtype(__VA_ARGS__)) & ((1u << count) - 1);       \
            vector result = vec_##name##_##dtype(__VA_ARGS__);                                                         \
            ax_store_part(y, bytes,                                                                                    \
                          (ax_vector_bytes)(missed ? mend_##name##_##dtype(missed, result, x1, x2) : result));         \
        }                                                                                                              \
    }
#define AX_SINGLE(name, dtype) (void (*)(void)) single_##name##_##dtype
#else
#define AX_SINGLE(name, dtype) NULL
/* The vector forms need a fused multiply-add for their accuracy. */
#define AX_VECTOR_LOOP(name, dtype, ...)                                                                               \
    AX_LOOP(loop_##name##_##dtype) {                                                                                   \
        for (int64_t i = 0; i < n; i++) {                                                                              \
            __attribute__((unused)) double x1 = ((const ax_##dtype *)a)[i], x2 = b ? ((const ax_##dtype *)b)[i] : 0;   \
            ((ax_##dtype *)out)[i] = exact_##name(__VA_ARGS__);                                                        \
        }                                                                                                              \
    }
#endif

/* Single precision by way of the loop for double. */
#define AX_WIDENED_LOOP(name)                                                                                          \
    AX_LOOP(loop_##name##_F32) {                                                                                       \
        _Alignas(64) double first[BLOCK], second[BLOCK];                                                               \
        for (int64_t start = 0; start < n; start += BLOCK) {                                                           \
            int64_t count = n - start < BLOCK ? n - start : BLOCK;                                                     \
            ax_kernels.cast[AX_F32][AX_F64](count, first, (const float *)a + start, NULL, NULL);                       \
            if (b) ax_kernels.cast[AX_F32][AX_F64](count, second, (const float *)b + start, NULL, NULL);               \
            loop_##name##_F64(count, first, first, b ? second : NULL, NULL);                                           \
            ax_kernels.cast[AX_F64][AX_F32](count, (float *)out + start, first, NULL, NULL);                           \
        }                                                                                                              \
    }

#include "generated/elementwise_vector_loops.h"

/* Functions of complex numbers, by real ones of their parts. Single precision goes through double in `exp` and `sqrt`.
 */
#define DEFINE_COMPLEX(dtype, part)                                                                                    \
    AX_LOOP(magnitude_##dtype) {                                                                                       \
        ax_##part real[BLOCK], imag[BLOCK];                                                                            \
        for (int64_t start = 0; start < n; start += BLOCK) {                                                           \
            const ax_##part *parts = (const ax_##part *)a + 2 * start;                                                 \
            int length = n - start < BLOCK ? n - start : BLOCK;                                                        \
            for (int i = 0; i < length; i++) real[i] = parts[2 * i], imag[i] = parts[2 * i + 1];                       \
            loop_hypot_##part(length, (ax_##part *)out + start, real, imag, NULL);                                     \
        }                                                                                                              \
    }                                                                                                                  \
    AX_LOOP(exponential_##dtype) {                                                                                     \
        double real[BLOCK], imag[BLOCK], size[BLOCK], cosine[BLOCK], sine[BLOCK];                                      \
        for (int64_t start = 0; start < n; start += BLOCK) {                                                           \
            const ax_##part *parts = (const ax_##part *)a + 2 * start;                                                 \
            ax_##part *y = (ax_##part *)out + 2 * start;                                                               \
            int length = n - start < BLOCK ? n - start : BLOCK;                                                        \
            int64_t missed = 0;                                                                                        \
            for (int i = 0; i < length; i++) real[i] = parts[2 * i], imag[i] = parts[2 * i + 1];                       \
            for (int i = 0; i < length; i++) missed |= IS_TAME(real[i], imag[i]) ? 0 : 1;                              \
            loop_exp_F64(length, size, real, NULL, NULL);                                                              \
            loop_cos_F64(length, cosine, imag, NULL, NULL);                                                            \
            loop_sin_F64(length, sine, imag, NULL, NULL);                                                              \
            for (int i = 0; i < length; i++) y[2 * i] = size[i] * cosine[i], y[2 * i + 1] = size[i] * sine[i];         \
            for (int i = 0; missed && i < length; i++)                                                                 \
                if (!IS_TAME(real[i], imag[i])) ((ax_##dtype *)y)[i] = cexp(CMPLX(real[i], imag[i]));                  \
        }                                                                                                              \
    }                                                                                                                  \
    AX_LOOP(square_root_##dtype) {                                                                                     \
        double real[BLOCK], imag[BLOCK];                                                                               \
        for (int64_t start = 0; start < n; start += BLOCK) {                                                           \
            const ax_##part *parts = (const ax_##part *)a + 2 * start;                                                 \
            ax_##part *y = (ax_##part *)out + 2 * start;                                                               \
            int length = n - start < BLOCK ? n - start : BLOCK;                                                        \
            int64_t missed = 0;                                                                                        \
            for (int i = 0; i < length; i++) real[i] = parts[2 * i], imag[i] = parts[2 * i + 1];                       \
            for (int i = 0; i < length; i++) {                                                                         \
                double larger = sqrt((fabs(real[i]) + sqrt(real[i] * real[i] + imag[i] * imag[i])) / 2);               \
                double smaller = fabs(imag[i]) / (2 * larger);                                                         \
                missed |= CAN_BE_SQUARED(real[i], imag[i]) ? 0 : 1;                                                    \
                y[2 * i] = real[i] < 0 ? smaller : larger,                                                             \
                      y[2 * i + 1] = copysign(real[i] < 0 ? larger : smaller, imag[i]);                                \
            }                                                                                                          \
            for (int i = 0; missed && i < length; i++)                                                                 \
                if (!CAN_BE_SQUARED(real[i], imag[i])) ((ax_##dtype *)y)[i] = csqrt(CMPLX(real[i], imag[i]));          \
        }                                                                                                              \
    }
#define CAN_BE_SQUARED(real, imag) ((fabs(real) + fabs(imag) > 0x1p-400) & (fabs(real) + fabs(imag) < 0x1p400))
#define IS_TAME(real, imag) ((fabs(real) < 700) & (fabs(imag) < INFINITY))

DEFINE_COMPLEX(C64, F32)
DEFINE_COMPLEX(C128, F64)

void AX_FOR_ISA(ax_install_elementary)(ax_kernel_table *table) {
    install_loops(table);
    table->elementwise[AX_OP_abs][AX_C64] = magnitude_C64;
    table->elementwise[AX_OP_abs][AX_C128] = magnitude_C128;
    table->elementwise[AX_OP_sqrt][AX_C64] = square_root_C64;
    table->elementwise[AX_OP_sqrt][AX_C128] = square_root_C128;
    table->elementwise[AX_OP_exp][AX_C64] = exponential_C64;
    table->elementwise[AX_OP_exp][AX_C128] = exponential_C128;
}
