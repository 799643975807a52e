"""The functions of `arrayx.linalg` that take small singular values as zero."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dtypes import computed_as, floating_or_default
from arrayx._operands.arguments import larger, require_matrices
from arrayx._operands.conversion import as_operand, asarray, is_weak
from arrayx._operands.scaling import scaled
from arrayx._rules.rule import adjoint
from arrayx._standard.data_types import finfo
from arrayx._transforms.custom import custom_jvp

if TYPE_CHECKING:
    from arrayx._base.typing import Array


def _is_significant(values: Array, x: Array, rtol: float | Array | None) -> Array:
    """Return which singular values of `x` exceed `rtol` times the largest."""
    if rtol is None:
        rtol = larger(*x.shape[-2:]) * finfo(values).eps
    return values > values[..., :1] * (rtol if is_weak(rtol) else ops.expand_dims(as_operand(rtol, x.device), -1))


def matrix_rank(x: Array, /, *, rtol: float | Array | None = None) -> Array:
    """Return the number of singular values above `rtol` times the largest; by default `max(M, N) * eps`.

    For half precision, `eps` is that of float32.
    """
    x = asarray(x)
    require_matrices(x)
    wide = asarray(x, dtype=computed_as(x.dtype, x.device))
    values = ops.svdvals(scaled(wide, (-2, -1), centred=False).values if x.size else wide)  # so that they all fit
    return ops.count_nonzero(_is_significant(values, x, rtol), axis=-1)


def _pseudo_inverse(x: Array, rtol: float | Array | None) -> Array:
    u, values, vh = ops.svd(x, full_matrices=False)
    kept = _is_significant(values, x, rtol)
    inverses = ops.where(kept, 1 / ops.where(kept, values, 1), 0)
    return adjoint((u * ops.expand_dims(inverses, -2)) @ vh)


_differentiable_pseudo_inverse = custom_jvp(_pseudo_inverse)


@_differentiable_pseudo_inverse.defjvp
def _(primals: tuple[Array, Any], tangents: tuple[Array, Any]) -> tuple[Array, Array]:
    """The formula for constant rank. Unlike the derivative of `svd`, it holds at repeated singular values."""
    x, t, y = primals[0], tangents[0], _differentiable_pseudo_inverse(*primals)
    left, right = adjoint(t @ y), adjoint(y @ t)
    return y, y @ (left - (left @ x) @ y) + (right - y @ (x @ right)) @ y - (y @ t) @ y


def pinv(x: Array, /, *, rtol: float | Array | None = None) -> Array:
    """Return the pseudo-inverse, with singular values as small as `matrix_rank` ignores taken as zero."""
    x = asarray(x)
    given = rtol if rtol is None or is_weak(rtol) else as_operand(rtol, x.device)
    inverse = _differentiable_pseudo_inverse(asarray(x, dtype=computed_as(x.dtype, x.device)), given)
    return asarray(inverse, dtype=floating_or_default(x.dtype, x.device))
