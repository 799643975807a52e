/* What comes before and after a product of cells: rounding its factors, and finishing its sums. */
#include <math.h>

#include "kernels/widening.h"
#include "runtime/integers.h"

#define V ax_vector_F32
#define INTEGERS ax_vector_I32
#define LANES AX_LANES(float)

/* Adding this leaves the nearest integer in the low bits. */
#define ROUNDER 0x1.8p23f

#define FINE_STEPS 64

/* The bits of the largest magnitude, among which NaN is the highest. */
AX_INLINE int32_t peak_of(int64_t n, const float *x) {
    int32_t peak = 0;
    for (int64_t i = 0; i < n; i++) {
        int32_t magnitude = ax_bits_F32(x[i]) & INT32_MAX;
        peak = magnitude > peak ? magnitude : peak;
    }
    return peak;
}

AX_INLINE float squares_of(int64_t n, const float *x, float factor) {
    V sums[2] = {0};
    for (int64_t i = 0; i < n; i += 2 * LANES)
        for (int j = 0; j < 2; j++) {
            const V each = ((const V *)(x + i))[j] * factor;
            sums[j] = ax_multiply_add_F32(each, each, sums[j]);
        }
    return ax_sum_lanes_F32(sums[0] + sums[1]);
}

/* A sum of products is at most the product of the two lengths. Rounding adds at most 8 to each, and no element is
 * beyond the length. The squares of a row that is very large or small are taken after an exact scaling. */
static float to_shorts(int64_t n, int16_t *out, const float *x) {
    const float length = INT16_MAX - 1;
    float shift = 1, squares = squares_of(n, x, 1);
    if (!(squares > 0x1p-80f && squares < 0x1p120f))
        squares = squares_of(n, x, shift = squares < 1 ? 0x1p90f : 0x1p-80f);
    const bool is_plain = squares > 0 && squares < INFINITY;
    const float step = sqrtf(squares) / length, factor = is_plain ? 1 / step : 0;
    int32_t fine_less_coarse = 0;
    AX_INDEPENDENT
    for (int64_t i = 0; i < n; i++) {
        const float steps = x[i] * shift * factor;
        out[i] = (int16_t)ax_bits_F32(steps + ROUNDER);
        fine_less_coarse += 4 * (fabsf(steps) >= FINE_STEPS) - (x[i] != 0);
    }
    return (is_plain && fine_less_coarse >= 0) || !squares ? step / shift : NAN;
}

static float to_bytes(int64_t n, uint8_t *out, const float *x) {
    const float peak = ax_from_bits_F32(peak_of(n, x)), step = peak / 127, divisor = step > 0 ? step : 1;
    AX_INDEPENDENT
    for (int64_t i = 0; i < n; i++) {
        const float steps = x[i] / divisor; /* which passes 127 only if the step is subnormal */
        out[i] = (uint8_t)(ax_bits_F32((steps > 127 ? 127 : steps < -127 ? -127 : steps) + ROUNDER) + 128);
    }
    return peak < INFINITY ? step : NAN;
}

static void bytes_to_shorts(int64_t n, int16_t *out, const char *bytes, int flip, int zero) {
    AX_INDEPENDENT
    for (int64_t i = 0; i < n; i++) out[i] = (uint8_t)(bytes[i] ^ flip) - zero;
}

static void flip_bytes(int64_t n, char *out, const char *bytes, int flip) {
    AX_INDEPENDENT
    for (int64_t i = 0; i < n; i++) out[i] = bytes[i] ^ flip;
}

/* The sums of its bytes, spread over the lanes. */
AX_INLINE INTEGERS byte_sums(INTEGERS x) {
#if defined(__AVX512F__)
    return (INTEGERS)_mm512_sad_epu8((__m512i)x, _mm512_setzero_si512());
#elif defined(__AVX2__)
    return (INTEGERS)_mm256_sad_epu8((__m256i)x, _mm256_setzero_si256());
#else
    x = (x & 0x00ff00ff) + (x >> 8 & 0x00ff00ff);
    return (x & 0xffff) + (x >> 16);
#endif
}

