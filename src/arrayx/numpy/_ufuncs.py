"""NumPy's ufuncs."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._operands.arguments import (
    require_matrices,
)
from arrayx._operands.conversion import as_arrays
from arrayx._standard import linear_algebra
from arrayx.numpy import _elementwise
from arrayx.numpy._ufunc import ufunc

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array

__all__ = [
    "abs",
    "absolute",
    "acos",
    "acosh",
    "add",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_count",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "cbrt",
    "ceil",
    "conj",
    "conjugate",
    "copysign",
    "cos",
    "cosh",
    "deg2rad",
    "degrees",
    "divide",
    "divmod",
    "equal",
    "exp",
    "exp2",
    "expm1",
    "fabs",
    "float_power",
    "floor",
    "floor_divide",
    "fmax",
    "fmin",
    "fmod",
    "frexp",
    "gcd",
    "greater",
    "greater_equal",
    "heaviside",
    "hypot",
    "invert",
    "isfinite",
    "isinf",
    "isnan",
    "lcm",
    "ldexp",
    "left_shift",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logaddexp2",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "matmul",
    "matvec",
    "maximum",
    "minimum",
    "mod",
    "modf",
    "multiply",
    "negative",
    "nextafter",
    "not_equal",
    "positive",
    "pow",
    "power",
    "rad2deg",
    "radians",
    "reciprocal",
    "remainder",
    "right_shift",
    "rint",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "spacing",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "true_divide",
    "trunc",
    "vecdot",
    "vecmat",
]  # fmt: skip


def _of(name: str, function: Callable[..., Any], **facts: Any) -> ufunc:
    return ufunc(name, function, getattr(function, "__wrapped__", function).__code__.co_argcount, **facts)


def _matvec(x1: Any, x2: Any) -> Array:
    """Return the product of each matrix with each vector."""
    matrices, vectors = as_arrays(x1, x2)
    require_matrices(matrices)
    return ops.squeeze(matrices @ ops.expand_dims(vectors, -1), -1)


def _vecmat(x1: Any, x2: Any) -> Array:
    """Return the product of each conjugated vector with each matrix."""
    vectors, matrices = as_arrays(x1, x2)
    return _matvec(matrices.mT, ops.conj(vectors) if vectors.dtype.kind == "c" else vectors)


absolute = abs = _of("absolute", ops.abs)
add = _of("add", ops.add, identity=0)
arccos = acos = _of("arccos", ops.acos)
arccosh = acosh = _of("arccosh", ops.acosh)
arcsin = asin = _of("arcsin", ops.asin)
arcsinh = asinh = _of("arcsinh", ops.asinh)
arctan = atan = _of("arctan", ops.atan)
arctan2 = atan2 = _of("arctan2", ops.atan2)
arctanh = atanh = _of("arctanh", ops.atanh)
bitwise_and = _of("bitwise_and", ops.bitwise_and, identity=-1)
bitwise_count = _of("bitwise_count", _elementwise.bitwise_count)
bitwise_or = _of("bitwise_or", ops.bitwise_or, identity=0)
bitwise_xor = _of("bitwise_xor", ops.bitwise_xor, identity=0)
cbrt = _of("cbrt", ops.cbrt)
ceil = _of("ceil", ops.ceil)
conjugate = conj = _of("conjugate", ops.conj)
copysign = _of("copysign", ops.copysign)
cos = _of("cos", ops.cos)
cosh = _of("cosh", ops.cosh)
deg2rad = _of("deg2rad", _elementwise.radians)
degrees = _of("degrees", _elementwise.degrees)
divide = true_divide = _of("divide", ops.divide)
divmod = _of("divmod", _elementwise.divmod, nout=2)
equal = _of("equal", ops.equal)
exp = _of("exp", ops.exp)
exp2 = _of("exp2", ops.exp2)
expm1 = _of("expm1", ops.expm1)
fabs = _of("fabs", _elementwise.fabs)
float_power = _of("float_power", _elementwise.float_power)
floor = _of("floor", ops.floor)
floor_divide = _of("floor_divide", ops.floor_divide)
fmax = _of("fmax", ops.fmax)
fmin = _of("fmin", ops.fmin)
fmod = _of("fmod", ops.fmod)
frexp = _of("frexp", _elementwise.frexp, nout=2)
gcd = _of("gcd", ops.gcd, identity=0)
greater = _of("greater", ops.greater)
greater_equal = _of("greater_equal", ops.greater_equal)
heaviside = _of("heaviside", _elementwise.heaviside)
hypot = _of("hypot", ops.hypot, identity=0)
invert = bitwise_invert = bitwise_not = _of("invert", ops.bitwise_invert)
isfinite = _of("isfinite", ops.isfinite)
isinf = _of("isinf", ops.isinf)
isnan = _of("isnan", ops.isnan)
lcm = _of("lcm", _elementwise.lcm)
ldexp = _of("ldexp", _elementwise.ldexp)
left_shift = bitwise_left_shift = _of("left_shift", ops.bitwise_left_shift)
less = _of("less", ops.less)
less_equal = _of("less_equal", ops.less_equal)
log = _of("log", ops.log)
log10 = _of("log10", ops.log10)
log1p = _of("log1p", ops.log1p)
log2 = _of("log2", ops.log2)
logaddexp = _of("logaddexp", ops.logaddexp, identity=-math.inf)
logaddexp2 = _of("logaddexp2", _elementwise.logaddexp2, identity=-math.inf)
logical_and = _of("logical_and", ops.logical_and, identity=True)
logical_not = _of("logical_not", ops.logical_not)
logical_or = _of("logical_or", ops.logical_or, identity=False)
logical_xor = _of("logical_xor", ops.logical_xor, identity=False)
maximum = _of("maximum", ops.maximum)
minimum = _of("minimum", ops.minimum)
modf = _of("modf", _elementwise.modf, nout=2)
multiply = _of("multiply", ops.multiply, identity=1)
negative = _of("negative", ops.negative)
nextafter = _of("nextafter", ops.nextafter)
not_equal = _of("not_equal", ops.not_equal)
positive = _of("positive", ops.positive)
power = pow = _of("power", ops.pow)
rad2deg = _of("rad2deg", _elementwise.degrees)
radians = _of("radians", _elementwise.radians)
reciprocal = _of("reciprocal", ops.reciprocal)
remainder = mod = _of("remainder", ops.remainder)
right_shift = bitwise_right_shift = _of("right_shift", ops.bitwise_right_shift)
rint = _of("rint", _elementwise.rint)
sign = _of("sign", ops.sign)
signbit = _of("signbit", ops.signbit)
sin = _of("sin", ops.sin)
sinh = _of("sinh", ops.sinh)
spacing = _of("spacing", _elementwise.spacing)
sqrt = _of("sqrt", ops.sqrt)
square = _of("square", ops.square)
subtract = _of("subtract", ops.subtract)
tan = _of("tan", ops.tan)
tanh = _of("tanh", ops.tanh)
trunc = _of("trunc", ops.trunc)

matmul = _of("matmul", ops.matmul, signature="(n?,k),(k,m?)->(n?,m?)")
matvec = _of("matvec", _matvec, signature="(m,n),(n)->(m)")
vecdot = _of("vecdot", linear_algebra.vecdot, signature="(n),(n)->()")
vecmat = _of("vecmat", _vecmat, signature="(n),(n,m)->(m)")
