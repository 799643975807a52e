"""Creation functions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._base.sizes import is_symbol
from arrayx._dispatch.modes import is_exporting
from arrayx._dtypes import as_dtype, computed_as, floating_or_default, int16, int64, real_of, supported_on
from arrayx._ffi import Handle, set_scalar
from arrayx._operands import conversion
from arrayx._operands.arguments import as_int, larger, require_choice, require_matrices, smaller, surely
from arrayx._operands.conversion import as_arrays, as_scalar, is_array, is_numpy, is_weak
from arrayx._standard.data_types import result_type
from arrayx.devices import common_device

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array, DeviceLike, DTypeLike


def asarray(
    obj: Any, /, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None, copy: bool | None = None
) -> Array:
    """Return `obj` as an array: a number, nested sequences, a buffer, or an array of any library.

    Memory is shared where possible. `copy=True` always copies, and `copy=False` raises `ValueError` rather than copy.
    A scalar, such as a sum, gives a new 0-d array, which augmented assignment changes in place.

    >>> arrayx.asarray([[1, 2], [3, 4]], dtype=arrayx.float32)
    Array([[1., 2.],
           [3., 4.]], dtype=float32)
    """
    if isinstance(obj, Handle):
        if obj._is_scalar:
            x = conversion.asarray(obj, dtype=dtype, device=device, copy=True if copy is None else copy)
            return set_scalar(ops.subview(x, ...) if x is obj else x, False)
        if dtype is None and device is None and copy is None:
            return obj  # type: ignore[return-value]
    return conversion.asarray(obj, dtype=dtype, device=device, copy=copy)


def full(
    shape: int | Sequence[int],
    fill_value: Array | complex,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Array:
    """Return an array with `fill_value` in every element. An array is broadcast, and gives its dtype and device."""
    if is_weak(fill_value):
        return ops.full(shape, fill_value, dtype=dtype, device=device)
    value = asarray(fill_value, dtype=dtype, device=device)
    return ops.cast(ops.broadcast_to(value, shape), value.dtype, row_major=True)


def linspace(
    start: Array | complex,
    stop: Array | complex,
    /,
    num: int,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    endpoint: bool = True,
) -> Array:
    """Return `num` evenly spaced values from `start` to `stop`, along a new first axis if those are arrays."""
    if all(is_weak(end) or is_numpy(end, "generic") for end in (start, stop)):
        numbers: Any = [end if is_symbol(end) else as_scalar(end) for end in (start, stop)]
        return ops.linspace(numbers[0], numbers[1], num, endpoint=endpoint, dtype=dtype, device=device)
    ends = [end if is_weak(end) else asarray(end, device=device) for end in (start, stop)]
    place = common_device(filter(is_array, ends))
    computed = supported_on(floating_or_default(result_type(*ends)), place)
    first, last = (asarray(end, dtype=computed, device=place) for end in ends)
    first, last = (asarray(end, dtype=computed_as(computed)) for end in (first, last))
    if as_int(num) < 0:
        raise error(ValueError, f"the number of values must not be negative, and is {num}")
    counts, gaps = ops.arange(num, dtype=real_of(first.dtype), device=place), larger(num - bool(endpoint), 1)
    counts = ops.expand_dims(counts, range(1, 1 + max(first.ndim, last.ndim)))
    divisor = ops.cast(ops.isinf(last - first), counts.dtype) + 1  # ends too far apart to subtract are halved
    values = (counts * ((last / divisor - first / divisor) / gaps) + first / divisor) * divisor  # as NumPy rounds
    if endpoint and not surely(num <= 1):
        values[larger(num - 1, 1) :] = last
    values = asarray(values, dtype=computed)
    return asarray(ops.floor(values) if dtype is not None and as_dtype(dtype).kind in "iu" else values, dtype=dtype)


def _like(x: Array, dtype: DTypeLike | None, device: DeviceLike | None) -> dict[str, Any]:
    x = conversion.asarray(x)
    return {
        "shape": x.shape,
        "dtype": x.dtype if dtype is None else dtype,
        "device": x.device if device is None else device,
    }


def empty_like(x: Array, /, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Array:
    """Return an array whose elements are not set, with the shape, dtype and device of `x`."""
    return ops.empty(**_like(x, dtype, device))


def zeros_like(x: Array, /, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Array:
    """Return zeros with the shape, dtype and device of `x`."""
    return ops.zeros(**_like(x, dtype, device))


def ones_like(x: Array, /, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Array:
    """Return ones with the shape, dtype and device of `x`."""
    return ops.ones(**_like(x, dtype, device))


def full_like(
    x: Array, /, fill_value: Array | complex, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
) -> Array:
    """Return an array of `fill_value` with the shape, dtype and device of `x`."""
    return full(fill_value=fill_value, **_like(x, dtype, device))


def meshgrid(*arrays: Array, indexing: str = "xy") -> tuple[Array, ...]:
    """Return one coordinate array for each vector. `"xy"` swaps the first two axes, and `"ij"` does not."""
    require_choice("indexing", indexing, ("xy", "ij"))
    vectors = as_arrays(*arrays)
    common_device(vectors)
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    shape = [vectors[axis].size for axis in axes]
    return tuple(
        full(shape, ops.reshape(vector, [vector.size if i == axis else 1 for i in range(len(shape))]))
        for axis, vector in zip(axes, vectors, strict=True)
    )


def _diagonal_numbers(x: Array) -> tuple[Array, Array]:
    """Return the column numbers as a row, and the row numbers as a column."""
    require_matrices(x)
    dtype = int16 if surely(sum(x.shape[-2:]) < 2**15) and not is_exporting() else int64  # narrower is quicker
    rows, cols = (ops.arange(length, dtype=dtype, device=x.device) for length in x.shape[-2:])
    return cols, ops.expand_dims(rows, 1)


def _within_matrix(k: int, x: Array) -> int:
    return larger(-x.shape[-2], smaller(as_int(k), x.shape[-1]))


def tril(x: Array, /, *, k: int = 0) -> Array:
    """Return a copy of each matrix with zeros above the `k`th diagonal."""
    x = asarray(x)
    cols, rows = _diagonal_numbers(x)
    return ops.where(cols <= rows + _within_matrix(k, x), x, False)


def triu(x: Array, /, *, k: int = 0) -> Array:
    """Return a copy of each matrix with zeros below the `k`th diagonal."""
    x = asarray(x)
    cols, rows = _diagonal_numbers(x)
    return ops.where(cols >= rows + _within_matrix(k, x), x, False)
