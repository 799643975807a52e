/* The inner loops of the factorizations. */
#include "kernels/scalar.h"
#include "kernels/vector.h"
#include "runtime/integers.h"

/* The scalar forms round as the vector forms do, so that equal rows cancel exactly. */
#define LESS_REAL_PRODUCT(sum, a, b) (AX_HAS_FMA ? fma(-(a), b, sum) : (sum) - (a) * (b))
#define LESS_COMPLEX_PRODUCT(sum, a, b)                                                                                \
    __builtin_complex(LESS_REAL_PRODUCT(LESS_REAL_PRODUCT(creal(sum), creal(a), creal(b)), -cimag(a), cimag(b)),       \
                      LESS_REAL_PRODUCT(LESS_REAL_PRODUCT(cimag(sum), creal(a), cimag(b)), cimag(a), creal(b)))

#define SUFFIX F32
#define REAL F32
#define PARTS 1
#define LESS_PRODUCT LESS_REAL_PRODUCT
#include "kernels/elimination.inc"

#define SUFFIX F64
#define REAL F64
#define PARTS 1
#define LESS_PRODUCT LESS_REAL_PRODUCT
#include "kernels/elimination.inc"

#define SUFFIX C64
#define REAL F32
#define PARTS 2
#define LESS_PRODUCT LESS_COMPLEX_PRODUCT
#include "kernels/elimination.inc"

#define SUFFIX C128
#define REAL F64
#define PARTS 2
#define LESS_PRODUCT LESS_COMPLEX_PRODUCT
#include "kernels/elimination.inc"

#define SUFFIX F32
#include "kernels/bundle.inc"

#define SUFFIX F64
#include "kernels/bundle.inc"

static void exchange(int64_t bytes, char *first, char *second) {
    int64_t i = 0;
    for (; i + AX_VECTOR_BYTES <= bytes; i += AX_VECTOR_BYTES) {
        ax_vector_bytes *a = (ax_vector_bytes *)(first + i), *b = (ax_vector_bytes *)(second + i), held = *a;
        *a = *b, *b = held;
    }
    if (i == bytes) return;
    ax_vector_bytes held = ax_load_part(first + i, bytes - i);
    ax_store_part(first + i, bytes - i, ax_load_part(second + i, bytes - i));
    ax_store_part(second + i, bytes - i, held);
}

void AX_FOR_ISA(ax_install_factoring)(ax_kernel_table *table) {
#define INSTALL(dtype, ...)                                                                                            \
    table->factoring[AX_##dtype] =                                                                                     \
        (ax_factoring_kernels){eliminate_##dtype, factor_panel_##dtype, exchange, __VA_ARGS__}
    INSTALL(F32, reduce_bundle_F32, cholesky_bundle_F32), INSTALL(F64, reduce_bundle_F64, cholesky_bundle_F64);
    INSTALL(C64, NULL, NULL), INSTALL(C128, NULL, NULL);
}
