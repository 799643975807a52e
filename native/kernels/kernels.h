/* The kernels: inner loops that are built once per instruction set, and reached through one table. */
#pragma once

#include "arrayx.h"
#include "generated/codes.h"
#include "generated/elementwise_ops.h"
#include "kernels/layer_kernels.h"
#include "kernels/weight_kernels.h"

/* Computes `n` dense, aligned elements from up to three inputs. `out` may be one of the inputs. */
typedef void (*ax_loop)(int64_t n, void *out, const void *a, const void *b, const void *c);

/* Loops for a second operand that is one number. */
typedef struct {
    ax_loop cube, half_power, inverse_half_power; /* these take no second operand, and the rest read `b[0]` */
    ax_loop whole_power;                          /* for an exponent whose magnitude is from 2 to 31 */
    ax_loop floor_divide, remainder;
    ax_loop clamp; /* for bounds that are not NaN */
} ax_scalar_loops;

/* A matrix of elements; the strides are in bytes. */
typedef struct {
    char *data;
    int64_t row, col;
} ax_plane;

static inline ax_plane ax_transposed(ax_plane plane) { return (ax_plane){plane.data, plane.col, plane.row}; }

static inline ax_plane ax_plane_from(ax_plane plane, int64_t row, int64_t col) {
    return (ax_plane){plane.data + row * plane.row + col * plane.col, plane.row, plane.col};
}

/* Chains: several real arithmetic ops in one loop. Each link changes a running value x, by way of an operand y. */

typedef enum {
    AX_LINK_LOAD,
    AX_LINK_ADD,
    AX_LINK_SUBTRACT,
    AX_LINK_SUBTRACT_FROM, /* y - x */
    AX_LINK_MULTIPLY,
    AX_LINK_DIVIDE,
    AX_LINK_DIVIDE_INTO,  /* y / x */
    AX_LINK_CHAIN,        /* chain_multiply(x, y) */
    AX_LINK_CHAIN_SCALED, /* chain_multiply_scaled(x, y, z), for one z that is not zero */
    AX_LINK_SCALED_CHAIN, /* chain_multiply_scaled(y, x, z), likewise */
    AX_LINK_SINGLE,       /* added to any of those, if one y stands for all */
    AX_LINK_NEGATE = 2 * AX_LINK_SINGLE,
    AX_LINK_SQUARE,
    AX_LINK_STORE,
    AX_LINK_END,
} ax_link_code;

typedef struct {
    int64_t code;
    char *first, *second; /* y and z, which are aligned */
} ax_link;

/* Reductions */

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

/* c = a @ b, c += a @ b or c -= a @ b, for aligned operands and `k` of at least 1. The rows of `c` are dense. */
typedef struct {
    int64_t m, n, k;
    ax_plane a, b, c;
    enum { AX_SET, AX_ADD, AX_SUBTRACT } update;
    bool conjugate_a, conjugate_b;
    /* If `upper`, only the elements with column - row >= `diagonal` are wanted; some others may change too. */
    bool upper;
    int64_t diagonal;
} ax_product;

enum { AX_TINY = 4, AX_LONG_DOT = 32 };

typedef struct {
    void (*general)(const ax_product *product); /* uses the thread's room */
    void (*dots)(const ax_product *product);    /* dense rows of `a` by dense columns of `b`, into any layout */
    void (*blend)(const ax_product *product);   /* one row of `a` by dense rows of `b` */
    void (*tiny)(const ax_product *product);    /* sets a real result, for `n` and `k` up to AX_TINY */
    /* Adds to the dense vector `c` the share of `m` rows of a real symmetric matrix of order `k`, given by its upper
     * triangle, in its product with the dense vector `b`. */
    void (*symmetric)(const ax_product *product);
    /* Dense rows of a real `a` by one panel of `b`, as in dense/panels.h. `upcoming` is memory to fetch, or NULL. */
    void (*panel)(const ax_product *product, const char *upcoming);
    int lanes, panel_columns;
} ax_product_kernels;

/* Factorizations */

/* row = (row - the sum of factors[l] * others[l]) / divisor, for dense rows of `count` elements. */
typedef struct {
    int64_t count, terms;
    char *row;
    const char *others;
    int64_t pitch;
    const char *factors;
    int64_t factor_step;
    bool conjugate;      /* the factors and the divisor */
    const void *divisor; /* NULL for 1 */
} ax_elimination;

/* `count` small matrices side by side: the same element of each makes a dense row, and those rows follow one another in
 * row-major order, `pitch` bytes apart. They are padded to a multiple of 64 bytes. */
typedef struct {
    int n, sides; /* `a` is `n` by `n`, and `b` is `n` by `sides` */
    int64_t count, pitch;
    char *a, *b;
    char *notes; /* one more row */
} ax_bundle;

