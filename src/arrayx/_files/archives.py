"""Reading the zip archives in which NumPy and PyTorch keep their arrays."""

from __future__ import annotations

import copy
import errno
import io
import struct
import tempfile
import zipfile
import zlib
from contextlib import ExitStack, contextmanager
from typing import IO, TYPE_CHECKING

from arrayx._files.signatures import ZIP_END
from arrayx._files.streams import PIECE, Mapped, Reader

if TYPE_CHECKING:
    from collections.abc import Iterator

MANY = 0xFFFF  # stands for any larger count
_END_RECORD = struct.Struct("<4s6xH10x")  # the signature, and the count of entries
LOCAL_HEADER = struct.Struct("<26xHH")  # the lengths of the name and of the extra fields, which follow it
_MOST_EXPANSION = 1032  # of deflate
_UNIX = 3

# What zipfile raises for damage. RuntimeError covers encryption and features that it lacks.
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OverflowError, RuntimeError, UnicodeError)


def new_entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)  # dated 1980, so that equal values give equal files
    entry.create_system = _UNIX
    return entry


def _check_directory(stream: IO[bytes], archive: zipfile.ZipFile, start: int, size: int) -> None:
    entries = archive.infolist()
    if (claimed := sum(entry.compress_size for entry in entries)) > size:
        raise ValueError(f"its zip directory is corrupt: the entries claim {claimed} bytes, in a file of {size}")
    if len({entry.filename.removesuffix(".npy") for entry in entries}) < len(entries):
        raise ValueError("two of its entries have the same name")
    # A damaged length in the directory makes zipfile pass over the later entries, without a word.
    stream.seek(-_END_RECORD.size, io.SEEK_END)
    signature, count = _END_RECORD.unpack(stream.read(_END_RECORD.size))
    if signature == ZIP_END and count not in (len(entries), MANY):
        raise ValueError(f"its zip directory is corrupt: it lists {len(entries)} of {count} entries")
    # zipfile looks for the directory at the end, and takes whatever comes before that archive for a preamble.
    if (first := min([archive.start_dir, *(entry.header_offset for entry in entries)])) != start:
        raise ValueError(f"it is corrupt, or several files in one: its last archive starts at byte {first - start}")


class Archive:
    def __init__(self, stream: IO[bytes], archive: zipfile.ZipFile) -> None:
        self._stream, self._archive = stream, archive
        self.entries = {entry.filename: entry for entry in archive.infolist()}

    @contextmanager
    def reading(self, name: str, verify: bool = True) -> Iterator[Reader]:
        """An entry's checksum is checked when it has been read to its end, unless it is mapped."""
        entry, is_stored = copy.copy(self.entries[name]), self.entries[name].compress_type == zipfile.ZIP_STORED
        if not verify:
            del entry.CRC
        try:
            if not is_stored and entry.compress_type != zipfile.ZIP_DEFLATED:  # zipfile expands the others unbounded
                raise ValueError(f"it has compression method {entry.compress_type}, which NumPy does not write")
            if is_stored and entry.compress_size != entry.file_size:
                raise ValueError(f"its record is corrupt: it claims {entry.file_size} bytes, in {entry.compress_size}")
            with self._archive.open(entry) as member:
                if is_stored and isinstance(mapped := self._stream, Mapped):
                    lengths = LOCAL_HEADER.unpack_from(mapped.memory, entry.header_offset)
                    memory = mapped.memory[entry.header_offset + LOCAL_HEADER.size + sum(lengths) :][: entry.file_size]
                    yield Reader(Mapped(memory), len(memory))
                else:
                    yield Reader(member, min(entry.file_size, _MOST_EXPANSION * entry.compress_size))
        except ValueError as cause:
            raise ValueError(f"in entry {name!r}, {cause}") from None


@contextmanager
def opened(reader: Reader) -> Iterator[Archive]:
    """The archive is the rest of the reader's stream."""
    with ExitStack() as stack:
        if reader.left is None:  # the directory comes last, and a pipe cannot go back
            stream: IO[bytes] = stack.enter_context(tempfile.SpooledTemporaryFile(4 * PIECE))
            start, size = 0, sum(map(stream.write, reader.rest()))
        else:
            stream, size = reader.stream, reader.left
            stream.seek(0, io.SEEK_END)
            start = stream.tell() - size
        try:
            archive = stack.enter_context(zipfile.ZipFile(stream))
            _check_directory(stream, archive, start, size)
            yield Archive(stream, archive)
        except (*_DAMAGE, OSError) as cause:
            if isinstance(cause, OSError) and cause.errno != errno.EINVAL:  # which is a seek to a false offset
                raise
            raise ValueError(f"its zip archive is truncated or corrupt ({str(cause) or 'it ends early'})") from None
