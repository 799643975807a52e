#include "runtime/dtype.h"

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "kernels/kernels.h"
#include "runtime/error.h"

static atomic_int default_float = AX_F64;

void ax_set_default_float(const ax_dtype *dtype) {
    if (dtype && ax_kind_of(*dtype) == AX_REAL) default_float = *dtype;
}

int ax_default_float(void) { return default_float; }

static ax_dtype complex_of(ax_dtype real) { return real == AX_F64 ? AX_C128 : AX_C64; }

ax_dtype ax_default_dtype(ax_kind kind) {
    switch (kind) {
    case AX_BOOLEAN: return AX_BOOL;
    case AX_INTEGER: return AX_I64;
    case AX_REAL: return default_float;
    default: return complex_of(default_float);
    }
}

ax_dtype ax_floating_or_default(ax_dtype t) { return ax_is_floating(t) ? t : ax_default_dtype(AX_REAL); }

ax_dtype ax_floating_to_hold(ax_dtype t) {
    if (ax_is_floating(t) || ax_itemsize(t) > 2) return ax_floating_or_default(t);
    return ax_promote(t, AX_F16);
}

/* For a < b, so that `b` is the unsigned one if only one is. */
static ax_dtype promote_integers(ax_dtype a, ax_dtype b) {
    if (ax_is_signed(a) == ax_is_signed(b)) return b;
    if (ax_itemsize(a) > ax_itemsize(b)) return a;
    return b == AX_U64 ? AX_F64 : b - AX_U8 + AX_I16;
}

ax_dtype ax_promote(ax_dtype a, ax_dtype b) {
    if (a > b) return ax_promote(b, a);
    if (a == b || a == AX_BOOL) return b;
    if (!ax_is_floating(b)) return promote_integers(a, b);
    /* A float holds an integer of half its size. */
    int64_t needed = ax_is_floating(a) ? ax_itemsize(ax_real_of(a)) : 2 * ax_itemsize(a);
    ax_dtype real = ax_real_of(b);
    if (needed > ax_itemsize(real)) real = needed > 4 ? AX_F64 : AX_F32;
    if (ax_is_half(a) && ax_is_half(b)) real = AX_F32;
    return ax_is_complex(b) ? complex_of(real) : real;
}

ax_dtype ax_promote_weak(ax_dtype dtype, ax_kind scalar) {
    if (scalar <= ax_kind_of(dtype)) return dtype;
    return ax_is_floating(dtype) ? complex_of(dtype) : ax_default_dtype(scalar);
}

int ax_promote_dtypes(const ax_dtype *a, const ax_dtype *b) { return a && b ? (int)ax_promote(*a, *b) : -1; }

int ax_promote_scalar(const ax_dtype *dtype, const ax_scalar *scalar) {
    return dtype && scalar ? (int)ax_promote_weak(*dtype, scalar->kind) : -1;
}

bool ax_check_cast(ax_dtype from, ax_dtype to) {
    if (!ax_is_complex(from) || ax_is_complex(to) || to == AX_BOOL) return true;
    return ax_fail(AX_TYPE_ERROR, "casting %s to %s would discard the imaginary part; take real() or abs() first",
                   ax_dtype_name(from), ax_dtype_name(to));
}

ax_dtype ax_natural_dtype(const ax_scalar *scalar) {
    bool needs_top_bit = scalar->kind == AX_INTEGER && !scalar->huge && !ax_scalar_fits(scalar, AX_I64);
    return needs_top_bit ? AX_U64 : ax_default_dtype(scalar->kind);
}

ax_scalar ax_integer_scalar(int64_t value) {
    return (ax_scalar){.kind = AX_INTEGER, .negative = value < 0, .bits = value, .real = (double)value};
}

ax_scalar ax_real_scalar(double value) { return (ax_scalar){.kind = AX_REAL, .real = value}; }

bool ax_scalar_fits(const ax_scalar *scalar, ax_dtype dtype) {
    if (scalar->huge) return false;
    uint64_t highest = UINT64_MAX >> (64 - 8 * ax_itemsize(dtype) + ax_is_signed(dtype));
    return scalar->negative ? ax_is_signed(dtype) && ~scalar->bits <= highest : scalar->bits <= highest;
}

static bool store_integer(ax_scalar scalar, ax_dtype dtype, void *out) {
    if (scalar.kind == AX_REAL) {
        if (isnan(scalar.real)) return ax_fail(AX_VALUE_ERROR, "cannot convert NaN to %s", ax_dtype_name(dtype));
        scalar.negative = scalar.real <= -1;
        scalar.huge = scalar.real < -0x1p63 || scalar.real >= 0x1p64;
        if (!scalar.huge) scalar.bits = scalar.negative ? (uint64_t)(int64_t)scalar.real : (uint64_t)fabs(scalar.real);
    }
    if (ax_scalar_fits(&scalar, dtype)) {
        ax_kernels.cast[AX_U64][dtype](1, out, &scalar.bits, NULL, NULL);
        return true;
    }
    if (scalar.huge)
        return ax_fail(AX_OVERFLOW_ERROR, "%g is out of bounds for %s; use a floating dtype", scalar.real,
                       ax_dtype_name(dtype));
    return ax_fail(AX_OVERFLOW_ERROR, "%s%" PRIu64 " is out of bounds for %s; use a wider dtype",
                   scalar.negative ? "-" : "", scalar.negative ? -scalar.bits : scalar.bits, ax_dtype_name(dtype));
}

bool ax_store_scalar(const ax_scalar *scalar, ax_dtype dtype, void *out) {
    if (scalar->kind == AX_COMPLEX && !ax_check_cast(AX_C128, dtype)) return false;
    if (ax_kind_of(dtype) == AX_INTEGER) return store_integer(*scalar, dtype, out);
    if (scalar->huge && isinf(scalar->real) && dtype != AX_BOOL)
        return ax_fail(AX_OVERFLOW_ERROR, "the integer is too large to convert to %s", ax_dtype_name(dtype));
    double parts[2] = {scalar->real, scalar->imag};
    if (dtype == AX_F64)
        *(double *)out = scalar->real;
    else
        ax_kernels.cast[scalar->kind == AX_COMPLEX ? AX_C128 : AX_F64][dtype](1, out, parts, NULL, NULL);
    return true;
}

ax_scalar ax_load_scalar(const void *element, ax_dtype dtype) {
    _Alignas(AX_MAX_ITEMSIZE) char aligned[AX_MAX_ITEMSIZE];
    memcpy(aligned, element, ax_itemsize(dtype));
    double parts[2] = {0, 0};
    ax_kernels.cast[dtype][ax_is_complex(dtype) ? AX_C128 : AX_F64](1, parts, aligned, NULL, NULL);
    ax_scalar scalar = {.kind = ax_kind_of(dtype), .real = parts[0], .imag = parts[1]};
    if (!ax_is_floating(dtype)) {
        ax_kernels.cast[dtype][AX_U64](1, &scalar.bits, aligned, NULL, NULL);
        scalar.negative = scalar.real < 0;
    }
    return scalar;
}
