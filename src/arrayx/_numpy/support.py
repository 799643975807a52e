"""Which calls of NumPy's functions arrayx takes, where it has the function. The others are left to NumPy.

That is decided before the call, from types, dtypes, shapes and options, and never from the elements of an arrayx
array. So an error in a call that arrayx takes reaches the caller.
"""

from __future__ import annotations

import math
import numbers
import sys
from typing import TYPE_CHECKING, Any

from arrayx._dispatch.subclasses import has_hook
from arrayx._dtypes import ALL, KINDS, DType, as_dtype, bfloat16, is_same_kind
from arrayx._ffi import lib
from arrayx._operands.conversion import SCALAR_TYPES, is_array, is_numpy, is_weak

if TYPE_CHECKING:
    from collections.abc import Callable
    from inspect import BoundArguments

_FOREIGN = "O"  # the kind of whatever is not numbers that arrayx has: text, dates, objects, long doubles
_KIND_OF_DTYPE = {dtype.name: dtype.kind for dtype in ALL}
_KIND_OF_TYPE = dict(zip(SCALAR_TYPES, "bifc", strict=True))


def _kinds(value: Any, depth: int = 0) -> set[str]:
    """Return the kinds of dtype in a value, as NumPy would read it."""
    if is_array(value):
        return {value.dtype.kind}
    if type(value) in _KIND_OF_TYPE:
        return {_KIND_OF_TYPE[type(value)]}
    if isinstance(value, list | tuple) and depth <= lib.AX_MAX_DIMS:
        if (types := set(map(type, value))) <= _KIND_OF_TYPE.keys():
            return {_KIND_OF_TYPE[each] for each in types}
        return {kind for item in value for kind in _kinds(item, depth + 1)}
    if not is_numpy(value, "ndarray", "generic"):
        if has_hook(value) or (hasattr(value, "__dlpack__") and hasattr(value, "dtype")):
            return set()  # numbers, which NumPy may be unable to read
        if isinstance(value, numbers.Real) and not is_weak(value):
            return {"f"}
        value = sys.modules["numpy"].asarray(value)
    if value.dtype.isbuiltin == 1 and value.dtype.char in "?bhilqBHILQefdFD":  # quicker than asking for its name
        return {value.dtype.kind}
    return {_KIND_OF_DTYPE.get(value.dtype.name, _FOREIGN)}


def _kind(value: Any) -> str:
    """Return the kind of the widest dtype in a numeric value."""
    return max(_kinds(value), key=KINDS.index, default="b")


def _ndim(value: Any) -> int:
    if isinstance(value, list | tuple):
        return 1 + (_ndim(value[0]) if value else 0)
    return int(value.ndim if hasattr(value, "ndim") else sys.modules["numpy"].ndim(value))


def dtype_for(given: Any) -> DType | None:
    """Return the dtype that any of NumPy's spellings stands for, or None if arrayx lacks it."""
    if isinstance(given, DType) or (isinstance(given, str) and given == bfloat16.name):
        return as_dtype(given)
    dtype = sys.modules["numpy"].dtype(given)
    return as_dtype(dtype) if dtype.isnative and dtype.name in _KIND_OF_DTYPE else None


# Ufuncs

_COMPLEX_SPECIAL = {"erf", "erfc", "gamma", "psi", "ndtr", "log_ndtr", "xlogy"}


def takes_ufunc(ufunc: Any, inputs: tuple[Any, ...], options: dict[str, Any]) -> bool:
    """Return whether arrayx takes a plain call of a ufunc. `dtype` must be that of the operands and the result."""
    if not options.keys() <= {"dtype", "out"} or _FOREIGN in (kinds := _kinds(inputs)):
        return False
    if "c" in kinds and not hasattr(sys.modules["numpy"], ufunc.__name__):
        return ufunc.__name__ in _COMPLEX_SPECIAL and options.get("dtype") is None
    if options.get("dtype") is None:
        return True
    if (dtype := dtype_for(options["dtype"])) is None or dtype.kind == "b":
        return False
    code = "f" if dtype is bfloat16 else dtype.dtype.char
    # A Python integer suits an unsigned dtype too.
    fits = all(is_same_kind("u" if type(x) is int else _kind(x), dtype.kind) for x in inputs)
    return fits and f"{code * ufunc.nin}->{code}" in ufunc.types


# Other functions

_WORDS = {"device", "indexing", "method", "mode", "norm", "optimize", "ord", "order", "reflect_type", "side"}
_MAY_BE_NONE = {"axes", "axis", "copy", "norm", "ord", "rtol", "stable"}  # besides those whose default is None
# NumPy converts other kinds of number for these.
_KINDS_TAKEN = {
    "where": "b",
    **dict.fromkeys(("indices", "ind"), "iu"),
    **dict.fromkeys(("indices_or_sections", "repeats", "shift"), "biu"),
}

_ADDING_AN_AXIS = {"expand_dims", "stack", "logspace"}
_SELECTING = {"all", "any", "argmax", "argmin", "nanargmax", "nanargmin"}
_AVERAGING = {"mean", "std", "var", "nanmean", "nanstd", "nanvar"}
_ACCUMULATING = {"sum", "prod", "cumsum", "cumprod", "max", "min"}
_ACCUMULATING |= {f"nan{name}" for name in _ACCUMULATING} | {"cumulative_sum", "cumulative_prod"}


