"""Parsing a model's file without its large tensors, which protobuf would hold twice more.

Those are left marked as external data with no location, which stands for the model's own file.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import onnx
from google.protobuf.message import DecodeError

from arrayx._files.signatures import refuse_pointer

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

_MOST_BYTES = 2**31  # the format's limit
_MOST_FIELDS = 1 << 20  # of one message, that are looked through
_LARGE = 1 << 14
_GRAPH, _INITIALIZER, _RAW_DATA = (number << 3 | 2 for number in (7, 5, 9))  # the tags of those fields


def _number_at(content: Any, at: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(content[at : at + 10]):
        value |= (byte & 127) << 7 * place
        if byte < 128:
            return value, at + place + 1
    raise DecodeError


def _large_fields(content: Any, at: int, end: int, wanted: int) -> Iterator[tuple[int, int, int]]:
    """Yield where each one begins, where its contents do, and where it ends."""
    for _ in range(_MOST_FIELDS):
        if at >= end:
            return
        tag, start = _number_at(content, first := at)
        if tag & 7 in (0, 2):
            length, start = _number_at(content, start)
            at = start + length * (tag & 7 == 2)
        else:
            at = start + (8 if tag & 7 == 1 else 4)
        if at > end or tag & 7 not in (0, 1, 2, 5):
            raise DecodeError
        if tag == wanted and at - start >= _LARGE:
            yield first, start, at


def _merge(message: Any, content: Any, at: int, end: int, tag: int, take: Callable[[int, int], None]) -> None:
    for first, start, after in _large_fields(content, at, end, tag):
        message.MergeFromString(content[at:first])
        take(start, after)
        at = after
    message.MergeFromString(content[at:end])


class _Bytes:
    """Slices of a file. A mapping would count every page near one that is read."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def __getitem__(self, part: slice) -> bytes:
        return os.pread(self._descriptor, part.stop - part.start, part.start)


def parsed(path: str) -> Any:
    if (size := os.path.getsize(path)) > _MOST_BYTES:
        raise ValueError(f"it has {size} bytes, and an ONNX file has at most 2 GiB beside its external data")
    model = onnx.ModelProto()

    def take_tensor(at: int, end: int) -> None:
        tensor, places = model.graph.initializer.add(), dict[str, int]()
        _merge(
            tensor, content, at, end, _RAW_DATA, lambda start, after: places.update(offset=start, length=after - start)
        )
        for key, value in places.items():
            tensor.external_data.add(key=key, value=str(value))
            tensor.data_location = onnx.TensorProto.EXTERNAL

    with open(path, "rb") as file:
        content = _Bytes(file.fileno())
        refuse_pointer(content[0:64])
        try:
            _merge(
                model,
                content,
                0,
                size,
                _GRAPH,
                lambda at, end: _merge(model.graph, content, at, end, _INITIALIZER, take_tensor),
            )
        except DecodeError:
            raise ValueError("it is truncated or corrupt, or is not an ONNX file") from None
    return model
