"""Powers of two that keep a composition's squares in range. They are exact, so other values keep their bits.

Where values cost nothing to read, a composition tries its plain form first. Elsewhere it always scales, so that it
neither waits for a device nor branches in a trace.
"""

from __future__ import annotations

import cmath
import math
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._dispatch.levels import concrete, detach, holds_anywhere
from arrayx._dtypes import float32, real_of
from arrayx._ffi import active
from arrayx._operands.conversion import is_array

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array


class Range(NamedTuple):
    """Of a dtype that is computed in."""

    epsilon: float
    lowest: float  # a power of two whose last place is a normal number
    highest: float  # one whose reciprocal is
    moderate: float  # one whose square can be summed over any array, and whose cube fits


_SINGLE, _DOUBLE = Range(2.0**-23, 2.0**-100, 2.0**126, 2.0**32), Range(2.0**-52, 2.0**-960, 2.0**1022, 2.0**256)


def range_of(x: Array) -> Range:
    return _SINGLE if real_of(x.dtype) is float32 else _DOUBLE


def is_free_to_read(x: Array) -> bool:
    return x.device.type == "cpu" and not active.modes


def is_moderate(squares: Array) -> bool:
    """Return whether some squares are all so far within range that their roots have every derivative in use."""
    squares, limit = detach(squares), range_of(squares).moderate ** 2
    return not holds_anywhere(ops.clamp(squares, 1 / limit, limit) != squares)


def divided_sum(total: Callable[[Array], Array], terms: Array, divisor: Any) -> Array:
    """Return `total(terms) / divisor`, for a linear `total` that may overflow where the quotient does not."""
    result = ops.divide(total(terms), divisor)
    if is_free_to_read(result):
        values = concrete(result)
        if cmath.isfinite(ops.item(ops.sum(values) if values.ndim else values)):
            return result
    shrinking = _SINGLE.moderate**-2
    return ops.where(ops.isfinite(result), result, total(terms * shrinking) / (divisor * shrinking))


def _power_near(sizes: Array) -> Array:
    """Return a constant power of two for each size, within a factor of 2 of it or at the end of the range."""
    limits = range_of(sizes)
    sizes = ops.clamp(detach(sizes), limits.lowest, limits.highest)
    return (sizes - ops.nextafter(sizes, 0)) * (1 / limits.epsilon)


def _extent(x: Array, axis: Any, centred: bool, mask: Array | None) -> tuple[Any, Array]:
    """Return a shift for each line, and how far its values lie from that.

    The shift is 0 unless the values are so close together that it is subtracted exactly. The rounding of their mean
    could otherwise outweigh their differences.
    """
    if x.dtype.kind == "c":
        (real, wide), (imag, high) = (_extent(part, axis, centred, mask) for part in (ops.real(x), ops.imag(x)))
        return real + imag * 1j, ops.maximum(wide, high)
    low = ops.min(x if mask is None else ops.where(mask, x, math.inf), axis=axis, keepdims=True)
    top = ops.max(x if mask is None else ops.where(mask, x, -math.inf), axis=axis, keepdims=True)
    if not centred:
        return 0, ops.maximum(top, -low)
    shift = ops.where(ops.abs(top - low) < ops.abs(low) * 2.0**-10, low, 0)
    return shift, ops.maximum(top - shift, shift - low)


class Scaled(NamedTuple):
    """The original is `values / factor + shift`. The last two are constants, with the axes of the lines kept."""

    values: Array
    factor: Array
    shift: Any


def scaled(
    x: Array, axis: Any, *, centred: bool, least: Any = 0, mask: Array | None = None, is_minimal: bool = True
) -> Scaled:
    """Scale each line of a non-empty array by the largest of `least` and its elements in `mask`.

    If `is_minimal`, that is only made moderate, which leaves room for the derivatives of a result that is scaled back.
    Otherwise it is brought near 1.
    """
    shift, size = _extent(detach(x), axis, centred, mask)
    size = ops.maximum(size, least)
    power, limit = _power_near(ops.where(size == 0, 1, size)), range_of(x).moderate
    factor = (ops.clamp(power, 1 / limit, limit) if is_minimal else 1) / power
    return Scaled((x - shift if is_array(shift) else x) * factor, factor, shift)


def scaled_back(variance: Array, factor: Array, root: bool) -> Array:
    """Return the variance of the original values, or its root."""
    factor = ops.reshape(factor, variance.shape)
    return ops.sqrt(variance) / factor if root else variance / factor / factor
