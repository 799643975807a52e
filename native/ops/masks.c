/* Operations driven by a mask or by counts. Most have a size that depends on the values. */
#include "ops/ops.h"

enum { CHUNK = 16384 };

/* A dense mask in chunks; `starts[c]` counts the true elements before chunk `c`. */
typedef struct {
    ax_array *mask;
    int64_t *starts, chunks, total;
    const ax_array *source, *out;
} census;

static void release_census(census *c) {
    ax_release(c->mask);
    ax_free(c->starts);
}

static const uint8_t *chunk_of(const census *c, int64_t chunk, int64_t *length) {
    *length = ax_min(CHUNK, c->mask->size - chunk * CHUNK);
    return (const uint8_t *)ax_data(c->mask) + chunk * CHUNK;
}

static bool count_chunks(void *context, int64_t begin, int64_t end) {
    census *c = context;
    for (; begin < end; begin++) {
        ax_fold_tile tile = {.lines = 1, .out = &c->starts[begin + 1]};
        tile.in = (const char *)chunk_of(c, begin, &tile.length);
        ax_kernels.fold[AX_FOLD_SUM][AX_BOOL].along(&tile);
    }
    return true;
}

static bool take_census(census *c, const ax_array *mask) {
    if (!ax_require_data(mask) || !(c->mask = ax_dense(mask, AX_BOOL))) return false;
    c->chunks = ax_ceil_div(mask->size, CHUNK);
    if (!(c->starts = ax_alloc_zeros((c->chunks + 1) * sizeof *c->starts))) return false;
    ax_parallel(c->chunks, 2 * CHUNK, count_chunks, c);
    for (int64_t chunk = 0; chunk < c->chunks; chunk++) c->starts[chunk + 1] += c->starts[chunk];
    c->total = c->starts[c->chunks];
    return true;
}

static bool compress_chunks(void *context, int64_t begin, int64_t end) {
    const census *c = context;
    for (int64_t size = ax_itemsize(c->out->dtype), length; begin < end; begin++) {
        const uint8_t *mask = chunk_of(c, begin, &length);
        ax_kernels.compress[__builtin_ctzll(size)](length, c->starts[begin + 1] - c->starts[begin],
                                                   ax_data(c->out) + c->starts[begin] * size,
                                                   ax_data(c->source) + begin * CHUNK * size, mask);
    }
    return true;
}

static bool check_mask(const ax_array *mask, const ax_array *x, bool fits) {
    if (mask->dtype != AX_BOOL)
        return ax_fail(AX_INDEX_ERROR, "a mask must be bool, not %s", ax_dtype_name(mask->dtype));
    return fits || ax_fail(AX_INDEX_ERROR, "a mask of shape %s does not match shape %s", AX_SHAPE(mask), AX_SHAPE(x));
}

ax_array *ax_compress(const ax_array *x, const ax_array *mask) {
    __attribute__((cleanup(release_census))) census c = {0};
    if (!check_mask(mask, x, ax_same_shape(x, mask)) || !take_census(&c, mask)) return NULL;
    AX_LOCAL ax_array *source = ax_dense(x, x->dtype);
    ax_array *out = source ? ax_new(1, &c.total, x->dtype, x->device) : NULL;
    c.source = source, c.out = out;
    if (out) ax_parallel(c.chunks, 2.0 * CHUNK * ax_itemsize(x->dtype), compress_chunks, &c);
    return out;
}

/* Writes flat positions to the last row, then spreads them over the rows. */
static bool locate_chunks(void *context, int64_t begin, int64_t end) {
    const census *c = context;
    const int64_t *shape = c->mask->shape;
    int64_t *rows = (int64_t *)ax_data(c->out), *flat = rows + (c->mask->ndim - 1) * c->total, length;
    for (; begin < end; begin++) {
        const uint8_t *mask = chunk_of(c, begin, &length);
        int64_t first = c->starts[begin], count = c->starts[begin + 1] - first;
        ax_kernels.list_places(length, count, flat + first, begin * CHUNK, mask);
        for (int axis = c->mask->ndim - 1; axis > 0; axis--) {
            int64_t *inner = rows + axis * c->total + first;
            ax_kernels.by_scalar[AX_I64].floor_divide(count, inner - c->total, inner, shape + axis, NULL);
            ax_kernels.by_scalar[AX_I64].remainder(count, inner, inner, shape + axis, NULL);
        }
    }
    return true;
}

ax_array *ax_coordinates(const ax_array *x) {
    __attribute__((cleanup(release_census))) census c = {0};
    if (x->ndim == 0) return ax_null(AX_VALUE_ERROR, "a 0-d array has no indices; reshape it to (1,) first");
    ax_array *out = take_census(&c, x) ? ax_new(2, (int64_t[]){x->ndim, c.total}, AX_I64, x->device) : NULL;
    c.out = out;
    if (out) ax_parallel(c.chunks, CHUNK + 16.0 * x->ndim * c.total / ax_max(c.chunks, 1), locate_chunks, &c);
    return out;
}

bool ax_masked_fill(const ax_array *x, const ax_array *mask, const ax_operand *value) {
    if (!check_mask(mask, x, ax_broadcasts_to(mask, x->ndim, x->shape))) return false;
    AX_LOCAL ax_array *given = ax_value_to_write(x, value, x->ndim, x->shape, true);
    AX_LOCAL ax_array *source = given ? ax_converted(given, x->dtype) : NULL;
    AX_LOCAL ax_array *choice = ax_safe_to_read(mask, x) ? ax_alias(mask) : ax_copy(mask, AX_BOOL, false);
    if (!source || !choice) return false;
    /* Halves pass as integers, so that the elements left alone keep their bits. */
    ax_array target = *x;
    ax_dtype dtype = target.dtype = source->dtype = ax_is_half(x->dtype) ? AX_U16 : x->dtype;
    ax_mapping mapping = {ax_kernels.elementwise[AX_OP_where][dtype], 3, {dtype, AX_BOOL, dtype, dtype}, .cost = 0};
    ax_map(&mapping, (const ax_array *[]){&target, choice, source, &target});
    return true;
}

ax_array *ax_repeat_indices(const ax_array *counts) {
    if (ax_is_floating(counts->dtype))
        return ax_null(AX_TYPE_ERROR, "counts must be integers, not %s", ax_dtype_name(counts->dtype));
    if (counts->ndim != 1) return ax_null(AX_VALUE_ERROR, "counts must be a vector, not of shape %s", AX_SHAPE(counts));
    /* A private copy, so that the counts cannot change between the two passes. */
    AX_LOCAL ax_array *own = ax_require_data(counts) ? ax_copy(counts, AX_I64, true) : NULL;
    if (!own) return NULL;
    const int64_t *count = (const int64_t *)ax_data(own);
    int64_t total = 0;
    for (int64_t i = 0; i < own->size; i++)
        if (count[i] < 0 || __builtin_add_overflow(total, count[i], &total))
            return ax_null(AX_VALUE_ERROR, "count %" PRId64 " is negative, or makes the result too big", count[i]);
    ax_array *out = ax_new(1, &total, AX_I64, counts->device);
    if (!out) return NULL;
    ax_announce_work(8.0 * total);
    for (int64_t i = 0, *next = (int64_t *)ax_data(out); i < own->size; i++)
        for (int64_t k = count[i]; k > 0; k--) *next++ = i;
    return out;
}
