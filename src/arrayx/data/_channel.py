"""Messages between a loader and a worker.

A large message is written to an anonymous file in memory, and only its descriptor passes through the socket. So a
worker leaves a whole batch ready without waiting for a reader, and the system frees it however the two processes end.
"""

from __future__ import annotations

import os
import pickle
import socket
import struct
import tempfile
from array import array
from contextlib import ExitStack
from io import BufferedRandom
from typing import Any, NamedTuple

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dtypes import uint8
from arrayx._ffi import to_buffer
from arrayx.devices import CPU

_HEADER = struct.Struct("Q?")  # the length of the body, and whether a file comes with it
_MOST_INLINE = 1 << 15
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)


class Packet(NamedTuple):
    """A pickle; or a file of a pickle and its large buffers, with their lengths as the body.

    Sending or unpacking it closes the file. A `__del__` would swallow a Ctrl-C that came while the pages were freed.
    """

    body: bytes
    file: BufferedRandom | None = None

    def discard(self) -> None:
        if self.file is not None:
            self.file.close()


def _anonymous_file() -> BufferedRandom:
    return open(os.memfd_create("arrayx-batch"), "r+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()


def pack(message: object) -> Packet:
    buffers: list[memoryview] = []

    def stays_in_band(buffer: pickle.PickleBuffer) -> bool:
        raw = buffer.raw()
        if raw.nbytes > _MOST_INLINE:
            buffers.append(raw)
        return raw.nbytes <= _MOST_INLINE

    stream = pickle.dumps(message, 5, buffer_callback=stays_in_band)
    if not buffers and len(stream) <= _MOST_INLINE:
        return Packet(stream)
    parts = [memoryview(stream), *buffers]
    with ExitStack() as on_failure:
        file = on_failure.enter_context(_anonymous_file())
        file.writelines(parts)
        file.flush()
        on_failure.pop_all()
    return Packet(array("Q", map(len, parts)).tobytes(), file)


def unpack(packet: Packet) -> Any:
    if packet.file is None:
        return pickle.loads(packet.body)
    with packet.file as file:
        # The core's blocks are aligned, and reused without page faults.
        parts = [to_buffer(ops.empty(length, dtype=uint8, device=CPU)) for length in array("Q", packet.body)]
        file.seek(0)
        for part in parts:
            file.readinto(part)
    return pickle.loads(parts[0], buffers=parts[1:])


def send(line: socket.socket, packet: Packet) -> None:
    """Raise `ConnectionError` if the other end is closed."""
    body, file = packet
    try:
        data = _HEADER.pack(len(body), file is not None) + body
        rights = [] if file is None else [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", [file.fileno()]))]
        sent = line.sendmsg([data], rights, _NO_SIGPIPE)
        if sent < len(data):
            line.sendall(data[sent:], _NO_SIGPIPE)
    finally:
        packet.discard()


def _read_up_to(line: socket.socket, data: bytes, length: int) -> bytes:
    while len(data) < length:
        more = line.recv(length - len(data))
        if not more:
            raise ConnectionResetError
        data += more
    return data


def receive(line: socket.socket) -> Packet:
    """Raise `ConnectionError` if the other end is closed, once all that it sent has been read."""
    start, files, _, _ = socket.recv_fds(line, _HEADER.size, 1)
    with ExitStack() as on_failure:
        file = on_failure.enter_context(open(files[0], "r+b")) if files else None
        length, has_file = _HEADER.unpack(_read_up_to(line, start, _HEADER.size))
        if has_file and file is None:
            raise error(OSError, "too many files are open to receive a batch; close some, or raise `ulimit -n`")
        body = _read_up_to(line, b"", length)
        on_failure.pop_all()
    return Packet(body, file)
