/* What the emitters for x86-64 share: registers and operands. */
#pragma once

#include "machine/orders.h"

enum { AX_RAX, AX_RCX, AX_RDX, AX_RBX, AX_RSP, AX_RBP, AX_RSI, AX_RDI };

/* RAX is spare, and RBP holds the frame. */
enum { AX_X86_WORDS = 0xffce, AX_X86_PRESERVED = 0xf008 };

/* A register, or the memory at base + (index << scale) + offset. The base may be the pool. */
typedef struct {
    bool is_memory;
    int base, index;
    int64_t offset;
    int scale;
} ax_x86_operand;

static inline ax_x86_operand ax_x86_register(int r) { return (ax_x86_operand){false, r % AX_FIRST_VECTOR, -1, 0, 0}; }

static inline ax_x86_operand ax_x86_memory(int base, int index, int64_t offset) {
    return (ax_x86_operand){true, base == AX_REGISTER_FRAME ? AX_RBP : base, index, offset, 0};
}

/* The memory of an order, so many bytes further. */
static inline ax_x86_operand ax_x86_address(const ax_order *in, int64_t further) {
    ax_x86_operand x = ax_x86_memory(in->a, in->b, in->number + further);
    return x.scale = in->scale, x;
}

/* The operand `b`, which may be in its home. */
static inline ax_x86_operand ax_x86_second(const ax_order *in) {
    return in->b >= 0 ? ax_x86_register(in->b) : ax_x86_memory(in->b, -1, in->number);
}

/* The fourth bits of the index and of the base, as a prefix wants them. */
static inline int ax_x86_extensions(ax_x86_operand x) {
    return (x.index >= 0 && x.index & 8) << 1 | (x.base >= 0 && x.base & 8);
}

/* Writes the low bytes of a number. */
void ax_x86_put(ax_buffer *code, uint64_t bytes, int count);

/* Writes the ModRM byte and the address. So many bytes follow in the instruction, and a short offset counts in `unit`.
 */
void ax_x86_put_operands(ax_buffer *code, int reg, ax_x86_operand x, int following, int unit);
