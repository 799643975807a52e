/* The rounds of Philox4x32-10, of Salmon, Moraes, Dror and Shaw (2011), with a block in each vector lane. */
#include <string.h>

#include "kernels/vector.h"

/* Each lane has a word in its low half. What its high half holds does not count. */
typedef unsigned long long lanes AX_VECTOR;
enum { LANES = sizeof(lanes) / 8, TOGETHER = 2 };

AX_INLINE lanes product(lanes a, uint32_t b) {
#if defined(AX_INTRINSIC)
    typedef long long words AX_VECTOR;
    return (lanes)AX_INTRINSIC(mul_epu32)((words)a, (words){0} + b);
#else
    for (int l = 0; l < LANES; l++) a[l] = (uint64_t)(uint32_t)a[l] * b;
    return a;
#endif
}

static void philox(uint64_t key, uint64_t draw, uint64_t first, int count, uint32_t *words) {
    lanes numbers = {0};
    for (int l = 0; l < LANES; l++) numbers[l] = first + l;
    for (int i = 0; i < count; i += TOGETHER * LANES) {
        lanes c[TOGETHER][4];
        for (int u = 0; u < TOGETHER; u++, numbers += (uint64_t)LANES)
            c[u][0] = numbers, c[u][1] = numbers >> 32, c[u][2] = (lanes){0} + draw, c[u][3] = c[u][2] >> 32;
        uint64_t k[2] = {key, key >> 32};
        AX_UNROLL(10)
        for (int round = 0; round < 10; round++, k[0] += 0x9e3779b9, k[1] += 0xbb67ae85) {
            AX_UNROLL(2)
            for (int u = 0; u < TOGETHER; u++) {
                lanes low = product(c[u][0], 0xd2511f53), high = product(c[u][2], 0xcd9e8d57);
                c[u][0] = high >> 32 ^ c[u][1] ^ k[0], c[u][1] = high;
                c[u][2] = low >> 32 ^ c[u][3] ^ k[1], c[u][3] = low;
            }
        }
        uint64_t halves[2][TOGETHER * LANES];
        for (int u = 0; u < TOGETHER; u++)
            for (int h = 0; h < 2; h++)
                *(lanes *)(halves[h] + u * LANES) = (c[u][2 * h] & UINT32_MAX) | c[u][2 * h + 1] << 32;
        for (int l = 0; l < TOGETHER * LANES && i + l < count; l++)
            memcpy(words + 4 * (i + l), &halves[0][l], 8), memcpy(words + 4 * (i + l) + 2, &halves[1][l], 8);
    }
}

void AX_FOR_ISA(ax_install_philox)(ax_kernel_table *table) { table->philox = philox; }
