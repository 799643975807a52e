/* Elements as the signed integers of 4 or 8 bytes that the sorts work on. */
#pragma once

#include "ops/ops.h"

/* The dtype that a real one is read as, to become keys. */
static inline ax_dtype ax_keyed_as(ax_dtype dtype) {
    return ax_itemsize(dtype) >= 4 ? dtype : ax_is_floating(dtype) ? AX_F32 : AX_I32;
}

static inline ax_coding ax_coding_for(ax_dtype keyed, bool descending) {
    int64_t sign = !ax_is_unsigned(keyed) ? 0 : keyed == AX_U32 ? INT32_MIN : INT64_MIN;
    return (ax_coding){.flip = -(int64_t)descending ^ sign, .is_floating = ax_is_floating(keyed)};
}

static inline int64_t ax_key_at(int64_t size, const char *keys, int64_t i) {
    return size == 4 ? ((const int32_t *)keys)[i] : ((const int64_t *)keys)[i];
}

/* Where one of some equal parts of `n` keys starts. */
static inline int64_t ax_part_start(int64_t n, int64_t part, int64_t parts) { return (__int128)n * part / parts; }

/* At least one key, to be sorted in place. */
static inline ax_unsorted ax_all_keys(int64_t n, char *keys, char *spare, int64_t least, int64_t most) {
    return (ax_unsorted){n, keys, spare, least, most, 2 * (64 - __builtin_clzll(n)), false};
}
