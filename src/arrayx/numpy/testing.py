"""Assertions about arrays, with NumPy's arguments."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dispatch.levels import concrete
from arrayx._dtypes import (
    int64,
    promote,
)
from arrayx._numpy.closeness import isclose
from arrayx._operands.conversion import (
    asarray,
    is_array,
    is_numpy,
)
from arrayx._standard.manipulation import broadcast_arrays
from arrayx.numpy._arguments import doubled, inexact
from arrayx.numpy._elementwise import spacing

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array, DTypeLike

__all__ = [
    "assert_", "assert_allclose", "assert_almost_equal", "assert_approx_equal", "assert_array_almost_equal",
    "assert_array_almost_equal_nulp", "assert_array_equal", "assert_array_less", "assert_array_max_ulp", "assert_equal",
    "assert_raises", "assert_raises_regex", "assert_string_equal", "assert_warns",
]  # fmt: skip

_SHOWN = 5  # mismatches


def _on_host(given: Any) -> Array:
    return concrete(asarray(given)).to_device("cpu")


def _compare(
    agree: Callable[[Array, Array], Array],
    given: tuple[Any, Any],
    header: str,
    err_msg: object,
    verbose: bool,
    strict: bool = False,
    equal_nan: bool = True,
) -> None:
    __tracebackhide__ = True
    actual, desired = map(_on_host, given)
    lines = ["", header, str(err_msg)] if err_msg else ["", header]
    if actual.shape != desired.shape and (strict or (actual.ndim and desired.ndim)):
        lines.append(f"(shapes {actual.shape}, {desired.shape} mismatch)")
    elif strict and actual.dtype is not desired.dtype:
        lines.append(f"(dtypes {actual.dtype}, {desired.dtype} mismatch)")
    else:
        x, y = broadcast_arrays(actual, desired)
        is_wrong = ~(agree(x, y) | (ops.isnan(x) & ops.isnan(y) & equal_nan))
        if not (count := int(ops.count_nonzero(is_wrong))):
            return
        lines.append(f"Mismatched elements: {count} / {x.size} ({100 * count / x.size:.3g}%)")
        found = ops.coordinates(is_wrong).mT[:_SHOWN].tolist() if x.ndim else []
        lines += [f" {index}: {x[tuple(index)]} (ACTUAL), {y[tuple(index)]} (DESIRED)" for index in found]
        gaps = ops.abs(doubled(x[is_wrong]) - doubled(y[is_wrong]))
        lines.append(f"Max absolute difference among violations: {ops.max(gaps)}")
        lines.append(f"Max relative difference among violations: {ops.max(gaps / ops.abs(doubled(y[is_wrong])))}")
    raise AssertionError("\n".join(lines + [f" ACTUAL: {actual!r}", f" DESIRED: {desired!r}"] * verbose))


def assert_(val: Any, msg: Any = "") -> None:
    """Raise `AssertionError` unless `val` is true, also under `python -O`."""
    if not val:
        raise AssertionError(msg() if callable(msg) else msg)


def assert_allclose(
    actual: Any,
    desired: Any,
    rtol: float = 1e-07,
    atol: float = 0,
    equal_nan: bool = True,
    err_msg: str = "",
    verbose: bool = True,
    *,
    strict: bool = False,
) -> None:
    """Raise unless `abs(actual - desired) <= atol + rtol * abs(desired)` everywhere."""
    header = f"Not equal to tolerance rtol={rtol}, atol={atol}"
    _compare(partial(isclose, rtol=rtol, atol=atol), (actual, desired), header, err_msg, verbose, strict, equal_nan)


def assert_array_equal(
    actual: Any, desired: Any, err_msg: str = "", verbose: bool = True, *, strict: bool = False
) -> None:
    """Raise unless the shapes and the elements are equal. NaN equals NaN, and a scalar broadcasts unless `strict`."""
    _compare(ops.equal, (actual, desired), "Arrays are not equal", err_msg, verbose, strict)


def assert_array_less(x: Any, y: Any, err_msg: str = "", verbose: bool = True, *, strict: bool = False) -> None:
    """Raise unless `x < y` everywhere."""
    _compare(ops.less, (x, y), "Arrays are not strictly ordered `x < y`", err_msg, verbose, strict)


def assert_array_almost_equal(
    actual: Any, desired: Any, decimal: int = 6, err_msg: str = "", verbose: bool = True
) -> None:
    """Raise unless `abs(actual - desired) < 1.5 * 10**-decimal` everywhere."""

    def agree(x: Array, y: Array) -> Array:
        return (ops.abs(doubled(x) - doubled(y)) < 1.5 * 10.0**-decimal) | (x == y)

    _compare(agree, (actual, desired), f"Arrays are not almost equal to {decimal} decimals", err_msg, verbose)


def assert_almost_equal(actual: Any, desired: Any, decimal: int = 7, err_msg: str = "", verbose: bool = True) -> None:
    """Like `assert_array_almost_equal`, with one more decimal by default."""
    assert_array_almost_equal(actual, desired, decimal, err_msg, verbose)


def assert_approx_equal(
    actual: Any, desired: Any, significant: int = 7, err_msg: str = "", verbose: bool = True
) -> None:
    """Raise unless two numbers agree to so many significant digits."""

    def agree(x: Array, y: Array) -> Array:
        scale = 10.0 ** ops.floor(ops.log10((ops.abs(doubled(x)) + ops.abs(doubled(y))) / 2))
        return (ops.abs(x / scale - y / scale) < 10.0 ** (1 - significant)) | (x == y)

    _compare(agree, (actual, desired), f"Items are not equal to {significant} significant digits", err_msg, verbose)


def assert_array_almost_equal_nulp(x: Any, y: Any, nulp: int = 1) -> None:
    """Raise unless the elements are within so many spacings of the larger of each pair."""

    def agree(a: Array, b: Array) -> Array:
        return ops.abs(a - b) <= nulp * spacing(ops.maximum(ops.abs(a), ops.abs(b)))

    _compare(agree, (x, y), f"Arrays are not equal to {nulp} ULP", "", True, equal_nan=False)


def _rank(x: Array) -> Array:
    """Return each float's place among all floats."""
    places = ops.cast(ops.bitcast(ops.abs(x), f"int{8 * x.itemsize}"), int64)
    return ops.where(x < 0, -places, places)


