/* Sorting. Elements become unsigned keys that are ordered as they are, with every NaN last and both zeros equal. */
#include <math.h>
#include <string.h>

#include "kernels/element.h"
#include "kernels/isa.h"
#include "ops/ops.h"

enum { INSERTION_LIMIT = 24, DIGIT_BITS = 10, LAST_DIGIT_BITS = 14, THREADED_FROM = 1 << 14 };
enum { LOW_PASSES = 4, LOW_DIGIT_BITS = 11, CACHED_ITEMS = 1 << 17, COUNTED_BITS = 16 };

#define SUFFIX narrow
#define KEY uint32_t
#define INDEXED 0
#include "ops/radix.inc"

#define SUFFIX wide
#define KEY uint64_t
#define INDEXED 0
#include "ops/radix.inc"

#define SUFFIX narrow_indexed
#define KEY uint32_t
#define INDEXED 1
#include "ops/radix.inc"

#define SUFFIX wide_indexed
#define KEY uint64_t
#define INDEXED 1
#include "ops/radix.inc"

typedef struct {
    const ax_array *in, *out;
    ax_walk walk; /* over lines */
    int64_t n, in_step, out_step;
    ax_dtype keyed; /* the 32- or 64-bit dtype that the elements are read as */
    bool descending, indices;
} sorting;

/* A line, and memory for twice its items. */
typedef struct {
    const sorting *s;
    ax_plane in, out;
    char *items, *spare;
} line;

enum { BLOCK = 1024 };

