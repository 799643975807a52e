/* Fourier transforms along an axis: shapes, the lines of an array, and real data by way of complex transforms. */
#include <math.h>

#include "ops/fft_plan.h"

typedef struct {
    ax_fourier_kind kind;
    const ax_fft_plan *plan;
    ax_walk walk; /* over groups of lines */
    int64_t all_lines;
    ax_signal in, out;
    bool inverse;
    double scale;
} transforms;

static double read_real(const ax_fft_plan *plan, const char *at) {
    return plan->size == 4 ? *(const float *)at : *(const double *)at;
}

static void write_point(const ax_fft_plan *plan, char *at, double re, double im) {
    if (plan->size == 4)
        ((float *)at)[0] = re, ((float *)at)[1] = im;
    else
        ((double *)at)[0] = re, ((double *)at)[1] = im;
}

typedef struct {
    const transforms *t;
    char *line;
} untangling;

static bool untangle_terms(void *context, int64_t begin, int64_t end) {
    const untangling *u = context;
    const ax_fft_plan *plan = u->t->plan;
    plan->kernels->untangle(plan->n / 2, begin + 1, end + 1, u->t->kind == AX_COMPLEX_TO_REAL, u->t->inverse, u->line,
                            plan->tables[0]);
    return true;
}

/* Converts a dense line of n / 2 + 1 terms to or from the transform of its real points in pairs. */
static void untangle(const transforms *t, char *line) {
    const ax_fft_plan *plan = t->plan;
    bool to_real = t->kind == AX_COMPLEX_TO_REAL;
    int64_t half = plan->n / 2, size = plan->size;
    char *last = line + 2 * half * size, *middle = line + half * size;
    double a = read_real(plan, line), b = read_real(plan, to_real ? last : line + size);
    write_point(plan, line, a + b, to_real ? a - b : 0);
    write_point(plan, last, a - b, 0);
    double factor = to_real ? 2 : 1, sign = t->inverse == to_real ? -1 : 1;
    if (half % 2 == 0)
        write_point(plan, middle, factor * read_real(plan, middle), sign * factor * read_real(plan, middle + size));
    ax_parallel((half - 1) / 2, 8 * size, untangle_terms, &(untangling){t, line});
}

static ax_signal in_pairs(ax_signal real) {
    return (ax_signal){real.re, real.re + real.step, real.line, 2 * real.step};
}

static bool is_paired_in_bundles(const ax_fft_plan *plan) {
    return plan->method == AX_FFT_PAIRED && plan->inner[0]->method == AX_FFT_DIRECT;
}

static bool from_real(const transforms *t, int64_t lines, ax_signal out, ax_signal in) {
    const ax_fft_plan *plan = t->plan;
    if (is_paired_in_bundles(plan))
        return ax_run_paired_fft(plan, lines, out, in_pairs(in), false, t->inverse, t->scale);
    if (plan->method == AX_FFT_PAIRED) {
        if (!ax_run_fft(plan->inner[0], lines, out, in_pairs(in), t->inverse, t->scale)) return false;
        for (int64_t i = 0; i < lines; i++) untangle(t, out.re + i * out.line);
        return true;
    }
    AX_SCRATCH char *memory = ax_alloc(lines * plan->n * 2 * plan->size);
    if (!memory) return false;
    ax_signal whole = ax_dense_signal(plan, memory, plan->n);
    if (!ax_run_fft(plan, lines, whole, in, t->inverse, t->scale)) return false;
    for (int64_t i = 0; i < lines; i++)
        write_point(plan, memory + i * whole.line, read_real(plan, memory + i * whole.line), 0);
    ax_copy_signal(plan, lines, plan->n / 2 + 1, out, whole);
    return true;
}

static bool to_real(const transforms *t, int64_t lines, ax_signal out, ax_signal in) {
    const ax_fft_plan *plan = t->plan;
    if (is_paired_in_bundles(plan))
        return ax_run_paired_fft(plan, lines, in_pairs(out), in, true, t->inverse, t->scale);
    bool paired = plan->method == AX_FFT_PAIRED;
    int64_t given = plan->n / 2 + 1, n = paired ? given : plan->n, point = 2 * plan->size;
    AX_SCRATCH char *memory = ax_alloc(lines * n * point);
    if (!memory) return false;
    ax_signal whole = ax_dense_signal(plan, memory, n);
    ax_copy_signal(plan, lines, given, whole, in);
    for (char *line = memory; line < memory + lines * whole.line; line += whole.line) {
        paired ? untangle(t, line) : write_point(plan, line, read_real(plan, line), 0);
        for (int64_t k = given; k < n; k++) {
            const char *mirror = line + (n - k) * point;
            write_point(plan, line + k * point, read_real(plan, mirror), -read_real(plan, mirror + plan->size));
        }
    }
    return ax_run_fft(paired ? plan->inner[0] : plan, lines, paired ? in_pairs(out) : out, whole, t->inverse, t->scale);
}

