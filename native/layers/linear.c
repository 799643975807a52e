/* The dense layer, with weights of any format, and its counterpart for one-hot input. */
#include "dense/weighing.h"
#include "layers/operands.h"
#include "runtime/kept.h"

enum { LEAST_WEIGHTS = 1 << 13, FEWEST_ROWS = 24, MOST_FLOAT_TOKENS = 256 };

static bool require_features(const ax_array *x, const ax_array *weight, int64_t features) {
    return x->shape[x->ndim - 1] == features ||
           ax_fail(AX_VALUE_ERROR,
                   "an input of shape %s does not end in the %" PRId64 " features of a weight of shape %s", AX_SHAPE(x),
                   features, AX_SHAPE(weight));
}

static ax_array *new_result(const ax_array *x, int64_t features, ax_dtype dtype) {
    ax_window window;
    ax_array *shape = ax_open_window(&window, x);
    shape->shape[x->ndim - 1] = features;
    return ax_new(x->ndim, shape->shape, dtype, x->device);
}

static ax_plane rows_of(const ax_array *dense) {
    const int64_t size = ax_itemsize(dense->dtype);
    return (ax_plane){ax_data(dense), dense->shape[dense->ndim - 1] * size, size};
}

static bool has_dense_rows(const ax_array *weight) {
    return (weight->strides[1] == ax_itemsize(weight->dtype) || weight->shape[1] == 1) && ax_is_aligned(weight);
}

static ax_array *copy_of_rows(const void *weight) {
    const ax_array *x = weight;
    ax_array *copy = ax_copy(x, x->dtype, true);
    if (copy) copy->ndim = 1, copy->size = copy->shape[0] = x->size * ax_itemsize(x->dtype), copy->dtype = AX_U8;
    return copy;
}

static ax_array *sums_of_rows(const void *product) {
    const ax_weighing *p = product;
    ax_array *sums = ax_new(1, (int64_t[]){p->n * sizeof(int32_t)}, AX_U8, 0);
    if (sums) ax_sum_weights(p, 0, p->n, (int32_t *)ax_data(sums));
    return sums;
}

/* Fills in the weights and the sizes, and runs the product. A sum of no terms is that of one zero. */
static bool weigh(ax_weighing p, const ax_array *out, const ax_array *weight, bool keeps) {
    static const float zero;
    p.n = weight->shape[0], p.m = out->size / p.n;
    if (!p.k)
        return ax_weigh(&(ax_weighing){
            p.m, p.n, 1, {(char *)&zero, 0, 1}, AX_U8, {(char *)&zero, 0, 1}, AX_AS_I8, .finish = p.finish});
    AX_LOCAL ax_array *copy = NULL;
    p.weights = (ax_plane){ax_data(weight), weight->strides[0], weight->strides[1]};
    if (!has_dense_rows(weight)) {
        if (!(copy = keeps ? ax_kept(weight, AX_KEPT_ROWS, 0, copy_of_rows, weight) : copy_of_rows(weight)))
            return false;
        p.weights = (ax_plane){ax_data(copy), copy->size / p.n, ax_itemsize(weight->dtype)};
    }
    AX_LOCAL ax_array *sums = NULL;
    if (keeps && p.x_dtype <= AX_U8 && p.m > AX_FEW_TOKENS && ax_can_keep(weight)) {
        if (!(sums = ax_kept(weight, AX_KEPT_ROW_SUMS, p.format, sums_of_rows, &p))) return false;
        p.weight_sums = (const int32_t *)ax_data(sums);
    }
    return ax_weigh(&p);
}

typedef struct {
    ax_plane x, bytes;
    float *scales;
} rounding;

static bool round_tokens(void *context, int64_t begin, int64_t end) {
    const rounding *r = context;
    for (; begin < end; begin++)
        r->scales[begin] = ax_kernels.weights.to_bytes(r->bytes.row, (uint8_t *)r->bytes.data + begin * r->bytes.row,
                                                       (const float *)(r->x.data + begin * r->x.row));
    return true;
}

