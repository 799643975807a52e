#include "machine/avx.h"

static void put(ax_buffer *code, int opcode, int bytes, int reg, int source, ax_x86_operand x, int following) {
    enum { NO_SHORT_OFFSET = INT32_MAX }; /* in the longer encoding one counts in the size of the memory */
    const int prefix = opcode >> 8 & 3, map = opcode >> 10 & 3, last = (~source & 15) << 3 | prefix;
    const int upper_base = x.is_memory ? 0 : x.base & 16;
    const int high = (reg & 8) >> 1 | ax_x86_extensions(x) | upper_base >> 3;
    const bool is_long = opcode & LONG || bytes == 64 || reg & 16 || upper_base || source & 16;
    if (is_long) {
        ax_x86_put(code, 0x62 | ((~high & 7) << 5 | (~reg & 16) | map) << 8, 2);
        ax_x86_put(code, !!(opcode & (W | LONG_W)) << 7 | 4 | last, 1);
        ax_x86_put(code, bytes / 32 << 5 | (~source & 16) >> 1 | !!(opcode & MASKED), 1);
    } else if (high & 3 || (opcode & (M3 | W)) != M1) {
        ax_x86_put(code, 0xc4 | ((~high & 7) << 5 | map) << 8 | (!!(opcode & W) << 7 | bytes / 32 << 2 | last) << 16,
                   3);
    } else {
        ax_x86_put(code, 0xc5 | ((~high & 4) << 5 | bytes / 32 << 2 | last) << 8, 2);
    }
    ax_x86_put(code, opcode, 1);
    ax_x86_put_operands(code, reg, x, following,
                        !is_long                            ? 1
                        : bytes == 64 && !(opcode & PARTLY) ? 64
                                                            : NO_SHORT_OFFSET);
}

void ax_avx_put(ax_buffer *code, int opcode, int bytes, int reg, int source, ax_x86_operand x) {
    put(code, opcode, bytes, reg, source, x, 0);
}

void ax_avx_put_with(ax_buffer *code, int opcode, int bytes, int reg, int source, ax_x86_operand x, int byte) {
    put(code, opcode, bytes, reg, source, x, 1), ax_x86_put(code, byte, 1);
}

void ax_avx_compare(ax_buffer *code, const ax_order *in, int flags, int out) {
    static const uint8_t predicates[AX_CODE_SELECT] = {[AX_CODE_UNEQUAL] = 0x04,
                                                       [AX_CODE_LESS] = 0x11,
                                                       [AX_CODE_AT_MOST] = 0x12,
                                                       [AX_CODE_AT_LEAST] = 0x1d,
                                                       [AX_CODE_GREATER] = 0x1e};
    static const int on_integers[2][4] = {{M1 | 0x74, M1 | 0x75, M1 | 0x76, M2 | LONG_W | 0x29},
                                          {M1 | 0x64, M1 | 0x65, M1 | 0x66, M2 | LONG_W | 0x37}};
    const int bytes = ax_order_bytes(in);
    if (ax_is_real_kind(in->kind))
        ax_avx_put_with(code, flags | ax_avx_form(in) | 0xc2, bytes, out, in->a, ax_x86_second(in),
                        predicates[in->code]);
    else
        ax_avx_put(code, flags | P66 | on_integers[in->code == AX_CODE_GREATER][ax_element_order(in)], bytes, out,
                   in->a, ax_x86_second(in));
}

bool ax_avx_reads_memory(const ax_order *in) { return in->kind != AX_KIND_WORD && in->code > AX_CODE_GATHER; }
