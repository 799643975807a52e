"""Reductions and statistics."""

from __future__ import annotations

import builtins
import math
from functools import reduce
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import holds_anywhere
from arrayx._dtypes import (
    float64,
    real_of,
    supported_on,
)
from arrayx._ffi import set_scalar
from arrayx._numpy import reductions
from arrayx._numpy.quantiles import medians, quantiles
from arrayx._numpy.reductions import (
    nanmax,
    nanmean,
    nanmin,
    nanstd,
    nansum,
    nanvar,
)
from arrayx._numpy.results import deliver
from arrayx._operands.arguments import (
    resolve_axes,
)
from arrayx._operands.conversion import (
    as_arrays,
    asarray,
    is_weak,
)
from arrayx._standard.data_types import result_type
from arrayx._standard.manipulation import moveaxis
from arrayx.numpy._arguments import at_least, cast, doubled, vector
from arrayx.numpy._deferring import deferring

if TYPE_CHECKING:
    from arrayx._base.typing import Array, DTypeLike

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "average", "corrcoef", "count_nonzero", "cov", "cumprod",
    "cumsum", "cumulative_prod", "cumulative_sum", "max", "mean", "median", "min", "nanargmax", "nanargmin",
    "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmedian", "nanmin", "nanpercentile", "nanprod", "nanquantile",
    "nanstd", "nansum", "nanvar", "percentile", "prod", "ptp", "quantile", "std", "sum", "var",
]  # fmt: skip

all = deferring(reductions.all)
any = deferring(reductions.any)
argmax = deferring(reductions.argmax)
argmin = deferring(reductions.argmin)
cumprod = deferring(reductions.cumprod)
cumsum = deferring(reductions.cumsum)
max = deferring(reductions.max)
mean = deferring(reductions.mean)
min = deferring(reductions.min)
prod = deferring(reductions.prod)
std = deferring(reductions.std)
sum = deferring(reductions.sum)
var = deferring(reductions.var)
amax, amin = max, min


