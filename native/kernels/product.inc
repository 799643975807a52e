/* A template: the general matrix product for the real dtype SUFFIX, and for complex numbers over it.
 *
 * A block of the result stays in registers while a panel of `b` streams past. `a` is read one element at a time, so
 * it may have any layout. Each element of the result is summed in order, DEPTH terms at a time, so its bits do not
 * depend on how the result is cut up. */

#define T FN(ax)
#define V FN(ax_vector)
#define LANES AX_LANES(T)
#define DEPTH 256

/* Adds one term to each sum of a block. `a` has the addresses of the factors for its upper and lower half. */
AX_INLINE void FN(add_terms)(int rows, int width, V sums[][WIDEST], const char *const *a, int64_t pitch, const V *b) {
    AX_UNROLL(6)
    for (int i = 0; i < rows; i++) {
        V factor = AX_SPLAT(V, *(const T *)(a[i / (TALLEST / 2)] + i % (TALLEST / 2) * pitch));
        AX_UNROLL(4)
        for (int j = 0; j < width; j++) {
            V sum = FN(ax_multiply_add)(factor, b[j], sums[i][j]);
            KEEP_IN_ORDER(sum);
            sums[i][j] = sum;
        }
    }
}

/* `rows` rows of a panel's result, from `row` on. The rows of `p->b` are dense and span `width` vectors. If `packed`,
 * they are whole vectors with no gaps, the rows of `a` are dense, and `upcoming` is a row to fetch meanwhile, or NULL
 * if all is in the cache. */
AX_INLINE void FN(block)(int rows, int width, bool packed, const ax_product *p, int64_t row, const char *upcoming) {
    enum { STEPS = 4 };
    V sums[TALLEST][WIDEST] = {0}, b[WIDEST];
    ax_plane a = ax_plane_from(p->a, row, 0), c = ax_plane_from(p->c, row, 0);
    const char *panel = p->b.data, *halves[] = {a.data, a.data + TALLEST / 2 * a.row};
    int64_t left = p->k, last = (p->n - (width - 1) * LANES) * sizeof(T);
    int64_t pitch = packed ? width * (int64_t)sizeof(V) : p->b.row, step = packed ? (int64_t)sizeof(T) : a.col;
    bool is_far = packed && upcoming;
    if (!is_far) upcoming = panel;
    AX_UNROLL(6)
    for (int i = 0; i < rows * is_far; i++) AX_UNROLL(4)
    for (int j = 0; j < width; j++) __builtin_prefetch(c.data + i * c.row + j * sizeof(V), 1, 2);
    for (; packed && rows == TALLEST && left >= STEPS; left -= STEPS) {
        __builtin_prefetch(upcoming += STEPS * sizeof(T), 0, 2);
        AX_UNROLL(4)
        for (int l = 0; l < STEPS; l++) {
            for (int j = 0; j < width; j++) b[j] = ((const V *)panel)[l * width + j];
            FN(add_terms)(rows, width, sums, (const char *[]){halves[0] + l * step, halves[1] + l * step}, a.row, b);
        }
        panel += STEPS * pitch, halves[0] += STEPS * step, halves[1] += STEPS * step;
    }
    for (; left > 0; left--, panel += pitch, halves[0] += step, halves[1] += step) {
        AX_UNROLL(4)
        for (int j = 0; j < width; j++)
            b[j] = !packed && j == width - 1 ? (V)ax_load_part(panel + j * sizeof(V), last) : ((const V *)panel)[j];
        FN(add_terms)(rows, width, sums, halves, a.row, b);
    }
    V sign = AX_SPLAT(V, (T)(p->update == AX_SUBTRACT ? -1 : 1));
    bool keeps = p->update != AX_SET;
    AX_UNROLL(6)
    for (int i = 0; i < rows * keeps; i++) AX_UNROLL(4)
    for (int j = 0; j < width; j++) {
        const V *from = (const V *)(c.data + i * c.row) + j;
        sums[i][j] = FN(ax_multiply_add)(sign, sums[i][j], j == width - 1 ? (V)ax_load_part(from, last) : *from);
    }
    AX_UNROLL(6)
    for (int i = 0; i < rows; i++) AX_UNROLL(4)
    for (int j = 0; j < width; j++)
        ax_store_part(c.data + i * c.row + j * sizeof(V), j == width - 1 ? last : (int64_t)sizeof(V),
                      (ax_vector_bytes)sums[i][j]);
}

AX_INLINE void FN(blocks)(int width, bool packed, const ax_product *p, const char *upcoming) {
    int64_t row = 0;
    for (; p->m - row >= TALLEST; row += TALLEST) FN(block)(TALLEST, width, packed, p, row, upcoming);
    if (p->m - row >= 4) FN(block)(4, width, packed, p, row, upcoming), row += 4;
    if (p->m - row >= 2) FN(block)(2, width, packed, p, row, upcoming), row += 2;
    if (row < p->m) FN(block)(1, width, packed, p, row, upcoming);
}

