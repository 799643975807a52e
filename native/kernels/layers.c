/* The loops of neural network layers. */
#include <math.h>

#include "kernels/scaled_norm.h"
#include "kernels/vector.h"
#include "runtime/integers.h"

#define T FN(ax)
#define V FN(ax_vector)
#define INTEGER PICK(ax_I32, ax_I64)
#define INTEGERS PICK(ax_vector_I32, ax_vector_I64)
#define LANES AX_LANES(T)
#define FMA(a, b, c) FN(ax_multiply_add)(a, b, c)
#define SPLAT(x) AX_SPLAT(V, (T)(x))
#define CHOOSE(mask, a, b) (((mask) & (INTEGERS)(a)) | (~(mask) & (INTEGERS)(b)))
#define APPLY(op, n, out, x) ax_kernels.elementwise[AX_OP_##op][FN(AX)](n, out, x, NULL, NULL)

/* Runs a statement for each vector of a row, of which the last may be partial. Within it GET and PUT move that vector
 * of any row, and INSIDE marks the lanes that are in the row. */
#define EACH_VECTOR_IN(from, to, ...)                                                                                  \
    do {                                                                                                               \
        int64_t i = from, end = to;                                                                                    \
        for (const int64_t lanes = LANES; i + LANES <= end; i += LANES) {                                              \
            __VA_ARGS__;                                                                                               \
        }                                                                                                              \
        if (i < end) {                                                                                                 \
            const int64_t lanes = end - i;                                                                             \
            __VA_ARGS__;                                                                                               \
        }                                                                                                              \
    } while (0)
#define EACH_VECTOR(n, ...) EACH_VECTOR_IN(0, n, __VA_ARGS__)
#define GET(row)                                                                                                       \
    (lanes == LANES ? *(const V *)((const T *)(row) + i) : (V)ax_load_part((const T *)(row) + i, lanes * sizeof(T)))
#define PUT(row, value) put((T *)(row) + i, lanes * sizeof(T), (ax_vector_bytes)(value))
#define INSIDE (PICK(ax_lane_numbers_I32, ax_lane_numbers_I64)() < (INTEGER)lanes)

AX_INLINE void put(void *to, int64_t bytes, ax_vector_bytes value) {
    if (bytes == AX_VECTOR_BYTES)
        *(ax_vector_bytes *)to = value;
    else
        ax_store_part(to, bytes, value);
}

/* The sum of an expression over a row. Short pieces are gathered in double precision, so that long rows lose little. */
#define SUM_OVER(n, term)                                                                                              \
    ({                                                                                                                 \
        double total = 0;                                                                                              \
        for (int64_t piece = 0; piece < (n); piece += 32 * LANES) {                                                    \
            V part = {0};                                                                                              \
            EACH_VECTOR_IN(piece, ax_min(n, piece + 32 * LANES), part += (V)((INTEGERS)(term) & INSIDE));              \
            total += FN(ax_sum_lanes)(part);                                                                           \
        }                                                                                                              \
        total;                                                                                                         \
    })

/* A point of a lattice. */
typedef struct {
    int64_t image, index[AX_SPACE];
} point;

AX_INLINE point point_at(const ax_lattice *lattice, int64_t number) {
    point p;
    for (int d = AX_SPACE - 1; d >= 0; number /= lattice->axes[d--].count) p.index[d] = number % lattice->axes[d].count;
    p.image = number;
    return p;
}

AX_INLINE void advance(const ax_lattice *lattice, point *p) {
    AX_UNROLL(3)
    for (int d = AX_SPACE - 1; d >= 0; p->index[d--] = 0)
        if (++p->index[d] < lattice->axes[d].count) return;
    p->image++;
}

/* An offset, as the point itself may lie beyond the image. */
AX_INLINE int64_t offset_of(const ax_lattice *lattice, const point *p) {
    int64_t offset = p->image * lattice->image_pitch;
    for (int d = 0; d < AX_SPACE; d++) offset += p->index[d] * (lattice->axes[d].step * lattice->axes[d].pitch);
    return offset;
}

AX_INLINE bool is_inner(const ax_lattice *lattice, const point *p) {
    bool inner = true;
    for (int d = 0; d < AX_SPACE; d++)
        inner &= (p->index[d] >= lattice->axes[d].inner_from) & (p->index[d] < lattice->axes[d].inner_to);
    return inner;
}

/* Whether a tap is inside the image along so many of the leading axes. */
AX_INLINE bool is_inside(const ax_lattice *lattice, const point *p, const ax_tap *tap, int axes) {
    bool inside = true;
    for (int d = 0; d < axes; d++)
        inside &= (uint64_t)(p->index[d] * lattice->axes[d].step + tap->shift[d]) < (uint64_t)lattice->axes[d].length;
    return inside;
}

#define SUFFIX F32
#define PICK(single, double_) single
#include "kernels/layer_cells.inc"
#include "kernels/layer_images.inc"
#include "kernels/layer_lines.inc"
#undef PICK
#undef SUFFIX

#define SUFFIX F64
#define PICK(single, double_) double_
#include "kernels/layer_cells.inc"
#include "kernels/layer_images.inc"
#include "kernels/layer_lines.inc"

void AX_FOR_ISA(ax_install_layers)(ax_kernel_table *table) {
#define INSTALL(name) table->layers[AX_F32].name = name##_F32, table->layers[AX_F64].name = name##_F64
    INSTALL(softmax), INSTALL(softmax_backward), INSTALL(mask_scores);
    INSTALL(normalize), INSTALL(normalize_backward), INSTALL(adam);
    INSTALL(sum_channels), INSTALL(scale_channels), INSTALL(max_pool), INSTALL(sum_pool), INSTALL(unpool);
    INSTALL(unroll), INSTALL(locate), INSTALL(multiply_located);
    INSTALL(roll), INSTALL(depthwise), INSTALL(depthwise_weights);
    INSTALL(tanh_rnn), INSTALL(tanh_rnn_backward), INSTALL(relu_rnn), INSTALL(relu_rnn_backward);
    INSTALL(lstm), INSTALL(lstm_backward), INSTALL(gru), INSTALL(gru_backward);
}
