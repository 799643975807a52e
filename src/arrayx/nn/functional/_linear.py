"""Fully connected maps."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._base.errors import error
from arrayx.nn.functional._precision import narrowed, widened

if TYPE_CHECKING:
    from arrayx._base.typing import Array


def linear(input: Array, weight: Array, bias: Array | None = None) -> Array:
    """Return `input @ weight.T + bias`."""
    if weight.ndim == 2 and weight.dtype.kind == "f":
        if bias is None:
            return ops.linear(input, weight, 0)
        if bias.shape == weight.shape[:1]:
            return ops.linear(input, weight, bias)
    product = ops.matmul(input, weight if weight.ndim == 1 else weight.T)
    return product if bias is None else ops.add(product, bias)


def bilinear(input1: Array, input2: Array, weight: Array, bias: Array | None = None) -> Array:
    """Return `input1 @ weight[k] @ input2 + bias[k]` for each output feature `k`, on the last axes."""
    if weight.ndim != 3 or input1.shape[-1:] + input2.shape[-1:] != weight.shape[1:]:
        raise error(
            ValueError, f"inputs of shapes {input1.shape} and {input2.shape} do not fit a weight of {weight.shape}"
        )
    if (batch := input1.shape[:-1]) != input2.shape[:-1]:
        raise error(ValueError, f"shapes {input1.shape} and {input2.shape} must agree on every axis but the last")
    outputs, first, second = weight.shape
    rows = linear(widened(input2), ops.reshape(weight, (outputs * first, second)))
    result = ops.sum(ops.reshape(rows, (*batch, outputs, first)) * input1[..., None, :], axis=-1)
    return narrowed(result if bias is None else result + bias, input1, input2, weight, bias)
