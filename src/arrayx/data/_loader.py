"""The loader and its arguments."""

from __future__ import annotations

import multiprocessing
from itertools import repeat
from multiprocessing.context import BaseContext
from typing import TYPE_CHECKING, Any, ClassVar, Generic

from arrayx._base.errors import error, shown
from arrayx._base.overrides import refuse_uncalled_overrides
from arrayx._operands.arguments import as_int, require_choice
from arrayx.data._collation import default_collate, default_convert
from arrayx.data._datasets import Dataset, Item, IterableDataset, as_python
from arrayx.data._epochs import Epoch, LocalEpoch, ParallelEpoch
from arrayx.data._fetching import Recipe
from arrayx.data._pool import Pool
from arrayx.data._samplers import BatchSampler, RandomSampler, Sampler, SequentialSampler, count_batches
from arrayx.data._seeds import checked_generator, draw_seed

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from arrayx.random import Generator

# The samplers and the persistent workers are made from these, and would not follow a change.
_FIXED = frozenset(("batch_sampler", "batch_size", "dataset", "drop_last", "persistent_workers", "sampler"))


# A pickled loader names this class in this module, and has `_is_built`, so those names must stay.
class _Endless(Sampler[Any]):
    """The sampler of a stream, which has no indices."""

    def __iter__(self) -> Iterator[Any]:
        return repeat(None)


def _refuse_with(setting: str, **is_given: object) -> None:
    if names := [name for name, given in is_given.items() if given]:
        raise error(ValueError, f"{' and '.join(names)} cannot be used with {setting}; leave out one or the other")


def _as_context(context: object) -> BaseContext | None:
    if isinstance(context, str):
        require_choice("multiprocessing_context", context, tuple(multiprocessing.get_all_start_methods()))
        return multiprocessing.get_context(context)
    if context is None or isinstance(context, BaseContext):
        return context
    raise error(TypeError, f"multiprocessing_context must be a context or a name such as 'spawn', not {shown(context)}")


class DataLoader(Generic[Item]):
    """The batches of a data set. Each iteration over it is an epoch.

    `collate_fn` makes a batch from `batch_size` items, or from those at each list that `batch_sampler` yields. With
    `batch_size=None` it is given single items. The shuffle and the workers' seeds come from `generator`, or the global
    one, whose state between epochs therefore fixes the epochs that follow.

    With `num_workers`, so many processes each keep `prefetch_factor` (2) batches ready. They are forked on Linux unless
    `multiprocessing_context` says otherwise, and last for one epoch unless `persistent_workers`. Each epoch gives each
    its own seed for `arrayx.random`, `random` and `numpy.random`; `worker_init_fn(id)` runs after the first. `timeout`
    bounds the wait for a batch, in seconds, and `in_order=False` yields whichever is ready. `pin_memory` has no effect.

    >>> dataset = arrayx.data.TensorDataset(arrayx.arange(5.0), arrayx.arange(5) % 2)
    >>> for x, y in arrayx.data.DataLoader(dataset, batch_size=3):
    ...     print(x.tolist(), y.tolist())
    [0.0, 1.0, 2.0] [0, 1, 0]
    [3.0, 4.0] [1, 0]
    """

    _pool: Pool | None = None
    _uncalled_in_arrayx: ClassVar = {"_get_iterator": "__iter__"}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        refuse_uncalled_overrides(cls)

    def __init__(
        self,
        dataset: Dataset[Item],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: BaseContext | str | None = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        num_workers, prefetch = as_int(num_workers), 2 if prefetch_factor is None else as_int(prefetch_factor)
        for name, amount in ("num_workers", num_workers), ("timeout", timeout), ("prefetch_factor", prefetch):
            if not amount >= 0:
                raise error(ValueError, f"{name} must be 0 or more, not {amount}")
        for name, function in ("collate_fn", collate_fn), ("worker_init_fn", worker_init_fn):
            if function is not None and not callable(function):
                raise error(TypeError, f"{name} must be a function or None, not {shown(function)}")
        if not num_workers:
            _refuse_with(
                "num_workers=0",
                prefetch_factor=prefetch_factor is not None,
                persistent_workers=persistent_workers,
                multiprocessing_context=multiprocessing_context is not None,
            )
        is_stream, has_sampler = isinstance(dataset, IterableDataset), sampler is not None
        if is_stream:
            has_batches = batch_sampler is not None
            _refuse_with("an IterableDataset", shuffle=shuffle, sampler=has_sampler, batch_sampler=has_batches)
        if has_sampler:
            _refuse_with("a sampler", shuffle=shuffle)
        if batch_sampler is not None:
            _refuse_with(
                "a batch_sampler", batch_size=batch_size != 1, shuffle=shuffle, sampler=has_sampler, drop_last=drop_last
            )
            batch_size = None
        elif batch_size is None:
            _refuse_with("batch_size=None", drop_last=drop_last)

        source: Any = dataset
        if is_stream:
            sampler = _Endless()
        elif sampler is None:
            sampler = RandomSampler(source, generator=generator) if shuffle else SequentialSampler(source)
        if batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        if collate_fn is None:
            collate_fn = default_convert if batch_sampler is None else default_collate

        self.dataset, self.sampler, self.batch_sampler = dataset, sampler, batch_sampler
        self.batch_size, self.drop_last, self.collate_fn = batch_size, drop_last, collate_fn
        self.generator = checked_generator(generator)
        self.num_workers, self.persistent_workers, self.worker_init_fn = num_workers, persistent_workers, worker_init_fn
        self.multiprocessing_context = _as_context(multiprocessing_context)
        self.prefetch_factor, self.timeout, self.in_order = prefetch if num_workers else None, timeout, in_order
        self.pin_memory, self.pin_memory_device = pin_memory, pin_memory_device
        self._is_built = True

    def __setattr__(self, name: str, value: object) -> None:
        if name in _FIXED and "_is_built" in vars(self):
            raise error(ValueError, f"{name} is fixed once a DataLoader is made; make another")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_pool"}

    def _order(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        """Return the number of batches. For a stream, this does not count the short last batch of each worker."""
        if not isinstance(self.dataset, IterableDataset):
            return len(self._order())
        return count_batches(len(self.dataset), self.batch_size or 1, self.drop_last)  # type: ignore[arg-type]

    def __iter__(self) -> Epoch:
        if self.timeout and not self.num_workers:
            raise error(AssertionError, f"timeout={self.timeout} needs workers to wait for; set num_workers")
        if self.prefetch_factor == 0:
            raise error(AssertionError, "prefetch_factor must be at least 1, or no batch would be asked for")
        seed = draw_seed(self.generator)  # even without workers, so that the generator moves alike for any number
        indices = iter(self.sampler if isinstance(self.dataset, IterableDataset) else as_python(self._order()))
        is_batched = self.batch_sampler is not None
        recipe = Recipe(self.dataset, self.collate_fn, is_batched, self.batch_size, self.drop_last, self.worker_init_fn)
        if not self.num_workers:
            return LocalEpoch(self, indices, recipe)
        pool = self._pool
        if pool is None or not pool.is_open or pool.size != self.num_workers:
            pool = Pool(recipe, self.num_workers, _as_context(self.multiprocessing_context))
            self._pool = pool if self.persistent_workers else None
        return ParallelEpoch(self, indices, pool, seed, self.prefetch_factor or 2)
