"""The ufuncs that are more than one row. Each takes arrays, Python numbers and lists."""

from __future__ import annotations

import math
from functools import wraps
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dtypes import (
    computed_as,
    float16,
    float64,
    int32,
    uint8,
)
from arrayx._ffi import set_scalar
from arrayx._operands import conversion
from arrayx._operands.conversion import as_arrays, asarray, is_array, is_weak
from arrayx.numpy._arguments import cast, promoted

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array


def _reals(*given: Any) -> list[Array]:
    """Integers become the narrowest floats that hold them, as in NumPy."""
    arrays = promoted(*given, least=float16)
    if arrays[0].dtype.kind == "c":
        raise error(TypeError, f"expected real numbers, not {arrays[0].dtype}")
    return arrays


def _on_reals(function: Callable[..., Array]) -> Callable[..., Array]:
    """Half precision is rounded once."""

    @wraps(function)
    def promoting(*given: Any) -> Array:
        dtype = (arrays := _reals(*given))[0].dtype
        return cast(function(*[cast(x, computed_as(dtype)) for x in arrays]), dtype)

    return promoting


@_on_reals
def fabs(x: Array) -> Array:
    """Return the absolute value of real numbers, as floating point."""
    return ops.abs(x)


@_on_reals
def radians(x: Array) -> Array:
    """Convert degrees to radians."""
    return x * (math.pi / 180)


@_on_reals
def degrees(x: Array) -> Array:
    """Convert radians to degrees."""
    return x * (180 / math.pi)


@_on_reals
def logaddexp2(x1: Array, x2: Array) -> Array:
    """Return `log2(2**x1 + 2**x2)` without overflow."""
    gap = ops.where(x1 == x2, 0, -ops.abs(x1 - x2))  # of two infinities too
    return ops.where(x1 == x2, x1 / 2 + x2 / 2, ops.maximum(x1, x2)) + ops.log1p(ops.exp2(gap)) / math.log(2)


@_on_reals
def heaviside(x1: Array, x2: Array) -> Array:
    """Return 0 where `x1` is negative, `x2` where it is zero, and 1 where it is positive."""
    return ops.where(x1 == 0, x2, ops.maximum(ops.sign(x1), 0))


def rint(x: Any) -> Array:
    """Round to the nearest whole number, and ties to the even one, as floating point."""
    return ops.round(promoted(x, least=float16)[0])


def float_power(x1: Any, x2: Any) -> Array:
    """Return `x1` to the power `x2`, in double precision."""
    base, exponent = promoted(x1, x2, least=float64)
    return ops.pow(base, x2 if is_weak(x2) else exponent)


def modf(x: Any) -> tuple[Array, Array]:
    """Return the fractional and the whole part, each with the sign of `x`."""
    whole = ops.trunc(x := _reals(x)[0])
    return ops.copysign(ops.where(ops.isinf(x), 0, x - whole), x), whole


def divmod(x1: Any, x2: Any) -> tuple[Array, Array]:
    """Return `x1 // x2` and `x1 % x2`."""
    return ops.floor_divide(x1, x2), ops.remainder(x1, x2)


def spacing(x: Any) -> Array:
    """Return the distance to the next number further from zero."""
    (x,) = _reals(x)
    if x.dtype is float16:  # as in NumPy, this alone goes upwards
        return ops.where(ops.isinf(x), math.nan, ops.nextafter(x, math.inf) - x)
    y: Array = x.detach() + 0.0  # whose zeros are positive
    return set_scalar(ops.bitcast(ops.bitcast(y, f"i{y.itemsize}") + 1, y.dtype) - y, True)


def frexp(x: Any) -> tuple[Array, Array]:
    """Return the fraction, whose magnitude is from 0.5 up to 1, and the power of two."""
    exponents = ops.binary_exponent(x := _reals(x)[0])
    return ops.scale_by_power(x, -exponents), ops.cast(exponents, int32)


def ldexp(x1: Any, x2: Any) -> Array:
    """Return `x1 * 2**x2`, for integers `x2`."""
    x, shifts = as_arrays(x1, x2)
    if shifts.dtype.kind not in "biu":
        raise error(TypeError, f"the exponents must be integers, not {shifts.dtype}")
    (x,) = _reals(asarray(x1, dtype=float16, device=x.device) if type(x1) is int and is_array(x2) else x)  # as in NumPy
    wide = computed_as(x.dtype)
    return cast(ops.scale_by_power(cast(x, wide), ops.cast(shifts, wide)), x.dtype)


def lcm(x1: Any, x2: Any) -> Array:
    """Return the least common multiple of the magnitudes."""
    first, second = promoted(x1, x2)
    return ops.trunc_divide(ops.abs(first), ops.gcd(first, second)) * ops.abs(second)


def bitwise_count(x: Any) -> Array:
    """Return how many bits of the magnitude are set."""
    x = conversion.asarray(x)
    return ops.cast(ops.count_bits(cast(x, uint8) if x.dtype.kind == "b" else x), uint8)
