/* Aligned blocks, with a bounded cache of the large ones, whose page faults cost more than most ops. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { AX_ALIGNMENT = 64 };

/* Both return NULL after recording a MemoryError. */
void *ax_alloc(int64_t bytes);
void *ax_alloc_zeros(int64_t bytes);

/* Accepts NULL. */
void ax_free(void *block);

static inline void ax_free_variable(void *variable) { ax_free(*(void **)variable); }

/* Marks a pointer variable whose block is freed when it leaves scope. */
#define AX_SCRATCH __attribute__((cleanup(ax_free_variable)))

static inline int64_t ax_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t ax_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t ax_magnitude(int64_t a) { return a < 0 ? -a : a; }
static inline int64_t ax_ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }
static inline int64_t ax_round_up(int64_t a, int64_t b) { return ax_ceil_div(a, b) * b; }
