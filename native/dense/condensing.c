/* Reductions to tridiagonal and bidiagonal form.
 *
 * Both put off their changes to the rest of the matrix. Those of a panel are kept as two stacks of rows, so that the
 * matrix is really `a - down^T across`, and are made together in one product. */
#include <math.h>

#include "dense/reflectors.h"

enum { PANEL = 16, MOST_BANDS = 16 };

/* Subtracts the first `terms` rows of `stack`, each times its factor, from `row`; both from place `first` on. */
static void take_rows(ax_dtype dtype, char *row, int64_t first, int64_t length, int64_t terms, ax_plane stack,
                      const char *factors, int64_t factor_step) {
    ax_kernels.factoring[dtype].eliminate(&(ax_elimination){length - first, terms, row + first * stack.col,
                                                            ax_plane_from(stack, 0, first).data, stack.row, factors,
                                                            .factor_step = factor_step});
}

/* Writes the products of the first `terms` rows of `stack` with `row`; both from place `first` on. */
static void project(ax_dtype dtype, char *out, char *row, int64_t first, int64_t length, int64_t terms,
                    ax_plane stack) {
    int64_t size = stack.col;
    ax_kernels.product[dtype].dots(&(ax_product){terms,
                                                 1,
                                                 length - first,
                                                 ax_plane_from(stack, 0, first),
                                                 {row + first * size, size, 0},
                                                 .c = {out, size, size}});
}

static void scale_row(ax_dtype dtype, char *row, int64_t first, int64_t length, const char *factor) {
    for (int64_t i = first; dtype == AX_F32 && i < length; i++) ((float *)row)[i] *= *(const float *)factor;
    for (int64_t i = first; dtype == AX_F64 && i < length; i++) ((double *)row)[i] *= *(const double *)factor;
}

/* Makes reflector `i`, and copies its whole vector to `row`, from place `first` on. */
static void reflector_into(const ax_reflectors *r, int64_t i, char *row, int64_t first) {
    int64_t size = r->rows.col;
    ax_make_reflector(r, i);
    memcpy(row + first * size, ax_plane_from(r->rows, i, i).data, (r->length - i) * size);
    ax_write_real(r->dtype, row + first * size, 1);
}

static char *row_of(ax_plane x, int64_t row) { return x.data + row * x.row; }

/* A symmetric matrix times a vector. Each band of rows has its own sums, and the bands follow from the order alone, so
 * the result is the same for any number of threads. */
typedef struct {
    ax_dtype dtype;
    int64_t n, bands;
    ax_plane a, sums;
    char *vector;
} symmetric_product;

static int64_t band_start(const symmetric_product *s, int64_t band) {
    return band == s->bands ? s->n : (int64_t)(s->n * (1 - sqrt(1 - (double)band / s->bands))) / 4 * 4;
}

static bool multiply_bands(void *context, int64_t begin, int64_t end) {
    const symmetric_product *s = context;
    for (int64_t size = s->a.col; begin < end; begin++) {
        int64_t first = band_start(s, begin);
        ax_plane sums = ax_plane_from(s->sums, begin, first);
        memset(sums.data, 0, (s->n - first) * size);
        ax_kernels.product[s->dtype].symmetric(&(ax_product){band_start(s, begin + 1) - first,
                                                             1,
                                                             s->n - first,
                                                             ax_plane_from(s->a, first, first),
                                                             {s->vector + first * size, size, 0},
                                                             .c = sums});
    }
    return true;
}

static void multiply_symmetric(symmetric_product s, char *out) {
    int64_t size = s.a.col;
    for (s.bands = 1; s.bands < MOST_BANDS && s.n >= 192 * s.bands;) s.bands *= 2;
    ax_parallel(s.bands, (double)size * s.n * s.n / s.bands, multiply_bands, &s);
    memcpy(out, s.sums.data, s.n * size);
    for (int64_t band = 1; band < s.bands; band++) {
        int64_t first = band_start(&s, band);
        char *total = out + first * size;
        ax_kernels.elementwise[AX_OP_add][s.dtype](s.n - first, total, total, ax_plane_from(s.sums, band, first).data,
                                                   NULL);
    }
}

