"""Half-precision parameters are optimised through float32 copies, in which small steps add up."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._dtypes import HALVES, float32
from arrayx._operands.conversion import adapt

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx.optim._states import State

MASTER = "master"  # the key of the copy in a parameter's state. Saved states hold it, so it must stay.


def working_dtype(x: Array) -> DType:
    return float32 if x.dtype in HALVES else x.dtype


def master_of(state: State, x: Array) -> Array:
    """Return the float32 copy of a half array. An element that does not round to that of `x` was set from outside, as
    by loading or clamping, and takes the value of `x`."""
    master: Array | None = state.get(MASTER)
    if master is None or master.shape != x.shape:
        master = state[MASTER] = ops.cast(x, float32)
    else:
        master = state[MASTER] = adapt(master, float32, x.device, None)
        ops.assign(master, ops.where(ops.equal(ops.cast(master, x.dtype), x), master, x))
    return master
