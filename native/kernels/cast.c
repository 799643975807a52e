/* Conversions between every pair of dtypes. */
#include <math.h>

#include "kernels/element.h"
#include "kernels/isa.h"

/* 16-bit floats. All roundings are to nearest, with ties to even. */

AX_INLINE float widen_f16(uint16_t half) {
    uint32_t magnitude = half & 0x7fff, moved = magnitude << 13;
    uint32_t subnormal = ax_bits_F32((float)(int32_t)magnitude * 0x1p-24f);
    uint32_t bits = magnitude >= 0x7c00 ? moved | 0x7f800000 : magnitude < 0x400 ? subnormal : moved + (112 << 23);
    return ax_from_bits_F32(bits | (uint32_t)(half & 0x8000) << 16);
}

AX_INLINE uint16_t narrow_f16(float x) {
    uint32_t magnitude = ax_bits_F32(x) & 0x7fffffff;
    uint32_t normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    /* The last place of 0.5f is 2^-24, so the addition rounds to a subnormal's precision. */
    uint32_t subnormal = ax_bits_F32(fabsf(x) + 0.5f) - ax_bits_F32(0.5f);
    uint32_t finite = magnitude < 113 << 23 ? subnormal : normal < 0x7c00 ? normal : 0x7c00;
    return (magnitude > 0x7f800000 ? 0x7e00 : finite) | (ax_bits_F32(x) >> 16 & 0x8000);
}

AX_INLINE uint16_t narrow_bf16(float x) {
    uint32_t bits = ax_bits_F32(x);
    return x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/* Truncates and sets the last bit if anything was lost, so that a second rounding is as good as a direct one. */
AX_INLINE float round_to_odd(double x) {
    float nearest = (float)x;
    uint32_t truncated = ax_bits_F32(nearest) - (fabs(nearest) > fabs(x));
    return ax_from_bits_F32(truncated | (nearest != x));
}

#define AS_FLOAT(x) _Generic((x), float: (float)(x), default: round_to_odd((double)(x)))

/* C leaves a float that is out of an integer's range undefined. Here it gives the lowest signed value, which
 * narrower types then wrap, as NumPy does on x86. */

#define FLOAT_TO_INTEGER(T)                                                                                            \
    AX_INLINE int32_t T##_to_int32(T x) { return (int32_t)(x >= (T) - 0x1p31 && x < (T)0x1p31 ? x : (T) - 0x1p31); }   \
    AX_INLINE int64_t T##_to_int64(T x) { return (int64_t)(x >= (T) - 0x1p63 && x < (T)0x1p63 ? x : (T) - 0x1p63); }   \
    AX_INLINE uint64_t T##_to_uint64(T x) {                                                                            \
        return x >= (T)0x1p63 ? (uint64_t)T##_to_int64(x - (T)0x1p63) ^ UINT64_C(1) << 63 : (uint64_t)T##_to_int64(x); \
    }

FLOAT_TO_INTEGER(float)
FLOAT_TO_INTEGER(double)

#define REAL_PART(x) _Generic((x), ax_C64: (float)(x), ax_C128: (double)(x), default: (x))
#define AS_INTEGER(via, x) _Generic(REAL_PART(x), float: float_to_##via(x), double: double_to_##via(x), default: (x))

#define WRITE_BOOL(x) ((x) != 0)
#define WRITE_I8(x) AS_INTEGER(int32, x)
#define WRITE_I16(x) AS_INTEGER(int32, x)
#define WRITE_I32(x) AS_INTEGER(int32, x)
#define WRITE_I64(x) AS_INTEGER(int64, x)
#define WRITE_U8(x) AS_INTEGER(int32, x)
#define WRITE_U16(x) AS_INTEGER(int32, x)
#define WRITE_U32(x) AS_INTEGER(int64, x)
#define WRITE_U64(x) AS_INTEGER(uint64, x)
#define WRITE_F16(x) narrow_f16(AS_FLOAT(x))
#define WRITE_BF16(x) narrow_bf16(AS_FLOAT(x))
#define WRITE_F32(x) (x)
#define WRITE_F64(x) (x)
#define WRITE_C64(x) (x)
#define WRITE_C128(x) (x)

#define READ_PLAIN(x) (x)
#define READ_BOOL(x) ((uint8_t)((x) != 0))
#define READ_BF16(x) ax_from_bits_F32((uint32_t)(x) << 16)

// clang-format off
#define EACH_SOURCE(X) \
    X(BOOL, READ_BOOL) X(I8, READ_PLAIN) X(I16, READ_PLAIN) X(I32, READ_PLAIN) X(I64, READ_PLAIN) \
    X(U8, READ_PLAIN) X(U16, READ_PLAIN) X(U32, READ_PLAIN) X(U64, READ_PLAIN) X(F16, widen_f16) X(BF16, READ_BF16) \
    X(F32, READ_PLAIN) X(F64, READ_PLAIN) X(C64, READ_PLAIN) X(C128, READ_PLAIN)

#define EACH_TARGET(X, from, read) \
    X(from, read, BOOL) X(from, read, I8) X(from, read, I16) X(from, read, I32) X(from, read, I64) \
    X(from, read, U8) X(from, read, U16) X(from, read, U32) X(from, read, U64) X(from, read, F16) \
    X(from, read, BF16) X(from, read, F32) X(from, read, F64) X(from, read, C64) X(from, read, C128)
// clang-format on

#define DEFINE(from, read, to)                                                                                         \
    AX_LOOP(cast_##from##_##to) {                                                                                      \
        AX_INDEPENDENT                                                                                                 \
        for (int64_t i = 0; i < n; i++) ((ax_##to *)out)[i] = WRITE_##to(read(((const ax_##from *)a)[i]));             \
    }
#define DEFINE_ALL(from, read) EACH_TARGET(DEFINE, from, read)
EACH_SOURCE(DEFINE_ALL)

#if defined(__F16C__)
AX_LOOP(widen_f16_natively) {
    int64_t i = 0;
    for (; i + 8 <= n; i += 8)
        _mm256_storeu_ps((float *)out + i, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)((const ax_F16 *)a + i))));
    for (; i < n; i++) ((float *)out)[i] = _cvtsh_ss(((const ax_F16 *)a)[i]);
}

AX_LOOP(narrow_f16_natively) {
    int64_t i = 0;
    for (; i + 8 <= n; i += 8)
        _mm_storeu_si128((__m128i *)((ax_F16 *)out + i), _mm256_cvtps_ph(_mm256_loadu_ps((const float *)a + i), 0));
    for (; i < n; i++) ((ax_F16 *)out)[i] = _cvtss_sh(((const float *)a)[i], 0);
}
#endif

void AX_FOR_ISA(ax_install_casts)(ax_kernel_table *table) {
#define INSTALL(from, read, to) table->cast[AX_##from][AX_##to] = cast_##from##_##to;
#define INSTALL_ALL(from, read) EACH_TARGET(INSTALL, from, read)
    EACH_SOURCE(INSTALL_ALL)
#if defined(__F16C__)
    table->cast[AX_F16][AX_F32] = widen_f16_natively;
    table->cast[AX_F32][AX_F16] = narrow_f16_natively;
#endif
}
