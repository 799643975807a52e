/* A template: the elementary functions on vectors of the real dtype SUFFIX, in the vocabulary of lanes.inc.
 *
 * A lane's result does not depend on the others. Each is within 2 ULP wherever its `_covers` function is true. The
 * polynomials are described in tools/fit_polynomials.py. */

#ifndef PAIR
#define PAIR FN(pair)
#define FRACTION PICK(23, 52)
#define BIAS PICK(127, 1023)
#define LARGEST PICK(FLT_MAX, DBL_MAX)
/* Numbers between these can be squared, or multiplied and their rounding error kept. */
#define SAFE_LOW PICK(0x1p-40f, 0x1p-400)
#define SAFE_HIGH PICK(0x1p40f, 0x1p400)
/* Below this, an odd function with slope 1 equals its argument. */
#define NEGLIGIBLE PICK(0x1p-13f, 0x1p-28)
/* Adding this rounds a small number to a whole one, which the low bits of the sum then hold. */
#define ROUNDER PICK(0x1.8p23f, 0x1.8p52)
#define EXP_LOWEST PICK(-104.0f, -745.2)
#define EXP_HIGHEST PICK(89.0f, 710.0)
#define EXP_NORMAL PICK(86.0f, 707.0)
#define POLY(name, x) FN(horner)(FN(name), sizeof FN(name) / sizeof(T), x)
#define EVERYWHERE ((MASK) ~(MASK){0})
#define COVERS(name, condition)                                                                                        \
    AX_INLINE MASK FN(vec_##name##_covers)(__attribute__((unused)) V x) { return condition; }
#define SUM_OF(a, b) FN(add_exactly)(VEC(a), VEC(b))
#define PRODUCT_OF(a, b) FN(multiply_exactly)(VEC(a), VEC(b))
#endif

/* An unevaluated sum, for about twice the precision. */
typedef struct {
    V high, low;
} PAIR;

/* Exact if |a| >= |b|. */
AX_INLINE PAIR FN(add_exactly)(V a, V b) {
    V sum = a + b;
    return (PAIR){sum, (a - sum) + b};
}

AX_INLINE PAIR FN(multiply_exactly)(V a, V b) {
    V product = a * b;
    return (PAIR){product, FMA(a, b, -product)};
}

AX_INLINE V FN(horner)(const T *coefficients, int count, V x) {
    V sum = VEC(coefficients[count - 1]);
    AX_UNROLL(32)
    for (int i = count - 2; i >= 0; i--) sum = FMA(sum, x, coefficients[i]);
    return sum;
}

AX_INLINE V FN(times_sign_of)(V y, V x) { return (V)((BITS)y ^ ((BITS)x & SIGN_BIT)); }
AX_INLINE V FN(with_sign_of)(V y, V x) { return FN(times_sign_of)(ABS(y), x); }

/* Exponentials */

/* x = n ln 2 + high + low, with |high| <= ln 2 / 2. `whole` is ROUNDER + n. */
typedef struct {
    V whole, high, low;
} FN(octaves);

AX_INLINE FN(octaves) FN(split_octaves)(V x) {
    V whole = FMA(x, FN(INVERSE_LN2)[0], ROUNDER), n = whole - ROUNDER;
    return (FN(octaves)){whole, FMA(n, -FN(LN2)[0], x), n * -FN(LN2)[1]};
}

/* exp(high + low) - 1 - high */
AX_INLINE V FN(exp_tail)(FN(octaves) x) {
    V r = x.high + x.low;
    return FMA(r * r, POLY(EXP_TAIL, r), x.low);
}

AX_INLINE V FN(power_of_two)(BITS n) { return (V)((n + BIAS) << FRACTION); }

/* x 2^n, where that is a normal number. */
AX_INLINE V FN(shift_by_octaves)(V x, V whole) {
#if defined(__AVX512F__)
    return X86(scalef)(x, whole - ROUNDER);
#else
    return (V)((BITS)x + ((BITS)whole << FRACTION));
#endif
}

/* x 2^n, which may be subnormal or overflow, and 0 outside `kept`. Underflow is slow on some CPUs, so what would vanish
 * is not computed. */
AX_INLINE V FN(scale_by_octaves)(V x, V whole, MASK kept) {
#if defined(__AVX512F__)
    return X86(maskz_scalef)(kept, x, whole - ROUNDER);
#else
    BITS n = (BITS)whole & kept, half = n >> 1;
    return (V)((BITS)x & kept) * FN(power_of_two)(half) * FN(power_of_two)(n - half);
#endif
}

AX_INLINE V FN(exp_within_octave)(V r) { return FMA(r, FMA(r, POLY(EXP, r), 1), 1); }

COVERS(exp, EVERYWHERE)
AX_INLINE V FN(vec_exp)(V x) {
    V tame = MIN(EXP_HIGHEST, x);
    FN(octaves) parts = FN(split_octaves)(tame);
    V within = FN(exp_within_octave)(FMA(parts.whole - ROUNDER, -FN(LN2)[1], parts.high));
#if !defined(__AVX512F__)
    if (FN(lanes_in)(LESS(ABS(x), EXP_NORMAL)) == FN(lanes_in)(EVERYWHERE))
        return FN(shift_by_octaves)(within, parts.whole);
#endif
    return FN(scale_by_octaves)(within, parts.whole, ~LESS(x, EXP_LOWEST));
}

COVERS(exp2, EVERYWHERE)
AX_INLINE V FN(vec_exp2)(V x) {
    V tame = MIN(BIAS + 2, x), whole = tame + ROUNDER, part = tame - (whole - ROUNDER);
    V within = FN(exp_within_octave)(FMA(part, FN(LN2)[0], part * FN(LN2)[1]));
    return FN(scale_by_octaves)(within, whole, ~LESS(x, -BIAS - FRACTION - 1));
}

/* For a moderate `x`, where an error in its last place is small beside the final result's. */
AX_INLINE V FN(rough_exp)(V x) {
    FN(octaves) parts = FN(split_octaves)(x);
    return FN(shift_by_octaves)(FN(exp_within_octave)(parts.high), parts.whole);
}

COVERS(expm1, LESS(x, EXP_NORMAL))
AX_INLINE V FN(vec_expm1)(V x) {
    FN(octaves) parts = FN(split_octaves)(MAX(-64, x));
    V scale = FN(power_of_two)((BITS)parts.whole);
    PAIR base = SUM_OF(scale, -1);
    V rest = FMA(scale, FN(exp_tail)(parts), IF(LESS(1, scale), base.low, 0));
    return FN(with_sign_of)(FMA(scale, parts.high, base.high) + rest, x);
}

/* With |x| = n ln 2 + r: the hyperbolic sine and cosine of n ln 2, sinh(r) - high, and cosh(r) - 1. */
typedef struct {
    V sinh_whole, cosh_whole, high, odd, even;
} FN(hyperbolic);

AX_INLINE FN(hyperbolic) FN(split_hyperbolic)(V x) {
    FN(octaves) parts = FN(split_octaves)(ABS(x));
    V up = FN(power_of_two)((BITS)parts.whole - 1), down = FN(power_of_two)(-(BITS)parts.whole - 1);
    V r = parts.high + parts.low, z = r * r;
    return (FN(hyperbolic)){up - down, up + down, parts.high, FMA(r * z, POLY(SINH, z), parts.low), z * POLY(COSH, z)};
}

COVERS(sinh, LESS(ABS(x), EXP_NORMAL))
AX_INLINE V FN(vec_sinh)(V x) {
    FN(hyperbolic) h = FN(split_hyperbolic)(x);
    return FN(with_sign_of)(FMA(h.cosh_whole, h.high, h.sinh_whole) + FMA(h.cosh_whole, h.odd, h.sinh_whole * h.even),
                            x);
}

COVERS(cosh, LESS(ABS(x), EXP_NORMAL))
AX_INLINE V FN(vec_cosh)(V x) {
    FN(hyperbolic) h = FN(split_hyperbolic)(x);
    return h.cosh_whole + FMA(h.sinh_whole, h.high, FMA(h.sinh_whole, h.odd, h.cosh_whole * h.even));
}

/* In these two, NaN takes the formula for small arguments. */
COVERS(tanh, EVERYWHERE)
AX_INLINE V FN(vec_tanh)(V x) {
    V a = ABS(x), z = a * a, far = 1 - 2 / (FN(rough_exp)(MIN(a + a, 40)) + 1);
    return FN(times_sign_of)(IF(AT_MOST(0.625, a), far, FMA(a * z, POLY(TANH, z), a)), x);
}

AX_INLINE V FN(erf_near)(V x) { return FMA(x, POLY(ERF, x * x), x); }

COVERS(erf, EVERYWHERE)
AX_INLINE V FN(vec_erf)(V x) {
    V a = ABS(x), far = 1 - FN(rough_exp)(POLY(LOG_ERFC, MAX(MIN(a, 6) - 1, 0)));
    return FN(times_sign_of)(IF(AT_MOST(1, a), far, FN(erf_near)(a)), x);
}

/* Logarithms */

/* x = 2^high (1 + low), with 1 + low between the square roots of 1/2 and 2. */
AX_INLINE PAIR FN(split_exponent)(V x) {
    BITS shifted = (BITS)x - WORD(M_SQRT1_2);
    V fraction = (V)((shifted & (WORD(PICK(FLT_MIN, DBL_MIN)) - 1)) + WORD(M_SQRT1_2));
#if PICK(1, 0) || defined(__AVX512DQ__) || defined(__aarch64__)
    return (PAIR){__builtin_convertvector((SIGNED)shifted >> FRACTION, V), fraction - 1};
#else /* there is no instruction for that shift, or that conversion */
    return (PAIR){(V)(WORD(ROUNDER) + ((shifted + WORD(1)) >> FRACTION)) - (ROUNDER + BIAS), fraction - 1};
#endif
}

/* log(1 + f) - f + extra. In double precision, with s = f / (2 + f), log(1 + f) = 2 atanh(s) and 2 s = f - s f. */
AX_INLINE V FN(log_tail)(V f, V extra) {
#if PICK(1, 0)
    return FMA(f * f, POLY(LOG1P, f), extra);
#else
    V s = f / (2 + f), z = s * s, half_square = f * f / 2;
    return FMA(s, FMA(z, POLY(LOG, z), half_square), extra) - half_square;
#endif
}

/* log(x) + extra, for a small `extra`. */
AX_INLINE V FN(log_plus)(V x, V extra) {
    PAIR parts = FN(split_exponent)(x);
    return FMA(parts.high, FN(LN2)[0], parts.low + FN(log_tail)(parts.low, FMA(parts.high, FN(LN2)[1], extra)));
}

AX_INLINE V FN(log_of_pair)(PAIR x) { return FN(log_plus)(x.high, x.low / x.high); }

/* log(x) to about 11 more bits, which `pow` needs: the terms in s and s^3 are both kept as pairs. */
AX_INLINE PAIR FN(log_as_pair)(V x) {
    PAIR parts = FN(split_exponent)(x);
    V n = parts.high, f = parts.low, inverse = 1 / (2 + f), s = f * inverse;
    V s_low = FMA(-s, f, f - 2 * s) * inverse;
    PAIR z = PRODUCT_OF(s, s), cube = PRODUCT_OF(z.high, s), cubic = PRODUCT_OF(cube.high, FN(TWO_THIRDS)[0]);
    V low = FMA(FMA(z.low, s, cube.low), FN(TWO_THIRDS)[0], cubic.low);
    low = FMA(cube.high, FMA(z.high, POLY(LOG_BEYOND_CUBE, z.high), FN(TWO_THIRDS)[1]), low);
    low = FMA(2 * s_low, FMA(z.high, 1 + z.high, 1), low);
    PAIR series = SUM_OF(2 * s, cubic.high), whole = PRODUCT_OF(n, FN(LN2)[0]), sum = SUM_OF(whole.high, series.high);
    return SUM_OF(sum.high, (sum.low + FMA(n, FN(LN2)[1], whole.low)) + (series.low + low));
}

/* factor log(1 + f) + extra */
AX_INLINE V FN(log_times)(V f, const T *factor, V extra) {
    return FMA(f, factor[0], FMA(FN(log_tail)(f, VEC(0)), factor[0], FMA(f, factor[1], extra)));
}

COVERS(log, AT_MOST(PICK(FLT_MIN, DBL_MIN), x) & AT_MOST(x, LARGEST))
AX_INLINE V FN(vec_log)(V x) { return FN(log_plus)(x, VEC(0)); }

COVERS(log2, FN(vec_log_covers)(x))
AX_INLINE V FN(vec_log2)(V x) {
    PAIR parts = FN(split_exponent)(x);
    return parts.high + FN(log_times)(parts.low, FN(INVERSE_LN2), VEC(0));
}

COVERS(log10, FN(vec_log_covers)(x))
AX_INLINE V FN(vec_log10)(V x) {
    PAIR parts = FN(split_exponent)(x);
    return FMA(parts.high, FN(LOG10_OF_2)[0],
               FN(log_times)(parts.low, FN(INVERSE_LN10), parts.high * FN(LOG10_OF_2)[1]));
}

COVERS(log1p, LESS(-1, x) & AT_MOST(x, LARGEST))
AX_INLINE V FN(vec_log1p)(V x) { return FN(with_sign_of)(FN(log_of_pair)(SUM_OF(MAX(x, 1), MIN(1, x))), x); }

AX_INLINE MASK FN(vec_logaddexp_covers)(V a, V b) { return EQUAL(a - b, a - b); }
AX_INLINE V FN(vec_logaddexp)(V a, V b) { return MAX(a, b) + FN(vec_log1p)(FN(vec_exp)(-ABS(a - b))); }

/* One step of Newton's method, from a root that lacks a few digits. */
COVERS(cbrt, EQUAL(x, 0) | (LESS(SAFE_LOW * SAFE_LOW, ABS(x)) & LESS(ABS(x), SAFE_HIGH *SAFE_HIGH)))
AX_INLINE V FN(vec_cbrt)(V x) {
    V a = ABS(x), root = FN(rough_exp)(FN(vec_log)(a) * ((T)1 / 3));
    PAIR square = PRODUCT_OF(root, root);
    V better = root - FMA(square.low, root, FMA(square.high, root, -a)) / (3 * square.high);
    return IF(EQUAL(x, 0), x, FN(times_sign_of)(better, x));
}

/* log(a + sqrt(a^2 + one)), where `one` is 1 or -1. */
AX_INLINE V FN(log_with_root)(V a, T one) {
    PAIR square = PRODUCT_OF(a, a);
    V sum = FMA(a, a, one), sum_low = one > 0 ? (V)FMA(a, a, 1 - sum) : (V)((square.high - 1 - sum) + square.low);
    V root = FN(root)(sum), root_low = (FMA(-root, root, sum) + sum_low) / (2 * root);
    PAIR total = one > 0 ? SUM_OF(root, a) : SUM_OF(a, root);
    return FN(log_of_pair)((PAIR){total.high, total.low + root_low});
}

COVERS(asinh, LESS(ABS(x), SAFE_HIGH))
AX_INLINE V FN(vec_asinh)(V x) {
    return IF(LESS(ABS(x), NEGLIGIBLE), x, FN(with_sign_of)(FN(log_with_root)(ABS(x), 1), x));
}

COVERS(acosh, LESS(1, x) & LESS(x, SAFE_HIGH))
AX_INLINE V FN(vec_acosh)(V x) { return FN(log_with_root)(x, -1); }

COVERS(atanh, LESS(ABS(x), 1))
AX_INLINE V FN(vec_atanh)(V x) {
    PAIR above = SUM_OF(1, ABS(x)), below = SUM_OF(1, -ABS(x));
    V ratio = above.high / below.high;
    V excess = FMA(-ratio, below.high, above.high) + FMA(-ratio, below.low, above.low);
    V y = FN(log_plus)(ratio, excess / above.high) / 2;
    return IF(LESS(ABS(x), NEGLIGIBLE), x, FN(with_sign_of)(y, x));
}

AX_INLINE MASK FN(vec_pow_covers)(V x, V y) {
    return FN(vec_log_covers)(ABS(x)) & LESS(ABS(y), ROUNDER / 4) & (LESS(0, x) | EQUAL(y + ROUNDER - ROUNDER, y));
}

/* The error before the last rounding is well under half a unit, so representable powers come out exactly. */
AX_INLINE V FN(vec_pow)(V x, V y) {
    PAIR logarithm = FN(log_as_pair)(ABS(x)), exponent = PRODUCT_OF(logarithm.high, y);
    V clamped = MIN(exponent.high, EXP_HIGHEST);
    FN(octaves) parts = FN(split_octaves)(clamped);
    parts.low += IF(EQUAL(clamped, exponent.high), FMA(logarithm.low, y, exponent.low), 0);
    PAIR head = SUM_OF(1, parts.high);
    V size = FN(scale_by_octaves)(head.high + (head.low + FN(exp_tail)(parts)), parts.whole, LESS(EXP_LOWEST, clamped));
    return FN(times_sign_of)(size, (V)((BITS)(y + ROUNDER) << (8 * sizeof(T) - 1) & (BITS)x));
}

AX_INLINE MASK FN(vec_hypot_covers)(V a, V b) {
    V sum = ABS(a) + ABS(b);
    return LESS(sum, SAFE_HIGH) & (LESS(SAFE_LOW, sum) | EQUAL(sum, 0));
}

AX_INLINE V FN(vec_hypot)(V a, V b) {
    V large = MAX(ABS(a), ABS(b)), small = MIN(ABS(a), ABS(b));
    return FN(root)(FMA(large, large, small * small));
}

/* Trigonometry */

/* sin(x + turns pi / 2). The remainder is rounded here, which costs at most one unit in the result. */
AX_INLINE V FN(turned_sine)(V x, T turns) {
    V whole = FMA(x, M_2_PI, ROUNDER + turns), n = whole - (ROUNDER + turns);
    V r = FMA(n, -FN(HALF_PI)[2], FMA(n, -FN(HALF_PI)[1], FMA(n, -FN(HALF_PI)[0], x))), z = r * r;
    V sine = FMA(r * z, POLY(SIN, z), r), cosine = FMA(z, FMA(z, POLY(COS, z), -0.5), 1);
    return FN(times_sign_of)(IF(FN(is_odd)((BITS)whole), cosine, sine), (V)((BITS)whole << (8 * sizeof(T) - 2)));
}

COVERS(sin, LESS(ABS(x), PICK(0x1p17f, 0x1p30)))
AX_INLINE V FN(vec_sin)(V x) { return FN(times_sign_of)(FN(turned_sine)(ABS(x), 0), x); }

COVERS(cos, FN(vec_sin_covers)(x))
AX_INLINE V FN(vec_cos)(V x) { return FN(turned_sine)(x, 1); }

/* A quotient doubles the errors, so the remainder, its sine and its cosine are all pairs. */
COVERS(tan, FN(vec_sin_covers)(x))
AX_INLINE V FN(vec_tan)(V x) {
    V whole = FMA(ABS(x), M_2_PI, ROUNDER), n = whole - ROUNDER;
    PAIR second = PRODUCT_OF(n, -FN(HALF_PI)[1]), r = SUM_OF(FMA(n, -FN(HALF_PI)[0], ABS(x)), second.high);
    r = SUM_OF(r.high, FMA(n, -FN(HALF_PI)[2], r.low + second.low));
    V z = r.high * r.high, half = r.high / -2, cosine = FMA(half, r.high, 1),
      cosine_low = FMA(half, r.high, 1 - cosine);
    PAIR s = SUM_OF(r.high, FMA(r.high * z, POLY(SIN, z), r.low * cosine));
    PAIR c = SUM_OF(cosine, FMA(z * z, POLY(COS, z), FMA(-r.high, r.low, cosine_low)));
    MASK odd = FN(is_odd)((BITS)whole);
    PAIR top = {IF(odd, c.high, s.high), IF(odd, c.low, s.low)},
         bottom = {IF(odd, s.high, c.high), IF(odd, s.low, c.low)};
    V inverse = 1 / bottom.high, ratio = top.high * inverse;
    V excess = FMA(-ratio, bottom.high, top.high) + FMA(-ratio, bottom.low, top.low);
    return FN(times_sign_of)(FMA(excess, inverse, ratio), (V)((BITS)whole << (8 * sizeof(T) - 1) ^ (BITS)x));
}

/* quarters pi / 2 + factor (x.high + x.low) */
AX_INLINE V FN(from_quarters)(V quarters, V factor, PAIR x) {
    V base = quarters * FN(HALF_PI)[0], head = FMA(factor, x.high, base);
    return head + FMA(factor, x.low, FMA(quarters, FN(HALF_PI)[1], FMA(factor, x.high, base - head)));
}

/* The inverse sine of |x| up to 1/2, and beyond that of sqrt((1 - |x|) / 2), which is half of acos(|x|). */
AX_INLINE PAIR FN(reduced_asin)(V x, MASK far) {
    V z = IF(far, FMA(ABS(x), -0.5, 0.5), x * x), s = IF(far, FN(root)(z), ABS(x));
    return (PAIR){s, s * z * POLY(ASIN, z)};
}

COVERS(asin, EVERYWHERE)
AX_INLINE V FN(vec_asin)(V x) {
    MASK far = LESS(0.5, ABS(x));
    return FN(with_sign_of)(FN(from_quarters)(IF(far, 1, 0), IF(far, -2, 1), FN(reduced_asin)(x, far)), x);
}

COVERS(acos, EVERYWHERE)
AX_INLINE V FN(vec_acos)(V x) {
    MASK far = LESS(0.5, ABS(x));
    V sign = FN(times_sign_of)(VEC(1), x);
    return FN(from_quarters)(IF(far, 1 - sign, 1), IF(far, 2 * sign, -sign), FN(reduced_asin)(x, far));
}

AX_INLINE MASK FN(vec_atan2_covers)(V y, V x) {
    V sum = ABS(x) + ABS(y);
    return LESS(SAFE_LOW, sum) & LESS(sum, SAFE_HIGH) & (LESS(SAFE_LOW * SAFE_LOW, ABS(y)) | EQUAL(y, 0));
}

AX_INLINE V FN(vec_atan2)(V y, V x) {
    MASK steep = LESS(ABS(x), ABS(y));
    V large = MAX(ABS(x), ABS(y)), small = MIN(ABS(x), ABS(y)), sign = FN(times_sign_of)(VEC(1), x);
    V inverse = 1 / large, t = small * inverse, t_low = FMA(-t, large, small) * inverse, z = t * t;
    PAIR angle = {t, FMA(t * z, POLY(ATAN, z), t_low * FMA(-0.5, z, 1))};
    return FN(with_sign_of)(FN(from_quarters)(IF(steep, 1, 1 - sign), IF(steep, -sign, sign), angle), y);
}

COVERS(atan, LESS(ABS(x), SAFE_HIGH))
AX_INLINE V FN(vec_atan)(V x) { return FN(vec_atan2)(x, VEC(1)); }
