"""Where the rows of a packed sequence belong. Lengths and batch sizes decide shapes, so they stay on the CPU."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._operands.conversion import adapt
from arrayx._standard.searching import nonzero
from arrayx.devices import CPU

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx.devices import Device


def staircase(counts: Array) -> Array:
    """Return a matrix whose row `i` starts with `counts[i]` true elements.

    For sorted lengths, its column sums are the batch sizes, and the reverse holds too.
    """
    return ops.arange(int(ops.max(counts)), device=CPU) < counts[:, None]


def places(occupied: Array, device: Device) -> tuple[Array, Array]:
    """Return the row and the column of each true element, on a device."""
    rows, columns = nonzero(occupied)
    return adapt(rows, None, device, None), adapt(columns, None, device, None)


def reversal(batch_sizes: Array, device: Device) -> Array:
    """Return the order of rows that runs each sequence backwards. It is its own inverse."""
    occupied = staircase(batch_sizes)
    steps, slots = nonzero(occupied)
    starts, lengths = batch_sizes.cumsum() - batch_sizes, ops.sum(occupied, axis=0)
    return adapt(starts[lengths[slots] - 1 - steps] + slots, None, device, None)
