/* What follows from an LU factorization with row pivoting: solutions, inverses and determinants. */
#include <complex.h>
#include <math.h>
#include <string.h>

#include "dense/triangular.h"
#include "ops/matrices.h"

/* What is known of a matrix to be solved with. */
enum { LOWER = 1, UPPER = 2, UNIT = 4 };

/* A member's spare memory holds what the factorization needs, its pivots, and the right-hand sides. */
static int64_t pivots_offset(const ax_batch *batch) { return ax_lu_spare_bytes(batch->dtype, batch->m); }

static int64_t sides_offset(const ax_batch *batch) {
    return pivots_offset(batch) + ax_round_up(ax_min(batch->m, batch->n) * sizeof(int), AX_ALIGNMENT);
}

static int *pivots_of(const ax_member *member) { return (int *)(member->spare + pivots_offset(member->batch)); }
static ax_plane factors_of(const ax_member *member) {
    return ax_padded(member->batch->dtype, member->a, member->batch->n);
}

static bool is_finite(double complex z) { return isfinite(creal(z)) && isfinite(cimag(z)); }

/* NaN or infinity anywhere in a matrix reaches a pivot, or the rest of the last one's row. So does an overflow, and
 * this tells the two apart. `lane` is the matrix's place in a bundle. */
static bool has_finite_input(const ax_member *member, int64_t lane) {
    const ax_batch *batch = member->batch;
    for (int i = 0; i < batch->m; i++)
        for (int j = 0; j < batch->n; j++)
            if (!is_finite(ax_read_element(batch->dtype, ax_plane_from(member->x, i, j).data + lane * member->step)))
                return false;
    return true;
}

/* Returns whether the matrix is singular. The factors of one that is not finite are all NaN. */
static bool factor(const ax_member *member, ax_plane x) {
    const ax_batch *batch = member->batch;
    ax_plane factors = factors_of(member);
    ax_copy_matrix(batch->size, batch->m, batch->n, factors, x, AX_WHOLE);
    bool singular = ax_factor_lu(batch->dtype, batch->m, batch->n, factors, pivots_of(member), member->spare);
    for (int j = 0; batch->m && j < batch->n; j++)
        if (!is_finite(ax_read_element(batch->dtype, ax_plane_from(factors, ax_min(j, batch->m - 1), j).data))) {
            if (has_finite_input(member, 0)) break;
            ax_set_nan(factors.data, batch->m * factors.row);
            return false;
        }
    return singular;
}

/* A pivot that overflowed would divide its row to zeros, so the solution is made NaN instead. */
static bool factor_to_solve(const ax_member *member) {
    bool singular = factor(member, member->x);
    ax_plane factors = factors_of(member);
    for (int i = 0; i < member->batch->n; i++)
        if (!is_finite(ax_read_element(member->batch->dtype, ax_plane_from(factors, i, i).data))) {
            ax_set_nan(factors.data, member->batch->n * factors.row);
            return false;
        }
    return singular;
}

static bool refuse_singular(void) {
    return ax_fail(AX_LINALG_ERROR, "the matrix is singular; pinv() gives a least-squares answer");
}

static bool solve_bundle(const ax_member *member) {
    const ax_bundle *bundle = &member->bundle;
    ax_dtype dtype = member->batch->dtype;
    int64_t size = ax_itemsize(dtype), elements = bundle->n * bundle->sides;
    bool singular = false;
    ax_kernels.factoring[dtype].reduce_bundle(bundle);
    ax_write_bundle(member, elements, bundle->b);
    for (int i = 0; i < bundle->n; i++)
        for (int64_t lane = 0; lane < bundle->count; lane++) {
            double pivot = ax_read_real(dtype, bundle->a + i * (bundle->n + 1) * bundle->pitch + lane * size);
            singular |= pivot == 0;
            if (!isfinite(pivot)) ax_set_nan(member->outputs[0] + lane * elements * size, elements * size);
        }
    return !singular || refuse_singular();
}

