/* Runs an inner loop over arrays of any layout and dtype, on the pool; and the copies built on that. */
#pragma once

#include "runtime/walk.h"

typedef struct {
    ax_loop loop;
    int inputs;
    ax_dtype dtypes[AX_WALK_OPERANDS]; /* as the loop sees them: the output, then each input */
    int cost;                          /* per element, beyond the memory traffic */
    const ax_loop *holding;            /* if set, loops that read one element of the first or second input, or NULL */
} ax_mapping;

/* `arrays` are the output, then inputs that broadcast to it. An input overlaps the output exactly or not at
 * all; see `ax_safe_to_read`. These cannot fail, and do nothing for an output without bytes. */
void ax_map(const ax_mapping *mapping, const ax_array *const *arrays);
void ax_copy_into(const ax_array *to, const ax_array *from);

/* For a new output. Fails only if the call is interrupted. */
bool ax_map_interruptibly(const ax_mapping *mapping, const ax_array *const *arrays);

/* Whether `input` can be read element by element while `output` is being written. */
bool ax_safe_to_read(const ax_array *input, const ax_array *output);

/* A new dense array in row-major order, or else in the memory order of `x`. */
ax_array *ax_copy(const ax_array *x, ax_dtype dtype, bool row_major);

/* `x` as an aligned array of `dtype`, and for `ax_dense` in row-major order: a view if it is so already. */
ax_array *ax_converted(const ax_array *x, ax_dtype dtype);
ax_array *ax_dense(const ax_array *x, ax_dtype dtype);

/* Takes over `x`, which may be NULL, and returns it as `dtype`. */
ax_array *ax_finish_as(ax_array *x, ax_dtype dtype);

/* Writes a scalar to every element. Fails if the dtype cannot hold it. */
bool ax_fill(const ax_array *x, ax_scalar value);
