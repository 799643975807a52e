"""Adding to a leaf's `grad` over many backward passes.

In half precision the sum would stop growing after a few hundred. So it is also kept in float32, for as long as the
`grad` that was rounded from it exists.
"""

from __future__ import annotations

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from arrayx import ops
from arrayx._dtypes import HALVES, float32

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx._ffi import Base

_unrounded: WeakKeyDictionary[Base, Array] = WeakKeyDictionary()


def unrounded_sum(held: Array) -> Array | None:
    return _unrounded.get(held._base) if held.dtype in HALVES and held._is_root else None


def rounded_from(total: Array, rounded: Array) -> Array:
    """Return `rounded`, which keeps the sum."""
    _unrounded[rounded._base] = total
    return rounded


def accumulated(held: Array, gradient: Array) -> Array:
    """Return `held + gradient`. An element of `held` that was written to, as by clipping, counts as it is."""
    if held.dtype not in HALVES or held._tracker is not None or gradient._tracker is not None:
        return held + gradient
    total = unrounded_sum(held)
    total = ops.cast(held, float32) if total is None else ops.where(ops.cast(total, held.dtype) == held, total, held)
    total += gradient
    return rounded_from(total, ops.cast(total, held.dtype))
