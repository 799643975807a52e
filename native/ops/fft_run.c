#include "ops/fft_run.h"

#include <math.h>
#include <string.h>

static bool interleaved(const ax_fft_plan *plan, ax_signal x) { return x.im && x.im - x.re == plan->size; }

void ax_copy_signal(const ax_fft_plan *plan, int64_t lines, int64_t n, ax_signal to, ax_signal from) {
    static const double zero;
    ax_plane target = {to.re, to.line, to.step}, source = {from.re, from.line, from.step};
    bool whole = interleaved(plan, to) && interleaved(plan, from);
    ax_copy_plane(plan->size << whole, lines, n, target, source);
    target.data = to.im, source.data = from.im;
    if (!whole && to.im)
        ax_copy_plane(plan->size, lines, n, target, from.im ? source : (ax_plane){(char *)&zero, 0, 0});
}

/* A dense line is a row of reals, so a bundle is the transpose of several. */
static void move_bundle(const ax_fft_plan *plan, int64_t lines, int64_t n, char *bundle, ax_signal x, bool storing) {
    int64_t size = plan->size, vector = plan->kernels->lanes * size;
    ax_signal own = {bundle, bundle + vector, size, 2 * vector};
    if (interleaved(plan, x) && x.step == 2 * size) {
        ax_plane rows = {x.re, x.line, size}, columns = {bundle, size, vector};
        ax_copy_plane(size, lines, 2 * n, storing ? rows : columns, storing ? columns : rows);
    } else if (interleaved(plan, x) && x.line == 2 * size && lines == plan->kernels->lanes) {
        storing ? plan->kernels->merge(n, x.re, x.step, bundle) : plan->kernels->split(n, bundle, x.re, x.step);
    } else {
        ax_copy_signal(plan, lines, n, storing ? x : own, storing ? own : x);
    }
}

/* What is done to a bundle beside its transform. */
typedef struct {
    char *const *twist; /* the pair of tables for a bundle of a two-step plan's first step, or NULL */
    const char *roots;  /* if set, the points pair up real ones, and the other side has one more */
    bool to_real;
} extras;

static bool run_direct(const ax_fft_plan *plan, int64_t lines, ax_signal out, ax_signal in, bool inverse, double scale,
                       extras extra) {
    enum { STAGGER = 17 * AX_ALIGNMENT }; /* keeps the two bundles out of each other's cache sets */
    const ax_fft_kernels *kernels = plan->kernels;
    int64_t bytes = 2 * (plan->n + 1) * kernels->lanes * plan->size;
    int64_t given = plan->n + (extra.roots && extra.to_real), wanted = plan->n + (extra.roots && !extra.to_real);
    bool fits = 2 * bytes + STAGGER <= AX_ROOM_BYTES;
    AX_SCRATCH char *allocated = fits ? NULL : ax_alloc(2 * bytes + STAGGER);
    if (!fits && !allocated) return false;
    char *bundle = fits ? ax_thread_room() : allocated, *other = bundle + bytes + STAGGER;
    if (lines < kernels->lanes) memset(bundle, 0, bytes);
    move_bundle(plan, lines, given, bundle, in, false);
    if (given > plan->n) kernels->untangle_bundle(plan->n, true, inverse, bundle, extra.roots);
    for (int i = 0; i < plan->pass_count; i++) {
        char *source = bundle;
        kernels->pass(&plan->passes[i], inverse, other, source);
        bundle = other, other = source;
    }
    if (extra.twist) kernels->twist(plan->n, inverse, bundle, extra.twist[0], extra.twist[1]);
    if (scale != 1) kernels->scale(plan->n, bundle, scale);
    if (wanted > plan->n) kernels->untangle_bundle(plan->n, false, inverse, bundle, extra.roots);
    move_bundle(plan, lines, wanted, bundle, out, true);
    return true;
}

typedef struct {
    const ax_fft_plan *plan;
    int step;
    ax_signal out, in;
    bool inverse;
    double scale;
} two_step;

