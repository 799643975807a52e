/* Facts about dtypes, promotion, and the conversion of scalars. */
#pragma once

#include "arrayx.h"

typedef struct {
    const char *name;
    int size;
    ax_kind kind;
} ax_dtype_info;

static const ax_dtype_info ax_dtypes[AX_DTYPE_COUNT] = {
    [AX_BOOL] = {"bool", 1, AX_BOOLEAN},        [AX_I8] = {"int8", 1, AX_INTEGER},
    [AX_I16] = {"int16", 2, AX_INTEGER},        [AX_I32] = {"int32", 4, AX_INTEGER},
    [AX_I64] = {"int64", 8, AX_INTEGER},        [AX_U8] = {"uint8", 1, AX_INTEGER},
    [AX_U16] = {"uint16", 2, AX_INTEGER},       [AX_U32] = {"uint32", 4, AX_INTEGER},
    [AX_U64] = {"uint64", 8, AX_INTEGER},       [AX_F16] = {"float16", 2, AX_REAL},
    [AX_BF16] = {"bfloat16", 2, AX_REAL},       [AX_F32] = {"float32", 4, AX_REAL},
    [AX_F64] = {"float64", 8, AX_REAL},         [AX_C64] = {"complex64", 8, AX_COMPLEX},
    [AX_C128] = {"complex128", 16, AX_COMPLEX},
};

enum { AX_MAX_ITEMSIZE = 16 };

static inline const char *ax_dtype_name(ax_dtype t) { return ax_dtypes[t].name; }
static inline int64_t ax_itemsize(ax_dtype t) { return ax_dtypes[t].size; }
static inline ax_kind ax_kind_of(ax_dtype t) { return ax_dtypes[t].kind; }
static inline bool ax_is_signed(ax_dtype t) { return t >= AX_I8 && t <= AX_I64; }
static inline bool ax_is_unsigned(ax_dtype t) { return t >= AX_U8 && t <= AX_U64; }
static inline bool ax_is_half(ax_dtype t) { return t == AX_F16 || t == AX_BF16; }
static inline bool ax_is_floating(ax_dtype t) { return t >= AX_F16; }
static inline bool ax_is_complex(ax_dtype t) { return t >= AX_C64; }

/* The dtype of a real part. */
static inline ax_dtype ax_real_of(ax_dtype t) { return t == AX_C64 ? AX_F32 : t == AX_C128 ? AX_F64 : t; }

/* The dtype that arithmetic on `t` is done in. */
static inline ax_dtype ax_computed_as(ax_dtype t) { return ax_is_half(t) ? AX_F32 : t; }

ax_dtype ax_promote(ax_dtype a, ax_dtype b);
ax_dtype ax_promote_weak(ax_dtype dtype, ax_kind scalar);
ax_dtype ax_default_dtype(ax_kind kind);

/* `t` if it is floating, else the default float. */
ax_dtype ax_floating_or_default(ax_dtype t);

/* `t` if it is floating, else the narrowest float that holds it, with the default float for wide integers. */
ax_dtype ax_floating_to_hold(ax_dtype t);

/* Fails for a cast that would discard imaginary parts. */
bool ax_check_cast(ax_dtype from, ax_dtype to);

/* The default dtype for a scalar's kind, or uint64 for an integer that only it can hold. */
ax_dtype ax_natural_dtype(const ax_scalar *scalar);

ax_scalar ax_integer_scalar(int64_t value);
ax_scalar ax_real_scalar(double value);

/* Whether an integer scalar is in the range of an integer dtype. */
bool ax_scalar_fits(const ax_scalar *scalar, ax_dtype dtype);

/* Writes a scalar as one aligned element. Fails if it is out of an integer dtype's range, or is complex and
 * the dtype is real. */
bool ax_store_scalar(const ax_scalar *scalar, ax_dtype dtype, void *out);

/* Reads one element, aligned or not. */
ax_scalar ax_load_scalar(const void *element, ax_dtype dtype);
