"""Medians and quantiles, by selection. The methods are those of Hyndman and Fan (1996), under NumPy's names."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import holds_anywhere
from arrayx._dtypes import computed_as, float64, floating_or_default, int64, promote, supported_on
from arrayx._ffi import lib, reads_directly, set_scalar, writes_directly
from arrayx._numpy.results import deliver
from arrayx._operands.arguments import require_choice, resolve_axes, surely
from arrayx._operands.conversion import as_indices, asarray, is_weak
from arrayx._operands.scaling import scaled
from arrayx._standard.indexing import take_along_axis
from arrayx._standard.manipulation import moveaxis

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array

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
        return ops.full((*kept, 1), math.nan, dtype=floating_or_default(x.dtype, x.device), device=x.device)
    return ops.reshape(moved, (*kept, length))


def _axes_and_shape(x: Array, axis: Axes, keepdims: bool) -> tuple[tuple[int, ...], list[int]]:
    axes = tuple(range(x.ndim)) if axis is None else resolve_axes(axis, x.ndim)
    return axes, [1 if i in axes else length for i, length in enumerate(x.shape) if keepdims or i not in axes]


def _place_of_rank(lines: Array, rank: int) -> Array:
    """Return where the element of a rank is in each complex line: by its real part, and among ties, its imaginary."""
    ranks = ops.full((*lines.shape[:-1], 1), rank, device=lines.device)
    real, imag = ops.real(lines), ops.imag(lines)
    pivot = ops.ranked(real, ranks)
    keys = ops.where(real == pivot, imag, ops.where(real < pivot, -math.inf, math.inf))
    return ops.argmax((real == pivot) & (imag == ops.ranked(keys, ranks)), axis=-1, keepdims=True)


def _ranked(lines: Array, ranks: Array, may_overwrite: bool) -> Array:
    """Selecting within the input's own memory spares a copy of it."""
    if may_overwrite and not lines._read_only and reads_directly(ranks, ...) and writes_directly(lines, ..., 0):
        return lib.ax_ranked_in_place(lines, ranks)  # type: ignore[no-any-return]
    return ops.ranked(lines, ranks)


def median(a: Any, axis: Axes = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False) -> Array:
    """Return the median over the given axes, or NaN if there is one. The input is never overwritten."""
    return deliver(medians(a, axis, keepdims, False), out)


def medians(a: Any, axis: Axes, keepdims: bool, may_overwrite: bool) -> Array:
    x = asarray(a)
    axes, shape = _axes_and_shape(x, axis, keepdims)
    lines = _as_lines(x, axes)
    length = lines.shape[-1]
    ranks = [(length - 1) // 2, *[length // 2] * (not surely(length % 2 == 1)), length - 1]
    if x.dtype.kind == "c":
        found = [_place_of_rank(lines.detach(), rank) for rank in ranks[:-1]]
        chosen = take_along_axis(
            lines, ops.concat((*found, ops.argmax(ops.isnan(lines), axis=-1, keepdims=True)), axis=-1)
        )
    else:
        wanted = ops.broadcast_to(asarray(ranks, device=x.device), (*lines.shape[:-1], len(ranks)))
        chosen = _ranked(lines, wanted, may_overwrite)
    middle, last = ops.mean(chosen[..., :-1], axis=-1), chosen[..., -1]
    return ops.reshape(ops.where(ops.isnan(last), last, middle) if x.dtype.kind in "fc" else middle, shape)


def _weighted_positions(
    x: Array, axes: tuple[int, ...], order: Array, is_counted: Array, q: Array, given: Any
) -> Array:
    weights = asarray(as_indices(given, x.device), dtype=supported_on(float64, x.device))
    if weights.shape == x.shape:
        weights = _as_lines(weights, axes)
    elif weights.shape == tuple(x.shape[axis] for axis in axes):
        weights = ops.broadcast_to(ops.reshape(weights, -1), order.shape)
    else:
        raise error(ValueError, f"weights of shape {weights.shape} fit neither shape {x.shape} nor its axes {axes}")
    if holds_anywhere(~(weights >= 0)) or holds_anywhere(ops.sum(weights, axis=-1) == 0):
        raise error(ValueError, "weights must not be negative, nor all zero")
    weights = scaled(weights * is_counted, -1, centred=False).values  # so that their sum fits
    sums = ops.cumulative_sum(take_along_axis(weights, order), axis=-1)
    shares, length = sums / sums[..., -1:], sums.shape[-1]
    # A binary search in every line at once.
    found = ops.zeros((*shares.shape[:-1], q.size), dtype=int64, device=x.device)
    for bit in reversed(range(length.bit_length())):
        further = ops.minimum(found + (1 << bit), length)
        share = take_along_axis(shares, further - 1)
        found = ops.where((share < q) | (share == 0), further, found)
    return found


def _between(low: Array, high: Array, part: Array) -> Array:
    """Measuring from the nearer end keeps the result between the two. Ends too far apart to subtract are halved."""
    divisor = ops.cast(ops.isinf(high - low), low.dtype) + 1
    low, high = low / divisor, high / divisor
    gap = ops.where(low == high, 0, high - low)
    return ops.where(part < 0.5, low + ops.chain_multiply(gap, part), high - gap * (1 - part)) * divisor


def quantiles(
    a: Any, q: Any, axis: Axes, method: str, keepdims: bool, weights: Any, skip_nan: bool, may_overwrite: bool = False
) -> Array:
    require_choice("method", method, (*_INTERPOLATED, *_WHOLE) if weights is None else ("inverted_cdf",))
    x = asarray(a)
    if x.dtype.kind == "c":
        raise error(TypeError, f"needs real numbers, not {x.dtype}")
    given = as_indices(q, x.device)
    wanted = ops.reshape(
        asarray(q if is_weak(q) else given, dtype=supported_on(float64, given.device), device=given.device), -1
    )
    if holds_anywhere(~((wanted >= 0) & (wanted <= 1))):
        raise error(ValueError, "q must be from 0 to 1")
    axes, shape = _axes_and_shape(x, axis, keepdims)
    lines = _as_lines(x, axes)
    is_counted = lines == lines
    count = ops.count_nonzero(is_counted, axis=-1, keepdims=True)
    if weights is None:
        position = (_WHOLE.get(method) or _INTERPOLATED[method])(ops.cast(count, wanted.dtype), wanted)
    else:
        position = _weighted_positions(x, axes, ops.argsort(lines), is_counted, wanted, weights)
    last = ops.maximum(count - 1, 0)
    position = ops.clamp(position, 0, last)
    below = ops.cast(position, int64)
    if method in _WHOLE:
        result = _ranked(lines, below, may_overwrite)
    else:
        joined = lines.dtype if is_weak(q) else promote(lines.dtype, floating_or_default(given.dtype))
        dtype = supported_on(floating_or_default(joined), lines.device)
        ends = ops.cast(
            _ranked(lines, ops.concat((below, ops.minimum(below + 1, last)), axis=-1), may_overwrite),
            computed_as(dtype),
        )
        low, high = ends[..., : wanted.size], ends[..., wanted.size :]
        part = ops.cast(position - below, low.dtype)
        result = asarray(_between(low, high, part), dtype=dtype)
    if not skip_nan and x.dtype.kind == "f":
        result = ops.where(count == lines.shape[-1], result, math.nan)
    return set_scalar(ops.reshape(moveaxis(result, -1, 0), (*given.shape, *shape)), True)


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
    return deliver(quantiles(a, q, axis, method, keepdims, weights, False), out)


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
    return deliver(quantiles(a, q, axis, method, keepdims, weights, True), out)
