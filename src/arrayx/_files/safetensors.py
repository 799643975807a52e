"""A state in a safetensors file: its arrays as tensors, and its description and checksums in the metadata."""

from __future__ import annotations

import json
import zlib
from typing import IO, TYPE_CHECKING, Any

from arrayx._dtypes import complex128
from arrayx._files import checksums, states
from arrayx._files.checksums import Fingerprint, fingerprint
from arrayx._files.elements import read_array
from arrayx._files.streams import Mapped, MismatchError, Reader, write_forwards
from arrayx._files.tensors import DTYPES, Tensor, compact_json, header_for, read_header, tensor_for
from arrayx._files.unreadable import Unreadable, require_some_readable

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx.devices import Device

VERSION = 1  # a reader that knows nothing of the checksums loads the same state, so they are optional within it
_VERSION_KEY = "arrayx.format_version"
_STATE_KEY = "arrayx.state"
_CHECKSUMS_KEY = "arrayx.checksums"


def write(stream: IO[bytes], value: object) -> None:
    description, arrays = states.split(value)
    state = compact_json(description)
    widest_first = sorted(arrays.items(), key=lambda item: -item[1].dtype.itemsize)  # which aligns each tensor
    tensors = {name: tensor_for(elements.dtype, elements.shape) for name, elements in widest_first}

    def header(sums: dict[str, int]) -> bytes:
        record = checksums.record_of(state, {name: fingerprint(tensors[name], sums[name]) for name in tensors})
        # accelerate refuses a file that has metadata, unless that gives PyTorch's layout as the format.
        return header_for(
            tensors, {"format": "pt", _VERSION_KEY: str(VERSION), _STATE_KEY: state, _CHECKSUMS_KEY: record}
        )

    def write_file(file: IO[bytes]) -> None:
        sums = dict.fromkeys(tensors, 0)
        file.write(header(sums))
        for name in tensors:
            for piece in arrays[name].pieces():
                sums[name] = zlib.crc32(piece, sums[name])
                file.write(piece)
        file.seek(0)
        file.write(header(sums))

    write_forwards(stream, write_file)


def _read_outline(metadata: dict[str, str]) -> states.Outline:
    version = metadata.get(_VERSION_KEY)
    if version is None or not version.isdecimal() or int(version) < 1:
        raise MismatchError(f"its metadata is corrupt: the format version is {version!r:.40}")
    if int(version) > VERSION:
        raise ValueError(f"it has format version {version}, and this arrayx reads up to {VERSION}; upgrade arrayx")
    try:
        return states.Outline(json.loads(metadata.get(_STATE_KEY, "")))
    except (ValueError, TypeError, OverflowError, RecursionError) as cause:
        raise MismatchError(f"the state in its metadata is corrupt ({cause})") from None


def _check_tensors(tensors: dict[str, Tensor], outline: states.Outline, saved: dict[str, Fingerprint]) -> None:
    for name in (*saved, *outline.names):
        if name not in tensors:
            added = [each for each in tensors if each not in saved and each not in outline.names]
            raise MismatchError(
                f"tensor {name!r} is missing, so another tool removed or renamed it or the file is corrupt"
                + f" (it has {added[:3]} that arrayx did not save)" * bool(added)
            )
    for name, expected in saved.items():
        checksums.check_form(name, expected, tensors[name])
    for name in outline.names:
        if name in outline.pairs and not tensors[name].holds_pairs:
            raise MismatchError(f"tensor {name!r} does not hold complex128, so another tool converted it")


def _read_tensor(reader: Reader, name: str, tensor: Tensor, is_pairs: bool, device: Device) -> Array | Unreadable:
    if tensor.code not in DTYPES:
        reader.skip(tensor.nbytes, f"tensor {name!r}")
        return Unreadable(f"tensor {name!r} has the dtype {tensor.code}, which has no counterpart in arrayx")
    if is_pairs and tensor.holds_pairs:
        return read_array(reader, complex128, tensor.shape[:-1], device)
    return read_array(reader, DTYPES[tensor.code], tensor.shape, device)


def _read_tensors(
    reader: Reader, tensors: dict[str, Tensor], outline: states.Outline, saved: dict[str, Fingerprint], device: Device
) -> dict[str, Any]:
    """Return every tensor by name. Those that were tied are one array, unless another tool has made them differ."""
    arrays: dict[str, Any] = {}
    found: dict[str, Fingerprint] = {}
    is_trusted = bool(saved) and isinstance(reader.stream, Mapped)  # as a checksum would read every page
    summed = set() if is_trusted else {*saved, *outline.copies, *outline.copies.values()}
    for name, tensor in tensors.items():
        reader.checksum = 0 if name in summed else None
        if name in saved and name in outline.copies and saved[name] == saved.get(outline.copies[name]):
            reader.skip(tensor.nbytes, f"tensor {name!r}")
        else:
            arrays[name] = _read_tensor(reader, name, tensor, name in outline.pairs, device)
        found[name] = saved[name] if is_trusted and name in saved else fingerprint(tensor, reader.checksum or 0)
        if name in saved:
            checksums.check_content(name, saved[name], found[name])
    if reader.peek(1):
        raise ValueError("it is corrupt: it has more data than its header describes")
    for copy, original in outline.copies.items():
        if original in arrays and found.get(copy, found[original]) == found[original]:
            arrays[copy] = arrays[original]
    require_some_readable(arrays.values())
    return arrays


def read(reader: Reader, device: Device, verify: bool) -> Any:
    tensors, metadata = read_header(reader)
    outline, saved = states.Outline({"dict": []}), {}  # to which each tensor of another library's file is an addition
    try:
        if metadata.keys() & {_VERSION_KEY, _STATE_KEY, _CHECKSUMS_KEY}:
            outline = _read_outline(metadata)
    except MismatchError:
        if verify:
            raise
    if verify:
        if _CHECKSUMS_KEY in metadata:
            saved = checksums.read_record(metadata[_CHECKSUMS_KEY], metadata[_STATE_KEY])
        _check_tensors(tensors, outline, saved)
    return outline.filled(_read_tensors(reader, tensors, outline, saved, device))
