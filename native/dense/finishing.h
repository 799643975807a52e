/* The last pass of a product: elementwise rows on each tile of its result, while that is in the cache. They give the
 * bits that they would by themselves. */
#pragma once

#include "dense/matrix.h"

enum { AX_MOST_STAGES = 12 };

typedef struct {
    ax_loop loop;
    ax_combination quick; /* AX_COMBINATIONS if there is none */
    ax_plane operands[2]; /* with dense rows */
} ax_stage;

/* The result is a matrix, with a column for each channel. */
typedef struct {
    ax_plane out;
    ax_dtype dtype;
    int count, held_count;
    ax_stage stages[AX_MOST_STAGES];
    ax_array *held[2 * AX_MOST_STAGES];
} ax_finish;

void ax_close_finish(ax_finish *finish);

/* Declares an empty one, which is closed when it leaves scope. */
#define AX_FINISH(name)                                                                                                \
    __attribute__((cleanup(ax_close_finish))) ax_finish name;                                                          \
    name.count = name.held_count = 0

/* Stores a tile of float32, or with no stages of int32, which it may overwrite. The tile has dense rows, and may be its
 * own place in the result. */
void ax_finish_tile(const ax_finish *finish, int64_t row, int64_t col, int64_t rows, int64_t cols, ax_plane tile);
