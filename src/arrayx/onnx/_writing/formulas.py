"""Elementwise functions that ONNX lacks, from those that it has, to the accuracy of their dtype.

A plain name is for floating operands, and one with `:` for a kind of dtype, or any. A name that is no row's is a
helper that the op table's expressions call.
"""

from __future__ import annotations

import math
from functools import wraps
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dtypes import float32, float64
from arrayx._standard.data_types import finfo

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array

_STEP = 0.5  # of the trapezoids for `erfc`, whose error is exp(-(pi / step)**2)


def _in_double(function: Callable[..., Array]) -> Callable[..., Array]:
    return wraps(function)(lambda *xs: ops.cast(function(*[ops.cast(x, float64) for x in xs]), xs[0].dtype))


def _signbit(x: Array) -> Array:
    return (x < 0) | (1 / x < 0)


def _signed(magnitude: Array, is_negative: Array) -> Array:
    """A product keeps the sign of a zero, which ONNX Runtime's `Where` does not."""
    return magnitude * (1 - 2 * ops.cast(is_negative, magnitude.dtype))


def _expm1(x: Array) -> Array:
    half = ops.tanh(x / 2)
    return ops.where(abs(x) < 1, 2 * half / (1 - half), ops.exp(x) - 1)


def _log1p(x: Array) -> Array:
    """The last factor corrects the rounding of the sum."""
    u = 1 + x
    return ops.where((u == 1) | (x == math.inf), x, ops.log(u) * (x / (u - 1)))


def _hypot(x1: Array, x2: Array) -> Array:
    large, small = ops.maximum(abs(x1), abs(x2)), ops.minimum(abs(x1), abs(x2))
    y = ops.where(large == 0, 0, large * ops.sqrt(1 + ops.square(small / large)))
    return ops.where(ops.isinf(x1) | ops.isinf(x2), math.inf, y)


def _atan(x: Array) -> Array:
    """Single precision gives an angle, and the tangent of its error is that error."""
    x = ops.clamp(x, -1e30, 1e30)
    near = ops.cast(ops.atan(ops.cast(x, float32)), float64)
    sine, cosine = ops.sin(near), ops.cos(near)
    return near + (x * cosine - sine) / (cosine + x * sine)


def _atan2(x1: Array, x2: Array) -> Array:
    angle = ops.atan(ops.where(x1 == 0, abs(x2) * 0, ops.where(abs(x1) == abs(x2), 1, abs(x1 / x2))))
    angle = ops.where((x1 == 0) & ops.isinf(x2), 0, angle)
    return _signed(ops.where(_signbit(x2), math.pi - angle, angle), _signbit(x1))


def _sinh(x: Array) -> Array:
    grown, root = ops.expm1(abs(x)), ops.exp(abs(x) / 2)
    return _signed(ops.where(abs(x) < 20, (grown + grown / (grown + 1)) / 2, root / 2 * root), _signbit(x))


def _asinh(x: Array) -> Array:
    a = abs(x)
    y = ops.where(a > 1e8, ops.log(a) + math.log(2), ops.log1p(a + a * a / (1 + ops.sqrt(1 + a * a))))
    return _signed(y, _signbit(x))


def _acosh(x: Array) -> Array:
    return ops.where(x > 1e8, ops.log(x) + math.log(2), ops.log1p(x - 1 + ops.sqrt(x - 1) * ops.sqrt(x + 1)))


def _small_erf(x: Array) -> Any:
    total: Any = 0.0
    for n in reversed(range(13)):
        total = total * (x * x) + (-1) ** n / (math.factorial(n) * (2 * n + 1))
    return x * (2 / math.sqrt(math.pi) * total)


def _tail(x: Array) -> Array:
    """Return `erfc(abs(x))` beyond a half: trapezoids on its integral over the line, less the residue at the poles."""
    a = ops.minimum(abs(x), 30)
    total = sum((2 * math.exp(-((k * _STEP) ** 2)) / ((k * _STEP) ** 2 + a * a) for k in range(1, 14)), 1 / (a * a))
    poles = ops.where(a < math.pi / _STEP, 2 / (ops.exp(2 * math.pi / _STEP * a) - 1), 0)
    return _STEP / math.pi * a * ops.exp(-a * a) * total - poles


def _erfc(x: Array) -> Array:
    tail = _tail(x)
    return ops.where(abs(x) < 0.5, 1 - _small_erf(x), ops.where(x < 0, 2 - tail, tail))


def _expit(x: Array) -> Array:
    small = ops.exp(-abs(x))
    return ops.where(x < 0, small, 1) / (1 + small)


def _gated(x: Array, gate: Array) -> Array:
    return ops.where(x == -math.inf, 0, x * gate)


def _gelu_argument(x: Array) -> Array:
    return math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x)


def _gelu_tanh_slope(x: Array) -> Array:
    x = ops.clamp(x, -100, 100)
    gate, rest = ops.sigmoid(_gelu_argument(x)), ops.sigmoid(-_gelu_argument(x))
    return gate + gate * rest * math.sqrt(8 / math.pi) * x * (1 + 3 * 0.044715 * x * x)


def _is_rounded_up(rest: Array, x2: Array) -> Array:
    """Return whether a truncated quotient, which leaves this much, is above the floored one."""
    return (rest != 0) & ((rest < 0) != (x2 < 0))


def _remainder(x1: Array, x2: Array) -> Array:
    rest = ops.fmod(x1, x2)
    return ops.where(_is_rounded_up(rest, x2), rest + x2, rest)


