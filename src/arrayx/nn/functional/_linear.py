"""Fully connected maps."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops

if TYPE_CHECKING:
    from arrayx._array import Array


def linear(input: Array, weight: Array, bias: Array | None = None) -> Array:
    """Return `input @ weight.T + bias`."""
    product = ops.matmul(input, weight if weight.ndim == 1 else weight.T)
    return product if bias is None else ops.add(product, bias)
