"""What stands for an entry that arrayx cannot hold, so that the rest of its file can be read."""

from __future__ import annotations

from collections.abc import Collection
from typing import NoReturn

from arrayx._base.errors import error


class UnsupportedError(ValueError):
    """An entry is sound, and of a kind that arrayx lacks."""


class Unreadable:
    """An entry of a file that arrayx cannot hold. Its `repr` gives the cause, and any use of it raises."""

    __slots__ = ("_cause",)

    def __init__(self, cause: str) -> None:
        self._cause = cause

    def __repr__(self) -> str:
        return f"<unreadable: {self._cause}>"

    def _refuse(self, *args: object, **options: object) -> NoReturn:
        raise error(ValueError, f"this entry was not loaded: {self._cause}; read it with the library that wrote it")

    __array__ = __dlpack__ = __dlpack_device__ = __bool__ = __float__ = __index__ = __len__ = __iter__ = _refuse
    __getitem__ = __eq__ = __ne__ = __reduce_ex__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{self!r} has no attribute {name!r}")


def require_some_readable(entries: Collection[object]) -> None:
    causes = [entry._cause for entry in entries if isinstance(entry, Unreadable)]
    if causes and len(causes) == len(entries):
        raise ValueError(causes[0])
