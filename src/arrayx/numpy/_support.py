"""Which calls of NumPy's own functions arrayx takes. The others are left to NumPy.

That is decided before the call, from types, dtypes and options, and never from the elements of an arrayx array. So an
error in a call that arrayx takes reaches the caller.
"""

from __future__ import annotations

import numbers
import sys
from types import EllipsisType
from typing import Any

from arrayx._dispatch.subclasses import has_hook
from arrayx._dtypes import (
    ALL,
    DType,
    as_dtype,
    bfloat16,
)
from arrayx._ffi import lib
from arrayx._operands.arguments import as_ints
from arrayx._operands.conversion import (
    SCALAR_TYPES,
    is_array,
    is_numpy,
)

_NAMES = frozenset(dtype.name for dtype in ALL)
_PLAIN = frozenset((*SCALAR_TYPES, slice, EllipsisType))
# The parameters that take text, and those for which None is no data although it is not their default.
_WORDS = frozenset(
    (*("UPLO", "bins", "bitorder", "casting", "device", "indexing", "kind", "method", "mode", "norm", "operands"),
     *("optimize", "ord", "order", "p", "reflect_type", "side", "trim"))
)  # fmt: skip
_MAY_BE_NONE = frozenset(
    ("a_max", "a_min", "append", "axes", "axis", "copy", "max", "min", "ord", "order", "range", "rtol", "stat_length")
)
_REDUCTIONS = frozenset(("cumprod", "cumsum", "mean", "nanmean", "nanprod", "nansum", "prod", "std", "sum", "var"))
_WRITERS = frozenset(("copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask"))


def holds_numbers(value: Any, allowed: tuple[type, ...] = (), depth: int = 0) -> bool:
    """Return whether NumPy would read a value as numbers that arrayx has: not text, dates, objects or long doubles."""
    if is_array(value) or type(value) in _PLAIN or isinstance(value, allowed):
        return True
    if isinstance(value, list | tuple | dict) and depth <= lib.AX_MAX_DIMS:
        items = value.values() if isinstance(value, dict) else value
        return _PLAIN.issuperset(map(type, items)) or all(holds_numbers(item, allowed, depth + 1) for item in items)
    numpy = sys.modules["numpy"]
    if isinstance(value, numpy.poly1d):
        return False
    if not is_numpy(value, "ndarray", "generic"):
        if has_hook(value) or (hasattr(value, "__dlpack__") and hasattr(value, "dtype")) or callable(value):
            return True  # NumPy may be unable to read it
        if isinstance(value, numbers.Real):
            return True
        value = numpy.asarray(value)
    return (value.dtype.isbuiltin == 1 and value.dtype.char in "?bhilqBHILQefdFD") or value.dtype.name in _NAMES


def dtype_for(given: Any) -> DType | None:
    """Return the dtype that any of NumPy's spellings stands for, or None if arrayx lacks it."""
    if isinstance(given, DType) or (isinstance(given, str) and given == bfloat16.name):
        return as_dtype(given)
    dtype = sys.modules["numpy"].dtype(given)
    return as_dtype(dtype) if dtype.isnative and dtype.name in _NAMES else None


def takes_argument(name: str, value: Any, default: Any) -> bool:
    if value is None and ((default is None and name != "where") or name in _MAY_BE_NONE):
        return True
    if name == "dtype":
        return dtype_for(value) is not None
    if name == "writeable":  # overlapping views are read-only here
        return not value
    return holds_numbers(value, (str,) * (name in _WORDS) + (type(None),) * (name in _MAY_BE_NONE))


def takes_call(name: str, given: dict[str, Any]) -> bool:
    """A write must be to an arrayx array. Reductions that lose imaginary parts or fractions on the way are NumPy's."""
    first = next(iter(given.values()), None)
    if name in _WRITERS:
        return is_array(first)
    if name == "reshape":
        return min(as_ints(given.get("shape", ())), default=0) >= -1
    wanted = given.get("dtype") or getattr(given.get("out"), "dtype", None)
    if wanted is None or not is_array(first) or name not in _REDUCTIONS:
        return True
    return wanted.kind in "fc" if name in ("var", "std") else wanted.kind == "c" or first.dtype.kind != "c"
