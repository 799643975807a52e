/* Products in float32 of factors that may be stored in half precision, and are widened a piece at a time. */
#pragma once

#include "dense/matrix.h"

/* Sets `c`, which has the dtype `result`, on the pool. The factors are aligned and have terms, and the caller has
 * reserved its thread's room. Fails for want of memory, or if the call is interrupted. */
bool ax_multiply_halves(ax_product product, ax_dtype a_dtype, ax_dtype b_dtype, ax_dtype result);
