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

/* Leaves the sorted items in `spare` if `into_spare`, else in place. */
static bool FN(sort)(int64_t n, ITEM *items, ITEM *spare, bool into_spare) {
    if (n <= INSERTION_LIMIT) {
        FN(insertion_sort)(n, into_spare ? spare : items, items);
        return true;
    }
    KEY least = items[0].key, most = least;
    bool ordered = true;
    for (int64_t i = 1; i < n; i++) {
        least = items[i].key < least ? items[i].key : least;
        ordered &= items[i].key >= most;
        most = items[i].key > most ? items[i].key : most;
    }
    if (ordered) {
        if (into_spare) memcpy(spare, items, n * sizeof *items);
        return true;
    }
    int span = 64 - __builtin_clzll(most - least), wanted = 64 - __builtin_clzll(n);
    int shift = ax_max(0, span - (wanted <= LAST_DIGIT_BITS ? wanted : DIGIT_BITS));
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
    ax_parallel(parts, (double)AX_COST_SCALAR * n / parts, FN(scatter_parts), &s);
    if (parts == 1) return FN(sort_buckets)(&s, 0, buckets);
    return ax_parallel(buckets, 8.0 * AX_COST_SCALAR * n / buckets, FN(sort_buckets), &s);
}

#undef ITEM
#undef KEY
#undef INDEXED
#undef SUFFIX
