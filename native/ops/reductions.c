/* The reductions, each as one or two folds. */
#include <float.h>
#include <math.h>

#include "ops/folding.h"

static const ax_scalar zero = {.kind = AX_BOOLEAN}, one = {.kind = AX_BOOLEAN, .bits = 1, .real = 1};

/* The nearest dtype that has a kernel. Integers of any width or sign sum and multiply alike as int64. */
static ax_dtype readable(ax_fold fold, ax_dtype dtype) {
    if (ax_kernels.fold[fold][dtype].along) return dtype;
    if (ax_is_half(dtype)) return readable(fold, AX_F32);
    return ax_is_complex(dtype) ? AX_C128 : ax_is_floating(dtype) ? AX_F64 : AX_I64;
}

static ax_dtype readable_floating(ax_fold fold, ax_dtype dtype) {
    return ax_is_floating(dtype) ? readable(fold, dtype) : AX_F64;
}

static ax_array *fold_over(ax_folding folding, const ax_array *x, const ax_ints *axes, bool keepdims,
                           const ax_scalar *identity) {
    uint64_t set;
    return ax_resolve_axes(axes, x->ndim, &set) ? ax_fold_axes(&folding, x, set, keepdims, identity) : NULL;
}

ax_array *ax_terms(const ax_array *x, const ax_dtype *asked, ax_dtype *result) {
    *result = asked ? *asked : ax_is_floating(x->dtype) ? x->dtype : ax_is_unsigned(x->dtype) ? AX_U64 : AX_I64;
    if (!ax_check_cast(x->dtype, *result)) return NULL;
    return ax_promote(x->dtype, *result) == *result ? ax_alias(x) : ax_copy(x, *result, false);
}

ax_array *ax_accumulate(ax_fold fold, const ax_array *x, const ax_ints *axes, const ax_dtype *asked, bool keepdims) {
    ax_dtype dtype;
    AX_LOCAL ax_array *terms = ax_terms(x, asked, &dtype);
    if (!terms) return NULL;
    bool same_kind = ax_kind_of(dtype) == ax_kind_of(terms->dtype) || !ax_is_floating(dtype);
    ax_dtype read_as = readable(fold, same_kind ? terms->dtype : dtype);
    const double *divisor = fold == AX_FOLD_SUM && ax_is_floating(read_as) ? &one.real : NULL;
    return fold_over((ax_folding){fold, read_as, dtype, .divisor = divisor}, terms, axes, keepdims,
                     fold == AX_FOLD_SUM ? &zero : &one);
}

ax_array *ax_extreme(ax_fold fold, const ax_array *x, const ax_ints *axes, bool keepdims) {
    return fold_over((ax_folding){fold, readable(fold, x->dtype), .dtype = x->dtype}, x, axes, keepdims, NULL);
}

static ax_array *fold_truths(ax_fold fold, const ax_array *x, const ax_ints *axes, bool keepdims) {
    ax_folding folding = {fold, AX_BOOL, .dtype = fold == AX_FOLD_SUM ? AX_I64 : AX_BOOL};
    return fold_over(folding, x, axes, keepdims, fold == AX_FOLD_MIN ? &one : &zero);
}

/* `any` or `all` of everything is often settled by the first few elements, so ever longer runs are tried in turn. */
ax_array *ax_truth(ax_fold fold, const ax_array *x, const ax_ints *axes, bool keepdims) {
    enum { FIRST_RUN = 1024, GROWTH = 16 };
    uint64_t set;
    if (!ax_resolve_axes(axes, x->ndim, &set)) return NULL;
    if (fold == AX_FOLD_SUM || x->size <= GROWTH * FIRST_RUN || __builtin_popcountll(set) < x->ndim ||
        !ax_has_data(x) || !ax_is_row_major(x))
        return fold_truths(fold, x, axes, keepdims);
    ax_window window;
    ax_array *run = ax_open_window(&window, x);
    for (int i = 0; i < x->ndim; i++) run->shape[i] = 1;
    run->strides[0] = ax_itemsize(x->dtype);
    for (int64_t done = 0;; run->offset += run->size * run->strides[0]) {
        ax_resize_axis(run, 0, ax_min(x->size - done, ax_max(FIRST_RUN, GROWTH * ax_min(done, x->size / GROWTH))));
        ax_array *found = fold_truths(fold, run, NULL, keepdims);
        if (!found || (done += run->size) == x->size || *ax_data(found) == (fold == AX_FOLD_MAX)) return found;
        ax_release(found);
    }
}

