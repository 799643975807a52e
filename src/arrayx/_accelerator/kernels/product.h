/* Batched matrix products. A group computes a tile of the result from panels of both factors, DEPTH terms deep, which
 * it first copies to local memory. Its work items stand ACROSS wide, and each keeps ROWS by COLUMNS sums in registers.
 *
 * The terms may be cut into parts for different groups, each with a result of its own. */

#define DOWN (GROUP / ACROSS)
#define HEIGHT (DOWN * ROWS)
#define WIDTH (ACROSS * COLUMNS * LANES)

typedef struct {
    I64 length, line_stride, term_stride; /* its lines are the rows of the first factor, or the columns of the second */
} factor;

typedef struct {
    I64 terms, terms_per_part, parts, matrices;
    factor first, second;
    I64 offsets[OPERANDS];
    walk batch;
} arguments;

/* With several LANES, each of a work item's sums is a vector of adjacent columns. */
#if LANES > 1
#define S VECTOR
#define LOAD(from) LOAD_VECTOR(from)
#define STORE(to, sum) STORE_VECTOR(to, sum)
#define MULTIPLY_ADD(a, b, c) fma((S)(a), b, c)
#define ADD(a, b) ((a) + (b))
#define EACH_RESULT ROLLED for (int i = 0; i < ROWS; i++) ROLLED for (int j = 0; j < COLUMNS; j++)
#else
#define S T
#define LOAD(from) (*(from))
#define STORE(to, sum) (*(to) = sum)
#define MULTIPLY_ADD FN(multiply_add)
#define ADD FN(add)
#define EACH_RESULT EACH_SUM
#endif

#define EACH_SUM UNROLL for (int i = 0; i < ROWS; i++) UNROLL for (int j = 0; j < COLUMNS; j++)
#define COLUMN(j) ((LOCAL_ID % ACROSS + (j) * ACROSS) * LANES)

/* Copies some lines to a panel of that many, plus one. Neighbouring work items read along the axis that is dense. */
FUNCTION void copy_panel(SHARED T *panel, I32 lines, GLOBAL U8 *bytes, factor f, I64 first_line, I64 begin, I64 end) {
    bool by_term = f.term_stride == sizeof(T) && f.line_stride != sizeof(T);
    I32 line_count = lesser(lines, f.length - first_line), term_count = lesser(DEPTH, end - begin);
    I64 step = by_term ? f.term_stride : f.line_stride;
    bytes += first_line * f.line_stride + begin * f.term_stride;
    for (U32 i = LOCAL_ID * LANES; i < lines * DEPTH; i += GROUP * LANES) {
        I32 line = by_term ? i / DEPTH : i % lines, term = by_term ? i % DEPTH : i / lines;
        I32 count = line >= line_count || term >= term_count ? 0 : by_term ? term_count - term : line_count - line;
        GLOBAL U8 *from = bytes + line * f.line_stride + term * f.term_stride;
        SHARED T *to = panel + term * (lines + 1) + line;
        if (LANES > 1 && count >= LANES && by_term)
            EACH_LANE to[l * (lines + 1)] = AT(T, from, l * sizeof(T));
        else if (LANES > 1 && count >= LANES && step == sizeof(T))
            STORE(to, LOAD(&AT(T, from, 0)));
        else
            ROLLED for (int l = 0; l < LANES; l++) to[by_term ? l * (lines + 1) : l] =
                l < count ? AT(T, from, l * step) : ZERO;
    }
}

KERNEL run(GLOBAL T *out, GLOBAL U8 *first, GLOBAL U8 *second, const arguments args) {
    SHARED T rows[DEPTH][HEIGHT + 1],
        columns[DEPTH][WIDTH + 1]; /* padded, so that a line's terms are in different banks */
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
        copy_panel(rows[0], HEIGHT, first, args.first, top, begin, end);
        copy_panel(columns[0], WIDTH, second, args.second, left, begin, end);
        BARRIER();
        S panel_sums[ROWS][COLUMNS]; /* apart from the total, so that a long sum loses fewer digits */
        EACH_SUM panel_sums[i][j] = ZERO;
        I32 depth = top + own < args.first.length ? lesser(DEPTH, end - begin) : 0;
        for (I32 term = 0; term < depth; term++) {
            EACH_SUM panel_sums[i][j] =
                MULTIPLY_ADD(rows[term][own + i], LOAD(&columns[term][COLUMN(j)]), panel_sums[i][j]);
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