/* A copy of the right-hand sides. Rows that would crowd the cache are worked on elsewhere. */
static ax_plane load_sides(const ax_member *member) {
    const ax_batch *batch = member->batch;
    ax_plane b = batch->sides * batch->size % 512
                     ? ax_by_rows(batch, member->outputs[0], batch->sides)
                     : ax_padded(batch->dtype, member->spare + sides_offset(batch), batch->sides);
    ax_copy_matrix(batch->size, batch->n, batch->sides, b, member->other, AX_WHOLE);
    return b;
}

static void store_sides(const ax_member *member, ax_plane b) {
    if (b.data != member->outputs[0]) ax_write_matrix(member, 0, member->batch->n, member->batch->sides, b);
}

typedef struct {
    const ax_member *member;
    ax_plane from;
    const int *places;
} reordering;

static bool reorder_columns(void *context, int64_t begin, int64_t end) {
    const reordering r = *(reordering *)context;
    int64_t n = r.member->batch->n, size = r.from.col;
    for (; begin < end; begin++) {
        char *to = r.member->outputs[0] + begin * n * size, *row = r.from.data + begin * r.from.row;
        for (int64_t j = 0; size == 4 && j < n; j++) memcpy(to + r.places[j] * 4L, row + j * 4, 4);
        for (int64_t j = 0; size == 8 && j < n; j++) memcpy(to + r.places[j] * 8L, row + j * 8, 8);
        for (int64_t j = 0; size == 16 && j < n; j++) memcpy(to + r.places[j] * 16L, row + j * 16, 16);
    }
    return true;
}

/* The row exchanges are left until the end, when they are exchanges of columns. */
static bool invert_member(const ax_member *member) {
    const ax_batch *batch = member->batch;
    int n = batch->n, *places = (int *)member->spare, *pivots = pivots_of(member);
    if (factor_to_solve(member)) return refuse_singular();
    ax_plane b = ax_padded(batch->dtype, member->spare + sides_offset(batch), n);
    ax_set_identity(batch->dtype, n, n, b);
    ax_invert_lower(batch->dtype, n, (ax_triangle){factors_of(member), .lower = true, .unit = true}, b);
    ax_substitute(batch->dtype, n, (ax_triangle){factors_of(member), .lower = false}, n, b);
    for (int i = 0; i < n; i++) places[i] = i;
    for (int i = 0; i < n; i++) {
        int held = places[i];
        places[i] = places[pivots[i]], places[pivots[i]] = held;
    }
    return ax_parallel(n, 16.0 * n, reorder_columns, &(reordering){member, b, places});
}

static bool solve_member(const ax_member *member) {
    const ax_batch *batch = member->batch;
    if (factor_to_solve(member)) return refuse_singular();
    ax_plane b = load_sides(member);
    ax_exchange_rows(batch->dtype, batch->n, pivots_of(member), batch->sides, b);
    ax_substitute(batch->dtype, batch->n, (ax_triangle){factors_of(member), .lower = true, .unit = true}, batch->sides,
                  b);
    ax_substitute(batch->dtype, batch->n, (ax_triangle){factors_of(member), .lower = false}, batch->sides, b);
    store_sides(member, b);
    return true;
}

static bool substitute_member(const ax_member *member) {
    const ax_batch *batch = member->batch;
    ax_triangle a = {member->x, batch->options[0] & LOWER, batch->options[0] & UNIT, false};
    for (int i = 0; !a.unit && i < batch->n; i++)
        if (ax_read_element(batch->dtype, ax_plane_from(a.matrix, i, i).data) == 0)
            return ax_fail(AX_LINALG_ERROR, "the matrix is singular: element %d of its diagonal is zero", i);
    ax_plane b = load_sides(member);
    ax_substitute(batch->dtype, batch->n, a, batch->sides, b);
    store_sides(member, b);
    return true;
}

