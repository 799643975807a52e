/* Pooling, and its transposes. */
#include "layers/images.h"

typedef struct {
    ax_pooling pooling;
    void (*kernel)(const ax_pooling *pooling, int64_t first, int64_t count);
} pool_job;

static bool pool_points(void *context, int64_t begin, int64_t end) {
    const pool_job *j = context;
    j->kernel(&j->pooling, begin, end - begin);
    return true;
}

/* The positions, of so many, that window `i` of `count` covers. Without dilation, their ends never fall as `i` rises.
 */
static ax_span span_of(const ax_geometry *g, int d, bool is_adaptive, int64_t length, int64_t count, int64_t i) {
    if (is_adaptive) return (ax_span){i * length / count, ax_ceil_div((i + 1) * length, count) - i * length / count};
    int64_t start = i * g->stride[d] - g->padding[d], step = g->dilation[d];
    int64_t from = ax_ceil_div(ax_max(-start, 0), step);
    int64_t to = ax_min(g->window[d], ax_ceil_div(ax_max(length - start, 0), step));
    return to > from ? (ax_span){start + from * step, to - from} : (ax_span){start < 0 ? 0 : length, 0};
}

/* The windows that cover a position follow one another, so the transpose of a sum is a sum over spans too. */
static void transpose_spans(const ax_geometry *g, int d, bool is_adaptive, ax_span *spans) {
    for (int64_t at = 0, from = 0, to = 0; at < g->size[d]; at++) {
        for (ax_span span; to < g->lengths[d]; to++)
            if ((span = span_of(g, d, is_adaptive, g->size[d], g->lengths[d], to)).start > at) break;
        for (ax_span span; from < to; from++)
            if (span = span_of(g, d, is_adaptive, g->size[d], g->lengths[d], from), span.start + span.count > at) break;
        spans[at] = (ax_span){from, to - from};
    }
}

static bool run_pool(ax_pool_kind kind, pool_job *j, const ax_geometry *g, bool is_adaptive, const ax_array *images,
                     int64_t points) {
    AX_SCRATCH ax_span *spans = ax_alloc((g->size[0] + g->size[1] + g->size[2]) * sizeof *spans);
    if (!spans) return false;
    ax_sampling sampling[AX_SPACE];
    double area = 1;
    ax_span *next = spans;
    for (int d = 0; d < AX_SPACE; next += g->size[d++]) {
        if (kind == AX_SUM_UNPOOL) transpose_spans(g, d, is_adaptive, next);
        for (int64_t i = 0; kind != AX_SUM_UNPOOL && i < g->size[d]; i++) {
            next[i] = span_of(g, d, is_adaptive, g->lengths[d], g->size[d], i);
            if (kind == AX_MAX_POOL && !next[i].count)
                return ax_fail(AX_VALUE_ERROR, "a window holds no element of an input of shape %s", AX_SHAPE(images));
        }
        j->pooling.spans[d] = next, j->pooling.dilation[d] = g->dilation[d];
        sampling[d] = (ax_sampling){.points = g->size[d]};
        area *= ax_max(next[g->size[d] / 2].count, 1);
    }
    j->pooling.lattice = ax_lattice_on(images, sampling);
    double cost = (area + 2) * (2 * j->pooling.channels * ax_itemsize(images->dtype) + AX_COST_SCALAR);
    return ax_parallel_interruptibly(points, cost, pool_points, j);
}

static ax_dtype place_dtype(const ax_precision *precision) { return precision->size == 4 ? AX_I32 : AX_I64; }

