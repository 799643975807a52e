/* A fused kernel: the inner loops of several rows, run in turn on one tile at a time, so that what passes between them
 * stays in the cache. It is these words:
 *
 *     an `ax_kernel_header`, and the length of each dimension of the grid of tiles, from the columns outwards
 *     for each operand:  slot, offset, row stride, column stride, and a stride for each dimension
 *     the `ax_instruction`s
 *
 * A register holds a value for each element of the tile, for each of its rows, or for all of it. Only a fold gives one
 * for each column, which is then stored. */
#pragma once

#include "ops/ops.h"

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

/* An `ax_link` whose operands are given as an action's are. */
typedef struct {
    int32_t code, places[2];
    int64_t pitch;
} ax_planned_link;

enum { AX_MOST_LINKS = 64 };

/* An instruction that is left once the loops read and write the operands themselves, wherever they can. */
typedef struct {
    ax_loop loop; /* or NULL */
    /* For the result and each input: which operand it is, or after those, which register; and the bytes between rows.
     */
    int32_t places[4];
    int64_t pitches[4];
    bool is_flat; /* whether one call of the loop covers the rows of a tile of full width */
    const ax_instruction *in;
    ax_planned_link *links; /* if it stands for a run of link instructions */
    int link_count;
} ax_action;

enum { AX_MOST_STREAMS = 8 };

typedef struct {
    const ax_kernel_header *h;
    const int64_t *grid, *operands;
    ax_array *const *slots;
    ax_action *actions;
    int64_t action_count, buffers;
    bool *has_buffer; /* for each operand and register; most registers are only ever another name for an operand */
    /* The operands whose next tile is prefetched, and the bytes of one tile. */
    struct {
        int64_t slot, operand, bytes;
    } streams[AX_MOST_STREAMS];
    int stream_count;
} ax_fused;

static inline const int64_t *ax_kernel_operand(const ax_fused *k, int64_t operand) {
    return k->operands + operand * (4 + k->h->dimensions);
}

/* actions.c. The caller frees `actions`. */
bool ax_plan_kernel(ax_fused *k, const int64_t *code, ax_array *const *slots);

/* kernel.c. The memory that one thread needs. */
int64_t ax_kernel_scratch(const ax_fused *k);

/* Runs the part of a kernel from element `begin` to `end` of its outermost dimension, on this thread. */
void ax_run_band(const ax_fused *k, int64_t dimension, int64_t begin, int64_t end, char *scratch);
