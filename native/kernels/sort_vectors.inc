/* A template: the two steps of a quicksort, in x86 vectors of the signed integers SUFFIX, which have WIDTH bits. */

#define V FN(ax_vector)
#define LANES ((int)AX_LANES(KEY))
#define REGISTERS (AX_VECTOR_REGISTERS / 2)
#define NETWORK (REGISTERS * LANES)
#define EPI(name) AX_JOIN(AX_INTRINSIC(name), AX_JOIN_WORDS(epi, WIDTH))

AX_INLINE V FN(flipped)(V x, int flip) { return (V)ax_exchange_words((ax_vector_I32)x, flip * WIDTH / 32); }

#if defined(__AVX512F__)
#define RAW __m512i
AX_INLINE V FN(lesser)(V a, V b) { return (V)EPI(min)((RAW)a, (RAW)b); }
AX_INLINE V FN(greater)(V a, V b) { return (V)EPI(max)((RAW)a, (RAW)b); }

/* The greater in the lanes whose number has `bit`, and the lesser in the others. */
AX_INLINE V FN(settle)(V a, V b, int bit) {
    unsigned upper = bit == 1 ? 0xaaaa : bit == 2 ? 0xcccc : bit == 4 ? 0xf0f0 : 0xff00;
    return (V)EPI(mask_max)((RAW)FN(lesser)(a, b), upper, (RAW)a, (RAW)b);
}

AX_INLINE V FN(zip)(V a, V b, int half) {
    return (V)EPI(permutex2var)(
        (RAW)a, (RAW)(FN(ax_lane_numbers)() / 2 + FN(ax_lane_numbers)() % 2 * LANES + half * LANES / 2), (RAW)b);
}

/* Moves the lanes under the threshold to the front, and counts them. */
AX_INLINE V FN(lesser_first)(V x, V threshold, int64_t *count) {
    __auto_type below = AX_JOIN(EPI(cmplt), mask)((RAW)x, (RAW)threshold);
    V others = FN(flipped)((V)EPI(maskz_compress)(_knot_mask16(below), (RAW)x), LANES - 1);
    *count = __builtin_popcountll(below);
    return (V)EPI(mask_compress)((RAW)others, below, (RAW)x);
}
#else
#define RAW __m256i
#if WIDTH == 32
AX_INLINE V FN(lesser)(V a, V b) { return (V)_mm256_min_epi32((RAW)a, (RAW)b); }
AX_INLINE V FN(greater)(V a, V b) { return (V)_mm256_max_epi32((RAW)a, (RAW)b); }

AX_INLINE V FN(settle)(V a, V b, int bit) {
    RAW low = (RAW)FN(lesser)(a, b), high = (RAW)FN(greater)(a, b);
    return (V)(bit == 1   ? _mm256_blend_epi32(low, high, 0xaa)
               : bit == 2 ? _mm256_blend_epi32(low, high, 0xcc)
                          : _mm256_blend_epi32(low, high, 0xf0));
}
#else
AX_INLINE V FN(lesser)(V a, V b) { return a ^ ((a ^ b) & (a > b)); }
AX_INLINE V FN(greater)(V a, V b) { return b ^ ((a ^ b) & (a > b)); }
AX_INLINE V FN(settle)(V a, V b, int bit) { return a ^ ((a ^ b) & ((a > b) ^ ((FN(ax_lane_numbers)() & bit) != 0))); }

#endif

AX_INLINE V FN(zip)(V a, V b, int half) {
    RAW low = EPI(unpacklo)((RAW)a, (RAW)b), high = EPI(unpackhi)((RAW)a, (RAW)b);
    return (V)(half ? _mm256_permute2x128_si256(low, high, 0x31) : _mm256_permute2x128_si256(low, high, 0x20));
}

