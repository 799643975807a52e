/* A template: the extremes of dense lines of the float dtype SUFFIX, whose AVX intrinsics end in PACKED. The compiler
 * cannot use the instructions for a maximum or a minimum, as they drop NaN; here NaN is watched for apart. */

#define T FN(ax)
#define V __typeof__(AVX(setzero)())
#define AVX(name) AX_JOIN(_mm256_##name, PACKED)
#define LANES ((int64_t)(32 / sizeof(T)))

/* For `n` of at least 4 vectors. The last step overlaps the one before it. */
AX_INLINE T FN(extreme_of)(bool largest, int64_t n, const T *x) {
    V best[4], unordered = AVX(setzero)();
    AX_UNROLL(4)
    for (int j = 0; j < 4; j++) best[j] = AVX(loadu)(x + j * LANES);
    for (int64_t i = 0; i < n; i += 4 * LANES) {
        const T *from = x + (i + 4 * LANES > n ? n - 4 * LANES : i);
        AX_UNROLL(2)
        for (int j = 0; j < 4; j += 2) {
            V first = AVX(loadu)(from + j * LANES), second = AVX(loadu)(from + (j + 1) * LANES);
            unordered = AVX(or)(unordered, AVX(cmp)(first, second, _CMP_UNORD_Q));
            best[j] = largest ? AVX(max)(best[j], first) : AVX(min)(best[j], first);
            best[j + 1] = largest ? AVX(max)(best[j + 1], second) : AVX(min)(best[j + 1], second);
        }
    }
    if (AVX(movemask)(unordered)) return NAN;
    V all = largest ? AVX(max)(AVX(max)(best[0], best[1]), AVX(max)(best[2], best[3]))
                    : AVX(min)(AVX(min)(best[0], best[1]), AVX(min)(best[2], best[3]));
    T result = all[0];
    for (int j = 1; j < LANES; j++) result = (largest ? all[j] > result : all[j] < result) ? all[j] : result;
    return result;
}

AX_INLINE int64_t FN(first_place_of)(T value, int64_t n, const T *x) {
    for (int64_t i = 0;; i += LANES) {
        int64_t start = i + LANES > n ? n - LANES : i;
        int found = AVX(movemask)(AVX(cmp)(AVX(loadu)(x + start), AVX(set1)(value), _CMP_EQ_OQ));
        if (found) return start + __builtin_ctz(found);
        if (i + LANES >= n) return n - 1; /* another thread has changed the line */
    }
}

AX_INLINE void FN(extremes)(bool largest, bool locating, const ax_fold_tile *t, void (*general)(const ax_fold_tile *)) {
    if (t->length < 4 * LANES) {
        general(t);
        return;
    }
    for (int64_t line = 0; line < t->lines; line++) {
        const T *x = (const T *)(t->in + line * t->pitch);
        T value = ((T *)t->out)[line] = FN(extreme_of)(largest, t->length, x);
        if (value != value)
            general(&(ax_fold_tile){1, t->length, 0, (const char *)x, NULL, (T *)t->out + line,
                                    locating ? t->index + line : NULL});
        else if (locating)
            t->index[line] = FN(first_place_of)(value, t->length, x);
    }
}

static void FN(quick_max)(const ax_fold_tile *t) { FN(extremes)(true, false, t, FN(MAX_along)); }
static void FN(quick_min)(const ax_fold_tile *t) { FN(extremes)(false, false, t, FN(MIN_along)); }
static void FN(quick_argmax)(const ax_fold_tile *t) { FN(extremes)(true, true, t, FN(ARGMAX_along)); }
static void FN(quick_argmin)(const ax_fold_tile *t) { FN(extremes)(false, true, t, FN(ARGMIN_along)); }

static void FN(install_quick_extremes)(ax_kernel_table *table) {
    table->fold[AX_FOLD_MAX][FN(AX)].along = FN(quick_max);
    table->fold[AX_FOLD_MIN][FN(AX)].along = FN(quick_min);
    table->fold[AX_FOLD_ARGMAX][FN(AX)].along = FN(quick_argmax);
    table->fold[AX_FOLD_ARGMIN][FN(AX)].along = FN(quick_argmin);
}

#undef LANES
#undef AVX
#undef V
#undef T
#undef PACKED
#undef SUFFIX
