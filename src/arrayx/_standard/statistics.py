"""The statistical function that is not a row."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._conversion import asarray
from arrayx._dtypes import HALVES, float32

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._array import Array


def std(
    x: Array, /, *, axis: int | Sequence[int] | None = None, correction: float = 0.0, keepdims: bool = False
) -> Array:
    """Return the square root of `var`."""
    x = asarray(x)
    if x.dtype in HALVES:  # the variance can overflow where its root does not
        return ops.cast(std(ops.cast(x, float32), axis=axis, correction=correction, keepdims=keepdims), x.dtype)
    return ops.sqrt(ops.var(x, axis=axis, correction=correction, keepdims=keepdims))
