/* Carries out the plans for Fourier transforms. A plan is the method and the tables for one length. */
#pragma once

#include "ops/ops.h"

typedef struct ax_fft_plan ax_fft_plan;

struct ax_fft_plan {
    enum {
        AX_FFT_DIRECT,   /* mixed-radix passes over a bundle of lines */
        AX_FFT_TWO_STEP, /* one line as a matrix: `inner[0]` down its columns, a twist, `inner[1]` along its rows */
        AX_FFT_CHIRP,    /* Bluestein's convolution, by `inner[0]`, for lengths with a large prime factor */
        AX_FFT_PAIRED,   /* real points in pairs, by `inner[0]` of half the length */
    } method;
    int64_t n;
    int64_t size; /* of a real number */
    const ax_fft_kernels *kernels;
    int group; /* how many lines it takes at once */
    ax_fft_plan *inner[2];
    /* Direct: the passes' factors. Two-step: the twist, by lane and by bundle. Chirp: the chirp and its spectrum.
     * Paired: the roots of unity. */
    char *tables[2];
    int pass_count;
    ax_fft_pass passes[40];
    int64_t bytes;
    atomic_int references;
};

/* Lines of complex points; `im` is NULL where the imaginary parts are zero on input, or not wanted on output. */
typedef struct {
    char *re, *im;
    int64_t line, step; /* in bytes */
} ax_signal;

static inline ax_signal ax_dense_signal(const ax_fft_plan *plan, char *data, int64_t n) {
    return (ax_signal){data, data + plan->size, 2 * plan->size * n, 2 * plan->size};
}

static inline ax_signal ax_shift_signal(ax_signal x, int64_t bytes) {
    return (ax_signal){x.re + bytes, x.im ? x.im + bytes : NULL, x.line, x.step};
}

/* Transforms up to `plan->group` lines, for any plan but a paired one. The signals do not overlap. */
bool ax_run_fft(const ax_fft_plan *plan, int64_t lines, ax_signal out, ax_signal in, bool inverse, double scale);

/* For a paired plan over a direct one. The real side is given as its pairs, and the other has `n / 2 + 1` terms. */
bool ax_run_paired_fft(const ax_fft_plan *plan, int64_t lines, ax_signal out, ax_signal in, bool to_real, bool inverse,
                       double scale);

void ax_copy_signal(const ax_fft_plan *plan, int64_t lines, int64_t n, ax_signal to, ax_signal from);
