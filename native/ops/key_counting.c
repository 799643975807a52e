#include "ops/key_counting.h"

#include <string.h>

enum { LONG = 1024, MOST_COUNTED = 1 << 16, THREADED_FROM = 1 << 14 };

/* A key's digit is its distance from the least, shifted down. Each part of the keys has a row of counts. */
typedef struct {
    ax_unsorted all;
    int64_t size;
    int shift;
    int64_t digits, parts, *counts, *order;
} tally;

static uint64_t span_of(ax_unsorted all) { return (uint64_t)all.most - all.least; }

static inline int64_t digit_at(const tally *t, int64_t i) {
    return ((uint64_t)ax_key_at(t->size, t->all.keys, i) - t->all.least) >> t->shift;
}

static bool count_parts(void *context, int64_t begin, int64_t end) {
    const tally t = *(tally *)context;
    for (; begin < end; begin++) {
        int64_t *counts = memset(t.counts + begin * t.digits, 0, t.digits * sizeof *counts);
        int64_t last = ax_part_start(t.all.n, begin + 1, t.parts);
        for (int64_t i = ax_part_start(t.all.n, begin, t.parts); i < last; i++) counts[digit_at(&t, i)]++;
    }
    return true;
}

/* Leaves in each row of counts the place of that part's first key with each digit. */
static void find_places(tally *t) {
    ax_parallel(t->parts, 16.0 * t->all.n / t->parts, count_parts, t);
    for (int64_t digit = 0, total = 0; digit < t->digits; digit++)
        for (int64_t *count = t->counts + digit; count < t->counts + t->parts * t->digits; count += t->digits)
            total += *count, *count = total - *count;
}

/* Moves keys of 8 bytes to their places in the spare memory, or writes their indices there in `order`. */
static bool deal_parts(void *context, int64_t begin, int64_t end) {
    const tally t = *(tally *)context;
    for (; begin < end; begin++) {
        int64_t *places = t.counts + begin * t.digits, last = ax_part_start(t.all.n, begin + 1, t.parts);
        for (int64_t i = ax_part_start(t.all.n, begin, t.parts); i < last; i++) {
            int64_t *to = (t.order ? t.order : (int64_t *)t.all.spare) + places[digit_at(&t, i)]++;
            __builtin_prefetch(to + 8, 1);
            *to = t.order ? i : ((const int64_t *)t.all.keys)[i];
        }
    }
    return true;
}

/* The counts go in the spare memory. */
static bool count_narrow(tally *t, int64_t keys_per_digit) {
    int64_t n = t->all.n;
    if (n < LONG || span_of(t->all) >= (uint64_t)ax_min(MOST_COUNTED, n / keys_per_digit)) return false;
    t->digits = span_of(t->all) + 1;
    t->parts = n < THREADED_FROM ? 1 : ax_min(ax_free_threads(), n / t->digits / 4);
    t->counts = (int64_t *)(t->all.spare + (uintptr_t)t->all.spare % sizeof *t->counts);
    find_places(t);
    return true;
}

static bool write_runs(void *context, int64_t begin, int64_t end) {
    const tally t = *(tally *)context;
    for (; begin < end; begin++) {
        int64_t start = t.counts[begin], last = begin + 1 < t.digits ? t.counts[begin + 1] : t.all.n;
        for (int64_t i = start; t.size == 4 && i < last; i++) ((int32_t *)t.all.keys)[i] = t.all.least + begin;
        for (int64_t i = start; t.size == 8 && i < last; i++) ((int64_t *)t.all.keys)[i] = t.all.least + begin;
    }
    return true;
}

bool ax_sort_by_counting(int64_t size, ax_unsorted all) {
    tally t = {all, .size = size};
    return count_narrow(&t, 16) && ax_parallel(t.digits, 2.0 * size * all.n / t.digits, write_runs, &t);
}

bool ax_order_by_counting(int64_t size, ax_unsorted all, int64_t *order) {
    tally t = {all, .size = size, .order = order};
    return count_narrow(&t, 8) && ax_parallel(t.parts, (double)AX_COST_SCALAR * all.n / t.parts, deal_parts, &t);
}

/* After the deal, the last row of counts holds where each bucket ends. */
static bool sort_buckets(void *context, int64_t begin, int64_t end) {
    const tally *t = context;
    for (const int64_t *ends = t->counts + (t->parts - 1) * t->digits; begin < end; begin++) {
        int64_t start = begin ? ends[begin - 1] : 0, n = ends[begin] - start;
        if (!n) continue;
        int64_t least = t->all.least + ((uint64_t)begin << t->shift);
        int64_t most = begin + 1 < t->digits ? least + (INT64_C(1) << t->shift) - 1 : t->all.most;
        ax_unsorted bucket = ax_all_keys(n, t->all.spare + start * t->size, t->all.keys + start * t->size, least, most);
        bucket.into_spare = true;
        ax_kernels.sort[1].sort(bucket);
    }
    return true;
}

/* Whether no sixteenth of the range holds a quarter of a sample. */
static bool is_even(const tally *t) {
    enum { SAMPLES = 256, STRETCHES = 16 };
    int counts[STRETCHES] = {0};
    for (int64_t i = 0; i < SAMPLES; i++)
        if (++counts[digit_at(t, ax_part_start(t->all.n, i, SAMPLES)) * STRETCHES / t->digits] == SAMPLES / 4)
            return false;
    return true;
}

bool ax_sort_by_buckets(int64_t size, ax_unsorted all) {
    enum { FROM_BYTES = 8 << 20, BUCKET_BYTES = 32 << 10 };
    if (size != 8 || all.n * size < FROM_BYTES) return false;
    tally t = {all, size, .parts = ax_min(ax_free_threads(), 16)};
    while (span_of(all) >> t.shift >= (uint64_t)(all.n * size / BUCKET_BYTES)) t.shift++;
    t.digits = (span_of(all) >> t.shift) + 1;
    AX_SCRATCH int64_t *counts = t.counts = is_even(&t) ? ax_alloc(t.parts * t.digits * sizeof *counts) : NULL;
    if (!counts) return false;
    find_places(&t);
    ax_parallel(t.parts, (double)AX_COST_SCALAR * all.n / t.parts, deal_parts, &t);
    return ax_parallel(t.digits, 16.0 * size * all.n / t.digits, sort_buckets, &t);
}
