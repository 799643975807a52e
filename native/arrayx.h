/* The C interface of the core. cffi reads this file as it stands, less its preprocessor lines.
 *
 * Ownership: arguments are borrowed and must outlive the call. Each array returned is a new descriptor that
 * the caller passes to ax_release. A descriptor has one owner; the storage under it is reference-counted.
 *
 * Errors: a function that fails returns NULL, or a result marked as failed, and leaves the cause in the
 * calling thread's error record. It has then written to none of its arguments.
 *
 * A pointer to a dtype, an integer, a list of integers or a flag may be NULL where the op table gives the
 * parameter a default of None.
 */
#ifndef ARRAYX_H
#define ARRAYX_H

#include <stdbool.h>
#include <stdint.h>

enum { AX_MAX_DIMS = 64 };

/* Devices from 0 up are logical CPUs. On a negative device arrays have no bytes, and every entry point plans
 * its result (dtype, shape, strides) without running. Those below AX_META are accelerators, whose storage is a block
 * that only their backend can read. */
enum { AX_META = -1 };

typedef enum {
    AX_BOOL,
    AX_I8,
    AX_I16,
    AX_I32,
    AX_I64,
    AX_U8,
    AX_U16,
    AX_U32,
    AX_U64,
    AX_F16,
    AX_BF16,
    AX_F32,
    AX_F64,
    AX_C64,
    AX_C128,
    AX_DTYPE_COUNT
} ax_dtype;

/* The kinds of number, from narrowest to widest. */
typedef enum { AX_BOOLEAN, AX_INTEGER, AX_REAL, AX_COMPLEX } ax_kind;

typedef struct ax_array ax_array;

/* A number with a kind but no dtype, as in Python. */
typedef struct {
    ax_kind kind;
    bool negative;     /* an integer below zero */
    bool huge;         /* an integer that fits neither int64 nor uint64 */
    bool failed;       /* as a result: there is no value */
    uint64_t bits;     /* a boolean, or an integer in two's complement */
    double real, imag; /* set for every kind */
} ax_scalar;

typedef struct {
    const ax_array *array; /* NULL if the operand is the scalar */
    ax_scalar scalar;
} ax_operand;

/* A shape, or a list of axes. */
typedef struct {
    int count;
    int64_t items[AX_MAX_DIMS];
} ax_ints;

/* A list of arrays that stays in the caller's own container. */
typedef struct {
    int64_t count;
    const void *container;
    const ax_array *(*at)(const void *container, int64_t index);
} ax_arrays;

typedef enum { AX_KEY_INDEX, AX_KEY_SLICE, AX_KEY_NEW_AXIS, AX_KEY_ELLIPSIS } ax_key_kind;

typedef struct {
    ax_key_kind kind;
    int64_t start, stop, step; /* an index is in `start`; a slice's open ends are INT64_MIN or INT64_MAX */
} ax_key_part;

/* There is room to index every axis and to add as many again. */
enum { AX_MAX_KEY = 129 };

typedef struct {
    int count;
    ax_key_part parts[AX_MAX_KEY];
} ax_key;

/* Several arrays, or none after a write. `count` is -1 on failure. */
typedef struct {
    int count;
    ax_array *items[3];
} ax_results;

/* Entry points: one for each row of the op table, which documents them. */

#include "generated/elementwise_entries.h"

ax_array *arrayx_empty(const ax_ints *shape, const ax_dtype *dtype, int device);
ax_array *arrayx_zeros(const ax_ints *shape, const ax_dtype *dtype, int device);
ax_array *arrayx_ones(const ax_ints *shape, const ax_dtype *dtype, int device);
ax_array *arrayx_full(const ax_ints *shape, const ax_scalar *fill_value, const ax_dtype *dtype, int device);
ax_array *arrayx_philox(const ax_ints *shape, int64_t key, int64_t draw, const ax_dtype *dtype, int device);
ax_array *arrayx_eye(int64_t n_rows, const int64_t *n_cols, int64_t k, const ax_dtype *dtype, int device);
ax_array *arrayx_arange(const ax_scalar *start, const ax_scalar *stop, const ax_scalar *step, const ax_dtype *dtype,
                        int device);
