/* The emitter for aarch64. Two lanes of 4 bytes are the low half of a register, and the rest may hold anything. */
#include "machine/arm.h"

enum { SPARE = AX_FIRST_VECTOR + 31 };

/* FULL marks an instruction on all 16 bytes, or on the upper half. DOUBLE marks 8-byte lanes, and otherwise those of
 * floats have 4, as have those of integers with INTEGERS. */
enum { FULL = 1 << 30, DOUBLE = 1 << 22, INTEGERS = 2 << 22, LOADS = 1 << 22 };
enum {
    OR = 0x0ea01c00,
    NARROW = 0x0e212800, /* to bytes, and in the place of DOUBLE to 2 or 4 */
    SIGN_EXTEND = 0x0f20a400,
    LONG_PRODUCT = 0x2ea0c000,
    REAL_GREATER = 0x2ea0e400,
};

#define PUT ax_arm_put

static uint32_t width_of(const ax_order *in) { return ax_kind_bytes(in->kind) == 8 || in->lanes == 4 ? FULL : 0; }

static uint32_t double_of(const ax_order *in) { return ax_kind_bytes(in->kind) == 8 ? DOUBLE : 0; }
static uint32_t form_of(const ax_order *in) { return width_of(in) | double_of(in); }

static void move(ax_buffer *code, int out, int a) {
    if (out != a) PUT(code, OR | FULL, out, a, a);
}

/* Loads or stores the first 1 to 16 bytes of a register. A load clears the others. */
static void move_bytes(ax_buffer *code, uint32_t loads, int bytes, int r, const ax_order *at) {
    ax_arm_access(code, 0x3d000000 | loads | (bytes == 16 ? 1 << 23 : (uint32_t)__builtin_ctz(bytes) << 30), bytes, r,
                  at);
}

/* The instruction for the element at a byte of a register, whose memory is at AX_ARM_ADDRESS. */
static uint32_t on_element(int size, int place) {
    return 0x0d000000 | (place >> 3) * FULL | (size == 8 ? 0x21 : size / 2 << 4 | (place & 7)) << 10;
}

/* With `advances`, the address then grows by AX_ARM_SPARE. */
static void access_element(ax_buffer *code, uint32_t opcode, int r, bool advances) {
    PUT(code, opcode | advances << 23, r, AX_ARM_ADDRESS, advances ? AX_ARM_SPARE : 0);
}

static void load(ax_buffer *code, const ax_order *in) {
    enum { REPEATING = 0x4d40c000, ZERO_EXTEND = 0x2f00a400 };
    if (in->lanes == 1 || in->extra == in->size) {
        move_bytes(code, LOADS, in->lanes * in->size, in->out, in);
    } else {
        ax_arm_find_address(code, in);
        if (in->extra) ax_arm_set(code, AX_ARM_SPARE, in->extra);
        access_element(code, REPEATING | __builtin_ctz(in->size) << 10, in->out, in->extra);
        for (int lane = 1; in->extra && lane < in->lanes; lane++)
            access_element(code, LOADS | on_element(in->size, lane * in->size), in->out, lane + 1 < in->lanes);
    }
    for (int size = in->size; in->lanes > 1 && size < 4; size *= 2)
        PUT(code, ZERO_EXTEND | size << 19, in->out, in->out, 0);
}

static void store(ax_buffer *code, const ax_order *in) {
    if (in->lanes == 1 || in->extra == in->size) {
        int from = in->c;
        for (int size = 2; in->lanes > 1 && size >= in->size; size /= 2, from = SPARE)
            PUT(code, NARROW | size / 2 * DOUBLE, SPARE, from, 0);
        move_bytes(code, 0, in->lanes * in->size, from, in);
        return;
    }
    ax_arm_find_address(code, in), ax_arm_set(code, AX_ARM_SPARE, in->extra);
    for (int lane = 0; lane < in->lanes; lane++)
        access_element(code, on_element(in->size, lane * ax_kind_bytes(in->kind)), in->c, lane + 1 < in->lanes);
}

static void lane_to_word(ax_buffer *code, int out, int a, int lane) { PUT(code, 0x4e083c00 | lane << 20, out, a, 0); }

static void any_lane(ax_buffer *code, const ax_order *in) {
    const int bytes = ax_order_bytes(in);
    if (bytes == 16) PUT(code, NARROW | DOUBLE, SPARE, in->a, 0);
    if (bytes > 4) lane_to_word(code, in->out, bytes == 16 ? SPARE : in->a, 0);
    if (bytes == 4) PUT(code, 0x1e260000, in->out, in->a, 0);
}

static void gather(ax_buffer *code, const ax_order *in) {
    const ax_order at = {.a = in->a, .b = AX_ARM_SPARE};
    lane_to_word(code, AX_ARM_SPARE, in->b, 0), move_bytes(code, LOADS, in->size, in->out, &at);
    if (in->lanes == 1) return;
    lane_to_word(code, AX_ARM_SPARE, in->b, 1), ax_arm_find_address(code, &at);
    access_element(code, LOADS | on_element(in->size, in->size), in->out, false);
}

