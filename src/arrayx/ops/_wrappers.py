# Generated from the op table by `make generate`. Do not edit.
"""One wrapper for each row of the op table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx._base.loading import loaded
from arrayx._ffi import (
    active,
    backend_for_arrays,
    backend_for_elementwise,
    backend_for_layer,
    backend_for_write,
    backend_for_writes,
    backend_on,
    set_scalar,
)
from arrayx.devices import as_device

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array, DeviceLike, DTypeLike, ViewKey

__all__ = [
    "abs",
    "accumulate",
    "acos",
    "acosh",
    "adam_step",
    "add",
    "all",
    "any",
    "arange",
    "argmax",
    "argmin",
    "argpartition",
    "argsort",
    "asin",
    "asinh",
    "assign",
    "atan",
    "atan2",
    "atanh",
    "attention",
    "attention_backward",
    "bessel_i",
    "bessel_ie",
    "beta_density",
    "betainc",
    "binary_exponent",
    "binomial_variate",
    "bisect",
    "bitcast",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "broadcast_to",
    "cast",
    "cbrt",
    "ceil",
    "chain_carry",
    "chain_forward",
    "chain_mask",
    "chain_multiply",
    "chain_multiply_scaled",
    "chain_power",
    "chain_steep",
    "chain_used",
    "channel_norm",
    "channel_norm_backward",
    "cholesky",
    "clamp",
    "compress",
    "concat",
    "conj",
    "conjugate_dot",
    "convolve",
    "convolve_transposed",
    "convolve_weights",
    "coordinates",
    "copysign",
    "correlate",
    "cos",
    "cosh",
    "count_bits",
    "count_nonzero",
    "cross_entropy",
    "cross_entropy_backward",
    "cumulative_max",
    "cumulative_min",
    "cumulative_prod",
    "cumulative_sum",
    "dequantize",
    "det",
    "diagonal",
    "divide",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "embedding",
    "empty",
    "entr",
    "equal",
    "erf",
    "erfc",
    "erfinv",
    "euclidean_norm",
    "exp",
    "exp2",
    "expand_dims",
    "expit",
    "expm1",
    "eye",
    "fft_c2c",
    "fft_c2r",
    "fft_r2c",
    "finished_convolve",
    "finished_integer_linear",
    "finished_linear",
    "flip",
    "floor",
    "floor_divide",
    "fmax",
    "fmin",
    "fmod",
    "full",
    "gamma",
    "gamma_density",
    "gamma_variate",
    "gammainc",
    "gammaincc",
    "gammaln",
    "gather",
    "gcd",
    "gelu",
    "gelu_backward",
    "gelu_tanh",
    "gelu_tanh_backward",
    "greater",
    "greater_equal",
    "gru",
    "gru_backward",
    "hurwitz_zeta",
    "hypergeometric_variate",
    "hypot",
    "imag",
    "integer_linear",
    "interpolate",
    "inv",
    "inverse_mills",
    "is_contiguous",
    "is_unused",
    "isfinite",
    "isinf",
    "isnan",
    "item",
    "layer_norm",
    "layer_norm_backward",
    "leaky_relu",
    "leaky_relu_backward",
    "less",
    "less_equal",
    "linear",
    "linspace",
    "log",
    "log1p",
    "log2",
    "log10",
    "log_expit",
    "log_ndtr",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "logit",
    "logsumexp",
    "lstm",
    "lstm_backward",
    "marked",
    "masked_fill",
    "matmul",
    "matrix_transpose",
    "max",
    "max_pool",
    "maximum",
    "mean",
    "min",
    "minimum",
    "multiply",
    "multiply_add",
    "ndtr",
    "ndtri",
    "negative",
    "nextafter",
    "not_equal",
    "ones",
    "pack_bits",
    "partition",
    "permute_dims",
    "philox",
    "philox_at",
    "philox_position",
    "pivoted_lu",
    "place",
    "poisson_variate",
    "polygamma",
    "positive",
    "pow",
    "prod",
    "psi",
    "qr",
    "quantized_linear",
    "ranked",
    "real",
    "reciprocal",
    "rel_entr",
    "relu",
    "remainder",
    "repeat_indices",
    "reshape",
    "riemann_zeta",
    "rnn",
    "rnn_backward",
    "round",
    "row_order",
    "rsqrt",
    "scale_by_power",
    "scale_fraction",
    "sigmoid",
    "sign",
    "signbit",
    "silu",
    "silu_backward",
    "sin",
    "sinh",
    "slogdet",
    "softmax",
    "softmax_backward",
    "solve",
    "sort",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "step",
    "strided",
    "subtract",
    "subview",
    "sum",
    "sum_pool",
    "sum_unpool",
    "svd",
    "svdvals",
    "swap_bytes",
    "tan",
    "tanh",
    "transfer",
    "triangular_solve",
    "trunc",
    "trunc_divide",
    "unpack_bits",
    "unpool",
    "update",
    "var",
    "view_as_real",
    "vonmises_variate",
    "where",
    "where_positive",
    "window_maxima",
    "xlogy",
    "zeros",
    "zipf_variate",
]


def add(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `x1 + x2`."""
    return backend_for_elementwise(x1, x2).add(x1, x2)


