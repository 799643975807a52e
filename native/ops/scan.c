/* Running sums, products and extremes. They run in order, in the widest dtype of their kind. */
#include <complex.h>
#include <math.h>
#include <string.h>

#include "ops/ops.h"

enum { MOST_LINES = 512, FEW_LINES = 8, TOGETHER = 4 };

typedef struct {
    ax_op op;
    const ax_array *in, *out;
    ax_dtype wide;
    ax_walk walk;      /* over groups of lines */
    ax_plane from, to; /* rows are steps along the axis, and columns are lines */
    int64_t length, lines, all_lines;
    bool along; /* lines are scanned one by one, and not side by side */
} scan;

#define SCAN_LINE(T, operator)                                                                                         \
    do {                                                                                                               \
        const T *x = (const T *)line;                                                                                  \
        T *y = (T *)line, total = carry ? *(const T *)carry operator x[0] : x[0];                                      \
        y[0] = total;                                                                                                  \
        for (int64_t i = 1; i < count; i++) y[i] = total = total operator x[i];                                        \
    } while (0)

/* A NaN stays, and a tie goes to the later element, as in `maximum` and `minimum`. */
#define SCAN_EXTREMES(T)                                                                                               \
    do {                                                                                                               \
        T *y = (T *)line, best = carry ? *(const T *)carry : y[0];                                                     \
        for (int64_t i = 0; i < count; i++)                                                                            \
            y[i] = best = (s->op == AX_OP_maximum ? best > y[i] : best < y[i]) || isnan((double)best) ? best : y[i];   \
        return;                                                                                                        \
    } while (0)

static void scan_line(const scan *s, int64_t count, char *line, const char *carry) {
    bool sum = s->op == AX_OP_add;
    if (!sum && s->op != AX_OP_multiply) {
        if (s->wide == AX_I64) SCAN_EXTREMES(int64_t);
        if (s->wide == AX_F64) SCAN_EXTREMES(double);
        ax_loop choose = ax_kernels.elementwise[s->op][s->wide];
        for (int64_t i = 0, size = ax_itemsize(s->wide); i < count; i++, carry = line, line += size)
            if (carry) choose(1, line, carry, line, NULL);
        return;
    }
    if (s->wide == AX_I64 && sum) SCAN_LINE(uint64_t, +);
    if (s->wide == AX_I64 && !sum) SCAN_LINE(uint64_t, *);
    if (s->wide == AX_F64 && sum) SCAN_LINE(double, +);
    if (s->wide == AX_F64 && !sum) SCAN_LINE(double, *);
    if (s->wide == AX_C128 && sum) SCAN_LINE(double complex, +);
    if (s->wide == AX_C128 && !sum) SCAN_LINE(double complex, *);
}

/* Dense lines need no buffer. Several advance together, as each must wait for its own last step. */
#define DEFINE_SCAN_DENSE(name, Stored, Wide, operator)                                                                \
    static inline void name##_together(int count, int64_t length, ax_plane from, ax_plane to) {                        \
        Wide totals[TOGETHER];                                                                                         \
        for (int j = 0; j < count; j++)                                                                                \
            *(Stored *)(to.data + j * to.col) = totals[j] = *(Stored *)(from.data + j * from.col);                     \
        for (int64_t i = 1; i < length; i++)                                                                           \
            for (int j = 0; j < count; j++)                                                                            \
                ((Stored *)(to.data + j * to.col))[i] = totals[j] =                                                    \
                    totals[j] operator((Stored *)(from.data + j * from.col))[i];                                       \
    }                                                                                                                  \
    static void name(int64_t lines, int64_t length, ax_plane from, ax_plane to) {                                      \
        int64_t i = 0;                                                                                                 \
        for (; i + TOGETHER <= lines; i += TOGETHER)                                                                   \
            name##_together(TOGETHER, length, ax_plane_from(from, 0, i), ax_plane_from(to, 0, i));                     \
        for (; i < lines; i++) name##_together(1, length, ax_plane_from(from, 0, i), ax_plane_from(to, 0, i));         \
    }

DEFINE_SCAN_DENSE(sum_I64, uint64_t, uint64_t, +)
DEFINE_SCAN_DENSE(sum_F32, float, double, +)
DEFINE_SCAN_DENSE(sum_F64, double, double, +)
DEFINE_SCAN_DENSE(product_F32, float, double, *)
DEFINE_SCAN_DENSE(product_F64, double, double, *)

static void (*const dense_scans[2][AX_DTYPE_COUNT])(int64_t lines, int64_t length, ax_plane from, ax_plane to) = {
    {[AX_I64] = sum_I64, [AX_U64] = sum_I64, [AX_F32] = sum_F32, [AX_F64] = sum_F64},
    {[AX_F32] = product_F32, [AX_F64] = product_F64},
};

