"""The checks that the core leaves to an accelerator: of dtypes that it lacks, and of values."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._accelerator.host import download
from arrayx._accelerator.memory import CORE, bounded, known_bounds
from arrayx._base.errors import error
from arrayx._dtypes import require_supported
from arrayx.devices import CPU

if TYPE_CHECKING:
    from arrayx._base.typing import Array


def require_dtype(plan: Array) -> Array:
    """Refuse a result whose dtype was asked for, if the device lacks it."""
    require_supported(plan.dtype, plan.device)
    return plan


def bounds_within(x: Array, least: int, most: int) -> tuple[int, int]:
    """Return bounds on some integers, which are their extremes unless both lie in a range.

    Unless the host knows that they do, this waits for the device. A backward pass then need not wait again.
    """
    if not x.size or (x.dtype.kind != "i" and least <= 0 and most >= 256**x.dtype.itemsize):
        return least, least
    known = known_bounds(x)
    if known and least <= known[0] and known[1] <= most:
        return known
    extremes = download(ops.stack((ops.min(x), ops.max(x))), CPU)
    found = CORE.item(CORE.subview(extremes, 0)), CORE.item(CORE.subview(extremes, 1))
    if x.size * x.dtype.itemsize == x._block.nbytes and CORE.is_contiguous(x):  # so they hold for all of the block
        bounded(x, found)
    return found


def first_outside(x: Array, least: int, most: int) -> int | None:
    """Return the first of some integers that is outside a range."""
    low, high = bounds_within(x, least, most)
    if not x.size or (least <= low and high <= most):
        return None
    flat = ops.reshape(x, -1)
    outside: int = ops.item(flat[ops.item(ops.argmax((flat < least) | (flat > most)))])
    return outside


def require_indices(indices: Array, axis: int, length: int, may_wrap: bool = True) -> None:
    if (index := first_outside(indices, -length * may_wrap, length - 1)) is not None:
        raise error(IndexError, f"index {index} is out of bounds for axis {axis} with size {length}")
