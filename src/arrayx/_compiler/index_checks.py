"""Finding the error that a row has for its indices, without its other operands' values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._operands.conversion import is_array
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array


def is_in_bounds(name: str, args: Sequence[Any], indices: Sequence[Array]) -> bool:
    """Return whether the row surely takes them."""
    if name == "gather" or ROWS[name].targets:
        lengths = args[0].shape[args[2] :]
    elif name in ("embedding", "cross_entropy"):
        lengths = args[0].shape[:1] if name == "embedding" else args[0].shape[-1:]
    else:
        return False
    pairs = zip(indices, lengths, strict=False)
    return all(not x.size or 0 <= int(ops.min(x)) <= int(ops.max(x)) < length for x, length in pairs)


def run_on_zeros(name: str, args: Sequence[Any], indices: Any) -> None:
    """Raise just what the row would."""
    blank = [
        ops.broadcast_to(ops.zeros((), dtype=x.dtype, device=x.device), x.shape) if is_array(x) else x for x in args
    ]
    if ROWS[name].targets:
        blank[0] = ops.empty(args[0].shape, dtype=args[0].dtype, device=args[0].device)
    getattr(ops, name)(blank[0], indices, *blank[2:])
