# Generated from the op table by `make generate`. Do not edit.
"""The op table as the methods of a backend."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from arrayx._ffi import (
    Handle,
)

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array, DTypeLike, ViewKey
    from arrayx.devices import Device


class Primitives(ABC):
    """One method for each row, taking every argument by position. Each defaults to `run`."""

    @abstractmethod
    def run(self, name: str, args: tuple[Any, ...]) -> Any:
        """Return the result of the row `name`."""

    def add(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("add", (x1, x2))
        return result

    def subtract(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("subtract", (x1, x2))
        return result

    def multiply(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("multiply", (x1, x2))
        return result

    def divide(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("divide", (x1, x2))
        return result

    def floor_divide(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("floor_divide", (x1, x2))
        return result

    def remainder(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("remainder", (x1, x2))
        return result

    def trunc_divide(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("trunc_divide", (x1, x2))
        return result

    def fmod(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("fmod", (x1, x2))
        return result

    def pow(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("pow", (x1, x2))
        return result

    def negative(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("negative", (x,))
        return result

    def positive(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("positive", (x,))
        return result

    def abs(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("abs", (x,))
        return result

    def sign(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("sign", (x,))
        return result

    def square(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("square", (x,))
        return result

    def reciprocal(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("reciprocal", (x,))
        return result

    def conj(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("conj", (x,))
        return result

    def sqrt(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("sqrt", (x,))
        return result

    def rsqrt(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("rsqrt", (x,))
        return result

    def cbrt(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("cbrt", (x,))
        return result

    def hypot(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("hypot", (x1, x2))
        return result

    def maximum(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("maximum", (x1, x2))
        return result

    def minimum(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("minimum", (x1, x2))
        return result

    def clamp(self, x: Handle | complex, low: Handle | complex, high: Handle | complex, /) -> Array:
        result: Array = self.run("clamp", (x, low, high))
        return result

    def where(self, condition: Handle | complex, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("where", (condition, x1, x2))
        return result

    def ceil(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("ceil", (x,))
        return result

    def floor(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("floor", (x,))
        return result

    def trunc(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("trunc", (x,))
        return result

    def round(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("round", (x,))
        return result

    def copysign(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("copysign", (x1, x2))
        return result

    def nextafter(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("nextafter", (x1, x2))
        return result

    def signbit(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("signbit", (x,))
        return result

    def isfinite(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("isfinite", (x,))
        return result

    def isinf(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("isinf", (x,))
        return result

    def isnan(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("isnan", (x,))
        return result

    def exp(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("exp", (x,))
        return result

    def expm1(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("expm1", (x,))
        return result

    def log(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("log", (x,))
        return result

    def log1p(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("log1p", (x,))
        return result

    def log2(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("log2", (x,))
        return result

    def log10(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("log10", (x,))
        return result

    def logaddexp(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("logaddexp", (x1, x2))
        return result

    def sin(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("sin", (x,))
        return result

    def cos(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("cos", (x,))
        return result

    def tan(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("tan", (x,))
        return result

    def asin(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("asin", (x,))
        return result

    def acos(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("acos", (x,))
        return result

    def atan(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("atan", (x,))
        return result

    def atan2(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("atan2", (x1, x2))
        return result

    def sinh(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("sinh", (x,))
        return result

    def cosh(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("cosh", (x,))
        return result

    def tanh(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("tanh", (x,))
        return result

    def asinh(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("asinh", (x,))
        return result

    def acosh(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("acosh", (x,))
        return result

    def atanh(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("atanh", (x,))
        return result

    def equal(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("equal", (x1, x2))
        return result

    def not_equal(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("not_equal", (x1, x2))
        return result

    def less(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("less", (x1, x2))
        return result

    def less_equal(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("less_equal", (x1, x2))
        return result

    def greater(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("greater", (x1, x2))
        return result

    def greater_equal(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("greater_equal", (x1, x2))
        return result

    def logical_and(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("logical_and", (x1, x2))
        return result

    def logical_or(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("logical_or", (x1, x2))
        return result

    def logical_xor(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("logical_xor", (x1, x2))
        return result

    def logical_not(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("logical_not", (x,))
        return result

    def bitwise_and(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("bitwise_and", (x1, x2))
        return result

    def bitwise_or(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("bitwise_or", (x1, x2))
        return result

    def bitwise_xor(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("bitwise_xor", (x1, x2))
        return result

    def bitwise_invert(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("bitwise_invert", (x,))
        return result

    def bitwise_left_shift(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("bitwise_left_shift", (x1, x2))
        return result

    def bitwise_right_shift(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("bitwise_right_shift", (x1, x2))
        return result

    def scale_fraction(self, high: Handle | complex, low: Handle | complex, count: Handle | complex, /) -> Array:
        result: Array = self.run("scale_fraction", (high, low, count))
        return result

    def chain_multiply(self, d: Handle | complex, p: Handle | complex, /) -> Array:
        result: Array = self.run("chain_multiply", (d, p))
        return result

    def chain_multiply_scaled(self, d: Handle | complex, p: Handle | complex, scale: Handle | complex, /) -> Array:
        result: Array = self.run("chain_multiply_scaled", (d, p, scale))
        return result

    def chain_carry(self, d: Handle | complex, p: Handle | complex, /) -> Array:
        result: Array = self.run("chain_carry", (d, p))
        return result

    def chain_mask(self, d: Handle | complex, p: Handle | complex, /) -> Array:
        result: Array = self.run("chain_mask", (d, p))
        return result

    def chain_used(self, d: Handle | complex, p: Handle | complex, /) -> Array:
        result: Array = self.run("chain_used", (d, p))
        return result

    def chain_steep(self, d: Handle | complex, p: Handle | complex, /) -> Array:
        result: Array = self.run("chain_steep", (d, p))
        return result

    def chain_forward(self, d: Handle | complex, p: Handle | complex, /) -> Array:
        result: Array = self.run("chain_forward", (d, p))
        return result

    def chain_power(self, d: Handle | complex, p: Handle | complex, scale: Handle | complex, /) -> Array:
        result: Array = self.run("chain_power", (d, p, scale))
        return result

    def marked(self, d: Handle | complex, unused: Handle | complex, /) -> Array:
        result: Array = self.run("marked", (d, unused))
        return result

    def is_unused(self, d: Handle | complex, /) -> Array:
        result: Array = self.run("is_unused", (d,))
        return result

    def step(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("step", (x1, x2))
        return result

    def expit(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("expit", (x,))
        return result

    def log_expit(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("log_expit", (x,))
        return result

    def logit(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("logit", (x,))
        return result

    def xlogy(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("xlogy", (x1, x2))
        return result

    def entr(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("entr", (x,))
        return result

    def rel_entr(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("rel_entr", (x1, x2))
        return result

    def erf(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("erf", (x,))
        return result

    def erfc(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("erfc", (x,))
        return result

    def erfinv(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("erfinv", (x,))
        return result

    def ndtr(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("ndtr", (x,))
        return result

    def log_ndtr(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("log_ndtr", (x,))
        return result

    def inverse_mills(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("inverse_mills", (x,))
        return result

    def ndtri(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("ndtri", (x,))
        return result

    def gamma(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("gamma", (x,))
        return result

    def gammaln(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("gammaln", (x,))
        return result

    def psi(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("psi", (x,))
        return result

    def polygamma(self, order: Handle | complex, x: Handle | complex, /) -> Array:
        result: Array = self.run("polygamma", (order, x))
        return result

    def riemann_zeta(self, order: Handle | complex, x: Handle | complex, /) -> Array:
        result: Array = self.run("riemann_zeta", (order, x))
        return result

    def hurwitz_zeta(self, order: Handle | complex, x: Handle | complex, q: Handle | complex, /) -> Array:
        result: Array = self.run("hurwitz_zeta", (order, x, q))
        return result

    def bessel_i(self, order: Handle | complex, x: Handle | complex, /) -> Array:
        result: Array = self.run("bessel_i", (order, x))
        return result

    def bessel_ie(self, order: Handle | complex, x: Handle | complex, /) -> Array:
        result: Array = self.run("bessel_ie", (order, x))
        return result

    def gammainc(self, a: Handle | complex, x: Handle | complex, /) -> Array:
        result: Array = self.run("gammainc", (a, x))
        return result

    def gammaincc(self, a: Handle | complex, x: Handle | complex, /) -> Array:
        result: Array = self.run("gammaincc", (a, x))
        return result

    def gamma_density(self, a: Handle | complex, x: Handle | complex, /) -> Array:
        result: Array = self.run("gamma_density", (a, x))
        return result

    def betainc(self, a: Handle | complex, b: Handle | complex, x: Handle | complex, /) -> Array:
        result: Array = self.run("betainc", (a, b, x))
        return result

    def beta_density(self, a: Handle | complex, b: Handle | complex, x: Handle | complex, /) -> Array:
        result: Array = self.run("beta_density", (a, b, x))
        return result

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike | None, device: Device, /) -> Array:
        result: Array = self.run("empty", (shape, dtype, device))
        return result

    def zeros(self, shape: int | Sequence[int], dtype: DTypeLike | None, device: Device, /) -> Array:
        result: Array = self.run("zeros", (shape, dtype, device))
        return result

    def ones(self, shape: int | Sequence[int], dtype: DTypeLike | None, device: Device, /) -> Array:
        result: Array = self.run("ones", (shape, dtype, device))
        return result

    def full(
        self, shape: int | Sequence[int], fill_value: complex, dtype: DTypeLike | None, device: Device, /
    ) -> Array:
        result: Array = self.run("full", (shape, fill_value, dtype, device))
        return result

    def eye(self, n_rows: int, n_cols: int | None, k: int, dtype: DTypeLike | None, device: Device, /) -> Array:
        result: Array = self.run("eye", (n_rows, n_cols, k, dtype, device))
        return result

    def arange(
        self, start: complex, stop: complex | None, step: complex, dtype: DTypeLike | None, device: Device, /
    ) -> Array:
        result: Array = self.run("arange", (start, stop, step, dtype, device))
        return result

    def linspace(
        self, start: complex, stop: complex, num: int, endpoint: bool, dtype: DTypeLike | None, device: Device, /
    ) -> Array:
        result: Array = self.run("linspace", (start, stop, num, endpoint, dtype, device))
        return result

    def philox(
        self, shape: int | Sequence[int], key: int, draw: int, dtype: DTypeLike | None, device: Device, /
    ) -> Array:
        result: Array = self.run("philox", (shape, key, draw, dtype, device))
        return result

    def philox_position(self, key: int, draw: int, dtype: DTypeLike | None, device: Device, /) -> Array:
        result: Array = self.run("philox_position", (key, draw, dtype, device))
        return result

    def philox_at(self, positions: Handle, shape: int | Sequence[int], dtype: DTypeLike, /) -> Array:
        result: Array = self.run("philox_at", (positions, shape, dtype))
        return result

    def subview(self, x: Handle, key: ViewKey, /) -> Array:
        result: Array = self.run("subview", (x, key))
        return result

    def reshape(self, x: Handle, shape: int | Sequence[int], copy: bool | None, /) -> Array:
        result: Array = self.run("reshape", (x, shape, copy))
        return result

    def permute_dims(self, x: Handle, axes: int | Sequence[int], /) -> Array:
        result: Array = self.run("permute_dims", (x, axes))
        return result

    def matrix_transpose(self, x: Handle, /) -> Array:
        result: Array = self.run("matrix_transpose", (x,))
        return result

    def broadcast_to(self, x: Handle, shape: int | Sequence[int], /) -> Array:
        result: Array = self.run("broadcast_to", (x, shape))
        return result

    def expand_dims(self, x: Handle, axis: int | Sequence[int], /) -> Array:
        result: Array = self.run("expand_dims", (x, axis))
        return result

    def squeeze(self, x: Handle, axis: int | Sequence[int] | None, /) -> Array:
        result: Array = self.run("squeeze", (x, axis))
        return result

    def flip(self, x: Handle, axis: int | Sequence[int] | None, /) -> Array:
        result: Array = self.run("flip", (x, axis))
        return result

    def diagonal(self, x: Handle, offset: int, /) -> Array:
        result: Array = self.run("diagonal", (x, offset))
        return result

    def real(self, x: Handle, /) -> Array:
        result: Array = self.run("real", (x,))
        return result

    def imag(self, x: Handle, /) -> Array:
        result: Array = self.run("imag", (x,))
        return result

    def view_as_real(self, x: Handle, /) -> Array:
        result: Array = self.run("view_as_real", (x,))
        return result

    def strided(self, x: Handle, shape: int | Sequence[int], strides: int | Sequence[int], offset: int, /) -> Array:
        result: Array = self.run("strided", (x, shape, strides, offset))
        return result

    def bitcast(self, x: Handle, dtype: DTypeLike, /) -> Array:
        result: Array = self.run("bitcast", (x, dtype))
        return result

    def cast(self, x: Handle, dtype: DTypeLike, row_major: bool, /) -> Array:
        result: Array = self.run("cast", (x, dtype, row_major))
        return result

    def transfer(self, x: Handle, device: Device, /) -> Array:
        result: Array = self.run("transfer", (x, device))
        return result

    def concat(self, arrays: tuple[Array, ...], axis: int | None, /) -> Array:
        result: Array = self.run("concat", (arrays, axis))
        return result

    def stack(self, arrays: tuple[Array, ...], axis: int, /) -> Array:
        result: Array = self.run("stack", (arrays, axis))
        return result

    def assign(self, x: Handle, value: Handle | complex, /) -> None:
        self.run("assign", (x, value))

    def update(self, x: Handle, op: str, value: Handle | complex, /) -> None:
        self.run("update", (x, op, value))

    def gather(self, x: Handle, indices: tuple[Array, ...], axis: int, /) -> Array:
        result: Array = self.run("gather", (x, indices, axis))
        return result

    def place(self, x: Handle, indices: tuple[Array, ...], axis: int, value: Handle | complex, /) -> None:
        self.run("place", (x, indices, axis, value))

    def accumulate(self, x: Handle, indices: tuple[Array, ...], axis: int, value: Handle | complex, /) -> None:
        self.run("accumulate", (x, indices, axis, value))

    def compress(self, x: Handle, mask: Handle, /) -> Array:
        result: Array = self.run("compress", (x, mask))
        return result

    def masked_fill(self, x: Handle, mask: Handle, value: Handle | complex, /) -> None:
        self.run("masked_fill", (x, mask, value))

    def coordinates(self, x: Handle, /) -> Array:
        result: Array = self.run("coordinates", (x,))
        return result

    def repeat_indices(self, counts: Handle, /) -> Array:
        result: Array = self.run("repeat_indices", (counts,))
        return result

    def sort(self, x: Handle, axis: int, descending: bool, stable: bool, /) -> Array:
        result: Array = self.run("sort", (x, axis, descending, stable))
        return result

    def argsort(self, x: Handle, axis: int, descending: bool, stable: bool, /) -> Array:
        result: Array = self.run("argsort", (x, axis, descending, stable))
        return result

    def ranked(self, x: Handle, ranks: Handle, /) -> Array:
        result: Array = self.run("ranked", (x, ranks))
        return result

    def bisect(self, ordered: Handle, values: Handle, right: bool, /) -> Array:
        result: Array = self.run("bisect", (ordered, values, right))
        return result

    def item(self, x: Handle, /) -> Any:
        result: Any = self.run("item", (x,))
        return result

    def is_contiguous(self, x: Handle, /) -> bool:
        result: bool = self.run("is_contiguous", (x,))
        return result

    def sum(self, x: Handle, axis: int | Sequence[int] | None, dtype: DTypeLike | None, keepdims: bool, /) -> Array:
        result: Array = self.run("sum", (x, axis, dtype, keepdims))
        return result

    def prod(self, x: Handle, axis: int | Sequence[int] | None, dtype: DTypeLike | None, keepdims: bool, /) -> Array:
        result: Array = self.run("prod", (x, axis, dtype, keepdims))
        return result

    def mean(self, x: Handle, axis: int | Sequence[int] | None, keepdims: bool, /) -> Array:
        result: Array = self.run("mean", (x, axis, keepdims))
        return result

    def max(self, x: Handle, axis: int | Sequence[int] | None, keepdims: bool, /) -> Array:
        result: Array = self.run("max", (x, axis, keepdims))
        return result

    def min(self, x: Handle, axis: int | Sequence[int] | None, keepdims: bool, /) -> Array:
        result: Array = self.run("min", (x, axis, keepdims))
        return result

    def all(self, x: Handle, axis: int | Sequence[int] | None, keepdims: bool, /) -> Array:
        result: Array = self.run("all", (x, axis, keepdims))
        return result

    def any(self, x: Handle, axis: int | Sequence[int] | None, keepdims: bool, /) -> Array:
        result: Array = self.run("any", (x, axis, keepdims))
        return result

    def count_nonzero(self, x: Handle, axis: int | Sequence[int] | None, keepdims: bool, /) -> Array:
        result: Array = self.run("count_nonzero", (x, axis, keepdims))
        return result

    def argmax(self, x: Handle, axis: int | None, keepdims: bool, /) -> Array:
        result: Array = self.run("argmax", (x, axis, keepdims))
        return result

    def argmin(self, x: Handle, axis: int | None, keepdims: bool, /) -> Array:
        result: Array = self.run("argmin", (x, axis, keepdims))
        return result

    def logsumexp(self, x: Handle, axis: int | Sequence[int] | None, keepdims: bool, /) -> Array:
        result: Array = self.run("logsumexp", (x, axis, keepdims))
        return result

    def var(self, x: Handle, axis: int | Sequence[int] | None, correction: float, keepdims: bool, /) -> Array:
        result: Array = self.run("var", (x, axis, correction, keepdims))
        return result

    def std(self, x: Handle, axis: int | Sequence[int] | None, correction: float, keepdims: bool, /) -> Array:
        result: Array = self.run("std", (x, axis, correction, keepdims))
        return result

    def euclidean_norm(self, x: Handle, axis: int | Sequence[int] | None, keepdims: bool, /) -> Array:
        result: Array = self.run("euclidean_norm", (x, axis, keepdims))
        return result

    def cumulative_sum(self, x: Handle, axis: int | None, dtype: DTypeLike | None, include_initial: bool, /) -> Array:
        result: Array = self.run("cumulative_sum", (x, axis, dtype, include_initial))
        return result

    def cumulative_prod(self, x: Handle, axis: int | None, dtype: DTypeLike | None, include_initial: bool, /) -> Array:
        result: Array = self.run("cumulative_prod", (x, axis, dtype, include_initial))
        return result

    def cumulative_max(self, x: Handle, axis: int | None, /) -> Array:
        result: Array = self.run("cumulative_max", (x, axis))
        return result

    def cumulative_min(self, x: Handle, axis: int | None, /) -> Array:
        result: Array = self.run("cumulative_min", (x, axis))
        return result

    def matmul(self, x1: Handle, x2: Handle, /) -> Array:
        result: Array = self.run("matmul", (x1, x2))
        return result

    def cholesky(self, x: Handle, upper: bool, /) -> Array:
        result: Array = self.run("cholesky", (x, upper))
        return result

    def solve(self, x1: Handle, x2: Handle, /) -> Array:
        result: Array = self.run("solve", (x1, x2))
        return result

    def triangular_solve(self, x1: Handle, x2: Handle, lower: bool, unit: bool, /) -> Array:
        result: Array = self.run("triangular_solve", (x1, x2, lower, unit))
        return result

    def pivoted_lu(self, x: Handle, /) -> tuple[Array, ...]:
        result: tuple[Array, ...] = self.run("pivoted_lu", (x,))
        return result

    def row_order(self, pivots: Handle, rows: int, /) -> Array:
        result: Array = self.run("row_order", (pivots, rows))
        return result

    def inv(self, x: Handle, /) -> Array:
        result: Array = self.run("inv", (x,))
        return result

    def det(self, x: Handle, /) -> Array:
        result: Array = self.run("det", (x,))
        return result

    def slogdet(self, x: Handle, /) -> tuple[Array, ...]:
        result: tuple[Array, ...] = self.run("slogdet", (x,))
        return result

    def qr(self, x: Handle, mode: str, /) -> tuple[Array, ...]:
        result: tuple[Array, ...] = self.run("qr", (x, mode))
        return result

    def svd(self, x: Handle, full_matrices: bool, /) -> tuple[Array, ...]:
        result: tuple[Array, ...] = self.run("svd", (x, full_matrices))
        return result

    def svdvals(self, x: Handle, /) -> Array:
        result: Array = self.run("svdvals", (x,))
        return result

    def eigh(self, x: Handle, /) -> tuple[Array, ...]:
        result: tuple[Array, ...] = self.run("eigh", (x,))
        return result

    def eigvalsh(self, x: Handle, /) -> Array:
        result: Array = self.run("eigvalsh", (x,))
        return result

    def eig(self, x: Handle, /) -> tuple[Array, ...]:
        result: tuple[Array, ...] = self.run("eig", (x,))
        return result

    def eigvals(self, x: Handle, /) -> Array:
        result: Array = self.run("eigvals", (x,))
        return result

    def fft_c2c(self, x: Handle, n: int, axis: int, inverse: bool, scale: float, /) -> Array:
        result: Array = self.run("fft_c2c", (x, n, axis, inverse, scale))
        return result

    def fft_r2c(self, x: Handle, n: int, axis: int, inverse: bool, scale: float, /) -> Array:
        result: Array = self.run("fft_r2c", (x, n, axis, inverse, scale))
        return result

    def fft_c2r(self, x: Handle, n: int, axis: int, inverse: bool, scale: float, /) -> Array:
        result: Array = self.run("fft_c2r", (x, n, axis, inverse, scale))
        return result

    def relu(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("relu", (x,))
        return result

    def where_positive(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("where_positive", (x1, x2))
        return result

    def leaky_relu(self, x: Handle | complex, slope: Handle | complex, /) -> Array:
        result: Array = self.run("leaky_relu", (x, slope))
        return result

    def leaky_relu_backward(self, g: Handle | complex, x: Handle | complex, slope: Handle | complex, /) -> Array:
        result: Array = self.run("leaky_relu_backward", (g, x, slope))
        return result

    def sigmoid(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("sigmoid", (x,))
        return result

    def silu(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("silu", (x,))
        return result

    def silu_backward(self, g: Handle | complex, x: Handle | complex, /) -> Array:
        result: Array = self.run("silu_backward", (g, x))
        return result

    def gelu(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("gelu", (x,))
        return result

    def gelu_backward(self, g: Handle | complex, x: Handle | complex, /) -> Array:
        result: Array = self.run("gelu_backward", (g, x))
        return result

    def gelu_tanh(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("gelu_tanh", (x,))
        return result

    def gelu_tanh_backward(self, g: Handle | complex, x: Handle | complex, /) -> Array:
        result: Array = self.run("gelu_tanh_backward", (g, x))
        return result

    def multiply_add(self, x1: Handle | complex, x2: Handle | complex, x3: Handle | complex, /) -> Array:
        result: Array = self.run("multiply_add", (x1, x2, x3))
        return result

    def linear(self, x: Handle, weight: Handle, bias: Handle | complex, /) -> Array:
        result: Array = self.run("linear", (x, weight, bias))
        return result

    def embedding(self, weight: Handle, indices: Handle, /) -> Array:
        result: Array = self.run("embedding", (weight, indices))
        return result

    def softmax(self, x: Handle, axis: int, log: bool, /) -> Array:
        result: Array = self.run("softmax", (x, axis, log))
        return result

    def softmax_backward(self, g: Handle, y: Handle, axis: int, log: bool, /) -> Array:
        result: Array = self.run("softmax_backward", (g, y, axis, log))
        return result

    def cross_entropy(self, x: Handle, targets: Handle, ignored: int, /) -> Array:
        result: Array = self.run("cross_entropy", (x, targets, ignored))
        return result

    def cross_entropy_backward(self, g: Handle, x: Handle, targets: Handle, ignored: int, /) -> Array:
        result: Array = self.run("cross_entropy_backward", (g, x, targets, ignored))
        return result

    def layer_norm(
        self, x: Handle, weight: Handle | complex, bias: Handle | complex, eps: float, centred: bool, /
    ) -> Array:
        result: Array = self.run("layer_norm", (x, weight, bias, eps, centred))
        return result

    def layer_norm_backward(
        self, g: Handle, x: Handle, weight: Handle | complex, eps: float, centred: bool, /
    ) -> tuple[Array, ...]:
        result: tuple[Array, ...] = self.run("layer_norm_backward", (g, x, weight, eps, centred))
        return result

    def channel_norm(
        self, x: Handle, weight: Handle | complex, bias: Handle | complex, groups: int, eps: float, /
    ) -> tuple[Array, ...]:
        result: tuple[Array, ...] = self.run("channel_norm", (x, weight, bias, groups, eps))
        return result

    def channel_norm_backward(
        self, g: Handle, x: Handle, weight: Handle | complex, groups: int, eps: float, /
    ) -> tuple[Array, ...]:
        result: tuple[Array, ...] = self.run("channel_norm_backward", (g, x, weight, groups, eps))
        return result

    def attention(
        self, query: Handle, key: Handle, value: Handle, mask: Handle | complex, scale: float, causal: bool, /
    ) -> Array:
        result: Array = self.run("attention", (query, key, value, mask, scale, causal))
        return result

    def attention_backward(
        self,
        g: Handle,
        query: Handle,
        key: Handle,
        value: Handle,
        mask: Handle | complex,
        scale: float,
        causal: bool,
        /,
    ) -> tuple[Array, ...]:
        result: tuple[Array, ...] = self.run("attention_backward", (g, query, key, value, mask, scale, causal))
        return result

    def rnn(self, inputs: Handle, hidden: Handle, weight: Handle, rectified: bool, /) -> Array:
        result: Array = self.run("rnn", (inputs, hidden, weight, rectified))
        return result

    def rnn_backward(self, g: Handle, states: Handle, weight: Handle, rectified: bool, /) -> tuple[Array, ...]:
        result: tuple[Array, ...] = self.run("rnn_backward", (g, states, weight, rectified))
        return result

    def lstm(self, inputs: Handle, hidden: Handle, cell: Handle, weight: Handle, /) -> tuple[Array, ...]:
        result: tuple[Array, ...] = self.run("lstm", (inputs, hidden, cell, weight))
        return result

    def lstm_backward(
        self, g_hidden: Handle, g_cells: Handle, gates: Handle, cells: Handle, cell: Handle, weight: Handle, /
    ) -> tuple[Array, ...]:
        result: tuple[Array, ...] = self.run("lstm_backward", (g_hidden, g_cells, gates, cells, cell, weight))
        return result

    def gru(self, inputs: Handle, hidden: Handle, weight: Handle, bias: Handle | complex, /) -> tuple[Array, ...]:
        result: tuple[Array, ...] = self.run("gru", (inputs, hidden, weight, bias))
        return result

    def gru_backward(self, g: Handle, gates: Handle, before: Handle, weight: Handle, /) -> tuple[Array, ...]:
        result: tuple[Array, ...] = self.run("gru_backward", (g, gates, before, weight))
        return result

    def convolve(
        self,
        x: Handle,
        weight: Handle,
        bias: Handle | complex,
        size: int | Sequence[int],
        stride: int | Sequence[int],
        padding: int | Sequence[int],
        dilation: int | Sequence[int],
        groups: int,
        /,
    ) -> Array:
        result: Array = self.run("convolve", (x, weight, bias, size, stride, padding, dilation, groups))
        return result

    def convolve_transposed(
        self,
        x: Handle,
        weight: Handle,
        bias: Handle | complex,
        size: int | Sequence[int],
        stride: int | Sequence[int],
        padding: int | Sequence[int],
        dilation: int | Sequence[int],
        groups: int,
        /,
    ) -> Array:
        result: Array = self.run("convolve_transposed", (x, weight, bias, size, stride, padding, dilation, groups))
        return result

    def convolve_weights(
        self,
        x: Handle,
        g: Handle,
        window: int | Sequence[int],
        stride: int | Sequence[int],
        padding: int | Sequence[int],
        dilation: int | Sequence[int],
        groups: int,
        /,
    ) -> Array:
        result: Array = self.run("convolve_weights", (x, g, window, stride, padding, dilation, groups))
        return result

    def max_pool(
        self,
        x: Handle,
        size: int | Sequence[int],
        window: int | Sequence[int] | None,
        stride: int | Sequence[int] | None,
        padding: int | Sequence[int] | None,
        dilation: int | Sequence[int] | None,
        /,
    ) -> tuple[Array, ...]:
        result: tuple[Array, ...] = self.run("max_pool", (x, size, window, stride, padding, dilation))
        return result

    def unpool(self, x: Handle, places: Handle, size: int | Sequence[int], /) -> Array:
        result: Array = self.run("unpool", (x, places, size))
        return result

    def sum_pool(
        self,
        x: Handle,
        size: int | Sequence[int],
        window: int | Sequence[int] | None,
        stride: int | Sequence[int] | None,
        padding: int | Sequence[int] | None,
        /,
    ) -> Array:
        result: Array = self.run("sum_pool", (x, size, window, stride, padding))
        return result

    def sum_unpool(
        self,
        x: Handle,
        size: int | Sequence[int],
        window: int | Sequence[int] | None,
        stride: int | Sequence[int] | None,
        padding: int | Sequence[int] | None,
        /,
    ) -> Array:
        result: Array = self.run("sum_unpool", (x, size, window, stride, padding))
        return result

    def adam_step(
        self,
        param: Handle,
        exp_avg: Handle,
        exp_avg_sq: Handle,
        peak: Handle | complex,
        grad: Handle,
        beta1: float,
        beta2: float,
        step_size: float,
        root_correction: float,
        eps: float,
        l2: float,
        shrink: float,
        maximize: bool,
        /,
    ) -> None:
        self.run(
            "adam_step",
            (
                param,
                exp_avg,
                exp_avg_sq,
                peak,
                grad,
                beta1,
                beta2,
                step_size,
                root_correction,
                eps,
                l2,
                shrink,
                maximize,
            ),
        )

    def dequantize(self, weight: Handle, format: str, /) -> Array:
        result: Array = self.run("dequantize", (weight, format))
        return result

    def quantized_linear(self, x: Handle, weight: Handle, bias: Handle | complex, format: str, /) -> Array:
        result: Array = self.run("quantized_linear", (x, weight, bias, format))
        return result

    def integer_linear(
        self, x: Handle, weight: Handle, x_zero: Handle | complex, weight_zero: Handle | complex, /
    ) -> Array:
        result: Array = self.run("integer_linear", (x, weight, x_zero, weight_zero))
        return result

    def window_maxima(
        self,
        x: Handle,
        size: int | Sequence[int],
        window: int | Sequence[int] | None,
        stride: int | Sequence[int] | None,
        padding: int | Sequence[int] | None,
        dilation: int | Sequence[int] | None,
        /,
    ) -> Array:
        result: Array = self.run("window_maxima", (x, size, window, stride, padding, dilation))
        return result

    def finished_linear(
        self,
        x: Handle,
        weight: Handle,
        bias: Handle | complex,
        format: str,
        finish: str,
        operands: tuple[Array, ...],
        /,
    ) -> Array:
        result: Array = self.run("finished_linear", (x, weight, bias, format, finish, operands))
        return result

    def finished_integer_linear(
        self,
        x: Handle,
        weight: Handle,
        x_zero: Handle | complex,
        weight_zero: Handle | complex,
        finish: str,
        operands: tuple[Array, ...],
        /,
    ) -> Array:
        result: Array = self.run("finished_integer_linear", (x, weight, x_zero, weight_zero, finish, operands))
        return result

    def finished_convolve(
        self,
        x: Handle,
        weight: Handle,
        bias: Handle | complex,
        size: int | Sequence[int],
        stride: int | Sequence[int],
        padding: int | Sequence[int],
        dilation: int | Sequence[int],
        groups: int,
        finish: str,
        operands: tuple[Array, ...],
        /,
    ) -> Array:
        result: Array = self.run(
            "finished_convolve", (x, weight, bias, size, stride, padding, dilation, groups, finish, operands)
        )
        return result

    def fmax(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("fmax", (x1, x2))
        return result

    def fmin(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("fmin", (x1, x2))
        return result

    def exp2(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("exp2", (x,))
        return result

    def scale_by_power(self, x: Handle | complex, exponent: Handle | complex, /) -> Array:
        result: Array = self.run("scale_by_power", (x, exponent))
        return result

    def binary_exponent(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("binary_exponent", (x,))
        return result

    def gcd(self, x1: Handle | complex, x2: Handle | complex, /) -> Array:
        result: Array = self.run("gcd", (x1, x2))
        return result

    def count_bits(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("count_bits", (x,))
        return result

    def swap_bytes(self, x: Handle | complex, /) -> Array:
        result: Array = self.run("swap_bytes", (x,))
        return result

    def gamma_variate(self, shape: Handle | complex, normal: Handle | complex, seed: Handle | complex, /) -> Array:
        result: Array = self.run("gamma_variate", (shape, normal, seed))
        return result

    def poisson_variate(self, mean: Handle | complex, seed: Handle | complex, /) -> Array:
        result: Array = self.run("poisson_variate", (mean, seed))
        return result

    def binomial_variate(self, n: Handle | complex, p: Handle | complex, seed: Handle | complex, /) -> Array:
        result: Array = self.run("binomial_variate", (n, p, seed))
        return result

    def zipf_variate(self, a: Handle | complex, seed: Handle | complex, /) -> Array:
        result: Array = self.run("zipf_variate", (a, seed))
        return result

    def vonmises_variate(self, kappa: Handle | complex, seed: Handle | complex, /) -> Array:
        result: Array = self.run("vonmises_variate", (kappa, seed))
        return result

    def hypergeometric_variate(self, urn: Handle | complex, n: Handle | complex, bits: Handle | complex, /) -> Array:
        result: Array = self.run("hypergeometric_variate", (urn, n, bits))
        return result

    def argpartition(self, x: Handle, first: int, last: int, /) -> Array:
        result: Array = self.run("argpartition", (x, first, last))
        return result

    def partition(self, x: Handle, first: int, last: int, /) -> Array:
        result: Array = self.run("partition", (x, first, last))
        return result

    def pack_bits(self, x: Handle, is_big: bool, /) -> Array:
        result: Array = self.run("pack_bits", (x, is_big))
        return result

    def unpack_bits(self, x: Handle, is_big: bool, /) -> Array:
        result: Array = self.run("unpack_bits", (x, is_big))
        return result

    def conjugate_dot(self, x1: Handle, x2: Handle, /) -> Array:
        result: Array = self.run("conjugate_dot", (x1, x2))
        return result

    def interpolate(self, x: Handle, knots: Handle, values: Handle, /) -> Array:
        result: Array = self.run("interpolate", (x, knots, values))
        return result

    def correlate(self, x: Handle, weights: Handle, /) -> Array:
        result: Array = self.run("correlate", (x, weights))
        return result
