"""The layout of a safetensors file: the length of a header, that header in JSON, and each tensor's bytes in turn.

The format's own library cannot serve here. It writes only from dense memory and reads only from a path or from the
whole file in memory, and it puts the metadata in a random order.
"""

from __future__ import annotations

import json
import math
from collections import Counter
from typing import Any, NamedTuple

from arrayx._base.errors import error
from arrayx._dtypes import ALL, DType, bfloat16, complex128
from arrayx._files import float8
from arrayx._files.elements import check_shape
from arrayx._files.streams import Reader

METADATA = "__metadata__"  # the one name that a tensor cannot have
_LENGTH_SIZE = 8
_ALIGNMENT = 8
_MAX_HEADER = 100_000_000  # the format's limit

DTYPES: dict[str, DType | float8.Float8] = {
    "BOOL" if dtype.kind == "b" else "BF16" if dtype is bfloat16 else f"{dtype.kind.upper()}{8 * dtype.itemsize}": dtype
    for dtype in ALL
    if dtype is not complex128
} | {kind.code: kind for kind in float8.KINDS}
_CODES = {dtype.name: code for code, dtype in DTYPES.items()}


class Tensor(NamedTuple):
    code: str  # of its dtype
    shape: tuple[int, ...]
    nbytes: int

    @property
    def holds_pairs(self) -> bool:
        """Whether it can stand for complex128, which the format lacks."""
        return self.code == "F64" and self.shape[-1:] == (2,)


def tensor_for(dtype: DType, shape: tuple[int, ...]) -> Tensor:
    nbytes = math.prod(shape) * dtype.itemsize
    return Tensor("F64", (*shape, 2), nbytes) if dtype is complex128 else Tensor(_CODES[dtype.name], shape, nbytes)


def compact_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def header_for(tensors: dict[str, Tensor], metadata: dict[str, str]) -> bytes:
    """Return all that comes before the tensors, which follow in the given order."""
    header: dict[str, object] = {METADATA: metadata}
    offset = 0
    for name, (code, shape, nbytes) in tensors.items():
        header[name] = {"dtype": code, "shape": shape, "data_offsets": [offset, offset + nbytes]}
        offset += nbytes
    text = compact_json(header).encode()
    text += b" " * (-len(text) % _ALIGNMENT)
    if len(text) > _MAX_HEADER:
        raise error(ValueError, f"safetensors cannot hold a header of {len(text)} bytes; keep long lists in arrays")
    return len(text).to_bytes(_LENGTH_SIZE, "little") + text


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(result := dict(pairs)) < len(pairs):
        raise ValueError(f"it has {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} twice")
    return result


def _parse_tensor(name: str, fields: object) -> tuple[int, Tensor]:
    """Return a tensor and its offset."""
    match fields:
        case {"dtype": str(code), "shape": [*shape], "data_offsets": [begin, end]} if (
            all(type(number) is int and number >= 0 for number in (*shape, begin, end)) and begin <= end
        ):
            tensor = Tensor(code, tuple(shape), end - begin)
        case _:
            raise ValueError(f"its header is corrupt: tensor {name!r} is described as {fields!r:.100}")
    check_shape(tensor.shape[:-1] if tensor.holds_pairs else tensor.shape)
    if code in DTYPES and math.prod(shape) * DTYPES[code].itemsize != tensor.nbytes:
        raise ValueError(
            f"it is truncated or corrupt: tensor {name!r} has {tensor.nbytes} bytes for {code} of shape {tensor.shape}"
        )
    return begin, tensor


def read_header(reader: Reader) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Return the tensors, in the order in which their bytes follow, and the metadata."""
    length = int.from_bytes(reader.take(_LENGTH_SIZE, "the header"), "little")
    reader.require(length, "the header")
    if length > _MAX_HEADER:
        raise ValueError(f"its header is corrupt: it claims a length of {length} bytes")
    text = reader.take(length, "the header")
    try:
        header = json.loads(text.decode(), object_pairs_hook=_without_repeats)  # the signature ends with a brace
    except (ValueError, RecursionError) as cause:
        raise ValueError(f"its header is corrupt ({cause})") from None
    metadata = header.pop(METADATA, None) or {}
    if not (isinstance(metadata, dict) and all(isinstance(value, str) for value in metadata.values())):
        raise ValueError(f"its header is corrupt: the metadata is {metadata!r:.100}")
    placed = [(*_parse_tensor(name, fields), name) for name, fields in header.items()]
    tensors, offset = {}, 0
    for begin, tensor, name in sorted(placed, key=lambda each: (each[0], each[1].nbytes)):
        if begin != offset:
            raise ValueError(f"its header is corrupt: tensor {name!r} starts at {begin}, where {offset} is next")
        tensors[name] = tensor
        offset += tensor.nbytes
    reader.require(offset, "its data")
    return tensors, metadata
