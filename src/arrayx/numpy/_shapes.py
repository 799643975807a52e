"""Shapes, and the same elements in another arrangement."""

from __future__ import annotations

import itertools
import math
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.sizes import is_symbol
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import concrete
from arrayx._dtypes import (
    int64,
)
from arrayx._ffi import extent
from arrayx._numpy import arrangement, padding
from arrayx._numpy.arrangement import swapaxes
from arrayx._operands.arguments import (
    as_int,
    require_choice,
    resolve_axes,
    resolve_axis,
)
from arrayx._operands.conversion import (
    as_indices,
    asarray,
    is_weak,
)
from arrayx._standard import manipulation
from arrayx._standard.manipulation import broadcast_shapes
from arrayx.devices import META
from arrayx.numpy._arguments import at_least, cast, flat, is_sequence, on_axis, places
from arrayx.numpy._deferring import deferring
from arrayx.ops import matrix_transpose

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "broadcast_shapes", "broadcast_to", "diagonal",
    "expand_dims", "flip", "fliplr", "flipud", "isfortran", "matrix_transpose", "may_share_memory", "moveaxis", "ndim",
    "pad", "permute_dims", "ravel", "repeat", "reshape", "resize", "roll", "rollaxis", "rot90", "shape",
    "shares_memory", "size", "squeeze", "swapaxes", "tile", "transpose", "trim_zeros",
]  # fmt: skip

transpose = permute_dims = deferring(arrangement.transpose)


def shape(a: Any) -> tuple[int, ...]:
    """Return the length of each axis."""
    return tuple(a.shape) if hasattr(a, "shape") else asarray(a).shape


def ndim(a: Any) -> int:
    """Return the number of axes."""
    return len(shape(a))


def size(a: Any, axis: Any = None) -> int:
    """Return the number of elements, along some axes or in all."""
    lengths = shape(a)
    return math.prod(lengths if axis is None else [lengths[i] for i in resolve_axes(axis, len(lengths))])


def isfortran(a: Any) -> bool:
    """Return whether an array is dense by columns, and not by rows."""
    return bool(asarray(a).flags.fnc)


def reshape(a: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Array:
    """Return the same elements in a new shape, as a view where possible. One length may be -1."""
    return asarray(a).reshape(shape, order=order or "C", copy=copy)


def ravel(a: Any, order: str = "C") -> Array:
    """Return the elements in one dimension: a view if they are dense in that order, and otherwise a copy."""
    return asarray(a).ravel(order)


def squeeze(a: Any, axis: Any = None) -> Array:
    """Return a view without the given axes of length 1, or without all of them."""
    x = asarray(a)
    return ops.squeeze(x, None if not x.ndim and axis in (0, -1) else axis)


def expand_dims(a: Any, axis: Any) -> Array:
    """Return a view with axes of length 1 at the given positions of the result."""
    return ops.expand_dims(a, axis)


def moveaxis(a: Any, source: Any, destination: Any) -> Array:
    """Return a view with some axes in new places, and the others in their own order."""
    return manipulation.moveaxis(a, source, destination)


def rollaxis(a: Any, axis: int, start: int = 0) -> Array:
    """Return a view with one axis moved to before the one that is now at `start`."""
    x = asarray(a)
    axis, place = resolve_axis(axis, x.ndim), start if start == x.ndim else resolve_axis(start, x.ndim)
    return moveaxis(x, axis, place - (axis < place))


def _each(change: Callable[[Array], Array], arrays: Sequence[Any]) -> Any:
    changed = tuple(change(asarray(a)) for a in arrays)
    return changed[0] if len(changed) == 1 else changed


def atleast_1d(*arys: Any) -> Any:
    """Return each array with at least one axis."""
    return _each(partial(at_least, ndim=1), arys)


def atleast_2d(*arys: Any) -> Any:
    """Return each array with at least two axes. A vector becomes a row."""
    return _each(partial(at_least, ndim=2), arys)


def atleast_3d(*arys: Any) -> Any:
    """Return each array with at least three axes. A matrix gains a last one."""
    return _each(lambda x: x if x.ndim > 2 else at_least(x, 2)[..., None], arys)


def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Array:
    """Return a read-only view that is broadcast to `shape`."""
    return ops.broadcast_to(array, shape)


def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Array, ...]:
    """Return the arrays broadcast to one shape. Those that had another shape become read-only views."""
    return manipulation.broadcast_arrays(*args)


def flip(m: Any, axis: Any = None) -> Array:
    """Return a view reversed along the given axes, or along all."""
    return ops.flip(m, axis=axis)


def fliplr(m: Any) -> Array:
    """Return a view reversed along the second axis."""
    return ops.flip(m, axis=1)