/* Defines the conversions between the bits of a number and its key, and the passes that apply them to a line. */
#define DEFINE_KEYS(width, KEY, REAL)                                                                                  \
    static const KEY top_##width = (KEY)1 << (8 * sizeof(KEY) - 1);                                                    \
    static inline KEY real_key_##width(KEY bits) {                                                                     \
        KEY magnitude = bits & ~top_##width, key = top_##width + (bits == magnitude ? magnitude : -magnitude);         \
        return magnitude > ax_bits_##REAL(INFINITY) ? ~(KEY)0 : key;                                                   \
    }                                                                                                                  \
    static bool make_keys_##width(void *context, int64_t begin, int64_t end) {                                         \
        const line *l = context;                                                                                       \
        const sorting *s = l->s;                                                                                       \
        KEY block[BLOCK], flip = (s->descending ? ~(KEY)0 : 0) ^ (ax_is_signed(s->keyed) ? top_##width : 0);           \
        for (; begin < end; begin += BLOCK) {                                                                          \
            int count = ax_min(BLOCK, end - begin);                                                                    \
            KEY *items = (KEY *)l->items + (begin << s->indices);                                                      \
            ax_load_tile(1, count, (char *)block, s->keyed, ax_plane_from(l->in, 0, begin), s->in->dtype);             \
            for (int i = 0; ax_is_floating(s->keyed) && i < count; i++) block[i] = real_key_##width(block[i]);         \
            for (int i = 0; !s->indices && i < count; i++) items[i] = block[i] ^ flip;                                 \
            for (int i = 0; s->indices && i < count; i++)                                                              \
                items[2 * i] = block[i] ^ flip, items[2 * i + 1] = begin + i;                                          \
        }                                                                                                              \
        return true;                                                                                                   \
    }                                                                                                                  \
    static bool write_sorted_##width(void *context, int64_t begin, int64_t end) {                                      \
        const line *l = context;                                                                                       \
        const sorting *s = l->s;                                                                                       \
        KEY block[BLOCK], flip = (s->descending ? ~(KEY)0 : 0) ^ (ax_is_signed(s->keyed) ? top_##width : 0);           \
        for (; begin < end; begin += BLOCK) {                                                                          \
            int count = ax_min(BLOCK, end - begin);                                                                    \
            const KEY *items = (KEY *)l->items + (begin << s->indices);                                                \
            for (int i = 0; s->indices && i < count; i++) block[i] = items[2 * i + 1];                                 \
            for (int i = 0; !s->indices && i < count; i++) block[i] = items[i] ^ flip;                                 \
            for (int i = 0; !s->indices && ax_is_floating(s->keyed) && i < count; i++)                                 \
                block[i] = block[i] >= top_##width ? block[i] - top_##width : -block[i];                               \
            ax_store_tile(1, count, ax_plane_from(l->out, 0, begin), s->out->dtype, (char *)block,                     \
                          !s->indices        ? s->keyed                                                                \
                          : sizeof(KEY) == 4 ? AX_U32                                                                  \
                                             : AX_I64);                                                                \
        }                                                                                                              \
        return true;                                                                                                   \
    }                                                                                                                  \
    /* Zeros and NaNs lost their signs as keys, so if there are any, the line's own are put back in their order. */    \
    static void restore_##width(const line *l, KEY key) {                                                              \
        const sorting *s = l->s;                                                                                       \
        const KEY *keys = (KEY *)l->items, sought = s->descending ? ~key : key;                                        \
        int64_t place = 0, size = ax_itemsize(s->in->dtype);                                                           \
        for (int64_t above = s->n; place < above;) {                                                                   \
            int64_t middle = place + (above - place) / 2;                                                              \
            if (keys[middle] < sought)                                                                                 \
                place = middle + 1;                                                                                    \
            else                                                                                                       \
                above = middle;                                                                                        \
        }                                                                                                              \
        KEY block[BLOCK];                                                                                              \
        for (int64_t begin = 0; begin < s->n && place < s->n && keys[place] == sought; begin += BLOCK) {               \
            int count = ax_min(BLOCK, s->n - begin);                                                                   \
            ax_load_tile(1, count, (char *)block, s->keyed, ax_plane_from(l->in, 0, begin), s->in->dtype);             \
            for (int i = 0; i < count && place < s->n; i++)                                                            \
                if (real_key_##width(block[i]) == key)                                                                 \
                    memcpy(ax_plane_from(l->out, 0, place++).data, ax_plane_from(l->in, 0, begin + i).data, size);     \
        }                                                                                                              \
    }                                                                                                                  \
    static bool sort_line_##width(line *l) {                                                                           \
        const sorting *s = l->s;                                                                                       \
        ax_parallel(s->n, 16, make_keys_##width, l);                                                                   \
        if (!(s->indices ? sort_##width##_indexed(s->n, (void *)l->items, (void *)l->spare, false)                     \
                         : sort_##width(s->n, (void *)l->items, (void *)l->spare, false)))                             \
            return false;                                                                                              \
        ax_parallel(s->n, 16, write_sorted_##width, l);                                                                \
        if (!s->indices && ax_is_floating(s->keyed)) restore_##width(l, top_##width), restore_##width(l, ~(KEY)0);     \
        return true;                                                                                                   \
    }

DEFINE_KEYS(narrow, uint32_t, F32)
DEFINE_KEYS(wide, uint64_t, F64)

static bool sort_lines(void *context, int64_t begin, int64_t end) {
    const sorting *s = context;
    AX_LOCAL ax_array *memory = ax_new(3, (int64_t[]){2, 1 + s->indices, s->n}, s->keyed, 0);
    if (!memory) return false;
    ax_cursor at;
    for (ax_seek(&s->walk, begin, &at); begin < end; begin++, ax_advance(&s->walk, &at)) {
        line l = {s,
                  {ax_data(s->in) + at.offsets[1], 0, s->in_step},
                  {ax_data(s->out) + at.offsets[0], 0, s->out_step},
                  ax_data(memory),
                  ax_data(memory) + memory->strides[0]};
        if (!(ax_itemsize(s->keyed) == 4 ? sort_line_narrow(&l) : sort_line_wide(&l))) return false;
    }
    return true;
}

static ax_array *sort_real(const ax_array *x, int axis, bool descending, bool indices) {
    AX_LOCAL ax_array *out = ax_new(x->ndim, x->shape, indices ? AX_I64 : x->dtype, x->device);
    if (!out || !ax_has_work(out)) return ax_take(&out);
    bool wide = ax_itemsize(x->dtype) == 8 || (indices && x->shape[axis] > UINT32_MAX);
    ax_dtype keyed = ax_is_floating(x->dtype) ? AX_F32 : ax_is_signed(x->dtype) ? AX_I32 : AX_U32;
    sorting s = {x, out, .n = x->shape[axis], x->strides[axis], out->strides[axis], keyed + wide, descending, indices};
    ax_plan_lines(&s.walk, out, x, axis);
    double cost = 8.0 * AX_COST_SCALAR * s.n;
    ax_announce_work(cost * s.walk.size);
    bool done = s.walk.size < 2 * ax_free_threads() && s.n >= THREADED_FROM
                    ? sort_lines(&s, 0, s.walk.size)
                    : ax_parallel(s.walk.size, cost, sort_lines, &s);
    return done ? ax_take(&out) : NULL;
}

/* out[..., i, ...] = x[..., order[..., i, ...], ...] */
static ax_array *reordered(const ax_array *x, const ax_array *order, int axis) {
    ax_array *out = order ? ax_new(x->ndim, x->shape, x->dtype, x->device) : NULL;
    if (!out || !ax_has_work(out)) return out;
    ax_walk walk;
    ax_cursor at;
    ax_plan_lines(&walk, out, x, axis);
    ax_seek(&walk, 0, &at);
    for (int64_t size = ax_itemsize(x->dtype), done = 0; done < walk.size; done++, ax_advance(&walk, &at))
        for (int64_t i = 0; i < x->shape[axis]; i++) {
            int64_t place = at.offsets[0] + i * out->strides[axis], from = ((int64_t *)ax_data(order))[place / size];
            memcpy(ax_data(out) + place, ax_data(x) + at.offsets[1] + from * x->strides[axis], size);
        }
    return out;
}

/* NumPy puts numbers first, then those with a NaN imaginary part, a NaN real part, and both. */
static void nan_ranks(int64_t n, void *out, const void *a, __attribute__((unused)) const void *b,
                      __attribute__((unused)) const void *c) {
    const double *parts = a;
    for (int64_t i = 0; i < n; i++) ((uint8_t *)out)[i] = 2 * !!isnan(parts[2 * i]) + !!isnan(parts[2 * i + 1]);
}

/* Stable sorts by each criterion in turn, from the least significant. */
static ax_array *order_complex(const ax_array *x, int axis, bool descending) {
    AX_LOCAL ax_array *imag = ax_part(x, true), *real = ax_part(x, false);
    AX_LOCAL ax_array *ranks = ax_new(x->ndim, x->shape, AX_U8, x->device);
    if (!imag || !real || !ranks) return NULL;
    ax_map(&(ax_mapping){nan_ranks, 1, {AX_U8, AX_C128}, 0}, (const ax_array *[]){ranks, x});
    ax_array *order = sort_real(imag, axis, descending, true);
    for (int criterion = 0; order && criterion < 2; criterion++) {
        AX_LOCAL ax_array *earlier = order, *keys = reordered(criterion ? ranks : real, earlier, axis);
        AX_LOCAL ax_array *refinement = keys ? sort_real(keys, axis, descending, true) : NULL;
        order = reordered(earlier, refinement, axis);
    }
    return order;
}

ax_array *ax_sort(const ax_array *x, int64_t along, bool descending, bool indices) {
    int axis;
    if (!ax_resolve_axis(along, x->ndim, &axis)) return NULL;
    if (!ax_is_complex(x->dtype)) return sort_real(x, axis, descending, indices);
    AX_LOCAL ax_array *order = order_complex(x, axis, descending);
    return indices ? ax_take(&order) : reordered(x, order, axis);
}
