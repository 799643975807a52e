/* An elementwise row on a small array. The row and the operands' dtypes are arguments, so one program serves many. */

typedef struct {
    I64 size, row, inputs, dtypes[OPERANDS]; /* a negative dtype stands for a number */
    walk walk;
    I64 offsets[OPERANDS], numbers[OPERANDS - 1][2];
} arguments;

#define INPUT(k, bytes)                                                                                                \
    (args.inputs < k      ? ZERO                                                                                       \
     : args.dtypes[k] < 0 ? FN(number)(args.numbers[k - 1][0], args.numbers[k - 1][1])                                 \
                          : FN(load)(args.dtypes[k], bytes + offsets[k]))

KERNEL run(GLOBAL U8 *out, GLOBAL U8 *first, GLOBAL U8 *second, GLOBAL U8 *third, const arguments args) {
    if (GLOBAL_ID >= args.size) return;
    I64 offsets[OPERANDS] = {args.offsets[0], args.offsets[1], args.offsets[2], args.offsets[3]};
    LOCATE(args.walk, GLOBAL_ID, offsets);
    FN(store)(args.dtypes[0], out + offsets[0], any_row(args.row, INPUT(1, first), INPUT(2, second), INPUT(3, third)));
}
