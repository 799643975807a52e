/* The normal distribution and the inverse error function. The tails magnify the rounding of x / sqrt(2) by x^2, so
 * that is done in extended precision. */
#include "special/wide.h"

enum { FAR_TAIL = -30, HALLEY_STEPS = 6 };

/* Solves erf(x) = target, or erfc(x) = target, by Halley's method. Both have f'' / f' = -2x. */
static wide refine(wide x, wide target, bool complement) {
    for (int i = 0; i < HALLEY_STEPS; i++) {
        wide newton = (complement ? target - erfcl(x) : erfl(x) - target) * (SQRT_PI / 2) * expl(x * x);
        x -= newton / (1 + x * newton);
        if (fabsl(newton) <= 1e-8L * fabsl(x)) break; /* the error is now about its cube */
    }
    return x;
}

/* For |y| <= 1/2, from the start of the Maclaurin series. */
static wide erf_inverse(wide y) {
    wide z = SQRT_PI / 2 * y;
    return refine(z * (1 + z * z * (1.0L / 3 + z * z * (7.0L / 30))), y, false);
}

/* For c <= 1/2, from erfc(x) ~ exp(-x^2) / (x sqrt(pi)). */
static wide erfc_inverse(double c) {
    if (!(c > 0)) return c == 0 ? INFINITY : NAN;
    double t = -log(c);
    return refine(sqrt(t - log(M_PI * t) / 2), c, true);
}

double ax_erfinv(double x) {
    double size = fabs(x), root = size <= 0.5 ? erf_inverse(size) : erfc_inverse(1 - size);
    return x < 0 ? -root : root;
}

double ax_ndtri(double p) {
    if (p < 0.25) return -SQRT_2 * erfc_inverse(2 * p);
    return SQRT_2 * (p <= 0.75 ? erf_inverse(2 * p - 1) : erfc_inverse(2 * (1 - p)));
}

static wide cumulative(wide x) { return erfcl(-x / SQRT_2) / 2; }

static wide log_density(wide x) { return -(x * x + LOG_2PI) / 2; }

/* The density over the cumulative, whose inverse is (1 - 1/x^2 + 3/x^4 - ...) / -x. Past FAR_TAIL the first term
 * left out is under 1e-22. */
static wide far_ratio(wide x) {
    wide sum = 1, inverse_square = 1 / (x * x);
    for (int k = 21; k > 0; k -= 2) sum = 1 - k * inverse_square * sum;
    return -x / sum;
}

double ax_ndtr(double x) { return x > 9 ? 1 : x < -39 ? 0 : cumulative(x); }

double ax_log_ndtr(double x) {
    if (x < FAR_TAIL) return log_density(x) - logl(far_ratio(x));
    return x > 0 ? log1p(-ax_ndtr(-x)) : log(ax_ndtr(x));
}

double ax_inverse_mills(double x) { return x < FAR_TAIL ? far_ratio(x) : expl(log_density(x)) / cumulative(x); }
