/* A stable merge sort of dense lines, and binary search. An element is PARTS unsigned integers of the type UNIT, which
 * are compared by keys with every NaN last, and both zeros equal. Each element finds its own place, so no work item
 * waits for another. */

typedef struct {
    UNIT part[PARTS];
} element;

typedef struct {
    I64 infinity; /* its bits, or 0 for integers */
    I64 is_signed, is_truth, is_descending;
} ordering;

#define TOP_BIT ((UNIT)((UNIT)1 << (8 * sizeof(UNIT) - 1)))
#define KEY_OF_NAN ((UNIT) - 1)

FUNCTION UNIT key_of(ordering o, UNIT bits) {
    UNIT size = bits & (UNIT)~TOP_BIT, of_integer = o.is_truth ? bits != 0 : o.is_signed ? bits ^ TOP_BIT : bits;
    UNIT of_real = size > (UNIT)o.infinity ? KEY_OF_NAN : size && bits & TOP_BIT ? (UNIT)~bits : bits | TOP_BIT;
    return o.infinity ? of_real : of_integer;
}

FUNCTION bool precedes(ordering o, element first, element second) {
    element a = o.is_descending ? second : first, b = o.is_descending ? first : second;
    UNIT x = key_of(o, a.part[0]), y = key_of(o, b.part[0]);
#if PARTS == 2
    UNIT x_im = key_of(o, a.part[1]), y_im = key_of(o, b.part[1]);
    I32 x_nans = 2 * (x == KEY_OF_NAN) + (x_im == KEY_OF_NAN), y_nans = 2 * (y == KEY_OF_NAN) + (y_im == KEY_OF_NAN);
    if (x_nans != y_nans) return x_nans < y_nans;
    if (x == y) return x_im < y_im;
#endif
    return x < y;
}

/* Of two equal elements, the earlier comes first. */
FUNCTION bool comes_first(ordering o, element a, element b, bool is_earlier) {
    return precedes(o, is_earlier ? b : a, is_earlier ? a : b) != is_earlier;
}

typedef struct {
    ordering order;
    I64 has_places, lines, length, width; /* of the runs: a power of two that divides GROUP */
    I64 offset;
} first_runs;

KERNEL sort_runs(GLOBAL element *out, GLOBAL I64 *places, GLOBAL U8 *in, const first_runs args) {
    SHARED element shared[GROUP];
    I64 padded = (args.length + args.width - 1) / args.width * args.width;
    I64 line = GLOBAL_ID / padded, i = GLOBAL_ID % padded;
    I32 within = i & (args.width - 1), rank = 0;
    bool is_needed = line < args.lines && i < args.length;
    element own = AT(element, in, args.offset + (is_needed ? line * args.length + i : 0) * sizeof(element));
    shared[LOCAL_ID] = own;
    BARRIER();
    if (!is_needed) return;
    I32 count = lesser(args.width, args.length - (i - within));
    for (I32 other = 0; other < count; other++)
        rank += comes_first(args.order, shared[LOCAL_ID - within + other], own, other < within);
    I64 place = line * args.length + i - within + rank;
    out[place] = own;
    if (args.has_places) places[place] = i;
}

typedef struct {
    ordering order;
    I64 has_places, size, length, width;
} merging;

KERNEL merge_runs(GLOBAL element *out, GLOBAL I64 *places, GLOBAL const element *in, GLOBAL const I64 *old_places,
                  const merging args) {
    if (GLOBAL_ID >= args.size) return;
    I64 i = GLOBAL_ID % args.length, line = GLOBAL_ID - i, start = i & -args.width, sibling = start ^ args.width;
    I64 low = 0, high = lesser(args.width, args.length - sibling);
    element own = in[GLOBAL_ID];
    while (low < high) {
        I64 middle = (low + high) / 2;
        bool is_before = comes_first(args.order, in[line + sibling + middle], own, sibling < start);
        low = is_before ? middle + 1 : low, high = is_before ? high : middle;
    }
    I64 place = line + (i & -(2 * args.width)) + i - start + low;
    out[place] = own;
    if (args.has_places) places[place] = old_places[GLOBAL_ID];
}

typedef struct {
    ordering order;
    I64 size, length, is_right, table, table_stride, values;
} searching;

KERNEL search(GLOBAL I64 *out, GLOBAL U8 *table, GLOBAL U8 *values, const searching args) {
    if (GLOBAL_ID >= args.size) return;
    element sought = AT(element, values, args.values + GLOBAL_ID * sizeof(element));
    I64 low = 0, high = args.length;
    while (low < high) {
        I64 middle = (low + high) / 2;
        element listed = AT(element, table, args.table + middle * args.table_stride);
        bool is_before = comes_first(args.order, listed, sought, args.is_right);
        low = is_before ? middle + 1 : low, high = is_before ? high : middle;
    }
    out[GLOBAL_ID] = low;
}
