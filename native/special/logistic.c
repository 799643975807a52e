/* The logistic function and the terms of entropies. */
#include "special/wide.h"

double ax_expit(double x) {
    double small = exp(-fabs(x));
    return (x < 0 ? small : 1) / (1 + small);
}

double ax_log_expit(double x) { return x < 0 ? x - log1p(exp(x)) : -log1p(exp(-x)); }

/* Around the zero, 2x - 1 is exact and the odds are not. */
double ax_logit(double x) {
    if (!(x >= 0 && x <= 1)) return NAN;
    return x > 0.25 && x < 0.75 ? 2 * atanh(2 * x - 1) : log(x / (1 - x));
}

double ax_xlogy(double x, double y) { return x == 0 && !isnan(y) ? 0 : x * log(y); }

double ax_entr(double x) { return x == 0 ? 0 : x < 0 ? -INFINITY : -x * log(x); }

double ax_rel_entr(double x, double y) {
    if (isnan(x) || isnan(y)) return NAN;
    if (x <= 0 || y <= 0) return x == 0 && y >= 0 ? 0 : INFINITY;
    double ratio = x / y;
    if (ratio > 0.5 && ratio < 2) return x * log1p((x - y) / y);
    return x * (isnormal(ratio) ? log(ratio) : log(x) - log(y));
}
