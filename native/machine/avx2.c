/* The emitter for AVX2 with FMA. It also writes those orders of AVX-512 that differ only in width and in registers. */
#include "machine/avx.h"
#include "machine/x86_words.h"

enum { SPARE = AX_AVX_SPARE };

enum {
    MOVE_IN = M1 | 0x10, /* and the next is the store */
    MOVE = M1 | 0x28,
    SHUFFLE_WORDS = P66 | M1 | 0x70,
    SHUFFLE_PAIR = M1 | 0xc6,
    PERMUTE_DOUBLES = P66 | M3 | W | 0x01,
    PERMUTE_HALVES = P66 | M3 | 0x06,
    INSERT_PIECE = P66 | M3 | 0x18, /* of 16 bytes */
    EXTRACT_PIECE = P66 | M3 | 0x19,
    EXTRACT_TWO_PIECES = P66 | M3 | 0x1b,
};

typedef ax_x86_operand operand;
#define REG ax_x86_register
#define vex ax_avx_put
#define vex_with ax_avx_put_with

static operand lane_of(const ax_order *in, int lane) { return ax_x86_address(in, lane * in->extra); }

/* The tables of these are by the logarithm of an element's size. */
static const int inserts[] = {P66 | M3 | 0x20, P66 | M1 | 0xc4, P66 | M3 | 0x22, P66 | M3 | W | 0x22};
static const int extracts[] = {P66 | M3 | 0x14, P66 | M3 | 0x15, P66 | M3 | 0x16, P66 | M3 | W | 0x16};
static const int splats[] = {P66 | M2 | 0x78, P66 | M2 | 0x79, P66 | M2 | 0x58, P66 | M2 | LONG_W | 0x59};
static const int widenings[] = {PARTLY | P66 | M2 | 0x31, PARTLY | P66 | M2 | 0x33};

/* Loads or stores the first 4 to 64 bytes of a register. */
static void move_bytes(ax_buffer *code, bool stores, int bytes, int r, operand x) {
    vex(code, (bytes == 4 ? PF3 : bytes == 8 ? PF2 | LONG_W : 0) | (MOVE_IN + stores), bytes, r, 0, x);
}

/* Loads up to 16 bytes, a lane at a time. */
static void collect(ax_buffer *code, const ax_order *in, int r, int first, int count) {
    if (in->size >= 4)
        move_bytes(code, false, in->size, r, lane_of(in, first));
    else
        vex(code, splats[in->size / 2], 16, r, 0, lane_of(in, first));
    for (int lane = 1; lane < count; lane++)
        if (in->size == 8)
            vex(code, M1 | 0x16, 16, r, r, lane_of(in, first + lane));
        else
            vex_with(code, inserts[in->size / 2], 16, r, r, lane_of(in, first + lane), lane);
}

/* Every other element, from two vectors that overlap so as to read nothing after the last. */
static void load_alternate(ax_buffer *code, const ax_order *in) {
    const int bytes = ax_order_bytes(in), out = in->out, is_wide = in->size == 8;
    operand rest = ax_x86_address(in, bytes - in->size);
    move_bytes(code, false, bytes, out, lane_of(in, 0));
    vex_with(code, SHUFFLE_PAIR | is_wide * (P66 | LONG_W), bytes, out, out, rest, is_wide ? 0xaa : 0xd8);
    vex_with(code, PERMUTE_DOUBLES, bytes, out, 0, REG(out), 0xd8);
    if (bytes == 64) vex_with(code, SHUFFLE_QUARTERS, bytes, out, out, REG(out), 0xd8);
}

/* Reverses the lanes in 32 bytes or 64. */
static void reverse(ax_buffer *code, const ax_order *in, int out, int a) {
    enum { BACKWARDS = 0x1b, OTHER_HALF = 0x4e };
    const int bytes = ax_order_bytes(in);
    vex_with(code, PERMUTE_DOUBLES, bytes, out, 0, REG(a), BACKWARDS);
    if (in->size == 4) vex_with(code, SHUFFLE_WORDS, bytes, out, 0, REG(out), 0xb1);
    if (bytes == 64) vex_with(code, SHUFFLE_QUARTERS, bytes, out, out, REG(out), OTHER_HALF);
}

