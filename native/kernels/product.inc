/* A template: the matrix product for the dtype SUFFIX, with MULTIPLY_ADD if its vectors have one instruction for it.
 *
 * A block of the result stays in registers while a panel of `b` streams past. `a` is read one element at a time, so
 * it may have any layout. */

#define T FN(ax)
#define V FN(vector)
#define LANES ((int64_t)(AX_VECTOR_BYTES / sizeof(T)))
#define WIDEST (AX_VECTOR_REGISTERS / 8) /* vectors in a row of the block */
#define TALLEST 6
#define DEPTH 128 /* rows in a panel */

#ifndef MULTIPLY_ADD
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#endif

typedef T V AX_VECTOR;

/* The first `count` lanes, with no access to memory beyond them. */
AX_INLINE V FN(load_part)(const char *from, int64_t count) {
#if defined(__AVX512F__)
    return (V)_mm512_maskz_loadu_epi8(_bzhi_u64(UINT64_MAX, count * sizeof(T)), from);
#else
    V part = {0};
    if (count == LANES) return *(const V *)from;
    for (int64_t i = 0; i < count; i++) part[i] = ((const T *)from)[i];
    return part;
#endif
}

AX_INLINE void FN(store_part)(char *to, int64_t count, V part) {
#if defined(__AVX512F__)
    _mm512_mask_storeu_epi8(to, _bzhi_u64(UINT64_MAX, count * sizeof(T)), (__m512i)part);
#else
    if (count == LANES)
        *(V *)to = part;
    else
        for (int64_t i = 0; i < count; i++) ((T *)to)[i] = part[i];
#endif
}

/* `rows` rows of the result from `row` on. `b` is one panel, whose rows are dense and fill `width` vectors. */
AX_INLINE void FN(block)(int rows, int width, const ax_product *p, int64_t row, bool add) {
    V sums[TALLEST][WIDEST] = {0}, b[WIDEST];
    ax_plane a = ax_plane_from(p->a, row, 0), c = ax_plane_from(p->c, row, 0);
    const char *panel = p->b.data;
    for (int64_t l = p->k, pitch = p->b.row; l > 0; l--, panel += pitch, a.data += a.col) {
        AX_UNROLL(4)
        for (int j = 0; j < width; j++) b[j] = ((const V *)panel)[j];
        AX_UNROLL(6)
        for (int i = 0; i < rows; i++) {
            V factor = *(const T *)(a.data + i * a.row) - (V){0};
            AX_UNROLL(4)
            for (int j = 0; j < width; j++) sums[i][j] = MULTIPLY_ADD(factor, b[j], sums[i][j]);
        }
    }
    int64_t last = p->n - (width - 1) * LANES;
    AX_UNROLL(6)
    for (int i = 0; i < rows; i++) AX_UNROLL(4)
    for (int j = 0; j < width; j++) {
        char *to = c.data + i * c.row + j * sizeof(V);
        int64_t count = j == width - 1 ? last : LANES;
        if (add) sums[i][j] += FN(load_part)(to, count);
        FN(store_part)(to, count, sums[i][j]);
    }
}

AX_INLINE void FN(blocks)(int width, const ax_product *p, bool add) {
    int64_t row = 0;
    for (; p->m - row >= TALLEST; row += TALLEST) FN(block)(TALLEST, width, p, row, add);
    if (p->m - row >= 4) FN(block)(4, width, p, row, add), row += 4;
    if (p->m - row >= 2) FN(block)(2, width, p, row, add), row += 2;
    if (row < p->m) FN(block)(1, width, p, row, add);
}