def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Return the number of nonzero elements over the given axes."""
    return ops.count_nonzero(x := asarray(a), axis=reductions.axes_of(x, axis), keepdims=keepdims)


def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Array:
    """Return the largest element less the smallest, over the given axes."""
    return deliver(max(x := asarray(a), axis, keepdims=keepdims) - min(x, axis, keepdims=keepdims), out)


def cumulative_sum(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    include_initial: bool = False,
) -> Array:
    """Return the running sums along an axis, which a vector may omit."""
    return deliver(
        ops.cumulative_sum(at_least(asarray(x), 1), axis=axis, dtype=dtype, include_initial=include_initial), out
    )


def cumulative_prod(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    include_initial: bool = False,
) -> Array:
    """Return the running products along an axis, which a vector may omit."""
    return deliver(
        ops.cumulative_prod(at_least(asarray(x), 1), axis=axis, dtype=dtype, include_initial=include_initial), out
    )


def _without_nan(a: Any, value: float) -> Array:
    x = asarray(a)
    return ops.where(x == x, x, value) if x.dtype.kind in "fc" else x


def nanprod(
    a: Any,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """Return the product over the given axes, with NaN as one."""
    return prod(_without_nan(a, 1), axis, dtype, out, keepdims, initial, where)


def nancumsum(a: Any, axis: int | None = None, dtype: DTypeLike | None = None, out: Any = None) -> Array:
    """Return the running sums, with NaN as zero."""
    return cumsum(_without_nan(a, 0), axis, dtype, out)


def nancumprod(a: Any, axis: int | None = None, dtype: DTypeLike | None = None, out: Any = None) -> Array:
    """Return the running products, with NaN as one."""
    return cumprod(_without_nan(a, 1), axis, dtype, out)


def _with_some_number(a: Any, axis: int | None) -> Array:
    if (x := asarray(a)).size and holds_anywhere(all(x != x, axis)):
        raise error(ValueError, "a slice has only NaN")
    return x


def nanargmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    """Return the index of the first largest element that is not NaN."""
    return argmax(_without_nan(_with_some_number(a, axis), -math.inf), axis, out, keepdims=keepdims)


def nanargmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    """Return the index of the first smallest element that is not NaN."""
    return argmin(_without_nan(_with_some_number(a, axis), math.inf), axis, out, keepdims=keepdims)


def median(a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False) -> Array:
    """Return the median over the given axes. With `overwrite_input` it may work in `a`, and reorder that."""
    return deliver(medians(a, axis, keepdims, overwrite_input), out)


def quantile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Array:
    """Return the quantiles `q` over the given axes, with the axes of `q` first. `overwrite_input` is as in `median`."""
    return deliver(quantiles(a, q, axis, method, keepdims, weights, False, overwrite_input), out)


def nanquantile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Array:
    """Like `quantile`, over the elements that are not NaN."""
    return deliver(quantiles(a, q, axis, method, keepdims, weights, True, overwrite_input), out)


def nanmedian(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Array:
    """Return the median of the elements that are not NaN."""
    x = asarray(a)
    if x.dtype.kind == "f":
        return nanquantile(x, 0.5, axis, out, overwrite_input, keepdims=keepdims)
    if x.dtype.kind == "c" and holds_anywhere(x != x):
        raise error(TypeError, "cannot skip NaN among complex numbers; take their parts")
    return median(x, axis, out, overwrite_input, keepdims)


def _fractions(a: Any, q: Any) -> Any:
    return q / 100 if is_weak(q) else as_arrays(a, q)[1] / 100


def percentile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Array:
    """Return `quantile` for `q` from 0 to 100."""
    return quantile(a, _fractions(a, q), axis, out, overwrite_input, method, keepdims, weights=weights)


def nanpercentile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Array:
    """Return `nanquantile` for `q` from 0 to 100."""
    return nanquantile(a, _fractions(a, q), axis, out, overwrite_input, method, keepdims, weights=weights)


def _spread(weights: Array, x: Array, axis: Any) -> Array:
    """Return weights that broadcast against `x`, given those of its shape or of its axes."""
    if weights.shape == x.shape:
        return weights
    if axis is None:
        raise error(TypeError, f"needs an axis, as the weights have shape {weights.shape} and not {x.shape}")
    axes = resolve_axes(axis, x.ndim)
    if weights.shape != tuple(x.shape[i] for i in axes):
        raise error(ValueError, f"weights of shape {weights.shape} do not match axes {axes} of shape {x.shape}")
    return moveaxis(at_least(weights, x.ndim), range(-len(axes), 0), axes)


def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    """Return the weighted mean over the given axes, and if `returned`, the sum of the weights too."""
    if weights is None:
        result = mean(x := asarray(a), axis, keepdims=keepdims)
        total = ops.full((), x.size / (result.size or 1), dtype=result.dtype, device=x.device)
    else:
        x, given = as_arrays(a, weights)
        dtype = result_type(x, given, *[supported_on(float64, x.device)] * (x.dtype.kind in "biu"))
        shares = cast(_spread(given, x, axis), dtype)
        if holds_anywhere((total := ops.sum(shares, axis=axis, keepdims=keepdims)) == 0):
            raise error(ZeroDivisionError, "the weights sum to zero")
        result = ops.sum(x * shares, axis=axis, keepdims=keepdims) / total
    return (result, set_scalar(ops.broadcast_to(total, result.shape).copy(), True)) if returned else result


def _observation_weights(given: Any, name: str, x: Array) -> Array:
    weights = cast(vector(given, name, x.device), real_of(x.dtype))
    if weights.size != x.shape[1]:
        raise error(RuntimeError, f"there are {weights.size} {name} for {x.shape[1]} observations")
    if name == "fweights" and holds_anywhere(weights != ops.round(weights)):
        raise error(TypeError, "fweights must be integers")
    if holds_anywhere(weights < 0):
        raise error(ValueError, f"{name} must not be negative")
    return weights


def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    """Return the covariances of the rows, or unless `rowvar`, of the columns. `y` holds more variables."""
    parts = as_arrays(*([m] if y is None else [m, y]))
    if builtins.any(part.ndim > 2 for part in parts):
        raise error(ValueError, "the data has more than 2 dimensions")
    rows = [
        at_least(part, 2) if rowvar or part.ndim < 2 or (i and len(part) == 1) else part.mT
        for i, part in enumerate(parts)
    ]
    x = rows[0] if y is None else ops.concat(rows)
    x = doubled(x) if dtype is None else cast(x, dtype)
    lost = int(not bias) if ddof is None else ddof
    named = {
        name: _observation_weights(given, name, x)
        for name, given in (("fweights", fweights), ("aweights", aweights))
        if given is not None
    }
    freedom: Any = builtins.max(x.shape[1] - lost, 0)
    weights = reduce(ops.multiply, named.values()) if named else None
    weighted = gaps = x - average(x, 1, weights, keepdims=True)
    if weights is not None:
        total, weighted = ops.sum(weights), gaps * weights
        freedom = ops.maximum(
            total - lost * (ops.sum(weights * named["aweights"]) / total if "aweights" in named else 1), 0
        )
    products = weighted @ (ops.conj(gaps) if x.dtype.kind == "c" else gaps).mT
    products /= freedom
    return set_scalar(ops.squeeze(products), False)


def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: DTypeLike | None = None) -> Array:
    """Return Pearson's correlation coefficients of the variables, which are arranged as for `cov`."""
    products = cov(x, y, rowvar, dtype=dtype)
    if not products.ndim:
        return products / products
    spreads = ops.sqrt(ops.real(ops.diagonal(products)))
    ratios = products / spreads[:, None] / spreads
    parts = ops.view_as_real(ratios) if ratios.dtype.kind == "c" else ratios
    parts -= parts.detach() - ops.clamp(parts.detach(), -1, 1)  # rounding may pass 1, which must not stop a gradient
    return ratios
