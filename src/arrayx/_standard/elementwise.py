"""The elementwise function that is not a row."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._conversion import as_operand, asarray, is_weak
from arrayx._dtypes import DType, integer_range

if TYPE_CHECKING:
    from arrayx._array import Array


def saturate(x: Array, dtype: DType) -> Array:
    """Return integers as another integer dtype, with those beyond its range at its limits."""
    (own_low, own_high), (low, high) = integer_range(x.dtype), integer_range(dtype)
    if own_low < low or own_high > high:
        x = ops.clamp(x, builtins.max(own_low, low), builtins.min(own_high, high))
    return asarray(x, dtype=dtype)


def _as_bound(bound: Array | float, x: Array) -> Array | complex:
    """Return a bound that does not promote `x`, unless it is a wider kind of number."""
    if is_weak(bound):
        if x.dtype.kind in "iu" and isinstance(bound, int):
            low, high = integer_range(x.dtype)
            return builtins.max(low, builtins.min(bound, high))
        return bound
    array = as_operand(bound, x.device)
    if x.dtype.kind in "iu" and array.dtype.kind in "iu":
        return saturate(array, x.dtype)
    return (
        asarray(array, dtype=x.dtype) if x.dtype.kind in "fc" and array.dtype.kind in f"biuf{x.dtype.kind}" else array
    )


def clip(x: Array, /, min: Array | float | None = None, max: Array | float | None = None) -> Array:
    """Return `x` limited to the range from `min` to `max`. Where `min` is above `max`, the result is `max`.

    The result has the dtype of `x`, unless a bound is a wider kind of number, as a float is beside integers.
    """
    x = asarray(x)
    if min is None:
        return ops.cast(x, x.dtype) if max is None else ops.minimum(x, _as_bound(max, x))
    if max is None:
        return ops.maximum(x, _as_bound(min, x))
    return ops.clamp(x, _as_bound(min, x), _as_bound(max, x))
