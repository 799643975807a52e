/* Normalisation of values that the vector kernels cannot take: those whose squares leave the range of their dtype, and
 * those that lie closer together than their mean is rounded. It is scalar code, built once. */
#pragma once

#include "runtime/dtype.h"

/* `rows` rows of `width` elements, `pitch` elements apart, that share their statistics. The weight, the bias and the
 * two sums have an element for each column. With `g`, this is a backward pass, which sets the sums or adds to them. */
typedef struct {
    ax_dtype dtype;
    int64_t rows, width, pitch;
    char *out;
    const char *x, *g, *weight, *bias;
    char *weight_sum, *bias_sum;
    double eps;
    bool centred, is_adding;
    double mean, variance; /* these are results */
} ax_norm_group;

/* Whether the vector kernels can divide by the root of this. A backward pass cubes the reciprocal of that root. */
static inline bool ax_is_moderate(ax_dtype dtype, double square) {
    double limit = dtype == AX_F32 ? 0x1p64 : 0x1p512;
    return square >= 1 / limit && square <= limit;
}

/* Returns false, and writes nothing, if a value is not finite or the divisor is not positive. */
bool ax_normalize_scaled(ax_norm_group *group);
