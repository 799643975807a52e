/* Modified Bessel functions of the first kind. Orders above 1 arise as the derivatives of i0 and i1. */
#include "special/wide.h"

/* The highest order needs under 1300 terms of the power series. */
enum { MAX_TERMS = 2000 };

/* I(n, x) is the sum of (x/2)^(2k + n) / (k! (k + n)!). No term is negative, so nothing cancels. */
static wide power_series(int n, wide x) {
    wide term = 1;
    for (int k = 1; k <= n; k++) term *= x / (2 * k);
    wide sum = term;
    for (int k = 1; k < MAX_TERMS && term > NEGLIGIBLE * sum; k++) sum += term *= x * x / (4 * k * (k + n));
    return sum;
}

/* Hankel's expansion of I(n, x) exp(-x). Its least term is about exp(-2x). */
static wide asymptotic_series(int n, wide x) {
    wide term = 1, sum = 1;
    for (int k = 1; k < 50 && fabsl(term) > NEGLIGIBLE; k++)
        sum += term *= ((2 * k - 1) * (2 * k - 1) - 4 * n * n) / (8 * k * x);
    return sum / sqrtl(2 * PI * x);
}

static double bessel(double order, double x, bool scaled) {
    if (!is_order(fabs(order)) || isnan(x)) return NAN;
    int n = (int)fabs(order);
    wide size = fabs(x), value;
    if (size <= 25 || size <= n * n / 2)
        value = power_series(n, size) * (scaled ? expl(-size) : 1);
    else
        value = asymptotic_series(n, size) * (scaled ? 1 : expl(size));
    return x < 0 && n % 2 ? -value : value;
}

double ax_bessel_i(double order, double x) { return bessel(order, x, false); }

double ax_bessel_ie(double order, double x) { return bessel(order, x, true); }
