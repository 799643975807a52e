/* Random arrays from Philox4x32-10. Each block of 128 bits is a function of the key, the number
 * of the draw and the block's position alone, so the stream does not depend on how the work is divided. */
#include <string.h>

#include "ops/ops.h"

enum { BLOCKS = 256 }; /* at a time */

typedef struct {
    const ax_array *out;
    uint64_t key, draw;
} drawing;

static uint64_t joined(const uint32_t *pair) { return pair[0] | (uint64_t)pair[1] << 32; }

static bool draw_blocks(void *context, int64_t begin, int64_t end) {
    const drawing *d = context;
    int64_t size = ax_itemsize(d->out->dtype), per_block = 16 / size;
    uint32_t words[4 * BLOCKS];
    for (; begin < end; begin += BLOCKS) {
        int blocks = ax_min(BLOCKS, end - begin), n = ax_min(blocks * per_block, d->out->size - begin * per_block);
        void *out = ax_data(d->out) + begin * 16;
        ax_kernels.philox(d->key, d->draw, begin, blocks, words);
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

ax_array *ax_philox_heads(int64_t key, int64_t draw, int64_t count) {
    ax_array *out = ax_new(2, (int64_t[]){2, count}, AX_U64, 0);
    for (int64_t i = 0; out && i < count; i++) {
        uint32_t words[4];
        ax_kernels.philox(key, (uint64_t)draw + i, 0, 1, words);
        ((uint64_t *)ax_data(out))[i] = joined(words), ((uint64_t *)ax_data(out))[count + i] = joined(words + 2);
    }
    return out;
}
