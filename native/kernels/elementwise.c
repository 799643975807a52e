/* The loops of the elementwise rows. The generator writes them from the op table's expressions. */
#include "kernels/scalar.h"

#include "generated/elementwise_loops.h"

void AX_FOR_ISA(ax_install_elementwise)(ax_kernel_table *table) { install_loops(table); }
