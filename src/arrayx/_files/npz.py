"""NumPy's `.npz` format: a zip archive with a `.npy` entry for each name."""

from __future__ import annotations

import copy
import errno
import io
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from typing import IO, TYPE_CHECKING, Any

from arrayx._base.errors import error
from arrayx._files import npy
from arrayx._files.signatures import NPY_MAGIC, ZIP_END
from arrayx._files.streams import PIECE, Reader, write_forwards
from arrayx._files.unreadable import Unreadable, UnsupportedError, require_some_readable

if TYPE_CHECKING:
    from arrayx._files.elements import Elements
    from arrayx.devices import Device

_END_RECORD = struct.Struct("<4s6xH10x")  # the signature, and the count of entries
_MANY = 0xFFFF  # stands for any larger count
_MOST_EXPANSION = 1032  # of deflate
_UNIX = 3

# What zipfile raises for damage. RuntimeError covers encryption and features that it lacks.
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OverflowError, RuntimeError, UnicodeError)


def _entry_for(key: object) -> zipfile.ZipInfo:
    if not isinstance(key, str):
        raise error(TypeError, f"the keys of a .npz file are strings, not {key!r}; .safetensors takes integers too")
    entry = zipfile.ZipInfo(key + ".npy")  # dated 1980, so that equal values give equal files
    entry.create_system = _UNIX
    encoded = entry.filename.encode(errors="replace")
    if encoded.decode() != key + ".npy" or len(encoded) > _MANY:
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


def _key_of(entry: zipfile.ZipInfo) -> str:
    return entry.filename.removesuffix(".npy")


def _check_directory(stream: IO[bytes], archive: zipfile.ZipFile, start: int, size: int) -> None:
    entries = archive.infolist()
    if (claimed := sum(entry.compress_size for entry in entries)) > size:
        raise ValueError(f"its zip directory is corrupt: the entries claim {claimed} bytes, in a file of {size}")
    if len(set(map(_key_of, entries))) < len(entries):
        raise ValueError("two of its entries have the same name")
    # A damaged length in the directory makes zipfile pass over the later entries, without a word.
    stream.seek(-_END_RECORD.size, io.SEEK_END)
    signature, count = _END_RECORD.unpack(stream.read(_END_RECORD.size))
    if signature == ZIP_END and count not in (len(entries), _MANY):
        raise ValueError(f"its zip directory is corrupt: it lists {len(entries)} of {count} entries")
    # zipfile looks for the directory at the end, and takes whatever comes before that archive for a preamble.
    if (first := min([archive.start_dir, *(entry.header_offset for entry in entries)])) != start:
        raise ValueError(f"it is corrupt, or several files in one: its last archive starts at byte {first - start}")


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


def _read_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, device: Device) -> Any:
    if entry.filename.endswith(".pkl"):
        raise ValueError("it is a pickle, as torch.save writes, which is never loaded because it can run code")
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile expands the others unbounded
        raise ValueError(f"it has compression method {entry.compress_type}, which NumPy does not write")
    if entry.compress_type == zipfile.ZIP_STORED and entry.compress_size != entry.file_size:
        raise ValueError(f"its record is corrupt: it claims {entry.file_size} bytes, in {entry.compress_size}")
    with archive.open(entry) as member:  # reading it to the end checks the CRC
        size = min(entry.file_size, _MOST_EXPANSION * entry.compress_size)
        return _read_content(Reader(member, size), entry.filename, device)


def _read_archive(stream: IO[bytes], start: int, size: int, device: Device) -> dict[str, Any]:
    values = {}
    try:
        with zipfile.ZipFile(stream) as archive:
            _check_directory(stream, archive, start, size)
            for entry in archive.infolist():
                try:
                    values[_key_of(entry)] = _read_entry(archive, entry, device)
                except ValueError as cause:
                    raise ValueError(f"in entry {entry.filename!r}, {cause}") from None
    except (*_DAMAGE, OSError) as cause:
        if isinstance(cause, OSError) and cause.errno != errno.EINVAL:  # which is a seek to a false offset
            raise
        raise ValueError(f"its zip archive is truncated or corrupt ({str(cause) or 'it ends early'})") from None
    require_some_readable(values.values())
    return values


def read(reader: Reader, device: Device, verify: bool) -> dict[str, Any]:
    if reader.left is not None:
        reader.stream.seek(0, io.SEEK_END)
        return _read_archive(reader.stream, reader.stream.tell() - reader.left, reader.left, device)
    with tempfile.SpooledTemporaryFile(4 * PIECE) as spool:  # the directory comes last, and a pipe cannot go back
        size = sum(map(spool.write, reader.rest()))
        return _read_archive(spool, 0, size, device)
