/* The families of operations behind the entry points. Each checks its arguments, plans its result, and runs only if
 * the device holds data. Arrays passed together are on one device. Ownership and errors are as in arrayx.h. */
#pragma once

#include "runtime/map.h"
#include "runtime/threads.h"

/* elementwise.c */
ax_array *ax_elementwise(ax_op op, const ax_operand *const *operands);
bool ax_update(const ax_array *x, const char *op, const ax_operand *value);

/* The loop that computes a row on operands without data. Returns false if it takes more, such as a look at the values.
 */
bool ax_plan_loop(ax_op op, int count, const ax_operand *const *operands, ax_mapping *mapping, ax_dtype *dtype,
                  ax_dtype *common);
bool ax_map_into(const ax_array *x, const char *name, int count, const ax_operand *const *operands);
ax_op ax_op_named(const char *name); /* AX_OP_COUNT if there is none */

/* creation.c */
ax_array *ax_full(const ax_ints *shape, ax_scalar value, ax_dtype dtype, int device);
ax_array *ax_eye(int64_t rows, int64_t cols, int64_t k, ax_dtype dtype, int device);
ax_array *ax_arange(ax_scalar start, ax_scalar stop, ax_scalar step, ax_kind kind, ax_dtype dtype, int device);
ax_array *ax_linspace(ax_scalar start, ax_scalar stop, int64_t num, bool endpoint, ax_dtype dtype, int device);

/* random.c */
ax_array *ax_philox(const ax_ints *shape, uint64_t key, uint64_t draw, ax_dtype dtype, int device);
ax_array *ax_philox_position(int64_t key, int64_t draw, ax_dtype dtype, int device);
ax_array *ax_philox_at(const ax_array *positions, const ax_ints *shape, ax_dtype dtype);

/* views.c */
ax_array *ax_view_as_real(const ax_array *x);
ax_array *ax_subview(const ax_array *x, const ax_key *key);
char *ax_element_at(const ax_array *x, const ax_key *key); /* NULL, with no error, if the key names no one element */
ax_array *ax_reshape(const ax_array *x, const ax_ints *shape, const bool *copy);
ax_array *ax_permute(const ax_array *x, const ax_ints *axes);
ax_array *ax_matrix_transpose(const ax_array *x);
ax_array *ax_broadcast_to(const ax_array *x, const ax_ints *shape);
ax_array *ax_expand_dims(const ax_array *x, const ax_ints *axes);
ax_array *ax_squeeze(const ax_array *x, const ax_ints *axes);
ax_array *ax_flip(const ax_array *x, const ax_ints *axes);
ax_array *ax_diagonal(const ax_array *x, int64_t offset);
ax_array *ax_part(const ax_array *x, bool imaginary);
ax_array *ax_strided(const ax_array *x, const ax_ints *shape, const ax_ints *strides, int64_t offset);
ax_array *ax_bitcast(const ax_array *x, ax_dtype dtype);
bool ax_require_matrices(const ax_array *x);

/* copies.c */
ax_array *ax_transfer(const ax_array *x, int device);
ax_array *ax_concat(const ax_arrays *arrays, const int64_t *axis);
ax_array *ax_stack(const ax_arrays *arrays, int64_t axis);
bool ax_assign(const ax_array *x, const ax_operand *value);

/* A value about to be written into `target`, as an array that broadcasts to `shape`. Checks the write. The result is
 * a copy if it might overlap the target, unless `in_step` and each element is read just where it will be written. */
ax_array *ax_value_to_write(const ax_array *target, const ax_operand *value, int ndim, const int64_t *shape,
                            bool in_step);

/* gather.c */
ax_array *ax_gather(const ax_array *x, const ax_arrays *indices, int64_t axis);
bool ax_place(const ax_array *x, const ax_arrays *indices, int64_t axis, const ax_operand *value,
              const char *op); /* the op, or NULL, combines each old element with its value */

