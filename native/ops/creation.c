/* Arrays made from a rule. */
#include <math.h>

#include "ops/ops.h"

ax_array *ax_full(const ax_ints *shape, ax_scalar value, ax_dtype dtype, int device) {
    AX_LOCAL ax_array *out = ax_new(shape->count, shape->items, dtype, device);
    return out && ax_fill(out, value) ? ax_take(&out) : NULL;
}

ax_array *ax_eye(int64_t rows, int64_t cols, int64_t k, ax_dtype dtype, int device) {
    AX_LOCAL ax_array *out = ax_new_zeros(2, (int64_t[]){rows, cols}, dtype, device);
    AX_LOCAL ax_array *ones = out ? ax_diagonal(out, k) : NULL;
    return ones && ax_fill(ones, ax_integer_scalar(1)) ? ax_take(&out) : NULL;
}

/* Element `i` is start + i step, computed as `computed`: a 64-bit integer, which may wrap, or a double. */
typedef struct {
    ax_plane out;
    ax_dtype dtype, computed;
    ax_scalar start, step;
    double divisor; /* of `i`, where the step itself would underflow */
    double factor;  /* of the result, where the range would overflow */
    bool round_down;
} progression;

static bool fill_progression(void *context, int64_t begin, int64_t end) {
    enum { BLOCK = 1024 };
    const progression p = *(progression *)context;
    union {
        uint64_t integers[BLOCK];
        double reals[BLOCK];
    } block;
    for (; begin < end; begin += BLOCK) {
        int count = ax_min(BLOCK, end - begin);
        if (p.computed != AX_F64)
            for (int i = 0; i < count; i++) block.integers[i] = p.start.bits + (begin + i) * p.step.bits;
        else if (p.divisor == 1)
            for (int i = 0; i < count; i++)
                block.reals[i] = (p.start.real + ((double)begin + i) * p.step.real) * p.factor;
        else
            for (int i = 0; i < count; i++) block.reals[i] = p.start.real + (begin + i) / p.divisor * p.step.real;
        for (int i = 0; p.round_down && i < count; i++) block.reals[i] = floor(block.reals[i]);
        ax_store_tile(1, count, ax_plane_from(p.out, 0, begin), p.dtype, (char *)&block, p.computed);
    }
    return true;
}

/* Fills a vector, and sets its first element apart, as a step that is not finite would spoil it. */
static bool fill_vector(const ax_array *out, progression p, ax_scalar first) {
    if (!ax_has_work(out)) return true;
    p.out = (ax_plane){ax_data(out), 0, out->strides[0]};
    p.dtype = out->dtype;
    ax_parallel(out->size, 16, fill_progression, &p);
    if (p.round_down) first.real = floor(first.real);
    return ax_store_scalar(&first, out->dtype, ax_data(out));
}

static __int128 exact(ax_scalar integer) { return integer.negative ? (__int128)(int64_t)integer.bits : integer.bits; }

static bool holds(ax_dtype dtype, ax_scalar value) {
    ax_constant constant;
    return ax_open_constant(&constant, &value, dtype, 0) != NULL;
}

ax_array *ax_arange(ax_scalar start, ax_scalar stop, ax_scalar step, ax_kind kind, ax_dtype dtype, int device) {
    if (kind == AX_COMPLEX) return ax_null(AX_TYPE_ERROR, "the bounds and the step must be real");
    if (step.real == 0) return ax_null(AX_ZERO_DIVISION_ERROR, "the step must not be zero");
    progression p = {.computed = AX_F64, .start = start, .step = step, .divisor = 1, .factor = 1};
    double count = ceil((stop.real - start.real) / step.real);
    if (count == 0 && stop.real != start.real && !signbit(count)) count = 1; /* the quotient underflowed */
    ax_scalar last = ax_real_scalar(start.real + (count - 1) * step.real);
    int64_t length = count > 0 && count < 0x1p63 ? (int64_t)count : 0;
    if (kind == AX_INTEGER && !start.huge && !stop.huge && !step.huge) {
        __int128 steps = (exact(stop) - exact(start) + exact(step) + (step.negative ? 1 : -1)) / exact(step);
        __int128 final = exact(start) + (steps - 1) * exact(step);
        count = (double)steps;
        length = steps > 0 ? (int64_t)steps : 0;
        last = (ax_scalar){AX_INTEGER, .negative = final < 0, .bits = (uint64_t) final, .real = (double) final};
        if (!ax_is_floating(dtype) || (exact(start) <= INT64_MAX && final <= INT64_MAX)) p.computed = AX_I64;
    } else {
        p.step.real = (start.real + step.real) - start.real; /* as NumPy does, so that the values agree */
    }
    if (!(count < 0x1p63)) return ax_null(AX_VALUE_ERROR, "a range of %g elements cannot be made", count);
    if (length > 2 && dtype == AX_BOOL) return ax_null(AX_TYPE_ERROR, "a range of bool has at most two elements");
    if (length && !(holds(dtype, start) && holds(dtype, last))) return NULL;
    AX_LOCAL ax_array *out = ax_new(1, &length, dtype, device);
    return out && fill_vector(out, p, start) ? ax_take(&out) : NULL;
}

static bool fill_between(const ax_array *out, double start, double stop, bool endpoint) {
    double intervals = ax_max(out->size - endpoint, 1), factor = isinf(stop - start) ? 2 : 1;
    double span = stop / factor - start / factor, divisor = span / intervals == 0 ? intervals : 1;
    bool round_down = ax_kind_of(out->dtype) == AX_INTEGER;
    progression p = {.computed = AX_F64,
                     ax_real_scalar(start / factor),
                     ax_real_scalar(span / (intervals / divisor)),
                     divisor,
                     factor,
                     round_down};
    ax_scalar last = ax_real_scalar(round_down ? floor(stop) : stop);
    if (!fill_vector(out, p, ax_real_scalar(start))) return false;
    if (!endpoint || out->size < 2 || !ax_has_data(out)) return true;
    return ax_store_scalar(&last, out->dtype, ax_data(out) + (out->size - 1) * out->strides[0]);
}

ax_array *ax_linspace(ax_scalar start, ax_scalar stop, int64_t num, bool endpoint, ax_dtype dtype, int device) {
    if (num < 0) return ax_null(AX_VALUE_ERROR, "num must not be negative, and is %" PRId64, num);
    if ((start.kind == AX_COMPLEX || stop.kind == AX_COMPLEX) && !ax_check_cast(AX_C128, dtype)) return NULL;
    AX_LOCAL ax_array *out = ax_new(1, &num, dtype, device);
    for (int imaginary = 0; out && imaginary <= ax_is_complex(dtype); imaginary++) {
        AX_LOCAL ax_array *part = ax_part(out, imaginary);
        if (!part ||
            !fill_between(part, imaginary ? start.imag : start.real, imaginary ? stop.imag : stop.real, endpoint))
            return NULL;
    }
    return ax_take(&out);
}
