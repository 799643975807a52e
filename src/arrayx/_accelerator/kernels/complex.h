/* The operators and the functions of the op table's expressions, for the complex type T over the real type R. Values at
 * infinities, NaN and branch cuts follow annex G of C. */

#define Z FN(make)
#if IS_DOUBLE
#define LARGEST 0x1p1021
#define LOG_LARGEST 707
#else
#define LARGEST 0x1p125f
#define LOG_LARGEST 86
#endif

FUNCTION T FN(number)(I64 first, I64 second) { return Z(REAL(number)(first, 0), REAL(number)(second, 0)); }
FUNCTION T FN(lowest)(void) { return Z(-INFINITY, -INFINITY); }
FUNCTION T FN(highest)(void) { return Z(INFINITY, INFINITY); }

FUNCTION R FN(creal)(T z) { return z.re; }
FUNCTION R FN(cimag)(T z) { return z.im; }
FUNCTION R FN(fabs)(T z) { return isinf(z.re) || isinf(z.im) ? INFINITY : hypot(z.re, z.im); }
FUNCTION bool FN(is_nan)(T z) { return z.re != z.re || z.im != z.im; }
FUNCTION bool FN(equal)(T a, T b) { return a.re == b.re && a.im == b.im; }
FUNCTION bool FN(not_equal)(T a, T b) { return !FN(equal)(a, b); }
FUNCTION bool FN(less)(T a, T b) { return a.re == b.re ? a.im < b.im : a.re < b.re && a.im == a.im && b.im == b.im; }
FUNCTION T FN(select)(T condition, T a, T b) { return condition.re != 0 ? a : b; }

FUNCTION T FN(negative)(T z) { return Z(-z.re, -z.im); }
FUNCTION T FN(conj)(T z) { return Z(z.re, -z.im); }
FUNCTION T FN(add)(T a, T b) { return Z(a.re + b.re, a.im + b.im); }
FUNCTION T FN(subtract)(T a, T b) { return Z(a.re - b.re, a.im - b.im); }
FUNCTION T FN(multiply)(T a, T b) { return Z(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re); }
FUNCTION T FN(over_real)(T a, R b) { return Z(a.re / b, a.im / b); }
FUNCTION T FN(times_i)(T z) { return Z(-z.im, z.re); }
FUNCTION T FN(over_i)(T z) { return Z(z.im, -z.re); }

FUNCTION T FN(multiply_add)(T a, T b, T c) {
    return Z(fma(-a.im, b.im, fma(a.re, b.re, c.re)), fma(a.im, b.re, fma(a.re, b.im, c.im)));
}

/* Smith's method, after turning both so that the divisor's real part is the larger. */
FUNCTION T FN(divide)(T a, T b) {
    if (b.re == 0 && b.im == 0) return FN(over_real)(a, 0);
    if (!(fabs(b.re) >= fabs(b.im))) a = FN(over_i)(a), b = FN(over_i)(b);
    R slope = b.im / b.re;
    if (fabs(a.re) + fabs(a.im) + fabs(b.re) > LARGEST) /* the sums below can double a part */
        a = Z(a.re / 2, a.im / 2), b = Z(b.re / 2, b.im / 2);
    return FN(over_real)(Z(a.re + a.im * slope, a.im - a.re * slope), b.re + b.im * slope);
}

/* A power of four that takes a number away from overflow and from the subnormals. */
FUNCTION R FN(rescaling)(T z) {
    R size = fmax(fabs(z.re), fabs(z.im));
    return size > LARGEST ? 0x1p-4f : size < 1 / LARGEST * 16 ? 0x1p60f : 1;
}

FUNCTION T FN(sign)(T z) {
    if (FN(is_nan)(z)) return Z(NAN, NAN);
    if (z.re == 0 && z.im == 0) return Z(0, 0);
    if (!isinf(z.re) != !isinf(z.im)) return isinf(z.re) ? Z(copysign((R)1, z.re), 0) : Z(0, copysign((R)1, z.im));
    z = FN(over_real)(z, 1 / FN(rescaling)(z));
    return FN(over_real)(z, FN(fabs)(z));
}

