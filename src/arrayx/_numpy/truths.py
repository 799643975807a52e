"""The standard's `all` and `any`, with the `out` that xarray passes on from NumPy."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._numpy.results import deliver

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array


def all(
    x: Array, /, *, axis: int | Sequence[int] | None = None, keepdims: bool = False, out: Array | None = None
) -> Array:
    """Return whether every element over the given axes is nonzero."""
    return deliver(ops.all(x, axis=axis, keepdims=keepdims), out)


def any(
    x: Array, /, *, axis: int | Sequence[int] | None = None, keepdims: bool = False, out: Array | None = None
) -> Array:
    """Return whether some element over the given axes is nonzero."""
    return deliver(ops.any(x, axis=axis, keepdims=keepdims), out)
