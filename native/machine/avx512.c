/* The emitter for AVX-512 (F, DQ, BW and VL). It has what differs from that for AVX2, which writes the rest. A mask is
 * in K1 only within one order. */
#include "machine/avx.h"
#include "machine/x86_words.h"

enum { K1 = 1, SPARE = AX_AVX_SPARE };

#define REG ax_x86_register

/* Bochs, which tests this code, cannot decode indices in the upper 16 registers. */
static void gather(ax_buffer *code, const ax_order *in) {
    const int indices = in->b & 16 ? SPARE : in->b % AX_FIRST_VECTOR;
    if (indices == SPARE) ax_avx_put(code, M1 | 0x28, 8 * in->lanes, SPARE, 0, REG(in->b));
    ax_avx_put(code, M1 | 0x46, 32, K1, K1, REG(K1));                /* all set */
    ax_avx_put(code, M1 | 0x57, 16, in->out, in->out, REG(in->out)); /* or it would wait for what was there */
    ax_avx_put(code, LONG | PARTLY | MASKED | P66 | M2 | (in->size == 8) * W | 0x91, 8 * in->lanes, in->out, 0,
               ax_x86_memory(in->a, indices, 0));
}

/* By a table of the truths of three operands, of which the first is overwritten. */
static void choose(ax_buffer *code, const ax_order *in) {
    enum { BY_TABLE = LONG | P66 | M3 | 0x25, FIRST = 0xf0, SECOND = 0xcc, THIRD = 0xaa };
    const int bytes = ax_order_bytes(in), out = in->out;
    if (out == in->a) {
        ax_avx_put_with(code, BY_TABLE, bytes, out, in->c, ax_x86_second(in), (SECOND & THIRD) | (~SECOND & FIRST));
    } else if (out == in->b) {
        ax_avx_put_with(code, BY_TABLE, bytes, out, in->c, REG(in->a), (SECOND & FIRST) | (~SECOND & THIRD));
    } else {
        if (out != in->c) ax_avx_put(code, M1 | 0x28, bytes, out, 0, REG(in->c));
        ax_avx_put_with(code, BY_TABLE, bytes, out, in->a, ax_x86_second(in), (FIRST & THIRD) | (~FIRST & SECOND));
    }
}

/* Whether AVX2's comparison, which gives a vector at once, cannot reach the operands. */
static bool is_beyond_avx2(const ax_order *in) {
    return ax_order_bytes(in) == 64 || (in->out | in->a | (in->b < 0 ? 0 : in->b)) & 16;
}

static void emit(ax_buffer *code, const ax_order *in, int widest) {
    enum { NARROW = LONG | PARTLY | PF3 | M2 };
    static const int from_mask[] = {0x28, W | 0x28, 0x38, W | 0x38};
    const int bytes = ax_order_bytes(in), is_vector = in->lanes > 1;
    if (in->code >= AX_CODE_EQUAL && in->code <= AX_CODE_AT_LEAST && is_beyond_avx2(in)) {
        ax_avx_compare(code, in, LONG, K1);
        ax_avx_put(code, from_mask[ax_element_order(in)] | LONG | PF3 | M2, bytes, in->out, 0, REG(K1));
    } else if (in->code == AX_CODE_ANY_LANE && is_vector) {
        ax_avx_put(code, LONG | PF3 | M2 | 0x39, bytes, K1, 0, REG(in->a));
        ax_avx_put(code, M1 | 0x93, 16, in->out, 0, REG(K1));
    } else if (in->code == AX_CODE_SELECT && in->kind != AX_KIND_WORD) {
        choose(code, in);
    } else if (in->code == AX_CODE_GATHER && is_vector) {
        gather(code, in);
    } else if (in->code == AX_CODE_STORE && is_vector && in->size < 4 && in->extra == in->size) {
        ax_avx_put(code, NARROW | (in->size == 1 ? 0x31 : 0x33), bytes, in->c, 0, ax_x86_address(in, 0));
    } else if (in->code == AX_CODE_CONVERT && is_vector && in->number == AX_KIND_I64) {
        ax_avx_put(code, NARROW | 0x35, 2 * bytes, in->a, 0, REG(in->out));
    } else if (in->code == AX_CODE_EXCHANGE && in->number >= 16) {
        ax_avx_put_with(code, SHUFFLE_QUARTERS, bytes, in->out, in->a, REG(in->a),
                        in->number == 32 ? 0x4e
                        : bytes == 64    ? 0xb1
                                         : 1);
    } else {
        ax_avx2_emitter.emit(code, in, widest);
    }
}

const ax_emitter ax_avx512_emitter = {
    .name = "avx512",
    .vector_bytes = 64,
    .usable = AX_X86_WORDS | (UINT32_MAX ^ UINT64_C(1) << SPARE) << AX_FIRST_VECTOR,
    .preserved = AX_X86_PRESERVED,
    .spare_word = AX_RAX,
    .spare_vector = AX_FIRST_VECTOR + SPARE,
    .reads_memory = ax_avx_reads_memory,
    .begin = ax_x86_begin,
    .emit = emit,
    .link = ax_x86_link,
};
