/* The elements at given ranks, in linear time: a quicksort that leaves alone each part that holds no wanted rank. */
#include <string.h>

#include "dense/matrix.h"
#include "ops/key_sort.h"
#include "runtime/kept.h"

typedef struct {
    const ax_array *in, *ranks, *out;
    ax_walk walk; /* over lines */
    int64_t n, count;
    bool is_in_place; /* each line is dense, and serves as its own keys */
} selecting;

/* `u` holds the ranks from `first` on, and `wanted` is ascending. */
static void select_keys(int64_t size, ax_unsorted u, int64_t first, const int64_t *wanted, int64_t count,
                        bool keeps_all) {
    enum { SORTED_WHOLE = 256 };
    const ax_sort_kernels *kernels = &ax_kernels.sort[size == 8];
    if (!count && keeps_all && u.into_spare) memcpy(u.spare, u.keys, u.n * size);
    if (!count) return;
    if (u.n <= SORTED_WHOLE || u.least == u.most) {
        kernels->sort(u);
        return;
    }
    int64_t threshold = kernels->choose_threshold(&u), below = kernels->split(u.n, u.spare, u.keys, threshold),
            early = 0;
    while (early < count && wanted[early] < first + below) early++;
    select_keys(size, ax_half_of(u, size, threshold, below, false), first, wanted, early, keeps_all);
    select_keys(size, ax_half_of(u, size, threshold, below, true), first + below, wanted + early, count - early,
                keeps_all);
}

/* Zeros lost their signs as keys. Those chosen become the input's own, counting in their order. */
static void restore_zeros(const selecting *s, ax_plane line, const int64_t *ranks, char *chosen, char *zeros) {
    ax_dtype dtype = s->in->dtype;
    int64_t size = ax_itemsize(dtype), negatives = 0, found = 0, j = 0;
    while (j < s->count && ax_read_real(dtype, chosen + j * size) != 0) j++;
    for (int64_t i = 0; j < s->count && i < s->n; i++) {
        double element = ax_read_real(dtype, line.data + i * line.col);
        ax_write_real(dtype, zeros + found * size, element);
        negatives += element < 0, found += element == 0;
    }
    for (; j < s->count; j++)
        if (ranks[j] >= negatives && ranks[j] < negatives + found)
            memcpy(chosen + j * size, zeros + (ranks[j] - negatives) * size, size);
}

static bool select_lines(void *context, int64_t begin, int64_t end) {
    const selecting *s = context;
    const ax_dtype dtype = s->in->dtype;
    const int64_t n = s->n, count = s->count, size = ax_itemsize(dtype), last = s->in->ndim - 1;
    const ax_sort_kernels *kernels = &ax_kernels.sort[size == 8];
    AX_SCRATCH int64_t *given = ax_alloc(3 * count * sizeof *given + (s->is_in_place ? 1 : 2) * n * size);
    if (!given) return false;
    int64_t *wanted = given + count;
    char *spare = (char *)(given + 3 * count);
    ax_cursor at;
    for (ax_seek(&s->walk, begin, &at); begin < end; begin++, ax_advance(&s->walk, &at)) {
        ax_plane line = {ax_data(s->in) + at.offsets[1], 0, s->in->strides[last]};
        char *out = ax_data(s->out) + at.offsets[0];
        for (int64_t j = 0; j < count; j++) {
            given[j] = wanted[j] = *(const int64_t *)(ax_data(s->ranks) + at.offsets[2] + j * s->ranks->strides[last]);
            if (given[j] < 0 || given[j] >= n) return ax_fail(AX_INDEX_ERROR, AX_OUT_OF_BOUNDS, given[j], (int)last, n);
        }
        ax_kernels.sort[1].sort(ax_all_keys(count, (char *)wanted, (char *)(wanted + count), 0, n));
        ax_coding coding = ax_coding_for(dtype, false);
        char *keys = s->is_in_place ? line.data : spare + n * size;
        if (!s->is_in_place) ax_copy_plane(size, 1, n, (ax_plane){keys, 0, size}, line);
        kernels->encode(n, keys, &coding);
        select_keys(size, ax_all_keys(n, keys, spare, coding.least, coding.most), 0, wanted, count, s->is_in_place);
        for (int64_t j = 0; j < count; j++) memcpy(out + j * size, keys + given[j] * size, size);
        kernels->decode(count, out, &coding);
        if (s->is_in_place) kernels->decode(n, keys, &coding);
        if (coding.is_lossy && !s->is_in_place) restore_zeros(s, line, given, out, keys);
    }
    return true;
}

static ax_array *ranked(const ax_array *x, const ax_array *ranks, bool may_overwrite) {
    int last = x->ndim - 1;
    if (ax_is_complex(x->dtype) || ax_kind_of(ranks->dtype) != AX_INTEGER)
        return ax_null(AX_TYPE_ERROR, "needs real numbers and integer ranks, not %s and %s", ax_dtype_name(x->dtype),
                       ax_dtype_name(ranks->dtype));
    if (last < 0 || ranks->ndim != x->ndim || memcmp(x->shape, ranks->shape, last * sizeof *x->shape))
        return ax_null(AX_VALUE_ERROR, "ranks of shape %s must match shape %s except in the last axis", AX_SHAPE(ranks),
                       AX_SHAPE(x));
    AX_LOCAL ax_array *out = ax_new(x->ndim, ranks->shape, ax_keyed_as(x->dtype), x->device);
    AX_LOCAL ax_array *in = out ? ax_converted(x, out->dtype) : NULL, *places = in ? ax_converted(ranks, AX_I64) : NULL;
    if (!places) return NULL;
    if (ax_has_work(out)) {
        selecting s = {in, places, out, .n = x->shape[last], .count = ranks->shape[last]};
        s.is_in_place = may_overwrite && !in->read_only && in->strides[last] == ax_itemsize(in->dtype);
        ax_plan_walk(&s.walk, last, x->shape, 3, (const int64_t *[]){out->strides, in->strides, places->strides},
                     false);
        if (!ax_parallel_interruptibly(s.walk.size, 2.0 * AX_COST_SCALAR * (s.n + s.count), select_lines, &s))
            return NULL;
    }
    return ax_finish_as(ax_take(&out), x->dtype);
}

ax_array *ax_ranked(const ax_array *x, const ax_array *ranks) { return ranked(x, ranks, false); }

ax_array *ax_ranked_in_place(const ax_array *x, const ax_array *ranks) {
    bool is_usable = x->device == ranks->device || ax_fail(AX_VALUE_ERROR, "the arrays are on different devices");
    ax_array *result = is_usable ? ranked(x, ranks, !ax_may_overlap(x, ranks)) : NULL;
    ax_note_write(x);
    return result;
}
