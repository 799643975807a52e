/* Products of cells, by the CPU's dot-product instructions where it has them.
 *
 * Those are written in assembly, so that the rest of a file is built without them and the choice waits for the CPU. */
#include "kernels/widening.h"
#include "runtime/extensions.h"

#define V ax_vector_F32
#define INTEGERS ax_vector_I32
#define WIDEST (AX_VECTOR_REGISTERS / 8)

typedef enum { BY_FMA, BY_PAIRS, BY_PAIR_DOTS, BY_BYTE_DOTS, BY_BRAIN_DOTS } instruction;

#if defined(__AVX512F__)
#define DOT(name) __asm__ volatile(name " %2, %1, %0" : "+v"(sum) : "v"(panel), "v"(cell))
#elif defined(__AVX2__)
#define DOT(name) __asm__ volatile("%{vex%} " name " %2, %1, %0" : "+x"(sum) : "x"(panel), "x"(cell))
#endif

AX_INLINE V step(instruction by, V sum, V panel, V cell) {
#if defined(__AVX512F__)
    if (by == BY_FMA) DOT("vfmadd231ps"); /* for which the compiler would shuffle its registers */
#else
    if (by == BY_FMA) sum = ax_multiply_add_F32(cell, panel, sum);
#endif
    if (by == BY_PAIRS) sum = (V)ax_add_pair_products((INTEGERS)sum, (ax_vector_I16)panel, (ax_vector_I16)cell);
#if defined(__AVX2__)
    if (by == BY_PAIR_DOTS) DOT("vpdpwssd");
    if (by == BY_BYTE_DOTS) DOT("vpdpbusd");
#elif defined(__aarch64__)
    if (by == BY_BYTE_DOTS)
        __asm__(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(panel), "w"(cell));
#endif
#if defined(__AVX512F__)
    if (by == BY_BRAIN_DOTS) DOT("vdpbf16ps");
    if (by == BY_PAIRS) __asm__ volatile("" : "+v"(sum));
#elif defined(__AVX2__)
    __asm__ volatile("" : "+x"(sum)); /* or the compiler reorders the terms, and runs out of registers */
#endif
    return sum;
}

/* Three rows share a pointer, as an address can add once or twice the pitch. */
AX_INLINE void block(instruction by, ax_cell_kind kind, int rows, int width, const ax_cell_product *p, int64_t row,
                     uintptr_t *upcoming) {
    V sums[AX_CELL_ROWS][WIDEST] = {0};
    const int64_t pitch = p->pitch, upcoming_step = p->upcoming_step * rows / AX_CELL_ROWS;
    const char *a[AX_CELL_ROWS / 3];
    for (int i = 0; 3 * i < rows; i++) a[i] = p->a + (row + 3 * i) * pitch;
    uintptr_t next = *upcoming;
    for (const V *panel = (const V *)p->panel, *end = panel + p->steps * width; panel < end; panel += width) {
        V lanes[WIDEST];
        for (int j = 0; j < width; j++) lanes[j] = panel[j];
        __builtin_prefetch((const char *)(next += upcoming_step), 0, 2);
        AX_UNROLL(12)
        for (int i = 0; i < rows; i++) {
            int32_t bits;
            memcpy(&bits, a[i / 3] + i % 3 * pitch, sizeof bits);
            const V cell = (V)AX_SPLAT(INTEGERS, bits);
            AX_UNROLL(4)
            for (int j = 0; j < width; j++) sums[i][j] = step(by, sums[i][j], lanes[j], cell);
        }
        AX_UNROLL(4)
        for (int i = 0; 3 * i < rows; i++) {
            a[i] += sizeof(float);
            __asm__("" : "+r"(a[i]));
        }
    }
    *upcoming = next;
    char *out = p->sums + row * p->sum_pitch;
    const int64_t sum_pitch = p->sum_pitch;
    const bool adds = p->adds;
    const float *row_scales = p->row_scales;
    const V *lane_scales = (const V *)p->lane_scales;
    AX_UNROLL(12)
    for (int i = 0; i < rows; i++) AX_UNROLL(4)
    for (int j = 0; j < width; j++) {
        V *to = (V *)(out + i * sum_pitch) + j, sum = sums[i][j];
        if (kind == AX_SCALED_CELLS) sum = ax_as_floats((INTEGERS)sum) * row_scales[row + i] * lane_scales[j];
        const bool is_exact = kind == AX_SHORT_CELLS || kind == AX_BYTE_CELLS;
        if (adds && is_exact) sum = (V)((INTEGERS)sum + (INTEGERS)*to);
        if (adds && !is_exact) sum += *to;
        *to = sum;
    }
}

AX_INLINE void blocks(instruction by, ax_cell_kind kind, int width, const ax_cell_product *p) {
    const int tallest = 2 * width <= WIDEST ? AX_CELL_ROWS : AX_CELL_ROWS / 2;
    uintptr_t upcoming = (uintptr_t)p->upcoming;
    int64_t row = 0;
    for (; p->rows - row >= tallest; row += tallest) block(by, kind, tallest, width, p, row, &upcoming);
    for (; p->rows - row >= 4; row += 4) block(by, kind, 4, width, p, row, &upcoming);
    for (; row < p->rows; row++) block(by, kind, 1, width, p, row, &upcoming);
}

#define DEFINE(name, by, kind)                                                                                         \
    __attribute__((unused)) static void name(const ax_cell_product *p) {                                               \
        if (p->width == 1)                                                                                             \
            blocks(by, kind, 1, p);                                                                                    \
        else if (p->width == 2 || WIDEST == 2)                                                                         \
            blocks(by, kind, 2, p);                                                                                    \
        else if (p->width == 3)                                                                                        \
            blocks(by, kind, WIDEST - 1, p);                                                                           \
        else                                                                                                           \
            blocks(by, kind, WIDEST, p);                                                                               \
    }

DEFINE(floats, BY_FMA, AX_FLOAT_CELLS)
DEFINE(brains, BY_BRAIN_DOTS, AX_BRAIN_CELLS)
DEFINE(shorts, BY_PAIRS, AX_SHORT_CELLS)
DEFINE(scaled, BY_PAIRS, AX_SCALED_CELLS)
DEFINE(scaled_by_dots, BY_PAIR_DOTS, AX_SCALED_CELLS)
DEFINE(bytes, BY_BYTE_DOTS, AX_BYTE_CELLS)

void AX_FOR_ISA(ax_install_cells)(ax_kernel_table *table) {
    ax_weight_kernels *k = &table->weights;
    memset(k->multiply, 0, sizeof k->multiply);
    k->multiply[AX_FLOAT_CELLS] = floats, k->multiply[AX_SHORT_CELLS] = shorts;
#if defined(__x86_64__)
    k->multiply[AX_SCALED_CELLS] = scaled;
#endif
#if defined(__AVX2__)
    if (ax_has_extension(AX_VECTOR_BYTES == 64 ? AX_AVX512_VNNI : AX_AVX_VNNI))
        k->multiply[AX_SCALED_CELLS] = scaled_by_dots, k->multiply[AX_BYTE_CELLS] = bytes;
#elif defined(__aarch64__)
    k->byte_shift = 128;
    if (ax_has_extension(AX_NEON_DOTS)) k->multiply[AX_BYTE_CELLS] = bytes;
#endif
#if defined(__AVX512F__)
    if (ax_has_extension(AX_QUICK_BF16)) k->multiply[AX_BRAIN_CELLS] = brains;
#endif
}
