/* A template: the layers that work on images of the real dtype SUFFIX, with one channel in each lane. */

/* The sums of `width` vectors of channels, from `first` on, stay in registers while the rows go by. */
AX_INLINE void FN(sum_strip)(int width, int64_t lanes, int64_t first, int64_t rows, int64_t n, T *sums, const T *x,
                             const T *g) {
    enum { WIDEST_STRIP = 4 };
    V shift[WIDEST_STRIP] = {0}, d[WIDEST_STRIP] = {0}, dd[WIDEST_STRIP] = {0};
    V gs[WIDEST_STRIP] = {0}, gd[WIDEST_STRIP] = {0};
#define EACH_IN_STRIP                                                                                                  \
    AX_UNROLL(4)                                                                                                       \
    for (int64_t k = 0, i = first; k < width; k++, i += LANES)
    for (int64_t r = 0; r < rows; r++) EACH_IN_STRIP shift[k] += GET(x + r * n);
    EACH_IN_STRIP shift[k] /= (T)rows;
    for (int64_t r = 0; r < rows; r++) EACH_IN_STRIP {
            V deviation = GET(x + r * n) - shift[k];
            d[k] += deviation, dd[k] = FMA(deviation, deviation, dd[k]);
            if (g) gs[k] += GET(g + r * n), gd[k] = FMA(GET(g + r * n), deviation, gd[k]);
        }
    EACH_IN_STRIP {
        PUT(sums + AX_SHIFT * n, shift[k]), PUT(sums + AX_SUM_D * n, d[k]), PUT(sums + AX_SUM_DD * n, dd[k]);
        PUT(sums + AX_SUM_G * n, gs[k]), PUT(sums + AX_SUM_GD * n, gd[k]);
    }
#undef EACH_IN_STRIP
}

static void FN(sum_channels)(int64_t rows, int64_t n, void *sums, const void *x, const void *g) {
    int64_t i = 0;
    for (; !g && i + 4 * LANES <= n; i += 4 * LANES) FN(sum_strip)(4, LANES, i, rows, n, sums, x, NULL);
    for (; g && i + 2 * LANES <= n; i += 2 * LANES) FN(sum_strip)(2, LANES, i, rows, n, sums, x, g);
    for (; i < n; i += LANES) FN(sum_strip)(1, ax_min(LANES, n - i), i, rows, n, sums, x, g);
}

static void FN(scale_channels)(int64_t rows, int64_t n, void *out, const void *x, const void *g, const void *all) {
    const T *terms = all;
    for (int64_t row = 0; row < rows * n; row += n)
        EACH_VECTOR(n, {
            V centred = GET((const T *)x + row) - GET(terms + AX_CENTRE * n);
            V y = FMA(centred, GET(terms + AX_SLOPE * n), GET(terms + AX_OFFSET * n));
            PUT((T *)out + row, g ? FMA(GET((const T *)g + row), GET(terms + AX_GAIN * n), y) : y);
        });
}

/* Of equal elements the first is the maximum, and of NaNs the last. */
AX_INLINE void FN(pool)(const ax_pooling *pooling, int64_t first, int64_t count, bool maximum, bool has_places) {
    typedef double doubles __attribute__((vector_size(LANES * sizeof(double))));
    enum { PIECE = 64 }; /* of a long sum, whose pieces are gathered in double precision */
    const ax_pooling pool = *pooling;
    const ax_lattice *lattice = &pool.lattice;
    const int64_t n = pool.channels, width = lattice->axes[2].length, area = lattice->axes[1].length * width;
    const int64_t steps[] = {pool.dilation[0] * area, pool.dilation[1] * width, pool.dilation[2]};
    point p = point_at(lattice, first);
    for (int64_t row = first * n; count > 0; count--, row += n, advance(lattice, &p)) {
        const T *image = (const T *)(lattice->data + p.image * lattice->image_pitch);
        ax_span deep = pool.spans[0][p.index[0]], high = pool.spans[1][p.index[1]], wide = pool.spans[2][p.index[2]];
        int64_t corner = deep.start * area + high.start * width + wide.start;
        EACH_VECTOR(n, {
            V result = SPLAT(maximum ? -INFINITY : 0);
            INTEGERS places = (INTEGERS){0} + (INTEGER)corner;
            doubles total = {0};
            int64_t terms = 0;
            for (int64_t a = 0; a < deep.count; a++)
                for (int64_t b = 0; b < high.count; b++)
                    for (int64_t c = 0, at = corner + a * steps[0] + b * steps[1]; c < wide.count;
                         c++, at += steps[2]) {
                        V next = GET(image + at * n);
                        INTEGERS wins = (next > result) | (next != next);
                        if (maximum)
                            result = (V)CHOOSE(wins, next, result);
                        else
                            result += next;
                        if (!maximum && ++terms % PIECE == 0)
                            total += __builtin_convertvector(result, doubles), result = (V){0};
                        places = CHOOSE(wins, (INTEGERS){0} + (INTEGER)at, places);
                    }
            if (terms >= PIECE) result += __builtin_convertvector(total, V);
            PUT((T *)pool.out + row, result);
            if (has_places) PUT((T *)pool.places + row, places);
        });
    }
}

