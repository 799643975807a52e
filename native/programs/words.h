/* Compiled programs: a graph as a list of 64-bit words, which `_compiler/tiles/` writes and the core trusts.
 *
 * A program is its number of slots, its number of results, their slots, and then steps, up to AX_STEP_END. A slot holds
 * one array. The inputs fill the first slots. Within a step:
 *
 * - a view is slot, device, dtype, offset, ndim, shape..., strides..., with the offset from the slot's first element;
 * - a form is a view of offset 0, which says how its slot is laid out.
 */
#pragma once

#include "ops/ops.h"

typedef enum {
    AX_STEP_END,
    AX_STEP_CONFORM,  /* form: copies the slot's array to that layout, if it has another */
    AX_STEP_ALLOCATE, /* form */
    AX_STEP_FREE,     /* slot */
    AX_STEP_COPY,     /* view to, view from */
    AX_STEP_GUARD,    /* view of one boolean, its expected value, the guard's number */
    AX_STEP_CALL,     /* the row's place in the table, count, arguments..., count, the results' slots... */
    AX_STEP_KERNEL,   /* length, and the words of a fused kernel, below */
    AX_STEP_BANDED,   /* length, and the words that bands.c describes */
} ax_step;

/* An argument is one of these, and then its words. */
typedef enum {
    AX_GIVEN_NULL,
    AX_GIVEN_WORD,   /* an integer, flag, device or the bits of a double, by value */
    AX_GIVEN_NUMBER, /* an index into the run's numbers, and an amount to add */
    AX_GIVEN_WORDS,  /* count, words...: a pointer to an integer or to text */
    AX_GIVEN_FLAG,
    AX_GIVEN_DTYPE,
    AX_GIVEN_INTS,   /* count, items... */
    AX_GIVEN_SCALAR, /* kind, negative, huge, bits, real, imag */
    AX_GIVEN_ARRAY,  /* view */
    AX_GIVEN_ARRAYS, /* count, views... */
    AX_GIVEN_SCALAR_OPERAND,
    AX_GIVEN_ARRAY_OPERAND,
} ax_given;

static inline int64_t ax_program_results(const int64_t *code) { return code[1]; }

/* Reads a view, and moves `*code` past it. The descriptor borrows from the code and the slot, and is never released. */
static inline ax_array ax_read_view(const int64_t **code, ax_array *const *slots) {
    const int64_t *words = *code, ndim = words[4];
    const ax_array *base = slots[words[0]];
    ax_array view = {base ? base->storage : NULL,
                     (base ? base->offset : 0) + words[3],
                     1,
                     (int64_t *)words + 5,
                     (int64_t *)words + 5 + ndim,
                     ndim,
                     words[2],
                     .device = words[1]};
    for (int i = 0; i < ndim; i++) view.size *= view.shape[i];
    *code += 5 + 2 * ndim;
    return view;
}

/* A fused kernel: the inner loops of several rows, run in turn on one tile at a time, so that what passes between them
 * stays in the cache. It is these words:
 *
 *     an `ax_kernel_header`, and the length of each dimension of the grid of tiles, from the columns outwards
 *     for each operand:  slot, offset, row stride, column stride, and a stride for each dimension
 *     the `ax_instruction`s
 *
 * A register holds a value for each element of the tile, for each of its rows, or for all of it. Only a fold gives one
 * for each column, which is then stored. */
typedef struct {
    int64_t rows, cols, tile_rows, tile_cols;
    int64_t dimensions, row_dimension;
    int64_t operands, instructions, registers, register_bytes, cost;
} ax_kernel_header;

typedef enum { AX_EACH_ELEMENT, AX_EACH_ROW, AX_WHOLE_TILE, AX_EACH_COLUMN } ax_extent;

typedef enum {
    AX_DO_LOAD,   /* `out` from operand `a`. If `held`, the register is its own, so a tile that recurs is loaded once */
    AX_DO_TARGET, /* the next instruction may compute in operand `a`, where its result is then stored */
    AX_DO_STORE,  /* `out` to operand `a` */
    AX_DO_LOOP, /* `out` from `a`, `b` and `c`, or fewer. `detail` is the loop; it takes one element of input `held` */
    AX_DO_LINK, /* the same by link `detail`. Input i has one element if `held` has bit i; see AX_FLEETING */
    AX_DO_CAST, /* `out` from `a`, whose dtype is `detail` */
    AX_DO_SPREAD, /* each element of `out` from its row in `a` */
    AX_DO_FOLD, /* `out` from the lines of `a`, or all of it, by fold `detail` on dtype `b`; a sum is divided by `c` */
} ax_opcode;

/* In `held`: only the next link reads the result. */
enum { AX_FLEETING = 1 };

typedef struct {
    int64_t opcode, extent, dtype, out, a, b, c, detail, held;
} ax_instruction;
