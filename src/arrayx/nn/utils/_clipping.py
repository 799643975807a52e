"""Limits on gradients, applied in place."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from arrayx import linalg, ops
from arrayx._conversion import is_array
from arrayx._dtypes import float32
from arrayx._errors import error
from arrayx._levels import detach, holds_anywhere

if TYPE_CHECKING:
    from collections.abc import Iterable

    from arrayx._array import Array


def _gradients(parameters: Array | Iterable[Array]) -> list[Array]:
    gradients = [parameter.grad for parameter in ([parameters] if is_array(parameters) else parameters)]
    if not gradients and isinstance(parameters, Iterator):
        warnings.warn("there are no parameters to clip; was their iterator already used?", stacklevel=3)
    return [g if g._tracker is None else detach(g) for g in gradients if g is not None]


def clip_grad_norm_(
    parameters: Array | Iterable[Array],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Array:
    """Scale the gradients so that their norm, as one vector, is at most `max_norm`. Returns the norm that they had."""
    gradients, order = _gradients(parameters), float(norm_type)
    if not gradients:
        return ops.zeros((), dtype=float32)
    norms = [ops.euclidean_norm(g) if order == 2 else linalg.vector_norm(g, ord=order) for g in gradients]
    total = linalg.vector_norm(ops.stack([norm.to_device(norms[0].device) for norm in norms]), ord=order)
    if error_if_nonfinite and holds_anywhere(~ops.isfinite(total)):
        raise error(RuntimeError, f"the norm of the gradients is non-finite ({total}), so they cannot be clipped")
    factor = float(max_norm) / (total + 1e-6)
    if holds_anywhere(~(factor >= 1)):
        for gradient in gradients:
            ops.update(gradient, "multiply", factor.to_device(gradient.device))
    return total


def clip_grad_value_(parameters: Array | Iterable[Array], clip_value: float, foreach: bool | None = None) -> None:
    """Clip each element of the gradients to the range from `-clip_value` to `clip_value`."""
    for gradient in _gradients(parameters):
        ops.assign(gradient, ops.clamp(gradient, -float(clip_value), float(clip_value)))
