#include "machine/x86.h"

#include <string.h>

enum { AND = 0x23, SUBTRACT = 0x2b, XOR = 0x33, COMPARE = 0x3b, STORE = 0x89, LOAD = 0x8b, ADDRESS = 0x8d };
enum { MULTIPLY = 0xaf0f, MULTIPLY_BY_NUMBER = 0x69, WITH_NUMBER = 0x81, PREFETCH = 0x180f };

static const int saved[] = {AX_RBP, AX_RBX, 12, 13, 14, 15, AX_RAX}; /* the last only aligns the stack */
static const int passed[AX_MOST_PASSED] = {AX_RDI, AX_RSI, AX_RDX, AX_RCX, 8};
enum { SAVED = sizeof saved / sizeof *saved };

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
        if (has_sib) ax_x86_put(code, (x.index >= 0 ? x.index & 7 : HAS_SIB) << 3 | (x.base & 7), 1);
        ax_x86_put(code, mode == 1 ? x.offset / unit : x.offset, mode * mode);
    }
}

static void word(ax_buffer *code, int opcode, int reg, ax_x86_operand x) {
    ax_x86_put(code, 0x48 | (reg & 8) >> 1 | ax_x86_extensions(x), 1);
    ax_x86_put(code, opcode, 1 + (opcode > 0xff));
    ax_x86_put_operands(code, reg, x, 0, 1);
}

static void push_or_pop(ax_buffer *code, int opcode, int r) {
    if (r & 8) ax_x86_put(code, 0x41, 1);
    ax_x86_put(code, opcode | (r & 7), 1);
}

void ax_x86_begin(ax_buffer *code) {
    ax_x86_put(code, 0xfa1e0ff3, 4); /* endbr64 */
    for (int i = 0; i < SAVED; i++) push_or_pop(code, 0x50, saved[i]);
    word(code, LOAD, AX_RBP, ax_x86_register(passed[0]));
    for (int i = 0; i < 3; i++) word(code, STORE, passed[1 + i], ax_x86_memory(AX_RBP, -1, AX_FRAME_ARGUMENTS + 8 * i));
}

void ax_x86_link(char *end_of_jump, const char *target) {
    memcpy(end_of_jump - 4, &(int32_t){target - end_of_jump}, 4);
}

static void align_loop(ax_buffer *code) {
    static const uint64_t pauses[] = {0, 0x90, 0x9066, 0x1f0f, 0x401f0f, 0x441f0f, 0x441f0f66, 0x801f0f, 0x841f0f};
    for (int left; (left = -code->count & 15);) ax_x86_put(code, pauses[left > 8 ? 8 : left], left > 8 ? 8 : left);
}

/* Other code may be of the older kind, which is slow while the upper halves of the vectors are in use. */
static void leave_vectors(ax_buffer *code, int widest) {
    if (widest > 16) ax_x86_put(code, 0x77f8c5, 3);
}

static void arithmetic(ax_buffer *code, const ax_order *in) {
    if (in->code == AX_CODE_ADD) {
        word(code, ADDRESS, in->out, ax_x86_memory(in->a, in->b, in->b < 0 || in->a < 0 ? in->number : 0));
    } else if (in->b < 0) {
        word(code, MULTIPLY_BY_NUMBER, in->out, ax_x86_register(in->a)), ax_x86_put(code, in->number, 4);
    } else {
        int opcode = in->code == AX_CODE_AND ? AND : in->code == AX_CODE_SUBTRACT ? SUBTRACT : MULTIPLY;
        int sum = in->out == in->b ? AX_RAX : in->out;
        if (sum != in->a) word(code, LOAD, sum, ax_x86_register(in->a));
        word(code, opcode, sum, ax_x86_register(in->b));
        if (sum != in->out) word(code, LOAD, in->out, ax_x86_register(sum));
    }
}

static void branch(ax_buffer *code, const ax_order *in) {
    static const uint8_t conditions[] = {[AX_WHEN_EQUAL] = 4,     [AX_WHEN_UNEQUAL] = 5, [AX_WHEN_LESS] = 12,
                                         [AX_WHEN_AT_LEAST] = 13, [AX_WHEN_BELOW] = 2,   [AX_WHEN_NOT_BELOW] = 3};
    if (in->extra >= 0)
        ax_x86_put(code, 0x800f | conditions[in->when] << 8, 6);
    else if (in->b >= 0)
        word(code, COMPARE, in->a, ax_x86_register(in->b));
    else
        word(code, WITH_NUMBER, COMPARE >> 3, ax_x86_register(in->a)), ax_x86_put(code, in->number, 4);
}

static void call(ax_buffer *code, const ax_order *in, int widest) {
    for (int i = 0; i < AX_MOST_PASSED; i++)
        if (i < in->extra)
            word(code, LOAD, passed[i], ax_x86_memory(AX_RBP, -1, AX_FRAME_PASSED + 8 * i));
        else
            word(code, XOR, passed[i], ax_x86_register(passed[i]));
    leave_vectors(code, widest);
    ax_x86_put(code, 0xb848, 2), ax_x86_put(code, in->number, 8), ax_x86_put(code, 0xd0ff, 2); /* through RAX */
    if (in->out >= 0) word(code, LOAD, in->out, ax_x86_register(AX_RAX));
}

void ax_x86_emit_word(ax_buffer *code, const ax_order *in, int widest) {
    ax_x86_operand memory = ax_x86_memory(in->a, in->b, in->number);
    switch (in->code) {
    case AX_CODE_MOVE: word(code, LOAD, in->out, ax_x86_register(in->a)); break;
    case AX_CODE_LOAD: word(code, LOAD, in->out, memory); break;
    case AX_CODE_STORE: word(code, STORE, in->c, memory); break;
    case AX_CODE_PREFETCH: word(code, PREFETCH, 1, memory); break;
    case AX_CODE_JUMP: ax_x86_put(code, 0xe9, 5); break;
    case AX_CODE_JUMP_IF: branch(code, in); break;
    case AX_CODE_CALL: call(code, in, widest); break;
    case AX_CODE_LABEL:
        if (in->number) align_loop(code);
        break;
    case AX_CODE_RETURN:
        word(code, LOAD, AX_RAX, ax_x86_register(in->a));
        for (int i = SAVED - 1; i >= 0; i--) push_or_pop(code, 0x58, saved[i] == AX_RAX ? AX_RCX : saved[i]);
        leave_vectors(code, widest), ax_x86_put(code, 0xc3, 1);
        break;
    default: arithmetic(code, in);
    }
}