/* masks.c */
ax_array *ax_compress(const ax_array *x, const ax_array *mask);
bool ax_masked_fill(const ax_array *x, const ax_array *mask, const ax_operand *value);
ax_array *ax_coordinates(const ax_array *x);
ax_array *ax_repeat_indices(const ax_array *counts);

/* reductions.c */
ax_array *ax_accumulate(ax_fold fold, const ax_array *x, const ax_ints *axes, const ax_dtype *dtype, bool keepdims);
ax_array *ax_mean(const ax_array *x, const ax_ints *axes, bool keepdims);
ax_array *ax_variance(const ax_array *x, const ax_ints *axes, double correction, bool keepdims, bool root);
ax_array *ax_euclidean_norm(const ax_array *x, const ax_ints *axes, bool keepdims);
ax_array *ax_extreme(ax_fold fold, const ax_array *x, const ax_ints *axes, bool keepdims);
ax_array *ax_truth(ax_fold fold, const ax_array *x, const ax_ints *axes, bool keepdims);
ax_array *ax_locate(ax_fold fold, const ax_array *x, const int64_t *axis, bool keepdims);

/* A row that has no C of its own; see `Reduction` in the op table. */
typedef struct {
    ax_fold fold;
    ax_op combine;
    bool is_mean;
    const ax_scalar *identity;
    const ax_op *terms, *finish; /* each ends with AX_OP_COUNT */
} ax_reduction;

ax_array *ax_reduce(const ax_reduction *r, const ax_array *x, const ax_ints *axes, bool keepdims);

/* `x` ready to be summed or multiplied, as the dtype that was asked for or the default for it, which is set in
 * `result`. Values are rounded to that dtype first only where it cannot hold them. */
ax_array *ax_terms(const ax_array *x, const ax_dtype *asked, ax_dtype *result);

/* scan.c */
ax_array *ax_scan(ax_op op, const ax_array *x, const int64_t *axis, const ax_dtype *dtype, bool include_initial);

/* sort.c, select.c, partition.c, bisect.c */
ax_array *ax_sort(const ax_array *x, int64_t axis, bool descending, bool indices);
ax_array *ax_ranked(const ax_array *x, const ax_array *ranks);
ax_array *ax_partition(const ax_array *x, int64_t first, int64_t last, bool indices);
ax_array *ax_bisect(const ax_array *ordered, const ax_array *values, bool right);

/* signals.c */
ax_array *ax_interpolate(const ax_array *x, const ax_array *knots, const ax_array *values);
ax_array *ax_repack_bits(const ax_array *x, bool is_big, bool packs);
ax_array *ax_conjugate_dot(const ax_array *x1, const ax_array *x2);
ax_array *ax_correlate(const ax_array *x, const ax_array *weights);

/* matmul.c */
ax_array *ax_matmul(const ax_array *a, const ax_array *b);
bool ax_sums_in_slabs(int64_t m, int64_t n, int64_t k);

/* lu.c. With no `b`, `ax_solve` inverts. */
ax_array *ax_solve(const ax_array *a, const ax_array *b);
ax_array *ax_triangular_solve(const ax_array *a, const ax_array *b, bool lower, bool unit);
ax_results ax_pivoted_lu(const ax_array *x);
ax_array *ax_row_order(const ax_array *pivots, int64_t rows);
ax_results ax_determinant(const ax_array *x, bool logarithm);

/* cholesky.c, qr.c, svd.c, eigen.c */
ax_results ax_cholesky(const ax_array *x, bool upper);
ax_results ax_qr(const ax_array *x, const char *mode);
ax_results ax_svd(const ax_array *x, bool vectors, bool full);
ax_results ax_eigh(const ax_array *x, bool vectors);
ax_results ax_eig(const ax_array *x, bool vectors);

/* fourier.c */
typedef enum { AX_COMPLEX_TO_COMPLEX, AX_REAL_TO_COMPLEX, AX_COMPLEX_TO_REAL } ax_fourier_kind;
ax_array *ax_fourier(ax_fourier_kind kind, const ax_array *x, int64_t n, int64_t axis, bool inverse, double scale);
