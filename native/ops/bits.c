/* Eight truths to a byte, and back. */
#include <string.h>

#include "ops/ops.h"

typedef struct {
    const uint8_t *in;
    uint8_t *out;
    bool is_big;
    uint64_t spread[256]; /* the eight truths of each byte */
} packing;

static const uint64_t LOW_BITS = 0x0101010101010101, LOWER_SEVEN = 0x7f7f7f7f7f7f7f7f;

static bool pack(void *context, int64_t begin, int64_t end) {
    const packing *p = context;
    ax_kernels.pack_bits(end - begin, p->out + begin, p->in + 8 * begin, p->is_big);
    return true;
}

static bool unpack(void *context, int64_t begin, int64_t end) {
    const packing *p = context;
    const uint8_t *in = p->in;
    uint8_t *out = p->out;
#pragma GCC unroll 8
    for (int64_t i = begin; i < end; i++) memcpy(out + 8 * i, &p->spread[in[i]], 8);
    return true;
}

ax_array *ax_repack_bits(const ax_array *x, bool is_big, bool packs) {
    int axis;
    if (!ax_resolve_axis(-1, x->ndim, &axis)) return NULL;
    if (x->dtype != (packs ? AX_BOOL : AX_U8))
        return ax_null(AX_TYPE_ERROR, "needs %s, not %s", packs ? "bool" : "uint8", ax_dtype_name(x->dtype));
    if (packs ? x->shape[axis] % 8 : x->shape[axis] > INT64_MAX / 8)
        return ax_null(AX_VALUE_ERROR, "the last axis of shape %s is not made of whole bytes", AX_SHAPE(x));
    ax_window planned;
    ax_open_window(&planned, x)->shape[axis] = packs ? x->shape[axis] / 8 : x->shape[axis] * 8;
    AX_LOCAL ax_array *out = ax_new(x->ndim, planned.shape, AX_U8, x->device);
    if (!out || !ax_has_work(out)) return ax_take(&out);
    AX_LOCAL ax_array *in = ax_dense(x, x->dtype);
    if (!in) return NULL;
    uint64_t places = is_big ? 0x0102040810204080 : 0x8040201008040201;
    packing p = {(const uint8_t *)ax_data(in), (uint8_t *)ax_data(out), is_big, {0}};
    for (int i = 0; !packs && i < 256; i++) p.spread[i] = ((i * LOW_BITS & places) + LOWER_SEVEN) >> 7 & LOW_BITS;
    ax_parallel(ax_min(x->size, out->size), 16, packs ? pack : unpack, &p);
    return ax_take(&out);
}
