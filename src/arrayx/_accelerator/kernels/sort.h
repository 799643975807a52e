/* A stable merge sort of dense lines, and binary search, on keys of WORDS integers that are ordered as the elements
 * are: with every NaN last, and both zeros equal. Each element finds its own place, so no work item waits for another.
 */

typedef struct {
    U64 key[WORDS];
    I64 place;
} entry;

#define TOP_BIT ((U64)1 << 63)

FUNCTION U64 key_of_real(WIDE x) {
    U64 bits = (U64)WIDE_BITS(x == 0 ? 0 : x) << (64 - 8 * sizeof x);
    return x != x ? (U64)-1 : bits & TOP_BIT ? ~bits : bits | TOP_BIT;
}

FUNCTION entry entry_of(I64 dtype, GLOBAL U8 *element, I64 place, bool is_descending) {
    entry e;
#if WORDS == 1
    U64 integer = load_I64(dtype, element);
    e.key[0] = dtype >= DTYPE_F16   ? key_of_real(FN(load)(dtype, element))
               : dtype == DTYPE_U64 ? integer
                                    : integer ^ TOP_BIT;
#else
    T z = FN(load)(dtype, element);
    e.key[0] = 2 * (z.re != z.re) + (z.im != z.im), e.key[1] = key_of_real(z.re), e.key[2] = key_of_real(z.im);
#endif
    UNROLL for (int k = 0; k < WORDS; k++) e.key[k] = is_descending ? ~e.key[k] : e.key[k];
    e.place = place;
    return e;
}

FUNCTION bool precedes(entry a, entry b) {
    bool is_before = a.place < b.place;
    UNROLL for (int k = WORDS - 1; k >= 0; k--) is_before = a.key[k] == b.key[k] ? is_before : a.key[k] < b.key[k];
    return is_before;
}

typedef struct {
    I64 lines, length, width; /* of the runs: a power of two that divides GROUP */
    I64 dtype, offset, itemsize, is_descending;
} first_runs;

KERNEL sort_runs(GLOBAL entry *out, GLOBAL U8 *in, const first_runs args) {
    SHARED entry shared[GROUP];
    I64 padded = (args.length + args.width - 1) / args.width * args.width;
    I64 line = GLOBAL_ID / padded, i = GLOBAL_ID % padded, rank = 0;
    I32 within = i & (args.width - 1);
    bool is_needed = line < args.lines && i < args.length;
    GLOBAL U8 *element = in + args.offset + (is_needed ? line * args.length + i : 0) * args.itemsize;
    entry own = shared[LOCAL_ID] = entry_of(args.dtype, element, i, args.is_descending);
    BARRIER();
    if (!is_needed) return;
    I32 count = lesser(args.width, args.length - (i - within));
    for (I32 other = 0; other < count; other++) rank += precedes(shared[LOCAL_ID - within + other], own);
    out[line * args.length + i - within + rank] = own;
}

typedef struct {
    I64 size, length, width;
} merging;

KERNEL merge_runs(GLOBAL entry *out, GLOBAL const entry *in, const merging args) {
    if (GLOBAL_ID >= args.size) return;
    I64 i = GLOBAL_ID % args.length, line = GLOBAL_ID - i, start = i & -args.width, sibling = start ^ args.width;
    I64 low = 0, high = lesser(args.width, args.length - sibling);
    entry own = in[GLOBAL_ID];
    while (low < high) {
        I64 middle = (low + high) / 2;
        bool is_before = precedes(in[line + sibling + middle], own);
        low = is_before ? middle + 1 : low, high = is_before ? high : middle;
    }
    out[line + (i & -(2 * args.width)) + i - start + low] = own;
}

typedef struct {
    I64 size, length, dtype, is_right;
    I64 table, table_stride, values, itemsize;
} searching;

KERNEL search(GLOBAL I64 *out, GLOBAL U8 *table, GLOBAL U8 *values, const searching args) {
    if (GLOBAL_ID >= args.size) return;
    entry sought = entry_of(args.dtype, values + args.values + GLOBAL_ID * args.itemsize, args.is_right, false);
    I64 low = 0, high = args.length;
    while (low < high) {
        I64 middle = (low + high) / 2;
        bool is_before =
            precedes(entry_of(args.dtype, table + args.table + middle * args.table_stride, 0, false), sought);
        low = is_before ? middle + 1 : low, high = is_before ? high : middle;
    }
    out[GLOBAL_ID] = low;
}