static void load(ax_buffer *code, const ax_order *in) {
    const int bytes = ax_order_bytes(in), order = __builtin_ctz(in->size), out = in->out;
    const int packed = in->lanes * in->size, in_piece = packed > 16 ? 16 / in->size : in->lanes;
    const bool is_dense = in->extra == in->size, is_narrow = in->size < 4;
    if (in->lanes > 1 && is_dense && is_narrow) {
        vex(code, widenings[order], bytes, out, 0, lane_of(in, 0));
        return;
    }
    if (in->lanes > 1 && is_dense) {
        move_bytes(code, false, bytes, out, lane_of(in, 0));
    } else if (in->lanes > 1 && !in->extra) {
        vex(code, PARTLY | splats[order], packed, out, 0, lane_of(in, 0));
    } else if (!is_narrow && bytes > 16 && in->extra == -in->size) {
        move_bytes(code, false, bytes, out, lane_of(in, in->lanes - 1)), reverse(code, in, out, out);
    } else if (!is_narrow && bytes > 16 && in->extra == 2 * in->size) {
        load_alternate(code, in);
    } else {
        collect(code, in, out, 0, in_piece);
        for (int piece = 1; piece < packed / 16; piece++) {
            collect(code, in, SPARE, piece * in_piece, in_piece);
            vex_with(code, INSERT_PIECE, packed, out, out, REG(SPARE), piece);
        }
    }
    if (is_narrow) vex(code, widenings[order], bytes, out, 0, REG(out));
}

static void store(ax_buffer *code, const ax_order *in) {
    const int bytes = ax_order_bytes(in), width = ax_kind_bytes(in->kind);
    if (in->lanes > 1 && in->extra == in->size) {
        int from = in->size < 4 ? SPARE : in->c;
        if (in->size < 4 && bytes > 16) vex_with(code, EXTRACT_PIECE, bytes, in->c, 0, REG(SPARE), 1);
        if (in->size < 4) vex(code, P66 | M2 | 0x2b, 16, SPARE, in->c, REG(bytes > 16 ? SPARE : in->c));
        if (in->size < 2) vex(code, P66 | M1 | 0x67, 16, SPARE, SPARE, REG(SPARE));
        move_bytes(code, true, in->lanes * in->size, from, lane_of(in, 0));
        return;
    }
    if (in->size >= 4 && bytes > 16 && in->extra == -in->size) {
        reverse(code, in, SPARE, in->c), move_bytes(code, true, bytes, SPARE, lane_of(in, in->lanes - 1));
        return;
    }
    for (int lane = 0; lane < in->lanes; lane++) {
        int at = lane * width % 16, from = lane * width < 16 ? in->c : SPARE;
        if (lane && !at) vex_with(code, EXTRACT_PIECE, bytes, in->c, 0, REG(SPARE), lane * width / 16);
        if (!at && in->size >= 4)
            move_bytes(code, true, in->size, from, lane_of(in, lane));
        else if (in->size == 8)
            vex(code, M1 | 0x17, 16, from, 0, lane_of(in, lane));
        else
            vex_with(code, extracts[__builtin_ctz(in->size)], 16, from, 0, lane_of(in, lane), at / in->size);
    }
}

static void gather(ax_buffer *code, const ax_order *in) {
    if (in->lanes == 1) {
        vex(code, P66 | M1 | W | 0x7e, 16, in->b, 0, REG(AX_RAX));
        move_bytes(code, false, in->size, in->out, ax_x86_memory(in->a, AX_RAX, 0));
        return;
    }
    vex(code, P66 | M1 | 0x76, 32, SPARE, SPARE, REG(SPARE));
    vex(code, M1 | 0x57, 16, in->out, in->out, REG(in->out)); /* or it would wait for what was there */
    vex(code, P66 | M2 | (in->size == 8) * W | 0x91, 8 * in->lanes, in->out, SPARE,
        ax_x86_memory(in->a, in->b % AX_FIRST_VECTOR, 0));
}

static void convert(ax_buffer *code, const ax_order *in) {
    static const int opcodes[4][4] = {
        [AX_KIND_F32] = {[AX_KIND_F64] = M1 | 0x5a, [AX_KIND_I32] = PF3 | M1 | 0x5b},
        [AX_KIND_F64] = {[AX_KIND_F32] = P66 | M1 | LONG_W | 0x5a, [AX_KIND_I32] = P66 | M1 | LONG_W | 0xe6},
        [AX_KIND_I32] = {[AX_KIND_F32] = M1 | 0x5b, [AX_KIND_F64] = PF3 | M1 | 0xe6, [AX_KIND_I64] = P66 | M2 | 0x25},
    };
    const int from = in->number, bytes = in->lanes * (ax_kind_bytes(from) == 8 ? 8 : ax_kind_bytes(in->kind));
    if (from == AX_KIND_I64 || in->extra) {
        bool has_halves = in->extra || bytes > 16;
        if (has_halves)
            vex_with(code, bytes == 64 ? EXTRACT_TWO_PIECES : EXTRACT_PIECE, bytes, in->a, 0, REG(SPARE), 1);
        if (in->extra) vex(code, opcodes[from][in->kind], bytes, in->out, 0, REG(SPARE));
        if (!in->extra) vex_with(code, SHUFFLE_PAIR, 16, in->out, in->a, REG(has_halves ? SPARE : in->a), 0x88);
    } else if (in->lanes == 1 && ax_is_real_kind(from) && ax_is_real_kind(in->kind)) {
        vex(code, (from == AX_KIND_F32 ? PF3 : PF2 | LONG_W) | M1 | 0x5a, 16, in->out, in->a, REG(in->a));
    } else {
        vex(code, opcodes[from][in->kind], bytes, in->out, 0, REG(in->a));
    }
}