static void FN(max_pool)(const ax_pooling *pooling, int64_t first, int64_t count) {
    pooling->places ? FN(pool)(pooling, first, count, true, true) : FN(pool)(pooling, first, count, true, false);
}

static void FN(sum_pool)(const ax_pooling *pooling, int64_t first, int64_t count) {
    FN(pool)(pooling, first, count, false, false);
}

static bool FN(unpool)(int64_t rows, int64_t n, int64_t pitch, void *out, const void *g, const void *places,
                       int64_t limit) {
    for (int64_t row = 0; row < rows * pitch; row += pitch)
        for (int64_t i = 0; i < n; i++) {
            int64_t place = ((const INTEGER *)places)[row + i];
            if ((uint64_t)place >= (uint64_t)limit) return false;
            ((T *)out)[place * pitch + i] += ((const T *)g)[row + i];
        }
    return true;
}

/* Runs a statement for each point `p` of some patches, whose offset is `at` and whose row of the tile is `row`. */
#define EACH_POINT(...)                                                                                                \
    const ax_lattice lattice = patches->lattice;                                                                       \
    const int64_t n = patches->channels;                                                                               \
    point p = point_at(&lattice, patches->first);                                                                      \
    __auto_type row = tile;                                                                                            \
    for (int64_t left = patches->points; left > 0; left--, row += pitch, advance(&lattice, &p)) {                      \
        const int64_t at = offset_of(&lattice, &p);                                                                    \
        __VA_ARGS__;                                                                                                   \
    }

/* Whole vectors are stored, and the next run overwrites the excess. Without a source, this stores zeros. */
AX_INLINE void FN(copy_runs)(int64_t count, int64_t n, char *to, int64_t pitch, const char *from, int64_t step) {
    if (n > LANES)
        for (int64_t r = 0; r < count; r++)
            EACH_VECTOR(n, *(V *)((T *)(to + r * pitch) + i) = from ? GET(from + r * step) : (V){0});
    else
        for (int64_t r = 0; r < count; r++)
            *(V *)(to + r * pitch) = from ? (V)ax_load_part(from + r * step, n * sizeof(T)) : (V){0};
}

/* Takes the points a line at a time, so that only those at its ends have their taps checked. */
static void FN(unroll)(const ax_patches *patches, char *tile, int64_t pitch) {
    const ax_lattice *lattice = &patches->lattice;
    const __auto_type along = lattice->axes[AX_SPACE - 1];
    const int64_t n = patches->channels, bytes = n * sizeof(T), step = along.step * along.pitch;
    point p = point_at(lattice, patches->first);
    for (int64_t left = patches->points, count; left > 0; left -= count, tile += count * pitch) {
        const int64_t start = p.index[AX_SPACE - 1], at = offset_of(lattice, &p);
        count = ax_min(left, along.count - start);
        const int64_t from = ax_min(ax_max(along.inner_from - start, 0), count);
        const int64_t to = ax_max(ax_min(along.inner_to - start, count), from);
        for (int64_t t = 0, run; t < patches->tap_count; t += run) {
            const ax_tap *tap = patches->taps + t;
            char *column = tile + t * bytes;
            run = ax_min(tap->run, patches->tap_count - t);
            if (!is_inside(lattice, &p, tap, AX_SPACE - 1)) {
                FN(copy_runs)(count, run * n, column, pitch, NULL, 0);
                continue;
            }
            if (to > from)
                FN(copy_runs)(to - from, run * n, column + from * pitch, pitch,
                              lattice->data + (at + tap->offset + from * step), step);
            for (int64_t r = from ? 0 : to; r < count; r = r + 1 == from ? to : r + 1)
                for (int64_t k = 0; k < run; k++) {
                    bool is_in =
                        (uint64_t)((start + r) * along.step + tap[k].shift[AX_SPACE - 1]) < (uint64_t)along.length;
                    FN(copy_runs)(1, n, column + r * pitch + k * bytes, 0,
                                  is_in ? lattice->data + (at + tap[k].offset + r * step) : NULL, 0);
                }
        }
        p.index[AX_SPACE - 1] += count - 1, advance(lattice, &p);
    }
}

