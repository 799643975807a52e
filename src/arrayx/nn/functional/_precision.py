"""A composition computes halves in float32 and rounds once, as a single op does."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._dtypes import HALVES, computed_as, float32

if TYPE_CHECKING:
    from arrayx._array import Array


def widened(x: Array) -> Array:
    dtype = computed_as(x.dtype)
    return x if dtype is x.dtype else ops.cast(x, dtype)


def narrowed(result: Array, input: Array) -> Array:
    """Undo `widened(input)`, unless another operand was wider still."""
    return ops.cast(result, input.dtype) if input.dtype in HALVES and result.dtype is float32 else result