def _takes_argument(name: str, value: Any, default: Any) -> bool:
    if value is None:
        return default is None or name in _MAY_BE_NONE
    if name == "dtype":
        return dtype_for(value) is not None
    if name in _WORDS:
        return name != "mode" or isinstance(value, str)
    if isinstance(value, dict):  # further keywords, or widths by axis
        return all(_takes_argument(key, item, None if key == "stat_length" else 0) for key, item in value.items())
    if name == "operands":  # of `einsum`, with their subscripts
        value = [each for each in value if not (isinstance(each, str) or (type(each) is list and _has_dots(each)))]
    return _kinds(value) <= set(_KINDS_TAKEN.get(name, KINDS))


def _has_dots(subscripts: list[Any]) -> bool:
    return any(each is ... for each in subscripts)


def _takes_result(name: str, operands: Any, dtype: Any, out: Any) -> bool:
    """NumPy computes in the kind of a `dtype` or an `out`, or casts to it, or refuses, by rules for each function."""
    kind = _kind(operands)
    if dtype is not None and not name.endswith("_like"):
        wanted = dtype_for(dtype).kind  # type: ignore[union-attr]
        if (kind == "c" and wanted in "iuf") or (name in _AVERAGING and wanted not in "fc"):
            return False
        kind = wanted
    if out is None or name in _SELECTING:
        return True
    if not (is_array(out) or is_numpy(out, "ndarray")) or _FOREIGN in _kinds(out):
        return False
    if name in _ACCUMULATING:
        return out.dtype.kind == kind or (kind == "b" and out.dtype.kind == "i")
    return is_same_kind(kind, out.dtype.kind) or (kind == "c" and name.endswith(("std", "var", "irfft", "irfftn")))


def _fits(value: Any, target: Any) -> bool:
    return _kind(value) != "c" or target.dtype.kind in "bc"


def _in_rows(order: Any = None, **_: Any) -> bool:
    return order in (None, "K", "C")


def _is_not_finite(value: Any) -> bool:
    return isinstance(value, float) and not math.isfinite(value)


def _takes_full_like(a: Any, fill_value: Any, dtype: Any, shape: Any, **rest: Any) -> bool:
    kind = _kind(a) if dtype is None else dtype_for(dtype).kind  # type: ignore[union-attr]
    if (kind in "iuf" and _kind(fill_value) == "c") or (kind in "iu" and _is_not_finite(fill_value)):
        return False
    return _in_rows(**rest) and (shape is not None or _ndim(fill_value) <= _ndim(a))


def _takes_reshape(shape: Any, **_: Any) -> bool:
    """NumPy infers a length that is any negative number."""
    return all(not is_weak(length) or length.real >= -1 for length in (shape if type(shape) is tuple else (shape,)))


def _along_one_axis(axis: Any, **_: Any) -> bool:
    return not isinstance(axis, list | tuple)


def _each_axis_once(axes: Any, **_: Any) -> bool:
    return not isinstance(axes, list | tuple) or len(set(map(int, axes))) == len(axes)


# What else each function asks of its arguments, which come by the names that arrayx's function has for them.
_CONDITIONS: dict[str, Callable[..., bool]] = {
    **dict.fromkeys(("empty_like", "zeros_like", "ones_like"), _in_rows),
    "full_like": _takes_full_like,
    **dict.fromkeys(("sort", "argsort"), lambda x, axis, **_: axis is not None and _ndim(x) > 0),
    **dict.fromkeys(("tril", "triu", "linalg.matrix_rank"), lambda x, **_: _ndim(x) > 1),
    **dict.fromkeys(("cumulative_sum", "cumulative_prod", "unstack"), _along_one_axis),
    "argpartition": lambda a, **_: _ndim(a) > 0,
    "diff": lambda n, prepend, append, **_: n != 0 or (prepend is None and append is None),
    "nan_to_num": lambda x, **fills: _kind(x) != "c" or not any(map(_ndim, fills.values())),
    "nanmedian": lambda a, **_: _kind(a) != "c",
    "put": lambda a, v, **_: is_array(a) and _fits(v, a),
    "put_along_axis": lambda arr, values, **_: is_array(arr) and _fits(values, arr),
    "reshape": _takes_reshape,
    **dict.fromkeys(("tensordot", "linalg.tensordot"), lambda axes, **_: getattr(axes, "ndim", 0) < 2),
    **dict.fromkeys(
        (f"fft.{name}{axes}" for name in ("fft", "ifft", "rfft", "irfft") for axes in "2n"), _each_axis_once
    ),
    "linalg.matrix_norm": lambda ord, **_: ord != "f",
    "linalg.vector_norm": lambda ord, **_: ord is not None,
    "linalg.qr": lambda mode, **_: mode in ("reduced", "complete"),
    "lib.stride_tricks.sliding_window_view": lambda writeable, **_: not writeable,
}


def takes_call(name: str, bound: BoundArguments, out: Any) -> bool:
    """Return whether arrayx takes the arguments of a call, which are bound to its own function's parameters."""
    given, params = bound.arguments, bound.signature.parameters
    if not all(_takes_argument(key, value, params[key].default) for key, value in given.items()):
        return False
    operands = [value for key, value in given.items() if params[key].default is params[key].empty]
    has_one_axis = given.get("axis") is not None and type(given["axis"]) is not tuple
    if has_one_axis and name not in _ADDING_AN_AXIS and not _ndim(operands[0]):  # NumPy may take it as a vector
        return False
    if out is not None or given.get("dtype") is not None:
        if name == "einsum":
            operands = [each for each in given["operands"] if not isinstance(each, str | list)]
        data = [operands[0], *[given.get(key) for key in ("b", "stop", "a_min", "a_max") if given.get(key) is not None]]
        if not _takes_result(name, data, given.get("dtype"), out):
            return False
    condition = _CONDITIONS.get(name)
    return condition is None or condition(**{key: given.get(key, param.default) for key, param in params.items()})
