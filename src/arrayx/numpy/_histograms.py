"""Histograms."""

from __future__ import annotations

import builtins
import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import holds_anywhere
from arrayx._dtypes import (
    DType,
    float64,
    floating_or_default,
    int64,
    supported_on,
    uint8,
)
from arrayx._numpy.quantiles import quantile
from arrayx._numpy.scattering import bincount
from arrayx._operands.arguments import (
    as_int,
    require_choice,
    with_length,
)
from arrayx._operands.conversion import (
    as_arrays,
    as_operand,
    asarray,
    is_array,
)
from arrayx._standard.creation import linspace
from arrayx._standard.data_types import result_type
from arrayx.devices import META
from arrayx.numpy._arguments import at_least, cast, device_among, doubled, flat, is_sequence, operands

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array

__all__ = ["bincount", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]


def _doane(x: Array, span: float) -> float:
    n, spread = x.size, float(ops.std(x))
    if n < 3 or not spread:
        return 0
    skew = float(ops.mean(((x - ops.mean(x)) / spread) ** 3)) / math.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))
    return span / (1 + math.log2(n) + math.log2(1 + abs(skew)))


def _freedman_diaconis(x: Array, span: float) -> float:
    low, high = quantile(x, [0.25, 0.75]).tolist()
    return float(2 * (high - low) * x.size ** (-1 / 3))


def _stone(x: Array, span: float, limits: tuple[Any, Any]) -> float:
    def risk(count: int) -> float:
        shares = histogram(x, count, limits)[0] / x.size
        return (2 - (x.size + 1) * float(shares @ shares)) * count / span

    return span / min(builtins.range(1, max(100, math.isqrt(x.size)) + 1), key=risk) if x.size > 1 and span else 0


# From the data and its span, each gives the width of a bin.
_WIDTHS: dict[str, Callable[..., float]] = {
    "auto": lambda x, span: min(
        max(_freedman_diaconis(x, span), span / math.sqrt(x.size) / 2), span / (math.log2(x.size) + 1)
    ),
    "doane": _doane,
    "fd": _freedman_diaconis,
    "rice": lambda x, span: span / (2 * x.size ** (1 / 3)),
    "scott": lambda x, span: (24 * math.sqrt(math.pi) / x.size) ** (1 / 3) * float(ops.std(x)),
    "sqrt": lambda x, span: span / math.sqrt(x.size),
    "stone": _stone,
    "sturges": lambda x, span: span / (math.log2(x.size) + 1),
}


def _limits(x: Array, given: Any) -> list[Any]:
    """Those that are found stay arrays, so that the call compiles."""
    low, high = operands(x, *given)[1:] if given is not None else (ops.min(x), ops.max(x)) if x.size else (0, 1)
    is_wrong = (low > high) | (low != low) | (high != high) | (abs(low) == math.inf) | (abs(high) == math.inf)
    if holds_anywhere(is_wrong) if is_array(is_wrong) else is_wrong:
        raise error(ValueError, f"the range must be finite and ascending, not from {low} to {high}")
    margin = (low == high) * 0.5
    if is_array(margin):
        margin = cast(margin, floating_or_default(result_type(low, high), x.device))
    return [low - margin, high + margin]


def _estimated_count(x: Array, rule: str, low: Any, high: Any) -> int:
    require_choice("bins", rule, tuple(_WIDTHS))
    inside = x[(x >= low) & (x <= high)].detach()
    if not inside.size:
        return 1
    least, most = ops.min(inside), ops.max(inside)
    span = float(most - least) if x.dtype.kind == "f" else int(most) - int(least)
    width = _WIDTHS[rule](doubled(inside), span, *[(low, high)] * (rule == "stone"))
    length = (high - low).detach() if is_array(high - low) else high - low
    return math.ceil(float(length) / (max(width, 1) if x.dtype.kind in "iu" else width)) if width else 1


