/* A template: sorting on one thread, of the signed integers SUFFIX, which have WIDTH bits as the float REAL has. */

#define KEY FN(ax)
#define LARGEST ((KEY)(UINT64_MAX >> (65 - WIDTH)))

#if defined(__AVX2__)
#include "kernels/sort_vectors.inc"
#else
#define LANES 1
#define NETWORK 16

static void FN(sort_few)(int64_t n, KEY *to, const KEY *from) {
    for (int64_t i = 0, j; i < n; i++) {
        KEY next = from[i];
        for (j = i; j > 0 && to[j - 1] > next; j--) to[j] = to[j - 1];
        to[j] = next;
    }
}
#endif

static int64_t FN(split)(int64_t n, void *to, const void *given, int64_t threshold) {
    KEY *low = to, *high = low + n;
    const KEY *from = given;
    for (int64_t left = LANES > 1 ? n % LANES : n; left > 0; left--) {
        KEY key = *from++;
        *low = high[-1] = key;
        low += key < threshold, high -= key >= threshold;
    }
#if defined(__AVX2__)
    low = n * sizeof(KEY) > 16 << 10 ? FN(split_vectors)(true, from, threshold, low, high)
                                     : FN(split_vectors)(false, from, threshold, low, high);
#endif
    return low - (KEY *)to;
}

static int64_t FN(choose_threshold)(const ax_unsorted *u) {
    KEY samples[NETWORK];
    int64_t count = ax_min(NETWORK, u->n < 4096 ? 8 : u->n < 65536 ? 32 : 256), step = u->n / count;
    if (u->patience <= 0) return u->least + ((uint64_t)u->most - u->least) / 2 + 1;
    for (int64_t i = 0; i < count; i++)
        samples[i] = ((const KEY *)u->keys)[i * step + (i * 40503 & 0xffff) * step / 65536];
    FN(sort_few)(count, samples, samples);
    return ax_max(samples[count / 2], u->least + 1);
}

static void FN(sort)(ax_unsorted u) {
    while (u.n > NETWORK && u.least < u.most) {
        int64_t threshold = FN(choose_threshold)(&u), below = FN(split)(u.n, u.spare, u.keys, threshold);
        FN(sort)(ax_half_of(u, sizeof(KEY), threshold, below, false));
        u = ax_half_of(u, sizeof(KEY), threshold, below, true);
    }
    if (u.n <= NETWORK)
        FN(sort_few)(u.n, (KEY *)(u.into_spare ? u.spare : u.keys), (KEY *)u.keys);
    else if (u.into_spare)
        memcpy(u.spare, u.keys, u.n * sizeof(KEY));
}

static void FN(encode)(int64_t n, void *data, ax_coding *coding) {
    const KEY flip = coding->flip, infinity = AX_JOIN(ax_bits, REAL)(INFINITY);
    KEY *keys = data, least = LARGEST, most = ~LARGEST, lossy = 0;
    for (int64_t i = 0, count = coding->is_floating ? n : 0; i < count; i++) {
        KEY size = keys[i] & LARGEST;
        lossy |= (size > infinity) | (keys[i] == ~LARGEST) ? 1 : 0;
        keys[i] = size > infinity ? LARGEST : keys[i] < 0 ? -size : size;
    }
    for (int64_t i = 0; i < n; i++) {
        KEY key = keys[i] ^= flip;
        least = key < least ? key : least, most = key > most ? key : most;
    }
    coding->least = least, coding->most = most, coding->is_lossy = lossy;
}

static void FN(decode)(int64_t n, void *data, const ax_coding *coding) {
    const KEY flip = coding->flip, is_floating = coding->is_floating;
    KEY *keys = data;
    for (int64_t i = 0; !is_floating && flip && i < n; i++) keys[i] ^= flip;
    for (int64_t i = 0; is_floating && i < n; i++)
        keys[i] = (keys[i] ^ flip) < 0 ? -(keys[i] ^ flip) | ~LARGEST : keys[i] ^ flip;
}

static const ax_sort_kernels FN(kernels) = {FN(encode), FN(decode), FN(choose_threshold), FN(split), FN(sort)};

#undef REGISTERS
#undef NETWORK
#undef LANES
#undef LARGEST
#undef KEY
#undef REAL
#undef WIDTH
#undef SUFFIX
