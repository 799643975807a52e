/* A template: products for the dtype SUFFIX that have too few rows, columns or terms for a block of registers. */

#define T FN(ax)
#define V FN(ax_vector)
#define LANES AX_LANES(T)

AX_INLINE void FN(deliver)(const ax_product *p, T *to, T sum) {
    *to = p->update == AX_SET ? sum : p->update == AX_ADD ? *to + sum : *to - sum;
}

AX_INLINE void FN(dot_rows)(int rows, const ax_product *p, int64_t row, int64_t col) {
    V sums[DOTS][4] = {0};
    const V *b = (const V *)(p->b.data + col * p->b.col);
    const char *a = p->a.data + row * p->a.row;
    int64_t l = 0, pitch = p->a.row, whole = p->k / LANES, rest = p->k % LANES * sizeof(T);
    for (; l + 4 <= whole; l += 4) {
        AX_UNROLL(4)
        for (int i = 0; i < rows; i++) {
            const V *from = (const V *)(a + i * pitch) + l;
            for (int j = 0; j < 4; j++) sums[i][j] = FN(ax_multiply_add)(from[j], b[l + j], sums[i][j]);
        }
    }
    AX_UNROLL(4)
    for (int i = 0; i < rows; i++) {
        const V *from = (const V *)(a + i * pitch);
        V sum = l ? (V)((sums[i][0] + sums[i][1]) + (sums[i][2] + sums[i][3])) : (V){0};
        for (int64_t j = l; j < whole; j++) sum = FN(ax_multiply_add)(from[j], b[j], sum);
        if (rest) sum = FN(ax_multiply_add)((V)ax_load_part(from + whole, rest), (V)ax_load_part(b + whole, rest), sum);
        FN(deliver)(p, (T *)ax_plane_from(p->c, row + i, col).data, FN(ax_sum_lanes)(sum));
    }
}

static void FN(dots)(const ax_product *p) {
    int64_t row = 0;
    for (; row + DOTS <= p->m; row += DOTS)
        for (int64_t col = 0; col < p->n; col++) FN(dot_rows)(DOTS, p, row, col);
    for (; row < p->m; row++)
        for (int64_t col = 0; col < p->n; col++) FN(dot_rows)(1, p, row, col);
}

/* Adds some rows of `b`, each times its element of `a`, to `sums`. */
AX_INLINE void FN(add_rows)(int rows, const ax_product *p, int64_t row, int64_t column, int64_t count, V *sums) {
    V factors[4];
    const char *b = ax_plane_from(p->b, row, column).data;
    int64_t pitch = p->b.row, whole = count / LANES, rest = count % LANES * sizeof(T);
    for (int i = 0; i < rows; i++) factors[i] = AX_SPLAT(V, *(const T *)(p->a.data + (row + i) * p->a.col));
    for (int64_t j = 0; j < whole; j++) {
        V sum = sums[j];
        AX_UNROLL(4)
        for (int i = 0; i < rows; i++) sum = FN(ax_multiply_add)(factors[i], ((const V *)(b + i * pitch))[j], sum);
        sums[j] = sum;
    }
    for (int i = 0; rest && i < rows; i++)
        sums[whole] =
            FN(ax_multiply_add)(factors[i], (V)ax_load_part((const V *)(b + i * pitch) + whole, rest), sums[whole]);
}

static void FN(blend)(const ax_product *p) {
    enum { VECTORS = (8 << 10) / sizeof(V) };
    _Alignas(AX_ALIGNMENT) V sums[VECTORS];
    for (int64_t column = 0; column < p->n; column += VECTORS * LANES) {
        int64_t count = ax_min(VECTORS * LANES, p->n - column), row = 0;
        for (int64_t j = 0; j * LANES < count; j++) sums[j] = (V){0};
        for (; row + 4 <= p->k; row += 4) FN(add_rows)(4, p, row, column, count, sums);
        for (; row < p->k; row++) FN(add_rows)(1, p, row, column, count, sums);
        const ax_product own = *p;
        for (int64_t j = 0; j < count; j++) FN(deliver)(&own, (T *)own.c.data + column + j, ((T *)sums)[j]);
    }
}

/* The dot products of the rows with `x`, and their multiples, in one pass over the upper triangle. */
AX_INLINE void FN(symmetric_rows)(int rows, const ax_product *p, int64_t first) {
    const T *x = (const T *)p->b.data, *row[4];
    T *y = (T *)p->c.data;
    V sums[4] = {0}, factors[4];
    for (int i = 0; i < rows; i++)
        row[i] = (const T *)(p->a.data + (first + i) * p->a.row), factors[i] = AX_SPLAT(V, x[first + i]);
    for (int64_t j = first + rows, n = p->k, count; j < n; j += count) {
        count = ax_min(n - j, LANES - (uintptr_t)(row[0] + j) / sizeof(T) % LANES);
#define STEP(load, store)                                                                                              \
    V own = load(x + j), total = load(y + j);                                                                          \
    AX_UNROLL(4)                                                                                                       \
    for (int i = 0; i < rows; i++) {                                                                                   \
        V element = load(row[i] + j);                                                                                  \
        sums[i] = FN(ax_multiply_add)(element, own, sums[i]);                                                          \
        total = FN(ax_multiply_add)(element, factors[i], total);                                                       \
    }                                                                                                                  \
    store;
#define LOAD_PART(from) (V) ax_load_part(from, count * sizeof(T))
        if (count < LANES) {
            STEP(LOAD_PART, ax_store_part(y + j, count * sizeof(T), (ax_vector_bytes)total))
            continue;
        }
        for (count = 0; j + LANES <= n; j += LANES) {
            STEP(*(const V *), *(V *)(y + j) = total)
        }
#undef LOAD_PART
#undef STEP
    }
    AX_UNROLL(4)
    for (int i = 0; i < rows; i++) {
        T sum = FN(ax_sum_lanes)(sums[i]);
        AX_UNROLL(4)
        for (int j = 0; j < rows; j++) sum += (j < i ? row[j][first + i] : row[i][first + j]) * x[first + j];
        y[first + i] += sum;
    }
}

static void FN(symmetric)(const ax_product *p) {
    int64_t row = 0;
    for (; row + 4 <= p->m; row += 4) FN(symmetric_rows)(4, p, row);
    for (; row < p->m; row++) FN(symmetric_rows)(1, p, row);
}

AX_INLINE void FN(tiny_of)(int n, int k, const ax_product *p) {
    T b[AX_TINY][AX_TINY];
    for (int l = 0; l < k; l++)
        for (int j = 0; j < n; j++) b[l][j] = *(const T *)ax_plane_from(p->b, l, j).data;
    const ax_plane a = p->a, c = p->c;
    for (int64_t i = 0, m = p->m; i < m; i++) {
        T row[AX_TINY];
        for (int l = 0; l < k; l++) row[l] = *(const T *)ax_plane_from(a, i, l).data;
        for (int j = 0; j < n; j++) {
            T sum = 0;
            for (int l = 0; l < k; l++) sum += row[l] * b[l][j];
            ((T *)(c.data + i * c.row))[j] = sum;
        }
    }
}

static void FN(tiny)(const ax_product *p) {
#define CASE(n, k)                                                                                                     \
    case (n) * 8 + (k): FN(tiny_of)(n, k, p); break;
#define CASES(n) CASE(n, 1) CASE(n, 2) CASE(n, 3) CASE(n, 4)
    switch (p->n * 8 + p->k) { CASES(1) CASES(2) CASES(3) CASES(4) }
#undef CASES
#undef CASE
}

#undef LANES
#undef V
#undef T
