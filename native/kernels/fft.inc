/* A template: the Fourier kernels for the real dtype SUFFIX.
 *
 * The passes compute the forward transform alone. Exchanging the real and imaginary parts on the way in and out
 * turns that into the inverse. */

#define T FN(ax)
#define V FN(ax_vector)
#define POINT FN(point)
#define LANES ((int)(AX_VECTOR_BYTES / sizeof(T)))

typedef struct {
    V re, im;
} POINT;

AX_INLINE POINT FN(load)(const V *at, bool swap) { return (POINT){at[swap], at[!swap]}; }
AX_INLINE void FN(store)(V *at, bool swap, POINT x) { at[swap] = x.re, at[!swap] = x.im; }
AX_INLINE POINT FN(plus)(POINT a, POINT b) { return (POINT){a.re + b.re, a.im + b.im}; }
AX_INLINE POINT FN(minus)(POINT a, POINT b) { return (POINT){a.re - b.re, a.im - b.im}; }
AX_INLINE POINT FN(times_minus_i)(POINT a) { return (POINT){a.im, -a.re}; }
AX_INLINE V FN(plus_times)(V sum, V x, T factor) { return FN(ax_multiply_add)(x, AX_SPLAT(V, factor), sum); }
AX_INLINE POINT FN(times)(POINT a, const T *w) {
    return (POINT){FN(plus_times)(a.re * w[0], a.im, -w[1]), FN(plus_times)(a.re * w[1], a.im, w[0])};
}

AX_INLINE void FN(transform_4)(POINT *y, POINT a, POINT b, POINT c, POINT d) {
    POINT even = FN(plus)(a, c), odd = FN(plus)(b, d);
    POINT across = FN(minus)(a, c), turned = FN(times_minus_i)(FN(minus)(b, d));
    y[0] = FN(plus)(even, odd), y[1] = FN(plus)(across, turned);
    y[2] = FN(minus)(even, odd), y[3] = FN(minus)(across, turned);
}

AX_INLINE void FN(transform_8)(POINT *y, const POINT *x) {
    POINT even[4], odd[4];
    FN(transform_4)(even, x[0], x[2], x[4], x[6]);
    FN(transform_4)(odd, x[1], x[3], x[5], x[7]);
    odd[1] = (POINT){(odd[1].re + odd[1].im) * (T)M_SQRT1_2, (odd[1].im - odd[1].re) * (T)M_SQRT1_2};
    odd[2] = FN(times_minus_i)(odd[2]);
    odd[3] = (POINT){(odd[3].im - odd[3].re) * (T)M_SQRT1_2, (odd[3].re + odd[3].im) * (T)-M_SQRT1_2};
    AX_UNROLL(4)
    for (int k = 0; k < 4; k++) {
        y[k] = FN(plus)(even[k], odd[k]);
        y[k + 4] = FN(minus)(even[k], odd[k]);
    }
}

/* Inputs j and radix - j meet conjugate roots, so their sum and difference halve the work. Overwrites `x`. */
AX_INLINE void FN(transform_odd)(int radix, POINT *y, POINT *x, const T *roots) {
    y[0] = x[0];
    AX_UNROLL(3)
    for (int j = 1; j <= radix / 2; j++) {
        POINT sum = FN(plus)(x[j], x[radix - j]);
        x[radix - j] = FN(minus)(x[j], x[radix - j]);
        x[j] = sum;
        y[0] = FN(plus)(y[0], sum);
    }
    AX_UNROLL(3)
    for (int k = 1; k <= radix / 2; k++) {
        POINT even = x[0], odd = {{0}, {0}};
        int turn = 0;
        AX_UNROLL(3)
        for (int j = 1; j <= radix / 2; j++) {
            turn += turn + k < radix ? k : k - radix;
            const T *root = roots + 2 * turn;
            even = (POINT){FN(plus_times)(even.re, x[j].re, root[0]), FN(plus_times)(even.im, x[j].im, root[0])};
            odd = (POINT){FN(plus_times)(odd.re, x[radix - j].im, -root[1]),
                          FN(plus_times)(odd.im, x[radix - j].re, root[1])};
        }
        y[k] = FN(plus)(even, odd), y[radix - k] = FN(minus)(even, odd);
    }
}

