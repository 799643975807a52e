/* Runs fused kernels. */
#pragma once

#include "programs/actions.h"

bool ax_run_kernel(const int64_t *code, ax_array *const *slots);

/* The memory that one thread needs. */
int64_t ax_kernel_scratch(const ax_fused *k);

/* Runs the part of a kernel from element `begin` to `end` of its outermost dimension, on this thread. */
void ax_run_band(const ax_fused *k, int64_t dimension, int64_t begin, int64_t end, char *scratch);
