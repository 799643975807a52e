"""Searching functions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._axes import require_choice
from arrayx._conversion import as_indices, as_operand, asarray, is_weak
from arrayx._dtypes import integer_range, promote
from arrayx._errors import error

if TYPE_CHECKING:
    from arrayx._array import Array


def nonzero(x: Array, /) -> tuple[Array, ...]:
    """Return the indices of the nonzero elements in row-major order, as one array for each axis."""
    return tuple(ops.coordinates(x))


def _scalar_beside(value: complex, x: Array) -> Array:
    """Return a Python scalar as a 0-d array to compare with `x`: of its dtype where that can hold the value."""
    dtype = promote(x.dtype, value)
    if isinstance(value, int) and dtype.kind in "iu":
        low, high = integer_range(dtype)
        if not low <= value <= high:
            return asarray(float("inf") if value > high else float("-inf"), device=x.device)
    return asarray(value, dtype=dtype, device=x.device)


def searchsorted(x1: Array, x2: Array | float, /, *, side: str = "left", sorter: Array | None = None) -> Array:
    """Return where each value of `x2` would go in the ascending vector `x1`, to the given side of its equals.

    If `x1` is not sorted, `sorter` holds the indices that sort it.
    """
    require_choice("side", side, ("left", "right"))
    x1 = asarray(x1)
    if sorter is not None:
        sorter = as_indices(sorter, x1.device)
        if sorter.shape != x1.shape:
            raise error(ValueError, f"a sorter of shape {sorter.shape} does not match shape {x1.shape}")
        x1 = ops.gather(x1, (sorter,), 0)
    return ops.bisect(x1, _scalar_beside(x2, x1) if is_weak(x2) else as_operand(x2, x1.device), side == "right")
