/* The entry points: the mirror of the op table. Each checks that its arrays share a device and calls its family. */
#include "arrayx.h"

#include "layers/operands.h"
#include "ops/ops.h"

static bool together(const ax_array *a, const ax_array *b) {
    if (!a || !b || a->device == b->device) return true;
    return ax_fail(AX_VALUE_ERROR, "the arrays are on different devices (numbers %d and %d)", a->device, b->device);
}

static bool all_with(const ax_array *x, const ax_arrays *list) {
    for (int64_t i = 0; i < list->count; i++)
        if (!together(x ? x : ax_at(list, 0), ax_at(list, i))) return false;
    return true;
}

/* All but the first may be NULL. */
static bool all_together(int count, const ax_array *const *arrays) {
    for (int i = 1; i < count; i++)
        if (!together(arrays[0], arrays[i])) return false;
    return true;
}

#define TOGETHER(...) all_together(AX_LIST(const ax_array *, __VA_ARGS__))

/* For a parameter whose type admits None although its row does not. */
#define GIVEN(parameter) ((parameter) || ax_fail(AX_TYPE_ERROR, #parameter " must not be None"))

static ax_results written(bool done) { return (ax_results){.count = done ? 0 : -1}; }

static ax_array *only(ax_results results) { return results.count < 0 ? NULL : results.items[0]; }

/* Elementwise */

static ax_array *elementwise(ax_op op, const ax_operand *a, const ax_operand *b, const ax_operand *c) {
    if (b && !together(a->array, b->array)) return NULL;
    if (c && !(together(a->array, c->array) && together(b->array, c->array))) return NULL;
    return ax_elementwise(op, (const ax_operand *[]){a, b, c});
}

#define ENTRY_1(name)                                                                                                  \
    ax_array *arrayx_##name(const ax_operand *a) { return elementwise(AX_OP_##name, a, NULL, NULL); }
#define ENTRY_2(name)                                                                                                  \
    ax_array *arrayx_##name(const ax_operand *a, const ax_operand *b) { return elementwise(AX_OP_##name, a, b, NULL); }
#define ENTRY_3(name)                                                                                                  \
    ax_array *arrayx_##name(const ax_operand *a, const ax_operand *b, const ax_operand *c) {                           \
        return elementwise(AX_OP_##name, a, b, c);                                                                     \
    }
#define ENTRY(name, inputs, ...) ENTRY_##inputs(name)
AX_EACH_ELEMENTWISE(ENTRY)

/* Creation */

static ax_dtype given_or(const ax_dtype *dtype, ax_kind kind) { return dtype ? *dtype : ax_default_dtype(kind); }

static ax_kind widest(ax_kind a, ax_kind b, ax_kind c) { return ax_max(a, ax_max(b, c)); }

ax_array *arrayx_empty(const ax_ints *shape, const ax_dtype *dtype, int device) {
    return GIVEN(shape) ? ax_new(shape->count, shape->items, given_or(dtype, AX_REAL), device) : NULL;
}

ax_array *arrayx_zeros(const ax_ints *shape, const ax_dtype *dtype, int device) {
    return GIVEN(shape) ? ax_new_zeros(shape->count, shape->items, given_or(dtype, AX_REAL), device) : NULL;
}

ax_array *arrayx_ones(const ax_ints *shape, const ax_dtype *dtype, int device) {
    return GIVEN(shape) ? ax_full(shape, ax_integer_scalar(1), given_or(dtype, AX_REAL), device) : NULL;
}

ax_array *arrayx_full(const ax_ints *shape, const ax_scalar *fill_value, const ax_dtype *dtype, int device) {
    if (!GIVEN(shape) || !GIVEN(fill_value)) return NULL;
    return ax_full(shape, *fill_value, dtype ? *dtype : ax_natural_dtype(fill_value), device);
}

ax_array *arrayx_philox(const ax_ints *shape, int64_t key, int64_t draw, const ax_dtype *dtype, int device) {
    return GIVEN(shape) ? ax_philox(shape, key, draw, given_or(dtype, AX_REAL), device) : NULL;
}

