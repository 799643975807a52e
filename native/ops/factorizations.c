/* Cholesky, QR, singular value and eigenvalue decompositions, through LAPACK. */
#include <limits.h>
#include <math.h>
#include <string.h>

#include "ops/matrices.h"

enum { VECTORS, FULL };

/* A LAPACK routine is called twice: with a length of -1, to which it answers with the length that it wants, and
 * then with that much. Use as `while (next_call(&w, dtype)) routine(..., w.data, &w.length)`. */
typedef struct {
    void *data;
    int length;
    _Alignas(AX_MAX_ITEMSIZE) char answer[AX_MAX_ITEMSIZE];
    bool failed;
} workspace;

static bool fits_lapack(double length) {
    return length < INT_MAX ||
           ax_fail(AX_VALUE_ERROR, "the matrix needs more workspace than LAPACK's 32-bit integers can count");
}

static bool next_call(workspace *w, ax_dtype dtype) {
    if (w->length == 0) {
        w->data = w->answer, w->length = -1;
        return true;
    }
    if (w->length < 0) {
        /* In single precision the answer may have been rounded down, and past 2^31 it has wrapped. */
        double wanted = ax_load_scalar(w->answer, dtype).real;
        wanted = wanted < 0 ? INFINITY : wanted * (1 + 0x1p-22) + 1;
        w->failed = !fits_lapack(wanted) || !(w->data = ax_alloc((w->length = (int)wanted) * ax_itemsize(dtype)));
        return !w->failed;
    }
    ax_free(w->data);
    w->length = 0;
    return false;
}

/* Hands out consecutive parts of a member's spare memory. */
static char *take(char **spare, int64_t bytes) { return (*spare += bytes) - bytes; }

/* The iterative routines may not end, or may print, on input that is not finite. */
static bool check_finite(const ax_member *member, bool lower_only) {
    const ax_batch *batch = member->batch;
    int parts = 1 + ax_is_complex(batch->dtype);
    bool finite = true;
    for (int64_t j = 0, rows = (int64_t)parts * batch->m; j < batch->n; j++)
        for (int64_t i = j * rows + (lower_only ? parts * j : 0); i < (j + 1) * rows; i++)
            finite &= ax_real_of(batch->dtype) == AX_F32 ? isfinite(((float *)member->a)[i])
                                                         : isfinite(((double *)member->a)[i]);
    return finite || ax_fail(AX_LINALG_ERROR, "the matrix holds NaN or infinite values");
}

static bool converged(int info) { return info == 0 || ax_fail(AX_LINALG_ERROR, "the iteration did not converge"); }

static void write_matrix(const ax_member *member, int output, int64_t rows, int64_t cols, char *columns, int64_t lead) {
    const ax_batch *batch = member->batch;
    ax_copy_plane(batch->size, rows, cols, ax_by_rows(batch, member->outputs[output], cols),
                  ax_by_columns(batch, columns, lead));
}

/* Zeroes a row-major matrix below its diagonal, or above it. */
static void keep_triangle(char *data, int64_t size, int64_t rows, int64_t cols, bool upper) {
    for (int64_t i = 0; i < rows; i++, data += cols * size) {
        if (upper)
            memset(data, 0, ax_min(i, cols) * size);
        else
            memset(data + (i + 1) * size, 0, (cols - i - 1) * size);
    }
}

/* Up to this order, a real matrix is done here for less than it costs to call LAPACK. */
enum { SMALL = 16 };

/* Element (i, j) of the lower factor is at `i * down + j * across`. Returns what LAPACK would in `info`. */
#define DEFINE_SMALL_CHOLESKY(T)                                                                                       \
    static int cholesky_##T(int n, T *a, int down, int across) {                                                       \
        for (int j = 0; j < n; j++)                                                                                    \
            for (int i = j; i < n; i++) {                                                                              \
                T rest = a[i * down + j * across];                                                                     \
                for (int l = 0; l < j; l++) rest -= a[i * down + l * across] * a[j * down + l * across];               \
                if (i == j && rest <= 0) return j + 1;                                                                 \
                a[i * down + j * across] = i == j ? (T)sqrt(rest) : rest / a[j * (down + across)];                     \
            }                                                                                                          \
        return 0;                                                                                                      \
    }

DEFINE_SMALL_CHOLESKY(float)
DEFINE_SMALL_CHOLESKY(double)

static bool is_small(const ax_batch *batch) { return batch->n <= SMALL && !ax_is_complex(batch->dtype); }

