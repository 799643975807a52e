/* Kernels that write to one array in turn, run on one band of its outermost axis at a time, so that the array passes
 * through the cache once. The words are the number of kernels, the length of that axis, the length of a band, the cost
 * of one, and then for each kernel a `member` and its own words. */
#include "programs/bands.h"

#include <stdlib.h>

#include "programs/kernel.h"

/* A kernel covers `length` places of the axis from `start`. Each is `scale` elements of its outermost `dimension`. */
typedef struct {
    int64_t start, length, dimension, scale, words;
} member;

typedef struct {
    int64_t count, length, band, cost;
} header;

typedef struct {
    const header *h;
    ax_fused *kernels;
    int64_t scratch;
} banding;

static const member *member_of(const ax_fused *k) { return (const member *)k->h - 1; }

static bool run_bands(void *context, int64_t first, int64_t last) {
    const banding *b = context;
    AX_SCRATCH char *scratch = ax_alloc(b->scratch);
    if (!scratch) return false;
    for (int64_t at = first * b->h->band; at < last * b->h->band; at += b->h->band)
        for (const ax_fused *k = b->kernels; k < b->kernels + b->h->count; k++) {
            const member *m = member_of(k);
            int64_t begin = ax_max(at - m->start, 0), end = ax_min(at + b->h->band - m->start, m->length);
            if (begin < end) ax_run_band(k, m->dimension, begin * m->scale, end * m->scale, scratch);
        }
    return true;
}

bool ax_run_banded(const int64_t *code, ax_array *const *slots) {
    const header *h = (const header *)code;
    banding b = {.h = h, .kernels = ax_alloc_plain(h->count * sizeof(ax_fused))};
    bool is_done = b.kernels;
    int64_t planned = 0;
    for (const member *m = (const member *)(h + 1); is_done && planned < h->count; planned++) {
        is_done = ax_plan_kernel(b.kernels + planned, (const int64_t *)(m + 1), slots);
        b.kernels[planned].stream_count = 0; /* most of what it meets, an earlier kernel has fetched */
        b.scratch = ax_max(b.scratch, ax_kernel_scratch(b.kernels + planned));
        m = (const member *)((const int64_t *)(m + 1) + m->words);
    }
    is_done = is_done && ax_parallel_interruptibly(ax_ceil_div(h->length, h->band), h->cost, run_bands, &b);
    while (planned) free(b.kernels[--planned].actions);
    free(b.kernels);
    return is_done;
}