/* The first true element of a long mask, or false one, is often near the start, so ever longer prefixes are tried. */
static ax_array *locate_flat(ax_folding folding, const ax_array *flat, bool keepdims) {
    enum { FIRST_PREFIX = 1024, GROWTH = 16 };
    ax_window window;
    ax_array *prefix = ax_open_window(&window, flat);
    for (int64_t n = FIRST_PREFIX; flat->dtype == AX_BOOL && ax_has_data(flat) && n < flat->size / GROWTH;
         n *= GROWTH) {
        for (int i = 0; i < flat->ndim; i++) prefix->shape[i] = prefix->strides[i] = 1;
        ax_resize_axis(prefix, 0, n);
        ax_array *found = fold_over(folding, prefix, NULL, keepdims, NULL);
        if (!found || !ax_data(flat)[*(int64_t *)ax_data(found)] == (folding.fold == AX_FOLD_ARGMIN)) return found;
        ax_release(found);
    }
    return fold_over(folding, flat, NULL, keepdims, NULL);
}

ax_array *ax_locate(ax_fold fold, const ax_array *x, const int64_t *axis, bool keepdims) {
    ax_folding folding = {fold, readable(fold, x->dtype), .dtype = AX_I64};
    bool is_whole = !axis || (x->ndim == 1 && (*axis == 0 || *axis == -1) && ax_is_row_major(x));
    if (!is_whole) return fold_over(folding, x, &(ax_ints){1, {*axis}}, keepdims, NULL);
    AX_LOCAL ax_array *flat = ax_is_row_major(x) ? ax_alias(x) : ax_copy(x, x->dtype, true);
    return flat ? locate_flat(folding, flat, keepdims) : NULL;
}

static double count_over(const ax_array *x, uint64_t set) {
    double count = 1;
    for (int i = 0; i < x->ndim; i++) count *= ax_in_set(set, i) ? x->shape[i] : 1;
    return count;
}

/* The terms are multiplied by `factor`, unless that is 0, and the sum is divided by it. */
static ax_array *mean_as(ax_dtype dtype, const ax_array *x, uint64_t set, bool keepdims, double factor,
                         atomic_bool *overflowed) {
    double divisor = count_over(x, set) * (factor ? factor : 1);
    ax_scalar undefined = {.kind = ax_kind_of(dtype), .real = NAN, .imag = NAN};
    ax_folding folding = {
        AX_FOLD_SUM, readable_floating(AX_FOLD_SUM, x->dtype), dtype, NULL, &divisor, factor, .overflowed = overflowed};
    return ax_fold_axes(&folding, x, set, keepdims, &undefined);
}

/* Narrower numbers are summed and squared in double precision, where they always fit. */
static bool is_double(const ax_array *x) { return ax_real_of(x->dtype) == AX_F64; }

ax_array *ax_mean(const ax_array *x, const ax_ints *axes, bool keepdims) {
    uint64_t set;
    atomic_bool overflowed = false;
    if (!ax_resolve_axes(axes, x->ndim, &set)) return NULL;
    ax_dtype dtype = ax_floating_or_default(x->dtype);
    AX_LOCAL ax_array *means = mean_as(dtype, x, set, keepdims, 0, is_double(x) ? &overflowed : NULL);
    if (!means || !overflowed) return ax_take(&means);
    AX_LOCAL ax_array *again = mean_as(dtype, x, set, keepdims, 0x1p-64, NULL);
    if (!again) return NULL;
    double *mean = (double *)ax_data(means);
    for (int64_t i = 0; i < means->size << ax_is_complex(dtype); i++)
        if (!isfinite(mean[i])) mean[i] = ((const double *)ax_data(again))[i];
    return ax_take(&means);
}

/* Folds the real parts, and the imaginary ones if there are any, and adds the results in float64. */
static ax_array *fold_parts(ax_folding folding, const ax_array *x, uint64_t set, bool keepdims, ax_scalar identity) {
    AX_LOCAL ax_array *total = NULL;
    folding.read_as = readable_floating(folding.fold, ax_real_of(x->dtype));
    folding.dtype = AX_F64;
    for (int imaginary = 0; imaginary <= ax_is_complex(x->dtype); imaginary++) {
        AX_LOCAL ax_array *part = ax_part(x, imaginary), *centre = NULL;
        if (!part) return NULL;
        if (folding.fold == AX_FOLD_DEVIATIONS &&
            !(folding.operand = centre = mean_as(AX_F64, part, set, false, 0, NULL)))
            return NULL;
        AX_LOCAL ax_array *sum = ax_fold_axes(&folding, part, set, keepdims, &identity);
        if (!sum || (total && !ax_update(sum, "add", &(ax_operand){.array = total}))) return NULL;
        ax_release(total);
        total = ax_take(&sum);
    }
    return ax_take(&total);
}

