/* The product of two matrices, on the pool. The caller has reserved its thread's room. */
#pragma once

#include "dense/matrix.h"

typedef void (*ax_product_kernel)(const ax_product *product);

/* Returns the kernel for a product or for any part of it, and may transpose the product to suit. */
ax_product_kernel ax_choose_product(ax_dtype dtype, ax_product *product, bool *is_transposed);

double ax_product_cost(ax_dtype dtype, const ax_product *product);

/* A product that costs more is cut into tiles even for one thread, so that it can be interrupted. */
enum { AX_LONG_PRODUCT = 1 << 30 };

/* Accepts empty matrices, and no terms unless it is to set the result. The bits are the same for any thread count.
 * Once the call is interrupted it may do nothing, so check `ax_carry_on` before a result goes to LAPACK. */
void ax_multiply(ax_dtype dtype, ax_product product);
