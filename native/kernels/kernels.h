/* The kernels: inner loops that are built once per instruction set, and reached through one table. */
#pragma once

#include "arrayx.h"
#include "generated/elementwise_ops.h"

/* Computes `n` dense, aligned elements from up to three inputs. `out` may be one of the inputs. */
typedef void (*ax_loop)(int64_t n, void *out, const void *a, const void *b, const void *c);

/* A matrix of elements; the strides are in bytes. */
typedef struct {
    char *data;
    int64_t row, col;
} ax_plane;

static inline ax_plane ax_transposed(ax_plane plane) { return (ax_plane){plane.data, plane.col, plane.row}; }

static inline ax_plane ax_plane_from(ax_plane plane, int64_t row, int64_t col) {
    return (ax_plane){plane.data + row * plane.row + col * plane.col, plane.row, plane.col};
}

/* Reductions */

typedef enum {
    AX_FOLD_SUM,
    AX_FOLD_PROD,
    AX_FOLD_MAX,
    AX_FOLD_MIN,
    AX_FOLD_ARGMAX,
    AX_FOLD_ARGMIN,
    AX_FOLD_DEVIATIONS,     /* the sum of (x - operand)^2 */
    AX_FOLD_SCALED_SQUARES, /* the sum of (x * operand)^2 */
    AX_FOLD_COUNT
} ax_fold;

/* `lines` independent reductions of `length` elements each, with `length` at least 1. */
typedef struct {
    int64_t lines, length, pitch; /* `pitch` is in bytes */
    const char *in;
    const double *operand; /* these three have one element per line */
    void *out;
    int64_t *index;
} ax_fold_tile;

typedef struct {
    void (*along)(const ax_fold_tile *tile);  /* each line is dense, and lines are `pitch` apart */
    void (*across)(const ax_fold_tile *tile); /* lines lie side by side, and their elements are `pitch` apart */
    ax_dtype result;
} ax_fold_kernel;

/* Products */

/* c = a @ b, for aligned operands and `k` of at least 1. The rows of `c` are dense. */
typedef struct {
    int64_t m, n, k;
    ax_plane a, b, c;
} ax_product;

/* Fourier transforms work on bundles: `n` points of several lines, as real[n][2][lanes]. */

typedef struct {
    int radix;
    int64_t done, left;   /* the product of the radices before this pass, and of those after it */
    const void *twiddles; /* complex[left][radix - 1] */
    const void *roots;    /* complex[radix] */
} ax_fft_pass;

enum { AX_FFT_LARGEST_RADIX = 97 };

/* Where `inverse` is set, each of these uses the conjugates of its factors. */
typedef struct {
    int lanes;
    /* Convert between a bundle and `lanes` complex lines that lie side by side, with points `step` bytes apart. */
    void (*split)(int64_t n, void *bundle, const char *lines, int64_t step);
    void (*merge)(int64_t n, char *lines, int64_t step, const void *bundle);
    void (*pass)(const ax_fft_pass *pass, bool inverse, void *out, const void *in);
    /* Multiplies point `i` of a bundle by the bundle `factors`, and by the complex number `common[i]`. */
    void (*twist)(int64_t n, bool inverse, void *bundle, const void *factors, const void *common);
    void (*scale)(int64_t n, void *bundle, double factor);
    /* Multiplies one dense complex line by another. */
    void (*modulate)(int64_t n, bool inverse, void *line, const void *factors);
    /* Converts terms `begin` up to `end`, and their mirror images, between the transform of `2 * half` real points
     * and that of `half` complex points that pair them up. `begin` is at least 1 and `end` at most (half + 1) / 2. */
    void (*untangle)(int64_t half, int64_t begin, int64_t end, bool to_real, bool inverse, void *line,
                     const void *roots);
} ax_fft_kernels;

enum { AX_ITEMSIZE_COUNT = 5 };

/* An entry is NULL where a dtype has no loop of its own. */
typedef struct {
    ax_loop cast[AX_DTYPE_COUNT][AX_DTYPE_COUNT]; /* from, to */
    ax_loop elementwise[AX_OP_COUNT][AX_DTYPE_COUNT];
    ax_loop cube[AX_DTYPE_COUNT], half_power[AX_DTYPE_COUNT]; /* `pow` with a scalar exponent */
    ax_loop whole_power[AX_DTYPE_COUNT]; /* the same, reading a whole exponent other than 0 from `b[0]` */
    /* These two are indexed by the logarithm of the item size, and need no alignment. */
    void (*copy[AX_ITEMSIZE_COUNT])(int64_t rows, int64_t cols, ax_plane to, ax_plane from);
    /* Copies the elements whose mask byte is nonzero; there are `selected` of them among `n`. */
    void (*compress[AX_ITEMSIZE_COUNT])(int64_t n, int64_t selected, void *out, const void *in, const uint8_t *mask);
    ax_fold_kernel fold[AX_FOLD_COUNT][AX_DTYPE_COUNT];
    void (*product[AX_DTYPE_COUNT])(const ax_product *product);
    ax_fft_kernels fft[2]; /* single and double precision */
} ax_kernel_table;

extern ax_kernel_table ax_kernels;
