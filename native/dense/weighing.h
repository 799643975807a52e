/* The product of tokens with the rows of a matrix of weights, which are converted as they are read and never packed.
 *
 * A few tokens take dot products with each row. More are packed into panels, one in each lane, and the weights are
 * broadcast against those; each tile of sums is then transposed. The bits are the same for any thread count. */
#pragma once

#include "dense/finishing.h"

typedef struct {
    int64_t m, n, k; /* none is 0 */
    ax_plane x;      /* aligned floats of any layout, or for weights of bytes, dense rows of bytes */
    ax_dtype x_dtype;
    ax_plane weights; /* `n` dense and aligned rows */
    ax_format format;
    /* For bytes: what is subtracted from each, or NULL, and for "int8" the tokens' scales. */
    int32_t x_zero;
    const int32_t *weight_zeros;
    const float *x_scales;
    const int32_t *weight_sums; /* from `ax_sum_weights`, or NULL */
    const ax_finish *finish;
} ax_weighing;

static inline ax_format ax_plain_format(ax_dtype dtype) {
    return dtype == AX_F16    ? AX_AS_F16
           : dtype == AX_BF16 ? AX_AS_BF16
           : dtype == AX_I8   ? AX_AS_I8
           : dtype == AX_U8   ? AX_AS_U8
                              : AX_AS_F32;
}

/* Fills in the sum of each row of bytes, for many products to share. */
void ax_sum_weights(const ax_weighing *product, int64_t row, int64_t rows, int32_t *sums);

/* On the pool. Fails for want of memory, or if the call is interrupted. */
bool ax_weigh(const ax_weighing *product);
