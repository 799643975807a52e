/* Partitioning in linear time. A sample gives two keys that most likely enclose the wanted ranks (Floyd and Rivest,
 * 1975), and only what lies between those is sorted. Each part keeps its order, so the result is the same on any CPU.
 */
#include <math.h>
#include <string.h>

#include "kernels/element.h"
#include "kernels/scalar.h"
#include "ops/key_sort.h"

enum { SORTED_WHOLE = 128 };

typedef struct {
    const ax_array *in, *out; /* `out` has indices, or else the dtype of `in` */
    ax_walk walk;             /* over lines */
    int64_t n, first, last;
    bool indices;
} partitioning;

/* Two elements, either of which may be missing, and how many lie below the first and between them. */
typedef struct {
    const char *low, *high;
    int64_t below, within;
} parts;

/* `sample` has room for twice its elements. Each bound is so many standard deviations from its rank. */
static parts choose_parts(const partitioning *p, ax_plane line, char *sample, double deviations) {
    int64_t n = p->n, count = cbrt((double)n * n) / 2, step = n / count, size = ax_itemsize(p->in->dtype);
    const ax_sort_kernels *kernels = &ax_kernels.sort[size == 8];
    ax_coding coding = ax_coding_for(p->in->dtype, false);
    for (int64_t i = 0; i < count; i++) { /* at uneven places, which no period of the data follows */
        int64_t place = i * step + ((i * UINT64_C(0x9e3779b97f4a7c15) >> 32) * step >> 32);
        memcpy(sample + i * size, line.data + place * line.col, size);
    }
    kernels->encode(count, sample, &coding);
    kernels->sort(ax_all_keys(count, sample, sample + count * size, coding.least, coding.most));
    kernels->decode(count, sample, &coding);
    double margin = deviations * sqrt(count) / 2;
    int64_t low = (double)p->first / n * count - margin, high = (double)p->last / n * count + margin;
    return (parts){low < 0 ? NULL : sample + low * size, high < count ? sample + high * size : NULL, 0, 0};
}

/* Writes what lies below the bounds from the start of `out`, what lies above from its end, and the rest to `middle`.
 * Each store is made whether or not it is kept, which needs no branch. NaN is above any number. */