static void convert(ax_buffer *code, const ax_order *in) {
    enum {
        TO_INTEGER = 0x0ea1b800 | FULL,
        TO_REAL = 0x0e21d800 | FULL,
        WIDEN_REAL = 0x0e617800,
        NARROW_REAL = 0x0e616800
    };
    static const uint32_t steps[4][4][2] = {
        [AX_KIND_F32] = {[AX_KIND_F64] = {WIDEN_REAL}, [AX_KIND_I32] = {TO_INTEGER}},
        [AX_KIND_F64] = {[AX_KIND_F32] = {NARROW_REAL}, [AX_KIND_I32] = {TO_INTEGER | DOUBLE, NARROW | INTEGERS}},
        [AX_KIND_I32] = {[AX_KIND_F32] = {TO_REAL},
                         [AX_KIND_F64] = {SIGN_EXTEND, TO_REAL | DOUBLE},
                         [AX_KIND_I64] = {SIGN_EXTEND}},
        [AX_KIND_I64] = {[AX_KIND_I32] = {NARROW | INTEGERS}},
    };
    const uint32_t *step = steps[in->number][in->kind];
    PUT(code, step[0] | (in->extra ? FULL : 0), in->out, in->a, 0);
    if (step[1]) PUT(code, step[1], in->out, in->out, 0);
}

/* Each of the three instructions overwrites another of the operands. */
static void choose(ax_buffer *code, int out, int mask, int where_set, int elsewhere) {
    if (out == elsewhere)
        PUT(code, 0x6ea01c00, out, where_set, mask);
    else if (out == where_set)
        PUT(code, 0x6ee01c00, out, elsewhere, mask);
    else
        move(code, out, mask), PUT(code, 0x6e601c00, out, where_set, elsewhere);
}

static void multiply_add(ax_buffer *code, const ax_order *in) {
    if (in->lanes == 1) {
        PUT(code, 0x1f000000 | double_of(in) | (in->c & 31) << 10, in->out, in->a, in->b);
        return;
    }
    const int sum = in->out != in->c && (in->out == in->a || in->out == in->b) ? SPARE : in->out;
    move(code, sum, in->c), PUT(code, 0x0e20cc00 | form_of(in), sum, in->a, in->b), move(code, in->out, sum);
}

/* By a register there are only shifts to the left, which take a negative count. */
static void shift(ax_buffer *code, const ax_order *in) {
    const uint32_t is_unsigned = (in->code == AX_CODE_SHIFT_RIGHT) << 29, width = 8 * ax_kind_bytes(in->kind);
    const bool is_left = in->code == AX_CODE_SHIFT_LEFT;
    if (in->b >= 0) {
        if (!is_left) PUT(code, 0x2e20b800 | INTEGERS | form_of(in), SPARE, in->b, 0);
        PUT(code, 0x0e204400 | is_unsigned | INTEGERS | form_of(in), in->out, in->a, is_left ? in->b : SPARE);
    } else if (!in->number) {
        move(code, in->out, in->a);
    } else if (is_left) {
        PUT(code, 0x0f005400 | width_of(in) | (width + in->number) << 16, in->out, in->a, 0);
    } else {
        PUT(code, 0x0f000400 | is_unsigned | width_of(in) | (2 * width - in->number) << 16, in->out, in->a, 0);
    }
}

static void on_integers(ax_buffer *code, const ax_order *in) {
    static const uint32_t opcodes[AX_CODE_SELECT] = {[AX_CODE_ADD] = 0x0e208400,      [AX_CODE_SUBTRACT] = 0x2e208400,
                                                     [AX_CODE_MULTIPLY] = 0x0e209c00, [AX_CODE_SMALLER] = 0x0e206c00,
                                                     [AX_CODE_LARGER] = 0x0e206400,   [AX_CODE_EQUAL] = 0x2e208c00,
                                                     [AX_CODE_GREATER] = 0x0e203400};
    if (in->code == AX_CODE_MULTIPLY_HALVES) {
        PUT(code, NARROW | INTEGERS, SPARE, in->b, 0), PUT(code, NARROW | INTEGERS, in->out, in->a, 0);
        PUT(code, LONG_PRODUCT, in->out, in->out, SPARE);
    } else if (in->code == AX_CODE_MULTIPLY_HIGH) {
        PUT(code, LONG_PRODUCT | FULL, SPARE, in->a, in->b), PUT(code, LONG_PRODUCT, in->out, in->a, in->b);
        PUT(code, 0x4e805800, in->out, in->out, SPARE); /* the odd lanes of both */
    } else {
        PUT(code, opcodes[in->code] | width_of(in) | ax_element_order(in) << 22, in->out, in->a, in->b);
    }
}

