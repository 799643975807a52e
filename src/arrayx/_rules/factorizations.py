"""Rules of the triangular factorizations. Two state only the forward rule, which the engine transposes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._rules.rule import RESULT, Derivative, adjoint
from arrayx._standard.creation import tril, triu
from arrayx._standard.indexing import take_along_axis

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array

    _Pair = tuple[Array, Array]


def as_row(values: Array) -> Array:
    return ops.expand_dims(values, -2)


def as_column(values: Array) -> Array:
    return ops.expand_dims(values, -1)


def _lower_half(x: Array) -> Array:
    """Return the lower triangle with half the diagonal."""
    return (tril(x) + tril(x, k=-1)) * 0.5


def hermitian(lower: Array) -> Array:
    """Return the matrix that a routine sees when it reads the lower triangle."""
    half = _lower_half(lower)
    return half + adjoint(half)


def completed(basis: Array, change: Array) -> Array:
    """Extend the change of the first columns of a unitary matrix by the least that keeps the others orthogonal."""
    k = change.shape[-1]
    if basis.shape[-1] == k:
        return change
    return ops.concat((change, -basis[..., :k] @ (adjoint(change) @ basis[..., k:])), axis=-1)


def _inverse_of_lower(x: Array) -> Array:
    return ops.triangular_solve(x, ops.eye(x.shape[-1], dtype=x.dtype, device=x.device), True, False)


def _cholesky_forward(tangents: Sequence[Array], y: Array, x: Array, upper: bool) -> Array:
    factor, t = (y.mT, tangents[0].mT) if upper else (y, tangents[0])
    inverse = _inverse_of_lower(factor)
    change = factor @ _lower_half(inverse @ hermitian(t) @ adjoint(inverse))
    return change.mT if upper else change


def _cholesky_transpose(g: Array, wanted: object, y: Array, x: Any, upper: bool) -> tuple[Array]:
    factor, g = (y.mT, g.mT) if upper else (y, g)
    inverse = _inverse_of_lower(factor)
    both = adjoint(inverse) @ _lower_half(adjoint(factor) @ tril(g)) @ inverse
    lower = _lower_half(both + adjoint(both))
    return (lower.mT if upper else lower,)


def _pivoted_lu(tangents: Sequence[Array], y: _Pair, x: Any) -> tuple[Array, None]:
    """Each factor is made square with part of the identity."""
    (m, n), both = x.shape[-2:], y[0]
    lower = tril(both @ ops.eye(n, m, dtype=both.dtype, device=both.device), k=-1) + ops.eye(
        m, dtype=both.dtype, device=both.device
    )
    missing = ops.eye(n, dtype=both.dtype, device=both.device) * (ops.arange(n, device=both.device) >= m)
    upper = triu(ops.eye(n, m, dtype=both.dtype, device=both.device) @ both) + missing
    t = take_along_axis(tangents[0], as_column(ops.row_order(y[1], m)), axis=-2)
    inside = ops.triangular_solve(upper.mT, ops.triangular_solve(lower, t, True, True).mT, True, False).mT
    return lower @ tril(inside, k=-1) + triu(inside) @ upper, None


def _qr(tangents: Sequence[Array], y: _Pair, x: Any, mode: str) -> _Pair:
    t, k = tangents[0], min(x.shape[-2:])
    q, r = y[0][..., :k], y[1][..., :k, :]
    scaled = ops.triangular_solve(r[..., :k].mT, t[..., :k].mT, True, False).mT
    inside = adjoint(q) @ scaled
    half = _lower_half(inside)
    turn = half - adjoint(half)
    padding = ops.zeros(y[1][..., k:, :].shape, dtype=r.dtype, device=r.device)
    dr = triu(adjoint(q) @ t - turn @ r)
    return completed(y[0], scaled + q @ (turn - inside)), ops.concat((dr, padding), axis=-2)


RULES = [
    Derivative("cholesky", {0: (RESULT,)}, _cholesky_forward, _cholesky_transpose),
    Derivative("pivoted_lu", {0: (RESULT,)}, _pivoted_lu),
    Derivative("qr", {0: (RESULT,)}, _qr),
]
