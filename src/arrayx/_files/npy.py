"""NumPy's `.npy` format: a magic string, a version, a header in Python's syntax, and the elements."""

from __future__ import annotations

import math
import re
import sys
from typing import IO, TYPE_CHECKING

from arrayx import ops
from arrayx._dtypes import ALL, DType, bfloat16
from arrayx._errors import error
from arrayx._files.elements import (
    bytes_left,
    check_shape,
    is_any_array,
    read_array,
    read_exactly,
    to_bytes,
    truncated,
    values_of,
    write_all,
)
from arrayx._files.signatures import NPY_MAGIC

if TYPE_CHECKING:
    from arrayx._array import Array
    from arrayx.devices import Device

_DTYPES = {f"{dtype.kind}{dtype.itemsize}": dtype for dtype in ALL if dtype is not bfloat16}
_ORDERS = {"<": "little", ">": "big"}
_LENGTH_SIZES = {(1, 0): 2, (2, 0): 4, (3, 0): 4}  # by version
_ALIGNMENT = 64
_MAX_HEADER = 1 << 20

# A pattern keeps Python's compiler, with its warnings and its recursion, away from the file. Python 2 wrote `3L`.
_FIELD = r"""['"](\w+)['"]\s*:\s*('[^']*'|"[^"]*"|\w+|\([^()]*\))\s*"""
_HEADER = re.compile(rf"\s*\{{\s*{_FIELD},\s*{_FIELD},\s*{_FIELD}(?:,\s*)?\}}\s*")
_SHAPE = re.compile(r"\((?:\s*\d{1,30}L?\s*,)*\s*(?:\d{1,30}L?\s*)?\)")


def storable(value: object, where: str) -> Array:
    """Return the array to write for a value, or refuse it."""
    if not is_any_array(value):
        raise error(
            TypeError,
            f"{where} must be an array for NumPy's formats, not {type(value).__name__}; .safetensors holds any state",
        )
    x = values_of(value, where)
    if x.dtype is bfloat16:
        raise error(TypeError, f"{where} is bfloat16, which NumPy's formats lack; use .safetensors, or astype float32")
    return x


def write(stream: IO[bytes], value: object) -> None:
    x = storable(value, "the value")
    descr = f"{'|' if x.dtype.itemsize == 1 else '<'}{x.dtype.kind}{x.dtype.itemsize}"
    header = f"{{'descr': '{descr}', 'fortran_order': False, 'shape': {x.shape}, }}"
    start = NPY_MAGIC + b"\x01\x00"
    header += " " * (-(len(start) + 2 + len(header) + 1) % _ALIGNMENT) + "\n"
    data = to_bytes(x)
    write_all(stream, start + len(header).to_bytes(2, "little") + header.encode())
    write_all(stream, data)


def _read_header(stream: IO[bytes]) -> str:
    start = read_exactly(stream, len(NPY_MAGIC) + 2, "the header")
    if not start.startswith(NPY_MAGIC):
        raise ValueError("it does not start as a .npy file does")
    major, minor = start[-2:]
    if (major, minor) not in _LENGTH_SIZES:
        raise ValueError(f"it has .npy format version {major}.{minor}, and this arrayx reads 1.0, 2.0 and 3.0")
    length = int.from_bytes(read_exactly(stream, _LENGTH_SIZES[major, minor], "the header"), "little")
    if length > _MAX_HEADER:
        raise ValueError(f"its header is corrupt: it claims a length of {length} bytes")
    return read_exactly(stream, length, "the header").decode("latin-1")


def _parse_dtype(descr: str) -> tuple[DType, str]:
    code = descr[1:] if descr.startswith(("<", ">", "|", "=")) else descr
    if code.startswith("O"):
        raise ValueError("it has the object dtype, whose pickled data is never loaded because it can run code")
    if code not in _DTYPES:
        raise ValueError(f"its dtype {descr!r:.40} has no counterpart in arrayx")
    return _DTYPES[code], _ORDERS.get(descr[0], sys.byteorder)


def _parse(header: str) -> tuple[DType, str, tuple[int, ...], bool]:
    """Return the dtype, the byte order, the shape, and whether the order is Fortran's."""
    if re.search(r"""descr['"]\s*:\s*\[""", header):
        raise ValueError("it has a structured dtype, which has no counterpart in arrayx")
    parts = match.groups() if (match := _HEADER.fullmatch(header)) else ()
    fields = dict(zip(parts[::2], parts[1::2], strict=True))
    if (
        fields.keys() != {"descr", "fortran_order", "shape"}
        or fields["fortran_order"] not in ("True", "False")
        or not _SHAPE.fullmatch(fields["shape"])
    ):
        raise ValueError(f"its header is corrupt: {header.strip()!r:.120}")
    shape = tuple(map(int, re.findall(r"\d+", fields["shape"])))
    return *_parse_dtype(fields["descr"].strip("'\"")), shape, fields["fortran_order"] == "True"


def read_within(stream: IO[bytes], device: Device, size: int | None) -> Array:
    """Return the array in a stream that has `size` bytes left, or None if only reading it can tell."""
    start = stream.tell()
    dtype, order, shape, fortran = _parse(_read_header(stream))
    check_shape(shape)
    needed, what = math.prod(shape) * dtype.itemsize, f"{dtype} of shape {shape}"
    if size is not None and needed > (found := size - (stream.tell() - start)):
        raise truncated(what, needed, found)
    source = read_exactly(stream, needed, what) if size is None else stream
    if not fortran:
        return read_array(source, dtype, shape, device, order=order)
    transposed = read_array(source, dtype, shape[::-1], device, order=order)
    return ops.cast(ops.permute_dims(transposed, tuple(reversed(range(len(shape))))), dtype, row_major=True)


def read(stream: IO[bytes], device: Device) -> Array:
    return read_within(stream, device, bytes_left(stream))
