#include "runtime/hashes.h"

#include <string.h>

#include "runtime/threads.h"

enum { LANES = 4, PIECE_BYTES = 1 << 18, BYTES_PER_SAMPLE = 1 << 16 };

/* One to one in each argument, so a change to a single word always shows. */
static inline uint64_t mixed(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
    return hash << 29 | hash >> 35;
}

static uint64_t hash_of(const char *bytes, int64_t size, uint64_t hash) {
    uint64_t lanes[LANES] = {1, 2, 3, 4}, words[LANES];
    for (; size >= (int64_t)sizeof words; bytes += sizeof words, size -= sizeof words) {
        memcpy(words, bytes, sizeof words);
        for (int i = 0; i < LANES; i++) lanes[i] = mixed(lanes[i], words[i]);
    }
    memset(words, 0, sizeof words);
    memcpy(words, bytes, size);
    for (int i = 0; i < LANES; i++) hash = mixed(mixed(hash, lanes[i]), words[i]);
    return mixed(hash, 0);
}

typedef struct {
    const char *bytes;
    int64_t size;
    atomic_uint_fast64_t sum;
} hashing;

static bool hash_pieces(void *context, int64_t begin, int64_t end) {
    hashing *h = context;
    for (int64_t at = begin * PIECE_BYTES; at < end * PIECE_BYTES; at += PIECE_BYTES)
        h->sum += hash_of(h->bytes + at, ax_min(h->size - at, PIECE_BYTES), at);
    return true;
}

uint64_t ax_hash_of_span(const ax_array *x) {
    if (!x->size) return 0;
    int64_t below, size = ax_span_of(x, &below);
    hashing h = {ax_data(x) - below, size, 0};
    ax_parallel((size + PIECE_BYTES - 1) / PIECE_BYTES, PIECE_BYTES, hash_pieces, &h);
    return h.sum;
}

/* One element from each run of so many, at a place in it that follows no pattern. */
uint64_t ax_hash_of_sample(const ax_array *x) {
    int64_t itemsize = ax_itemsize(x->dtype), run = BYTES_PER_SAMPLE / itemsize;
    uint64_t hash = 0;
    for (int64_t start = 0; start < x->size; start += run) {
        int64_t place = start + (int64_t)(mixed(mixed(1, start), 0) % ax_min(run, x->size - start));
        const char *element = ax_data(x);
        for (int i = x->ndim - 1; i > 0; i--) element += place % x->shape[i] * x->strides[i], place /= x->shape[i];
        uint64_t words[2] = {0};
        memcpy(words, element + (x->ndim ? place * x->strides[0] : 0), itemsize);
        hash = mixed(mixed(hash, words[0]), words[1]);
    }
    return hash;
}
