"""What a maker of kernels can fuse, and the sizes at which that pays."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._dtypes import DType
    from arrayx._loops.nest import Shape


class Target(NamedTuple):
    """Sizes are in elements, unless they say otherwise. The defaults were measured on a CPU."""

    has_loop: Callable[[str, DType], bool]  # for an elementwise row, whose operands promote to the dtype
    most_steps: int  # in one kernel
    mixes_folds: bool  # whether a nest with a total may fold its rows too
    is_generated: bool = False  # machine code, which has totals over any axes, gathers, and folds of integers
    longest_row: int = 8192  # that a kernel holds whole
    least_block: int = 256  # for a total of adjacent elements
    least_depth: int = 32  # and for a sum down columns,
    widest_columns: int = 128  # of which there are at most so many
    least_part: int = 4096  # of a concatenation, for a kernel to store it in place
    least_recomputed: int = 1 << 19  # bytes. Beyond the cache, a few quick steps beat storing and loading a value.

    def kind_of_fold(self, fold: str, shape: Shape, axes: Shape, is_across: bool) -> str | None:
        """Return "fold" if a kernel can do it a row at a time, "total" if it can end in it, and otherwise None.

        With `is_across`, the rows run across the memory.
        """
        first, last = axes[0], axes[-1]
        if self.is_generated:
            is_row = axes == (len(shape) - 1,) and shape[-1] <= self.longest_row and not is_across
            if fold in ("argmax", "argmin"):
                return "fold" if is_row else None
            return None if fold not in ("sum", "mean", "max", "min") else "fold" if is_row else "total"
        if is_across or last - first >= len(axes):  # or they are not neighbours
            return None
        block, width = math.prod(shape[first : last + 1]), math.prod(shape[last + 1 :])
        if len(axes) == width == 1 and block <= self.longest_row:
            return "fold"
        if fold in ("argmax", "argmin"):
            return None
        if width == 1:
            return "total" if block >= self.least_block or not first else None
        suits_columns = shape[last] >= self.least_depth and width <= self.widest_columns
        return "total" if fold in ("sum", "mean") and suits_columns else None