static bool cholesky_member(const ax_member *member) {
    const ax_batch *batch = member->batch;
    int n = batch->n, upper = batch->options[0], info;
    if (is_small(batch))
        info = batch->dtype == AX_F32 ? cholesky_float(n, (float *)member->a, upper ? n : 1, upper ? 1 : n)
                                      : cholesky_double(n, (double *)member->a, upper ? n : 1, upper ? 1 : n);
    else
        batch->blas->potrf(upper ? "U" : "L", &n, member->a, &n, &info, 1);
    if (info)
        return ax_fail(AX_LINALG_ERROR, "the matrix is not positive definite: its leading minor of order %d is not",
                       info);
    write_matrix(member, 0, n, n, member->a, n);
    keep_triangle(member->outputs[0], batch->size, n, n, upper);
    return true;
}

ax_results ax_cholesky(const ax_array *x, bool upper) {
    ax_batch batch;
    ax_plan_batch(&batch, x, NULL, true);
    batch.options[0] = upper;
    ax_add_output(&batch, batch.dtype, 2, batch.n, batch.n);
    return ax_run_batch(&batch, !is_small(&batch), cholesky_member);
}

/* A QR factorization in blocks of reflectors. Unlike geqrf's, its panels are matrix products too. */
enum { PANEL = 32, BLOCKED_FROM = 24 };

typedef struct {
    const ax_member *member;
    int count, panel; /* of the reflectors */
    char *blocks;
    char *columns; /* what `apply_reflectors` multiplies by Q, column-major with the member's `m` rows */
} reflectors;

static bool find_reflectors(reflectors *r, const ax_member *member) {
    const ax_batch *batch = member->batch;
    int m = batch->m, n = batch->n, info;
    *r = (reflectors){member, ax_min(m, n), ax_min(PANEL, ax_min(m, n)), NULL, NULL};
    AX_SCRATCH char *work = ax_alloc(batch->size * r->panel * n);
    if (!work || !(r->blocks = ax_alloc(batch->size * r->panel * r->count))) return false;
    batch->blas->geqrt(&m, &n, &r->panel, member->a, &m, r->blocks, &r->panel, work, &info);
    return true;
}

static bool reflect_columns(void *context, int64_t begin, int64_t end) {
    const reflectors *r = context;
    const ax_batch *batch = r->member->batch;
    int m = batch->m, width = end - begin, info;
    AX_SCRATCH char *work = ax_alloc(batch->size * r->panel * width);
    if (work)
        batch->blas->gemqrt("L", "N", &m, &width, &r->count, &r->panel, r->member->a, &m, r->blocks, &r->panel,
                            r->columns + begin * m * batch->size, &m, work, &info, 1, 1);
    return work != NULL;
}

/* Writes the first `width` columns of Q times [top, 0; 0, I] as a member's first output. `top` is square, of the order
 * of the reflectors, or NULL for the identity. */
static bool write_reflected(reflectors *r, char *top, int64_t width) {
    const ax_batch *batch = r->member->batch;
    int64_t m = batch->m, k = r->count;
    AX_SCRATCH char *columns = r->columns = ax_alloc_zeros(batch->size * m * width);
    if (!columns) return false;
    for (int64_t i = 0; i < width; i++) ax_set_identity(batch, columns + i * (m + 1) * batch->size, 1);
    if (top) ax_copy_plane(batch->size, k, k, ax_by_columns(batch, columns, m), ax_by_columns(batch, top, k));
    if (!ax_parallel_in_shares(width, (double)batch->size * m * k / 4, reflect_columns, r)) return false;
    write_matrix(r->member, 0, m, width, columns, m);
    return true;
}

static bool qr_member(const ax_member *member) {
    const ax_batch *batch = member->batch;
    int m = batch->m, n = batch->n, k = ax_min(m, n), width = batch->options[FULL] ? m : k, info;
    char *spare = member->spare, *tau = take(&spare, batch->size * k), *q = width > n ? spare : member->a;
    if (k >= BLOCKED_FROM) {
        reflectors r;
        bool found = find_reflectors(&r, member);
        AX_SCRATCH char *blocks = r.blocks;
        if (!found) return false;
        write_matrix(member, 1, width, n, member->a, m);
        keep_triangle(member->outputs[1], batch->size, width, n, true);
        return write_reflected(&r, NULL, width);
    }
    workspace w = {0};
    while (k && next_call(&w, batch->dtype)) batch->blas->geqrf(&m, &n, member->a, &m, tau, w.data, &w.length, &info);
    if (w.failed) return false;
    write_matrix(member, 1, width, n, member->a, m);
    keep_triangle(member->outputs[1], batch->size, width, n, true);
    if (q != member->a) memcpy(q, member->a, batch->size * m * n);
    while (next_call(&w, batch->dtype)) batch->blas->orgqr(&m, &width, &k, q, &m, tau, w.data, &w.length, &info);
    write_matrix(member, 0, m, width, q, m);
    return !w.failed;
}

