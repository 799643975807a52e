#include "machine/arm.h"

#include <string.h>

enum { POOL = 27, FRAME = 28, FRAME_POINTER = 29, STACK = 31, ZERO = 31 };

static const uint32_t ADD = 0x8b000000, SUBTRACT = 0xcb000000, AND = 0x8a000000, OR = 0xaa000000, MULTIPLY = 0x9b007c00;
static const uint32_t XOR = 0xca000000, HIGH_PRODUCT = 0x9bc07c00, SIGNED_HIGH_PRODUCT = 0x9b407c00,
                      CHOOSE = 0x9a800000;
static const uint32_t FIELD = 0xd3400000, SIGNED_FIELD = 0x93400000; /* of bits, after a rotation to the right */
static const uint32_t ADD_NUMBER = 0x91000000, SUBTRACT_NUMBER = 0xd1000000, SETS_FLAGS = 1 << 29;
static const uint32_t STORE = 0xf9000000, LOADS = 1 << 22, PREFETCH = 0xf9800000;
static const uint32_t JUMP = 0x14000000, JUMP_IF = 0x54000000, NOTHING = 0xd503201f;

static void put(ax_buffer *code, uint32_t instruction) {
    memcpy(code->bytes + code->count, &instruction, 4), code->count += 4;
}

void ax_arm_put(ax_buffer *code, uint32_t opcode, int d, int n, int m) {
    put(code, opcode | (m & 31) << 16 | (n & 31) << 5 | (d & 31));
}

/* The first instruction fills the other quarters with the sign. */
void ax_arm_set(ax_buffer *code, int r, int64_t number) {
    static const uint32_t ZEROING = 0xd2800000, INVERTING = 0x92800000, KEEPING = 0xf2800000;
    const uint16_t filling = number < 0 ? 0xffff : 0;
    put(code, (filling ? INVERTING : ZEROING) | (uint16_t)(number ^ filling) << 5 | r);
    for (int quarter = 1; quarter < 4; quarter++) {
        uint16_t bits = number >> 16 * quarter;
        if (bits != filling) put(code, KEEPING | quarter << 21 | bits << 5 | r);
    }
}

/* With `flags`, a negative number is subtracted just as well as its magnitude is added. */
static void add_number(ax_buffer *code, uint32_t flags, int out, int a, int64_t number) {
    if (-4096 < number && number < 4096)
        ax_arm_put(code, flags | (number > 0 ? ADD_NUMBER | number << 10 : SUBTRACT_NUMBER | -number << 10), out, a, 0);
    else
        ax_arm_set(code, AX_ARM_SPARE, -number), ax_arm_put(code, flags | SUBTRACT, out, a, AX_ARM_SPARE);
}

static void move(ax_buffer *code, int out, int a) { ax_arm_put(code, OR, out, ZERO, a); }

static int base_of(const ax_order *in) {
    return in->a == AX_REGISTER_FRAME ? FRAME : in->a == AX_REGISTER_POOL ? POOL : in->a;
}

static void add_index(ax_buffer *code, int out, const ax_order *in) {
    ax_arm_put(code, ADD | in->scale << 10, out, base_of(in), in->b);
}

void ax_arm_find_address(ax_buffer *code, const ax_order *in) {
    if (in->b >= 0) add_index(code, AX_ARM_ADDRESS, in);
    if (in->b < 0 || in->number)
        add_number(code, 0, AX_ARM_ADDRESS, in->b < 0 ? base_of(in) : AX_ARM_ADDRESS, in->number);
}

void ax_arm_access(ax_buffer *code, uint32_t opcode, int bytes, int r, const ax_order *in) {
    const uint32_t unscaled = opcode & ~(1u << 24), indexed = unscaled | 0x206800;
    const int64_t offset = in->number;
    int base = base_of(in);
    const bool is_indexed = in->b >= 0 && !offset && (!in->scale || 1 << in->scale == bytes);
    if (in->b >= 0 && !is_indexed) add_index(code, base = AX_ARM_ADDRESS, in);
    if (is_indexed)
        ax_arm_put(code, indexed | !!in->scale << 12, r, base, in->b);
    else if (offset >= 0 && offset % bytes == 0 && offset / bytes < 4096)
        ax_arm_put(code, opcode | offset / bytes << 10, r, base, 0);
    else if (-256 <= offset && offset < 256)
        ax_arm_put(code, unscaled | (offset & 511) << 12, r, base, 0);
    else
        ax_arm_set(code, AX_ARM_SPARE, offset), ax_arm_put(code, indexed, r, base, AX_ARM_SPARE);
}

static void access_frame(ax_buffer *code, uint32_t opcode, int r, int offset) {
    ax_arm_put(code, opcode | offset / 8 << 10, r, FRAME, 0);
}

/* The first of each pair of registers that the caller expects back. Of the vectors, that is only the low half. */
static const int saved[] = {FRAME_POINTER, 19, 21, 23, 25, 27, 40, 42, 44, 46};
enum { SAVED = sizeof saved / sizeof *saved };

