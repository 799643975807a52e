"""Views with PyTorch's names and arguments."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.layouts import covers, flatten, frame_of
from arrayx._ffi import separate, view_within
from arrayx._operands.arguments import along, as_int, resolve_axis, surely
from arrayx._operands.conversion import asarray
from arrayx._standard.manipulation import moveaxis

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array


def narrow(x: Array, /, dim: int, start: int, length: int) -> Array:
    """Return a view of `length` positions along an axis, from `start`."""
    x, start, length = asarray(x), as_int(start), as_int(length)
    axis = resolve_axis(dim, x.ndim)
    first = start + x.shape[axis] if start < 0 else start
    if not 0 <= first <= first + length <= x.shape[axis]:
        raise error(IndexError, f"{length} positions from {start} do not fit axis {axis} of shape {x.shape}")
    return along(x, axis, slice(first, first + length))


def unfold(x: Array, /, dimension: int, size: int, step: int) -> Array:
    """Return a view of windows of `size` along an axis, `step` apart, with a new last axis within each.

    It is read-only if the windows overlap.

    >>> arrayx.unfold(arrayx.arange(5), 0, 3, 2)
    Array([[0, 1, 2],
           [2, 3, 4]])
    """
    x, size, step = asarray(x), as_int(size), as_int(step)
    axis = resolve_axis(dimension, x.ndim)
    if step < 1 or not 0 <= size <= x.shape[axis]:
        raise error(ValueError, f"windows of size {size} and step {step} do not fit axis {axis} of shape {x.shape}")
    count = (x.shape[axis] - size) // step + 1
    return moveaxis(ops.strided(moveaxis(x, axis, -1), (count, size), (step, 1), 0), -2, axis)


def writable_diagonal(x: Array) -> Array:
    """Return the diagonal of square matrices, which takes writes if they do and their two axes can be viewed as one."""
    side = x.shape[-1]
    for square in () if x._read_only or not surely(x.size > 0) else (x, ops.matrix_transpose(x)):
        if square._strides[-2] == side * square._strides[-1]:
            return ops.reshape(square, (*x.shape[:-2], side * side))[..., :: side + 1]
    return ops.diagonal(x)


def as_strided(x: Array, /, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None) -> Array:
    """Return a view of the memory under `x`, with strides in elements. It starts where `x` does by default.

    It must lie within the array that `x` was taken from, and is read-only if its elements may overlap.
    """
    x = asarray(x)
    root = view_within(separate(x, True), x)
    frame = frame_of(root)
    if not covers(frame.root, frame) or frame.unit != root.dtype.itemsize:
        raise error(ValueError, "the imported memory under this array has gaps; copy it first")
    memory = flatten(root, frame.root, frame)
    if x.dtype is not root.dtype:
        memory = ops.reshape(ops.view_as_real(memory), -1)
    offset = (x._offset - frame.start) // x.dtype.itemsize if storage_offset is None else storage_offset
    view = ops.strided(memory, size, stride, offset)
    return ops.broadcast_to(view, view.shape) if x._read_only else view
