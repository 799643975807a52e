/* Checks the kernels of each instruction set against plain scalar C, and the runtime under several threads. It needs
 * neither Python nor LAPACK, so it runs under an emulator and under ThreadSanitizer. */
#include "check.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static atomic_long checks, failures;

bool expect(bool holds, const char *function, int line, const char *format, ...) {
    enum { MOST_REPORTED = 30 };
    atomic_fetch_add_explicit(&checks, 1, memory_order_relaxed);
    if (holds || failures++ >= MOST_REPORTED) return holds;
    va_list arguments;
    va_start(arguments, format);
    printf("%s, line %d, %s on %d threads: ", function, line, ax_isa_name(), ax_thread_count());
    vprintf(format, arguments), puts("");
    va_end(arguments);
    return false;
}

ax_array *made(ax_array *x) {
    if (!x) puts(ax_last_error()->message), exit(1);
    return x;
}

ax_array *draw(ax_dtype dtype, int64_t rows, int64_t cols, double low, double high) {
    static _Thread_local int64_t draws;
    bool is_complex = ax_is_complex(dtype);
    AX_LOCAL ax_array *parts = made(ax_philox(&(ax_ints){2, {rows, cols << is_complex}}, 1, draws++, AX_F64, 0));
    double *values = (double *)ax_data(parts);
    for (int64_t i = 0; i < parts->size; i++) {
        values[i] = low + (high - low) * values[i];
        if (!ax_is_floating(dtype)) values[i] = floor(values[i]);
    }
    AX_LOCAL ax_array *whole = made(ax_bitcast(parts, is_complex ? AX_C128 : AX_F64));
    return made(ax_copy(whole, dtype, true));
}

number at(const ax_array *x, int64_t row, int64_t col) {
    const char *element =
        ax_data(x) + (x->ndim > 1 ? row * x->strides[0] : 0) + (x->ndim ? col * x->strides[x->ndim - 1] : 0);
    switch (x->dtype) {
    case AX_BOOL: return *element != 0;
    case AX_I8: return *(const int8_t *)element;
    case AX_I16: return *(const int16_t *)element;
    case AX_I32: return *(const int32_t *)element;
    case AX_I64: return *(const int64_t *)element;
    case AX_U8: return *(const uint8_t *)element;
    case AX_U16: return *(const uint16_t *)element;
    case AX_U32: return *(const uint32_t *)element;
    case AX_U64: return *(const uint64_t *)element;
    case AX_F32: return *(const float *)element;
    case AX_F64: return *(const double *)element;
    case AX_C64: return *(const float complex *)element;
    case AX_C128: return *(const double complex *)element;
    default: break;
    }
    int bits = *(const uint16_t *)element, width = x->dtype == AX_F16 ? 10 : 7, bias = x->dtype == AX_F16 ? 15 : 127;
    int exponent = (bits & 0x7fff) >> width, fraction = bits & ((1 << width) - 1);
    return ldexp(exponent ? fraction + (1 << width) : fraction, ax_max(exponent, 1) - bias - width) *
           (bits >> 15 ? -1 : 1);
}

/* check [THREADS ...] */
int main(int argc, char **argv) {
    char names[64];
    for (char *name = strtok(strcpy(names, ax_available_isas()), " "); name; name = strtok(NULL, " ")) {
        ax_empty_cache(); /* a Fourier plan is for one set */
        ax_select_isa(name);
        for (int i = 1; i < argc; i++) {
            ax_set_thread_count(atoi(argv[i]));
            check_elementwise(), check_structural(), check_layers();
        }
    }
    check_concurrency();
    EXPECT(ax_memory_stat(AX_LIVE_BYTES) == 0, "%" PRId64 " bytes are still live", ax_memory_stat(AX_LIVE_BYTES));
    printf("%ld checks of %s, %ld failed\n", (long)checks, ax_available_isas(), (long)failures);
    return failures > 0;
}