static bool transform_groups(void *context, int64_t begin, int64_t end) {
    const transforms *t = context;
    ax_cursor at;
    for (ax_seek(&t->walk, begin, &at); begin < end; begin++, ax_advance(&t->walk, &at)) {
        int64_t lines = ax_min(t->plan->group, t->all_lines - at.index[0] * t->plan->group);
        ax_signal out = ax_shift_signal(t->out, at.offsets[0]), in = ax_shift_signal(t->in, at.offsets[1]);
        bool done = t->kind == AX_REAL_TO_COMPLEX   ? from_real(t, lines, out, in)
                    : t->kind == AX_COMPLEX_TO_REAL ? to_real(t, lines, out, in)
                                                    : ax_run_fft(t->plan, lines, out, in, t->inverse, t->scale);
        if (!done) return false;
    }
    return true;
}

static ax_signal signal_of(const ax_array *x, int axis, int64_t line) {
    char *im = ax_is_complex(x->dtype) ? ax_data(x) + ax_itemsize(x->dtype) / 2 : NULL;
    return (ax_signal){ax_data(x), im, line, x->strides[axis]};
}

static bool transform(transforms *t, const ax_array *out, const ax_array *in, int64_t n, int axis) {
    ax_dtype precision = ax_real_of(out->dtype);
    double cost = 2 * ax_itemsize(precision) * n * log2(n + 1.0);
    if (!ax_reserve_room()) return false;
    ax_plan_lines(&t->walk, out, in, axis);
    ax_choose_inner(&t->walk, 16);
    ax_announce_work(cost * t->walk.size);
    ax_fft_plan *plan = ax_borrow_fft_plan(n, precision, t->walk.shape[0], t->kind != AX_COMPLEX_TO_COMPLEX);
    if (!plan) return false;
    t->plan = plan;
    t->out = signal_of(out, axis, t->walk.strides[0][0]);
    t->in = signal_of(in, axis, t->walk.strides[0][1]);
    t->all_lines = ax_block_dimension(&t->walk, 0, plan->group);
    /* With few long lines, the threads share each one. */
    bool done = plan->group == 1 && t->walk.size < 2 * ax_free_threads() && n >= 16384
                    ? transform_groups(t, 0, t->walk.size)
                    : ax_parallel_interruptibly(t->walk.size, cost * plan->group, transform_groups, t);
    ax_return_fft_plan(plan);
    return done;
}

/* `x` as `dtype`, cut or padded with zeros to a length. */
static ax_array *fitted(const ax_array *x, int axis, int64_t length, ax_dtype dtype) {
    ax_window window;
    ax_array *part = ax_open_window(&window, x);
    if (length <= x->shape[axis]) {
        ax_resize_axis(part, axis, length);
        return ax_converted(part, dtype);
    }
    part->shape[axis] = length;
    ax_array *padded = ax_new_zeros(x->ndim, part->shape, dtype, x->device);
    if (!padded) return NULL;
    ax_resize_axis(part = ax_open_window(&window, padded), axis, x->shape[axis]);
    ax_copy_into(part, x);
    return padded;
}

/* A row-major array, but for `axis`, which is made the innermost in memory. */
static void make_innermost(ax_array *x, int axis) {
    int64_t stride = x->shape[axis] * (x->strides[axis] = ax_itemsize(x->dtype));
    for (int i = x->ndim - 1; i >= 0; i--)
        if (i != axis) x->strides[i] = stride, stride *= ax_max(x->shape[i], 1);
}

ax_array *ax_fourier(ax_fourier_kind kind, const ax_array *x, int64_t n, int64_t along, bool inverse, double scale) {
    int axis;
    if (!ax_resolve_axis(along, x->ndim, &axis)) return NULL;
    if (n < 1) return ax_null(AX_VALUE_ERROR, "a transform needs at least one point, not %" PRId64, n);
    if (kind == AX_REAL_TO_COMPLEX && ax_is_complex(x->dtype))
        return ax_null(AX_TYPE_ERROR, "the input must be real, not %s; use fft() for complex input",
                       ax_dtype_name(x->dtype));
    ax_dtype spectral = ax_promote(ax_floating_or_default(x->dtype), AX_C64), real = ax_real_of(spectral);
    ax_window window;
    int64_t *shape = ax_open_window(&window, x)->shape;
    shape[axis] = kind == AX_REAL_TO_COMPLEX ? n / 2 + 1 : n;
    AX_LOCAL ax_array *out = ax_new(x->ndim, shape, kind == AX_COMPLEX_TO_REAL ? real : spectral, x->device);
    if (out && kind == AX_REAL_TO_COMPLEX) make_innermost(out, axis);
    if (!out || !ax_has_work(out)) return ax_take(&out);
    AX_LOCAL ax_array *in =
        fitted(x, axis, kind == AX_COMPLEX_TO_REAL ? n / 2 + 1 : n, ax_is_complex(x->dtype) ? spectral : real);
    transforms t;
    t.kind = kind, t.inverse = inverse, t.scale = scale;
    return in && transform(&t, out, in, n, axis) ? ax_take(&out) : NULL;
}
