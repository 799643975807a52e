/* Casts, copies, arithmetic and the elementary functions. */
#include "check.h"

static void check_casts(void) {
    for (ax_dtype from = AX_I8; from < AX_C64; from++)
        for (ax_dtype to = 0; to < AX_DTYPE_COUNT; to++) {
            bool has_sign = !ax_is_unsigned(from) && !ax_is_unsigned(to);
            AX_LOCAL ax_array *x = draw(from, 1, 131, has_sign ? -100 : 0, 100), *y = made(arrayx_cast(x, &to, false));
            double slack = to == AX_BF16 ? 0x1p-8 : to == AX_F16 ? 0x1p-11 : ax_is_floating(to) ? 0x1p-24 : 0;
            for (int i = 0; i < x->size; i++) {
                long double given = at(x, 0, i), want = to == AX_BOOL ? given != 0 : slack ? given : truncl(given);
                EXPECT(cabsl(at(y, 0, i) - want) <= slack * fabsl(want), "%s to %s", ax_dtype_name(from),
                       ax_dtype_name(to));
            }
        }
}

static void check_transposes(void) {
    EACH(ax_dtype, dtype, AX_I8, AX_I16, AX_F32, AX_F64, AX_C128)
    EACH(int64_t, rows, 1, 3, 17, 150) {
        AX_LOCAL ax_array *x = draw(*dtype, *rows, 133, -99, 99), *view = made(ax_matrix_transpose(x));
        AX_LOCAL ax_array *copy = made(ax_copy(view, *dtype, true));
        for (int i = 0; i < x->size; i++)
            EXPECT(at(copy, i % 133, i / 133) == at(x, i / 133, i % 133), "%s", ax_dtype_name(*dtype));
    }
}

static void check_arithmetic(void) {
    EACH(ax_dtype, dtype, AX_I16, AX_I32, AX_I64, AX_F32, AX_F64, AX_C64, AX_C128) {
        AX_LOCAL ax_array *a = draw(*dtype, 90, 131, -99, 99), *b = draw(*dtype, 90, 1, 1, 9);
        AX_LOCAL ax_array *sum = made(arrayx_add(OPERAND(a), OPERAND(b))),
                          *product = made(arrayx_multiply(OPERAND(a), OPERAND(b)));
        AX_LOCAL ax_array *ratio = made(arrayx_divide(OPERAND(a), OPERAND(b))),
                          *cube = made(arrayx_pow(OPERAND(b), SCALAR(ax_integer_scalar(3))));
        AX_LOCAL ax_array *rest =
            ax_is_floating(*dtype) ? NULL : made(arrayx_remainder(OPERAND(a), SCALAR(ax_integer_scalar(7))));
        for (int i = 0; i < a->size; i += 7) {
            int row = i / 131, col = i % 131;
            number x = at(a, row, col), y = at(b, row, 0), want[] = {x + y, x * y, x / y, y * y * y};
            number got[] = {at(sum, row, col), at(product, row, col), at(ratio, row, col), at(cube, row, 0)};
            for (int k = 0; k < 4; k++)
                EXPECT(cabsl(got[k] - want[k]) <= 4 * epsilon_of(*dtype) * cabsl(want[k]), "%d of %s", k,
                       ax_dtype_name(*dtype));
            if (rest)
                EXPECT(at(rest, row, col) == ((int)creall(x) % 7 + 7) % 7, "remainder of %s", ax_dtype_name(*dtype));
        }
    }
}

static bool is_within_2_ulp(long double got, long double exact, ax_dtype dtype) {
    long double rounded = dtype == AX_F32 ? (float)exact : (double)exact,
                least = dtype == AX_F32 ? 0x1p-149 : 0x1p-1074;
    if (!isfinite(rounded)) return got == rounded || (isnan(got) && isnan(rounded));
    return fabsl(got - exact) <= 2 * fmaxl(exact ? ldexpl(epsilon_of(dtype), ilogbl(exact)) : 0, least);
}

// clang-format off
#define UNARY(X) \
    X(exp) X(expm1) X(log) X(log1p) X(log2) X(log10) X(sin) X(cos) X(tan) X(asin) X(acos) X(atan) X(sinh) X(cosh) \
    X(tanh) X(asinh) X(acosh) X(atanh) X(cbrt) X(sqrt) X(erf) X(floor) X(ceil) X(trunc) X(exp2)
#define BINARY(X) X(pow) X(atan2) X(hypot) X(fmod)
// clang-format on

static void check_functions(ax_dtype dtype, double reach) {
    AX_LOCAL ax_array *a = draw(dtype, 1, 403, -reach / 2, reach), *b = draw(dtype, 1, 403, -9, 9);
#define CHECK(name, call, exact)                                                                                       \
    {                                                                                                                  \
        AX_LOCAL ax_array *result = made(call);                                                                        \
        for (int i = 0; i < a->size; i++) {                                                                            \
            __attribute__((unused)) long double x = at(a, 0, i), y = at(b, 0, i);                                      \
            EXPECT(is_within_2_ulp(at(result, 0, i), exact, dtype), #name " of %s at %La, %La", ax_dtype_name(dtype),  \
                   x, y);                                                                                              \
        }                                                                                                              \
    }
#define CHECK_UNARY(name) CHECK(name, arrayx_##name(OPERAND(a)), name##l(x))
#define CHECK_BINARY(name) CHECK(name, arrayx_##name(OPERAND(a), OPERAND(b)), name##l(x, y))
    UNARY(CHECK_UNARY)
    BINARY(CHECK_BINARY)
}

void check_elementwise(void) {
    check_casts(), check_transposes(), check_arithmetic();
    EACH(ax_dtype, dtype, AX_F32, AX_F64)
    EACH(double, reach, 1e-40, 1e-3, 1, 5, 100, 800, 1e7, 1e30) check_functions(*dtype, *reach);
}
