"""The elementwise rows.

Expressions are type-generic C: `<tgmath.h>` names, and the `ax_` helpers of `native/kernels/scalar.h`.
Partials hold for real input, and for complex input too unless the row is not holomorphic, like `abs`.
"""

from functools import partial

from . import rows
from .rows import Category

elementwise = partial(rows.elementwise, public=True)  # the rows here are functions of `arrayx`, unless they say not

ANY = Category("biufc", "refuse")
NUMERIC = Category("iufc", "refuse")
ARITHMETIC = Category("iufc", "int8")
REAL_ARITHMETIC = Category("iuf", "int8")
REAL = Category("biuf", "refuse")
ROUNDING = Category("iufc", "float")
MAGNITUDE = Category("biufc", "refuse", "real")
FLOATING = Category("fc", "float")
REAL_FLOATING = Category("f", "float")
DIVISION = Category("fc", "default_float")
BITS = Category("biu", "refuse")
SHIFT = Category("iu", "int8")
LOGICAL = Category("b", "bool", "bool")
PREDICATE = Category("biufc", "refuse", "bool")
REAL_PREDICATE = Category("f", "float", "bool")

# Only a subtraction keeps the sign of an imaginary zero, which says on which side of a branch cut a point lies.
_COSINE = "(sqrt(-(x - 1)) * sqrt(x - -1) if x.dtype.kind == 'c' else sqrt((1 - x) * (1 + x)))"