AX_INLINE void FN(panel)(bool packed, const ax_product *p, const char *upcoming) {
    if (p->n <= LANES)
        FN(blocks)(1, packed, p, upcoming);
    else if (p->n <= 2 * LANES || WIDEST == 2)
        FN(blocks)(2, packed, p, upcoming);
    else if (p->n <= 3 * LANES)
        FN(blocks)(WIDEST - 1, packed, p, upcoming);
    else
        FN(blocks)(WIDEST, packed, p, upcoming);
}

__attribute__((noinline)) static void FN(any_panel)(const ax_product *p) { FN(panel)(false, p, NULL); }

__attribute__((noinline)) static void FN(packed_panel)(const ax_product *p, const char *upcoming) {
    FN(panel)(true, p, upcoming);
}

/* The columns in the next panel, when so many are left. Two middling panels beat a full one and a narrow one. */
AX_INLINE int64_t FN(panel_columns)(int64_t left) {
    return left <= WIDEST * LANES ? left : WIDEST > 2 && left <= 5 * LANES ? 3 * LANES : WIDEST * LANES;
}

AX_INLINE int64_t FN(whole_vectors)(int64_t columns) { return (columns + LANES - 1) / LANES * LANES; }

/* A complex product is a real one with twice the columns and terms: each row of `b` is followed by that row times i. */
static void FN(add_turned_rows)(const ax_product *p, T *panel, int64_t terms, int64_t pitch) {
    T own = p->conjugate_b ? -1 : 1, turn = p->conjugate_a ? -1 : 1;
    for (T *row = panel; terms > 0; terms -= 2, row += 2 * pitch) {
        AX_INDEPENDENT
        for (int64_t j = 0; j < pitch; j += 2) {
            T real = row[j], imag = own * row[j + 1];
            row[j] = real, row[j + 1] = imag;
            row[pitch + j] = -turn * imag, row[pitch + j + 1] = turn * real;
        }
    }
}

/* Lays `terms` by `columns` reals of `b` out as panels, one after another, each padded with zeros to whole vectors. */
static void FN(pack)(const ax_product *p, int parts, ax_plane b, int64_t terms, int64_t columns, T *packed) {
    enum { ROWS_AT_ONCE = 8 };
    int64_t size = parts * sizeof(T), rows = terms / parts, step = b.col == size ? ROWS_AT_ONCE : rows;
    for (int64_t first = 0; first < rows; first += step)
        for (int64_t j = 0, count; j < columns; j += count) {
            int64_t pitch = FN(whole_vectors)(count = FN(panel_columns)(columns - j));
            int64_t height = ax_min(step, rows - first);
            T *to = packed + j * terms + first * parts * pitch;
            ax_plane from = ax_plane_from(b, first, j / parts);
            for (int64_t l = 0; b.col == size && l < height; l++)
                for (int64_t i = 0; i < count; i += LANES) {
                    const T *source = (const T *)(from.data + l * from.row) + i;
                    __builtin_prefetch((const char *)source + ROWS_AT_ONCE * from.row, 0, 2);
                    *(V *)(to + l * parts * pitch + i) =
                        i + LANES <= count ? *(const V *)source : (V)ax_load_part(source, (count - i) * sizeof(T));
                }
            if (b.col != size) {
                for (int64_t l = 1; count < pitch && l <= terms; l++) *(V *)(to + l * pitch - LANES) = (V){0};
                ax_kernels.copy[__builtin_ctz(size)](height, count / parts, (ax_plane){(char *)to, pitch * size, size},
                                                     from);
            }
            if (parts == 2) FN(add_turned_rows)(p, to, 2 * height, pitch);
        }
}

/* Some rows of `a` as reals, copied to `room` if their own layout would be slow. A few panels do not repay a
 * transposition, and strides that are large multiples of two crowd into a few sets of the cache. */
static ax_plane FN(band_of)(int parts, ax_plane a, int64_t rows, int64_t terms, bool is_reused, char *room) {
    enum { NEAR = 512, CACHE_LINE = 64 };
    int64_t size = parts * sizeof(T);
    bool by_columns = parts == 1 && a.row == size && a.col != size && !is_reused;
    if (by_columns ? ax_magnitude(a.col) <= NEAR : a.col == size && (a.row % 2048 || !is_reused))
        return (ax_plane){a.data, a.row, a.col / parts};
    ax_plane copy = by_columns ? (ax_plane){room, size, (BAND * size / CACHE_LINE | 1) * CACHE_LINE}
                               : (ax_plane){room, DEPTH * sizeof(T) + CACHE_LINE, size};
    ax_kernels.copy[__builtin_ctz(size)](rows, terms / parts, copy, a);
    copy.col /= parts;
    return copy;
}

