"""The data types, their promotion, and the default one."""

from __future__ import annotations

import builtins
import operator
import sys
from typing import TYPE_CHECKING, Any, NoReturn

from arrayx._base.errors import error, shown, suggestion
from arrayx._base.foreign_callers import is_called_by
from arrayx._ffi import lib, set_hook

if TYPE_CHECKING:
    from arrayx._base.typing import DTypeLike
    from arrayx.devices import Device


class DType:
    """The type of an array's elements. There is one instance for each, such as `arrayx.float32`.

    `kind` is NumPy's letter: b(ool), i(nteger), u(nsigned), f(loating) or c(omplex).
    """

    __module__ = "arrayx"
    __slots__ = ("itemsize", "kind", "name")
    name: str
    kind: str
    itemsize: int

    def __new__(cls, *args: object) -> DType:
        raise TypeError("DType cannot be instantiated. Use one of the existing dtypes, such as arrayx.float32.")

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a dtype cannot be changed")

    def __eq__(self, other: Any) -> builtins.bool:
        """A dtype equals whatever stands for it as a `dtype=` argument."""
        return self is other or (not isinstance(other, DType) and _BY_NAME.get(_name_of(other) or "") is self)

    def __hash__(self) -> int:
        """That of its name, except in `numpy.isdtype`, which looks for it in a passing set of NumPy's scalar types.

        xarray asks that whether to skip NaN. Those types hash by address, so no constant could match them.
        """
        return hash(self.type if is_called_by("numpy", ("isdtype",)) else self.name)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """xarray fills in missing values only if this passes for one of NumPy's."""
        return builtins.type(self.dtype) if is_called_by("xarray", ("maybe_promote",)) else DType

    @property
    def dtype(self) -> Any:
        """NumPy's counterpart, by which `np.dtype` converts this."""
        if self.name == "bfloat16" and "ml_dtypes" not in sys.modules:
            raise AttributeError("NumPy has no bfloat16 until ml_dtypes is imported")
        import numpy

        return numpy.dtype(self.name)

    @property
    def type(self) -> Any:
        """NumPy's scalar type, which xarray and Dask look for."""
        return self.dtype.type

    @property
    def hasobject(self) -> builtins.bool:
        """False, as no element is a Python object."""
        return False  # Dask asks this when it chooses chunks

    @property
    def char(self) -> str:
        """NumPy's letter for it."""
        return _LETTERS.get(self.name, "E")

    def newbyteorder(self, new_order: str = "S", /) -> Any:
        """Return this dtype, or if the order is not this machine's, NumPy's, by which `frombuffer` reads such bytes."""
        changed = self.dtype.newbyteorder(new_order)
        return self if changed.isnative else changed

    # As in NumPy, for a dtype that has no parts and is in this machine's byte order.
    names, fields, subdtype, shape, ndim, isnative = None, None, None, (), 0, True

    def __repr__(self) -> str:
        return f"arrayx.{self.name}"

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name


for _name in ("byteorder", "num", "str"):  # in the class, the last would hide the built-in
    setattr(DType, _name, property(operator.attrgetter(f"dtype.{_name}"), doc=f"NumPy's `{_name}` for it."))


def _define(name: str, kind: str, itemsize: int) -> DType:
    dtype = object.__new__(DType)
    for field, value in (("name", name), ("kind", kind), ("itemsize", itemsize)):
        object.__setattr__(dtype, field, value)
    return dtype


# In the order of `ax_dtype`.
ALL = (
    bool := _define("bool", "b", 1),
    int8 := _define("int8", "i", 1),
    int16 := _define("int16", "i", 2),
    int32 := _define("int32", "i", 4),
    int64 := _define("int64", "i", 8),
    uint8 := _define("uint8", "u", 1),
    uint16 := _define("uint16", "u", 2),
    uint32 := _define("uint32", "u", 4),
    uint64 := _define("uint64", "u", 8),
    float16 := _define("float16", "f", 2),
    bfloat16 := _define("bfloat16", "f", 2),
    float32 := _define("float32", "f", 4),
    float64 := _define("float64", "f", 8),
    complex64 := _define("complex64", "c", 8),
    complex128 := _define("complex128", "c", 16),
)
HALVES = (float16, bfloat16)
KINDS = "buifc"  # from the narrowest
CODES = {dtype.name: code for code, dtype in enumerate(ALL)}  # the core's

