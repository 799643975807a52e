"""The elementwise functions that are more than a row."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import detach, holds_anywhere
from arrayx._dtypes import DType, float64, integer_range, is_same_kind, promote, supported_on
from arrayx._ffi import set_scalar
from arrayx._operands.arguments import as_int
from arrayx._operands.conversion import as_operand, asarray, is_array, is_weak
from arrayx._standard.data_types import finfo, result_type

if TYPE_CHECKING:
    from arrayx._base.typing import Array


def saturate(x: Array, dtype: DType) -> Array:
    """Return integers as another integer dtype, with those beyond its range at its limits."""
    (own_low, own_high), (low, high) = integer_range(x.dtype), integer_range(dtype)
    if own_low < low or own_high > high:
        x = ops.clamp(x, builtins.max(own_low, low), builtins.min(own_high, high))
    return asarray(x, dtype=dtype)


def _within(bound: Array | complex, dtype: DType) -> Array | complex:
    """Return a bound that does not promote `dtype`."""
    if is_array(bound):
        return saturate(bound, dtype) if {dtype.kind, bound.dtype.kind} <= {"i", "u"} else asarray(bound, dtype=dtype)
    if dtype.kind in "iu" and isinstance(bound, int):
        low, high = integer_range(dtype)
        return builtins.max(low, builtins.min(bound, high))
    return bound


def _is_wider_kind(bound: Array | complex, dtype: DType) -> bool:
    kind = (bound.dtype if is_array(bound) else result_type(bound)).kind
    return not is_same_kind(kind.replace("i", "u"), dtype.kind)  # any integer can bound an unsigned one


def _require_reachable(bound: Any, dtype: DType, is_min: bool) -> None:
    """Refuse an integer bound that no value of the result's dtype could meet."""
    low, high = integer_range(dtype)
    if is_array(bound):
        own_low, own_high = integer_range(bound.dtype) if bound.dtype.kind in "iu" else (0, 1)
        may_fail = own_high > high if is_min else own_low < low
        fails = may_fail and holds_anywhere(bound > high if is_min else bound < low)
    else:
        fails = bound > high if is_min else bound < low
    if fails:
        problem = f"min is above {high}" if is_min else f"max is below {low}"
        raise error(OverflowError, f"{problem}, which a result of {dtype} cannot be; convert x with astype()")


def clip(x: Array, /, min: Array | float | None = None, max: Array | float | None = None) -> Array:
    """Return `x` limited to the range from `min` to `max`. Where `min` is above `max`, the result is `max`.

    The result has the dtype of `x`, unless a bound is a wider kind of number, as a float is beside integers.
    """
    x = asarray(x)
    bounds = [bound if is_weak(bound) else as_operand(bound, x.device) for bound in (min, max) if bound is not None]
    if not any(_is_wider_kind(bound, x.dtype) for bound in bounds):
        if bounds and x.dtype.kind in "iu":
            for bound, given, is_min in ((bounds[0], min, True), (bounds[-1], max, False)):
                if given is not None:
                    _require_reachable(bound, x.dtype, is_min)
        bounds = [_within(bound, x.dtype) for bound in bounds]
    if len(bounds) == 2:
        return ops.clamp(x, *bounds)
    return (
        (ops.minimum if min is None else ops.maximum)(x, *bounds) if bounds else set_scalar(ops.cast(x, x.dtype), True)
    )


def round(x: Array, /, decimals: int = 0) -> Array:
    """Round to the nearest whole number, and ties to the even one; or as NumPy does, to some decimal places."""
    if as_int(decimals) == 0:
        return ops.round(x)
    x, scale = asarray(x), 10.0 ** abs(decimals)
    if x.dtype.kind in "iu" and decimals > 0:
        return ops.round(x)
    is_narrow = x.dtype.kind in "fc" and scale > finfo(x).max
    wide = ops.cast(x, supported_on(promote(x.dtype, float64), x.device)) if is_narrow else x
    if decimals < 0:
        return asarray(ops.round(wide / scale) * scale, dtype=x.dtype)
    whole = ops.round(wide * scale)  # what overflows here has no digits to lose
    return asarray(ops.where(ops.isfinite(whole), whole / scale, detach(wide)), dtype=x.dtype)
