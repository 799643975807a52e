/* Arithmetic on sizes and indices. */
#pragma once

#include <stdint.h>

static inline int64_t ax_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t ax_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t ax_magnitude(int64_t a) { return a < 0 ? -a : a; }
static inline int64_t ax_ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }
static inline int64_t ax_round_up(int64_t a, int64_t b) { return ax_ceil_div(a, b) * b; }
