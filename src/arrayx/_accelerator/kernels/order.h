/* Extremes and the steps of a reduction, for any type T. NaN wins. */

FUNCTION T FN(maximum)(T a, T b) { return FN(less)(b, a) | FN(is_nan)(a) ? a : b; }
FUNCTION T FN(minimum)(T a, T b) { return FN(less)(a, b) | FN(is_nan)(a) ? a : b; }

FUNCTION T FN(combine)(I32 fold, T a, T b) {
    return fold == SUM    ? FN(add)(a, b)
           : fold == PROD ? FN(multiply)(a, b)
           : fold == MAX  ? FN(maximum)(a, b)
                          : FN(minimum)(a, b);
}

/* The result for some elements. `place` serves ARGMAX and ARGMIN alone. */
typedef struct {
    T value;
    I64 place;
} FN(tally);

FUNCTION FN(tally) FN(tally_of)(T value, I64 place) {
    FN(tally) tally = {value, place};
    return tally;
}

FUNCTION FN(tally) FN(no_tally)(I32 fold) {
    T value = fold == SUM ? ZERO : fold == PROD ? ONE : fold == MAX || fold == ARGMAX ? FN(lowest)() : FN(highest)();
    return FN(tally_of)(value, NOWHERE);
}

FUNCTION FN(tally) FN(join)(I32 fold, FN(tally) a, FN(tally) b) {
    if (fold < ARGMAX) return FN(tally_of)(FN(combine)(fold, a.value, b.value), 0);
    T low = fold == ARGMAX ? a.value : b.value, high = fold == ARGMAX ? b.value : a.value;
    bool is_a_nan = FN(is_nan)(a.value), is_b_nan = FN(is_nan)(b.value);
    bool b_wins = is_a_nan | is_b_nan ? !is_a_nan : FN(less)(low, high);
    bool a_wins = is_a_nan | is_b_nan ? !is_b_nan : FN(less)(high, low);
    return b_wins | (!a_wins & (b.place < a.place)) ? b : a;
}
