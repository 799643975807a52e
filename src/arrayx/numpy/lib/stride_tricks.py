"""Views whose elements may overlap. Those that do are read-only."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._numpy import windows
from arrayx._operands.arguments import (
    as_ints,
)
from arrayx._operands.conversion import (
    asarray,
)
from arrayx.devices import META
from arrayx.lib.stride_tricks import sliding_window_view

if TYPE_CHECKING:
    from arrayx._base.typing import Array

__all__ = ["as_strided", "sliding_window_view"]


def as_strided(x: Any, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True) -> Array:
    """Return a view from the first element of `x`, with strides in bytes. It must lie within the array under `x`."""
    x = asarray(x)
    dense = ops.empty(x.shape if shape is None else shape, dtype=x.dtype, device=META)
    steps = as_ints(strides) if strides is not None else dense.strides if ops.is_contiguous(x) else x.strides
    if any(step % x.itemsize for step in steps):
        raise error(ValueError, f"strides {steps} must be multiples of the item size, {x.itemsize}")
    view = windows.as_strided(x, dense.shape, [step // x.itemsize for step in steps])
    return view if writeable else ops.broadcast_to(view, view.shape)
