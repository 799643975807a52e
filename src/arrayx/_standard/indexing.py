"""Indexing functions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dtypes import int64
from arrayx._operands.arguments import resolve_axis, with_length
from arrayx._operands.conversion import as_indices, asarray

if TYPE_CHECKING:
    from arrayx._base.typing import Array


def take(x: Array, indices: Array, /, *, axis: int | None = None) -> Array:
    """Return the elements at `indices` along an axis, or of the flattened array."""
    x = asarray(x)
    index = as_indices(indices, x.device)
    return ops.gather(ops.reshape(x, -1), (index,), 0) if axis is None else ops.gather(x, (index,), axis)


def take_along_axis(x: Array, indices: Array, /, *, axis: int | None = -1) -> Array:
    """Return, from each line of `x` along an axis, the elements that the matching line of `indices` names.

    >>> x = arrayx.asarray([[3, 1, 2], [9, 8, 7]])
    >>> arrayx.take_along_axis(x, arrayx.argsort(x))
    Array([[1, 2, 3],
           [7, 8, 9]])
    """
    x = ops.reshape(x, -1) if axis is None else asarray(x)
    return ops.gather(x, indices_along_axis(x, indices, 0 if axis is None else axis), 0)


def indices_along_axis(x: Array, given: Array, axis: int) -> list[Array]:
    """Return an index array for every axis, given that for one."""
    indices, axis = as_indices(given, x.device), resolve_axis(axis, x.ndim)
    if indices.ndim != x.ndim:
        raise error(ValueError, f"indices of shape {indices.shape} need as many dimensions as shape {x.shape}")

    def positions(other: int) -> Array:
        length = x.shape[other]
        return ops.reshape(ops.arange(length, dtype=int64, device=x.device), with_length((1,) * x.ndim, other, length))

    return [indices if i == axis else positions(i) for i in range(x.ndim)]