static void save_or_restore(ax_buffer *code, uint32_t loads) {
    for (int i = 0; i < SAVED; i++) {
        uint32_t pair = saved[i] < AX_FIRST_VECTOR ? 0xa9000000 : 0x6d000000;
        ax_arm_put(code, pair | loads | 2 * i << 15 | (saved[i] + 1) % 32 << 10, saved[i], STACK, 0);
    }
}

void ax_arm_begin(ax_buffer *code) {
    add_number(code, 0, STACK, STACK, -16 * SAVED), save_or_restore(code, 0);
    ax_arm_put(code, ADD_NUMBER, FRAME_POINTER, STACK, 0);
    const int64_t here = code->count;
    put(code, 0x10000000 | POOL), add_number(code, 0, POOL, POOL, -here); /* its own address, less its place */
    move(code, FRAME, 0);
    for (int i = 0; i < 3; i++) access_frame(code, STORE, 1 + i, AX_FRAME_ARGUMENTS + 8 * i);
}

/* A jump on a condition reaches 1 MiB. Beyond that it skips, on the opposite condition, a jump that takes the place of
 * the NOTHING after it. */
void ax_arm_link(char *end_of_jump, const char *target) {
    uint32_t last[2];
    memcpy(last, end_of_jump - 8, 8);
    const int64_t distance = (target - end_of_jump) / 4 + 2; /* from the first of those */
    if (last[1] == NOTHING && -(1 << 18) <= distance && distance < 1 << 18) {
        last[0] |= (distance & 0x7ffff) << 5;
    } else {
        if (last[1] == NOTHING) last[0] ^= 2 << 5 | 1;
        last[1] = JUMP | ((distance - 1) & 0x3ffffff);
    }
    memcpy(end_of_jump - 8, last, 8);
}

static uint32_t condition(int when) {
    static const uint8_t conditions[] = {[AX_WHEN_EQUAL] = 0,      [AX_WHEN_LESS] = 11,    [AX_WHEN_BELOW] = 3,
                                         [AX_WHEN_OVERFLOWED] = 6, [AX_WHEN_EXCEEDS] = 12, [AX_WHEN_REACHES] = 10};
    return conditions[when & ~1] ^ (when & 1);
}

static void compare_reals(ax_buffer *code, bool is_double, int a, int b) {
    ax_arm_put(code, 0x1e202000 | is_double << 22, 0, a, b);
}

static void compare(ax_buffer *code, const ax_order *in) {
    if (in->extra > 0)
        compare_reals(code, in->extra == 8, in->a, in->b);
    else if (in->b >= 0)
        ax_arm_put(code, SUBTRACT | SETS_FLAGS, ZERO, in->a, in->b);
    else
        add_number(code, SETS_FLAGS, ZERO, in->a, -in->number);
}

/* Returns the register of `b`, or one that has `number`. */
static int second(ax_buffer *code, const ax_order *in) {
    if (in->b < 0) ax_arm_set(code, AX_ARM_SPARE, in->number);
    return in->b < 0 ? AX_ARM_SPARE : in->b;
}

static void add(ax_buffer *code, const ax_order *in) {
    const uint32_t flags = in->extra ? SETS_FLAGS : 0;
    if (in->b >= 0 && flags) ax_arm_put(code, ADD | flags, in->out, in->a, in->b);
    if (in->b >= 0 && !flags) add_index(code, in->out, in);
    if (in->b < 0 || in->number) add_number(code, flags, in->out, in->b < 0 ? base_of(in) : in->out, in->number);
}

/* A product fits if its high half is the sign of its low one. */
static void multiply(ax_buffer *code, const ax_order *in) {
    const int b = second(code, in);
    if (in->extra) ax_arm_put(code, SIGNED_HIGH_PRODUCT, AX_ARM_ADDRESS, in->a, b);
    ax_arm_put(code, MULTIPLY, in->out, in->a, b);
    if (!in->extra) return;
    ax_arm_put(code, SUBTRACT | SETS_FLAGS | 2 << 22 | 63 << 10, ZERO, AX_ARM_ADDRESS, in->out);
    ax_arm_put(code, 0xfa400000 | condition(AX_WHEN_EQUAL) << 12, 1, ZERO, ZERO); /* or else the flag of overflow */
}

static void divide(ax_buffer *code, const ax_order *in) {
    const int quotient = in->extra & AX_DIVISION_REMAINDER ? AX_ARM_SPARE : in->out;
    ax_arm_put(code, 0x9ac00800 | !(in->extra & AX_DIVISION_UNSIGNED) << 10, quotient, in->a, in->b);
    if (quotient != in->out) ax_arm_put(code, 0x9b008000 | in->a << 10, in->out, quotient, in->b);
}

