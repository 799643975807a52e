"""The elementwise functions that are not ufuncs, and comparisons of whole arrays."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._base.naming import SPELLINGS
from arrayx._dispatch.levels import holds_anywhere
from arrayx._dtypes import (
    float16,
)
from arrayx._ffi import set_scalar
from arrayx._numpy.closeness import allclose, isclose
from arrayx._numpy.results import deliver
from arrayx._operands.conversion import (
    as_arrays,
    as_operand,
    asarray,
    is_numpy,
    is_weak,
)
from arrayx._standard import elementwise
from arrayx._standard.data_types import finfo, result_type
from arrayx.numpy import _elementwise, _ufuncs
from arrayx.numpy._arguments import UNSET, cast, inexact, promoted
from arrayx.numpy._deferring import deferring

if TYPE_CHECKING:
    from arrayx._base.typing import Array

__all__ = [
    "allclose", "angle", "around", "array_equal", "array_equiv", "clip", "fix", "i0", "imag", "isclose", "iscomplex",
    "isneginf", "isposinf", "isreal", "nan_to_num", "real", "real_if_close", "round", "sinc",
]  # fmt: skip


def real(val: Any) -> Any:
    """Return a view of the real part."""
    return val.real if hasattr(val, "real") and not is_numpy(val, "ndarray") else ops.real(val)


def imag(val: Any) -> Any:
    """Return a view of the imaginary part, or zeros."""
    return val.imag if hasattr(val, "imag") and not is_numpy(val, "ndarray") else ops.imag(val)


def angle(z: Any, deg: bool = False) -> Array:
    """Return the argument of complex numbers, in radians or degrees."""
    (z,) = promoted(z, least=float16) if asarray(z).dtype.kind != "b" else (inexact(z),)
    turned = ops.atan2(ops.imag(z), ops.real(z))
    return _elementwise.degrees(turned) if deg else turned


def iscomplex(x: Any) -> Array:
    """Return whether the imaginary part is not zero."""
    return ops.imag(x) != 0


def isreal(x: Any) -> Array:
    """Return whether the imaginary part is zero."""
    return ops.imag(x) == 0


def real_if_close(a: Any, tol: float = 100) -> Array:
    """Return the real part if every imaginary part is under `tol`, which above 1 counts epsilons; else `a`."""
    x = asarray(a)
    if x.dtype.kind != "c" or holds_anywhere(~(ops.abs(ops.imag(x)) < (tol * finfo(x).eps if tol > 1 else tol))):
        return x
    return ops.real(x)


def _equals(x: Any, infinity: float, out: Any) -> Array:
    if (x := asarray(x)).dtype.kind == "c":
        raise error(TypeError, f"the sign of an infinity of {x.dtype} is ambiguous")
    return deliver(x == infinity, out)


def isposinf(x: Any, out: Any = None) -> Array:
    """Return whether each element is positive infinity."""
    return _equals(x, math.inf, out)


def isneginf(x: Any, out: Any = None) -> Array:
    """Return whether each element is negative infinity."""
    return _equals(x, -math.inf, out)


def fix(x: Any, out: Any = None) -> Array:
    """Round towards zero to a whole number."""
    return deliver(ops.trunc(x), out)


@deferring
def round(a: Any, decimals: int = 0, out: Any = None) -> Array:
    """Round to some decimal places, and ties to the even digit."""
    return deliver(elementwise.round(a, decimals), out)


around = round


@deferring
def clip(
    a: Any,
    a_min: Any = UNSET,
    a_max: Any = UNSET,
    out: Any = None,
    *,
    min: Any = UNSET,
    max: Any = UNSET,
    **kwargs: Any,
) -> Array:
    """Return `a` limited to a range, either end of which may be None. Bounds that have a dtype promote it."""
    if (a_min is UNSET) != (a_max is UNSET) or (a_min is not UNSET and (min is not UNSET or max is not UNSET)):
        raise error(TypeError, "give both a_min and a_max, or else min and max")
    low, high = (a_min, a_max) if a_min is not UNSET else (None if min is UNSET else min, None if max is UNSET else max)
    x = asarray(a)
    if x.dtype.kind == "f" and low is not None and high is not None:
        result = ops.clamp(x, low, high)
    else:
        strong = [as_operand(bound, x.device) for bound in (low, high) if bound is not None and not is_weak(bound)]
        result = elementwise.clip(cast(x, result_type(x, *strong)) if strong else x, low, high)
    if out is None and not kwargs:
        return result
    return _ufuncs.maximum(result, result, out=out, **kwargs)  # type: ignore[no-any-return]


SPELLINGS[clip] = elementwise.clip, 3


def sinc(x: Any) -> Array:
    """Return `sin(pi x) / (pi x)`, and 1 at 0."""
    y = asarray(x) * math.pi
    return ops.where(
        y == 0, 1 - y * y / 6, ops.sin(y) / ops.where(y == 0, 1, y)
    )  # the series gives the derivatives at 0


def i0(x: Any) -> Array:
    """Return the modified Bessel function of the first kind and order 0."""
    return ops.bessel_i(0, inexact(x))


def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    """Return `x` with numbers in place of NaN and the infinities, which by default become the largest floats."""
    given = asarray(x)
    result = ops.cast(given, given.dtype) if copy or given._is_scalar else given
    for part in {"f": [result], "c": [ops.real(result), ops.imag(result)]}.get(given.dtype.kind, []):
        largest = finfo(part).max
        fills = nan, largest if posinf is None else posinf, -largest if neginf is None else neginf
        for mask, fill in zip((part != part, part == math.inf, part == -math.inf), fills, strict=True):
            ops.masked_fill(part, mask, fill)
    return set_scalar(result, True) if copy else result


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    """Return whether two arrays have the same shape and elements."""
    try:
        first, second = as_arrays(a1, a2)
    except (TypeError, ValueError):
        if a1 is None or a2 is None:
            return a1 is a2
        raise
    if first.shape != second.shape:
        return False
    is_equal = first == second
    return ops.all(is_equal | (ops.isnan(first) & ops.isnan(second)) if equal_nan else is_equal).item()  # type: ignore[no-any-return]


def array_equiv(a1: Any, a2: Any) -> bool:
    """Return whether two arrays broadcast together, and then have the same elements."""
    first, second = as_arrays(a1, a2)
    fit = all(m == n or 1 in (m, n) for m, n in zip(first.shape[::-1], second.shape[::-1], strict=False))
    return fit and bool(ops.all(first == second))
