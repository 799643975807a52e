"""Rules of the inverse and the determinant."""

from __future__ import annotations

import cmath
import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dtypes import computed_as
from arrayx._errors import LinAlgError
from arrayx._levels import concrete, is_differentiated
from arrayx._rules.rule import RESULT, Derivative, adjoint, as_dtype_of, conj, total
from arrayx._standard.data_types import finfo
from arrayx._transforms.detach import detach
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._array import Array


def _per_matrix(x: Array) -> Array:
    return ops.expand_dims(x, (-2, -1))


def _plain_cofactors(x: Array) -> Array:
    return _per_matrix(ops.det(x)) * ops.inv(x).mT


def _nullity(x: Array) -> int:
    """Return how many singular values of the worst matrix are too small for `det * inv` and its derivatives."""
    values = concrete(x)
    if x.device is META or values.size == 0 or not ops.all(ops.isfinite(values)):
        return 0
    # However ill-conditioned, one factorization gives a product that is accurate. Its derivatives cancel, though.
    is_regular = bool(ops.all(ops.slogdet(values)[0] != 0))
    if is_regular and not is_differentiated(x):
        return 0
    sizes = ops.svdvals(values)
    small = sizes <= sizes[..., :1] * finfo(x.dtype).eps ** (1 / 3)
    return max(int(ops.max(ops.count_nonzero(small, axis=-1))), not is_regular)


def _cofactors(x: Array) -> Array:
    """Return the cofactor matrices, in a form that is differentiable to any order even where `x` is singular.

    For a constant `P` of rank `k`, the cofactors of `x + t * P` are polynomials in `t` of degree at most `k`. Their
    mean over the `k + 1` roots of unity is their value at 0, and `P` is chosen to make each of those matrices regular.
    """
    x = as_dtype_of(x, computed_as(x.dtype))
    k = _nullity(x)
    if k == 0:
        return _plain_cofactors(x)
    u, sizes, vh = ops.svd(detach(x))
    least_kept = sizes[..., max(x.shape[-1] - k - 1, 0)]
    push = _per_matrix(ops.where(least_kept > 0, 2 * least_kept, 1)) * (u[..., -k:] @ vh[..., -k:, :])
    roots = (1, -1) if k == 1 else [cmath.exp(2j * math.pi * i / (k + 1)) for i in range(k + 1)]
    cofactors = total(*[_plain_cofactors(x + root * push) for root in roots])
    assert cofactors is not None
    return as_dtype_of(cofactors / (k + 1), x.dtype)


def _inverse_or_nan(x: Array, sign: Array) -> Array:
    try:
        return ops.inv(x)
    except LinAlgError:
        is_singular = _per_matrix(sign == 0)
        stand_in = ops.where(is_singular, ops.eye(x.shape[-1], dtype=x.dtype, device=x.device), x)
        return ops.where(is_singular, math.nan, ops.inv(stand_in))


def _contract(t: Array, weights: Array) -> Array:
    return ops.sum(ops.chain_multiply(t, weights), axis=(-2, -1))


def _slogdet_forward(tangents: Sequence[Array], y: tuple[Array, Array], x: Array) -> tuple[Array | None, Array]:
    change = _contract(tangents[0], _inverse_or_nan(x, y[0]).mT)  # of the complex logarithm
    return (1j * y[0] * ops.imag(change) if x.dtype.kind == "c" else None), change


def _slogdet_transpose(g: Sequence[Array | None], wanted: object, y: tuple[Array, Array], x: Array) -> tuple[Array]:
    turning = None if g[0] is None else 1j * ops.imag(conj(y[0]) * g[0]) if x.dtype.kind == "c" else 0 * y[0]
    change = total(turning, g[1])
    assert change is not None
    return (ops.chain_multiply(_per_matrix(change), adjoint(_inverse_or_nan(x, y[0]))),)


def _det_transpose(g: Array, wanted: object, y: Any, x: Array) -> tuple[Array]:
    return (ops.chain_multiply(_per_matrix(g), conj(_cofactors(x))),)


RULES = [
    Derivative(
        "inv",
        {0: (RESULT,)},
        lambda tangents, y, x: -(y @ tangents[0] @ y),
        lambda g, wanted, y, x: (-(adjoint(y) @ g @ adjoint(y)),),
    ),
    Derivative("det", {0: (1,)}, lambda tangents, y, x: _contract(tangents[0], _cofactors(x)), _det_transpose),
    Derivative("slogdet", {0: (RESULT, 1)}, _slogdet_forward, _slogdet_transpose),
]
