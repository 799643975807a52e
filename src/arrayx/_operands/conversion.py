"""Python data and other libraries' arrays, as arrayx arrays."""

from __future__ import annotations

import numbers
import operator
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeGuard, TypeVar, cast

from arrayx import ops
from arrayx._base.errors import error
from arrayx._base.loading import loaded
from arrayx._base.sizes import is_symbol
from arrayx._dispatch.events import listeners
from arrayx._dtypes import ALL, KEEP_IN_NUMPY, DType, as_dtype, bfloat16, int64, is_same_kind, promote, supported_on
from arrayx._ffi import Handle, active, from_buffer, from_capsule, from_nested, lib, set_hook, set_scalar
from arrayx._operands.arguments import as_tuple, require_choice
from arrayx._operands.foreign import in_one_piece, require_unmasked, with_signs_applied
from arrayx.backend import KINDS, kind_named
from arrayx.devices import CPU, Device, as_device, device_available

if TYPE_CHECKING:
    from arrayx._base.typing import Array, DeviceLike, DTypeLike

    _Converted = dict[int, tuple[object, Array]]  # by `id`, with the object to keep that its own

_Imported = TypeVar("_Imported", bound="tuple[Any, ...] | None")

SCALAR_TYPES = (bool, int, float, complex)
NUMPY_SCALARS: dict[type, DType] = {}  # empty until one is met
DLPACK_CPU = 1, 0
DLPACK_VERSION = (1, 0)
_DLPACK_MANAGED = 13
_FEW = 64
# The standard asks for the first. Arrow raises the second, and older producers the third.
_DLPACK_REFUSALS = (BufferError, TypeError, RuntimeError)


def is_array(obj: object) -> TypeGuard[Array]:
    return isinstance(obj, Handle)


def is_numpy(obj: object, *types: str) -> bool:
    """Return whether `obj` is of one of NumPy's types, without importing NumPy."""
    numpy = sys.modules.get("numpy")
    return numpy is not None and any(isinstance(obj, getattr(numpy, name)) for name in types)


def learn_numpy_scalars() -> None:
    """List the types of NumPy's scalars, so that the bridge reads them itself."""
    if not NUMPY_SCALARS and (numpy := sys.modules.get("numpy")) and hasattr(numpy, "dtype"):
        names = [*(dtype.name for dtype in ALL if dtype is not bfloat16), "longlong", "ulonglong"]
        NUMPY_SCALARS.update({numpy.dtype(name).type: as_dtype(numpy.dtype(name)) for name in names})


def is_weak(obj: object) -> TypeGuard[complex]:
    """Return whether `obj` is a Python number, which has a kind but no dtype."""
    return type(obj) in SCALAR_TYPES or (isinstance(obj, SCALAR_TYPES) and not is_numpy(obj, "generic"))


def as_scalar(obj: Any) -> complex:
    """Return the Python number that a 0-d array or another kind of number holds."""
    if is_array(obj) and obj._tracker is not None and obj.dtype.kind in "fc":
        raise error(TypeError, "this argument is a plain number, and would lose a gradient; call detach() first")
    if getattr(obj, "ndim", None) == 0 and hasattr(obj, "item"):
        require_unmasked(obj)
        obj = obj.item()
    if isinstance(obj, SCALAR_TYPES) and not is_symbol(obj):
        return obj
    if isinstance(obj, numbers.Integral):
        return operator.index(obj)
    if isinstance(obj, numbers.Real):
        return float(obj)
    given = f"shape {obj.shape}" if hasattr(obj, "shape") else type(obj).__name__
    raise error(TypeError, f"expected a number or a 0-d array, not {given}")


def _refuse_copy(reason: str) -> Exception:
    return error(ValueError, f"{reason} needs a copy, and copy=False forbids one; use copy=None")


