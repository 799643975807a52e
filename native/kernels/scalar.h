/* The vocabulary of the op table's expressions: <tgmath.h>, `special.h`, and the type-generic helpers here. */
#pragma once

#include <stdbool.h>
#include <tgmath.h>

#include "kernels/element.h"
#include "kernels/isa.h"
#include "special/special.h"

#undef I

/* The C library's double versions of these two exceed 2 ULP. */
#undef tanh
#undef acosh
#define tanh(x) ((double)tanhl(x))
#define acosh(x) _Generic((x), ax_C64: cacoshf, ax_C128: cacosh, default: real_acosh)(x)

/* Extended precision is very slow on NaN, and is not needed far from 1. */
static inline double real_acosh(double x) { return !(x >= 1) ? NAN : x > 0x1p28 ? log(x) + M_LN2 : acoshl(x); }

#define SUFFIX F32
#define COMPLEX ax_C64
#include "kernels/scalar.inc"

#define SUFFIX F64
#define COMPLEX ax_C128
#include "kernels/scalar.inc"

/* Integers. Division by zero gives 0, and the lowest value divided by -1 wraps. */

AX_INLINE int64_t floor_divide_I64(int64_t a, int64_t b) {
    if (b == 0 || b == -1) return a * b;
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

AX_INLINE uint64_t floor_divide_U64(uint64_t a, uint64_t b) { return b ? a / b : 0; }

/* The rounded quotient of integers this narrow never crosses a whole number, and unlike theirs it vectorises. */
AX_INLINE int32_t floor_divide_I32(int32_t a, int32_t b) {
    bool trivial = b == 0 || b == -1;
    int32_t quotient = (int32_t)floor((double)a / (trivial ? 1 : b));
    return trivial ? a * b : quotient;
}

#define ax_floor_divide(a, b)                                                                                          \
    _Generic((a),                                                                                                      \
        float: floor_divide_F32,                                                                                       \
        double: floor_divide_F64,                                                                                      \
        int64_t: floor_divide_I64,                                                                                     \
        uint64_t: floor_divide_U64,                                                                                    \
        uint32_t: floor_divide_U64,                                                                                    \
        default: floor_divide_I32)(a, b)

#define ax_remainder(a, b)                                                                                             \
    _Generic((a),                                                                                                      \
        float: remainder_F32(a, b),                                                                                    \
        double: remainder_F64(a, b),                                                                                   \
        default: (b) == 0 ? 0 : (a) - ax_floor_divide(a, b) * (b))

/* Wraps, so it serves signed bases too. The caller refuses negative exponents. */
AX_INLINE uint64_t ax_integer_pow(uint64_t base, uint64_t exponent) {
    uint64_t result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) result *= base;
    return result;
}

/* Stein's algorithm. */
AX_INLINE uint64_t ax_gcd(uint64_t a, uint64_t b) {
    if (a == 1 || b == 1) return 1;
    if (a && b && (a >> 4 > b || b >> 4 > a)) a > b ? (a %= b) : (b %= a); /* which halving would take long over */
    if (!a || !b) return a | b;
    int twos = __builtin_ctzll(a | b);
    for (a >>= __builtin_ctzll(a), b >>= __builtin_ctzll(b); a != b; b >>= __builtin_ctzll(b)) {
        uint64_t least = a < b ? a : b;
        b = (a ^ b ^ least) - least, a = least;
    }
    return a << twos;
}

#define ax_count_bits(x) __builtin_popcountll(x)
#define ax_swap_bytes(x)                                                                                               \
    (sizeof(x) == 8   ? __builtin_bswap64(x)                                                                           \
     : sizeof(x) == 4 ? __builtin_bswap32(x)                                                                           \
     : sizeof(x) == 2 ? __builtin_bswap16(x)                                                                           \
                      : (x))
#define ax_shift_fits(count) ((uint64_t)(count) < 8 * sizeof(count))

/* Floats */

#define ax_signbit(x) _Generic((x), float: ax_bits_F32(x) >> 31, default: ax_bits_F64(x) >> 63)

