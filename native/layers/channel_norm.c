/* Batch, instance and group normalisation.
 *
 * The input is a matrix with a column for each channel. Its rows are cut into samples, of which batch normalisation has
 * just one, and those into slabs. Each slab is summed while it is in the cache, the sums are combined in double
 * precision, and a second pass applies the result. The backward pass does the same, so it needs no saved statistics.
 * A group whose sums cannot be trusted is then done again, scaled. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "dense/matrix.h"
#include "kernels/scaled_norm.h"
#include "layers/operands.h"

enum { SLAB_BYTES = 128 << 10, FEWEST_ROWS = 64, MOST_ROWS = 256 };

typedef struct {
    ax_precision precision;
    int64_t channels, groups, rows, slab, slabs; /* the last three count within one sample */
    double eps;
    const char *x, *g, *weight, *bias;
    char *out, *sums, *terms;
    bool *is_unsound;     /* for each group of each sample */
    char *first, *second; /* the mean and variance of each group, or each sample's share of the two gradients */
} job;

static double get(const job *j, const char *vector, int64_t index) {
    return ax_read_real(j->precision.computed, vector + index * j->precision.size);
}

static void set(const job *j, char *vector, int64_t index, double value) {
    ax_write_real(j->precision.computed, vector + index * j->precision.size, value);
}

static int64_t rows_in(const job *j, int64_t slab) { return ax_min(j->slab, j->rows - slab * j->slab); }

static int64_t start_of(const job *j, int64_t item) {
    return (item / j->slabs * j->rows + item % j->slabs * j->slab) * j->channels * j->precision.size;
}

static bool sum_slabs(void *context, int64_t begin, int64_t end) {
    const job *j = context;
    for (; begin < end; begin++)
        j->precision.kernels->sum_channels(rows_in(j, begin % j->slabs), j->channels,
                                           j->sums + begin * AX_CHANNEL_SUMS * j->channels * j->precision.size,
                                           j->x + start_of(j, begin), j->g ? j->g + start_of(j, begin) : NULL);
    return true;
}

static bool scale_slabs(void *context, int64_t begin, int64_t end) {
    const job *j = context;
    for (; begin < end; begin++) {
        int64_t at = start_of(j, begin);
        const char *terms = j->terms + begin / j->slabs * AX_CHANNEL_TERMS * j->channels * j->precision.size;
        j->precision.kernels->scale_channels(rows_in(j, begin % j->slabs), j->channels, j->out + at, j->x + at,
                                             j->g ? j->g + at : NULL, terms);
    }
    return true;
}

/* Adds one channel's sums to `totals`, as if each had been taken around `centre`. */
static void gather(const job *j, int64_t sample, int64_t channel, double centre, double *totals) {
    for (int64_t slab = 0, n = j->channels; slab < j->slabs; slab++) {
        int64_t at = (sample * j->slabs + slab) * AX_CHANNEL_SUMS * n + channel;
        double move = get(j, j->sums, at + AX_SHIFT * n) - centre, moved = rows_in(j, slab) * move;
        double d = get(j, j->sums, at + AX_SUM_D * n), g = get(j, j->sums, at + AX_SUM_G * n);
        totals[AX_SUM_D] += d + moved;
        totals[AX_SUM_DD] += get(j, j->sums, at + AX_SUM_DD * n) + move * (2 * d + moved);
        totals[AX_SUM_G] += g;
        totals[AX_SUM_GD] += get(j, j->sums, at + AX_SUM_GD * n) + move * g;
    }
}

static void combine(const job *j, int64_t sample, int64_t group) {
    int64_t n = j->channels, width = n / j->groups, from = group * width, to = from + width;
    double count = (double)width * j->rows, first[AX_CHANNEL_SUMS] = {0};
    double origin = get(j, j->sums, sample * j->slabs * AX_CHANNEL_SUMS * n + from);
    for (int64_t c = from; c < to; c++) gather(j, sample, c, origin, first);
    double mean = origin + first[AX_SUM_D] / count, variance = 0, level = 0, tilt = 0;
    for (int64_t c = from; c < to; c++) {
        double totals[AX_CHANNEL_SUMS] = {0}, weight = get(j, j->weight, c);
        gather(j, sample, c, mean, totals);
        variance += totals[AX_SUM_DD], level += weight * totals[AX_SUM_G], tilt += weight * totals[AX_SUM_GD];
        if (j->g)
            set(j, j->first, sample * n + c, totals[AX_SUM_GD]), set(j, j->second, sample * n + c, totals[AX_SUM_G]);
    }
    variance = variance < 0 ? 0 : variance / count;
    double scale = 1 / sqrt(variance + j->eps), centre = j->precision.computed == AX_F32 ? (float)mean : mean;
    double rounding = mean * (j->precision.computed == AX_F32 ? FLT_EPSILON : DBL_EPSILON);
    j->is_unsound[sample * j->groups + group] = !ax_is_moderate(j->precision.computed, variance + j->eps) ||
                                                fabs(rounding) * scale > 1 || !isfinite(level + tilt);
    if (!j->g)
        set(j, j->first, sample * j->groups + group, mean), set(j, j->second, sample * j->groups + group, variance);
    for (int64_t c = from; c < to; c++) {
        double gain = get(j, j->weight, c) * scale, slope = j->g ? -scale * scale * scale * tilt / count : gain;
        double offset = j->g ? -scale * level / count : get(j, j->bias, c);
        int64_t at = sample * AX_CHANNEL_TERMS * n + c;
        set(j, j->terms, at + AX_CENTRE * n, centre), set(j, j->terms, at + AX_SLOPE * n, slope);
        set(j, j->terms, at + AX_OFFSET * n, offset + (centre - mean) * slope),
            set(j, j->terms, at + AX_GAIN * n, gain);
        if (j->g) set(j, j->first, sample * n + c, get(j, j->first, sample * n + c) * scale);
    }
}

