/* The encodings of AVX. An instruction takes the longer one, of AVX-512, if its width or its registers need that. */
#pragma once

#include "machine/x86.h"

/* An opcode has its legacy prefix, its map and its W bit, which with LONG_W is set only in the longer encoding. */
enum {
    P66 = 1 << 8,
    PF3 = 2 << 8,
    PF2 = 3 << 8,
    M1 = 1 << 10,
    M2 = 2 << 10,
    M3 = 3 << 10,
    W = 1 << 12,
    LONG_W = 1 << 13
};
enum {
    LONG = 1 << 14,   /* it has only that encoding */
    PARTLY = 1 << 15, /* its memory is less than a vector */
    MASKED = 1 << 16, /* by the register K1 */
};

enum { SHUFFLE_QUARTERS = LONG | P66 | M3 | 0x23 }; /* of 16 bytes each */

enum { AX_AVX_SPARE = 15 };

/* The prefix and the map of real arithmetic. One lane takes the scalar form, so the others may hold anything. */
static inline int ax_avx_form(const ax_order *in) {
    return M1 | (in->kind == AX_KIND_F64 ? LONG_W | (in->lanes > 1 ? P66 : PF2) : in->lanes > 1 ? 0 : PF3);
}

/* `source` is 0 if the instruction has none. The second has a byte at its end. */
void ax_avx_put(ax_buffer *code, int opcode, int bytes, int reg, int source, ax_x86_operand x);
void ax_avx_put_with(ax_buffer *code, int opcode, int bytes, int reg, int source, ax_x86_operand x, int byte);

/* Writes a comparison into `out`. With LONG among the `flags`, that is a register for masks. */
void ax_avx_compare(ax_buffer *code, const ax_order *in, int flags, int out);

bool ax_avx_reads_memory(const ax_order *in);
