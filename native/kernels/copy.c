/* Moves elements between layouts, whatever they mean. */
#include "kernels/element.h"
#include "kernels/isa.h"

/* For at least one vector. The C library's string instructions are several times slower on some CPUs when the two
 * addresses are a few bytes apart within a page, as those of a shifted slice are. */
static void copy_run(char *to, const char *from, int64_t bytes) {
    typedef char chunk AX_VECTOR;
    const int64_t width = sizeof(chunk);
    *(chunk *)to = *(const chunk *)from;
    AX_UNROLL(4)
    for (int64_t i = -(uintptr_t)to % width; i + width <= bytes; i += width) {
        *(chunk *)(to + i) = *(const chunk *)(from + i);
        __asm__("" ::: "memory"); /* or the compiler calls the library after all */
    }
    *(chunk *)(to + bytes - width) = *(const chunk *)(from + bytes - width);
}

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