# fmt: off
ROWS = (
    # Arithmetic
    elementwise("add(x1, x2)", ANY, "x1 + x2", "1; 1",
                "Return `x1 + x2`.", operator="add", b="x1 | x2"),
    elementwise("subtract(x1, x2)", NUMERIC, "x1 - x2", "1; -1",
                "Return `x1 - x2`.", operator="sub"),
    elementwise("multiply(x1, x2)", ANY, "x1 * x2", "x2; x1",
                "Return `x1 * x2`.", operator="mul", c="ax_complex_multiply(x1, x2)"),
    elementwise("divide(x1, x2)", DIVISION, "x1 / x2", "1 / x2; y / -x2",
                "Return `x1 / x2`, as floating point.", operator="truediv", c="ax_complex_divide(x1, x2)", steep="x2",
                aliases="true_divide"),
    elementwise("floor_divide(x1, x2)", REAL_ARITHMETIC, "ax_floor_divide(x1, x2)", "0; 0",
                "Return `x1 / x2` rounded down. An integer divided by zero is 0.", operator="floordiv"),
    elementwise("remainder(x1, x2)", REAL_ARITHMETIC, "ax_remainder(x1, x2)", "1; -floor_divide(x1, x2)",
                "Return the remainder of `floor_divide`, which has the sign of `x2`.", operator="mod", selects="x2",
                aliases="mod"),
    elementwise("trunc_divide(x1, x2)", REAL_ARITHMETIC, "trunc(x1 / x2)", "0; 0",
                "Return `x1 / x2` rounded towards zero. An integer divided by zero is 0.",
                i="x2 == 0 || x2 == -1 ? x1 * x2 : x1 / x2", u="x2 ? x1 / x2 : 0"),
    elementwise("fmod(x1, x2)", REAL_ARITHMETIC, "fmod(x1, x2)", "1; round((y - x1) / x2)",
                "Return the remainder of a division rounded towards zero, which has the sign of `x1`.",
                i="x2 == 0 || x2 == -1 ? 0 : x1 % x2", u="x2 ? x1 % x2 : 0", selects="x2"),
    elementwise("pow(x1, x2)", ARITHMETIC, "pow(x1, x2)",
                "chain_multiply(x2, x1 ** (x2 - 1)); y * log(where(x1 == 0, 1, x1))",
                "Return `x1` to the power `x2`.", operator="pow", vectorised=True,
                iu="ax_integer_pow(x1, x2)", c="ax_complex_pow(x1, x2)", steep="x1", fails_by="indices",
                aliases="power"),
    elementwise("negative(x)", NUMERIC, "-x", "-1",
                "Return `-x`.", operator="neg"),
    elementwise("positive(x)", NUMERIC, "x", "1",
                "Return a copy of `x`.", operator="pos"),
    elementwise("abs(x)", MAGNITUDE, "fabs(x)", "sign(x)",
                "Return the absolute value, which is real for complex `x`.", operator="abs",
                i="x < 0 ? -x : x", bu="x", aliases="absolute"),
    elementwise("sign(x)", NUMERIC, "x > 0 ? 1 : x < 0 ? -1 : x == 0 ? 0 : x", "0",
                "Return `x / abs(x)`, and 0 where `x` is 0.", u="x != 0", c="ax_complex_sign(x)"),
    elementwise("square(x)", ARITHMETIC, "x * x", "2 * x",
                "Return `x * x`.", c="ax_complex_multiply(x, x)"),
    elementwise("reciprocal(x)", ARITHMETIC, "1 / x", "-y * y",
                "Return `1 / x`, truncated for integers.",
                i="x == 1 || x == -1 ? x : 0", u="x == 1", c="ax_complex_divide(1, x)", steep="x"),
    elementwise("conj(x)", ARITHMETIC, "x", "1",
                "Return the complex conjugate.", c="conj(x)", aliases="conjugate"),
    elementwise("sqrt(x)", FLOATING, "sqrt(x)", "0.5 / y",
                "Return the principal square root.", steep="x"),
    elementwise("rsqrt(x)", FLOATING, "1 / sqrt(x)", "-0.5 * y * y * y",
                "Return `1 / sqrt(x)`.", c="ax_complex_divide(1, sqrt(x))", steep="x"),
    elementwise("cbrt(x)", REAL_FLOATING, "(double)cbrtl(x)", "1 / (3 * y * y)",
                "Return the real cube root.", vectorised=True, steep="x"),
    elementwise("hypot(x1, x2)", REAL_FLOATING, "hypot(x1, x2)",
                "x1 / where(y == 0, 1, y); x2 / where(y == 0, 1, y)",
                "Return `sqrt(x1**2 + x2**2)` without needless overflow or underflow.", vectorised=True),

    # Selection
    elementwise("maximum(x1, x2)", ANY, "ax_maximum(x1, x2)", "step(x1, x2); step(x2, x1)",
                "Return the larger of each pair, or NaN if either is NaN.", selects="x1 x2"),
    elementwise("minimum(x1, x2)", ANY, "ax_minimum(x1, x2)", "step(x2, x1); step(x1, x2)",
                "Return the smaller of each pair, or NaN if either is NaN.", selects="x1 x2"),
    elementwise("clamp(x, low, high)", ANY, "ax_minimum(ax_maximum(x, low), high)",
                "(x >= low) & (x <= high); (x < low) & (low <= high); (x > high) | (low > high)",
                "Return `minimum(maximum(x, low), high)`.", selects="x low high", public=False),
    elementwise("where(condition, x1, x2)", ANY, "condition ? x1 : x2", "0; condition; ~condition",
                "Return `x1` where `condition` is true, and `x2` elsewhere.",
                c="ax_complex_select(condition, x1, x2)"),

    # Rounding and the parts of a float
    elementwise("ceil(x)", REAL, "ceil(x)", "0",
                "Round up to a whole number.", biu="x"),
    elementwise("floor(x)", REAL, "floor(x)", "0",
                "Round down to a whole number.", biu="x"),
    elementwise("trunc(x)", REAL, "trunc(x)", "0",
                "Round towards zero to a whole number.", biu="x"),
    elementwise("round(x)", ROUNDING, "rint(x)", "0",
                "Round to the nearest whole number, and ties to the even one.",
                iu="x", c="CMPLX(rint(creal(x)), rint(cimag(x)))", public=False),
    elementwise("copysign(x1, x2)", REAL_FLOATING, "copysign(x1, x2)", "sign(x1) * copysign(1, x2); 0",
                "Return the magnitude of `x1` with the sign of `x2`."),
    elementwise("nextafter(x1, x2)", REAL_FLOATING, "nextafter(x1, x2)", "1; 0",
                "Return the next representable value after `x1` in the direction of `x2`.",
                h="ax_half_nextafter(x1, x2, infinity)"),
    elementwise("signbit(x)", REAL_PREDICATE, "ax_signbit(x)", None,
                "Return whether the sign bit is set."),
    elementwise("isfinite(x)", PREDICATE, "fabs(x) < INFINITY", None,
                "Return whether each element is neither infinite nor NaN.",
                biu="1", c="isfinite(creal(x)) && isfinite(cimag(x))"),
    elementwise("isinf(x)", PREDICATE, "fabs(x) == INFINITY", None,
                "Return whether each element, or either part of it, is infinite.",
                biu="0", c="isinf(creal(x)) || isinf(cimag(x))"),
    elementwise("isnan(x)", PREDICATE, "x != x", None,
                "Return whether each element, or either part of it, is NaN.", biu="0"),

    # Exponentials and logarithms
    elementwise("exp(x)", FLOATING, "exp(x)", "y",
                "Return `e**x`.", vectorised=True),
    elementwise("expm1(x)", FLOATING, "expm1(x)", "exp(x)",
                "Return `exp(x) - 1`, accurately near 0.", vectorised=True, c="ax_complex_expm1(x)"),
    elementwise("log(x)", FLOATING, "log(x)", "1 / x",
                "Return the natural logarithm.", vectorised=True, steep="x"),
    elementwise("log1p(x)", FLOATING, "log1p(x)", "1 / (1 + x)",
                "Return `log(1 + x)`, accurately near 0.", vectorised=True, c="ax_complex_log1p(x)", steep="x"),
    elementwise("log2(x)", FLOATING, "log2(x)", "1.4426950408889634 / x",
                "Return the base-2 logarithm.", vectorised=True, c="log(x) / M_LN2", steep="x"),
    elementwise("log10(x)", FLOATING, "log10(x)", "0.4342944819032518 / x",
                "Return the base-10 logarithm.", vectorised=True, c="log(x) / M_LN10", steep="x"),
    elementwise("logaddexp(x1, x2)", REAL_FLOATING, "ax_logaddexp(x1, x2)",
                "1 / (1 + exp(where(isinf(x1) & (x1 == x2), 0, x2 - x1))); "
                "1 / (1 + exp(where(isinf(x1) & (x1 == x2), 0, x1 - x2)))",
                "Return `log(exp(x1) + exp(x2))` without overflow.", vectorised=True),

    # Trigonometric and hyperbolic
    elementwise("sin(x)", FLOATING, "sin(x)", "cos(x)",
                "Return the sine of an angle in radians.", vectorised=True),
    elementwise("cos(x)", FLOATING, "cos(x)", "-sin(x)",
                "Return the cosine of an angle in radians.", vectorised=True),
    elementwise("tan(x)", FLOATING, "tan(x)", "1 + y * y",
                "Return the tangent of an angle in radians.", vectorised=True),
    elementwise("asin(x)", FLOATING, "asin(x)", f"1 / {_COSINE}",
                "Return the inverse sine.", vectorised=True, steep="x", aliases="arcsin"),
    elementwise("acos(x)", FLOATING, "acos(x)", f"-1 / {_COSINE}",
                "Return the inverse cosine.", vectorised=True, steep="x", aliases="arccos"),
    elementwise("atan(x)", FLOATING, "atan(x)", "1 / (1 + x * x)",
                "Return the inverse tangent.", vectorised=True, aliases="arctan"),
    elementwise("atan2(x1, x2)", REAL_FLOATING, "atan2(x1, x2)",
                "x2 / hypot(x1, x2) / hypot(x1, x2); -x1 / hypot(x1, x2) / hypot(x1, x2)",
                "Return the angle of the point `(x2, x1)`, in `[-pi, pi]`.", vectorised=True, steep="x1 x2",
                aliases="arctan2"),
    elementwise("sinh(x)", FLOATING, "sinh(x)", "cosh(x)",
                "Return the hyperbolic sine.", vectorised=True),
    elementwise("cosh(x)", FLOATING, "cosh(x)", "sinh(x)",
                "Return the hyperbolic cosine.", vectorised=True),
    elementwise("tanh(x)", FLOATING, "tanh(x)", "1 - y * y",
                "Return the hyperbolic tangent.", vectorised=True, c="ax_complex_tanh(x)"),
    elementwise("asinh(x)", FLOATING, "asinh(x)",
                "1 / (sqrt(x * x - -1) if x.dtype.kind == 'c' else hypot(x, 1))",
                "Return the inverse hyperbolic sine.", vectorised=True, aliases="arcsinh"),
    elementwise("acosh(x)", FLOATING, "acosh(x)", "1 / (sqrt(x - 1) * sqrt(x - -1))",
                "Return the inverse hyperbolic cosine.", vectorised=True, steep="x", aliases="arccosh"),
    elementwise("atanh(x)", FLOATING, "atanh(x)", "1 / ((1 - x) * (1 + x))",
                "Return the inverse hyperbolic tangent.", vectorised=True, steep="x", aliases="arctanh"),

    # Comparisons. Complex numbers are ordered by their real parts, then by their imaginary parts.
    elementwise("equal(x1, x2)", PREDICATE, "x1 == x2", None,
                "Return `x1 == x2`.", operator="eq"),
    elementwise("not_equal(x1, x2)", PREDICATE, "x1 != x2", None,
                "Return `x1 != x2`.", operator="ne"),
    elementwise("less(x1, x2)", PREDICATE, "x1 < x2", None,
                "Return `x1 < x2`.", operator="lt", c="ax_complex_less(x1, x2)"),
    elementwise("less_equal(x1, x2)", PREDICATE, "x1 <= x2", None,
                "Return `x1 <= x2`.", operator="le", c="x1 == x2 || ax_complex_less(x1, x2)"),
    elementwise("greater(x1, x2)", PREDICATE, "x1 > x2", None,
                "Return `x1 > x2`.", operator="gt", c="ax_complex_less(x2, x1)"),
    elementwise("greater_equal(x1, x2)", PREDICATE, "x1 >= x2", None,
                "Return `x1 >= x2`.", operator="ge", c="x1 == x2 || ax_complex_less(x2, x1)"),

    # Logic and bits
    elementwise("logical_and(x1, x2)", LOGICAL, "x1 & x2", None,
                "Return whether both elements are nonzero."),
    elementwise("logical_or(x1, x2)", LOGICAL, "x1 | x2", None,
                "Return whether either element is nonzero."),
    elementwise("logical_xor(x1, x2)", LOGICAL, "x1 ^ x2", None,
                "Return whether exactly one element is nonzero."),
    elementwise("logical_not(x)", LOGICAL, "!x", None,
                "Return whether each element is zero."),
    elementwise("bitwise_and(x1, x2)", BITS, "x1 & x2", None,
                "Return `x1 & x2`.", operator="and"),
    elementwise("bitwise_or(x1, x2)", BITS, "x1 | x2", None,
                "Return `x1 | x2`.", operator="or"),
    elementwise("bitwise_xor(x1, x2)", BITS, "x1 ^ x2", None,
                "Return `x1 ^ x2`.", operator="xor"),
    elementwise("bitwise_invert(x)", BITS, "~x", None,
                "Return `~x`.", operator="invert", b="!x", aliases="bitwise_not invert"),
    elementwise("bitwise_left_shift(x1, x2)", SHIFT, "ax_shift_fits(x2) ? (uint64_t)x1 << x2 : 0", None,
                "Return `x1 << x2`. Bits shifted past the width are lost.", operator="lshift", aliases="left_shift"),
    elementwise("bitwise_right_shift(x1, x2)", SHIFT, "ax_shift_fits(x2) ? x1 >> x2 : -(x1 < 0)", None,
                "Return `x1 >> x2`, keeping the sign.", operator="rshift", u="ax_shift_fits(x2) ? x1 >> x2 : 0",
                aliases="right_shift"),
    elementwise("scale_fraction(high, low, count)", Category("u", "refuse"),
                "ax_scale_fraction(high, low, count)", None,
                "Return `floor(f * count)` for the binary fraction `f` in two uint64s. A count of 0 is `2**64`.",
                public=False),
)
# fmt: on
