"""Special functions, with the names, signatures, edge values and result dtypes of `scipy.special`.

Arguments may be arrays of any real dtype, Python numbers or lists, and they broadcast. The functions are
differentiable to any order, except in the parameters that their docs name, where that raises `TypeError`.

`erf`, `erfc`, `gamma`, `psi`, `zeta`, `ndtr`, `log_ndtr` and `xlogy` also take complex input. SciPy computes that on
the host, so it must be installed, and the input must be untracked.
"""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Literal, overload

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import holds_anywhere
from arrayx._dtypes import DType, computed_as, float16, float64, promote, real_of, supported_on
from arrayx._ffi import set_scalar
from arrayx._operands.arguments import as_ints
from arrayx._operands.conversion import as_scalar, asarray, is_array
from arrayx._standard.data_types import result_type
from arrayx._standard.manipulation import broadcast_arrays
from arrayx.special._calls import apply, as_operands, single_first

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array

    _Axes = int | Sequence[int] | None

__all__ = [
    "betainc",
    "digamma",
    "entr",
    "erf",
    "erfc",
    "erfinv",
    "expit",
    "gamma",
    "gammainc",
    "gammaincc",
    "gammaln",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "log_expit",
    "log_ndtr",
    "log_softmax",
    "logit",
    "logsumexp",
    "multigammaln",
    "ndtr",
    "ndtri",
    "polygamma",
    "psi",
    "rel_entr",
    "softmax",
    "xlogy",
    "zeta",
]


def erf(x: Array | complex, /, out: Array | None = None) -> Array:
    """Return the error function."""
    return apply(ops.erf, x, out=out, complex_name="erf")


def erfc(x: Array | complex, /, out: Array | None = None) -> Array:
    """Return `1 - erf(x)`, accurately for large `x`."""
    return apply(ops.erfc, x, out=out, complex_name="erfc")


def erfinv(y: Array | float, /, out: Array | None = None) -> Array:
    """Return the inverse of `erf`, which is NaN outside `[-1, 1]`."""
    return apply(ops.erfinv, y, out=out, dtype_for=single_first)


def ndtr(x: Array | complex, /, out: Array | None = None) -> Array:
    """Return the cumulative distribution function of the standard normal."""
    return apply(ops.ndtr, x, out=out, complex_name="ndtr")


def log_ndtr(x: Array | complex, /, out: Array | None = None) -> Array:
    """Return `log(ndtr(x))`, accurately in both tails."""
    return apply(ops.log_ndtr, x, out=out, complex_name="log_ndtr")


def ndtri(p: Array | float, /, out: Array | None = None) -> Array:
    """Return the inverse of `ndtr`, which is NaN outside `[0, 1]`."""
    return apply(ops.ndtri, p, out=out, dtype_for=single_first)


def expit(x: Array | float, /, out: Array | None = None) -> Array:
    """Return the logistic sigmoid, `1 / (1 + exp(-x))`."""
    return apply(ops.expit, x, out=out)


def log_expit(x: Array | float, /, out: Array | None = None) -> Array:
    """Return `log(expit(x))`, accurately in both tails."""
    return apply(ops.log_expit, x, out=out)


def logit(x: Array | float, /, out: Array | None = None) -> Array:
    """Return `log(x / (1 - x))`, the inverse of `expit`."""
    return apply(ops.logit, x, out=out)


def xlogy(x: Array | complex, y: Array | complex, /, out: Array | None = None) -> Array:
    """Return `x * log(y)`, and 0 where `x` is 0 unless `y` is NaN."""
    return apply(ops.xlogy, x, y, out=out, complex_name="xlogy")


def entr(x: Array | float, /, out: Array | None = None) -> Array:
    """Return `-x * log(x)`, which is 0 at 0 and minus infinity below."""
    return apply(ops.entr, x, out=out, dtype_for=single_first)


def rel_entr(x: Array | float, y: Array | float, /, out: Array | None = None) -> Array:
    """Return `x * log(x / y)` for positive arguments, 0 where `x == 0` and `y >= 0`, and infinity elsewhere."""
    return apply(ops.rel_entr, x, y, out=out, dtype_for=single_first)


def gamma(z: Array | complex, /, out: Array | None = None) -> Array:
    """Return the gamma function, which is infinite at 0 and NaN at the negative integers."""
    return apply(ops.gamma, z, out=out, complex_name="gamma")


def gammaln(x: Array | float, /, out: Array | None = None) -> Array:
    """Return `log(abs(gamma(x)))`."""
    return apply(ops.gammaln, x, out=out)


