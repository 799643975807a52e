/* The helpers of the op table's expressions, for the real type T. */

FUNCTION T FN(number)(I64 first, I64 second) { return FN(from_bits)((UNSIGNED)first); }
FUNCTION T FN(lowest)(void) { return -INFINITY; }
FUNCTION T FN(highest)(void) { return INFINITY; }

FUNCTION T FN(add)(T a, T b) { return a + b; }
FUNCTION T FN(multiply)(T a, T b) { return a * b; }
FUNCTION T FN(multiply_add)(T a, T b, T c) { return fma(a, b, c); }

FUNCTION bool FN(is_nan)(T a) { return a != a; }
FUNCTION bool FN(less)(T a, T b) { return a < b; }
FUNCTION bool FN(signbit)(T a) { return FN(bits)(a) >> (8 * sizeof(T) - 1); }

FUNCTION T FN(remainder)(T a, T b) {
    T rest = fmod(a, b);
    return rest == 0 ? copysign((T)0, b) : (rest < 0) == (b < 0) ? rest : rest + b;
}

/* The exact remainder is taken off first, as `a / b` may round up to a whole number. */
FUNCTION T FN(floor_divide)(T a, T b) {
    T rest = fmod(a, b), whole = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
    T quotient = whole - floor(whole) > (T)0.5 ? ceil(whole) : floor(whole);
    return b == 0 || !isfinite(a) || !isfinite(b) ? a / b : quotient == 0 ? copysign((T)0, a / b) : quotient;
}

FUNCTION T FN(rel_entr)(T x, T y) {
    T ratio = x / y;
    T logarithm = ratio > (T)0.5 && ratio < 2 ? log1p((x - y) / y) : isnormal(ratio) ? log(ratio) : log(x) - log(y);
    return x != x || y != y ? NAN : x > 0 && y > 0 ? x * logarithm : x == 0 && y >= 0 ? 0 : INFINITY;
}

FUNCTION T FN(gammaln)(T x) { return x == -INFINITY ? x : lgamma(x); }

FUNCTION T FN(binary_exponent)(T x) { return x != 0 && isfinite(x) ? logb(x) + 1 : 0; }
FUNCTION T FN(scale_by_power)(T x, T n) { return n != n ? n : ldexp(x, (int)fmax(fmin(n, (T)4096), (T)-4096)); }
