/* Layers of neural networks. Each has a size that reaches the pool. A backward pass is checked as a transpose. */
#include "check.h"

#define INTS(...) (&(ax_ints){sizeof (int64_t[]){__VA_ARGS__} / sizeof(int64_t), {__VA_ARGS__}})

static ax_array *draw_shaped(ax_dtype dtype, const ax_ints *shape) {
    int64_t size = 1;
    for (int i = 0; i < shape->count; i++) size *= shape->items[i];
    AX_LOCAL ax_array *flat = draw(dtype, 1, size, -1, 1);
    return made(ax_reshape(flat, shape, NULL));
}

/* The element at an index of up to four axes. */
static double get(const ax_array *x, int64_t a, int64_t b, int64_t c, int64_t d) {
    const char *element = ax_data(x);
    for (int i = 0; i < x->ndim; i++) element += (int64_t[]){a, b, c, d}[i] * x->strides[i];
    return ax_load_scalar(element, x->dtype).real;
}

static double inner(const ax_array *a, const ax_array *b) {
    AX_LOCAL ax_array *terms = made(arrayx_multiply(OPERAND(a), OPERAND(b))),
                      *sum = made(arrayx_sum(terms, NULL, NULL, false));
    return get(sum, 0, 0, 0, 0);
}

static bool is_near(double got, double want, ax_dtype dtype, double ulps) {
    return fabs(got - want) <= ulps * epsilon_of(dtype) * (1 + fabs(want));
}

static ax_results all_made(ax_results results) {
    if (results.count < 0) made(NULL);
    return results;
}

static void release_all(ax_results *results) {
    for (int i = 0; i < results->count; i++) ax_release(results->items[i]);
}

#define RESULTS __attribute__((cleanup(release_all))) ax_results
#define ZERO SCALAR(ax_integer_scalar(0))
#define ONE SCALAR(ax_integer_scalar(1))

static void check_convolution(ax_dtype dtype, int64_t channels, int64_t outputs, int64_t groups) {
    const ax_ints *two = INTS(2, 2), *one = INTS(1, 1);
    AX_LOCAL ax_array *x = draw_shaped(dtype, INTS(3, groups * channels, 21, 19));
    AX_LOCAL ax_array *weight = draw_shaped(dtype, INTS(groups * outputs, channels, 3, 3));
    AX_LOCAL ax_array *y = made(arrayx_convolve(x, weight, ZERO, INTS(11, 10), two, one, one, groups));
    for (int64_t i = 0; i < y->size; i += 37) {
        int64_t col = i % 10, row = i / 10 % 11, output = i / 110 % y->shape[1], image = i / 110 / y->shape[1];
        double sum = 0;
        for (int64_t k = 0; k < channels * 9; k++) {
            int64_t r = 2 * row - 1 + k / 3 % 3, c = 2 * col - 1 + k % 3;
            if (r >= 0 && r < 21 && c >= 0 && c < 19)
                sum += get(x, image, output / outputs * channels + k / 9, r, c) *
                       get(weight, output, k / 9, k / 3 % 3, k % 3);
        }
        EXPECT(is_near(get(y, image, output, row, col), sum, dtype, 64), "%s", ax_dtype_name(dtype));
    }
    AX_LOCAL ax_array *to_x = made(arrayx_convolve_transposed(y, weight, ZERO, INTS(21, 19), two, one, one, groups));
    AX_LOCAL ax_array *to_weight = made(arrayx_convolve_weights(x, y, INTS(3, 3), two, one, one, groups));
    EXPECT(is_near(inner(to_x, x), inner(y, y), dtype, 64), "transposed in %s", ax_dtype_name(dtype));
    EXPECT(is_near(inner(to_weight, weight), inner(y, y), dtype, 64), "weights in %s", ax_dtype_name(dtype));
}

static void check_pools_and_norms(ax_dtype dtype) {
    const ax_ints *two = INTS(2, 2), *size = INTS(10, 9);
    AX_LOCAL ax_array *x = draw_shaped(dtype, INTS(5, 38, 20, 18));
    RESULTS pooled = all_made(arrayx_max_pool(x, size, two, two, NULL, NULL));
    RESULTS normal = all_made(arrayx_channel_norm(x, ONE, ZERO, 0, 0));
    const ax_array *peaks = pooled.items[0], *unit = normal.items[0];
    for (int64_t c = 0; c < 38; c++) {
        double peak = fmax(fmax(get(x, 4, c, 2, 6), get(x, 4, c, 2, 7)), fmax(get(x, 4, c, 3, 6), get(x, 4, c, 3, 7)));
        EXPECT(get(peaks, 4, c, 1, 3) == peak, "max_pool of %s", ax_dtype_name(dtype));
    }
    AX_LOCAL ax_array *spread = made(arrayx_unpool(peaks, pooled.items[1], INTS(20, 18)));
    EXPECT(is_near(inner(spread, x), inner(peaks, peaks), dtype, 64), "unpool of %s", ax_dtype_name(dtype));
    AX_LOCAL ax_array *lines = made(arrayx_layer_norm(x, ONE, ZERO, 0, true));
    EXPECT(is_near(inner(unit, unit), x->size, dtype, 64), "channel_norm of %s", ax_dtype_name(dtype));
    EXPECT(is_near(inner(lines, lines), x->size, dtype, 64), "layer_norm of %s", ax_dtype_name(dtype));
}

static void check_attention(ax_dtype dtype) {
    AX_LOCAL ax_array *x = draw_shaped(dtype, INTS(3, 150, 7)), *y = made(arrayx_attention(x, x, x, ZERO, 1, true));
    for (int64_t query = 0; query < 150; query += 7) {
        double sum = 0, total = 0;
        for (int64_t key = 0; key <= query; key++) {
            double score = 0;
            for (int64_t d = 0; d < 7; d++) score += get(x, 2, query, d, 0) * get(x, 2, key, d, 0);
            total += exp(score), sum += exp(score) * get(x, 2, key, 5, 0);
        }
        EXPECT(is_near(get(y, 2, query, 5, 0), sum / total, dtype, 16), "%s", ax_dtype_name(dtype));
    }
    RESULTS changes = all_made(arrayx_attention_backward(y, x, x, x, ZERO, 1, true));
    EXPECT(is_near(inner(changes.items[2], x), inner(y, y), dtype, 64), "backward in %s", ax_dtype_name(dtype));
}

static void check_recurrence(ax_dtype dtype) {
    AX_LOCAL ax_array *inputs = draw_shaped(dtype, INTS(9, 13, 70)), *first = draw_shaped(dtype, INTS(13, 70));
    AX_LOCAL ax_array *weight = draw_shaped(dtype, INTS(70, 70)),
                      *states = made(arrayx_rnn(inputs, first, weight, false));
    for (int64_t i = 0; i < 13 * 70; i += 11) {
        double sum = get(inputs, 8, i / 70, i % 70, 0);
        for (int64_t k = 0; k < 70; k++) sum += get(states, 7, i / 70, k, 0) * get(weight, i % 70, k, 0, 0);
        EXPECT(is_near(get(states, 8, i / 70, i % 70, 0), tanh(sum), dtype, 64), "%s", ax_dtype_name(dtype));
    }
}

void check_layers(void) {
    EACH(ax_dtype, dtype, AX_F32, AX_F64) {
        check_convolution(*dtype, 3, 21, 1), check_convolution(*dtype, 33, 9, 2), check_convolution(*dtype, 1, 1, 70);
        check_pools_and_norms(*dtype), check_attention(*dtype), check_recurrence(*dtype);
    }
}