def psi(z: Array | complex, /, out: Array | None = None) -> Array:
    """Return the digamma function, the derivative of `gammaln`."""
    return apply(ops.psi, z, out=out, complex_name="psi")


digamma = psi


def polygamma(n: Array | int, x: Array | float) -> Array:
    """Return the `n`th derivative of `psi`. It is not differentiable in `n`."""
    return apply(ops.polygamma, n, x)


def multigammaln(a: Array | float, d: Array | int) -> Array:
    """Return the logarithm of the multivariate gamma function of dimension `d`, as float64.

    Raises `ValueError` unless every element of `a` is above `(d - 1) / 2`.
    """
    count = as_scalar(d)
    if isinstance(count, complex) or count < 0 or count % 1 != 0:
        raise error(ValueError, f"d should be a positive integer (dimension), not {count}")

    def of_array(x: Array) -> Array:
        if holds_anywhere(x <= (count - 1) / 2):
            raise error(ValueError, f"condition a > 0.5 * (d - 1) ({(count - 1) / 2}) not met")
        halves = ops.arange(int(count), dtype=x.dtype, device=x.device) / 2
        return ops.sum(ops.gammaln(x[..., None] - halves), axis=-1) + count * (count - 1) / 4 * math.log(math.pi)

    return apply(of_array, a, dtype_for=lambda _: float64)


def zeta(x: Array | complex, q: Array | float | None = None, out: Array | None = None) -> Array:
    """Return Riemann's zeta function, or with `q`, Hurwitz's: the sum of `(k + q) ** -x` over `k >= 0`, for `x > 1`.

    >>> round(arrayx.special.zeta(-1.0).item() * 12, 9), round(arrayx.special.zeta(2, 0.5).item(), 9)
    (-1.0, 4.934802201)
    """
    if q is None:
        return apply(partial(ops.riemann_zeta, 0), x, out=out, complex_name="zeta")
    return apply(partial(ops.hurwitz_zeta, 0), x, q, out=out, dtype_for=single_first, complex_name="zeta")


def i0(x: Array | float, /, out: Array | None = None) -> Array:
    """Return the modified Bessel function of the first kind, of order 0."""
    return apply(partial(ops.bessel_i, 0), x, out=out)


def i0e(x: Array | float, /, out: Array | None = None) -> Array:
    """Return `i0(x) * exp(-abs(x))`, which does not overflow."""
    return apply(partial(ops.bessel_ie, 0), x, out=out)


def i1(x: Array | float, /, out: Array | None = None) -> Array:
    """Return the modified Bessel function of the first kind, of order 1."""
    return apply(partial(ops.bessel_i, 1), x, out=out)


def i1e(x: Array | float, /, out: Array | None = None) -> Array:
    """Return `i1(x) * exp(-abs(x))`, which does not overflow."""
    return apply(partial(ops.bessel_ie, 1), x, out=out)


def gammainc(a: Array | float, x: Array | float, /, out: Array | None = None) -> Array:
    """Return the regularised lower incomplete gamma function. It is not differentiable in `a`."""
    return apply(ops.gammainc, a, x, out=out)


def gammaincc(a: Array | float, x: Array | float, /, out: Array | None = None) -> Array:
    """Return `1 - gammainc(a, x)`, accurately where that is small. It is not differentiable in `a`."""
    return apply(ops.gammaincc, a, x, out=out)


def betainc(a: Array | float, b: Array | float, x: Array | float, /, out: Array | None = None) -> Array:
    """Return the regularised incomplete beta function. It is not differentiable in `a` or `b`."""
    return apply(ops.betainc, a, b, x, out=out, dtype_for=single_first)


def _real(x: Array) -> Array:
    return ops.real(x) if x.dtype.kind == "c" else x


def _peak(x: Array, axis: _Axes) -> Array:
    """Return the largest element, as a constant: shifting by it changes no result, and so no derivative."""
    return ops.max(x.detach(), axis=axis, keepdims=True)


def _finite_peak(x: Array, axis: _Axes) -> Array:
    peak = _peak(x, axis)
    return ops.where(ops.isfinite(peak), peak, 0)


def _sum_less_one(terms: Array, is_peak: Array, axis: _Axes) -> Array:
    """Return `sum(terms) - 1`, with the peaks' values summed apart so that they do not swallow the small terms."""
    peaks = ops.where(is_peak, terms.detach(), 0)
    return ops.sum(terms - peaks, axis=axis, keepdims=True) + (ops.sum(peaks, axis=axis, keepdims=True) - 1)


