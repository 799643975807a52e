"""Cutting an array off from differentiation."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._ffi import separate

if TYPE_CHECKING:
    from arrayx._array import Array


def detach(x: Array) -> Array:
    """Return the same values as a constant for every level that differentiates. A batch stays a batch."""
    tracker = x._tracker
    if tracker is None:
        return separate(x, False)
    inner = detach(tracker.inner(x))
    detached: Array = tracker.level.track(inner, owned=False) if tracker.level.batches else inner
    return detached
