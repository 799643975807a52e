"""Making one batch, in the caller's process or in a worker."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dtypes import int64
from arrayx._operands.conversion import asarray, is_array, is_numpy
from arrayx.data._collation import default_collate
from arrayx.data._datasets import IterableDataset, Subset, TensorDataset, as_python, items_at, look_up
from arrayx.data._samplers import batches_of

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array


class Marker(Enum):
    END = "what is fetched from a stream that has run out"


@dataclass(frozen=True)
class Recipe:
    """How a loader makes batches. Only a stream needs `batch_size` and `drop_last`, as it is given no indices."""

    dataset: Any
    collate_fn: Callable[[Any], Any]
    is_batched: bool
    batch_size: int | None
    drop_last: bool
    worker_init_fn: Callable[[int], object] | None


def _as_positions(indices: Any) -> list[int] | None:
    """Return plain integers, or None for other indices, such as slices and bools, which select in other ways."""
    indices = as_python(indices)
    if not isinstance(indices, list | tuple | range):
        return None
    if set(map(type, indices)) != {int}:
        if not indices or not all(type(i) is int or is_array(i) or is_numpy(i, "integer") for i in indices):
            return None
        indices = list(map(as_python, indices))
        if set(map(type, indices)) != {int}:
            return None
    return list(indices)


def _gathered(dataset: Any, indices: Any) -> list[Array] | None:
    """Return the default collation of rows of a `TensorDataset` by one gather for each array, if that is the same."""
    tables = []
    while _inherits(dataset, Subset):
        tables.append(dataset.indices)
        dataset = dataset.dataset
    if not _inherits(dataset, TensorDataset) or not all(map(is_array, dataset.tensors)):
        return None
    positions = _as_positions(indices)
    for table in tables:
        positions = positions and _as_positions(look_up(table, positions))
    if not positions:
        return None
    rows = {device: asarray(positions, dtype=int64, device=device) for device in {x.device for x in dataset.tensors}}
    return [ops.gather(x, (rows[x.device],), 0) for x in dataset.tensors]


def _inherits(dataset: Any, kind: Any) -> bool:
    """Return whether a data set gives its items just as `kind` does."""
    if getattr(type(dataset), "__getitem__", None) is not kind.__getitem__:
        return False
    fetch_many = getattr(dataset, "__getitems__", None)
    return getattr(fetch_many, "__func__", fetch_many) is getattr(kind, "__getitems__", None)


class Fetcher:
    """The batches of one epoch."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._stream = iter(recipe.dataset) if isinstance(recipe.dataset, IterableDataset) else None
        if self._stream is not None and recipe.batch_size is not None:
            self._stream = batches_of(self._stream, recipe.batch_size, recipe.drop_last)

    def fetch(self, indices: Any) -> Any:
        dataset, collate = self._recipe.dataset, self._recipe.collate_fn
        try:
            if self._stream is not None:
                items = next(self._stream, Marker.END)
                return items if items is Marker.END else collate(items)
            if not self._recipe.is_batched:
                return collate(dataset[indices])
            if collate is default_collate and (batch := _gathered(dataset, indices)):
                return batch
            return collate(items_at(dataset, indices))
        except StopIteration as cause:  # it would end the caller's loop without a word
            raise error(RuntimeError, "the data set or collate_fn raised StopIteration") from cause
