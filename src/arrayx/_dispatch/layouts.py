"""Where a view lies in its root, and the same view of another array of the root's shape.

Tangents, gradients and batches mirror their root's memory in one flat axis. A view of the root is then the same strides
over that axis, however and whenever the view was made.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import differentiably
from arrayx._dtypes import as_dtype
from arrayx._ffi import separate

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx._dtypes import DType


class Layout(NamedTuple):
    """Positions along the flat axis. An axis of length 1 has stride 0."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    part: str | None = None  # in a complex root: "real", "imag", or "both", which counts half positions


class Frame(NamedTuple):
    """A root's flat axis: `size` steps of `unit` bytes, from byte `start` of its storage."""

    size: int
    root: Layout
    start: int
    unit: int
    dtype: DType


class Structure(NamedTuple):
    order: tuple[int, ...]  # the axes, from the largest stride to the smallest
    backward: tuple[int, ...]  # the axes with a negative stride
    repeated: tuple[int, ...]  # the broadcast axes
    is_injective: bool  # no position is met twice


@lru_cache(1024)
def structure(shape: tuple[int, ...], strides: tuple[int, ...]) -> Structure:
    axes = range(len(shape))
    order = tuple(sorted(axes, key=lambda i: -abs(strides[i])))
    span, is_injective = 0, True
    for i in reversed(order):
        is_injective &= shape[i] < 2 or abs(strides[i]) > span
        span += (shape[i] - 1) * abs(strides[i])
    backward = tuple(i for i in axes if strides[i] < 0)
    return Structure(
        order, backward, tuple(i for i in axes if shape[i] > 1 and not strides[i]), is_injective or 0 in shape
    )


