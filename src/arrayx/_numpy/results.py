"""NumPy's `out=` argument."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._operands.conversion import is_array, is_numpy

if TYPE_CHECKING:
    from arrayx._base.typing import Array


def deliver(result: Array, out: Any) -> Array:
    """Return the result, or `out` after writing the result into it."""
    if out is None:
        return result
    if not is_array(out) and not is_numpy(out, "ndarray"):
        raise error(TypeError, f"out must be an array, not {type(out).__name__}")
    if out.shape != result.shape:
        raise error(ValueError, f"out has shape {out.shape}, and the result has shape {result.shape}")
    if is_array(out):
        ops.assign(out, result)
    else:
        out[...] = result.__array__()
    written: Array = out
    return written
