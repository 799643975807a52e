/* Arithmetic to about 104 bits, on sums of two doubles, for results that cancel beyond extended precision. */
#pragma once

#include <math.h>

typedef struct {
    double high, low;
} pair;

static inline pair pair_of(double x) { return (pair){x, 0}; }

/* Knuth's exact sum. */
static inline pair pair_from(double a, double b) {
    double sum = a + b, from_b = sum - a;
    return (pair){sum, (a - (sum - from_b)) + (b - from_b)};
}

/* The error is small beside the operands. */
static inline pair pair_sum(pair a, pair b) {
    pair sum = pair_from(a.high, b.high);
    return pair_from(sum.high, sum.low + (a.low + b.low));
}

static inline pair pair_product(pair a, pair b) {
    double high = a.high * b.high;
    return pair_from(high, fma(a.high, b.high, -high) + (a.high * b.low + a.low * b.high));
}

static inline pair pair_quotient(pair a, pair b) {
    double high = a.high / b.high;
    return pair_from(high, pair_sum(a, pair_product(b, pair_of(-high))).high / b.high);
}

/* k log 2 + 2 atanh((m - 1) / (m + 1)), where x = m 2^k and the ratio is at most 1/5. */
static inline pair pair_log(pair x) {
    const pair log_2 = {0.6931471805599453, 2.3190468138462996e-17};
    int k = ilogb(x.high * (4.0 / 3));
    pair m = {scalbn(x.high, -k), scalbn(x.low, -k)};
    pair t = pair_quotient(pair_sum(m, pair_of(-1)), pair_sum(m, pair_of(1))), square = pair_product(t, t), sum = {0};
    for (int n = 47; n > 0; n -= 2) sum = pair_sum(pair_product(sum, square), pair_quotient(pair_of(2), pair_of(n)));
    return pair_sum(pair_product(sum, t), pair_product(log_2, pair_of(k)));
}

/* pi cot(pi x) for |x| <= 1/2, from Taylor's series of cos(a) and sin(a) / a. */
static inline pair pair_pi_cotangent(double x) {
    const pair pi = {3.141592653589793, 1.2246467991473532e-16}, one = {1, 0};
    pair angle = pair_product(pi, pair_of(x)), square = pair_product(angle, angle), cosine = one, sine = one;
    for (int n = 36; n > 0; n -= 2) {
        cosine = pair_sum(one, pair_quotient(pair_product(cosine, square), pair_of(-n * (n - 1))));
        sine = pair_sum(one, pair_quotient(pair_product(sine, square), pair_of(-n * (n + 1))));
    }
    return pair_quotient(cosine, pair_product(sine, pair_of(x)));
}
