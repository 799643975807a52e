"""Blocks of an accelerator's memory, the arrays over them, and their layouts."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx._accelerator.driver import current
from arrayx._dispatch.levels import plan_on
from arrayx._ffi import extent, in_block, span
from arrayx.backend import BACKENDS, driver_of
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._accelerator.driver import Driver
    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx.devices import Device

Shape = tuple[int, ...]
CORE = BACKENDS["meta"]  # on an accelerator's arrays it makes views, and plans the other rows


class Block:
    """A buffer that is allocated when it is first used, which most of a trace's arrays never are."""

    __slots__ = ("__weakref__", "address", "bounds", "buffer", "driver", "is_shared", "keeper", "nbytes")
    buffer: Any
    keeper: object  # of memory that another library knows

    def __init__(self, driver: Driver, nbytes: int) -> None:
        self.driver, self.nbytes, self.is_shared = driver, nbytes, False
        self.address = 0  # where the device has it, once other blocks may overlap it
        # A dtype, and the least and the most that its integers can be. They spare a check of indices its wait.
        self.bounds: tuple[DType, int, int] | None = None

    def __getattr__(self, name: str) -> Any:
        if name != "buffer":
            raise AttributeError(name)
        if not (current.fuser and current.fuser.before_use(self)):
            self.allocate()
        return self.buffer

    def allocate(self) -> None:
        self.buffer = self.driver.allocate(self.nbytes)
        if current.recording:
            current.recording.allocated(self.buffer, self.nbytes)


def unallocated(form: Array, device: Device) -> Array:
    below, nbytes = span(form)
    return in_block(Block(driver_of(device), nbytes), device, form, below)


def allocated(form: Array, device: Device) -> Array:
    """Return an array with the layout of a plan. Where the device lacks double precision, it has single."""
    x = unallocated(form if device._has_float64 else plan_on(device, form), device)
    if current.fuser:
        current.fuser.unwritten.add(x._block)
    else:
        x._block.allocate()
    return x


def new_array(shape: int | Sequence[int], dtype: DType, device: Device) -> Array:
    return allocated(CORE.empty(shape, dtype, META), device)


def has_layout(x: Array, form: Array) -> bool:
    return x._strides == form._strides or all(
        n == 1 or a == b for n, a, b in zip(x.shape, x._strides, form._strides, strict=True)
    )


def may_overlap(x: Array, y: Array) -> bool:
    (low, high), (other_low, other_high) = extent(x), extent(y)
    return bool(x.size and y.size) and low < other_high and other_low < high


def known_bounds(x: Array) -> tuple[int, int] | None:
    bounds = x._block.bounds
    return bounds[1:] if bounds and bounds[0] is x.dtype else None


def bounded(x: Array, bounds: tuple[int, int] | None) -> Array:
    """Note the bounds of the integers of an array that fills its block."""
    x._block.bounds = (x.dtype, *bounds) if bounds and not x._block.is_shared else None
    return x


def merged(shape: Shape, strides: Sequence[Shape], axes: Sequence[int]) -> tuple[list[int], list[list[int]]]:
    """Return the lengths of the fewest axes, at least one, that visit the same elements in the same order, and each
    operand's strides along those."""
    lengths, steps = list[int](), list[list[int]]()
    for axis in (axis for axis in axes if shape[axis] != 1):
        own = [each[axis] for each in strides]
        if lengths and steps[-1] == [step * shape[axis] for step in own]:
            lengths[-1], steps[-1] = lengths[-1] * shape[axis], own
        else:
            lengths.append(shape[axis])
            steps.append(own)
    return lengths or [1], [[each[k] for each in steps] or [0] for k in range(len(strides))]


def in_memory_order(strides: Shape, axes: Sequence[int]) -> list[int]:
    return sorted(axes, key=lambda axis: -(abs(strides[axis]) or math.inf))


USUAL_RANK = 5


def walk(shape: Shape, strides: Sequence[Shape], axes: Sequence[int], least: int = USUAL_RANK) -> tuple[int, list[int]]:
    """Return the RANK that `kernels/walk.h` needs for some axes, and the words of its struct."""
    lengths, steps = merged(shape, strides, axes)
    padding = [0] * (least - len(lengths))
    return max(least, len(lengths)), [len(lengths), *[word for each in (lengths, *steps) for word in each + padding]]