static bool weigh_floats(const ax_array *out, const ax_array *x, const ax_array *weight, ax_format format,
                         const ax_finish *finish, bool keeps) {
    AX_LOCAL ax_array *tokens = ax_dense(x, ax_is_half(x->dtype) && format != AX_AS_INT8 ? x->dtype : AX_F32);
    if (!tokens) return false;
    const int64_t m = out->size / weight->shape[0], k = x->shape[x->ndim - 1];
    ax_weighing p = {.k = k, rows_of(tokens), tokens->dtype, .format = format, .finish = finish};
    if (format != AX_AS_INT8) return weigh(p, out, weight, keeps);
    AX_SCRATCH float *scales = ax_alloc(m * (sizeof(float) + k));
    if (!scales) return false;
    rounding r = {p.x, {(char *)(scales + m), k, 1}, scales};
    p.x = r.bytes, p.x_dtype = AX_U8, p.x_zero = 128, p.x_scales = scales;
    return ax_parallel_interruptibly(m, 16.0 * k + 100, round_tokens, &r) && weigh(p, out, weight, keeps);
}

typedef struct {
    const ax_finish *finish;
    int64_t cols;
} finishing;

static bool finish_rows(void *context, int64_t begin, int64_t end) {
    const finishing *f = context;
    for (int64_t step = 1 + AX_TILE_BYTES / f->finish->out.row; begin < end; begin += step)
        ax_finish_tile(f->finish, begin, 0, ax_min(step, end - begin), f->cols,
                       ax_plane_from(f->finish->out, begin, 0));
    return true;
}

/* By the general product, which packs the weights a block at a time, or has kernels for few tokens. */
static ax_array *by_matmul(const ax_array *x, const ax_array *weight, const ax_array *offsets, ax_dtype dtype,
                           const ax_sequel *sequel) {
    AX_LOCAL ax_array *rows = ax_converted(x, ax_computed_as(dtype)), *columns = ax_matrix_transpose(weight);
    AX_LOCAL ax_array *out = rows && columns ? ax_matmul(rows, columns) : NULL;
    if (!out || (offsets && dtype != AX_F32 && !ax_update(out, "add", &(ax_operand){.array = offsets}))) return NULL;
    AX_FINISH(finish);
    if (!(out = ax_finish_as(ax_take(&out), dtype)) ||
        !ax_plan_finish(&finish, out, out->ndim - 1, dtype == AX_F32 ? offsets : NULL, sequel))
        return NULL;
    const int64_t n = weight->shape[0];
    if (finish.count && ax_has_work(out) &&
        !ax_parallel_interruptibly(out->size / n, (8.0 * n + 32) * finish.count, finish_rows, &(finishing){&finish, n}))
        return NULL;
    return ax_take(&out);
}

/* Whether to read float weights by rows. With many tokens, packing the weights costs as little. */
static bool suits_rows(const ax_array *x, const ax_array *weight, ax_dtype dtype, const ax_sequel *sequel) {
    if (!ax_has_work(weight) || weight->size < LEAST_WEIGHTS || ax_computed_as(dtype) != AX_F32 ||
        ax_computed_as(weight->dtype) != AX_F32)
        return false;
    const int64_t m = x->size / weight->shape[1];
    if (weight->shape[0] < FEWEST_ROWS ||
        (weight->dtype == AX_F32 && ax_sums_in_slabs(m, weight->shape[0], weight->shape[1])))
        return false;
    if (!has_dense_rows(weight))
        return sequel && dtype == AX_F32 && weight->dtype == AX_F32 && m > AX_FEW_TOKENS && m <= MOST_FLOAT_TOKENS &&
               ax_recurs(weight, AX_KEPT_ROWS);
    return ax_is_half(weight->dtype) || (m > AX_FEW_TOKENS && (m <= MOST_FLOAT_TOKENS || (sequel && *sequel->names)));
}

ax_array *ax_linear(const ax_array *x, const ax_array *weight, const ax_operand *bias, const char *format_name,
                    const ax_sequel *sequel) {
    if (!ax_require_axes(x, "the input", 1, AX_MAX_DIMS) || !ax_require_axes(weight, "the weight", 2, 2)) return NULL;
    const bool is_quantized = format_name && (*format_name || !sequel);
    ax_format format = ax_plain_format(weight->dtype);
    int64_t features = weight->shape[1];
    if ((is_quantized && !ax_read_format(weight, format_name, &format, &features)) ||
        !require_features(x, weight, features))
        return NULL;
    ax_dtype dtype = ax_promote(ax_promote(x->dtype, weight->dtype), bias->array ? bias->array->dtype : AX_BOOL);
    dtype = ax_floating_or_default(is_quantized ? x->dtype : dtype);
    if (is_quantized && (ax_computed_as(x->dtype) != AX_F32 || (bias->array && ax_is_complex(bias->array->dtype))))
        return ax_null(AX_TYPE_ERROR,
                       "a quantized weight takes an input of float32 or of half precision, and a real "
                       "bias; the input is %s",
                       ax_dtype_name(x->dtype));
    AX_LOCAL ax_array *offsets = NULL;
    const bool has_bias = bias->array || bias->scalar.real != 0 || bias->scalar.imag != 0;
    if (has_bias && !(offsets = ax_vector_of(bias, "the bias", weight->shape[0], ax_computed_as(dtype), x->device)))
        return NULL;
    if (!is_quantized && !suits_rows(x, weight, dtype, sequel)) return by_matmul(x, weight, offsets, dtype, sequel);
    AX_LOCAL ax_array *out = new_result(x, weight->shape[0], dtype);
    AX_FINISH(finish);
    if (!out || !ax_plan_finish(&finish, out, x->ndim - 1, offsets, sequel)) return NULL;
    return !ax_has_work(out) || weigh_floats(out, x, weight, format, &finish, sequel) ? ax_take(&out) : NULL;
}

