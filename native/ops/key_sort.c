#include "ops/key_sort.h"

#include <string.h>

#include "ops/key_counting.h"

enum { THREADED_FROM = 1 << 14, MOST_PIECES = 128, MOST_PARTS = 32 };

static const ax_sort_kernels *kernels_for(int64_t size) { return &ax_kernels.sort[size == 8]; }

/* One split shared by several threads: each splits a part into the spare memory, and then moves its two sides back. */
typedef struct {
    ax_unsorted all;
    int64_t size, threshold, parts, before[MOST_PARTS + 1]; /* the keys below the threshold in the earlier parts */
} shared_split;

static bool split_parts(void *context, int64_t begin, int64_t end) {
    shared_split *s = context;
    for (; begin < end; begin++) {
        int64_t start = ax_part_start(s->all.n, begin, s->parts),
                n = ax_part_start(s->all.n, begin + 1, s->parts) - start;
        s->before[begin + 1] =
            kernels_for(s->size)->split(n, s->all.spare + start * s->size, s->all.keys + start * s->size, s->threshold);
    }
    return true;
}

static bool gather_parts(void *context, int64_t begin, int64_t end) {
    const shared_split *s = context;
    for (int64_t size = s->size; begin < end; begin++) {
        int64_t start = ax_part_start(s->all.n, begin, s->parts),
                n = ax_part_start(s->all.n, begin + 1, s->parts) - start;
        int64_t below = s->before[begin + 1] - s->before[begin],
                above_at = s->before[s->parts] + start - s->before[begin];
        memcpy(s->all.keys + s->before[begin] * size, s->all.spare + start * size, below * size);
        memcpy(s->all.keys + above_at * size, s->all.spare + (start + below) * size, (n - below) * size);
    }
    return true;
}

/* The top levels of the quicksort, breadth first. Piece `i` has its halves at `2 i` and `2 i + 1`. */
typedef struct {
    int64_t size, level, parts;
    ax_unsorted pieces[2 * MOST_PIECES];
} tree;

static bool split_pieces(void *context, int64_t begin, int64_t end) {
    tree *t = context;
    const ax_sort_kernels *kernels = kernels_for(t->size);
    for (int64_t i = t->level + begin; i < t->level + end; i++) {
        ax_unsorted u = t->pieces[i];
        t->pieces[2 * i] = u, t->pieces[2 * i + 1] = u, t->pieces[2 * i + 1].n = 0;
        if (u.n < THREADED_FROM / 8 || u.least == u.most) continue;
        shared_split s = {u, t->size, kernels->choose_threshold(&u), t->parts, {0}};
        ax_parallel(s.parts, 4.0 * t->size * u.n / s.parts, split_parts, &s);
        for (int64_t part = 0; part < s.parts; part++) s.before[part + 1] += s.before[part];
        if (s.parts > 1) {
            ax_parallel(s.parts, 4.0 * t->size * u.n / s.parts, gather_parts, &s);
            u.keys = s.all.spare, u.spare = s.all.keys, u.into_spare = !u.into_spare; /* as they have moved twice */
        }
        for (int upper = 0; upper < 2; upper++)
            t->pieces[2 * i + upper] = ax_half_of(u, t->size, s.threshold, s.before[s.parts], upper);
    }
    return true;
}

static bool sort_pieces(void *context, int64_t begin, int64_t end) {
    const tree *t = context;
    for (; begin < end; begin++) kernels_for(t->size)->sort(t->pieces[t->level + begin]);
    return true;
}

static void sort_on_pool(int64_t size, ax_unsorted all, int64_t threads) {
    tree t;
    t.size = size, t.pieces[1] = all;
    for (t.level = 1; t.level < ax_min(8 * threads, MOST_PIECES) && all.n / t.level >= THREADED_FROM / 2;
         t.level *= 2) {
        t.parts = t.level < threads ? ax_min(threads, MOST_PARTS) : 1;
        t.parts > 1 ? split_pieces(&t, 0, t.level)
                    : ax_parallel(t.level, 4.0 * size * all.n / t.level, split_pieces, &t);
    }
    ax_parallel(t.level, 16.0 * size * all.n / t.level, sort_pieces, &t);
}

