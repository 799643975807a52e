/* Reading rows of weights in each format: as floats, and in dot products with a few tokens. */
#include "kernels/widening.h"
#include "runtime/integers.h"

#define V ax_vector_F32
#define INTEGERS ax_vector_I32
#define LANES AX_LANES(float)

enum { PER_UNIT = AX_UNIT / LANES, MOST_GROUPS = 16, ROWS = 4 };

AX_INLINE V splat(float x) { return AX_SPLAT(V, x); }

/* A load from the table spares the vector units two shuffles, of which they can do the fewest. */
AX_INLINE V splat_half(const uint8_t *at) {
    uint16_t bits;
    memcpy(&bits, at, sizeof bits);
    return splat(ax_half_values[bits]);
}

/* The field of each of the elements from `first` on, with other bits above it. */
AX_INLINE INTEGERS field_of(ax_bit_field field, const uint8_t *block, int first) {
    const int per_byte = 8 / field.width;
    if (field.run == 1) {
        int32_t word;
        memcpy(&word, block + field.at, sizeof word);
        return AX_SPLAT(INTEGERS, word) >> (ax_lane_numbers_I32() + first);
    }
    const uint8_t *bytes = block + field.at + first / (field.run * per_byte) * field.run + first % field.run;
    return per_byte == 1 ? ax_I8_as_I32(bytes) : ax_U8_as_I32(bytes) >> first / field.run % per_byte * field.width;
}

/* The scales and the minimums of a block's groups. */
typedef struct {
    float scales[MOST_GROUPS], minimums[MOST_GROUPS];
} groups;

AX_INLINE void find_groups(ax_format_info f, const uint8_t *block, groups *found) {
    const V scale = splat_half(block + f.scale);
    if (f.group == 16) {
        for (int i = 0; i < MOST_GROUPS; i += LANES)
            *(V *)(found->scales + i) = scale * ax_as_floats(ax_I8_as_I32(block + f.factors + i));
    } else {
        uint32_t packed[3];
        memcpy(packed, block + f.factors, sizeof packed);
        for (int half = 0; half < 2; half++) {
            uint32_t later = (packed[2] >> 4 * half & 0x0f0f0f0f) | (packed[half] >> 2 & 0x30303030);
            uint64_t factors __attribute__((vector_size(16))) = {(packed[half] & 0x3f3f3f3f) | (uint64_t)later << 32};
            for (int i = 0; i < 8; i += LANES)
                *(V *)((half ? found->minimums : found->scales) + i) =
                    (half ? -splat_half(block + f.minimum) : scale) *
                    ax_as_floats(ax_U8_as_I32((const char *)&factors + i));
        }
    }
    __asm__("" : "+m"(*found)); /* a broadcast from memory costs no shuffle */
}

/* One vector of a block's values, from element `first` on. Each is rounded at most once. Plain bytes become int16,
 * and a uint8 counts as 128 less. */
AX_INLINE V values_of(ax_format format, const uint8_t *block, int first, const groups *g) {
    const ax_format_info f = ax_formats[format];
    if (format == AX_AS_I8) return (V)ax_I8_as_I16(block + first);
    if (format == AX_AS_U8) return (V)(ax_U8_as_I16(block + first) - 128);
    if (format == AX_AS_F32) return *(const V *)(block + 4 * first);
    if (format == AX_AS_F16) return ax_F16_as_F32(block + 2 * first);
    if (format == AX_AS_BF16) return ax_BF16_as_F32(block + 2 * first);
    INTEGERS integers = field_of(f.low, block, first);
    const V scale = f.group ? splat(g->scales[first / f.group]) : splat_half(block + f.scale);
    V minimum = scale * (float)-f.zero;
    if (f.minimum >= 0) minimum = f.group ? splat(g->minimums[first / f.group]) : splat_half(block + f.minimum);
#if defined(__AVX512F__)
    if (f.low.width == 4 && !f.high.width) {
        const V steps = ax_as_floats(ax_lane_numbers_I32() - f.zero);
        V table = steps * scale;
        if (f.minimum >= 0) table = ax_multiply_add_F32(steps, scale, minimum);
        return _mm512_permutexvar_ps((__m512i)integers, table);
    }
#endif
    if (f.low.width == 8) return ax_as_floats(integers) * scale;
    if (first / f.low.run % 2 == 0) integers &= 15;
    if (f.high.width) integers |= (field_of(f.high, block, first) & ((1 << f.high.width) - 1)) << 4;
    if (f.group && f.zero) return ax_as_floats(integers - f.zero) * scale;
    return ax_multiply_add_F32(ax_as_floats(integers), scale, minimum);
}

AX_INLINE void widen(ax_format format, int64_t n, float *restrict out, const uint8_t *restrict block) {
    const ax_format_info f = ax_formats[format];
    for (; n > 0; n -= f.elements, out += f.elements, block += f.bytes) {
        groups g;
        if (f.group) find_groups(f, block, &g);
        AX_UNROLL(32)
        for (int i = 0; i < f.elements; i += LANES) {
            const V values = values_of(format, block, i, &g);
            memcpy(out + i, &values, sizeof values);
        }
    }
}