def _log_sum_exp(shifted: Array, axis: _Axes) -> Array:
    """Return `log(sum(exp(shifted)))` for values that are at most 0, unless some are not finite."""
    terms = ops.exp(shifted)
    if shifted.dtype.kind == "c":
        return _log_sum(terms, _real(shifted) == 0, axis, signed=False)[0]
    return ops.log1p(_sum_less_one(terms, shifted == 0, axis))


def _log_sum(terms: Array, is_peak: Array, axis: _Axes, *, signed: bool) -> tuple[Array, Array]:
    """Return the logarithm of a sum whose terms may cancel, or if `signed`, that of its size; and the sum."""
    total, excess = ops.sum(terms, axis=axis, keepdims=True), _sum_less_one(terms, is_peak, axis)
    near_one = ops.log1p(excess)
    near_one, elsewhere = (_real(near_one), ops.abs(total)) if signed else (near_one, total)
    return ops.where(ops.abs(excess) < 0.5, near_one, ops.log(elsewhere)), total


@overload
def logsumexp(
    a: Array | complex,
    axis: _Axes = None,
    b: Array | complex | None = None,
    keepdims: bool = False,
    return_sign: Literal[False] = False,
) -> Array: ...
@overload
def logsumexp(
    a: Array | complex,
    axis: _Axes = None,
    b: Array | complex | None = None,
    keepdims: bool = False,
    return_sign: bool = ...,
) -> Array | tuple[Array, Array]: ...
def logsumexp(
    a: Array | complex,
    axis: _Axes = None,
    b: Array | complex | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Array | tuple[Array, Array]:
    """Return `log(sum(b * exp(a)))` without overflow. An element whose weight is 0 adds nothing, even if it is NaN.

    A negative sum gives NaN. With `return_sign`, returns the logarithm of the sum's size, and the sum's sign.

    >>> arrayx.special.logsumexp(arrayx.asarray([1000.0, 1000.0]), b=0.5)
    Array(1000.)
    """
    operands = as_operands([a] if b is None else [a, b])
    device = next(x.device for x in operands if is_array(x))
    dtype = supported_on(result_type(*operands, 1.0), device)
    arrays = [asarray(x, dtype=computed_as(dtype), device=None if is_array(x) else device) for x in operands]
    x, *weights = (each if each.ndim else each[None] for each in broadcast_arrays(*arrays))
    if x.size == 0:
        result = ops.sum(x, axis=axis, keepdims=True) - math.inf
        total = result
    elif weights or return_sign or x.dtype.kind == "c":
        peak = _finite_peak(_real(ops.where(weights[0] == 0, -math.inf, x) if weights else x), axis)
        shifted = x - peak
        terms = ops.exp(shifted)
        if weights:  # a zero weight keeps its derivative, which a mask on the term would drop
            terms = ops.where(weights[0] == 0, ops.chain_multiply(weights[0], terms), weights[0] * terms)
        result, total = _log_sum(terms, _real(shifted) == 0, axis, signed=return_sign)
        result = result + peak
    else:
        result = ops.logsumexp(x, axis=axis, keepdims=True)

    def finished(y: Array) -> Array:
        if not keepdims:
            y = set_scalar(ops.squeeze(y, axis=tuple(range(y.ndim)) if axis is None else as_ints(axis)), True)
        return asarray(y, dtype=dtype if y.dtype.kind == "c" else real_of(dtype))

    return (finished(result), finished(ops.sign(total))) if return_sign else finished(result)


def _exponents(x: Array) -> tuple[Array, DType]:
    """Return `x` in the dtype to compute in, and the dtype of `exp(x)`."""
    x = asarray(x)
    dtype = x.dtype if x.dtype.kind in "fc" else supported_on(promote(x.dtype, float16), x.device)
    return asarray(x, dtype=computed_as(dtype)), dtype


def softmax(x: Array, axis: _Axes = None) -> Array:
    """Return `exp(x) / sum(exp(x))` without overflow. The sum is over the whole array unless `axis` is given."""
    x, dtype = _exponents(x)
    terms = ops.exp(x - _peak(x, axis))
    return asarray(terms / ops.sum(terms, axis=axis, keepdims=True), dtype=dtype)


def log_softmax(x: Array, axis: _Axes = None) -> Array:
    """Return `log(softmax(x, axis))`, accurately where the probability is near 0 or 1."""
    x, dtype = _exponents(x)
    shifted = x - _finite_peak(x, axis)
    return asarray(shifted - _log_sum_exp(shifted, axis), dtype=dtype)
