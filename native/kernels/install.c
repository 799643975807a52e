#include "kernels/isa.h"

void AX_FOR_ISA(ax_install)(ax_kernel_table *table) {
    AX_FOR_ISA(ax_install_casts)(table);
    AX_FOR_ISA(ax_install_copies)(table);
    AX_FOR_ISA(ax_install_elementwise)(table);
    AX_FOR_ISA(ax_install_elementary)(table);
    AX_FOR_ISA(ax_install_by_scalar)(table);
    AX_FOR_ISA(ax_install_chains)(table);
    AX_FOR_ISA(ax_install_folds)(table);
    AX_FOR_ISA(ax_install_products)(table);
    AX_FOR_ISA(ax_install_factoring)(table);
    AX_FOR_ISA(ax_install_sorts)(table);
    AX_FOR_ISA(ax_install_fft)(table);
    AX_FOR_ISA(ax_install_layers)(table);
    AX_FOR_ISA(ax_install_stored_rows)(table);
    AX_FOR_ISA(ax_install_cells)(table);
    AX_FOR_ISA(ax_install_cell_tiles)(table);
    AX_FOR_ISA(ax_install_philox)(table);
}
