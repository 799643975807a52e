"""Linear algebra, with NumPy's arguments."""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING, Any

from arrayx import linalg as _own
from arrayx import ops
from arrayx._base import errors
from arrayx._base.errors import error
from arrayx._dispatch.levels import holds_anywhere
from arrayx._dtypes import (
    int64,
)
from arrayx._numpy.results import deliver
from arrayx._operands.arguments import (
    require_choice,
)
from arrayx._operands.conversion import (
    as_arrays,
    as_operand,
    asarray,
)
from arrayx._standard.manipulation import moveaxis
from arrayx.linalg import (
    cross,
    diagonal,
    lstsq,
    matmul,
    matrix_transpose,
    norm,
    outer,
    svdvals,
    tensordot,
    trace,
    vecdot,
)
from arrayx.numpy._arguments import UNSET, flat, inexact
from arrayx.numpy._matrix import keeping_matrices

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array

__all__ = [
    "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "inv", "lstsq",
    "matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "multi_dot", "norm", "outer", "pinv",
    "qr", "slogdet", "solve", "svd", "svdvals", "tensordot", "tensorinv", "tensorsolve", "trace", "vecdot",
    "vector_norm",
]  # fmt: skip


def _matrices(a: Any) -> Array:
    if (x := asarray(a)).ndim < 2:
        raise error(errors.LinAlgError, f"needs at least 2 dimensions, not shape {x.shape}")
    return x


def _lower(a: Any, triangle: str) -> Array:
    """Return matrices whose lower triangle holds the named one."""
    require_choice("UPLO", str(triangle).upper(), ("L", "U"))
    return _matrices(a) if str(triangle).upper() == "L" else _matrices(a).mT.conj()


def _real_if_possible(x: Array, values: Array) -> bool:
    return x.dtype.kind != "c" and not holds_anywhere(ops.imag(values) != 0)


def cholesky(a: Any, /, *, upper: bool = False) -> Array:
    """Return the Cholesky factor of Hermitian positive definite matrices."""
    return ops.cholesky(_matrices(a), upper=upper)


@keeping_matrices
def det(a: Any) -> Array:
    """Return the determinant of square matrices."""
    return ops.det(_matrices(a))


def slogdet(a: Any) -> _own.SlogdetResult:
    """Return the sign of the determinant, and the logarithm of its magnitude."""
    return _own.slogdet(_matrices(a))


@keeping_matrices
def inv(a: Any) -> Array:
    """Return the inverse of square matrices."""
    return ops.inv(_matrices(a))


@keeping_matrices
def solve(a: Any, b: Any) -> Array:
    """Return `x` such that `a @ x == b`."""
    matrices, sides = as_arrays(a, b)
    return ops.solve(_matrices(matrices), sides)


def matrix_power(a: Any, n: int) -> Array:
    """Return square matrices raised to an integer power."""
    return _own.matrix_power(a, n)


def eig(a: Any) -> _own.EigResult:
    """Return the eigenvalues and unit right eigenvectors, which are real if the matrices and all the values are."""
    values, vectors = ops.eig(x := _matrices(a))
    return _own.EigResult(*[y.real.copy() if _real_if_possible(x, values) else y for y in (values, vectors)])


def eigvals(a: Any) -> Array:
    """Return the eigenvalues, which are real if the matrices and all the values are."""
    values = ops.eigvals(x := _matrices(a))
    return values.real.copy() if _real_if_possible(x, values) else values


def eigh(a: Any, UPLO: str = "L") -> _own.EigResult:
    """Return the ascending eigenvalues and the eigenvectors of Hermitian matrices, reading one triangle."""
    return _own.eigh(_lower(a, UPLO))


def eigvalsh(a: Any, UPLO: str = "L") -> Array:
    """Return the ascending eigenvalues of Hermitian matrices, reading one triangle."""
    return ops.eigvalsh(_lower(a, UPLO))


def qr(a: Any, mode: str = "reduced") -> Any:
    """Return `Q` and `R`, which are `"reduced"` or `"complete"`, or with `"r"`, only `R`."""
    require_choice("mode", mode, ("reduced", "complete", "r"))
    factors = _own.qr(_matrices(a), mode="reduced" if mode == "r" else mode)
    return factors.R if mode == "r" else factors


def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    """Return `U`, the descending singular values and `Vh`, or unless `compute_uv`, only the values."""
    return _own.svd(_matrices(a), full_matrices=full_matrices) if compute_uv else ops.svdvals(_matrices(a))


