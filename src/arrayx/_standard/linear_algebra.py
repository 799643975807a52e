"""The products of the main namespace that are built on `matmul`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx._ffi import set_scalar
from arrayx._operands.arguments import as_int, resolve_axes
from arrayx._operands.conversion import as_arrays
from arrayx._standard.manipulation import moveaxis

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array


def tensordot(x1: Array, x2: Array, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2) -> Array:
    """Return the sum of products over pairs of axes: those listed, or the last `axes` of `x1` and the first of `x2`."""
    x1, x2 = as_arrays(x1, x2)
    if isinstance(axes, tuple | list):
        if len(axes) != 2:
            raise error(ValueError, f"axes must be a count, or one sequence for each array, not {shown(axes)}")
        first, second = resolve_axes(axes[0], x1.ndim), resolve_axes(axes[1], x2.ndim)
    else:
        count = as_int(axes)
        if not 0 <= count <= min(x1.ndim, x2.ndim):
            raise error(ValueError, f"cannot sum over {count} axes of shapes {x1.shape} and {x2.shape}")
        first, second = tuple(range(x1.ndim - count, x1.ndim)), tuple(range(count))
    summed = [x1.shape[i] for i in first]
    if summed != [x2.shape[i] for i in second]:
        raise error(ValueError, f"axes {first} of shape {x1.shape} do not match axes {second} of shape {x2.shape}")
    left = moveaxis(x1, first, range(-len(first), 0))
    right = moveaxis(x2, second, range(len(second)))
    rows, cols, inner = left.shape[: x1.ndim - len(first)], right.shape[len(second) :], math.prod(summed)
    product = ops.reshape(left, (math.prod(rows), inner)) @ ops.reshape(right, (inner, math.prod(cols)))
    return set_scalar(ops.reshape(product, rows + cols), True)


def vecdot(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    """Return the sum of `conj(x1) * x2` along an axis, broadcasting over the others."""
    x1, x2 = as_arrays(x1, x2)
    left, right = moveaxis(x1, axis, -1), moveaxis(x2, axis, -1)
    if left.shape[-1] != right.shape[-1]:
        raise error(ValueError, f"shapes {x1.shape} and {x2.shape} differ in length along axis {axis}")
    if left.dtype.kind == right.dtype.kind == "c" and left.ndim == right.ndim == 1 and left.size > 4096:
        return ops.conjugate_dot(left, right)  # which needs no conjugated copy
    if left.dtype.kind == "c":
        left = ops.conj(left)
    return set_scalar(ops.squeeze(ops.expand_dims(left, -2) @ ops.expand_dims(right, -1), (-2, -1)), True)
