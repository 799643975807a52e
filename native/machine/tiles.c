/* The words are a `header`, the length of each dimension of the grid of tiles, from the columns outwards, and for each
 * pointer a slot, an offset, and a stride for each dimension. The routine takes the pointers, the rows and the columns.
 */
#include "machine/tiles.h"

#include "machine/routine.h"
#include "runtime/threads.h"

typedef struct {
    const ax_routine *routine;
    int64_t rows, cols, tile_rows, tile_cols;
    int64_t dimensions, row_dimension, pointers, cost;
    int64_t grid[];
} header;

typedef struct {
    const header *h;
    ax_array *const *slots;
} launch;

static const int64_t *words_of(const header *h, int64_t pointer) {
    return h->grid + h->dimensions + pointer * (2 + h->dimensions);
}

static void shift(const header *h, char **at, int dimension, int64_t tiles) {
    for (int64_t i = 0; i < h->pointers; i++) at[i] += tiles * words_of(h, i)[2 + dimension];
}

static bool run_tiles(void *context, int64_t begin, int64_t end) {
    const header *h = ((const launch *)context)->h;
    const int64_t frame_bytes = ax_round_up(h->routine->frame_bytes, sizeof(char *));
    const int64_t bytes = frame_bytes + h->pointers * sizeof(char *);
    _Alignas(AX_ALIGNMENT) char small[AX_SMALL_FRAME];
    AX_SCRATCH char *large = bytes > AX_SMALL_FRAME ? ax_alloc(bytes) : NULL;
    if (bytes > AX_SMALL_FRAME && !large) return false;
    char *frame = large ? large : small, **at = (char **)(frame + frame_bytes);
    for (int64_t i = 0; i < h->pointers; i++) {
        const ax_array *x = ((const launch *)context)->slots[words_of(h, i)[0]];
        at[i] = ax_data(x) + words_of(h, i)[1];
    }
    int64_t index[AX_MAX_DIMS + 2];
    for (int d = 0; d < h->dimensions; d++) index[d] = 0;
    for (int64_t d = 0, rest = begin; rest; rest /= h->grid[d++]) shift(h, at, d, index[d] = rest % h->grid[d]);
    for (;;) {
        h->routine->entry(frame, (int64_t)at, ax_min(h->tile_rows, h->rows - index[h->row_dimension] * h->tile_rows),
                          ax_min(h->tile_cols, h->cols - index[0] * h->tile_cols));
        if (++begin == end) return true;
        int d = 0;
        for (; index[d] + 1 == h->grid[d]; index[d++] = 0) shift(h, at, d, -index[d]);
        index[d]++, shift(h, at, d, 1);
    }
}

bool ax_run_generated(const int64_t *code, ax_array *const *slots) {
    launch l = {(const header *)code, slots};
    int64_t tiles = 1;
    for (int d = 0; d < l.h->dimensions; d++) tiles *= l.h->grid[d];
    return ax_parallel_interruptibly(tiles, l.h->cost, run_tiles, &l);
}
