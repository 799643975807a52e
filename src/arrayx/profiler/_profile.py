"""The mode that times ops and follows memory, and the spans and counters that a program adds to it."""

from __future__ import annotations

import json
import numbers
import os
import threading
from contextlib import contextmanager
from functools import wraps
from time import perf_counter
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, Self, TypeVar

from arrayx._base.crossings import watchers
from arrayx._base.errors import error
from arrayx._dispatch.modes import Mode
from arrayx._ffi import active
from arrayx._files.atomic import write_atomically
from arrayx._operands.conversion import is_array
from arrayx.backend import DRIVERS
from arrayx.profiler._memory import MemoryWatch
from arrayx.profiler._reports import Event, Sample, Totals, as_bytes, chrome_trace, tabulate, totals
from arrayx.profiler._traffic import traffic

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from arrayx._base.typing import Array

_P = ParamSpec("_P")
_R = TypeVar("_R")


class _Interval:
    """An op, a span or a whole block that has begun, and what has happened within it."""

    __slots__ = ("allocated", "live", "peak", "read", "start", "written")

    def __init__(self, live: int) -> None:
        self.live = self.peak = live
        self.read = self.written = self.allocated = 0
        self.start = perf_counter()


class profile(Mode):
    """A mode that records the time and the memory of each op on this thread. Entering it again adds to its records.

    >>> with arrayx.profiler.profile() as p:
    ...     y = arrayx.exp(arrayx.zeros(1000))
    >>> p.ops["exp"].calls, p.ops["exp"].bytes_written, p.peak_bytes // 1000
    (1, 8000, 16)
    """

    __module__ = "arrayx.profiler"
    _sees_programs = _only_observes = True

    def __init__(self) -> None:
        self.events: list[Event] = []  # in the order in which they ended
        self.counters: dict[str, float] = {}
        self.peak_bytes = 0  # the most that were live in a block, beyond those live at its start
        self._samples: list[Sample] = []
        self._open: list[_Interval] = []  # the block's own comes first
        self._in_use = threading.Lock()
        self._origin: float | None = None
        self._thread = -1

    def __enter__(self) -> Self:  # type: ignore[override]
        if not self._in_use.acquire(blocking=False):
            raise error(RuntimeError, "this profile is active already; make one for each thread or nested block")
        try:
            self._watch, self._thread = MemoryWatch(), threading.get_native_id()
        except RuntimeError:
            self._in_use.release()
            raise
        block = self._begin()
        self._origin = self._origin or block.start
        watchers.profiles.append(self)
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        watchers.profiles.remove(self)
        try:
            self._read_memory()
        finally:
            self._open.clear()
            self._watch.close()
            self._in_use.release()

    def _read_memory(self) -> int:
        """Charge what has happened since the last reading to all that is open, and return the live bytes."""
        live, peak, allocated = self._watch.read()
        for interval in self._open:
            interval.peak = max(interval.peak, peak)
            interval.allocated += allocated
        if self._open:
            self.peak_bytes = max(self.peak_bytes, peak - self._open[0].live)
        return live

    def _begin(self) -> _Interval:
        self._open.append(interval := _Interval(self._read_memory()))
        return interval

    def _end(
        self, it: _Interval, end: float, name: str, kind: Literal["op", "span"], args: tuple[Any, ...] = ()
    ) -> None:
        if it not in self._open:  # a span that outlasted the block
            return
        live = self._read_memory()
        self._open.remove(it)
        shapes = tuple(x.shape for arg in args for x in (arg if type(arg) is tuple else (arg,)) if is_array(x))
        times, sizes = (it.start - (self._origin or 0), end - it.start), (it.read, it.written, it.allocated)
        self.events.append(Event(name, kind, *times, *sizes, it.peak - it.live, live, shapes, self._thread))

    def dispatch(self, op: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        interval = self._begin()
        try:
            result = op(*args, **kwargs)
            for driver in list(DRIVERS.values()):  # or its time would go to whichever op next waits
                driver.synchronize()
        except BaseException:
            self._end(interval, perf_counter(), op.__name__, "op", args)
            raise
        end = perf_counter()
        read, written = traffic(op.__name__, args, result)
        for each in self._open:
            each.read += read
            each.written += written
        self._end(interval, end, op.__name__, "op", args)
        return result

    @contextmanager
    def _spanning(self, name: str, copied: int) -> Iterator[None]:
        interval = self._begin()
        try:
            yield
        finally:
            interval.read += copied
            interval.written += copied
            self._end(interval, perf_counter(), name, "span")

    def _count(self, name: str, amount: float) -> None:
        total = self.counters[name] = self.counters.get(name, 0) + amount
        self._samples.append((name, perf_counter() - (self._origin or 0), total))

    @property
    def ops(self) -> dict[str, Totals]:
        """The totals of each op, by its name."""
        return totals(self.events, "op")

    @property
    def spans(self) -> dict[str, Totals]:
        """The totals of each span, by its name. They include all that ran within it."""
        return totals(self.events, "span")

    def table(self, sort_by: str = "time", limit: int | None = None) -> str:
        """Return the totals as text. `sort_by` is "name" or a field of `Totals`; `limit` caps the ops and the spans."""
        tables = tabulate(self.events, self.counters, sort_by, limit)
        return "\n\n".join([*tables, f"peak memory: {as_bytes(self.peak_bytes)}"])

    def __str__(self) -> str:
        return self.table()

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the events as JSON for chrome://tracing or Perfetto. A failure leaves an earlier file whole."""
        text = json.dumps(chrome_trace(self.events, self._samples), allow_nan=False)
        write_atomically(os.fsdecode(path), lambda stream: stream.writelines([text.encode()]))


def _refuse_name(name: object) -> Exception:
    return error(TypeError, f"the name must be a string, not {type(name).__name__}")


class span:
    """A named part of a program, as a context manager or a decorator. The profiles active on the thread record it."""

    __module__ = "arrayx.profiler"
    __slots__ = ("_entries", "name")

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise _refuse_name(name)
        self.name = name
        self._entries: dict[int, list[list[tuple[profile, _Interval]]]] = {}  # by thread

    def __enter__(self) -> None:
        if active.modes or self._entries:
            begun = [(mode, mode._begin()) for mode in active.modes if isinstance(mode, profile)]
            self._entries.setdefault(threading.get_ident(), []).append(begun)

    def __exit__(self, *exception: object) -> None:
        if self._entries and (entries := self._entries.get(threading.get_ident())):
            for mode, interval in entries.pop():
                mode._end(interval, perf_counter(), self.name, "span")
            if not entries:
                del self._entries[threading.get_ident()]

    def __call__(self, function: Callable[_P, _R]) -> Callable[_P, _R]:
        @wraps(function)
        def spanned(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            if not active.modes:
                return function(*args, **kwargs)
            with self:
                return function(*args, **kwargs)

        return spanned


def count(name: str, amount: float | Array = 1) -> None:
    """Add to a named counter of the profiles that are active on this thread. With none, this does nothing."""
    for mode in active.modes:
        if isinstance(mode, profile):
            if not isinstance(name, str):
                raise _refuse_name(name)
            amount = amount.item() if is_array(amount) and not amount.ndim else amount
            if not isinstance(amount, numbers.Real):
                raise error(TypeError, f"the amount must be a real number, not {type(amount).__name__}")
            mode._count(name, int(amount) if isinstance(amount, numbers.Integral) else float(amount))