AX_INLINE V FN(lesser_first)(V x, V threshold, int64_t *count) {
    unsigned below = _mm256_movemask_ps((__m256)(x < threshold));
    RAW words =
        _mm256_srlv_epi32(_mm256_set1_epi32(chosen_first[below]), _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
    *count = __builtin_popcountll(below) >> (WIDTH == 64);
    return (V)_mm256_permutevar8x32_epi32((RAW)x, words);
}
#endif

/* Orders each pair of keys whose places differ by the bits of `flip`. Place `lane * count + i` is in vector `i`, which
 * makes the commonest steps those between whole vectors. */
AX_INLINE void FN(exchange)(int count, V *v, int flip) {
    int across = flip % count, within = flip / count;
    AX_UNROLL(16)
    for (int i = 0; i < count; i++) {
        if ((i ^ across) < i) continue;
        V own = v[i], other = v[i ^ across];
        if (!within) {
            v[i] = FN(lesser)(own, other), v[i ^ across] = FN(greater)(own, other);
            continue;
        }
        int bit = 1 << (31 - __builtin_clz(within));
        v[i] = FN(settle)(own, FN(flipped)(other, within), bit);
        if (across) v[i ^ across] = FN(settle)(other, FN(flipped)(own, within), bit);
    }
}

/* A bitonic network over `count` vectors, which are padded with the largest key. */
AX_INLINE void FN(network_of)(int count, int64_t n, KEY *to, const KEY *from) {
    V v[REGISTERS], zipped[REGISTERS];
    AX_UNROLL(16)
    for (int i = 0; i < count; i++) {
        int64_t live = ax_max(0, ax_min(LANES, n - i * LANES));
        v[i] = i < count / 2 ? ((const V *)from)[i]
                             : (V)((V)ax_load_part(from + i * LANES, live * sizeof(KEY)) |
                                   ((FN(ax_lane_numbers)() >= (KEY)live) & LARGEST));
    }
    AX_UNROLL(8)
    for (int stage = 1; stage <= __builtin_ctz(count * LANES); stage++) {
        FN(exchange)(count, v, (1 << stage) - 1);
        AX_UNROLL(8)
        for (int step = stage - 2; step >= 0; step--) FN(exchange)(count, v, 1 << step);
    }
    AX_UNROLL(4)
    for (int round = 0; round < __builtin_ctz(count); round++) {
        AX_UNROLL(16)
        for (int i = 0; i < count; i++) zipped[i] = FN(zip)(v[i / 2], v[i / 2 + count / 2], i % 2);
        AX_UNROLL(16)
        for (int i = 0; i < count; i++) v[i] = zipped[i];
    }
    AX_UNROLL(16)
    for (int i = 0; i < count; i++) {
        int64_t live = i < count / 2 ? LANES : ax_max(0, ax_min(LANES, n - i * LANES));
        ax_store_part(to + i * LANES, live * sizeof(KEY), (ax_vector_bytes)v[i]);
    }
}

static void FN(sort_few)(int64_t n, KEY *to, const KEY *from) {
    if (n <= LANES)
        FN(network_of)(1, n, to, from);
    else if (n <= 2 * LANES)
        FN(network_of)(2, n, to, from);
    else if (n <= 4 * LANES)
        FN(network_of)(4, n, to, from);
    else if (n <= 8 * LANES || REGISTERS == 8)
        FN(network_of)(8, n, to, from);
    else
        FN(network_of)(REGISTERS, n, to, from);
}

/* For a whole number of vectors, which fill the gap between `low` and `high` exactly. Each is stored at both ends, and
 * what does not belong at one is later overwritten. Returns where the two ends meet. */
AX_INLINE KEY *FN(split_vectors)(bool is_far, const KEY *from, KEY threshold, KEY *low, KEY *high) {
    enum { AHEAD = 1024 / sizeof(KEY) };
    AX_UNROLL(2)
    for (int64_t gap = high - low - LANES, count; gap >= 0; gap -= LANES, from += LANES, low += count) {
        if (is_far)
            __builtin_prefetch(from + 2 * AHEAD), __builtin_prefetch(low + AHEAD),
                __builtin_prefetch(low + gap - AHEAD);
        *(V *)low = *(V *)(low + gap) = FN(lesser_first)(*(const V *)from, AX_SPLAT(V, threshold), &count);
    }
    return low;
}

#undef RAW
#undef EPI
#undef V