#define ax_binary_exponent(x) _Generic((x), float: binary_exponent_F32, default: binary_exponent_F64)(x)
#define ax_scale_by_power(x, n) _Generic((x), float: scale_by_power_F32, default: scale_by_power_F64)(x, n)
#define ax_logaddexp(a, b) _Generic((a), float: logaddexp_F32, default: logaddexp_F64)(a, b)

AX_INLINE uint16_t ax_half_nextafter(uint16_t from, uint16_t to, uint16_t infinity) {
    int here = from & 0x7fff, there = to & 0x7fff;
    if (here > infinity || there > infinity) return here > infinity ? from : to;
    if (from == to || (here == 0 && there == 0)) return to;
    if (here == 0) return (to & 0x8000) | 1;
    return (from ^ to) & 0x8000 || here > there ? from - 1 : from + 1;
}

/* Complex numbers */

#define FOR_COMPLEX(name, z) _Generic((z), ax_C64: complex_##name##_F32, default: complex_##name##_F64)
#define ax_complex_multiply(a, b) FOR_COMPLEX(multiply, b)(a, b)
#define ax_complex_divide(a, b) FOR_COMPLEX(divide, b)(a, b)
#define ax_complex_pow(a, b) FOR_COMPLEX(pow, b)(a, b)
#define ax_complex_less(a, b) FOR_COMPLEX(less, b)(a, b)
/* Unlike `?:` on whole numbers, this vectorises. */
#define ax_complex_select(c, a, b) __builtin_complex(c ? __real__ a : __real__ b, c ? __imag__ a : __imag__ b)
#define ax_complex_sign(z) FOR_COMPLEX(sign, z)(z)

static inline ax_C128 ax_complex_expm1(ax_C128 z) {
    double x = creal(z), y = cimag(z);
    if (x == 0 && y == 0) return CMPLX(0, y);
    if (!(fabs(x) < 1)) {
        ax_C128 power = cexp(z);
        return CMPLX(creal(power) - 1, cimag(power));
    }
    double half_sine = sin(y / 2);
    return CMPLX(expm1(x) * cos(y) - 2 * half_sine * half_sine, exp(x) * sin(y));
}

static inline ax_C128 ax_complex_log1p(ax_C128 z) {
    double x = creal(z), y = cimag(z);
    if (!(fabs(x) < 0.5 && fabs(y) < 1)) return clog(CMPLX(1 + x, y));
    long double excess = 2.0L * x + ((long double)x * x + (long double)y * y); /* |1 + z|^2 - 1 */
    return CMPLX(y == 0 ? log1p(x) : log1p((double)excess) / 2, atan2(y, 1 + x));
}

/* The standard and C disagree on the sign of the zero at an infinite real part. */
static inline ax_C128 ax_complex_tanh(ax_C128 z) {
    return isinf(creal(z)) ? CMPLX(copysign(1.0, creal(z)), copysign(0.0, cimag(z))) : ctanh(z);
}

/* Ordering, with NaN winning. */

#define ax_less(a, b)                                                                                                  \
    ((bool)_Generic((a),                                                                                               \
         ax_C64: complex_less_F32(a, b),                                                                               \
         ax_C128: complex_less_F64(a, b),                                                                              \
         default: __real__(a) < __real__(b)))
#define ax_is_nan(x)                                                                                                   \
    ((bool)_Generic((x), float: (x) != (x), double: (x) != (x), ax_C64: (x) != (x), ax_C128: (x) != (x), default: 0))

#define GENERAL_MAXIMUM(a, b) (ax_less(b, a) | ax_is_nan(a) ? (a) : (b))
#define GENERAL_MINIMUM(a, b) (ax_less(a, b) | ax_is_nan(a) ? (a) : (b))
#define EXTREME(name, general, a, b)                                                                                   \
    _Generic((a), float: name##_F32(a, b), double: name##_F64(a, b), default: general(a, b))
#define ax_maximum(a, b) EXTREME(maximum, GENERAL_MAXIMUM, a, b)
#define ax_minimum(a, b) EXTREME(minimum, GENERAL_MINIMUM, a, b)
