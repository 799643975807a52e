"""NumPy's `.npz` format: a zip archive with a `.npy` entry for each name."""

from __future__ import annotations

import errno
import io
import struct
import zipfile
import zlib
from collections.abc import Mapping
from typing import IO, TYPE_CHECKING

from arrayx._errors import error
from arrayx._files import npy
from arrayx._files.elements import bytes_left
from arrayx._files.signatures import ZIP_END

if TYPE_CHECKING:
    from arrayx._array import Array
    from arrayx.devices import Device

_END_RECORD = struct.Struct("<4s6xH10x")  # the signature, and the count of entries
_MANY = 0xFFFF  # stands for any larger count

# What zipfile raises for damage. RuntimeError covers encryption and features that it lacks.
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OverflowError, RuntimeError, UnicodeError)


def _entry_for(key: object) -> zipfile.ZipInfo:
    if not isinstance(key, str):
        raise error(TypeError, f"the keys of a .npz file are strings, not {key!r}; .safetensors takes integers too")
    entry = zipfile.ZipInfo(key + ".npy")  # dated 1980, so that equal values give equal files
    encoded = entry.filename.encode(errors="replace")
    if encoded.decode() != key + ".npy" or len(encoded) > _MANY:
        raise error(ValueError, f"the key {key!r:.60} cannot be a name in a .npz file")
    return entry


def write(stream: IO[bytes], value: object) -> None:
    if not isinstance(value, Mapping):
        raise error(TypeError, f"a .npz file holds a dict of arrays, not {type(value).__name__}; give {{name: array}}")
    entries = [(_entry_for(key), npy.storable(item, f"value[{key!r}]")) for key, item in value.items()]
    with zipfile.ZipFile(stream, "w") as archive:
        for entry, x in entries:
            with archive.open(entry, "w", force_zip64=True) as member:
                npy.write(member, x)


def _check_directory(stream: IO[bytes], entries: list[zipfile.ZipInfo], size: int) -> None:
    if (claimed := sum(entry.compress_size for entry in entries)) > size:
        raise ValueError(f"its zip directory is corrupt: the entries claim {claimed} bytes, in a file of {size}")
    if len({entry.filename for entry in entries}) < len(entries):
        raise ValueError("two of its entries have the same name")
    # A damaged length in the directory makes zipfile pass over the later entries, without a word.
    stream.seek(-_END_RECORD.size, io.SEEK_END)
    signature, count = _END_RECORD.unpack(stream.read(_END_RECORD.size))
    if signature == ZIP_END and count not in (len(entries), _MANY):
        raise ValueError(f"its zip directory is corrupt: it lists {len(entries)} of {count} entries")


def _read_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, device: Device) -> Array:
    if entry.filename.endswith(".pkl"):
        raise ValueError("it is a pickle, as torch.save writes, which is never loaded because it can run code")
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile expands the others unbounded
        raise ValueError(f"it has compression method {entry.compress_type}, which NumPy does not write")
    size = entry.compress_size if entry.compress_type == zipfile.ZIP_STORED else None
    if entry.header_offset < 0 or size not in (None, entry.file_size):
        raise ValueError(f"its record is corrupt: it claims {entry.file_size} bytes at offset {entry.header_offset}")
    with archive.open(entry) as member:
        x = npy.read_within(member, device, size)
        if member.read(1):  # reaching the end also checks the CRC
            raise ValueError("it has more data than its header describes")
    return x


def read(stream: IO[bytes], device: Device) -> dict[str, Array]:
    size, arrays = bytes_left(stream), {}
    try:
        with zipfile.ZipFile(stream) as archive:
            _check_directory(stream, archive.infolist(), size)
            for entry in archive.infolist():
                try:
                    arrays[entry.filename.removesuffix(".npy")] = _read_entry(archive, entry, device)
                except ValueError as cause:
                    raise ValueError(f"in entry {entry.filename!r}, {cause}") from None
    except (*_DAMAGE, OSError) as cause:
        if isinstance(cause, OSError) and cause.errno != errno.EINVAL:  # which is a seek to a false offset
            raise
        raise ValueError(f"its zip archive is truncated or corrupt ({str(cause) or 'it ends early'})") from None
    return arrays
