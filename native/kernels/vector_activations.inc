/* A template: the activation functions and their backward passes. They follow vector_math.inc. In the far tails their
 * error is small beside the argument, and not beside the result. */

#ifndef COVERS_PAIRS
#define COVERS_PAIRS(name)                                                                                             \
    AX_INLINE MASK FN(vec_##name##_covers)(__attribute__((unused)) V g, __attribute__((unused)) V x) {                 \
        return EVERYWHERE;                                                                                             \
    }
/* Beyond this each gate is 0 or 1, and an infinity times the zero would be NaN. */
#define WITHIN(x) MAX(-1000, MIN(1000, x))
#endif

AX_INLINE V FN(chain_product)(V a, V b) { return IF(EQUAL(a, 0) | EQUAL(b, 0), 0, a * b); }

/* sigmoid(x), and its derivative. */
AX_INLINE PAIR FN(logistic)(V x) {
    V small = FN(vec_exp)(-ABS(x)), large = 1 / (1 + small), rest = small * large;
    return (PAIR){IF(LESS(x, 0), rest, large), rest * large};
}

COVERS(sigmoid, EVERYWHERE)
AX_INLINE V FN(vec_sigmoid)(V x) { return FN(logistic)(x).high; }

COVERS(silu, EVERYWHERE)
AX_INLINE V FN(vec_silu)(V x) { return MAX(-1000, x) * FN(vec_sigmoid)(x); }

COVERS_PAIRS(silu_backward)
AX_INLINE V FN(vec_silu_backward)(V g, V x) {
    PAIR gate = FN(logistic)(x);
    return FN(chain_product)(g, FMA(WITHIN(x), gate.low, gate.high));
}

AX_INLINE V FN(normal_below)(V x) {
    V a = ABS(x) * (T)M_SQRT1_2, far = IF(LESS(a, 6), FN(rough_exp)(POLY(LOG_ERFC, MAX(MIN(a, 6) - 1, 0))), 0);
    V tail = IF(AT_MOST(1, a), far, 1 - FN(erf_near)(a)) * (T)0.5;
    return IF(LESS(x, 0), tail, 1 - tail);
}

COVERS(gelu, EVERYWHERE)
AX_INLINE V FN(vec_gelu)(V x) { return MAX(-1000, x) * FN(normal_below)(x); }

COVERS_PAIRS(gelu_backward)
AX_INLINE V FN(vec_gelu_backward)(V g, V x) {
    V near = WITHIN(x);
    return FN(chain_product)(g, FMA(near * (T)AX_NORMAL_PEAK, FN(vec_exp)(near * near * (T)-0.5), FN(normal_below)(x)));
}

AX_INLINE PAIR FN(cubic_gate)(V x) { return FN(logistic)(x * FMA(x * x, (T)AX_GELU_CUBIC, (T)AX_GELU_LINEAR)); }

COVERS(gelu_tanh, EVERYWHERE)
AX_INLINE V FN(vec_gelu_tanh)(V x) { return MAX(-1000, x) * FN(cubic_gate)(x).high; }

COVERS_PAIRS(gelu_tanh_backward)
AX_INLINE V FN(vec_gelu_tanh_backward)(V g, V x) {
    V near = WITHIN(x);
    PAIR gate = FN(cubic_gate)(near);
    return FN(chain_product)(
        g, FMA(near * FMA(near * near, (T)(3 * AX_GELU_CUBIC), (T)AX_GELU_LINEAR), gate.low, gate.high));
}
