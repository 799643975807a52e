/* The inner loops of products with a matrix of weights, whose rows are read as they are stored. The rows of the other
 * factor are called tokens. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "generated/formats.h"

/* How a row is stored: as plain numbers, or as in src/arrayx/_table/formats.py. */
typedef enum {
    AX_AS_F32,
    AX_AS_F16,
    AX_AS_BF16,
    AX_AS_I8,
    AX_AS_U8,
#define AX_NAME_FORMAT(name, ...) AX_AS_##name,
    AX_EACH_QUANTIZED_FORMAT(AX_NAME_FORMAT) AX_FORMAT_COUNT
} ax_format;

typedef struct {
    int at, width, run;
} ax_bit_field;

typedef struct {
    const char *name;
    int elements, bytes;
    ax_bit_field low, high;   /* the second may have no width */
    int zero, scale, minimum; /* the last is -1 if there is none */
    int group, factors;
} ax_format_info;

static const ax_format_info ax_formats[AX_FORMAT_COUNT] = {
    [AX_AS_F32] = {.elements = 1, .bytes = 4},   [AX_AS_F16] = {.elements = 1, .bytes = 2},
    [AX_AS_BF16] = {.elements = 1, .bytes = 2},  [AX_AS_I8] = {.elements = 1, .bytes = 1},
    [AX_AS_U8] = {.elements = 1, .bytes = 1},
#define AX_DESCRIBE_FORMAT(name, ...) [AX_AS_##name] = {__VA_ARGS__},
    AX_EACH_QUANTIZED_FORMAT(AX_DESCRIBE_FORMAT)};

static inline bool ax_has_blocks(ax_format format) { return ax_formats[format].elements > 1; }

/* Where an element that begins a block is, in its row. */
static inline int64_t ax_bytes_before(ax_format format, int64_t element) {
    const int elements = ax_formats[format].elements; /* a power of two */
    return elements ? (element >> __builtin_ctz(elements)) * ax_formats[format].bytes : element;
}

/* The value of each float16, which must be filled before a kernel reads blocks. */
extern float ax_half_values[1 << 16];
void ax_fill_half_values(void);

enum { AX_FEW_TOKENS = 4, AX_UNIT = 32, AX_RUN = 256 };

/* out[t][j] = the dot product of token `t` and row `j`, for a few tokens. These are floats, or int16 for rows of bytes,
 * and are padded with zeros to a multiple of AX_UNIT. Pitches are in bytes. */
typedef struct {
    int64_t tokens, rows, k;
    const char *x, *weights;
    char *out;
    int64_t x_pitch, pitch, out_pitch;
    const float *steps; /* for `scaled_dots`, whose tokens are int16: for each run of terms, that of AX_FEW_TOKENS */
} ax_dots;

/* What a cell of 4 bytes holds. A step multiplies two cells, and adds all their products to one sum. */
typedef enum {
    AX_FLOAT_CELLS,
    AX_BRAIN_CELLS,  /* two bfloat16, whose instruction flushes subnormal numbers */
    AX_SHORT_CELLS,  /* two int16, with sums in int32 */
    AX_SCALED_CELLS, /* the same, but the sums are then scaled to float32 */
    AX_BYTE_CELLS,   /* four int8 in a row, and in a panel four uint8 less `byte_shift` */
    AX_CELL_KINDS
} ax_cell_kind;

/* Multiplies dense rows of cells by a panel, which has `width` vectors for each step. Each sum is taken in order. */
typedef struct {
    int64_t rows, width, steps;
    const char *a, *panel;
    char *sums; /* of whole vectors */
    int64_t pitch, sum_pitch;
    bool adds;
    const float *row_scales, *lane_scales;
    const char *upcoming; /* memory to fetch meanwhile, so many bytes in each step of a block of rows */
    int64_t upcoming_step;
} ax_cell_product;

enum { AX_CELL_ROWS = 12 }; /* a multiple of every kernel's block */

/* Finishes a dense tile of int32 sums: less each product of a row's and a column's term that is given, and then, if
 * there are scales, as float32 times those. */
typedef struct {
    int64_t rows, cols;
    void *tile;
    const int32_t *row_terms[2], *col_terms[2];
    const float *row_scales, *col_scales;
} ax_settling;

/* Winograd's F(2x2, 3x3) takes a patch of 4 by 4 pixels to 16 terms, and 16 sums to 2 by 2 pixels. */
enum { AX_PATCH = 16 };

typedef enum { AX_COMBINE_ADD, AX_COMBINE_MULTIPLY, AX_COMBINE_RELU, AX_COMBINATIONS } ax_combination;

typedef struct {
    /* The first `n` elements of a row, which are whole blocks, or for "int8" all. */
    void (*widen[AX_FORMAT_COUNT])(int64_t n, float *out, const char *row);
    void (*dots[AX_FORMAT_COUNT])(const ax_dots *dots);
    void (*scaled_dots[AX_FORMAT_COUNT])(const ax_dots *dots);       /* NULL unless it is the quicker */
    void (*multiply[AX_CELL_KINDS])(const ax_cell_product *product); /* NULL if the CPU has no quick way */
    int byte_shift;

    /* Scales up to AX_RUN floats, a multiple of AX_UNIT, so that the sum of the products of two such rows fits int32.
     * Returns the size of one step. That is NaN if any is not finite, or if a few are so large that under a quarter of
     * those that are not zero have 64 steps. */
    float (*to_shorts)(int64_t n, int16_t *out, const float *x);
    /* Rounds to 127 steps on each side of 128. Returns the size of one, or NaN. */
    float (*to_bytes)(int64_t n, uint8_t *out, const float *x);
    /* These three take each byte as unsigned, after inverting the bits of `flip`. */
    void (*bytes_to_shorts)(int64_t n, int16_t *out, const char *bytes, int flip, int zero);
    void (*flip_bytes)(int64_t n, char *out, const char *bytes, int flip);
    void (*sum_bytes)(int64_t rows, int64_t n, int32_t *sums, const char *bytes, int64_t pitch, int flip, int zero);
    /* The least exponent field among bfloat16 that are not zero, or 255. */
    int (*least_exponent)(int64_t rows, int64_t n, const char *x, int64_t pitch);
    void (*settle)(const ax_settling *settling);
    /* On dense rows of floats, with pitches in bytes for `out`, `x` and `y`. */
    void (*combine[AX_COMBINATIONS])(int64_t rows, int64_t cols, char *out, const char *x, const char *y,
                                     const int64_t *pitches);

    /* Each takes `n` channels. Terms and sums are `pitch` bytes apart, and padded to whole vectors. */
    void (*spread_taps)(int64_t n, char *terms, int64_t pitch, const char *taps, int64_t tap_pitch);
    void (*spread_patch)(int64_t n, char *terms, int64_t pitch, const float *const *pixels);
    /* Skips the pixels that are NULL. Returns whether all the others are finite. */
    bool (*gather_patch)(int64_t n, float *const *pixels, const char *sums, int64_t pitch);
} ax_weight_kernels;
