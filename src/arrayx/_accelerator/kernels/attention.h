/* Attention and its cotangents, a tile of scores at a time. A group owns TILE queries, or TILE keys, and meets the
 * others a tile after another. Its work items stand SIDE by SIDE. Each has EACH by EACH scores, and EACH by COLUMNS
 * sums; wider results are cut into parts for different groups.
 *
 * The softmax is kept as a running peak, and a total that fades when that rises. The backward pass first stores those,
 * with the mean of the slopes `change @ value.T` under the weights, and then makes one cotangent in each launch. */

#define FORWARD 0
#define STATISTICS 1
#define TO_QUERY 2
#define TO_KEY 3
#define TO_VALUE 4

#define TILE (SIDE * EACH)
#define WIDTH (SIDE * COLUMNS)
#define OWN(i) (LOCAL_ID / SIDE * EACH + (i))
#define OTHER(j) (LOCAL_ID % SIDE + (j) * SIDE)
#define EACH_OWN UNROLL for (int i = 0; i < EACH; i++)
#define EACH_OTHER UNROLL for (int j = 0; j < EACH; j++)
#define EACH_COLUMN UNROLL for (int j = 0; j < COLUMNS; j++)

typedef struct {
    I64 rows, row_stride, columns, column_stride;
} matrix;

typedef struct {
    I64 is_causal, has_mask, out_dtype, scale[2];
    matrix query, key, value, change, mask, out;
    I64 offsets[OPERANDS];
    walk batch;
} arguments;

/* The products of a tile of the rows of `a` with one of those of `b`. */
FUNCTION void multiply_rows(T sums[EACH][EACH], IN_SHARED T *left, IN_SHARED T *right, GLOBAL U8 *a_bytes, matrix a,
                            I64 a_row, GLOBAL U8 *b_bytes, matrix b, I64 b_row) {
    factor first = {a.rows, a.row_stride, a.column_stride}, second = {b.rows, b.row_stride, b.column_stride};
    EACH_OWN EACH_OTHER sums[i][j] = 0;
    for (I64 begin = 0; begin < a.columns; begin += DEPTH) {
        copy_panel(left, TILE, a_bytes, first, a_row, begin, a.columns);
        copy_panel(right, TILE, b_bytes, second, b_row, begin, a.columns);
        BARRIER();
        I32 depth = lesser(DEPTH, a.columns - begin);
        for (I32 term = 0; term < depth; term++) {
            EACH_OWN EACH_OTHER sums[i][j] =
                fma(left[term * (TILE + 1) + OWN(i)], right[term * (TILE + 1) + OTHER(j)], sums[i][j]);
        }
        BARRIER();
    }
}

/* Gives each work item the fold of the values of all that have its rows. */
FUNCTION void fold_across(T values[EACH], IN_SHARED T *room, I32 fold) {
    EACH_OWN room[OWN(i) * SIDE + OTHER(0)] = values[i];
    BARRIER();
    EACH_OWN {
        values[i] = room[OWN(i) * SIDE];
        for (I32 k = 1; k < SIDE; k++) values[i] = FN(combine)(fold, values[i], room[OWN(i) * SIDE + k]);
    }
    BARRIER();
}

#if MODE >= TO_KEY
#define BOTH(of_queries, of_keys) of_keys, args.of_keys, top, of_queries, args.of_queries, first
#else
#define BOTH(of_queries, of_keys) of_queries, args.of_queries, top, of_keys, args.of_keys, first
#endif

