"""Polynomials as vectors of coefficients, from the highest power down."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import holds_anywhere
from arrayx._operands.arguments import (
    as_int,
)
from arrayx._operands.conversion import (
    as_arrays,
    as_operand,
    is_weak,
)
from arrayx._standard.data_types import finfo
from arrayx.devices import META
from arrayx.numpy import linalg
from arrayx.numpy._arguments import at_least, inexact, places, promoted, vector, warn
from arrayx.numpy._creation import diag, vander
from arrayx.numpy._shapes import trim_zeros
from arrayx.numpy._signals import convolve
from arrayx.numpy.exceptions import RankWarning

if TYPE_CHECKING:
    from collections.abc import Iterator

    from arrayx._base.typing import Array

__all__ = [
    "poly", "poly1d", "polyadd", "polyder", "polydiv", "polyfit", "polyint", "polymul", "polysub", "polyval", "roots",
]  # fmt: skip


def _coefficients(*polynomials: Any) -> list[Array]:
    given = [p.coeffs if isinstance(p, poly1d) else p for p in polynomials]
    return [at_least(x, 1) for x in as_arrays(*given)]


def _like(coefficients: Array, *given: Any) -> Any:
    return poly1d(coefficients) if any(isinstance(p, poly1d) for p in given) else coefficients


def _padded(x: Array, before: int, after: int = 0) -> Array:
    if before <= 0 and not after:
        return x
    zeros = ops.zeros(max(before, after, 0), dtype=x.dtype, device=x.device)
    return ops.concat((zeros[: max(before, 0)], x, zeros[:after]))


def poly(seq_of_zeros: Any) -> Any:
    """Return the monic polynomial with the given roots, or the characteristic polynomial of a square matrix."""
    zeros = at_least(inexact(seq_of_zeros), 1)
    if zeros.ndim == 2 and zeros.size and len(zeros) == zeros.shape[1]:
        zeros = linalg.eigvals(zeros)
    if not vector(zeros, "the roots").size:
        return 1.0
    product = ops.ones(1, dtype=zeros.dtype, device=zeros.device)
    for zero in zeros:
        product = _padded(product, 0, 1) - zero * _padded(product, 1)
    is_real = zeros.dtype.kind == "c" and not holds_anywhere(ops.sort(zeros) != ops.sort(ops.conj(zeros)))
    return product.real.copy() if is_real else product


def roots(p: Any) -> Array:
    """Return the roots, which are the eigenvalues of the companion matrix."""
    whole = trim_zeros(inexact(vector(_coefficients(p)[0], "p")), "f")
    core = trim_zeros(whole, "b")
    found = ops.empty(0, device=whole.device)
    if core.size > 1:
        companion = diag(ops.ones(core.size - 2, dtype=core.dtype, device=core.device), -1)
        companion[0] = -core[1:] / core[0]
        found = linalg.eigvals(companion)
    return _padded(found, 0, whole.size - core.size)


def polyval(p: Any, x: Any) -> Any:
    """Return the value at `x` by Horner's rule, or for a `poly1d`, the composition."""
    if isinstance(x, poly1d):
        return reduce(lambda total, c: total * x + c, _coefficients(p)[0], x**0 * 0)
    coefficients, points = as_arrays(p.coeffs if isinstance(p, poly1d) else p, x)
    total = ops.zeros((), dtype=points.dtype, device=points.device)
    for coefficient in coefficients:
        total = total * points + coefficient
    return total if len(coefficients) else ops.broadcast_to(total, points.shape).copy()


def polyadd(a1: Any, a2: Any) -> Any:
    """Return the sum of two polynomials."""
    first, second = _coefficients(a1, a2)
    return _like(_padded(first, len(second) - len(first)) + _padded(second, len(first) - len(second)), a1, a2)


def polysub(a1: Any, a2: Any) -> Any:
    """Return the difference of two polynomials."""
    first, second = _coefficients(a1, a2)
    return _like(_padded(first, len(second) - len(first)) - _padded(second, len(first) - len(second)), a1, a2)