static void FN(panel)(ax_product p, bool add, bool pack) {
    _Alignas(64) V packed[DEPTH * WIDEST];
    int width = (p.n + LANES - 1) / LANES;
    if (pack || p.b.col != sizeof(T) || p.n % LANES) {
        ax_plane to = {(char *)packed, width * sizeof(V), sizeof(T)};
        for (int64_t l = 0; l < p.k; l++) {
            V *row = packed + l * width;
            const char *from = p.b.data + l * p.b.row;
            if (p.b.col != sizeof(T)) row[width - 1] = (V){0};
            for (int j = 0; p.b.col == sizeof(T) && j < width; j++)
                row[j] = FN(load_part)(from + j * sizeof(V), j == width - 1 ? p.n - j * LANES : LANES);
        }
        if (p.b.col != sizeof(T)) ax_kernels.copy[__builtin_ctz(sizeof(T))](p.k, p.n, to, p.b);
        p.b = to;
    }
    switch (width) {
    case 1: FN(blocks)(1, &p, add); break;
#if WIDEST > 2
    case 2: FN(blocks)(2, &p, add); break;
    case 3: FN(blocks)(3, &p, add); break;
#endif
    default: FN(blocks)(WIDEST, &p, add);
    }
}

/* A matrix with dense rows times one dense column. */
static void FN(dots)(const ax_product *p) {
    for (int64_t i = 0; i < p->m; i++) {
        const V *a = (const V *)(p->a.data + i * p->a.row), *b = (const V *)p->b.data;
        V sums[4] = {0};
        int64_t l = 0, whole = p->k / LANES, rest = p->k % LANES;
        for (; l + 4 <= whole; l += 4)
            for (int j = 0; j < 4; j++) sums[j] = MULTIPLY_ADD(a[l + j], b[l + j], sums[j]);
        for (; l < whole; l++) sums[0] = MULTIPLY_ADD(a[l], b[l], sums[0]);
        if (rest) sums[1] += FN(load_part)((const char *)(a + l), rest) * FN(load_part)((const char *)(b + l), rest);
        V total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        AX_UNROLL(4)
        for (int level = __builtin_ctz(LANES) - 1; level >= 0; level--) AX_UNROLL(8)
        for (int j = 0; j < 1 << level; j++) total[j] += total[j + (1 << level)];
        *(T *)(p->c.data + i * p->c.row) = total[0];
    }
}

/* For at most 3 columns and terms, where a panel would cost more than the product. */
AX_INLINE void FN(tiny)(int n, int k, const ax_product *p) {
    T b[3][3];
    for (int l = 0; l < k; l++)
        for (int j = 0; j < n; j++) b[l][j] = *(const T *)ax_plane_from(p->b, l, j).data;
    const ax_plane a = p->a, c = p->c;
    for (int64_t i = 0, m = p->m; i < m; i++)
        for (int j = 0; j < n; j++) {
            T sum = 0;
            for (int l = 0; l < k; l++) sum += *(const T *)ax_plane_from(a, i, l).data * b[l][j];
            ((T *)(c.data + i * c.row))[j] = sum;
        }
}

static void FN(product)(const ax_product *p) {
    enum { BAND = 96 }; /* rows of `a` that stay in the cache while every panel passes */
#define TINY(columns, terms)                                                                                           \
    if (p->n == columns && p->k == terms) {                                                                            \
        FN(tiny)(columns, terms, p);                                                                                   \
        return;                                                                                                        \
    }
    TINY(2, 2)
    TINY(3, 3)
    TINY(1, 2)
    TINY(1, 3)
#undef TINY
    if (p->n == 1 && p->a.col == sizeof(T) && p->b.row == sizeof(T) && p->k >= LANES) {
        FN(dots)(p);
        return;
    }
    for (int64_t i = 0, rows; i < p->m; i += rows) {
        rows = p->m - i < 2 * BAND ? p->m - i : BAND;
        for (int64_t l = 0; l < p->k; l += DEPTH)
            for (int64_t j = 0; j < p->n; j += WIDEST * LANES) {
                ax_product part = {rows,
                                   p->n - j < WIDEST * LANES ? p->n - j : WIDEST * LANES,
                                   p->k - l < DEPTH ? p->k - l : DEPTH,
                                   ax_plane_from(p->a, i, l),
                                   ax_plane_from(p->b, l, j),
                                   ax_plane_from(p->c, i, j)};
                FN(panel)(part, l > 0, rows > 4 * TALLEST && p->n > WIDEST * LANES);
            }
    }
}

#undef T
#undef V
#undef LANES
#undef WIDEST
#undef TALLEST
#undef DEPTH
#undef MULTIPLY_ADD
#undef SUFFIX
