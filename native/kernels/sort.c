/* Quicksort of integer keys. It moves them between two buffers, which spares a partition all branches. */
#include <math.h>

#include "kernels/vector.h"
#include "runtime/integers.h"

#define AX_JOIN_WORDS(a, b) AX_JOIN_WORDS_NOW(a, b)
#define AX_JOIN_WORDS_NOW(a, b) a##b

#if defined(__AVX2__) && !defined(__AVX512F__)
/* For each choice of the eight words of a vector: the numbers of those chosen and then of the others, in four bits
 * each. */
static uint32_t chosen_first[256];
#endif

#define SUFFIX I32
#define WIDTH 32
#define REAL F32
#include "kernels/sort.inc"

#define SUFFIX I64
#define WIDTH 64
#define REAL F64
#include "kernels/sort.inc"

void AX_FOR_ISA(ax_install_sorts)(ax_kernel_table *table) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    for (int choice = 0; choice < 256; choice++) {
        uint32_t numbers = 0;
        for (int turn = 15; turn >= 0; turn--)
            if ((choice >> turn % 8 & 1) == (turn < 8)) numbers = numbers << 4 | turn % 8;
        chosen_first[choice] = numbers;
    }
#endif
    table->sort[0] = kernels_I32, table->sort[1] = kernels_I64;
}
