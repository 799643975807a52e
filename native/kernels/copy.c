/* Moves elements between layouts, whatever they mean. */
#include "kernels/element.h"
#include "kernels/isa.h"

#define SUFFIX U8
#define SIZE 1
#include "kernels/copy.inc"

#define SUFFIX U16
#define SIZE 2
#include "kernels/copy.inc"

#define SUFFIX U32
#define SIZE 4
#include "kernels/copy.inc"

#define SUFFIX U64
#define SIZE 8
#include "kernels/copy.inc"

#define SUFFIX U128
#define SIZE 16
#include "kernels/copy.inc"

void AX_FOR_ISA(ax_install_copies)(ax_kernel_table *table) {
#define INSTALL(slot, suffix) (table->copy[slot] = copy_##suffix, table->compress[slot] = compress_##suffix)
    INSTALL(0, U8);
    INSTALL(1, U16);
    INSTALL(2, U32);
    INSTALL(3, U64);
    INSTALL(4, U128);
}