static ax_array *solve_as(int shape, const ax_array *a, const ax_array *b) {
    bool vector = b && b->ndim == 1;
    AX_LOCAL ax_array *column = vector ? ax_expand_dims(b, &(ax_ints){1, {1}}) : NULL;
    if (vector && !column) return NULL;
    const ax_array *sides = vector ? column : b;
    ax_batch batch;
    ax_plan_batch(&batch, a, sides, true);
    if (batch.failed) return NULL;
    if (sides && sides->shape[sides->ndim - 2] != batch.n)
        return ax_null(AX_VALUE_ERROR, "right-hand sides of shape %s do not fit matrices of shape %s", AX_SHAPE(b),
                       AX_SHAPE(a));
    batch.sides = sides ? sides->shape[sides->ndim - 1] : batch.n;
    batch.spare_bytes = sides_offset(&batch);
    if (!b || batch.sides * batch.size % 512 == 0)
        batch.spare_bytes += batch.n * ax_padded_pitch(batch.dtype, batch.sides);
    ax_add_output(&batch, batch.dtype, vector ? 1 : 2, batch.n, batch.sides);
    batch.options[0] = shape;
    ax_results results = !shape && ax_suits_bundles(&batch) ? ax_run_batch(&batch, AX_IN_BUNDLES, solve_bundle)
                                                            : ax_run_batch(&batch, AX_ONE_BY_ONE,
                                                                           shape ? substitute_member
                                                                           : b   ? solve_member
                                                                                 : invert_member);
    return results.count < 0 ? NULL : results.items[0];
}

ax_array *ax_solve(const ax_array *a, const ax_array *b) { return solve_as(0, a, b); }

ax_array *ax_triangular_solve(const ax_array *a, const ax_array *b, bool lower, bool unit) {
    return solve_as((lower ? LOWER : UPPER) | (unit ? UNIT : 0), a, b);
}

static bool lu_member(const ax_member *member) {
    const ax_batch *batch = member->batch;
    factor(member, member->x);
    ax_write_matrix(member, 0, batch->m, batch->n, factors_of(member));
    memcpy(member->outputs[1], pivots_of(member), ax_min(batch->m, batch->n) * sizeof(int));
    return true;
}

ax_results ax_pivoted_lu(const ax_array *x) {
    ax_batch batch;
    ax_plan_batch(&batch, x, NULL, false);
    ax_add_output(&batch, batch.dtype, 2, batch.m, batch.n);
    ax_add_output(&batch, AX_I32, 1, ax_min(batch.m, batch.n), 0);
    batch.spare_bytes = sides_offset(&batch);
    return ax_run_batch(&batch, AX_ONE_BY_ONE, lu_member);
}

ax_array *ax_row_order(const ax_array *pivots, int64_t rows) {
    int last = pivots->ndim - 1;
    if (last < 0 || ax_kind_of(pivots->dtype) != AX_INTEGER || pivots->shape[last] > rows)
        return ax_null(AX_VALUE_ERROR, "%s of shape %s are not pivots for %" PRId64 " rows",
                       ax_dtype_name(pivots->dtype), AX_SHAPE(pivots), rows);
    ax_window window;
    ax_open_window(&window, pivots)->shape[last] = rows;
    AX_LOCAL ax_array *swaps = ax_dense(pivots, AX_I64),
                      *out = swaps ? ax_new(last + 1, window.shape, AX_I64, pivots->device) : NULL;
    for (int64_t line = 0; out && ax_has_work(out) && line < out->size / rows; line++) {
        int64_t *order = (int64_t *)ax_data(out) + line * rows, count = pivots->shape[last];
        for (int64_t i = 0; i < rows; i++) order[i] = i;
        for (int64_t i = 0; i < count; i++) {
            int64_t other = ((int64_t *)ax_data(swaps))[line * count + i], held = order[i];
            if (other < 0 || other >= rows) return ax_null(AX_INDEX_ERROR, AX_OUT_OF_BOUNDS, other, last, rows);
            order[i] = order[other], order[other] = held;
        }
    }
    return ax_take(&out);
}

/* Moves the exponent of a number's larger part out of it. */
static double complex normalised(double complex z, int64_t *exponent) {
    double larger = fmax(fabs(creal(z)), fabs(cimag(z)));
    if (!isfinite(larger) || (larger > 0x1p-400 && larger < 0x1p400) || larger == 0) return z;
    int shift = ilogb(larger);
    *exponent += shift;
    return __builtin_complex(scalbn(creal(z), -shift), scalbn(cimag(z), -shift));
}

