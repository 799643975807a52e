/* A template: the copies for elements of SIZE bytes, stored as the dtype SUFFIX. */

#define T FN(unaligned)
#define LANES (AX_VECTOR_BYTES / SIZE)

typedef FN(ax) T __attribute__((aligned(1), may_alias));

AX_INLINE void FN(copy_rows)(int64_t rows, int64_t cols, ax_plane to, int64_t to_col, ax_plane from, int64_t from_col) {
    for (; rows > 0; rows--, to.data += to.row, from.data += from.row) {
        AX_INDEPENDENT
        for (int64_t c = 0; c < cols; c++) *(T *)(to.data + c * to_col) = *(const T *)(from.data + c * from_col);
    }
}

/* Each constant stride below gives the compiler a loop that it can vectorise. */
static void FN(copy_by_rows)(int64_t rows, int64_t cols, ax_plane to, ax_plane from) {
    enum { LONG_RUN_BYTES = 512 };
    if (to.col != SIZE) {
        FN(copy_rows)(rows, cols, to, to.col, from, from.col);
    } else if (from.col == SIZE && cols * SIZE >= LONG_RUN_BYTES) {
        for (int64_t r = 0; r < rows; r++) copy_run(to.data + r * to.row, from.data + r * from.row, cols * SIZE);
    } else if (from.col == SIZE && SIZE >= 4) {
        for (int64_t r = 0; r < rows; r++) copy_words(to.data + r * to.row, from.data + r * from.row, cols * SIZE);
    } else if (from.col == 0) {
        for (int64_t r = 0; r < rows; r++) {
            T value = *(const T *)(from.data + r * from.row), *row = (T *)(to.data + r * to.row);
            for (int64_t c = 0; c < cols; c++) row[c] = value;
        }
    } else {
        switch (from.col) {
        case SIZE: FN(copy_rows)(rows, cols, to, SIZE, from, SIZE); break;
        case -SIZE: FN(copy_rows)(rows, cols, to, SIZE, from, -SIZE); break;
        case 2 * SIZE: FN(copy_rows)(rows, cols, to, SIZE, from, 2 * SIZE); break;
        case 3 * SIZE: FN(copy_rows)(rows, cols, to, SIZE, from, 3 * SIZE); break;
        case 4 * SIZE: FN(copy_rows)(rows, cols, to, SIZE, from, 4 * SIZE); break;
        default: FN(copy_rows)(rows, cols, to, SIZE, from, from.col);
        }
    }
}

#if defined(__AVX2__) && !defined(__AVX512F__) && (SIZE == 4 || SIZE == 8)
#define SIDE LANES

/* Shuffles between the halves of a vector are slow here, so the loads put each half in its place. */
AX_INLINE void FN(transpose_square)(char *to, int64_t to_pitch, const char *from, int64_t from_pitch) {
    enum { HALF = SIDE / 2 };
    AX_UNROLL(2)
    for (int half = 0; half < 2; half++, from += 16, to += HALF * to_pitch) {
        __m256i strips[HALF], zipped[HALF];
        AX_UNROLL(4)
        for (int i = 0; i < HALF; i++)
            strips[i] = _mm256_loadu2_m128i((const void *)(from + (HALF + i) * from_pitch),
                                            (const void *)(from + i * from_pitch));
        AX_UNROLL(2)
        for (int round = 0; round < __builtin_ctz(HALF); round++) {
            AX_UNROLL(2)
            for (int i = 0; i < HALF / 2; i++) {
                __m256i x = strips[i], y = strips[i + HALF / 2];
                zipped[2 * i] = SIZE == 4 ? _mm256_unpacklo_epi32(x, y) : _mm256_unpacklo_epi64(x, y);
                zipped[2 * i + 1] = SIZE == 4 ? _mm256_unpackhi_epi32(x, y) : _mm256_unpackhi_epi64(x, y);
            }
            AX_UNROLL(4)
            for (int i = 0; i < HALF; i++) strips[i] = zipped[i];
        }
        AX_UNROLL(4)
        for (int i = 0; i < HALF; i++) _mm256_storeu_si256((void *)(to + i * to_pitch), strips[i]);
    }
}
#elif SIZE < 16 && !defined(__clang__)
/* The side of the square that is transposed in registers. */
#define SIDE (LANES < 16 ? LANES : 16)

typedef FN(ax) FN(strip) __attribute__((vector_size(SIDE * SIZE), aligned(1), may_alias));

/* Zipping the first half of the strips with the second, log2(SIDE) times over, transposes them. */
AX_INLINE void FN(transpose_square)(char *to, int64_t to_pitch, const char *from, int64_t from_pitch) {
    FN(strip) strips[SIDE], zipped[SIDE], low = {0};
    AX_UNROLL(16)
    for (int i = 0; i < SIDE; i++) {
        low[i] = i / 2 + i % 2 * SIDE;
        strips[i] = *(const FN(strip) *)(from + i * from_pitch);
        /* So many short runs at once defeat the hardware's prefetching. */
        if (SIDE * SIZE == 64)
            __builtin_prefetch(from + i * from_pitch + 128), __builtin_prefetch(to + i * to_pitch + 128);
    }
    AX_UNROLL(4)
    for (int round = 0; round < __builtin_ctz(SIDE); round++) {
        AX_UNROLL(8)
        for (int i = 0; i < SIDE / 2; i++) {
            zipped[2 * i] = __builtin_shuffle(strips[i], strips[i + SIDE / 2], low);
            zipped[2 * i + 1] = __builtin_shuffle(strips[i], strips[i + SIDE / 2], low + SIDE / 2);
        }
        AX_UNROLL(16)
        for (int i = 0; i < SIDE; i++) strips[i] = zipped[i];
    }
    AX_UNROLL(16)
    for (int i = 0; i < SIDE; i++) *(FN(strip) *)(to + i * to_pitch) = strips[i];
}
#else
#define SIDE 4