static void from_word(ax_buffer *code, const ax_order *in) {
    if (!ax_is_real_kind(in->kind)) {
        vex(code, P66 | M1 | W | 0x6e, 16, in->out, 0, REG(in->a));
        return;
    }
    vex(code, M1 | 0x57, 16, in->out, in->out, REG(in->out)); /* or it would wait for what was there */
    vex(code, ax_avx_form(in) | W | 0x2a, 16, in->out, in->out, REG(in->a));
}

static void multiply_add(ax_buffer *code, const ax_order *in) {
    enum { ORDER_132 = 0x98, ORDER_231 = 0xb8 };
    const int form = P66 | M2 | (in->kind == AX_KIND_F64) * W | (in->lanes == 1), bytes = ax_order_bytes(in);
    if (in->out == in->a && in->out != in->c) {
        vex(code, form | ORDER_132, bytes, in->out, in->c, ax_x86_second(in));
    } else if (in->out == in->b && in->out != in->c) {
        vex(code, form | ORDER_132, bytes, in->out, in->c, REG(in->a));
    } else {
        if (in->out != in->c) vex(code, MOVE, bytes, in->out, 0, REG(in->c));
        vex(code, form | ORDER_231, bytes, in->out, in->a, ax_x86_second(in));
    }
}

/* The odd lanes and the even ones are multiplied apart. */
static void multiply_high(ax_buffer *code, const ax_order *in) {
    enum { HALVES = P66 | M1 | LONG_W | 0xf4, ODD_LANES = 0xf5 };
    const int bytes = ax_order_bytes(in);
    vex_with(code, SHUFFLE_WORDS, bytes, SPARE, 0, REG(in->a), ODD_LANES);
    vex(code, HALVES, bytes, SPARE, SPARE, ax_x86_second(in));
    vex(code, HALVES, bytes, in->out, in->a, ax_x86_second(in));
    vex_with(code, SHUFFLE_PAIR, bytes, in->out, in->out, REG(SPARE), 0xdd);
    vex_with(code, SHUFFLE_WORDS, bytes, in->out, 0, REG(in->out), 0xd8);
}

static void shift(ax_buffer *code, const ax_order *in) {
    const int bytes = ax_order_bytes(in), is_wide = in->kind == AX_KIND_I64, way = in->code - AX_CODE_SHIFT_LEFT;
    if (in->b == AX_REGISTER_ABSENT)
        vex_with(code, P66 | M1 | is_wide * LONG_W | (0x72 + is_wide), bytes, "\6\2\4"[way], in->out, REG(in->a),
                 in->number);
    else
        vex(code, P66 | M2 | is_wide * W | "\x47\x45\x46"[way], bytes, in->out, in->a, ax_x86_second(in));
}

