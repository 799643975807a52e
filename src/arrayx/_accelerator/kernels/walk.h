/* Strided iteration over OPERANDS arrays, with at most RANK axes. The last axis is the innermost. */

typedef struct {
    I64 rank, lengths[RANK], strides[OPERANDS][RANK];
} walk;

/* Adds the offsets of an element, which is given by its number. */
#define LOCATE(w, number, offsets)                                                                                     \
    do {                                                                                                               \
        U64 rest = number;                                                                                             \
        UNROLL for (int d = RANK - 1; d >= 0; d--) if (d < w.rank) {                                                   \
            U64 outer = d == 0                        ? 0                                                              \
                        : (rest | w.lengths[d]) >> 32 ? rest / w.lengths[d]                                            \
                                                      : (U32)rest / (U32)w.lengths[d];                                 \
            UNROLL for (int k = 0; k < OPERANDS; k++) offsets[k] += (rest - outer * w.lengths[d]) * w.strides[k][d];   \
            rest = outer;                                                                                              \
        }                                                                                                              \
    } while (0)
