"""Views whose elements overlap."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._base.errors import error
from arrayx._numpy.windows import unfold
from arrayx._operands.arguments import as_ints, resolve_axis
from arrayx._operands.conversion import asarray

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array

__all__ = ["sliding_window_view"]


def sliding_window_view(
    x: Array,
    window_shape: int | Sequence[int],
    axis: int | Sequence[int] | None = None,
    *,
    subok: bool = False,
    writeable: bool = False,
) -> Array:
    """Return a read-only view of every window along some axes, or along all. The windows' own axes come last."""
    x, sizes = asarray(x), as_ints(window_shape)
    axes = range(x.ndim) if axis is None else [resolve_axis(each, x.ndim) for each in as_ints(axis)]
    if len(sizes) != len(axes):
        raise error(ValueError, f"window_shape {sizes} needs one length for each of the axes {tuple(axes)}")
    for size, each in zip(sizes, axes, strict=True):
        x = unfold(x, each, size, 1)
    if writeable and x._read_only:
        raise error(ValueError, "a view whose windows overlap cannot be writeable")
    return x if writeable else ops.broadcast_to(x, x.shape)
