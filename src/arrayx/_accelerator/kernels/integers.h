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
KERNEL philox(GLOBAL U8 *out, const drawing args) {
    U32 a = GLOBAL_ID, b = GLOBAL_ID >> 32, c = args.draw, d = args.draw >> 32;
    UNROLL for (U32 round = 0; round < 10; round++) {
        U32 next_a = high_product(0xcd9e8d57u, c) ^ b ^ ((U32)args.key + round * 0x9e3779b9u);
        U32 next_c = high_product(0xd2511f53u, a) ^ d ^ ((U32)(args.key >> 32) + round * 0xbb67ae85u);
        b = 0xcd9e8d57u * c, d = 0xd2511f53u * a, a = next_a, c = next_c;
    }
    U32 words[4] = {a, b, c, d};
    UNROLL for (int j = 0; j < 4; j++) {
        I64 i = 4 * GLOBAL_ID + j;
        if (i < args.size && args.dtype == DTYPE_U32) AT(U32, out, 4 * i) = words[j];
        if (i < args.size && args.dtype == DTYPE_F32) AT(F32, out, 4 * i) = (words[j] >> 8) * 0x1p-24f;
    }
    UNROLL for (int j = 0; j < 2; j++) {
        I64 i = 2 * GLOBAL_ID + j;
        U64 bits = (U64)words[2 * j + 1] << 32 | words[2 * j];
        if (i < args.size && args.dtype == DTYPE_U64) AT(U64, out, 8 * i) = bits;
#if HAS_F64
        if (i < args.size && args.dtype == DTYPE_F64) AT(F64, out, 8 * i) = (bits >> 11) * 0x1p-53;
#endif
    }
}