ax_array *arrayx_eye(int64_t n_rows, const int64_t *n_cols, int64_t k, const ax_dtype *dtype, int device) {
    return ax_eye(n_rows, n_cols ? *n_cols : n_rows, k, given_or(dtype, AX_REAL), device);
}

ax_array *arrayx_arange(const ax_scalar *start, const ax_scalar *stop, const ax_scalar *step, const ax_dtype *dtype,
                        int device) {
    if (!GIVEN(start) || !GIVEN(step)) return NULL;
    ax_scalar first = stop ? *start : ax_integer_scalar(0), end = stop ? *stop : *start;
    ax_kind kind = widest(first.kind, end.kind, ax_max(step->kind, AX_INTEGER));
    return ax_arange(first, end, *step, kind, given_or(dtype, kind), device);
}

ax_array *arrayx_linspace(const ax_scalar *start, const ax_scalar *stop, int64_t num, bool endpoint,
                          const ax_dtype *dtype, int device) {
    if (!GIVEN(start) || !GIVEN(stop)) return NULL;
    return ax_linspace(*start, *stop, num, endpoint, given_or(dtype, widest(start->kind, stop->kind, AX_REAL)), device);
}

/* Views */

ax_array *arrayx_subview(const ax_array *x, const ax_key *key) { return ax_subview(x, key); }
ax_array *arrayx_reshape(const ax_array *x, const ax_ints *shape, const bool *copy) {
    return GIVEN(shape) ? ax_reshape(x, shape, copy) : NULL;
}
ax_array *arrayx_permute_dims(const ax_array *x, const ax_ints *axes) {
    return GIVEN(axes) ? ax_permute(x, axes) : NULL;
}
ax_array *arrayx_matrix_transpose(const ax_array *x) { return ax_matrix_transpose(x); }
ax_array *arrayx_broadcast_to(const ax_array *x, const ax_ints *shape) {
    return GIVEN(shape) ? ax_broadcast_to(x, shape) : NULL;
}
ax_array *arrayx_expand_dims(const ax_array *x, const ax_ints *axis) {
    return GIVEN(axis) ? ax_expand_dims(x, axis) : NULL;
}
ax_array *arrayx_squeeze(const ax_array *x, const ax_ints *axis) { return ax_squeeze(x, axis); }
ax_array *arrayx_flip(const ax_array *x, const ax_ints *axis) { return ax_flip(x, axis); }
ax_array *arrayx_diagonal(const ax_array *x, int64_t offset) { return ax_diagonal(x, offset); }
ax_array *arrayx_real(const ax_array *x) { return ax_part(x, false); }
ax_array *arrayx_imag(const ax_array *x) { return ax_part(x, true); }
ax_array *arrayx_view_as_real(const ax_array *x) { return ax_view_as_real(x); }

ax_array *arrayx_strided(const ax_array *x, const ax_ints *shape, const ax_ints *strides, int64_t offset) {
    return GIVEN(shape) && GIVEN(strides) ? ax_strided(x, shape, strides, offset) : NULL;
}
ax_array *arrayx_bitcast(const ax_array *x, const ax_dtype *dtype) {
    return GIVEN(dtype) ? ax_bitcast(x, *dtype) : NULL;
}

/* Copies and writes */

ax_array *arrayx_cast(const ax_array *x, const ax_dtype *dtype, bool row_major) {
    return GIVEN(dtype) && ax_check_cast(x->dtype, *dtype) ? ax_copy(x, *dtype, row_major) : NULL;
}

ax_array *arrayx_transfer(const ax_array *x, int device) { return ax_transfer(x, device); }

ax_array *arrayx_concat(const ax_arrays *arrays, const int64_t *axis) {
    return all_with(NULL, arrays) ? ax_concat(arrays, axis) : NULL;
}

ax_array *arrayx_stack(const ax_arrays *arrays, int64_t axis) {
    return all_with(NULL, arrays) ? ax_stack(arrays, axis) : NULL;
}

ax_results arrayx_assign(const ax_array *x, const ax_operand *value) {
    return written(together(x, value->array) && ax_assign(x, value));
}

ax_results arrayx_update(const ax_array *x, const char *op, const ax_operand *value) {
    return written(together(x, value->array) && ax_update(x, op, value));
}

/* Indexing by arrays */

