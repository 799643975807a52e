"""Rules of the eigenvalue and singular value decompositions.

Vectors that share a value have no derivative one by one. The rules take them not to turn among themselves, which is
exact for the values, the other vectors, and any function of the space that they span.

A function such as `(v * f(w)) @ v.T` has a further term: the infinite turn `t / gap`, times the vanishing difference
that the gap makes. Its limit is a mixed second derivative, along a `split` of the values and along the `turn` that the
split's gaps would give. The levels compute that; see `_transforms/repeats.py` and `_transforms/probes.py`.
"""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dispatch.levels import detach, holds_anywhere
from arrayx._dtypes import computed_as, int64, real_of
from arrayx._rules.factorizations import as_column, as_row, completed, hermitian
from arrayx._rules.rule import RESULT, Derivative, adjoint, conj
from arrayx._standard.data_types import finfo
from arrayx._standard.indexing import take_along_axis

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._dtypes import DType

    _Results = tuple[Array, ...]
    # Gives the reciprocals of some gaps, which it finds by applying a function to the values.
    _Invert = Callable[[Array, Callable[[Array], Array]], Array]

VALUES_AMONG = {"eigh": 0, "eig": 0, "svd": 1}  # their place among the results
VALUES_ALONE = ("eigvalsh", "eigvals", "svdvals")


def _differences(values: Array) -> Array:
    return as_row(values) - as_column(values)


def _sums(values: Array) -> Array:
    return as_row(values) + as_column(values)


def _noise(values: Array) -> Array:
    """Return how far apart rounding can put values that are equal, for each matrix."""
    sizes = ops.abs(detach(values))
    largest = ops.max(sizes, axis=-1, keepdims=True) if values.shape[-1] else sizes
    return as_row(largest) * (max(4, math.sqrt(values.shape[-1])) * finfo(values.dtype).eps)


def widths(values: Array) -> Array:
    """Return the gap within which two values count as one. Dividing by a smaller one would magnify rounding errors."""
    nearness = max(32 * finfo(values.dtype).eps, 2**-32)
    return ops.maximum(_noise(values), _sums(ops.abs(detach(values))) * (nearness / 2))


def negligible(dtype: DType) -> float:
    """Return the share of a derivative that may be rounding. Double-precision vectors are often used in single."""
    return max(math.sqrt(finfo(computed_as(dtype)).eps), 2**-18)


def _is_apart(values: Array, gaps_of: Callable[[Array], Array], pairs: Array | None) -> Array:
    if pairs is not None and gaps_of is _differences:
        return pairs
    gaps = gaps_of(values)
    return ops.abs(gaps) > (widths(values) if gaps.shape[-2] > 1 else _noise(values))


def _where_apart(values: Array, gaps_of: Callable[[Array], Array], pairs: Array | None = None) -> Array:
    is_apart = _is_apart(values, gaps_of, pairs)
    return ops.where(is_apart, 1 / ops.where(is_apart, gaps_of(values), 1), 0)


def split(values: Array) -> Array:
    """Return a change of the values that leaves no two equal, and none at zero."""
    steps = ops.arange(1, values.shape[-1] + 1, dtype=real_of(values.dtype), device=values.device)
    return ops.broadcast_to(steps, values.shape)


def _where_split(values: Array, gaps_of: Callable[[Array], Array], pairs: Array | None) -> Array:
    gaps = gaps_of(split(values))
    return ops.where(_is_apart(values, gaps_of, pairs) | (gaps == 0), 0, 1 / gaps)


def _everywhere(values: Array, gaps_of: Callable[[Array], Array]) -> Array:
    return ops.where(gaps_of(split(values)) == 0, 0, 1 / gaps_of(values))


def is_repeated(name: str, values: Array) -> Array:
    """Return whether each value counts as another. A singular value of zero counts as its own negative."""
    values = detach(values)
    is_near = ops.count_nonzero(ops.abs(_differences(values)) <= widths(values), axis=-1) > 1
    return is_near | (values <= _noise(values)[..., 0]) if name.startswith("svd") and values.shape[-1] else is_near


def has_repeats(name: str, y: Any) -> bool:
    return holds_anywhere(is_repeated(name, y[VALUES_AMONG[name]] if name in VALUES_AMONG else y))


def _paired(left: Array, right: Array) -> Array:
    """Return the diagonal of `adjoint(left) @ right`."""
    return ops.sum(conj(left) * right, axis=-2)


def _svd(t: Array, y: _Results, invert: _Invert) -> _Results:
    s, k = y[1], min(t.shape[-2:])
    all_u, all_v = y[0], adjoint(y[2])
    u, v = all_u[..., :k], all_v[..., :k]
    tv = t @ v
    inside = adjoint(u) @ tv
    together = (inside + adjoint(inside)) * (0.5 * invert(s, _differences))
    apart = (inside - adjoint(inside)) * (0.5 * invert(s, _sums))
    du, dv = u @ (together + apart), v @ (together - apart)
    if t.shape[-2] > k:
        du = du + (tv - u @ inside) * invert(s, as_row)
    if t.shape[-1] > k:
        dv = dv + (adjoint(t) @ u - v @ adjoint(inside)) * invert(s, as_row)
    return completed(all_u, du), ops.diagonal(inside), adjoint(completed(all_v, dv))


def _eigh(t: Array, y: _Results, invert: _Invert) -> _Results:
    w, v = y
    inside = adjoint(v) @ hermitian(t) @ v
    # Where `inside` is only rounding, as on a null space, the change must still keep the vectors orthonormal.
    return ops.diagonal(inside), v @ ((inside + adjoint(inside)) * (0.5 * invert(w, _differences)))