@keeping_matrices
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = UNSET) -> Array:
    """Return the pseudo-inverse, with singular values up to `rcond` times the largest taken as zero."""
    if rcond is not None and rtol is not UNSET:
        raise error(ValueError, "give rcond or rtol, and not both")
    return _own.pinv(_matrices(a), rtol=rcond if rcond is not None else 1e-15 if rtol is UNSET else rtol)


def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    """Return the number of singular values above `tol`, or above `rtol` times the largest."""
    x = asarray(A)
    if tol is not None and rtol is not None:
        raise error(ValueError, "give tol or rtol, and not both")
    if x.ndim < 2:
        return ops.cast(ops.any(x), int64)
    if tol is None:
        return _own.matrix_rank(x, rtol=rtol)
    return ops.count_nonzero(ops.svdvals(x) > ops.expand_dims(as_operand(tol, x.device), -1), axis=-1)


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    """Return a norm of each matrix."""
    return norm(x, ord, (-2, -1), keepdims)


def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    """Return the `ord`-norm over the given axes, or over all."""
    return _own.vector_norm(x, axis=axis, keepdims=keepdims, ord=2 if ord is None else ord)


def cond(x: Any, p: Any = None) -> Array:
    """Return the condition number of each matrix in the norm `p`, which is infinite for a singular one."""
    matrices = inexact(_matrices(x))
    if not math.prod(matrices.shape[-2:]):
        raise error(errors.LinAlgError, "an empty matrix has no condition number")
    if p is None or p in (2, -2):
        values = ops.svdvals(matrices)
        ratios = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        is_singular = ops.slogdet(matrices.detach())[0] == 0
        unit = ops.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)
        inverses = ops.inv(ops.where(is_singular[..., None, None], unit, matrices))
        ratios = ops.where(is_singular, math.inf, matrix_norm(matrices, ord=p) * matrix_norm(inverses, ord=p))
    return ops.where(ops.isnan(ratios) & ~ops.any(ops.isnan(matrices), axis=(-2, -1)), math.inf, ratios)


def multi_dot(arrays: Sequence[Any], *, out: Any = None) -> Array:
    """Return the product of matrices, grouped to take the fewest multiplications. The ends may be vectors."""
    factors = as_arrays(*arrays)
    if len(factors) < 2:
        raise error(ValueError, "needs at least two arrays")
    if any(x.ndim != 2 for x in factors[1:-1]) or not {factors[0].ndim, factors[-1].ndim} <= {1, 2}:
        raise error(errors.LinAlgError, f"needs matrices, not shapes {', '.join(str(x.shape) for x in factors)}")
    sides = [math.prod(factors[0].shape[:-1]), *[len(x) for x in factors[1:]], math.prod(factors[-1].shape[1:])]
    best: dict[tuple[int, int], tuple[int, int]] = {(i, i + 1): (0, i) for i in range(len(factors))}
    for count in range(2, len(factors) + 1):
        for i, k in zip(range(len(factors)), range(count, len(factors) + 1), strict=False):
            best[i, k] = min(
                (best[i, j][0] + best[j, k][0] + sides[i] * sides[j] * sides[k], j) for j in range(i + 1, k)
            )

    def product(i: int, k: int) -> Array:
        return factors[i] if k == i + 1 else product(i, best[i, k][1]) @ product(best[i, k][1], k)

    return deliver(product(0, len(factors)), out)


def tensorinv(a: Any, ind: int = 2) -> Array:
    """Return the inverse for `tensordot` over `ind` axes."""
    x = asarray(a)
    if ind < 1:
        raise error(ValueError, f"ind must be positive, not {ind}")
    return ops.reshape(
        ops.inv(ops.reshape(x, (math.prod(x.shape[:ind]), math.prod(x.shape[ind:])))), x.shape[ind:] + x.shape[:ind]
    )


def tensorsolve(a: Any, b: Any, axes: Sequence[int] | None = None) -> Array:
    """Return `x` such that `tensordot(a, x, x.ndim) == b`, once `axes` of `a` are moved to its end."""
    x, sides = as_arrays(a, b)
    x = x if axes is None else moveaxis(x, axes, range(-len(axes), 0))
    if x.size != (count := math.prod(shape := x.shape[sides.ndim :])) ** 2:
        raise error(errors.LinAlgError, f"shape {x.shape} is not square for a right-hand side of shape {sides.shape}")
    return ops.reshape(ops.solve(ops.reshape(x, (count, count)), flat(sides)), shape)


def __getattr__(name: str) -> Any:
    """`LinAlgError` is NumPy's once that is imported, so that it catches SciPy's errors as well as arrayx's."""
    if name != "LinAlgError":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(sys.modules.get("numpy.linalg"), name, errors.LinAlgError)