#define DEFINE_SPLIT(name, T, Out, item)                                                                               \
    static void name(int64_t n, ax_plane line, parts *cut, void *out, void *middle) {                                  \
        const ax_##T low = cut->low ? *(const ax_##T *)cut->low : 0,                                                   \
                     high = cut->high ? *(const ax_##T *)cut->high : 0;                                                \
        const bool has_low = cut->low, has_high = cut->high && !ax_is_nan(high);                                       \
        Out *front = out, *back = front + n - 1, *within = middle;                                                     \
        for (int64_t i = 0; i < n; i++) {                                                                              \
            ax_##T x = *(const ax_##T *)(line.data + i * line.col);                                                    \
            int64_t is_below = has_low & (low > x), is_above = has_high & !(x <= high);                                \
            *front = *back = *within = item;                                                                           \
            front += is_below, back -= is_above, within += 1 - is_below - is_above;                                    \
        }                                                                                                              \
        cut->below = front - (Out *)out, cut->within = within - (Out *)middle;                                         \
    }

#define EACH_KEYED(X) X(I32) X(I64) X(U32) X(U64) X(F32) X(F64)
#define DEFINE_SPLITS(T) DEFINE_SPLIT(split_values_##T, T, ax_##T, x) DEFINE_SPLIT(split_places_##T, T, int64_t, i)
#define SPLITS(T) [AX_##T] = {split_values_##T, split_places_##T},
EACH_KEYED(DEFINE_SPLITS)
static void (*const splits[AX_DTYPE_COUNT][2])(int64_t, ax_plane, parts *, void *, void *) = {EACH_KEYED(SPLITS)};

/* `middle` has `count` values or places, which go to `out` in order. `room` is for three times as many int64. */
static void sort_middle(const partitioning *p, ax_plane line, int64_t count, char *middle, char *out, int64_t *room) {
    const int64_t size = ax_itemsize(p->in->dtype), item = ax_itemsize(p->out->dtype);
    ax_coding coding = ax_coding_for(p->in->dtype, false);
    char *keys = (char *)room, *spare = (char *)(room + 2 * count);
    if (!p->indices) memcpy(keys, middle, count * size);
    for (int64_t i = 0; p->indices && i < count; i++) {
        const char *element = line.data + ((int64_t *)middle)[i] * line.col;
        size == 4 ? memcpy(keys + 4 * i, element, 4) : memcpy(keys + 8 * i, element, 8);
    }
    ax_kernels.sort[size == 8].encode(count, keys, &coding);
    if (!p->indices && !coding.is_lossy) {
        ax_sort_keys(size, count, keys, spare, coding.least, coding.most);
        ax_kernels.sort[size == 8].decode(count, memcpy(out, keys, count * size), &coding);
        return;
    }
    int64_t *order = room + count;
    ax_order_keys(size, count, keys, order, spare, coding.least, coding.most);
    for (int64_t i = 0; i < count; i++)
        item == 4 ? memcpy(out + 4 * i, middle + 4 * order[i], 4) : memcpy(out + 8 * i, middle + 8 * order[i], 8);
}

static bool partition_lines(void *context, int64_t begin, int64_t end) {
    const partitioning *p = context;
    const int64_t n = p->n;
    AX_SCRATCH int64_t *middle = ax_alloc(4 * n * sizeof *middle); /* of which little is touched, as a rule */
    if (!middle) return false;
    ax_cursor at;
    for (ax_seek(&p->walk, begin, &at); begin < end; begin++, ax_advance(&p->walk, &at)) {
        char *out = ax_data(p->out) + at.offsets[0];
        ax_plane line = {ax_data(p->in) + at.offsets[1], 0, p->in->strides[p->in->ndim - 1]};
        parts cut;
        int tries = n > SORTED_WHOLE ? 0 : 2;
        do {
            double deviations = tries ? 8 : n < 100000 ? 2.5 : 3.5;
            cut = tries++ < 2 ? choose_parts(p, line, (char *)(middle + n), deviations) : (parts){0};
            splits[p->in->dtype][p->indices](n, line, &cut, out, middle);
        } while (p->first < cut.below || p->last >= cut.below + cut.within);
        sort_middle(p, line, cut.within, (char *)middle, out + cut.below * ax_itemsize(p->out->dtype), middle + n);
    }
    return true;
}

ax_array *ax_partition(const ax_array *x, int64_t first, int64_t last, bool indices) {
    int axis;
    if (!ax_resolve_axis(-1, x->ndim, &axis)) return NULL;
    if (first < 0 || first > last || last >= x->shape[axis])
        return ax_null(AX_VALUE_ERROR, "ranks %" PRId64 " to %" PRId64 " are not among those of shape %s", first, last,
                       AX_SHAPE(x));
    if (ax_is_complex(x->dtype)) return ax_sort(x, axis, false, indices);
    AX_LOCAL ax_array *out = ax_new(x->ndim, x->shape, indices ? AX_I64 : ax_keyed_as(x->dtype), x->device);
    if (out && ax_has_work(out)) {
        AX_LOCAL ax_array *in = ax_converted(x, ax_keyed_as(x->dtype));
        if (!in) return NULL;
        partitioning p = {in, out, .n = x->shape[axis], .first = first, .last = last, .indices = indices};
        ax_plan_walk(&p.walk, axis, x->shape, 2, (const int64_t *[]){out->strides, in->strides}, false);
        if (!ax_parallel_interruptibly(p.walk.size, 2.0 * AX_COST_SCALAR * p.n, partition_lines, &p)) return NULL;
    }
    return ax_finish_as(ax_take(&out), indices ? AX_I64 : x->dtype);
}