/* One butterfly of Stockham's decimation in frequency, which leaves the result in natural order. */
AX_INLINE void FN(butterfly)(int radix, POINT *x, POINT *y, const ax_fft_pass *pass, bool swap, V *out, const V *in,
                             const T *twiddles) {
    int64_t out_step = 2 * pass->done, in_step = out_step * pass->left;
    AX_UNROLL(8)
    for (int j = 0; j < radix; j++) x[j] = FN(load)(in + j * in_step, swap);
    switch (radix) {
    case 2: y[0] = FN(plus)(x[0], x[1]), y[1] = FN(minus)(x[0], x[1]); break;
    case 4: FN(transform_4)(y, x[0], x[1], x[2], x[3]); break;
    case 8: FN(transform_8)(y, x); break;
    default: FN(transform_odd)(radix, y, x, pass->roots);
    }
    FN(store)(out, swap, y[0]);
    AX_UNROLL(8)
    for (int k = 1; k < radix; k++)
        FN(store)(out + k * out_step, swap, twiddles ? FN(times)(y[k], twiddles + 2 * (k - 1)) : y[k]);
}

AX_INLINE void FN(butterflies)(int radix, POINT *x, POINT *y, ax_fft_pass pass, bool swap, V *out, const V *in) {
    for (int64_t q = 0; q < pass.done; q++) FN(butterfly)(radix, x, y, &pass, swap, out + 2 * q, in + 2 * q, NULL);
    for (int64_t p = 1; p < pass.left; p++) {
        const T *twiddles = (const T *)pass.twiddles + 2 * p * (radix - 1);
        if (!twiddles) __builtin_unreachable();
        for (int64_t q = 0; q < pass.done; q++)
            FN(butterfly)(radix, x, y, &pass, swap, out + 2 * (p * radix * pass.done + q), in + 2 * (p * pass.done + q),
                          twiddles);
    }
}

static void FN(pass_of_any_radix)(const ax_fft_pass *pass, bool inverse, void *out, const void *in) {
    _Alignas(64) POINT x[AX_FFT_LARGEST_RADIX], y[AX_FFT_LARGEST_RADIX];
    if (pass->radix < 11) __builtin_unreachable();
    FN(butterflies)(pass->radix | 1, x, y, *pass, inverse, out, in);
}

static void FN(pass)(const ax_fft_pass *pass, bool inverse, void *out, const void *in) {
    POINT x[8], y[8];
    switch (pass->radix) {
    case 2: FN(butterflies)(2, x, y, *pass, inverse, out, in); break;
    case 3: FN(butterflies)(3, x, y, *pass, inverse, out, in); break;
    case 4: FN(butterflies)(4, x, y, *pass, inverse, out, in); break;
    case 5: FN(butterflies)(5, x, y, *pass, inverse, out, in); break;
    case 7: FN(butterflies)(7, x, y, *pass, inverse, out, in); break;
    case 8: FN(butterflies)(8, x, y, *pass, inverse, out, in); break;
    default: FN(pass_of_any_radix)(pass, inverse, out, in);
    }
}

/* Points this far apart defeat the hardware's prefetching. */
AX_INLINE void FN(prefetch)(const char *point, int64_t step) {
    for (size_t at = 0; at < sizeof(POINT); at += 64) __builtin_prefetch(point + 8 * step + at);
}

static void FN(split)(int64_t n, void *bundle, const char *lines, int64_t step) {
    for (int64_t i = 0; i < n; i++, lines += step) {
        T *to = (T *)bundle + 2 * LANES * i;
        FN(prefetch)(lines, step);
        AX_INDEPENDENT
        AX_UNROLL(1)
        for (int j = 0; j < LANES; j++) {
            to[j] = ((const T *)lines)[2 * j];
            to[LANES + j] = ((const T *)lines)[2 * j + 1];
        }
    }
}

static void FN(merge)(int64_t n, char *lines, int64_t step, const void *bundle) {
    for (int64_t i = 0; i < n; i++, lines += step) {
        const T *from = (const T *)bundle + 2 * LANES * i;
        FN(prefetch)(lines, step);
        AX_INDEPENDENT
        AX_UNROLL(1)
        for (int j = 0; j < LANES; j++) {
            ((T *)lines)[2 * j] = from[j];
            ((T *)lines)[2 * j + 1] = from[LANES + j];
        }
    }
}

static void FN(twist)(int64_t n, bool inverse, void *bundle, const void *factors, const void *common) {
    for (int64_t i = 1; i < n; i++) {
        POINT w = FN(times)(FN(load)((const V *)factors + 2 * i, false), (const T *)common + 2 * i);
        POINT x = FN(load)((V *)bundle + 2 * i, inverse);
        FN(store)((V *)bundle + 2 * i, inverse, (POINT){x.re * w.re - x.im * w.im, x.re * w.im + x.im * w.re});
    }
}

