"""A device's memory. Freed buffers are kept by size, as the driver is slow to give one and waits to take it back."""

from __future__ import annotations

import gc
from array import array
from collections import defaultdict
from functools import partial
from heapq import heappop, heappush
from typing import TYPE_CHECKING

from cuda.bindings import driver as cu

if TYPE_CHECKING:
    from arrayx._accelerator.cuda.context import Context
    from arrayx._accelerator.driver import Driver

_UNIT = 512
_MOST_PARTED = 256


class Pool:
    """One stream runs all work in order, so a buffer can be given out again while it is in use.

    That does not hold for one that was lent, which is parted from the rest until the whole device has been waited for.
    """

    def __init__(self, driver: Driver, context: Context, capacity: int) -> None:
        self._driver, self._context, self.capacity = driver, context, capacity
        self._sizes: dict[int, int] = {}  # by address
        self._vacant = defaultdict[int, list[int]](list)  # heaps, so that a loop gets the same addresses in each turn
        self._returned, self._lent, self._parted = array("Q"), set[int](), list[int]()
        self._live = self._held = 0
        self.generation = 0  # counts the times that memory went back to the driver
        # A finalizer that runs no Python, where a KeyboardInterrupt would be lost.
        finalizer = property(partial(partial, self._returned.append))
        self._buffer = type("Buffer", (int,), {"__slots__": (), "__del__": finalizer})

    def _take_back(self) -> None:
        while self._returned:
            address = self._returned.pop()
            self._live -= (size := self._sizes[address])
            if address in self._lent:
                self._lent.remove(address)
                self._parted.append(address)
            else:
                heappush(self._vacant[size], address)

    def allocate(self, nbytes: int) -> int:
        """The size is rounded up by at most a sixteenth."""
        size = _UNIT if nbytes <= _UNIT else (nbytes - 1 | (_UNIT - 1 | (1 << nbytes.bit_length() - 5) - 1)) + 1
        with self._context.lock:
            if self._returned:
                self._take_back()
            if vacant := self._vacant.get(size):
                address = heappop(vacant)
            else:
                address, size = self._grow(nbytes, size)
            self._live += size
            buffer: int = self._buffer(address)
        self._driver.note_allocation(nbytes, self._live)
        return buffer

    def _new(self, size: int) -> int:
        """Return 0 if the device has no room."""
        try:
            address = int(self._context.call(cu.cuMemAlloc, size))
        except MemoryError:
            return 0
        self._sizes[address], self._held = size, self._held + size
        return address

    def _grow(self, nbytes: int, size: int) -> tuple[int, int]:
        parted = [self._sizes[address] for address in self._parted]
        if len(parted) > _MOST_PARTED or sum(parted) > self._driver.slack_bytes:
            self._rejoin()
            if vacant := self._vacant.get(size):
                return heappop(vacant), size
        if nbytes <= self.capacity:
            if self._held + size > self._driver.pool_limit(self._live + size):
                self.trim()
            if address := self._new(size):
                return address, size
            self.make_room()
            for each in (size, nbytes + -nbytes % _UNIT):
                if address := self._new(each):
                    return address, each
        raise self._driver.shortage(nbytes, self.capacity, self._live, " by arrayx")

    def _rejoin(self) -> None:
        self._take_back()
        parted = self._parted.copy()
        self._context.wait_for_all()
        del self._parted[: len(parted)]
        for address in parted:
            heappush(self._vacant[self._sizes[address]], address)

    def trim(self) -> None:
        """Give the driver all that is not in use."""
        with self._context.lock:
            self._rejoin()
            self.generation += 1
            while self._vacant:
                _, addresses = self._vacant.popitem()
                for address in addresses:
                    self._context.call(cu.cuMemFree, address)
                    self._held -= self._sizes.pop(address)

    def make_room(self) -> None:
        gc.collect()  # cycles may hold arrays
        self.trim()

    def note_lent(self, buffer: int) -> None:
        if type(buffer) is self._buffer:
            self._lent.add(int(buffer))

    def usage(self) -> tuple[int, int]:
        """Return the bytes in use, and those that are kept beside them."""
        with self._context.lock:
            self._take_back()
            return self._live, self._held - self._live
