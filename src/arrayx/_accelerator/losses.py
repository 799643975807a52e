"""The fused rows that take indices. Their compositions would check those again, and wait for the device each time."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._accelerator.checks import bounds_within, first_outside, require_indices
from arrayx._accelerator.maps import as_type, copy_into
from arrayx._accelerator.memory import CORE, allocated, known_bounds
from arrayx._base.errors import error
from arrayx._dtypes import int64
from arrayx._loops.rows import looped_as

if TYPE_CHECKING:
    from arrayx._base.typing import Array


def embedding(weight: Array, indices: Array) -> Array:
    CORE.embedding(weight, indices)
    require_indices(indices, 0, len(weight), may_wrap=False)
    return ops.gather(weight, (indices,), 0)


def _classes(x: Array, targets: Array, ignored: int) -> tuple[Array, Array]:
    """Check the targets. Return whether each counts, with a last axis of length 1, and whether each class is it."""
    last = x.shape[-1] - 1
    low, high = known_bounds(targets) or bounds_within(targets, 0, last)
    if low < 0 or high > last:
        checked = ops.where(targets != ignored, targets, 0) if last >= 0 else targets[targets != ignored]
        if (target := first_outside(checked, 0, last)) is not None:
            raise error(IndexError, f"target {target} is out of bounds for {last + 1} classes")
    every, column = ops.arange(last + 1, device=x.device), targets[..., None]
    return column != ignored, every == as_type(column, int64)


def cross_entropy(x: Array, targets: Array, ignored: int) -> Array:
    out = allocated(CORE.cross_entropy(x, targets, ignored), x.device)
    counts, is_target = _classes(x, targets, ignored)
    if not x.size:
        return copy_into(out, 0)
    logs = ops.softmax(as_type(x, looped_as(out.dtype)), -1, True)
    losses = ops.sum(ops.where(is_target, -logs, 0), axis=-1, keepdims=True)
    copy_into(CORE.reshape(out, losses.shape, False), ops.where(counts, losses, 0))
    return out


def cross_entropy_backward(g: Array, x: Array, targets: Array, ignored: int) -> Array:
    out = allocated(CORE.cross_entropy_backward(g, x, targets, ignored), x.device)
    (counts, is_target), dtype = _classes(x, targets, ignored), looped_as(out.dtype)
    excess = ops.softmax(as_type(x, dtype), -1, False) - is_target
    return copy_into(out, ops.where(counts, ops.chain_multiply(excess, as_type(g[..., None], dtype)), 0))


ROWS = (embedding, cross_entropy, cross_entropy_backward)
