"""Manipulation functions."""

from __future__ import annotations

from itertools import zip_longest
from numbers import Integral
from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._base.errors import error
from arrayx._base.sizes import with_examples
from arrayx._ffi import active
from arrayx._operands.arguments import (
    along,
    as_int,
    as_ints,
    larger,
    require_objects,
    resolve_axes,
    resolve_axis,
    with_length,
)
from arrayx._operands.conversion import as_arrays, as_indices, asarray
from arrayx.devices import META, common_device

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array


def _broadcast_sizes(shapes: Sequence[int | Sequence[int]]) -> tuple[int, ...] | None:
    """Broadcast by comparisons, which a trace can check where lengths vary. None leaves an error to the core."""
    lengths = []
    for column in zip_longest(*[reversed(as_ints(shape)) for shape in shapes], fillvalue=1):
        length, *others = [n for n in column if type(n) is not int or n != 1] or [1]
        for other in others:
            if other != length and other != 1:
                if length != 1:
                    return None
                length = other
        lengths.append(length)
    return None if any(length < 0 for length in lengths) else tuple(reversed(lengths))


def broadcast_shapes(*shapes: int | Sequence[int]) -> tuple[int, ...]:
    """Return the shape that the given shapes broadcast to."""
    plan = ops.empty((), dtype=bool, device=META)
    shapes = tuple([tuple(shape) if isinstance(shape, tuple) else shape for shape in shapes])
    if active.modes and with_examples(shapes) is not shapes and (lengths := _broadcast_sizes(shapes)) is not None:
        return lengths
    for shape in shapes:
        plan = ops.logical_or(plan, ops.empty(shape, dtype=bool, device=META))
    return plan.shape


def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    """Return the arrays broadcast to one shape. Those that had another shape become read-only views."""
    arrays = as_arrays(*arrays)
    common_device(arrays)
    shape = broadcast_shapes(*(x.shape for x in arrays))
    return tuple(x if x.shape == shape else ops.broadcast_to(x, shape) for x in arrays)


def moveaxis(x: Array, source: int | Sequence[int], destination: int | Sequence[int], /) -> Array:
    """Return a view with some axes in new places, and the others in their own order."""
    x = asarray(x)
    sources, places = resolve_axes(source, x.ndim), resolve_axes(destination, x.ndim)
    if len(sources) != len(places):
        raise error(ValueError, f"source {source} and destination {destination} must name as many axes")
    moved = dict(zip(places, sources, strict=True))
    others = (axis for axis in range(x.ndim) if axis not in sources)
    return ops.permute_dims(x, [moved[place] if place in moved else next(others) for place in range(x.ndim)])


def _in_runs(x: Array, axis: int, count: int) -> Array:
    if count < 0:
        raise error(ValueError, f"cannot repeat {count} times")
    spread = ops.broadcast_to(ops.expand_dims(x, axis + 1), with_length(x.shape, axis, x.shape[axis], count))
    return ops.reshape(spread, with_length(x.shape, axis, x.shape[axis] * count), copy=True)


def repeat(x: Array, repeats: int | Array, /, *, axis: int | None = None) -> Array:
    """Return each element along an axis, or of the flattened array, repeated: all alike, or each by its own count."""
    x = asarray(x)
    if axis is None:
        x, axis = ops.reshape(x, -1), 0
    axis = resolve_axis(axis, x.ndim)
    if isinstance(repeats, Integral):
        return _in_runs(x, axis, as_int(repeats))
    counts = as_indices(repeats, x.device)
    if counts.shape not in ((), (1,), (x.shape[axis],)):
        raise error(ValueError, f"repeats of shape {counts.shape} do not match axis {axis} of shape {x.shape}")
    return ops.gather(x, (ops.repeat_indices(ops.broadcast_to(counts, x.shape[axis])),), axis)


def roll(x: Array, /, shift: int | Sequence[int], *, axis: int | Sequence[int] | None = None) -> Array:
    """Return a copy with the elements shifted along axes, or in flattened order. Those that leave wrap round."""
    x = asarray(x)
    if axis is None:
        return ops.reshape(roll(ops.reshape(x, -1), shift, axis=0), x.shape)
    shifts, axes = as_ints(shift), [resolve_axis(each, x.ndim) for each in as_ints(axis)]
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise error(ValueError, f"shift {shift} does not match axis {axis}")
    rolled, totals = x, dict.fromkeys(axes, 0)
    for i in range(len(axes) if len(shifts) == 1 else len(shifts)):
        totals[axes[i % len(axes)]] += shifts[i % len(shifts)]
    for own, total in totals.items():
        cut = -total % larger(x.shape[own], 1)
        rolled = ops.concat((along(rolled, own, slice(cut, None)), along(rolled, own, slice(cut))), axis=own)
    return ops.cast(x, x.dtype) if rolled is x else rolled


def tile(x: Array, repetitions: int | Sequence[int], /) -> Array:
    """Return a copy with the whole array repeated along each axis. The shorter of the two is padded with ones."""
    x, counts = asarray(x), as_ints(repetitions)
    lengths = (1,) * (len(counts) - x.ndim) + x.shape
    pairs = list(zip((1,) * (x.ndim - len(counts)) + counts, lengths, strict=True))
    if any(count < 0 for count in counts):
        raise error(ValueError, f"cannot repeat {counts} times")
    # Each axis gets another before it to broadcast along. Those of length 1 are left out, to stay within the limit.
    steps = [step for count, length in pairs for step in ((1, count), (length, length)) if step != (1, 1)]
    spread = ops.broadcast_to(ops.reshape(x, [step[0] for step in steps]), [step[1] for step in steps])
    return ops.reshape(spread, [count * length for count, length in pairs], copy=True)


def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    """Return a view for each position along an axis, or the elements of a vector as scalars."""
    x = asarray(x)
    axis = resolve_axis(axis, x.ndim)
    require_objects(x.shape[axis])
    return tuple(x) if x.ndim == 1 else tuple(along(x, axis, i) for i in range(x.shape[axis]))