def _eig(t: Array, y: _Results, invert: _Invert) -> _Results:
    """Each vector keeps unit length, and its largest element stays real."""
    w, v = y
    inside = ops.solve(v, t @ v)
    dv = v @ (inside * invert(w, _differences))
    if w.shape[-1]:
        largest = ops.argmax(ops.abs(v), axis=-2, keepdims=True)
        phase = ops.imag(take_along_axis(dv, largest, axis=-2) / take_along_axis(v, largest, axis=-2))
        dv = dv - v * (as_row(ops.real(_paired(v, dv))) + 1j * phase)
    return ops.diagonal(inside), dv


_CHANGES = {"eigh": _eigh, "eig": _eig, "svd": _svd}


def bases(name: str, g: Sequence[Array | None], y: Sequence[Array]) -> list[tuple[Array, Array]]:
    """Return the cotangent and the value of each matrix of vectors that is used, with the vectors as columns."""
    pairs = [(g[1], y[1])] if name == "eigh" else [(g[0], y[0])]
    if name == "svd" and g[2] is not None:
        pairs.append((adjoint(g[2]), adjoint(y[2])))
    return [(detach(cotangent), detach(vectors)) for cotangent, vectors in pairs if cotangent is not None]


def _torques(name: str, g: Sequence[Array | None], y: _Results) -> tuple[Any, Any]:
    """Return the derivative by the turn of each pair of vectors, and the size of the cotangents that it came from."""
    k = y[VALUES_AMONG[name]].shape[-1]
    torques: Any = 0
    sizes: Any = 0
    for cotangent, vectors in bases(name, g, y):
        inside = adjoint(vectors[..., :k]) @ cotangent[..., :k]
        torques = torques + (inside - adjoint(inside))
        sizes = sizes + _sums(ops.euclidean_norm(cotangent[..., :k], axis=-2))
    return torques, sizes


def pairs_apart(name: str, y: _Results, g: Sequence[Array | None], slopes: Sequence[Array | None]) -> Array:
    """Return which pairs of vectors should take the quotient by their gap, and not its limit, in `eigh` or `svd`.

    The quotient magnifies rounding, so the limit serves wherever the two agree to within that. This takes in pairs
    beyond `widths`, as in a spectrum that decays into the noise, and leaves out those whose tiny gap is real.
    """
    values = y[VALUES_AMONG[name]]
    gaps, steps, eps = _differences(values), _differences(split(values)), finfo(values.dtype).eps
    (torques, sizes), limits = _torques(name, g, y), _torques(name, slopes, y)[0] / ops.where(steps == 0, 1, steps)
    rounding: Array = sizes * ops.where(ops.abs(gaps) > widths(values), eps, negligible(values.dtype))
    return (gaps != 0) & (ops.abs(torques - gaps * limits) > rounding)


def change(name: str, t: Array, y: _Results, pairs: Array | None = None) -> _Results:
    """Return the tangents, in which only `pairs` of vectors turn. By default those are all whose values differ."""
    return _CHANGES[name](t, y, partial(_where_apart, pairs=pairs))


def turn(name: str, t: Array, y: _Results, pairs: Array | None = None) -> tuple[Array | None, ...]:
    """Return how the vectors that `change` keeps still would turn among themselves, if the values were `split`."""
    changes = _CHANGES[name](t, y, partial(_where_split, pairs=pairs))
    return tuple(None if i == VALUES_AMONG[name] else each for i, each in enumerate(changes))


def change_if_distinct(name: str, t: Array, y: _Results) -> _Results:
    """Return the tangents for values that are all distinct, however near. They are NaN if two are equal."""
    return _CHANGES[name](t, y, _everywhere)


def _svdvals_forward(tangents: Sequence[Array], y: Array, x: Array) -> Array:
    u, _, vh = ops.svd(x, full_matrices=False)
    return _paired(u, tangents[0] @ adjoint(vh))


def _svdvals_transpose(g: Array, wanted: object, y: Any, x: Array) -> tuple[Array]:
    u, _, vh = ops.svd(x, full_matrices=False)
    return ((u * as_row(g)) @ vh,)


def _eigvalsh(tangents: Sequence[Array], y: Any, x: Array) -> Array:
    v = ops.eigh(x)[1]
    return _paired(v, hermitian(tangents[0]) @ v)


def _eigvals(tangents: Sequence[Array], y: Array, x: Array) -> Array:
    """LAPACK may order the values otherwise when it also finds vectors, so they are matched up."""
    w, v = ops.eig(x)
    slopes = ops.diagonal(ops.solve(v, tangents[0] @ v))
    if w.shape[-1] == 0:
        return slopes
    distances = ops.abs(as_column(y) - as_row(w))
    is_in_place = ops.diagonal(distances <= ops.min(distances, axis=-1, keepdims=True) + _noise(w))
    places = ops.arange(w.shape[-1], dtype=int64, device=w.device)
    return take_along_axis(slopes, ops.where(is_in_place, places, ops.argmin(distances, axis=-1)))


def _rule(name: str) -> Derivative:
    return Derivative(name, {0: (RESULT,)}, lambda tangents, y, *_: change(name, tangents[0], y))


RULES = [
    *map(_rule, _CHANGES),
    Derivative("svdvals", {0: (1,)}, _svdvals_forward, _svdvals_transpose),
    Derivative("eigvalsh", {0: (1,)}, _eigvalsh),
    Derivative("eigvals", {0: (RESULT, 1)}, _eigvals),
]
