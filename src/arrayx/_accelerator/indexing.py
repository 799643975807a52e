"""Reads and writes through integer arrays and masks."""

from __future__ import annotations

import math
from functools import cache, partial, reduce
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._accelerator.checks import first_outside, require_indices
from arrayx._accelerator.creation import launch_on_integers
from arrayx._accelerator.driver import Kernel, packed
from arrayx._accelerator.elementwise import apart_from, with_axes
from arrayx._accelerator.maps import as_type, copy_into, dense, truth
from arrayx._accelerator.memory import CORE, allocated, bounded, known_bounds, new_array, walk
from arrayx._accelerator.sources import kernel_from
from arrayx._base.errors import error
from arrayx._dtypes import CODES, int64, real_of
from arrayx._ffi import hollow
from arrayx._loops.rows import looped_as
from arrayx._operands.conversion import is_array

if TYPE_CHECKING:
    from arrayx._accelerator.driver import Driver, Tuning
    from arrayx._base.typing import Array
    from arrayx._dtypes import DType

_Indices = tuple["Array", ...]


@cache
def _kernel(driver: Driver, tuning: Tuning, summed: DType | None, rank: int) -> Kernel:
    return kernel_from(driver, "walk.h move.h", dtypes=(summed,) if summed else (), RANK=rank, OPERANDS=3)


def _shifts(x: Array, indices: _Indices, axis: int) -> Array:
    """Check the indices, and return the bytes by which each position of their broadcast shape moves within `x`."""
    is_used, parts = all(index.size for index in indices), []
    for along, index in enumerate(indices, axis):
        if is_used or not index.ndim:
            require_indices(index, along, x.shape[along])
        given, part = dense(index, int64), new_array(index.shape, int64, x.device)
        words = index.size, given._offset, x.shape[along], x._strides[along]
        parts.append(launch_on_integers("resolve", index.size, (part, given), *words))
    return ops.reshape(reduce(ops.add, parts), -1)


def _move(motion: str, x: Array, taken: range, shifts: Array, plain: Array) -> None:
    """Move the selected elements. `plain` has the axes of `x`, with that of `shifts` for those that are taken."""
    axis, driver = taken.start, x._block.driver
    step = plain._strides[axis]
    is_ordered = motion == "add" or (motion == "write" and shifts.size > 1 and step != 0)
    order = ops.argsort(shifts) if is_ordered else shifts
    strides = [
        (*plain._strides[:axis], 0, *plain._strides[axis + 1 :]),
        (*x._strides[:axis], 0, *x._strides[taken.stop :]),
        tuple(int(i == axis) for i in range(plain.ndim)),
    ]
    rank, layout = walk(plain.shape, strides, range(plain.ndim))
    summed = None if motion != "add" else looped_as(x.dtype) if x.dtype.kind in "fc" else int64
    unit = real_of(x.dtype).itemsize
    words = (
        plain.size,
        shifts.size,
        step,
        motion == "read",
        is_ordered,
        CODES[x.dtype.name],
        unit,
        x.dtype.itemsize // unit,
    )
    buffers = [each._block.buffer for each in (plain, x, shifts, order)]
    _kernel(driver, driver.tuning, summed, rank)(
        plain.size, buffers, packed([*words, plain._offset, x._offset, 0, *layout])
    )


def _taken(x: Array, indices: _Indices, axis: int) -> range:
    return range(first := range(x.ndim)[axis], first + len(indices))


def _along(plain: Array, x: Array, taken: range, shifts: Array) -> Array:
    return ops.reshape(plain, (*x.shape[: taken.start], shifts.size, *x.shape[taken.stop :]))


def gather(x: Array, indices: _Indices, axis: int) -> Array:
    out, taken = allocated(CORE.gather(x, indices, axis), x.device), _taken(x, indices, axis)
    shifts = _shifts(x, indices, taken.start)
    if out.size:
        _move("read", x, taken, shifts, _along(out, x, taken, shifts))
    return bounded(out, known_bounds(x))


def _scatter(motion: str, x: Array, indices: _Indices, axis: int, value: Any) -> None:
    (CORE.place if motion == "write" else CORE.accumulate)(x, indices, axis, value)
    selection, taken = CORE.gather(x, indices, axis), _taken(x, indices, axis)
    shifts = _shifts(x, indices, taken.start)
    if selection.size:
        dtype = looped_as(x.dtype) if motion == "add" else x.dtype
        target = as_type(x, dtype)  # 16-bit floats are rounded once, after all their terms
        shifts = shifts if target is x else _shifts(target, indices, taken.start)
        given = (
            as_type(with_axes(value, selection.ndim), dtype)
            if is_array(value)
            else ops.full((), value, dtype=dtype, device=x.device)
        )
        plain = ops.broadcast_to(apart_from(target, given, in_step=False), selection.shape)
        _move(motion, target, taken, shifts, _along(plain, x, taken, shifts))
        if target is not x:
            copy_into(x, target)


def _true_places(mask: Array) -> Array:
    """Return the flat positions of the nonzero elements. Their number has to come from the device."""
    counts = ops.cumulative_sum(ops.reshape(truth(mask), -1))
    places = new_array(ops.item(counts[-1:]) if mask.size else 0, int64, mask.device)
    return bounded(launch_on_integers("list_rises", mask.size, (places, counts), mask.size), (0, mask.size - 1))


def compress(x: Array, mask: Array) -> Array:
    if mask.dtype.kind != "b" or mask.shape != x.shape:
        CORE.compress(hollow(x), hollow(mask))  # which says what is wrong
    return gather(ops.reshape(x, -1), (_true_places(mask),), 0)


def coordinates(x: Array) -> Array:
    if not x.ndim:
        CORE.coordinates(x)
    places = _true_places(x)
    rows = [places // max(math.prod(x.shape[axis + 1 :]), 1) % max(length, 1) for axis, length in enumerate(x.shape)]
    return bounded(ops.stack(rows), (0, max(x.shape) - 1))


def repeat_indices(counts: Array) -> Array:
    if counts.ndim != 1 or counts.dtype.kind in "fc":
        CORE.repeat_indices(counts)
    if (count := first_outside(counts, 0, (2**63 - 1) // max(counts.size, 1))) is not None:
        raise error(ValueError, f"count {count} is negative, or makes the result too big")
    ends = ops.cumulative_sum(counts, dtype=int64)
    every = ops.arange(ops.item(ends[-1:]) if counts.size else 0, dtype=int64, device=counts.device)
    return bounded(ops.bisect(ends, every, True), (0, counts.size - 1))


ROWS = {
    **{row.__name__: row for row in (gather, compress, coordinates, repeat_indices)},
    "place": partial(_scatter, "write"),
    "accumulate": partial(_scatter, "add"),
}
