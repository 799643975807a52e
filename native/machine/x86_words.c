#include "machine/x86_words.h"

#include <string.h>

#include "machine/avx.h"

#define REG ax_x86_register

enum {
    ADD = 0x03,
    OR = 0x0b,
    AND = 0x23,
    SUBTRACT = 0x2b,
    XOR = 0x33,
    COMPARE = 0x3b,
    STORE = 0x89,
    LOAD = 0x8b,
    ADDRESS = 0x8d
};
enum { MULTIPLY = 0xaf0f, MULTIPLY_BY_NUMBER = 0x69, WITH_NUMBER = 0x81, PREFETCH = 0x180f };
enum { MOVE_IF = 0x40, PUSH = 0x50, POP = 0x58, JUMP_IF = 0x80, TEST = 0x85, SET_IF = 0x90 };

static const int saved[] = {AX_RBP, AX_RBX, 12, 13, 14, 15, AX_RAX}; /* the last only aligns the stack */
static const int passed[AX_MOST_PASSED] = {AX_RDI, AX_RSI, AX_RDX, AX_RCX, 8};
enum { SAVED = sizeof saved / sizeof *saved };

static void sized(ax_buffer *code, bool is_wide, int opcode, int reg, ax_x86_operand x) {
    ax_x86_put(code, 0x40 | is_wide << 3 | (reg & 8) >> 1 | ax_x86_extensions(x), 1);
    ax_x86_put(code, opcode, 1 + (opcode > 0xff));
    ax_x86_put_operands(code, reg, x, 0, 1);
}

static void word(ax_buffer *code, int opcode, int reg, ax_x86_operand x) { sized(code, true, opcode, reg, x); }

static void push_or_pop(ax_buffer *code, int opcode, int r) {
    if (r & 8) ax_x86_put(code, 0x41, 1);
    ax_x86_put(code, opcode | (r & 7), 1);
}

void ax_x86_begin(ax_buffer *code) {
    ax_x86_put(code, 0xfa1e0ff3, 4); /* endbr64 */
    for (int i = 0; i < SAVED; i++) push_or_pop(code, PUSH, saved[i]);
    word(code, LOAD, AX_RBP, REG(passed[0]));
    for (int i = 0; i < 3; i++) word(code, STORE, passed[1 + i], ax_x86_memory(AX_RBP, -1, AX_FRAME_ARGUMENTS + 8 * i));
}

void ax_x86_link(char *end_of_jump, const char *target) {
    memcpy(end_of_jump - 4, &(int32_t){target - end_of_jump}, 4);
}

static void align_loop(ax_buffer *code, int bytes) {
    static const uint64_t pauses[] = {0, 0x90, 0x9066, 0x1f0f, 0x401f0f, 0x441f0f, 0x441f0f66, 0x801f0f, 0x841f0f};
    for (int left; (left = -code->count & (bytes - 1));)
        ax_x86_put(code, pauses[left > 8 ? 8 : left], left > 8 ? 8 : left);
}

/* Other code may be of the older kind, which is slow while the upper halves of the vectors are in use. */
static void leave_vectors(ax_buffer *code, int widest) {
    if (widest > 16) ax_x86_put(code, 0x77f8c5, 3);
}

static void move(ax_buffer *code, int out, int a) {
    if (out != a) word(code, LOAD, out, REG(a));
}

/* `opcode` is that of the form with a register. */
static void with_number(ax_buffer *code, int opcode, int r, int64_t number) {
    const bool is_short = number == (int8_t)number;
    word(code, WITH_NUMBER + 2 * is_short, opcode >> 3, REG(r)), ax_x86_put(code, number, is_short ? 1 : 4);
}

