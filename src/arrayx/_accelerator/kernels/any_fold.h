/* A reduction of a small array. The fold and the dtypes are arguments, so one program serves many. */

typedef struct {
    teams teams;
    I64 length, fold, counts_truths, dtypes[OPERANDS];
    walk rows, columns;
    I64 offsets[OPERANDS], has_factor, factor;
} arguments;

KERNEL run(GLOBAL U8 *out, GLOBAL U8 *in, const arguments args) {
    SHARED FN(tally) shared[GROUP];
    seat s = take_seat(args.teams);
    I64 row[OPERANDS] = {args.offsets[0], args.offsets[1]};
    LOCATE(args.rows, s.line, row);
    FN(tally) tally = FN(no_tally)(args.fold);
    for (I64 column = s.member; column < args.length; column += args.teams.members) {
        I64 at[OPERANDS] = {0, row[1]};
        LOCATE(args.columns, column, at);
        T x = !args.counts_truths                     ? FN(load)(args.dtypes[1], in + at[1])
              : load_BOOL(args.dtypes[1], in + at[1]) ? ONE
                                                      : ZERO;
        if (args.has_factor) x = FN(multiply)(x, FN(number)(args.factor, 0));
        tally = FN(join)(args.fold, tally, FN(tally_of)(x, column));
    }
    JOIN_TEAM(FN(tally), FN(join), args.fold, tally, shared, s, args.teams.members);
    if (s.is_needed && s.member == 0) {
        if (args.fold < ARGMAX)
            FN(store)(args.dtypes[0], out + row[0], tally.value);
        else
            AT(I64, out, row[0]) = tally.place;
    }
}