static void on_reals(ax_buffer *code, const ax_order *in) {
    enum { EQUAL = 0x0e20e400, AT_LEAST = 0x2e20e400, NOT = 0x6e205800 };
    /* For vectors, and for one lane. */
    static const uint32_t arithmetic[AX_CODE_SELECT][2] = {[AX_CODE_ADD] = {0x0e20d400, 0x1e202800},
                                                           [AX_CODE_SUBTRACT] = {0x0ea0d400, 0x1e203800},
                                                           [AX_CODE_MULTIPLY] = {0x2e20dc00, 0x1e200800},
                                                           [AX_CODE_DIVIDE] = {0x2e20fc00, 0x1e201800},
                                                           [AX_CODE_ROOT] = {0x2ea1f800, 0x1e21c000}};
    static const uint32_t roundings[][2] = {[AX_ROUND_NEAREST] = {0x0e218800, 0x1e244000},
                                            [AX_ROUND_DOWN] = {0x0e219800, 0x1e254000},
                                            [AX_ROUND_UP] = {0x0ea18800, 0x1e24c000},
                                            [AX_ROUND_TOWARDS_ZERO] = {0x0ea19800, 0x1e25c000}};
    const uint32_t form = form_of(in), *both = in->code == AX_CODE_ROUND ? roundings[in->number] : arithmetic[in->code];
    const int out = in->out, a = in->a, b = in->b;
    switch (in->code) {
    case AX_CODE_EQUAL: PUT(code, EQUAL | form, out, a, b); break;
    case AX_CODE_UNEQUAL: PUT(code, EQUAL | form, out, a, b), PUT(code, NOT, out, out, 0); break;
    case AX_CODE_GREATER: PUT(code, REAL_GREATER | form, out, a, b); break;
    case AX_CODE_LESS: PUT(code, REAL_GREATER | form, out, b, a); break;
    case AX_CODE_AT_LEAST: PUT(code, AT_LEAST | form, out, a, b); break;
    case AX_CODE_AT_MOST: PUT(code, AT_LEAST | form, out, b, a); break;
    case AX_CODE_SMALLER:
    case AX_CODE_LARGER: { /* Arm's own order the zeros, and treat a NaN in either place alike */
        const int mask = out == a || out == b ? SPARE : out, is_smaller = in->code == AX_CODE_SMALLER;
        PUT(code, REAL_GREATER | form, mask, is_smaller ? b : a, is_smaller ? a : b), choose(code, out, mask, a, b);
        break;
    }
    default: PUT(code, in->lanes > 1 ? both[0] | form : both[1] | double_of(in), out, a, b < 0 ? 0 : b);
    }
}

static void emit(ax_buffer *code, const ax_order *in, int widest) {
    (void)widest;
    switch (in->kind == AX_KIND_WORD ? AX_CODE_RETURN : in->code) {
    case AX_CODE_RETURN: ax_arm_emit_word(code, in); break;
    case AX_CODE_MOVE: move(code, in->out, in->a); break;
    case AX_CODE_LOAD: load(code, in); break;
    case AX_CODE_STORE: store(code, in); break;
    case AX_CODE_GATHER: gather(code, in); break;
    case AX_CODE_CONVERT: convert(code, in); break;
    case AX_CODE_MULTIPLY_ADD: multiply_add(code, in); break;
    case AX_CODE_SHIFT_LEFT ... AX_CODE_SHIFT_SIGNED: shift(code, in); break;
    case AX_CODE_SELECT: choose(code, in->out, in->c, in->b, in->a); break;
    case AX_CODE_AND: PUT(code, 0x4e201c00, in->out, in->a, in->b); break;
    case AX_CODE_AND_NOT: PUT(code, 0x4e601c00, in->out, in->b, in->a); break;
    case AX_CODE_OR: PUT(code, OR | FULL, in->out, in->a, in->b); break;
    case AX_CODE_XOR: PUT(code, 0x6e201c00, in->out, in->a, in->b); break;
    case AX_CODE_SPLAT: PUT(code, 0x4e000400 | ax_kind_bytes(in->kind) << 16, in->out, in->a, 0); break;
    case AX_CODE_TO_WORD: lane_to_word(code, in->out, in->a, 0); break;
    case AX_CODE_FROM_WORD:
        PUT(code, ax_is_real_kind(in->kind) ? 0x9e220000 | double_of(in) : 0x9e670000, in->out, in->a, 0);
        break;
    case AX_CODE_ANY_LANE: any_lane(code, in); break;
    case AX_CODE_EXCHANGE:
        if (in->number == 8) PUT(code, 0x6e004000, in->out, in->a, in->a);
        if (in->number == 4) PUT(code, 0x4ea00800, in->out, in->a, 0);
        break;
    default: (ax_is_real_kind(in->kind) ? on_reals : on_integers)(code, in);
    }
}

static bool reads_memory(const ax_order *in) { return (void)in, false; }

const ax_emitter ax_neon_emitter = {
    .name = "neon",
    .vector_bytes = 16,
    .usable = AX_ARM_WORDS | ((UINT64_C(1) << SPARE) - (UINT64_C(1) << AX_FIRST_VECTOR)),
    .preserved = AX_ARM_PRESERVED,
    .spare_word = AX_ARM_SPARE,
    .spare_vector = SPARE,
    .reads_memory = reads_memory,
    .begin = ax_arm_begin,
    .emit = emit,
    .link = ax_arm_link,
};
