/* The QR factorization. */
#include "dense/reflectors.h"
#include "ops/lapack.h"

static bool qr_member(const ax_member *member) {
    const ax_batch *batch = member->batch;
    int64_t m = batch->m, n = batch->n, k = ax_min(m, n), width = batch->options[0];
    ax_plane q = ax_padded(batch->dtype, member->spare, m);
    ax_reflectors r = {batch->dtype,          batch->blas, k, m, ax_load_columns(member, m, n, member->x),
                       q.data + width * q.row};
    if (m && !ax_check_finite(batch->dtype, n, m, r.rows, false, &(bool){false})) {
        ax_set_nan(member->outputs[0], m * width * batch->size),
            ax_set_nan(member->outputs[1], width * n * batch->size);
        return true;
    }
    if (!ax_factor_qr(&r, n)) return false;
    ax_write_matrix(member, 1, width, n, ax_transposed(r.rows));
    ax_keep_triangle(width, n, ax_by_rows(batch, member->outputs[1], n), true);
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
