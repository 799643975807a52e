"""The classes of arrays, scalars and dtypes, and questions about them."""

from __future__ import annotations

import builtins
import math
import sys
from numbers import Number
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import _dtypes, ops
from arrayx._array import Array as _Array
from arrayx._base.errors import error
from arrayx._dtypes import (
    ALL,
    BY_TYPE,
    FLOAT_FORMATS,
    KEEP_IN_NUMPY,
    DType,
    as_dtype,
    get_default_dtype,
    integer_range,
    promote,
)
from arrayx._ffi import set_scalar
from arrayx._operands import conversion
from arrayx._operands.arguments import (
    as_ints,
)
from arrayx._operands.conversion import as_arrays, is_array, is_numpy, is_weak, may_cast
from arrayx._standard import data_types
from arrayx._standard.data_types import isdtype
from arrayx.devices import META
from arrayx.numpy._arguments import is_byte_swapped
from arrayx.numpy._creation import array, empty, frombuffer

if TYPE_CHECKING:
    from arrayx._base.typing import DTypeLike

__all__ = [
    "bfloat16",
    "bool",
    "bool_",
    "byte",
    "can_cast",
    "cdouble",
    "character",
    "common_type",
    "complex64",
    "complex128",
    "complex_",
    "complexfloating",
    "csingle",
    "double",
    "dtype",
    "finfo",
    "flexible",
    "float16",
    "float32",
    "float64",
    "float_",
    "floating",
    "generic",
    "half",
    "iinfo",
    "inexact",
    "int8",
    "int16",
    "int32",
    "int64",
    "int_",
    "intc",
    "integer",
    "intp",
    "iscomplexobj",
    "isdtype",
    "isrealobj",
    "isscalar",
    "issubdtype",
    "iterable",
    "long",
    "longlong",
    "min_scalar_type",
    "ndarray",
    "number",
    "object_",
    "promote_types",
    "result_type",
    "short",
    "signedinteger",
    "single",
    "ubyte",
    "uint",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "uintc",
    "uintp",
    "ulong",
    "ulonglong",
    "unsignedinteger",
    "ushort",
]  # fmt: skip


class _ArrayType(type):
    def __instancecheck__(cls, x: object) -> builtins.bool:
        return not x._is_scalar if is_array(x) else is_numpy(x, "ndarray")

    def __subclasscheck__(cls, kind: type) -> builtins.bool:
        return issubclass(kind, _Array)

    def __eq__(cls, other: object) -> builtins.bool:
        return other is cls or other is _Array

    def __hash__(cls) -> int:
        return hash(_Array)

    def __getitem__(cls, parameters: object) -> type:
        return cls


