/* The Cholesky factorization. */
#include "dense/triangular.h"
#include "ops/matrices.h"

static bool check_minor(int64_t order) {
    return order == 0 ||
           ax_fail(AX_LINALG_ERROR,
                   "the matrix is not positive definite: its leading minor of order %" PRId64 " is not", order);
}

static bool cholesky_bundle(const ax_member *member) {
    const ax_batch *batch = member->batch;
    const ax_bundle *bundle = &member->bundle;
    ax_kernels.factoring[batch->dtype].cholesky_bundle(bundle, batch->options[0]);
    for (int64_t lane = 0; lane < bundle->count; lane++)
        if (!check_minor(ax_read_real(batch->dtype, bundle->notes + lane * batch->size))) return false;
    ax_write_bundle(member, batch->n * batch->n, bundle->a);
    return true;
}

/* The lower factor is the transpose of the upper factor of the transpose. */
static bool cholesky_member(const ax_member *member) {
    const ax_batch *batch = member->batch;
    int64_t n = batch->n;
    bool upper = batch->options[0];
    ax_plane factor = ax_padded(batch->dtype, member->a, n), out = ax_by_rows(batch, member->outputs[0], n);
    ax_copy_matrix(batch->size, n, n, factor, upper ? member->x : ax_transposed(member->x), AX_UPPER);
    if (!check_minor(ax_factor_cholesky(batch->dtype, n, factor))) return false;
    ax_copy_matrix(batch->size, n, n, out, upper ? factor : ax_transposed(factor), upper ? AX_UPPER : AX_LOWER);
    ax_keep_triangle(n, n, out, upper);
    return true;
}

ax_results ax_cholesky(const ax_array *x, bool upper) {
    ax_batch batch;
    ax_plan_batch(&batch, x, NULL, true);
    batch.options[0] = upper;
    ax_add_output(&batch, batch.dtype, 2, batch.n, batch.n);
    return ax_suits_bundles(&batch) ? ax_run_batch(&batch, AX_IN_BUNDLES, cholesky_bundle)
                                    : ax_run_batch(&batch, AX_ONE_BY_ONE, cholesky_member);
}
