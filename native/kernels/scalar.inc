/* A template: the helpers of scalar.h for the real dtype SUFFIX, and for COMPLEX over it. */

#define T FN(ax)
#define PAIR(real, imag) __builtin_complex((T)(real), (T)(imag))

/* NaN is chosen by its bits. With a second selection, the compiler makes branches, and the loop does not vectorise. */
AX_INLINE T FN(unless_nan)(T x, T otherwise) {
    __typeof__(FN(ax_bits)(x)) is_nan = x != x ? -1 : 0;
    return FN(ax_from_bits)((FN(ax_bits)(x) & is_nan) | (FN(ax_bits)(otherwise) & ~is_nan));
}

AX_INLINE T FN(maximum)(T a, T b) { return FN(unless_nan)(a, a > b ? a : b); }
AX_INLINE T FN(minimum)(T a, T b) { return FN(unless_nan)(a, a < b ? a : b); }

/* `fmod`, which is slow. While the quotient is a small whole number, one fused multiply-add is exact; a quotient that
 * was rounded up is one too large. */
AX_INLINE T FN(truncated_remainder)(T a, T b) {
    T size = fabs(a), unit = fabs(b), quotient = floor(size / unit);
    if (!AX_HAS_FMA || !(quotient < (sizeof(T) == 4 ? 0x1p23 : 0x1p52) && unit < INFINITY)) return fmod(a, b);
    T rest = fma(-quotient, unit, size);
    return copysign(rest < 0 ? fma(1 - quotient, unit, size) : rest, a);
}

static inline T FN(remainder)(T a, T b) {
    T rest = FN(truncated_remainder)(a, b);
    if (rest == 0) return copysign((T)0, b);
    return rest + FN(ax_from_bits)(FN(ax_bits)(b) & -(__typeof__(FN(ax_bits)(b)))((rest < 0) != (b < 0)));
}

/* Rounding `a / b` first could carry it up to a whole number, so the remainder is taken off beforehand. */
static inline T FN(floor_divide)(T a, T b) {
    if (b == 0 || !isfinite(a) || !isfinite(b)) return a / b;
    T rest = FN(truncated_remainder)(a, b);
    T near = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
    T quotient = floor(near) + (near - floor(near) > (T)0.5);
    return quotient == 0 ? copysign((T)0, a / b) : quotient;
}

/* These two have no call and no branch, so that they vectorise. */
enum { FN(FRACTION_BITS) = sizeof(T) == 4 ? 23 : 52, FN(LARGEST_EXPONENT) = sizeof(T) == 4 ? 127 : 1023 };

AX_INLINE T FN(binary_exponent)(T x) {
    T size = fabs(x), shift = size < 1 ? FN(FRACTION_BITS) + 1 : 0;
    int32_t stored = FN(ax_bits)(size * (size < 1 ? (T)(INT64_C(2) << FN(FRACTION_BITS)) : 1)) >> FN(FRACTION_BITS);
    T exponent = (T)(stored - (FN(LARGEST_EXPONENT) - 1)) - shift;
    return (size > 0) & (size < INFINITY) ? exponent : 0;
}

/* Three normal powers of two span every exponent that matters. The smallest step is first, so that a product which
 * rounds is followed only by steps that leave nothing of it. */
AX_INLINE T FN(scale_by_power)(T x, T exponent) {
    enum { UP = FN(LARGEST_EXPONENT), DOWN = 1 - UP };
    T raised = exponent > 3 * DOWN ? exponent : 3 * DOWN;
    int32_t rest = raised < 3 * UP ? raised : 3 * UP, steps[3];
    for (int i = 2; i >= 0; rest -= steps[i--]) steps[i] = rest < DOWN ? DOWN : rest > UP ? UP : rest;
    for (int i = 0; i < 3; i++) x *= FN(ax_from_bits)((__typeof__(FN(ax_bits)(x)))(steps[i] + UP) << FN(FRACTION_BITS));
    return FN(unless_nan)(exponent, x);
}

static inline T FN(logaddexp)(T a, T b) {
    if (a == b) return a + (T)M_LN2;
    return (a > b ? a : b) + log1p(exp(-fabs(a - b)));
}

/* The plain formula, as in NumPy: C's recovery of infinities would stop the loop from vectorising. */
AX_INLINE COMPLEX FN(complex_multiply)(COMPLEX a, COMPLEX b) {
    return PAIR(AX_TIMES(creal(a), creal(b)) - AX_TIMES(cimag(a), cimag(b)),
                AX_TIMES(creal(a), cimag(b)) + AX_TIMES(cimag(a), creal(b)));
}

/* Smith's method: dividing through by the larger part of `b` avoids overflow. */
AX_INLINE COMPLEX FN(complex_divide)(COMPLEX a, COMPLEX b) {
    bool wide = fabs(creal(b)) >= fabs(cimag(b));
    T large = wide ? creal(b) : cimag(b), small = wide ? cimag(b) : creal(b);
    T first = wide ? creal(a) : cimag(a), second = wide ? cimag(a) : creal(a);
    /* The sums below can still double a part. */
    T factor = fabs(first) + fabs(second) + fabs(large) < (T)(sizeof(T) == 4 ? 0x1p127 : 0x1p1023) ? 1 : (T)0.5;
    T ratio = small / large, divisor = large == 0 ? 0 : large * factor + small * factor * ratio;
    first *= factor, second *= factor;
    T real = large == 0 ? first : first + AX_TIMES(second, ratio);
    T imag = large == 0 ? second : wide ? second - AX_TIMES(first, ratio) : AX_TIMES(first, ratio) - second;
    return PAIR(real / divisor, imag / divisor);
}

/* Small whole exponents multiply, so that (1+1j)**2 is exact. */
static inline COMPLEX FN(complex_pow)(COMPLEX base, COMPLEX exponent) {
    T real = creal(exponent);
    if (exponent == 0) return 1;
    if (base == 0) return real > 0 ? 0 : PAIR(NAN, NAN);
    if (cimag(exponent) != 0 || !(fabs(real) < 100) || real != rint(real)) return (COMPLEX)cpow(base, exponent);
    int count = (int)fabs(real);
    for (; count % 2 == 0; count /= 2) base = FN(complex_multiply)(base, base);
    COMPLEX result = base;
    while (count /= 2) {
        base = FN(complex_multiply)(base, base);
        if (count % 2) result = FN(complex_multiply)(result, base);
    }
    return real < 0 ? FN(complex_divide)(1, result) : result;
}

AX_INLINE bool FN(complex_less)(COMPLEX a, COMPLEX b) {
    return creal(a) == creal(b) ? cimag(a) < cimag(b) : creal(a) < creal(b) && !isunordered(cimag(a), cimag(b));
}

static inline COMPLEX FN(complex_sign)(COMPLEX z) {
    T x = creal(z), y = cimag(z);
    if (z != z) return PAIR(NAN, NAN);
    if (z == 0) return 0;
    if (isinf(x) != 0 && isinf(y) == 0) return PAIR(copysign((T)1, x), 0);
    if (isinf(y) != 0 && isinf(x) == 0) return PAIR(0, copysign((T)1, y));
    T largest = fmax(fabs(x), fabs(y));
    if (isinf(hypot(x, y)) || !isnormal(largest)) x /= largest, y /= largest;
    return PAIR(x / hypot(x, y), y / hypot(x, y));
}

#undef PAIR
#undef T
#undef COMPLEX
#undef SUFFIX
