"""The elements of arrays as row-major bytes, and those bytes in streams."""

from __future__ import annotations

import io
import math
import sys
from typing import IO, TYPE_CHECKING, Any

from arrayx import ops
from arrayx._conversion import adapt, asarray, is_array
from arrayx._dtypes import DType, real_of, uint8
from arrayx._errors import error
from arrayx._ffi import lib, to_buffer
from arrayx._levels import is_batched
from arrayx.devices import CPU, META, Device

if TYPE_CHECKING:
    from arrayx._array import Array

_CHUNK = 1 << 22


def is_any_array(value: object) -> bool:
    """Return whether `value` is an array of arrayx or of another library."""
    return is_array(value) or hasattr(type(value), "__array__") or hasattr(type(value), "__dlpack__")


def values_of(value: Any, where: str) -> Array:
    """Return the untracked values of any library's array, or say why the one at `where` has none."""
    try:
        x = value if is_array(value) else asarray(value, device=CPU)
    except TypeError:
        dtype = getattr(value, "dtype", None)
        raise error(TypeError, f"{where} has the dtype {dtype}, which has no counterpart in arrayx") from None
    if is_batched(x):
        raise error(ValueError, f"under vmap {where} has values for each member; save the result of vmap instead")
    if x.device is META:
        raise error(ValueError, f"{where} is on 'meta', and so has no data to save")
    return x.detach()


def _raw(dense: Array) -> Array:
    return ops.bitcast(ops.reshape(dense, -1), uint8)


def _swapped(raw: Array, dtype: DType) -> Array:
    return ops.reshape(ops.flip(ops.reshape(raw, (-1, real_of(dtype).itemsize)), axis=1), -1, copy=True)


def to_bytes(x: Array) -> memoryview:
    """Return the little-endian bytes of an untracked array: its own memory, if that is dense."""
    if x.size == 0:
        return memoryview(bytearray())
    x = adapt(x, None, None if x.device.type == "cpu" else CPU, None)
    raw = _raw(x if ops.is_contiguous(x) else ops.cast(x, x.dtype, row_major=True))
    return to_buffer(raw if sys.byteorder == "little" else _swapped(raw, x.dtype))


def write_all(stream: IO[bytes], data: bytes | memoryview) -> None:
    rest = memoryview(data)
    while rest:
        count = stream.write(rest[:_CHUNK])
        rest = rest[count if isinstance(stream, io.RawIOBase) else _CHUNK :]  # only a raw file may take a part


def bytes_left(stream: IO[bytes]) -> int:
    position = stream.tell()
    stream.seek(0, io.SEEK_END)
    end = stream.tell()
    stream.seek(position)
    return end - position


def truncated(what: str, needed: int, found: int) -> ValueError:
    return ValueError(f"it is truncated or corrupt: {what} needs {needed} bytes, and only {found} are there")


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) > lib.AX_MAX_DIMS or max(shape, default=0) > sys.maxsize:
        raise ValueError(f"its header is corrupt: no array can have the shape {shape!r:.100}")


def read_exactly(stream: IO[bytes], count: int, what: str) -> bytearray:
    """Return the next bytes. Memory grows as they arrive, so a false count costs nothing."""
    data = bytearray()
    while len(data) < count:
        if not (chunk := stream.read(min(count - len(data), _CHUNK))):
            raise truncated(what, count, len(data))
        data += chunk
    return data


def read_array(
    source: IO[bytes] | bytearray, dtype: DType, shape: tuple[int, ...], device: Device, *, order: str = "little"
) -> Array:
    """Return a new array, from a source that is known to hold enough bytes."""
    x = ops.empty(shape, dtype=dtype, device=device if device.type == "cpu" else CPU)
    if count := math.prod(shape) * dtype.itemsize:
        raw = _raw(x)
        memory = to_buffer(raw)
        if isinstance(source, bytearray):
            memory[:] = source
        else:
            filled = 0
            while filled < count:
                if not (chunk := source.read(min(count - filled, _CHUNK))):
                    raise truncated("the array", count, filled)
                memory[filled : filled + len(chunk)] = chunk
                filled += len(chunk)
        if dtype.kind == "b":  # a file can hold any byte, and the kernels expect 0 or 1
            x = ops.not_equal(ops.bitcast(x, uint8), 0)
        elif order != sys.byteorder:
            ops.assign(raw, _swapped(raw, dtype))
    return adapt(x, None, device, None)
