/* A template: products for the complex dtype SUFFIX, by way of those for its parts, of dtype REAL. */

#define PART(name) AX_JOIN(name, REAL)
#define T PART(ax)
#define V PART(ax_vector)
#define LANES AX_LANES(T)

/* Takes the sums of the products of each part of `a` with each part of `b`. */
AX_INLINE void FN(deliver)(const ax_product *p, char *to, T real_real, T real_imag, T imag_real, T imag_imag) {
    T sign_a = p->conjugate_a ? -1 : 1, sign_b = p->conjugate_b ? -1 : 1;
    PART(deliver)(p, (T *)to, real_real - sign_a * sign_b * imag_imag);
    PART(deliver)(p, (T *)to + 1, sign_b * real_imag + sign_a * imag_real);
}

static void FN(product)(const ax_product *p) { PART(packed_product)(p, 2); }

static void FN(dots)(const ax_product *p) {
    for (int64_t i = 0; i < p->m; i++)
        for (int64_t j = 0; j < p->n; j++) {
            const T *a = (const T *)(p->a.data + i * p->a.row), *b = (const T *)(p->b.data + j * p->b.col);
            V likes[4] = {0}, unlikes[4] = {0}; /* four sums, so that none waits for its last step */
            int64_t l = 0;
            for (; l + 4 * LANES <= 2 * p->k; l += 4 * LANES) {
                AX_UNROLL(4)
                for (int u = 0; u < 4; u++) {
                    V x = *(const V *)(a + l + u * LANES), y = *(const V *)(b + l + u * LANES);
                    likes[u] = PART(ax_multiply_add)(x, y, likes[u]);
                    unlikes[u] = PART(ax_multiply_add)(x, PART(ax_exchange_pairs)(y), unlikes[u]);
                }
            }
            V like = (likes[0] + likes[1]) + (likes[2] + likes[3]);
            V unlike = (unlikes[0] + unlikes[1]) + (unlikes[2] + unlikes[3]);
            for (int64_t left = 2 * p->k - l; left > 0; l += LANES, left -= LANES) {
                V x = left >= LANES ? *(const V *)(a + l) : (V)ax_load_part(a + l, left * sizeof(T));
                V y = left >= LANES ? *(const V *)(b + l) : (V)ax_load_part(b + l, left * sizeof(T));
                like = PART(ax_multiply_add)(x, y, like);
                unlike = PART(ax_multiply_add)(x, PART(ax_exchange_pairs)(y), unlike);
            }
            T sums[4] = {0};
            AX_UNROLL(16)
            for (int l = 0; l < LANES; l++) sums[l % 2] += like[l], sums[2 + l % 2] += unlike[l];
            FN(deliver)(p, ax_plane_from(p->c, i, j).data, sums[0], sums[2], sums[3], sums[1]);
        }
}

/* The real and the imaginary parts of `a` are two real rows. */
static void FN(blend)(const ax_product *p) {
    enum { COLUMNS = 256, TERMS = 16 };
    T sums[2][2 * COLUMNS];
    for (int64_t column = 0; column < p->n; column += COLUMNS) {
        int64_t count = ax_min(COLUMNS, p->n - column);
        for (int64_t l = 0; l < p->k; l += TERMS)
            PART(product)(&(ax_product){2,
                                        2 * count,
                                        ax_min(TERMS, p->k - l),
                                        {p->a.data + l * p->a.col, sizeof(T), p->a.col},
                                        {ax_plane_from(p->b, l, column).data, p->b.row, sizeof(T)},
                                        {(char *)sums, sizeof *sums, sizeof(T)},
                                        .update = l ? AX_ADD : AX_SET});
        for (int64_t j = 0; j < count; j++)
            FN(deliver)(p, ax_plane_from(p->c, 0, column + j).data, sums[0][2 * j], sums[0][2 * j + 1], sums[1][2 * j],
                        sums[1][2 * j + 1]);
    }
}

#undef LANES
#undef V
#undef T
#undef PART
#undef REAL
#undef SUFFIX
