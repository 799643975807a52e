/* The QR factorization. */
#include <math.h>

#include "dense/reflectors.h"
#include "ops/lapack.h"

/* Multiplies a matrix with dense rows by `factor`, and returns the largest size of a part that it had. */
static double rescale(ax_dtype dtype, int64_t rows, int64_t cols, ax_plane x, double factor) {
    ax_dtype real = ax_real_of(dtype);
    double largest = 0;
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < cols << ax_is_complex(dtype); j++) {
            char *part = x.data + i * x.row + j * ax_itemsize(real);
            largest = fmax(largest, fabs(ax_read_real(real, part)));
            ax_write_real(real, part, ax_read_real(real, part) * factor);
        }
    return largest;
}

static bool qr_member(const ax_member *member) {
    const ax_batch *batch = member->batch;
    int64_t m = batch->m, n = batch->n, k = ax_min(m, n), width = batch->options[0];
    ax_plane q = ax_padded(batch->dtype, member->spare, m);
    ax_reflectors r = {batch->dtype,          batch->blas, k, m, ax_load_columns(member, m, n, member->x),
                       q.data + width * q.row};
    bool is_moderate = true;
    if (m && !ax_check_finite(batch->dtype, n, m, r.rows, false, &is_moderate)) {
        ax_set_nan(member->outputs[0], m * width * batch->size),
            ax_set_nan(member->outputs[1], width * n * batch->size);
        return true;
    }
    /* A reflector adds a column's norm to its first element, which can overflow where neither does. */
    double limit = ax_real_of(batch->dtype) == AX_F32 ? 0x1p108 : 0x1p1004, shrinking = 0x1p-20;
    bool is_large = !is_moderate && rescale(batch->dtype, n, m, r.rows, 1) > limit;
    if (is_large) rescale(batch->dtype, n, m, r.rows, shrinking);
    if (!ax_factor_qr(&r, n)) return false;
    ax_write_matrix(member, 1, width, n, ax_transposed(r.rows));
    ax_keep_triangle(width, n, ax_by_rows(batch, member->outputs[1], n), true);
    if (is_large) rescale(batch->dtype, width, n, ax_by_rows(batch, member->outputs[1], n), 1 / shrinking);
    ax_set_identity(batch->dtype, width, m, q);
    if (!ax_apply_reflectors(&r, width, q, true)) return false;
    ax_write_matrix(member, 0, m, width, ax_transposed(q));
    return true;
}

ax_results ax_qr(const ax_array *x, const char *mode) {
    ax_batch batch;
    ax_plan_batch(&batch, x, NULL, false);
    bool full = strcmp(mode, "complete") == 0;
    if (!full && strcmp(mode, "reduced") != 0)
        batch.failed = !ax_fail(AX_VALUE_ERROR, "mode must be 'reduced' or 'complete', not '%s'", mode);
    int64_t k = ax_min(batch.m, batch.n), width = batch.options[0] = full ? batch.m : k;
    ax_add_output(&batch, batch.dtype, 2, batch.m, width);
    ax_add_output(&batch, batch.dtype, 2, width, batch.n);
    if (!batch.failed) batch.spare_bytes = width * ax_padded_pitch(batch.dtype, batch.m) + k * batch.size;
    return ax_run_batch(&batch, AX_WITH_LAPACK, qr_member);
}
