"""The safetensors format, through the entry points of its library that take raw bytes and need no NumPy."""

from __future__ import annotations

import ctypes
import json
from functools import cache
from typing import IO, TYPE_CHECKING, Any

import safetensors

from arrayx import ops
from arrayx._dtypes import ALL, bfloat16, complex128
from arrayx._errors import error
from arrayx._ffi import lib
from arrayx._files import states
from arrayx._files.elements import bytes_left, check_shape, read_array, read_exactly, to_bytes, truncated, write_all

if TYPE_CHECKING:
    from arrayx._array import Array
    from arrayx.devices import Device

VERSION = 1
_VERSION_KEY = "arrayx.format_version"
_STATE_KEY = "arrayx.state"
_LENGTH_SIZE = 8
_MAX_HEADER = 100_000_000  # the library's limit

_DTYPES = {
    "BOOL" if dtype.kind == "b" else "BF16" if dtype is bfloat16 else f"{dtype.kind.upper()}{8 * dtype.itemsize}": dtype
    for dtype in ALL
    if dtype is not complex128
}


def _writable_bytes(x: Array) -> memoryview:
    """ctypes gives the address only of writable memory, and of at least one byte."""
    if x.size == 0:
        return memoryview(bytearray(1))
    return to_bytes(ops.cast(x, x.dtype, row_major=True) if x._read_only else x)


def _spec(x: Array, memory: memoryview) -> safetensors.TensorSpec:
    dtype, shape = ("float64", (*x.shape, 2)) if x.dtype is complex128 else (x.dtype.name, x.shape)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    return safetensors.TensorSpec(dtype=dtype, shape=shape, data_ptr=address, data_len=x.size * x.dtype.itemsize)


def _require_memory(data_bytes: int, header_bytes: int) -> None:
    """The library ends the process, or panics, when it cannot allocate."""
    lib.ax_require_memory(data_bytes + 16 * header_bytes + (1 << 20))


def write(stream: IO[bytes], value: object) -> None:
    description, arrays = states.split(value)
    metadata = {_VERSION_KEY: str(VERSION), _STATE_KEY: json.dumps(description, separators=(",", ":"))}
    memory = {name: _writable_bytes(x) for name, x in arrays.items()}  # must outlive `serialize`, which gets addresses
    _require_memory(2 * sum(x.size * x.dtype.itemsize for x in arrays.values()), len(metadata[_STATE_KEY]))
    try:
        data = safetensors.serialize({name: _spec(x, memory[name]) for name, x in arrays.items()}, metadata)
    except safetensors.SafetensorError as cause:
        raise error(ValueError, f"safetensors cannot hold this state ({cause}); keep long lists in arrays") from None
    write_all(stream, data)


def _read_header(stream: IO[bytes]) -> dict[str, Any]:
    """The library gives metadata only through `safe_open`, which needs a path and imports a framework."""
    length = int.from_bytes(read_exactly(stream, _LENGTH_SIZE, "the header"), "little")
    if length > (found := bytes_left(stream)):
        raise truncated("the header", length, found)
    if length > _MAX_HEADER:
        raise ValueError(f"its header is corrupt: it claims a length of {length} bytes")
    text = read_exactly(stream, length, "the header")
    try:
        header: dict[str, Any] = json.loads(text.decode())  # the signature ends with a brace
    except (ValueError, RecursionError) as cause:
        raise ValueError(f"its header is corrupt ({cause})") from None
    return header


def _read_tensors(stream: IO[bytes], header_bytes: int) -> dict[str, Any]:
    """The library checks every shape and offset against the data before it copies any."""
    _require_memory(2 * bytes_left(stream), header_bytes)
    try:
        return dict(safetensors.deserialize(bytes(stream.read())))  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as cause:
        raise ValueError(f"it is truncated or corrupt ({cause})") from None


def _as_array(name: str, tensor: dict[str, Any], is_pairs: bool, device: Device) -> Array:
    code, shape = tensor["dtype"], tuple(tensor["shape"])
    if code not in _DTYPES:
        raise ValueError(f"tensor {name!r} has the dtype {code}, which has no counterpart in arrayx")
    if is_pairs and (code, shape[-1:]) != ("F64", (2,)):
        raise ValueError(f"tensor {name!r} does not hold complex128")
    dtype, shape = (complex128, shape[:-1]) if is_pairs else (_DTYPES[code], shape)
    check_shape(shape)
    return read_array(tensor["data"], dtype, shape, device)


def _check_version(version: str | None) -> None:
    if version is None or not version.isdecimal() or int(version) < 1:
        raise ValueError(f"its metadata is corrupt: the format version is {version!r:.40}")
    if int(version) > VERSION:
        raise ValueError(f"it has format version {version}, and this arrayx reads up to {VERSION}; upgrade arrayx")


def read(stream: IO[bytes], device: Device) -> Any:
    start = stream.tell()
    header = _read_header(stream)
    header_bytes = stream.tell() - start
    stream.seek(start)
    tensors = _read_tensors(stream, header_bytes)
    metadata = header.pop(states.METADATA, None) or {}

    @cache  # which ties the arrays that were tied
    def fetch(name: str, is_pairs: bool) -> Array:
        if name not in tensors:
            raise ValueError(f"tensor {name!r} is missing")
        return _as_array(name, tensors.pop(name), is_pairs, device)

    if _VERSION_KEY not in metadata and _STATE_KEY not in metadata:
        return {name: fetch(name, False) for name in header}
    _check_version(metadata.get(_VERSION_KEY))
    try:
        return states.join(json.loads(metadata.get(_STATE_KEY, "")), fetch)
    except (ValueError, TypeError, OverflowError, RecursionError) as cause:
        raise ValueError(f"the state in its metadata is corrupt ({cause})") from None
