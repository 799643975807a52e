"""Replacing a file so that a crash or a full disk leaves the old one whole."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from typing import IO


def _sync_folder(folder: str) -> None:
    """Make a rename durable, on the file systems that can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _copy_permissions(old: os.stat_result, descriptor: int) -> None:
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError):  # only root can give a file away
            os.fchown(descriptor, owner, group)
    if stat.S_IMODE(os.fstat(descriptor).st_mode) != stat.S_IMODE(old.st_mode):
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))


def _replace(target: str, old: os.stat_result | None, write: Callable[[IO[bytes]], None]) -> None:
    if old and not os.access(target, os.W_OK):  # a rename would get round the file's protection
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    folder, name = os.path.split(target)
    temporary = os.path.join(folder, f".{name[:40]}.{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb", opener=lambda path, flags: os.open(path, flags, 0o600 if old else 0o666)) as stream:
            if old:
                _copy_permissions(old, stream.fileno())
            write(stream)
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(temporary, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise
    _sync_folder(folder)


def write_atomically(path: str, write: Callable[[IO[bytes]], None]) -> None:
    """Call `write` on a new file, which then takes the place of the one that `path` leads to."""
    try:
        old = None
        with suppress(FileNotFoundError):
            old = os.stat(path)
        if old is None or stat.S_ISREG(old.st_mode):
            _replace(os.path.realpath(path), old, write)
        else:  # a pipe or a device has no content to keep, and must stay what it is
            with open(path, "wb") as stream:
                write(stream)
    except OSError as cause:
        if cause.errno is None:
            raise
        raise OSError(cause.errno, cause.strerror, path) from None  # rather than the temporary file's name, or none
