"""Data sets, and the ways to join and split them."""

from __future__ import annotations

import math
import numbers
import warnings
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from arrayx._array import Array
from arrayx._base.errors import error, shown
from arrayx._operands.arguments import as_int
from arrayx._operands.conversion import as_operand, is_array, is_numpy
from arrayx.data._seeds import branch, shuffled

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from arrayx.random import Generator

Item = TypeVar("Item", covariant=True)


def is_any_array(obj: object) -> bool:
    return is_array(obj) or is_numpy(obj, "ndarray", "generic")


def as_python(indices: Any) -> Any:
    """Return what an array of indices holds as Python numbers, and anything else as it is."""
    return indices.tolist() if is_any_array(indices) else indices


def items_at(dataset: Any, indices: Any) -> Any:
    """Return several items, in one call if the data set has one for that."""
    fetch_many = getattr(dataset, "__getitems__", None)
    return fetch_many(indices) if fetch_many else [dataset[index] for index in indices]


def look_up(table: Any, positions: Iterable[Any]) -> list[Any]:
    """Return the entries of a sequence or array of indices at some positions."""
    if is_any_array(table) and (positions := list(positions)):
        return list(table[positions].tolist())
    return [table[position] for position in positions]


class Dataset(Generic[Item]):
    """Items by index. A subclass defines `__getitem__`, and `__len__` for the samplers. `a + b` joins two.

    It may also define `__getitems__(indices)`, which a loader then calls for the list of a batch's items.
    """

    def __getitem__(self, index: Any) -> Item:
        raise error(NotImplementedError, f"{type(self).__name__} cannot be indexed, as it defines no __getitem__")

    def __add__(self, other: Dataset[Item]) -> Dataset[Item]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[Item], Iterable[Item]):
    """A stream of items. A subclass defines `__iter__`. `a + b` chains two.

    Each worker of a loader iterates over its own copy, so use `get_worker_info` to give each a share.
    """

    def __add__(self, other: Dataset[Item]) -> ChainDataset[Item]:
        return ChainDataset([self, other])


class TensorDataset(Dataset[tuple[Array, ...]]):
    """The rows of arrays of one length, as tuples. NumPy's arrays are taken without a copy.

    >>> arrayx.data.TensorDataset(arrayx.eye(2), arrayx.arange(2))[1]
    (Array([0., 1.]), Array(1))
    """

    def __init__(self, *tensors: Any) -> None:
        self.tensors = tuple(as_operand(x, None) for x in tensors)
        shapes = [x.shape for x in self.tensors]
        if () in shapes:
            raise error(IndexError, f"a 0-d array has no rows; the shapes are {shapes}")
        if len({shape[0] for shape in shapes}) > 1:
            raise error(AssertionError, f"the arrays must have the same number of rows, and have shapes {shapes}")

    def __getitem__(self, index: Any) -> tuple[Array, ...]:
        return tuple([x[index] for x in self.tensors])

    def __len__(self) -> int:
        return self.tensors[0].shape[0]


class Subset(Dataset[Item]):
    """The items of a data set at some indices, in their order."""

    def __init__(self, dataset: Dataset[Item], indices: Sequence[int] | Array) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, idx: Any) -> Item:
        return self.dataset[look_up(self.indices, idx) if isinstance(idx, list) else as_python(self.indices[idx])]

    def __getitems__(self, indices: list[int]) -> list[Item]:
        if type(self).__getitem__ is not Subset.__getitem__ and type(self).__getitems__ is Subset.__getitems__:
            return [self[index] for index in indices]  # or a loader would pass over the subclass's method
        items: list[Item] = items_at(self.dataset, look_up(self.indices, indices))
        return items

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset[Item]):
    """Indexed data sets, end to end."""

    def __init__(self, datasets: Iterable[Dataset[Item]]) -> None:
        self.datasets: list[Any] = list(datasets)
        if not self.datasets:
            raise error(AssertionError, "ConcatDataset needs at least one data set")
        if any(isinstance(part, IterableDataset) for part in self.datasets):
            raise error(AssertionError, "an IterableDataset has no indices to join; use ChainDataset")
        self.cumulative_sizes = list(accumulate(map(len, self.datasets)))

    def __getitem__(self, idx: Any) -> Item:
        index, count = as_int(idx), self.cumulative_sizes[-1]
        if not -count <= index < count:
            raise error(ValueError if index < 0 else IndexError, f"index {index} is out of bounds for {count} items")
        index %= count
        part = bisect_right(self.cumulative_sizes, index)
        item: Item = self.datasets[part][index - self.cumulative_sizes[part - 1] if part else index]
        return item

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[Item]):
    """Streams, one after another. Each is started when it is reached."""

    def __init__(self, datasets: Iterable[Dataset[Item]]) -> None:
        self.datasets = datasets

    def _streams(self) -> Iterator[Any]:
        for part in self.datasets:
            if not isinstance(part, IterableDataset):
                raise error(AssertionError, f"{type(part).__name__} is not an IterableDataset; use ConcatDataset")
            yield part

    def __iter__(self) -> Iterator[Item]:
        for stream in self._streams():
            yield from stream

    def __len__(self) -> int:
        if iter(self.datasets) is self.datasets:  # list() asks for a length, and counting would use the streams up
            raise error(TypeError, "a chain over an iterator has no length; give it a list of data sets")
        return sum(map(len, self._streams()))


def _counts(lengths: list[Any], total: int) -> list[int]:
    if math.isclose(sum(lengths), 1):
        if not all(0 <= share <= 1 for share in lengths):
            raise error(ValueError, f"fractions must be from 0 to 1, not {shown(lengths)}")
        floors = [math.floor(total * share) for share in lengths]
        each, extra = divmod(total - sum(floors), len(floors))
        counts = [count + each + (place < extra) for place, count in enumerate(floors)]
        if 0 in counts:
            warnings.warn(f"a split is empty: {total} items were divided as {shown(counts)}", stacklevel=3)
        return counts
    if sum(lengths) != total or min(lengths, default=0) < 0:
        raise error(
            ValueError, f"lengths must be counts that sum to {total} or fractions that sum to 1, not {shown(lengths)}"
        )
    if not all(isinstance(count, numbers.Integral) for count in lengths):
        raise error(TypeError, f"counts must be integers, not {shown(lengths)}")
    return lengths


def random_split(
    dataset: Dataset[Item], lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[Item]]:
    """Return random subsets that share no item, of the given counts or fractions.

    Fractions are rounded down, and the items left over go to the first subsets, one each.

    >>> [len(part) for part in arrayx.data.random_split(range(11), [0.5, 0.3, 0.2])]
    [6, 3, 2]
    """
    total = len(dataset)  # type: ignore[arg-type]
    counts = _counts([as_python(length) for length in lengths], total)
    order = shuffled(total, branch(generator))
    return [Subset(dataset, order[start:stop]) for start, stop in pairwise(accumulate(counts, initial=0))]
