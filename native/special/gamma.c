/* The logarithm of the gamma function, and its derivatives. */
#include "special/pairs.h"
#include "special/series.h"

/* The two zeros of psi that are nearest the origin, each as the sum of two doubles. */
static const double psi_zeros[2][2] = {{1.4616321449683622, 9.549995429965697e-17},
                                       {-0.5040830082644554, -8.15428206243813e-18}};

/* Of x^-(2j + 1) in Stirling's series. */
static wide stirling_coefficient(int j) { return ax_bernoulli[j] / ((2 * j + 1) * (2 * j + 2)); }

wide ax_stirling_remainder(wide x) {
    if (x < ASYMPTOTIC) return log_gamma(x) - (x - 0.5L) * logl(x) + x - LOG_2PI / 2;
    wide sum = 0, inverse_square = 1 / (x * x);
    for (int j = BERNOULLI_COUNT - 1; j >= 0; j--) sum = sum * inverse_square + stirling_coefficient(j);
    return sum / x;
}

/* The recurrence and Stirling's series, each differenced term by term. */
wide ax_log_gamma_increase(wide x, wide step) {
    wide sum = 0;
    for (int k = 0; k < ASYMPTOTIC && x < ASYMPTOTIC; k++, x++) sum -= log1pl(step / x);
    wide log_ratio = log1pl(step / x), power = 1 / x;
    for (int j = 0; j < BERNOULLI_COUNT; j++, power /= x * x)
        sum += stirling_coefficient(j) * power * expm1l(-(2 * j + 1) * log_ratio);
    return sum + (x - 0.5L) * log_ratio + step * (logl(x + step) - 1);
}

double ax_gammaln(double x) {
    int sign;
    return isinf(x) ? x : lgamma_r(x, &sign);
}

/* Taylor's series: psi(zero + h) is the sum over n > 0 of -zeta(n + 1, zero) (-h)^n. */
static wide psi_near_zero(wide zero, wide h) {
    wide sum = 0;
    for (int n = 7; n > 0; n--) sum = h * (ax_wide_hurwitz(n + 1, zero) - sum);
    return sum;
}

/* psi(1 - x) - pi cot(pi x) to about 1e-30, for where the two cancel. The recurrence runs until only the first term of
 * Stirling's series needs more than extended precision. */
static double psi_by_pairs(double x, double fraction) {
    enum { FAR = 256 };
    pair sum = pair_product(pair_of(-1), pair_pi_cotangent(fraction)), y = pair_sum(pair_of(1), pair_of(-x));
    for (; y.high < FAR; y = pair_sum(y, pair_of(1))) sum = pair_sum(sum, pair_quotient(pair_of(-1), y));
    sum = pair_sum(pair_sum(sum, pair_log(y)), pair_quotient(pair_of(-0.5), y));
    sum = pair_sum(sum, pair_quotient(pair_of(-1), pair_product(pair_of(12), pair_product(y, y))));
    wide whole = (wide)y.high + y.low, inverse_square = 1 / (whole * whole), series = 0;
    for (int j = BERNOULLI_COUNT - 1; j > 0; j--) series = (series + ax_bernoulli[j] / (2 * j + 2)) * inverse_square;
    return (sum.high - series * inverse_square) + sum.low;
}

double ax_psi(double x) {
    if (x == 0) return -1 / x;
    for (int k = 0; k < 2; k++) {
        wide high = psi_zeros[k][0], low = psi_zeros[k][1];
        if (fabsl(x - high) < 1e-3L) return psi_near_zero(high + low, (x - high) - low);
    }
    if (x > 0) return ax_wide_psi(x);
    double fraction = x - rint(x);
    if (fraction == 0) return NAN;
    wide mirrored = ax_wide_psi(1.0L - x), psi = mirrored - PI / tanl(PI * fraction);
    return fabsl(psi) < 0x1p-8L * (1 + fabsl(mirrored)) ? psi_by_pairs(x, fraction) : psi;
}

double ax_polygamma(double n, double x) {
    if (n == 0) return ax_psi(x);
    if (n < 0 || n != floor(n)) return NAN;
    return pow(-1, n + 1) * tgammal(n + 1.0L) * ax_wide_hurwitz(n + 1.0L, x);
}
