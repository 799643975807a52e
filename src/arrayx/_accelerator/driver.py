"""What a kind of accelerator must provide, and the kernels that are built on it."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from array import array
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn
from weakref import WeakValueDictionary

from arrayx.backend import forked, memory_watches

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from arrayx.devices import Device

_MOST_PROGRAMS = 2048


class Tuning(NamedTuple):
    """The limits and the preferences of a device. The sizes of groups are powers of two."""

    group: int  # of work items that do not meet
    team: int  # of those that share local memory
    vector_bytes: int  # that one work item should take at once
    is_serial: bool  # whether the items of a group take turns on one core
    units: int  # that each run a group
    local_bytes: int
    argument_bytes: int
    # A smaller array takes less time than a launch, so it goes to a general program rather than wait for its own.
    least_specialised: int = 1 << 16


class Driver(ABC):
    """The memory and the queue of one device. Work runs in the order in which it is given."""

    dialect: ClassVar[str]  # defines the names that `kernels/` use

    def __init__(self, device: Device, tuning: Tuning) -> None:
        self.device, self.tuning, self.has_float64 = device, tuning, device._has_float64
        self.peak_bytes = 0
        self.shared: WeakValueDictionary[int, Any] = WeakValueDictionary()  # the blocks that DLPack knows, by handle
        self._programs: dict[str, Any] = {}
        self._building = threading.Lock()

    def abandon(self) -> None:
        """Refuse all further use, in a forked child."""

        def refuse(*args: object) -> NoReturn:
            raise forked(self.device)

        vars(self).update(dict.fromkeys(("program", *Driver.__abstractmethods__), refuse))

    def note_allocation(self, nbytes: int, live_bytes: int) -> None:
        self.peak_bytes = max(self.peak_bytes, live_bytes)
        for watch in tuple(memory_watches):
            watch(nbytes)

    def program(self, source: str) -> Any:
        with self._building:
            if source not in self._programs:
                if len(self._programs) == _MOST_PROGRAMS:
                    del self._programs[next(iter(self._programs))]
                self._programs[source] = self.build(source)
            return self._programs[source]

    @abstractmethod
    def allocate(self, nbytes: int) -> Any:
        """Return a buffer, which is freed with its last reference, or raise `MemoryError`."""

    @abstractmethod
    def memory_stats(self) -> dict[str, int]: ...

    @abstractmethod
    def empty_cache(self) -> None: ...

    @abstractmethod
    def upload(self, buffer: Any, data: memoryview) -> None:
        """The data may change once this returns."""

    @abstractmethod
    def download(self, buffer: Any, offset: int, data: memoryview) -> None:
        """Wait for all earlier work, and fill `data`."""

    @abstractmethod
    def build(self, source: str) -> Any: ...

    @abstractmethod
    def entry_point(self, program: Any, name: str) -> Any: ...

    @abstractmethod
    def launch(
        self, entry: Any, groups: int, group: int, buffers: Sequence[Any], words: bytes, in_memory: bool
    ) -> None:
        """Start a kernel. Its last argument is a struct of `words`, or if they are `in_memory`, a pointer to one."""

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def handle_of(self, buffer: Any) -> int:
        """Return what DLPack has for a buffer."""

    @abstractmethod
    def buffer_of(self, handle: int) -> tuple[Any, int]:
        """Return the buffer that DLPack names, and its size, or raise `BufferError`."""


def packed(words: Iterable[int]) -> bytes:
    return array("q", words).tobytes()


class Kernel:
    def __init__(self, driver: Driver, source: str, name: str, group: int, in_memory: bool = False) -> None:
        self._entry, self._driver = driver.entry_point(driver.program(source), name), driver
        self.group, self._in_memory = group, in_memory

    def __call__(self, items: int, buffers: Sequence[Any], words: bytes) -> None:
        """Start enough groups for so many work items."""
        if items:
            self._driver.launch(self._entry, -(-items // self.group), self.group, buffers, words, self._in_memory)