static void FN(locate)(const ax_patches *patches, ax_located *located) {
    static const T zeros[AX_LONGEST_TAP];
    const ax_lattice lattice = patches->lattice;
    const ax_tap *taps = patches->taps;
    const int64_t tap_count = patches->tap_count, points = patches->points;
    const char **block = located->places;
    *located = (ax_located){points, tap_count, patches->channels, block};
    point p = point_at(&lattice, patches->first);
    for (int64_t first = 0; first < points; first += AX_BLOCK_POINTS, block += tap_count * AX_BLOCK_POINTS)
        for (int i = 0; i < AX_BLOCK_POINTS; i++, advance(&lattice, &p)) {
            const int64_t at = offset_of(&lattice, &p);
            const bool is_real = first + i < points, inner = is_real && is_inner(&lattice, &p);
            for (int64_t t = 0; inner && t < tap_count; t++)
                block[t * AX_BLOCK_POINTS + i] = lattice.data + (at + taps[t].offset);
            for (int64_t t = 0; !inner && t < tap_count; t++)
                block[t * AX_BLOCK_POINTS + i] = is_real && is_inside(&lattice, &p, taps + t, AX_SPACE)
                                                     ? lattice.data + (at + taps[t].offset)
                                                     : (const char *)zeros;
        }
}

/* As the general product does, this sums each element in order, in a register. */
AX_INLINE void FN(multiply_blocks)(int width, const ax_located *located, const V *panel, char *tile, int64_t pitch,
                                   bool adds) {
    const char *const *places = located->places;
    const int64_t channels = located->channels;
    for (int64_t first = 0; first < located->points; first += AX_BLOCK_POINTS) {
        V sums[AX_BLOCK_POINTS][AX_VECTOR_REGISTERS / 8] = {0};
        const V *weights = panel;
        for (int64_t t = 0; t < located->tap_count; t++, places += AX_BLOCK_POINTS) {
            for (int64_t c = 0; c < channels; c++, weights += width) {
                V row[AX_VECTOR_REGISTERS / 8];
                for (int j = 0; j < width; j++) row[j] = weights[j];
                AX_UNROLL(6)
                for (int i = 0; i < AX_BLOCK_POINTS; i++) {
                    V factor = SPLAT(((const T *)places[i])[c]);
                    AX_UNROLL(4)
                    for (int j = 0; j < width; j++) sums[i][j] = FMA(factor, row[j], sums[i][j]);
                }
            }
        }
        AX_UNROLL(6)
        for (int i = 0; i < AX_BLOCK_POINTS; i++) AX_UNROLL(4)
        for (int j = 0; j < width; j++) {
            V *to = (V *)(tile + (first + i) * pitch) + j;
            if (adds) sums[i][j] += *to;
            *to = sums[i][j];
        }
    }
}

static void FN(multiply_located)(const ax_located *located, const char *panel, int64_t panel_pitch, char *tile,
                                 int64_t pitch, bool adds) {
    enum { WIDEST = AX_VECTOR_REGISTERS / 8 };
    const int64_t width = panel_pitch / sizeof(V);
    const V *weights = (const V *)panel;
    if (width == 1)
        FN(multiply_blocks)(1, located, weights, tile, pitch, adds);
    else if (width == 2 || WIDEST == 2)
        FN(multiply_blocks)(2, located, weights, tile, pitch, adds);
    else if (width == 3)
        FN(multiply_blocks)(WIDEST - 1, located, weights, tile, pitch, adds);
    else
        FN(multiply_blocks)(WIDEST, located, weights, tile, pitch, adds);
}

static void FN(roll)(const ax_patches *patches, const char *tile, int64_t pitch, const void *bias) {
    EACH_POINT(EACH_VECTOR(n, PUT(lattice.data + at, GET(row) + GET(bias))))
}

static void FN(depthwise)(const ax_patches *patches, char *tile, int64_t pitch, const char *weights,
                          int64_t weight_pitch) {
    const ax_tap *taps = patches->taps;
    const int64_t tap_count = patches->tap_count;
    EACH_POINT({
        bool inner = is_inner(&lattice, &p);
        EACH_VECTOR(n, {
            V sum = {0};
            for (int64_t t = 0; t < tap_count; t++)
                if (inner || is_inside(&lattice, &p, taps + t, AX_SPACE))
                    sum = FMA(GET(lattice.data + (at + taps[t].offset)), GET(weights + t * weight_pitch), sum);
            PUT(row, sum);
        });
    })
}

static void FN(depthwise_weights)(const ax_patches *patches, const char *tile, int64_t pitch, char *sums,
                                  int64_t sum_pitch) {
    const ax_tap *taps = patches->taps;
    const int64_t tap_count = patches->tap_count;
    EACH_POINT({
        bool inner = is_inner(&lattice, &p);
        for (int64_t t = 0; t < tap_count; t++) {
            if (!inner && !is_inside(&lattice, &p, taps + t, AX_SPACE)) continue;
            const char *from = lattice.data + (at + taps[t].offset);
            char *sum = sums + t * sum_pitch;
            EACH_VECTOR(n, PUT(sum, FMA(GET(from), GET(row), GET(sum))));
        }
    })
}

#undef EACH_POINT