def polymul(a1: Any, a2: Any) -> Any:
    """Return the product of two polynomials."""
    first, second = map(_trimmed, _coefficients(a1, a2))
    return _like(convolve(first, second), a1, a2)


def _trimmed(x: Array, tolerance: float = 0) -> Array:
    """Drop the leading zeros, but keep one coefficient."""
    x, step = vector(x, "a polynomial"), len(x) if x.device is not META else 0
    while step:  # a search by halves, whose tests a batch or a trace can share
        is_dropped = step < len(x) and not holds_anywhere(~(ops.abs(x[:step]) <= tolerance))
        x, step = (x[step:], step) if is_dropped else (x, step // 2)
    return x if len(x) else ops.zeros(1, dtype=x.dtype, device=x.device)


def polydiv(u: Any, v: Any) -> tuple[Any, Any]:
    """Return the quotient and the remainder of two polynomials."""
    rest, divisor = promoted(*map(inexact, _coefficients(u, v)))
    rest, terms = rest.copy(), []
    for i in range(len(rest) - len(divisor) + 1):
        terms.append(rest[i] / divisor[0])
        rest[i : i + len(divisor)] -= terms[-1] * divisor
    return _like(ops.stack(terms) if terms else _trimmed(rest[:0]), u, v), _like(_trimmed(rest, 1e-8), u, v)


def _order(m: int) -> range:
    if int(m) < 0:
        raise error(ValueError, f"the order must not be negative, and is {m}")
    return range(int(m))


def polyder(p: Any, m: int = 1) -> Any:
    """Return the `m`th derivative."""
    (x,) = _coefficients(p)
    for _ in _order(m):
        x = x[:-1] * ops.flip(places(len(x), x))[:-1]
    return _like(x, p)


def polyint(p: Any, m: int = 1, k: Any = None) -> Any:
    """Return the `m`th antiderivative, whose constants are `k`: one for all, or one for each integration."""
    x, constants = _coefficients(p, 0.0 if k is None else k)
    if 1 < len(constants) < m:
        raise error(ValueError, f"k must be one constant, or {m} of them")
    for i in _order(m):
        x = ops.concat((x / (ops.flip(places(len(x), x)) + 1), constants[i % len(constants)][None]))
    return _like(x, p)


def polyfit(
    x: Any, y: Any, deg: int, rcond: float | None = None, full: bool = False, w: Any = None, cov: Any = False
) -> Any:
    """Return the polynomial of least squared error, weighted by `w`, for `y` or for each of its columns.

    `full` adds the residuals, the rank, the singular values and `rcond`. `cov` adds the coefficients' covariance.
    """
    points, values = map(inexact, as_arrays(x, y))
    count = len(_order(deg)) + 1
    if points.ndim != 1 or not points.size or values.ndim not in (1, 2) or len(values) != len(points):
        raise error(
            TypeError, f"needs a vector, and a vector or matrix as long, not shapes {points.shape} and {values.shape}"
        )
    rcond, powers, columns = (
        len(points) * finfo(points).eps if rcond is None else rcond,
        vander(points, count),
        (1,) * (values.ndim - 1),
    )
    if w is not None:
        if (weights := inexact(as_operand(w, points.device))).shape != points.shape:
            raise error(TypeError, f"w of shape {weights.shape} does not match shape {points.shape}")
        powers, values = powers * weights[:, None], values * ops.reshape(weights, (-1, *columns))
    powers = powers / (scales := ops.euclidean_norm(powers, axis=0))
    solution, residuals, rank, singular = linalg.lstsq(powers, values, rcond)
    coefficients = solution / ops.reshape(scales, (-1, *columns))
    if full:
        return coefficients, residuals, rank, singular, rcond
    if holds_anywhere(rank != count):
        warn("Polyfit may be poorly conditioned", RankWarning)
    if not cov:
        return coefficients
    if cov != "unscaled" and len(points) <= count:
        raise error(ValueError, "scaling the covariance needs more points than coefficients")
    unscaled = ops.reshape(ops.inv(powers.mT @ powers) / (scales[:, None] * scales), (count, count, *columns))
    return coefficients, unscaled if cov == "unscaled" else unscaled * (residuals / (len(points) - count))


class poly1d:
    """A polynomial that can be called and combined by operators, from its coefficients, or if `r`, its roots."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, c_or_r: Any, r: bool = False, variable: str | None = None) -> None:
        self.variable: str = variable or getattr(c_or_r, "variable", "x")
        self.coeffs = _trimmed(vector(_coefficients(poly(c_or_r) if r else c_or_r)[0], "a polynomial"))

    @property
    def order(self) -> int:
        """The highest power."""
        return len(self.coeffs) - 1

    @property
    def roots(self) -> Array:
        """Where it is zero."""
        return roots(self)

    c = coef = coefficients = property(lambda self: self.coeffs, doc="The same as `coeffs`.")
    o, r = order, roots

    def deriv(self, m: int = 1) -> poly1d:
        """Return the `m`th derivative."""
        return poly1d(polyder(self, m))

    def integ(self, m: int = 1, k: Any = 0) -> poly1d:
        """Return the `m`th antiderivative, with the constants `k`."""
        return poly1d(polyint(self, m, k))

    def __call__(self, val: Any) -> Any:
        return polyval(self, val)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self.coeffs.__array__(dtype, copy)

    def __len__(self) -> int:
        return self.order

    def __iter__(self) -> Iterator[Array]:
        return iter(self.coeffs)

    def __getitem__(self, power: int) -> Array:
        return self.coeffs[self.order - power] if 0 <= power <= self.order else _trimmed(self.coeffs[:0])[0]

    def __setitem__(self, power: int, value: Any) -> None:
        self.coeffs = _padded(self.coeffs, len(_order(power)) - self.order)
        self.coeffs[self.order - power] = value

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, poly1d):
            return NotImplemented
        return self.order == other.order and bool(ops.all(self.coeffs == other.coeffs))

    def __pos__(self) -> poly1d:
        return self

    def __neg__(self) -> poly1d:
        return poly1d(-self.coeffs)

    def __add__(self, other: Any) -> poly1d:
        return poly1d(polyadd(self, other))

    def __sub__(self, other: Any) -> poly1d:
        return poly1d(polysub(self, other))

    def __rsub__(self, other: Any) -> poly1d:
        return poly1d(polysub(other, self))

    def __mul__(self, other: Any) -> poly1d:
        return poly1d(self.coeffs * other if is_weak(other) else polymul(self, other))

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Any) -> Any:
        return poly1d(self.coeffs / other) if is_weak(other) or getattr(other, "ndim", 1) == 0 else polydiv(self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return poly1d(other / self.coeffs) if is_weak(other) else polydiv(other, self)

    def __pow__(self, power: int) -> poly1d:
        return reduce(
            lambda product, _: product * self,
            _order(as_int(power)),
            poly1d(ops.ones(1, dtype=int, device=self.coeffs.device)),
        )

    def __repr__(self) -> str:
        return f"poly1d({self.coeffs.detach().tolist()})"

    def __str__(self) -> str:
        """The exponents stand on a line of their own, above the terms."""
        above = line = ""
        for power, value in zip(range(self.order, -1, -1), self.coeffs.detach().tolist(), strict=True):
            if value == 0 and (line or power):
                continue
            text = f"({value.real:.4g} + {value.imag:.4g}j)" if value.imag else f"{value.real:.4g}"
            line += (f" - {text[1:]}" if text[0] == "-" else f" + {text}") if line else text
            line += f" {self.variable}" * (power > 0)
            above = above.ljust(len(line)) + str(power) if power > 1 else above
        return f"{above}\n{line}"
