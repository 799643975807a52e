/* Chains of arithmetic, whose running value stays in the CPU's registers. */
#include <math.h>

#include "kernels/vector.h"
#include "runtime/integers.h"

#define SUFFIX F32
#define PICK(single, double_) single
#include "kernels/lanes.inc"
#include "kernels/chain.inc"

#define SUFFIX F64
#define PICK(single, double_) double_
#include "kernels/lanes.inc"
#include "kernels/chain.inc"

void AX_FOR_ISA(ax_install_chains)(ax_kernel_table *table) {
    table->chain[AX_F32] = chain_F32, table->chain[AX_F64] = chain_F64;
}
