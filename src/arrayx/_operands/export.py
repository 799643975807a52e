"""Arrays handed to other libraries: through DLPack, and to NumPy."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx._base.loading import loaded
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import concrete, is_batched
from arrayx._dispatch.sharing import watch_saved
from arrayx._dispatch.subclasses import with_memory
from arrayx._dtypes import bfloat16, uint8, uint16
from arrayx._ffi import to_buffer, to_capsule
from arrayx._operands.conversion import DLPACK_CPU, DLPACK_VERSION, is_array
from arrayx.backend import kind_named
from arrayx.devices import CPU

if TYPE_CHECKING:
    from arrayx._base.typing import Array


def require_untracked(x: Array) -> None:
    if is_batched(x):
        raise error(BufferError, "under vmap an array has values for each member, and so cannot be exported")
    if x._tracker is not None:
        raise error(BufferError, "exporting a tracked array would lose its gradient; call detach() first")


def on_host(x: Array) -> Array:
    """Return an untracked array whose bytes Python can read, which for an accelerator's is a copy."""
    return ops.transfer(x, CPU) if x.device._is_accelerator else x


def exported(value: Any) -> Any:
    """Return a value with NumPy's arrays in place of ours, also in lists, for NumPy to show or write as text."""
    if type(value) in (list, tuple):
        return type(value)(map(exported, value))
    return (
        to_numpy(on_host(concrete(value)), None, None)[() if value._is_scalar else ...]
        if is_array(value) and not is_batched(value)
        else value
    )


def bytes_of(x: Array) -> memoryview:
    """Return an untracked array's elements in row-major order. They are shared, if it is dense and on the host."""
    if not x.size:
        return memoryview(bytearray())
    dense = on_host(with_memory(x))
    return to_buffer(ops.bitcast(ops.reshape(dense, -1, copy=None if ops.is_contiguous(dense) else True), uint8))


def dlpack_device(x: Array) -> tuple[int, int]:
    """Every logical CPU is DLPack's one CPU."""
    if x.device._is_accelerator:
        return kind_named(x.device.type).DLPACK_TYPE, x.device.index
    if x.device.type != "cpu":
        raise error(BufferError, f"an array on '{x.device}' has no data to export; use a device that holds data")
    return DLPACK_CPU


def _obstacle(x: Array, versioned: bool) -> str | None:
    """Return why a capsule cannot describe `x` as it is."""
    if x._is_wrapper:
        return "it has no memory of its own"
    if any(stride % x.dtype.itemsize for stride, length in zip(x._strides, x.shape, strict=True) if length > 1):
        return "its strides are not whole numbers of elements"
    if x._read_only and not versioned:
        return "it is read-only, which a capsule from before DLPack 1.0 cannot say"
    return None


def to_dlpack(
    x: Array, stream: object, max_version: tuple[int, int] | None, dl_device: tuple[int, int] | None, copy: bool | None
) -> Any:
    require_untracked(x)
    device = dlpack_device(x)
    if stream is not None and not x.device._is_accelerator:
        raise error(ValueError, f"stream must be None on '{x.device}', not {shown(stream)}")
    is_moved = dl_device is not None and tuple(dl_device) != device
    if is_moved and tuple(dl_device or ()) != DLPACK_CPU:
        allowed = " and ".join(map(str, dict.fromkeys((device, DLPACK_CPU))))
        raise error(BufferError, f"cannot export to DLPack device {shown(dl_device)}, only to {allowed}")
    major, _ = (0, 0) if max_version is None else max_version
    versioned = bool(major >= DLPACK_VERSION[0])
    obstacle = f"it is on '{x.device}'" if is_moved else _obstacle(x, versioned)
    if obstacle and copy is not None and not copy:
        raise error(BufferError, f"the array cannot be exported without a copy, as {obstacle}")
    copied = bool(copy or obstacle)
    x = (
        on_host(with_memory(x))
        if is_moved
        else with_memory(x)
        if x._is_wrapper
        else ops.cast(x, x.dtype)
        if copied
        else x
    )
    watch_saved(x)
    if not x.device._is_accelerator:
        return to_capsule(x, versioned, copied, None)
    listeners.on_export(x)
    return to_capsule(x, versioned, copied, loaded("accelerator").place_of(x, stream))


def cuda_interface(x: Array) -> dict[str, Any]:
    if x.device.type != "cuda" or x._is_wrapper or x.dtype is bfloat16:
        raise AttributeError("only a plain array on 'cuda', of a dtype that NumPy has, has __cuda_array_interface__")
    require_untracked(x)
    watch_saved(x)
    listeners.on_export(x)
    return loaded("cuda_interface").described(x)  # type: ignore[no-any-return]


def to_numpy(x: Array, dtype: Any, copy: bool | None) -> Any:
    import numpy

    require_untracked(x)
    if x.device._is_accelerator:
        raise error(TypeError, f"NumPy cannot read an array on '{x.device}'; copy it first with to_device('cpu')")
    if x.device.type != "cpu":
        raise error(ValueError, f"an array on '{x.device}' has no data to give NumPy; use a device that holds data")
    if x._is_wrapper and copy is False:
        raise error(ValueError, f"this {type(x).__name__} has no memory of its own to share; use copy=None")
    x = with_memory(x)
    if not copy:
        watch_saved(x)
    if x.dtype is not bfloat16:
        shared = numpy.asarray(to_buffer(x))
    elif ml_dtypes := sys.modules.get("ml_dtypes"):
        shared = numpy.asarray(to_buffer(ops.bitcast(x, uint16))).view(ml_dtypes.bfloat16)
    elif dtype is not None and copy is not False:
        shared = numpy.asarray(to_buffer(ops.cast(x, "float32")))
    else:
        raise error(TypeError, "NumPy has no bfloat16; convert with astype(x, float32), or import ml_dtypes")
    return numpy.asarray(shared, dtype=dtype, copy=copy)
