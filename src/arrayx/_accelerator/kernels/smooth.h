/* The helpers that have no branches, so that T may be a vector of reals too. */

FUNCTION T FN(logaddexp)(T a, T b) { return a == b ? a + (T)LN_2 : (a > b ? a : b) + log1p(exp(-fabs(a - b))); }

/* A library may stop an ULP short of 1, as PoCL's does in float32, and then the slope 1 - y^2 would never vanish. */
FUNCTION T FN(tanh)(T x) { return fabs(x) > (T)(IS_DOUBLE ? 19.1f : 9.1f) ? copysign((T)1, x) : tanh(x); }

FUNCTION T FN(expit)(T x) {
    T tail = exp(-fabs(x));
    return (x < (T)0 ? tail : (T)1) / ((T)1 + tail);
}

FUNCTION T FN(log_expit)(T x) { return (x < (T)0 ? x : -(T)0) - log1p(exp(-fabs(x))); }

FUNCTION T FN(logit)(T x) {
    T outer = x >= (T)0 && x <= (T)1 ? log(x / ((T)1 - x)) : (T)NAN;
    return fabs(x - (T)0.5) < (T)0.25 ? (T)2 * atanh((T)2 * x - (T)1) : outer;
}

FUNCTION T FN(xlogy)(T x, T y) { return x == (T)0 && y == y ? (T)0 : x * log(y); }
FUNCTION T FN(entr)(T x) { return x < (T)0 ? -(T)INFINITY : x == (T)0 ? (T)0 : -x * log(x); }

/* The tail would magnify the rounding of x / sqrt(2) by x^2, so what that loses is put back along the slope. The root
 * is the sum of two parts that float32 holds exactly, and a remainder. */
FUNCTION T FN(ndtr)(T x) {
    T root = (T)0.707106781186547524401;
    T root_loss = (T)0x1.6a09e6p-1f - root + (T)0x1.9fcef4p-27f + (T)-0x1.b7ba682764c8bp-52;
    T t = -x * root, loss = fma(-x, root, -t) - x * root_loss;
    return (T)0.5 * erfc(t) - (t > (T)1 && t < (T)30 ? (T)0.564189583547756286948 * exp(-t * t) * loss : (T)0);
}

FUNCTION T FN(chain_product)(T a, T b) { return a == (T)0 || b == (T)0 ? (T)0 : a * b; }

/* Each activation is x times a gate, which is exactly 0 or 1 beyond these bounds. */
FUNCTION T FN(floored)(T x) { return x < (T)-1000 ? (T)-1000 : x; }
FUNCTION T FN(bounded)(T x) { return x > (T)1000 ? (T)1000 : FN(floored)(x); }
FUNCTION T FN(cubic)(T x, T factor) { return x * (T)1.59576912160573071176 * ((T)1 + factor * (T)0.044715 * x * x); }

FUNCTION T FN(silu)(T x) { return FN(floored)(x) * FN(expit)(x); }
FUNCTION T FN(gelu)(T x) { return FN(floored)(x) * FN(ndtr)(x); }
FUNCTION T FN(gelu_tanh)(T x) { return FN(floored)(x) * FN(expit)(FN(cubic)(x, (T)1)); }

FUNCTION T FN(gated_slope)(T gate, T growth) { return FN(expit)(gate) * ((T)1 + growth * FN(expit)(-gate)); }
FUNCTION T FN(silu_slope)(T x) { return FN(gated_slope)(x, FN(bounded)(x)); }
FUNCTION T FN(gelu_slope)(T x) {
    return FN(ndtr)(x) + FN(bounded)(x) * (T)0.398942280401432677940 * exp((T)-0.5 * x * x);
}

FUNCTION T FN(gelu_tanh_slope)(T x) {
    return FN(gated_slope)(FN(cubic)(FN(bounded)(x), (T)1), FN(cubic)(FN(bounded)(x), (T)3));
}