ax_array *arrayx_linspace(const ax_scalar *start, const ax_scalar *stop, int64_t num, bool endpoint,
                          const ax_dtype *dtype, int device);

ax_array *arrayx_subview(const ax_array *x, const ax_key *key);
ax_array *arrayx_reshape(const ax_array *x, const ax_ints *shape, const bool *copy);
ax_array *arrayx_permute_dims(const ax_array *x, const ax_ints *axes);
ax_array *arrayx_matrix_transpose(const ax_array *x);
ax_array *arrayx_broadcast_to(const ax_array *x, const ax_ints *shape);
ax_array *arrayx_expand_dims(const ax_array *x, const ax_ints *axis);
ax_array *arrayx_squeeze(const ax_array *x, const ax_ints *axis);
ax_array *arrayx_flip(const ax_array *x, const ax_ints *axis);
ax_array *arrayx_diagonal(const ax_array *x, int64_t offset);
ax_array *arrayx_real(const ax_array *x);
ax_array *arrayx_imag(const ax_array *x);
ax_array *arrayx_view_as_real(const ax_array *x);
ax_array *arrayx_strided(const ax_array *x, const ax_ints *shape, const ax_ints *strides, int64_t offset);
ax_array *arrayx_bitcast(const ax_array *x, const ax_dtype *dtype);

ax_array *arrayx_cast(const ax_array *x, const ax_dtype *dtype, bool row_major);
ax_array *arrayx_transfer(const ax_array *x, int device);
ax_array *arrayx_concat(const ax_arrays *arrays, const int64_t *axis);
ax_array *arrayx_stack(const ax_arrays *arrays, int64_t axis);
ax_results arrayx_assign(const ax_array *x, const ax_operand *value);
ax_results arrayx_update(const ax_array *x, const char *op, const ax_operand *value);

ax_array *arrayx_gather(const ax_array *x, const ax_arrays *indices, int64_t axis);
ax_results arrayx_place(const ax_array *x, const ax_arrays *indices, int64_t axis, const ax_operand *value);
ax_results arrayx_accumulate(const ax_array *x, const ax_arrays *indices, int64_t axis, const ax_operand *value);
ax_array *arrayx_compress(const ax_array *x, const ax_array *mask);
ax_results arrayx_masked_fill(const ax_array *x, const ax_array *mask, const ax_operand *value);
ax_array *arrayx_coordinates(const ax_array *x);
ax_array *arrayx_repeat_indices(const ax_array *counts);

ax_array *arrayx_sum(const ax_array *x, const ax_ints *axis, const ax_dtype *dtype, bool keepdims);
ax_array *arrayx_prod(const ax_array *x, const ax_ints *axis, const ax_dtype *dtype, bool keepdims);
ax_array *arrayx_mean(const ax_array *x, const ax_ints *axis, bool keepdims);
ax_array *arrayx_var(const ax_array *x, const ax_ints *axis, double correction, bool keepdims);
ax_array *arrayx_std(const ax_array *x, const ax_ints *axis, double correction, bool keepdims);
ax_array *arrayx_euclidean_norm(const ax_array *x, const ax_ints *axis, bool keepdims);
ax_array *arrayx_max(const ax_array *x, const ax_ints *axis, bool keepdims);
ax_array *arrayx_min(const ax_array *x, const ax_ints *axis, bool keepdims);
ax_array *arrayx_all(const ax_array *x, const ax_ints *axis, bool keepdims);
ax_array *arrayx_any(const ax_array *x, const ax_ints *axis, bool keepdims);
ax_array *arrayx_count_nonzero(const ax_array *x, const ax_ints *axis, bool keepdims);
ax_array *arrayx_argmax(const ax_array *x, const int64_t *axis, bool keepdims);
ax_array *arrayx_argmin(const ax_array *x, const int64_t *axis, bool keepdims);
ax_array *arrayx_cumulative_max(const ax_array *x, const int64_t *axis);
ax_array *arrayx_cumulative_min(const ax_array *x, const int64_t *axis);
ax_array *arrayx_cumulative_sum(const ax_array *x, const int64_t *axis, const ax_dtype *dtype, bool include_initial);
ax_array *arrayx_cumulative_prod(const ax_array *x, const int64_t *axis, const ax_dtype *dtype, bool include_initial);

