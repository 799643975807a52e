/* Matrix products without BLAS: for integers, and for floats where its set-up would cost more than the work. */
#include "kernels/scalar.h"

#define SUFFIX F32
#if defined(__AVX512F__)
#define MULTIPLY_ADD _mm512_fmadd_ps
#elif defined(__FMA__)
#define MULTIPLY_ADD _mm256_fmadd_ps
#endif
#include "kernels/product.inc"

#define SUFFIX F64
#if defined(__AVX512F__)
#define MULTIPLY_ADD _mm512_fmadd_pd
#elif defined(__FMA__)
#define MULTIPLY_ADD _mm256_fmadd_pd
#endif
#include "kernels/product.inc"

#define SUFFIX I32
#include "kernels/product.inc"

#define SUFFIX I64
#include "kernels/product.inc"

#define DEFINE_COMPLEX(dtype)                                                                                          \
    static void product_##dtype(const ax_product *p) {                                                                 \
        for (int64_t i = 0; i < p->m; i++)                                                                             \
            for (int64_t j = 0; j < p->n; j++) {                                                                       \
                ax_##dtype sum = 0;                                                                                    \
                for (int64_t l = 0; l < p->k; l++)                                                                     \
                    sum += ax_complex_multiply(*(ax_##dtype *)ax_plane_from(p->a, i, l).data,                          \
                                               *(ax_##dtype *)ax_plane_from(p->b, l, j).data);                         \
                *(ax_##dtype *)ax_plane_from(p->c, i, j).data = sum;                                                   \
            }                                                                                                          \
    }

DEFINE_COMPLEX(C64)
DEFINE_COMPLEX(C128)

void AX_FOR_ISA(ax_install_products)(ax_kernel_table *table) {
    table->product[AX_I32] = product_I32;
    table->product[AX_I64] = product_I64;
    table->product[AX_F32] = product_F32;
    table->product[AX_F64] = product_F64;
    table->product[AX_C64] = product_C64;
    table->product[AX_C128] = product_C128;
}
