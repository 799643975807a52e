/* The regularised incomplete gamma and beta functions, and their densities.
 *
 * Each finds the tail that lies away from the mean, as a kernel times a series, a continued fraction or an integral.
 * The other tail is one minus that, except for a tiny shape, where the subtraction would cancel. */
#include "special/wide.h"

/* The series and fractions need up to 10 sqrt(shape) terms, so larger shapes are integrated instead. */
enum { LARGE_SHAPE = 10000, MAX_TERMS = 2000 };

#define TINY_SHAPE 0.01

/* u - log(1 + u). Near 0, log(1 + u) = 2 atanh(r) with r = u / (2 + u) cancels the first term exactly. */
static wide excess(wide u) {
    if (!(fabsl(u) < 0.25L)) return u - log1pl(u);
    wide r = u / (2 + u), sum = 0;
    for (int k = 25; k >= 3; k -= 2) sum = (sum + 1.0L / k) * (r * r);
    return r * (u - 2 * sum);
}

/* offset - a log(x / a), given offset = x - a to full precision. */
static wide deviance(wide a, wide x, wide offset) {
    return fabsl(offset) < a / 2 ? a * excess(offset / a) : offset - a * logl(x / a);
}

/* The tail beyond x over the kernel at x, for large shapes.
 *
 * Let v be the distance from x in log-odds, and g = exp(v) - 1. The beta integrand is then the kernel times
 * exp(-offset v - mass (excess(g) - excess(x g) / x)), where mass = (a + b) x and offset = mass - a. The gamma
 * integrand is its limit at x = 0. It falls smoothly from 1, so the trapezoid rule in u, with v proportional to exp(u -
 * exp(-u)), has an error of about exp(-5 / step). */
static wide tail_integral(wide offset, wide mass, wide x) {
    const wide step = 0.1L, width = 1 / (fabsl(offset) + sqrtl(mass * (1 - x)));
    wide sum = 0;
    for (int k = -38; k <= 45; k++) {
        wide decay = expl(-k * step), distance = width * expl(-decay) / decay;
        wide v = offset < 0 ? -distance : distance, g = expm1l(v);
        wide curvature = excess(g) - (x > 0 ? excess(x * g) / x : 0);
        wide term = expl(-offset * v - mass * curvature) * distance * (1 + decay);
        sum += term;
        if (term < NEGLIGIBLE * sum) break;
    }
    return step * sum;
}

/* b0 + a1 / (b1 + a2 / (b2 + ...)), by Lentz's method. No denominator vanishes where the fractions here are used. */
typedef struct {
    wide value, upper, lower;
} fraction;

static fraction start_fraction(wide b0) { return (fraction){b0, b0, 0}; }

/* Returns whether the new level still changed the value. */
static bool extend_fraction(fraction *f, wide a, wide b) {
    f->upper = b + a / f->upper;
    f->lower = 1 / (b + a * f->lower);
    wide change = f->upper * f->lower;
    f->value *= change;
    return fabsl(change - 1) > 1e-18L;
}

/* Gamma */

/* x^a exp(-x) / Gamma(a), with the large terms of its logarithm cancelled by Stirling's formula. */
static wide gamma_kernel(wide a, wide x) {
    return sqrtl(a / (2 * PI)) * expl(-deviance(a, x, x - a) - ax_stirling_remainder(a));
}

/* The lower tail over the kernel: the sum of x^k / (a (a + 1) ... (a + k)). */
static wide gamma_series(wide a, wide x) {
    wide term = 1 / a, sum = term;
    for (int k = 1; k < MAX_TERMS && term > NEGLIGIBLE * sum; k++) sum += term *= x / (a + k);
    return sum;
}

/* The upper tail over the kernel: Legendre's fraction. */
static wide gamma_fraction(wide a, wide x) {
    fraction f = start_fraction(x - a + 1);
    for (int k = 1; k < MAX_TERMS; k++)
        if (!extend_fraction(&f, k * (a - k), x - a + (2 * k + 1))) break;
    return 1 / f.value;
}

/* One minus x^a / Gamma(1 + a) (1 + a sum((-x)^k / (k! (a + k)))), for x < a + 1. */
static wide gamma_tiny_complement(wide a, wide x) {
    wide lead = a * logl(x) - ax_log_gamma_increase(1, a), term = 1, sum = 0;
    for (int k = 1; k < MAX_TERMS && fabsl(term) > NEGLIGIBLE; k++) sum += (term *= -x / k) / (a + k);
    return -expm1l(lead) - expl(lead) * a * sum;
}

static double incomplete_gamma(wide a, wide x, bool upper) {
    if (!(a >= 0 && x >= 0) || (a == 0 && x == 0) || (isinf(a) && isinf(x))) return NAN;
    if (a == 0 || isinf(x)) return !upper;
    if (x == 0 || isinf(a)) return upper;
    bool is_large = a > LARGE_SHAPE, is_above = x - a >= (is_large ? 0 : 1);
    if (upper && !is_above && a < TINY_SHAPE) return gamma_tiny_complement(a, x);
    wide tail = gamma_kernel(a, x);
    if (tail != 0) tail *= is_large ? tail_integral(x - a, x, 0) : is_above ? gamma_fraction(a, x) : gamma_series(a, x);
    return upper == is_above ? tail : 1 - tail;
}

