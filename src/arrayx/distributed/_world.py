"""The ranks of a job, and how they check that they are all making the same call.

MPI hangs, or mixes up memory, when ranks disagree. So each first announces its call, and also its exit.
"""

from __future__ import annotations

import os
import struct
import threading
import time
from contextlib import contextmanager
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from arrayx._base.crossings import crossing
from arrayx._base.errors import error
from arrayx._dispatch.events import listeners

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

_ANNOUNCEMENT = struct.Struct("<q8s144s")  # a count that may differ, a digest of the words, and their start
_EXIT = "has ended its script"
_SPIN_SECONDS = 2e-3
_LONGEST_SLEEP = 0.01


class World:
    """With one rank, and in a process that a rank has started, there is no MPI."""

    def __init__(self, rank: int = 0, size: int = 1, mpi: Any = None) -> None:
        self.rank, self.size, self.mpi = rank, size, mpi
        self.owed: Callable[[], None] | None = None  # what a call that failed has still to send
        self._process = os.getpid()
        self._in_call = threading.RLock()
        self._interrupted: list[Any] = []  # requests, which keep the memory that MPI may yet write
        # Gradients have their own communicator, so that their order among the other calls does not matter.
        self.calls: Any = mpi and mpi.COMM_WORLD.Dup()
        self.gradients: Any = mpi and mpi.COMM_WORLD.Dup()

    @property
    def is_connected(self) -> bool:
        return self.mpi is not None and self._process == os.getpid() and not self.mpi.Is_finalized()

    @contextmanager
    def calling(self, name: str, nbytes: int = 0) -> Iterator[None]:
        """Surrounds a collective. A trace gives up here, as its replays would leave the call out."""
        if self.size > 1:
            listeners.on_communicate()
        if not self._in_call.acquire(blocking=self.size == 1):
            raise error(RuntimeError, "another thread is in a collective; a rank must make its calls in one order")
        try:
            with crossing(name, nbytes):
                yield
        finally:
            self._in_call.release()

    def wait(self, requests: Sequence[Any], may_sleep: bool = False) -> None:
        """Poll, so that signal handlers run and ranks can share a core. Sleeping adds a fiftieth to the wait."""
        start, requests = time.perf_counter(), list(requests)
        try:
            while not self.mpi.Request.Testall(requests):
                if may_sleep and (waited := time.perf_counter() - start) > _SPIN_SECONDS:
                    time.sleep(min(waited / 50, _LONGEST_SLEEP))
                else:
                    os.sched_yield()
        except BaseException:
            self._interrupted += requests
            raise

    def agree(self, words: str, count: int = 0) -> list[int]:
        """Return each rank's count, once all have said the same words."""
        return [count] if self.size == 1 else Announcement(self, words, count).require_agreement()

    def leave(self) -> None:
        """Wait for the others to end too. Each call that they make meanwhile raises there."""
        while self.is_connected and Announcement(self, _EXIT).dissent():
            pass


class Announcement:
    """What this rank is about to do, on its way to the others."""

    def __init__(self, world: World, words: str, count: int = 0) -> None:
        if not world.is_connected:
            raise error(RuntimeError, "only a rank's own process can communicate, and only until MPI is finalized")
        if (owed := world.owed) is not None:
            world.owed = None
            owed()
        self._world, self._words, text = world, words, words.encode()
        self._digest, self._heard = blake2b(text, digest_size=8).digest(), bytearray(_ANNOUNCEMENT.size * world.size)
        self._request = world.calls.Iallgather(_ANNOUNCEMENT.pack(count, self._digest, text), self._heard)

    def has_arrived(self) -> bool:
        return bool(self._request.Test())

    def dissent(self) -> str | None:
        """Wait for all ranks, and describe the first that says something else."""
        self._world.wait([self._request], may_sleep=True)
        for rank, (_, digest, text) in enumerate(_ANNOUNCEMENT.iter_unpack(self._heard)):
            if digest != self._digest:
                theirs = text.rstrip(b"\0").decode(errors="replace")
                return f"rank {self._world.rank} {self._words}, but rank {rank} {theirs}"
        return None

    def require_agreement(self) -> list[int]:
        if dissent := self.dissent():
            raise error(RuntimeError, f"{dissent}. All ranks must make the same calls, in the same order")
        return [count for count, _, _ in _ANNOUNCEMENT.iter_unpack(self._heard)]
