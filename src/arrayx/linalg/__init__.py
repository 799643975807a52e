"""Linear algebra on the last two axes, batched over the others.

Integers are converted to the default floating dtype for a factorization, and half precision is computed in float32.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from arrayx import ops
from arrayx._base.errors import LinAlgError, error
from arrayx._base.naming import publish
from arrayx._operands.arguments import as_int
from arrayx._operands.conversion import as_arrays, asarray
from arrayx._standard.creation import full
from arrayx._standard.linear_algebra import tensordot, vecdot
from arrayx._standard.manipulation import moveaxis, unstack
from arrayx.linalg._exponential import expm
from arrayx.linalg._norms import matrix_norm, vector_norm
from arrayx.linalg._ranks import matrix_rank, pinv
from arrayx.linalg._solvers import lstsq, lu, lu_factor, lu_solve, norm, solve_triangular
from arrayx.ops import cholesky, det, diagonal, eigvals, eigvalsh, inv, matmul, matrix_transpose, solve, svdvals

if TYPE_CHECKING:
    from arrayx._base.typing import Array, DTypeLike

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "expm",
    "inv",
    "lstsq",
    "lu",
    "lu_factor",
    "lu_solve",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def eig(x: Array, /) -> EigResult:
    """Return the complex eigenvalues of square matrices, and unit right eigenvectors as columns."""
    return EigResult(*ops.eig(x))


def eigh(x: Array, /) -> EigResult:
    """Return the ascending eigenvalues of Hermitian matrices, and eigenvectors as columns. Reads the lower triangle."""
    return EigResult(*ops.eigh(x))


def qr(x: Array, /, *, mode: str = "reduced") -> QRResult:
    """Return orthonormal `Q` and upper triangular `R` with `Q @ R == x`. `Q` is square if `mode` is "complete"."""
    return QRResult(*ops.qr(x, mode=mode))


def slogdet(x: Array, /) -> SlogdetResult:
    """Return the sign of the determinant, and the logarithm of its magnitude."""
    return SlogdetResult(*ops.slogdet(x))


def svd(x: Array, /, *, full_matrices: bool = True) -> SVDResult:
    """Return `U`, the descending singular values `S`, and `Vh`. `U` and `Vh` are square if `full_matrices`."""
    return SVDResult(*ops.svd(x, full_matrices=full_matrices))


def cross(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    """Return the cross products of vectors of length 3 along an axis, broadcasting over the others."""
    x1, x2 = as_arrays(x1, x2)
    left, right = moveaxis(x1, axis, -1), moveaxis(x2, axis, -1)
    if left.shape[-1] != 3 or right.shape[-1] != 3:
        raise error(ValueError, f"shapes {x1.shape} and {x2.shape} must both have length 3 along axis {axis}")
    a, b = unstack(left, axis=-1), unstack(right, axis=-1)
    return ops.stack([a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))], axis=axis)


def outer(x1: Array, x2: Array, /) -> Array:
    """Return the matrix of the products of two vectors' elements."""
    x1, x2 = as_arrays(x1, x2)
    if x1.ndim != 1 or x2.ndim != 1:
        raise error(ValueError, f"needs two vectors, not shapes {x1.shape} and {x2.shape}")
    return ops.expand_dims(x1, 1) * x2


def trace(x: Array, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    """Return the sum along a diagonal of each matrix."""
    return ops.sum(diagonal(x, offset=offset), axis=-1, dtype=dtype)


def matrix_power(x: Array, n: int, /) -> Array:
    """Return square matrices raised to an integer power. A negative power inverts them."""
    x, n = asarray(x), as_int(n)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise error(LinAlgError, f"needs square matrices, not shape {x.shape}")
    if n == 0:
        return full(x.shape, ops.eye(x.shape[-1], dtype=x.dtype, device=x.device))
    power = base = inv(x) if n < 0 else x
    for bit in f"{abs(n):b}"[1:]:
        power = power @ power @ base if bit == "1" else power @ power
    return ops.cast(x, x.dtype) if power is x else power


publish(globals())
