/* Random arrays from Philox4x32-10. Each block of 128 bits is a function of the key, the number
 * of the draw and the block's position alone, so the stream does not depend on how the work is divided. */
#include <string.h>

#include "ops/ops.h"

enum { BLOCKS = 256 }; /* at a time */

typedef struct {
    char *out;
    ax_dtype dtype;
    int64_t count; /* of elements */
    uint64_t key, draw, block;
    int skipped; /* the elements of the first block that come before these */
} drawing;

static uint64_t joined(const uint32_t *pair) { return pair[0] | (uint64_t)pair[1] << 32; }

static bool draw_blocks(void *context, int64_t begin, int64_t end) {
    const drawing *d = context;
    int64_t size = ax_itemsize(d->dtype), per_block = 16 / size;
    uint32_t drawn[4 * BLOCKS];
    for (; begin < end; begin += BLOCKS) {
        int blocks = ax_min(BLOCKS, end - begin), skipped = begin ? 0 : d->skipped;
        int64_t first = begin * per_block + skipped - d->skipped;
        int n = ax_min(blocks * per_block - skipped, d->count - first);
        void *out = d->out + first * size;
        ax_kernels.philox(d->key, d->draw, d->block + begin, blocks, drawn);
        const uint32_t *words = drawn + skipped * size / 4;
        if (d->dtype == AX_U32) memcpy(out, words, n * size);
        for (int i = 0; d->dtype == AX_U64 && i < n; i++) ((uint64_t *)out)[i] = joined(words + 2 * i);
        for (int i = 0; d->dtype == AX_F32 && i < n; i++) ((float *)out)[i] = (int32_t)(words[i] >> 8) * 0x1p-24f;
        for (int i = 0; d->dtype == AX_F64 && i < n; i++)
            ((double *)out)[i] = (int64_t)(joined(words + 2 * i) >> 11) * 0x1p-53;
    }
    return true;
}

/* Fills part `index` of `out`, which has `count` elements, as member `member` of a draw. */
static void draw_part(const ax_array *out, int64_t index, int64_t count, uint64_t key, uint64_t draw, uint64_t member) {
    int64_t size = ax_itemsize(out->dtype), per_block = 16 / size;
    uint64_t first = member * count;
    drawing d = {
        ax_data(out) + index * count * size, out->dtype, count, key, draw, first / per_block, first % per_block};
    ax_parallel(ax_ceil_div(count + d.skipped, per_block), AX_COST_LIBM, draw_blocks, &d);
}

static ax_array *new_draws(int ndim, const int64_t *shape, ax_dtype dtype, int device) {
    if (dtype != AX_U32 && dtype != AX_U64 && dtype != AX_F32 && dtype != AX_F64)
        return ax_null(AX_TYPE_ERROR, "the dtype must be uint32, uint64, float32 or float64, not %s",
                       ax_dtype_name(dtype));
    return ax_new(ndim, shape, dtype, device);
}

ax_array *ax_philox(const ax_ints *shape, uint64_t key, uint64_t draw, ax_dtype dtype, int device) {
    ax_array *out = new_draws(shape->count, shape->items, dtype, device);
    if (out && ax_has_work(out)) draw_part(out, 0, out->size, key, draw, 0);
    return out;
}

ax_array *ax_philox_position(int64_t key, int64_t draw, ax_dtype dtype, int device) {
    if (dtype != AX_I64) return ax_null(AX_TYPE_ERROR, "the dtype must be int64, not %s", ax_dtype_name(dtype));
    ax_array *out = ax_new(1, (int64_t[]){3}, AX_I64, device);
    if (out && ax_has_work(out)) memcpy(ax_data(out), (int64_t[]){key, draw, 0}, 3 * sizeof key);
    return out;
}

ax_array *ax_philox_at(const ax_array *positions, const ax_ints *shape, ax_dtype dtype) {
    int lead = positions->ndim - 1;
    if (positions->dtype != AX_I64)
        return ax_null(AX_TYPE_ERROR, "the positions must be int64, not %s", ax_dtype_name(positions->dtype));
    if (lead < 0 || positions->shape[lead] != 3)
        return ax_null(AX_VALUE_ERROR, "the last axis of the positions must have length 3");
    if (lead + shape->count > AX_MAX_DIMS) return ax_null(AX_VALUE_ERROR, "the result would have too many axes");
    int64_t lengths[AX_MAX_DIMS];
    for (int i = 0; i < lead + shape->count; i++) lengths[i] = i < lead ? positions->shape[i] : shape->items[i - lead];
    AX_LOCAL ax_array *out = new_draws(lead + shape->count, lengths, dtype, positions->device);
    if (!out || !ax_has_work(out)) return ax_take(&out);
    AX_LOCAL ax_array *dense = ax_copy(positions, AX_I64, true);
    if (!dense) return NULL;
    const uint64_t (*rows)[3] = (void *)ax_data(dense);
    int64_t parts = dense->size / 3;
    for (int64_t i = 0; i < parts; i++) draw_part(out, i, out->size / parts, rows[i][0], rows[i][1], rows[i][2]);
    return ax_take(&out);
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
