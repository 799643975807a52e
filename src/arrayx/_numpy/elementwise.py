"""Elementwise functions that only NumPy names. Its protocols reach them, so that Dask's chunks stay arrayx arrays."""

from __future__ import annotations

import math
from functools import wraps
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dtypes import FLOAT_FORMATS, computed_as, float16, float32, float64, int32, int64, promote, supported_on
from arrayx._ffi import set_scalar
from arrayx._operands.conversion import as_operand, asarray, is_array, is_weak
from arrayx._standard.data_types import finfo, result_type
from arrayx._standard.elementwise import clip, round
from arrayx.devices import common_device

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array
    from arrayx._dtypes import DType


def _promoted(given: tuple[Any, ...], least: DType | None = None) -> list[Array]:
    device = common_device([x for x in given if is_array(x)])
    operands = [x if is_weak(x) else as_operand(x, device) for x in given]
    dtype = result_type(*operands)
    if least is not None and (dtype.kind not in "fc" or least is float64):
        dtype = supported_on(promote(dtype, least), device)
    return [asarray(x, dtype=dtype, device=device) for x in operands]


def _reals(*given: Any) -> list[Array]:
    """Integers become the narrowest floats that hold them, as in NumPy."""
    operands = _promoted(given, float16)
    if operands[0].dtype.kind == "c":
        raise error(TypeError, f"expected real numbers, not {operands[0].dtype}")
    return operands


def _on_reals(function: Callable[..., Array]) -> Callable[..., Array]:
    """Half precision is rounded once."""

    @wraps(function)
    def promoting(*given: Any) -> Array:
        dtype = (operands := _reals(*given))[0].dtype
        return asarray(function(*[asarray(x, dtype=computed_as(dtype)) for x in operands]), dtype=dtype)

    return promoting


@_on_reals
def fabs(x: Array) -> Array:
    return ops.abs(x)


@_on_reals
def radians(x: Array) -> Array:
    return x * (math.pi / 180)


@_on_reals
def degrees(x: Array) -> Array:
    return x * (180 / math.pi)


@_on_reals
def logaddexp2(x1: Array, x2: Array) -> Array:
    gap = ops.where(x1 == x2, 0, -ops.abs(x1 - x2))  # of two infinities too
    return ops.where(x1 == x2, x1 / 2 + x2 / 2, ops.maximum(x1, x2)) + ops.log1p(2**gap) / math.log(2)


def rint(x: Array) -> Array:
    return round(_promoted((x,), float16)[0])


def exp2(x: Array) -> Array:
    return 2 ** _promoted((x,), float16)[0]


def float_power(*given: Any) -> Array:
    return ops.pow(*_promoted(given, float64))


def fmax(*given: Any) -> Array:
    x1, x2 = _promoted(given)
    return ops.where((x1 >= x2) | (x2 != x2), x1, x2)


def fmin(*given: Any) -> Array:
    x1, x2 = _promoted(given)
    return ops.where((x1 <= x2) | (x2 != x2), x1, x2)


def modf(x: Array) -> tuple[Array, Array]:
    whole = ops.trunc(x := _reals(x)[0])
    return ops.copysign(ops.where(ops.isinf(x), 0, x - whole), x), whole


def spacing(x: Array) -> Array:
    (x,) = _reals(x)
    is_down = (x < 0) & (x.dtype is not float16)  # NumPy's steps up in half precision
    beyond = ops.nextafter(x, ops.cast(ops.where(is_down, -math.inf, math.inf), x.dtype))
    return ops.where(ops.isinf(x), math.nan, beyond - x)


def _power_of_two(exponents: Array, dtype: DType) -> Array:
    """The result must be a normal number."""
    digits, largest = FLOAT_FORMATS[dtype]
    return ops.bitcast(ops.cast(exponents + largest, int32 if dtype is float32 else int64) << digits - 1, dtype)


def frexp(x: Array) -> tuple[Array, Array]:
    (x,) = _reals(x)
    wide = asarray(x, dtype=computed_as(x.dtype))
    (digits, largest), sizes = FLOAT_FORMATS[wide.dtype], ops.abs(wide.detach())
    is_tiny = sizes < 2.0 ** (1 - largest)
    bits = ops.bitcast(ops.where(is_tiny, sizes * 2.0**digits, sizes), int32 if wide.dtype is float32 else int64)
    stored = (bits >> digits - 1) - (largest - 1) - is_tiny * digits
    exponents = ops.cast(ops.where(ops.isfinite(wide) & (wide != 0), stored, 0), int32)
    halves = exponents // 2
    fractions = wide * _power_of_two(-halves, wide.dtype) * _power_of_two(halves - exponents, wide.dtype)
    return asarray(fractions, dtype=x.dtype), exponents


def ldexp(x1: Any, x2: Any) -> Array:
    """Only the last product can round."""
    device = common_device([x for x in (x1, x2) if is_array(x)])
    x, shifts = _reals(as_operand(x1, device))[0], as_operand(x2, device)
    if shifts.dtype.kind not in "biu":
        raise error(TypeError, f"the exponents must be integers, not {shifts.dtype}")
    fractions, exponents = frexp(asarray(x, dtype=computed_as(x.dtype)))
    most = FLOAT_FORMATS[fractions.dtype][1] - 2
    total = clip(exponents + clip(ops.cast(shifts, int64), -4 * most, 4 * most), -2 * most, 2 * most)
    steps = [_power_of_two(part, fractions.dtype) for part in (total // 2, total - total // 2)]
    return asarray(fractions * steps[0] * steps[1], dtype=x.dtype)


def angle(z: Array, deg: bool = False) -> Array:
    z = _promoted((z,), float16)[0]
    turned = ops.atan2(ops.imag(z), ops.real(z))
    return degrees(turned) if deg else turned


def sinc(x: Array) -> Array:
    y = x * math.pi
    return ops.where(y == 0, 1 - y * y / 6, ops.sin(y) / y)  # the series gives the derivatives at 0


def nan_to_num(x: Array, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Array:
    result = ops.cast(x, x.dtype)
    if x.dtype.kind in "fc":
        part, largest = ops.view_as_real(result) if x.dtype.kind == "c" else result, finfo(x.dtype).max
        bounded = ops.where(part == math.inf, largest if posinf is None else posinf, part)
        bounded = ops.where(part == -math.inf, -largest if neginf is None else neginf, bounded)
        ops.assign(part, ops.where(part != part, nan, bounded))
    return set_scalar(result, True)


UFUNCS: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (degrees, exp2, fabs, float_power, fmax, fmin, frexp, ldexp, logaddexp2, modf)},
    **{f.__name__: f for f in (radians, rint, spacing)},
    "deg2rad": radians,
    "rad2deg": degrees,
    "divmod": lambda x1, x2: (ops.floor_divide(x1, x2), ops.remainder(x1, x2)),
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (angle, nan_to_num, sinc)},
    "fix": lambda x: ops.trunc(x),
    "iscomplex": lambda x: ops.imag(x) != 0,
    "isreal": lambda x: ops.imag(x) == 0,
}