static void shift(ax_buffer *code, const ax_order *in) {
    const int way = in->code - AX_CODE_SHIFT_LEFT, count = in->number;
    if (in->b >= 0)
        ax_arm_put(code, 0x9ac02000 | way << 10, in->out, in->a, in->b);
    else if (in->code == AX_CODE_SHIFT_LEFT)
        ax_arm_put(code, FIELD | (-count & 63) << 16 | (63 - count) << 10, in->out, in->a, 0);
    else
        ax_arm_put(code, (way == 1 ? FIELD : SIGNED_FIELD) | count << 16 | 63 << 10, in->out, in->a, 0);
}

/* Arm gives 0 for a NaN, and the highest word for a float beyond that, which no float is. */
static void convert(ax_buffer *code, const ax_order *in) {
    const uint32_t unless_overflowed = CHOOSE | condition(AX_WHEN_FITS) << 12;
    const bool is_double = in->number == AX_KIND_F64;
    if (in->number == AX_KIND_WORD) {
        ax_arm_put(code, (in->extra ? SIGNED_FIELD : FIELD) | (8 * in->size - 1) << 10, in->out, in->a, 0);
        return;
    }
    put(code, 0xd2f00000 | AX_ARM_SPARE); /* the lowest word */
    ax_arm_put(code, 0x9e380000 | is_double << 22, in->out, in->a, 0);
    compare_reals(code, is_double, in->a, in->a), ax_arm_put(code, unless_overflowed, in->out, in->out, AX_ARM_SPARE);
    add_number(code, SETS_FLAGS, ZERO, in->out, 1), ax_arm_put(code, unless_overflowed, in->out, in->out, AX_ARM_SPARE);
}

static void access_word(ax_buffer *code, uint32_t way, int r, const ax_order *in) {
    ax_arm_access(code, 0x39000000 | (uint32_t)__builtin_ctz(in->size) << 30 | way, in->size, r, in);
}

static void call(ax_buffer *code, const ax_order *in) {
    for (int i = 0; i < in->extra; i++) access_frame(code, STORE | LOADS, i, AX_FRAME_PASSED + 8 * i);
    for (int i = in->extra; i < AX_MOST_PASSED; i++) move(code, i, ZERO);
    ax_arm_set(code, AX_ARM_SPARE, in->number), ax_arm_put(code, 0xd63f0000, 0, AX_ARM_SPARE, 0);
    if (in->out > 0) move(code, in->out, 0);
}

void ax_arm_emit_word(ax_buffer *code, const ax_order *in) {
    switch (in->code) {
    case AX_CODE_MOVE: move(code, in->out, in->a); break;
    case AX_CODE_LOAD: access_word(code, in->size < 8 && in->extra ? 2 * LOADS : LOADS, in->out, in); break;
    case AX_CODE_STORE: access_word(code, 0, in->c, in); break;
    case AX_CODE_PREFETCH: ax_arm_access(code, PREFETCH, 8, 0, in); break;
    case AX_CODE_ADD: add(code, in); break;
    case AX_CODE_SUBTRACT:
        ax_arm_put(code, SUBTRACT | (in->extra ? SETS_FLAGS : 0), in->out, in->a, second(code, in));
        break;
    case AX_CODE_MULTIPLY: multiply(code, in); break;
    case AX_CODE_AND: ax_arm_put(code, AND, in->out, in->a, second(code, in)); break;
    case AX_CODE_OR: ax_arm_put(code, OR, in->out, in->a, second(code, in)); break;
    case AX_CODE_XOR: ax_arm_put(code, XOR, in->out, in->a, second(code, in)); break;
    case AX_CODE_DIVIDE: divide(code, in); break;
    case AX_CODE_MULTIPLY_HIGH: ax_arm_put(code, HIGH_PRODUCT, in->out, in->a, in->b); break;
    case AX_CODE_SHIFT_LEFT ... AX_CODE_SHIFT_SIGNED: shift(code, in); break;
    case AX_CODE_CONVERT: convert(code, in); break;
    case AX_CODE_COMPARE: compare(code, in); break;
    case AX_CODE_SELECT: ax_arm_put(code, CHOOSE | condition(in->extra) << 12, in->out, in->b, in->a); break;
    case AX_CODE_TRUTH: /* else zero plus one */
        ax_arm_put(code, CHOOSE | condition(in->extra ^ 1) << 12 | 1 << 10, in->out, ZERO, ZERO);
        break;
    case AX_CODE_JUMP: put(code, JUMP); break;
    case AX_CODE_JUMP_IF:
        if (in->extra >= 0) put(code, JUMP_IF | condition(in->when)), put(code, NOTHING);
        if (in->a >= 0) compare(code, in);
        break;
    case AX_CODE_CALL: call(code, in); break;
    case AX_CODE_LABEL:
        while (in->number && code->count % in->number) put(code, NOTHING);
        break;
    case AX_CODE_RETURN:
        move(code, 0, in->a), save_or_restore(code, LOADS), add_number(code, 0, STACK, STACK, 16 * SAVED);
        put(code, 0xd65f03c0);
        break;
    }
}