ax_array *arrayx_gather(const ax_array *x, const ax_arrays *indices, int64_t axis) {
    return all_with(x, indices) ? ax_gather(x, indices, axis) : NULL;
}

ax_results arrayx_place(const ax_array *x, const ax_arrays *indices, int64_t axis, const ax_operand *value) {
    return written(all_with(x, indices) && together(x, value->array) && ax_place(x, indices, axis, value, false));
}

ax_results arrayx_accumulate(const ax_array *x, const ax_arrays *indices, int64_t axis, const ax_operand *value) {
    return written(all_with(x, indices) && together(x, value->array) && ax_place(x, indices, axis, value, true));
}

ax_array *arrayx_compress(const ax_array *x, const ax_array *mask) {
    return together(x, mask) ? ax_compress(x, mask) : NULL;
}

ax_results arrayx_masked_fill(const ax_array *x, const ax_array *mask, const ax_operand *value) {
    return written(together(x, mask) && together(x, value->array) && ax_masked_fill(x, mask, value));
}

ax_array *arrayx_coordinates(const ax_array *x) { return ax_coordinates(x); }
ax_array *arrayx_repeat_indices(const ax_array *counts) { return ax_repeat_indices(counts); }

/* Reductions and scans */

ax_array *arrayx_sum(const ax_array *x, const ax_ints *axis, const ax_dtype *dtype, bool keepdims) {
    return ax_accumulate(AX_FOLD_SUM, x, axis, dtype, keepdims);
}

ax_array *arrayx_prod(const ax_array *x, const ax_ints *axis, const ax_dtype *dtype, bool keepdims) {
    return ax_accumulate(AX_FOLD_PROD, x, axis, dtype, keepdims);
}

ax_array *arrayx_mean(const ax_array *x, const ax_ints *axis, bool keepdims) { return ax_mean(x, axis, keepdims); }

ax_array *arrayx_var(const ax_array *x, const ax_ints *axis, double correction, bool keepdims) {
    return ax_variance(x, axis, correction, keepdims, false);
}

ax_array *arrayx_std(const ax_array *x, const ax_ints *axis, double correction, bool keepdims) {
    return ax_variance(x, axis, correction, keepdims, true);
}

ax_array *arrayx_euclidean_norm(const ax_array *x, const ax_ints *axis, bool keepdims) {
    return ax_euclidean_norm(x, axis, keepdims);
}

ax_array *arrayx_max(const ax_array *x, const ax_ints *axis, bool keepdims) {
    return ax_extreme(AX_FOLD_MAX, x, axis, keepdims);
}

ax_array *arrayx_min(const ax_array *x, const ax_ints *axis, bool keepdims) {
    return ax_extreme(AX_FOLD_MIN, x, axis, keepdims);
}

ax_array *arrayx_all(const ax_array *x, const ax_ints *axis, bool keepdims) {
    return ax_truth(AX_FOLD_MIN, x, axis, keepdims);
}

ax_array *arrayx_any(const ax_array *x, const ax_ints *axis, bool keepdims) {
    return ax_truth(AX_FOLD_MAX, x, axis, keepdims);
}

ax_array *arrayx_count_nonzero(const ax_array *x, const ax_ints *axis, bool keepdims) {
    return ax_truth(AX_FOLD_SUM, x, axis, keepdims);
}

ax_array *arrayx_argmax(const ax_array *x, const int64_t *axis, bool keepdims) {
    return ax_locate(AX_FOLD_ARGMAX, x, axis, keepdims);
}

ax_array *arrayx_argmin(const ax_array *x, const int64_t *axis, bool keepdims) {
    return ax_locate(AX_FOLD_ARGMIN, x, axis, keepdims);
}

ax_array *arrayx_cumulative_max(const ax_array *x, const int64_t *axis) {
    return ax_scan(AX_OP_maximum, x, axis, &x->dtype, false);
}

ax_array *arrayx_cumulative_min(const ax_array *x, const int64_t *axis) {
    return ax_scan(AX_OP_minimum, x, axis, &x->dtype, false);
}

ax_array *arrayx_cumulative_sum(const ax_array *x, const int64_t *axis, const ax_dtype *dtype, bool include_initial) {
    return ax_scan(AX_OP_add, x, axis, dtype, include_initial);
}