class ndarray(_Array, metaclass=_ArrayType):
    """What every array that is not a scalar is an instance of, NumPy's too. Calling it is like `empty`."""

    __slots__ = ()

    def __new__(
        cls,
        shape: Any,
        dtype: DTypeLike | None = None,
        buffer: Any = None,
        offset: int = 0,
        strides: Any = None,
        order: str | None = None,
    ) -> Any:
        if buffer is None and strides is None:
            return empty(shape, dtype, order or "C")
        plan = empty(shape, dtype, order or "C", device=META)
        steps = plan._strides if strides is None else as_ints(strides)
        if buffer is None or any(step % plan.itemsize for step in steps):
            raise error(ValueError, "strides need a buffer, and must be multiples of the item size")
        first = offset % plan.itemsize
        elements = frombuffer(
            buffer := memoryview(buffer.data if is_array(buffer) else buffer),
            plan.dtype,
            (buffer.nbytes - first) // plan.itemsize,
            first,
        )
        return ops.strided(elements, plan.shape, [step // plan.itemsize for step in steps], offset // plan.itemsize)

    def __init_subclass__(cls) -> None:
        raise TypeError("arrayx.numpy.ndarray has no subclasses; subclass arrayx.Array, and use as_subclass()")


class _ScalarType(type):
    _dtype: DType | None = None

    def __call__(cls, value: Any = 0, *imaginary: Any) -> Any:
        if cls._dtype is None:
            advice = f" {KEEP_IN_NUMPY}" * issubclass(cls, flexible | object_)
            raise TypeError(f"cannot create {cls.__name__!r} instances.{advice}")
        return set_scalar(array(complex(value, *imaginary) if imaginary else value, cls._dtype), True)

    def __instancecheck__(cls, x: object) -> builtins.bool:
        if is_array(x):
            return x._is_scalar and issubclass(_TYPES[x.dtype.name], cls)
        return is_numpy(x, "generic") and issubclass(_type_of(type(x)), cls)

    def __subclasscheck__(cls, kind: type) -> builtins.bool:
        """NumPy's own classes count too, as `dtype.type` is one."""
        return super().__subclasscheck__(
            _type_of(kind)
            if getattr(kind, "__module__", None) == "numpy" and issubclass(kind, sys.modules["numpy"].generic)
            else kind
        )

    def __eq__(cls, other: object) -> builtins.bool:
        if not isinstance(other, type):
            return NotImplemented
        return other is cls or other is getattr(sys.modules.get("numpy"), cls.__name__, None)

    __hash__ = type.__hash__

    @property
    def dtype(cls) -> Any:
        """NumPy's counterpart, by which other libraries take this class for a dtype."""
        if cls._dtype is None:
            raise AttributeError(f"{cls.__name__} is abstract, and has no dtype")
        return cls._dtype.dtype


class generic(metaclass=_ScalarType):
    """The base of the scalar types. A scalar is a 0-d `Array`, and an instance of the type of its dtype."""


class number(generic):
    """The base of the numeric scalar types."""


class integer(number):
    """The base of the integer scalar types."""


class signedinteger(integer):
    """The base of the signed integer scalar types."""


class unsignedinteger(integer):
    """The base of the unsigned integer scalar types."""


class inexact(number):
    """The base of the real and complex floating scalar types."""


class floating(inexact):
    """The base of the real floating scalar types."""


class complexfloating(inexact):
    """The base of the complex scalar types."""


class flexible(generic):
    """The base of the types of text and records, which no array here has."""


class character(flexible):
    """The base of the types of text, which no array here has."""


class object_(generic):
    """The type of Python objects, which no array here has."""


_BASES = {"b": generic, "i": signedinteger, "u": unsignedinteger, "f": floating, "c": complexfloating}


def _scalar_type(of: DType) -> Any:
    members = {"_dtype": of, "__doc__": f"Converts to a scalar or an array of {of}, and stands for that dtype."}
    BY_TYPE[made := _ScalarType(of.name, (_BASES[of.kind],), members | {"__module__": "arrayx.numpy"})] = of
    return made


_TYPES = {each.name: _scalar_type(each) for each in ALL}
bool = bool_ = _TYPES["bool"]
int8 = byte = _TYPES["int8"]
int16 = short = _TYPES["int16"]
int32 = intc = _TYPES["int32"]
int64 = int_ = intp = long = longlong = _TYPES["int64"]
uint8 = ubyte = _TYPES["uint8"]
uint16 = ushort = _TYPES["uint16"]
uint32 = uintc = _TYPES["uint32"]
uint64 = uint = uintp = ulong = ulonglong = _TYPES["uint64"]
float16 = half = _TYPES["float16"]
bfloat16 = _TYPES["bfloat16"]
float32 = single = _TYPES["float32"]
float64 = double = float_ = _TYPES["float64"]
complex64 = csingle = _TYPES["complex64"]
complex128 = cdouble = complex_ = _TYPES["complex128"]


class _Rows(NamedTuple):
    """A dtype with a shape, which `fromiter` takes."""

    subdtype: tuple[DType, tuple[int, ...]]


class _DTypeType(type):
    def __instancecheck__(cls, x: object) -> builtins.bool:
        return isinstance(x, DType) or is_numpy(x, "dtype")

    def __getitem__(cls, parameters: object) -> type:
        return cls


class dtype(metaclass=_DTypeType):
    """Calling it gives the `DType` that a name or a type stands for."""

    def __new__(cls, dtype: Any, align: builtins.bool = False, copy: builtins.bool = False) -> Any:
        if isinstance(dtype, tuple):
            return _Rows((as_dtype(dtype[0]), as_ints(dtype[1])))
        if is_byte_swapped(dtype):  # which serves only to read bytes
            return as_dtype(dtype[1:]).newbyteorder() if isinstance(dtype, str) else dtype
        return get_default_dtype() if dtype is None else as_dtype(dtype)


def _type_of(given: Any) -> Any:
    """Return the scalar type for a dtype or a class. That of text, dates or objects is only `generic`."""
    if isinstance(given, _ScalarType):
        return given
    if (
        isinstance(given, type)
        and given.__module__ == "numpy"
        and isinstance(found := globals().get(given.__name__), _ScalarType)
    ):
        return found
    if isinstance(given, type) or is_numpy(given, "dtype"):
        return next((_TYPES[each.name] for each in ALL if each == given), _Other)
    return _TYPES[as_dtype(given).name]


class _Other(generic):
    pass


def issubdtype(arg1: Any, arg2: Any) -> builtins.bool:
    """Return whether one dtype or scalar type is at or below another in the hierarchy."""
    first, second = _type_of(arg1), _type_of(arg2)
    if first is _Other and second in (_Other, character, flexible, object_):
        numpy = sys.modules["numpy"]
        return builtins.bool(numpy.issubdtype(arg1, arg2 if second is _Other else getattr(numpy, second.__name__)))
    return issubclass(first, second)


def result_type(*arrays_and_dtypes: Any) -> DType:
    """Return the dtype that promotion gives. A Python number counts only by its kind."""
    return data_types.result_type(*arrays_and_dtypes)


def promote_types(type1: DTypeLike, type2: DTypeLike, /) -> DType:
    """Return the smallest dtype that holds both."""
    return promote(as_dtype(type1), as_dtype(type2))


def can_cast(from_: Any, to: DTypeLike, casting: str = "safe") -> builtins.bool:
    """Return whether a rule allows a cast: `"no"`, `"equiv"`, `"safe"`, `"same_kind"` or `"unsafe"`."""
    if is_weak(from_):
        raise error(TypeError, "a Python number has no dtype; give a dtype or an array")
    return may_cast(result_type(from_), as_dtype(to), casting)


def min_scalar_type(a: Any, /) -> DType:
    """Return the smallest dtype of its kind that holds a scalar, or for an array, its dtype."""
    x = conversion.asarray(a)
    if x.ndim or x.dtype.kind == "b":
        return x.dtype
    value = x.item()
    if x.dtype.kind in "iu":
        kind = "i" if value < 0 else "u"
        return next(t for t in ALL if t.kind == kind and integer_range(t)[0] <= value <= integer_range(t)[1])
    size = max((abs(part) for part in (value.real, value.imag) if math.isfinite(part)), default=0)
    fitting = (t for t in ALL if t.kind == x.dtype.kind and t is not _dtypes.bfloat16)
    return next(t for t in fitting if size <= data_types.finfo(t).max)


def common_type(*arrays: Any) -> Any:
    """Return the floating scalar type that holds all the arrays. Integers count as float64."""
    dtypes = [_dtypes.float64 if x.dtype.kind in "iu" else x.dtype for x in as_arrays(*arrays)]
    return _TYPES[result_type(*dtypes, _dtypes.float16).name]


class finfo:
    """The limits of a floating dtype, or of the parts of a complex one, as Python numbers."""

    def __init__(self, dtype: Any) -> None:
        info = data_types.finfo(type(dtype) if is_weak(dtype) else dtype)
        self.bits, self.eps, self.max, self.min, self.smallest_normal, self.dtype = info
        digits, top = FLOAT_FORMATS[self.dtype]
        self.tiny, self.smallest_subnormal, self.epsneg = (
            info.smallest_normal,
            info.smallest_normal * info.eps,
            info.eps / 2,
        )
        self.nmant, self.machep, self.negep, self.maxexp, self.minexp = (
            digits - 1,
            1 - digits,
            -digits,
            top + 1,
            1 - top,
        )
        self.nexp = self.iexp = self.bits - digits
        self.precision = int(-math.log10(self.eps))
        self.resolution = 10.0**-self.precision

    def __repr__(self) -> str:
        return f"finfo(resolution={self.resolution}, min={self.min}, max={self.max}, dtype={self.dtype})"


class iinfo:
    """The limits of an integer dtype."""

    def __init__(self, int_type: Any) -> None:
        self.bits, self.max, self.min, self.dtype = data_types.iinfo(type(int_type) if is_weak(int_type) else int_type)
        self.kind = self.dtype.kind

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, dtype={self.dtype})"


def isscalar(element: Any) -> builtins.bool:
    """Return whether it is a scalar, a Python number or text."""
    return isinstance(element, generic) or isinstance(element, Number | str | bytes | memoryview)  # noqa: SIM101


def iterable(y: Any) -> builtins.bool:
    """Return whether it can be iterated over."""
    try:
        iter(y)
    except TypeError:
        return False
    return True


def iscomplexobj(x: Any) -> builtins.bool:
    """Return whether its dtype is complex."""
    if x is None or isinstance(x, str | bytes):
        return False
    return getattr(x.dtype if hasattr(x, "dtype") else conversion.asarray(x).dtype, "kind", None) == "c"


def isrealobj(x: Any) -> builtins.bool:
    """Return whether its dtype is not complex."""
    return not iscomplexobj(x)
