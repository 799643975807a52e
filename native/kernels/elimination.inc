/* A template: the steps of Gaussian elimination for the dtype SUFFIX, which has PARTS parts of dtype REAL. */

#define PART(name) AX_JOIN(name, REAL)
#define E FN(ax)
#define T PART(ax)
#define V PART(ax_vector)
#define LANES AX_LANES(T)

#if PARTS == 1
AX_INLINE V FN(less_product)(V sum, E factor, V x) { return PART(ax_multiply_add)(AX_SPLAT(V, -factor), x, sum); }
AX_INLINE V FN(divided)(V x, E divisor) { return x / divisor; }
AX_INLINE T FN(size_of)(E x) { return fabs(x); }
#define CONJUGATE(x) (x)
#else
AX_INLINE V FN(less_product)(V sum, E factor, V x) {
    V turn = {0};
    AX_UNROLL(16)
    for (int j = 0; j < LANES; j++) turn[j] = j % 2 ? -1 : 1;
    sum = PART(ax_multiply_add)(AX_SPLAT(V, -creal(factor)), x, sum);
    return PART(ax_multiply_add)(turn * cimag(factor), PART(ax_exchange_pairs)(x), sum);
}

/* Smith's method, as in `ax_complex_divide`. */
AX_INLINE V FN(divided)(V x, E divisor) {
    bool wide = fabs(creal(divisor)) >= fabs(cimag(divisor));
    T large = wide ? creal(divisor) : cimag(divisor), small = wide ? cimag(divisor) : creal(divisor);
    T ratio = small / large;
    E negated = wide ? __builtin_complex((T)-1, ratio) : __builtin_complex(-ratio, (T)1);
    return FN(less_product)((V){0}, negated, x) / (large + small * ratio);
}

AX_INLINE T FN(size_of)(E x) { return fabs(creal(x)) + fabs(cimag(x)); }
#define CONJUGATE(x) conj(x)
#endif

/* `width` vectors of the row, from byte `start` on, of which the last has `last` bytes. */
AX_INLINE void FN(eliminate_strip)(int width, int64_t last, const ax_elimination *e, int64_t start) {
    V sums[4], *row = (V *)(e->row + start);
    bool whole = __builtin_constant_p(last);
    AX_UNROLL(4)
    for (int j = 0; j < width; j++) sums[j] = whole ? row[j] : (V)ax_load_part(row, last);
    for (int64_t l = 0; l < e->terms; l++) {
        E factor = *(const E *)(e->factors + l * e->factor_step);
        const V *other = (const V *)(e->others + l * e->pitch + start);
        if (PARTS == 2 && e->conjugate) factor = CONJUGATE(factor);
        AX_UNROLL(4)
        for (int j = 0; j < width; j++)
            sums[j] = FN(less_product)(sums[j], factor, whole ? other[j] : (V)ax_load_part(other, last));
    }
    if (e->divisor) {
        E divisor = e->conjugate ? CONJUGATE(*(const E *)e->divisor) : *(const E *)e->divisor;
        AX_UNROLL(4)
        for (int j = 0; j < width; j++) sums[j] = FN(divided)(sums[j], divisor);
    }
    AX_UNROLL(4)
    for (int j = 0; j < width; j++) ax_store_part(row + j, last, (ax_vector_bytes)sums[j]);
}

static void FN(eliminate)(const ax_elimination *given) {
    enum { WIDTH = sizeof(V) };
    const ax_elimination e = *given;
    int64_t start = 0, bytes = e.count * sizeof(E);
    for (; start + 4 * WIDTH <= bytes; start += 4 * WIDTH) FN(eliminate_strip)(4, WIDTH, &e, start);
    if (start + 2 * WIDTH <= bytes) FN(eliminate_strip)(2, WIDTH, &e, start), start += 2 * WIDTH;
    if (start + WIDTH <= bytes) FN(eliminate_strip)(1, WIDTH, &e, start), start += WIDTH;
    if (start < bytes) FN(eliminate_strip)(1, bytes - start, &e, start);
}

/* The first of the largest. Sizes are compared by their bits, which vectorises and makes NaN the largest. */
static int64_t FN(find_pivot)(int64_t n, const E *x) {
    enum { BLOCK = 64 };
    __typeof__(PART(ax_bits)(0)) best = 0;
    int64_t place = 0;
    for (int64_t start = 0; start < n; start += BLOCK) {
        __typeof__(best) largest = 0;
        for (int64_t i = start, end = ax_min(start + BLOCK, n); i < end; i++) {
            __typeof__(best) size = PART(ax_bits)(FN(size_of)(x[i]));
            largest = size > largest ? size : largest;
        }
        if (largest > best) best = largest, place = start;
    }
    while (place < n - 1 && PART(ax_bits)(FN(size_of)(x[place])) != best) place++;
    return place;
}

/* Each column is brought up to date just before its turn, so the panel is read often but written once. */
static bool FN(factor_panel)(int64_t m, int n, char *panel, int64_t pitch, int *pivots) {
    bool singular = false;
    for (int j = 0; j < n; j++) {
        E *column = (E *)(panel + j * pitch);
        for (int i = 1; i < j; i++) {
            E sum = column[i];
            for (int l = 0; l < i; l++) sum = LESS_PRODUCT(sum, column[l], ((const E *)(panel + l * pitch))[i]);
            column[i] = sum;
        }
        FN(eliminate)(&(ax_elimination){m - j, j, (char *)(column + j), panel + j * sizeof(E), pitch, (char *)column,
                                        .factor_step = sizeof(E)});
        int64_t best = pivots[j] = j + FN(find_pivot)(m - j, column + j);
        for (int l = 0; best != j && l < n; l++) {
            E *other = (E *)(panel + l * pitch), held = other[j];
            other[j] = other[best], other[best] = held;
        }
        singular |= column[j] == 0;
        if (column[j] != 0)
            FN(eliminate)(&(ax_elimination){m - j - 1, 0, (char *)(column + j + 1), .divisor = column + j});
    }
    return singular;
}

#undef CONJUGATE
#undef LESS_PRODUCT
#undef LANES
#undef V
#undef T
#undef E
#undef PART
#undef PARTS
#undef REAL
#undef SUFFIX