static void arithmetic(ax_buffer *code, const ax_order *in) {
    static const int opcodes[] = {[AX_CODE_ADD] = ADD,
                                  [AX_CODE_SUBTRACT] = SUBTRACT,
                                  [AX_CODE_MULTIPLY] = MULTIPLY,
                                  [AX_CODE_AND] = AND,
                                  [AX_CODE_OR] = OR,
                                  [AX_CODE_XOR] = XOR};
    const int opcode = opcodes[in->code], out = in->out;
    if (opcode == ADD && !in->extra) {
        word(code, ADDRESS, out, ax_x86_address(in, 0));
    } else if (in->b < 0 && opcode == MULTIPLY) {
        word(code, MULTIPLY_BY_NUMBER, out, REG(in->a)), ax_x86_put(code, in->number, 4);
    } else if (in->b < 0) {
        move(code, out, in->a), with_number(code, opcode, out, in->number);
    } else if (out == in->b && opcode != SUBTRACT) {
        word(code, opcode, out, REG(in->a));
    } else {
        const int sum = out == in->b ? AX_RAX : out;
        move(code, sum, in->a), word(code, opcode, sum, REG(in->b)), move(code, out, sum);
    }
}

/* It needs RDX, which waits on the stack. */
static void divide(ax_buffer *code, const ax_order *in) {
    const bool is_unsigned = in->extra & AX_DIVISION_UNSIGNED;
    push_or_pop(code, PUSH, AX_RDX), move(code, AX_RAX, in->a);
    if (!is_unsigned) ax_x86_put(code, 0x9948, 2); /* the sign, in RDX */
    if (is_unsigned) word(code, XOR, AX_RDX, REG(AX_RDX));
    word(code, 0xf7, is_unsigned ? 6 : 7, in->b == AX_RDX ? ax_x86_memory(AX_RSP, -1, 0) : REG(in->b));
    move(code, in->out, in->extra & AX_DIVISION_REMAINDER ? AX_RDX : AX_RAX);
    push_or_pop(code, POP, in->out == AX_RDX ? AX_RAX : AX_RDX);
}

/* MULX takes a factor in RDX, which waits in RAX. */
static void multiply_high(ax_buffer *code, const ax_order *in) {
    const int other = in->b == AX_RDX ? in->a : in->b;
    if (in->a == AX_RDX || in->b == AX_RDX) {
        ax_avx_put(code, PF2 | M2 | W | 0xf6, 16, in->out, in->out, REG(other));
        return;
    }
    move(code, AX_RAX, AX_RDX), move(code, AX_RDX, in->a);
    ax_avx_put(code, PF2 | M2 | W | 0xf6, 16, in->out, in->out, REG(other));
    if (in->out != AX_RDX) move(code, AX_RDX, AX_RAX);
}

static void shift(ax_buffer *code, const ax_order *in) {
    const int way = in->code - AX_CODE_SHIFT_LEFT;
    if (in->b >= 0)
        ax_avx_put(code, (int[]){P66, PF2, PF3}[way] | M2 | W | 0xf7, 16, in->out, in->b, REG(in->a));
    else
        move(code, in->out, in->a), word(code, 0xc1, "\4\5\7"[way], REG(in->out)), ax_x86_put(code, in->number, 1);
}

/* Sets a register to the low bytes of another, or to those in memory. */
static void extend(ax_buffer *code, const ax_order *in, ax_x86_operand x) {
    static const int opcodes[2][4] = {{0xb60f, 0xb70f, LOAD, LOAD}, {0xbe0f, 0xbf0f, 0x63, LOAD}};
    const bool is_signed = in->size < 8 && in->extra;
    sized(code, in->size != 4 || is_signed, opcodes[is_signed][__builtin_ctz(in->size)], in->out, x);
}

static void store(ax_buffer *code, const ax_order *in) {
    if (in->size == 2) ax_x86_put(code, 0x66, 1);
    sized(code, in->size == 8, STORE - (in->size == 1), in->c, ax_x86_address(in, 0));
}

static void convert(ax_buffer *code, const ax_order *in) {
    if (in->number == AX_KIND_WORD)
        extend(code, in, REG(in->a));
    else
        ax_avx_put(code, (in->number == AX_KIND_F32 ? PF3 : PF2) | M1 | W | 0x2c, 16, in->out, 0, REG(in->a));
}

