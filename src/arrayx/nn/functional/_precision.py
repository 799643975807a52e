"""A composition computes halves in float32 and rounds once, as a single op does."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._dtypes import HALVES, computed_as, float32

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx._dtypes import DType


def widened(x: Array) -> Array:
    dtype = computed_as(x.dtype, x.device)
    return x if dtype is x.dtype else ops.cast(x, dtype)


def exact_integers(dtype: DType) -> float:
    """Return the size below which float32 or float64 holds every integer."""
    return 2.0**24 if dtype is float32 else 2.0**53


def narrowed(result: Array, input: Array, *others: Array | None) -> Array:
    """Undo `widened(input)`, unless another floating operand promotes it."""
    dtype = input.dtype
    if dtype not in HALVES or result.dtype is not float32:
        return result
    is_promoted = any(x is not None and x.dtype.kind == "f" and x.dtype is not dtype for x in others)
    return result if is_promoted else ops.cast(result, dtype)
