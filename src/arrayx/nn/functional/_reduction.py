"""How a loss becomes one number."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._operands.arguments import require_choice
from arrayx._operands.scaling import divided_sum
from arrayx.nn.functional._precision import narrowed

if TYPE_CHECKING:
    from arrayx._base.typing import Array


def chosen(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """Return the reduction. Either of the two older arguments overrides it, and the other then counts as true."""
    if size_average is None and reduce is None:
        return reduction
    return "none" if reduce not in (None, True) else "sum" if size_average not in (None, True) else "mean"


def reduced(losses: Array, operands: tuple[Array, Array], reduction: str, weights: Array | None = None) -> Array:
    """Reduce, and round to the precision of the operands. With `weights`, the mean divides by their sum."""
    if reduction == "mean" and weights is not None:
        losses = divided_sum(ops.sum, losses, ops.sum(weights, dtype=losses.dtype))
    elif reduction == "mean":
        losses = ops.mean(losses)
    elif reduction == "sum":
        losses = ops.sum(losses)
    else:
        require_choice("reduction", reduction, ("none", "mean", "sum"))
    return narrowed(losses, *operands)