def assert_array_max_ulp(a: Any, b: Any, maxulp: int = 1, dtype: DTypeLike | None = None) -> Array:
    """Raise unless at most `maxulp` floats lead from each element to the other. Return those counts."""
    x, y = (inexact(asarray(_on_host(each), dtype=dtype)) for each in (a, b))
    x, y = (ops.cast(each, promote(x.dtype, y.dtype)) for each in (x, y))
    counts = ops.where((x < 0) == (y < 0), ops.abs(_rank(x) - _rank(y)), doubled(ops.abs(_rank(x))) + ops.abs(_rank(y)))
    _compare(lambda *_: counts <= maxulp, (x, y), f"Arrays are not almost equal up to {maxulp} ULP", "", True)
    return ops.cast(counts, x.dtype)


def assert_equal(actual: Any, desired: Any, err_msg: str = "", verbose: bool = True, *, strict: bool = False) -> None:
    """Raise unless two arrays, numbers, other objects, or dicts, lists or tuples of these are equal."""
    both = actual, desired
    if any(is_array(x) or is_numpy(x, "ndarray", "generic") for x in both) or all(
        type(x) in (float, complex) for x in both
    ):
        assert_array_equal(actual, desired, err_msg, verbose, strict=strict)
    elif all(isinstance(x, dict) for x in both) or all(isinstance(x, list | tuple) for x in both):
        keys = [x.keys() if isinstance(x, dict) else range(len(x)) for x in both]
        assert_(keys[0] == keys[1], f"\nThe keys or lengths differ: {keys[0]} and {keys[1]}\n{err_msg}")
        for key in keys[1]:
            assert_equal(actual[key], desired[key], f"key={key!r}\n{err_msg}", verbose, strict=strict)
    else:
        assert_(
            actual == desired, lambda: f"\nItems are not equal: {err_msg}\n ACTUAL: {actual!r}\n DESIRED: {desired!r}"
        )


def assert_string_equal(actual: str, desired: str) -> None:
    """Raise, with their differences, unless two strings are equal."""
    _case().assertMultiLineEqual(actual, desired)


def _case() -> Any:
    from unittest import TestCase  # slow to import

    return TestCase()


def assert_raises(*args: Any, **kwargs: Any) -> Any:
    """The same as `unittest.TestCase.assertRaises`."""
    return _case().assertRaises(*args, **kwargs)


def assert_raises_regex(exception_class: Any, expected_regexp: Any, *args: Any, **kwargs: Any) -> Any:
    """The same as `unittest.TestCase.assertRaisesRegex`."""
    return _case().assertRaisesRegex(exception_class, expected_regexp, *args, **kwargs)


def assert_warns(warning_class: type[Warning], *args: Any, **kwargs: Any) -> Any:
    """The same as `unittest.TestCase.assertWarns`."""
    return _case().assertWarns(warning_class, *args, **kwargs)
