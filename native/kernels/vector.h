/* The operations on whole vectors that C's vector extensions lack, for floats and integers of 4 and 8 bytes. */
#pragma once

#include "kernels/element.h"
#include "kernels/isa.h"

typedef char ax_vector_bytes AX_VECTOR;
typedef ax_F32 ax_vector_F32 AX_VECTOR;
typedef ax_F64 ax_vector_F64 AX_VECTOR;
typedef ax_I32 ax_vector_I32 AX_VECTOR;
typedef ax_I64 ax_vector_I64 AX_VECTOR;

#define AX_LANES(T) ((int64_t)(AX_VECTOR_BYTES / sizeof(T)))

/* A vector with `x` in every lane. Subtracting keeps the sign of a zero. */
#define AX_SPLAT(V, x) ((x) - (V){0})

#if defined(__AVX512F__)
#define AX_INTRINSIC(name) _mm512_##name
#elif defined(__AVX2__)
#define AX_INTRINSIC(name) _mm256_##name

AX_INLINE __m256i ax_first_words(int64_t bytes) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(bytes), _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
}
#endif

/* These move the first `bytes` of a vector, a multiple of 4, and touch no memory beyond. A load gives zeros there. */
AX_INLINE ax_vector_bytes ax_load_part(const void *from, int64_t bytes) {
#if defined(__AVX512F__)
    return (ax_vector_bytes)_mm512_maskz_loadu_epi32(_bzhi_u32(0xffff, bytes / 4), from);
#elif defined(__AVX2__)
    return (ax_vector_bytes)_mm256_maskload_epi32(from, ax_first_words(bytes));
#else
    if (bytes == AX_VECTOR_BYTES) return *(const ax_vector_bytes *)from;
    ax_vector_I32 part = {0};
    for (int i = 0; i < 3; i++)
        if (4 * i < bytes) part[i] = ((const ax_I32 *)from)[i];
    return (ax_vector_bytes)part;
#endif
}

AX_INLINE void ax_store_part(void *to, int64_t bytes, ax_vector_bytes part) {
#if defined(__AVX512F__)
    _mm512_mask_storeu_epi32(to, _bzhi_u32(0xffff, bytes / 4), (__m512i)part);
#else
    /* AVX2's masked store is very slow on some CPUs. */
    if (bytes == AX_VECTOR_BYTES) {
        *(ax_vector_bytes *)to = part;
        return;
    }
    if (bytes & 16) memcpy(to, &part, 16);
    if (bytes & 8) memcpy((char *)to + (bytes & 16), (char *)&part + (bytes & 16), 8);
    if (bytes & 4) memcpy((char *)to + (bytes & 24), (char *)&part + (bytes & 24), 4);
#endif
}

#define AX_DEFINE_LANE_NUMBERS(dtype)                                                                                  \
    AX_INLINE ax_vector_##dtype ax_lane_numbers_##dtype(void) {                                                        \
        static const ax_##dtype numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};                    \
        return *(const ax_vector_##dtype *)numbers;                                                                    \
    }

AX_DEFINE_LANE_NUMBERS(I32)
AX_DEFINE_LANE_NUMBERS(I64)

/* Exchanges each word of 4 bytes with the one whose number differs by the bits of `flip`. */
AX_INLINE ax_vector_I32 ax_exchange_words(ax_vector_I32 x, int flip) {
#if defined(__clang__)
    ax_vector_I32 exchanged;
    for (int j = 0; j < AX_LANES(ax_I32); j++) exchanged[j] = x[j ^ flip];
    return exchanged;
#else
    return __builtin_shuffle(x, ax_lane_numbers_I32() ^ flip);
#endif
}

/* A bit for each of 64 bytes, set where it is not zero. */
AX_INLINE uint64_t ax_nonzero_bytes(const uint8_t *bytes) {
#if defined(__AVX512F__)
    return _mm512_test_epi8_mask(_mm512_loadu_si512(bytes), _mm512_set1_epi8(-1));
#elif defined(__AVX2__)
    const ax_vector_bytes *halves = (const ax_vector_bytes *)bytes;
    return ~((uint32_t)_mm256_movemask_epi8((__m256i)(halves[0] == 0)) |
             (uint64_t)_mm256_movemask_epi8((__m256i)(halves[1] == 0)) << 32);
#else
    uint64_t bits = 0, word;
    for (int i = 0; i < 64; i += 8) {
        const uint64_t low = 0x7f7f7f7f7f7f7f7f;
        memcpy(&word, bytes + i, 8);
        bits |= ((((word & low) + low) | word) & ~low) * 0x0002040810204081 >> 56 << i; /* gathers the top bits */
    }
    return bits;
#endif
}

/* a b + c, rounded once where the CPU can. */
#define AX_UNFUSED ((a) * (b) + (c))
#if defined(__FMA__)
#define AX_FUSED(dtype, packed) AX_INTRINSIC(fmadd_##packed)(a, b, c)
#elif defined(__aarch64__)
#include <arm_neon.h>
#define AX_NEON_F32 (ax_vector_F32) vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b)
#define AX_NEON_F64 (ax_vector_F64) vfmaq_f64((float64x2_t)c, (float64x2_t)a, (float64x2_t)b)
#define AX_FUSED(dtype, packed) AX_NEON_##dtype
#else
#define AX_FUSED(dtype, packed) AX_UNFUSED
#endif

#define AX_DEFINE_VECTOR_ARITHMETIC(dtype, multiply_add)                                                               \
    AX_INLINE ax_vector_##dtype ax_multiply_add_##dtype(ax_vector_##dtype a, ax_vector_##dtype b,                      \
                                                        ax_vector_##dtype c) {                                         \
        return multiply_add;                                                                                           \
    }                                                                                                                  \
    AX_INLINE ax_vector_##dtype ax_exchange_pairs_##dtype(ax_vector_##dtype x) {                                       \
        return (ax_vector_##dtype)ax_exchange_words((ax_vector_I32)x, sizeof(ax_##dtype) / 4);                         \
    }                                                                                                                  \
    AX_INLINE ax_##dtype ax_sum_lanes_##dtype(ax_vector_##dtype x) {                                                   \
        typedef ax_##dtype quarter __attribute__((vector_size(16)));                                                   \
        union {                                                                                                        \
            ax_vector_##dtype whole;                                                                                   \
            quarter parts[4];                                                                                          \
        } u = {x};                                                                                                     \
        quarter sum = AX_VECTOR_BYTES == 64   ? (u.parts[0] + u.parts[2]) + (u.parts[1] + u.parts[3])                  \
                      : AX_VECTOR_BYTES == 32 ? u.parts[0] + u.parts[1]                                                \
                                              : u.parts[0];                                                            \
        enum { HALF = 8 / sizeof(ax_##dtype) };                                                                        \
        return HALF == 1 ? sum[0] + sum[1] : (sum[0] + sum[HALF]) + (sum[1] + sum[2 * HALF - 1]);                      \
    }

AX_DEFINE_VECTOR_ARITHMETIC(F32, AX_FUSED(F32, ps))
AX_DEFINE_VECTOR_ARITHMETIC(F64, AX_FUSED(F64, pd))
AX_DEFINE_VECTOR_ARITHMETIC(I32, AX_UNFUSED)
AX_DEFINE_VECTOR_ARITHMETIC(I64, AX_UNFUSED)