/* One number, or with a `length` a vector, as int32 that wrap as the dtype does. */
static ax_array *zeros_for(const ax_array *bytes, const ax_operand *zero, const char *name, int64_t length) {
    if (!zero->array) {
        AX_LOCAL ax_array *one = ax_full(&(ax_ints){1, {length}}, zero->scalar, bytes->dtype, bytes->device);
        return one ? ax_copy(one, AX_I32, true) : NULL;
    }
    if (zero->array->dtype != bytes->dtype)
        return ax_null(AX_TYPE_ERROR, "%s must be %s", name, ax_dtype_name(bytes->dtype));
    if (zero->array->ndim && !ax_require_shape(zero->array, name, 1, &length)) return NULL;
    AX_LOCAL ax_array *spread = ax_broadcast_to(zero->array, &(ax_ints){1, {length}});
    return spread ? ax_copy(spread, AX_I32, true) : NULL;
}

ax_array *ax_integer_linear(const ax_array *x, const ax_array *weight, const ax_operand *x_zero,
                            const ax_operand *weight_zero, const ax_sequel *sequel) {
    if (!ax_require_axes(x, "the input", 1, AX_MAX_DIMS) || !ax_require_axes(weight, "the weight", 2, 2) ||
        !require_features(x, weight, weight->shape[1]))
        return NULL;
    if ((x->dtype != AX_I8 && x->dtype != AX_U8) || (weight->dtype != AX_I8 && weight->dtype != AX_U8))
        return ax_null(AX_TYPE_ERROR, "needs int8 or uint8, not %s and %s", ax_dtype_name(x->dtype),
                       ax_dtype_name(weight->dtype));
    AX_LOCAL ax_array *own = zeros_for(x, x_zero, "the input's zero", 1);
    AX_LOCAL ax_array *zeros = own ? zeros_for(weight, weight_zero, "the weight's zero", weight->shape[0]) : NULL;
    AX_LOCAL ax_array *out = zeros ? new_result(x, weight->shape[0], sequel ? AX_F32 : AX_I32) : NULL;
    AX_FINISH(finish);
    if (!out || !ax_plan_finish(&finish, out, x->ndim - 1, NULL, sequel)) return NULL;
    if (!ax_has_work(out)) return ax_take(&out);
    AX_LOCAL ax_array *tokens = ax_dense(x, x->dtype);
    if (!tokens) return NULL;
    const ax_weighing p = {.k = weight->shape[1],
                           rows_of(tokens),
                           x->dtype,
                           .format = ax_plain_format(weight->dtype),
                           *(int32_t *)ax_data(own),
                           (int32_t *)ax_data(zeros),
                           .finish = &finish};
    return weigh(p, out, weight, sequel) ? ax_take(&out) : NULL;
}

static const ax_array *the_only(const void *array, __attribute__((unused)) int64_t index) { return array; }

ax_array *ax_embedding(const ax_array *weight, const ax_array *indices) {
    if (!ax_require_axes(weight, "the weight", 2, 2) || !ax_require_integers(indices, "the indices")) return NULL;
    if (ax_has_work(indices) && ax_is_signed(indices->dtype)) {
        AX_LOCAL ax_array *least = ax_extreme(AX_FOLD_MIN, indices, NULL, false);
        if (!least) return NULL;
        ax_scalar index = ax_load_scalar(ax_data(least), least->dtype);
        if (index.negative) return ax_null(AX_INDEX_ERROR, AX_OUT_OF_BOUNDS, (int64_t)index.bits, 0, weight->shape[0]);
    }
    return ax_gather(weight, &(ax_arrays){1, indices, the_only}, 0);
}