/* One packed block of `b`, whose first column is `column`, against every row of `a`. `p` counts in reals. */
static void FN(sweep)(const ax_product *p, int parts, int64_t column, const T *packed, char *room) {
    int64_t needed = p->upper ? ax_min(p->m, (column + p->n) / parts - p->diagonal) : p->m;
    int64_t step = p->a.col == parts * (int64_t)sizeof(T) ? TALLEST : BAND;
    ax_product part = *p;
    for (int64_t first = 0; first < needed; first += step) {
        int64_t rows = ax_min(step, needed - first);
        ax_plane band = FN(band_of)(parts, ax_plane_from(p->a, first, 0), rows, p->k, p->n > 12 * LANES, room);
        for (int64_t i = 0; i < rows; i += TALLEST) {
            part.m = ax_min(TALLEST, rows - i), part.a = ax_plane_from(band, i, 0);
            for (int64_t j = 0, turn = 0; j < p->n; j += part.n) {
                part.n = FN(panel_columns)(p->n - j);
                if (p->upper && (column + j + part.n) / parts <= first + i + p->diagonal) continue;
                part.b = (ax_plane){(char *)(packed + j * p->k), FN(whole_vectors)(part.n) * sizeof(T), sizeof(T)};
                part.c = ax_plane_from(p->c, first + i, j);
                bool fetches = step == TALLEST && turn < TALLEST;
                if (band.col != sizeof(T))
                    FN(any_panel)(&part);
                else
                    FN(packed_panel)(&part, fetches ? p->a.data + (first + TALLEST + turn++) * p->a.row : band.data);
            }
        }
    }
}

static void FN(packed_product)(const ax_product *p, int parts) {
    enum { BAND_BYTES = (BAND + 16) * (DEPTH + 16) * sizeof(T) };
    _Alignas(AX_ALIGNMENT) char slight[BAND_BYTES + (8 << 10)]; /* a program of small products never touches its room */
    int64_t n = p->n * parts, k = p->k * parts, unit = WIDEST * LANES;
    char *room = FN(whole_vectors)(n) * k * sizeof(T) <= sizeof slight - BAND_BYTES ? slight : ax_thread_room();
    T *packed = (T *)(room + BAND_BYTES);
    int64_t most = ax_min(AX_ROOM_BYTES - BAND_BYTES, ax_cache_bytes() / 2) / (DEPTH * unit * sizeof(T)) * unit;
    int64_t columns = ax_round_up(ax_ceil_div(n, ax_ceil_div(n, most)), unit);
    ax_product part = *p;
    for (int64_t j = 0; j < n; j += columns)
        for (int64_t l = 0; l < k; l += DEPTH) {
            part.n = ax_min(columns, n - j), part.k = ax_min(DEPTH, k - l);
            part.a = ax_plane_from(p->a, 0, l / parts);
            part.c = (ax_plane){p->c.data + j * sizeof(T), p->c.row, sizeof(T)};
            part.update = l && p->update == AX_SET ? AX_ADD : p->update;
            FN(pack)(p, parts, ax_plane_from(p->b, l / parts, j / parts), part.k, part.n, packed);
            FN(sweep)(&part, parts, j, packed, room);
        }
}

/* Packing pays only if each panel is used often, and is not in the nearest cache as it is. */
static void FN(product)(const ax_product *p) {
    enum { CACHED_BYTES = 16 << 10 };
    bool is_near = p->k * ax_magnitude(p->b.row) <= CACHED_BYTES && (p->m <= 16 * TALLEST || p->n <= WIDEST * LANES);
    /* An odd number of lines spreads a panel over the cache, and then `a` too is spared its transposition. */
    is_near |= p->a.row == sizeof(T) && p->m <= 16 * TALLEST && p->b.row % 128 == 64;
    if (p->b.col != sizeof(T) || p->k > DEPTH || !(is_near || p->m <= TALLEST)) {
        FN(packed_product)(p, 1);
        return;
    }
    ax_product part = *p;
    for (int64_t j = 0; j < p->n; j += part.n) {
        part.n = FN(panel_columns)(p->n - j);
        part.b.data = p->b.data + j * sizeof(T), part.c.data = p->c.data + j * sizeof(T);
        part.n % LANES || p->b.row != part.n *(int64_t)sizeof(T) || p->a.col != sizeof(T)
            ? FN(any_panel)(&part)
            : FN(packed_panel)(&part, NULL);
    }
}

#undef DEPTH
#undef LANES
#undef V
#undef T
