/* Convolutions of 3 by 3 taps, by Winograd's F(2x2, 3x3), which takes 16 products where the taps take 36.
 *
 * Larger tiles would save more. But in this one no pixel meets a result that its window lacks, so that a huge value
 * costs no other result its digits, and the constants are exact. */
#pragma once

#include "dense/finishing.h"
#include "layers/images.h"

/* Whether it applies and pays. If the transformed weights are not `kept`, that takes more points. */
bool ax_suits_winograd(const ax_array *x, const ax_array *weight, const ax_geometry *geometry, int64_t groups,
                       bool is_kept);

/* Returns the transformed weights, as bytes. */
ax_array *ax_spread_weight(const void *weight);

/* The images are float32, with their channels innermost, and `row` is that of their first point in the finish. A sum
 * that is not finite may be NaN where the taps give an infinity, so then this sets `is_spoiled`. */
bool ax_convolve_by_winograd(const ax_array *images, const ax_array *spread, int64_t outputs,
                             const ax_geometry *geometry, const ax_finish *finish, int64_t row, bool *is_spoiled);