/* Step `i` subtracts v w^T + w v^T, with w = p - (tau / 2) (p . v) v and p = tau A v. */
bool ax_tridiagonalize(const ax_reflectors *r, ax_plane a) {
    ax_dtype dtype = r->dtype;
    int64_t n = r->length + 1, size = a.col;
    AX_SCRATCH char *memory = ax_alloc((4 * PANEL + MOST_BANDS) * ax_padded_pitch(dtype, n));
    if (!memory) return false;
    ax_plane across = ax_padded(dtype, memory, n), down = ax_plane_from(across, 2 * PANEL, 0);
    ax_plane sums = ax_plane_from(down, 2 * PANEL, 0);
    double shares[2 * PANEL];
    for (int64_t i = 0, terms = 0; i < n; i++) {
        int64_t next = i + 1, rest = n - next;
        char *v = row_of(across, terms), *w = row_of(across, terms + 1), *tau = r->tau + i * size;
        take_rows(dtype, row_of(a, i), i, n, terms, across, ax_plane_from(down, 0, i).data, down.row);
        if (!rest) break;
        if (!ax_carry_on()) return false;
        reflector_into(r, i, v, next);
        multiply_symmetric((symmetric_product){dtype, rest, 0, ax_plane_from(a, next, next),
                                               ax_plane_from(sums, 0, next), v + next * size},
                           w + next * size);
        project(dtype, (char *)shares, v, next, n, terms, down);
        take_rows(dtype, w, next, n, terms, across, (char *)shares, size);
        scale_row(dtype, w, next, n, tau);
        project(dtype, (char *)shares, w, next, n, 1, ax_plane_from(across, terms, 0));
        ax_write_real(dtype, shares, ax_read_real(dtype, shares) * ax_read_real(dtype, tau) / 2);
        take_rows(dtype, w, next, n, 1, ax_plane_from(across, terms, 0), (char *)shares, size);
        memcpy(ax_plane_from(down, terms++, next).data, w + next * size, rest * size);
        memcpy(ax_plane_from(down, terms++, next).data, v + next * size, rest * size);
        if (terms < 2 * PANEL) continue;
        ax_multiply(dtype, (ax_product){rest, rest, terms, ax_transposed(ax_plane_from(down, 0, next)),
                                        ax_plane_from(across, 0, next), ax_plane_from(a, next, next), AX_SUBTRACT,
                                        .upper = true});
        terms = 0;
    }
    return ax_carry_on();
}

/* Step `i` subtracts y v^T, for the reflector `v` along the rows, and then u x^T, for the reflector `u` down them. */
bool ax_bidiagonalize(const ax_reflectors *left, const ax_reflectors *right) {
    ax_dtype dtype = left->dtype;
    ax_plane a = left->rows;
    int64_t n = left->count, m = left->length, size = a.col, long_bytes = 2 * PANEL * ax_padded_pitch(dtype, m);
    AX_SCRATCH char *memory = ax_alloc(long_bytes + 2 * PANEL * ax_padded_pitch(dtype, n));
    if (!memory) return false;
    ax_plane across = ax_padded(dtype, memory, m), down = ax_padded(dtype, memory + long_bytes, n);
    double shares[2 * PANEL];
    for (int64_t i = 0, terms = 0; i < n; i++) {
        int64_t next = i + 1, rest = n - next;
        char *v = row_of(across, terms), *y = row_of(down, terms), *x = v + across.row, *u = y + down.row;
        take_rows(dtype, row_of(a, i), i, m, terms, across, ax_plane_from(down, 0, i).data, down.row);
        reflector_into(left, i, v, i);
        if (!rest) break;
        if (!ax_carry_on()) return false;
        ax_multiply(dtype, (ax_product){rest,
                                        1,
                                        m - i,
                                        ax_plane_from(a, next, i),
                                        {v + i * size, size, size},
                                        .c = {y + next * size, size, size}});
        project(dtype, (char *)shares, v, i, m, terms, across);
        take_rows(dtype, y, next, n, terms++, down, (char *)shares, size);
        scale_row(dtype, y, next, n, left->tau + i * size);

        char *column = row_of(right->rows, i) - size; /* so that its places are those of the rows of `a` */
        ax_copy_plane(size, 1, rest, ax_plane_from(right->rows, i, i), ax_transposed(ax_plane_from(a, next, i)));
        take_rows(dtype, column, next, n, terms, down, ax_plane_from(across, 0, i).data, across.row);
        reflector_into(right, i, u, next);
        ax_multiply(dtype, (ax_product){1,
                                        m - next,
                                        rest,
                                        {u + next * size, 0, size},
                                        ax_plane_from(a, next, next),
                                        .c = {x + next * size, 0, size}});
        project(dtype, (char *)shares, u, next, n, terms, down);
        take_rows(dtype, x, next, m, terms++, across, (char *)shares, size);
        scale_row(dtype, x, next, m, right->tau + i * size);
        if (terms < 2 * PANEL) continue;
        ax_multiply(dtype,
                    (ax_product){rest, m - next, terms, ax_transposed(ax_plane_from(down, 0, next)),
                                 ax_plane_from(across, 0, next), ax_plane_from(a, next, next), .update = AX_SUBTRACT});
        terms = 0;
    }
    return ax_carry_on();
}
