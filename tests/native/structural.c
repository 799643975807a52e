/* Reductions, masks, sorts, products, factorizations and Fourier transforms. Each has a size that reaches the pool. */
#include "check.h"

static void check_folds(ax_dtype dtype, int64_t rows, int64_t cols, int64_t axis) {
    ax_ints axes = {1, {axis}};
    AX_LOCAL ax_array *x = draw(dtype, rows, cols, -99, 99), *lines = axis ? ax_alias(x) : ax_matrix_transpose(x);
    if (ax_is_floating(dtype)) ax_store_scalar(&(ax_scalar){AX_REAL, .real = NAN}, dtype, ax_data(x) + x->strides[1]);
    AX_LOCAL ax_array *sums = made(arrayx_sum(x, &axes, NULL, false)), *least = made(arrayx_min(x, &axes, false));
    AX_LOCAL ax_array *places = made(arrayx_argmax(x, &axis, false)), *spreads = made(arrayx_var(x, &axes, 0, false));
    for (int64_t i = 0, n = lines->shape[1]; i < lines->shape[0]; i++) {
        double sum = 0, squares = 0, low = INFINITY, high = -INFINITY, place = 0;
        for (int64_t j = 0; j < n; j++) {
            double value = at(lines, i, j);
            if (!isnan(high) && !(value <= high)) high = value, place = j;
            sum += value, squares += value * value, low = fmin(low, value);
        }
        EXPECT(at(places, 0, i) == place, "argmax of %s", ax_dtype_name(dtype));
        if (isnan(sum)) {
            EXPECT(isnan(creall(at(least, 0, i))) && isnan(creall(at(sums, 0, i))), "NaN of %s", ax_dtype_name(dtype));
            continue;
        }
        EXPECT(at(least, 0, i) == low, "min of %s", ax_dtype_name(dtype));
        EXPECT(cabsl(at(sums, 0, i) - sum) < 1e3 * n * epsilon_of(dtype), "sum of %s", ax_dtype_name(dtype));
        EXPECT(cabsl(at(spreads, 0, i) - (squares - sum * sum / n) / n) < 1e-2, "var of %s", ax_dtype_name(dtype));
    }
}

static void check_masks(ax_dtype dtype, int64_t n) {
    AX_LOCAL ax_array *x = draw(dtype, 1, n, -99, 99), *mask = draw(AX_BOOL, 1, n, 0, 2);
    AX_LOCAL ax_array *kept = made(arrayx_compress(x, mask)), *places = made(arrayx_coordinates(mask));
    int64_t count = 0;
    for (int64_t i = 0; i < n && count <= kept->size; i++)
        if (at(mask, 0, i) && count++ < kept->size)
            EXPECT(at(kept, 0, count - 1) == at(x, 0, i) && at(places, 1, count - 1) == i, "%s", ax_dtype_name(dtype));
    EXPECT(count == kept->size, "the count of %s", ax_dtype_name(dtype));
}

static void check_sorts(ax_dtype dtype, int64_t n, double reach) {
    AX_LOCAL ax_array *x = draw(dtype, 1, n, -reach, reach), *sorted = made(arrayx_sort(x, 1, false, true));
    AX_LOCAL ax_array *order = made(arrayx_argsort(x, 1, false, true));
    for (int64_t i = 0; i < n; i++) {
        double value = at(sorted, 0, i), before = i ? creall(at(sorted, 0, i - 1)) : -INFINITY;
        bool follows = before < value || (before == value && creall(at(order, 0, i - 1)) < creall(at(order, 0, i)));
        EXPECT(follows && at(x, 0, at(order, 0, i)) == value, "%" PRId64 " of %s", n, ax_dtype_name(dtype));
    }
}

/* Compares a sample of the elements of `c` with those of `a @ b`. */
static void expect_product(const ax_array *a, const ax_array *b, const ax_array *c, const char *what) {
    int64_t n = b->shape[1], k = b->shape[0];
    for (int64_t place = c->size - 1; place >= 0; place -= c->size > 500 ? 41 : 1) {
        number sum = 0;
        double size = 0;
        for (int64_t l = 0; l < k; l++) {
            number term = at(a, place / n, l) * at(b, l, place % n);
            sum += term, size += fabs((double)creall(term)) + fabs((double)cimagl(term));
        }
        EXPECT(cabsl(at(c, place / n, place % n) - sum) <= (k + 8) * epsilon_of(c->dtype) * size, "%s of %s, %s by %s",
               what, ax_dtype_name(c->dtype), AX_SHAPE(a), AX_SHAPE(b));
    }
}

