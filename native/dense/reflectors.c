#include "dense/reflectors.h"

#include <complex.h>
#include <math.h>

#include "dense/triangular.h"

enum { UNBLOCKED = 8 };

static int64_t block_size(const ax_reflectors *r) { return r->count < 512 ? 32 : 64; }

static ax_reflectors some_of(const ax_reflectors *r, int64_t first, int64_t count) {
    return (ax_reflectors){r->dtype,
                           r->blas,
                           count,
                           r->length - first,
                           ax_plane_from(r->rows, first, first),
                           r->tau + first * r->rows.col};
}

void ax_make_reflector(const ax_reflectors *r, int64_t i) {
    int length = r->length - i, unit = 1;
    char *head = ax_plane_from(r->rows, i, i).data;
    r->blas->larfg(&length, head, head + r->rows.col, &unit, r->tau + i * r->rows.col);
}

/* Writes 1 / tau, which is infinite for a reflector that does nothing. */
static void write_inverse(const ax_reflectors *r, int64_t i, bool conjugate, char *to) {
    double complex tau = ax_read_element(r->dtype, r->tau + i * r->rows.col);
    double complex inverse = tau == 0 ? INFINITY : 1 / (conjugate ? conj(tau) : tau);
    ax_kernels.cast[AX_C128][r->dtype](1, to, &inverse, NULL, NULL);
}

/* Applies a block at once, as c -= (c V^H) Y. Y solves a triangle of V V^H, with 1 / tau on its diagonal, against V.
 * The adjoint of the block has the other triangle. */
static bool apply_block(const ax_reflectors *r, bool adjoint, int64_t count, ax_plane c) {
    ax_dtype dtype = r->dtype;
    int64_t k = r->count, length = r->length, size = r->rows.col;
    int64_t long_bytes = k * ax_padded_pitch(dtype, length), short_pitch = ax_padded_pitch(dtype, k);
    if (!count) return true;
    AX_SCRATCH char *memory = ax_alloc(2 * long_bytes + (k + count) * short_pitch);
    if (!memory) return false;
    ax_plane v = ax_padded(dtype, memory, length), y = ax_padded(dtype, memory + long_bytes, length);
    ax_plane gram = ax_padded(dtype, memory + 2 * long_bytes, k), shares = ax_plane_from(gram, k, 0);
    ax_copy_plane(size, k, length, v, r->rows);
    ax_keep_triangle(k, k, v, true);
    for (int64_t i = 0; i < k; i++) ax_write_real(dtype, ax_plane_from(v, i, i).data, 1);
    ax_multiply(dtype, (ax_product){k, k, length, v, ax_transposed(v), gram, .conjugate_b = true});
    ax_multiply(dtype, (ax_product){count, k, length, c, ax_transposed(v), shares, .conjugate_b = true});
    for (int64_t i = 0; i < k; i++) write_inverse(r, i, adjoint, ax_plane_from(gram, i, i).data);
    ax_copy_plane(size, k, length, y, v);
    ax_substitute(dtype, k, (ax_triangle){gram, .lower = !adjoint}, length, y);
    ax_multiply(dtype, (ax_product){count, length, k, shares, y, c, .update = AX_SUBTRACT});
    return ax_carry_on();
}

/* Applies one reflector, or its adjoint, to at most UNBLOCKED rows. */
static void apply_one(const ax_reflectors *r, bool adjoint, int64_t count, ax_plane c) {
    _Alignas(AX_MAX_ITEMSIZE) char held[AX_MAX_ITEMSIZE], inverse[AX_MAX_ITEMSIZE], shares[UNBLOCKED * AX_MAX_ITEMSIZE];
    void (*eliminate)(const ax_elimination *) = ax_kernels.factoring[r->dtype].eliminate;
    int64_t size = r->rows.col;
    if (!count || ax_read_element(r->dtype, r->tau) == 0) return;
    memcpy(held, r->rows.data, size);
    ax_write_real(r->dtype, r->rows.data, 1);
    ax_kernels.product[r->dtype].dots(
        &(ax_product){count, 1, r->length, c, ax_transposed(r->rows), {shares, size, size}, .conjugate_b = true});
    write_inverse(r, 0, adjoint, inverse);
    eliminate(&(ax_elimination){count, 0, shares, .divisor = inverse});
    for (int64_t i = 0; i < count; i++)
        eliminate(&(ax_elimination){r->length, 1, c.data + i * c.row, r->rows.data, .factors = shares + i * size});
    memcpy(r->rows.data, held, size);
}

bool ax_factor_qr(const ax_reflectors *r, int64_t columns) {
    if (columns <= UNBLOCKED) {
        for (int64_t i = 0; i < r->count; i++) {
            ax_reflectors one = some_of(r, i, 1);
            ax_make_reflector(r, i);
            apply_one(&one, true, columns - i - 1, ax_plane_from(one.rows, 1, 0));
        }
        return true;
    }
    int64_t step = columns > block_size(r) ? block_size(r) : ax_round_up(columns / 2, UNBLOCKED);
    for (int64_t first = 0; first < r->count; first += step) {
        ax_reflectors block = some_of(r, first, ax_min(step, r->count - first));
        if (!ax_factor_qr(&block, block.count) ||
            !apply_block(&block, true, columns - first - block.count, ax_plane_from(block.rows, block.count, 0)))
            return false;
    }
    return true;
}

bool ax_apply_reflectors(const ax_reflectors *r, int64_t count, ax_plane vectors, bool from_identity) {
    int64_t step = count <= UNBLOCKED ? 1 : block_size(r);
    for (int64_t first = (ax_ceil_div(r->count, step) - 1) * step; first >= 0; first -= step) {
        ax_reflectors block = some_of(r, first, ax_min(step, r->count - first));
        int64_t skipped = from_identity ? first : 0;
        ax_plane c = ax_plane_from(vectors, skipped, first);
        if (step == 1) apply_one(&block, false, count - skipped, c);
        if (step > 1 && !apply_block(&block, false, count - skipped, c)) return false;
    }
    return true;
}
