"""The functions of `arrayx.linalg` that have SciPy's or NumPy's signatures, other than the matrix exponential.

None overwrites an argument, which the `overwrite_*` flags allow but do not ask for.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import LinAlgError, error
from arrayx._dispatch.levels import holds_anywhere
from arrayx._dtypes import computed_as, floating_or_default, int32, promote, real_of, supported_on
from arrayx._operands.arguments import as_ints, require_choice, require_matrices, resolve_axes
from arrayx._operands.conversion import as_arrays, as_indices, asarray
from arrayx._rules.rule import adjoint
from arrayx._standard.creation import tril, triu
from arrayx._standard.data_types import finfo
from arrayx._standard.indexing import take_along_axis
from arrayx._standard.manipulation import broadcast_shapes, moveaxis
from arrayx.linalg._norms import matrix_norm, vector_norm
from arrayx.linalg._ranks import matrix_rank, pinv

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array

_TRANSPOSITIONS = {0: 0, "N": 0, 1: 1, "T": 1, 2: 2, "C": 2}


def _checked(check_finite: bool, *given: Any) -> tuple[Array, ...]:
    arrays = as_arrays(*given)
    if check_finite and any(holds_anywhere(~ops.isfinite(x)) for x in arrays):
        raise error(ValueError, "the input contains infinities or NaN")
    return arrays


def _transposed(a: Array, trans: int | str) -> Array:
    require_choice("trans", trans, tuple(_TRANSPOSITIONS))
    return (a, a.mT, adjoint(a))[_TRANSPOSITIONS[trans]] if _TRANSPOSITIONS[trans] else a


def solve_triangular(
    a: Any,
    b: Any,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """Return `x` with `a @ x == b`, reading one triangle of `a`. `trans` 1 transposes `a`, and 2 conjugates it too."""
    a, b = _checked(check_finite, a, b)
    return ops.triangular_solve(_transposed(a, trans), b, bool(lower) != bool(_TRANSPOSITIONS[trans]), unit_diagonal)


def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Array, Array]:
    """Return `L` and `U` in one matrix, and the pivots: row `i` was swapped with row `pivots[i]`."""
    both, pivots = ops.pivoted_lu(*_checked(check_finite, a))
    return both, pivots


def _rows_in_order(x: Array, order: Array) -> Array:
    lead = broadcast_shapes(x.shape[:-2], order.shape[:-1])
    rows = ops.broadcast_to(ops.expand_dims(order, -1), (*lead, order.shape[-1], 1))
    return take_along_axis(ops.broadcast_to(x, (*lead, *x.shape[-2:])), rows, axis=-2)


def lu_solve(
    lu_and_piv: tuple[Any, Any], b: Any, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    """Return `x` with `a @ x == b`, given `lu_factor(a)`. `trans` 1 transposes `a`, and 2 conjugates it too."""
    packed, pivots = lu_and_piv
    both, sides = as_arrays(packed, b)
    _checked(check_finite, sides)
    require_matrices(both)
    columns = ops.expand_dims(sides, -1) if sides.ndim == 1 else sides
    if sides.ndim == 0 or columns.shape[-2] != both.shape[-1]:
        raise error(ValueError, f"right-hand sides of shape {sides.shape} do not fit factors of shape {both.shape}")
    order, factors = ops.row_order(as_indices(pivots, both.device), both.shape[-1]), _transposed(both, trans)
    if _TRANSPOSITIONS[trans]:
        x = ops.triangular_solve(factors, ops.triangular_solve(factors, columns, True, False), False, True)
        x = _rows_in_order(x, ops.argsort(order))
    else:
        x = ops.triangular_solve(
            factors, ops.triangular_solve(factors, _rows_in_order(columns, order), True, True), False, False
        )
    return ops.squeeze(x, -1) if sides.ndim == 1 else x


def lu(
    a: Any, permute_l: bool = False, overwrite_a: bool = False, check_finite: bool = True, p_indices: bool = False
) -> tuple[Array, ...]:
    """Return `P`, `L` and `U` with `P @ L @ U == a`; with `permute_l`, `P @ L` and `U`.

    With `p_indices`, `P` is a vector such that `L[P] @ U == a`.
    """
    both, pivots = lu_factor(a, check_finite=check_finite)
    rows, k = both.shape[-2], min(both.shape[-2:])
    lower = tril(both[..., :k], k=-1) + ops.eye(rows, k, dtype=both.dtype, device=both.device)
    upper, places = triu(both[..., :k, :]), ops.argsort(ops.row_order(pivots, rows))
    if permute_l:
        return _rows_in_order(lower, places), upper
    if p_indices:
        return ops.cast(places, int32), lower, upper
    return ops.gather(ops.eye(rows, dtype=real_of(both.dtype), device=both.device), (places,), 0), lower, upper


def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Array, Array, Array, Array]:
    """Return the shortest `x` that minimises `a @ x - b`, the squared residuals, the rank and the singular values.

    Singular values up to `rcond` times the largest count as zero. The residuals are empty unless `a` is tall and of
    full rank.
    """
    a, b = as_arrays(a, b)
    if a.ndim != 2 or b.ndim not in (1, 2) or a.shape[0] != b.shape[0]:
        raise error(
            LinAlgError, f"needs a matrix, and a vector or matrix with as many rows, not shapes {a.shape} and {b.shape}"
        )
    dtype = supported_on(floating_or_default(promote(a.dtype, b.dtype)), a.device)
    a, b = asarray(a, dtype=computed_as(dtype)), asarray(b, dtype=computed_as(dtype))
    rtol = finfo(a.dtype).eps if rcond is not None and rcond < 0 else rcond
    inverse, rank = pinv(a, rtol=rtol), matrix_rank(a, rtol=rtol)
    x = inverse @ b
    x = x + inverse @ (b - a @ x)  # one step of refinement recovers what forming the inverse loses
    misses = ops.reshape(b - a @ x, (b.shape[0], 1 if b.ndim == 1 else b.shape[1]))
    residuals = ops.sum(ops.real(misses * ops.conj(misses)), axis=0)
    if a.shape[0] <= a.shape[1] or holds_anywhere(rank < a.shape[1]):
        residuals = residuals[:0]
    real = real_of(dtype)
    return (
        asarray(x, dtype=dtype),
        asarray(residuals, dtype=real),
        ops.cast(rank, int32),
        asarray(ops.svdvals(a), dtype=real),
    )


def norm(
    x: Any, ord: float | str | None = None, axis: int | Sequence[int] | None = None, keepdims: bool = False
) -> Array:
    """Return `vector_norm` over one axis, or `matrix_norm` over two. By default it is the 2-norm of all elements."""
    x = asarray(x)
    if ord is None and axis is None:
        return vector_norm(x, keepdims=keepdims)
    axes = resolve_axes(range(x.ndim) if axis is None else as_ints(axis), x.ndim)
    if len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)  # type: ignore[arg-type]
    if len(axes) != 2:
        raise error(ValueError, f"a norm is over one or two axes, not {len(axes)}; the shape is {x.shape}")
    norms = matrix_norm(moveaxis(x, axes, (-2, -1)), ord="fro" if ord == "f" else ord)
    return ops.expand_dims(norms, axes) if keepdims else norms