static void sum_bytes(int64_t rows, int64_t n, int32_t *sums, const char *bytes, int64_t pitch, int flip, int zero) {
    const int64_t whole = n / AX_VECTOR_BYTES;
    for (int64_t r = 0; r < rows; r++, bytes += pitch) {
        INTEGERS total = {0};
        for (int64_t i = 0; i < whole; i++) total += byte_sums(((const INTEGERS *)bytes)[i] ^ flip * 0x01010101);
        int32_t sum = ax_sum_lanes_I32(total) - zero * (int32_t)n;
        for (int64_t i = whole * AX_VECTOR_BYTES; i < n; i++) sum += (uint8_t)(bytes[i] ^ flip);
        sums[r] = sum;
    }
}

static int least_exponent(int64_t rows, int64_t n, const char *x, int64_t pitch) {
    typedef uint16_t halves AX_VECTOR;
    enum { HALVES = AX_LANES(uint16_t) };
    halves lanes = ~(halves){0};
    uint16_t least = UINT16_MAX;
    for (; rows > 0; rows--, x += pitch) {
        int64_t i = 0;
        for (; i + HALVES <= n; i += HALVES) { /* twice the magnitude less 1, so that zero is the highest */
            const halves next = *(const halves *)(x + 2 * i) * 2 - 1, is_less = (halves)(next < lanes);
            lanes = (next & is_less) | (lanes & ~is_less);
        }
        for (; i < n; i++) least = ax_min(least, (uint16_t)(((const uint16_t *)x)[i] * 2 - 1));
    }
    for (int i = 0; i < HALVES; i++) least = lanes[i] < least ? lanes[i] : least;
    return ax_min((least + 1) >> 8, 255);
}

/* Runs a statement for each vector of a row of floats or int32, of which the last may be partial. */
#define EACH_VECTOR(n, ...)                                                                                            \
    do {                                                                                                               \
        int64_t i = 0;                                                                                                 \
        for (const int64_t bytes = sizeof(V); i + LANES <= n; i += LANES) {                                            \
            __VA_ARGS__;                                                                                               \
        }                                                                                                              \
        for (const int64_t bytes = (n - i) * sizeof(float); i < n; i = n) {                                            \
            __VA_ARGS__;                                                                                               \
        }                                                                                                              \
    } while (0)
#define GET(row)                                                                                                       \
    (bytes == sizeof(V) ? *(const V *)((const float *)(row) + i) : (V)ax_load_part((const float *)(row) + i, bytes))
#define PUT(row, value)                                                                                                \
    (bytes == sizeof(V) ? (void)(*(V *)((float *)(row) + i) = (V)(value))                                              \
                        : ax_store_part((float *)(row) + i, bytes, (ax_vector_bytes)(value)))

static void settle(const ax_settling *given) {
    const ax_settling s = *given;
    for (int64_t r = 0; r < s.rows; r++) {
        float *row = (float *)s.tile + r * s.cols;
        EACH_VECTOR(s.cols, {
            INTEGERS sum = (INTEGERS)GET(row);
            for (int j = 0; j < 2; j++)
                if (s.row_terms[j]) sum -= s.row_terms[j][r] * (INTEGERS)GET(s.col_terms[j]);
            if (s.row_scales) sum = (INTEGERS)(ax_as_floats(sum) * GET(s.col_scales) * s.row_scales[r]);
            PUT(row, sum);
        });
    }
}

#define DEFINE_COMBINATION(name, value)                                                                                \
    static void name(int64_t rows, int64_t cols, char *out, const char *x, const char *y, const int64_t *pitches) {    \
        const int64_t out_pitch = pitches[0], x_pitch = pitches[1], y_pitch = pitches[2];                              \
        for (; rows > 0; rows--, out += out_pitch, x += x_pitch, y += y_pitch) EACH_VECTOR(cols, PUT(out, value));     \
    }

