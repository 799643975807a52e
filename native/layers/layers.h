/* The layers of neural networks. These follow the rules of ops/ops.h, and the op table documents their arguments. */
#pragma once

#include "dense/finishing.h"

/* A finish and its operands, as the op table describes them. */
typedef struct {
    const char *names;
    const ax_arrays *operands;
} ax_sequel;

/* sequels.c. Checks the bias, a dense vector of float32 or NULL, and the sequel, which may be NULL. `out` is new, with
 * the channels along `axis` innermost in memory and the other axes in row-major order. */
bool ax_plan_finish(ax_finish *finish, const ax_array *out, int axis, const ax_array *bias, const ax_sequel *sequel);

/* linear.c. The format and the sequel may be NULL. With a sequel, a packed weight is kept. */
ax_array *ax_linear(const ax_array *x, const ax_array *weight, const ax_operand *bias, const char *format,
                    const ax_sequel *sequel);
ax_array *ax_integer_linear(const ax_array *x, const ax_array *weight, const ax_operand *x_zero,
                            const ax_operand *weight_zero, const ax_sequel *sequel);
ax_array *ax_embedding(const ax_array *weight, const ax_array *indices);

/* quantized.c. The first finds a format, and the elements in each row of a weight. */
bool ax_read_format(const ax_array *weight, const char *name, ax_format *format, int64_t *features);
ax_array *ax_dequantize(const ax_array *weight, const char *format);

/* softmax.c. With `g`, these give the backward pass, for which the first takes the forward result as `x`. */
ax_array *ax_softmax(const ax_array *g, const ax_array *x, int64_t axis, bool log);
ax_array *ax_cross_entropy(const ax_array *g, const ax_array *x, const ax_array *targets, int64_t ignored);

/* line_norm.c, channel_norm.c. With `g`, these give the backward pass. */
ax_results ax_layer_norm(const ax_array *g, const ax_array *x, const ax_operand *weight, const ax_operand *bias,
                         double eps, bool centred);
ax_results ax_channel_norm(const ax_array *g, const ax_array *x, const ax_operand *weight, const ax_operand *bias,
                           int64_t groups, double eps);

/* attention.c. With `g`, this gives the backward pass. */
ax_results ax_attention(const ax_array *g, const ax_array *query, const ax_array *key, const ax_array *value,
                        const ax_operand *mask, double scale, bool causal);

/* Where windows fall. Each list has one item for each spatial axis. */
typedef struct {
    const ax_ints *size, *window, *stride, *padding, *dilation;
} ax_windows;

/* convolution.c, convolution_weights.c */
ax_array *ax_convolve(const ax_array *x, const ax_array *weight, const ax_operand *bias, ax_windows windows,
                      int64_t groups, bool transposed, const ax_sequel *sequel);
ax_array *ax_convolve_weights(const ax_array *x, const ax_array *g, ax_windows windows, int64_t groups);

/* pooling.c. With no `window`, the windows adapt to the sizes. */
typedef enum { AX_MAX_POOL, AX_MAXIMA, AX_SUM_POOL, AX_SUM_UNPOOL } ax_pool_kind;
ax_results ax_pool(ax_pool_kind kind, const ax_array *x, ax_windows windows);
ax_array *ax_unpool(const ax_array *x, const ax_array *places, const ax_ints *size);

/* recurrence.c */
ax_results ax_rnn(const ax_array *inputs, const ax_array *hidden, const ax_array *weight, bool rectified);
ax_results ax_rnn_backward(const ax_array *g, const ax_array *states, const ax_array *weight, bool rectified);
ax_results ax_lstm(const ax_array *inputs, const ax_array *hidden, const ax_array *cell, const ax_array *weight);
ax_results ax_lstm_backward(const ax_array *g_hidden, const ax_array *g_cells, const ax_array *gates,
                            const ax_array *cells, const ax_array *cell, const ax_array *weight);
ax_results ax_gru(const ax_array *inputs, const ax_array *hidden, const ax_array *weight, const ax_operand *bias);
ax_results ax_gru_backward(const ax_array *g, const ax_array *gates, const ax_array *before, const ax_array *weight);

/* adam.c. The arrays are those of the kernel. */
bool ax_adam_step(const ax_array *const *arrays, const ax_adam *adam);
