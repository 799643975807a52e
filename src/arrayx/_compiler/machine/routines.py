"""Machine code: whether this process can have any, and the objects that own it."""

from __future__ import annotations

import os
from typing import NamedTuple
from weakref import WeakValueDictionary

from arrayx._base.environment import flag_from
from arrayx._ffi import find_emitter, new_routine

_IS_WANTED, _IS_NAMED = flag_from("ARRAYX_MACHINE_CODE"), flag_from("ARRAYX_PERF_MAP", default=False)
_named: list[object] = []  # code that perf knows of stays, as its map cannot give an address a second name


class Emitter(NamedTuple):
    name: str
    vector_bytes: int
    vectors: int  # the registers that can hold one


class Routine:
    """Its code is freed with it. `address` is that of an `ax_routine` of `native/machine/routine.h`."""

    __slots__ = ("__weakref__", "_owner", "address", "code_bytes", "entry")

    def __init__(self, words: bytes, emitter: Emitter, name: str) -> None:
        self._owner, self.address, self.entry, self.code_bytes = new_routine(words, emitter.name)
        if _IS_NAMED:
            _named.append(self._owner)
            _tell_perf(f"{self.entry:x} {self.code_bytes:x} arrayx: {' '.join(name.split())}\n")


_alive: WeakValueDictionary[tuple[bytes, str], Routine] = WeakValueDictionary()


def routine_for(words: bytes, emitter: Emitter, name: str) -> Routine:
    """Equal instructions share their code."""
    if (routine := _alive.get(key := (words, emitter.name))) is None:
        routine = _alive[key] = Routine(words, emitter, name)
    return routine


def _tell_perf(line: str) -> None:
    def own_file(path: str, flags: int) -> int:
        return os.open(path, flags | os.O_NOFOLLOW, 0o600)

    with open(f"/tmp/perf-{os.getpid()}.map", "a", encoding="utf-8", opener=own_file) as file:  # where perf looks
        file.write(line)


def current_emitter() -> Emitter | None:
    """Return the one for the kernels in use, or None if programs must be interpreted.

    They must with `ARRAYX_MACHINE_CODE=0`, and once the system refuses executable memory, which can begin at any time.
    """
    found = _IS_WANTED and find_emitter("")
    return Emitter(*found) if found else None