FUNCTION T FN(sqrt)(T z) {
    if (isinf(z.im)) return Z(INFINITY, z.im);
    if (z.re == 0 && z.im == 0) return Z(0, z.im);
    R scale = FN(rescaling)(z), x = z.re * scale;
    R major = isinf(x) ? INFINITY : sqrt((fabs(x) + hypot(x, z.im * scale)) / 2) / sqrt(scale);
    R minor = fabs(z.im) / (2 * major);
    return x >= 0 ? Z(major, copysign(minor, z.im)) : Z(minor, copysign(major, z.im));
}

/* log(sqrt(1 + u + v^2)) where that is near 0, given u as a product. */
FUNCTION R FN(log_near_one)(R u1, R u2, R v) {
    R square = v * v;
    return log1p(fma(u1, u2, square) + fma(v, v, -square)) / 2;
}

FUNCTION T FN(log)(T z) {
    R scale = FN(rescaling)(z), size = FN(fabs)(Z(z.re * scale, z.im * scale));
    R major = fmax(fabs(z.re), fabs(z.im)), minor = fmin(fabs(z.re), fabs(z.im));
    bool is_near_one = size > (R)0.75 && size < 2;
    return Z(is_near_one ? FN(log_near_one)(major - 1, major + 1, minor) : log(size) - log(scale), atan2(z.im, z.re));
}

FUNCTION T FN(log1p)(T z) {
    if (!(fabs(z.re) < (R)0.5 && fabs(z.im) < 1)) return FN(log)(Z(1 + z.re, z.im));
    return Z(z.im == 0 ? log1p(z.re) : FN(log_near_one)(z.re, 2 + z.re, z.im), atan2(z.im, 1 + z.re));
}

/* exp(x) z, where exp(x) alone may overflow. */
FUNCTION T FN(grown)(R x, T z) {
    R first = exp(x > LOG_LARGEST ? x / 2 : x), second = x > LOG_LARGEST ? first : 1;
    return Z(first * z.re * second, first * z.im * second);
}

FUNCTION T FN(exp)(T z) {
    if (z.im == 0) return Z(exp(z.re), z.im);
    if (isinf(z.re) && !isfinite(z.im)) return z.re < 0 ? Z(0, 0) : Z(z.re, NAN);
    return FN(grown)(z.re, Z(cos(z.im), sin(z.im)));
}

FUNCTION T FN(expm1)(T z) {
    if (z.re == 0 && z.im == 0) return Z(0, z.im);
    T power = FN(exp)(z);
    R sine = sin(z.im / 2);
    return Z(fabs(z.re) < 1 ? expm1(z.re) * cos(z.im) - 2 * sine * sine : power.re - 1, power.im);
}

/* Small whole exponents multiply, which is exact where it can be. */
FUNCTION T FN(pow)(T base, T exponent) {
    if (exponent.re == 0 && exponent.im == 0) return Z(1, 0);
    if (base.re == 0 && base.im == 0) return exponent.re > 0 ? Z(0, 0) : Z(NAN, NAN);
    if (exponent.im != 0 || exponent.re != rint(exponent.re) || fabs(exponent.re) >= 100)
        return FN(exp)(FN(multiply)(exponent, FN(log)(base)));
    T power = base;
    bool has_begun = false;
    for (I32 bits = (I32)fabs(exponent.re); bits; bits /= 2, base = FN(multiply)(base, base))
        if (bits % 2) power = has_begun ? FN(multiply)(power, base) : base, has_begun = true;
    return exponent.re < 0 ? FN(divide)(Z(1, 0), power) : power;
}

/* (sinh(x) a, cosh(x) b), where a zero factor gives a zero whatever the other is. */
FUNCTION T FN(hyperbolic)(R x, R a, R b) {
    R side = copysign((R)1, x);
    T w = fabs(x) > 30 ? FN(grown)(fabs(x), Z(side * a / 2, b / 2)) : Z(sinh(x) * a, cosh(x) * b);
    return Z(a == 0 ? side * a : x == 0 && a != a ? x : w.re, b == 0 ? b : w.im);
}

