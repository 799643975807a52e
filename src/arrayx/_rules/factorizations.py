"""Rules of the factorizations. Most state only the forward rule, which the engine transposes.

Vectors that share an eigenvalue or a singular value have no derivative one by one. They are taken not to turn among
themselves, which is exact for the other vectors and for any function of the space that they span.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dtypes import int64
from arrayx._rules.rule import RESULT, Derivative, adjoint, conj
from arrayx._standard.creation import tril, triu
from arrayx._standard.data_types import finfo
from arrayx._standard.indexing import take_along_axis

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._array import Array

    _Pair = tuple[Array, Array]


def _row(values: Array) -> Array:
    return ops.expand_dims(values, -2)


def _column(values: Array) -> Array:
    return ops.expand_dims(values, -1)


def _lower_half(x: Array) -> Array:
    """Return the lower triangle with half the diagonal."""
    return (tril(x) + tril(x, k=-1)) * 0.5


def _hermitian(lower: Array) -> Array:
    """Return the matrix that a routine sees when it reads the lower triangle."""
    half = _lower_half(lower)
    return half + adjoint(half)


def _noise(values: Array) -> Array:
    """Return how far apart rounding can put values that are equal, for each matrix."""
    sizes = ops.abs(values)
    largest = ops.max(sizes, axis=-1, keepdims=True) if values.shape[-1] else sizes
    return _row(largest) * (4 * finfo(values.dtype).eps)


def _reciprocal(gaps: Array, noise: Array | float) -> Array:
    is_apart = ops.abs(gaps) > noise
    return ops.where(is_apart, 1 / ops.where(is_apart, gaps, 1), 0)


def _inverse_gaps(values: Array) -> Array:
    return _reciprocal(_row(values) - _column(values), _noise(values))


def _completed(basis: Array, change: Array) -> Array:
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
    change = factor @ _lower_half(inverse @ _hermitian(t) @ adjoint(inverse))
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
    t = take_along_axis(tangents[0], _column(ops.row_order(y[1], m)), axis=-2)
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
    return _completed(y[0], scaled + q @ (turn - inside)), ops.concat((dr, padding), axis=-2)


def _svd(tangents: Sequence[Array], y: tuple[Array, Array, Array], x: Any, full_matrices: bool) -> tuple[Array, ...]:
    t, s, k = tangents[0], y[1], min(x.shape[-2:])
    all_u, all_v = y[0], adjoint(y[2])
    u, v = all_u[..., :k], all_v[..., :k]
    tv, noise = t @ v, _noise(s)
    inside = adjoint(u) @ tv
    together = (inside + adjoint(inside)) * (0.5 * _inverse_gaps(s))
    apart = (inside - adjoint(inside)) * (0.5 * _reciprocal(_row(s) + _column(s), noise))
    du, dv = u @ (together + apart), v @ (together - apart)
    if x.shape[-2] > k:
        du = du + (tv - u @ inside) * _reciprocal(_row(s), noise)
    if x.shape[-1] > k:
        dv = dv + (adjoint(t) @ u - v @ adjoint(inside)) * _reciprocal(_row(s), noise)
    return _completed(all_u, du), ops.diagonal(inside), adjoint(_completed(all_v, dv))


def _paired(left: Array, right: Array) -> Array:
    """Return the diagonal of `adjoint(left) @ right`."""
    return ops.sum(conj(left) * right, axis=-2)


def _svdvals_forward(tangents: Sequence[Array], y: Array, x: Array) -> Array:
    u, _, vh = ops.svd(x, full_matrices=False)
    return _paired(u, tangents[0] @ adjoint(vh))


def _svdvals_transpose(g: Array, wanted: object, y: Any, x: Array) -> tuple[Array]:
    u, _, vh = ops.svd(x, full_matrices=False)
    return ((u * _row(g)) @ vh,)


def _eigh(tangents: Sequence[Array], y: _Pair, x: Any) -> _Pair:
    w, v = y
    inside = adjoint(v) @ _hermitian(tangents[0]) @ v
    return ops.diagonal(inside), v @ (inside * _inverse_gaps(w))


def _eigvalsh(tangents: Sequence[Array], y: Any, x: Array) -> Array:
    v = ops.eigh(x)[1]
    return _paired(v, _hermitian(tangents[0]) @ v)


def _eig(tangents: Sequence[Array], y: _Pair, x: Any) -> _Pair:
    """Each vector keeps unit length, and its largest element stays real."""
    w, v = y
    inside = ops.solve(v, tangents[0] @ v)
    dv = v @ (inside * _inverse_gaps(w))
    if w.shape[-1]:
        largest = ops.argmax(ops.abs(v), axis=-2, keepdims=True)
        phase = ops.imag(take_along_axis(dv, largest, axis=-2) / take_along_axis(v, largest, axis=-2))
        dv = dv - v * (_row(ops.real(_paired(v, dv))) + 1j * phase)
    return ops.diagonal(inside), dv


def _eigvals(tangents: Sequence[Array], y: Array, x: Array) -> Array:
    """LAPACK may order the values otherwise when it also finds vectors, so they are matched up."""
    w, v = ops.eig(x)
    change = ops.diagonal(ops.solve(v, tangents[0] @ v))
    if w.shape[-1] == 0:
        return change
    distances = ops.abs(_column(y) - _row(w))
    is_in_place = ops.diagonal(distances <= ops.min(distances, axis=-1, keepdims=True) + _noise(w))
    places = ops.arange(w.shape[-1], dtype=int64, device=w.device)
    return take_along_axis(change, ops.where(is_in_place, places, ops.argmin(distances, axis=-1)))


RULES = [
    Derivative("cholesky", {0: (RESULT,)}, _cholesky_forward, _cholesky_transpose),
    Derivative("pivoted_lu", {0: (RESULT,)}, _pivoted_lu),
    Derivative("qr", {0: (RESULT,)}, _qr),
    Derivative("svd", {0: (RESULT,)}, _svd),
    Derivative("svdvals", {0: (1,)}, _svdvals_forward, _svdvals_transpose),
    Derivative("eigh", {0: (RESULT,)}, _eigh),
    Derivative("eigvalsh", {0: (1,)}, _eigvalsh),
    Derivative("eig", {0: (RESULT,)}, _eig),
    Derivative("eigvals", {0: (RESULT, 1)}, _eigvals),
]