ax_array *arrayx_sort(const ax_array *x, int64_t axis, bool descending, bool stable);
ax_array *arrayx_argsort(const ax_array *x, int64_t axis, bool descending, bool stable);
ax_array *arrayx_ranked(const ax_array *x, const ax_array *ranks);
ax_array *arrayx_bisect(const ax_array *ordered, const ax_array *values, bool right);

ax_array *arrayx_matmul(const ax_array *x1, const ax_array *x2);
ax_array *arrayx_cholesky(const ax_array *x, bool upper);
ax_array *arrayx_solve(const ax_array *x1, const ax_array *x2);
ax_array *arrayx_triangular_solve(const ax_array *x1, const ax_array *x2, bool lower, bool unit);
ax_results arrayx_pivoted_lu(const ax_array *x);
ax_array *arrayx_row_order(const ax_array *pivots, int64_t rows);
ax_array *arrayx_inv(const ax_array *x);
ax_array *arrayx_det(const ax_array *x);
ax_results arrayx_slogdet(const ax_array *x);
ax_results arrayx_qr(const ax_array *x, const char *mode);
ax_results arrayx_svd(const ax_array *x, bool full_matrices);
ax_array *arrayx_svdvals(const ax_array *x);
ax_results arrayx_eigh(const ax_array *x);
ax_array *arrayx_eigvalsh(const ax_array *x);
ax_results arrayx_eig(const ax_array *x);
ax_array *arrayx_eigvals(const ax_array *x);

ax_array *arrayx_fft_c2c(const ax_array *x, int64_t n, int64_t axis, bool inverse, double scale);
ax_array *arrayx_fft_r2c(const ax_array *x, int64_t n, int64_t axis, bool inverse, double scale);
ax_array *arrayx_fft_c2r(const ax_array *x, int64_t n, int64_t axis, bool inverse, double scale);

ax_array *arrayx_linear(const ax_array *x, const ax_array *weight, const ax_operand *bias);
ax_array *arrayx_embedding(const ax_array *weight, const ax_array *indices);
ax_array *arrayx_softmax(const ax_array *x, int64_t axis, bool log);
ax_array *arrayx_softmax_backward(const ax_array *g, const ax_array *y, int64_t axis, bool log);
ax_array *arrayx_cross_entropy(const ax_array *x, const ax_array *targets, int64_t ignored);
ax_array *arrayx_cross_entropy_backward(const ax_array *g, const ax_array *x, const ax_array *targets, int64_t ignored);
ax_array *arrayx_layer_norm(const ax_array *x, const ax_operand *weight, const ax_operand *bias, double eps,
                            bool centred);
ax_results arrayx_layer_norm_backward(const ax_array *g, const ax_array *x, const ax_operand *weight, double eps,
                                      bool centred);
ax_results arrayx_channel_norm(const ax_array *x, const ax_operand *weight, const ax_operand *bias, int64_t groups,
                               double eps);
ax_results arrayx_channel_norm_backward(const ax_array *g, const ax_array *x, const ax_operand *weight, int64_t groups,
                                        double eps);
ax_array *arrayx_attention(const ax_array *query, const ax_array *key, const ax_array *value, const ax_operand *mask,
                           double scale, bool causal);
ax_results arrayx_attention_backward(const ax_array *g, const ax_array *query, const ax_array *key,
                                     const ax_array *value, const ax_operand *mask, double scale, bool causal);
