"""One backward pass, as all ranks make it together.

They announce its start, send the buckets in one order, and announce its end. A rank whose pass fails still owes the
rest, so that if the exception is caught, the others raise too and all can go on.
"""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Any, ClassVar
from zlib import crc32

from arrayx._base.crossings import crossing
from arrayx.distributed._buckets import Bucket, in_buckets
from arrayx.distributed._joining import WORLD
from arrayx.distributed._messages import message, readable, store, writable
from arrayx.distributed._world import Announcement

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array
    from arrayx._transforms.graph import Leaf, Node


def copy_from_first_rank(arrays: Sequence[Array]) -> None:
    """The ranks must have agreed on the arrays' shapes and dtypes."""
    staged = [writable(x, False) if WORLD.rank else readable(x) for x in arrays]
    WORLD.wait([WORLD.calls.Ibcast(message(dense)) for dense in staged])
    for x, dense in zip(arrays, staged, strict=True) if WORLD.rank else ():
        store(x, dense)


class Exchange:
    """Takes the gradients of some parameters from a backward pass, and gives them their means when it ends."""

    is_running: ClassVar[bool] = False

    def __init__(
        self, parameters: list[tuple[Array, int]], buffers: list[Array], turns: dict[Node, float], serials: list[int]
    ) -> None:
        """`turns` has the leaves of those parameters that this rank's graph reaches. `serials` name the wrappers."""
        self.turns, self._buffers = turns, buffers
        self._buckets = in_buckets(parameters)
        self._bucket_of: dict[int, Bucket] = {id(x): bucket for bucket in self._buckets for x in bucket.parameters}
        self._unsent = deque(self._buckets)
        self._requests: list[Any] = []
        self._is_agreed = False
        for leaf in turns:
            self._bucket_of[id(leaf.owner())].awaited += 1  # type: ignore[attr-defined]
        forms = [(x.dtype.name, x.shape, most) for x, most in (*parameters, *[(x, 0) for x in buffers])]
        self._words = (
            f"is in a backward pass through wrappers {serials}, with {len(parameters)} trainable parameters and "
            f"{len(buffers)} buffers (digest of their shapes and dtypes: {crc32(repr(forms).encode()):08x})"
        )

    def __enter__(self) -> None:
        self._start = Announcement(WORLD, self._words)
        Exchange.is_running = True

    def take(self, leaf: Leaf, gradient: Array) -> None:
        bucket = self._bucket_of[id(parameter := leaf.owner())]
        bucket.add(parameter, gradient)
        bucket.awaited -= 1
        self._is_agreed = self._is_agreed or (self._start.has_arrived() and not self._start.dissent())
        while self._is_agreed and self._unsent and not self._unsent[0].awaited:
            self._send_next()
        WORLD.mpi.Request.Testall(self._requests)  # MPI works only within its own calls

    def _send_next(self) -> None:
        with crossing("start a bucket's reduction", self._unsent[0].flat.nbytes):
            self._requests += self._unsent[0].send()
        self._unsent.popleft()

    def _end(self, words: str) -> Announcement:
        while self._unsent:
            self._send_next()
        end = Announcement(WORLD, words)
        end.dissent()  # which sleeps until the slowest rank is here
        WORLD.wait(self._requests)
        return end

    def _end_in_failure(self) -> None:
        if not self._start.dissent():
            self._end("raised an exception in its own")

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        Exchange.is_running = False
        if kind is not None:
            WORLD.owed = self._end_in_failure
            return
        with crossing("wait for the gradients"):
            self._start.require_agreement()
            self._end("has finished its backward pass").require_agreement()
            copy_from_first_rank(self._buffers)
        for bucket in self._buckets:
            bucket.deliver()
