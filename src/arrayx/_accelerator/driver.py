"""What a kind of accelerator must provide, and the kernels that are built on it."""

from __future__ import annotations

import threading
import time
from abc import ABC, abstractmethod
from array import array
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn, TypeVar

from arrayx._base.errors import error
from arrayx.backend import forked, memory_watches

if TYPE_CHECKING:
    from collections.abc import Iterable

    from arrayx._accelerator.fusing import Fuser
    from arrayx._accelerator.memory import Block
    from arrayx._accelerator.recordings import Recording
    from arrayx._base.typing import Array
    from arrayx.devices import Device

_Built = TypeVar("_Built")
Work = Callable[[Sequence[Any], bytes], None]  # starts something on the device, given its buffers and its words

_MOST_PROGRAMS = 2048
_MOST_REMEMBERED = 1024  # launches
_PEAK_SECONDS = 10


class _Current(threading.local):
    row: str | None = None  # the outermost that this thread is in
    recording: Recording | None = None
    fuser: Fuser | None = None


current = _Current()


def spoil_recording() -> None:
    """Say that the call in hand does more than its launches would repeat."""
    if current.recording:
        current.recording.is_spoiled = True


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

    def is_worth_a_kernel(self, size: int) -> bool:
        """Return whether to fuse several launches. A CPU's driver takes seconds to build, so it needs many elements."""
        return size >= (self.least_specialised if self.is_serial else 1)


class GroupTooLarge(Exception):
    """A kernel needs so many registers that its groups can have only `args[0]` work items."""


def fitted(tuning: Tuning, build: Callable[[Tuning], _Built]) -> _Built:
    """Build something with a kernel in it, with smaller groups if the kernel needs those."""
    try:
        return build(tuning)
    except GroupTooLarge as refusal:
        most = 1 << refusal.args[0].bit_length() - 1
    return fitted(tuning._replace(group=min(tuning.group, most), team=min(tuning.team, most)), build)


class Step(NamedTuple):
    work: Work
    places: tuple[int, ...]  # of its buffers, among those of a recording
    words: bytes


def start_steps(steps: Sequence[Step], buffers: Sequence[Any]) -> None:
    for work, places, words in steps:
        work([buffers[place] for place in places], words)


class Driver(ABC):
    """The memory and the queue of one device. Work runs in the order in which it is given."""

    dialect: ClassVar[str]  # defines the names that `kernels/` use

    def __init__(self, device: Device, tuning: Tuning, slack_bytes: int) -> None:
        self.device, self.tuning, self.has_float64 = device, tuning, device._has_float64
        self.peak_bytes, self.slack_bytes = 0, slack_bytes  # the pool may have that beyond twice the recent peak
        self.started = deque[str](maxlen=_MOST_REMEMBERED)  # the row of each launch, for the report of a fault
        self._peaks = 0, 0, 0  # the number of a period, its peak of live bytes, and that of the period before
        self._programs: dict[str, Any] = {}
        self._building = threading.Lock()

    def abandon(self) -> None:
        """Refuse all further use, in a forked child."""

        def refuse(*args: object) -> NoReturn:
            raise forked(self.device)

        vars(self).update(dict.fromkeys(("program", "multiply", "by_library", *Driver.__abstractmethods__), refuse))

    def note_allocation(self, nbytes: int, live_bytes: int) -> None:
        if live_bytes > self.peak_bytes:
            self.peak_bytes = live_bytes
        for watch in tuple(memory_watches) if memory_watches else ():
            watch(nbytes)

    def pool_limit(self, live_bytes: int) -> int:
        """Note how many bytes are in use, and return how many the pool may hold in all."""
        period, peak, last_peak = self._peaks
        if (now := int(time.monotonic() / _PEAK_SECONDS)) != period:
            peak, last_peak = 0, peak if now == period + 1 else 0
        self._peaks = now, max(peak, live_bytes), last_peak
        return 2 * max(peak, live_bytes, last_peak) + self.slack_bytes

    def forget_peak(self) -> None:
        self._peaks = 0, 0, 0

    def shortage(self, nbytes: int, capacity: int, live_bytes: int, more: str = "") -> Exception:
        state = f"which has {capacity:,}, of which {live_bytes:,} are in use{more}"
        return error(MemoryError, f"cannot allocate {nbytes:,} bytes on '{self.device}', {state}")

    def program(self, source: str) -> Any:
        with self._building:
            if source not in self._programs:
                if len(self._programs) == _MOST_PROGRAMS:
                    del self._programs[next(iter(self._programs))]
                self._programs[source] = self.build(source)
            return self._programs[source]

    def start(self, work: Work, buffers: Sequence[Any], words: bytes) -> None:
        self.started.append(current.row or "a compiled function")
        if current.recording:
            current.recording.add(work, buffers, words)
        work(buffers, words)

    def sequence(self, steps: Sequence[Step]) -> Callable[[Sequence[Any]], None]:
        """Return a function that starts the steps of a compiled function, which will be called often."""
        return partial(start_steps, steps)

    def multiply(self, out: Array, a: Array, b: Array) -> bool:
        """Store a stack of floating products by the maker's library, or return False. `out` is new and row-major."""
        return False

    def by_library(self, name: str, plan: Any, args: tuple[Any, ...]) -> Any:
        """Return the result of a row that has no kernel, by the maker's library, or else None."""
        return None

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
    def entry_point(self, program: Any, name: str, group: int) -> Any:
        """Return a kernel, or raise `GroupTooLarge`."""

    @abstractmethod
    def launch(self, entry: Any, groups: int, group: int, buffers: Sequence[Any], words: bytes) -> None:
        """Start a kernel. Any `words` are its last argument, a struct."""

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def lend(self, block: Block, offset: int, stream: object) -> tuple[int, int]:
        """Make a block ready for DLPack's `stream`, and return DLPack's handle and offset for a place in it."""

    @abstractmethod
    def borrow(self, handle: int, low: int, high: int, keeper: object) -> tuple[Block, int]:
        """Return a block that has the bytes at some offsets from DLPack's handle, and the offset of the handle in it.

        `keeper` keeps that memory alive. This may raise `BufferError`.
        """


def packed(words: Iterable[int]) -> bytes:
    return array("q", words).tobytes()


class Kernel:
    """If its words are `in_memory`, its last argument is a pointer to them."""

    def __init__(
        self, driver: Driver, tuning: Tuning, source: str, name: str, group: int, in_memory: bool = False
    ) -> None:
        self._entry, self._driver = driver.entry_point(driver.program(source), name, group), driver
        self.tuning, self.group, self._in_memory = tuning, group, in_memory

    def __call__(self, items: int, buffers: Sequence[Any], words: bytes) -> None:
        """Start enough groups for so many work items."""
        if not items:
            return
        driver = self._driver
        if self._in_memory:
            spoil_recording()
            driver.upload(held := driver.allocate(len(words)), memoryview(words))
            buffers, words = [*buffers, held], b""
        driver.start(partial(driver.launch, self._entry, -(-items // self.group), self.group), buffers, words)