static void compare(ax_buffer *code, const ax_order *in) {
    if (in->extra > 0)
        ax_avx_put(code, (in->extra == 8) * (P66 | LONG_W) | M1 | 0x2e, 16, in->a, 0, REG(in->b));
    else if (in->b >= 0)
        word(code, COMPARE, in->a, REG(in->b));
    else if (in->number)
        with_number(code, COMPARE, in->a, in->number);
    else
        word(code, TEST, in->a, REG(in->a));
}

static int on_condition(int opcode, int when) {
    static const uint8_t conditions[] = {[AX_WHEN_EQUAL] = 4,      [AX_WHEN_LESS] = 12,   [AX_WHEN_BELOW] = 2,
                                         [AX_WHEN_OVERFLOWED] = 0, [AX_WHEN_EXCEEDS] = 7, [AX_WHEN_REACHES] = 3};
    return 0x0f | (opcode | (conditions[when & ~1] ^ (when & 1))) << 8;
}

static void choose(ax_buffer *code, const ax_order *in) {
    const bool is_turned = in->out == in->b;
    if (!is_turned) move(code, in->out, in->a);
    word(code, on_condition(MOVE_IF, in->extra ^ is_turned), in->out, REG(is_turned ? in->a : in->b));
}

static void call(ax_buffer *code, const ax_order *in, int widest) {
    for (int i = 0; i < AX_MOST_PASSED; i++)
        if (i < in->extra)
            word(code, LOAD, passed[i], ax_x86_memory(AX_RBP, -1, AX_FRAME_PASSED + 8 * i));
        else
            word(code, XOR, passed[i], REG(passed[i]));
    leave_vectors(code, widest);
    ax_x86_put(code, 0xb848, 2), ax_x86_put(code, in->number, 8), ax_x86_put(code, 0xd0ff, 2); /* through RAX */
    if (in->out >= 0) word(code, LOAD, in->out, REG(AX_RAX));
}

void ax_x86_emit_word(ax_buffer *code, const ax_order *in, int widest) {
    switch (in->code) {
    case AX_CODE_MOVE: word(code, LOAD, in->out, REG(in->a)); break;
    case AX_CODE_LOAD: extend(code, in, ax_x86_address(in, 0)); break;
    case AX_CODE_STORE: store(code, in); break;
    case AX_CODE_PREFETCH: word(code, PREFETCH, 1, ax_x86_address(in, 0)); break;
    case AX_CODE_JUMP: ax_x86_put(code, 0xe9, 5); break;
    case AX_CODE_DIVIDE: divide(code, in); break;
    case AX_CODE_MULTIPLY_HIGH: multiply_high(code, in); break;
    case AX_CODE_SHIFT_LEFT ... AX_CODE_SHIFT_SIGNED: shift(code, in); break;
    case AX_CODE_CONVERT: convert(code, in); break;
    case AX_CODE_COMPARE: compare(code, in); break;
    case AX_CODE_SELECT: choose(code, in); break;
    case AX_CODE_TRUTH:
        sized(code, false, on_condition(SET_IF, in->extra), 0, REG(AX_RAX));
        sized(code, false, 0xb60f, in->out, REG(AX_RAX));
        break;
    case AX_CODE_JUMP_IF:
        if (in->extra >= 0) ax_x86_put(code, on_condition(JUMP_IF, in->when), 6);
        if (in->a >= 0) compare(code, in);
        break;
    case AX_CODE_CALL: call(code, in, widest); break;
    case AX_CODE_LABEL:
        if (in->number) align_loop(code, in->number);
        break;
    case AX_CODE_RETURN:
        word(code, LOAD, AX_RAX, REG(in->a));
        for (int i = SAVED - 1; i >= 0; i--) push_or_pop(code, POP, saved[i] == AX_RAX ? AX_RCX : saved[i]);
        leave_vectors(code, widest), ax_x86_put(code, 0xc3, 1);
        break;
    default: arithmetic(code, in);
    }
}
