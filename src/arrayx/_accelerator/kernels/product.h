/* Batched matrix products. A group computes a tile of the result from panels of both factors, DEPTH terms deep, which
 * it first copies to local memory. Its work items stand ACROSS wide, and each keeps ROWS by COLUMNS sums in registers.
 *
 * The terms may be cut into parts for different groups, each with a result of its own. */

#define DOWN (GROUP / ACROSS)
#define HEIGHT (DOWN * ROWS)
#define WIDTH (ACROSS * COLUMNS * LANES)

typedef struct {
    I64 terms, terms_per_part, parts, matrices;
    factor first, second;
    I64 offsets[OPERANDS];
    walk batch;
} arguments;

/* With several LANES, each of a work item's sums is a vector of adjacent columns. */
#if LANES > 1
#define S VECTOR
#define MULTIPLY_ADD(a, b, c) fma((S)(a), b, c)
#define ADD(a, b) ((a) + (b))
#define EACH_RESULT ROLLED for (int i = 0; i < ROWS; i++) ROLLED for (int j = 0; j < COLUMNS; j++)
#else
#define S T
#define MULTIPLY_ADD FN(multiply_add)
#define ADD FN(add)
#define EACH_RESULT EACH_SUM
#endif

#define EACH_SUM UNROLL for (int i = 0; i < ROWS; i++) UNROLL for (int j = 0; j < COLUMNS; j++)
#define COLUMN(j) ((LOCAL_ID % ACROSS + (j) * ACROSS) * LANES)

KERNEL run(GLOBAL T *out, GLOBAL U8 *first, GLOBAL U8 *second, const arguments args) {
    SHARED T rows[DEPTH * (HEIGHT + 1)], columns[DEPTH * (WIDTH + 1)];
    I64 across = (args.second.length + WIDTH - 1) / WIDTH, down = (args.first.length + HEIGHT - 1) / HEIGHT;
    I64 left = GROUP_ID % across * WIDTH, top = GROUP_ID / across % down * HEIGHT, result = GROUP_ID / across / down;
    I64 offsets[OPERANDS] = {args.offsets[0], args.offsets[1]}, part = result / args.matrices;
    LOCATE(args.batch, result % args.matrices, offsets);
    first += offsets[0], second += offsets[1];
    S sums[ROWS][COLUMNS];
    EACH_SUM sums[i][j] = ZERO;
    I64 end = lesser(args.terms, (part + 1) * args.terms_per_part);
    I32 own = LOCAL_ID / ACROSS * ROWS;
    for (I64 begin = part * args.terms_per_part; begin < end; begin += DEPTH) {
        copy_panel(rows, HEIGHT, first, args.first, top, begin, end);
        copy_panel(columns, WIDTH, second, args.second, left, begin, end);
        BARRIER();
        S panel_sums[ROWS][COLUMNS]; /* apart from the total, so that a long sum loses fewer digits */
        EACH_SUM panel_sums[i][j] = ZERO;
        I32 depth = top + own < args.first.length ? lesser(DEPTH, end - begin) : 0;
        for (I32 term = 0; term < depth; term++) {
            EACH_SUM panel_sums[i][j] = MULTIPLY_ADD(rows[term * (HEIGHT + 1) + own + i],
                                                     LOAD(columns + term * (WIDTH + 1) + COLUMN(j)), panel_sums[i][j]);
        }
        EACH_SUM sums[i][j] = ADD(sums[i][j], panel_sums[i][j]);
        BARRIER();
    }
    out += result * args.first.length * args.second.length;
    EACH_RESULT {
        T lanes[LANES];
        STORE(lanes, sums[i][j]);
        I64 row = top + own + i, column = left + COLUMN(j);
        I32 count = row < args.first.length ? lesser(LANES, args.second.length - column) : 0;
        ROLLED for (int l = 0; l < count; l++) out[row * args.second.length + column + l] = lanes[l];
    }
}