ax_results ax_pool(ax_pool_kind kind, const ax_array *x, ax_windows windows) {
    ax_precision precision;
    ax_geometry g;
    if (!AX_PRECISION_OF(&precision, x) || !ax_read_geometry(&g, x, windows)) return AX_FAILED;
    if (!windows.window && (windows.stride || windows.padding || windows.dilation)) {
        ax_set_error(AX_VALUE_ERROR, "a stride, padding or dilation needs a window");
        return AX_FAILED;
    }
    if (kind <= AX_MAXIMA && (double)g.lengths[0] * g.lengths[1] * g.lengths[2] > INT32_MAX) {
        ax_set_error(AX_VALUE_ERROR, "an image of shape %s has over 2**31 - 1 positions", AX_SHAPE(x));
        return AX_FAILED;
    }
    AX_LOCAL ax_array *images = ax_dense_along(x, 1, precision.computed);
    AX_LOCAL ax_array *out = images ? ax_new_images(x, x->shape[1], windows.size, precision.computed) : NULL;
    AX_LOCAL ax_array *places = NULL;
    if (!out ||
        (kind == AX_MAX_POOL && !(places = ax_new_images(x, x->shape[1], windows.size, place_dtype(&precision)))))
        return AX_FAILED;
    const bool takes_maxima = kind == AX_MAX_POOL || kind == AX_MAXIMA;
    if (!x->size && !takes_maxima) {
        ax_fill(out, ax_real_scalar(0));
    } else if (ax_has_work(out)) {
        pool_job j = {{.channels = x->shape[1], ax_data(out), places ? ax_data(places) : NULL},
                      takes_maxima ? precision.kernels->max_pool : precision.kernels->sum_pool};
        if (!run_pool(takes_maxima ? AX_MAX_POOL : kind, &j, &g, !windows.window, images, out->size / x->shape[1]))
            return AX_FAILED;
    }
    return places ? AX_HAND_OVER(precision.result, 1, &out, &places) : AX_HAND_OVER(precision.result, 1, &out);
}

/* An item is some channels of one image. */
typedef struct {
    ax_precision precision;
    const ax_array *x, *places, *out;
    int64_t channels, block, blocks, rows, positions;
} unpool_job;

static bool unpool_blocks(void *context, int64_t begin, int64_t end) {
    const unpool_job *j = context;
    for (int64_t size = j->precision.size; begin < end; begin++) {
        int64_t image = begin / j->blocks, first = begin % j->blocks * j->block,
                count = ax_min(j->block, j->channels - first);
        int64_t at = (image * j->rows * j->channels + first) * size;
        char *out = ax_data(j->out) + (image * j->positions * j->channels + first) * size;
        if (j->blocks == 1) memset(out, 0, j->positions * count * size);
        for (int64_t i = 0; j->blocks > 1 && i < j->positions; i++)
            memset(out + i * j->channels * size, 0, count * size);
        if (!j->precision.kernels->unpool(j->rows, count, j->channels, out, ax_data(j->x) + at, ax_data(j->places) + at,
                                          j->positions))
            return ax_fail(AX_INDEX_ERROR, "a place is out of bounds for images of %" PRId64 " positions",
                           j->positions);
    }
    return true;
}

ax_array *ax_unpool(const ax_array *x, const ax_array *places, const ax_ints *size) {
    enum { ENOUGH_IMAGES = 8, BLOCK = 32 };
    unpool_job j;
    ax_geometry g;
    if (!AX_PRECISION_OF(&j.precision, x) || !ax_read_geometry(&g, x, (ax_windows){.size = size}) ||
        !ax_require_integers(places, "the places") || !ax_require_shape(places, "the places", x->ndim, x->shape))
        return NULL;
    if (ax_itemsize(places->dtype) > j.precision.size) /* narrowing could bring a place into bounds */
        j.precision = (ax_precision){j.precision.result, AX_F64, sizeof(double), &ax_kernels.layers[AX_F64]};
    AX_LOCAL ax_array *out = ax_new_images(x, x->shape[1], size, j.precision.computed);
    if (out && ax_has_data(out) && x->shape[0] && x->shape[1]) {
        AX_LOCAL ax_array *values = ax_dense_along(x, 1, j.precision.computed);
        AX_LOCAL ax_array *targets = values ? ax_dense_along(places, 1, place_dtype(&j.precision)) : NULL;
        if (!targets) return NULL;
        j.x = values, j.places = targets, j.out = out, j.channels = x->shape[1];
        j.block = x->shape[0] < ENOUGH_IMAGES ? ax_min(BLOCK, j.channels) : j.channels,
        j.blocks = ax_ceil_div(j.channels, j.block);
        j.rows = x->size / (x->shape[0] * j.channels), j.positions = out->size / (x->shape[0] * j.channels);
        double cost = (double)j.block * (j.rows * AX_COST_SCALAR + j.positions * j.precision.size) + 1;
        if ((x->size || out->size) && !ax_parallel_interruptibly(x->shape[0] * j.blocks, cost, unpool_blocks, &j))
            return NULL;
    }
    return ax_finish_as(ax_take(&out), j.precision.result);
}
