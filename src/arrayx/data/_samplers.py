"""The orders in which a loader visits a data set."""

from __future__ import annotations

import math
from itertools import chain, islice, takewhile
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx._dtypes import float64
from arrayx._operands.conversion import asarray
from arrayx.data._datasets import as_python, look_up
from arrayx.data._seeds import branch, checked_generator, shuffled
from arrayx.devices import CPU

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Sequence, Sized

    from arrayx._base.typing import Array
    from arrayx.random import Generator

Index = TypeVar("Index", covariant=True)

# Draws with replacement are made so many at a time, since a pass may be all but endless.
_BLOCK = 1 << 14


def _positive(name: str, count: Any) -> int:
    if isinstance(count, bool) or not isinstance(count, int) or count < 1:
        raise error(ValueError, f"{name} must be a Python int of at least 1, not {shown(count)}")
    return count


def _flag(name: str, value: object, refusal: type[Exception] = ValueError) -> bool:
    if not isinstance(value, bool):
        raise error(refusal, f"{name} must be True or False, not {shown(value)}")
    return value


def _in_blocks(draw: Callable[[int], list[int]], total: int, block: int) -> Iterator[int]:
    return chain.from_iterable(draw(min(block, total - done)) for done in range(0, total, block))


def batches_of(items: Iterator[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    """Return lists of consecutive items. Unlike a generator, this can go on after `items` raises."""
    least, is_spent = size if drop_last else 1, False

    def take() -> list[Any]:
        nonlocal is_spent
        batch = [] if is_spent else list(islice(items, size))
        is_spent = len(batch) < size
        return batch

    return takewhile(lambda batch: len(batch) >= least, iter(take, None))


def count_batches(count: int, size: int, drop_last: bool) -> int:
    return count // size if drop_last else -(-count // size)


class Sampler(Generic[Index]):
    """An order of indices. A subclass defines `__iter__`, and `__len__` if its loader is to have a length."""

    def __iter__(self) -> Iterator[Index]:
        raise error(NotImplementedError, f"{type(self).__name__} must define __iter__")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Random indices, new for each pass. Without replacement, none comes again before all have come."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source, self.replacement = data_source, _flag("replacement", replacement, TypeError)
        self._num_samples, self.generator = num_samples, checked_generator(generator)
        _positive("the length of a shuffled data set" if num_samples is None else "num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """The length of a pass. Unless it was given, it follows that of the data set."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        count, total = len(self.data_source), self.num_samples
        if not count:
            raise error(ValueError, "cannot sample from an empty data set")
        rng = branch(self.generator)
        if self.replacement:
            return _in_blocks(lambda size: rng.integers(count, size=size, device=CPU).tolist(), total, _BLOCK)
        return _in_blocks(lambda size: rng.choice(count, size, replace=False, device=CPU).tolist(), total, count)

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, shuffled anew for each pass."""

    def __init__(self, indices: Sequence[int] | Array, generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, checked_generator(generator)

    def __iter__(self) -> Iterator[int]:
        chosen = look_up(self.indices, shuffled(len(self.indices), branch(self.generator)))
        return (index if type(index) is int else as_python(index) for index in chosen)

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """Indices drawn in proportion to their weights. Without replacement, those of weight 0 come after all others.

    >>> list(arrayx.data.WeightedRandomSampler([0, 5, 0], 3))
    [1, 1, 1]
    """

    def __init__(
        self,
        weights: Sequence[float] | Array,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        self.num_samples, self.replacement = _positive("num_samples", num_samples), _flag("replacement", replacement)
        self.weights, self.generator = asarray(weights, dtype=float64, device=CPU), checked_generator(generator)
        if self.weights.ndim != 1:
            raise error(ValueError, f"weights must have one dimension, not shape {self.weights.shape}")

    def __iter__(self) -> Iterator[int]:
        weights = asarray(self.weights, dtype=float64, device=CPU).detach()
        count, total = len(weights), self.num_samples
        if not (count and ops.min(weights) >= 0 and 0 < ops.max(weights) < math.inf):
            raise error(RuntimeError, f"weights must be finite, not negative and not all 0: {shown(weights.tolist())}")
        if not self.replacement and total > count:
            raise error(RuntimeError, f"cannot take {total} of {count} indices without replacement; lower num_samples")
        rng = branch(self.generator)
        if not self.replacement:  # the first arrivals of exponential clocks with those rates
            arrivals = ops.log(rng.exponential(size=count, dtype=float64, device=CPU)) - ops.log(weights)
            order: list[int] = ops.argsort(arrivals)[:total].tolist()
            return iter(order)
        shares = weights / ops.max(weights)  # their own sum may overflow
        shares /= ops.sum(shares)
        return _in_blocks(lambda size: rng.choice(count, size, p=shares).tolist(), total, max(count, _BLOCK))

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Another sampler's indices, in lists.

    >>> list(arrayx.data.BatchSampler(range(5), 2, drop_last=False))
    [[0, 1], [2, 3], [4]]
    """

    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool) -> None:
        self.sampler = sampler
        self.batch_size, self.drop_last = _positive("batch_size", batch_size), _flag("drop_last", drop_last)

    def __iter__(self) -> Iterator[list[int]]:
        return batches_of(iter(as_python(self.sampler)), self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return count_batches(len(self.sampler), self.batch_size, self.drop_last)  # type: ignore[arg-type]
