/* The special functions that have a vector form. They follow vector_math.inc, in double precision alone. */

COVERS(expit, EVERYWHERE)
AX_INLINE V FN(vec_expit)(V x) {
    V small = FN(vec_exp)(-ABS(x));
    return IF(LESS(x, 0), small, 1) / (1 + small);
}

COVERS(log_expit, EQUAL(x, x))
AX_INLINE V FN(vec_log_expit)(V x) { return IF(LESS(x, 0), x, -0.0) - FN(vec_log1p)(FN(vec_exp)(-ABS(x))); }

/* The odds less 1, from the nearer end, so that nothing cancels around the zero. */
COVERS(logit, AT_MOST(DBL_MIN, x) & LESS(x, 1))
AX_INLINE V FN(vec_logit)(V x) {
    V nearer = MIN(x, 1 - x);
    return FN(times_sign_of)(FN(vec_log1p)((1 - 2 * nearer) / nearer), x - 0.5);
}

COVERS(entr, FN(vec_log_covers)(x) | EQUAL(x, 0))
AX_INLINE V FN(vec_entr)(V x) { return IF(EQUAL(x, 0), 0, -x * FN(vec_log)(x)); }

AX_INLINE MASK FN(vec_xlogy_covers)(__attribute__((unused)) V x, V y) { return FN(vec_log_covers)(y); }
AX_INLINE V FN(vec_xlogy)(V x, V y) { return IF(EQUAL(x, 0), 0, x * FN(vec_log)(y)); }

/* erfc(a), for `a` of at least 0. The tail magnifies the rounding of its square, so that is given as an exact pair. */
AX_INLINE V FN(upper_tail)(V a, PAIR square) {
    V scaled = POLY(ERFC, (a - 4) / (a + 4)) / (1 + 2 * a);
    return IF(LESS(a, 0.5), 1 - FN(erf_near)(a), FMA(-square.low, scaled, scaled) * FN(vec_exp)(-square.high));
}

COVERS(erfc, LESS(ABS(x), 26))
AX_INLINE V FN(vec_erfc)(V x) {
    V tail = FN(upper_tail)(ABS(x), PRODUCT_OF(x, x));
    return IF(LESS(x, 0), 2 - tail, tail);
}

COVERS(ndtr, LESS(ABS(x), 37))
AX_INLINE V FN(vec_ndtr)(V x) {
    V tail = FN(upper_tail)(ABS(x) * M_SQRT1_2, PRODUCT_OF(x, x / 2)) / 2;
    return IF(LESS(x, 0), tail, 1 - tail);
}