static void scan_group(const scan *s, int64_t lines, ax_plane from, ax_plane to) {
    ax_tile_buffer tile;
    _Alignas(AX_ALIGNMENT) char carry[MOST_LINES * AX_MAX_ITEMSIZE];
    int64_t size = ax_itemsize(s->wide), most_steps = AX_TILE_BYTES / 2 / size / lines;
    bool is_arithmetic = s->op == AX_OP_add || s->op == AX_OP_multiply;
    ax_dtype dtype = s->out->dtype;
    if (s->along && is_arithmetic && dense_scans[s->op == AX_OP_multiply][dtype] &&
        ax_usable_in_place(s->in, from.row, dtype) && ax_usable_in_place(s->out, to.row, dtype)) {
        dense_scans[s->op == AX_OP_multiply][dtype](lines, s->length, from, to);
        return;
    }
    for (int64_t done = 0; done < s->length; done += most_steps) {
        int64_t steps = ax_min(most_steps, s->length - done);
        int64_t rows = s->along ? lines : steps, cols = s->along ? steps : lines;
        ax_plane source = ax_plane_from(from, done, 0), target = ax_plane_from(to, done, 0);
        ax_load_tile(rows, cols, tile.bytes, s->wide, s->along ? ax_transposed(source) : source, s->in->dtype);
        for (int64_t r = 0; r < rows; r++) {
            char *row = tile.bytes + r * cols * size;
            if (s->along) {
                scan_line(s, cols, row, done ? carry + r * size : NULL);
                memcpy(carry + r * size, row + (cols - 1) * size, size);
            } else if (r || done) {
                ax_kernels.elementwise[s->op][s->wide](cols, row, r ? row - cols * size : carry, row, NULL);
            }
        }
        if (!s->along) memcpy(carry, tile.bytes + (rows - 1) * cols * size, cols * size);
        ax_store_tile(rows, cols, s->along ? ax_transposed(target) : target, s->out->dtype, tile.bytes, s->wide);
    }
}

static bool scan_groups(void *context, int64_t begin, int64_t end) {
    const scan *s = context;
    ax_cursor at;
    for (ax_seek(&s->walk, begin, &at); begin < end; begin++, ax_advance(&s->walk, &at))
        scan_group(s, ax_min(s->lines, s->all_lines - at.index[0] * s->lines),
                   (ax_plane){s->from.data + at.offsets[1], s->from.row, s->from.col},
                   (ax_plane){s->to.data + at.offsets[0], s->to.row, s->to.col});
    return true;
}

static void run_scan(ax_op op, const ax_array *in, const ax_array *out, int axis) {
    scan s = {op, in, out,
              ax_is_complex(out->dtype)    ? AX_C128
              : ax_is_floating(out->dtype) ? AX_F64
                                           : AX_I64,
              .length = in->shape[axis]};
    ax_plan_lines(&s.walk, out, in, axis);
    ax_choose_inner(&s.walk, FEW_LINES);
    s.to = (ax_plane){ax_data(out), out->strides[axis], s.walk.strides[0][0]};
    s.from = (ax_plane){ax_data(in), in->strides[axis], s.walk.strides[0][1]};
    s.along = s.walk.shape[0] < FEW_LINES || (s.to.row < s.to.col && s.length >= FEW_LINES);
    if ((op == AX_OP_maximum || op == AX_OP_minimum) && (!s.along || out->dtype == AX_U64))
        s.wide = ax_computed_as(out->dtype);
    int64_t shared = ax_round_up(ax_ceil_div(s.walk.shape[0], ax_free_threads()), 16);
    s.lines = s.along ? ax_max(s.walk.size >= 4 * TOGETHER ? TOGETHER : 1, MOST_LINES / s.length)
                      : ax_min(MOST_LINES, shared);
    s.all_lines = ax_block_dimension(&s.walk, 0, s.lines);
    ax_parallel(s.walk.size, (double)AX_COST_SCALAR * in->size / s.walk.size, scan_groups, &s);
}

ax_array *ax_scan(ax_op op, const ax_array *x, const int64_t *along, const ax_dtype *asked, bool include_initial) {
    if (!along && x->ndim > 1) return ax_null(AX_VALUE_ERROR, "an array of shape %s needs an axis", AX_SHAPE(x));
    AX_LOCAL ax_array *line = x->ndim ? ax_alias(x) : ax_expand_dims(x, &(ax_ints){1, {0}});
    ax_dtype dtype;
    int axis;
    AX_LOCAL ax_array *terms = line ? ax_terms(line, asked, &dtype) : NULL;
    if (!terms || !ax_resolve_axis(along ? *along : 0, terms->ndim, &axis)) return NULL;
    ax_window window;
    int64_t *shape = ax_open_window(&window, terms)->shape;
    shape[axis] += include_initial;
    AX_LOCAL ax_array *out = ax_new(terms->ndim, shape, dtype, x->device);
    if (!out) return NULL;
    ax_array *part = ax_open_window(&window, out);
    if (include_initial) {
        ax_resize_axis(part, axis, 1);
        if (!ax_fill(part, ax_integer_scalar(op == AX_OP_multiply))) return NULL;
        part->offset += part->strides[axis];
        ax_resize_axis(part, axis, terms->shape[axis]);
    }
    if (ax_has_work(part)) run_scan(op, terms, part, axis);
    return ax_take(&out);
}
