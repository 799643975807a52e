/* Philox4x32-10, of Salmon, Moraes, Dror and Shaw (2011). Each block of 128 bits is a function of the key, the number
 * of the draw and the block's position alone, so the stream does not depend on how the work is divided. */
#include <string.h>

#include "ops/ops.h"

enum { BLOCKS = 256 }; /* at a time */

typedef struct {
    const ax_array *out;
    uint64_t key, draw;
} drawing;

static void fill_blocks(const drawing *d, uint64_t first, int count, uint32_t *words) {
    for (int i = 0; i < count; i++) {
        uint32_t c[4] = {first + i, (first + i) >> 32, d->draw, d->draw >> 32}, k[2] = {d->key, d->key >> 32};
#pragma GCC unroll 10
        for (int round = 0; round < 10; round++, k[0] += 0x9e3779b9, k[1] += 0xbb67ae85) {
            uint64_t low = (uint64_t)0xd2511f53 * c[0], high = (uint64_t)0xcd9e8d57 * c[2];
            c[0] = (high >> 32) ^ c[1] ^ k[0], c[1] = high, c[2] = (low >> 32) ^ c[3] ^ k[1], c[3] = low;
        }
        for (int j = 0; j < 4; j++) words[4 * i + j] = c[j];
    }
}

static uint64_t joined(const uint32_t *pair) { return pair[0] | (uint64_t)pair[1] << 32; }

static bool draw_blocks(void *context, int64_t begin, int64_t end) {
    const drawing *d = context;
    int64_t size = ax_itemsize(d->out->dtype), per_block = 16 / size;
    uint32_t words[4 * BLOCKS];
    for (; begin < end; begin += BLOCKS) {
        int blocks = ax_min(BLOCKS, end - begin), n = ax_min(blocks * per_block, d->out->size - begin * per_block);
        void *out = ax_data(d->out) + begin * 16;
        fill_blocks(d, begin, blocks, words);
        if (d->out->dtype == AX_U32) memcpy(out, words, n * size);
        for (int i = 0; d->out->dtype == AX_U64 && i < n; i++) ((uint64_t *)out)[i] = joined(words + 2 * i);
        for (int i = 0; d->out->dtype == AX_F32 && i < n; i++) ((float *)out)[i] = (int32_t)(words[i] >> 8) * 0x1p-24f;
        for (int i = 0; d->out->dtype == AX_F64 && i < n; i++)
            ((double *)out)[i] = (int64_t)(joined(words + 2 * i) >> 11) * 0x1p-53;
    }
    return true;
}

ax_array *ax_philox(const ax_ints *shape, uint64_t key, uint64_t draw, ax_dtype dtype, int device) {
    if (dtype != AX_U32 && dtype != AX_U64 && dtype != AX_F32 && dtype != AX_F64)
        return ax_null(AX_TYPE_ERROR, "the dtype must be uint32, uint64, float32 or float64, not %s",
                       ax_dtype_name(dtype));
    ax_array *out = ax_new(shape->count, shape->items, dtype, device);
    if (out && ax_has_work(out))
        ax_parallel(ax_ceil_div(out->size * ax_itemsize(dtype), 16), AX_COST_LIBM, draw_blocks,
                    &(drawing){out, key, draw});
    return out;
}
