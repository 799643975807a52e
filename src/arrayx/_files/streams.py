"""Reading and writing open files from front to back, in pieces of a bounded size."""

from __future__ import annotations

import errno
import io
import zlib
from collections.abc import Callable, Iterator
from typing import IO, cast

from arrayx._base.errors import error

PIECE = 1 << 20


class MismatchError(ValueError):
    """A file is well formed, and is not what arrayx saved."""


def truncated(what: str, needed: int, found: int) -> ValueError:
    return ValueError(f"it is truncated or corrupt: {what} needs {needed} bytes, and only {found} are there")


def bytes_left(stream: IO[bytes]) -> int | None:
    """Return the length of the rest of a stream, or None if only reading it can tell."""
    if not (hasattr(stream, "seekable") and stream.seekable()):
        return None
    position = stream.tell()
    stream.seek(0, io.SEEK_END)
    end = stream.tell()
    stream.seek(position)
    return end - position


class Mapped(io.BufferedIOBase, IO[bytes]):
    """A file's bytes in memory, which arrays can use where they lie."""

    def __init__(self, memory: memoryview, file: IO[bytes] | None = None) -> None:
        self.memory, self.file, self._position = memory, file, 0

    def lend(self, count: int | None) -> memoryview:
        part = self.memory[self._position :][: None if count is None or count < 0 else count]
        self._position += len(part)
        return part

    def read(self, count: int | None = -1) -> bytes:
        return bytes(self.lend(count))

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := offset + (0, self._position, len(self.memory))[whence]) < 0:
            raise OSError(errno.EINVAL, "a position before the start")
        self._position = position
        return position


class Reader:
    """A stream that has at most `left` bytes to give, where that is known. It takes no more than it is asked for."""

    def __init__(self, stream: IO[bytes], left: int | None) -> None:
        self.stream, self.left = stream, left
        self.checksum: int | None = None  # once set, it follows the CRC-32 of what is read
        self._ahead = b""

    def peek(self, count: int) -> bytes:
        """Return the next bytes, fewer only at the end, and leave them to be read."""
        while len(self._ahead) < count and (more := self.stream.read(count - len(self._ahead))):
            self._ahead += more
        return self._ahead[:count]

    def read(self, count: int) -> bytes:
        """Return the next bytes, up to `count` and to a piece. There are none only at the end."""
        if self._ahead:
            data, self._ahead = self._ahead[:count], self._ahead[count:]
        else:
            data = self.stream.read(min(count, PIECE)) or b""
        if self.left is not None:
            self.left -= len(data)
        if self.checksum is not None:
            self.checksum = zlib.crc32(data, self.checksum)
        return data

    def lend(self, count: int) -> memoryview | None:
        """Return the next bytes where they lie, if the file is mapped."""
        if not isinstance(self.stream, Mapped) or self.left is None:
            return None
        self.stream.seek(-len(self._ahead), io.SEEK_CUR)
        memory, self._ahead = self.stream.lend(count), b""
        self.left -= len(memory)
        if self.checksum is not None:
            self.checksum = zlib.crc32(memory, self.checksum)
        return memory

    def require(self, count: int, what: str) -> None:
        if self.left is not None and count > self.left:
            raise truncated(what, count, self.left)

    def pieces(self, count: int, what: str) -> Iterator[bytes]:
        self.require(count, what)
        done = 0
        while done < count:
            if not (data := self.read(count - done)):
                raise truncated(what, count, done)
            done += len(data)
            yield data

    def take(self, count: int, what: str) -> bytes:
        """Return exactly so many bytes. Memory grows as they arrive, so a false count costs nothing."""
        return b"".join(self.pieces(count, what))

    def skip(self, count: int, what: str) -> None:
        self.require(count, what)
        for _ in self.pieces(count, what) if self.lend(count) is None else ():
            pass

    def rest(self) -> Iterator[bytes]:
        return iter(lambda: self.read(PIECE), b"")


def write_all(stream: IO[bytes], data: bytes | memoryview) -> None:
    rest = memoryview(data)
    while rest:
        count = stream.write(rest)
        rest = rest[count if isinstance(stream, io.RawIOBase) else len(rest) :]  # only a raw file may take a part


class _Pass:
    """Stands for a seekable file. With no stream it notes each rewrite, and with one it makes those in advance."""

    def __init__(self, stream: IO[bytes] | None, rewrites: dict[int, bytes]) -> None:
        self._stream, self._rewrites = stream, rewrites
        self._position = self._end = 0
        self.has_diverged = False

    def write(self, data: bytes | memoryview) -> int:
        if self._position == self._end:
            self._end += len(data)
            if self._stream is not None and data and not self.has_diverged:
                write_all(self._stream, self._rewrites.get(self._position, data))
        elif self._stream is None:
            self._rewrites[self._position] = bytes(data)
        elif self._rewrites.get(self._position) != data:
            self.has_diverged = True
        self._position += len(data)
        return len(data)

    def seek(self, position: int) -> int:
        self._position = position
        return position

    def tell(self) -> int:
        return self._position

    def flush(self) -> None:
        pass


def write_forwards(stream: IO[bytes], write: Callable[[IO[bytes]], None]) -> None:
    """Write a format whose headers hold checksums of what follows them, with no seek and no copy of the whole.

    `write` may go back to repeat an earlier write with other bytes. It runs twice, first to learn those. So a pipe, a
    compressor and a file in append mode get the same bytes as any file, and nothing is written if the first run fails.
    """
    rewrites: dict[int, bytes] = {}
    write(cast(IO[bytes], _Pass(None, rewrites)))
    write(cast(IO[bytes], second := _Pass(stream, rewrites)))
    if second.has_diverged:
        raise error(RuntimeError, "an array changed while it was being saved; save a copy, or wait for its writer")
    if hasattr(stream, "flush"):
        stream.flush()