def _floor_divide(x1: Array, x2: Array) -> Array:
    rest = ops.fmod(x1, x2)
    above = ops.cast(_is_rounded_up(rest, x2), x1.dtype)
    if x1.dtype.kind != "f":
        return ops.trunc_divide(x1, x2) - above
    return ops.where((x2 == 0) | ops.isinf(x1) | ops.isinf(x2), ops.floor(x1 / x2), ops.round((x1 - rest) / x2) - above)


def _integer_fmod(x1: Array, x2: Array) -> Array:
    return ops.where(x2 == 0, 0, x1 - ops.trunc_divide(x1, x2) * x2)


def _integer_pow(x1: Array, x2: Array) -> Array:
    """`Pow` goes through floating point."""
    y = ops.where((x2 & 1) == 1, x1, 1)
    for bit in range(1, 8 * x2.dtype.itemsize - (x2.dtype.kind == "i")):
        x1 = x1 * x1
        y = ops.where((x2 & (1 << bit)) != 0, y * x1, y)
    return y


def _binary_exponent(x: Array) -> Array:
    a = abs(x)
    guess = ops.round(ops.log(a) / math.log(2))
    return ops.where((a == 0) | ~ops.isfinite(a), 0, guess + (a >= 2.0**guess))


def _scale_by_power(x: Array, exponent: Array) -> Array:
    n = ops.clamp(ops.trunc(exponent), -3000, 3000)
    third = ops.trunc(n / 3)
    return x * 2.0**third * 2.0**third * 2.0 ** (n - 2 * third)


def _nextafter(x1: Array, x2: Array) -> Array:
    digits, least = (24, -149) if x1.dtype is float32 else (53, -1074)
    largest, shrinks = finfo(x1.dtype).max, (x2 < x1) == (x1 > 0)
    a = ops.cast(ops.minimum(abs(x1), largest), float64)
    exponent = ops.where(a == 0, least, _binary_exponent(a))
    step = 2.0 ** ops.maximum(exponent - digits - (shrinks & (a == 2.0 ** (exponent - 1))), least)
    y = ops.cast(ops.where(x2 > x1, x1 + step, x1 - step), x1.dtype)
    return ops.where((x1 == x2) | ops.isnan(x2), x2, ops.where(ops.isinf(x1), ops.clamp(x1, -largest, largest), y))


ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "not_equal:any": lambda x1, x2: ~(x1 == x2),
    "greater:any": lambda x1, x2: x2 < x1,
    "greater_equal:any": lambda x1, x2: x2 <= x1,
    "remainder:any": _remainder,
    "floor_divide:any": _floor_divide,
    **dict.fromkeys(("fmod:i", "fmod:u"), _integer_fmod),
    **dict.fromkeys(("pow:i", "pow:u"), _integer_pow),
    "trunc": lambda x: _signed(ops.floor(abs(x)), _signbit(x)),
    "nextafter": _nextafter,
    "signbit": _signbit,
    "copysign": lambda x1, x2: _signed(abs(x1), _signbit(x2)),
    "binary_exponent": _in_double(_binary_exponent),
    "scale_by_power": _in_double(_scale_by_power),
    "cbrt": _in_double(lambda x: _signed(abs(x) ** (1 / 3), _signbit(x))),
    "hypot": _hypot,
    "exp2": lambda x: 2.0**x,
    "expm1": _in_double(_expm1),
    "log1p": _in_double(_log1p),
    "log2": _in_double(lambda x: ops.log(x) / math.log(2)),
    "log10": _in_double(lambda x: ops.log(x) / math.log(10)),
    "logaddexp": lambda x1, x2: ops.maximum(x1, x2) + ops.log1p(ops.exp(-abs(ops.where(x1 == x2, 0, x1 - x2)))),
    "tan": lambda x: ops.sin(x) / ops.cos(x),
    "atan": _atan,
    "atan2": _atan2,
    "asin": lambda x: ops.atan(x / ops.sqrt((1 - x) * (1 + x))),
    "acos": lambda x: 2 * ops.atan(ops.sqrt(1 - x) / ops.sqrt(1 + x)),
    "sinh": _sinh,
    "cosh": lambda x: (root := ops.exp(abs(x) / 2)) / 2 * root + ops.exp(-abs(x)) / 2,
    "asinh": _asinh,
    "acosh": _acosh,
    "atanh": lambda x: _signed(ops.log1p(2 * abs(x) / (1 - abs(x))) / 2, _signbit(x)),
    "erf": lambda x: ops.where(abs(x) < 0.5, _small_erf(x), _signed(1 - _tail(x), x < 0)),
    "erfc": _in_double(_erfc),
    "ndtr": _in_double(lambda x: _erfc(-x / math.sqrt(2)) / 2),
    "expit": _expit,
    "log_expit": lambda x: -ops.logaddexp(-x, 0),
    "logit": _in_double(lambda x: ops.where(abs(x - 0.5) < 0.25, 2 * ops.atanh(2 * x - 1), ops.log(x / (1 - x)))),
    "xlogy": lambda x1, x2: ops.where((x1 == 0) & ~ops.isnan(x2), 0, x1 * ops.log(x2)),
    "entr": lambda x: ops.where(x < 0, -math.inf, -ops.xlogy(x, x)),
    "silu": lambda x: _gated(x, ops.sigmoid(x)),
    "gelu": lambda x: _gated(x, ops.ndtr(x)),
    "gelu_tanh": lambda x: _gated(x, ops.sigmoid(_gelu_argument(x))),
    "silu_slope": lambda x: ops.sigmoid(x) * (1 + ops.clamp(x, -1000, 1000) * ops.sigmoid(-x)),
    "gelu_slope": lambda x: ops.ndtr(x) + ops.clamp(x, -100, 100) * ops.exp(-x * x / 2) / math.sqrt(2 * math.pi),
    "gelu_tanh_slope": _gelu_tanh_slope,
}
