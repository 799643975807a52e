/* The asymptotic series that the gamma and zeta functions share. The table is in a header so that the compiler
 * works out the coefficients that follow from it. */
#pragma once

#include "special/wide.h"

/* From here on, the first term of Stirling's series that the Bernoulli numbers leave out is under 1e-21. */
enum { ASYMPTOTIC = 10 };

/* The Bernoulli numbers B(2), B(4) and so on. */
enum { BERNOULLI_COUNT = 12 };
static const wide ax_bernoulli[BERNOULLI_COUNT] = {
    1.0L / 6, -1.0L / 30,     1.0L / 42,      -1.0L / 30,       5.0L / 66,       -691.0L / 2730,
    7.0L / 6, -3617.0L / 510, 43867.0L / 798, -174611.0L / 330, 854513.0L / 138, -236364091.0L / 2730,
};

/* For x > 0. */
static inline wide ax_wide_psi(wide x) {
    wide steps = 0, series = 0;
    for (int k = 0; k < ASYMPTOTIC && x < ASYMPTOTIC; k++, x++) steps += 1 / x;
    wide inverse_square = 1 / (x * x);
    for (int j = BERNOULLI_COUNT - 1; j >= 0; j--) series = (series + ax_bernoulli[j] / (2 * j + 2)) * inverse_square;
    return logl(x) - 0.5L / x - series - steps;
}
