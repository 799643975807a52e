/* The singular value decomposition. */
#include <math.h>

#include "dense/reflectors.h"
#include "ops/lapack.h"

enum { VECTORS, FULL };

/* From these numbers of columns on, a tall matrix is first made triangular, and a real one is reduced on the pool. */
enum { TRIANGULAR_FROM = 24, POOLED_FROM = 64 };

/* `a`, `u` and `vh` hold each column of their matrix as a dense row. Without `u_cols`, there are no vectors. */
typedef struct {
    const ax_batch *batch;
    int m, n, u_cols, vh_rows;
    ax_plane a, u, vh;
    char *values;
} decomposition;

/* The reals that the complex routine needs beside its workspace. */
static double spare_reals(double m, double n, bool vectors) {
    double k = fmin(m, n);
    return vectors ? k * fmax(5 * k + 7, 2 * (fmax(m, n) + k) + 1) : 7 * k;
}

static bool by_lapack(const decomposition *d) {
    const ax_batch *batch = d->batch;
    int64_t k = ax_min(d->m, d->n), reals = ax_is_complex(batch->dtype) ? spare_reals(d->m, d->n, d->u_cols) : 0;
    AX_SCRATCH int *integers = ax_alloc(8 * k * sizeof(int) + reals * batch->size / 2);
    if (!integers) return false;
    int a_lead = ax_lead(d->a), u_lead = ax_lead(d->u), vh_lead = ax_lead(d->vh), info = 0;
    const char *job = !d->u_cols ? "N" : d->u_cols + d->vh_rows > 2 * k ? "A" : "S";
    ax_workspace w = {0};
    while (ax_next_call(&w, batch->dtype)) {
        if (ax_is_complex(batch->dtype))
            batch->blas->complex_gesdd(job, &d->m, &d->n, d->a.data, &a_lead, d->values, d->u.data, &u_lead, d->vh.data,
                                       &vh_lead, w.data, &w.length, integers + 8 * k, integers, &info, 1);
        else
            batch->blas->gesdd(job, &d->m, &d->n, d->a.data, &a_lead, d->values, d->u.data, &u_lead, d->vh.data,
                               &vh_lead, w.data, &w.length, integers, &info, 1);
    }
    return !w.failed && ax_converged(info);
}

/* For a real matrix that is not wide. */
static bool by_bidiagonal(const decomposition *d) {
    const ax_batch *batch = d->batch;
    int64_t n = d->n, size = batch->size, pitch = ax_padded_pitch(batch->dtype, n);
    AX_SCRATCH char *memory = ax_alloc(n * pitch + (7 * n + (d->u_cols ? 3 * n * n + n * pitch / size : 0)) * size);
    AX_SCRATCH int *integers = memory ? ax_alloc(8 * n * sizeof(int)) : NULL;
    if (!integers) return false;
    char *taus = memory + n * pitch, *beside = taus + 2 * n * size, *work = beside + n * size;
    ax_reflectors left = {batch->dtype, batch->blas, n, d->m, d->a, taus};
    ax_reflectors right = {batch->dtype, batch->blas, n - 1, n - 1, {memory, pitch, size}, taus + n * size};
    if (!ax_bidiagonalize(&left, &right) || !ax_has_room_for_blas(n * pitch)) return false;
    ax_copy_plane(size, 1, n, (ax_plane){d->values, 0, size}, (ax_plane){d->a.data, 0, d->a.row + size});
    ax_copy_plane(size, 1, n - 1, (ax_plane){beside, 0, size}, (ax_plane){memory, 0, pitch + size});
    ax_set_identity(batch->dtype, d->u_cols, d->m, d->u);
    int u_lead = ax_lead(d->u), vh_lead = ax_lead(d->vh), info;
    batch->blas->bdsdc("U", d->u_cols ? "I" : "N", &d->n, d->values, beside, d->u.data, &u_lead, d->vh.data, &vh_lead,
                       NULL, NULL, work, integers, &info, 1, 1);
    if (!ax_converged(info) || !d->u_cols) return info == 0;
    ax_plane rows = {work, pitch, size};
    ax_copy_matrix(size, n, n, rows, ax_transposed(d->vh), AX_WHOLE);
    if (!ax_apply_reflectors(&right, n, ax_plane_from(rows, 0, 1), false)) return false;
    ax_copy_matrix(size, n, n, d->vh, ax_transposed(rows), AX_WHOLE);
    return ax_apply_reflectors(&left, d->u_cols, d->u, false);
}

