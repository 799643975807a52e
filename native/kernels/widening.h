/* Narrow numbers in memory, as one vector of wider lanes. */
#pragma once

#include "kernels/vector.h"

#if defined(__AVX512F__)
#define AX_LOAD_HALF(from) _mm256_loadu_si256((const void *)(from))
#define AX_LOAD_QUARTER(from) _mm_loadu_si128((const void *)(from))
#elif defined(__AVX2__)
#define AX_LOAD_HALF(from) _mm_loadu_si128((const void *)(from))
#define AX_LOAD_QUARTER(from) _mm_loadl_epi64((const void *)(from))
#endif

typedef ax_I16 ax_vector_I16 AX_VECTOR;
typedef ax_U32 ax_vector_U32 AX_VECTOR;

#if defined(__AVX2__)
#define AX_DEFINE_WIDENING(from, to, instruction, load)                                                                \
    AX_INLINE ax_vector_##to ax_##from##_as_##to(const void *x) {                                                      \
        return (ax_vector_##to)AX_INTRINSIC(instruction)(load(x));                                                     \
    }
#else
#define AX_DEFINE_WIDENING(from, to, instruction, load)                                                                \
    AX_INLINE ax_vector_##to ax_##from##_as_##to(const void *x) {                                                      \
        typedef ax_##from narrow __attribute__((vector_size(AX_LANES(ax_##to) * sizeof(ax_##from))));                  \
        narrow given;                                                                                                  \
        memcpy(&given, x, sizeof given);                                                                               \
        return __builtin_convertvector(given, ax_vector_##to);                                                         \
    }
#endif

AX_DEFINE_WIDENING(I8, I16, cvtepi8_epi16, AX_LOAD_HALF)
AX_DEFINE_WIDENING(U8, I16, cvtepu8_epi16, AX_LOAD_HALF)
AX_DEFINE_WIDENING(I8, I32, cvtepi8_epi32, AX_LOAD_QUARTER)
AX_DEFINE_WIDENING(U8, I32, cvtepu8_epi32, AX_LOAD_QUARTER)
AX_DEFINE_WIDENING(U16, I32, cvtepu16_epi32, AX_LOAD_HALF)

AX_INLINE ax_vector_F32 ax_as_floats(ax_vector_I32 x) { return __builtin_convertvector(x, ax_vector_F32); }

AX_INLINE ax_vector_F32 ax_BF16_as_F32(const void *x) { return (ax_vector_F32)(ax_U16_as_I32(x) << 16); }

AX_INLINE ax_vector_F32 ax_F16_as_F32(const void *x) {
#if defined(__AVX2__)
    return AX_INTRINSIC(cvtph_ps)(AX_LOAD_HALF(x));
#elif defined(__aarch64__)
    return (ax_vector_F32)vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(x)));
#else
    ax_vector_I32 bits = ax_U16_as_I32(x), magnitude = bits & 0x7fff, is_tiny = magnitude < 0x400;
    ax_vector_I32 normal = ((magnitude << 13) + (112 << 23)) | ((magnitude >= 0x7c00) & 0x7f800000);
    ax_vector_I32 tiny = (ax_vector_I32)(ax_as_floats(magnitude) * 0x1p-24f);
    return (ax_vector_F32)((is_tiny & tiny) | (~is_tiny & normal) | (bits & 0x8000) << 16);
#endif
}

/* Adds the products of each pair of int16 to its lane. */
AX_INLINE ax_vector_I32 ax_add_pair_products(ax_vector_I32 sum, ax_vector_I16 a, ax_vector_I16 b) {
#if defined(__AVX512F__)
    return sum + (ax_vector_I32)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#elif defined(__AVX2__)
    return sum + (ax_vector_I32)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(__SSE2__)
    return sum + (ax_vector_I32)_mm_madd_epi16((__m128i)a, (__m128i)b);
#elif defined(__aarch64__)
    int32x4_t low = vmull_s16(vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b));
    return sum + (ax_vector_I32)vpaddq_s32(low, vmull_high_s16((int16x8_t)a, (int16x8_t)b));
#else
    for (int i = 0; i < AX_LANES(ax_I16); i++) sum[i / 2] += a[i] * b[i];
    return sum;
#endif
}