def adapt(x: Array, dtype: DType | None, device: Device | None, copy: bool | None) -> Array:
    """Return `x` with a dtype and on a device, where these are given; as itself if `copy` and they allow it."""
    if device is not None and device is not x.device:
        if copy is False:
            raise _refuse_copy(f"moving from '{x.device}' to '{device}'")
        if dtype is not None and supported_on(x.dtype, device) is not x.dtype:
            x = ops.cast(x, dtype)
        x, copy = ops.transfer(x, device), None
    if dtype is not None and dtype is not x.dtype:
        if copy is False:
            raise _refuse_copy(f"converting {x.dtype} to {dtype}")
        return ops.cast(x, dtype)
    return ops.cast(x, x.dtype) if copy else x


def _announced(imported: _Imported, source: object) -> _Imported:
    """Tell the modes of an import. One may answer with the array that it has for that memory."""
    if imported is None or not active.modes or (x := listeners.on_import(imported[0], source)) is None:
        return imported
    return cast("_Imported", (x, imported[1]))


def _import_buffer(obj: Any, host: Device) -> tuple[Array, bool] | None:
    if not is_numpy(obj, "ndarray", "generic"):
        try:
            return _announced(from_buffer(obj, host), obj)
        except BufferError:
            if hasattr(obj, "__dlpack__"):  # which has more dtypes and devices
                return None
            raise
    learn_numpy_scalars()
    if obj.dtype.kind == "V" and obj.dtype.name == "bfloat16":  # an extension, which no buffer format names
        bits, copied = _announced(from_buffer(bare := obj.view("uint16"), host), bare) or (obj, False)
        return ops.bitcast(bits, bfloat16), copied
    if obj.dtype.kind not in "biufc" or obj.dtype.char in "gG":
        advice = "give a dtype to convert it to" if obj.dtype.char in "gGO" else "convert it with its astype first"
        raise error(TypeError, f"NumPy's dtype {obj.dtype} has no counterpart; {advice}, or keep that data in NumPy")
    return _announced(from_buffer(obj, host), obj)


def _is_immutable(obj: Any) -> bool:
    """Ask an object's buffer, as a legacy capsule has no read-only flag."""
    try:
        return memoryview(obj).readonly
    except (TypeError, ValueError, BufferError) as refusal:
        return not isinstance(refusal, TypeError)


def _has_only_cuda_interface(obj: Any) -> bool:
    """Managed memory counts, as DLPack does not say on which GPU it is."""
    is_managed = hasattr(type(obj), "__dlpack_device__") and obj.__dlpack_device__()[0] == _DLPACK_MANAGED
    has_no_other = is_managed or not (hasattr(obj, "__dlpack__") or isinstance(obj, type))
    return has_no_other and hasattr(obj, "__cuda_array_interface__")


def _accelerator_of(obj: Any) -> Device | None:
    """Return the device of another library's array, if that is an accelerator that arrayx has too."""
    if _has_only_cuda_interface(obj):
        return loaded("cuda_interface").device_of(obj)  # type: ignore[no-any-return]
    code, index = obj.__dlpack_device__() if hasattr(obj, "__dlpack_device__") else DLPACK_CPU
    names = [f"{kind}:{index}" for kind in KINDS if code != DLPACK_CPU[0] and code == kind_named(kind).DLPACK_TYPE]
    return next(map(Device, filter(device_available, names)), None)


def _import_on_accelerator(obj: Any, copy: bool | None) -> tuple[Array, bool] | None:
    if (device := _accelerator_of(obj)) is None:
        return None
    if _has_only_cuda_interface(obj):
        return loaded("cuda_interface").imported(obj), False
    options = {} if (stream := kind_named(device.type).DLPACK_STREAM) is None else {"stream": stream}
    try:
        capsule = obj.__dlpack__(max_version=DLPACK_VERSION, **options, **({"copy": False} if copy is False else {}))
    except TypeError:
        capsule = obj.__dlpack__(**options)
    try:
        return loaded("accelerator").imported(capsule, device)  # type: ignore[no-any-return]
    except BufferError:
        if copy is False:
            raise
        return None  # its producer may still copy it to the CPU