def subtract(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `x1 - x2`."""
    return backend_for_elementwise(x1, x2).subtract(x1, x2)


def multiply(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `x1 * x2`."""
    return backend_for_elementwise(x1, x2).multiply(x1, x2)


def divide(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `x1 / x2`, as floating point."""
    return backend_for_elementwise(x1, x2).divide(x1, x2)


def floor_divide(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `x1 / x2` rounded down. An integer divided by zero is 0."""
    return backend_for_elementwise(x1, x2).floor_divide(x1, x2)


def remainder(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return the remainder of `floor_divide`, which has the sign of `x2`."""
    return backend_for_elementwise(x1, x2).remainder(x1, x2)


def trunc_divide(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `x1 / x2` rounded towards zero. An integer divided by zero is 0."""
    return backend_for_elementwise(x1, x2).trunc_divide(x1, x2)


def fmod(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return the remainder of a division rounded towards zero, which has the sign of `x1`."""
    return backend_for_elementwise(x1, x2).fmod(x1, x2)


def pow(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `x1` to the power `x2`."""
    if active.casting:
        x1, x2 = loaded("casting").cast_operands("pow", x1, x2)
    return backend_for_elementwise(x1, x2).pow(x1, x2)


def negative(x: Array | complex, /) -> Array:
    """Return `-x`."""
    return backend_for_elementwise(x).negative(x)


def positive(x: Array | complex, /) -> Array:
    """Return a copy of `x`."""
    return backend_for_elementwise(x).positive(x)


def abs(x: Array | complex, /) -> Array:
    """Return the absolute value, which is real for complex `x`."""
    return backend_for_elementwise(x).abs(x)


def sign(x: Array | complex, /) -> Array:
    """Return `x / abs(x)`, and 0 where `x` is 0."""
    return backend_for_elementwise(x).sign(x)


def square(x: Array | complex, /) -> Array:
    """Return `x * x`."""
    return backend_for_elementwise(x).square(x)


def reciprocal(x: Array | complex, /) -> Array:
    """Return `1 / x`, truncated for integers."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("reciprocal", x)
    return backend_for_elementwise(x).reciprocal(x)


def conj(x: Array | complex, /) -> Array:
    """Return the complex conjugate."""
    return backend_for_elementwise(x).conj(x)


def sqrt(x: Array | complex, /) -> Array:
    """Return the principal square root."""
    return backend_for_elementwise(x).sqrt(x)


def rsqrt(x: Array | complex, /) -> Array:
    """Return `1 / sqrt(x)`."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("rsqrt", x)
    return backend_for_elementwise(x).rsqrt(x)


def cbrt(x: Array | complex, /) -> Array:
    """Return the real cube root."""
    return backend_for_elementwise(x).cbrt(x)


def hypot(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `sqrt(x1**2 + x2**2)` without needless overflow or underflow."""
    return backend_for_elementwise(x1, x2).hypot(x1, x2)


def maximum(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return the larger of each pair, or NaN if either is NaN."""
    return backend_for_elementwise(x1, x2).maximum(x1, x2)


def minimum(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return the smaller of each pair, or NaN if either is NaN."""
    return backend_for_elementwise(x1, x2).minimum(x1, x2)


def clamp(x: Array | complex, low: Array | complex, high: Array | complex, /) -> Array:
    """Return `minimum(maximum(x, low), high)`."""
    return backend_for_elementwise(x, low, high).clamp(x, low, high)


def where(condition: Array | complex, x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `x1` where `condition` is true, and `x2` elsewhere."""
    return backend_for_elementwise(condition, x1, x2).where(condition, x1, x2)


def ceil(x: Array | complex, /) -> Array:
    """Round up to a whole number."""
    return backend_for_elementwise(x).ceil(x)


def floor(x: Array | complex, /) -> Array:
    """Round down to a whole number."""
    return backend_for_elementwise(x).floor(x)


def trunc(x: Array | complex, /) -> Array:
    """Round towards zero to a whole number."""
    return backend_for_elementwise(x).trunc(x)


def round(x: Array | complex, /) -> Array:
    """Round to the nearest whole number, and ties to the even one."""
    return backend_for_elementwise(x).round(x)


def copysign(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return the magnitude of `x1` with the sign of `x2`."""
    return backend_for_elementwise(x1, x2).copysign(x1, x2)


def nextafter(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return the next representable value after `x1` in the direction of `x2`."""
    return backend_for_elementwise(x1, x2).nextafter(x1, x2)


def signbit(x: Array | complex, /) -> Array:
    """Return whether the sign bit is set."""
    return backend_for_elementwise(x).signbit(x)


def isfinite(x: Array | complex, /) -> Array:
    """Return whether each element is neither infinite nor NaN."""
    return backend_for_elementwise(x).isfinite(x)


def isinf(x: Array | complex, /) -> Array:
    """Return whether each element, or either part of it, is infinite."""
    return backend_for_elementwise(x).isinf(x)


def isnan(x: Array | complex, /) -> Array:
    """Return whether each element, or either part of it, is NaN."""
    return backend_for_elementwise(x).isnan(x)


def exp(x: Array | complex, /) -> Array:
    """Return `e**x`."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("exp", x)
    return backend_for_elementwise(x).exp(x)


def expm1(x: Array | complex, /) -> Array:
    """Return `exp(x) - 1`, accurately near 0."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("expm1", x)
    return backend_for_elementwise(x).expm1(x)


def log(x: Array | complex, /) -> Array:
    """Return the natural logarithm."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("log", x)
    return backend_for_elementwise(x).log(x)


def log1p(x: Array | complex, /) -> Array:
    """Return `log(1 + x)`, accurately near 0."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("log1p", x)
    return backend_for_elementwise(x).log1p(x)


def log2(x: Array | complex, /) -> Array:
    """Return the base-2 logarithm."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("log2", x)
    return backend_for_elementwise(x).log2(x)


def log10(x: Array | complex, /) -> Array:
    """Return the base-10 logarithm."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("log10", x)
    return backend_for_elementwise(x).log10(x)


def logaddexp(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `log(exp(x1) + exp(x2))` without overflow."""
    return backend_for_elementwise(x1, x2).logaddexp(x1, x2)


def sin(x: Array | complex, /) -> Array:
    """Return the sine of an angle in radians."""
    return backend_for_elementwise(x).sin(x)


def cos(x: Array | complex, /) -> Array:
    """Return the cosine of an angle in radians."""
    return backend_for_elementwise(x).cos(x)


def tan(x: Array | complex, /) -> Array:
    """Return the tangent of an angle in radians."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("tan", x)
    return backend_for_elementwise(x).tan(x)


def asin(x: Array | complex, /) -> Array:
    """Return the inverse sine."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("asin", x)
    return backend_for_elementwise(x).asin(x)


def acos(x: Array | complex, /) -> Array:
    """Return the inverse cosine."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("acos", x)
    return backend_for_elementwise(x).acos(x)


def atan(x: Array | complex, /) -> Array:
    """Return the inverse tangent."""
    return backend_for_elementwise(x).atan(x)


def atan2(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return the angle of the point `(x2, x1)`, in `[-pi, pi]`."""
    return backend_for_elementwise(x1, x2).atan2(x1, x2)


def sinh(x: Array | complex, /) -> Array:
    """Return the hyperbolic sine."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("sinh", x)
    return backend_for_elementwise(x).sinh(x)


def cosh(x: Array | complex, /) -> Array:
    """Return the hyperbolic cosine."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("cosh", x)
    return backend_for_elementwise(x).cosh(x)


def tanh(x: Array | complex, /) -> Array:
    """Return the hyperbolic tangent."""
    return backend_for_elementwise(x).tanh(x)


def asinh(x: Array | complex, /) -> Array:
    """Return the inverse hyperbolic sine."""
    return backend_for_elementwise(x).asinh(x)


def acosh(x: Array | complex, /) -> Array:
    """Return the inverse hyperbolic cosine."""
    return backend_for_elementwise(x).acosh(x)


def atanh(x: Array | complex, /) -> Array:
    """Return the inverse hyperbolic tangent."""
    return backend_for_elementwise(x).atanh(x)


def equal(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `x1 == x2`."""
    return backend_for_elementwise(x1, x2).equal(x1, x2)


def not_equal(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `x1 != x2`."""
    return backend_for_elementwise(x1, x2).not_equal(x1, x2)


def less(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `x1 < x2`."""
    return backend_for_elementwise(x1, x2).less(x1, x2)


def less_equal(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `x1 <= x2`."""
    return backend_for_elementwise(x1, x2).less_equal(x1, x2)


def greater(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `x1 > x2`."""
    return backend_for_elementwise(x1, x2).greater(x1, x2)


def greater_equal(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `x1 >= x2`."""
    return backend_for_elementwise(x1, x2).greater_equal(x1, x2)


def logical_and(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return whether both elements are nonzero."""
    return backend_for_elementwise(x1, x2).logical_and(x1, x2)


def logical_or(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return whether either element is nonzero."""
    return backend_for_elementwise(x1, x2).logical_or(x1, x2)


def logical_xor(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return whether exactly one element is nonzero."""
    return backend_for_elementwise(x1, x2).logical_xor(x1, x2)


def logical_not(x: Array | complex, /) -> Array:
    """Return whether each element is zero."""
    return backend_for_elementwise(x).logical_not(x)


def bitwise_and(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `x1 & x2`."""
    return backend_for_elementwise(x1, x2).bitwise_and(x1, x2)


def bitwise_or(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `x1 | x2`."""
    return backend_for_elementwise(x1, x2).bitwise_or(x1, x2)


def bitwise_xor(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `x1 ^ x2`."""
    return backend_for_elementwise(x1, x2).bitwise_xor(x1, x2)


def bitwise_invert(x: Array | complex, /) -> Array:
    """Return `~x`."""
    return backend_for_elementwise(x).bitwise_invert(x)


def bitwise_left_shift(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `x1 << x2`. Bits shifted past the width are lost."""
    return backend_for_elementwise(x1, x2).bitwise_left_shift(x1, x2)


def bitwise_right_shift(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `x1 >> x2`, keeping the sign."""
    return backend_for_elementwise(x1, x2).bitwise_right_shift(x1, x2)


def scale_fraction(high: Array | complex, low: Array | complex, count: Array | complex, /) -> Array:
    """Return `floor(f * count)` for the binary fraction `f` in two uint64s. A count of 0 is `2**64`."""
    return backend_for_elementwise(high, low, count).scale_fraction(high, low, count)


def chain_multiply(d: Array | complex, p: Array | complex, /) -> Array:
    """Return `d * p`, where zero times anything is zero."""
    return backend_for_elementwise(d, p).chain_multiply(d, p)


def chain_multiply_scaled(d: Array | complex, p: Array | complex, scale: Array | complex, /) -> Array:
    """Return `chain_multiply` of three operands, in one pass."""
    return backend_for_elementwise(d, p, scale).chain_multiply_scaled(d, p, scale)


def chain_carry(d: Array | complex, p: Array | complex, /) -> Array:
    """Like `chain_multiply`, but a zero in `d` keeps its sign."""
    return backend_for_elementwise(d, p).chain_carry(d, p)


def chain_mask(d: Array | complex, p: Array | complex, /) -> Array:
    """Like `chain_carry`, but a zero in `p` marks the element as unused."""
    return backend_for_elementwise(d, p).chain_mask(d, p)


def chain_used(d: Array | complex, p: Array | complex, /) -> Array:
    """Return `d * p`, but `d` where that is zero, and unused where `p` is."""
    return backend_for_elementwise(d, p).chain_used(d, p)


def chain_steep(d: Array | complex, p: Array | complex, /) -> Array:
    """Like `chain_carry`, but a computed zero in `d` does not stop an infinity."""
    return backend_for_elementwise(d, p).chain_steep(d, p)


def chain_forward(d: Array | complex, p: Array | complex, /) -> Array:
    """Return `d * p`, but unused where `d` is, or is finite and meets a zero."""
    return backend_for_elementwise(d, p).chain_forward(d, p)


def chain_power(d: Array | complex, p: Array | complex, scale: Array | complex, /) -> Array:
    """Return `d * p * scale`, but unused where `d` is."""
    return backend_for_elementwise(d, p, scale).chain_power(d, p, scale)


def marked(d: Array | complex, unused: Array | complex, /) -> Array:
    """Return `d`, with each zero marked as unused or as computed."""
    return backend_for_elementwise(d, unused).marked(d, unused)


def is_unused(d: Array | complex, /) -> Array:
    """Return whether each element is the mark of an unused one."""
    return backend_for_elementwise(d).is_unused(d)


def step(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return 1 where `x1 > x2`, a half where they are equal, and 0 elsewhere."""
    return backend_for_elementwise(x1, x2).step(x1, x2)


def expit(x: Array | complex, /) -> Array:
    """Return `1 / (1 + exp(-x))`."""
    return backend_for_elementwise(x).expit(x)


def log_expit(x: Array | complex, /) -> Array:
    """Return `log(expit(x))`."""
    return backend_for_elementwise(x).log_expit(x)


def logit(x: Array | complex, /) -> Array:
    """Return `log(x / (1 - x))`."""
    return backend_for_elementwise(x).logit(x)


def xlogy(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `x1 * log(x2)`, and 0 where `x1` is 0."""
    return backend_for_elementwise(x1, x2).xlogy(x1, x2)


def entr(x: Array | complex, /) -> Array:
    """Return `-x * log(x)`, 0 at 0, and minus infinity below."""
    return backend_for_elementwise(x).entr(x)


def rel_entr(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `x1 * log(x1 / x2)`, 0 where `x1` is 0, and infinity outside the domain."""
    return backend_for_elementwise(x1, x2).rel_entr(x1, x2)


def erf(x: Array | complex, /) -> Array:
    """Return the error function."""
    return backend_for_elementwise(x).erf(x)


def erfc(x: Array | complex, /) -> Array:
    """Return `1 - erf(x)`."""
    return backend_for_elementwise(x).erfc(x)


def erfinv(x: Array | complex, /) -> Array:
    """Return the inverse of `erf`."""
    return backend_for_elementwise(x).erfinv(x)


def ndtr(x: Array | complex, /) -> Array:
    """Return the cumulative distribution of the standard normal."""
    return backend_for_elementwise(x).ndtr(x)


def log_ndtr(x: Array | complex, /) -> Array:
    """Return `log(ndtr(x))`."""
    return backend_for_elementwise(x).log_ndtr(x)


def inverse_mills(x: Array | complex, /) -> Array:
    """Return the standard normal density over `ndtr(x)`."""
    return backend_for_elementwise(x).inverse_mills(x)


def ndtri(x: Array | complex, /) -> Array:
    """Return the inverse of `ndtr`."""
    return backend_for_elementwise(x).ndtri(x)


def gamma(x: Array | complex, /) -> Array:
    """Return the gamma function."""
    return backend_for_elementwise(x).gamma(x)


def gammaln(x: Array | complex, /) -> Array:
    """Return `log(abs(gamma(x)))`."""
    return backend_for_elementwise(x).gammaln(x)


def psi(x: Array | complex, /) -> Array:
    """Return the derivative of `gammaln`."""
    return backend_for_elementwise(x).psi(x)


def polygamma(order: Array | complex, x: Array | complex, /) -> Array:
    """Return a derivative of `psi`."""
    return backend_for_elementwise(order, x).polygamma(order, x)


def riemann_zeta(order: Array | complex, x: Array | complex, /) -> Array:
    """Return a derivative of Riemann's zeta function, of an order from 0 to 64."""
    return backend_for_elementwise(order, x).riemann_zeta(order, x)


def hurwitz_zeta(order: Array | complex, x: Array | complex, q: Array | complex, /) -> Array:
    """Return a derivative in `x` of Hurwitz's zeta function, of an order from 0 to 64."""
    return backend_for_elementwise(order, x, q).hurwitz_zeta(order, x, q)


def bessel_i(order: Array | complex, x: Array | complex, /) -> Array:
    """Return the modified Bessel function of the first kind, of a whole order from -64 to 64."""
    return backend_for_elementwise(order, x).bessel_i(order, x)


def bessel_ie(order: Array | complex, x: Array | complex, /) -> Array:
    """Return `bessel_i(order, x) * exp(-abs(x))`."""
    return backend_for_elementwise(order, x).bessel_ie(order, x)


def gammainc(a: Array | complex, x: Array | complex, /) -> Array:
    """Return the regularised lower incomplete gamma function."""
    return backend_for_elementwise(a, x).gammainc(a, x)


def gammaincc(a: Array | complex, x: Array | complex, /) -> Array:
    """Return `1 - gammainc(a, x)`."""
    return backend_for_elementwise(a, x).gammaincc(a, x)


def gamma_density(a: Array | complex, x: Array | complex, /) -> Array:
    """Return `x**(a - 1) * exp(-x) / gamma(a)`."""
    return backend_for_elementwise(a, x).gamma_density(a, x)


def betainc(a: Array | complex, b: Array | complex, x: Array | complex, /) -> Array:
    """Return the regularised incomplete beta function."""
    return backend_for_elementwise(a, b, x).betainc(a, b, x)


def beta_density(a: Array | complex, b: Array | complex, x: Array | complex, /) -> Array:
    """Return `x**(a - 1) * (1 - x)**(b - 1) / beta(a, b)`."""
    return backend_for_elementwise(a, b, x).beta_density(a, b, x)


def empty(shape: int | Sequence[int], *, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Array:
    """Return an array whose elements are not set."""
    device = as_device(device)
    return set_scalar(backend_on(device).empty(shape, dtype, device), False)


def zeros(shape: int | Sequence[int], *, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Array:
    """Return an array of zeros."""
    device = as_device(device)
    return set_scalar(backend_on(device).zeros(shape, dtype, device), False)


def ones(shape: int | Sequence[int], *, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Array:
    """Return an array of ones."""
    device = as_device(device)
    return set_scalar(backend_on(device).ones(shape, dtype, device), False)


def full(
    shape: int | Sequence[int], fill_value: complex, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Array:
    """Return an array with `fill_value` in every element."""
    device = as_device(device)
    return set_scalar(backend_on(device).full(shape, fill_value, dtype, device), False)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Array:
    """Return a matrix with ones on the `k`th diagonal and zeros elsewhere."""
    device = as_device(device)
    return backend_on(device).eye(n_rows, n_cols, k, dtype, device)


def arange(
    start: complex,
    /,
    stop: complex | None = None,
    step: complex = 1,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Array:
    """Return the values from `start` up to but excluding `stop`, `step` apart."""
    device = as_device(device)
    return backend_on(device).arange(start, stop, step, dtype, device)


def linspace(
    start: complex,
    stop: complex,
    /,
    num: int,
    *,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Array:
    """Return `num` evenly spaced values from `start` to `stop`."""
    device = as_device(device)
    return backend_on(device).linspace(start, stop, num, endpoint, dtype, device)


def philox(
    shape: int | Sequence[int], key: int, draw: int, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Array:
    """Return one draw of a Philox stream: random bits as uint32 or uint64, or floats in `[0, 1)`."""
    device = as_device(device)
    return backend_on(device).philox(shape, key, draw, dtype, device)


def philox_position(key: int, draw: int, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Array:
    """Return a stream's key, the number of a draw and 0, for `philox_at`. The dtype is int64."""
    device = as_device(device)
    return backend_on(device).philox_position(key, draw, dtype, device)


def philox_at(positions: Array, shape: int | Sequence[int], dtype: DTypeLike, /) -> Array:
    """Return for each key, draw and member along the last axis that member's part of a draw of `philox`."""
    return backend_for_arrays(positions).philox_at(positions, shape, dtype)


def subview(x: Array, key: ViewKey, /) -> Array:
    """Return the view that integers, slices, `None` and `...` select."""
    return backend_for_arrays(x).subview(x, key)


def reshape(x: Array, /, shape: int | Sequence[int], *, copy: bool | None = None) -> Array:
    """Return the same elements in a new shape, as a view where possible. One length may be -1."""
    return backend_for_arrays(x).reshape(x, shape, copy)


def permute_dims(x: Array, /, axes: int | Sequence[int]) -> Array:
    """Return a view whose `i`th axis is axis `axes[i]` of `x`."""
    return backend_for_arrays(x).permute_dims(x, axes)


def matrix_transpose(x: Array, /) -> Array:
    """Return a view with the last two axes swapped."""
    return backend_for_arrays(x).matrix_transpose(x)


def broadcast_to(x: Array, /, shape: int | Sequence[int]) -> Array:
    """Return a read-only view of `x` broadcast to `shape`."""
    return backend_for_arrays(x).broadcast_to(x, shape)


def expand_dims(x: Array, /, axis: int | Sequence[int] = 0) -> Array:
    """Return a view with axes of length 1 at the given positions of the result."""
    return backend_for_arrays(x).expand_dims(x, axis)


def squeeze(x: Array, /, axis: int | Sequence[int] | None = None) -> Array:
    """Return a view without the given axes of length 1, or without all of them."""
    return backend_for_arrays(x).squeeze(x, axis)


def flip(x: Array, /, *, axis: int | Sequence[int] | None = None) -> Array:
    """Return a view reversed along the given axes, or along all."""
    return backend_for_arrays(x).flip(x, axis)


def diagonal(x: Array, /, *, offset: int = 0) -> Array:
    """Return a read-only view of a diagonal of each matrix. A positive `offset` is above the main one."""
    return backend_for_arrays(x).diagonal(x, offset)


def real(x: Array, /) -> Array:
    """Return a view of the real part."""
    return backend_for_arrays(x).real(x)


def imag(x: Array, /) -> Array:
    """Return a view of the imaginary part, or read-only zeros for real `x`."""
    return backend_for_arrays(x).imag(x)


def view_as_real(x: Array, /) -> Array:
    """Return a real view of a complex array, with a new last axis for the two parts."""
    return backend_for_arrays(x).view_as_real(x)


def strided(x: Array, shape: int | Sequence[int], strides: int | Sequence[int], offset: int, /) -> Array:
    """Return a view that replaces the last axis with `shape`. Strides and offset count its elements."""
    return backend_for_arrays(x).strided(x, shape, strides, offset)


def bitcast(x: Array, dtype: DTypeLike, /) -> Array:
    """Return a view of the same bytes as `dtype`. A different item size rescales a dense last axis."""
    return backend_for_arrays(x).bitcast(x, dtype)


def cast(x: Array, dtype: DTypeLike, /, *, row_major: bool = False) -> Array:
    """Return a dense copy as `dtype`, with its axes in the memory order of `x` unless `row_major`."""
    return set_scalar(backend_for_arrays(x).cast(x, dtype, row_major), x)


def transfer(x: Array, device: DeviceLike, /) -> Array:
    """Return a copy on `device`."""
    device = as_device(device)
    return set_scalar(backend_for_arrays(x).transfer(x, device), x)


def concat(arrays: Sequence[Array], /, *, axis: int | None = 0) -> Array:
    """Join arrays along an existing axis, or flattened if `axis` is None."""
    arrays = tuple(arrays)
    return backend_for_arrays(*arrays).concat(arrays, axis)


def stack(arrays: Sequence[Array], /, *, axis: int = 0) -> Array:
    """Join arrays of one shape along a new axis."""
    arrays = tuple(arrays)
    return backend_for_arrays(*arrays).stack(arrays, axis)


def assign(x: Array, value: Array | complex, /) -> None:
    """Write `value`, broadcast and cast, into `x`."""
    backend_for_write(x, value).assign(x, value)


def update(x: Array, op: str, value: Array | complex, /) -> None:
    """Write `op(x, value)` into `x`, where `op` names a binary elementwise row."""
    backend_for_write(x, value).update(x, op, value)


def gather(x: Array, indices: Sequence[Array], axis: int, /) -> Array:
    """Index consecutive axes, from `axis` on, with integer arrays that broadcast together."""
    indices = tuple(indices)
    return backend_for_arrays(x, *indices).gather(x, indices, axis)


def place(x: Array, indices: Sequence[Array], axis: int, value: Array | complex, /) -> None:
    """Write `value` to the elements that `gather` would read. Of repeated indices, the last wins."""
    indices = tuple(indices)
    backend_for_write(x, *indices, value).place(x, indices, axis, value)


def accumulate(x: Array, indices: Sequence[Array], axis: int, value: Array | complex, /) -> None:
    """Add `value` to the elements that `gather` would read. Repeated indices all count."""
    indices = tuple(indices)
    backend_for_write(x, *indices, value).accumulate(x, indices, axis, value)


def compress(x: Array, mask: Array, /) -> Array:
    """Return, in one dimension, the elements where a mask of the same shape is true."""
    return backend_for_arrays(x, mask).compress(x, mask)


def masked_fill(x: Array, mask: Array, value: Array | complex, /) -> None:
    """Write `value` where `mask` is true. Both broadcast to the shape of `x`."""
    backend_for_write(x, mask, value).masked_fill(x, mask, value)


def coordinates(x: Array, /) -> Array:
    """Return the indices of the nonzero elements, with one row per axis."""
    return backend_for_arrays(x).coordinates(x)


def repeat_indices(counts: Array, /) -> Array:
    """Return each index `i` of a vector, `counts[i]` times."""
    return backend_for_arrays(counts).repeat_indices(counts)


def sort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """Return a copy sorted along an axis. NaN counts as largest, and the sort is always stable."""
    return backend_for_arrays(x).sort(x, axis, descending, stable)


def argsort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """Return the indices that sort along an axis. NaN counts as largest, and ties keep their order."""
    return backend_for_arrays(x).argsort(x, axis, descending, stable)


def ranked(x: Array, ranks: Array, /) -> Array:
    """Return the real elements that `sort` would put at these places of the last axis, without sorting."""
    return backend_for_arrays(x, ranks).ranked(x, ranks)


def bisect(ordered: Array, values: Array, right: bool, /) -> Array:
    """Return where each value would go in an ascending vector: before its equals, or to their right."""
    return backend_for_arrays(ordered, values).bisect(ordered, values, right)


def item(x: Array, /) -> Any:
    """Return the only element as a Python scalar."""
    return backend_for_arrays(x).item(x)


def is_contiguous(x: Array, /) -> bool:
    """Return whether the elements lie densely in row-major order."""
    return backend_for_arrays(x).is_contiguous(x)


def sum(
    x: Array, /, *, axis: int | Sequence[int] | None = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Array:
    """Return the sum over the given axes. Booleans and small integers widen to 64 bits."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("sum", x)
    return backend_for_arrays(x).sum(x, axis, dtype, keepdims)


def prod(
    x: Array, /, *, axis: int | Sequence[int] | None = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Array:
    """Return the product over the given axes. Booleans and small integers widen to 64 bits."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("prod", x)
    return backend_for_arrays(x).prod(x, axis, dtype, keepdims)


def mean(x: Array, /, *, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Array:
    """Return the arithmetic mean over the given axes."""
    return backend_for_arrays(x).mean(x, axis, keepdims)


def max(x: Array, /, *, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Array:
    """Return the largest element over the given axes, or NaN if there is one."""
    return backend_for_arrays(x).max(x, axis, keepdims)


def min(x: Array, /, *, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Array:
    """Return the smallest element over the given axes, or NaN if there is one."""
    return backend_for_arrays(x).min(x, axis, keepdims)


def all(x: Array, /, *, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Array:
    """Return whether every element over the given axes is nonzero."""
    return backend_for_arrays(x).all(x, axis, keepdims)


def any(x: Array, /, *, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Array:
    """Return whether some element over the given axes is nonzero."""
    return backend_for_arrays(x).any(x, axis, keepdims)


def count_nonzero(x: Array, /, *, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Array:
    """Return the number of nonzero elements over the given axes."""
    return backend_for_arrays(x).count_nonzero(x, axis, keepdims)


def argmax(x: Array, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    """Return the index of the first largest element or NaN, along an axis or in the flattened array."""
    return backend_for_arrays(x).argmax(x, axis, keepdims)


def argmin(x: Array, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    """Return the index of the first smallest element or NaN, along an axis or in the flattened array."""
    return backend_for_arrays(x).argmin(x, axis, keepdims)


def logsumexp(x: Array, /, *, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Array:
    """Return `log(sum(exp(x)))` over the given axes, without overflow."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("logsumexp", x)
    return backend_for_arrays(x).logsumexp(x, axis, keepdims)


def var(
    x: Array, /, *, axis: int | Sequence[int] | None = None, correction: float = 0.0, keepdims: bool = False
) -> Array:
    """Return the sum of squared deviations over the given axes, divided by `N - correction`."""
    return backend_for_arrays(x).var(x, axis, correction, keepdims)


def std(
    x: Array, /, *, axis: int | Sequence[int] | None = None, correction: float = 0.0, keepdims: bool = False
) -> Array:
    """Return the square root of `var`, which may fit where `var` does not."""
    return backend_for_arrays(x).std(x, axis, correction, keepdims)


def euclidean_norm(x: Array, /, *, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Array:
    """Return the root of the sum of squared magnitudes, without needless overflow or underflow."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("euclidean_norm", x)
    return backend_for_arrays(x).euclidean_norm(x, axis, keepdims)


def cumulative_sum(
    x: Array, /, *, axis: int | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Array:
    """Return the running sums along an axis, which a vector may omit."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("cumulative_sum", x)
    return backend_for_arrays(x).cumulative_sum(x, axis, dtype, include_initial)


def cumulative_prod(
    x: Array, /, *, axis: int | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Array:
    """Return the running products along an axis, which a vector may omit."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("cumulative_prod", x)
    return backend_for_arrays(x).cumulative_prod(x, axis, dtype, include_initial)


def cumulative_max(x: Array, /, *, axis: int | None = None) -> Array:
    """Return the running maxima along an axis, which a vector may omit. NaN spreads."""
    return backend_for_arrays(x).cumulative_max(x, axis)


def cumulative_min(x: Array, /, *, axis: int | None = None) -> Array:
    """Return the running minima along an axis, which a vector may omit. NaN spreads."""
    return backend_for_arrays(x).cumulative_min(x, axis)


def matmul(x1: Array, x2: Array, /) -> Array:
    """Return the matrix product, broadcasting over leading axes."""
    if active.casting:
        x1, x2 = loaded("casting").cast_operands("matmul", x1, x2)
    return backend_for_arrays(x1, x2).matmul(x1, x2)


def cholesky(x: Array, /, *, upper: bool = False) -> Array:
    """Return the Cholesky factor of Hermitian positive definite matrices, reading that triangle alone."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("cholesky", x)
    return backend_for_arrays(x).cholesky(x, upper)


def solve(x1: Array, x2: Array, /) -> Array:
    """Return `y` such that `x1 @ y == x2`. A one-dimensional `x2` is a single right-hand side."""
    if active.casting:
        x1, x2 = loaded("casting").cast_operands("solve", x1, x2)
    return backend_for_arrays(x1, x2).solve(x1, x2)


def triangular_solve(x1: Array, x2: Array, lower: bool, unit: bool, /) -> Array:
    """Like `solve`, reading one triangle of `x1`, and if `unit`, taking its diagonal as ones."""
    return backend_for_arrays(x1, x2).triangular_solve(x1, x2, lower, unit)


def pivoted_lu(x: Array, /) -> tuple[Array, ...]:
    """Return both LU factors in one matrix, and the row that each row was swapped with."""
    return backend_for_arrays(x).pivoted_lu(x)


def row_order(pivots: Array, rows: int, /) -> Array:
    """Return the order in which the swaps along the last axis leave so many rows."""
    return backend_for_arrays(pivots).row_order(pivots, rows)


def inv(x: Array, /) -> Array:
    """Return the inverse of square matrices."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("inv", x)
    return backend_for_arrays(x).inv(x)


def det(x: Array, /) -> Array:
    """Return the determinant of square matrices."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("det", x)
    return backend_for_arrays(x).det(x)


def slogdet(x: Array, /) -> tuple[Array, ...]:
    """Return the sign of the determinant and the logarithm of its magnitude."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("slogdet", x)
    return backend_for_arrays(x).slogdet(x)


def qr(x: Array, /, *, mode: str = "reduced") -> tuple[Array, ...]:
    """Return `Q` and `R`; `mode` is "reduced" or "complete"."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("qr", x)
    return backend_for_arrays(x).qr(x, mode)


def svd(x: Array, /, *, full_matrices: bool = True) -> tuple[Array, ...]:
    """Return `U`, the descending singular values, and `Vh`."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("svd", x)
    return backend_for_arrays(x).svd(x, full_matrices)


def svdvals(x: Array, /) -> Array:
    """Return the singular values, in descending order."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("svdvals", x)
    return backend_for_arrays(x).svdvals(x)


def eigh(x: Array, /) -> tuple[Array, ...]:
    """Return the ascending eigenvalues and the eigenvectors of Hermitian matrices."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("eigh", x)
    return backend_for_arrays(x).eigh(x)


def eigvalsh(x: Array, /) -> Array:
    """Return the ascending eigenvalues of Hermitian matrices, reading the lower triangle alone."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("eigvalsh", x)
    return backend_for_arrays(x).eigvalsh(x)


def eig(x: Array, /) -> tuple[Array, ...]:
    """Return the complex eigenvalues and unit right eigenvectors of square matrices."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("eig", x)
    return backend_for_arrays(x).eig(x)


def eigvals(x: Array, /) -> Array:
    """Return the complex eigenvalues of square matrices."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("eigvals", x)
    return backend_for_arrays(x).eigvals(x)


def fft_c2c(x: Array, /, n: int, axis: int, inverse: bool, scale: float) -> Array:
    """Return `scale` times the transform of complex data. `inverse` makes the exponent positive."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("fft_c2c", x)
    return backend_for_arrays(x).fft_c2c(x, n, axis, inverse, scale)


def fft_r2c(x: Array, /, n: int, axis: int, inverse: bool, scale: float) -> Array:
    """Return the first `n // 2 + 1` terms of `fft_c2c` for real data."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("fft_r2c", x)
    return backend_for_arrays(x).fft_r2c(x, n, axis, inverse, scale)


def fft_c2r(x: Array, /, n: int, axis: int, inverse: bool, scale: float) -> Array:
    """Return the real `fft_c2c` of Hermitian data, given its first `n // 2 + 1` terms."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("fft_c2r", x)
    return backend_for_arrays(x).fft_c2r(x, n, axis, inverse, scale)


def relu(x: Array | complex, /) -> Array:
    """Return `maximum(x, 0)`, with the derivative 0 at 0."""
    return backend_for_elementwise(x).relu(x)


def where_positive(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return `x1` where `x2` is positive or NaN, and 0 elsewhere."""
    return backend_for_elementwise(x1, x2).where_positive(x1, x2)


def leaky_relu(x: Array | complex, slope: Array | complex, /) -> Array:
    """Return `x` where it is positive, and `x * slope` elsewhere."""
    return backend_for_elementwise(x, slope).leaky_relu(x, slope)


def leaky_relu_backward(g: Array | complex, x: Array | complex, slope: Array | complex, /) -> Array:
    """Return `g` times the derivative of `leaky_relu`."""
    return backend_for_elementwise(g, x, slope).leaky_relu_backward(g, x, slope)


def sigmoid(x: Array | complex, /) -> Array:
    """Return `expit(x)`, computed in its own precision."""
    return backend_for_elementwise(x).sigmoid(x)


def silu(x: Array | complex, /) -> Array:
    """Return `x * sigmoid(x)`."""
    return backend_for_elementwise(x).silu(x)


def silu_backward(g: Array | complex, x: Array | complex, /) -> Array:
    """Return `g` times the derivative of `silu`."""
    return backend_for_elementwise(g, x).silu_backward(g, x)


def gelu(x: Array | complex, /) -> Array:
    """Return `x * ndtr(x)`."""
    return backend_for_elementwise(x).gelu(x)


def gelu_backward(g: Array | complex, x: Array | complex, /) -> Array:
    """Return `g` times the derivative of `gelu`."""
    return backend_for_elementwise(g, x).gelu_backward(g, x)


def gelu_tanh(x: Array | complex, /) -> Array:
    """Return the usual approximation of `gelu` by `tanh`."""
    return backend_for_elementwise(x).gelu_tanh(x)


def gelu_tanh_backward(g: Array | complex, x: Array | complex, /) -> Array:
    """Return `g` times the derivative of `gelu_tanh`."""
    return backend_for_elementwise(g, x).gelu_tanh_backward(g, x)


def multiply_add(x1: Array | complex, x2: Array | complex, x3: Array | complex, /) -> Array:
    """Return `x1 * x2 + x3`, in one pass."""
    return backend_for_elementwise(x1, x2, x3).multiply_add(x1, x2, x3)


def linear(x: Array, weight: Array, bias: Array | complex, /) -> Array:
    """Return `x @ weight.T + bias`."""
    if active.casting:
        x, weight, bias = loaded("casting").cast_operands("linear", x, weight, bias)
    return backend_for_layer(2, x, weight, bias).linear(x, weight, bias)


def embedding(weight: Array, indices: Array, /) -> Array:
    """Return the rows of a matrix at indices that are not negative."""
    return backend_for_arrays(weight, indices).embedding(weight, indices)


def softmax(x: Array, axis: int, log: bool, /) -> Array:
    """Return the softmax along an axis, or its logarithm."""
    if active.casting:
        (x,) = loaded("casting").cast_operands("softmax", x)
    return backend_for_arrays(x).softmax(x, axis, log)


def softmax_backward(g: Array, y: Array, axis: int, log: bool, /) -> Array:
    """Return the cotangent of the input of `softmax`, given its result `y`."""
    return backend_for_arrays(g, y).softmax_backward(g, y, axis, log)


def cross_entropy(x: Array, targets: Array, ignored: int, /) -> Array:
    """Return minus the log-softmax along the last axis at each target, and 0 where that is `ignored`."""
    return backend_for_arrays(x, targets).cross_entropy(x, targets, ignored)


def cross_entropy_backward(g: Array, x: Array, targets: Array, ignored: int, /) -> Array:
    """Return the cotangent of the input of `cross_entropy`."""
    return backend_for_arrays(g, x, targets).cross_entropy_backward(g, x, targets, ignored)


def layer_norm(x: Array, weight: Array | complex, bias: Array | complex, eps: float, centred: bool, /) -> Array:
    """Scale the last axis to a mean square of 1, after taking away its mean if `centred`."""
    return backend_for_layer(1, x, weight, bias).layer_norm(x, weight, bias, eps, centred)


def layer_norm_backward(g: Array, x: Array, weight: Array | complex, eps: float, centred: bool, /) -> tuple[Array, ...]:
    """Return the cotangents of the input, the weight and the bias of `layer_norm`."""
    return backend_for_layer(2, g, x, weight).layer_norm_backward(g, x, weight, eps, centred)


def channel_norm(
    x: Array, weight: Array | complex, bias: Array | complex, groups: int, eps: float, /
) -> tuple[Array, ...]:
    """Standardise each sample's groups of channels, or if 0, each channel. Return means and variances too."""
    return backend_for_layer(1, x, weight, bias).channel_norm(x, weight, bias, groups, eps)


def channel_norm_backward(g: Array, x: Array, weight: Array | complex, groups: int, eps: float, /) -> tuple[Array, ...]:
    """Return the cotangents of the input, the weight and the bias of `channel_norm`."""
    return backend_for_layer(2, g, x, weight).channel_norm_backward(g, x, weight, groups, eps)


def attention(query: Array, key: Array, value: Array, mask: Array | complex, scale: float, causal: bool, /) -> Array:
    """Return `softmax(query @ key.mT * scale + mask) @ value`, and zeros for a query that sees no key."""
    if active.casting:
        query, key, value, mask = loaded("casting").cast_operands("attention", query, key, value, mask)
    return backend_for_layer(3, query, key, value, mask).attention(query, key, value, mask, scale, causal)


def attention_backward(
    g: Array, query: Array, key: Array, value: Array, mask: Array | complex, scale: float, causal: bool, /
) -> tuple[Array, ...]:
    """Return the cotangents of the query, the key and the value of `attention`."""
    return backend_for_layer(4, g, query, key, value, mask).attention_backward(
        g, query, key, value, mask, scale, causal
    )


def rnn(inputs: Array, hidden: Array, weight: Array, rectified: bool, /) -> Array:
    """Return each step's hidden state, by `relu` or `tanh`, from projected inputs of `(steps, batch, n)`."""
    if active.casting:
        inputs, hidden, weight = loaded("casting").cast_operands("rnn", inputs, hidden, weight)
    return backend_for_arrays(inputs, hidden, weight).rnn(inputs, hidden, weight, rectified)


def rnn_backward(g: Array, states: Array, weight: Array, rectified: bool, /) -> tuple[Array, ...]:
    """Return the cotangents of the inputs and the hidden state of `rnn`."""
    return backend_for_arrays(g, states, weight).rnn_backward(g, states, weight, rectified)


def lstm(inputs: Array, hidden: Array, cell: Array, weight: Array, /) -> tuple[Array, ...]:
    """Return each step's hidden state, cell and gates, from projected inputs of `(steps, batch, 4 * n)`."""
    if active.casting:
        inputs, hidden, cell, weight = loaded("casting").cast_operands("lstm", inputs, hidden, cell, weight)
    return backend_for_arrays(inputs, hidden, cell, weight).lstm(inputs, hidden, cell, weight)


def lstm_backward(
    g_hidden: Array, g_cells: Array, gates: Array, cells: Array, cell: Array, weight: Array, /
) -> tuple[Array, ...]:
    """Return the cotangents of the inputs, the hidden state and the cell of `lstm`."""
    return backend_for_arrays(g_hidden, g_cells, gates, cells, cell, weight).lstm_backward(
        g_hidden, g_cells, gates, cells, cell, weight
    )


def gru(inputs: Array, hidden: Array, weight: Array, bias: Array | complex, /) -> tuple[Array, ...]:
    """Return each step's hidden state and gates, from projected inputs of `(steps, batch, 3 * n)`."""
    if active.casting:
        inputs, hidden, weight, bias = loaded("casting").cast_operands("gru", inputs, hidden, weight, bias)
    return backend_for_layer(3, inputs, hidden, weight, bias).gru(inputs, hidden, weight, bias)


def gru_backward(g: Array, gates: Array, before: Array, weight: Array, /) -> tuple[Array, ...]:
    """Return the cotangents of the inputs, the hidden state and the products with the weight of `gru`."""
    return backend_for_arrays(g, gates, before, weight).gru_backward(g, gates, before, weight)


def convolve(
    x: Array,
    weight: Array,
    bias: Array | complex,
    size: int | Sequence[int],
    stride: int | Sequence[int],
    padding: int | Sequence[int],
    dilation: int | Sequence[int],
    groups: int,
    /,
) -> Array:
    """Return the correlation of images with a weight of shape `(outputs, channels / groups, *window)`."""
    if active.casting:
        x, weight, bias = loaded("casting").cast_operands("convolve", x, weight, bias)
    return backend_for_layer(2, x, weight, bias).convolve(x, weight, bias, size, stride, padding, dilation, groups)


def convolve_transposed(
    x: Array,
    weight: Array,
    bias: Array | complex,
    size: int | Sequence[int],
    stride: int | Sequence[int],
    padding: int | Sequence[int],
    dilation: int | Sequence[int],
    groups: int,
    /,
) -> Array:
    """Return the transpose of `convolve` in its images, plus a bias."""
    if active.casting:
        x, weight, bias = loaded("casting").cast_operands("convolve_transposed", x, weight, bias)
    return backend_for_layer(2, x, weight, bias).convolve_transposed(
        x, weight, bias, size, stride, padding, dilation, groups
    )


def convolve_weights(
    x: Array,
    g: Array,
    window: int | Sequence[int],
    stride: int | Sequence[int],
    padding: int | Sequence[int],
    dilation: int | Sequence[int],
    groups: int,
    /,
) -> Array:
    """Return the transpose of `convolve` in its weight."""
    return backend_for_arrays(x, g).convolve_weights(x, g, window, stride, padding, dilation, groups)


def max_pool(
    x: Array,
    size: int | Sequence[int],
    window: int | Sequence[int] | None = None,
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] | None = None,
    dilation: int | Sequence[int] | None = None,
    /,
) -> tuple[Array, ...]:
    """Return the maximum of each window, and its place in the flattened space."""
    return backend_for_arrays(x).max_pool(x, size, window, stride, padding, dilation)


def unpool(x: Array, places: Array, size: int | Sequence[int], /) -> Array:
    """Return images of zeros, with each element of `x` added at its place."""
    return backend_for_arrays(x, places).unpool(x, places, size)


def sum_pool(
    x: Array,
    size: int | Sequence[int],
    window: int | Sequence[int] | None = None,
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] | None = None,
    /,
) -> Array:
    """Return the sum of each window."""
    return backend_for_arrays(x).sum_pool(x, size, window, stride, padding)


def sum_unpool(
    x: Array,
    size: int | Sequence[int],
    window: int | Sequence[int] | None = None,
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] | None = None,
    /,
) -> Array:
    """Return the transpose of `sum_pool`."""
    return backend_for_arrays(x).sum_unpool(x, size, window, stride, padding)


def adam_step(
    param: Array,
    exp_avg: Array,
    exp_avg_sq: Array,
    peak: Array | complex,
    grad: Array,
    beta1: float,
    beta2: float,
    step_size: float,
    root_correction: float,
    eps: float,
    l2: float,
    shrink: float,
    maximize: bool,
    /,
) -> None:
    """Update a parameter and its two averages, and for AMSGrad their `peak`, unless that is a number."""
    backend_for_writes(4, param, exp_avg, exp_avg_sq, peak, grad).adam_step(
        param, exp_avg, exp_avg_sq, peak, grad, beta1, beta2, step_size, root_correction, eps, l2, shrink, maximize
    )


def dequantize(weight: Array, format: str, /) -> Array:
    """Return the float32 values of each quantized row."""
    return backend_for_arrays(weight).dequantize(weight, format)


def quantized_linear(x: Array, weight: Array, bias: Array | complex, format: str, /) -> Array:
    """Return `linear` with a quantized weight, in the dtype of `x`."""
    return backend_for_layer(2, x, weight, bias).quantized_linear(x, weight, bias, format)


def integer_linear(x: Array, weight: Array, x_zero: Array | complex, weight_zero: Array | complex, /) -> Array:
    """Return `(x - x_zero) @ (weight - weight_zero[:, None]).T` as int32, for bytes and one `x_zero`."""
    return backend_for_layer(2, x, weight, x_zero, weight_zero).integer_linear(x, weight, x_zero, weight_zero)


def window_maxima(
    x: Array,
    size: int | Sequence[int],
    window: int | Sequence[int] | None = None,
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] | None = None,
    dilation: int | Sequence[int] | None = None,
    /,
) -> Array:
    """Return the first result of `max_pool` alone."""
    return backend_for_arrays(x).window_maxima(x, size, window, stride, padding, dilation)


def finished_linear(
    x: Array, weight: Array, bias: Array | complex, format: str, finish: str, operands: Sequence[Array], /
) -> Array:
    """Return `quantized_linear`, or `linear` if the format is empty, after a finish."""
    operands = tuple(operands)
    return backend_for_arrays(x, weight, bias, *operands).finished_linear(x, weight, bias, format, finish, operands)


def finished_integer_linear(
    x: Array,
    weight: Array,
    x_zero: Array | complex,
    weight_zero: Array | complex,
    finish: str,
    operands: Sequence[Array],
    /,
) -> Array:
    """Return `integer_linear` as float32, after a finish."""
    operands = tuple(operands)
    return backend_for_arrays(x, weight, x_zero, weight_zero, *operands).finished_integer_linear(
        x, weight, x_zero, weight_zero, finish, operands
    )


def finished_convolve(
    x: Array,
    weight: Array,
    bias: Array | complex,
    size: int | Sequence[int],
    stride: int | Sequence[int],
    padding: int | Sequence[int],
    dilation: int | Sequence[int],
    groups: int,
    finish: str,
    operands: Sequence[Array],
    /,
) -> Array:
    """Return `convolve` after a finish."""
    operands = tuple(operands)
    return backend_for_arrays(x, weight, bias, *operands).finished_convolve(
        x, weight, bias, size, stride, padding, dilation, groups, finish, operands
    )


def fmax(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return the larger of each pair, or the one that is not NaN."""
    return backend_for_elementwise(x1, x2).fmax(x1, x2)


def fmin(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return the smaller of each pair, or the one that is not NaN."""
    return backend_for_elementwise(x1, x2).fmin(x1, x2)


def exp2(x: Array | complex, /) -> Array:
    """Return `2**x`."""
    return backend_for_elementwise(x).exp2(x)


def scale_by_power(x: Array | complex, exponent: Array | complex, /) -> Array:
    """Return `x * 2**n`, rounded once, where `n` is `exponent` rounded towards zero."""
    return backend_for_elementwise(x, exponent).scale_by_power(x, exponent)


def binary_exponent(x: Array | complex, /) -> Array:
    """Return the least `n` with `abs(x) < 2**n`, or 0 where `x` is 0 or is not finite."""
    return backend_for_elementwise(x).binary_exponent(x)


def gcd(x1: Array | complex, x2: Array | complex, /) -> Array:
    """Return the greatest common divisor of the magnitudes."""
    return backend_for_elementwise(x1, x2).gcd(x1, x2)


def count_bits(x: Array | complex, /) -> Array:
    """Return how many bits of the magnitude are set."""
    return backend_for_elementwise(x).count_bits(x)


def swap_bytes(x: Array | complex, /) -> Array:
    """Return the elements with their bytes reversed."""
    return backend_for_elementwise(x).swap_bytes(x)


def gamma_variate(shape: Array | complex, normal: Array | complex, seed: Array | complex, /) -> Array:
    """Return gamma variates, given standard normal ones. `seed` is uniform on `[0, 1)`."""
    return backend_for_elementwise(shape, normal, seed).gamma_variate(shape, normal, seed)


def poisson_variate(mean: Array | complex, seed: Array | complex, /) -> Array:
    """Return Poisson variates. `seed` is uniform on `[0, 1)`."""
    return backend_for_elementwise(mean, seed).poisson_variate(mean, seed)


def binomial_variate(n: Array | complex, p: Array | complex, seed: Array | complex, /) -> Array:
    """Return binomial variates. `seed` is uniform on `[0, 1)`."""
    return backend_for_elementwise(n, p, seed).binomial_variate(n, p, seed)


def zipf_variate(a: Array | complex, seed: Array | complex, /) -> Array:
    """Return Zipf variates below `2**63`. `seed` is uniform on `[0, 1)`."""
    return backend_for_elementwise(a, seed).zipf_variate(a, seed)


def vonmises_variate(kappa: Array | complex, seed: Array | complex, /) -> Array:
    """Return von Mises variates about 0. `seed` is uniform on `[0, 1)`."""
    return backend_for_elementwise(kappa, seed).vonmises_variate(kappa, seed)


def hypergeometric_variate(urn: Array | complex, n: Array | complex, bits: Array | complex, /) -> Array:
    """Return how many of `n` items are good, of `urn >> 32` good and `urn % 2**32` bad ones."""
    return backend_for_elementwise(urn, n, bits).hypergeometric_variate(urn, n, bits)


def argpartition(x: Array, first: int, last: int, /) -> Array:
    """Return indices that sort the ranks `first` to `last` of the last axis, and partition the rest."""
    return backend_for_arrays(x).argpartition(x, first, last)


def partition(x: Array, first: int, last: int, /) -> Array:
    """Return the elements in the order of `argpartition`."""
    return backend_for_arrays(x).partition(x, first, last)


def pack_bits(x: Array, is_big: bool, /) -> Array:
    """Return each eight truths of the last axis as a uint8, from its top bit if `is_big`."""
    return backend_for_arrays(x).pack_bits(x, is_big)


def unpack_bits(x: Array, is_big: bool, /) -> Array:
    """Return the inverse of `pack_bits`, as uint8."""
    return backend_for_arrays(x).unpack_bits(x, is_big)


def conjugate_dot(x1: Array, x2: Array, /) -> Array:
    """Return `conj(x1) @ x2`, for complex vectors."""
    return backend_for_arrays(x1, x2).conjugate_dot(x1, x2)


def interpolate(x: Array, knots: Array, values: Array, /) -> Array:
    """Return the broken line through `values` at the ascending `knots`, which is flat beyond them, at `x`."""
    return backend_for_arrays(x, knots, values).interpolate(x, knots, values)


def correlate(x: Array, weights: Array, /) -> Array:
    """Return the product of `weights` with each window of their length in the vector `x`."""
    return backend_for_arrays(x, weights).correlate(x, weights)