def flipud(m: Any) -> Array:
    """Return a view reversed along the first axis."""
    return ops.flip(m, axis=0)


def rot90(m: Any, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    """Return a view turned by `k` right angles, from the first of two axes towards the second."""
    x, turns = asarray(m), as_int(k) % 4
    first, second = resolve_axes(axes, x.ndim)
    flipped = ops.flip(x, axis=[(), (second,), (first, second), (first,)][turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


def _whole(given: Any) -> Any:
    """NumPy truncates floats here."""
    return given if isinstance(given, int) else int(given) if isinstance(given, float) else cast(asarray(given), int64)


def _as_shift(number: Any) -> int:
    return number if is_symbol(number) and isinstance(number, int) else int(number)


def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    """Return a copy with the elements shifted along axes, or in flattened order. Those that leave wrap round."""
    return manipulation.roll(a, list(map(_as_shift, shift)) if is_sequence(shift) else _as_shift(shift), axis=axis)


def repeat(a: Any, repeats: Any, axis: int | None = None) -> Array:
    """Return each element along an axis, or of the flattened array, repeated: all alike, or each by its own count."""
    x, axis = on_axis(a, axis)
    return manipulation.repeat(x, _whole(repeats if is_weak(repeats) else as_indices(repeats, x.device)), axis=axis)


def tile(A: Any, reps: Any) -> Array:
    """Return a copy with the whole array repeated along each axis."""
    return manipulation.tile(A, reps)


def resize(a: Any, new_shape: Any) -> Array:
    """Return a new array of any shape, filled with the elements of `a` over and over."""
    x = flat(a)
    plan = ops.empty(new_shape, device=META)
    if not x.size:
        return ops.zeros(plan.shape, dtype=x.dtype, device=x.device)
    return ops.reshape(tile(x[: plan.size], -(-plan.size // x.size))[: plan.size], plan.shape)


def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Array:
    """Return a copy with margins. A function as the mode is given each padded line to fill in."""
    if not callable(mode):
        return padding.pad(array, pad_width, mode, **kwargs)
    padded = padding.pad(array, pad_width)
    for axis, widths in enumerate(padding.widths_of(pad_width, padded.ndim)):
        lines = moveaxis(padded, axis, -1)
        for index in itertools.product(*map(range, lines.shape[:-1])):
            mode(lines[index], widths, axis, kwargs)
    return padded


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """Return a read-only view of a diagonal, as the last axis."""
    return ops.diagonal(moveaxis(a, (axis1, axis2), (-2, -1)), offset=offset)


def trim_zeros(filt: Any, trim: str = "fb", axis: Any = None) -> Any:
    """Return a view without the zeros at the front (`"f"`), the back (`"b"`) or both, along some axes or all."""
    x = asarray(filt)
    require_choice("trim", trim.lower(), ("fb", "bf", "f", "b"))
    key = [slice(None)] * x.ndim
    for each in resolve_axes(range(x.ndim) if axis is None else axis, x.ndim):
        (found,) = ops.coordinates(ops.any(x, axis=[i for i in range(x.ndim) if i != each]))
        key[each] = (
            slice(0)
            if not found.size
            else slice(
                int(found[0]) if "f" in trim.lower() else None, int(found[-1]) + 1 if "b" in trim.lower() else None
            )
        )
    return filt[key[0]] if x.ndim == 1 and isinstance(filt, list | tuple) else x[tuple(key)] if key else filt


def may_share_memory(a: Any, b: Any, /, max_work: int = 0) -> bool:
    """Return whether the ranges of two arrays' addresses meet."""
    listeners.on_effect("asks where an array lies in memory")
    x, y = (concrete(asarray(each)) for each in (a, b))
    if not x.size or not y.size or META in (x.device, y.device):
        return False
    (low, high), (other_low, other_high) = extent(x), extent(y)
    return low < other_high and other_low < high


def _starts(x: Array) -> Array:
    """Return the address of each element, in ascending order."""
    first = extent(x)[0] % 2**64 - sum(min(0, step * (n - 1)) for n, step in zip(x.shape, x._strides, strict=True))
    addresses = ops.full(1, first, dtype=int64, device="cpu")
    for length, step in zip(x.shape, x._strides, strict=True):
        addresses = flat(addresses[:, None] + step * places(length if step else 1, addresses))
    return ops.sort(addresses)


def shares_memory(a: Any, b: Any, /, max_work: int = -1) -> bool:
    """Return whether two arrays have a byte in common."""
    if not may_share_memory(a, b):
        return False
    x, y = (concrete(asarray(each)) for each in (a, b))
    ours, theirs = _starts(x), _starts(y)
    return bool(ops.any(ops.bisect(ours, theirs + y.itemsize, False) > ops.bisect(ours, theirs - x.itemsize, True)))
