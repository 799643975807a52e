/* Running results along the middle of three axes. A team takes one part of a line, and each member a run of that.
 *
 * If lines have several parts, a first launch stores each part's total. Those are scanned in turn, and carried in. */

typedef struct {
    I64 dtype, offset, outer, along, inner;
} operand;

typedef struct {
    teams teams;
    I64 fold, length, width, run, only_totals;
    operand out, in, carried;
} arguments;

#define ELEMENT(x, i) args.x.dtype, x + args.x.offset + outer *args.x.outer + inner *args.x.inner + (i) * args.x.along

KERNEL run(GLOBAL U8 *out, GLOBAL U8 *in, GLOBAL U8 *carried, const arguments args) {
    SHARED T shared[GROUP];
    seat s = take_seat(args.teams);
    I64 outer = s.line / args.width, inner = s.line % args.width;
    I64 begin = (s.part * args.teams.members + s.member) * args.run, end = lesser(begin + args.run, args.length);
    T total = ZERO;
    for (I64 i = begin; i < end; i++) {
        T x = FN(load)(ELEMENT(in, i));
        total = i == begin ? x : FN(combine)(args.fold, total, x);
    }
    shared[LOCAL_ID] = total;
    BARRIER();
    for (I32 apart = 1; apart < args.teams.members; apart *= 2) {
        if (s.member >= apart) total = FN(combine)(args.fold, shared[LOCAL_ID - apart * s.pitch], total);
        BARRIER();
        shared[LOCAL_ID] = total;
        BARRIER();
    }
    if (!s.is_needed || begin >= end) return;
    if (args.only_totals) {
        if (end == args.length || s.member == args.teams.members - 1) FN(store)(ELEMENT(out, s.part), total);
        return;
    }
    if (s.member) total = shared[LOCAL_ID - s.pitch];
    if (s.part) {
        T earlier = FN(load)(ELEMENT(carried, s.part - 1));
        total = s.member ? FN(combine)(args.fold, earlier, total) : earlier;
    }
    for (I64 i = begin; i < end; i++) {
        T x = FN(load)(ELEMENT(in, i));
        total = i == 0 ? x : FN(combine)(args.fold, total, x);
        FN(store)(ELEMENT(out, i), total);
    }
}
