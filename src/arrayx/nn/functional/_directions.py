"""Unit vectors, and the angles between them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from arrayx import linalg, ops
from arrayx._axes import as_ints
from arrayx._errors import error
from arrayx._levels import detach
from arrayx._standard.manipulation import broadcast_arrays
from arrayx.nn.functional._precision import narrowed, widened

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._array import Array


def normalize(
    input: Array, p: float = 2.0, dim: int | Sequence[int] | None = 1, eps: float = 1e-12, out: Array | None = None
) -> Array:
    """Return `input` divided by its `p`-norm along `dim`, or by `eps` where that is larger."""
    x = widened(input)
    norms = linalg.vector_norm(x, axis=None if dim is None else as_ints(dim), keepdims=True, ord=p)
    result = narrowed(x / ops.clamp(norms, float(eps), math.inf), input)
    if out is None:
        return result
    if (out.shape, out.dtype.kind) != (result.shape, result.dtype.kind):
        raise error(ValueError, f"out must be {result.dtype} of shape {result.shape}, not {out.dtype} of {out.shape}")
    ops.assign(out, result)
    return out


def cosine_similarity(x1: Array, x2: Array, dim: int = 1, eps: float = 1e-8) -> Array:
    """Return the cosine of the angle between vectors along `dim`. A norm under `eps` counts as `eps`."""

    def unit(x: Array) -> Array:
        norms = ops.euclidean_norm(x, axis=dim, keepdims=True)
        return x / (
            norms + ops.maximum(float(eps) - detach(norms), 0)
        )  # as in PyTorch, the floor does not stop the gradient

    first, second = map(unit, broadcast_arrays(widened(x1), widened(x2)))
    return narrowed(ops.sum(first * second, axis=dim), x1, x2)
