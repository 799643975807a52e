/* From a kernel's instructions to what is done for each tile, which depends on where its operands lie. */
#pragma once

#include "programs/words.h"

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

/* The caller frees `actions`. */
bool ax_plan_kernel(ax_fused *k, const int64_t *code, ax_array *const *slots);
