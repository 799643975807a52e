"""Assertions for tests of code that uses arrayx."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import is_batched
from arrayx._dtypes import DType, complex128, float64
from arrayx._operands.conversion import adapt, asarray, is_array, is_weak
from arrayx._operands.indexing import unravel
from arrayx.devices import CPU, META

if TYPE_CHECKING:
    from arrayx._base.typing import Array

__all__ = ["assert_close"]

# PyTorch's rtol and atol. Other dtypes must be equal.
_TOLERANCES = {
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
    "complex64": (1.3e-6, 1e-5),
    "complex128": (1e-7, 1e-7),
}
_MOST_ONE_BY_ONE = 64
_LABELS = (type(None), str, bytes, DType)  # compared with ==


class _Options(NamedTuple):
    tolerances: tuple[float, float] | None
    equal_nan: bool
    check_dtype: bool
    check_device: bool


class _Mismatch(NamedTuple):
    """The worst element of a pair of leaves, and how many of their elements are not close."""

    mismatches: int
    position: tuple[int, ...]
    actual: complex
    expected: complex
    difference: float
    tolerances: tuple[float, float]


class _Unlike(Exception):
    """The values differ in something other than their elements."""


def _differ(what: str, path: str, actual: object, expected: object) -> _Unlike:
    return _Unlike(f"The {what} differ{f' at {path}' if path else ''}: actual {actual}, expected {expected}.")


def _is_sequence(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, _LABELS)


def _are_long_vectors(*sides: Any) -> bool:
    """Return whether sequences hold many Python numbers of one type, which an array holds exactly."""
    kinds = {kind for side in sides for kind in set(map(type, side))} if len(sides[0]) > _MOST_ONE_BY_ONE else set()
    if kinds == {int}:
        return all(max(map(abs, side)) < 2**53 for side in sides)
    return kinds in ({bool}, {float}, {complex})


def _leaves(actual: Any, expected: Any, path: str) -> Iterator[tuple[Any, Any, str]]:
    """Yield the pairs of numeric leaves with their paths, and check the rest of the two trees."""
    pair = (actual, expected)
    if all(isinstance(side, Mapping) for side in pair):
        if actual.keys() != expected.keys():
            extra, missing = [k for k in actual if k not in expected], [k for k in expected if k not in actual]
            raise _differ("keys", path, f"alone has {extra}", f"alone has {missing}")
        for key in actual:
            yield from _leaves(actual[key], expected[key], f"{path}[{key!r}]")
    elif all(map(_is_sequence, pair)):
        if len(actual) != len(expected):
            raise _differ("lengths", path, len(actual), len(expected))
        if _are_long_vectors(actual, expected):
            yield actual, expected, path
            return
        for index, items in enumerate(zip(actual, expected, strict=True)):
            yield from _leaves(items[0], items[1], f"{path}[{index}]")
    elif all(isinstance(side, _LABELS) for side in pair):
        if actual != expected:
            raise _differ("values", path, repr(actual), repr(expected))
    elif any(isinstance(side, (Mapping, *_LABELS)) for side in pair):
        raise _differ("types", path, type(actual).__name__, type(expected).__name__)
    else:
        yield actual, expected, path


def _is_python(value: object) -> bool:
    """Return whether `value` is Python's own data, which has no dtype or device to check."""
    return is_weak(value) or _is_sequence(value)


def _values_of(value: Any) -> Array:
    try:
        x = value if is_array(value) else asarray(value, device=CPU)
    except OverflowError:  # an integer that no integer dtype holds
        x = asarray(value, dtype=float64, device=CPU)
    if _is_python(value) and x.dtype.kind in "fc":  # the default dtype may have rounded it
        x = asarray(value, dtype=float64 if x.dtype.kind == "f" else complex128, device=CPU)
    if is_batched(x):
        raise error(ValueError, "under vmap an array has values for each member; compare the result of vmap instead")
    return x.detach()


def _default_tolerances(*dtypes: DType) -> tuple[float, float]:
    rtols, atols = zip(*(_TOLERANCES.get(dtype.name, (0.0, 0.0)) for dtype in dtypes), strict=True)
    return max(rtols), max(atols)


def _widen(x: Array) -> tuple[Array, Array | float]:
    """Return two terms in double precision whose sum is exactly `x`. The second holds a large integer's low bits."""
    wide = ops.cast(x, complex128 if x.dtype.kind == "c" else float64)
    if x.dtype.kind not in "iu" or x.dtype.itemsize < 8:
        return wide, 0.0
    low = ops.where(ops.abs(wide) >= 2.0**53, x & (2 ** (64 - 53) - 1), 0)
    return ops.cast(x - low, float64), ops.cast(low, float64)


def _compare_arrays(a: Array, b: Array, tolerances: tuple[float, float], equal_nan: bool) -> _Mismatch | None:
    rtol, atol = tolerances
    (high_a, low_a), (high_b, low_b) = _widen(a), _widen(b)
    difference = ops.abs((high_a - high_b) + (low_a - low_b))
    close = (high_a == high_b) & (low_a == low_b)
    close |= ops.isfinite(difference) & (difference <= atol + ops.where(high_b == 0, 0.0, rtol * ops.abs(high_b)))
    if equal_nan:
        close |= ops.isnan(high_a) & ops.isnan(high_b)
    if not (count := int(ops.count_nonzero(~close))):
        return None
    ranks = ops.where(close, -1.0, ops.where(ops.isnan(difference), math.inf, difference))
    at = unravel(int(ops.argmax(ranks)), a.shape)
    return _Mismatch(count, at, a[at].item(), b[at].item(), float(difference[at]), tolerances)


