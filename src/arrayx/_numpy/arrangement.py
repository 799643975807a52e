"""Creation and rearrangement."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._base.sizes import is_symbol
from arrayx._dtypes import as_dtype, float64
from arrayx._operands.arguments import along, as_int, as_ints, larger, require_objects, resolve_axis
from arrayx._operands.conversion import asarray, is_weak
from arrayx._operands.foreign import require_unmasked
from arrayx._standard.creation import linspace
from arrayx._standard.manipulation import broadcast_arrays, moveaxis

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array, DeviceLike, DTypeLike


def frombuffer(
    buffer: Any, dtype: DTypeLike = float64, count: int = -1, offset: int = 0, *, device: DeviceLike | None = None
) -> Array:
    """Return a vector over a buffer's bytes, from `offset`: `count` elements, or all. It is read-only if they are."""
    if getattr(dtype, "isnative", True) is False:
        raise error(TypeError, f"{dtype} is in the other byte order; use asarray(numpy.frombuffer(...))")
    require_unmasked(buffer)
    data, dtype, count, offset = memoryview(buffer), as_dtype(dtype), as_int(count), as_int(offset)
    if not data.c_contiguous:
        raise error(ValueError, "the buffer is not contiguous")
    available = data.nbytes - offset
    length = available if count < 0 else count * dtype.itemsize
    if offset < 0 or not 0 <= length <= available or length % dtype.itemsize:
        wanted = "a whole number of" if count < 0 else count
        raise error(ValueError, f"{data.nbytes} bytes from offset {offset} do not hold {wanted} elements of {dtype}")
    if length == 0:
        return ops.empty(0, dtype=dtype, device=device)
    return ops.bitcast(asarray(data.cast("B")[offset : offset + length], device=device), dtype)


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: DeviceLike | None = None,
) -> Array:
    """Return `base` to each power of `linspace(start, stop, num)`, along `axis` of the result."""
    if not is_weak(base):
        start, stop, base = broadcast_arrays(start, stop, asarray(base, device=device))
    return asarray(
        moveaxis(ops.pow(base, linspace(start, stop, num, endpoint=endpoint, device=device)), 0, axis), dtype=dtype
    )


def diag(v: Any, k: int = 0) -> Array:
    """Return a matrix with the vector `v` on its `k`th diagonal, or a read-only view of that diagonal of a matrix."""
    x, k = asarray(v), as_int(k)
    if x.ndim == 2:
        return ops.diagonal(x, offset=k)
    if x.ndim != 1:
        raise error(ValueError, f"needs a vector or a matrix, not shape {x.shape}")
    side = x.size + abs(k)
    matrix = ops.zeros((side, side), dtype=x.dtype, device=x.device)
    if is_symbol(side):  # a stride cannot vary within a loop
        places = ops.arange(x.size, device=x.device)
        ops.place(matrix, (places + larger(-k, 0), places + larger(k, 0)), 0, x)
    else:
        ops.assign(ops.strided(ops.reshape(matrix, -1), x.size, side + 1, k if k > 0 else -k * side), x)
    return matrix


def transpose(a: Any, axes: Sequence[int] | None = None) -> Array:
    """Return a view with the axes permuted, or by default reversed."""
    x = asarray(a)
    return ops.permute_dims(x, range(x.ndim)[::-1] if axes is None else axes)


def swapaxes(a: Any, axis1: int, axis2: int) -> Array:
    """Return a view with two axes exchanged."""
    x = asarray(a)
    first, second = resolve_axis(axis1, x.ndim), resolve_axis(axis2, x.ndim)
    return ops.permute_dims(x, [{first: second, second: first}.get(axis, axis) for axis in range(x.ndim)])


def split(ary: Any, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Array]:
    """Return views along an axis: so many of equal length, or those between the given positions."""
    x = asarray(ary)
    axis = resolve_axis(axis, x.ndim)
    cuts: Sequence[int] = as_ints(indices_or_sections)
    if not hasattr(indices_or_sections, "__len__") or getattr(indices_or_sections, "ndim", 1) == 0:
        (count,) = cuts
        if count < 1 or x.shape[axis] % count:
            raise error(ValueError, f"axis {axis} of shape {x.shape} does not split into {count} equal parts")
        require_objects(count)
        cuts = [i * x.shape[axis] // count for i in range(1, count)]
    return [along(x, axis, slice(*ends)) for ends in itertools.pairwise([0, *cuts, None])]
