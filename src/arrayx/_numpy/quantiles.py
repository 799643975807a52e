"""Medians and quantiles, by sorting. The methods are those of Hyndman and Fan (1996), under NumPy's names."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._axes import require_choice, resolve_axes
from arrayx._conversion import as_indices, asarray, is_weak
from arrayx._dtypes import computed_as, float64, floating_or_default, int64, promote
from arrayx._errors import error
from arrayx._levels import holds_anywhere
from arrayx._numpy.results import deliver
from arrayx._standard.indexing import take_along_axis
from arrayx._standard.manipulation import moveaxis

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._array import Array

    Axes = int | Sequence[int] | None


def _plotting_position(alpha: float, beta: float) -> Callable[[Array, Array], Array]:
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


# From the count and the probability to a position among the sorted values.
_WHOLE: dict[str, Callable[[Array, Array], Array]] = {
    "inverted_cdf": lambda n, q: ops.ceil(n * q - 1),
    "closest_observation": lambda n, q: ops.round(n * q) - 1,
    "lower": lambda n, q: ops.floor((n - 1) * q),
    "higher": lambda n, q: ops.ceil((n - 1) * q),
    "nearest": lambda n, q: ops.round((n - 1) * q),
}
_INTERPOLATED: dict[str, Callable[[Array, Array], Array]] = {
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: (ops.floor((n - 1) * q) + ops.ceil((n - 1) * q)) / 2,
    "averaged_inverted_cdf": lambda n, q: (ops.ceil(n * q - 1) + ops.floor(n * q)) / 2,
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "hazen": _plotting_position(0.5, 0.5),
    "weibull": _plotting_position(0, 0),
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
}


def _as_lines(x: Array, axes: tuple[int, ...]) -> Array:
    """Join the axes to reduce in one last axis. An empty one gets a NaN."""
    moved = moveaxis(x, axes, range(-len(axes), 0))
    kept, length = moved.shape[: x.ndim - len(axes)], math.prod(x.shape[axis] for axis in axes)
    if length == 0:
        return ops.full((*kept, 1), math.nan, dtype=floating_or_default(x.dtype), device=x.device)
    return ops.reshape(moved, (*kept, length))


def _axes_and_shape(x: Array, axis: Axes, keepdims: bool) -> tuple[tuple[int, ...], list[int]]:
    axes = tuple(range(x.ndim)) if axis is None else resolve_axes(axis, x.ndim)
    return axes, [1 if i in axes else length for i, length in enumerate(x.shape) if keepdims or i not in axes]


def median(a: Any, axis: Axes = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False) -> Array:
    """Return the median over the given axes, or NaN if there is one. The input is never overwritten."""
    x = asarray(a)
    axes, shape = _axes_and_shape(x, axis, keepdims)
    ordered = ops.sort(_as_lines(x, axes))
    length, last = ordered.shape[-1], ordered[..., -1]
    middle = ops.mean(ordered[..., (length - 1) // 2 : length // 2 + 1], axis=-1)
    return deliver(
        ops.reshape(ops.where(ops.isnan(last), last, middle) if x.dtype.kind in "fc" else middle, shape), out
    )


def _weighted_positions(
    x: Array, axes: tuple[int, ...], order: Array, is_counted: Array, q: Array, given: Any
) -> Array:
    weights = asarray(as_indices(given, x.device), dtype=float64)
    if weights.shape == x.shape:
        weights = _as_lines(weights, axes)
    elif weights.shape == tuple(x.shape[axis] for axis in axes):
        weights = ops.broadcast_to(ops.reshape(weights, -1), order.shape)
    else:
        raise error(ValueError, f"weights of shape {weights.shape} fit neither shape {x.shape} nor its axes {axes}")
    if holds_anywhere(~(weights >= 0)) or holds_anywhere(ops.sum(weights, axis=-1) == 0):
        raise error(ValueError, "weights must not be negative, nor all zero")
    sums = ops.cumulative_sum(take_along_axis(weights, order) * is_counted, axis=-1)
    shares = ops.expand_dims(sums / sums[..., -1:], -2)
    return ops.count_nonzero((shares < ops.expand_dims(q, -1)) | (shares == 0), axis=-1)


def _quantiles(a: Any, q: Any, axis: Axes, method: str, keepdims: bool, weights: Any, skip_nan: bool) -> Array:
    require_choice("method", method, (*_INTERPOLATED, *_WHOLE) if weights is None else ("inverted_cdf",))
    x = asarray(a)
    if x.dtype.kind == "c":
        raise error(TypeError, f"needs real numbers, not {x.dtype}")
    given = as_indices(q, x.device)
    wanted = ops.reshape(asarray(q if is_weak(q) else given, dtype=float64, device=given.device), -1)
    if holds_anywhere(~((wanted >= 0) & (wanted <= 1))):
        raise error(ValueError, "q must be from 0 to 1")
    axes, shape = _axes_and_shape(x, axis, keepdims)
    lines = _as_lines(x, axes)
    order = None if weights is None else ops.argsort(lines)
    ordered = ops.sort(lines) if order is None else take_along_axis(lines, order)
    is_counted = ordered == ordered
    count = ops.count_nonzero(is_counted, axis=-1, keepdims=True)
    if order is None:
        position = (_WHOLE.get(method) or _INTERPOLATED[method])(ops.cast(count, float64), wanted)
    else:
        position = _weighted_positions(x, axes, order, is_counted, wanted, weights)
    last = ops.maximum(count - 1, 0)
    position = ops.clamp(position, 0, last)
    below = ops.cast(position, int64)
    result = take_along_axis(ordered, below)
    if method in _INTERPOLATED:
        dtype = floating_or_default(
            ordered.dtype if is_weak(q) else promote(ordered.dtype, floating_or_default(given.dtype))
        )
        low, high = (
            ops.cast(y, computed_as(dtype)) for y in (result, take_along_axis(ordered, ops.minimum(below + 1, last)))
        )
        part = ops.cast(position - below, low.dtype)
        # Measuring from the nearer end keeps the result between the two.
        gap = ops.where(low == high, 0, high - low)
        between = ops.where(part < 0.5, low + ops.chain_multiply(gap, part), high - gap * (1 - part))
        result = asarray(between, dtype=dtype)
    if not skip_nan and x.dtype.kind == "f":
        result = ops.where(is_counted[..., -1:], result, math.nan)
    return ops.reshape(moveaxis(result, -1, 0), (*given.shape, *shape))


def quantile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Array:
    """Return the quantiles `q` over the given axes, with the axes of `q` first. `weights` need `"inverted_cdf"`.

    >>> arrayx.quantile(arrayx.asarray([1, 2, 4]), [0.25, 0.75])
    Array([1.5, 3. ])
    """
    return deliver(_quantiles(a, q, axis, method, keepdims, weights, False), out)


def nanquantile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Array:
    """Like `quantile`, over the elements that are not NaN."""
    return deliver(_quantiles(a, q, axis, method, keepdims, weights, True), out)