ax_array *arrayx_cumulative_prod(const ax_array *x, const int64_t *axis, const ax_dtype *dtype, bool include_initial) {
    return ax_scan(AX_OP_multiply, x, axis, dtype, include_initial);
}

/* Order */

ax_array *arrayx_sort(const ax_array *x, int64_t axis, bool descending, __attribute__((unused)) bool stable) {
    return ax_sort(x, axis, descending, false);
}

ax_array *arrayx_argsort(const ax_array *x, int64_t axis, bool descending, __attribute__((unused)) bool stable) {
    return ax_sort(x, axis, descending, true);
}

ax_array *arrayx_ranked(const ax_array *x, const ax_array *ranks) {
    return together(x, ranks) ? ax_ranked(x, ranks) : NULL;
}

ax_array *arrayx_bisect(const ax_array *ordered, const ax_array *values, bool right) {
    return together(ordered, values) ? ax_bisect(ordered, values, right) : NULL;
}

/* Linear algebra */

ax_array *arrayx_matmul(const ax_array *x1, const ax_array *x2) { return together(x1, x2) ? ax_matmul(x1, x2) : NULL; }
ax_array *arrayx_cholesky(const ax_array *x, bool upper) { return only(ax_cholesky(x, upper)); }
ax_array *arrayx_solve(const ax_array *x1, const ax_array *x2) { return together(x1, x2) ? ax_solve(x1, x2) : NULL; }
ax_array *arrayx_triangular_solve(const ax_array *x1, const ax_array *x2, bool lower, bool unit) {
    return together(x1, x2) ? ax_triangular_solve(x1, x2, lower, unit) : NULL;
}

ax_results arrayx_pivoted_lu(const ax_array *x) { return ax_pivoted_lu(x); }

ax_array *arrayx_row_order(const ax_array *pivots, int64_t rows) { return ax_row_order(pivots, rows); }

ax_array *arrayx_inv(const ax_array *x) { return ax_solve(x, NULL); }
ax_array *arrayx_det(const ax_array *x) { return only(ax_determinant(x, false)); }
ax_results arrayx_slogdet(const ax_array *x) { return ax_determinant(x, true); }
ax_results arrayx_qr(const ax_array *x, const char *mode) { return ax_qr(x, mode); }
ax_results arrayx_svd(const ax_array *x, bool full_matrices) { return ax_svd(x, true, full_matrices); }
ax_array *arrayx_svdvals(const ax_array *x) { return only(ax_svd(x, false, false)); }
ax_results arrayx_eigh(const ax_array *x) { return ax_eigh(x, true); }
ax_array *arrayx_eigvalsh(const ax_array *x) { return only(ax_eigh(x, false)); }
ax_results arrayx_eig(const ax_array *x) { return ax_eig(x, true); }
ax_array *arrayx_eigvals(const ax_array *x) { return only(ax_eig(x, false)); }

/* Fourier transforms */

ax_array *arrayx_fft_c2c(const ax_array *x, int64_t n, int64_t axis, bool inverse, double scale) {
    return ax_fourier(AX_COMPLEX_TO_COMPLEX, x, n, axis, inverse, scale);
}

ax_array *arrayx_fft_r2c(const ax_array *x, int64_t n, int64_t axis, bool inverse, double scale) {
    return ax_fourier(AX_REAL_TO_COMPLEX, x, n, axis, inverse, scale);
}

ax_array *arrayx_fft_c2r(const ax_array *x, int64_t n, int64_t axis, bool inverse, double scale) {
    return ax_fourier(AX_COMPLEX_TO_REAL, x, n, axis, inverse, scale);
}

/* Layers */

static const ax_operand zero = {.scalar.kind = AX_INTEGER};

static ax_array *convolve(const ax_array *x, const ax_array *weight, const ax_operand *bias, ax_windows windows,
                          int64_t groups, bool transposed) {
    const ax_ints *size = windows.size;
    return TOGETHER(x, weight, bias->array) && GIVEN(size) ? ax_convolve(x, weight, bias, windows, groups, transposed)
                                                           : NULL;
}

