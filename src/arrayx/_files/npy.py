"""NumPy's `.npy` format: a magic string, a version, a header in Python's syntax, and the elements."""

from __future__ import annotations

import itertools
import math
import re
import sys
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from arrayx._base.errors import error
from arrayx._dtypes import ALL, bfloat16
from arrayx._ffi import lib
from arrayx._files.elements import Elements, check_shape, elements_of, is_any_array, read_array
from arrayx._files.signatures import NPY_MAGIC
from arrayx._files.streams import Reader, write_all
from arrayx._files.unreadable import UnsupportedError
from arrayx._operands.conversion import is_numpy

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx.devices import Device

_DTYPES = {f"{dtype.kind}{dtype.itemsize}": dtype for dtype in ALL if dtype is not bfloat16}
_ORDERS = {"<": "little", ">": "big"}
_LENGTH_SIZES = {(1, 0): 2, (2, 0): 4, (3, 0): 4}  # by version
_ALIGNMENT = 64
_MAX_HEADER = 1 << 20
_MOST_EMPTY_STRINGS = 1 << 20

# A pattern keeps Python's compiler, with its warnings and its recursion, away from the file. Python 2 wrote `3L`.
_FIELD = r"""['"](\w+)['"]\s*:\s*('[^']*'|"[^"]*"|\w+|\([^()]*\))\s*"""
_HEADER = re.compile(rf"\s*\{{\s*{_FIELD},\s*{_FIELD},\s*{_FIELD}(?:,\s*)?\}}\s*")
_SHAPE = re.compile(r"\((?:\s*\d{1,30}L?\s*,)*\s*(?:\d{1,30}L?\s*)?\)")
_TEXT = re.compile(r"([SU])(\d{1,18})")


class _Header(NamedTuple):
    descr: str
    shape: tuple[int, ...]
    column_major: bool

    @property
    def code(self) -> str:
        """The kind and the size, such as "f8"."""
        return self.descr[1:] if self.descr.startswith(("<", ">", "|", "=")) else self.descr

    @property
    def order(self) -> str:
        return _ORDERS.get(self.descr[:1], sys.byteorder)


def storable(value: object, where: str) -> Elements:
    """Return the elements to write for a value, or refuse it."""
    if not is_any_array(value):
        raise error(
            TypeError,
            f"{where} must be an array for NumPy's formats, not {type(value).__name__}; .safetensors holds any state",
        )
    x = elements_of(value, where)
    if x.dtype is bfloat16:
        raise error(TypeError, f"{where} is bfloat16, which NumPy's formats lack; use .safetensors, or astype float32")
    return x


def _header_for(descr: str, shape: tuple[int, ...]) -> bytes:
    header = f"{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}"
    start = NPY_MAGIC + b"\x01\x00"
    header += " " * (-(len(start) + 2 + len(header) + 1) % _ALIGNMENT) + "\n"
    return start + len(header).to_bytes(2, "little") + header.encode()


def write_elements(stream: IO[bytes], x: Elements) -> None:
    pieces = x.pieces()
    first = next(pieces, b"")  # if the values cannot be had, nothing is written
    write_all(stream, _header_for(f"{'|' if x.dtype.itemsize == 1 else '<'}{x.dtype.kind}{x.dtype.itemsize}", x.shape))
    for piece in itertools.chain([first], pieces):
        write_all(stream, piece)


def _strings_in(value: Any) -> tuple[list[Any], tuple[int, ...], bool] | None:
    """Return the strings of a value in row-major order, its shape, and whether they are bytes, if it is all strings."""
    if is_numpy(value, "ndarray") and value.dtype.kind in "SU":
        items, shape, kind = value.ravel().tolist(), value.shape, bytes if value.dtype.kind == "S" else str
    else:
        first, shape = value, ()
        while type(first) is list and first and len(shape) < lib.AX_MAX_DIMS:
            first, shape = first[0], (*shape, len(first))
        items, kind = [value], bytes if isinstance(first, bytes) else str
        if not isinstance(first, kind):
            return None
        for length in shape:
            if not all(type(item) is list and len(item) == length for item in items):
                return None
            items = list(itertools.chain.from_iterable(items))
    return (items, shape, kind is bytes) if all(isinstance(item, kind) for item in items) else None


