"""The fused rows that take indices. Their compositions would check those again, and wait for the device each time."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._accelerator.checks import bounds_within, first_outside, require_indices
from arrayx._accelerator.maps import as_type, copy_into
from arrayx._accelerator.memory import CORE, allocated, bounded, known_bounds
from arrayx._base.errors import error
from arrayx._dtypes import int64
from arrayx._loops.rows import looped_as
from arrayx._standard.indexing import take_along_axis

if TYPE_CHECKING:
    from arrayx._base.typing import Array


def embedding(weight: Array, indices: Array) -> Array:
    CORE.embedding(weight, indices)
    require_indices(indices, 0, len(weight), may_wrap=False)
    return ops.gather(weight, (indices,), 0)


def _classes(x: Array, targets: Array, ignored: int) -> tuple[Array, Array]:
    """Return whether each target counts, and its class or 0, with a last axis of length 1."""
    counts, last = targets != ignored, x.shape[-1] - 1
    classes = ops.where(counts, targets, 0)
    low, high = known_bounds(targets) or bounds_within(targets, 0, last)
    if low < 0 or high > last:
        checked = classes if last >= 0 else targets[counts]
        if (target := first_outside(checked, 0, last)) is not None:
            raise error(IndexError, f"target {target} is out of bounds for {last + 1} classes")
    return counts[..., None], bounded(as_type(classes, int64), (0, last))[..., None]


def cross_entropy(x: Array, targets: Array, ignored: int) -> Array:
    out = allocated(CORE.cross_entropy(x, targets, ignored), x.device)
    counts, classes = _classes(x, targets, ignored)
    if not x.size:
        return copy_into(out, 0)
    logs = ops.softmax(as_type(x, looped_as(out.dtype)), -1, True)
    return copy_into(out, ops.where(counts, -take_along_axis(logs, classes), 0)[..., 0])


def cross_entropy_backward(g: Array, x: Array, targets: Array, ignored: int) -> Array:
    out = allocated(CORE.cross_entropy_backward(g, x, targets, ignored), x.device)
    (counts, classes), dtype = _classes(x, targets, ignored), looped_as(out.dtype)
    excess = ops.softmax(as_type(x, dtype), -1, False) - (ops.arange(x.shape[-1], device=x.device) == classes)
    return copy_into(out, ops.where(counts, ops.chain_multiply(excess, as_type(g, dtype)[..., None]), 0))


ROWS = (embedding, cross_entropy, cross_entropy_backward)
