/* Quantized matrices: checking one against its format, and its values. */
#include "layers/operands.h"

bool ax_read_format(const ax_array *weight, const char *name, ax_format *format, int64_t *features) {
    ax_format found = 0;
    while (found < AX_FORMAT_COUNT && (!ax_formats[found].name || strcmp(ax_formats[found].name, name))) found++;
    if (found == AX_FORMAT_COUNT) return ax_fail(AX_VALUE_ERROR, "'%.40s' is not a quantized format", name);
    if (weight->dtype != AX_U8)
        return ax_fail(AX_TYPE_ERROR, "a quantized weight is held as uint8, not %s", ax_dtype_name(weight->dtype));
    if (!ax_require_axes(weight, "the weight", 1, AX_MAX_DIMS)) return false;
    const ax_format_info *f = ax_formats + (*format = found);
    const int64_t bytes = weight->shape[weight->ndim - 1];
    if (f->elements ? bytes % f->bytes || bytes > INT64_MAX / 2 : bytes < f->bytes)
        return ax_fail(AX_VALUE_ERROR, "rows of %" PRId64 " bytes are not whole blocks of %s", bytes, name);
    *features = f->elements ? bytes / f->bytes * f->elements : bytes - f->bytes;
    if (f->elements && ax_has_work(weight)) ax_fill_half_values();
    return true;
}

typedef struct {
    const ax_array *out, *rows;
    ax_format format;
} widening;

static bool widen_rows(void *context, int64_t begin, int64_t end) {
    const widening *w = context;
    const int64_t n = w->out->shape[w->out->ndim - 1], bytes = w->rows->shape[w->rows->ndim - 1];
    for (; begin < end; begin++)
        ax_kernels.weights.widen[w->format](n, (float *)ax_data(w->out) + begin * n, ax_data(w->rows) + begin * bytes);
    return true;
}

ax_array *ax_dequantize(const ax_array *weight, const char *format) {
    widening w;
    ax_window window;
    int64_t features;
    if (!ax_read_format(weight, format, &w.format, &features)) return NULL;
    ax_open_window(&window, weight)->shape[weight->ndim - 1] = features;
    AX_LOCAL ax_array *out = ax_new(weight->ndim, window.shape, AX_F32, weight->device);
    if (!out || !ax_has_work(out)) return ax_take(&out);
    AX_LOCAL ax_array *rows = ax_dense(weight, AX_U8);
    w.out = out, w.rows = rows;
    return rows && ax_parallel_interruptibly(out->size / features, 6.0 * features, widen_rows, &w) ? ax_take(&out)
                                                                                                   : NULL;
}
