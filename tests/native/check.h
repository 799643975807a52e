/* What the C checks share. */
#pragma once

#include <complex.h>
#include <math.h>

#include "ops/ops.h"

typedef long double complex number;

/* Counts a check, and reports it if it fails. */
#define EXPECT(condition, ...) expect(condition, __func__, __LINE__, __VA_ARGS__)
__attribute__((format(printf, 4, 5))) bool expect(bool holds, const char *function, int line, const char *format, ...);

/* Ends the program if an op failed. */
ax_array *made(ax_array *x);

/* Seeded values: whole numbers for an integer dtype, and for a complex one, in both parts. */
ax_array *draw(ax_dtype dtype, int64_t rows, int64_t cols, double low, double high);

/* An element of an array of up to two dimensions, whose missing axes come first. */
number at(const ax_array *x, int64_t row, int64_t col);

static inline double epsilon_of(ax_dtype dtype) { return ax_real_of(dtype) == AX_F64 ? 0x1p-52 : 0x1p-23; }

#define OPERAND(x) (&(ax_operand){.array = x})
#define SCALAR(value) (&(ax_operand){.scalar = value})
#define EACH(type, name, ...)                                                                                          \
    for (const type name##_all[] = {__VA_ARGS__}, *name = name##_all;                                                  \
         name < name##_all + sizeof name##_all / sizeof(type); name++)

void check_elementwise(void);
void check_structural(void);
void check_layers(void);
void check_concurrency(void);
