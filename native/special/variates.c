/* Random variates by rejection. An element's seed starts a SplitMix64 stream (Steele, Lea and Flood, 2014), so a result
 * depends on nothing but its own operands. A parameter outside the domain gives NaN. */
#include <math.h>
#include <stdbool.h>

#include "special/special.h"

enum { MOST_TRIES = 1000 }; /* each is accepted more often than one time in three */

static const double LOG_ROOT_TWO_PI = 0.9189385332046728;

static uint64_t stream_from(double seed) { return seed >= 0 && seed < 1 ? (uint64_t)(seed * 0x1p64) : 0; }

/* Strictly between 0 and 1. */
static double next_uniform(uint64_t *state) {
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return ((int64_t)((z ^ z >> 31) >> 12) + 0.5) * 0x1p-52;
}

static double next_normal(uint64_t *state) {
    double radius = sqrt(-2 * log(next_uniform(state)));
    return radius * cos(2 * M_PI * next_uniform(state));
}

/* The logarithm of a Poisson probability, for a whole k. Stirling's form has no large terms to cancel. */
static double log_poisson(double k, double mean) {
    static const double factorials[] = {1, 1, 2, 6, 24, 120, 720, 5040, 40320, 362880};
    if (k < 10) return (k ? k * log(mean) - log(factorials[(int)k]) : 0) - mean;
    double inverse = 1 / k, square = inverse * inverse, excess = k - mean;
    double correction = inverse * (1.0 / 12 - square * (1.0 / 360 - square * (1.0 / 1260 - square / 1680)));
    return excess - k * log1p(excess / mean) - log(k) / 2 - LOG_ROOT_TWO_PI - correction;
}

/* That of a binomial probability, but for a term that k does not change. */
static double log_binomial(double k, double n, double p) {
    return log_poisson(k, n * p) + log_poisson(n - k, n * (1 - p));
}

/* Marsaglia and Tsang (2000). A shape under 1 is drawn one higher, and corrected. */
double ax_gamma_variate(double shape, double normal, double seed) {
    if (!(shape > 0 && shape < INFINITY)) return shape >= 0 ? shape : NAN;
    uint64_t state = stream_from(seed);
    double d = shape + (shape < 1) - 1.0 / 3, scale = 1 / sqrt(9 * d), z = normal;
    for (int i = 0; i < MOST_TRIES; i++, z = next_normal(&state)) {
        double step = z * scale, u = next_uniform(&state), square = z * z;
        if (!(step > -1)) continue;
        if (u >= 1 - 0.0331 * square * square &&
            !(log(u) < square / 2 + d * (3 * log1p(step) - step * (3 + step * (3 + step)))))
            continue;
        double value = d * (1 + step) * (1 + step) * (1 + step);
        return shape < 1 ? value * pow(next_uniform(&state), 1 / shape) : value;
    }
    return NAN;
}

/* Inversion, for a small mean. Term k is the last one times (a - b k) / k. Rounding may leave a rest to draw again. */
static double by_search(uint64_t *state, double first, double a, double b) {
    for (int i = 0; i < MOST_TRIES; i++) {
        double rest = next_uniform(state), term = first;
        for (int k = 1; k < 128 && term > 0; term *= (a - b * k) / k, k++)
            if ((rest -= term) <= 0) return k - 1;
    }
    return NAN;
}

/* Hörmann's transformed rejection with a squeeze (1993). */
double ax_poisson_variate(double mean, double seed) {
    if (!(mean >= 0 && mean < INFINITY)) return NAN;
    uint64_t state = stream_from(seed);
    if (mean < 10) return by_search(&state, exp(-mean), mean, 0);
    double b = 0.931 + 2.53 * sqrt(mean), a = 0.02483 * b - 0.059, sure = 0.9277 - 3.6224 / (b - 2);
    for (int i = 0; i < MOST_TRIES; i++) {
        double u = next_uniform(&state) - 0.5, v = next_uniform(&state), edge = 0.5 - fabs(u);
        double k = floor((2 * a / edge + b) * u + mean + 0.43);
        if (edge >= 0.07 && v <= sure) return k;
        if (k < 0 || (edge < 0.013 && v > edge)) continue;
        if (log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)) <= log_poisson(k, mean)) return k;
    }
    return NAN;
}