static void check_product(ax_dtype dtype, int64_t m, int64_t k, int64_t n) {
    AX_LOCAL ax_array *a = draw(dtype, m, k, -9, 9), *b = draw(dtype, k, n, -9, 9), *turned = ax_matrix_transpose(a);
    AX_LOCAL ax_array *c = made(arrayx_matmul(a, b)), *gram = made(arrayx_matmul(a, turned));
    expect_product(a, b, c, "the product"), expect_product(a, turned, gram, "the Gram matrix");
}

static void check_factorizations(ax_dtype dtype, int64_t n) {
    AX_LOCAL ax_array *a = draw(dtype, n, n, -1, 1), *b = draw(dtype, n, 3, -1, 1), *x = made(arrayx_solve(a, b));
    expect_product(a, x, b, "the solution");
    if (ax_is_complex(dtype)) return;
    AX_LOCAL ax_array *wide = draw(dtype, n, 2 * n, -1, 1), *tall = ax_matrix_transpose(wide),
                      *gram = made(arrayx_matmul(wide, tall));
    AX_LOCAL ax_array *lower = made(arrayx_cholesky(gram, false)), *upper = ax_matrix_transpose(lower);
    expect_product(lower, upper, gram, "Cholesky's factors");
}

static void check_fourier(ax_dtype dtype, int64_t lines, int64_t n) {
    AX_LOCAL ax_array *x = draw(dtype, lines, n, -1, 1);
    AX_LOCAL ax_array *y = made((ax_is_complex(dtype) ? arrayx_fft_c2c : arrayx_fft_r2c)(x, n, 1, false, 1));
    AX_LOCAL ax_array *back = made((ax_is_complex(dtype) ? arrayx_fft_c2c : arrayx_fft_c2r)(y, n, 1, true, 1.0 / n));
    for (int64_t k = y->shape[1] - 1; k >= 0; k -= 1 + n / 5) {
        number sum = 0;
        for (int64_t j = 0; j < n; j++) sum += at(x, k % lines, j) * cexp(-2 * M_PI * I * (j * k % n) / n);
        EXPECT(cabsl(at(y, k % lines, k) - sum) < 40 * sqrt(n) * epsilon_of(dtype), "%" PRId64 " points of %s", n,
               ax_dtype_name(dtype));
        EXPECT(cabsl(at(back, k % lines, k) - at(x, k % lines, k)) < 40 * epsilon_of(dtype), "the inverse of %" PRId64,
               n);
    }
}

void check_structural(void) {
    EACH(ax_dtype, dtype, AX_I8, AX_I32, AX_I64, AX_F32, AX_F64) {
        EACH(int64_t, cols, 3, 21, 2500) for (int axis = 0; axis < 2; axis++) check_folds(*dtype, 19, *cols, axis);
        EACH(int64_t, n, 5, 200, 40001) check_masks(*dtype, *n);
        EACH(int64_t, n, 7, 100, 300, 17001) EACH(double, reach, 100, 1e9) check_sorts(*dtype, *n, *reach);
    }
    EACH(ax_dtype, dtype, AX_I32, AX_I64, AX_F32, AX_F64, AX_C64, AX_C128) {
        EACH(int64_t, m, 1, 3, 37) EACH(int64_t, k, 2, 70) EACH(int64_t, n, 1, 4, 53) check_product(*dtype, *m, *k, *n);
        check_product(*dtype, 101, 90, 97), check_product(*dtype, 2, 4500, 3);
    }
    EACH(ax_dtype, dtype, AX_F32, AX_F64, AX_C64, AX_C128) {
        EACH(int64_t, n, 1, 4, 16, 33, 150) check_factorizations(*dtype, *n);
        EACH(int64_t, n, 1, 2, 15, 64, 77, 101, 360, 1009)
        EACH(int64_t, lines, 1, 19) check_fourier(*dtype, *lines, *n);
        check_fourier(*dtype, 1, 1 << 14);
    }
}
