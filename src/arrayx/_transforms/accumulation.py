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


def accumulated(held: Array, gradient: Array) -> Array:
    """Return `held + gradient`. An element of `held` that was written to, as by clipping, counts as it is."""
    if held.dtype not in HALVES or held._tracker is not None or gradient._tracker is not None:
        return held + gradient
    total = _unrounded.get(held._base) if held._is_root else None
    total = ops.cast(held, float32) if total is None else ops.where(ops.cast(total, held.dtype) == held, total, held)
    total += gradient
    rounded = ops.cast(total, held.dtype)
    _unrounded[rounded._base] = total
    return rounded
