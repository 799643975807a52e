"""Searching functions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dtypes import HALVES, complex64, int64, integer_range, promote, supported_on
from arrayx._dtypes import bool as bool_dtype
from arrayx._operands.arguments import require_choice
from arrayx._operands.conversion import as_indices, as_operand, asarray, is_weak

if TYPE_CHECKING:
    from arrayx._base.typing import Array

_CONVERTED = (bool_dtype, *HALVES, complex64)  # whole, before `bisect` searches them
_PROBE_COST = 500  # a search by `_by_probes` takes about as long as a pass over so many elements


def nonzero(x: Array, /) -> tuple[Array, ...]:
    """Return the indices of the nonzero elements in row-major order, as one array for each axis."""
    return tuple(ops.coordinates(x))


def _scalar_beside(value: complex, x: Array) -> Array:
    """Return a Python scalar as a 0-d array to compare with `x`: of its dtype where that can hold the value."""
    dtype = supported_on(promote(x.dtype, value), x.device)
    if isinstance(value, int) and dtype.kind in "iu":
        low, high = integer_range(dtype)
        if not low <= value <= high:
            return asarray(float("inf") if value > high else float("-inf"), device=x.device)
    return asarray(value, dtype=dtype, device=x.device)


def _by_probes(x1: Array, values: Array, right: bool, sorter: Array | None) -> Array:
    """Search by reading just the elements that are met. A stable sort of each pair compares them as `sort` does."""
    found = ops.zeros(values.shape, dtype=int64, device=x1.device)
    for bit in reversed(range(x1.size.bit_length())):
        further = ops.minimum(found + (1 << bit), x1.size)
        met = ops.gather(x1, (further - 1 if sorter is None else ops.gather(sorter, (further - 1,), 0),), 0)
        first = ops.argsort(ops.stack((met, values) if right else (values, met)), axis=0)[0]
        found = ops.where(first == int(not right), further, found)
    return found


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
    values = _scalar_beside(x2, x1) if is_weak(x2) else as_operand(x2, x1.device)
    is_read_in_place = x1.dtype is promote(x1.dtype, values.dtype) and x1.dtype not in _CONVERTED
    if (sorter is not None or not is_read_in_place) and x1.ndim == 1 and x1.size > _PROBE_COST * (values.size + 1000):
        return _by_probes(x1, values, side == "right", sorter)
    return ops.bisect(x1 if sorter is None else ops.gather(x1, (sorter,), 0), values, side == "right")
