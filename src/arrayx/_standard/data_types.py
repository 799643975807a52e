"""Data type functions."""

from __future__ import annotations

import math
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._base.errors import error, suggestion
from arrayx._base.sizes import with_examples
from arrayx._dtypes import FLOAT_FORMATS, DType, as_dtype, integer_range, promote, real_of, supported_on
from arrayx._dtypes import bool as bool_dtype
from arrayx._operands.conversion import adapt, asarray, is_array, is_numpy, is_weak
from arrayx.devices import Device

if TYPE_CHECKING:
    from arrayx._base.typing import Array, DeviceLike, DTypeLike

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


class FloatInfo(NamedTuple):
    """The limits of a real floating dtype."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerInfo(NamedTuple):
    """The limits of an integer dtype."""

    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(given: Any) -> DType:
    is_operand = is_array(given) or is_numpy(given, "ndarray", "generic") or hasattr(type(given), "__arrayx_dispatch__")
    return as_dtype(given.dtype if is_operand else given)


def astype(x: Array, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike | None = None) -> Array:
    """Return a copy as `dtype`, or with `copy=False`, `x` itself if nothing would change.

    Floats are truncated towards zero to give integers. Complex numbers convert only to complex and bool.
    """
    return adapt(asarray(x), as_dtype(dtype), None if device is None else Device(device), bool(copy) or None)


def can_cast(from_: DTypeLike | Array, to: DTypeLike, /) -> bool:
    """Return whether promotion can take one dtype to another."""
    return promote(_dtype_of(from_), as_dtype(to)) is as_dtype(to)


def finfo(type: DTypeLike | Array, /) -> FloatInfo:
    """Return the limits of a floating dtype, or of the parts of a complex one."""
    dtype = real_of(_dtype_of(type))
    if dtype.kind != "f":
        raise error(ValueError, f"{dtype} is not a floating dtype; use iinfo() for integers")
    precision, top_exponent = FLOAT_FORMATS[dtype]
    eps = math.ldexp(1, 1 - precision)
    largest = math.ldexp(2 - eps, top_exponent)
    return FloatInfo(8 * dtype.itemsize, eps, largest, -largest, math.ldexp(1, 1 - top_exponent), dtype)


def iinfo(type: DTypeLike | Array, /) -> IntegerInfo:
    """Return the limits of an integer dtype."""
    dtype = _dtype_of(type)
    if dtype.kind not in "iu":
        raise error(ValueError, f"{dtype} is not an integer dtype; use finfo() for floats")
    lowest, highest = integer_range(dtype)
    return IntegerInfo(8 * dtype.itemsize, highest, lowest, dtype)


def _is_kind(dtype: DType, kind: DTypeLike) -> bool:
    if not isinstance(kind, str):
        return dtype is as_dtype(kind)
    if kind not in _KINDS:
        raise error(ValueError, f"unknown kind {kind!r}.{suggestion(kind, _KINDS)} The kinds are {tuple(_KINDS)}.")
    return dtype.kind in _KINDS[kind]


def isdtype(dtype: DTypeLike, kind: DTypeLike | tuple[DTypeLike, ...]) -> bool:
    """Return whether a dtype is another dtype, is of a named kind such as `"integral"`, or matches any in a tuple."""
    dtype = as_dtype(dtype)
    return True in [_is_kind(dtype, each) for each in (kind if isinstance(kind, tuple) else (kind,))]


def result_type(*arrays_and_dtypes: Array | DTypeLike | complex) -> DType:
    """Return the dtype that promotion gives. A Python scalar counts only by its kind.

    Beside an array on a device that lacks float64, the result has single precision, as that of an op would.
    """
    if not arrays_and_dtypes:
        raise error(ValueError, "needs at least one array or dtype")
    # Floats go first: float16 holds both int8 and uint8, but not the int16 that those two promote to.
    dtypes = sorted((_dtype_of(each) for each in arrays_and_dtypes if not is_weak(each)), key=lambda t: t.kind in "biu")
    scalars = [with_examples(each) for each in arrays_and_dtypes if is_weak(each)]
    devices = [each.device for each in arrays_and_dtypes if is_array(each)]
    return reduce(supported_on, devices, reduce(promote, scalars, reduce(promote, dtypes, bool_dtype)))
