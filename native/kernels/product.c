/* Matrix products on one thread. */
#include "kernels/vector.h"
#include "runtime/integers.h"
#include "runtime/memory.h"

/* A block of the result has TALLEST rows of WIDEST vectors, which leaves registers for one row of `b` and a factor. */
#define TALLEST 6
#define WIDEST (AX_VECTOR_REGISTERS / 8)

/* A block takes 15 of AVX2's 16 registers. If the compiler may reorder its terms, it keeps a sum in memory, and the
 * loop then waits for that. */
#if defined(__AVX2__) && !defined(__AVX512F__)
#define KEEP_IN_ORDER(sum) __asm__ volatile("" : "+x"(sum))
#else
#define KEEP_IN_ORDER(sum) (void)0
#endif

enum { DOTS = AX_VECTOR_REGISTERS / 8 }; /* the dot products that are taken at once */
enum { BAND = 48 };                      /* the rows of `a` that are copied at once, if they are not dense */

#define SUFFIX F32
#include "kernels/product.inc"
#include "kernels/thin_product.inc"
#undef SUFFIX

#define SUFFIX F64
#include "kernels/product.inc"
#include "kernels/thin_product.inc"
#undef SUFFIX

#define SUFFIX I32
#include "kernels/product.inc"
#include "kernels/thin_product.inc"
#undef SUFFIX

#define SUFFIX I64
#include "kernels/product.inc"
#include "kernels/thin_product.inc"
#undef SUFFIX

#define SUFFIX C64
#define REAL F32
#include "kernels/complex_product.inc"

#define SUFFIX C128
#define REAL F64
#include "kernels/complex_product.inc"

void AX_FOR_ISA(ax_install_products)(ax_kernel_table *table) {
#define INSTALL(dtype, ...)                                                                                            \
    table->product[AX_##dtype] = (ax_product_kernels){product_##dtype, dots_##dtype, blend_##dtype, __VA_ARGS__}
#define INSTALL_REAL(dtype)                                                                                            \
    INSTALL(dtype, tiny_##dtype, symmetric_##dtype, packed_panel_##dtype, AX_LANES(ax_##dtype),                        \
            WIDEST *AX_LANES(ax_##dtype))
    INSTALL_REAL(I32), INSTALL_REAL(I64), INSTALL_REAL(F32), INSTALL_REAL(F64);
    INSTALL(C64, .tiny = NULL), INSTALL(C128, .tiny = NULL);
}
