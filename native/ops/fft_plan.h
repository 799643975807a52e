/* Makes the plans for Fourier transforms, and caches them. */
#pragma once

#include "ops/fft_run.h"

/* A plan from the cache, to be given back. `lines` is how many lie side by side; `real` pairs an even length. */
ax_fft_plan *ax_borrow_fft_plan(int64_t n, ax_dtype precision, int64_t lines, bool real);
void ax_return_fft_plan(ax_fft_plan *plan);
