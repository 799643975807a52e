"""Divides a data set among the ranks."""

from __future__ import annotations

from itertools import cycle, islice
from typing import TYPE_CHECKING

from arrayx._base.errors import error
from arrayx._operands.arguments import as_int
from arrayx.data._samplers import Sampler, count_batches
from arrayx.data._seeds import shuffled
from arrayx.distributed._joining import WORLD
from arrayx.random import Generator

if TYPE_CHECKING:
    from collections.abc import Iterator, Sized

# A plain small seed may be the one that drew the data, which the shuffle would then sort.
_OWN_STREAM = int.from_bytes(b"DistributedSampler")


class DistributedSampler(Sampler[int]):
    """Gives rank `r` of `n` every `n`th index from the `r`th, of an order that `seed` and the epoch fix.

    All ranks get equally many: the first indices come again, or with `drop_last` the last are left out. Call
    `set_epoch` before each pass, or the order repeats.

    >>> list(arrayx.distributed.DistributedSampler(range(5), num_replicas=2, rank=1, shuffle=False))
    [1, 3, 0]
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        self.num_replicas = WORLD.size if num_replicas is None else as_int(num_replicas)
        self.rank = WORLD.rank if rank is None else as_int(rank)
        if not 0 <= self.rank < self.num_replicas:
            raise error(ValueError, f"there is no rank {self.rank} among {self.num_replicas} replicas")
        self.dataset, self.shuffle, self.seed, self.drop_last, self.epoch = dataset, shuffle, as_int(seed), drop_last, 0
        self.num_samples = count_batches(len(dataset), self.num_replicas, drop_last)
        self.total_size = self.num_samples * self.num_replicas

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next passes. Give every rank the same number."""
        self.epoch = as_int(epoch)

    def __iter__(self) -> Iterator[int]:
        count, seeds = len(self.dataset), (_OWN_STREAM, self.seed % 2**64, self.epoch % 2**64)
        order = shuffled(count, Generator(seeds)) if self.shuffle else range(count)
        return islice(cycle(order), self.rank, self.total_size, self.num_replicas)

    def __len__(self) -> int:
        return self.num_samples
