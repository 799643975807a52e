"""Reading GGUF files. The gguf package reads the header, and quantized matrices stay as they are stored."""

from __future__ import annotations

import io
import math
import os
import struct
import tempfile
from contextlib import ExitStack
from typing import IO, TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dtypes import as_dtype, uint8
from arrayx._files.elements import read_array
from arrayx._files.streams import Mapped, Reader, truncated
from arrayx._table.formats import FORMATS
from arrayx.quantization._matrices import QuantizedMatrix

try:
    import gguf
    import numpy as np
except ImportError:
    raise ImportError("a GGUF file needs the gguf package: run `pip install 'arrayx[gguf]'`") from None

if TYPE_CHECKING:
    from arrayx.devices import Device

_PLAIN = {"F16": "float16", "BF16": "bfloat16", "F32": "float32", "F64": "float64"}
_PLAIN |= {f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)}
_MOST_ENTRIES = 1 << 15  # tensors, or keys of the metadata
_MOST_STRINGS = 1 << 22  # in all the metadata
_LIST, _LENGTH = struct.Struct("<IQ"), struct.Struct("<Q")


class _Header(gguf.GGUFReader):  # type: ignore[misc]
    """The package would read past the end for ever, and takes seconds over a vocabulary, which is not wanted here."""

    _strings = 0

    def _require(self, offset: int, nbytes: int) -> None:
        if offset + nbytes > len(self.data):
            raise truncated("a part of it", nbytes, max(len(self.data) - offset, 0))

    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
        self._require(int(offset), int(count) * np.dtype(dtype).itemsize)
        return super()._get(int(offset), dtype, count, override_order)

    def _end_of_list(self, offset: int) -> int:
        memory = memoryview(self.data)
        kind, count = _LIST.unpack_from(memory, offset)
        offset += _LIST.size
        if kind in self.gguf_scalar_to_np:
            return offset + int(count) * int(np.dtype(self.gguf_scalar_to_np[kind]).itemsize)
        self._require(offset, count * _LENGTH.size)
        self._strings += count
        if self._strings > _MOST_STRINGS or kind not in (gguf.GGUFValueType.STRING, gguf.GGUFValueType.ARRAY):
            raise ValueError(f"its metadata is corrupt, or has over {_MOST_STRINGS} strings")
        is_nested = kind == gguf.GGUFValueType.ARRAY
        for _ in range(count):
            offset = self._end_of_list(offset) if is_nested else offset + 8 + _LENGTH.unpack_from(memory, offset)[0]
        return offset

    def _get_field_parts(self, offset: int, kind: int) -> Any:
        if kind != gguf.GGUFValueType.ARRAY:
            return super()._get_field_parts(offset, kind)
        return self._end_of_list(offset) - offset, [], [], [gguf.GGUFValueType.ARRAY]


def _tensors_in(file: IO[bytes], start: bytes) -> list[tuple[str, str, tuple[int, ...], int]]:
    """Return the name, the type, the shape and the place of each."""
    if len(start) < 24:
        raise truncated("its header", 24, len(start))
    version, *counts = struct.unpack("<4xIQQ", start)
    if version and not version & 0xFFFF:
        raise ValueError("it is for a big-endian machine")
    if max(counts) > _MOST_ENTRIES:
        raise ValueError(f"it is corrupt, or has over {_MOST_ENTRIES} tensors or keys")
    try:
        with np.errstate(all="raise"):
            found = _Header(file).tensors
    except (ArithmeticError, LookupError, RecursionError, UnicodeError, struct.error) as cause:
        raise ValueError(f"its header is truncated or corrupt ({cause!s:.80})") from None
    if sum(each.n_bytes for each in found) > file.seek(0, io.SEEK_END):
        raise ValueError("it is corrupt: its tensors overlap")
    if lacking := {each.tensor_type.name for each in found} - _PLAIN.keys() - set(map(str.upper, FORMATS)):
        known = ", ".join(name.upper() for name in FORMATS if FORMATS[name].elements)
        raise ValueError(f"it has tensors of type {', '.join(sorted(lacking))}; the quantized types are {known}")
    return [(each.name, each.tensor_type.name, tuple(each.shape.tolist()[::-1]), each.data_offset) for each in found]


def _tensor(reader: Reader, kind: str, shape: tuple[int, ...], device: Device) -> Any:
    if kind in _PLAIN:
        return read_array(reader, as_dtype(_PLAIN[kind]), shape, device)
    f, (*lead, columns) = FORMATS[format := kind.lower()], shape
    blocks = read_array(reader, uint8, (*lead, columns // f.elements * f.nbytes), device)

    def matrices(x: Any) -> Any:
        return QuantizedMatrix(x, format) if x.ndim == 2 else list(map(matrices, x))

    if math.prod(lead[:-1]) > _MOST_ENTRIES:
        raise ValueError(f"it has a stack of over {_MOST_ENTRIES} quantized matrices")
    return matrices(blocks) if lead and blocks.size else ops.dequantize(blocks, format)


def read(reader: Reader, device: Device, verify: bool) -> dict[str, Any]:
    start, stream = reader.peek(24), reader.stream
    with ExitStack() as stack:
        if isinstance(stream, Mapped) and stream.file:
            file = stream.file
        elif type(stream) is io.BufferedReader and reader.left == os.fstat(stream.fileno()).st_size:
            file = stream
        else:  # the package maps a whole file
            file = stream = stack.enter_context(tempfile.TemporaryFile())
            file.writelines(reader.rest())
        tensors, size = {}, file.seek(0, io.SEEK_END)
        for name, kind, shape, place in _tensors_in(file, start):
            tensors[name] = _tensor(Reader(stream, size - stream.seek(place)), kind, shape, device)
        return tensors