_LETTERS = {dtype.name: letter for dtype, letter in zip(ALL, "?bhilBHILeEfdFD", strict=True) if dtype is not bfloat16}
_BY_NAME = {dtype.name: dtype for dtype in ALL}
_SHORT_NAMES = {f"{dtype.kind}{dtype.itemsize}": dtype.name for dtype in ALL if dtype is not bfloat16}
_SHORT_NAMES |= {letter: name for name, letter in _LETTERS.items()}
# The names of C's types, and NumPy's for Python's.
SYNONYMS = {
    name: dtype.name
    for dtype, names in (
        *((bool, "bool_"), (int8, "byte"), (int16, "short"), (int32, "intc"), (int64, "int_ intp long longlong")),
        *((uint8, "ubyte"), (uint16, "ushort"), (uint32, "uintc"), (uint64, "uint uintp ulong ulonglong")),
        *((float16, "half"), (float32, "single"), (float64, "double"), (complex64, "csingle"), (complex128, "cdouble")),
    )
    for name in names.split()
}
_SHORT_NAMES |= SYNONYMS | {"int": "int64", "q": "int64", "Q": "uint64", "float": "float64", "complex": "complex128"}
KEEP_IN_NUMPY = "Strings, dates, objects, records and masked arrays are out of scope: keep that data in NumPy."
BY_TYPE: dict[type, DType] = {builtins.bool: bool, int: int64, float: float64, complex: complex128}


def _name_of(given: Any) -> str | None:
    if isinstance(given, str):
        return _SHORT_NAMES.get(given.lstrip("=|" + {"little": "<", "big": ">"}[sys.byteorder]), given)
    if isinstance(given, type) and given in BY_TYPE:
        return BY_TYPE[given].name
    numpy = sys.modules.get("numpy")
    if numpy and (isinstance(given, numpy.dtype) or (isinstance(given, type) and issubclass(given, numpy.generic))):
        try:
            return str(numpy.dtype(given).name)
        except TypeError:  # an abstract type, such as `numpy.floating`
            return None
    return None


def as_dtype(given: DTypeLike) -> DType:
    """Return the dtype that a dtype, a name, a Python type or a NumPy dtype stands for."""
    if isinstance(given, DType):
        return given
    name = _name_of(given)
    if name is None:
        advice = f". {KEEP_IN_NUMPY}" if isinstance(given, type | list | dict) else ""
        raise error(
            TypeError, f"expected a dtype such as arrayx.float32, not {type(given).__name__} {shown(given)}{advice}"
        )
    if name not in _BY_NAME:
        raise error(TypeError, f"arrayx has no dtype {name!r}.{suggestion(name, _BY_NAME)} {KEEP_IN_NUMPY}")
    return _BY_NAME[name]


def promote(first: DType, second: DType | complex) -> DType:
    """Return the dtype that holds two dtypes, or that one takes on beside a Python scalar."""
    code: int = (lib.ax_promote_dtypes if isinstance(second, DType) else lib.ax_promote_scalar)(first, second)
    return ALL[code]


def is_same_kind(source: str, target: str) -> builtins.bool:
    """Return whether NumPy's default casting goes from one kind of dtype to another."""
    return KINDS.index(source) <= KINDS.index(target)


def real_of(dtype: DType) -> DType:
    return float32 if dtype is complex64 else float64 if dtype is complex128 else dtype


def supported_on(dtype: DType, device: Device | None) -> DType:
    """Return a dtype, or if it has double precision and the device has not, that of single precision."""
    if device is None or device._has_float64:
        return dtype
    return float32 if dtype is float64 else complex64 if dtype is complex128 else dtype


def require_supported(dtype: DType, device: Device) -> None:
    if (narrower := supported_on(dtype, device)) is not dtype:
        raise error(TypeError, f"'{device}' has no {dtype}; use {narrower}")


def floating_or_default(dtype: DType, device: Device | None = None) -> DType:
    return dtype if dtype.kind in "fc" else supported_on(get_default_dtype(), device)


def computed_as(dtype: DType, device: Device | None = None) -> DType:
    """Return the floating dtype in which a composition keeps its intermediate values."""
    floating = floating_or_default(dtype, device)
    return float32 if floating in HALVES else floating


def integer_range(dtype: DType) -> tuple[int, int]:
    count = 256**dtype.itemsize
    return (-count // 2, count // 2 - 1) if dtype.kind == "i" else (0, count - 1)


# The bits of precision and the largest exponent.
FLOAT_FORMATS = {float16: (11, 15), bfloat16: (8, 127), float32: (24, 127), float64: (53, 1023)}


def get_default_dtype() -> DType:
    """Return the real floating dtype of a result that no argument determines. It starts as float64."""
    code: int = lib.ax_default_float()
    return ALL[code]


def set_default_dtype(dtype: DTypeLike, /) -> None:
    """Set the default real floating dtype for all threads. The default complex dtype follows it."""
    dtype = as_dtype(dtype)
    if dtype.kind != "f":
        raise error(TypeError, f"the default dtype must be real floating, such as float32, not {dtype}")
    lib.ax_set_default_float(dtype)


set_hook("dtypes", ALL)
set_hook("as_dtype", as_dtype)