/* A power of two that brings a line's squares into range, judged by their unscaled sum. */
static double rescaling(double sum) { return sum < 0x1p-900 ? 0x1p600 : sum < INFINITY ? 1 : 0x1p-600; }

/* A 1 for each line. */
static ax_array *new_scales(const ax_array *x, uint64_t set) {
    ax_ints shape = {0};
    for (; shape.count < x->ndim; shape.count++)
        shape.items[shape.count] = ax_in_set(set, shape.count) ? 1 : x->shape[shape.count];
    return ax_full(&shape, one, AX_F64, x->device);
}

static ax_array *variances_of(const ax_array *x, uint64_t set, double freedom, bool keepdims, atomic_bool *overflowed) {
    ax_folding folding = {AX_FOLD_DEVIATIONS, .divisor = &freedom, .overflowed = overflowed};
    return fold_parts(folding, x, set, keepdims, ax_real_scalar(NAN));
}

/* Replaces the variances that left the range by those of their lines, scaled. Returns the scales. */
static ax_array *rescale_variances(const ax_array *variances, const ax_array *x, uint64_t set, double freedom) {
    AX_LOCAL ax_array *scales = new_scales(x, set);
    if (!scales) return NULL;
    double *scale = (double *)ax_data(scales), *variance = (double *)ax_data(variances);
    for (int64_t i = 0; i < scales->size; i++) scale[i] = rescaling(variance[i]);
    /* Most such lines are constant or hold a NaN, which one pass shows without a copy. */
    AX_LOCAL ax_array *sums = fold_parts((ax_folding){AX_FOLD_SCALED_SQUARES, .operand = scales}, x, set, false, zero);
    if (!sums) return NULL;
    bool again = false;
    for (int64_t i = 0; i < scales->size; i++) {
        if (!isnormal(((const double *)ax_data(sums))[i])) scale[i] = 1;
        again |= scale[i] != 1;
    }
    if (!again) return ax_take(&scales);
    /* Centring twice takes away the rounding of the mean, whose square alone may be too large. */
    AX_LOCAL ax_array *scaled = ax_copy(x, x->dtype, false);
    if (!scaled || !ax_update(scaled, "multiply", &(ax_operand){.array = scales})) return NULL;
    AX_LOCAL ax_array *means = mean_as(x->dtype, scaled, set, true, 0, NULL);
    if (!means || !ax_update(scaled, "subtract", &(ax_operand){.array = means})) return NULL;
    AX_LOCAL ax_array *redone = variances_of(scaled, set, freedom, false, NULL);
    if (!redone) return NULL;
    for (int64_t i = 0; i < scales->size; i++)
        if (scale[i] != 1) variance[i] = ((const double *)ax_data(redone))[i];
    return ax_take(&scales);
}

ax_array *ax_variance(const ax_array *x, const ax_ints *axes, double correction, bool keepdims, bool root) {
    uint64_t set;
    if (!ax_resolve_axes(axes, x->ndim, &set)) return NULL;
    double freedom = count_over(x, set) - correction;
    if (freedom <= 0) freedom = NAN;
    ax_dtype dtype = ax_real_of(ax_floating_or_default(x->dtype));
    atomic_bool overflowed = false;
    AX_LOCAL ax_array *variances = variances_of(x, set, freedom, keepdims, is_double(x) ? &overflowed : NULL);
    if (!variances || !ax_has_work(variances)) return ax_finish_as(ax_take(&variances), dtype);
    double *variance = (double *)ax_data(variances);
    int64_t n = variances->size;
    bool is_outside = overflowed;
    for (ax_fold fold = AX_FOLD_MAX; root && is_double(x) && fold <= AX_FOLD_MIN; fold++)
        is_outside |= rescaling(ax_fold_doubles(fold, n, variance)) != 1;
    AX_LOCAL ax_array *scales = NULL;
    if (is_outside && freedom > 0 && !(scales = rescale_variances(variances, x, set, freedom))) return NULL;
    /* Where `var` is a normal number, `std` is its root to the bit. */
    for (int64_t i = 0; root && dtype != AX_F64 && i < n; i++)
        if (variance[i] >= FLT_MIN && variance[i] <= FLT_MAX) variance[i] = (float)variance[i];
    if (root) ax_kernels.elementwise[AX_OP_sqrt][AX_F64](n, variance, variance, NULL, NULL);
    for (int power = root ? 1 : 2; scales && power > 0; power--)
        ax_kernels.elementwise[AX_OP_divide][AX_F64](n, variance, variance, ax_data(scales), NULL);
    return ax_finish_as(ax_take(&variances), dtype);
}