typedef struct {
    void (*eliminate)(const ax_elimination *elimination);
    /* LU with row pivoting of `n` dense columns, with `n` at most `m`. Returns whether a pivot was zero. */
    bool (*factor_panel)(int64_t m, int n, char *panel, int64_t pitch, int *pivots);
    void (*exchange)(int64_t bytes, char *first, char *second);
    /* Real dtypes only. This leaves the pivots on the diagonal of `a`, the solution in `b`, and in the notes the sign
     * of the row exchanges. */
    void (*reduce_bundle)(const ax_bundle *bundle);
    /* The notes are 0, or the order of the first leading minor that is not positive definite. */
    void (*cholesky_bundle)(const ax_bundle *bundle, bool upper);
} ax_factoring_kernels;

/* Sorting, of signed integer keys */

typedef struct {
    int64_t flip; /* the bits that are inverted in each key */
    bool is_floating;
    /* Set by `encode`: the range of the keys, and whether a NaN or a negative zero was among the floats. */
    int64_t least, most;
    bool is_lossy;
} ax_coding;

/* Keys from `least` to `most`, and as much spare memory. After `patience` more splits at medians, their range is halved
 * instead, which bounds the depth whatever the keys are. */
typedef struct {
    int64_t n;
    char *keys, *spare;
    int64_t least, most;
    int patience;
    bool into_spare; /* where the result goes */
} ax_unsorted;

/* One side of a split that has moved the keys to the spare memory, with `below` of them under the threshold. */
static inline ax_unsorted ax_half_of(ax_unsorted u, int64_t size, int64_t threshold, int64_t below, bool upper) {
    int64_t shift = upper ? below * size : 0;
    return (ax_unsorted){upper ? u.n - below : below,    u.spare + shift, u.keys + shift, upper ? threshold : u.least,
                         upper ? u.most : threshold - 1, u.patience - 1,  !u.into_spare};
}

typedef struct {
    void (*encode)(int64_t n, void *keys, ax_coding *coding);
    void (*decode)(int64_t n, void *keys, const ax_coding *coding);
    int64_t (*choose_threshold)(const ax_unsorted *unsorted); /* above `least`, and at most `most` */
    /* Moves the keys under the threshold to the front and the others to the back. Returns how many the first are. */
    int64_t (*split)(int64_t n, void *to, const void *from, int64_t threshold);
    void (*sort)(ax_unsorted unsorted);
} ax_sort_kernels;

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
    void (*untangle_bundle)(int64_t half, bool to_real, bool inverse, void *bundle, const void *roots);
} ax_fft_kernels;

enum { AX_ITEMSIZE_COUNT = 5 };

/* An entry is NULL where a dtype has no loop of its own. */
typedef struct {
    ax_loop cast[AX_DTYPE_COUNT][AX_DTYPE_COUNT]; /* from, to */
    ax_loop elementwise[AX_OP_COUNT][AX_DTYPE_COUNT];
    ax_scalar_loops by_scalar[AX_DTYPE_COUNT];
    /* These two are indexed by the logarithm of the item size, and need no alignment. */
    void (*copy[AX_ITEMSIZE_COUNT])(int64_t rows, int64_t cols, ax_plane to, ax_plane from);
    /* Copies the elements whose mask byte is nonzero; there are `selected` of them among `n`. */
    void (*compress[AX_ITEMSIZE_COUNT])(int64_t n, int64_t selected, void *out, const void *in, const uint8_t *mask);
    void (*chain[AX_DTYPE_COUNT])(const ax_link *links, int64_t n);
    ax_fold_kernel fold[AX_FOLD_COUNT][AX_DTYPE_COUNT];
    ax_product_kernels product[AX_DTYPE_COUNT];
    ax_fft_kernels fft[2]; /* single and double precision */
    ax_factoring_kernels factoring[AX_DTYPE_COUNT];
    ax_layer_kernels layers[AX_DTYPE_COUNT];
    ax_weight_kernels weights;
    ax_sort_kernels sort[2]; /* keys of 4 and of 8 bytes */
    /* Writes `first + i` for each nonzero byte `i`; there are `selected` of them among `n`. */
    void (*list_places)(int64_t n, int64_t selected, int64_t *out, int64_t first, const uint8_t *mask);
    void (*pack_bits)(int64_t bytes, uint8_t *out, const uint8_t *mask, bool is_big);
    void (*philox)(uint64_t key, uint64_t draw, uint64_t first, int count, uint32_t *words); /* four for each block */
    ax_loop holding[AX_OP_COUNT][AX_DTYPE_COUNT]
                   [2]; /* `elementwise`, reading one element of the first or second input */
    void (*single[AX_OP_COUNT][AX_DTYPE_COUNT])(void); /* for a row with a vector form, its function of two reals */
} ax_kernel_table;

extern ax_kernel_table ax_kernels;
