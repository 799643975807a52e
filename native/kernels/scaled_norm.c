#include "kernels/scaled_norm.h"

#include <float.h>
#include <math.h>

#define EACH_ELEMENT(n)                                                                                                \
    for (int64_t row = 0; row < (n)->rows; row++)                                                                      \
        for (int64_t column = 0, at = row * (n)->pitch; column < (n)->width; column++, at++)

static double get(const ax_norm_group *n, const char *values, int64_t at) {
    return n->dtype == AX_F32 ? ((const float *)values)[at] : ((const double *)values)[at];
}

static void set(const ax_norm_group *n, char *values, int64_t at, double value) {
    if (n->dtype == AX_F32)
        ((float *)values)[at] = value;
    else
        ((double *)values)[at] = value;
}

/* The power of two that brings the largest of some values, or `least`, near 1. It is 0 if one is not finite. */
static double factor_for(const ax_norm_group *n, const char *values, double least) {
    double peak = fmax(least, DBL_MIN);
    EACH_ELEMENT(n) {
        double size = fabs(get(n, values, at));
        if (!isfinite(size)) return 0;
        peak = size > peak ? size : peak;
    }
    return isfinite(peak) ? scalbn(1, -ilogb(fmin(peak, 1 / DBL_MIN))) : 0;
}

/* The normalised value is (x * factor - centre - rest) * slope. `rest` makes up for the rounding of the centre. */
typedef struct {
    double factor, centre, rest, slope;
} scaling;

static double deviation(const ax_norm_group *n, const scaling *s, int64_t at) {
    return (get(n, n->x, at) * s->factor - s->centre) - s->rest;
}

static double mean_deviation(const ax_norm_group *n, const scaling *s, bool squared) {
    long double sum = 0;
    EACH_ELEMENT(n) {
        double term = deviation(n, s, at);
        sum += squared ? term * term : term;
    }
    return sum / (n->rows * n->width);
}

/* `gain` is the power of two by which the cotangents are scaled, and the result is multiplied by 2^`exponent`. */
static void backward(const ax_norm_group *n, const scaling *s, double gain, int exponent) {
    long double levels = 0, tilts = 0;
    for (int64_t column = 0; column < n->width; column++) {
        long double level = 0, tilt = 0;
        for (int64_t row = 0, at = column; row < n->rows; row++, at += n->pitch) {
            double change = get(n, n->g, at) * gain;
            level += change, tilt += change * (deviation(n, s, at) * s->slope);
        }
        set(n, n->weight_sum, column, (n->is_adding ? get(n, n->weight_sum, column) : 0) + tilt / gain);
        set(n, n->bias_sum, column, (n->is_adding ? get(n, n->bias_sum, column) : 0) + level / gain);
        levels += level * get(n, n->weight, column), tilts += tilt * get(n, n->weight, column);
    }
    double level = n->centred ? levels / (n->rows * n->width) : 0, tilt = tilts / (n->rows * n->width);
    EACH_ELEMENT(n) {
        double change = get(n, n->g, at) * gain * get(n, n->weight, column);
        set(n, n->out, at, scalbn((change - level - deviation(n, s, at) * s->slope * tilt) * s->slope, exponent));
    }
}

bool ax_normalize_scaled(ax_norm_group *n) {
    scaling s = {.factor = factor_for(n, n->x, sqrt(fabs(n->eps)))};
    double gain = s.factor && n->g ? factor_for(n, n->g, 0) : 1;
    if (!s.factor || !gain) return false;
    if (n->centred) {
        s.centre = mean_deviation(n, &s, false);
        s.rest = mean_deviation(n, &s, false);
    }
    /* Equal values leave only `eps`, which could underflow if it were scaled as they are. */
    double variance = mean_deviation(n, &s, true);
    double factor = variance == 0 && n->eps * s.factor * s.factor < 0.25 ? 1 : s.factor;
    double square = variance + n->eps * factor * factor;
    if (!(square > 0)) return false;
    s.slope = 1 / sqrt(square);
    n->mean = (s.centre + s.rest) / s.factor, n->variance = variance / s.factor / s.factor;
    if (n->g) {
        backward(n, &s, gain, ilogb(factor) - ilogb(gain));
        return true;
    }
    EACH_ELEMENT(n) {
        set(n, n->out, at, deviation(n, &s, at) * s.slope * get(n, n->weight, column) + get(n, n->bias, column));
    }
    return true;
}