ax_array *ax_euclidean_norm(const ax_array *x, const ax_ints *axes, bool keepdims) {
    uint64_t set;
    if (!ax_resolve_axes(axes, x->ndim, &set)) return NULL;
    AX_LOCAL ax_array *scales = new_scales(x, set);
    ax_folding folding = {AX_FOLD_SCALED_SQUARES, .operand = scales};
    AX_LOCAL ax_array *sums = scales ? fold_parts(folding, x, set, keepdims, zero) : NULL;
    if (sums && ax_has_work(sums)) {
        double *scale = (double *)ax_data(scales), *sum = (double *)ax_data(sums);
        bool again = false;
        for (int64_t i = 0; is_double(x) && i < sums->size; i++)
            again |= (scale[i] = rescaling(sum[i])) != 1 && !isnan(sum[i]);
        if (again) {
            ax_release(sums);
            if (!(sums = fold_parts(folding, x, set, keepdims, zero))) return NULL;
            sum = (double *)ax_data(sums);
        }
        ax_kernels.elementwise[AX_OP_sqrt][AX_F64](sums->size, sum, sum, NULL, NULL);
        if (again) ax_kernels.elementwise[AX_OP_divide][AX_F64](sums->size, sum, sum, scale, NULL);
    }
    return ax_finish_as(ax_take(&sums), ax_real_of(ax_floating_or_default(x->dtype)));
}

/* Takes over `x`, which may be NULL, and applies rows to it in turn. A binary one takes `count` as well. */
static ax_array *through(const ax_op *rows, ax_array *x, double count) {
    const ax_operand second = {.scalar = ax_integer_scalar(count)};
    for (; x && *rows != AX_OP_COUNT; rows++) {
        AX_LOCAL ax_array *operand = x;
        x = ax_elementwise(*rows, (const ax_operand *[3]){&(ax_operand){.array = operand}, &second});
    }
    return x;
}

/* The result has the dtype that the row gives for two terms. Like sums, floats are combined in double precision. */
static ax_array *fold_by_loop(const ax_reduction *r, const ax_array *x, uint64_t set, bool keepdims) {
    const ax_operand term = {.array = x};
    ax_mapping mapping;
    ax_dtype dtype, common;
    if (!ax_plan_loop(r->combine, 2, (const ax_operand *[]){&term, &term}, &mapping, &dtype, &common)) return NULL;
    ax_dtype wide = ax_is_floating(dtype) ? ax_promote(dtype, AX_F64) : dtype;
    ax_folding folding = {AX_FOLD_BY_LOOP, wide, dtype, .loop = ax_kernels.elementwise[r->combine][wide],
                          .cost = mapping.cost};
    return ax_fold_axes(&folding, x, set, keepdims, r->identity);
}

ax_array *ax_reduce(const ax_reduction *r, const ax_array *x, const ax_ints *axes, bool keepdims) {
    uint64_t set;
    if (!ax_resolve_axes(axes, x->ndim, &set)) return NULL;
    AX_LOCAL ax_array *terms = through(r->terms, ax_alias(x), 0);
    if (!terms) return NULL;
    ax_array *total;
    if (r->fold == AX_FOLD_BY_LOOP)
        total = fold_by_loop(r, terms, set, keepdims);
    else if (r->fold == AX_FOLD_SUM || r->fold == AX_FOLD_PROD)
        total = r->is_mean ? ax_mean(terms, axes, keepdims) : ax_accumulate(r->fold, terms, axes, NULL, keepdims);
    else
        total = ax_fold_axes(&(ax_folding){r->fold, readable(r->fold, terms->dtype), .dtype = terms->dtype}, terms, set,
                             keepdims, r->identity);
    return through(r->finish, total, count_over(x, set));
}