/* Likewise. */
double ax_binomial_variate(double n, double p, double seed) {
    if (!(n >= 0 && n < INFINITY && n == floor(n) && p >= 0 && p <= 1)) return NAN;
    if (p > 0.5) return n - ax_binomial_variate(n, 1 - p, seed);
    uint64_t state = stream_from(seed);
    double odds = p / (1 - p);
    if (n * p < 10) return by_search(&state, exp(n * log1p(-p)), (n + 1) * odds, odds);
    double spread = sqrt(n * p * (1 - p)), b = 1.15 + 2.53 * spread, a = 0.0248 * b + 0.01 * p - 0.0873;
    for (int i = 0; i < MOST_TRIES; i++) {
        double u = next_uniform(&state) - 0.5, v = next_uniform(&state), edge = 0.5 - fabs(u);
        double k = floor((2 * a / edge + b) * u + n * p + 0.5);
        if (k < 0 || k > n) continue;
        if (edge >= 0.07 && v <= 0.92 - 4.2 / b) return k;
        double height = log(v * (2.83 + 5.1 / b) * spread / (a / (edge * edge) + b));
        if (height <= log_binomial(k, n, p) - log_binomial(floor((n + 1) * p), n, p)) return k;
    }
    return NAN;
}

/* For a sample of at most half, and no more good items than bad. Stadlober's ratio of uniforms (1989). */
static double of_few_good(double good, double bad, double n, uint64_t *state) {
    double all = good + bad, most = fmin(n, good), found = 0;
    if (most < 32) { /* the two counts can change places */
        for (int i = 0; i < most; i++) found += next_uniform(state) * (all - i) < fmax(n, good) - found;
        return found;
    }
    double p = n / all, mode = floor((n + 1) * (good + 1) / (all + 2));
    double width = 1.7155277699214135 * sqrt(good * p * (bad / all) * (all - n) / (all - 1) + 0.5) + 0.8989161620588988;
    double peak = log_binomial(mode, good, p) + log_binomial(n - mode, bad, p);
    for (int i = 0; i < MOST_TRIES; i++) {
        double u = next_uniform(state), k = floor(good * p + 0.5 + width * (next_uniform(state) - 0.5) / u);
        if (k >= 0 && k <= most && 2 * log(u) <= log_binomial(k, good, p) + log_binomial(n - k, bad, p) - peak)
            return k;
    }
    return mode;
}

uint64_t ax_hypergeometric_variate(uint64_t urn, uint64_t sample, uint64_t bits) {
    double good = urn >> 32, bad = (uint32_t)urn, n = fmin(sample, good + bad), taken = fmin(n, good + bad - n);
    double found = of_few_good(fmin(good, bad), fmax(good, bad), taken, &bits);
    found = good > bad ? taken - found : found;
    return taken < n ? good - found : found;
}

/* Devroye (1986), with the proposal cut off where an int64 ends. */
double ax_zipf_variate(double a, double seed) {
    if (!(a > 1)) return NAN;
    if (a > 1000) return 1;
    uint64_t state = stream_from(seed);
    double power = a - 1, cut = -expm1(-63 * M_LN2 * power), top = -expm1(-M_LN2 * power);
    for (int i = 0; i < MOST_TRIES; i++) {
        double k = floor(exp(log1p(-cut * next_uniform(&state)) / -power));
        if (k == 1 || (k < 0x1p63 && next_uniform(&state) * k * -expm1(-power * log1p(1 / k)) <= top)) return k;
    }
    return NAN;
}

/* Best and Fisher (1979), from a wrapped Cauchy angle. Half angles keep a narrow peak accurate. */
double ax_vonmises_variate(double kappa, double seed) {
    if (!(kappa >= 0)) return NAN;
    uint64_t state = stream_from(seed);
    if (kappa < 1e-17) return M_PI * (2 * next_uniform(&state) - 1);
    if (kappa > 1e17) return next_normal(&state) / sqrt(kappa);
    double near = 0.5 + 0.5 / (sqrt(1 + 4 * kappa * kappa) + 2 * kappa), width = sqrt(near / (near + 2 * kappa));
    for (int i = 0; i < MOST_TRIES; i++) {
        double t = width * tan(M_PI * (next_uniform(&state) - 0.5)), u = next_uniform(&state);
        double c = near + 2 * kappa * t * t / (1 + t * t);
        if (u < c * (2 - c) || log(u / c) <= 1 - c) return 2 * atan(t);
    }
    return NAN;
}