DEFINE_COMBINATION(add, GET(x) + GET(y))
DEFINE_COMBINATION(multiply, GET(x) * GET(y))
DEFINE_COMBINATION(relu, (INTEGERS)GET(x) & ~(GET(x) <= 0))

/* Each of Winograd's transforms is a small matrix, applied down the columns and then along the rows. */

static void spread_taps(int64_t n, char *terms, int64_t pitch, const char *taps, int64_t tap_pitch) {
#define SPREAD(to, a, b, c) to(0, a), to(1, (a + c + b) * 0.5f), to(2, (a + c - b) * 0.5f), to(3, c)
#define TO_COLUMN(r, value) tall[r][c] = value
#define TO_TERM(c, value) *(V *)((float *)(terms + (4 * r + c) * pitch) + i) = value
    EACH_VECTOR(n, {
        V tall[4][3];
        for (int c = 0; c < 3; c++) {
            const V top = GET(taps + c * tap_pitch), middle = GET(taps + (3 + c) * tap_pitch);
            const V bottom = GET(taps + (6 + c) * tap_pitch);
            SPREAD(TO_COLUMN, top, middle, bottom);
        }
        for (int r = 0; r < 4; r++) SPREAD(TO_TERM, tall[r][0], tall[r][1], tall[r][2]);
    });
#undef SPREAD
}

static void spread_patch(int64_t n, char *terms, int64_t pitch, const float *const *pixels) {
#define SPREAD(to, a, b, c, d) to(0, a - c), to(1, b + c), to(2, c - b), to(3, b - d)
    EACH_VECTOR(n, {
        V tall[4][4];
        AX_UNROLL(4)
        for (int c = 0; c < 4; c++) {
            const V first = GET(pixels[c]), second = GET(pixels[4 + c]);
            const V third = GET(pixels[8 + c]), fourth = GET(pixels[12 + c]);
            SPREAD(TO_COLUMN, first, second, third, fourth);
        }
        AX_UNROLL(4)
        for (int r = 0; r < 4; r++) SPREAD(TO_TERM, tall[r][0], tall[r][1], tall[r][2], tall[r][3]);
    });
}

static bool gather_patch(int64_t n, float *const *pixels, const char *sums, int64_t pitch) {
#define SUM(r, c) GET(sums + (4 * r + c) * pitch)
    V zeros = {0}; /* or NaN */
    EACH_VECTOR(n, {
        V wide[2][4];
        AX_UNROLL(4)
        for (int c = 0; c < 4; c++)
            wide[0][c] = SUM(0, c) + SUM(1, c) + SUM(2, c), wide[1][c] = SUM(1, c) - SUM(2, c) - SUM(3, c);
        AX_UNROLL(4)
        for (int k = 0; k < 4; k++) {
            const V *row = wide[k / 2], value = k % 2 ? row[1] - row[2] - row[3] : row[0] + row[1] + row[2];
            if (pixels[k]) PUT(pixels[k], value), zeros += value * 0;
        }
    });
    return ax_sum_lanes_F32(zeros) == 0;
}

void AX_FOR_ISA(ax_install_cell_tiles)(ax_kernel_table *table) {
#define INSTALL(name) table->weights.name = name
    INSTALL(to_shorts), INSTALL(to_bytes), INSTALL(bytes_to_shorts), INSTALL(flip_bytes), INSTALL(sum_bytes);
    INSTALL(least_exponent), INSTALL(settle), INSTALL(spread_taps), INSTALL(spread_patch), INSTALL(gather_patch);
    table->weights.combine[AX_COMBINE_ADD] = add, table->weights.combine[AX_COMBINE_MULTIPLY] = multiply;
    table->weights.combine[AX_COMBINE_RELU] = relu;
}
