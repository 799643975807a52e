"""Follows the memory of the host and of the accelerators, as one sum."""

from __future__ import annotations

from arrayx._ffi import close_watch, open_watch, read_watch
from arrayx.backend import DRIVERS, memory_watches


def _live_on_accelerators() -> int:
    return sum(driver.memory_stats()["live_bytes"] for driver in list(DRIVERS.values()))


class MemoryWatch:
    def __init__(self) -> None:
        self._host = open_watch()
        self._peak, self._allocated = _live_on_accelerators(), 0
        memory_watches.append(self._note)

    def _note(self, nbytes: int) -> None:
        self._peak, self._allocated = max(self._peak, _live_on_accelerators()), self._allocated + nbytes

    def read(self) -> tuple[int, int, int]:
        """Return the live bytes, and since the last reading, their peak and how many were allocated."""
        (live, peak, allocated), elsewhere = read_watch(self._host), _live_on_accelerators()
        reading = live + elsewhere, peak + max(self._peak, elsewhere), allocated + self._allocated
        self._peak, self._allocated = elsewhere, 0
        return reading

    def close(self) -> None:
        memory_watches.remove(self._note)
        close_watch(self._host)