static bool decompose(const decomposition *d) {
    const ax_batch *batch = d->batch;
    int64_t n = d->n;
    bool is_moderate;
    if (!ax_check_finite(batch->dtype, n, d->m, d->a, false, &is_moderate)) return false;
    if (!is_moderate || n < TRIANGULAR_FROM || d->m < n) return by_lapack(d);
    if (d->m < 2 * n) return n < POOLED_FROM || ax_is_complex(batch->dtype) ? by_lapack(d) : by_bidiagonal(d);
    AX_SCRATCH char *memory = ax_alloc((n + 1) * ax_padded_pitch(batch->dtype, n));
    if (!memory) return false;
    decomposition top = *d;
    top.m = n, top.u_cols = ax_min(n, d->u_cols), top.a = ax_padded(batch->dtype, memory, n);
    ax_reflectors r = {batch->dtype, batch->blas, n, d->m, d->a, memory + n * top.a.row};
    if (!ax_factor_qr(&r, n)) return false;
    ax_copy_matrix(batch->size, n, n, top.a, d->a, AX_LOWER);
    ax_keep_triangle(n, n, top.a, false);
    ax_set_identity(batch->dtype, d->u_cols, d->m, d->u);
    return decompose(&top) && ax_apply_reflectors(&r, d->u_cols, d->u, false);
}

/* A large wide matrix is decomposed as its transpose. */
static decomposition plan(const ax_batch *batch, bool *is_transposed) {
    *is_transposed = batch->m < batch->n && batch->m >= TRIANGULAR_FROM;
    int m = *is_transposed ? batch->n : batch->m, n = *is_transposed ? batch->m : batch->n, k = ax_min(m, n);
    bool vectors = batch->options[VECTORS], full = batch->options[FULL];
    decomposition d = {batch, m, n, .u_cols = vectors * (full ? m : k), .vh_rows = vectors * (full ? n : k)};
    d.u = ax_padded(batch->dtype, NULL, m), d.vh = ax_padded(batch->dtype, NULL, d.vh_rows);
    return d;
}

static bool svd_member(const ax_member *member) {
    const ax_batch *batch = member->batch;
    bool is_transposed;
    decomposition d = plan(batch, &is_transposed);
    if (!d.m || !d.n) {
        ax_set_identity(batch->dtype, d.m, d.u_cols, ax_by_rows(batch, member->outputs[0], d.u_cols));
        ax_set_identity(batch->dtype, d.vh_rows, d.n, ax_by_rows(batch, member->outputs[2], d.n));
        return true;
    }
    d.a = ax_load_columns(member, d.m, d.n, is_transposed ? ax_transposed(member->x) : member->x);
    d.u.data = member->spare, d.vh.data = member->spare + d.u_cols * d.u.row;
    d.values = member->outputs[batch->options[VECTORS]];
    if (!decompose(&d)) return false;
    if (d.u_cols && is_transposed) {
        ax_write_matrix(member, 0, d.n, d.vh_rows, d.vh);
        ax_write_matrix(member, 2, d.u_cols, d.m, d.u);
    } else if (d.u_cols) {
        ax_write_matrix(member, 0, d.m, d.u_cols, ax_transposed(d.u));
        ax_write_matrix(member, 2, d.vh_rows, d.n, ax_transposed(d.vh));
    }
    return true;
}

ax_results ax_svd(const ax_array *x, bool vectors, bool full) {
    ax_batch batch;
    ax_plan_batch(&batch, x, NULL, false);
    int64_t m = batch.m, n = batch.n, k = ax_min(m, n), u_cols = full ? m : k, v_rows = full ? n : k;
    batch.options[VECTORS] = vectors, batch.options[FULL] = full;
    if (vectors && ax_has_data(x) && !batch.failed)
        batch.failed = !ax_fits_lapack(fmax(spare_reals(m, n, true), fmax(m * u_cols, v_rows * n)));
    if (vectors) ax_add_output(&batch, batch.dtype, 2, m, u_cols);
    ax_add_output(&batch, ax_real_of(batch.dtype), 1, k, 0);
    if (vectors) ax_add_output(&batch, batch.dtype, 2, v_rows, n);
    if (!batch.failed && ax_has_data(x)) {
        decomposition d = plan(&batch, &(bool){false});
        batch.spare_bytes = d.u_cols * d.u.row + vectors * d.n * d.vh.row;
    }
    return ax_run_batch(&batch, AX_WITH_LAPACK, svd_member);
}
