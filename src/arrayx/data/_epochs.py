"""The iterators of a loader. Both can go on to the next batch after a data set raises."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from arrayx._base.errors import error
from arrayx.data._channel import pack, unpack
from arrayx.data._failures import Failure
from arrayx.data._fetching import Fetcher, Marker, Recipe

if TYPE_CHECKING:
    from arrayx.data._loader import DataLoader
    from arrayx.data._pool import Pool


class Epoch(Iterator[Any]):
    def __init__(self, loader: DataLoader[Any], indices: Iterator[Any]) -> None:
        self._loader, self._indices = loader, indices

    def __len__(self) -> int:
        return len(self._loader)

    def __reduce__(self) -> tuple[Any, ...]:
        raise error(NotImplementedError, "an epoch cannot be saved part way; save the generator's state between epochs")


class LocalEpoch(Epoch):
    """Batches that are made when they are asked for, in this process."""

    def __init__(self, loader: DataLoader[Any], indices: Iterator[Any], recipe: Recipe) -> None:
        super().__init__(loader, indices)
        self._fetcher = Fetcher(recipe)

    def __next__(self) -> Any:
        batch = self._fetcher.fetch(next(self._indices))
        if batch is Marker.END:
            self._indices = iter(())
            raise StopIteration
        return batch


class ParallelEpoch(Epoch):
    """Batches from workers. Each gets a new request when one of its batches is taken, so they take turns."""

    def __init__(self, loader: DataLoader[Any], indices: Iterator[Any], pool: Pool, seed: int, prefetch: int) -> None:
        super().__init__(loader, indices)
        self._pool, self._is_over = pool, False
        self._sampling_error: Exception | None = None  # kept until the batches before it have been taken
        try:
            pool.begin(seed, loader.timeout)
            self._number = pool.epoch
            for turn in range(prefetch * pool.size):
                if not self._request(turn % pool.size):
                    break
        except BaseException:
            pool.close()
            raise

    def _request(self, worker: int) -> bool:
        try:
            packet = pack(next(self._indices))
        except StopIteration:
            pass
        except Exception as exception:
            self._sampling_error = exception
        else:
            self._pool.request(worker, packet)
            return True
        self._indices = iter(())
        return False

    def _take(self) -> Any:
        while self._pool.owing:
            worker, packet = self._pool.collect(self._loader.in_order)
            try:
                answer = unpack(packet)
            except Exception as cause:
                raise error(RuntimeError, f"a batch from worker {worker} could not be unpickled: {cause!r}") from cause
            if answer is not Marker.END:
                self._request(worker)
                return answer
        return Marker.END

    def _advance(self) -> Any:
        pool = self._pool
        if self._is_over:
            return Marker.END
        if pool.epoch != self._number:
            raise error(RuntimeError, "a newer iterator has the workers; to use two, set persistent_workers=False")
        if pool.owing and not pool.is_open:
            raise error(RuntimeError, "the workers have stopped, or belong to another process; make a new iterator")
        is_broken = True
        try:
            answer = self._take()
            is_broken = isinstance(answer, Failure) and answer.is_fatal
        finally:
            self._is_over = is_broken or not pool.owing
            if is_broken or (self._is_over and not self._loader.persistent_workers):
                pool.close()
        return answer

    def __next__(self) -> Any:
        answer = self._advance()
        if isinstance(answer, Failure):
            del self  # the traceback keeps this frame, which must not keep the workers
            raise answer.exception()
        if answer is not Marker.END:
            return answer
        try:
            raise self._sampling_error or StopIteration
        finally:
            self._sampling_error = None