static void widen_int8(int64_t n, float *out, const char *row) {
    float scale;
    memcpy(&scale, row + n, sizeof scale);
    AX_INDEPENDENT
    for (int64_t i = 0; i < n; i++) out[i] = (int8_t)row[i] * scale;
}

AX_INLINE void add_block(ax_format format, int rows, int tokens, V sums[][AX_FEW_TOKENS], const uint8_t *const *blocks,
                         const char *const *x, int64_t term) {
    const ax_format_info f = ax_formats[format];
    const bool has_bytes = format == AX_AS_I8 || format == AX_AS_U8;
    groups g[ROWS];
    AX_UNROLL(4)
    for (int i = 0; i < rows; i++)
        if (f.group) find_groups(f, blocks[i], g + i);
    AX_UNROLL(8)
    for (int unit = 0; unit < ax_max(f.elements, AX_UNIT); unit += AX_UNIT) AX_UNROLL(4)
    for (int i = 0; i < rows; i++) AX_UNROLL(8)
    for (int first = unit; first < unit + AX_UNIT; first += has_bytes ? 2 * LANES : LANES) {
        const V values = values_of(format, blocks[i], first, g + i);
        AX_UNROLL(4)
        for (int t = 0; t < tokens; t++) {
            const V given = *(const V *)(x[t] + (term + first) * (has_bytes ? 2 : 4));
            if (has_bytes)
                sums[i][t] = (V)ax_add_pair_products((INTEGERS)sums[i][t], (ax_vector_I16)values, (ax_vector_I16)given);
            else
                sums[i][t] = ax_multiply_add_F32(values, given, sums[i][t]);
        }
    }
}

/* Returns where to begin fetching. */
AX_INLINE uintptr_t find_rows(const ax_dots *d, int64_t row, int rows, const uint8_t **blocks) {
    enum { AHEAD = 6 << 10 };
    for (int i = 0; i < rows; i++) blocks[i] = (const uint8_t *)d->weights + ax_min(row + i, d->rows - 1) * d->pitch;
    return (uintptr_t)blocks[0] + rows * d->pitch + AHEAD;
}

AX_INLINE uintptr_t fetch(uintptr_t upcoming, int bytes) {
    enum { LINE = 64 };
    AX_UNROLL(16)
    for (int at = 0; at < bytes; at += LINE) __builtin_prefetch((const char *)(upcoming + at));
    return upcoming + bytes;
}

AX_INLINE void store_sums(ax_format format, int rows, int tokens, V sums[][AX_FEW_TOKENS], const ax_dots *d,
                          int64_t row) {
    AX_UNROLL(4)
    for (int t = 0; t < tokens; t++) AX_UNROLL(4)
    for (int i = 0; i < rows; i++) {
        if (t >= d->tokens || row + i >= d->rows) continue;
        char *to = d->out + t * d->out_pitch + (row + i) * sizeof(float);
        if (format == AX_AS_I8 || format == AX_AS_U8)
            *(int32_t *)to = ax_sum_lanes_I32((INTEGERS)sums[i][t]);
        else
            *(float *)to = ax_sum_lanes_F32(sums[i][t]);
    }
}

/* Beyond the last row or token, that one is taken again. */
AX_INLINE void dots(ax_format format, int rows, int tokens, const ax_dots *d) {
    const int elements = ax_max(ax_formats[format].elements, AX_UNIT), bytes = ax_bytes_before(format, elements);
    const int64_t k = d->k, whole = k / elements * elements;
    const char *x[AX_FEW_TOKENS];
    for (int t = 0; t < tokens; t++) x[t] = d->x + ax_min(t, d->tokens - 1) * d->x_pitch;
    for (int64_t row = 0; row < d->rows; row += rows) {
        V sums[ROWS][AX_FEW_TOKENS] = {0};
        const uint8_t *blocks[ROWS];
        uintptr_t upcoming = find_rows(d, row, rows, blocks);
        for (int64_t term = 0; term < whole; term += elements) {
            upcoming = fetch(upcoming, rows * bytes);
            add_block(format, rows, tokens, sums, blocks, x, term);
            for (int i = 0; i < rows; i++) blocks[i] += bytes;
        }
        if (!ax_has_blocks(format) && whole < k) {
            uint8_t ends[ROWS][4 * AX_UNIT] = {0};
            for (int i = 0; i < rows; i++) blocks[i] = memcpy(ends[i], blocks[i], ax_bytes_before(format, k - whole));
            add_block(format, rows, tokens, sums, blocks, x, whole);
        }
        store_sums(format, rows, tokens, sums, d, row);
    }
}

