"""The loader's side of its workers: starting them, waiting for them, and stopping them."""

from __future__ import annotations

import math
import multiprocessing
import os
import signal
import socket
import sys
import time
import warnings
import weakref
from collections import deque
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import wait
from multiprocessing.reduction import ForkingPickler
from multiprocessing.util import Finalize
from typing import TYPE_CHECKING, Any

from arrayx._base.errors import error
from arrayx._dtypes import get_default_dtype
from arrayx.data._channel import Packet, pack, receive, send
from arrayx.data._worker import GRACE, NewEpoch, serve
from arrayx.devices import CPU, get_default_device

if TYPE_CHECKING:
    from collections.abc import Iterator
    from multiprocessing.context import BaseContext
    from multiprocessing.process import BaseProcess

    from arrayx.data._fetching import Recipe

# The seconds between looks at all the workers. The one that is awaited may be stuck on a lock that a dead one held.
_PATROL = 1.0

# A worker learns of the loader's death when its line closes, so no forked process may keep the loader's end open.
_lines: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _close_inherited_lines() -> None:
    for line in _lines:
        line.close()


os.register_at_fork(after_in_child=_close_inherited_lines)


class _Detour:
    """Takes a recipe to a spawned worker over its line, and is itself unpickled as None.

    Locks and shared values can be pickled only while a process starts. But `start()` hangs if the process dies before
    it has read large arguments, as it does when the main module has no guard.
    """

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self.pickled = recipe, b""

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            self.pickled = bytes(ForkingPickler.dumps(self._recipe))
        except Exception as cause:
            cause.add_note("Workers that are not forked need a data set, collate_fn and worker_init_fn that pickle.")
            raise
        return type(None), ()


@contextmanager
def _starting_quietly(method: str) -> Iterator[None]:
    """Hold back Ctrl-C until a worker can ignore it, and hide the warning on forking, which our threads survive."""
    if method == "spawn":
        resource_tracker.ensure_running()  # starting it unblocks the signal
    # A fork server would hand the mask down to processes that are not ours.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, () if method == "forkserver" else {signal.SIGINT})
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r".*multi-threaded, use of fork", DeprecationWarning)
            yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _stop(lines: list[socket.socket], processes: list[BaseProcess]) -> None:
    started = [process for process in processes if process.pid is not None]
    try:
        for line in lines:
            with line, suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)
        deadline = time.monotonic() + GRACE
        for process in started:
            process.join(max(deadline - time.monotonic(), 0))
    finally:
        for process in started:
            process.kill()
        for process in started:
            process.join()
        processes.clear()


class Pool:
    """Workers, which stop when the pool is closed or dropped, or Python exits. After an exception, close it."""

    def __init__(self, recipe: Recipe, size: int, context: BaseContext | None) -> None:
        self.size = size
        self.epoch = 0
        self.owing: deque[int] = deque()  # the worker of each unanswered request, oldest first
        self._timeout = math.inf
        self._lines: list[socket.socket] = []
        self._processes: list[BaseProcess] = []
        self._owner = os.getpid()
        self.close = Finalize(self, _stop, (self._lines, self._processes), exitpriority=0)
        context = context or multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        if numpy := sys.modules.get("numpy"):
            numpy.random  # noqa: B018 (it loads on first use, and would do so in every worker)
        try:
            for number in range(size):
                self._start(number, recipe, context)
        except BaseException:
            self.close()
            raise

    @property
    def is_open(self) -> bool:
        return self.close.still_active() and self._owner == os.getpid()

    def _start(self, number: int, recipe: Recipe, context: Any) -> None:
        ours, theirs = socket.socketpair()
        _lines.add(ours)
        self._lines.append(ours)
        method = context.get_start_method()
        detour = None if method == "fork" else _Detour(recipe)
        arguments = theirs, number, self.size, detour or recipe
        process = context.Process(target=serve, args=arguments, name=f"DataLoader worker {number}", daemon=True)
        self._processes.append(process)
        with theirs, _starting_quietly(method):
            process.start()
        if detour is not None:
            self._send(number, pack(detour.pickled))

    def _send(self, worker: int, packet: Packet) -> None:
        try:
            send(self._lines[worker], packet)
        except ConnectionError:
            pass  # its death is reported after the batches that it made
        except TimeoutError:
            raise self._lateness() from None

    def begin(self, seed: int, timeout: float) -> None:
        """Start an epoch, after discarding what was prefetched for one that was cut short."""
        self.epoch += 1
        self._timeout = timeout or math.inf
        for line in self._lines:
            line.settimeout(self._timeout if self._timeout < 2**31 else None)
        while self.owing:
            self.collect(in_order=False)[1].discard()
        device = CPU if get_default_device()._is_accelerator else get_default_device()  # whose driver cannot be forked
        packet = pack(NewEpoch(seed, get_default_dtype().name, str(device)))
        for worker in range(self.size):
            self._send(worker, packet)

    def request(self, worker: int, packet: Packet) -> None:
        self.owing.append(worker)
        self._send(worker, packet)

    def collect(self, in_order: bool) -> tuple[int, Packet]:
        """Return a worker and its answer: to the oldest request, or to the oldest that has been answered."""
        awaited = {self._lines[worker]: worker for worker in ([self.owing[0]] if in_order else self.owing)}
        deadline = time.monotonic() + self._timeout
        while not (ready := wait(list(awaited), min(_PATROL, deadline - time.monotonic()))):
            for worker, process in enumerate(self._processes):
                if not process.is_alive():
                    raise self._death(worker)
            if time.monotonic() >= deadline:
                raise self._lateness()
        line, worker = next(entry for entry in awaited.items() if entry[0] in ready)
        self.owing.remove(worker)
        try:
            return worker, receive(line)
        except ConnectionError:
            raise self._death(worker) from None
        except TimeoutError:
            raise self._lateness() from None

    def _lateness(self) -> Exception:
        return error(RuntimeError, f"the DataLoader timed out: no batch came from its workers in {self._timeout} s")

    def _death(self, worker: int) -> Exception:
        process = self._processes[worker]
        process.join(2 * GRACE)
        code = process.exitcode
        if code is None:
            fate = "its connection was closed"
        elif code >= 0:
            fate = f"its exit code was {code}"
        else:
            fate = f"it was killed by signal {-code} ({signal.strsignal(-code)})"
            fate += ", which may mean that memory ran out" if -code == signal.SIGKILL else ""
        return error(
            RuntimeError,
            f"DataLoader worker {worker} (pid {process.pid}) exited unexpectedly: {fate}. "
            "num_workers=0 runs the same code in this process, where it is easier to debug",
        )
