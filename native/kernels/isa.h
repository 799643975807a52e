/* What a kernel file knows of the instruction set that it is being built for, which AX_ISA names. */
#pragma once

#include "kernels/kernels.h"

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#endif

#if defined(__AVX512F__)
#define AX_VECTOR_BYTES 64
#elif defined(__AVX2__)
#define AX_VECTOR_BYTES 32
#else
#define AX_VECTOR_BYTES 16
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
#define AX_VECTOR_REGISTERS 32
#else
#define AX_VECTOR_REGISTERS 16
#endif

#if defined(__FMA__) || defined(__aarch64__)
#define AX_HAS_FMA 1
#else
#define AX_HAS_FMA 0
#endif

#define AX_JOIN_NOW(a, b) a##_##b
#define AX_JOIN(a, b) AX_JOIN_NOW(a, b)

/* The name of a function that exists once per instruction set. */
#define AX_FOR_ISA(name) AX_JOIN(name, AX_ISA)

/* In a template, the name of a function that exists once per SUFFIX. */
#define FN(name) AX_JOIN(name, SUFFIX)

#define AX_INLINE static inline __attribute__((always_inline))

/* Declares a vector type that may be read from any address, whatever is stored there. */
#define AX_VECTOR __attribute__((vector_size(AX_VECTOR_BYTES), aligned(1), may_alias))

/* Precedes a loop in which no iteration reads what another writes. */
#if defined(__clang__)
#define AX_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define AX_INDEPENDENT _Pragma("GCC ivdep")
#endif

#define AX_PRAGMA(text) _Pragma(#text)
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define AX_UNROLL(count) /* each copy of a loop's body would get its checks, and slow the build */
#else
#define AX_UNROLL(count) AX_PRAGMA(GCC unroll count)
#endif

/* A product that is rounded before it is used. GCC's vectoriser fuses products into alternating sums and differences
 * despite -ffp-contract=off, and a loop's body would then round otherwise than its tail. */
#if __has_builtin(__builtin_assoc_barrier)
#define AX_TIMES(a, b) __builtin_assoc_barrier((a) * (b))
#else
#define AX_TIMES(a, b) ((a) * (b))
#endif

/* Declares an `ax_loop`, which need not use all its inputs. */
#define AX_LOOP(name)                                                                                                  \
    static void name(int64_t n, void *out, const void *a, __attribute__((unused)) const void *b,                       \
                     __attribute__((unused)) const void *c)

void AX_FOR_ISA(ax_install_casts)(ax_kernel_table *table);
void AX_FOR_ISA(ax_install_philox)(ax_kernel_table *table);
void AX_FOR_ISA(ax_install_copies)(ax_kernel_table *table);
void AX_FOR_ISA(ax_install_elementwise)(ax_kernel_table *table);
void AX_FOR_ISA(ax_install_elementary)(ax_kernel_table *table);
void AX_FOR_ISA(ax_install_by_scalar)(ax_kernel_table *table);
void AX_FOR_ISA(ax_install_chains)(ax_kernel_table *table);
void AX_FOR_ISA(ax_install_folds)(ax_kernel_table *table);
void AX_FOR_ISA(ax_install_products)(ax_kernel_table *table);
void AX_FOR_ISA(ax_install_factoring)(ax_kernel_table *table);
void AX_FOR_ISA(ax_install_sorts)(ax_kernel_table *table);
void AX_FOR_ISA(ax_install_fft)(ax_kernel_table *table);
void AX_FOR_ISA(ax_install_layers)(ax_kernel_table *table);
void AX_FOR_ISA(ax_install_stored_rows)(ax_kernel_table *table);
void AX_FOR_ISA(ax_install_cells)(ax_kernel_table *table);
void AX_FOR_ISA(ax_install_cell_tiles)(ax_kernel_table *table);
