"""The function of the standard's "utility" chapter that is not a row."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._base.errors import error
from arrayx._operands.arguments import along, as_int, resolve_axis, surely, with_length
from arrayx._operands.conversion import as_operand, asarray

if TYPE_CHECKING:
    from arrayx._base.typing import Array


def diff(
    x: Array, /, *, axis: int = -1, n: int = 1, prepend: Array | None = None, append: Array | None = None
) -> Array:
    """Return the `n`th forward difference along an axis, after joining on `prepend` and `append`.

    Booleans give whether neighbours differ.
    """
    x, n = asarray(x), as_int(n)
    axis = resolve_axis(axis, x.ndim)
    if n < 0:
        raise error(ValueError, f"n must not be negative, and is {n}")
    parts = [as_operand(part, x.device) for part in (prepend, x, append) if part is not None]
    if len(parts) > 1 or n == 0:
        edge = with_length(x.shape, axis, 1)
        x = ops.concat([part if part.ndim else ops.broadcast_to(part, edge) for part in parts], axis=axis)
    difference = ops.not_equal if x.dtype.kind == "b" else ops.subtract
    if n and (surely(x.size == 0) or surely(n >= x.shape[axis])):
        x = along(x, axis, slice(n, None))
        return difference(x, x)
    for _ in range(n):
        x = difference(along(x, axis, slice(1, None)), along(x, axis, slice(-1)))
    return x
