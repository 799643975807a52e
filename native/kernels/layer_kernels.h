/* The inner loops of neural network layers. They see aligned elements of one real dtype, in dense rows. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Lines */

typedef enum {
    AX_PROBABILITIES,
    AX_LOG_PROBABILITIES,
    AX_ATTENTION_WEIGHTS, /* probabilities, but zeros for a line that is minus infinity throughout */
} ax_softmax_kind;

/* `rows` lines of `n` elements, each normalised on its own. A backward pass also adds to the two sums. */
typedef struct {
    int64_t rows, n;
    char *out;
    const char *x, *g, *weight, *bias;
    char *weight_sum, *bias_sum;
    double eps;
    bool centred;
} ax_line_norm;

typedef struct {
    double beta1, beta2, step_size, root_correction, eps, l2, shrink;
    bool maximize;
} ax_adam;

/* Images, whose channels are adjacent in memory. They have three spatial axes, padded in front with length 1. */

enum { AX_SPACE = 3 };

/* The sums down each channel of some rows: of d, d^2, g and g d, where d = x - shift and the shift is near the mean. */
enum { AX_SHIFT, AX_SUM_D, AX_SUM_DD, AX_SUM_G, AX_SUM_GD, AX_CHANNEL_SUMS };

/* out = (x - centre) * slope + offset + g * gain, with one of each for each channel. */
enum { AX_CENTRE, AX_SLOPE, AX_OFFSET, AX_GAIN, AX_CHANNEL_TERMS };

/* Points on a batch of images, numbered in row-major order. Along an axis, point `i` is at position `i * step`. */
typedef struct {
    char *data;
    int64_t image_pitch;
    struct {
        int64_t count, step, length, pitch;
        int64_t inner_from, inner_to; /* the points whose taps all lie inside the image */
    } axes[AX_SPACE];
} ax_lattice;

/* A position relative to a point. */
typedef struct {
    int64_t shift[AX_SPACE], offset; /* in positions, and in bytes */
    int64_t run;                     /* how many taps, from this one on, are adjacent along the last axis */
} ax_tap;

/* `channels` elements at each tap of `points` points, from `first` on. Outside the image they are zeros. */
typedef struct {
    ax_lattice lattice;
    int64_t first, points, channels;
    const ax_tap *taps;
    int64_t tap_count;
} ax_patches;

/* Patches that are read where they lie, in blocks of so many points. The last block is filled with points of zeros. */
enum { AX_BLOCK_POINTS = 6, AX_LONGEST_TAP = 256 };

typedef struct {
    int64_t points, tap_count, channels;
    const char **places; /* of the channels, for each block, each of its taps, and each point in it */
} ax_located;

/* The positions that one window covers along an axis. */
typedef struct {
    int32_t start, count;
} ax_span;

typedef struct {
    ax_lattice lattice; /* of the windows, with a step of 0 */
    const ax_span *spans[AX_SPACE];
    int64_t dilation[AX_SPACE], channels;
    void *out, *places; /* places are integers as wide as the elements, or NULL */
} ax_pooling;

/* Recurrent cells. A step takes one row of each of these, in this order. */

enum { AX_RNN_BEFORE, AX_RNN_HIDDEN, AX_RNN_INPUT };
enum { AX_LSTM_BEFORE, AX_LSTM_GATES, AX_LSTM_INPUT, AX_LSTM_OLD_CELL, AX_LSTM_CELL, AX_LSTM_HIDDEN };
enum { AX_GRU_BEFORE, AX_GRU_GATES, AX_GRU_INPUT, AX_GRU_BIAS, AX_GRU_HIDDEN };
enum {
    AX_BACK_CHANGE, /* the cotangent of the product with the hidden state */
    AX_BACK_CARRY,  /* that of the hidden state, from the later steps */
    AX_BACK_HIDDEN, /* and from outside */
    AX_BACK_GATES,  /* for a plain RNN, its hidden state */
    AX_BACK_BEFORE, /* the last cell of an LSTM, or the last hidden state of a GRU */
    AX_BACK_OTHER,  /* the carried cotangent of an LSTM's cell, or that of a GRU's input */
    AX_BACK_CELL,
    AX_BACK_CELL_CHANGE, /* from outside */
    AX_MOST_TRACKS
};

typedef void (*ax_cell_step)(int64_t width, void *const *rows);

typedef struct {
    /* `out` may be `x` unless logarithms are wanted. If there are `scales`, each multiplies one line. */
    void (*softmax)(int64_t rows, int64_t n, void *out, const void *x, ax_softmax_kind kind, const void *scales);
    /* `out` may be `g` unless `y` holds logarithms. */
    void (*softmax_backward)(int64_t rows, int64_t n, void *out, const void *g, const void *y, bool log, double scale);
    /* line = line * scale + mask, and minus infinity from `visible` on. The mask may be NULL. */
    void (*mask_scores)(int64_t n, int64_t visible, void *line, double scale, const void *mask);
    void (*normalize)(const ax_line_norm *norm);
    void (*normalize_backward)(const ax_line_norm *norm);
    /* The arrays are the parameter, its two averages, the peak or NULL, and the gradient. */
    void (*adam)(int64_t n, void *const *arrays, const ax_adam *adam);

    /* `g` may be NULL in these two. */
    void (*sum_channels)(int64_t rows, int64_t channels, void *sums, const void *x, const void *g);
    void (*scale_channels)(int64_t rows, int64_t channels, void *out, const void *x, const void *g, const void *terms);
    void (*max_pool)(const ax_pooling *pooling, int64_t first, int64_t count);
    void (*sum_pool)(const ax_pooling *pooling, int64_t first, int64_t count);
    /* Adds each row of `g` to the rows of `out` that its places name. Returns false if one is not below `limit`. */
    bool (*unpool)(int64_t rows, int64_t n, int64_t pitch, void *out, const void *g, const void *places, int64_t limit);

    /* A tile has one row for each point, with its taps one after another, and room for a vector beyond them. */
    void (*unroll)(const ax_patches *patches, char *tile, int64_t pitch);
    /* Fills in the places. A tap has at most AX_LONGEST_TAP channels. */
    void (*locate)(const ax_patches *patches, ax_located *located);
    /* Sets whole blocks of a tile's rows to the products with one packed panel, or adds those. */
    void (*multiply_located)(const ax_located *located, const char *panel, int64_t panel_pitch, char *tile,
                             int64_t pitch, bool adds);
    /* Writes the rows of a tile, plus the bias, to the points themselves. */
    void (*roll)(const ax_patches *patches, const char *tile, int64_t pitch, const void *bias);
    /* Each channel on its own: the sum over taps of patch times weight, and the sum over points of patch times tile. */
    void (*depthwise)(const ax_patches *patches, char *tile, int64_t pitch, const char *weights, int64_t weight_pitch);
    void (*depthwise_weights)(const ax_patches *patches, const char *tile, int64_t pitch, char *sums,
                              int64_t sum_pitch);

    ax_cell_step tanh_rnn, tanh_rnn_backward, relu_rnn, relu_rnn_backward;
    ax_cell_step lstm, lstm_backward, gru, gru_backward;
} ax_layer_kernels;
