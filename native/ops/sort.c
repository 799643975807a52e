/* Sorting along an axis. Elements become integer keys that are ordered as they are, with every NaN last and both zeros
 * equal. */
#include <math.h>
#include <string.h>

#include "ops/key_sort.h"

enum { GROUP_BYTES = 16 << 10, SIDE_BY_SIDE = 16, LONG_LINE = 1 << 14 };

typedef struct {
    const ax_array *in, *out;
    ax_walk walk;      /* over groups of lines */
    ax_plane from, to; /* each line is a row */
    int64_t n, size, lines, all_lines;
    ax_coding coding;
    bool indices;
} sorting;

typedef struct {
    const sorting *s;
    int64_t lines;
    ax_plane from, to, keys;
    atomic_int_fast64_t least, most;
    atomic_bool is_lossy;
} group;

static bool load_keys(void *context, int64_t begin, int64_t end) {
    group *g = context;
    ax_coding coding = g->s->coding;
    /* Several lines are loaded whole, so their keys are one dense run too. */
    for (int64_t step = g->lines > 1 ? end : GROUP_BYTES / g->s->size; begin < end; begin += step) {
        int64_t count = ax_min(step, end - begin);
        ax_plane keys = ax_plane_from(g->keys, 0, begin);
        ax_copy_plane(g->s->size, g->lines, count, keys, ax_plane_from(g->from, 0, begin));
        ax_kernels.sort[g->s->size == 8].encode(g->lines * count, keys.data, &coding);
        for (int_fast64_t held = g->least; coding.least < held;)
            atomic_compare_exchange_weak(&g->least, &held, coding.least);
        for (int_fast64_t held = g->most; coding.most > held;)
            atomic_compare_exchange_weak(&g->most, &held, coding.most);
        if (coding.is_lossy) g->is_lossy = true;
    }
    return true;
}

static bool decode_keys(void *context, int64_t begin, int64_t end) {
    const group *g = context;
    ax_kernels.sort[g->s->size == 8].decode(end - begin, g->keys.data + begin * g->s->size, &g->s->coding);
    return true;
}

/* Zeros and NaNs lost their signs as keys, so a sorted line's are replaced by the input's own, in their order. */
#define DEFINE_RESTORE(T)                                                                                              \
    static void restore_##T(int64_t n, T *sorted, ax_plane from) {                                                     \
        int64_t zero = 0, nan = 0;                                                                                     \
        while (zero < n && sorted[zero] != 0) zero++;                                                                  \
        while (nan < n && !isnan(sorted[nan])) nan++;                                                                  \
        for (int64_t i = 0; i < n; i++) {                                                                              \
            const char *element = from.data + i * from.col;                                                            \
            if (*(const T *)element == 0 && zero < n) memcpy(&sorted[zero++], element, sizeof(T));                     \
            if (isnan(*(const T *)element) && nan < n) memcpy(&sorted[nan++], element, sizeof(T));                     \
        }                                                                                                              \
    }

DEFINE_RESTORE(float)
DEFINE_RESTORE(double)

/* Results are made in `room` unless the output's own lines are dense. */
static void sort_group(group *g, char *spare, char *room) {
    const sorting *s = g->s;
    int64_t n = s->n, size = s->size, out_size = ax_itemsize(s->out->dtype);
    ax_plane results = {room ? room : g->to.data, n * out_size, out_size};
    g->keys = s->indices ? (ax_plane){spare + n * out_size, n * size, size} : results;
    g->lines > 1 ? load_keys(g, 0, n) : ax_parallel(n, 4 * size, load_keys, g);
    for (int64_t line = 0; line < g->lines; line++) {
        char *keys = ax_plane_from(g->keys, line, 0).data;
        if (s->indices)
            ax_order_keys(size, n, keys, (int64_t *)results.data + line * n, spare, g->least, g->most);
        else
            ax_sort_keys(size, n, keys, spare, g->least, g->most);
    }
    if (!s->indices) ax_parallel(g->lines * n, 2 * size, decode_keys, g);
    for (int64_t line = 0; !s->indices && g->is_lossy && line < g->lines; line++) {
        void *sorted = ax_plane_from(results, line, 0).data;
        ax_plane from = ax_plane_from(g->from, line, 0);
        size == 4 ? restore_float(n, sorted, from) : restore_double(n, sorted, from);
    }
    if (room) ax_copy_plane(out_size, g->lines, n, g->to, results);
}

