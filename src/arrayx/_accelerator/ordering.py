"""Sorting, selection and binary search."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._accelerator.checks import require_indices
from arrayx._accelerator.driver import Kernel, packed
from arrayx._accelerator.maps import as_type, copy_into, dense
from arrayx._accelerator.memory import CORE, allocated, bounded, new_array
from arrayx._accelerator.schedules import power_of_two
from arrayx._accelerator.sources import kernel_from
from arrayx._accelerator.types import widest
from arrayx._dtypes import CODES, complex64, float32, int64, promote, supported_on
from arrayx._standard.indexing import take_along_axis

if TYPE_CHECKING:
    from arrayx._accelerator.driver import Driver, Tuning
    from arrayx._base.typing import Array

_FIRST_RUN = 32  # each of whose elements is compared with all the others


@cache
def _kernel(driver: Driver, tuning: Tuning, name: str, words: int) -> Kernel:
    wide = widest(float32 if words == 1 else complex64, driver.device)
    return kernel_from(driver, "sort.h", name, dtypes=(wide, int64), WORDS=words)


def _launch(name: str, x: Array, items: int, arrays: tuple[Array, ...], *words: int) -> None:
    """Run a kernel for the keys of `x`."""
    kernel = _kernel(x._block.driver, x._block.driver.tuning, name, _key_words(x))
    kernel(items, [each._block.buffer for each in arrays], packed(words))


def _key_words(x: Array) -> int:
    return 3 if x.dtype.kind == "c" else 1


def argsort(x: Array, axis: int, descending: bool, stable: bool) -> Array:
    out = allocated(CORE.argsort(x, axis, descending, stable), x.device)
    if not x.size:
        return out
    along = range(x.ndim)[axis]
    order, length = (*range(along), *range(along + 1, x.ndim), along), x.shape[along]
    lines, count = dense(CORE.permute_dims(x, order)), x.size // length
    entries = new_array((*lines.shape, _key_words(x) + 1), int64, x.device)
    width = min(_FIRST_RUN, x._block.driver.tuning.group, power_of_two(length))
    words = count, length, width, CODES[x.dtype.name], lines._offset, x.dtype.itemsize, bool(descending)
    _launch("sort_runs", x, count * -(-length // width) * width, (entries, lines), *words)
    spare = new_array(entries.shape, int64, x.device) if width < length else entries
    while width < length:
        _launch("merge_runs", x, x.size, (spare, entries), x.size, length, width)
        entries, spare, width = spare, entries, 2 * width
    copy_into(CORE.permute_dims(out, order), entries[..., -1])
    return bounded(out, (0, length - 1))


def sort(x: Array, axis: int, descending: bool, stable: bool) -> Array:
    return take_along_axis(x, argsort(x, axis, descending, stable), axis=range(x.ndim)[axis])


def ranked(x: Array, ranks: Array) -> Array:
    CORE.ranked(x, ranks)
    require_indices(ranks, x.ndim - 1, x.shape[-1], may_wrap=False)
    return take_along_axis(ops.sort(x), ranks)


def argpartition(x: Array, first: int, last: int) -> Array:
    CORE.argpartition(x, first, last)
    return argsort(x, -1, False, True)


def bisect(ordered: Array, values: Array, right: bool) -> Array:
    out = allocated(CORE.bisect(ordered, values, right), values.device)
    dtype = supported_on(promote(ordered.dtype, values.dtype), values.device)
    table, sought = as_type(ordered, dtype), dense(values, dtype)
    words = CODES[dtype.name], bool(right), table._offset, *table._strides, sought._offset, dtype.itemsize
    _launch("search", table, out.size, (out, table, sought), out.size, table.size, *words)
    return bounded(out, (0, table.size))


ROWS = (argsort, sort, ranked, argpartition, bisect)