ax_array *arrayx_linear(const ax_array *x, const ax_array *weight, const ax_operand *bias) {
    return TOGETHER(x, weight, bias->array) ? ax_linear(x, weight, bias) : NULL;
}

ax_array *arrayx_embedding(const ax_array *weight, const ax_array *indices) {
    return together(weight, indices) ? ax_embedding(weight, indices) : NULL;
}

ax_array *arrayx_softmax(const ax_array *x, int64_t axis, bool log) { return ax_softmax(NULL, x, axis, log); }

ax_array *arrayx_softmax_backward(const ax_array *g, const ax_array *y, int64_t axis, bool log) {
    return together(g, y) ? ax_softmax(g, y, axis, log) : NULL;
}

ax_array *arrayx_cross_entropy(const ax_array *x, const ax_array *targets, int64_t ignored) {
    return together(x, targets) ? ax_cross_entropy(NULL, x, targets, ignored) : NULL;
}

ax_array *arrayx_cross_entropy_backward(const ax_array *g, const ax_array *x, const ax_array *targets,
                                        int64_t ignored) {
    return TOGETHER(g, x, targets) ? ax_cross_entropy(g, x, targets, ignored) : NULL;
}

ax_array *arrayx_layer_norm(const ax_array *x, const ax_operand *weight, const ax_operand *bias, double eps,
                            bool centred) {
    return TOGETHER(x, weight->array, bias->array) ? only(ax_layer_norm(NULL, x, weight, bias, eps, centred)) : NULL;
}

ax_results arrayx_layer_norm_backward(const ax_array *g, const ax_array *x, const ax_operand *weight, double eps,
                                      bool centred) {
    return TOGETHER(g, x, weight->array) ? ax_layer_norm(g, x, weight, &zero, eps, centred) : AX_FAILED;
}

ax_results arrayx_channel_norm(const ax_array *x, const ax_operand *weight, const ax_operand *bias, int64_t groups,
                               double eps) {
    return TOGETHER(x, weight->array, bias->array) ? ax_channel_norm(NULL, x, weight, bias, groups, eps) : AX_FAILED;
}

ax_results arrayx_channel_norm_backward(const ax_array *g, const ax_array *x, const ax_operand *weight, int64_t groups,
                                        double eps) {
    return TOGETHER(g, x, weight->array) ? ax_channel_norm(g, x, weight, &zero, groups, eps) : AX_FAILED;
}

ax_array *arrayx_attention(const ax_array *query, const ax_array *key, const ax_array *value, const ax_operand *mask,
                           double scale, bool causal) {
    return TOGETHER(query, key, value, mask->array) ? only(ax_attention(NULL, query, key, value, mask, scale, causal))
                                                    : NULL;
}

ax_results arrayx_attention_backward(const ax_array *g, const ax_array *query, const ax_array *key,
                                     const ax_array *value, const ax_operand *mask, double scale, bool causal) {
    return TOGETHER(g, query, key, value, mask->array) ? ax_attention(g, query, key, value, mask, scale, causal)
                                                       : AX_FAILED;
}

ax_array *arrayx_rnn(const ax_array *inputs, const ax_array *hidden, const ax_array *weight, bool rectified) {
    return TOGETHER(inputs, hidden, weight) ? only(ax_rnn(inputs, hidden, weight, rectified)) : NULL;
}

ax_results arrayx_rnn_backward(const ax_array *g, const ax_array *states, const ax_array *weight, bool rectified) {
    return TOGETHER(g, states, weight) ? ax_rnn_backward(g, states, weight, rectified) : AX_FAILED;
}

ax_results arrayx_lstm(const ax_array *inputs, const ax_array *hidden, const ax_array *cell, const ax_array *weight) {
    return TOGETHER(inputs, hidden, cell, weight) ? ax_lstm(inputs, hidden, cell, weight) : AX_FAILED;
}

ax_results arrayx_lstm_backward(const ax_array *g_hidden, const ax_array *g_cells, const ax_array *gates,
                                const ax_array *cells, const ax_array *cell, const ax_array *weight) {
    return TOGETHER(g_hidden, g_cells, gates, cells, cell, weight)
               ? ax_lstm_backward(g_hidden, g_cells, gates, cells, cell, weight)
               : AX_FAILED;
}

