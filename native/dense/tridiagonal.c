/* Cuppen's divide and conquer. LAPACK solves the pieces, deflates, and finds each root of the secular equation; the
 * pieces, the roots and the products that join the halves are spread over the pool here. */
#include "dense/tridiagonal.h"

#include <math.h>
#include <stdlib.h>

#include "runtime/blas.h"

enum { LARGEST_PIECE = 25 };

typedef struct {
    int n, depth; /* of the level of the halving that is being done */
    double *d, *e;
    int *order; /* within each piece, the places of its eigenvalues from the least up, counted from 1 */
    ax_plane q; /* the eigenvectors of the pieces, as rows in the blocks on the diagonal */
} problem;

typedef struct {
    int start, n;
} piece;

static piece piece_at(const problem *p, int64_t index) {
    piece found = {0, p->n};
    for (int bit = p->depth - 1; bit >= 0; bit--)
        found = index >> bit & 1 ? (piece){found.start + found.n / 2, found.n - found.n / 2}
                                 : (piece){found.start, found.n / 2};
    return found;
}

static double *at(ax_plane x, int64_t row, int64_t col) { return (double *)ax_plane_from(x, row, col).data; }

static bool solve_pieces(void *context, int64_t begin, int64_t end) {
    const problem *p = context;
    double work[2 * LARGEST_PIECE];
    for (int lead = p->q.row / sizeof(double), info; begin < end; begin++) {
        piece own = piece_at(p, begin);
        ax_tridiagonal_blas.steqr("I", &own.n, p->d + own.start, p->e + own.start, at(p->q, own.start, own.start),
                                  &lead, work, &info, 1);
        if (!ax_converged(info)) return false;
        for (int i = 0; i < own.n; i++) p->order[own.start + i] = i + 1;
    }
    return true;
}

/* diag(poles) + rho z z^T, of order `k`. Row `j` of `gaps` holds the poles less root `j`, and later its eigenvector. */
typedef struct {
    int k;
    double rho, *poles, *z, *roots, *exact_z;
    const int *grouping; /* the order, from 1, in which the halves' eigenvectors were set aside */
    ax_plane gaps;
} secular;

static bool find_roots(void *context, int64_t begin, int64_t end) {
    const secular *s = context;
    int info = 0;
    for (int j = begin + 1; j <= end && !info; j++)
        ax_tridiagonal_blas.laed4(&s->k, &j, s->poles, s->z, at(s->gaps, j - 1, 0), &s->rho, s->roots + j - 1, &info);
    return ax_converged(info);
}

/* Gu and Eisenstat's vector, for which the computed roots are exact. It keeps the eigenvectors orthogonal. */
static bool refit_z(void *context, int64_t begin, int64_t end) {
    const secular *s = context;
    double *restrict z = s->exact_z;
    for (int64_t i = begin; i < end; i++) z[i] = -1;
    for (int j = 0; j < s->k; j++) {
        const double *gaps = at(s->gaps, j, 0), *poles = s->poles, pole = poles[j];
        for (int64_t i = begin; i < ax_min(j, end); i++) z[i] *= gaps[i] / (poles[i] - pole);
        if (begin <= j && j < end) z[j] *= gaps[j];
        for (int64_t i = ax_max(j + 1, begin); i < end; i++) z[i] *= gaps[i] / (poles[i] - pole);
    }
    for (int64_t i = begin; i < end; i++) z[i] = copysign(sqrt(z[i]), s->z[i]);
    return true;
}

/* Up to order 2, LAPACK gives the eigenvectors in place of the gaps. */
static bool form_vectors(void *context, int64_t begin, int64_t end) {
    const secular *s = context;
    double *vector = (double *)ax_thread_room();
    for (int64_t size = sizeof(double); begin < end; begin++) {
        double *row = at(s->gaps, begin, 0), square;
        if (s->k > 2) ax_kernels.elementwise[AX_OP_divide][AX_F64](s->k, row, s->exact_z, row, NULL);
        memcpy(vector, row, s->k * size);
        ax_kernels.product[AX_F64].dots(
            &(ax_product){1, 1, s->k, {(char *)row, 0, size}, {(char *)row, size, 0}, .c = {(char *)&square, 0, 0}});
        for (int i = 0; i < s->k; i++) row[i] = vector[s->grouping[i] - 1] * (1 / sqrt(square));
    }
    return true;
}

typedef struct {
    double value;
    int place;
} ranked;

static int compare_ranked(const void *first, const void *second) {
    const ranked *a = first, *b = second;
    return a->value != b->value ? (a->value > b->value) - (a->value < b->value) : a->place - b->place;
}

