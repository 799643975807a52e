/* Compiled programs: a graph as a list of 64-bit words, which `_compiler/tiles/` writes and the core trusts.
 *
 * A program is its number of slots, its number of results, their slots, and then steps, up to AX_STEP_END. A slot holds
 * one array. The inputs fill the first slots. Within a step:
 *
 * - a view is slot, device, dtype, offset, ndim, shape..., strides..., with the offset from the slot's first element;
 * - a form is a view of offset 0, which says how its slot is laid out;
 * - a body is its length in words, and steps up to AX_STEP_END. It works on the slots of the program.
 *
 * `_table/codes.py` lists the steps, the arguments of calls and the instructions of kernels. */
#pragma once

#include "ops/ops.h"

#define AX_OTHER_BRANCH "these values need another branch of an arrayx function than a compiled loop or branch holds"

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

typedef struct {
    int64_t opcode, extent, dtype, out, a, b, c, detail, held;
} ax_instruction;