ax_results ax_qr(const ax_array *x, const char *mode) {
    ax_batch batch;
    ax_plan_batch(&batch, x, NULL, false);
    bool full = strcmp(mode, "complete") == 0;
    batch.options[FULL] = full;
    if (!full && strcmp(mode, "reduced") != 0)
        batch.failed = !ax_fail(AX_VALUE_ERROR, "mode must be 'reduced' or 'complete', not '%s'", mode);
    int64_t k = ax_min(batch.m, batch.n), width = full ? batch.m : k;
    ax_add_output(&batch, batch.dtype, 2, batch.m, width);
    ax_add_output(&batch, batch.dtype, 2, width, batch.n);
    if (!batch.failed) batch.spare_bytes = batch.size * (k + (width > batch.n ? width * batch.m : 0));
    return ax_run_batch(&batch, true, qr_member);
}

/* The reals that the complex routine needs beside its workspace. */
static double svd_reals(double m, double n, bool vectors) {
    double k = fmin(m, n);
    return vectors ? k * fmax(5 * k + 7, 2 * (fmax(m, n) + k) + 1) : 7 * k;
}

static bool svd_member(const ax_member *member) {
    const ax_batch *batch = member->batch;
    bool vectors = batch->options[VECTORS], full = batch->options[FULL];
    int m = batch->m, n = batch->n, k = ax_min(m, n), u_cols = full ? m : k, v_rows = full ? n : k, info = 0;
    if (k == 0) {
        ax_set_identity(batch, member->outputs[0], m), ax_set_identity(batch, member->outputs[2], n);
        return true;
    }
    if (!check_finite(member, false)) return false;
    char *spare = member->spare, *s = member->outputs[vectors];
    char *u = take(&spare, batch->size * vectors * m * u_cols), *vt = take(&spare, batch->size * vectors * v_rows * n);
    int *integers = (int *)take(&spare, 8 * sizeof(int) * k);
    const char *job = !vectors ? "N" : full ? "A" : "S";
    /* A tall matrix is first reduced to its triangular factor, which then takes its place. */
    bool is_tall = k >= BLOCKED_FROM && m >= 2 * n;
    reflectors r = {0};
    bool ready = !is_tall || find_reflectors(&r, member);
    AX_SCRATCH char *blocks = r.blocks, *triangle = is_tall ? ax_alloc_zeros(batch->size * n * n) : NULL;
    if (!ready || (is_tall && !triangle)) return false;
    for (int64_t j = 0; is_tall && j < n; j++)
        memcpy(triangle + j * n * batch->size, member->a + j * m * batch->size, (j + 1) * batch->size);
    char *a = is_tall ? triangle : member->a;
    if (is_tall) m = n;
    workspace w = {0};
    while (next_call(&w, batch->dtype)) {
        if (ax_is_complex(batch->dtype))
            batch->blas->complex_gesdd(job, &m, &n, a, &m, s, u, &m, vt, &v_rows, w.data, &w.length, spare, integers,
                                       &info, 1);
        else
            batch->blas->gesdd(job, &m, &n, a, &m, s, u, &m, vt, &v_rows, w.data, &w.length, integers, &info, 1);
    }
    if (w.failed || !converged(info)) return false;
    if (!vectors) return true;
    write_matrix(member, 2, v_rows, n, vt, v_rows);
    if (!is_tall) write_matrix(member, 0, m, u_cols, u, m);
    return !is_tall || write_reflected(&r, u, u_cols);
}

