/* The reductions of one tile. Sums and products of floats accumulate in double precision. */
#include "kernels/scalar.h"
#include "kernels/vector.h"
#include "runtime/integers.h"

/* A fold is a term for each element, and a way to combine two of them. */
#define PLAIN(x, operand) (x)
#define TRUTH(x, operand) ((uint8_t)((x) != 0))
#define DEVIATION(x, operand) (((x) - (operand)) * ((x) - (operand)))
#define SCALED_SQUARE(x, operand) (((x) * (operand)) * ((x) * (operand)))
#define ADD(a, b) ((a) + (b))
#define MULTIPLY(a, b) ((a) * (b))

/* Partial results run in independent lanes: this many bytes of them, then a quarter as many for what is left. */
enum { LANE_BYTES = 256 };

#define DEFINE_FOLD(name, From, To, term, combine)                                                                     \
    AX_INLINE ax_##To name##_lanes_##From(int lanes, int64_t n, const ax_##From *x,                                    \
                                          __attribute__((unused)) double operand) {                                    \
        ax_##To partial[LANE_BYTES / sizeof(ax_##To)];                                                                 \
        AX_UNROLL(4)                                                                                                   \
        for (int j = 0; j < lanes; j++) partial[j] = term(x[j], operand);                                              \
        for (int64_t i = lanes; i < n; i += lanes) AX_UNROLL(4)                                                        \
        for (int j = 0; j < lanes; j++) {                                                                              \
            ax_##To next = term(x[i + j], operand);                                                                    \
            partial[j] = combine(partial[j], next);                                                                    \
        }                                                                                                              \
        AX_UNROLL(8)                                                                                                   \
        for (int level = __builtin_ctz(lanes) - 1; level >= 0; level--) AX_UNROLL(2)                                   \
        for (int j = 0; j < 1 << level; j++) partial[j] = combine(partial[j], partial[j + (1 << level)]);              \
        return partial[0];                                                                                             \
    }                                                                                                                  \
    static ax_##To name##_line_##From(int64_t n, const ax_##From *x, double operand) {                                 \
        enum { MANY = LANE_BYTES / sizeof(ax_##To), FEW = MANY / 4 };                                                  \
        int64_t done = n >= MANY ? n / MANY * MANY : n >= FEW ? n / FEW * FEW : 1;                                     \
        ax_##To total = n >= MANY  ? name##_lanes_##From(MANY, done, x, operand)                                       \
                        : n >= FEW ? name##_lanes_##From(FEW, done, x, operand)                                        \
                                   : (ax_##To)term(x[0], operand);                                                     \
        if (n - done >= FEW) {                                                                                         \
            ax_##To rest = name##_line_##From(n - done, x + done, operand);                                            \
            return combine(total, rest);                                                                               \
        }                                                                                                              \
        for (; done < n; done++) {                                                                                     \
            ax_##To next = term(x[done], operand);                                                                     \
            total = combine(total, next);                                                                              \
        }                                                                                                              \
        return total;                                                                                                  \
    }                                                                                                                  \
    static void name##_along_##From(const ax_fold_tile *t) {                                                           \
        for (int64_t line = 0; line < t->lines; line++)                                                                \
            ((ax_##To *)t->out)[line] = name##_line_##From(t->length, (const ax_##From *)(t->in + line * t->pitch),    \
                                                           t->operand ? t->operand[line] : 0);                         \
    }                                                                                                                  \
    static void name##_across_##From(const ax_fold_tile *t) {                                                          \
        ax_##To *restrict total = t->out;                                                                              \
        const double *operand __attribute__((unused)) = t->operand;                                                    \
        int64_t lines = t->lines, i = 1;                                                                               \
        const ax_##From *x = (const ax_##From *)t->in, *y;                                                             \
        for (int64_t j = 0; j < lines; j++) total[j] = term(x[j], operand[j]);                                         \
        for (; i + 2 <= t->length; i += 2) {                                                                           \
            x = (const ax_##From *)(t->in + i * t->pitch), y = (const ax_##From *)(t->in + (i + 1) * t->pitch);        \
            AX_INDEPENDENT                                                                                             \
            for (int64_t j = 0; j < lines; j++) {                                                                      \
                ax_##To first = term(x[j], operand[j]), second = term(y[j], operand[j]);                               \
                first = combine(total[j], first);                                                                      \
                total[j] = combine(first, second);                                                                     \
            }                                                                                                          \
        }                                                                                                              \
        if (i == t->length) return;                                                                                    \
        x = (const ax_##From *)(t->in + i * t->pitch);                                                                 \
        AX_INDEPENDENT                                                                                                 \
        for (int64_t j = 0; j < lines; j++) {                                                                          \
            ax_##To last = term(x[j], operand[j]);                                                                     \
            total[j] = combine(total[j], last);                                                                        \
        }                                                                                                              \
    }

#define ABOVE(a, b) ax_less(b, a)

/* A line is searched for its extreme value once that is known; it is still in the cache. */
#define DEFINE_LOCATE(name, extreme, T, Index, term, beats)                                                            \
    static void name##_along_##T(const ax_fold_tile *t) {                                                              \
        extreme##_along_##T(t);                                                                                        \
        Index length = t->length;                                                                                      \
        for (int64_t line = 0; line < t->lines; line++) {                                                              \
            const ax_##T *x = (const ax_##T *)(t->in + line * t->pitch), best = ((ax_##T *)t->out)[line];              \
            Index first = length - 1;                                                                                  \
            for (Index i = 0; i < length; i++) {                                                                       \
                Index found = (term(x[i], 0) == best) | ax_is_nan(x[i]) ? i : length;                                  \
                first = found < first ? found : first;                                                                 \
            }                                                                                                          \
            t->index[line] = first;                                                                                    \
        }                                                                                                              \
    }                                                                                                                  \
    static void name##_across_##T(const ax_fold_tile *t) {                                                             \
        ax_##T *restrict best = t->out;                                                                                \
        int64_t *restrict index = t->index, lines = t->lines;                                                          \
        for (int64_t j = 0; j < lines; j++) best[j] = term(((const ax_##T *)t->in)[j], 0), index[j] = 0;               \
        for (int64_t i = 1; i < t->length; i++) {                                                                      \
            const ax_##T *x = (const ax_##T *)(t->in + i * t->pitch);                                                  \
            AX_INDEPENDENT                                                                                             \
            for (int64_t j = 0; j < lines; j++) {                                                                      \
                ax_##T next = term(x[j], 0), held = best[j];                                                           \
                int64_t place = index[j];                                                                              \
                bool wins = beats(next, held) | (ax_is_nan(next) & !ax_is_nan(held));                                  \
                best[j] = wins ? next : held;                                                                          \
                index[j] = wins ? i : place;                                                                           \
            }                                                                                                          \
        }                                                                                                              \
    }

// clang-format off
#define EACH_ARITHMETIC_FOLD(X) \
    X(SUM, BOOL, I64, TRUTH, ADD) X(SUM, I32, I64, PLAIN, ADD) X(SUM, I64, I64, PLAIN, ADD) \
    X(SUM, F32, F64, PLAIN, ADD) X(SUM, F64, F64, PLAIN, ADD) \
    X(SUM, C64, C128, PLAIN, ADD) X(SUM, C128, C128, PLAIN, ADD) \
    X(PROD, I64, I64, PLAIN, MULTIPLY) X(PROD, F64, F64, PLAIN, MULTIPLY) \
    X(PROD, C128, C128, PLAIN, ax_complex_multiply) \
    X(DEVIATIONS, F32, F64, DEVIATION, ADD) X(DEVIATIONS, F64, F64, DEVIATION, ADD) \
    X(SCALED_SQUARES, F32, F64, SCALED_SQUARE, ADD) X(SCALED_SQUARES, F64, F64, SCALED_SQUARE, ADD)

#define EACH_ORDERED_DTYPE(X) \
    X(BOOL, int16_t, TRUTH) X(I8, int16_t, PLAIN) X(I16, int16_t, PLAIN) X(I32, int32_t, PLAIN) \
    X(I64, int64_t, PLAIN) X(U8, int16_t, PLAIN) X(U16, int16_t, PLAIN) X(U32, int32_t, PLAIN) \
    X(U64, int64_t, PLAIN) X(F32, int32_t, PLAIN) X(F64, int64_t, PLAIN) X(C128, int64_t, PLAIN)

#define DEFINE_EXTREMES(T, Index, term) \
    DEFINE_FOLD(MAX, T, T, term, ax_maximum) DEFINE_LOCATE(ARGMAX, MAX, T, Index, term, ABOVE) \
    DEFINE_FOLD(MIN, T, T, term, ax_minimum) DEFINE_LOCATE(ARGMIN, MIN, T, Index, term, ax_less)

EACH_ARITHMETIC_FOLD(DEFINE_FOLD)
EACH_ORDERED_DTYPE(DEFINE_EXTREMES)

// clang-format on

#if AX_HAS_FMA
enum { AHEAD_BYTES = 2048 };

#define SUFFIX F32
#define PICK(single, double_) single
#include "kernels/lanes.inc"
#include "kernels/fold_lines.inc"

#define SUFFIX F64
#define PICK(single, double_) double_
#include "kernels/lanes.inc"
#include "kernels/fold_lines.inc"
#endif

static void count_along(const ax_fold_tile *t) {
    for (int64_t line = 0, length = t->length; line < t->lines; line++) {
        const uint8_t *x = (const uint8_t *)t->in + line * t->pitch;
        int64_t count = 0, i = 0;
        for (; i + 64 <= length; i += 64) count += __builtin_popcountll(ax_nonzero_bytes(x + i));
        for (; i < length; i++) count += x[i] != 0;
        ((int64_t *)t->out)[line] = count;
    }
}

// clang-format off
#define INSTALL(name, From, To, ...) \
    table->fold[AX_FOLD_##name][AX_##From] = (ax_fold_kernel){name##_along_##From, name##_across_##From, AX_##To};
#define INSTALL_EXTREMES(T, ...) \
    INSTALL(MAX, T, T, ) INSTALL(MIN, T, T, ) INSTALL(ARGMAX, T, T, ) INSTALL(ARGMIN, T, T, )

void AX_FOR_ISA(ax_install_folds)(ax_kernel_table *table) {
    EACH_ARITHMETIC_FOLD(INSTALL)
    EACH_ORDERED_DTYPE(INSTALL_EXTREMES)
    table->fold[AX_FOLD_SUM][AX_BOOL].along = count_along;
#if AX_HAS_FMA
    install_quick_folds_F32(table);
    install_quick_folds_F64(table);
#endif
}
// clang-format on
