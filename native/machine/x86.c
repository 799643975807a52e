#include "machine/x86.h"

void ax_x86_put(ax_buffer *code, uint64_t bytes, int count) {
    for (int i = 0; i < count; i++) code->bytes[code->count++] = bytes >> 8 * i;
}

void ax_x86_put_operands(ax_buffer *code, int reg, ax_x86_operand x, int following, int unit) {
    enum { HAS_SIB = 4, RELATIVE = 5 };
    reg = (reg & 7) << 3;
    if (!x.is_memory) {
        ax_x86_put(code, 0xc0 | reg | (x.base & 7), 1);
    } else if (x.base == AX_REGISTER_POOL) {
        ax_x86_put(code, reg | RELATIVE, 1);
        ax_x86_put(code, x.offset - (code->count + 4 + following), 4);
    } else {
        bool is_short = x.offset % unit == 0 && x.offset / unit == (int8_t)(x.offset / unit);
        bool has_sib = x.index >= 0 || (x.base & 7) == HAS_SIB;
        int mode = !x.offset && (x.base & 7) != RELATIVE ? 0 : is_short ? 1 : 2;
        ax_x86_put(code, mode << 6 | reg | (has_sib ? HAS_SIB : x.base & 7), 1);
        if (has_sib) ax_x86_put(code, (x.index >= 0 ? x.scale << 3 | (x.index & 7) : HAS_SIB) << 3 | (x.base & 7), 1);
        ax_x86_put(code, mode == 1 ? x.offset / unit : x.offset, mode * mode);
    }
}