def _compare_integers(a: int, b: int, tolerances: tuple[float, float]) -> _Mismatch | None:
    """Python's integers can be too large for any dtype."""
    rtol, atol = tolerances
    if math.inf in tolerances or abs(a - b) <= Fraction(atol) + Fraction(rtol) * abs(b):
        return None
    return _Mismatch(1, (), a, b, float(min(abs(a - b), 2**1023)), tolerances)


def _compare(actual: Any, expected: Any, path: str, options: _Options) -> tuple[int, _Mismatch | None]:
    """Return the number of elements in a pair of leaves, and their mismatch if they have one."""
    if type(actual) is int and type(expected) is int:
        return 1, _compare_integers(actual, expected, options.tolerances or (0.0, 0.0))
    a, b = _values_of(actual), _values_of(expected)
    one_is_python = _is_python(actual) != _is_python(expected)
    if a.shape != b.shape:
        raise _differ("shapes", path, a.shape, b.shape)
    if options.check_device and is_array(actual) and is_array(expected) and a.device is not b.device:
        raise _differ("devices", path, f"'{a.device}'", f"'{b.device}'")
    if options.check_dtype and not one_is_python and a.dtype is not b.dtype:
        raise _differ("dtypes", path, a.dtype, b.dtype)
    if META in (a.device, b.device):
        return 0, None
    dtypes = [b.dtype if _is_python(actual) else a.dtype] if one_is_python else [a.dtype, b.dtype]
    tolerances = options.tolerances or _default_tolerances(*dtypes)
    return a.size, _compare_arrays(adapt(a, None, CPU, None), adapt(b, None, CPU, None), tolerances, options.equal_nan)


def _rank(found: tuple[_Mismatch, str]) -> float:
    return math.inf if math.isnan(found[0].difference) else found[0].difference


def _explain(actual: Any, expected: Any, options: _Options) -> str | None:
    """Return how two trees differ, or None if they are close."""
    total, found = 0, []
    try:
        for a, b, path in _leaves(actual, expected, ""):
            size, mismatch = _compare(a, b, path, options)
            total += size
            if mismatch:
                found.append((mismatch, path))
    except _Unlike as unlike:
        return str(unlike)
    if not found:
        return None
    count = sum(mismatch.mismatches for mismatch, _ in found)
    worst, path = max(found, key=_rank)
    place = (f" in {path}" if path else "") + (f" at index {worst.position}" if worst.position else "")
    rtol, atol = worst.tolerances
    return (
        f"Mismatched elements: {count} of {total} ({100 * count / total:.3g}%).\n"
        f"Worst mismatch{place}: actual {worst.actual}, expected {worst.expected}.\n"
        f"The difference is {worst.difference:.6g}, with rtol={rtol:g} and atol={atol:g}."
    )


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_dtype: bool = True,
    check_device: bool = True,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise `AssertionError` unless `abs(actual - expected) <= atol + rtol * abs(expected)` for every element.

    The two may be arrays of any library, numbers, or sequences and mappings of these, in which None, strings, bytes
    and dtypes must be equal. Shapes must be equal too. Beside an array, a Python number or list has no dtype or device
    to check. Arrays on `meta` have no elements to compare. An infinity is close only to itself, and NaN only to NaN
    with `equal_nan`.

    Give both tolerances or neither. The defaults are PyTorch's, and the looser ones apply if the dtypes differ:

    ===================  ======  ====
    dtype                rtol    atol
    ===================  ======  ====
    float16              1e-3    1e-5
    bfloat16             1.6e-2  1e-5
    float32, complex64   1.3e-6  1e-5
    float64, complex128  1e-7    1e-7
    others               0       0
    ===================  ======  ====

    The message locates the mismatch with the largest absolute difference. `msg` replaces it, or is a function of it.

    >>> arrayx.testing.assert_close({"w": arrayx.asarray([1.0, 2.5])}, {"w": arrayx.asarray([1.0, 2.0])})
    Traceback (most recent call last):
    AssertionError: Mismatched elements: 1 of 2 (50%).
    Worst mismatch in ['w'] at index (1,): actual 2.5, expected 2.0.
    The difference is 0.5, with rtol=1e-07 and atol=1e-07.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    if (rtol is None) != (atol is None):
        raise error(ValueError, f"give both rtol and atol or neither; {'rtol' if rtol is None else 'atol'} is missing")
    tolerances = None if rtol is None or atol is None else (float(rtol), float(atol))
    if tolerances and not all(tolerance >= 0 for tolerance in tolerances):
        raise error(ValueError, f"rtol and atol must be zero or more, not {rtol} and {atol}")
    message = _explain(actual, expected, _Options(tolerances, equal_nan, check_dtype, check_device))
    if message is not None:
        raise AssertionError(message if msg is None else msg(message) if callable(msg) else msg)
