/* A template: folds along dense lines of the real dtype SUFFIX, in the vocabulary of lanes.inc. Unlike the compiler's
 * loops, these take the end of a line in one step, and use the instructions for extremes, which drop NaN. */

#define LANES AX_LANES(T)
#define WIDE ax_vector_F64
#define WIDE_LANES AX_LANES(double)

/* The first `count` elements as doubles, and zeros after them. */
AX_INLINE WIDE FN(load_wide)(const T *x, int64_t count) {
#if PICK(1, 0)
    typedef float half __attribute__((vector_size(AX_VECTOR_BYTES / 2), aligned(1), may_alias));
    union {
        ax_vector_bytes whole;
        half first;
    } part;
    if (count < WIDE_LANES) part.whole = ax_load_part(x, count * sizeof(T));
    half narrow = count < WIDE_LANES ? part.first : *(const half *)x;
#if defined(__AVX2__)
    return AX_INTRINSIC(cvtps_pd)(narrow);
#else
    return __builtin_convertvector(narrow, WIDE);
#endif
#else
    return count < WIDE_LANES ? (WIDE)ax_load_part(x, count * sizeof(T)) : (WIDE) * (const WIDE *)x;
#endif
}

AX_INLINE WIDE FN(add_terms)(ax_fold fold, WIDE sum, const T *x, int64_t count, double operand) {
    WIDE term = FN(load_wide)(x, count);
    if (fold == AX_FOLD_SUM) return sum + term;
    term = fold == AX_FOLD_DEVIATIONS ? term - operand : term * operand;
    if (count < WIDE_LANES) term = (WIDE)((ax_vector_I64)term & (ax_lane_numbers_I64() < count));
    return ax_multiply_add_F64(term, term, sum);
}

AX_INLINE void FN(sum_lines)(ax_fold fold, const ax_fold_tile *given) {
    enum { VECTORS = 4 };
    const ax_fold_tile t = *given;
    for (int64_t line = 0; line < t.lines; line++) {
        const T *x = (const T *)(t.in + line * t.pitch);
        double operand = fold == AX_FOLD_SUM ? 0 : t.operand[line];
        int64_t left = t.length;
        WIDE sums[VECTORS] = {0};
        if (left >= VECTORS * WIDE_LANES) {
            for (; left >= VECTORS * WIDE_LANES; left -= VECTORS * WIDE_LANES) AX_UNROLL(4)
            for (int j = 0; j < VECTORS; j++, x += WIDE_LANES) {
                if (j * WIDE_LANES * sizeof(T) % 64 == 0) __builtin_prefetch((const char *)x + AHEAD_BYTES);
                sums[j] = FN(add_terms)(fold, sums[j], x, WIDE_LANES, operand);
            }
            sums[0] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        }
        for (; left >= WIDE_LANES; left -= WIDE_LANES, x += WIDE_LANES)
            sums[0] = FN(add_terms)(fold, sums[0], x, WIDE_LANES, operand);
        if (left) sums[0] = FN(add_terms)(fold, sums[0], x, left % WIDE_LANES, operand);
        ((double *)t.out)[line] = ax_sum_lanes_F64(sums[0]);
    }
}

/* The vector at `i`, for a line of `n`. At the end it overlaps the one before, or repeats the first element. */
AX_INLINE V FN(vector_at)(const T *x, int64_t i, int64_t n) {
    if (n >= LANES) return *(const V *)(x + ax_min(i, n - LANES));
    V numbers = __builtin_convertvector(PICK(ax_lane_numbers_I32, ax_lane_numbers_I64)(), V);
    return IF(LESS(numbers, (T)n), (V)ax_load_part(x, n * sizeof(T)), x[0]);
}

AX_INLINE V FN(better)(bool largest, V a, V b) { return largest ? FN(larger)(a, b) : FN(smaller)(a, b); }

