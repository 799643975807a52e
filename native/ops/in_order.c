/* The folds and scans of any binary op over the first axis, which are behind the methods of ufuncs. */
#include "ops/in_order.h"

#include <string.h>

enum { FEWEST_IN_LANES = 64, LANES = 512, MOST_IN_LANES = 32 * LANES };

bool ax_find_stepper(ax_stepper *s, const char *name, const ax_array *x) {
    ax_operand operand = {.array = x};
    ax_mapping mapping;
    ax_dtype common;
    s->op = ax_op_named(name);
    bool is_found = ax_plan_loop(s->op, 2, (const ax_operand *[]){&operand, &operand}, &mapping, &s->dtype, &common);
    s->loop = is_found ? ax_kernels.elementwise[s->op][x->dtype] : NULL;
    return (s->loop && s->dtype == x->dtype) ||
           ax_fail(AX_TYPE_ERROR, "%s has no loop that takes and gives %s", name, ax_dtype_name(x->dtype));
}

/* Folds `count` rows of `width` elements from the left. `out` moves on by `step` bytes for each, which makes a scan. */
static void fold_in_order(const ax_stepper *s, int64_t count, int64_t width, const char *in, char *out, int64_t step) {
    int64_t bytes = width * ax_itemsize(s->dtype);
#define FOLD(op, T, expression)                                                                                        \
    case AX_STEP_CASE(AX_OP_##op, AX_##T): {                                                                           \
        ax_##T a = *(ax_##T *)out = *(const ax_##T *)in;                                                               \
        for (int64_t i = 1; i < count; i++) {                                                                          \
            ax_##T b = ((const ax_##T *)in)[i];                                                                        \
            *(ax_##T *)(out += step) = a = expression;                                                                 \
        }                                                                                                              \
        return;                                                                                                        \
    }
    switch (width == 1 ? (int)AX_STEP_CASE(s->op, s->dtype) : -1) { AX_EACH_QUICK_STEP(FOLD) }
    memcpy(out, in, bytes);
    for (int64_t i = 1; i < count; i++, out += step) s->loop(width, out + step, out, in + i * bytes, NULL);
}

/* For an op whose operands may come in any order. Halving keeps the error of a long sum small. */
static void fold_in_lanes(const ax_stepper *s, int64_t count, const char *in, char *out) {
    int64_t size = ax_itemsize(s->dtype), half = count / 2;
    if (count < FEWEST_IN_LANES) {
        fold_in_order(s, count, 1, in, out, 0);
    } else if (count > MOST_IN_LANES) {
        _Alignas(AX_MAX_ITEMSIZE) char second[AX_MAX_ITEMSIZE];
        fold_in_lanes(s, half, in, out), fold_in_lanes(s, count - half, in + half * size, second);
        s->loop(1, out, out, second, NULL);
    } else {
        _Alignas(AX_ALIGNMENT) char lanes[LANES * AX_MAX_ITEMSIZE];
        int64_t width = ax_min(LANES, INT64_C(1) << (63 - __builtin_clzll(count)));
        memcpy(lanes, in, width * size);
        for (int64_t i = width; i < count; i += width)
            s->loop(ax_min(width, count - i), lanes, lanes, in + i * size, NULL);
        while (width > 8) width /= 2, s->loop(width, lanes, lanes, lanes + width * size, NULL);
        fold_in_order(s, width, 1, lanes, out, 0);
    }
}

typedef struct {
    ax_stepper stepper;
    const ax_array *lines, *out;
    const int64_t *starts;
    int64_t width;
    bool is_reorderable;
} runs;

static bool fold_runs(void *context, int64_t begin, int64_t end) {
    const runs *r = context;
    int64_t length = r->lines->shape[0], bytes = r->width * ax_itemsize(r->stepper.dtype);
    for (int64_t i = begin; i < end; i++) {
        int64_t start = r->starts[i], stop = i + 1 < r->out->shape[0] ? r->starts[i + 1] : length;
        if (start < 0 || start >= length) return ax_fail(AX_INDEX_ERROR, AX_OUT_OF_BOUNDS, start, 0, length);
        int64_t count = ax_min(ax_max(stop, start + 1), length) - start;
        const char *in = ax_data(r->lines) + start * bytes;
        char *out = ax_data(r->out) + i * bytes;
        if (r->is_reorderable && r->width == 1)
            fold_in_lanes(&r->stepper, count, in, out);
        else
            fold_in_order(&r->stepper, count, r->width, in, out, 0);
    }
    return true;
}

static bool has_lines(const ax_array *x) {
    return ax_require_data(x) && ((x->ndim && x->size) || ax_fail(AX_VALUE_ERROR, "needs an axis, and elements"));
}

ax_array *ax_fold_runs(const ax_array *x, const ax_array *starts, const char *name, bool is_reorderable) {
    runs r = {.is_reorderable = is_reorderable};
    if (!has_lines(x) || !has_lines(starts) || !ax_find_stepper(&r.stepper, name, x)) return NULL;
    ax_window shape;
    ax_resize_axis(ax_open_window(&shape, x), 0, starts->size);
    AX_LOCAL ax_array *lines = ax_dense(x, x->dtype), *places = lines ? ax_dense(starts, AX_I64) : NULL;
    AX_LOCAL ax_array *out = places ? ax_new(x->ndim, shape.shape, x->dtype, x->device) : NULL;
    if (!out) return NULL;
    r.lines = lines, r.out = out, r.starts = (const int64_t *)ax_data(places), r.width = x->size / x->shape[0];
    double cost = AX_COST_SCALAR * ax_max(x->size / starts->size, r.width);
    return ax_parallel_interruptibly(starts->size, cost, fold_runs, &r) ? ax_take(&out) : NULL;
}

ax_array *ax_scan_in_order(const ax_array *x, const char *name) {
    ax_stepper s;
    if (!has_lines(x) || !ax_find_stepper(&s, name, x)) return NULL;
    AX_LOCAL ax_array *lines = ax_dense(x, x->dtype);
    ax_array *out = lines ? ax_new(x->ndim, x->shape, x->dtype, x->device) : NULL;
    if (!out) return NULL;
    ax_announce_work(AX_COST_SCALAR * (double)x->size);
    fold_in_order(&s, x->shape[0], x->size / x->shape[0], ax_data(lines), ax_data(out), out->strides[0]);
    return out;
}
