/* A template: the elementary functions for the real dtype SUFFIX, whose bits are BITS. PICK chooses between a value
 * for single and for double precision.
 *
 * These have no branches or tables, so the compiler vectorises the loops that call them, and a loop's tail gives
 * the same bits as its body. Each is within 2 ULP wherever its `_covers` function is true. The polynomials are
 * described in tools/fit_polynomials.py. */

#define T FN(ax)
#define PAIR FN(pair)
#define FRACTION PICK(23, 52)
#define BIAS PICK(127, 1023)
#define SMALLEST_NORMAL PICK(FLT_MIN, DBL_MIN)
#define LARGEST PICK(FLT_MAX, DBL_MAX)
/* Numbers between these can be squared, or multiplied and their rounding error kept. */
#define SAFE_LOW PICK(0x1p-40f, 0x1p-400)
#define SAFE_HIGH PICK(0x1p40f, 0x1p400)
/* Below this, an odd function with slope 1 equals its argument. */
#define NEGLIGIBLE PICK(0x1p-13f, 0x1p-28)
/* Adding this rounds a small number to a whole one, which the low bits of the sum then hold. */
#define ROUNDER PICK(0x1.8p23f, 0x1.8p52)
#define BITS_OF FN(ax_bits)
#define FROM_BITS FN(ax_from_bits)
#define POLY(name, x) FN(horner)(FN(name), sizeof FN(name) / sizeof(T), x)
#define COVERS(name, condition)                                                                                        \
    AX_INLINE bool FN(vec_##name##_covers)(__attribute__((unused)) T x) { return condition; }

/* An unevaluated sum, for about twice the precision. */
typedef struct {
    T high, low;
} PAIR;

/* Exact if |a| >= |b|. */
AX_INLINE PAIR FN(add_exactly)(T a, T b) {
    T sum = a + b;
    return (PAIR){sum, (a - sum) + b};
}

AX_INLINE PAIR FN(multiply_exactly)(T a, T b) {
    T product = a * b;
    return (PAIR){product, fma(a, b, -product)};
}

AX_INLINE T FN(horner)(const T *coefficients, int count, T x) {
    T sum = coefficients[count - 1];
    AX_UNROLL(32)
    for (int i = count - 2; i >= 0; i--) sum = fma(sum, x, coefficients[i]);
    return sum;
}

AX_INLINE T FN(negate_if)(BITS odd, T x) { return FROM_BITS(BITS_OF(x) ^ odd << (8 * sizeof(T) - 1)); }

/* Exponentials */

/* x = n ln 2 + high + low, with |high| <= ln 2 / 2. `whole` is ROUNDER + n. */
typedef struct {
    T whole, high, low;
} FN(octaves);

AX_INLINE FN(octaves) FN(split_octaves)(T x) {
    T whole = fma(x, FN(INVERSE_LN2)[0], ROUNDER), n = whole - ROUNDER;
    return (FN(octaves)){whole, fma(n, -FN(LN2)[0], x), n * -FN(LN2)[1]};
}

/* exp(high + low) - 1 - high */
AX_INLINE T FN(exp_tail)(FN(octaves) x) {
    T r = x.high + x.low;
    return fma(r * r, POLY(EXP, r), x.low);
}

AX_INLINE T FN(power_of_two)(BITS n) { return FROM_BITS((n + BIAS) << FRACTION); }

/* In two steps, so that the result may be subnormal or overflow. */
AX_INLINE T FN(scale_by_octaves)(T x, T whole) {
    BITS n = BITS_OF(whole), half = n >> 1;
    return x * FN(power_of_two)(half) * FN(power_of_two)(n - half);
}

#define EXP_LOWEST PICK(-104.0f, -745.2)
#define EXP_HIGHEST PICK(89.0f, 710.0)
#define EXP_NORMAL PICK(86.0f, 707.0)

COVERS(exp, true)
AX_INLINE T FN(vec_exp)(T x) {
    /* Underflow is slow on some CPUs, so what would vanish is masked before and after. */
    BITS keep = x < EXP_LOWEST ? 0 : ~(BITS)0;
    FN(octaves) parts = FN(split_octaves)(FROM_BITS(BITS_OF(x > EXP_HIGHEST ? EXP_HIGHEST : x) & keep));
    T r = parts.high + parts.low;
    return FROM_BITS(BITS_OF(FN(scale_by_octaves)(1 + fma(r * r, POLY(EXP, r), r), parts.whole)) & keep);
}

COVERS(expm1, x < EXP_NORMAL)
AX_INLINE T FN(vec_expm1)(T x) {
    FN(octaves) parts = FN(split_octaves)(x < -64 ? -64 : x);
    T scale = FN(power_of_two)(BITS_OF(parts.whole));
    PAIR base = FN(add_exactly)(scale, -1);
    return copysign(fma(scale, parts.high, base.high) + fma(scale, FN(exp_tail)(parts), scale > 1 ? base.low : 0), x);
}

/* With |x| = n ln 2 + r: the hyperbolic sine and cosine of n ln 2, sinh(r) - high, and cosh(r) - 1. */
typedef struct {
    T sinh_whole, cosh_whole, high, odd, even;
} FN(hyperbolic);

AX_INLINE FN(hyperbolic) FN(split_hyperbolic)(T x) {
    FN(octaves) parts = FN(split_octaves)(fabs(x));
    T up = FN(power_of_two)(BITS_OF(parts.whole) - 1), down = FN(power_of_two)(-BITS_OF(parts.whole) - 1);
    T r = parts.high + parts.low, z = r * r;
    return (FN(hyperbolic)){up - down, up + down, parts.high, fma(r * z, POLY(SINH, z), parts.low), z * POLY(COSH, z)};
}

COVERS(sinh, fabs(x) < EXP_NORMAL)
AX_INLINE T FN(vec_sinh)(T x) {
    FN(hyperbolic) h = FN(split_hyperbolic)(x);
    return copysign(fma(h.cosh_whole, h.high, h.sinh_whole) + fma(h.cosh_whole, h.odd, h.sinh_whole * h.even), x);
}

COVERS(cosh, fabs(x) < EXP_NORMAL)
AX_INLINE T FN(vec_cosh)(T x) {
    FN(hyperbolic) h = FN(split_hyperbolic)(x);
    return h.cosh_whole + fma(h.sinh_whole, h.high, fma(h.sinh_whole, h.odd, h.cosh_whole * h.even));
}

COVERS(tanh, true)
AX_INLINE T FN(vec_tanh)(T x) {
    T a = fabs(x) > 20 ? 20 : fabs(x), z = a * a;
    FN(octaves) parts = FN(split_octaves)(2 * a);
    T r = parts.high + parts.low, scale = FN(power_of_two)(BITS_OF(parts.whole));
    T far = 1 - 2 / fma(scale, fma(r * r, POLY(EXP, r), r), scale + 1), near = fma(a * z, POLY(TANH, z), a);
    return copysign(a < (T)0.5625 ? near : far, x);
}

/* Logarithms */

/* x = 2^high (1 + low), with 1 + low between the square roots of 1/2 and 2. */
AX_INLINE PAIR FN(split_exponent)(T x) {
    BITS shifted = BITS_OF(x) + (BITS_OF(1) - BITS_OF((T)M_SQRT1_2));
    T fraction = FROM_BITS((shifted & (((BITS)1 << FRACTION) - 1)) + BITS_OF((T)M_SQRT1_2));
    return (PAIR){FROM_BITS(BITS_OF(ROUNDER) + (shifted >> FRACTION)) - (ROUNDER + BIAS), fraction - 1};
}

/* log(x) + extra, for a small `extra`. With s = f / (2 + f), log(1 + f) = 2 atanh(s) and 2 s = f - s f. */
AX_INLINE T FN(log_plus)(T x, T extra) {
    PAIR parts = FN(split_exponent)(x);
    T n = parts.high, f = parts.low, s = f / (2 + f), z = s * s, half_square = f * f / 2;
    T rest = fma(s, fma(z, POLY(LOG, z), half_square), fma(n, FN(LN2)[1], extra));
    return fma(n, FN(LN2)[0], f - (half_square - rest));
}

AX_INLINE T FN(log_of_pair)(PAIR x) { return FN(log_plus)(x.high, x.low / x.high); }

/* log(x) to about 11 more bits, which `pow` needs: the terms in s and s^3 are both kept as pairs. */
AX_INLINE PAIR FN(log_as_pair)(T x) {
    PAIR parts = FN(split_exponent)(x);
    T n = parts.high, f = parts.low, inverse = 1 / (2 + f), s = f * inverse;
    T s_low = fma(-s, f, f - 2 * s) * inverse;
    PAIR z = FN(multiply_exactly)(s, s), cube = FN(multiply_exactly)(z.high, s);
    PAIR cubic = FN(multiply_exactly)(cube.high, FN(TWO_THIRDS)[0]);
    T low = fma(fma(z.low, s, cube.low), FN(TWO_THIRDS)[0], cubic.low);
    low = fma(cube.high, fma(z.high, POLY(LOG_BEYOND_CUBE, z.high), FN(TWO_THIRDS)[1]), low);
    low = fma(2 * s_low, fma(z.high, 1 + z.high, (T)1), low);
    PAIR series = FN(add_exactly)(2 * s, cubic.high), whole = FN(multiply_exactly)(n, FN(LN2)[0]);
    PAIR sum = FN(add_exactly)(whole.high, series.high);
    return FN(add_exactly)(sum.high, (sum.low + fma(n, FN(LN2)[1], whole.low)) + (series.low + low));
}

AX_INLINE T FN(log_times)(T x, const T *factor) {
    PAIR y = FN(log_as_pair)(x);
    return fma(y.high, factor[0], fma(y.high, factor[1], y.low * factor[0]));
}

COVERS(log, (x >= SMALLEST_NORMAL) & (x <= LARGEST))
AX_INLINE T FN(vec_log)(T x) { return FN(log_plus)(x, 0); }

COVERS(log2, FN(vec_log_covers)(x))
AX_INLINE T FN(vec_log2)(T x) { return FN(log_times)(x, FN(INVERSE_LN2)); }

COVERS(log10, FN(vec_log_covers)(x))
AX_INLINE T FN(vec_log10)(T x) { return FN(log_times)(x, FN(INVERSE_LN10)); }

COVERS(log1p, (x > -1) & (x <= LARGEST))
AX_INLINE T FN(vec_log1p)(T x) { return copysign(FN(log_of_pair)(FN(add_exactly)(x > 1 ? x : 1, x > 1 ? 1 : x)), x); }

AX_INLINE bool FN(vec_logaddexp_covers)(T a, T b) { return a - b == a - b; }
AX_INLINE T FN(vec_logaddexp)(T a, T b) { return (a > b ? a : b) + FN(vec_log1p)(FN(vec_exp)(-fabs(a - b))); }

/* log(a + sqrt(a^2 + one)), where `one` is 1 or -1. */
AX_INLINE T FN(log_with_root)(T a, T one) {
    PAIR square = FN(multiply_exactly)(a, a);
    T sum = fma(a, a, one), sum_low = one > 0 ? fma(a, a, 1 - sum) : (square.high - 1 - sum) + square.low;
    T root = sqrt(sum), root_low = (fma(-root, root, sum) + sum_low) / (2 * root);
    PAIR total = one > 0 ? FN(add_exactly)(root, a) : FN(add_exactly)(a, root);
    return FN(log_of_pair)((PAIR){total.high, total.low + root_low});
}

COVERS(asinh, fabs(x) < SAFE_HIGH)
AX_INLINE T FN(vec_asinh)(T x) {
    T y = FN(log_with_root)(fabs(x), 1);
    return fabs(x) < NEGLIGIBLE ? x : copysign(y, x);
}

COVERS(acosh, (x > 1) & (x < SAFE_HIGH))
AX_INLINE T FN(vec_acosh)(T x) { return FN(log_with_root)(x, -1); }

COVERS(atanh, fabs(x) < 1)
AX_INLINE T FN(vec_atanh)(T x) {
    PAIR above = FN(add_exactly)(1, fabs(x)), below = FN(add_exactly)(1, -fabs(x));
    T ratio = above.high / below.high;
    T excess = fma(-ratio, below.high, above.high) + fma(-ratio, below.low, above.low);
    T y = FN(log_plus)(ratio, excess / above.high) / 2;
    return fabs(x) < NEGLIGIBLE ? x : copysign(y, x);
}

AX_INLINE bool FN(vec_pow_covers)(T x, T y) {
    return FN(vec_log_covers)(fabs(x)) & (fabs(y) < ROUNDER / 4) & ((x > 0) | (y + ROUNDER - ROUNDER == y));
}

/* The error before the last rounding is well under half a unit, so representable powers come out exactly. */
AX_INLINE T FN(vec_pow)(T x, T y) {
    PAIR logarithm = FN(log_as_pair)(fabs(x)), exponent = FN(multiply_exactly)(logarithm.high, y);
    T clamped = exponent.high > EXP_HIGHEST ? EXP_HIGHEST : exponent.high < EXP_LOWEST ? EXP_LOWEST : exponent.high;
    FN(octaves) parts = FN(split_octaves)(clamped);
    parts.low += clamped == exponent.high ? fma(logarithm.low, y, exponent.low) : 0;
    PAIR head = FN(add_exactly)(1, parts.high);
    T magnitude = FN(scale_by_octaves)(head.high + (head.low + FN(exp_tail)(parts)), parts.whole);
    return FN(negate_if)(BITS_OF(y + ROUNDER) & BITS_OF(x) >> (8 * sizeof(T) - 1), magnitude);
}

AX_INLINE bool FN(vec_hypot_covers)(T a, T b) {
    T sum = fabs(a) + fabs(b);
    return (sum < SAFE_HIGH) & ((sum > SAFE_LOW) | (sum == 0));
}

AX_INLINE T FN(vec_hypot)(T a, T b) {
    T large = fabs(a) > fabs(b) ? a : b, small = fabs(a) > fabs(b) ? b : a;
    return sqrt(fma(large, large, small * small));
}

/* Trigonometry */

/* x = quarter pi / 2 + r, with |r| <= pi / 4. */
typedef struct {
    BITS quarter;
    PAIR sine, cosine; /* of r */
} FN(angle);

AX_INLINE FN(angle) FN(split_angle)(T x) {
    T whole = fma(x, (T)M_2_PI, ROUNDER), n = whole - ROUNDER;
    PAIR second = FN(multiply_exactly)(n, -FN(HALF_PI)[1]);
    PAIR r = FN(add_exactly)(fma(n, -FN(HALF_PI)[0], x), second.high);
    r = FN(add_exactly)(r.high, fma(n, -FN(HALF_PI)[2], r.low + second.low));
    T z = r.high * r.high, cosine = fma((T)-0.5 * r.high, r.high, (T)1);
    T cosine_low = fma((T)-0.5 * r.high, r.high, 1 - cosine);
    return (FN(angle)){BITS_OF(whole),
                       {r.high, fma(r.high * z, POLY(SIN, z), r.low * cosine)},
                       {cosine, fma(z * z, POLY(COS, z), fma(-r.high, r.low, cosine_low))}};
}

AX_INLINE T FN(sine_in_quarter)(FN(angle) angle, BITS quarter) {
    T sine = angle.sine.high + angle.sine.low, cosine = angle.cosine.high + angle.cosine.low;
    return FN(negate_if)(quarter >> 1, quarter & 1 ? cosine : sine);
}

COVERS(sin, fabs(x) < PICK(0x1p17f, 0x1p30))
AX_INLINE T FN(vec_sin)(T x) {
    FN(angle) angle = FN(split_angle)(fabs(x));
    return FN(negate_if)(ax_signbit(x), FN(sine_in_quarter)(angle, angle.quarter));
}

COVERS(cos, FN(vec_sin_covers)(x))
AX_INLINE T FN(vec_cos)(T x) {
    FN(angle) angle = FN(split_angle)(x);
    return FN(sine_in_quarter)(angle, angle.quarter + 1);
}

COVERS(tan, FN(vec_sin_covers)(x))
AX_INLINE T FN(vec_tan)(T x) {
    FN(angle) angle = FN(split_angle)(fabs(x));
    bool odd = angle.quarter & 1;
    PAIR s = FN(add_exactly)(angle.sine.high, angle.sine.low), c = FN(add_exactly)(angle.cosine.high, angle.cosine.low);
    PAIR top = {odd ? c.high : s.high, odd ? c.low : s.low}, bottom = {odd ? s.high : c.high, odd ? s.low : c.low};
    T inverse = 1 / bottom.high, ratio = top.high * inverse;
    T excess = fma(-ratio, bottom.high, top.high) + fma(-ratio, bottom.low, top.low);
    return FN(negate_if)(angle.quarter ^ ax_signbit(x), fma(excess, inverse, ratio));
}

/* quarters pi / 2 + factor (x.high + x.low) */
AX_INLINE T FN(from_quarters)(T quarters, T factor, PAIR x) {
    PAIR head = FN(add_exactly)(quarters * FN(HALF_PI)[0], factor * x.high);
    return head.high + fma(factor, x.low, fma(quarters, FN(HALF_PI)[1], head.low));
}

/* The inverse sine of |x| up to 1/2, and beyond that of sqrt((1 - |x|) / 2), which is half of acos(|x|). */
AX_INLINE PAIR FN(reduced_asin)(T x) {
    bool far = fabs(x) > (T)0.5;
    T z = far ? (1 - fabs(x)) / 2 : x * x, root = sqrt(z), s = far ? root : fabs(x);
    return (PAIR){s, s * z * POLY(ASIN, z)};
}

COVERS(asin, true)
AX_INLINE T FN(vec_asin)(T x) {
    bool far = fabs(x) > (T)0.5;
    return copysign(FN(from_quarters)(far ? 1 : 0, far ? -2 : 1, FN(reduced_asin)(x)), x);
}

COVERS(acos, true)
AX_INLINE T FN(vec_acos)(T x) {
    bool far = fabs(x) > (T)0.5;
    T sign = copysign((T)1, x);
    return FN(from_quarters)(far ? 1 - sign : 1, far ? 2 * sign : -sign, FN(reduced_asin)(x));
}

AX_INLINE bool FN(vec_atan2_covers)(T y, T x) {
    T sum = fabs(x) + fabs(y);
    return (sum > SAFE_LOW) & (sum < SAFE_HIGH) & ((fabs(y) > SAFE_LOW * SAFE_LOW) | (y == 0));
}

AX_INLINE T FN(vec_atan2)(T y, T x) {
    bool steep = fabs(y) > fabs(x);
    T large = steep ? fabs(y) : fabs(x), small = steep ? fabs(x) : fabs(y), sign = copysign((T)1, x);
    T inverse = 1 / large, t = small * inverse, t_low = fma(-t, large, small) * inverse, z = t * t;
    PAIR angle = {t, fma(t * z, POLY(ATAN, z), t_low * fma((T)-0.5, z, (T)1))};
    return copysign(FN(from_quarters)(steep ? 1 : 1 - sign, steep ? -sign : sign, angle), y);
}

COVERS(atan, fabs(x) < SAFE_HIGH)
AX_INLINE T FN(vec_atan)(T x) { return FN(vec_atan2)(x, 1); }

#undef T
#undef PAIR
#undef FRACTION
#undef BIAS
#undef SMALLEST_NORMAL
#undef LARGEST
#undef SAFE_LOW
#undef SAFE_HIGH
#undef NEGLIGIBLE
#undef ROUNDER
#undef BITS_OF
#undef FROM_BITS
#undef POLY
#undef COVERS
#undef EXP_LOWEST
#undef EXP_HIGHEST
#undef EXP_NORMAL
#undef PICK
#undef BITS
#undef SUFFIX