double ax_gammainc(double a, double x) { return incomplete_gamma(a, x, false); }

double ax_gammaincc(double a, double x) { return incomplete_gamma(a, x, true); }

/* The limit of scale * x^(a - 1) as x falls to 0. */
static double density_at_edge(double a, double scale) { return a < 1 ? INFINITY : a == 1 ? scale : 0; }

double ax_gamma_density(double a, double x) {
    if (isnan(a + x) || a < 0 || x < 0 || (a == x && (a == 0 || isinf(a)))) return NAN;
    if (a == 0 || isinf(a) || isinf(x)) return 0;
    return x == 0 ? density_at_edge(a, 1) : gamma_kernel(a, x) / x;
}

/* Beta */

/* y = 1 - x and offset = (a + b) x - a, each to full precision. */
typedef struct {
    wide a, b, x, y, offset;
} beta_point;

static beta_point beta_point_at(wide a, wide b, wide x) {
    wide total = a + b, rounding = fminl(a, b) - (total - fmaxl(a, b));
    return (beta_point){a, b, x, 1 - x, fmal(total, x, -a) + rounding * x};
}

/* The point whose lower tail is this one's upper tail. */
static beta_point mirrored(beta_point p) { return (beta_point){p.b, p.a, p.y, p.x, -p.offset}; }

/* x^a y^b / B(a, b), in the manner of `gamma_kernel`. */
static wide beta_kernel(beta_point p) {
    wide total = p.a + p.b;
    wide remainders = ax_stirling_remainder(total) - ax_stirling_remainder(p.a) - ax_stirling_remainder(p.b);
    wide deviances = deviance(p.a, total * p.x, p.offset) + deviance(p.b, total * p.y, -p.offset);
    return sqrtl(p.a * p.b / (2 * PI * total)) * expl(remainders - deviances);
}

/* The lower tail over the kernel: DiDonato and Morris's fraction, which takes the offset and so does not cancel where
 * one shape is huge. */
static wide beta_fraction(beta_point p) {
    fraction f = start_fraction(p.a * (1 - p.offset) / (p.a + 1));
    for (int k = 1; k < MAX_TERMS; k++) {
        wide scaled = p.x / (p.a + (2 * k - 1)), shared = k * (p.b - k) * scaled;
        wide numerator = (p.a + (k - 1)) * (p.a + p.b + (k - 1)) * scaled * shared;
        wide denominator = k + shared + (p.a + k) * (1 - p.offset + k * (1 + p.y)) / (p.a + (2 * k + 1));
        if (!extend_fraction(&f, numerator, denominator)) break;
    }
    return 1 / f.value;
}

/* One minus x^a / (a B(a, b)) (1 + a sum((1 - b) ... (k - b) x^k / (k! (a + k)))), for x < (a + 1) / (a + b + 2). */
static wide beta_tiny_complement(beta_point p) {
    wide lead = p.a * logl(p.x) + ax_log_gamma_increase(p.b, p.a) - ax_log_gamma_increase(1, p.a), term = 1, sum = 0;
    for (int k = 1; k < MAX_TERMS && fabsl(term) > NEGLIGIBLE; k++) sum += (term *= (k - p.b) * p.x / k) / (p.a + k);
    return -expm1l(lead) - expl(lead) * p.a * sum;
}

static bool in_beta_domain(double a, double b, double x) {
    return a >= 0 && b >= 0 && x >= 0 && x <= 1 && !(a == b && (a == 0 || isinf(a)));
}

double ax_betainc(double a, double b, double x) {
    if (!in_beta_domain(a, b, x)) return NAN;
    if (a == 0 || isinf(b)) return x > 0;
    if (b == 0 || isinf(a) || x == 0 || x == 1) return x == 1;
    beta_point p = beta_point_at(a, b, x);
    wide kernel = beta_kernel(p);
    if (kernel == 0) return p.offset > 0;
    if (fmin(a, b) > LARGE_SHAPE) {
        bool mirror = x > 0.5; /* the integrand's two excesses cancel as x nears 1 */
        if (mirror) p = mirrored(p);
        wide tail = kernel * tail_integral(p.offset, (p.a + p.b) * p.x, p.x);
        return (p.offset < 0) != mirror ? tail : 1 - tail;
    }
    if (p.offset < p.y - p.x) return kernel * beta_fraction(p); /* that is, x < (a + 1) / (a + b + 2) */
    return b < TINY_SHAPE ? beta_tiny_complement(mirrored(p)) : 1 - kernel * beta_fraction(mirrored(p));
}

double ax_beta_density(double a, double b, double x) {
    if (!in_beta_domain(a, b, x)) return NAN;
    if (a == 0 || b == 0 || isinf(a) || isinf(b)) return 0;
    if (x == 0 || x == 1) return x == 0 ? density_at_edge(a, b) : density_at_edge(b, a);
    beta_point p = beta_point_at(a, b, x);
    return beta_kernel(p) / (p.x * p.y);
}