static void binary(ax_buffer *code, const ax_order *in) {
    static const uint8_t on_bits[AX_CODE_SELECT] = {
        [AX_CODE_AND] = 0x54, [AX_CODE_AND_NOT] = 0x55, [AX_CODE_OR] = 0x56, [AX_CODE_XOR] = 0x57};
    static const uint8_t on_reals[AX_CODE_SELECT] = {
        [AX_CODE_ADD] = 0x58,    [AX_CODE_MULTIPLY] = 0x59, [AX_CODE_SUBTRACT] = 0x5c, [AX_CODE_SMALLER] = 0x5d,
        [AX_CODE_DIVIDE] = 0x5e, [AX_CODE_LARGER] = 0x5f,   [AX_CODE_ROOT] = 0x51};
    static const int on_integers[AX_CODE_SELECT][4] = {
        [AX_CODE_ADD] = {M1 | 0xfc, M1 | 0xfd, M1 | 0xfe, M1 | 0xd4},
        [AX_CODE_SUBTRACT] = {M1 | 0xf8, M1 | 0xf9, M1 | 0xfa, M1 | 0xfb},
        [AX_CODE_MULTIPLY] = {0, M1 | 0xd5, M2 | 0x40},
        [AX_CODE_MULTIPLY_HALVES] = {0, 0, 0, M1 | 0xf4},
        [AX_CODE_SMALLER] = {M2 | 0x38, M1 | 0xea, M2 | 0x39},
        [AX_CODE_LARGER] = {M2 | 0x3c, M1 | 0xee, M2 | 0x3d},
        [AX_CODE_AND] = {0, 0, M1 | 0xdb, M1 | 0xdb},
        [AX_CODE_AND_NOT] = {0, 0, M1 | 0xdf, M1 | 0xdf},
        [AX_CODE_OR] = {0, 0, M1 | 0xeb, M1 | 0xeb},
        [AX_CODE_XOR] = {0, 0, M1 | 0xef, M1 | 0xef}};
    const int bytes = ax_order_bytes(in), is_wide = ax_kind_bytes(in->kind) == 8;
    if (!ax_is_real_kind(in->kind))
        vex(code, P66 | is_wide * LONG_W | on_integers[in->code][ax_element_order(in)], bytes, in->out, in->a,
            ax_x86_second(in));
    else if (on_bits[in->code])
        vex(code, M1 | on_bits[in->code], bytes, in->out, in->a, ax_x86_second(in));
    else if (in->code == AX_CODE_ROOT)
        vex(code, ax_avx_form(in) | on_reals[in->code], bytes, in->out, in->lanes > 1 ? 0 : in->a, REG(in->a));
    else
        vex(code, ax_avx_form(in) | on_reals[in->code], bytes, in->out, in->a, ax_x86_second(in));
}

static void emit(ax_buffer *code, const ax_order *in, int widest) {
    enum { QUIETLY = 8 };
    const int bytes = ax_order_bytes(in), is_wide = ax_kind_bytes(in->kind) == 8, is_one = in->lanes == 1;
    switch (in->kind == AX_KIND_WORD ? AX_CODE_RETURN : in->code) {
    case AX_CODE_RETURN: ax_x86_emit_word(code, in, widest); break;
    case AX_CODE_MOVE: vex(code, MOVE, bytes, in->out, 0, REG(in->a)); break;
    case AX_CODE_LOAD: load(code, in); break;
    case AX_CODE_STORE: store(code, in); break;
    case AX_CODE_GATHER: gather(code, in); break;
    case AX_CODE_CONVERT: convert(code, in); break;
    case AX_CODE_MULTIPLY_ADD: multiply_add(code, in); break;
    case AX_CODE_MULTIPLY_HIGH: multiply_high(code, in); break;
    case AX_CODE_SHIFT_LEFT ... AX_CODE_SHIFT_SIGNED: shift(code, in); break;
    case AX_CODE_EQUAL ... AX_CODE_AT_LEAST: ax_avx_compare(code, in, 0, in->out); break;
    case AX_CODE_SPLAT: vex(code, splats[2 + is_wide], bytes, in->out, 0, REG(in->a)); break;
    case AX_CODE_TO_WORD: vex(code, P66 | M1 | W | 0x7e, 16, in->a, 0, REG(in->out)); break;
    case AX_CODE_FROM_WORD: from_word(code, in); break;
    case AX_CODE_ANY_LANE:
        if (is_one) vex(code, P66 | M1 | 0x7e, 16, in->a, 0, REG(in->out));
        if (!is_one) vex(code, M1 | 0x50, bytes, in->out, 0, REG(in->a));
        break;
    case AX_CODE_ROUND:
        vex_with(code, P66 | M3 | is_wide * LONG_W | (8 + is_wide + 2 * is_one), bytes, in->out, is_one ? in->a : 0,
                 REG(in->a), in->number | QUIETLY);
        break;
    case AX_CODE_SELECT:
        vex_with(code, P66 | M3 | (0x4a + is_wide), bytes, in->out, in->a, ax_x86_second(in), in->c << 4);
        break;
    case AX_CODE_EXCHANGE:
        if (in->number == 16) vex_with(code, PERMUTE_HALVES, bytes, in->out, in->a, REG(in->a), 1);
        if (in->number < 16)
            vex_with(code, SHUFFLE_WORDS, bytes, in->out, 0, REG(in->a), in->number == 8 ? 0x4e : 0xb1);
        break;
    default: binary(code, in);
    }
}

const ax_emitter ax_avx2_emitter = {
    .name = "avx2",
    .vector_bytes = 32,
    .usable = AX_X86_WORDS | ((UINT64_C(1) << SPARE) - 1) << AX_FIRST_VECTOR,
    .preserved = AX_X86_PRESERVED,
    .spare_word = AX_RAX,
    .spare_vector = AX_FIRST_VECTOR + SPARE,
    .reads_memory = ax_avx_reads_memory,
    .begin = ax_x86_begin,
    .emit = emit,
    .link = ax_x86_link,
};
