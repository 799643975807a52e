"""What runs in a worker process. It answers each request for a batch once, in the order of the requests."""

from __future__ import annotations

import gc
import os
import pickle
import random
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

import arrayx.random
from arrayx._base.errors import error, reporting_as
from arrayx._dtypes import set_default_dtype
from arrayx._runtime import set_num_threads
from arrayx.data._channel import Packet, pack, receive, send, unpack
from arrayx.data._failures import Failure
from arrayx.data._fetching import Fetcher, Marker, Recipe
from arrayx.devices import _replace_default_device

if TYPE_CHECKING:
    from socket import socket

# The seconds that a worker is given to finish its batch when it is no longer wanted.
GRACE = 0.5


@dataclass(frozen=True)
class WorkerInfo:
    id: int
    num_workers: int
    seed: int
    dataset: Any


@dataclass(frozen=True)
class NewEpoch:
    """The one request that gets no answer. It has the defaults that a spawned worker would not inherit."""

    seed: int
    dtype: str
    device: str


_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Return this worker's `id`, `num_workers`, `seed` for the epoch and copy of the `dataset`; elsewhere, None."""
    return _info


class _Server:
    def __init__(self, number: int, count: int, recipe: Recipe | bytes) -> None:
        self._number, self._count, self._recipe = number, count, recipe
        self._is_initialised = False
        self._fetcher: Fetcher | None = None
        self._setback: Failure | None = None  # from the start of the epoch, and the answer to its first request

    def _begin(self, epoch: NewEpoch) -> None:
        global _info
        self._fetcher = self._setback = None
        set_default_dtype(epoch.dtype)
        _replace_default_device(epoch.device)
        recipe: Recipe = pickle.loads(self._recipe) if isinstance(self._recipe, bytes) else self._recipe
        self._recipe, seed = recipe, epoch.seed + self._number
        _info = WorkerInfo(self._number, self._count, seed, recipe.dataset)
        arrayx.random.seed(seed)
        random.seed(seed)
        if numpy := sys.modules.get("numpy"):
            numpy.random.seed(seed % 2**32)
        if recipe.worker_init_fn is not None and not self._is_initialised:
            recipe.worker_init_fn(self._number)
        self._is_initialised = True
        self._fetcher = Fetcher(recipe)

    def _batch(self, indices: Any) -> Packet:
        if self._fetcher is None:
            answer, self._setback = self._setback or Marker.END, None
            return pack(answer)
        batch = self._fetcher.fetch(indices)
        try:
            return pack(batch)
        except Exception as cause:
            message = f"a batch could not be sent from its worker ({cause}); it must be possible to pickle it"
            raise error(RuntimeError, message) from cause

    def answer(self, packet: Packet) -> Packet | None:
        request = None
        try:
            request = unpack(packet)
            if not isinstance(request, NewEpoch):
                return self._batch(request)
            self._begin(request)
        except SystemExit:
            raise
        except BaseException as exception:
            failure = Failure(exception, self._number, is_fatal=not self._is_initialised)
            if not isinstance(request, NewEpoch):
                return pack(failure)
            self._setback = failure
        return None


def _listen(line: socket, requests: SimpleQueue[Packet | None]) -> None:
    """Keep the line clear, so that the loader can always write, and end the process when the loader is gone."""
    with suppress(OSError):
        while True:
            requests.put(receive(line))
    requests.put(None)
    time.sleep(GRACE)
    os._exit(0)


@reporting_as("DataLoader")
def serve(line: socket, number: int, count: int, recipe: Recipe | None) -> None:
    """Run a worker. If it was not forked, its first message is the pickle of its recipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and is the caller's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    gc.freeze()  # collecting the parent's objects would copy their pages, and run their finalizers a second time
    set_num_threads(1)
    line.settimeout(None)
    with suppress(ConnectionError):
        server = _Server(number, count, recipe or unpack(receive(line)))
        requests: SimpleQueue[Packet | None] = SimpleQueue()
        threading.Thread(target=_listen, args=(line, requests), daemon=True).start()
        for request in iter(requests.get, None):
            if answer := server.answer(request):
                send(line, answer)