def text_file(value: object, where: str) -> bytes | None:
    """Return the file for a string, for nested lists of strings or for NumPy's array of them, and None for others."""
    if (strings := _strings_in(value)) is None:
        return None
    items, shape, is_bytes = strings
    if any(item[-1:] in ("\0", b"\0") for item in items):
        raise error(ValueError, f"a string in {where} ends with a null, which NumPy's strings drop; use .safetensors")
    width = max([1, *map(len, items)])
    if is_bytes:
        return _header_for(f"|S{width}", shape) + b"".join(item.ljust(width, b"\0") for item in items)
    text = "".join(item.ljust(width, "\0") for item in items)
    return _header_for(f"<U{width}", shape) + text.encode("utf-32-le", "surrogatepass")


def write(stream: IO[bytes], value: object) -> None:
    write_elements(stream, storable(value, "the value"))


def _read_header_text(reader: Reader) -> str:
    start = reader.take(len(NPY_MAGIC) + 2, "the header")
    if not start.startswith(NPY_MAGIC):
        raise ValueError("it does not start as a .npy file does")
    major, minor = start[-2:]
    if (major, minor) not in _LENGTH_SIZES:
        raise ValueError(f"it has .npy format version {major}.{minor}, and this arrayx reads 1.0, 2.0 and 3.0")
    length = int.from_bytes(reader.take(_LENGTH_SIZES[major, minor], "the header"), "little")
    if length > _MAX_HEADER:
        raise ValueError(f"its header is corrupt: it claims a length of {length} bytes")
    return reader.take(length, "the header").decode("latin-1")


def _read_header(reader: Reader) -> _Header:
    header = _read_header_text(reader)
    if re.search(r"""descr['"]\s*:\s*\[""", header):
        raise UnsupportedError("it has a structured dtype, which has no counterpart in arrayx")
    parts = match.groups() if (match := _HEADER.fullmatch(header)) else ()
    fields = dict(zip(parts[::2], parts[1::2], strict=True))
    if (
        fields.keys() != {"descr", "fortran_order", "shape"}
        or fields["fortran_order"] not in ("True", "False")
        or not _SHAPE.fullmatch(fields["shape"])
    ):
        raise ValueError(f"its header is corrupt: {header.strip()!r:.120}")
    shape = tuple(map(int, re.findall(r"\d+", fields["shape"])))
    check_shape(shape)
    return _Header(fields["descr"].strip("'\""), shape, fields["fortran_order"] == "True")


def _read_numbers(reader: Reader, header: _Header, device: Device) -> Array:
    code = header.code
    if code.startswith("O"):
        raise UnsupportedError("it has the object dtype, whose pickled data is never loaded because it can run code")
    if code not in _DTYPES:
        raise UnsupportedError(f"its dtype {header.descr!r:.40} has no counterpart in arrayx")
    return read_array(reader, _DTYPES[code], header.shape, device, order=header.order, column_major=header.column_major)


def _nested(items: list[Any], shape: tuple[int, ...], column_major: bool) -> Any:
    if len(shape) < 2:
        return items if shape else items[0]
    count, each = shape[0], math.prod(shape[1:])
    rows = (items[i::count] if column_major else items[i * each : (i + 1) * each] for i in range(count))
    return [_nested(row, shape[1:], column_major) for row in rows]


def _read_strings(reader: Reader, header: _Header, kind: str, length: int) -> Any:
    """Return a string or nested lists of them, as NumPy's `tolist` does."""
    count, width = math.prod(header.shape), length * (4 if kind == "U" else 1)
    if not count * width and math.prod(filter(None, header.shape)) > _MOST_EMPTY_STRINGS:  # no data bounds the lists
        raise UnsupportedError(f"its shape {header.shape} is too large for lists of strings")
    data = reader.take(count * width, f"{header.code} of shape {header.shape}")
    items = (data[i * width : (i + 1) * width] for i in range(count))
    if kind == "S":
        return _nested([item.rstrip(b"\0") for item in items], header.shape, header.column_major)
    codec = "utf-32-le" if header.order == "little" else "utf-32-be"
    strings = [item.decode(codec, "surrogatepass").rstrip("\0") for item in items]
    return _nested(strings, header.shape, header.column_major)


def read_entry(reader: Reader, device: Device) -> Any:
    """Return an array, or the Python values of an array of strings."""
    header = _read_header(reader)
    if text := _TEXT.fullmatch(header.code):
        return _read_strings(reader, header, text[1], int(text[2]))
    return _read_numbers(reader, header, device)


def read(reader: Reader, device: Device, verify: bool) -> Array:
    return _read_numbers(reader, _read_header(reader), device)
