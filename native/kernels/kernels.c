/* Built once. The kernels of every instruction set reach one another through the table. */
#include "kernels/kernels.h"

#include <pthread.h>
#include <stddef.h>

ax_kernel_table ax_kernels;

float ax_half_values[1 << 16];

static void fill_half_values(void) {
    for (int i = 0; i < 1 << 16; i++)
        ax_kernels.cast[AX_F16][AX_F32](1, ax_half_values + i, &(uint16_t){i}, NULL, NULL);
}

void ax_fill_half_values(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_half_values);
}