ax_results ax_svd(const ax_array *x, bool vectors, bool full) {
    ax_batch batch;
    ax_plan_batch(&batch, x, NULL, false);
    int64_t m = batch.m, n = batch.n, k = ax_min(m, n), u_cols = full ? m : k, v_rows = full ? n : k;
    batch.options[VECTORS] = vectors, batch.options[FULL] = full;
    if (vectors && ax_has_data(x) && !batch.failed)
        batch.failed = !fits_lapack(fmax(svd_reals(m, n, true), fmax(m * u_cols, v_rows * n)));
    if (vectors) ax_add_output(&batch, batch.dtype, 2, m, u_cols);
    ax_add_output(&batch, ax_real_of(batch.dtype), 1, k, 0);
    if (vectors) ax_add_output(&batch, batch.dtype, 2, v_rows, n);
    if (!batch.failed && ax_has_data(x))
        batch.spare_bytes = batch.size * vectors * (m * u_cols + v_rows * n) + 8 * sizeof(int) * k +
                            ax_is_complex(batch.dtype) * batch.size / 2 * (int64_t)svd_reals(m, n, vectors);
    return ax_run_batch(&batch, true, svd_member);
}

static int64_t eigh_reals(int64_t n, bool vectors) { return 1 + 5 * n + 2 * n * n * vectors; }

static bool eigh_member(const ax_member *member) {
    const ax_batch *batch = member->batch;
    bool vectors = batch->options[VECTORS];
    int n = batch->n, integer_count = 3 + 5 * n, real_count = eigh_reals(n, vectors), info = 0;
    if (!check_finite(member, true)) return false;
    char *spare = member->spare, *reals = take(&spare, ax_is_complex(batch->dtype) * batch->size / 2 * real_count);
    const char *job = vectors ? "V" : "N";
    workspace w = {0};
    while (next_call(&w, batch->dtype)) {
        if (ax_is_complex(batch->dtype))
            batch->blas->heevd(job, "L", &n, member->a, &n, member->outputs[0], w.data, &w.length, reals, &real_count,
                               (int *)spare, &integer_count, &info, 1, 1);
        else
            batch->blas->syevd(job, "L", &n, member->a, &n, member->outputs[0], w.data, &w.length, (int *)spare,
                               &integer_count, &info, 1, 1);
    }
    if (vectors) write_matrix(member, 1, n, n, member->a, n);
    return !w.failed && converged(info);
}

ax_results ax_eigh(const ax_array *x, bool vectors) {
    ax_batch batch;
    ax_plan_batch(&batch, x, NULL, true);
    batch.options[VECTORS] = vectors;
    if (ax_has_data(x) && !batch.failed) {
        batch.failed = !fits_lapack(eigh_reals(batch.n, vectors) + batch.n);
        batch.spare_bytes = ax_is_complex(batch.dtype) * batch.size / 2 * eigh_reals(batch.n, vectors) +
                            sizeof(int) * (3 + 5 * batch.n);
    }
    ax_add_output(&batch, ax_real_of(batch.dtype), 1, batch.n, 0);
    if (vectors) ax_add_output(&batch, batch.dtype, 2, batch.n, batch.n);
    return ax_run_batch(&batch, true, eigh_member);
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
    int n = batch->n, one = 1, info = 0;
    if (!check_finite(member, false)) return false;
    char *spare = member->spare, *real = take(&spare, batch->size * n), *imag = take(&spare, batch->size * n);
    const char *job = vectors ? "V" : "N";
    workspace w = {0};
    while (next_call(&w, batch->dtype)) {
        if (is_complex)
            batch->blas->complex_geev("N", job, &n, member->a, &n, member->outputs[0], NULL, &one, spare, &n, w.data,
                                      &w.length, real, &info, 1, 1);
        else
            batch->blas->geev("N", job, &n, member->a, &n, real, imag, NULL, &one, spare, &n, w.data, &w.length, &info,
                              1, 1);
    }
    if (w.failed || !converged(info)) return false;
    if (!is_complex) unpack_pairs(member, real, imag, spare);
    if (is_complex && vectors) write_matrix(member, 1, n, n, spare, n);
    return true;
}

ax_results ax_eig(const ax_array *x, bool vectors) {
    ax_batch batch;
    ax_plan_batch(&batch, x, NULL, true);
    batch.options[VECTORS] = vectors;
    if (ax_has_data(x)) batch.spare_bytes = batch.size * batch.n * (2 + (int64_t)vectors * batch.n);
    ax_add_output(&batch, ax_promote(batch.dtype, AX_C64), 1, batch.n, 0);
    if (vectors) ax_add_output(&batch, ax_promote(batch.dtype, AX_C64), 2, batch.n, batch.n);
    return ax_run_batch(&batch, true, eig_member);
}