#if AX_VECTOR_BYTES < 64
/* Without a table of 16 values in one register, integers take half the instructions that floats do. */
AX_INLINE void add_scaled_block(ax_format format, int tokens, V *sums, const uint8_t *block, const char *const *x,
                                int64_t term) {
    const ax_format_info f = ax_formats[format];
    INTEGERS products[AX_FEW_TOKENS] = {0};
    AX_UNROLL(4)
    for (int first = 0; first < AX_UNIT; first += 2 * LANES) {
        ax_vector_I16 values = ax_I8_as_I16(block + f.low.at + first % f.low.run);
        if (f.low.width == 4) {
            values = ax_U8_as_I16(block + f.low.at + first % f.low.run);
            if (first < f.low.run)
                values &= 15;
            else
                values >>= 4;
            values -= AX_SPLAT(ax_vector_I16, (ax_I16)f.zero);
        }
        AX_UNROLL(4)
        for (int t = 0; t < tokens; t++)
            products[t] =
                ax_add_pair_products(products[t], values, *(const ax_vector_I16 *)(x[t] + 2 * (term + first)));
    }
    AX_UNROLL(4)
    for (int t = 0; t < tokens; t++)
        sums[t] = ax_multiply_add_F32(ax_as_floats(products[t]), splat_half(block + f.scale), sums[t]);
}

AX_INLINE void scaled_dots(ax_format format, int rows, int tokens, const ax_dots *d) {
    const int bytes = ax_formats[format].bytes;
    const char *x[AX_FEW_TOKENS];
    for (int t = 0; t < tokens; t++) x[t] = d->x + ax_min(t, d->tokens - 1) * d->x_pitch;
    for (int64_t row = 0; row < d->rows; row += rows) {
        V totals[ROWS][AX_FEW_TOKENS] = {0};
        const uint8_t *blocks[ROWS];
        uintptr_t upcoming = find_rows(d, row, rows, blocks);
        for (int64_t run = 0; run < d->k; run += AX_RUN) {
            V sums[ROWS][AX_FEW_TOKENS] = {0};
            for (int64_t term = run, end = ax_min(run + AX_RUN, d->k); term < end; term += AX_UNIT) {
                upcoming = fetch(upcoming, rows * bytes);
                AX_UNROLL(4)
                for (int i = 0; i < rows; blocks[i++] += bytes)
                    add_scaled_block(format, tokens, sums[i], blocks[i], x, term);
            }
            const float *steps = d->steps + run / AX_RUN * AX_FEW_TOKENS;
            AX_UNROLL(4)
            for (int t = 0; t < tokens; t++) AX_UNROLL(4)
            for (int i = 0; i < rows; i++)
                totals[i][t] = ax_multiply_add_F32(sums[i][t], splat(steps[ax_min(t, d->tokens - 1)]), totals[i][t]);
        }
        store_sums(format, rows, tokens, totals, d, row);
    }
}

#define DEFINE_SCALED(name)                                                                                            \
    static void scaled_dots_##name(const ax_dots *d) {                                                                 \
        d->tokens == 1 ? scaled_dots(AX_AS_##name, ROWS, 1, d) : scaled_dots(AX_AS_##name, 1, AX_FEW_TOKENS, d);       \
    }
DEFINE_SCALED(Q8_0)
DEFINE_SCALED(Q4_0)
#endif

#define DEFINE_DOTS(name)                                                                                              \
    static void dots_##name(const ax_dots *d) {                                                                        \
        if (AX_AS_##name == AX_AS_INT8) return;                                                                        \
        if (d->tokens == 1)                                                                                            \
            dots(AX_AS_##name, ax_formats[AX_AS_##name].group ? 1 + AX_HAS_FMA : ROWS, 1, d);                          \
        else                                                                                                           \
            dots(AX_AS_##name, ax_formats[AX_AS_##name].group ? 1 : 2, AX_FEW_TOKENS, d);                              \
    }
#define DEFINE(name, ...)                                                                                              \
    DEFINE_DOTS(name)                                                                                                  \
    static void widen_##name(int64_t n, float *out, const char *row) {                                                 \
        AX_AS_##name == AX_AS_INT8 ? widen_int8(n, out, row) : widen(AX_AS_##name, n, out, (const uint8_t *)row);      \
    }

DEFINE_DOTS(F32)
DEFINE_DOTS(F16)
DEFINE_DOTS(BF16)
DEFINE_DOTS(I8)
DEFINE_DOTS(U8)
AX_EACH_QUANTIZED_FORMAT(DEFINE)

void AX_FOR_ISA(ax_install_stored_rows)(ax_kernel_table *table) {
#define INSTALL_DOTS(name) table->weights.dots[AX_AS_##name] = dots_##name
#define INSTALL(name, ...) INSTALL_DOTS(name), table->weights.widen[AX_AS_##name] = widen_##name;
    AX_EACH_QUANTIZED_FORMAT(INSTALL)
    INSTALL_DOTS(F32), INSTALL_DOTS(F16), INSTALL_DOTS(BF16), INSTALL_DOTS(I8), INSTALL_DOTS(U8);
    table->weights.dots[AX_AS_INT8] = dots_I8;
    memset(table->weights.scaled_dots, 0, sizeof table->weights.scaled_dots);
#if AX_VECTOR_BYTES < 64
    table->weights.scaled_dots[AX_AS_Q8_0] = scaled_dots_Q8_0,
    table->weights.scaled_dots[AX_AS_Q4_0] = scaled_dots_Q4_0;
#endif
}
