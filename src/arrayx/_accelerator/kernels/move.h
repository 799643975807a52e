/* Reads and writes through a vector of byte offsets. The walk gives an element's place in the plain array, in the
 * indexed one, and in that vector; for the first two it leaves out the axis that the vector runs along.
 *
 * A write may visit the vector in `order`, which sorts it stably. One work item then does all that goes to an element,
 * in turn, so the result is the same in every run. */

typedef struct {
    I64 size, count, plain_stride, is_reading, is_ordered;
    I64 dtype, unit, units; /* an element is so many aligned units of so many bytes */
    I64 offsets[OPERANDS];
    walk walk;
} arguments;

FUNCTION void copy(GLOBAL U8 *to, GLOBAL U8 *from, I64 unit, I64 units) {
    for (I64 at = 0; at < unit * units; at += unit) {
        if (unit == 8) AT(U64, to, at) = AT(U64, from, at);
        if (unit == 4) AT(U32, to, at) = AT(U32, from, at);
        if (unit == 2) AT(U16, to, at) = AT(U16, from, at);
        if (unit == 1) to[at] = from[at];
    }
}

KERNEL run(GLOBAL U8 *plain, GLOBAL U8 *indexed, GLOBAL const I64 *shifts, GLOBAL const I64 *order,
           const arguments args) {
    if (GLOBAL_ID >= args.size) return;
    I64 offsets[OPERANDS] = {args.offsets[0], args.offsets[1], args.offsets[2]};
    LOCATE(args.walk, GLOBAL_ID, offsets);
    I64 i = offsets[2], source = args.is_ordered ? order[i] : i, shift = shifts[source];
    plain += offsets[0], indexed += offsets[1] + shift;
#ifdef T
    if (i > 0 && shifts[order[i - 1]] == shift) return;
    T total = FN(load)(args.dtype, indexed);
    do total = FN(add)(total, FN(load)(args.dtype, plain + source * args.plain_stride));
    while (++i < args.count && shifts[source = order[i]] == shift);
    FN(store)(args.dtype, indexed, total);
#else
    if (args.is_ordered && i + 1 < args.count && shifts[order[i + 1]] == shift) return;
    plain += source * args.plain_stride;
    copy(args.is_reading ? plain : indexed, args.is_reading ? indexed : plain, args.unit, args.units);
#endif
}
