/* A template: a stable sort of unsigned keys of type KEY, which carries an index along if INDEXED.
 *
 * It is a radix sort from the most significant digit, with each digit taken from the range that the keys really
 * span, so that narrow or clustered keys need few passes. */

#define ITEM FN(item)

typedef struct {
    KEY key;
#if INDEXED
    KEY index;
#endif
} ITEM;

static void FN(insertion_sort)(int64_t n, ITEM *to, const ITEM *from) {
    for (int64_t i = 0; i < n; i++) {
        ITEM next = from[i];
        int64_t j = i;
        for (; j > 0 && to[j - 1].key > next.key; j--) to[j] = to[j - 1];
        to[j] = next;
    }
}

/* One pass: items go to bucket (key - least) >> shift. Each part of the input has its own row of counts. */
typedef struct {
    ITEM *items, *spare;
    int64_t n, parts, buckets, *counts;
    KEY least;
    int shift;
    bool into_spare;
} FN(split);

static bool FN(count_parts)(void *context, int64_t begin, int64_t end) {
    const FN(split) s = *(FN(split) *)context;
    for (int64_t part = begin; part < end; part++) {
        int64_t *count = memset(s.counts + part * s.buckets, 0, s.buckets * sizeof *count);
        for (int64_t i = s.n * part / s.parts, last = s.n * (part + 1) / s.parts; i < last; i++)
            count[(s.items[i].key - s.least) >> s.shift]++;
    }
    return true;
}

static bool FN(scatter_parts)(void *context, int64_t begin, int64_t end) {
    const FN(split) s = *(FN(split) *)context;
    for (int64_t part = begin; part < end; part++) {
        int64_t *next = s.counts + part * s.buckets;
        for (int64_t i = s.n * part / s.parts, last = s.n * (part + 1) / s.parts; i < last; i++)
            s.spare[next[(s.items[i].key - s.least) >> s.shift]++] = s.items[i];
    }
    return true;
}

static bool FN(sort)(int64_t n, ITEM *items, ITEM *spare, bool into_spare);

/* Runs of small buckets are finished by one insertion sort, as they are in order among themselves. */
static bool FN(sort_buckets)(void *context, int64_t begin, int64_t end) {
    const FN(split) s = *(FN(split) *)context;
    const int64_t *ends = s.counts + (s.parts - 1) * s.buckets;
    ITEM *target = s.into_spare ? s.spare : s.items;
    int64_t start = begin ? ends[begin - 1] : 0, pending = start;
    for (; begin < end; start = ends[begin++]) {
        if (ends[begin] - start <= INSERTION_LIMIT) continue;
        FN(insertion_sort)(start - pending, target + pending, s.spare + pending);
        if (!FN(sort)(ends[begin] - start, s.spare + start, s.items + start, !s.into_spare)) return false;
        pending = ends[begin];
    }
    FN(insertion_sort)(start - pending, target + pending, s.spare + pending);
    return true;
}

/* For a part that fits the cache and spans few digits: passes from the least significant, which have no branches to
 * miss. Returns where the sorted items are. */
__attribute__((noinline)) static ITEM *FN(sort_by_low_digits)(int32_t n, ITEM *from, ITEM *to, KEY least, int passes,
                                                              int bits) {
    int32_t counts[LOW_PASSES][1 << LOW_DIGIT_BITS];
    KEY mask = ((KEY)1 << bits) - 1;
    for (int pass = 0; pass < passes; pass++) memset(counts[pass], 0, sizeof(int32_t) << bits);
    for (int32_t i = 0; i < n; i++) {
        KEY key = from[i].key - least;
        counts[0][key & mask]++;
        if (passes > 1) counts[1][key >> bits & mask]++;
        if (passes > 2) counts[2][key >> 2 * bits & mask]++;
        if (passes > 3) counts[3][key >> 3 * bits & mask]++;
    }
    for (int pass = 0; pass < passes; pass++) {
        int32_t *next = counts[pass];
        for (int32_t digit = 0, total = 0; digit < 1 << bits; digit++)
            total += next[digit], next[digit] = total - next[digit];
        for (int32_t i = 0, shift = pass * bits; i < n; i++)
            to[next[(from[i].key - least) >> shift & mask]++] = from[i];
        ITEM *sorted = to;
        to = from, from = sorted;
    }
    return from;
}

