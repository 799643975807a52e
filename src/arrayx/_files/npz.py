"""NumPy's `.npz` format: a zip archive with a `.npy` entry for each name."""

from __future__ import annotations

import copy
import zipfile
from collections.abc import Mapping
from typing import IO, TYPE_CHECKING, Any

from arrayx._base.errors import error
from arrayx._files import archives, npy
from arrayx._files.signatures import NPY_MAGIC
from arrayx._files.streams import Reader, write_forwards
from arrayx._files.unreadable import Unreadable, UnsupportedError, require_some_readable

if TYPE_CHECKING:
    from arrayx._files.elements import Elements
    from arrayx.devices import Device


def _entry_for(key: object) -> zipfile.ZipInfo:
    if not isinstance(key, str):
        raise error(TypeError, f"the keys of a .npz file are strings, not {key!r}; .safetensors takes integers too")
    entry = archives.new_entry(key + ".npy")
    encoded = entry.filename.encode(errors="replace")
    if encoded.decode() != key + ".npy" or len(encoded) > archives.MANY:
        raise error(ValueError, f"the key {key!r:.60} cannot be a name in a .npz file")
    return entry


def _content_for(item: object, where: str) -> Elements | bytes:
    return npy.text_file(item, where) or npy.storable(item, where)


def write(stream: IO[bytes], value: object, compresses: bool = False) -> None:
    if not isinstance(value, Mapping):
        raise error(TypeError, f"a .npz file holds a dict of arrays, not {type(value).__name__}; give {{name: array}}")
    entries = [(_entry_for(key), _content_for(item, f"value[{key!r}]")) for key, item in value.items()]
    for entry, _ in entries:
        entry.compress_type = zipfile.ZIP_DEFLATED if compresses else zipfile.ZIP_STORED

    def write_archive(file: IO[bytes]) -> None:
        with zipfile.ZipFile(file, "w") as archive:
            for entry, content in entries:
                with archive.open(copy.copy(entry), "w", force_zip64=True) as member:
                    if isinstance(content, bytes):
                        member.write(content)
                    else:
                        npy.write_elements(member, content)

    write_forwards(stream, write_archive)


def _read_content(reader: Reader, name: str, device: Device) -> Any:
    if not name.endswith(".npy") and reader.peek(len(NPY_MAGIC)) != NPY_MAGIC:
        return b"".join(reader.rest())  # as NumPy has it
    try:
        value = npy.read_entry(reader, device)
    except UnsupportedError as cause:
        for _ in reader.rest():
            pass
        return Unreadable(f"in entry {name!r}, {cause}")
    if reader.peek(1):
        raise ValueError("it has more data than its header describes")
    return value


def read(reader: Reader, device: Device, verify: bool) -> dict[str, Any]:
    values = {}
    with archives.opened(reader) as archive:
        if any(name.endswith(".pkl") for name in archive.entries):
            raise ValueError("it holds a pickle, as the files of torch.save do; load such a file as .pt")
        for name in archive.entries:
            with archive.reading(name) as member:
                values[name.removesuffix(".npy")] = _read_content(member, name, device)
    require_some_readable(values.values())
    return values