static bool combine_groups(void *context, int64_t begin, int64_t end) {
    const job *j = context;
    for (; begin < end; begin++) combine(j, begin / j->groups, begin % j->groups);
    return true;
}

static void redo(const job *j, int64_t item) {
    int64_t width = j->channels / j->groups, size = j->precision.size, column = item % j->groups * width * size;
    int64_t at = start_of(j, item / j->groups * j->slabs) + column, shares = item * width * size;
    ax_norm_group group = {
        j->precision.computed,        j->rows,          width,         j->channels, j->out + at, j->x + at,
        .weight = j->weight + column, j->bias + column, .eps = j->eps, true};
    if (j->g) group.g = j->g + at, group.weight_sum = j->first + shares, group.bias_sum = j->second + shares;
    if (ax_normalize_scaled(&group) && !j->g)
        set(j, j->first, item, group.mean), set(j, j->second, item, group.variance);
}

static bool redo_groups(void *context, int64_t begin, int64_t end) {
    const job *j = context;
    for (; begin < end; begin++)
        if (j->is_unsound[begin]) redo(j, begin);
    return true;
}

static bool normalize(job *j, int64_t samples) {
    int64_t pitch = j->channels * j->precision.size;
    j->slab = ax_min(j->rows, ax_max(FEWEST_ROWS, ax_min(SLAB_BYTES / pitch, MOST_ROWS)));
    j->slabs = ax_ceil_div(j->rows, j->slab);
    AX_SCRATCH char *sums = j->sums = ax_alloc(samples * j->slabs * AX_CHANNEL_SUMS * pitch);
    AX_SCRATCH char *terms = j->terms = ax_alloc(samples * AX_CHANNEL_TERMS * pitch);
    AX_SCRATCH bool *is_unsound = j->is_unsound = ax_alloc(samples * j->groups);
    double cost = 3.0 * j->slab * (pitch + AX_COST_SCALAR);
    return sums && terms && is_unsound && ax_parallel_interruptibly(samples * j->slabs, cost, sum_slabs, j) &&
           ax_parallel_interruptibly(samples * j->groups,
                                     6.0 * AX_COST_SCALAR * (j->slabs + 1) * (j->channels / j->groups), combine_groups,
                                     j) &&
           ax_parallel_interruptibly(samples * j->slabs, cost, scale_slabs, j) &&
           (!memchr(is_unsound, true, samples * j->groups) ||
            ax_parallel_interruptibly(samples * j->groups, 6.0 * AX_COST_SCALAR * j->rows * (j->channels / j->groups),
                                      redo_groups, j));
}

ax_results ax_channel_norm(const ax_array *g, const ax_array *x, const ax_operand *weight, const ax_operand *bias,
                           int64_t groups, double eps) {
    job j = {.eps = eps};
    if (!AX_PRECISION_OF(&j.precision, g, x, weight->array, bias->array) ||
        !ax_require_axes(x, "the input", 2, AX_MAX_DIMS) ||
        (g && !ax_require_shape(g, "the cotangent", x->ndim, x->shape)))
        return AX_FAILED;
    j.channels = x->shape[1], j.groups = groups ? groups : j.channels;
    if (groups < 0 || (groups && j.channels % groups)) {
        ax_set_error(AX_VALUE_ERROR, "the %" PRId64 " channels of shape %s do not make %" PRId64 " equal groups",
                     j.channels, AX_SHAPE(x), groups);
        return AX_FAILED;
    }
    ax_dtype dtype = j.precision.computed;
    int64_t samples = groups ? x->shape[0] : 1, shape[] = {samples, g ? j.channels : j.groups};
    int skipped = !groups && !g;
    AX_LOCAL ax_array *weights = ax_vector_of(weight, "the weight", j.channels, dtype, x->device);
    AX_LOCAL ax_array *biases = weights ? ax_vector_of(bias, "the bias", j.channels, dtype, x->device) : NULL;
    AX_LOCAL ax_array *in = biases ? ax_dense_along(x, 1, dtype) : NULL;
    AX_LOCAL ax_array *changes = in && g ? ax_dense_along(g, 1, dtype) : NULL;
    AX_LOCAL ax_array *out = in && (changes || !g) ? ax_new_along(x->ndim, x->shape, 1, dtype, x->device) : NULL;
    AX_LOCAL ax_array *first = out ? ax_new(2 - skipped, shape + skipped, dtype, x->device) : NULL;
    AX_LOCAL ax_array *second = first ? ax_new(2 - skipped, shape + skipped, dtype, x->device) : NULL;
    if (!second) return AX_FAILED;
    if (ax_has_work(out)) {
        j.rows = x->size / j.channels / samples;
        j.x = ax_data(in), j.g = g ? ax_data(changes) : NULL, j.weight = ax_data(weights), j.bias = ax_data(biases);
        j.out = ax_data(out), j.first = ax_data(first), j.second = ax_data(second);
        if (!normalize(&j, samples)) return AX_FAILED;
    } else {
        ax_fill(first, ax_real_scalar(g ? 0 : NAN)), ax_fill(second, ax_real_scalar(g ? 0 : NAN));
    }
    if (!g) return AX_HAND_OVER(j.precision.result, 3, &out, &first, &second);
    AX_LOCAL ax_array *to_weight = ax_sum_slabs(first), *to_bias = ax_sum_slabs(second);
    return AX_HAND_OVER(j.precision.result, 3, &out, &to_weight, &to_bias);
}
