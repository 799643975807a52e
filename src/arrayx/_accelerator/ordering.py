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
from arrayx._accelerator.types import INFINITY_BITS
from arrayx._dtypes import int64, promote, real_of, supported_on
from arrayx._standard.indexing import take_along_axis

if TYPE_CHECKING:
    from arrayx._accelerator.driver import Driver, Tuning
    from arrayx._base.typing import Array

_FIRST_RUN = 32  # each of whose elements is compared with all the others


@cache
def _built(driver: Driver, tuning: Tuning, name: str, unit: int, parts: int) -> Kernel:
    return kernel_from(driver, "sort.h", name, UNIT=f"U{8 * unit}", PARTS=parts)


def _kernel(name: str, x: Array) -> Kernel:
    driver, unit = x._block.driver, real_of(x.dtype).itemsize
    return _built(driver, driver.tuning, name, unit, x.dtype.itemsize // unit)


def _launch(name: str, x: Array, descending: bool, items: int, arrays: tuple[Array, ...], *words: int) -> None:
    """Run a kernel for the elements of `x`."""
    ordering = INFINITY_BITS.get(real_of(x.dtype).name, 0), x.dtype.kind == "i", x.dtype.kind == "b", bool(descending)
    _kernel(name, x)(items, [each._block.buffer for each in arrays], packed((*ordering, *words)))


def _sort_into(out: Array, x: Array, axis: int, descending: bool, with_places: bool) -> Array:
    """No buffer is larger than `x` or than the result."""
    if not x.size:
        return out
    along = range(x.ndim)[axis]
    order, length = (*range(along), *range(along + 1, x.ndim), along), x.shape[along]
    lines, count = dense(CORE.permute_dims(x, order)), x.size // length

    def room() -> tuple[Array, Array]:
        values = new_array(shape, x.dtype, x.device)
        return values, new_array(shape, int64, x.device) if with_places else values

    shape, width = lines.shape, min(_FIRST_RUN, _kernel("sort_runs", x).group, power_of_two(length))
    runs, items = room(), count * -(-length // width) * width
    _launch("sort_runs", x, descending, items, (*runs, lines), with_places, count, length, width, lines._offset)
    del lines
    spare = room() if width < length else runs
    while width < length:
        _launch("merge_runs", x, descending, x.size, (*spare, *runs), with_places, x.size, length, width)
        runs, spare, width = spare, runs, 2 * width
    copy_into(CORE.permute_dims(out, order), runs[1])
    return out


def argsort(x: Array, axis: int, descending: bool, stable: bool) -> Array:
    out = _sort_into(allocated(CORE.argsort(x, axis, descending, stable), x.device), x, axis, descending, True)
    return bounded(out, (0, x.shape[axis] - 1)) if x.size else out


def sort(x: Array, axis: int, descending: bool, stable: bool) -> Array:
    return _sort_into(allocated(CORE.sort(x, axis, descending, stable), x.device), x, axis, descending, False)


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
    words = out.size, table.size, bool(right), table._offset, *table._strides, sought._offset
    _launch("search", table, False, out.size, (out, table, sought), *words)
    return bounded(out, (0, table.size))


ROWS = (argsort, sort, ranked, argpartition, bisect)
