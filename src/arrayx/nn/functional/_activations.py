"""Activations."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._axes import require_choice

if TYPE_CHECKING:
    from arrayx._array import Array
    from arrayx._typing import DTypeLike


def written(input: Array, result: Array) -> Array:
    """Store the result of a function that was called with `inplace`."""
    ops.assign(input, result)
    return input


def relu(input: Array, inplace: bool = False) -> Array:
    """Return `max(input, 0)`."""
    result = ops.where(input <= 0, 0, input)
    return written(input, result) if inplace else result


def gelu(input: Array, approximate: str = "none") -> Array:
    """Return `input` times the normal distribution function of it, or with "tanh" the usual approximation."""
    require_choice("approximate", approximate, ("none", "tanh"))
    if approximate == "none":
        return input * ops.ndtr(input)
    return input * ops.expit(1.5957691216057308 * (input + 0.044715 * input**3))


def softmax(input: Array, dim: int | None = None, _stacklevel: int = 3, dtype: DTypeLike | None = None) -> Array:
    """Return `exp(input)`, scaled to sum to 1 along `dim`."""
    x = input if dtype is None else ops.cast(input, dtype)
    powers = ops.exp(x - ops.max(x.detach(), axis=dim, keepdims=True))
    return powers / ops.sum(powers, axis=dim, keepdims=True)
