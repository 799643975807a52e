"""Products of vectors, matrices and tensors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import linalg, ops
from arrayx._array import Array as _Array
from arrayx._base.errors import error
from arrayx._ffi import set_scalar
from arrayx._numpy import einsum as _einsum
from arrayx._numpy.results import deliver
from arrayx._operands.conversion import (
    as_arrays,
    is_array,
)
from arrayx._standard import linear_algebra
from arrayx._standard.manipulation import moveaxis
from arrayx.devices import META
from arrayx.numpy._arguments import at_least, checked_cast, flat
from arrayx.numpy._matrix import keeping_matrices, matrix
from arrayx.numpy._shapes import diagonal

if TYPE_CHECKING:
    from arrayx._base.typing import Array, DTypeLike

__all__ = ["cross", "dot", "einsum", "einsum_path", "inner", "kron", "outer", "tensordot", "trace", "vdot"]


def dot(a: Any, b: Any, out: Any = None) -> Array:
    """Return the sum of products over the last axis of `a`, and the only or the second to last of `b`."""
    if type(a) is type(b) is _Array and out is None and a.ndim and 0 < b.ndim < 3:
        return a @ b
    if matrix in (type(a), type(b)):
        return keeping_matrices(dot)(a, b, out)
    x, y = as_arrays(a, b)
    if x.ndim and 0 < y.ndim < 3:
        return deliver(ops.matmul(x, y), out)
    return deliver(tensordot(x, y, ((-1,), (-2,))) if x.ndim and y.ndim else x * y, out)


def vdot(a: Any, b: Any, /) -> Array:
    """Return the sum of `conj(a) * b` over the flattened arrays."""
    return linear_algebra.vecdot(*map(flat, as_arrays(a, b)))


def inner(a: Any, b: Any, /) -> Array:
    """Return the sum of products over the last axis of each."""
    x, y = as_arrays(a, b)
    if x.ndim and y.ndim > 2:
        return tensordot(x, y, ((-1,), (-1,)))
    return dot(x, y.T if x.ndim else y)


def outer(a: Any, b: Any, out: Any = None) -> Array:
    """Return the matrix of the products of two flattened arrays' elements."""
    return deliver(linalg.outer(*map(flat, as_arrays(a, b))), out)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    """Return the sum of products over pairs of axes: those listed, or the last `axes` of `a` and the first of `b`."""
    return linear_algebra.tensordot(a, b, axes=tuple(axes) if getattr(axes, "ndim", 0) else axes)


def kron(a: Any, b: Any) -> Array:
    """Return the Kronecker product: a copy of `b` for each element of `a`, scaled by it."""
    x, y = as_arrays(a, b)
    x, y = at_least(x, y.ndim), at_least(y, x.ndim)
    product = ops.expand_dims(x, range(1, 2 * x.ndim, 2)) * ops.expand_dims(y, range(0, 2 * y.ndim, 2))
    return set_scalar(ops.reshape(product, [m * n for m, n in zip(x.shape, y.shape, strict=True)]), True)


def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Array:
    """Return the cross products of vectors of length 3 or 2. Two of length 2 give only the third component."""
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    x, y = (moveaxis(each, own, -1) for each, own in zip(as_arrays(a, b), (axisa, axisb), strict=True))
    if not {x.shape[-1], y.shape[-1]} <= {2, 3}:
        raise error(ValueError, f"the vectors must have length 2 or 3, not {x.shape[-1]} and {y.shape[-1]}")
    if x.shape[-1] == y.shape[-1] == 2:
        return x[..., 0] * y[..., 1] - x[..., 1] * y[..., 0]
    x, y = (
        v
        if v.shape[-1] == 3
        else ops.concat((v, ops.zeros((*v.shape[:-1], 1), dtype=v.dtype, device=v.device)), axis=-1)
        for v in (x, y)
    )
    return moveaxis(linalg.cross(x, y), -1, axisc)


def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None, out: Any = None
) -> Array:
    """Return the sum along a diagonal."""
    return deliver(ops.sum(diagonal(a, offset, axis1, axis2), axis=-1, dtype=dtype), out)


def einsum(
    *operands: Any,
    out: Any = None,
    optimize: Any = False,
    dtype: DTypeLike | None = None,
    order: str = "K",
    casting: str = "safe",
) -> Array:
    """Return a sum of products in Einstein's notation. The order of contraction is always chosen to be quick."""
    for x in filter(is_array, operands if dtype is not None else ()):
        checked_cast(ops.empty(0, dtype=x.dtype, device=META), dtype, casting)  # type: ignore[arg-type]
    result = _einsum.einsum(*operands, dtype=dtype)
    return deliver(result if order == "K" else result.astype(result.dtype, order, copy=False), out)


def einsum_path(*operands: Any, optimize: Any = "greedy", einsum_call: bool = False) -> tuple[list[Any], str]:
    """Return the pairs of operands that `einsum` contracts, in turn, and a description of that."""
    path = _einsum.contractions(operands)
    return ["einsum_path", *path], "\n".join(
        f"Step {i}: contract the operands at {pair}" for i, pair in enumerate(path, 1)
    )
