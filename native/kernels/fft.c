/* The arithmetic of Fourier transforms. Each vector lane holds a different line. */
#include "kernels/vector.h"

#include <math.h>

#define SUFFIX F32
#include "kernels/fft.inc"

#define SUFFIX F64
#include "kernels/fft.inc"

void AX_FOR_ISA(ax_install_fft)(ax_kernel_table *table) {
    table->fft[0] = kernels_F32;
    table->fft[1] = kernels_F64;
}
