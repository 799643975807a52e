"""Dropout, from the global generator of `arrayx.random`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dtypes import float32
from arrayx._operands.constant_settings import constant
from arrayx.nn.functional._activations import written
from arrayx.random import random

if TYPE_CHECKING:
    from arrayx._base.typing import Array


def require_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise error(ValueError, f"the probability of dropout must be from 0 to 1, not {p}")


def _drop(input: Array, axes: int, p: float, training: bool, inplace: bool) -> Array:
    """Draw once for each place along the first `axes` axes. The tape keeps a byte for each."""
    require_probability(p)
    if not training or (p := constant("the probability p of dropout", p)) == 0:
        return input
    shape = input.shape[:axes] + (1,) * (input.ndim - axes)
    is_kept = ops.greater_equal(random(shape, float32, device=input.device), p)
    result = ops.chain_multiply_scaled(input, is_kept, 1 / (1 - p) if p < 1 else 0.0)
    return written(input, result) if inplace else result


def dropout(input: Array, p: float = 0.5, training: bool = True, inplace: bool = False) -> Array:
    """Zero each element with probability `p`, and divide the others by `1 - p`. Unless `training`, return `input`."""
    return _drop(input, input.ndim, p, training, inplace)


def dropout1d(input: Array, p: float = 0.5, training: bool = True, inplace: bool = False) -> Array:
    """Apply `dropout` to whole channels of `(N, C, L)` or `(C, L)`."""
    if input.ndim not in (2, 3):
        raise error(RuntimeError, f"expected shape (N, C, L) or (C, L), not {input.shape}")
    return _drop(input, input.ndim - 1, p, training, inplace)


def dropout2d(input: Array, p: float = 0.5, training: bool = True, inplace: bool = False) -> Array:
    """Apply `dropout` to whole channels of `(N, C, H, W)`. As in PyTorch, three axes are read as `(N, C, L)`."""
    if input.ndim < 2:
        raise error(RuntimeError, f"expected shape (N, C, H, W), not {input.shape}")
    return _drop(input, 2, p, training, inplace)


def dropout3d(input: Array, p: float = 0.5, training: bool = True, inplace: bool = False) -> Array:
    """Apply `dropout` to whole channels of `(N, C, D, H, W)` or `(C, D, H, W)`."""
    if input.ndim not in (4, 5):
        raise error(RuntimeError, f"expected shape (N, C, D, H, W) or (C, D, H, W), not {input.shape}")
    return _drop(input, input.ndim - 3, p, training, inplace)
