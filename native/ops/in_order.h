/* Applying a binary op to one element after another, where each step may need the result of the last. */
#pragma once

#include "kernels/element.h"
#include "kernels/scalar.h"
#include "ops/ops.h"

typedef struct {
    ax_op op;
    ax_dtype dtype; /* of both operands, and of the result */
    ax_loop loop;
} ax_stepper;

/* Fails unless the op has a loop that keeps the dtype. */
bool ax_find_stepper(ax_stepper *s, const char *name, const ax_array *x);

/* A call of the loop for each element takes several times as long as the arithmetic, so these are written out. */
// clang-format off
#define AX_QUICK_STEPS_OF(X, T) \
    X(add, T, a + b) X(subtract, T, a - b) X(multiply, T, a * b) X(maximum, T, ax_maximum(a, b)) \
    X(minimum, T, ax_minimum(a, b))
#define AX_EACH_QUICK_STEP(X) \
    AX_QUICK_STEPS_OF(X, F64) AX_QUICK_STEPS_OF(X, F32) AX_QUICK_STEPS_OF(X, I64) X(divide, F64, a / b) \
    X(fmax, F64, (a >= b) | (b != b) ? a : b) X(fmin, F64, (a <= b) | (b != b) ? a : b) \
    X(bitwise_and, I64, a & b) X(bitwise_or, I64, a | b) X(bitwise_xor, I64, a ^ b)
// clang-format on

#define AX_STEP_CASE(op, dtype) ((op) * AX_DTYPE_COUNT + (dtype))