static void FN(scale)(int64_t n, void *bundle, double factor) {
    for (int64_t i = 0; i < 2 * n; i++) ((V *)bundle)[i] *= (T)factor;
}

static void FN(modulate)(int64_t n, bool inverse, void *line, const void *factors) {
    T *restrict x = line, sign = inverse ? -1 : 1;
    const T *w = factors;
    for (int64_t i = 0; i < n; i++) {
        T re = x[2 * i], im = x[2 * i + 1], w_im = sign * w[2 * i + 1];
        x[2 * i] = AX_TIMES(re, w[2 * i]) - AX_TIMES(im, w_im);
        x[2 * i + 1] = AX_TIMES(re, w_im) + AX_TIMES(im, w[2 * i]);
    }
}

/* With a = line[k], b = conj(line[half - k]) and w = roots[k], the new a and b are f (a + b) +- f t w (a - b). Towards
 * the spectrum f = 1/2 and t = -i; towards real points f = 1 and t = i. */
static void FN(untangle)(int64_t half, int64_t begin, int64_t end, bool to_real, bool inverse, void *line,
                         const void *roots) {
    enum { BLOCK = 16 * LANES };
    T f = to_real ? 1 : 0.5, t = to_real ? 1 : -0.5, sign = inverse ? -1 : 1;
    for (; begin < end; begin += BLOCK) {
        /* The mirror images are reversed into a buffer, so that the loop reads forwards and vectorises. */
        T mirror[2 * BLOCK], *restrict x = (T *)line + 2 * begin;
        const T *w = (const T *)roots + 2 * begin;
        int64_t count = end - begin < BLOCK ? end - begin : BLOCK, size = 2 * sizeof(T);
        ax_plane far = {(char *)line + (half - begin) * size, 0, -size}, near = {(char *)mirror, 0, size};
        ax_kernels.copy[__builtin_ctz(size)](1, count, near, far);
        for (int64_t i = 0; i < count; i++) {
            T sum_re = AX_TIMES(f, x[2 * i] + mirror[2 * i]), sum_im = AX_TIMES(f, x[2 * i + 1] - mirror[2 * i + 1]);
            T gap_re = t * (x[2 * i] - mirror[2 * i]), gap_im = t * (x[2 * i + 1] + mirror[2 * i + 1]);
            T w_im = sign * w[2 * i + 1];
            T turned_re = -(AX_TIMES(gap_re, w_im) + AX_TIMES(gap_im, w[2 * i]));
            T turned_im = AX_TIMES(gap_re, w[2 * i]) - AX_TIMES(gap_im, w_im);
            x[2 * i] = sum_re + turned_re, x[2 * i + 1] = sum_im + turned_im;
            mirror[2 * i] = sum_re - turned_re, mirror[2 * i + 1] = turned_im - sum_im;
        }
        ax_kernels.copy[__builtin_ctz(size)](1, count, ax_plane_from((ax_plane){far.data, 0, size}, 0, 1 - count),
                                             ax_plane_from((ax_plane){near.data, 0, -size}, 0, 1 - count));
    }
}

/* The same for a whole bundle, which has room for `half + 1` points. */
static void FN(untangle_bundle)(int64_t half, bool to_real, bool inverse, void *bundle, const void *roots) {
    T f = to_real ? 1 : 0.5, t = to_real ? 1 : -0.5, sign = inverse ? -1 : 1;
    POINT *x = bundle;
    V first = x[0].re, second = to_real ? x[half].re : x[0].im;
    x[0] = (POINT){first + second, to_real ? (V)(first - second) : (V){0}}, x[half] = (POINT){first - second, {0}};
    for (int64_t k = 1; k <= half / 2; k++) {
        POINT a = x[k], b = {x[half - k].re, -x[half - k].im};
        const T *root = (const T *)roots + 2 * k;
        T w[] = {2 * k == half ? 0 : t * root[0], t * sign * (2 * k == half ? -1 : root[1])};
        POINT sum = {f * (a.re + b.re), f * (a.im + b.im)}, gap = FN(times)(FN(minus)(a, b), w);
        x[k] = (POINT){sum.re - gap.im, sum.im + gap.re}, x[half - k] = (POINT){sum.re + gap.im, gap.re - sum.im};
    }
}

static const ax_fft_kernels FN(kernels) = {LANES,     FN(split),    FN(merge),    FN(pass),           FN(twist),
                                           FN(scale), FN(modulate), FN(untangle), FN(untangle_bundle)};

#undef T
#undef V
#undef POINT
#undef LANES
#undef SUFFIX