def _import_dlpack(obj: Any, host: Device, copy: bool | None) -> tuple[Array, bool]:
    if (signed := with_signs_applied(obj)) is not obj:
        if copy is False:
            raise _refuse_copy("a tensor that is lazily negated or conjugated")
        return _import_dlpack(signed, host, copy)[0], True
    if shared := _import_on_accelerator(obj, copy):
        return shared
    options: dict[str, Any] = {"max_version": DLPACK_VERSION}
    if copy is False:
        options["copy"] = False
    if hasattr(obj, "__dlpack_device__") and obj.__dlpack_device__()[0] != DLPACK_CPU[0]:
        options["dl_device"] = DLPACK_CPU
    try:
        capsule = obj.__dlpack__(**options)
    except TypeError as refusal:
        if type(refusal) is not TypeError:  # Arrow's, for data that DLPack cannot describe
            raise
        capsule = obj.__dlpack__()  # a producer from before DLPack 1.0 takes none of the options
    x, copied = _announced(from_capsule(capsule, host, DLPACK_CPU[0]), obj)
    is_legacy = "versioned" not in repr(capsule)
    return (ops.broadcast_to(x, x.shape) if is_legacy and _is_immutable(obj) else x), copied


def _suits_numpy(obj: object) -> bool:
    return (hasattr(obj, "__array__") or hasattr(obj, "__array_interface__")) and not isinstance(obj, type)


def _import(obj: Any, host: Device, copy: bool | None) -> tuple[Array, bool] | None:
    """Return an array over the memory of another library's, and whether that is a copy made for us."""
    if imported := _import_buffer(obj, host):
        return imported
    try:
        return _import_dlpack(obj, host, copy) if hasattr(obj, "__dlpack__") else _import_on_accelerator(obj, copy)
    except _DLPACK_REFUSALS:
        if _suits_numpy(obj):
            return None
        raise


def _as_ndarray(obj: Any, dtype: DType | None, copy: bool | None) -> Any:
    import numpy

    values = numpy.array(in_one_piece(obj), copy=False if copy is False else None, subok=True)
    # pandas and Arrow give NaN for a missing number of any dtype.
    if dtype and dtype.kind in "biu" and values.dtype.kind == "f" and numpy.isnan(values).any():
        raise error(
            ValueError,
            f"this {type(obj).__name__} has missing values, which {dtype} cannot hold; "
            "fill or drop them, or use a floating dtype",
        )
    return values


def _host_for(device: Device) -> Device:
    return device if device.type == "cpu" else CPU


def _settle(imported: tuple[Array, bool], dtype: DType | None, device: Device, copy: bool | None) -> Array:
    x, copied = imported
    if copied and copy is False:
        raise _refuse_copy("importing this data")
    return adapt(set_scalar(x, False), dtype, device, None if copied and not x._read_only else copy)


def _is_sequence(obj: object) -> TypeGuard[Sequence[Any]]:
    return isinstance(obj, Sequence) and not isinstance(obj, str)


def _check_depth(depth: int) -> None:
    if depth > lib.AX_MAX_DIMS:
        raise error(ValueError, f"the lists are nested more than {lib.AX_MAX_DIMS} deep, or contain themselves")


def _device_within(obj: object, depth: int = 0, searched: set[int] | None = None) -> Device | None:
    """Return the device of the first array in nested lists. One that appears many times is searched once."""
    if not isinstance(obj, list | tuple):
        return obj.device if is_array(obj) else None
    _check_depth(depth + 1)
    searched = set() if searched is None else searched
    if id(obj) in searched or not any(issubclass(kind, list | tuple | Handle) for kind in set(map(type, obj))):
        return None
    found = next(filter(None, (_device_within(item, depth + 1, searched) for item in obj)), None)
    searched.add(id(obj))
    return found


def _home_of(obj: object) -> Device | None:
    """Return the accelerator on which another library's array, or a list that starts with one, stays by default."""
    first = obj[0] if type(obj) in (list, tuple) and obj else obj  # type: ignore[index]
    return None if isinstance(first, type) or is_numpy(first, "ndarray") else _accelerator_of(first)


