/* What every kernel starts with: the types that a dialect lacks, and conversions with the CPU's results. */

typedef U8 BOOL;
typedef U16 F16;
typedef U16 BF16;

#define AT(T, bytes, offset) (*(GLOBAL T *)((bytes) + (offset)))
#define PIPELINED _Pragma("unroll 4") /* so that several loads are under way at once */
#define EACH_LANE UNROLL for (int l = 0; l < LANES; l++)

#define LN_2 0.693147180559945309417
#define LN_10 2.30258509299404568402
#define HALF_PI 1.57079632679489661923

#define NOWHERE ((I64)((U64) - 1 >> 1)) /* the place of a tally of no elements */

FUNCTION I64 lesser(I64 a, I64 b) { return a < b ? a : b; }
FUNCTION I64 larger(I64 a, I64 b) { return a > b ? a : b; }

/* A float that is out of an integer's range gives the lowest signed value. */
#define DEFINE_FOR_REAL(R, C)                                                                                          \
    typedef struct {                                                                                                   \
        R re, im;                                                                                                      \
    } C;                                                                                                               \
    FUNCTION C make_##C(R re, R im) {                                                                                  \
        C z = {re, im};                                                                                                \
        return z;                                                                                                      \
    }                                                                                                                  \
    FUNCTION I32 R##_to_I32(R x) { return (I32)(x >= -0x1p31f && x < 0x1p31f ? x : -0x1p31f); }                        \
    FUNCTION I64 R##_to_I64(R x) { return (I64)(x >= -0x1p63f && x < 0x1p63f ? x : -0x1p63f); }                        \
    FUNCTION U64 R##_to_U64(R x) { return x >= 0x1p63f ? R##_to_I64(x - 0x1p63f) ^ (U64)1 << 63 : R##_to_I64(x); }

DEFINE_FOR_REAL(F32, C64)

/* The 16-bit floats are only stored. They are converted by their bits, which needs no subnormal float32. */

FUNCTION F32 widen_BF16(BF16 x) { return from_bits_F32((U32)x << 16); }

FUNCTION BF16 narrow_BF16(F32 x) {
    U32 bits = bits_F32(x), half_unit = 0x7fff + (bits >> 16 & 1);
    return x == x ? (bits + half_unit) >> 16 : bits >> 16 | 0x40;
}

#ifndef HAS_F16_CASTS
FUNCTION F32 widen_F16(F16 x) {
    U32 exponent = x >> 10 & 31, fraction = x & 1023;
    U32 size =
        exponent ? (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13 : bits_F32(fraction * 0x1p-24f);
    return from_bits_F32((U32)(x >> 15) << 31 | size);
}

FUNCTION F16 narrow_F16(F32 x) {
    F32 size = fabs(x);
    U32 bits = bits_F32(size), rounded = (bits + 0xfff + (bits >> 13 & 1) >> 13) - (112 << 10);
    U32 tiny = bits_F32(size + 0.5f) & 0x7ff; /* in units of the last place of 0.5f, which is 2^-24 */
    return (bits_F32(x) >> 31 << 15) | (size < 0x1p-14f ? tiny : size < 65520 ? rounded : x == x ? 0x7c00 : 0x7e00);
}
#endif

/* The neighbour of `from` towards `to`, by the bits of either 16-bit float. */
FUNCTION U16 half_nextafter(U16 from, U16 to, U16 infinity) {
    I32 a = from >> 15 ? -(from & 0x7fff) : from, b = to >> 15 ? -(to & 0x7fff) : to;
    if ((from & 0x7fff) > infinity) return from;
    if ((to & 0x7fff) > infinity || a == b) return to;
    return a == 0 ? (to & 0x8000) + 1 : (a < b) == (a > 0) ? from + 1 : from - 1;
}

#if HAS_F64
DEFINE_FOR_REAL(F64, C128)

/* An inexact result is made odd, so that rounding it again is as good as rounding once. */
FUNCTION F32 odd_F32(F64 x) {
    F32 near = (F32)x;
    return near == x || x != x ? near : from_bits_F32(bits_F32(near) - (fabs((F64)near) > fabs(x)) | 1);
}
#endif
