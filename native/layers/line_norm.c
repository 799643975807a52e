/* Layer and RMS normalisation, along the last axis. */
#include "layers/operands.h"

/* The gradients of the weight and the bias are summed in slabs of lines, whose size depends on the shape alone. */
enum { LEAST_SLAB = 32, MOST_SLABS = 512, COST_PER_BYTE = 6, COST_PER_LINE = 300 };

typedef struct {
    ax_precision precision;
    ax_line_norm whole;
    int64_t slab;
} job;

static bool normalize_slabs(void *context, int64_t begin, int64_t end) {
    const job *j = context;
    int64_t pitch = j->whole.n * j->precision.size;
    for (; begin < end; begin++) {
        ax_line_norm part = j->whole;
        int64_t at = begin * j->slab * pitch;
        part.rows = ax_min(j->slab, part.rows - begin * j->slab), part.out += at, part.x += at;
        if (part.g) part.g += at, part.weight_sum += begin * pitch, part.bias_sum += begin * pitch;
        (part.g ? j->precision.kernels->normalize_backward : j->precision.kernels->normalize)(&part);
    }
    return true;
}

ax_results ax_layer_norm(const ax_array *g, const ax_array *x, const ax_operand *weight, const ax_operand *bias,
                         double eps, bool centred) {
    job j;
    if (!AX_PRECISION_OF(&j.precision, g, x, weight->array, bias->array) ||
        !ax_require_axes(x, "the input", 1, AX_MAX_DIMS) ||
        (g && !ax_require_shape(g, "the cotangent", x->ndim, x->shape)))
        return AX_FAILED;
    ax_dtype dtype = j.precision.computed;
    int64_t n = x->shape[x->ndim - 1], rows = n ? x->size / n : 0;
    AX_LOCAL ax_array *weights = ax_vector_of(weight, "the weight", n, dtype, x->device);
    AX_LOCAL ax_array *biases = weights ? ax_vector_of(bias, "the bias", n, dtype, x->device) : NULL;
    AX_LOCAL ax_array *in = biases ? ax_dense(x, dtype) : NULL;
    AX_LOCAL ax_array *out = in ? ax_new(x->ndim, x->shape, dtype, x->device) : NULL;
    AX_LOCAL ax_array *changes = NULL, *weight_sums = NULL, *bias_sums = NULL;
    j.slab = g ? ax_max(LEAST_SLAB, ax_ceil_div(rows, MOST_SLABS)) : 1 + 1024 / (n + 1);
    int64_t slabs[] = {ax_ceil_div(rows, j.slab), n};
    if (!out || (g && !((changes = ax_dense(g, dtype)) && (weight_sums = ax_new_zeros(2, slabs, dtype, x->device)) &&
                        (bias_sums = ax_new_zeros(2, slabs, dtype, x->device)))))
        return AX_FAILED;
    if (ax_has_work(out)) {
        j.whole = (ax_line_norm){
            rows, n, ax_data(out), ax_data(in), .weight = ax_data(weights), ax_data(biases), .eps = eps, centred};
        if (g)
            j.whole.g = ax_data(changes), j.whole.weight_sum = ax_data(weight_sums),
            j.whole.bias_sum = ax_data(bias_sums);
        double cost = j.slab * (COST_PER_LINE + (double)COST_PER_BYTE * j.precision.size * n) * (g ? 2 : 1);
        if (!ax_parallel_interruptibly(slabs[0], cost, normalize_slabs, &j)) return AX_FAILED;
    }
    if (!g) return AX_HAND_OVER(j.precision.result, 1, &out);
    AX_LOCAL ax_array *to_weight = ax_sum_slabs(weight_sums), *to_bias = ax_sum_slabs(bias_sums);
    return AX_HAND_OVER(j.precision.result, 3, &out, &to_weight, &to_bias);
}
