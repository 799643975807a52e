/* Kernels that make integers: counts, offsets, positions and random bits. */

typedef struct {
    I64 size, first, step;
} counting;

KERNEL count(GLOBAL U64 *out, const counting args) {
    if (GLOBAL_ID < args.size) out[GLOBAL_ID] = (U64)args.first + (U64)GLOBAL_ID * args.step;
}

typedef struct {
    I64 size, offset, length, stride;
} resolving;

/* The indices have been checked. They are clamped too, as another thread may have changed them since. */
KERNEL resolve(GLOBAL I64 *out, GLOBAL U8 *indices, const resolving args) {
    if (GLOBAL_ID >= args.size) return;
    I64 index = AT(I64, indices, args.offset + 8 * GLOBAL_ID);
    out[GLOBAL_ID] = lesser(larger(index < 0 ? index + args.length : index, 0), args.length - 1) * args.stride;
}

typedef struct {
    I64 size;
} listing;

/* Lists the positions at which a running count of a mask rises. */
KERNEL list_rises(GLOBAL I64 *out, GLOBAL const I64 *counts, const listing args) {
    if (GLOBAL_ID >= args.size) return;
    I64 before = GLOBAL_ID ? counts[GLOBAL_ID - 1] : 0;
    if (counts[GLOBAL_ID] > before) out[before] = GLOBAL_ID;
}

typedef struct {
    I64 size, dtype, key, draw;
} drawing;

/* Philox4x32-10, with the counter and the key that native/ops/random.c gives it. */
FUNCTION void philox_block(U64 key, U64 draw, U64 block, U32 *words) {
    U32 a = block, b = block >> 32, c = draw, d = draw >> 32;
    UNROLL for (U32 round = 0; round < 10; round++) {
        U32 next_a = high_product(0xcd9e8d57u, c) ^ b ^ ((U32)key + round * 0x9e3779b9u);
        U32 next_c = high_product(0xd2511f53u, a) ^ d ^ ((U32)(key >> 32) + round * 0xbb67ae85u);
        b = 0xcd9e8d57u * c, d = 0xd2511f53u * a, a = next_a, c = next_c;
    }
    words[0] = a, words[1] = b, words[2] = c, words[3] = d;
}

/* Stores element `j` of a block as element `i` of the result. */
FUNCTION void store_drawn(GLOBAL U8 *out, I64 dtype, I64 i, const U32 *words, int j) {
    if (dtype == DTYPE_U32) AT(U32, out, 4 * i) = words[j];
    if (dtype == DTYPE_F32) AT(F32, out, 4 * i) = (words[j] >> 8) * 0x1p-24f;
    U64 bits = (U64)words[(2 * j + 1) & 3] << 32 | words[2 * j & 3];
    if (dtype == DTYPE_U64) AT(U64, out, 8 * i) = bits;
#if HAS_F64
    if (dtype == DTYPE_F64) AT(F64, out, 8 * i) = (bits >> 11) * 0x1p-53;
#endif
}

FUNCTION int drawn_per_block(I64 dtype) { return dtype == DTYPE_U32 || dtype == DTYPE_F32 ? 4 : 2; }

KERNEL philox(GLOBAL U8 *out, const drawing args) {
    U32 words[4];
    philox_block(args.key, args.draw, GLOBAL_ID, words);
    int per_block = drawn_per_block(args.dtype);
    UNROLL for (int j = 0; j < 4; j++) {
        I64 i = per_block * GLOBAL_ID + j;
        if (j < per_block && i < args.size) store_drawn(out, args.dtype, i, words, j);
    }
}

KERNEL philox_position(GLOBAL I64 *out, const drawing args) {
    if (GLOBAL_ID < args.size) out[GLOBAL_ID] = GLOBAL_ID == 0 ? args.key : GLOBAL_ID == 1 ? args.draw : 0;
}

typedef struct {
    I64 size, dtype, part;
} drawing_parts;

KERNEL philox_at(GLOBAL U8 *out, GLOBAL const U64 *positions, const drawing_parts args) {
    if (GLOBAL_ID >= args.size) return;
    GLOBAL const U64 *position = positions + 3 * (GLOBAL_ID / args.part);
    U64 element = position[2] * args.part + GLOBAL_ID % args.part, per_block = drawn_per_block(args.dtype);
    U32 words[4];
    philox_block(position[0], position[1], element / per_block, words);
    store_drawn(out, args.dtype, GLOBAL_ID, words, element % per_block);
}