def _edges(x: Array, bins: Any, limits: Any, dtype: DType | None) -> Array:
    if is_sequence(bins) and not isinstance(bins, str):
        edges = as_operand(bins, x.device)
        if edges.ndim != 1 or holds_anywhere(edges[:-1] > edges[1:]):
            raise error(ValueError, "bins must be a vector that increases monotonically")
        return edges
    low, high = _limits(x, limits)
    count = _estimated_count(x, bins, low, high) if isinstance(bins, str) else as_int(bins)
    if count < 1:
        raise error(ValueError, f"bins must be positive, not {count}")
    edges = cast(
        linspace(low, high, count + 1, device=x.device),
        dtype
        and supported_on(
            floating_or_default(result_type(low, high, dtype) if dtype.kind == "f" else float64), x.device
        ),
    )
    if holds_anywhere(edges[:-1] >= edges[1:]):
        raise error(ValueError, f"the range is too narrow for {count} bins of {edges.dtype}")
    return edges


def _slots(x: Array, edges: Array) -> Array:
    """Return the bin of each value, counting from 1. The last bin has its right edge, and NaN lies beyond."""
    slots = ops.bisect(edges.detach(), x.detach(), True)
    slots -= x == edges[-1]
    return slots


def _totals(slots: Array, count: int, weights: Array | None) -> Array:
    terms = 1 if weights is None else doubled(weights) if weights.dtype.kind in "fc" else cast(weights, int64)
    totals = ops.zeros(count, dtype=terms.dtype if is_array(terms) else int64, device=slots.device)
    ops.accumulate(totals, (slots,), 0, terms)
    return totals


def _data(a: Any, bins: Any, weights: Any) -> tuple[Array, Array | None]:
    x = as_operand(a, device_among((a, weights)))
    terms = None if weights is None else as_operand(weights, x.device)
    if terms is not None and terms.shape != x.shape:
        raise error(ValueError, f"weights of shape {terms.shape} do not match shape {x.shape}")
    if terms is not None and isinstance(bins, str):
        raise error(TypeError, "the number of bins cannot be estimated for weighted data")
    return flat(cast(x, uint8) if x.dtype.kind == "b" else x), None if terms is None else flat(terms)


def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Array:
    """Return the edges that `histogram` would use."""
    return _edges(x := _data(a, bins, weights)[0], bins, range, x.dtype)


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[Array, Array]:
    """Return the count or weight in each bin, and the edges. `bins` is their number, a rule for it, or the edges."""
    x, terms = _data(a, bins, weights)
    edges = _edges(x, bins, range, x.dtype)
    totals = cast(_totals(_slots(x, edges), edges.size + 1, terms)[1:-1], None if terms is None else terms.dtype)
    return totals / doubled(edges[1:] - edges[:-1]) / ops.sum(totals) if density else totals, edges


def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[Array, list[Array]]:
    """Return the histogram of points, which are the rows of an array or else given as a list of their coordinates."""
    points = asarray(sample)
    columns = list(points.mT if hasattr(sample, "shape") and points.ndim == 2 else at_least(points, 2))
    each_bins, limits = (
        bins if is_sequence(bins) else [bins] * len(columns),
        [None] * len(columns) if range is None else range,
    )
    if len(each_bins) != len(columns) or len(limits) != len(columns):
        raise error(ValueError, f"bins and range need one entry for each of the {len(columns)} coordinates")
    edges = [_edges(*each, None) for each in zip(columns, each_bins, limits, strict=True)]
    shape, slots = ops.empty([each.size + 1 for each in edges], device=META).shape, _slots(columns[0], edges[0])
    for x, own in zip(columns[1:], edges[1:], strict=True):
        slots = slots * (own.size + 1) + _slots(x, own)
    totals = _totals(slots, math.prod(shape), None if weights is None else as_operand(weights, points.device))
    inner = doubled(ops.reshape(totals, shape)[(slice(1, -1),) * len(shape)])
    total = ops.sum(inner)
    for axis, own in enumerate(edges if density else ()):
        inner = inner / ops.reshape(own[1:] - own[:-1], with_length((1,) * len(shape), axis, -1))
    return inner / total if density else inner, edges


def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[Array, Array, Array]:
    """Return the histogram of pairs, with `x` along the first axis, and the edges of both axes."""
    first, second = as_arrays(x, y)
    if first.shape != second.shape:
        raise error(ValueError, f"x and y must have one length, not shapes {first.shape} and {second.shape}")
    totals, edges = histogramdd(
        [first, second], [bins, bins] if is_sequence(bins) and len(bins) > 2 else bins, range, density, weights
    )
    return totals, edges[0], edges[1]
