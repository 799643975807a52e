/* What the special functions share. They work in extended precision, whose spare bits absorb their cancellation and
 * whose range holds any product of a few doubles. */
#pragma once

#include <math.h>
#include <stdbool.h>

#include "special/special.h"

typedef long double wide;

#define PI 3.14159265358979323846264338327950288L
#define SQRT_2 1.41421356237309504880168872420969808L
#define SQRT_PI 1.77245385090551602729816748334114518L
#define LOG_2PI 1.83787706640934548356065947281123528L

/* A series stops at a term that is this small beside its sum. */
#define NEGLIGIBLE 1e-20L

enum { MAX_ORDER = 64 };

static inline bool is_order(double order) { return order >= 0 && order <= MAX_ORDER && order == floor(order); }

/* `lgammal` would write the sign to a global. */
static inline wide log_gamma(wide x) {
    int sign;
    return lgammal_r(x, &sign);
}

/* Hurwitz's zeta function, with SciPy's domain. */
wide ax_wide_hurwitz(wide s, wide q);

/* log Gamma(x) - ((x - 1/2) log x - x + log(2 pi) / 2). This and the next take positive arguments. */
wide ax_stirling_remainder(wide x);

/* log Gamma(x + step) - log Gamma(x), however small the step. */
wide ax_log_gamma_increase(wide x, wide step);
