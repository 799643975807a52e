/* The C type that stores each dtype, and the bits of floats. */
#pragma once

#include <complex.h>
#include <stdint.h>
#include <string.h>

typedef uint8_t ax_BOOL; /* any nonzero byte is true, as memory from other libraries may hold one */
typedef int8_t ax_I8;
typedef int16_t ax_I16;
typedef int32_t ax_I32;
typedef int64_t ax_I64;
typedef uint8_t ax_U8;
typedef uint16_t ax_U16;
typedef uint32_t ax_U32;
typedef uint64_t ax_U64;
typedef uint16_t ax_F16;
typedef uint16_t ax_BF16;
typedef float ax_F32;
typedef double ax_F64;
typedef float _Complex ax_C64;
typedef double _Complex ax_C128;

/* The bits of the widest element. */
typedef uint64_t ax_U128 __attribute__((vector_size(16)));

/* The C library defines these for GCC alone. */
#ifndef CMPLX
#define CMPLX(real, imag) __builtin_complex((double)(real), (double)(imag))
#define CMPLXF(real, imag) __builtin_complex((float)(real), (float)(imag))
#endif

#define AX_REINTERPRET(name, To, From)                                                                                 \
    static inline To name(From from) {                                                                                 \
        To to;                                                                                                         \
        memcpy(&to, &from, sizeof to);                                                                                 \
        return to;                                                                                                     \
    }

AX_REINTERPRET(ax_bits_F32, uint32_t, float)
AX_REINTERPRET(ax_bits_F64, uint64_t, double)
AX_REINTERPRET(ax_from_bits_F32, float, uint32_t)
AX_REINTERPRET(ax_from_bits_F64, double, uint64_t)

static inline uint64_t ax_scale_fraction(uint64_t high, uint64_t low, uint64_t count) {
    return count ? ((unsigned __int128)high * count + ((unsigned __int128)low * count >> 64)) >> 64 : high;
}

#define AX_INFINITY_BITS_F16 0x7c00
#define AX_INFINITY_BITS_BF16 0x7f80
