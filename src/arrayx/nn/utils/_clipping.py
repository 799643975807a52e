"""Limits on gradients, applied in place."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from arrayx import linalg, ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import detach, holds_anywhere
from arrayx._dtypes import HALVES, float32
from arrayx._operands.constant_settings import constant
from arrayx._operands.conversion import is_array
from arrayx._operands.held_numbers import is_traced
from arrayx._standard.data_types import finfo

if TYPE_CHECKING:
    from collections.abc import Iterable

    from arrayx._base.typing import Array


def _gradients(parameters: Array | Iterable[Array]) -> list[Array]:
    gradients = [parameter.grad for parameter in ([parameters] if is_array(parameters) else parameters)]
    if not gradients and isinstance(parameters, Iterator):
        warnings.warn("there are no parameters to clip; was their iterator already used?", stacklevel=3)
    return [g if g._tracker is None else detach(g) for g in gradients if g is not None]


def _limit(name: str, given: float) -> float:
    if not (limit := given if type(given) is float else constant(name, given)) >= 0:
        raise error(ValueError, f"{name} must be at least 0, not {limit}")
    return limit


def _wide(x: Array) -> Array:
    return ops.cast(x, float32) if x.dtype in HALVES else x


def _norm(arrays: Iterable[Array], order: float) -> Array:
    norms = [ops.euclidean_norm(x) if order == 2 else linalg.vector_norm(x, ord=order) for x in arrays]
    return linalg.vector_norm(ops.stack([norm.to_device(norms[0].device) for norm in norms]), ord=order)


def _clip_in_two_steps(gradients: list[Array], peak: Array, limit: float, order: float) -> None:
    """Divide by the largest element first, as the norm overflows or the whole factor underflows."""

    def reduced(g: Array) -> Array:
        return _wide(g) / peak.to_device(g.device)

    factor = limit / _norm(map(reduced, gradients), order)
    for gradient in gradients:
        ops.assign(gradient, reduced(gradient) * factor.to_device(gradient.device))


def clip_grad_norm_(
    parameters: Array | Iterable[Array],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Array:
    """Scale the gradients so that their norm, as one vector, is at most `max_norm`.

    Returns the norm that they had, in at least float32.
    """
    gradients, limit, order = _gradients(parameters), _limit("max_norm", max_norm), constant("norm_type", norm_type)
    if not gradients:
        return ops.zeros((), dtype=float32)
    total = _norm(map(_wide, gradients), order)
    if error_if_nonfinite and holds_anywhere(~ops.isfinite(total)):
        raise error(RuntimeError, f"the norm of the gradients is non-finite ({total}), so they cannot be clipped")
    factor = limit / (total + 1e-6)
    if limit == math.inf:
        return total
    # In a trace, a branch that goes either way would cost a second run of the step.
    if is_traced(total) and not any(gradient._read_only for gradient in gradients):
        factor = ops.minimum(factor, 1)
    elif not holds_anywhere(~(factor >= 1)):
        return total
    if limit and holds_anywhere(factor < finfo(float32).smallest_normal):
        peak = _norm((_wide(g) for g in gradients if g.size), math.inf)
        if holds_anywhere(ops.isfinite(peak)):
            _clip_in_two_steps(gradients, peak, limit, order)
            return total
    for gradient in gradients:
        ops.update(gradient, "multiply", factor.to_device(gradient.device))
    return total


def clip_grad_value_(parameters: Array | Iterable[Array], clip_value: float, foreach: bool | None = None) -> None:
    """Clip each element of the gradients to the range from `-clip_value` to `clip_value`."""
    limit = _limit("clip_value", clip_value)
    for gradient in _gradients(parameters):
        ops.assign(gradient, ops.clamp(gradient, -limit, limit))