static bool is_ascending(int64_t size, int64_t n, const char *keys) {
    int64_t i = 1;
    while (i < n && ax_key_at(size, keys, i - 1) <= ax_key_at(size, keys, i)) i++;
    return i >= n;
}

void ax_sort_keys(int64_t size, int64_t n, char *keys, char *spare, int64_t least, int64_t most) {
    enum { LONG = 1024 };
    ax_unsorted all = ax_all_keys(n, keys, spare, least, most);
    int64_t threads = n < THREADED_FROM ? 1 : ax_free_threads();
    if (n >= LONG && (is_ascending(size, n, keys) || ax_sort_by_counting(size, all) || ax_sort_by_buckets(size, all)))
        return;
    threads > 1 ? sort_on_pool(size, all, threads) : kernels_for(size)->sort(all);
}

/* An order comes from sorting words that have the leading bits of a key above its index, which also settles ties. */
typedef struct {
    int64_t size;
    const char *keys;
    int64_t *words;
    int64_t least;
    int dropped, index_bits;
} packing;

static int64_t packed(const packing *p, int64_t index) {
    return ((uint64_t)ax_key_at(p->size, p->keys, index) - p->least) >> p->dropped << p->index_bits | index;
}

static bool pack_words(void *context, int64_t begin, int64_t end) {
    const packing p = *(packing *)context;
    for (int64_t i = begin; i < end; i++) p.words[i] = packed(&p, i);
    return true;
}

static bool unpack_words(void *context, int64_t begin, int64_t end) {
    const packing p = *(packing *)context;
    for (int64_t i = begin; i < end; i++) p.words[i] &= (INT64_C(1) << p.index_bits) - 1;
    return true;
}

/* If `is_fresh`, the indices are those from 0 up; else `p.words` holds them. Runs that tie in their leading bits are
 * ordered again by the rest. */
static void order_words(packing p, int64_t n, char *spare, int64_t most, bool is_fresh) {
    uint64_t span = (uint64_t)most - p.least;
    int64_t index_mask = (INT64_C(1) << p.index_bits) - 1;
    p.dropped = ax_max(0, (span ? 64 - __builtin_clzll(span) : 0) + p.index_bits - 63);
    if (is_fresh) ax_parallel(n, 24, pack_words, &p);
    for (int64_t i = 0; !is_fresh && i < n; i++) p.words[i] = packed(&p, p.words[i] & index_mask);
    ax_sort_keys(sizeof *p.words, n, (char *)p.words, spare, 0, span >> p.dropped << p.index_bits | index_mask);
    for (int64_t start = 0, stop; p.dropped && start < n - 1; start = stop) {
        for (stop = start + 1; stop < n && (p.words[stop] ^ p.words[start]) <= index_mask;) stop++;
        if (stop - start == 1) continue;
        packing run = {p.size, p.keys, p.words + start, INT64_MAX, 0, p.index_bits};
        int64_t run_most = INT64_MIN;
        for (int64_t i = start; i < stop; i++) {
            int64_t key = ax_key_at(p.size, p.keys, p.words[i] & index_mask);
            run.least = ax_min(run.least, key), run_most = ax_max(run_most, key);
        }
        if (run.least < run_most) order_words(run, stop - start, spare, run_most, false);
    }
}

void ax_order_keys(int64_t size, int64_t n, const char *keys, int64_t *order, char *spare, int64_t least,
                   int64_t most) {
    if (ax_order_by_counting(size, ax_all_keys(n, (char *)keys, spare, least, most), order)) return;
    packing p = {size, keys, order, least, 0, 64 - __builtin_clzll(n)};
    order_words(p, n, spare, most, true);
    ax_parallel(n, 16, unpack_words, &p);
}
