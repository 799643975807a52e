/* The zeta functions, and their derivatives in s. A derivative is read from a jet: the Taylor coefficients in h of a
 * function of s + h, up to some order. */
#include "special/series.h"

/* If this many terms do not reach the Euler-Maclaurin tail, s is so large that the tail is under 1e-70 of the sum. */
enum { MAX_TERMS = 256 };

typedef wide jet[MAX_ORDER + 1];

static void multiply(int order, jet a, const jet b) {
    for (int k = order; k >= 0; k--) {
        a[k] *= b[0];
        for (int j = 0; j < k; j++) a[k] += a[j] * b[k - j];
    }
}

/* Multiplies by (root + h) * scale. */
static void multiply_linear(int order, jet a, wide root, wide scale) {
    for (int k = order; k >= 0; k--) a[k] = (a[k] * root + (k ? a[k - 1] : 0)) * scale;
}

/* w^-(s + h). `powl` is slow, and exp(-s log w) is within 1e-16 wherever the power fits a double. Small whole powers,
 * which are the polygamma functions', are quicker still by squaring. */
static void inverse_power(int order, jet out, wide s, wide w) {
    bool by_squaring = s >= 0 && s <= 32 && s == (int)(double)s;
    wide slope = order || !by_squaring ? -logl(w) : 0;
    out[0] = by_squaring ? __builtin_powil(w, -(int)s) : w == 1 ? 1 : expl(s * slope);
    for (int k = 1; k <= order; k++) out[k] = out[k - 1] * slope / k;
}

/* The sum from w on, over w^-s: w / (s - 1) + 1/2 + the sum of B(2j) / (2j)! s (s + 1) ... (s + 2j - 2) / w^(2j - 1).
 * The first term left out is under 1e-20 once w >= s + 10. */
static void euler_maclaurin(int order, jet out, wide s, wide w) {
    jet rising;
    for (int k = 0; k <= order; k++) {
        out[k] = k ? out[k - 1] / (1 - s) : w / (s - 1);
        rising[k] = k == 0;
    }
    out[0] += 0.5L;
    multiply_linear(order, rising, s, 0.5L / w);
    for (int j = 1; j <= BERNOULLI_COUNT; j++) {
        for (int k = 0; k <= order; k++) out[k] += ax_bernoulli[j - 1] * rising[k];
        multiply_linear(order, rising, s + (2 * j - 1), 1);
        multiply_linear(order, rising, s + 2 * j, 1 / (w * w * ((2 * j + 1) * (2 * j + 2))));
    }
}

/* For q > 0 and s >= -1. */
static void hurwitz_jet(int order, jet sum, wide s, wide q) {
    jet term, tail;
    for (int k = 0; k <= order; k++) sum[k] = 0;
    for (int n = 0; n < MAX_TERMS; n++) {
        inverse_power(order, term, s, q + n);
        if (term[0] == 0) return;
        bool is_last = q + n >= s + 10;
        if (is_last) {
            euler_maclaurin(order, tail, s, q + n);
            multiply(order, term, tail);
        }
        for (int k = 0; k <= order; k++) sum[k] += term[k];
        if (is_last || (order == 0 && term[0] <= NEGLIGIBLE * sum[0])) return;
    }
}

static wide hurwitz_value(wide s, wide q) {
    jet sum;
    hurwitz_jet(0, sum, s, q);
    return sum[0];
}

wide ax_wide_hurwitz(wide s, wide q) {
    if (s <= 1) return s == 1 ? INFINITY : NAN;
    if (q <= 0 && q == floorl(q)) return INFINITY;
    if (isnan(s) || isnan(q) || (q < 0 && s != floorl(s))) return NAN;
    if (isinf(s) && q > 1 && q <= 1e8L) return NAN; /* as in SciPy, though the limit is 0 */
    if (q > 0) return hurwitz_value(s, q);
    /* The negative terms, mirrored, are the difference of two tails. */
    wide sign = fmodl(s, 2) == 1 ? -1 : 1;
    return hurwitz_value(s, q - floorl(q)) + sign * hurwitz_value(s, ceill(q) - q) - sign * hurwitz_value(s, 1 - q);
}

static wide derivative(int order, const jet coefficients) {
    wide value = coefficients[order];
    for (int k = 2; k <= order; k++) value *= k;
    return value;
}

double ax_hurwitz_zeta(double order, double s, double q) {
    if (order == 0) return ax_wide_hurwitz(s, q);
    if (!is_order(order) || !(s > 1 && q > 0)) return NAN;
    jet sum;
    hurwitz_jet(order, sum, s, q);
    return derivative(order, sum);
}

/* sin(pi (s + h) / 2), with exact zeros. */
static void half_turn_sine(int order, jet out, double s) {
    wide angle = PI / 2 * (s - rint(s)), sine = sinl(angle), cosine = cosl(angle), scale = 1;
    const wide cycle[4] = {sine, cosine, -sine, -cosine};
    int quarter = (int)fmod(rint(s), 4) + 4;
    for (int k = 0; k <= order; k++, scale *= PI / 2 / k) out[k] = scale * cycle[(quarter + k) % 4];
}

/* Gamma(t - h) / (2 pi)^(t - h) over its value at h = 0, as the exponential of the jet of its logarithm. */
static void relative_gamma_factor(int order, jet out, wide t) {
    jet slope; /* k times each coefficient of the logarithm */
    out[0] = 1;
    for (int k = 1; k <= order; k++) {
        slope[k] = k == 1 ? LOG_2PI - ax_wide_psi(t) : hurwitz_value(k, t);
        out[k] = 0;
        for (int j = 1; j <= k; j++) out[k] += slope[j] * out[k - j] / k;
    }
}

/* zeta(s) = 2 sin(pi s / 2) Gamma(t) zeta(t) / (2 pi)^t, where t = 1 - s. */
static wide reflected(int order, double s) {
    jet product, factor;
    wide t = 1.0L - s;
    hurwitz_jet(order, product, t, 1);
    for (int k = 1; k <= order; k += 2) product[k] = -product[k];
    half_turn_sine(order, factor, s);
    multiply(order, product, factor);
    relative_gamma_factor(order, factor, t);
    multiply(order, product, factor);
    return product[order] == 0 ? 0 : 2 * derivative(order, product) * expl(log_gamma(t) - t * LOG_2PI);
}

double ax_riemann_zeta(double order, double s) {
    if (!is_order(order) || !(s > -INFINITY)) return NAN;
    if (s == 1) return order == 0 ? INFINITY : NAN;
    if (s < -1) return reflected(order, s);
    jet sum;
    hurwitz_jet(order, sum, s, 1);
    return derivative(order, sum);
}
