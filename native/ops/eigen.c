/* Eigenvalue decompositions. */
#include "dense/reflectors.h"
#include "dense/tridiagonal.h"
#include "ops/lapack.h"

enum { VECTORS };

enum { POOLED_FROM = 48 }; /* the order from which a real symmetric matrix is worth reducing on the pool */

static int64_t eigh_reals(int64_t n, bool vectors) { return 1 + 5 * n + 2 * n * n * vectors; }

static bool by_tridiagonal(const ax_member *member, ax_plane a) {
    const ax_batch *batch = member->batch;
    bool vectors = batch->options[VECTORS];
    int64_t n = batch->n, size = batch->size;
    AX_SCRATCH double *d = ax_alloc(3 * n * sizeof *d);
    AX_SCRATCH char *rows = d && vectors ? ax_alloc(n * a.row) : NULL;
    if (!d || (vectors && !rows)) return false;
    ax_plane found = {rows, a.row, size};
    ax_reflectors r = {batch->dtype, batch->blas, n - 1, n - 1, ax_plane_from(a, 0, 1), (char *)(d + 2 * n)};
    if (!ax_tridiagonalize(&r, a)) return false;
    for (int64_t i = 0; i < n; i++) d[i] = ax_read_real(batch->dtype, ax_plane_from(a, i, i).data);
    for (int64_t i = 0; i < n - 1; i++) d[n + i] = ax_read_real(batch->dtype, ax_plane_from(a, i, i + 1).data);
    if (!ax_solve_tridiagonal(n, d, d + n, batch->dtype, found)) return false;
    ax_kernels.cast[AX_F64][batch->dtype](n, member->outputs[0], d, NULL, NULL);
    if (vectors && !ax_apply_reflectors(&r, n, ax_plane_from(found, 0, 1), false)) return false;
    if (vectors) ax_write_matrix(member, 1, n, n, ax_transposed(found));
    return true;
}

static bool eigh_member(const ax_member *member) {
    const ax_batch *batch = member->batch;
    bool vectors = batch->options[VECTORS], is_moderate;
    ax_plane a = ax_load_columns(member, batch->n, batch->n, member->x);
    int n = batch->n, lead = ax_lead(a), integer_count = 3 + 5 * n, real_count = eigh_reals(n, vectors), info = 0;
    if (!ax_check_finite(batch->dtype, n, n, a, true, &is_moderate)) return false;
    if (is_moderate && n >= POOLED_FROM && !ax_is_complex(batch->dtype)) return by_tridiagonal(member, a);
    char *spare = member->spare,
         *reals = ax_take_spare(&spare, ax_is_complex(batch->dtype) * batch->size / 2 * real_count);
    const char *job = vectors ? "V" : "N";
    ax_workspace w = {0};
    while (ax_next_call(&w, batch->dtype)) {
        if (ax_is_complex(batch->dtype))
            batch->blas->heevd(job, "L", &n, a.data, &lead, member->outputs[0], w.data, &w.length, reals, &real_count,
                               (int *)spare, &integer_count, &info, 1, 1);
        else
            batch->blas->syevd(job, "L", &n, a.data, &lead, member->outputs[0], w.data, &w.length, (int *)spare,
                               &integer_count, &info, 1, 1);
    }
    if (vectors) ax_write_matrix(member, 1, n, n, ax_transposed(a));
    return !w.failed && ax_converged(info);
}

ax_results ax_eigh(const ax_array *x, bool vectors) {
    ax_batch batch;
    ax_plan_batch(&batch, x, NULL, true);
    batch.options[VECTORS] = vectors;
    if (ax_has_data(x) && !batch.failed) {
        batch.failed = !ax_fits_lapack(eigh_reals(batch.n, vectors) + batch.n);
        batch.spare_bytes = ax_is_complex(batch.dtype) * batch.size / 2 * eigh_reals(batch.n, vectors) +
                            sizeof(int) * (3 + 5 * batch.n);
    }
    ax_add_output(&batch, ax_real_of(batch.dtype), 1, batch.n, 0);
    if (vectors) ax_add_output(&batch, batch.dtype, 2, batch.n, batch.n);
    return ax_run_batch(&batch, AX_WITH_LAPACK, eigh_member);
}

/* The real routine gives a conjugate pair of vectors as two columns: the real part, then the imaginary. */
static void unpack_pairs(const ax_member *member, char *real, char *imag, char *columns) {
    const ax_batch *batch = member->batch;
    int64_t n = batch->n, size = batch->size;
    ax_copy_plane(size, 2, n, (ax_plane){member->outputs[0], size, 2 * size}, (ax_plane){real, imag - real, size});
    if (!batch->options[VECTORS]) return;
    memset(member->outputs[1], 0, 2 * size * n * n);
    for (int64_t j = 0; j < n; j++) {
        bool paired = ax_load_scalar(imag + j * size, batch->dtype).real != 0;
        ax_plane from = ax_by_columns(batch, columns + j * n * size, n);
        ax_copy_plane(size, n, 1 + paired, (ax_plane){member->outputs[1] + 2 * j * size, 2 * n * size, size}, from);
        if (!paired) continue;
        char *second = ax_plane_from(from, 0, 1).data;
        ax_kernels.elementwise[AX_OP_negative][batch->dtype](n, second, second, NULL, NULL);
        ax_copy_plane(size, n, 2, (ax_plane){member->outputs[1] + 2 * ++j * size, 2 * n * size, size}, from);
    }
}

static bool eig_member(const ax_member *member) {
    const ax_batch *batch = member->batch;
    bool vectors = batch->options[VECTORS], is_complex = ax_is_complex(batch->dtype);
    ax_plane a = ax_load_columns(member, batch->n, batch->n, member->x);
    int n = batch->n, lead = ax_lead(a), one = 1, info = 0;
    if (!ax_check_finite(batch->dtype, n, n, a, false, &(bool){false})) return false;
    char *spare = member->spare, *real = ax_take_spare(&spare, batch->size * n),
         *imag = ax_take_spare(&spare, batch->size * n);
    const char *job = vectors ? "V" : "N";
    ax_workspace w = {0};
    while (ax_next_call(&w, batch->dtype)) {
        if (is_complex)
            batch->blas->complex_geev("N", job, &n, a.data, &lead, member->outputs[0], NULL, &one, spare, &n, w.data,
                                      &w.length, real, &info, 1, 1);
        else
            batch->blas->geev("N", job, &n, a.data, &lead, real, imag, NULL, &one, spare, &n, w.data, &w.length, &info,
                              1, 1);
    }
    if (w.failed || !ax_converged(info)) return false;
    if (!is_complex) unpack_pairs(member, real, imag, spare);
    if (is_complex && vectors) ax_write_matrix(member, 1, n, n, ax_by_columns(batch, spare, n));
    return true;
}

ax_results ax_eig(const ax_array *x, bool vectors) {
    ax_batch batch;
    ax_plan_batch(&batch, x, NULL, true);
    batch.options[VECTORS] = vectors;
    if (ax_has_data(x)) batch.spare_bytes = batch.size * batch.n * (2 + (int64_t)vectors * batch.n);
    ax_add_output(&batch, ax_promote(batch.dtype, AX_C64), 1, batch.n, 0);
    if (vectors) ax_add_output(&batch, ax_promote(batch.dtype, AX_C64), 2, batch.n, batch.n);
    return ax_run_batch(&batch, AX_WITH_LAPACK, eig_member);
}