/* The first step stores its columns as rows, so that the second works on columns too, and in place. */
static bool run_bundles(void *context, int64_t begin, int64_t end) {
    const two_step *t = context;
    const ax_fft_plan *plan = t->plan, *inner = plan->inner[t->step];
    int64_t lanes = plan->kernels->lanes, columns = plan->n / inner->n;
    for (; begin < end; begin++) {
        char *twist[] = {plan->tables[0], plan->tables[1] + begin * inner->n * 2 * plan->size};
        if (!run_direct(inner, ax_min(lanes, columns - begin * lanes),
                        ax_shift_signal(t->out, begin * lanes * t->out.line),
                        ax_shift_signal(t->in, begin * lanes * t->in.line), t->inverse, t->scale,
                        (extras){.twist = t->step ? NULL : twist}))
            return false;
    }
    return true;
}

static bool run_two_step(const ax_fft_plan *plan, ax_signal out, ax_signal in, bool inverse, double scale) {
    int64_t rows = plan->inner[0]->n, cols = plan->inner[1]->n, lanes = plan->kernels->lanes;
    bool in_place = interleaved(plan, out) && out.step == 2 * plan->size;
    AX_SCRATCH char *spare = in_place ? NULL : ax_alloc(2 * plan->size * plan->n);
    if (!in_place && !spare) return false;
    ax_signal middle = ax_dense_signal(plan, in_place ? out.re : spare, rows);
    two_step first = {plan, 0, middle, {in.re, in.im, in.step, cols * in.step}, inverse, 1};
    two_step second = {
        plan,    1,    {out.re, out.im, out.step, rows * out.step}, {middle.re, middle.im, middle.step, middle.line},
        inverse, scale};
    double per_point = 16.0 * lanes * plan->size;
    return ax_parallel(ax_ceil_div(cols, lanes), per_point * rows, run_bundles, &first) &&
           ax_parallel(ax_ceil_div(rows, lanes), per_point * cols, run_bundles, &second);
}

static void modulate_lines(const ax_fft_plan *plan, int64_t lines, int64_t n, ax_signal x, int table, bool inverse) {
    for (int64_t i = 0; i < lines; i++) plan->kernels->modulate(n, inverse, x.re + i * x.line, plan->tables[table]);
}

static bool run_chirp(const ax_fft_plan *plan, int64_t lines, ax_signal out, ax_signal in, bool inverse, double scale) {
    int64_t n = plan->n, m = plan->inner[0]->n, point = 2 * plan->size;
    AX_SCRATCH char *memory = ax_alloc(2 * lines * m * point);
    if (!memory) return false;
    ax_signal padded = ax_dense_signal(plan, memory, m), spectrum = ax_shift_signal(padded, lines * m * point);
    ax_copy_signal(plan, lines, n, padded, in);
    modulate_lines(plan, lines, n, padded, 0, inverse);
    for (int64_t i = 0; i < lines; i++) memset(memory + (i * m + n) * point, 0, (m - n) * point);
    if (!ax_run_fft(plan->inner[0], lines, spectrum, padded, false, 1)) return false;
    modulate_lines(plan, lines, m, spectrum, 1, inverse);
    if (!ax_run_fft(plan->inner[0], lines, padded, spectrum, true, scale)) return false;
    modulate_lines(plan, lines, n, padded, 0, inverse);
    ax_copy_signal(plan, lines, n, out, padded);
    return true;
}

bool ax_run_fft(const ax_fft_plan *plan, int64_t lines, ax_signal out, ax_signal in, bool inverse, double scale) {
    if (plan->method == AX_FFT_DIRECT) return run_direct(plan, lines, out, in, inverse, scale, (extras){0});
    if (plan->method == AX_FFT_TWO_STEP) return run_two_step(plan, out, in, inverse, scale);
    return run_chirp(plan, lines, out, in, inverse, scale);
}

bool ax_run_paired_fft(const ax_fft_plan *plan, int64_t lines, ax_signal out, ax_signal in, bool to_real, bool inverse,
                       double scale) {
    return run_direct(plan->inner[0], lines, out, in, inverse, scale, (extras){NULL, plan->tables[0], to_real});
}
