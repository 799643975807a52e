/* A template: the layers that work along dense lines of the real dtype SUFFIX. */

/* NaN is passed over here, and spreads through the sum instead. */
AX_INLINE T FN(peak_of)(int64_t n, const T *x) {
    V peak = SPLAT(-INFINITY);
    EACH_VECTOR(n, V next = GET(x); peak = (V)CHOOSE((next > peak) & INSIDE, next, peak));
    AX_UNROLL(4)
    for (int words = AX_VECTOR_BYTES / 8; words >= (int)sizeof(T) / 4; words /= 2) {
        V other = (V)ax_exchange_words((ax_vector_I32)peak, words);
        peak = (V)CHOOSE(other > peak, other, peak);
    }
    return peak[0];
}

/* Runs a statement for each element of a line of a few, where partial vectors would cost more than they save. */
#define EACH_OF_FEW                                                                                                    \
    AX_UNROLL(4)                                                                                                       \
    for (int64_t i = 0; i < n; i++)

/* Short lines share one call of the exponential, and of the logarithm. */
AX_INLINE void FN(softmax_of)(bool are_few, int64_t rows, int64_t n, void *out, const void *in, ax_softmax_kind kind,
                              const T *scales) {
    enum { MOST_LINES = 64, ELEMENTS = 2048 };
    T peaks[MOST_LINES], sums[MOST_LINES];
    for (int64_t first = 0, count; first < rows; first += count) {
        count = ax_min(ax_min(rows - first, MOST_LINES), 1 + ELEMENTS / n);
        const T *x = (const T *)in + first * n;
        T *y = (T *)out + first * n;
        for (int64_t r = 0; r < count; r++) {
            T peak = are_few ? -INFINITY : FN(peak_of)(n, x + r * n);
            if (are_few) EACH_OF_FEW peak = x[r * n + i] > peak ? x[r * n + i] : peak;
            peaks[r] = peak = kind == AX_ATTENTION_WEIGHTS && peak == -INFINITY ? 0 : peak;
            if (are_few)
                EACH_OF_FEW y[r * n + i] = x[r * n + i] - peak;
            else
                EACH_VECTOR(n, PUT(y + r * n, GET(x + r * n) - peak));
        }
        APPLY(exp, count * n, y, y);
        for (int64_t r = 0; r < count; r++) {
            T sum = are_few ? 0 : SUM_OVER(n, GET(y + r * n));
            if (are_few) EACH_OF_FEW sum += y[r * n + i];
            sums[r] = sum;
        }
        if (kind == AX_LOG_PROBABILITIES) APPLY(log, count, sums, sums);
        for (int64_t r = 0; r < count; r++, x += n, y += n) {
            T sum = sums[r], peak = peaks[r];
            if (kind == AX_LOG_PROBABILITIES) {
                if (are_few)
                    EACH_OF_FEW y[i] = (x[i] - peak) - sum;
                else
                    EACH_VECTOR(n, PUT(y, (GET(x) - peak) - sum));
            } else if (sum != 0) {
                T factor = (scales ? scales[first + r] : 1) / sum;
                if (are_few)
                    EACH_OF_FEW y[i] *= factor;
                else
                    EACH_VECTOR(n, PUT(y, GET(y) * factor));
            }
        }
    }
}

#undef EACH_OF_FEW

static void FN(softmax)(int64_t rows, int64_t n, void *out, const void *in, ax_softmax_kind kind, const void *scales) {
    switch (n) {
    case 2: FN(softmax_of)(true, rows, 2, out, in, kind, scales); break;
    case 3: FN(softmax_of)(true, rows, 3, out, in, kind, scales); break;
    case 4: FN(softmax_of)(true, rows, 4, out, in, kind, scales); break;
    default: FN(softmax_of)(false, rows, n, out, in, kind, scales);
    }
}

/* A product in which zero times anything is zero. */
AX_INLINE V FN(weighed)(V g, V y) { return (V)((INTEGERS)(g * y) & (g != 0) & (y != 0)); }

static void FN(softmax_backward)(int64_t rows, int64_t n, void *result, const void *cotangent, const void *output,
                                 bool log, double scale) {
    const T *g = cotangent, *y = output;
    for (T *out = result; rows > 0; rows--, out += n, g += n, y += n) {
        if (log) {
            T sum = SUM_OVER(n, GET(g));
            APPLY(exp, n, out, y);
            EACH_VECTOR(n, PUT(out, GET(g) - FN(weighed)(SPLAT(sum), GET(out))));
        } else {
            T mean = SUM_OVER(n, FN(weighed)(GET(g), GET(y)));
            EACH_VECTOR(n, PUT(out, FN(weighed)((GET(g) - mean) * (T)scale, GET(y))));
        }
    }
}

static void FN(mask_scores)(int64_t n, int64_t visible, void *line, double scale, const void *mask) {
    EACH_VECTOR(visible, PUT(line, FMA(GET(line), SPLAT(scale), mask ? GET(mask) : (V){0})));
    EACH_VECTOR_IN(visible, n, PUT(line, SPLAT(-INFINITY)));
}