def _stacked(items: Sequence[Any], dtype: DType | None, device: Device, depth: int, done: _Converted) -> Array:
    """Each item is converted once, however often it appears. NumPy gathers its own, if they are all alike."""
    numpy: Any = sys.modules.get("numpy")
    is_bare = numpy and (type(items[0]) is numpy.ndarray or is_numpy(items[0], "number", "bool_"))  # with no mask
    if is_bare and len(set(map(type, items))) == 1 == len(set(map(operator.attrgetter("dtype", "shape"), items))):
        return _convert(numpy.array(items), dtype, device, None, depth, done)
    for item in items:
        if id(item) not in done:
            x = adapt(item, dtype, None, None) if is_array(item) else _convert(item, dtype, device, None, depth, done)
            done[id(item)] = item, x
            if item is items[0]:  # a result that is too large is refused before the others are converted
                ops.empty((len(items), *x.shape), dtype=x.dtype, device=x.device)
    return ops.stack(tuple(done[id(item)][1] for item in items))


def _convert(obj: Any, dtype: DType | None, device: Device, copy: bool | None, depth: int, done: _Converted) -> Array:
    _check_depth(depth)
    require_unmasked(obj)
    if dtype and is_numpy(obj, "ndarray", "generic") and obj.dtype.char in "gGO":
        obj = obj.astype(complex if obj.dtype.char == "G" else float) if obj.dtype.char != "O" else obj.tolist()
        if copy is False:
            raise _refuse_copy("converting this NumPy dtype")
    is_plain = isinstance(obj, list | tuple) or is_weak(obj)
    if not is_plain and (imported := _import(obj, _host_for(device), copy)):
        return _settle(imported, dtype, device, True if copy is None and is_numpy(obj, "generic") else copy)
    if not is_plain and _suits_numpy(obj):
        return _convert(_as_ndarray(obj, dtype, copy), dtype, device, copy, depth, done)
    if not (is_plain or _is_sequence(obj) or isinstance(obj, numbers.Real)):
        given = type(obj).__name__
        raise error(TypeError, f"cannot make an array from {given}; give numbers, lists or an array. {KEEP_IN_NUMPY}")
    if copy is False:
        raise _refuse_copy(f"making an array from {type(obj).__name__}")
    if is_symbol(obj):
        return set_scalar(ops.full((), obj, dtype=dtype, device=device), False)
    if not is_plain:
        obj = as_tuple(obj) if _is_sequence(obj) else as_scalar(obj)
    x = from_nested(obj, dtype, _host_for(device))
    if x is None:
        return _stacked(obj, dtype, device, depth + 1, done)
    return adapt(x, dtype or supported_on(x.dtype, device), device, None)


def _of_numbers(obj: Any) -> Array | None:
    """Return an array for one of NumPy's scalars, or for a short list of numbers and arrays on the CPU; else None."""
    if dtype := NUMPY_SCALARS.get(type(obj)):
        return from_nested(obj.item(), dtype, CPU)
    if (type(obj) is not list and type(obj) is not tuple) or not 0 < len(obj) <= _FEW:
        return None
    if not isinstance(obj[0], Handle) and not any(map(is_array, obj)):
        return from_nested(obj, None, CPU)
    items = []
    for item in obj:
        if not isinstance(item, Handle):
            item = from_nested(item, None, CPU) if type(item) in SCALAR_TYPES else None
        if item is None or item.device is not CPU:
            return None
        items.append(item)
    return ops.stack(items)


def may_cast(source: DType, target: DType, casting: str) -> bool:
    require_choice("casting", casting, ("unsafe", "same_kind", "safe", "equiv", "no"))
    if casting == "same_kind":
        return is_same_kind(source.kind, target.kind)
    return casting == "unsafe" or (promote(source, target) if casting == "safe" else source) is target


