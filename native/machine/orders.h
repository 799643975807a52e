/* The instructions of `_table/machine.py`, before and after they have the CPU's registers, and what an emitter is. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "generated/machine_codes.h"

typedef struct {
    uint8_t code, kind, lanes;
    uint8_t size; /* of an element in memory */
    uint8_t when, scale;
    int32_t out, a, b, c;
    int64_t number, extra;
} ax_order;

static inline int ax_kind_bytes(int kind) { return kind == AX_KIND_F32 || kind == AX_KIND_I32 ? 4 : 8; }
static inline bool ax_is_real_kind(int kind) { return kind <= AX_KIND_F64; }
static inline bool ax_is_jump(const ax_order *in) { return in->code == AX_CODE_JUMP || in->code == AX_CODE_JUMP_IF; }
static inline int ax_order_bytes(const ax_order *in) { return in->lanes * ax_kind_bytes(in->kind); }

/* The logarithm of the bytes of the elements that arithmetic works on, which may be packed in the lanes. */
static inline int ax_element_order(const ax_order *in) {
    return __builtin_ctz(in->size ? in->size : ax_kind_bytes(in->kind));
}

/* Memory that grows. After a failure, which is recorded, it stays as it is. */
typedef struct {
    char *bytes;
    int64_t count, room;
    bool has_failed;
} ax_buffer;

/* Makes room for so many more bytes. */
bool ax_extend(ax_buffer *buffer, int64_t bytes);

/* The CPU's general registers are numbered from 0, and its vector registers from here. */
enum { AX_FIRST_VECTOR = 32, AX_REGISTERS = 64 };

enum { AX_MOST_PASSED = (AX_FRAME_LOCALS - AX_FRAME_PASSED) / 8 };

/* No instruction is longer than this, as an emitter writes it. */
enum { AX_LONGEST_ORDER = 512 };

enum { AX_LOOP_ALIGNMENT = 16 };

/* An emitter gets no CONSTANT. It writes after the pool of constants, with which its buffer begins. */
typedef struct {
    const char *name;
    int vector_bytes;
    uint64_t usable, preserved;               /* sets of registers; a call keeps the second */
    int spare_word, spare_vector;             /* which are not usable, and hold nothing between instructions */
    bool (*reads_memory)(const ax_order *in); /* whether `b` can be the frame or the pool, at `number` */
    /* Starts a function of a frame and three words, and stores those in that. */
    void (*begin)(ax_buffer *code);
    /* `widest` is the bytes of the routine's widest vector. A jump's place is filled in later, and its code ends with
     * that. JUMP_IF comes in two parts: with a label of -1 it compares, and then without `a` it jumps. Moves, loads and
     * stores may come between. A LABEL with a `number` begins a loop, at a multiple of so many bytes. */
    void (*emit)(ax_buffer *code, const ax_order *in, int widest);
    void (*link)(char *end_of_jump, const char *target);
} ax_emitter;

extern const ax_emitter ax_avx2_emitter, ax_avx512_emitter, ax_neon_emitter;
