/* sweep ROW SET REFERENCE [STEP]: the largest error of a row's float32 loop in an instruction set, and where it is,
 * over every input or every STEPth. The exact values come from the float64 loop of the set REFERENCE. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/element.h"
#include "kernels/kernels.h"

enum { BLOCK = 1024 };

#define NAME(name, ...) #name,
static const char *const names[AX_OP_COUNT] = {AX_EACH_ELEMENTWISE(NAME)};

typedef struct {
    ax_loop loop;
    double worst;
    float at;
} subject;

static double lesser(double a, double b) { return a < b ? a : b; }

/* In units of the last place of the exact value. A wrong NaN or sign is infinitely wrong, and infinity counts as the
 * number after the largest. */
static double error_of(float got, double exact) {
    if (isnan(exact) || isnan(got)) return isnan(exact) && isnan(got) ? 0 : INFINITY;
    if (!signbit(got) != !signbit(exact)) return INFINITY;
    double size = lesser(fabs(exact), 0x1p128), power = ax_from_bits_F64(ax_bits_F64(size) >> 52 << 52);
    return fabs(lesser(fabsf(got), 0x1p128) - size) / (lesser(power > 0x1p-126 ? power : 0x1p-126, 0x1p127) * 0x1p-23);
}

/* A correctly rounded result cannot raise an error that has reached a half, to the digits that are printed. */
static void compare(subject *s, int count, const float *x, const double *exact) {
    float got[BLOCK];
    s->loop(count, got, x, NULL, NULL);
    for (int i = 0; i < count; i++) {
        if (s->worst > 0.4999 && ax_bits_F32(got[i]) == ax_bits_F32(exact[i])) continue;
        double error = error_of(got[i], exact[i]);
        if (error > s->worst) s->worst = error, s->at = x[i];
    }
}

/* Each row is finite on one interval of each sign, which starts at 0 or reaches to infinity. So a block whose ends
 * are both NaN, or the same infinity, is so throughout. */
static void evaluate(ax_loop reference, int count, const float *x, double *exact) {
    double ends[] = {x[0], x[count - 1]};
    reference(2, ends, ends, NULL, NULL);
    bool is_flat = isfinite(x[count - 1]) && (isnan(ends[0]) ? isnan(ends[1]) : ends[0] == ends[1] && isinf(ends[0]));
    for (int i = 0; i < count; i++) exact[i] = is_flat ? ends[0] : x[i];
    if (!is_flat) reference(count, exact, exact, NULL, NULL);
}

int main(int argc, char **argv) {
    ax_op op = 0;
    while (argc > 1 && op < AX_OP_COUNT && strcmp(names[op], argv[1]) != 0) op++;
    uint32_t step = argc > 4 ? strtoul(argv[4], NULL, 10) : 1;
    if (argc < 4 || op == AX_OP_COUNT || !step || !ax_select_isa(argv[3]))
        return puts("usage: sweep ROW SET REFERENCE [STEP]"), 2;
    ax_loop reference = ax_kernels.elementwise[op][AX_F64];
    if (!ax_select_isa(argv[2])) return puts("this CPU lacks that instruction set"), 2;
    subject s = {.loop = ax_kernels.elementwise[op][AX_F32]};
    /* These are slow for large angles, so their reference is taken for one sign alone. */
    int parity = op == AX_OP_cos ? 1 : op == AX_OP_sin || op == AX_OP_tan ? -1 : 0;
    for (uint64_t bits = 0; bits <= INT32_MAX;) {
        float x[BLOCK];
        double exact[BLOCK];
        int count = 0;
        for (; count < BLOCK && bits <= INT32_MAX; bits += step) x[count++] = ax_from_bits_F32(bits);
        evaluate(reference, count, x, exact);
        compare(&s, count, x, exact);
        for (int i = 0; i < count; i++) x[i] = -x[i], exact[i] *= parity;
        if (!parity) evaluate(reference, count, x, exact);
        compare(&s, count, x, exact);
    }
    printf("%.3f %.9g\n", s.worst, s.at);
    return 0;
}
