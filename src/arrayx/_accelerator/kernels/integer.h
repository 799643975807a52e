/* The helpers of the op table's expressions, for the integer type T. UNSIGNED is as wide, and at least an int. */

FUNCTION T FN(number)(I64 first, I64 second) { return (T)first; }
FUNCTION T FN(lowest)(void) { return (T)-1 < 0 ? (T)((UNSIGNED)1 << (8 * sizeof(T) - 1)) : 0; }
FUNCTION T FN(highest)(void) { return ~FN(lowest)(); }

FUNCTION T FN(add)(T a, T b) { return (T)((UNSIGNED)a + (UNSIGNED)b); }
FUNCTION T FN(subtract)(T a, T b) { return (T)((UNSIGNED)a - (UNSIGNED)b); }
FUNCTION T FN(multiply)(T a, T b) { return (T)((UNSIGNED)a * (UNSIGNED)b); }
FUNCTION T FN(negative)(T a) { return FN(subtract)(0, a); }
FUNCTION T FN(multiply_add)(T a, T b, T c) { return FN(add)(FN(multiply)(a, b), c); }

FUNCTION bool FN(is_nan)(T a) { return false; }
FUNCTION bool FN(less)(T a, T b) { return a < b; }
FUNCTION bool FN(shift_fits)(T count) { return (U64)count < 8 * sizeof(T); }

FUNCTION T FN(floor_divide)(T a, T b) {
    if (b == 0 || (b < 0 && b == (T)-1)) return FN(multiply)(a, b);
    T quotient = a / b;
    return quotient - (quotient * b != a && (a < 0) != (b < 0));
}

FUNCTION T FN(remainder)(T a, T b) { return b ? FN(subtract)(a, FN(multiply)(FN(floor_divide)(a, b), b)) : 0; }

FUNCTION T FN(integer_pow)(T base, T exponent) {
    T power = 1;
    for (U64 bits = exponent; bits; bits /= 2, base = FN(multiply)(base, base))
        power = bits % 2 ? FN(multiply)(power, base) : power;
    return power;
}

FUNCTION T FN(scale_fraction)(U64 high, U64 low, U64 count) {
    U64 middle = high * count;
    return count ? high_product(high, count) + (middle + high_product(low, count) < middle) : high;
}

FUNCTION T FN(gcd)(U64 a, U64 b) {
    for (U64 rest; b; a = b, b = rest) rest = a % b;
    return (T)a;
}

FUNCTION T FN(count_bits)(U64 bits) {
    T count = 0;
    for (; bits; bits &= bits - 1) count++;
    return count;
}
