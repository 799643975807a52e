/* Softmax and cross-entropy, with their backward passes. */
#include <string.h>

#include "dense/matrix.h"
#include "layers/operands.h"

enum { COST_PER_BYTE = 12, COST_PER_LINE = 400 };

typedef struct {
    ax_precision precision;
    int64_t n;
    char *out;
    const char *x, *g;
    bool log;
    const int64_t *targets;
    int64_t ignored;
} lines;

static bool run(lines *job, int64_t count, ax_task task) {
    return ax_parallel_interruptibly(count, COST_PER_LINE + (double)COST_PER_BYTE * job->precision.size * job->n, task,
                                     job);
}

static bool softmax_lines(void *context, int64_t begin, int64_t end) {
    const lines *job = context;
    const ax_layer_kernels *kernels = job->precision.kernels;
    int64_t at = begin * job->n * job->precision.size;
    if (job->g)
        kernels->softmax_backward(end - begin, job->n, job->out + at, job->g + at, job->x + at, job->log, 1);
    else
        kernels->softmax(end - begin, job->n, job->out + at, job->x + at,
                         job->log ? AX_LOG_PROBABILITIES : AX_PROBABILITIES, NULL);
    return true;
}

ax_array *ax_softmax(const ax_array *g, const ax_array *x, int64_t given_axis, bool log) {
    lines job = {.log = log};
    int axis;
    if (!AX_PRECISION_OF(&job.precision, g, x) || !ax_resolve_axis(given_axis, x->ndim, &axis)) return NULL;
    if (g && !ax_require_shape(g, "the cotangent", x->ndim, x->shape)) return NULL;
    ax_dtype dtype = job.precision.computed;
    AX_LOCAL ax_array *in = ax_dense_along(x, axis, dtype), *changes = g ? ax_dense_along(g, axis, dtype) : NULL;
    AX_LOCAL ax_array *out = in && (changes || !g) ? ax_new_along(x->ndim, x->shape, axis, dtype, x->device) : NULL;
    if (out && ax_has_work(out)) {
        job.n = x->shape[axis], job.out = ax_data(out), job.x = ax_data(in), job.g = g ? ax_data(changes) : NULL;
        if (!run(&job, x->size / job.n, softmax_lines)) return NULL;
    }
    return ax_finish_as(ax_take(&out), job.precision.result);
}

static bool loss_lines(void *context, int64_t begin, int64_t end) {
    const lines *job = context;
    int64_t size = job->precision.size, pitch = job->n * size,
            most = ax_min(end - begin, 1 + AX_TILE_BYTES / 4 / pitch);
    AX_SCRATCH char *logs = ax_alloc(most * pitch);
    for (int64_t count; logs && begin < end; begin += count) {
        count = ax_min(most, end - begin);
        job->precision.kernels->softmax(count, job->n, logs, job->x + begin * pitch, AX_LOG_PROBABILITIES, NULL);
        for (int64_t i = 0; i < count; i++) {
            int64_t target = job->targets[begin + i];
            ax_dtype dtype = job->precision.computed;
            double loss = target == job->ignored ? 0 : -ax_read_real(dtype, logs + i * pitch + target * size);
            ax_write_real(dtype, job->out + (begin + i) * size, loss);
        }
    }
    return logs != NULL;
}

static bool loss_backward_lines(void *context, int64_t begin, int64_t end) {
    const lines *job = context;
    ax_dtype dtype = job->precision.computed;
    int64_t size = job->precision.size, pitch = job->n * size;
    job->precision.kernels->softmax(end - begin, job->n, job->out + begin * pitch, job->x + begin * pitch,
                                    AX_PROBABILITIES, job->g + begin * size);
    for (; begin < end; begin++) {
        char *line = job->out + begin * pitch;
        double change = ax_read_real(dtype, job->g + begin * size);
        if (job->targets[begin] == job->ignored || change == 0) {
            memset(line, 0, pitch);
            continue;
        }
        char *target = line + job->targets[begin] * size;
        ax_write_real(dtype, target, ax_read_real(dtype, target) - change);
    }
    return true;
}

ax_array *ax_cross_entropy(const ax_array *g, const ax_array *x, const ax_array *targets, int64_t ignored) {
    lines job = {.ignored = ignored};
    int ndim = x->ndim - 1;
    if (!AX_PRECISION_OF(&job.precision, g, x) || !ax_require_axes(x, "the input", 1, AX_MAX_DIMS) ||
        !ax_require_integers(targets, "the targets") || !ax_require_shape(targets, "the targets", ndim, x->shape) ||
        (g && !ax_require_shape(g, "the cotangent", ndim, x->shape)))
        return NULL;
    ax_dtype dtype = job.precision.computed;
    job.n = x->shape[ndim];
    /* A copy, as another thread could change the targets after they are checked. */
    AX_LOCAL ax_array *in = ax_dense(x, dtype), *classes = ax_copy(targets, AX_I64, true);
    AX_LOCAL ax_array *changes = g ? ax_dense(g, dtype) : NULL;
    AX_LOCAL ax_array *out =
        in && classes && (changes || !g) ? ax_new(g ? x->ndim : ndim, x->shape, dtype, x->device) : NULL;
    if (out && ax_has_work(classes)) {
        job.targets = (const int64_t *)ax_data(classes);
        bool can_ignore = ignored >= 0 || ax_is_signed(targets->dtype);
        for (int64_t i = 0; i < classes->size; i++)
            if ((uint64_t)job.targets[i] >= (uint64_t)job.n && !(can_ignore && job.targets[i] == ignored))
                return ax_null(AX_INDEX_ERROR, "target %" PRId64 " is out of bounds for %" PRId64 " classes",
                               job.targets[i], job.n);
        job.out = ax_data(out), job.x = ax_data(in), job.g = g ? ax_data(changes) : NULL;
        if (!(job.n ? run(&job, classes->size, g ? loss_backward_lines : loss_lines) : ax_fill(out, ax_real_scalar(0))))
            return NULL;
    }
    return ax_finish_as(ax_take(&out), job.precision.result);
}
