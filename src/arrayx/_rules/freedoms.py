"""The choices that a factorization is free to make: the phase of a complex vector, and a basis for the extra vectors.

The rules keep those still, which LAPACK does not. So a function that depends on them has no gradient to give.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._rules.rule import adjoint, conj
from arrayx._rules.spectra import bases, negligible, split

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array

HAVE_FREEDOMS = ("eigh", "svd", "qr")


def unless_free(name: str, part: Array, g: Sequence[Array | None], y: Sequence[Array], x: Any) -> Array:
    """Return the cotangent of `x`, with NaN for each matrix whose function depends on a free choice."""
    k, has_phases = min(x.shape[-2:]), name != "qr" and x.dtype.kind == "c"
    if not k or not (has_phases or any(min(vectors.shape[-2:]) > k for vectors in y if vectors.ndim == x.ndim)):
        return part
    dependence: Any = 0
    size: Any = 0
    phases: Any = 0
    for cotangent, vectors in bases(name, g, y):
        size = size + ops.euclidean_norm(cotangent, axis=(-2, -1), keepdims=True)
        if has_phases:
            phases = phases + ops.sum(ops.imag(conj(vectors[..., :k]) * cotangent[..., :k]), axis=-2, keepdims=True)
        if vectors.shape[-1] > k:
            dependence = dependence + _along_extra_turn(cotangent[..., k:], vectors[..., k:])
    if isinstance(size, int):
        return part
    if has_phases:
        dependence = dependence + ops.euclidean_norm(phases, axis=-1, keepdims=True)
    return ops.where(dependence > negligible(part.dtype) * size, math.nan, part)


def _along_extra_turn(g: Array, vectors: Array) -> Array:
    """Return the size of the antisymmetric part of `adjoint(vectors) @ g`, as one product with it shows that."""
    probe = ops.expand_dims(ops.sin(split(vectors[..., 0, :])), -1)
    turning = adjoint(vectors) @ (g @ probe) - adjoint(g) @ (vectors @ probe)
    return ops.euclidean_norm(turning, axis=(-2, -1), keepdims=True) / math.sqrt(vectors.shape[-1])