#if !INDEXED
/* Where each bucket is one key, the counts say all. */
static bool FN(fill_buckets)(void *context, int64_t begin, int64_t end) {
    const FN(split) s = *(FN(split) *)context;
    ITEM *target = s.into_spare ? s.spare : s.items;
    for (int64_t i = s.counts[begin]; begin < end; begin++)
        for (int64_t last = begin + 1 < s.buckets ? s.counts[begin + 1] : s.n; i < last; i++)
            target[i].key = s.least + begin;
    return true;
}
#endif

/* Leaves the sorted items in `spare` if `into_spare`, else in place. */
static bool FN(sort)(int64_t n, ITEM *items, ITEM *spare, bool into_spare) {
    if (n <= INSERTION_LIMIT) {
        FN(insertion_sort)(n, into_spare ? spare : items, items);
        return true;
    }
    KEY least = items[0].key, most = least;
    int64_t rising = 1;
    while (rising < n && items[rising - 1].key <= items[rising].key) rising++;
    for (int64_t i = 1; i < n; i++) {
        least = items[i].key < least ? items[i].key : least;
        most = items[i].key > most ? items[i].key : most;
    }
    if (rising == n) {
        if (into_spare) memcpy(spare, items, n * sizeof *items);
        return true;
    }
    int span = 64 - __builtin_clzll(most - least), wanted = 64 - __builtin_clzll(n);
    int passes = ax_ceil_div(span, ax_min(wanted, LOW_DIGIT_BITS));
    bool is_countable = !INDEXED && span <= ax_min(wanted, COUNTED_BITS);
    if (!is_countable && passes <= LOW_PASSES && n <= CACHED_ITEMS && (n < THREADED_FROM || ax_free_threads() == 1)) {
        ITEM *sorted = FN(sort_by_low_digits)(n, items, spare, least, passes, ax_ceil_div(span, passes));
        if ((sorted == spare) != into_spare) memcpy(into_spare ? spare : items, sorted, n * sizeof *items);
        return true;
    }
    int shift = is_countable ? 0 : ax_max(0, span - (wanted <= LAST_DIGIT_BITS ? wanted : DIGIT_BITS));
    int64_t parts = n >= THREADED_FROM ? ax_free_threads() : 1, buckets = ((most - least) >> shift) + 1;
    AX_SCRATCH int64_t *counts = ax_alloc(parts * buckets * sizeof *counts);
    if (!counts) return false;
    FN(split) s = {items, spare, n, parts, buckets, counts, least, shift, into_spare};
    ax_parallel(parts, (double)AX_COST_SCALAR * n / parts, FN(count_parts), &s);
    for (int64_t bucket = 0, total = 0; bucket < buckets; bucket++)
        for (int64_t *count = counts + bucket; count < counts + parts * buckets; count += buckets) {
            total += *count;
            *count = total - *count;
        }
#if !INDEXED
    if (shift == 0) return ax_parallel(buckets, 16.0 * n / buckets, FN(fill_buckets), &s);
#endif
    ax_parallel(parts, (double)AX_COST_SCALAR * n / parts, FN(scatter_parts), &s);
    if (parts == 1) return FN(sort_buckets)(&s, 0, buckets);
    return ax_parallel(buckets, 8.0 * AX_COST_SCALAR * n / buckets, FN(sort_buckets), &s);
}

#undef ITEM
#undef KEY
#undef INDEXED
#undef SUFFIX