/* The normalised line is (x - centre) * slope + offset. The offset makes up for the rounding of the centre. */
typedef struct {
    T centre, slope, offset;
    bool is_sound;
} FN(scaling);

AX_INLINE FN(scaling) FN(scaling_of)(const ax_line_norm *norm, const T *x) {
    int64_t n = norm->n;
    double share = 1.0 / n;
    T centre = norm->centred ? SUM_OVER(n, GET(x)) * share : 0;
    double rest = norm->centred ? SUM_OVER(n, GET(x) - centre) * share : 0;
    double variance = SUM_OVER(n, (GET(x) - centre) * (GET(x) - centre)) * share - rest * rest;
    double square = (variance < 0 ? 0 : variance) + norm->eps, slope = 1 / sqrt(square);
    bool is_sound = ax_is_moderate(FN(AX), square) && rest * rest <= 16 * square;
    return (FN(scaling)){centre, slope, norm->centred ? -rest * slope : 0, is_sound};
}

__attribute__((cold, noinline)) static bool FN(normalize_scaled)(const ax_line_norm *norm, int64_t row) {
    int64_t at = row * norm->n * sizeof(T);
    return ax_normalize_scaled(&(ax_norm_group){
        FN(AX), 1, norm->n, 0, norm->out + at, norm->x + at, norm->g ? norm->g + at : NULL, norm->weight, norm->bias,
        norm->weight_sum, norm->bias_sum, .eps = norm->eps, norm->centred, .is_adding = true});
}

#define NORMALIZED FMA(GET(x) - s.centre, SPLAT(s.slope), SPLAT(s.offset))

static void FN(normalize)(const ax_line_norm *norm) {
    const T *x = (const T *)norm->x, *weight = (const T *)norm->weight, *bias = (const T *)norm->bias;
    T *out = (T *)norm->out;
    for (int64_t r = 0, n = norm->n; r < norm->rows; r++, x += n, out += n) {
        FN(scaling) s = FN(scaling_of)(norm, x);
        if (!s.is_sound && FN(normalize_scaled)(norm, r)) continue;
        EACH_VECTOR(n, PUT(out, FMA(NORMALIZED, GET(weight), GET(bias))));
    }
}

static void FN(normalize_backward)(const ax_line_norm *norm) {
    const T *x = (const T *)norm->x, *g = (const T *)norm->g, *weight = (const T *)norm->weight;
    T *out = (T *)norm->out, *weight_sum = (T *)norm->weight_sum, *bias_sum = (T *)norm->bias_sum;
    for (int64_t r = 0, n = norm->n; r < norm->rows; r++, x += n, g += n, out += n) {
        FN(scaling) s = FN(scaling_of)(norm, x);
        T mean = norm->centred ? SUM_OVER(n, GET(g) * GET(weight)) / n : 0;
        T along = SUM_OVER(n, GET(g) * GET(weight) * NORMALIZED) / n;
        if (!(s.is_sound && isfinite(mean + along)) && FN(normalize_scaled)(norm, r)) continue;
        if (along != along && SUM_OVER(n, (V)((INTEGERS)SPLAT(1) & (GET(g) != 0))) == 0) { /* an unused line */
            memset(out, 0, n * sizeof(T));
            continue;
        }
        EACH_VECTOR(n, V change = GET(g), unit = NORMALIZED; PUT(weight_sum, FMA(change, unit, GET(weight_sum)));
                    PUT(bias_sum, change + GET(bias_sum));
                    PUT(out, (change * GET(weight) - mean - unit * along) * s.slope));
    }
}

#undef NORMALIZED

AX_INLINE void FN(adam_loop)(int64_t n, void *const *arrays, const ax_adam *adam, bool has_peak) {
    T *param = arrays[0], *average = arrays[1], *square = arrays[2], *peak = arrays[3];
    const T *gradient = arrays[4];
    const T sign = adam->maximize ? -1 : 1, l2 = adam->l2, shrink = adam->shrink, step_size = adam->step_size;
    const T beta2 = adam->beta2, rate1 = 1 - adam->beta1, rate2 = 1 - adam->beta2, eps = adam->eps;
    const T correction = 1 / adam->root_correction;
    AX_INDEPENDENT
    for (int64_t i = 0; i < n; i++) {
        T g = sign * gradient[i] + l2 * (l2 == 0 ? 0 : param[i]);
        T first = average[i] += rate1 * (g - average[i]), second = square[i] = beta2 * square[i] + rate2 * g * g;
        if (has_peak) second = peak[i] = (peak[i] > second) | (peak[i] != peak[i]) ? peak[i] : second;
        param[i] = param[i] * shrink - step_size * first / (PICK(sqrtf, sqrt)(second) * correction + eps);
    }
}

static void FN(adam)(int64_t n, void *const *arrays, const ax_adam *adam) {
    arrays[3] ? FN(adam_loop)(n, arrays, adam, true) : FN(adam_loop)(n, arrays, adam, false);
}