def _steps(shape: tuple[int, ...], strides: tuple[int, ...], unit: int) -> tuple[int, ...]:
    return tuple([stride // unit if length > 1 else 0 for length, stride in zip(shape, strides, strict=True)])


@lru_cache(1024)
def _frame(shape: tuple[int, ...], strides: tuple[int, ...], offset: int, dtype_name: str) -> Frame | None:
    dtype = as_dtype(dtype_name)  # as a key, a dtype would fix its hash, perhaps before NumPy is imported
    if 0 in shape:
        return Frame(0, Layout(shape, (0,) * len(shape), 0), offset, dtype.itemsize, dtype)
    moves = [abs(step) for step in _steps(shape, strides, 1) if step]
    unit = min(moves, default=dtype.itemsize)
    if any(move % unit for move in moves):  # `gcd` alone would tie a trace to these strides
        unit = math.gcd(*moves)
    steps = _steps(shape, strides, unit)
    if unit < dtype.itemsize or not structure(shape, steps).is_injective:
        return None
    reaches = [(length - 1) * step for length, step in zip(shape, steps, strict=True)]
    first = -sum(reach for reach in reaches if reach < 0)
    return Frame(1 + sum(map(abs, reaches)), Layout(shape, steps, first), offset - first * unit, unit, dtype)


def distinct_shape(x: Array) -> tuple[int, ...]:
    """Return the shape of an array's distinct elements, with at most one along each axis that is broadcast."""
    return tuple([length if stride else min(length, 1) for length, stride in zip(x.shape, x._strides, strict=True)])


def can_be_root(x: Array) -> bool:
    return _frame(x.shape, x._strides, x._offset, x.dtype.name) is not None


def frame_of(root: Array) -> Frame:
    frame = _frame(root.shape, root._strides, root._offset, root.dtype.name)
    if frame is None:
        raise error(
            ValueError,
            "an array whose elements share memory, as a broadcast one's do, cannot be tracked; copy it first",
        )
    return frame


def locate(x: Array) -> tuple[Frame, Layout]:
    """Return where a tracked array lies in its root."""
    tracker = x._tracker
    frame = tracker.frame
    if frame is None:
        frame = tracker.frame = frame_of(separate(x, True))
    shape = x.shape
    offset, within = divmod(x._offset - frame.start, frame.unit)
    if x.dtype is not frame.dtype and any(step % frame.unit for step in _steps(shape, x._strides, 1)):
        wholes = [round(step / frame.unit) for step in _steps(shape, x._strides, 1)]
        rests = zip(wholes, _steps(shape, x._strides, 1), strict=True)
        halves = tuple(2 * whole + (step - whole * frame.unit) // x.dtype.itemsize for whole, step in rests)
        return frame, Layout(shape, halves, 2 * offset + bool(within), "both")
    part = None if x.dtype is frame.dtype else "imag" if within else "real"
    return frame, Layout(shape, _steps(shape, x._strides, frame.unit), offset, part)


def covers(layout: Layout, frame: Frame) -> bool:
    """Return whether a layout meets every position exactly once."""
    shape, strides, _, part = layout
    return math.prod(shape) == frame.size and part is None and structure(shape, strides).is_injective


def select(flat: Array, layout: Layout) -> Array:
    shape, strides, offset, part = layout
    if part == "both":
        return ops.strided(
            ops.reshape(ops.view_as_real(flat), (*flat.shape[:-1], 2 * flat.shape[-1])), shape, strides, offset
        )
    return ops.strided(flat if part is None else getattr(ops, part)(flat), shape, strides, offset)


def flatten(x: Array, layout: Layout, frame: Frame) -> Array:
    """Return a flat array of which `x` is the selection. Axes of `x` before those of the layout are kept."""
    lead = x.ndim - len(layout.shape)
    shape = (*x.shape[:lead], frame.size)
    if not covers(layout, frame):
        flat = ops.zeros(shape, dtype=x.dtype, device=x.device)
        ops.assign(select(flat, layout), x)
        return flat
    order, backward, *_ = structure(layout.shape, layout.strides)
    if backward:
        x = ops.flip(x, axis=[lead + axis for axis in backward])
    return ops.reshape(ops.permute_dims(x, [*range(lead), *[lead + axis for axis in order]]), shape)


def reselect(x: Array, frame: Frame, source: Layout, target: Layout) -> Array:
    """Given the elements at one layout, return those at another."""
    return select(flatten(x, source, frame), target)


def _is_dense(flat: Array) -> bool:
    return flat.shape[-1] < 2 or flat._strides[-1] == flat.dtype.itemsize


class Mirror:
    """An array that ends in a root's shape, and can be viewed as the root is. It is copied before a first write unless
    it is `owned`."""

    __slots__ = ("_flat", "_root", "owned", "value")

    def __init__(self, value: Array, owned: bool) -> None:
        self.value, self.owned = value, owned
        self._flat = value
        self._root: Layout | None = None  # the layout that `_flat` was made for

    def view(self, frame: Frame, layout: Layout) -> Array:
        if self._root != frame.root or (layout.part == "both" and not _is_dense(self._flat)):
            self._flatten(frame, layout.part == "both")
        return select(self._flat, layout)

    def _flatten(self, frame: Frame, densely: bool) -> None:
        self._flat = differentiably(flatten, self.value, frame.root, frame)
        if densely and not _is_dense(self._flat):
            self._flat = differentiably(ops.reshape, self._flat, self._flat.shape, copy=True)
        self.value, self._root = differentiably(select, self._flat, frame.root), frame.root

    def settle(self, frame: Frame) -> Array:
        """Return the flat axis, in memory that no later write or view will move it from."""
        self.own()
        if self._root != frame.root or not _is_dense(self._flat):
            self._flatten(frame, True)
        return self._flat

    def forget_views(self) -> None:
        self._flat, self._root = self.value, None

    def like(self, x: Array) -> Array:
        """Return the part that corresponds to a tracked root or view."""
        return self.value if x._is_root else self.view(*locate(x))

    def own(self) -> Mirror:
        if not self.owned:
            self._flat = self.value = differentiably(ops.cast, self.value, self.value.dtype)
            self.owned, self._root = True, None
        return self

    def after_write(self) -> None:
        """Pass on a write, if this stands for the memory of another."""
