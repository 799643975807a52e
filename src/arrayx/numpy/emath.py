"""Functions whose result becomes complex if any element is outside their real domain."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dispatch.levels import holds_anywhere
from arrayx._dtypes import (
    complex64,
    promote,
    supported_on,
)
from arrayx._operands.conversion import (
    as_arrays,
    asarray,
)
from arrayx.numpy._arguments import cast

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array

__all__ = ["arccos", "arcsin", "arctanh", "log", "log2", "log10", "logn", "power", "sqrt"]


def _widened(a: Any, is_outside: Callable[[Array], Array] = lambda x: x < 0) -> Array:
    x = asarray(a)
    if x.dtype.kind == "c" or not holds_anywhere(is_outside(x)):
        return x
    return cast(x, supported_on(promote(x.dtype, complex64), x.device))


def _beyond_one(x: Array) -> Array:
    return ops.abs(x) > 1


def sqrt(x: Any) -> Array:
    """Return the principal square root."""
    return ops.sqrt(_widened(x))


def log(x: Any) -> Array:
    """Return the principal natural logarithm."""
    return ops.log(_widened(x))


def log2(x: Any) -> Array:
    """Return the principal base-2 logarithm."""
    return ops.log2(_widened(x))


def log10(x: Any) -> Array:
    """Return the principal base-10 logarithm."""
    return ops.log10(_widened(x))


def logn(n: Any, x: Any) -> Array:
    """Return the principal logarithm of `x` to the base `n`."""
    base, values = as_arrays(n, x)
    return log(values) / log(base)


def power(x: Any, p: Any) -> Array:
    """Return `x` to the power `p`."""
    base, exponent = as_arrays(x, p)
    return ops.pow(_widened(base), exponent * 1.0 if holds_anywhere(exponent < 0) else exponent)


def arccos(x: Any) -> Array:
    """Return the principal inverse cosine."""
    return ops.acos(_widened(x, _beyond_one))


def arcsin(x: Any) -> Array:
    """Return the principal inverse sine."""
    return ops.asin(_widened(x, _beyond_one))


def arctanh(x: Any) -> Array:
    """Return the principal inverse hyperbolic tangent."""
    return ops.atanh(_widened(x, _beyond_one))
