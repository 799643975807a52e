"""Selection and placement by index, beyond the standard."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import holds_anywhere
from arrayx._dtypes import float64, int64, supported_on
from arrayx._operands.arguments import as_int, require_choice, resolve_axis
from arrayx._operands.conversion import as_indices, as_operand, asarray, is_array, is_weak
from arrayx._standard.indexing import indices_along_axis, take_along_axis
from arrayx._standard.manipulation import moveaxis

if TYPE_CHECKING:
    from arrayx._base.typing import Array

# Below these, `top_k` is quicker by sorting whole lines.
_NARROWEST_BLOCK, _FEWEST_IN_BLOCKS = 6, 8192


class TopKResult(NamedTuple):
    values: Array
    indices: Array


def _best_places(lines: Array, k: int, largest: bool) -> Array:
    """Return where the `k` best of each line are. They lie in the `k` blocks with the best extremes, or after all."""
    *lead, length = lines.shape
    width = math.isqrt(length // max(k, 1))
    if width >= _NARROWEST_BLOCK and lines.size >= _FEWEST_IN_BLOCKS and lines.dtype.kind != "c":
        count = length // width
        blocks = ops.reshape(lines[..., : count * width], (*lead, count, width))
        extremes = (ops.max if largest else ops.min)(blocks, axis=-1)
        if largest or not holds_anywhere(ops.isnan(extremes)):  # there a NaN hides its block's least number
            starts = ops.sort(_best_places(extremes, k, largest))[..., None] * width
            chosen = ops.reshape(starts + ops.arange(width, device=lines.device), (*lead, k * width))
            rest = ops.arange(count * width, length, device=lines.device)
            places = ops.concat((chosen, ops.broadcast_to(rest, (*lead, rest.size))), axis=-1)
            return take_along_axis(places, ops.argsort(take_along_axis(lines, places), descending=largest)[..., :k])
    return ops.cast(ops.argsort(lines, descending=largest)[..., :k], int64)


def top_k(x: Array, k: int, /, *, axis: int = -1, mode: str = "largest") -> TopKResult:
    """Return the `k` largest or `"smallest"` elements along an axis, best first, and their indices.

    NaN counts as largest, and of equal elements the earlier comes first.
    """
    require_choice("mode", mode, ("largest", "smallest"))
    x = asarray(x)
    axis = resolve_axis(axis, x.ndim)
    if not 0 <= as_int(k) <= x.shape[axis]:
        raise error(ValueError, f"cannot take {k} elements along axis {axis} of shape {x.shape}")
    indices = moveaxis(_best_places(moveaxis(x.detach(), axis, -1), as_int(k), mode == "largest"), -1, axis)
    return TopKResult(take_along_axis(x, indices, axis=axis), indices)


def _as_value(value: Any, target: Array) -> Any:
    return value if is_weak(value) else as_operand(value, target.device, target.dtype)


def scatter(x: Array, indices: Array, updates: Array | complex, /, *, axis: int) -> Array:
    """Return a copy of `x` with `updates` where `take_along_axis` would read. Of repeated indices, the last wins."""
    out = asarray(x, copy=True)
    ops.place(out, indices_along_axis(out, indices, axis), 0, _as_value(updates, out))
    return out


def scatter_add(x: Array, indices: Array, updates: Array | complex, /, *, axis: int) -> Array:
    """Return a copy of `x` with `updates` added where `take_along_axis` would read. Repeated indices all count.

    >>> arrayx.scatter_add(arrayx.zeros(3), arrayx.asarray([2, 0, 2]), 1.0, axis=0)
    Array([1., 0., 2.])
    """
    out = asarray(x, copy=True)
    ops.accumulate(out, indices_along_axis(out, indices, axis), 0, _as_value(updates, out))
    return out


def _require_target(a: object) -> None:
    if not is_array(a):
        raise error(TypeError, f"the target of a write must be an arrayx array, not {type(a).__name__}")


def _place_flat(a: Array, positions: Array, values: Any) -> None:
    """Write at positions in row-major order, whatever the layout."""
    if a.ndim < 2 or ops.is_contiguous(a):
        ops.place(ops.reshape(a, -1), (positions,), 0, values)
        return
    coordinates = []
    for length in a.shape[:0:-1]:
        positions, rest = divmod(ops.cast(positions, int64), max(length, 1))
        coordinates.append(rest)
    ops.place(a, (positions, *reversed(coordinates)), 0, values)


def put(a: Array, ind: Any, v: Any, mode: str = "raise") -> None:
    """Write `v`, repeated as needed, at flat positions of `a`. `mode` may also `"wrap"` or `"clip"` the positions."""
    _require_target(a)
    require_choice("mode", mode, ("raise", "wrap", "clip"))
    positions, values = ops.reshape(as_indices(ind, a.device), -1), ops.reshape(as_operand(v, a.device, a.dtype), -1)
    if mode != "raise" and a.size and positions.dtype.kind in "iu":
        positions = ops.cast(positions, int64)
        positions = positions % a.size if mode == "wrap" else ops.clamp(positions, 0, a.size - 1)
    if values.size:
        _place_flat(a, positions, values[ops.arange(positions.size, device=a.device) % values.size])


def put_along_axis(arr: Array, indices: Array, values: Any, axis: int | None) -> None:
    """Write `values` into `arr` where `take_along_axis` would read. With `axis=None`, `arr` counts as flattened."""
    _require_target(arr)
    if axis is not None:
        ops.place(arr, indices_along_axis(arr, indices, axis), 0, _as_value(values, arr))
        return
    positions = as_indices(indices, arr.device)
    if positions.ndim != 1:
        raise error(ValueError, f"with axis=None the indices must be a vector, not of shape {positions.shape}")
    _place_flat(arr, positions, _as_value(values, arr))


def bincount(x: Array, /, weights: Array | None = None, minlength: int = 0) -> Array:
    """Return how often each of 0, 1, 2, ... occurs in a vector, or the float64 sum of its `weights`."""
    bins = as_indices(x, x.device if is_array(x) else weights.device if is_array(weights) else None)
    if bins.dtype.kind not in "biu":
        raise error(TypeError, f"needs integers, not {bins.dtype}")
    wide = supported_on(float64, bins.device)
    terms = 1 if weights is None else asarray(as_operand(weights, bins.device), dtype=wide)
    if bins.ndim != 1 or (is_array(terms) and terms.shape != bins.shape):
        raise error(ValueError, f"needs a vector, and weights of its shape; the shape is {bins.shape}")
    if as_int(minlength) < 0 or (bins.size and ops.min(bins) < 0):
        raise error(ValueError, "neither the values nor minlength may be negative")
    length = max(as_int(minlength), int(ops.max(bins)) + 1 if bins.size else 0)
    counts = ops.zeros(length, dtype=int64 if weights is None else wide, device=bins.device)
    ops.accumulate(counts, (asarray(bins, dtype=int64),), 0, terms)
    return counts
