/* A template: factorizations of small matrices of the real dtype SUFFIX, with one matrix in each lane of a vector. */

#define T FN(ax)
#define V FN(ax_vector)
#define MASK __typeof__((V){0} < (V){0})
#define LANES AX_LANES(T)
/* Element `i` of the row-major matrices that start at `x`. */
#define AT(x, i) (*(V *)((x) + (i) * pitch))

AX_INLINE V FN(choose)(MASK first, V a, V b) { return (V)((first & (MASK)a) | (~first & (MASK)b)); }
AX_INLINE V FN(magnitudes)(V x) { return (V)((MASK)x & ~(MASK) - (V){0}); }

AX_INLINE void FN(exchange_where)(MASK chosen, int count, char *first, char *second, int64_t pitch) {
    for (int j = 0; j < count; j++) {
        V held = AT(first, j);
        AT(first, j) = FN(choose)(chosen, AT(second, j), held), AT(second, j) = FN(choose)(chosen, held, AT(second, j));
    }
}

AX_INLINE void FN(take_multiple)(V factor, int count, char *row, const char *other, int64_t pitch) {
    for (int j = 0; j < count; j++) AT(row, j) -= factor * AT(other, j);
}

AX_INLINE void FN(reduce_lanes)(int n, int sides, char *a, char *b, V *signs, int64_t pitch) {
    V sign = AX_SPLAT(V, (T)1);
    for (int k = 0; k < n; k++) {
        char *row = a + (k * n + k) * pitch, *side = b + k * sides * pitch;
        V largest = FN(magnitudes)(AT(row, 0)), best = {0};
        for (int i = 1; i < n - k; i++) {
            V size = FN(magnitudes)(AT(row, i * n));
            MASK wins = (size > largest) | (size != size);
            largest = FN(choose)(wins, size, largest), best = FN(choose)(wins, AX_SPLAT(V, (T)i), best);
        }
        sign = FN(choose)(best == 0, sign, -sign);
        for (int i = 1; i < n - k; i++) {
            FN(exchange_where)(best == (T)i, n - k, row, row + i * n * pitch, pitch);
            FN(exchange_where)(best == (T)i, sides, side, side + i * sides * pitch, pitch);
        }
        V pivot = FN(choose)(largest == 0, AX_SPLAT(V, (T)1), AT(row, 0));
        for (int i = 1; i < n - k; i++) {
            V factor = AT(row, i * n) / pivot;
            FN(take_multiple)(factor, n - k - 1, row + (i * n + 1) * pitch, row + pitch, pitch);
            FN(take_multiple)(factor, sides, side + i * sides * pitch, side, pitch);
        }
    }
    *signs = sign;
    for (int k = n - 1; k >= 0; k--)
        for (int j = 0; j < sides; j++) {
            V rest = AT(b, k * sides + j);
            for (int i = k + 1; i < n; i++) rest -= AT(a, k * n + i) * AT(b, i * sides + j);
            AT(b, k * sides + j) = rest / AT(a, k * n + k);
        }
}

static void FN(reduce_bundle)(const ax_bundle *given) {
    const ax_bundle p = *given;
    for (int64_t lane = 0; lane < p.count * (int64_t)sizeof(T); lane += sizeof(V))
#define REDUCE(n) FN(reduce_lanes)(n, p.sides, p.a + lane, p.b + lane, (V *)(p.notes + lane), p.pitch)
        p.n == 2 ? REDUCE(2) : p.n == 3 ? REDUCE(3) : REDUCE(p.n); /* the smallest are unrolled */
#undef REDUCE
}

static void FN(cholesky_bundle)(const ax_bundle *p, bool upper) {
    const int64_t n = p->n, pitch = p->pitch, down = upper ? 1 : n, across = upper ? n : 1;
    for (int64_t lane = 0; lane < p->count * (int64_t)sizeof(T); lane += sizeof(V)) {
        char *a = p->a + lane;
        V failed = {0}, root = {0};
        for (int j = 0; j < n; j++)
            for (int i = j; i < n; i++) {
                V rest = AT(a, i * down + j * across);
                for (int l = 0; l < j; l++) rest -= AT(a, i * down + l * across) * AT(a, j * down + l * across);
                if (i == j) {
                    failed = FN(choose)((failed == 0) & (rest <= 0), AX_SPLAT(V, (T)(j + 1)), failed);
                    for (int l = 0; l < LANES; l++) root[l] = sqrt(rest[l]);
                    root += rest - rest; /* NaN for infinity */
                }
                AT(a, j * down + i * across) = (V){0};
                AT(a, i * down + j * across) = i == j ? (V)root : (V)(rest / root);
            }
        *(V *)(p->notes + lane) = failed;
    }
}

#undef AT
#undef LANES
#undef MASK
#undef V
#undef T
#undef SUFFIX
