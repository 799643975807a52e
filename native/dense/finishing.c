#include "dense/finishing.h"

void ax_close_finish(ax_finish *finish) {
    while (finish->held_count) ax_release(finish->held[--finish->held_count]);
}

static void run_stage(const ax_stage *stage, int64_t row, int64_t col, int64_t rows, int64_t cols, ax_plane to,
                      ax_plane from) {
    ax_plane y = stage->operands[0].data ? ax_plane_from(stage->operands[0], row, col) : from;
    ax_plane z = stage->operands[1].data ? ax_plane_from(stage->operands[1], row, col) : from;
    const int64_t bytes = cols * sizeof(float);
    if (to.row == bytes && from.row == bytes && y.row == bytes && z.row == bytes) cols *= rows, rows = 1;
    if (stage->quick != AX_COMBINATIONS)
        ax_kernels.weights.combine[stage->quick](rows, cols, to.data, from.data, y.data,
                                                 (int64_t[]){to.row, from.row, y.row});
    else
        for (int64_t r = 0; r < rows; r++)
            stage->loop(cols, to.data + r * to.row, from.data + r * from.row, y.data + r * y.row, z.data + r * z.row);
}

void ax_finish_tile(const ax_finish *finish, int64_t row, int64_t col, int64_t rows, int64_t cols, ax_plane tile) {
    const ax_plane out = ax_plane_from(finish->out, row, col);
    for (const ax_stage *stage = finish->stages, *end = stage + finish->count; stage < end; stage++) {
        const bool stores = stage + 1 == end && finish->dtype == AX_F32 && stage->quick != AX_COMBINATIONS;
        run_stage(stage, row, col, rows, cols, stores ? out : tile, tile);
        if (stores) return;
    }
    if (!ax_is_half(finish->dtype)) {
        if (tile.data != out.data) ax_copy_plane(sizeof(float), rows, cols, out, tile);
        return;
    }
    const int64_t step = tile.row == cols * tile.col ? ax_max(AX_TILE_BYTES / tile.row, 1) : 1;
    for (int64_t r = 0; r < rows; r += step)
        ax_store_tile(ax_min(step, rows - r), cols, ax_plane_from(out, r, 0), finish->dtype, tile.data + r * tile.row,
                      AX_F32);
}