FUNCTION T FN(sinh)(T z) {
    return isinf(z.re) && !isfinite(z.im) ? Z(z.re, NAN) : FN(hyperbolic)(z.re, cos(z.im), sin(z.im));
}

FUNCTION T FN(cosh)(T z) {
    T w = FN(hyperbolic)(z.re, sin(z.im), cos(z.im));
    return isinf(z.re) && !isfinite(z.im) ? Z(INFINITY, NAN) : Z(w.im, w.re);
}

/* At an infinite real part, the sign of the zero is the array API standard's. */
FUNCTION T FN(tanh)(T z) {
    R x = z.re, y = z.im, side = copysign((R)1, x);
    if (isinf(x)) return Z(side, copysign((R)0, y));
    if (y == 0) return Z(tanh(x), y);
    if (!isfinite(y)) return Z(x == 0 ? x : NAN, NAN);
    R s = sin(y), c = cos(y), h = sinh(x);
    if (fabs(x) > 20) return Z(side, 4 * s * c * exp(-2 * fabs(x)));
    return FN(over_real)(Z(h * cosh(x), s * c), h * h + c * c);
}

FUNCTION T FN(sin)(T z) { return FN(over_i)(FN(sinh)(FN(times_i)(z))); }
FUNCTION T FN(cos)(T z) { return FN(cosh)(FN(times_i)(z)); }
FUNCTION T FN(tan)(T z) { return FN(over_i)(FN(tanh)(FN(times_i)(z))); }

/* Kahan's formulas (1987) from the roots of 1 - z and 1 + z, and far from the origin their limits. */
FUNCTION T FN(arc)(T z, bool is_cosine) {
    T a = FN(sqrt)(Z(1 - z.re, -z.im)), b = FN(sqrt)(Z(1 + z.re, z.im));
    R across = is_cosine ? b.re : a.re * b.re - a.im * b.im, along = is_cosine ? a.re : z.re;
    R angle = (1 + is_cosine) * atan2(along, across), height = asinh(fabs(a.re * b.im - a.im * b.re));
    if (!(fabs(z.re) < 0x1p30f && fabs(z.im) < 0x1p30f)) {
        R rise = z.re == 0 ? 1 : fabs(z.im);
        angle = is_cosine ? atan2(rise, z.re) : atan2(z.re, rise), height = FN(log)(z).re + (R)LN_2;
    }
    return Z(angle, copysign(height, is_cosine ? -z.im : z.im));
}

FUNCTION T FN(asin)(T z) { return FN(arc)(z, false); }
FUNCTION T FN(acos)(T z) { return FN(arc)(z, true); }
FUNCTION T FN(asinh)(T z) { return FN(over_i)(FN(asin)(FN(times_i)(z))); }

FUNCTION T FN(acosh)(T z) {
    T w = FN(acos)(z);
    return Z(fabs(w.im), copysign(w.re, z.im));
}

FUNCTION T FN(atanh)(T z) {
    R x = fabs(z.re), y = z.im, size = FN(fabs)(Z(x / 2, y / 2)), gap = 1 - x;
    if (x == 0) return Z(z.re, atan(y));
    if (size > 0x1p30f)
        return Z(copysign(isinf(size) ? 0 : x / 4 / size / size, z.re), y != y ? y : copysign((R)HALF_PI, y));
    R length = gap == 0 && fabs(y) < 0x1p-30f ? ((R)LN_2 - log(fabs(y))) / 2 : log1p(4 * x / (gap * gap + y * y)) / 4;
    return Z(copysign(length, z.re), atan2(2 * y, gap * (1 + x) - y * y) / 2);
}

FUNCTION T FN(atan)(T z) { return FN(over_i)(FN(atanh)(FN(times_i)(z))); }

#undef Z
#undef LARGEST
#undef LOG_LARGEST
