/* The calling thread's record of why a call failed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "generated/codes.h"

typedef struct {
    ax_error_kind kind;
    char message[640];
} ax_error;

ax_error *ax_last_error(void);

__attribute__((cold, format(printf, 2, 3))) void ax_set_error(ax_error_kind kind, const char *format, ...);

/* Record an error and give the value that reports it: `return ax_fail(...)`, or `ax_null` for a pointer. */
#define ax_fail(...) (ax_set_error(__VA_ARGS__), false)
#define ax_null(...) (ax_set_error(__VA_ARGS__), NULL)

typedef struct {
    char text[200];
} ax_shape_text;

ax_shape_text ax_format_shape(int ndim, const int64_t *shape);

/* A shape as Python prints it, valid until the end of the enclosing expression. */
#define AX_DIMS(ndim, shape) ax_format_shape(ndim, shape).text
#define AX_SHAPE(x) AX_DIMS((x)->ndim, (x)->shape)