def _as_flag(copy: bool | None) -> bool | None:
    if isinstance(copy, str):
        raise error(TypeError, f"copy must be True, False or None, not {copy!r}")
    return None if copy is None else bool(copy)


def asarray(
    obj: Any, /, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None, copy: bool | None = None
) -> Array:
    """The public `asarray`, except that a scalar stays one. Compositions use it on their arguments and results."""
    if dtype is None and device is None and copy is None and isinstance(obj, Handle):
        return obj  # type: ignore[return-value]
    wanted = None if dtype is None else as_dtype(dtype)
    target = None if device is None else Device(device)
    if is_array(obj):
        return adapt(obj, wanted, target, _as_flag(copy))
    default = as_device(target)
    if copy is None and default.type == "cpu" and (type(obj) is list or type(obj) in SCALAR_TYPES):
        x = from_nested(obj, wanted, default)
        if x is not None:
            return x
    if (
        copy is not False
        and wanted is None
        and default is CPU
        and not active.modes
        and (x := _of_numbers(obj)) is not None
    ):
        return adapt(x, None, target, None)
    place = _device_within(obj) or (target is None and _home_of(obj)) or default
    return adapt(_convert(obj, wanted, place, _as_flag(copy), 0, {}), None, target, None)


def from_dlpack(x: Any, /, *, device: DeviceLike | None = None, copy: bool | None = None) -> Array:
    """Return an array over the memory of an object that has `__dlpack__`. It is read-only if that memory is."""
    target = None if device is None else Device(device)
    if is_array(x):
        if copy is False and target not in (None, x.device):
            raise error(BufferError, f"moving from '{x.device}' to '{target}' needs a copy; use copy=None")
        return adapt(ops.subview(x, ...), None, target, _as_flag(copy))
    if not hasattr(x, "__dlpack__"):
        raise error(AttributeError, f"{type(x).__name__} has no __dlpack__ method; pass an array, or use asarray()")
    require_unmasked(x)
    place = target or _accelerator_of(x) or CPU
    shared = _import_dlpack(x, _host_for(place), copy)
    if copy is False and shared[0].device is not place:
        raise error(BufferError, f"moving from '{shared[0].device}' to '{place}' needs a copy; use copy=None")
    return _settle(shared, None, place, _as_flag(copy))


def as_operand(obj: Any, device: Device | None, dtype: DType | None = None) -> Array:
    """Return an argument as an array. Python data goes to `device`, as `dtype`; other arrays stay as they are."""
    if is_array(obj):
        return obj
    if hasattr(type(obj), "__arrayx_dispatch__"):  # it stands for an array, and will answer the op itself
        return cast("Array", obj)
    if device is not None and dtype is None and not device._has_float64 and is_numpy(obj, "inexact"):
        dtype = supported_on(asarray(obj, device=CPU).dtype, device)
    if is_numpy(obj, "generic") or not (hasattr(obj, "__array__") or hasattr(obj, "__dlpack__")):
        return asarray(obj, dtype=dtype, device=_device_within(obj) or _home_of(obj) or device)
    is_checked = dtype is not None and dtype.kind in "biu" and not is_numpy(obj, "ndarray")  # for missing values
    return asarray(obj, dtype=dtype if is_checked else None, device=_home_of(obj) or (CPU if device else None))


def as_indices(obj: Any, device: Device | None) -> Array:
    """Return an argument that holds positions as an array. Those of another library go to `device`."""
    if is_array(obj):
        return obj
    indices = asarray(obj, device=device)
    return ops.cast(indices, int64) if indices.size == 0 and not hasattr(obj, "dtype") else indices


def as_arrays(*objects: Any) -> tuple[Array, ...]:
    """Return the array arguments of a composition as arrays."""
    device = next((obj.device for obj in objects if is_array(obj)), None)
    return tuple(as_operand(obj, device) for obj in objects)


set_hook("as_scalar", as_scalar)
set_hook("numpy_scalars", NUMPY_SCALARS)