/* MIXED is the operand whose rows the weights mix. */
HEAVY_KERNEL run(GLOBAL U8 *query, GLOBAL U8 *key, GLOBAL U8 *value, GLOBAL U8 *change, GLOBAL U8 *mask, GLOBAL U8 *out,
                 GLOBAL T *statistics, const arguments args) {
    SHARED T weights[TILE * (TILE + 1)], left[DEPTH * (TILE + 1)], right[DEPTH * ((WIDTH > TILE ? WIDTH : TILE) + 1)];
    bool owns_keys = MODE >= TO_KEY;
    I64 queries = args.query.rows, keys = args.key.rows, owned = owns_keys ? keys : queries;
    I64 parts = MODE == STATISTICS ? 1 : (args.out.columns + WIDTH - 1) / WIDTH, tiles = (owned + TILE - 1) / TILE;
    I64 column = GROUP_ID % parts * WIDTH, top = GROUP_ID / parts % tiles * TILE, head = GROUP_ID / parts / tiles;
    I64 offsets[OPERANDS];
    UNROLL for (int k = 0; k < OPERANDS; k++) offsets[k] = args.offsets[k];
    LOCATE(args.batch, head, offsets);
    query += offsets[0], key += offsets[1], value += offsets[2], change += offsets[3], mask += offsets[4];
    out += offsets[5], statistics += 3 * queries * head;
    T scale = FN(number)(args.scale[0], 0), peaks[EACH], totals[EACH], levels[EACH], sums[EACH][COLUMNS];
    EACH_OWN {
        peaks[i] = -INFINITY, totals[i] = levels[i] = 0;
        EACH_COLUMN sums[i][j] = 0;
    }
    I64 end = owns_keys ? queries : args.is_causal ? lesser(lesser(keys, queries), top + TILE) : keys;
    for (I64 first = owns_keys && args.is_causal ? top : 0; first < end; first += TILE) {
        T scores[EACH][EACH], slopes[EACH][EACH];
        multiply_rows(scores, left, right, BOTH(query, key));
        if (MODE != FORWARD && MODE != TO_VALUE) multiply_rows(slopes, left, right, BOTH(change, value));
        EACH_OWN EACH_OTHER {
            I64 q = owns_keys ? first + OTHER(j) : top + OWN(i), k = owns_keys ? top + OWN(i) : first + OTHER(j);
            bool is_seen = q < queries && k < keys && !(args.is_causal && k > q);
            T score = is_seen ? scores[i][j] * scale : -INFINITY;
            if (is_seen && args.has_mask) score += AT(T, mask, q * args.mask.row_stride + k * args.mask.column_stride);
            if (MODE > STATISTICS) {
                GLOBAL T *own = statistics + 3 * lesser(q, queries - 1);
                score = exp(score - own[0]) * own[1];
                if (MODE != TO_VALUE) score = FN(chain_product)(score, slopes[i][j] - own[2]) * scale;
            }
            scores[i][j] = score;
        }
        if (MODE <= STATISTICS) {
            T highest[EACH];
            EACH_OWN {
                highest[i] = peaks[i];
                EACH_OTHER highest[i] = FN(maximum)(highest[i], scores[i][j]);
            }
            fold_across(highest, weights, MAX);
            EACH_OWN {
                T base = highest[i] == -INFINITY ? 0 : highest[i], fading = exp(peaks[i] - base);
                peaks[i] = highest[i], totals[i] *= fading, levels[i] = FN(chain_product)(levels[i], fading);
                EACH_COLUMN sums[i][j] *= fading;
                EACH_OTHER {
                    totals[i] += scores[i][j] = exp(scores[i][j] - base);
                    if (MODE == STATISTICS) levels[i] += FN(chain_product)(scores[i][j], slopes[i][j]);
                }
            }
        }
        if (MODE == STATISTICS) continue;
        EACH_OWN EACH_OTHER weights[OTHER(j) * (TILE + 1) + OWN(i)] = scores[i][j];
        factor mixed = {args.MIXED.columns, args.MIXED.column_stride, args.MIXED.row_stride};
        for (I32 begin = 0; begin < lesser(TILE, end - first); begin += DEPTH) {
            copy_panel(right, WIDTH, MIXED, mixed, column, first + begin, end);
            BARRIER();
            I32 depth = lesser(DEPTH, end - first - begin);
            for (I32 term = 0; term < depth; term++) {
                EACH_OWN EACH_COLUMN sums[i][j] = fma(weights[(begin + term) * (TILE + 1) + OWN(i)],
                                                      right[term * (WIDTH + 1) + OTHER(j)], sums[i][j]);
            }
            BARRIER();
        }
    }
    if (MODE <= STATISTICS) fold_across(totals, weights, SUM);
    if (MODE == STATISTICS) fold_across(levels, weights, SUM);
    EACH_OWN {
        I64 row = top + OWN(i);
        bool is_blind = peaks[i] == -INFINITY;
        if (MODE == STATISTICS && row < owned && OTHER(0) == 0) {
            statistics[3 * row] = is_blind ? 0 : peaks[i], statistics[3 * row + 1] = is_blind ? 0 : 1 / totals[i];
            statistics[3 * row + 2] = is_blind ? 0 : levels[i] / totals[i];
        }
        EACH_COLUMN if (MODE != STATISTICS && row < owned && column + OTHER(j) < args.out.columns) {
            T result = MODE == FORWARD && !is_blind ? sums[i][j] / totals[i] : sums[i][j];
            GLOBAL U8 *to = out + row * args.out.row_stride + (column + OTHER(j)) * args.out.column_stride;
            if (args.out_dtype == DTYPE_F16)
                AT(F16, to, 0) = narrow_F16(result);
            else if (args.out_dtype == DTYPE_BF16)
                AT(BF16, to, 0) = narrow_BF16(result);
            else
                AT(T, to, 0) = result;
        }
    }
}