AX_INLINE void FN(transpose_square)(char *to, int64_t to_pitch, const char *from, int64_t from_pitch) {
    FN(copy_rows)(SIDE, SIDE, (ax_plane){to, to_pitch, SIZE}, SIZE, (ax_plane){(char *)from, SIZE, 0}, from_pitch);
}
#endif

/* Where a side does not divide the plane, the last square overlaps the one before it. */
static void FN(transpose)(int64_t rows, int64_t cols, ax_plane to, ax_plane from) {
    for (int64_t next_row = 0; next_row < rows; next_row += SIDE)
        for (int64_t next_col = 0; next_col < cols; next_col += SIDE) {
            int64_t r = next_row + SIDE > rows ? rows - SIDE : next_row;
            int64_t c = next_col + SIDE > cols ? cols - SIDE : next_col;
            FN(transpose_square)(ax_plane_from(to, r, c).data, to.row, ax_plane_from(from, r, c).data, from.col);
        }
}

#if SIZE < 16
/* Fills each of several short rows, which follow one another, with its own element. A vector may run over into the next
 * rows, which are written later. */
static void FN(spread)(int64_t rows, int64_t cols, ax_plane to, ax_plane from) {
    typedef FN(ax) vector AX_VECTOR;
    int64_t safe = ax_max(0, rows - ax_ceil_div(LANES, cols));
    for (int64_t r = 0; r < safe; r++) {
        vector value = *(const T *)(from.data + r * from.row) + (vector){0}, *row = (vector *)(to.data + r * to.row);
        row[0] = value;
        for (int64_t c = 1; c * LANES < cols; c++) row[c] = value;
    }
    FN(copy_rows)(rows - safe, cols, ax_plane_from(to, safe, 0), SIZE, ax_plane_from(from, safe, 0), 0);
}
#endif

static void FN(copy)(int64_t rows, int64_t cols, ax_plane to, ax_plane from) {
    bool dense_columns = to.col != SIZE && to.row == SIZE, is_run = to.col == SIZE && to.row == cols * SIZE;
    if (dense_columns && rows > 1) {
        FN(copy)(cols, rows, ax_transposed(to), ax_transposed(from));
    } else if (to.col == SIZE && from.row == SIZE && from.col != SIZE && from.col && rows >= SIDE && cols >= SIDE) {
        FN(transpose)(rows, cols, to, from);
    } else if (is_run && from.row == 0 && rows > 8 && cols < 64) {
        FN(copy_by_rows)(1, cols, to, from);
        for (int64_t done = 1; done < rows; done *= 2)
            memcpy(to.data + done * to.row, to.data, ax_min(done, rows - done) * to.row);
#if SIZE < 16
    } else if (is_run && from.col == 0 && rows > 2 && cols > 1 && cols <= 16 * LANES) {
        FN(spread)(rows, cols, to, from);
#endif
    } else if (cols < (to.col == SIZE && from.col == SIZE && SIZE >= 4 ? 3 : 8) && rows > 2 * cols) {
        FN(copy_by_rows)(cols, rows, ax_transposed(to), ax_transposed(from));
    } else {
        FN(copy_by_rows)(rows, cols, to, from);
    }
}

/* No branch depends on a single element of the mask. */
static void FN(compress)(int64_t n, int64_t selected, void *out, const void *in, const uint8_t *mask) {
    T *to = out, *end = to + selected;
    const T *from = in;
    int64_t i = 0;
#if defined(__AVX512F__) && SIZE == 4
    for (; i + LANES <= n && end - to >= LANES; i += LANES) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)(mask + i));
        __mmask16 chosen = _mm_test_epi8_mask(bytes, bytes);
        _mm512_storeu_si512(to, _mm512_maskz_compress_epi32(chosen, _mm512_loadu_si512(from + i)));
        to += __builtin_popcount(chosen);
    }
#elif defined(__AVX512F__) && SIZE == 8
    for (; i + LANES <= n && end - to >= LANES; i += LANES) {
        __m128i bytes = _mm_loadl_epi64((const __m128i *)(mask + i));
        __mmask8 chosen = _mm_test_epi8_mask(bytes, bytes);
        _mm512_storeu_si512(to, _mm512_maskz_compress_epi64(chosen, _mm512_loadu_si512(from + i)));
        to += __builtin_popcount(chosen);
    }
#else
    for (; i + 64 <= n && end - to >= 64; i += 64)
        for (uint64_t bits = ax_nonzero_bytes(mask + i); bits; bits &= bits - 1)
            *to++ = from[i + __builtin_ctzll(bits)];
#endif
    for (; i < n && to < end; i++) {
        *to = from[i];
        to += mask[i] != 0;
    }
}

#undef SIDE
#undef LANES
#undef T
#undef SIZE
#undef SUFFIX