static bool join(const problem *p, piece own) {
    const int64_t size = sizeof(double), wide = own.n;
    int n = own.n, half = n / 2, lead = p->q.row / size, info, *order = p->order + own.start;
    AX_SCRATCH double *reals = ax_alloc((wide * (wide + 3) + 2 * wide) * size + wide * ax_padded_pitch(AX_F64, n));
    AX_SCRATCH int *integers = reals ? ax_alloc(4 * (wide + 1) * sizeof(int)) : NULL;
    if (!integers) return false;
    double *joint = reals, *aside = reals + 3 * n, *d = p->d + own.start;
    ranked *ranks = (ranked *)(aside + wide * wide);
    int *grouping = integers + n, *kinds = integers + 3 * n;
    ax_plane q = ax_plane_from(p->q, own.start, own.start);
    secular s = {0,         p->e[own.start + half - 1],
                 reals + n, reals + 2 * n,
                 d,         joint,
                 grouping,  ax_padded(AX_F64, (char *)(ranks + n), n)};
    for (int i = 0; i < n; i++) joint[i] = *at(q, i, i < half ? half - 1 : half);
    ax_tridiagonal_blas.laed2(&s.k, &n, &half, d, at(q, 0, 0), &lead, order, &s.rho, joint, s.poles, s.z, aside,
                              integers, grouping, integers + 2 * n, kinds, &info);
    if (s.k) {
        if (!ax_parallel(s.k, 8.0 * AX_COST_SCALAR * s.k, find_roots, &s)) return false;
        if (s.k > 2) ax_parallel_in_shares(s.k, AX_COST_SCALAR * s.k, refit_z, &s);
        ax_parallel(s.k, AX_COST_SCALAR * s.k, form_vectors, &s);
        /* The vectors set aside are of three kinds: those in the first half alone, in both, and in the second alone. */
        int first = kinds[0] + kinds[1], second = kinds[1] + kinds[2];
        for (int j = 0; j < s.k && !(first && second); j++) memset(at(q, j, 0), 0, n * size);
        ax_multiply(AX_F64, (ax_product){s.k, half, first, s.gaps, {(char *)aside, half * size, size}, .c = q});
        ax_multiply(AX_F64, (ax_product){s.k,
                                         n - half,
                                         second,
                                         ax_plane_from(s.gaps, 0, kinds[0]),
                                         {(char *)(aside + (int64_t)first * half), (n - half) * size, size},
                                         .c = ax_plane_from(q, 0, half)});
    }
    for (int i = 0; i < n; i++) ranks[i] = (ranked){d[i], i + 1};
    qsort(ranks, n, sizeof *ranks, compare_ranked);
    for (int i = 0; i < n; i++) order[i] = ranks[i].place;
    return ax_carry_on();
}

static bool join_pieces(void *context, int64_t begin, int64_t end) {
    for (; begin < end; begin++)
        if (!join(context, piece_at(context, begin))) return false;
    return true;
}

static bool divide_and_conquer(problem *p) {
    for (p->depth = 0; (p->n - 1) >> p->depth >= LARGEST_PIECE;) p->depth++;
    for (int64_t index = 1; index < 1 << p->depth; index++) {
        int cut = piece_at(p, index).start;
        p->d[cut - 1] -= fabs(p->e[cut - 1]), p->d[cut] -= fabs(p->e[cut - 1]);
    }
    if (!ax_parallel(1 << p->depth, AX_WORTH_THREADS, solve_pieces, p)) return false;
    for (bool done; p->depth--;) {
        int64_t count = 1 << p->depth;
        done =
            count < ax_free_threads() ? join_pieces(p, 0, count) : ax_parallel(count, AX_WORTH_THREADS, join_pieces, p);
        if (!done) return false;
    }
    return true;
}

bool ax_solve_tridiagonal(int n, double *d, double *e, ax_dtype dtype, ax_plane vectors) {
    int info, exponent;
    if (!vectors.data) {
        ax_tridiagonal_blas.sterf(&n, d, e, &info);
        return ax_converged(info);
    }
    AX_SCRATCH char *q = ax_alloc_zeros(n * ax_padded_pitch(AX_F64, n));
    AX_SCRATCH int *order = q ? ax_alloc(n * sizeof *order) : NULL;
    if (!order) return false;
    /* Deflation takes the matrix to be of size 1. */
    double largest = fabs(d[n - 1]);
    for (int i = 0; i < n - 1; i++) largest = fmax(largest, fmax(fabs(d[i]), fabs(e[i])));
    frexp(largest, &exponent);
    for (int i = 0; i < n; i++) d[i] = ldexp(d[i], -exponent);
    for (int i = 0; i < n - 1; i++) e[i] = ldexp(e[i], -exponent);
    problem p = {n, 0, d, e, order, ax_padded(AX_F64, q, n)};
    if (!divide_and_conquer(&p)) return false;
    for (int i = 0; i < n; i++) e[i] = d[order[i] - 1];
    for (int i = 0; i < n; i++) {
        d[i] = ldexp(e[i], exponent);
        ax_kernels.cast[AX_F64][dtype](n, vectors.data + i * vectors.row, at(p.q, order[i] - 1, 0), NULL, NULL);
    }
    return true;
}