ax_results arrayx_gru(const ax_array *inputs, const ax_array *hidden, const ax_array *weight, const ax_operand *bias) {
    return TOGETHER(inputs, hidden, weight, bias->array) ? ax_gru(inputs, hidden, weight, bias) : AX_FAILED;
}

ax_results arrayx_gru_backward(const ax_array *g, const ax_array *gates, const ax_array *before,
                               const ax_array *weight) {
    return TOGETHER(g, gates, before, weight) ? ax_gru_backward(g, gates, before, weight) : AX_FAILED;
}

ax_array *arrayx_convolve(const ax_array *x, const ax_array *weight, const ax_operand *bias, const ax_ints *size,
                          const ax_ints *stride, const ax_ints *padding, const ax_ints *dilation, int64_t groups) {
    return convolve(x, weight, bias, (ax_windows){size, NULL, stride, padding, dilation}, groups, false);
}

ax_array *arrayx_convolve_transposed(const ax_array *x, const ax_array *weight, const ax_operand *bias,
                                     const ax_ints *size, const ax_ints *stride, const ax_ints *padding,
                                     const ax_ints *dilation, int64_t groups) {
    return convolve(x, weight, bias, (ax_windows){size, NULL, stride, padding, dilation}, groups, true);
}

ax_array *arrayx_convolve_weights(const ax_array *x, const ax_array *g, const ax_ints *window, const ax_ints *stride,
                                  const ax_ints *padding, const ax_ints *dilation, int64_t groups) {
    return together(x, g) && GIVEN(window)
               ? ax_convolve_weights(x, g, (ax_windows){NULL, window, stride, padding, dilation}, groups)
               : NULL;
}

ax_results arrayx_max_pool(const ax_array *x, const ax_ints *size, const ax_ints *window, const ax_ints *stride,
                           const ax_ints *padding, const ax_ints *dilation) {
    return GIVEN(size) ? ax_pool(AX_MAX_POOL, x, (ax_windows){size, window, stride, padding, dilation}) : AX_FAILED;
}

ax_array *arrayx_unpool(const ax_array *x, const ax_array *places, const ax_ints *size) {
    return together(x, places) && GIVEN(size) ? ax_unpool(x, places, size) : NULL;
}

ax_array *arrayx_sum_pool(const ax_array *x, const ax_ints *size, const ax_ints *window, const ax_ints *stride,
                          const ax_ints *padding) {
    return GIVEN(size) ? only(ax_pool(AX_SUM_POOL, x, (ax_windows){size, window, stride, padding, NULL})) : NULL;
}

ax_array *arrayx_sum_unpool(const ax_array *x, const ax_ints *size, const ax_ints *window, const ax_ints *stride,
                            const ax_ints *padding) {
    return GIVEN(size) ? only(ax_pool(AX_SUM_UNPOOL, x, (ax_windows){size, window, stride, padding, NULL})) : NULL;
}

ax_results arrayx_adam_step(const ax_array *param, const ax_array *exp_avg, const ax_array *exp_avg_sq,
                            const ax_operand *peak, const ax_array *grad, double beta1, double beta2, double step_size,
                            double root_correction, double eps, double l2, double shrink, bool maximize) {
    return written(TOGETHER(param, exp_avg, exp_avg_sq, peak->array, grad) &&
                   ax_adam_step((const ax_array *[]){param, exp_avg, exp_avg_sq, peak->array, grad},
                                &(ax_adam){beta1, beta2, step_size, root_correction, eps, l2, shrink, maximize}));
}

/* Values */

ax_scalar arrayx_item(const ax_array *x) {
    if (x->size != 1)
        ax_set_error(AX_VALUE_ERROR, "an array of shape %s is not a single value; index or reduce it first",
                     AX_SHAPE(x));
    return x->size == 1 && ax_require_data(x) ? ax_load_scalar(ax_data(x), x->dtype) : (ax_scalar){.failed = true};
}

ax_scalar arrayx_is_contiguous(const ax_array *x) {
    return (ax_scalar){.kind = AX_BOOLEAN, .bits = ax_is_row_major(x)};
}