/* The extreme in every lane. Clears `*ordered` in some lane if there is a NaN. */
AX_INLINE V FN(extreme_of)(bool largest, int64_t n, const T *x, MASK *ordered) {
    V best = FN(vector_at)(x, 0, n), other = best;
    int64_t i = LANES;
    *ordered = ORDERED(best, best);
    for (; i + 2 * LANES <= n; i += 2 * LANES) {
        V first = *(const V *)(x + i), second = *(const V *)(x + i + LANES);
        for (size_t at = 0; at < 2 * sizeof(V); at += 64) __builtin_prefetch((const char *)(x + i) + AHEAD_BYTES + at);
        *ordered &= ORDERED(first, second);
        best = FN(better)(largest, best, first), other = FN(better)(largest, other, second);
    }
    if (i < n) {
        V first = FN(vector_at)(x, i, n), second = FN(vector_at)(x, n, n);
        *ordered &= ORDERED(first, second);
        best = FN(better)(largest, best, first), other = FN(better)(largest, other, second);
    }
    best = FN(better)(largest, best, other);
    AX_UNROLL(4)
    for (int level = __builtin_ctz(LANES) - 1; level >= 0; level--)
        best = FN(better)(largest, best, (V)ax_exchange_words((ax_vector_I32)best, sizeof(T) / 4 << level));
    return best;
}

/* A stretch is compared without branches. */
AX_INLINE int64_t FN(first_place_of)(V value, int64_t n, const T *x) {
    enum { STRETCH = 64 };
    if (n <= 2 * LANES) {
        uint64_t front = FN(lanes_in)(EQUAL(FN(vector_at)(x, 0, n), value));
        uint64_t back = FN(lanes_in)(EQUAL(FN(vector_at)(x, n, n), value));
        return ax_min(n - 1, __builtin_ctzll(front | back << ax_max(0, n - LANES) | UINT64_C(1) << 63));
    }
    for (int64_t start = 0; start < n; start += STRETCH) {
        int64_t first = ax_min(start, ax_max(0, n - STRETCH)), length = ax_min(n, STRETCH);
        uint64_t found = 0;
        for (int64_t i = 0; i < length; i += LANES)
            found |= (uint64_t)FN(lanes_in)(EQUAL(FN(vector_at)(x + first, i, length), value))
                     << ax_max(0, ax_min(i, length - LANES));
        if (found) return first + __builtin_ctzll(found);
    }
    return n - 1; /* another thread has changed the line */
}

AX_INLINE void FN(extremes)(bool largest, bool locating, const ax_fold_tile *given,
                            void (*general)(const ax_fold_tile *)) {
    const ax_fold_tile t = *given;
    for (int64_t line = 0; line < t.lines; line++) {
        const T *x = (const T *)(t.in + line * t.pitch);
        MASK ordered;
        V value = FN(extreme_of)(largest, t.length, x, &ordered);
        ((T *)t.out)[line] = value[0];
        if (FN(lanes_in)(ordered) != (1u << LANES) - 1)
            general(&(ax_fold_tile){1, t.length, 0, (const char *)x, NULL, (T *)t.out + line,
                                    locating ? t.index + line : NULL});
        else if (locating)
            t.index[line] = FN(first_place_of)(value, t.length, x);
    }
}

static void FN(quick_SUM)(const ax_fold_tile *t) { FN(sum_lines)(AX_FOLD_SUM, t); }
static void FN(quick_DEVIATIONS)(const ax_fold_tile *t) { FN(sum_lines)(AX_FOLD_DEVIATIONS, t); }
static void FN(quick_SCALED_SQUARES)(const ax_fold_tile *t) { FN(sum_lines)(AX_FOLD_SCALED_SQUARES, t); }
static void FN(quick_MAX)(const ax_fold_tile *t) { FN(extremes)(true, false, t, FN(MAX_along)); }
static void FN(quick_MIN)(const ax_fold_tile *t) { FN(extremes)(false, false, t, FN(MIN_along)); }
static void FN(quick_ARGMAX)(const ax_fold_tile *t) { FN(extremes)(true, true, t, FN(ARGMAX_along)); }
static void FN(quick_ARGMIN)(const ax_fold_tile *t) { FN(extremes)(false, true, t, FN(ARGMIN_along)); }

static void FN(install_quick_folds)(ax_kernel_table *table) {
#define QUICK(name) table->fold[AX_FOLD_##name][FN(AX)].along = FN(quick_##name)
    QUICK(SUM), QUICK(DEVIATIONS), QUICK(SCALED_SQUARES), QUICK(MAX), QUICK(MIN), QUICK(ARGMAX), QUICK(ARGMIN);
#undef QUICK
}

#undef WIDE_LANES
#undef WIDE
#undef LANES
#undef PICK
#undef SUFFIX