static bool sort_groups(void *context, int64_t begin, int64_t end) {
    const sorting *s = context;
    int64_t out_size = ax_itemsize(s->out->dtype);
    bool is_dense = s->to.col == out_size && (s->lines == 1 || s->to.row == s->n * out_size);
    AX_SCRATCH char *spare = ax_alloc(s->n * (out_size + s->indices * s->lines * s->size));
    AX_SCRATCH char *room = spare && !is_dense ? ax_alloc(s->lines * s->n * out_size) : NULL;
    if (!spare || (!is_dense && !room)) return false;
    ax_cursor at;
    for (ax_seek(&s->walk, begin, &at); begin < end; begin++, ax_advance(&s->walk, &at)) {
        group g = {s,
                   ax_min(s->lines, s->all_lines - at.index[0] * s->lines),
                   s->from,
                   s->to,
                   .least = INT64_MAX,
                   .most = INT64_MIN};
        g.to.data += at.offsets[0], g.from.data += at.offsets[1];
        sort_group(&g, spare, room);
    }
    return true;
}

static ax_array *sort_real(const ax_array *x, int axis, bool descending, bool indices) {
    ax_dtype keyed = ax_keyed_as(x->dtype);
    AX_LOCAL ax_array *out = ax_new(x->ndim, x->shape, indices ? AX_I64 : keyed, x->device);
    AX_LOCAL ax_array *in = out ? ax_converted(x, keyed) : NULL;
    if (!in) return NULL;
    if (ax_has_work(out)) {
        int64_t size = ax_itemsize(keyed), n = x->shape[axis];
        sorting s = {in, out, .n = n, .size = size, .indices = indices};
        s.coding = ax_coding_for(keyed, descending);
        ax_plan_lines(&s.walk, out, in, axis);
        s.to = (ax_plane){ax_data(out), s.walk.strides[0][0], out->strides[axis]};
        s.from = (ax_plane){ax_data(in), s.walk.strides[0][1], in->strides[axis]};
        bool is_across = s.to.row < s.to.col && s.walk.size >= 2 * SIDE_BY_SIDE * ax_free_threads();
        s.lines = ax_min(s.walk.shape[0], ax_max(GROUP_BYTES / size / n, is_across ? SIDE_BY_SIDE : 1));
        s.all_lines = ax_block_dimension(&s.walk, 0, s.lines);
        double cost = 4.0 * AX_COST_SCALAR * s.lines * n;
        ax_announce_work(cost * s.walk.size);
        bool takes_turns = s.walk.size < 2 * ax_free_threads() && n >= LONG_LINE;
        if (!(takes_turns ? sort_groups(&s, 0, s.walk.size)
                          : ax_parallel_interruptibly(s.walk.size, cost, sort_groups, &s)))
            return NULL;
    }
    return ax_finish_as(ax_take(&out), indices ? AX_I64 : x->dtype);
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
            int64_t place = at.offsets[0] + i * out->strides[axis];
            int64_t from = ((int64_t *)ax_data(order))[place >> __builtin_ctzll(size)];
            char *to = ax_data(out) + place, *source = ax_data(x) + at.offsets[1] + from * x->strides[axis];
            size == 16 ? memcpy(to, source, 16) : size == 8 ? memcpy(to, source, 8) : memcpy(to, source, size);
        }
    return out;
}

/* NumPy puts numbers first, then those with a NaN imaginary part, a NaN real part, and both. */
static void nan_ranks(int64_t n, void *out, const void *a, __attribute__((unused)) const void *b,
                      __attribute__((unused)) const void *c) {
    const double *parts = a;
    for (int64_t i = 0; i < n; i++) ((uint8_t *)out)[i] = 2 * !!isnan(parts[2 * i]) + !!isnan(parts[2 * i + 1]);
}

/* Whether the order of a vector's real parts is the whole answer, as none is repeated and nothing is NaN. */
static bool is_settled(const ax_array *real, const ax_array *ranks, const ax_array *order) {
    double last = NAN, next;
    for (int64_t i = 0; i < real->size; i++, last = next) {
        const char *part = ax_data(real) + ((const int64_t *)ax_data(order))[i] * real->strides[0];
        next = real->dtype == AX_F32 ? *(const float *)part : *(const double *)part;
        if (next == last || ax_data(ranks)[i]) return false;
    }
    return true;
}

/* Stable sorts by each criterion in turn, from the least significant. */
static ax_array *order_complex(const ax_array *x, int axis, bool descending) {
    AX_LOCAL ax_array *imag = ax_part(x, true), *real = ax_part(x, false);
    AX_LOCAL ax_array *ranks = ax_new(x->ndim, x->shape, AX_U8, x->device);
    if (!imag || !real || !ranks) return NULL;
    ax_map(&(ax_mapping){nan_ranks, 1, {AX_U8, AX_C128}, .cost = 0}, (const ax_array *[]){ranks, x});
    ax_array *order =
        x->ndim == 1 && x->size > 256 && ax_is_aligned(x) ? sort_real(real, axis, descending, true) : NULL;
    if (order && ax_has_work(order) && is_settled(real, ranks, order)) return order;
    ax_release(order);
    order = ax_carry_on() ? sort_real(imag, axis, descending, true) : NULL;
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
