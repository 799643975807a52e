"""Unit vectors, and the angles between them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import linalg, ops
from arrayx._base.errors import error
from arrayx._dispatch.casting import cast_as
from arrayx._dispatch.levels import detach, holds_anywhere
from arrayx._operands.arguments import as_ints
from arrayx._operands.constant_settings import constant
from arrayx._operands.scaling import is_free_to_read, range_of
from arrayx._standard.manipulation import broadcast_arrays
from arrayx.nn.functional._precision import narrowed, widened
from arrayx.nn.functional._settings import setting

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array


def _measured(x: Array, axis: int | Sequence[int] | None, p: float, eps: Any) -> tuple[Array, Array, Any]:
    """Return `x`, its norms and `eps`, all scaled by a power of two where a norm is infinite or subnormal."""
    norms, eps = linalg.vector_norm(x, axis=axis, keepdims=True, ord=p), setting("eps", eps, ops.real(x))
    sizes, limits = detach(norms), range_of(norms)
    is_large, is_small = sizes > limits.moderate**2, (sizes < limits.lowest) & (sizes > 0)
    if is_free_to_read(x) and not holds_anywhere(is_large | is_small):
        return x, norms, eps
    one = ops.ones((), dtype=sizes.dtype, device=x.device)
    factor = ops.where(is_large, limits.moderate**-2, ops.where(is_small, limits.moderate, one))
    x = x * factor
    return x, linalg.vector_norm(x, axis=axis, keepdims=True, ord=p), eps * factor


@cast_as("float32 on GPUs")
def normalize(
    input: Array,
    p: float = 2.0,
    dim: int | Sequence[int] | None = 1,
    eps: float | Array = 1e-12,
    out: Array | None = None,
) -> Array:
    """Return `input` divided by its `p`-norm along `dim`, or by `eps` where that is larger."""
    x, norms, least = _measured(widened(input), None if dim is None else as_ints(dim), constant("p", p), eps)
    result = narrowed(x / ops.clamp(norms, least, math.inf), input)
    if out is None:
        return result
    if (out.shape, out.dtype.kind) != (result.shape, result.dtype.kind):
        raise error(ValueError, f"out must be {result.dtype} of shape {result.shape}, not {out.dtype} of {out.shape}")
    ops.assign(out, result)
    return out


@cast_as("float32 on GPUs")
def cosine_similarity(x1: Array, x2: Array, dim: int = 1, eps: float | Array = 1e-8) -> Array:
    """Return the cosine of the angle between vectors along `dim`. A norm under `eps` counts as `eps`."""

    def unit(x: Array) -> Array:
        x, norms, least = _measured(x, dim, 2, eps)
        # As in PyTorch, the floor does not stop the gradient.
        return x / (norms + ops.maximum(least - detach(norms), 0))

    first, second = map(unit, broadcast_arrays(widened(x1), widened(x2)))
    return narrowed(ops.sum(first * second, axis=dim), x1, x2)
