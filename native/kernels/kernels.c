/* Built once. The kernels of every instruction set reach one another through the table. */
#include "kernels/kernels.h"

ax_kernel_table ax_kernels;
