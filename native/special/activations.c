/* The activation functions and their derivatives, for CPUs without the vector forms. */
#include <math.h>

#include "special/special.h"

/* Beyond these bounds each gate is 0 or 1, and an infinity times the zero would be NaN. */
static double not_far_below(double x) { return x < -1000 ? -1000 : x; }
static double within(double x) { return x > 1000 ? 1000 : not_far_below(x); }

static double cubic(double x) { return x * (AX_GELU_LINEAR + AX_GELU_CUBIC * x * x); }

double ax_silu(double x) { return not_far_below(x) * ax_expit(x); }
double ax_gelu(double x) { return not_far_below(x) * ax_ndtr(x); }
double ax_gelu_tanh(double x) { return not_far_below(x) * ax_expit(cubic(x)); }

double ax_silu_slope(double x) { return ax_expit(x) * (1 + within(x) * ax_expit(-x)); }
double ax_gelu_slope(double x) { return ax_ndtr(x) + within(x) * AX_NORMAL_PEAK * exp(-x * x / 2); }

double ax_gelu_tanh_slope(double x) {
    x = within(x);
    return ax_expit(cubic(x)) * (1 + x * (AX_GELU_LINEAR + 3 * AX_GELU_CUBIC * x * x) * ax_expit(-cubic(x)));
}
