"""The elementwise operators, products, and random numbers."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING, Any

from arrayx import linalg, ops, random, special
from arrayx import numpy as np
from arrayx._dtypes import float32
from arrayx.nn import functional as F
from arrayx.onnx._operators import chosen, define, number, operator

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._dtypes import DType

_UNARY: dict[str, Callable[..., Any]] = {
    **{name: getattr(ops, name.lower()) for name in "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Exp".split()},  # noqa: SIM905
    **{name: getattr(ops, name.lower()) for name in "Expm1 Floor IsNaN Log Log1p Sign Sin Sinh Sqrt Tan Tanh".split()},  # noqa: SIM905
    "Neg": ops.negative,
    "Not": ops.logical_not,
    "BitwiseNot": ops.bitwise_invert,
    "Reciprocal": ops.reciprocal,
    "Round": np.round,
    "Erf": special.erf,
    "Relu": F.relu,
    "Sigmoid": F.sigmoid,
    "Softsign": F.softsign,
    "HardSwish": F.hardswish,
    "Mish": F.mish,
    "Softplus": lambda x: ops.logaddexp(x, 0),
    "Det": linalg.det,
}
_BINARY: dict[str, Callable[..., Any]] = {
    "Add": ops.add,
    "Sub": ops.subtract,
    "Mul": ops.multiply,
    "MatMul": lambda x, y: ops.linear(x, y.T, 0) if y.ndim == 2 and y.dtype.kind == "f" else ops.matmul(x, y),
    "Equal": ops.equal,
    "Less": ops.less,
    "LessOrEqual": ops.less_equal,
    "Greater": ops.greater,
    "GreaterOrEqual": ops.greater_equal,
    "And": ops.logical_and,
    "Or": ops.logical_or,
    "Xor": ops.logical_xor,
    "BitwiseAnd": ops.bitwise_and,
    "BitwiseOr": ops.bitwise_or,
    "BitwiseXor": ops.bitwise_xor,
    "Div": lambda x, y: ops.divide(x, y) if x.dtype.kind == "f" else ops.trunc_divide(x, y),
    "PRelu": lambda x, slope: ops.where(x < 0, x * slope, x),
}


def _define_plain(name: str, function: Callable[..., Any], is_unary: bool) -> None:
    """It takes no attributes, and so refuses those of the earliest opsets."""
    define(name, (lambda x: function(x)) if is_unary else (lambda x, y: function(x, y)))


for _name, _function in (_UNARY | _BINARY).items():
    _define_plain(_name, _function, _name in _UNARY)

define("Sum", lambda *terms: reduce(ops.add, terms))
define("Mean", lambda *terms: reduce(ops.add, terms) / len(terms))
define("Max", lambda *terms: reduce(ops.maximum, terms))
define("Min", lambda *terms: reduce(ops.minimum, terms))
define("Where", lambda condition, x, y: ops.where(condition, x, y))
define("Mod", lambda x, y, *, fmod=0: ops.fmod(x, y) if fmod else ops.remainder(x, y))
define("Cast", lambda x, *, to, saturate=1, round_mode="up": x if x.dtype is to else ops.cast(x, to))
define("BitCast", lambda x, *, to: ops.bitcast(x, to))
define("Einsum", lambda *operands, equation: np.einsum(equation, *operands))
define("LeakyRelu", lambda x, *, alpha=0.01: F.leaky_relu(x, alpha))
define("Elu", lambda x, *, alpha=1.0: F.elu(x, alpha))
define("Celu", lambda x, *, alpha=1.0: F.celu(x, alpha))
define("Selu", lambda x, *, alpha=1.6732631921768188, gamma=1.0507010221481323: F.elu(x, alpha) * gamma)
define("Gelu", lambda x, *, approximate="none": F.gelu(x, approximate))
define("HardSigmoid", lambda x, *, alpha=0.2, beta=0.5: np.clip(x * alpha + beta, 0, 1))
define("ThresholdedRelu", lambda x, *, alpha=1.0: ops.where(x > alpha, x, 0))


@operator("Pow")
def _pow(x: Any, y: Any) -> Any:
    return np.asarray(
        ops.pow(x, y if x.dtype.kind != "f" else np.asarray(y, x.dtype if y.dtype.kind != "f" else None)), x.dtype
    )


@operator("Clip")
def _clip(x: Any, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else ops.maximum(x, min)
    return x if max is None else ops.minimum(x, max)


@operator("IsInf")
def _is_infinite(x: Any, *, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    return ops.isinf(x) & ops.where(x < 0, bool(detect_negative), np.asarray(bool(detect_positive)))


@operator("BitShift")
def _shift(x: Any, y: Any, *, direction: str) -> Any:
    return chosen("direction", direction, {"LEFT": ops.bitwise_left_shift, "RIGHT": ops.bitwise_right_shift})(x, y)


@operator("Gemm")
def _gemm(a: Any, b: Any, c: Any = None, *, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0) -> Any:
    dtype, a, b = a.dtype, a.mT if transA and a.ndim > 1 else a, b.T if transB else b
    if alpha == beta == 1 and dtype.kind == "f" and c is not None and c.shape == b.shape[1:]:
        return F.linear(a, b.T, c)
    y = a @ b if alpha == 1 else a @ b * alpha
    return np.asarray(y if c is None or not beta else y + (c if beta == 1 else c * beta), dtype)


def _drawn(kind: str, shape: Any, dtype: DType | None, seed: float | None, *settings: float) -> Any:
    """A seed gives the same numbers in each call."""
    source: Any = random if seed is None else random.default_rng(abs(hash(seed)))
    return np.asarray(getattr(source, kind)(*settings, size=tuple(shape), dtype=float32), dtype)


@operator("RandomUniform", is_random=True)
def _uniform(*, shape: Any, dtype: Any = float32, low: float = 0, high: float = 1, seed: Any = None) -> Any:
    return _drawn("uniform", shape, dtype, seed, low, high)


@operator("RandomNormal", is_random=True)
def _normal(*, shape: Any, dtype: Any = float32, mean: float = 0, scale: float = 1, seed: Any = None) -> Any:
    return _drawn("normal", shape, dtype, seed, mean, scale)


@operator("RandomUniformLike", is_random=True)
def _uniform_like(x: Any, *, dtype: Any = None, low: float = 0, high: float = 1, seed: Any = None) -> Any:
    return _drawn("uniform", x.shape, dtype or x.dtype, seed, low, high)


@operator("RandomNormalLike", is_random=True)
def _normal_like(x: Any, *, dtype: Any = None, mean: float = 0, scale: float = 1, seed: Any = None) -> Any:
    return _drawn("normal", x.shape, dtype or x.dtype, seed, mean, scale)


@operator("Bernoulli", is_random=True)
def _bernoulli(p: Any, *, dtype: Any = None, seed: Any = None) -> Any:
    return ops.cast(_drawn("uniform", p.shape, None, seed) < p, dtype or p.dtype)


@operator("Dropout", reads="ratio is_training", is_random=True)
def _dropout(x: Any, ratio: Any = None, is_training: Any = False, *, seed: Any = None, outputs: int, opset: int) -> Any:
    if not number(is_training):
        return (x, np.ones(x.shape, bool if opset >= 10 else x.dtype)) if outputs > 1 else x
    ratio = 0.5 if ratio is None else number(ratio)
    kept = _drawn("uniform", x.shape, None, seed) >= ratio
    return ops.where(kept, x / (1 - ratio), 0), kept
