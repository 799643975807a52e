"""Rules of the inverse and the determinant."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import LinAlgError
from arrayx._dispatch.levels import detach, holds_anywhere, is_differentiated
from arrayx._dtypes import computed_as
from arrayx._rules.rule import RESULT, Derivative, adjoint, always, as_dtype_of, conj, total
from arrayx._standard.data_types import finfo

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array

_ALWAYS_BY_MINORS = 6  # for higher derivatives, up to this order


def _per_matrix(x: Array) -> Array:
    return ops.expand_dims(x, (-2, -1))


def _by_minors(x: Array) -> Array:
    """Each cofactor is a determinant, so this is exact at every order. It takes memory of order `n**4`."""
    n = x.shape[-1]
    places = ops.arange(n, device=x.device)
    others = places[:-1] + (places[:-1] >= places[:, None])
    minors = ops.gather(x, (others[:, None, :, None], others[None, :, None, :]), -2)
    determinants = ops.det(minors)
    return ops.where((places[:, None] + places) % 2 == 0, determinants, -determinants)


def _by_singular_values(x: Array) -> Array:
    u, sizes, vh = ops.svd(x)
    others = ops.where(ops.eye(x.shape[-1], dtype=bool, device=x.device), 1, ops.expand_dims(sizes, -2))
    unphased = conj((u * ops.expand_dims(ops.prod(others, axis=-1), -2)) @ vh)
    return ops.multiply(_per_matrix(ops.det(u) * ops.det(vh)), unphased)


def _cofactors(x: Array) -> Array:
    """`det * inv` is accurate however ill-conditioned `x` is, as both come from one factorization. But it fails where
    the determinant is out of range, and its derivatives cancel where the last singular value stands apart."""
    x = as_dtype_of(x, computed_as(x.dtype))
    if x.shape[-1] == 0 or (is_differentiated(x) and x.shape[-1] <= _ALWAYS_BY_MINORS):
        return _by_minors(x) if x.shape[-1] else x
    determinant, info = _per_matrix(ops.det(x)), finfo(x.dtype)
    is_finite = ops.all(ops.isfinite(x), axis=(-2, -1), keepdims=True)
    is_awkward = is_finite & ((ops.abs(determinant) < info.smallest_normal) | ops.isinf(determinant))
    if is_differentiated(x):
        sizes = ops.svdvals(ops.where(is_finite, detach(x), 1))
        if holds_anywhere(is_finite[..., 0, 0] & (sizes[..., -1] <= sizes[..., -2] * info.eps ** (1 / 3))):
            return _by_minors(x)
    elif holds_anywhere(is_awkward):
        identity = ops.eye(x.shape[-1], dtype=x.dtype, device=x.device)
        regular = determinant * _inverse_or_nan(ops.where(is_awkward, identity, x), determinant[..., 0, 0]).mT
        return ops.where(is_awkward, _by_singular_values(ops.where(is_awkward, x, identity)), regular)
    return determinant * _inverse_or_nan(x, determinant[..., 0, 0]).mT


def _inverse_or_nan(x: Array, sign: Array) -> Array:
    try:
        return ops.inv(x)
    except LinAlgError:
        is_singular = _per_matrix(sign == 0)
        stand_in = ops.where(is_singular, ops.eye(x.shape[-1], dtype=x.dtype, device=x.device), x)
        return ops.where(is_singular, math.nan, ops.inv(stand_in))


def _contract(t: Array, weights: Array) -> Array:
    return ops.sum(ops.chain_forward(t, weights), axis=(-2, -1))


def _slogdet_forward(tangents: Sequence[Array], y: tuple[Array, Array], x: Array) -> tuple[Array | None, Array]:
    change = _contract(tangents[0], _inverse_or_nan(x, y[0]).mT)  # of the complex logarithm
    return (1j * y[0] * ops.imag(change) if x.dtype.kind == "c" else None), change


def _slogdet_transpose(g: Sequence[Array | None], wanted: object, y: tuple[Array, Array], x: Array) -> tuple[Array]:
    turning = None
    if g[0] is not None:
        turning = ops.chain_mask(g[0], 0)
        if x.dtype.kind == "c":
            turning = ops.marked(1j * ops.imag(conj(y[0]) * g[0]), ops.is_unused(g[0]))
    change = total(turning, g[1])
    assert change is not None
    return (ops.chain_steep(_per_matrix(change), adjoint(_inverse_or_nan(x, y[0]))),)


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
    Derivative("slogdet", {0: (RESULT, 1)}, _slogdet_forward, _slogdet_transpose, always),
]