/* Writes the determinant of the member at `place` in the outputs, given its pivots. Their product keeps its exponent
 * apart, so that only a result out of range overflows. */
static void write_determinant(const ax_member *member, int64_t place, double sign, const char *pivots, int64_t step) {
    const ax_batch *batch = member->batch;
    bool is_complex = ax_is_complex(batch->dtype), is_sound = true;
    double complex product = sign;
    int64_t exponent = 0;
    for (int i = 0; i < batch->n; i++) {
        double complex pivot = normalised(ax_read_element(batch->dtype, pivots + i * step), &exponent);
        product = pivot == 0 || product == 0
                      ? 0
                      : normalised(is_complex ? product * pivot : creal(product) * creal(pivot), &exponent);
        is_sound &= is_finite(pivot);
    }
    if (!is_sound && !has_finite_input(member, place)) product = __builtin_complex((double)NAN, (double)NAN);
    if (batch->outputs.count == 2) {
        double magnitude = cabs(product), logarithm = log(magnitude) + exponent * M_LN2;
        ax_write_real(ax_real_of(batch->dtype), member->outputs[1] + place * (batch->size >> is_complex), logarithm);
        if (isinf(magnitude) && !is_complex)
            product = copysign(1, creal(product));
        else if (magnitude != 0)
            product /= magnitude;
    } else {
        product = __builtin_complex(scalbln(creal(product), exponent), scalbln(cimag(product), exponent));
    }
    ax_kernels.cast[AX_C128][batch->dtype](1, member->outputs[0] + place * batch->size, &product, NULL, NULL);
}

static bool determinant_member(const ax_member *member) {
    double sign = 1;
    factor(member, member->x);
    for (int i = 0; i < member->batch->n; i++) sign = pivots_of(member)[i] == i ? sign : -sign;
    write_determinant(member, 0, sign, member->a, factors_of(member).row + member->batch->size);
    return true;
}

/* The products are first taken plainly. One that leaves the middle of the range on its way is taken again. */
static bool determinant_bundle(const ax_member *member) {
    const ax_bundle *bundle = &member->bundle;
    const ax_dtype dtype = member->batch->dtype;
    const int64_t count = bundle->count, size = ax_itemsize(dtype), step = (bundle->n + 1) * bundle->pitch;
    double products[AX_LARGEST_BUNDLE], pivots[AX_LARGEST_BUNDLE];
    ax_kernels.factoring[dtype].reduce_bundle(bundle);
    ax_kernels.cast[dtype][AX_F64](count, products, bundle->notes, NULL, NULL);
    for (int i = 0; i < bundle->n; i++) {
        ax_kernels.cast[dtype][AX_F64](count, pivots, bundle->a + i * step, NULL, NULL);
        for (int64_t j = 0; j < count; j++) products[j] = fabs(products[j]) > 0x1p-900 ? products[j] * pivots[j] : 0;
    }
    ax_kernels.cast[AX_F64][dtype](count, member->outputs[0], products, NULL, NULL);
    for (int64_t j = 0; j < count; j++)
        if (member->batch->outputs.count == 2 || !(fabs(products[j]) > 0x1p-900 && fabs(products[j]) < INFINITY))
            write_determinant(member, j, ax_read_real(dtype, bundle->notes + j * size), bundle->a + j * size, step);
    return true;
}

ax_results ax_determinant(const ax_array *x, bool logarithm) {
    ax_batch batch;
    ax_plan_batch(&batch, x, NULL, true);
    batch.spare_bytes = sides_offset(&batch);
    ax_add_output(&batch, batch.dtype, 0, 0, 0);
    if (logarithm) ax_add_output(&batch, ax_real_of(batch.dtype), 0, 0, 0);
    return ax_suits_bundles(&batch) ? ax_run_batch(&batch, AX_IN_BUNDLES, determinant_bundle)
                                    : ax_run_batch(&batch, AX_ONE_BY_ONE, determinant_member);
}
