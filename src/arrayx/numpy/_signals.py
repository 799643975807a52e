"""Differences, integrals, interpolation, convolution and windows."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import holds_anywhere
from arrayx._dtypes import (
    get_default_dtype,
)
from arrayx._ffi import set_scalar
from arrayx._operands.arguments import (
    along,
    larger,
    require_choice,
    resolve_axes,
    resolve_axis,
    with_length,
)
from arrayx._operands.conversion import (
    as_arrays,
    as_operand,
    asarray,
    is_weak,
)
from arrayx._standard import utility
from arrayx._standard.data_types import result_type
from arrayx._standard.manipulation import moveaxis
from arrayx.numpy._arguments import cast, checked_cast, doubled, flat, inexact, vector

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array

__all__ = [
    "bartlett", "blackman", "convolve", "correlate", "diff", "ediff1d", "gradient", "hamming", "hanning", "interp",
    "kaiser", "trapezoid", "unwrap",
]  # fmt: skip


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Array:
    """Return the `n`th forward difference along an axis, after joining on `prepend` and `append`."""
    return asarray(a) if n == 0 else utility.diff(a, axis=axis, n=n, prepend=prepend, append=append)


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Array:
    """Return the differences of neighbours in the flattened array, between `to_begin` and `to_end`."""
    x = flat(ary)
    before, after = (
        [] if end is None else [flat(checked_cast(end, x.dtype, "same_kind", x.device))] for end in (to_begin, to_end)
    )
    return ops.concat([*before, x[1:] - x[:-1], *after]) if before or after else x[1:] - x[:-1]


def _end_slope(y: Array, near: Any, far: Any, order: int) -> Array:
    """Return the slope at the start of the line or the parabola through the first points, which are so far apart."""
    slope: Array = (y[..., 1] - y[..., 0]) / near
    if order == 2:
        slope = slope - ((y[..., 2] - y[..., 1]) / far - slope) * near / (near + far)
    return slope


def _slopes(y: Array, spacing: Any, order: int) -> Array:
    """Differentiate along the last axis."""
    if y.shape[-1] <= order:
        raise error(ValueError, f"needs at least {order + 1} points along each axis, not {y.shape[-1]}")
    out = ops.empty(y.shape, dtype=y.dtype, device=y.device) if ops.is_contiguous(y) else ops.cast(y, y.dtype)
    if is_weak(spacing) or not spacing.ndim:
        out[..., 1:-1] = (y[..., 2:] - y[..., :-2]) / (2.0 * spacing)
        gaps: list[Any] = [spacing] * 4
    else:
        if spacing.shape != y.shape[-1:]:
            raise error(
                ValueError, f"coordinates of shape {spacing.shape} do not match an axis of length {y.shape[-1]}"
            )
        steps = utility.diff(inexact(spacing))
        chords, left, right = utility.diff(y) / steps, steps[:-1], steps[1:]
        out[..., 1:-1] = (chords[..., :-1] * right + chords[..., 1:] * left) / (left + right)
        gaps = [steps[0], steps[order - 1], steps[-1], steps[-order]]
    out[..., 0] = _end_slope(y, gaps[0], gaps[1], order)
    out[..., -1] = _end_slope(ops.flip(y, axis=-1), -gaps[2], -gaps[3], order)
    return out


def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    """Return the central differences along each axis, given one spacing, or a spacing or coordinates for each."""
    y = inexact(f)
    axes = resolve_axes(range(y.ndim) if axis is None else axis, y.ndim)
    spacings = [each if is_weak(each) else as_operand(each, y.device) for each in varargs or (1.0,)]
    if len(spacings) == 1 and not getattr(spacings[0], "ndim", 0):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise error(TypeError, f"needs one spacing, or one for each of {len(axes)} axes, not {len(spacings)}")
    require_choice("edge_order", edge_order, (1, 2))
    slopes = tuple(
        moveaxis(_slopes(moveaxis(y, i, -1), each, edge_order), -1, i) for i, each in zip(axes, spacings, strict=True)
    )
    return slopes[0] if len(slopes) == 1 else slopes


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Array:
    """Return the integral along an axis by the trapezoid rule, for points at `x` or `dx` apart."""
    heights = asarray(y)
    own = resolve_axis(axis, heights.ndim)
    if x is not None:
        points = as_operand(x, heights.device)
        dx = (
            utility.diff(points, axis=axis)
            if points.ndim > 1
            else ops.reshape(utility.diff(points), with_length((1,) * heights.ndim, own, larger(points.size - 1, 0)))
        )
    return ops.sum(
        ops.multiply(dx, along(heights, own, slice(1, None)) + along(heights, own, slice(-1))) / 2.0, axis=axis
    )


def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = math.tau) -> Array:
    """Return angles with whole periods added, so that neighbours differ by at most half a period or `discont`."""
    x = moveaxis(p, axis, -1)
    steps = utility.diff(x)
    dtype = result_type(steps, period)
    half, is_tied = (period // 2, period % 2 == 0) if dtype.kind in "iu" else (period / 2, True)
    wrapped = (steps + half) % period - half
    wrapped = ops.where((wrapped == -half) & (steps > 0) & is_tied, half, wrapped)
    shifts = ops.where(ops.abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    total = ops.cumulative_sum(shifts, axis=-1, dtype=dtype, include_initial=True)[..., : x.shape[-1]]
    return moveaxis(x + total, -1, axis)


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Array:
    """Return the broken line through the points `(xp, fp)` at `x`. Beyond them it is flat, or `left` and `right`."""
    points, knots, values = (doubled(each) for each in as_arrays(x, xp, fp))
    if period is not None:
        if period == 0 or knots.ndim != 1 or knots.shape != values.shape:
            raise error(ValueError, "the period must not be zero, and xp and fp must be vectors of one length")
        points, knots, left, right = points % (period := abs(period)), knots % period, None, None
        order = ops.argsort(knots)
        knots, values = knots[order], values[order]
        knots = ops.concat((knots[-1:] - period, knots, knots[:1] + period))
        values = ops.concat((values[-1:], values, values[:1]))
    if values.dtype.kind == "c":
        y = ops.empty(points.shape, dtype=values.dtype, device=values.device)
        y.real, y.imag = (ops.interpolate(points, knots, part) for part in (values.real, values.imag))
    else:
        y = ops.interpolate(points, knots, values)
    y = y if left is None else ops.where(points < knots[0], left, y)
    return set_scalar(y if right is None else ops.where(points > knots[-1], right, y), True)


def _vectors(a: Any, v: Any) -> list[Array]:
    vectors = [vector(x, "each argument") for x in as_arrays(a, v)]
    if not all(x.size for x in vectors):
        raise error(ValueError, "neither vector may be empty")
    return vectors


def _slid(x: Array, weights: Array, mode: str) -> Array:
    """Correlate with weights that are no longer than `x`. Padding would make NaN of an infinite weight."""
    require_choice("mode", mode, ("valid", "same", "full"))
    count = weights.size
    before, after = {"valid": (0, 0), "same": (count // 2, (count - 1) // 2), "full": (count - 1, count - 1)}[mode]
    if not before:
        return ops.correlate(x, weights)
    if weights.dtype.kind in "fc" and holds_anywhere(~ops.isfinite(weights)):
        starts = [ops.correlate(x[:n], weights[-n:]) for n in range(count - before, count)]
        ends = [ops.correlate(x[-n:], weights[:n]) for n in range(count - 1, count - 1 - after, -1)]
        return ops.concat((*starts, ops.correlate(x, weights), *ends))
    margin = ops.zeros(before, dtype=x.dtype, device=x.device)
    return ops.correlate(ops.concat((margin, x, margin[:after])), weights)


def correlate(a: Any, v: Any, mode: str = "valid") -> Array:
    """Return the cross-correlation of two vectors, of which `v` is conjugated."""
    x, weights = _vectors(a, v)
    weights = ops.conj(weights) if weights.dtype.kind == "c" else weights
    return _slid(x, weights, mode) if x.size >= weights.size else ops.flip(_slid(weights, x, mode))


def convolve(a: Any, v: Any, mode: str = "full") -> Array:
    """Return the convolution of two vectors: `"full"`, the `"same"` length as the longer, or `"valid"`."""
    x, weights = sorted(_vectors(a, v), key=lambda each: -each.size)
    return _slid(x, ops.flip(weights), mode)


def _window(count: float, shape: Callable[[Array], Array]) -> Array:
    """`shape` is given positions from -1 to 1."""
    if count <= 1:
        return ops.ones(int(count == 1))
    return shape(cast(ops.arange(1 - count, count, 2), get_default_dtype()) / (count - 1))


def bartlett(M: int) -> Array:
    """Return the triangular window of `M` points."""
    return _window(M, lambda t: 1 - ops.abs(t))


def blackman(M: int) -> Array:
    """Return the Blackman window of `M` points."""
    return _window(M, lambda t: 0.42 + 0.5 * ops.cos(math.pi * t) + 0.08 * ops.cos(math.tau * t))


def hamming(M: int) -> Array:
    """Return the Hamming window of `M` points."""
    return _window(M, lambda t: 0.54 + 0.46 * ops.cos(math.pi * t))


def hanning(M: int) -> Array:
    """Return the Hann window of `M` points."""
    return _window(M, lambda t: 0.5 + 0.5 * ops.cos(math.pi * t))


def kaiser(M: int, beta: Any) -> Array:
    """Return the Kaiser window of `M` points."""
    return _window(
        M, lambda t: ops.bessel_i(0, beta * ops.sqrt(1 - t * t)) / ops.bessel_i(0, as_operand(beta, t.device, t.dtype))
    )
