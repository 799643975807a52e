"""Comparison within a tolerance."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dtypes import floating_or_default, real_of, supported_on
from arrayx._operands.conversion import as_arrays, asarray, is_weak
from arrayx._standard.data_types import result_type

if TYPE_CHECKING:
    from arrayx._base.typing import Array


def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Array:
    """Return whether `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    x, y = as_arrays(a, b)
    dtype = supported_on(floating_or_default(result_type(a if is_weak(a) else x, b if is_weak(b) else y)), x.device)
    x, y = asarray(x, dtype=dtype), asarray(y, dtype=dtype)
    finite = ops.where(is_finite := ops.isfinite(y), y, 0)  # so that `stop_at_nan` meets no NaN here
    near = x
    if dtype.kind == "c" or not (is_weak(rtol) and abs(rtol) < 0.5):  # or else both sides could overflow
        factor = ops.where(ops.abs(finite) > 4, asarray(0.25, dtype=real_of(dtype), device=y.device), 1)
        near, finite, atol = x * factor, finite * factor, factor * atol
    close = ((ops.abs(near - finite) <= ops.add(ops.multiply(ops.abs(finite), rtol), atol)) & is_finite) | (x == y)
    return close | (ops.isnan(x) & ops.isnan(y)) if equal_nan else close


def allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> bool:
    """Return whether every pair of elements `isclose`, as a Python bool."""
    return ops.all(isclose(a, b, rtol, atol, equal_nan)).item()  # type: ignore[no-any-return]
