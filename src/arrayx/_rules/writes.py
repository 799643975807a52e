"""Transposes of the writes. Each is linear in its target and its value, so its forward rule is the write itself.

A transpose is given the cotangent of the target after the write, and that of an unused element. It turns the first in
place into the cotangent before the write, and returns the cotangent of the value.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._dtypes import int64
from arrayx._operands.arguments import resolve_axis

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array


def _assign(g: Array, zero: complex) -> Array:
    taken = ops.cast(g, g.dtype)
    ops.assign(g, zero)
    return taken


def _masked_fill(g: Array, zero: complex, mask: Array) -> Array:
    taken = ops.where(mask, g, zero)
    ops.masked_fill(g, mask, zero)
    return taken


def _place(g: Array, zero: complex, indices: tuple[Array, ...], axis: int) -> Array:
    """Of repeated indices only the last was written, so the write is replayed on tickets to find it."""
    axis = resolve_axis(axis, g.ndim)
    taken = ops.gather(g, indices, axis)
    ops.place(g, indices, axis, zero)
    trailing = g.ndim - axis - len(indices)
    shape = taken.shape[axis : taken.ndim - trailing]
    if math.prod(shape) < 2:
        return taken
    tickets = ops.reshape(ops.arange(math.prod(shape), dtype=int64, device=g.device), shape)
    board = ops.empty(g.shape[axis : axis + len(indices)], dtype=int64, device=g.device)
    ops.place(board, indices, 0, tickets)
    return ops.where(ops.reshape(ops.gather(board, indices, 0) == tickets, shape + (1,) * trailing), taken, zero)


TRANSPOSES: dict[str, Callable[..., Array]] = {
    "assign": _assign,
    "masked_fill": _masked_fill,
    "place": _place,
    "accumulate": lambda g, zero, *where: ops.gather(g, *where),
}
