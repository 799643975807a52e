"""The norms of `arrayx.linalg`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dtypes import computed_as, floating_or_default, real_of
from arrayx._ffi import set_scalar
from arrayx._operands.arguments import require_choice, require_matrices, resolve_axes
from arrayx._operands.conversion import as_scalar, asarray

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array


def _magnitudes(x: Array) -> Array:
    return ops.abs(asarray(x, dtype=computed_as(x.dtype, x.device)))


def _as_norm_of(x: Array, norm: Array) -> Array:
    return set_scalar(asarray(norm, dtype=real_of(floating_or_default(x.dtype, x.device))), True)


def _largest(sizes: Array, axes: tuple[int, ...], keepdims: bool) -> Array:
    """Return the maximum of values that are not negative, which is 0 where there are none."""
    is_empty = any(sizes.shape[axis] == 0 for axis in axes)
    return (ops.sum if is_empty else ops.max)(sizes, axis=axes, keepdims=keepdims)


def _power_norm(sizes: Array, axes: tuple[int, ...], power: float) -> Array:
    """Keeps the axes. The dominant element is divided out, so that no power overflows needlessly."""
    if sizes.size == 0 or abs(power) < 1:
        return ops.sum(sizes**power, axis=axes, keepdims=True) ** (1 / power)
    scale = (ops.max if power > 0 else ops.min)(sizes, axis=axes, keepdims=True)
    scale = ops.where((scale > 0) & (scale < math.inf), scale, 1)
    return scale * ops.sum((sizes / scale) ** power, axis=axes, keepdims=True) ** (1 / power)


def vector_norm(
    x: Array, /, *, axis: int | Sequence[int] | None = None, keepdims: bool = False, ord: float = 2
) -> Array:
    """Return the `ord`-norm over the given axes, or over all. Order 0 counts the nonzero elements."""
    x = asarray(x)
    if isinstance(ord, str) or isinstance(order := as_scalar(ord), complex):
        raise error(ValueError, f"ord must be a real number, not {ord!r}")
    if order == 2:
        return ops.euclidean_norm(x, axis=axis, keepdims=keepdims)
    axes = tuple(range(x.ndim)) if axis is None else resolve_axes(axis, x.ndim)
    if order == 0:
        norm = ops.count_nonzero(x, axis=axes, keepdims=keepdims)
    elif order == 1:
        norm = ops.sum(_magnitudes(x), axis=axes, keepdims=keepdims)
    elif order == math.inf:
        norm = _largest(_magnitudes(x), axes, keepdims)
    elif order == -math.inf:
        norm = ops.min(_magnitudes(x), axis=axes, keepdims=keepdims)
    else:
        norm = ops.squeeze(_power_norm(_magnitudes(x), axes, order), () if keepdims else axes)
    return _as_norm_of(x, norm)


def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: float | str | None = "fro") -> Array:
    """Return a norm of each matrix.

    `ord` is `"fro"`; `"nuc"`, the sum of the singular values; or 1, 2 or `inf` for the largest column sum, singular
    value or row sum. A negative order gives the smallest.
    """
    x = asarray(x)
    require_matrices(x)
    require_choice("ord", ord, ("fro", "nuc", 1, 2, math.inf, -1, -2, -math.inf, None))
    if ord is None or ord == "fro":
        return ops.euclidean_norm(x, axis=(-2, -1), keepdims=keepdims)
    if ord in ("nuc", 2, -2):
        sizes = ops.svdvals(asarray(x, dtype=computed_as(x.dtype, x.device)))
    else:
        sizes = ops.sum(_magnitudes(x), axis=-2 if ord in (1, -1) else -1)
    if isinstance(ord, str):
        norm = ops.sum(sizes, axis=-1)
    else:
        norm = _largest(sizes, (-1,), False) if ord > 0 else ops.min(sizes, axis=-1)
    return _as_norm_of(x, ops.expand_dims(norm, (-2, -1)) if keepdims else norm)