ax_array *arrayx_rnn(const ax_array *inputs, const ax_array *hidden, const ax_array *weight, bool rectified);
ax_results arrayx_rnn_backward(const ax_array *g, const ax_array *states, const ax_array *weight, bool rectified);
ax_results arrayx_lstm(const ax_array *inputs, const ax_array *hidden, const ax_array *cell, const ax_array *weight);
ax_results arrayx_lstm_backward(const ax_array *g_hidden, const ax_array *g_cells, const ax_array *gates,
                                const ax_array *cells, const ax_array *cell, const ax_array *weight);
ax_results arrayx_gru(const ax_array *inputs, const ax_array *hidden, const ax_array *weight, const ax_operand *bias);
ax_results arrayx_gru_backward(const ax_array *g, const ax_array *gates, const ax_array *before,
                               const ax_array *weight);
ax_array *arrayx_convolve(const ax_array *x, const ax_array *weight, const ax_operand *bias, const ax_ints *size,
                          const ax_ints *stride, const ax_ints *padding, const ax_ints *dilation, int64_t groups);
ax_array *arrayx_convolve_transposed(const ax_array *x, const ax_array *weight, const ax_operand *bias,
                                     const ax_ints *size, const ax_ints *stride, const ax_ints *padding,
                                     const ax_ints *dilation, int64_t groups);
ax_array *arrayx_convolve_weights(const ax_array *x, const ax_array *g, const ax_ints *window, const ax_ints *stride,
                                  const ax_ints *padding, const ax_ints *dilation, int64_t groups);
ax_results arrayx_max_pool(const ax_array *x, const ax_ints *size, const ax_ints *window, const ax_ints *stride,
                           const ax_ints *padding, const ax_ints *dilation);
ax_array *arrayx_unpool(const ax_array *x, const ax_array *places, const ax_ints *size);
ax_array *arrayx_sum_pool(const ax_array *x, const ax_ints *size, const ax_ints *window, const ax_ints *stride,
                          const ax_ints *padding);
ax_array *arrayx_sum_unpool(const ax_array *x, const ax_ints *size, const ax_ints *window, const ax_ints *stride,
                            const ax_ints *padding);
ax_results arrayx_adam_step(const ax_array *param, const ax_array *exp_avg, const ax_array *exp_avg_sq,
                            const ax_operand *peak, const ax_array *grad, double beta1, double beta2, double step_size,
                            double root_correction, double eps, double l2, double shrink, bool maximize);

ax_scalar arrayx_item(const ax_array *x);
ax_scalar arrayx_is_contiguous(const ax_array *x);

/* The runtime. */

/* Chooses the kernels, once, before any other call: those of the named instruction set, or the best that the
 * CPU has if the name is empty. Returns false if the name is unknown or the CPU lacks it. */
bool ax_select_isa(const char *name);
const char *ax_isa_name(void);
const char *ax_available_isas(void); /* separated by spaces, best first */

/* The BLAS library's description of itself. Loads it. */
const char *ax_blas_description(void);

enum { AX_MAX_THREADS = 256 };
void ax_set_thread_count(int count);
int ax_thread_count(void);

typedef enum { AX_LIVE_BYTES, AX_PEAK_BYTES, AX_CACHED_BYTES, AX_CACHE_LIMIT } ax_memory_figure;
int64_t ax_memory_stat(int figure);
void ax_empty_cache(void);
void ax_set_cache_limit(int64_t bytes);

/* Says how much memory the process may use, and sets the limit of the cache to suit. */
void ax_set_usable_memory(int64_t bytes);

/* Checks that so many bytes could be allocated now, by the host or another library. Fails as an allocation does. */
ax_results ax_require_memory(int64_t bytes);

/* For tests: lets `after` attempts to allocate pass, and refuses the next `count`. Returns how many were refused since
 * the last call. */
int64_t ax_refuse_allocations(int64_t after, int64_t count);

/* The real dtype of a result that no operand determines. */
void ax_set_default_float(const ax_dtype *dtype);
int ax_default_float(void);

/* The dtype that holds both dtypes, and the one that a dtype takes on beside a scalar. */
int ax_promote_dtypes(const ax_dtype *a, const ax_dtype *b);
int ax_promote_scalar(const ax_dtype *dtype, const ax_scalar *scalar);

#endif
