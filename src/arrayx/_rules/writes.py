"""Transposes of the writes. Each is linear in its target and its value, so its forward rule is the write itself.

A transpose is given the cotangent of the target after the write. It turns that in place into the cotangent before the
write, and returns the cotangent of the value.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._axes import resolve_axis
from arrayx._dtypes import int64

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._array import Array


def _assign(g: Array) -> Array:
    taken = ops.cast(g, g.dtype)
    ops.assign(g, 0)
    return taken


def _masked_fill(g: Array, mask: Array) -> Array:
    taken = ops.where(mask, g, 0)
    ops.masked_fill(g, mask, 0)
    return taken


def _place(g: Array, indices: tuple[Array, ...], axis: int) -> Array:
    """Of repeated indices only the last was written, so the write is replayed on tickets to find it."""
    axis = resolve_axis(axis, g.ndim)
    taken = ops.gather(g, indices, axis)
    ops.place(g, indices, axis, 0)
    trailing = g.ndim - axis - len(indices)
    shape = taken.shape[axis : taken.ndim - trailing]
    if math.prod(shape) < 2:
        return taken
    tickets = ops.reshape(ops.arange(math.prod(shape), dtype=int64, device=g.device), shape)
    board = ops.empty(g.shape[axis : axis + len(indices)], dtype=int64, device=g.device)
    ops.place(board, indices, 0, tickets)
    return ops.where(ops.reshape(ops.gather(board, indices, 0) == tickets, shape + (1,) * trailing), taken, 0)


TRANSPOSES: dict[str, Callable[..., Array]] = {
    "assign": _assign,
    "masked_fill": _masked_fill,
    "place": _place,
    "accumulate": ops.gather,
}
