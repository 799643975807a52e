"""How a kernel's grid of elements is cut into tiles."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from arrayx._loops.nest import Nest

# One chain keeps its values in the CPU's registers, and sums down columns need depth, so their tiles are larger.
_LARGE_TILES = 4
_DEEPEST_SUM = 128  # of the terms that are added one after another
_TILE_BYTES, _MOST_ROWS, _SMALL_TILE, CACHE_LINE = 4096, 1024, 256, 64


class Cut(NamedTuple):
    """The nest's `axis` that is outermost. Each place on it is `scale` elements of a `dimension` of the grid."""

    axis: int
    dimension: int
    scale: int
    block: int  # the elements of that dimension in one tile


class Tiling:
    """The nest's axes, merged where every operand allows it, and cut into tiles of the last one and one other."""

    def __init__(self, nest: Nest, widest: int, is_chain: bool) -> None:
        """An axis is a length, the stride of each array and number, and the step between the results of the total.

        Only a tile's columns may span several of those results.
        """
        total, zeros = nest.total, (0,) * len(nest.shape)
        apart = nest.steps_between_results(total.axes, 1) if total and total.axes else zeros
        columns = [*nest.strides, *[zeros] * nest.numbers, apart]
        axes = [(length, *steps) for length, *steps in zip(nest.shape, *columns, strict=True)]
        self.axes = list(range(len(axes)))  # from the outermost
        if not (nest.has_rows or any(columns[-1])):
            order = nest.order
            self.axes.sort(key=lambda i: -(order[i] or math.inf))
        merged: list[tuple[int, ...]] = []
        for place, axis in enumerate(axes[i] for i in self.axes):
            is_apart = not merged or (nest.has_rows and place == len(axes) - 1)
            if not is_apart and all(
                outer == inner * axis[0] for outer, inner in zip(merged[-1][1:], axis[1:], strict=True)
            ):
                merged[-1] = (merged[-1][0] * axis[0], *axis[1:])
            else:
                merged.append(axis)
        unit = (1, *[0] * len(columns))
        *outer, self.col = self.merged = merged or [unit]
        room, free = _TILE_BYTES // widest, [axis for axis in outer if not axis[-1]]
        across = [
            axis
            for axis in free
            if any(0 < abs(s) <= widest and abs(c) >= CACHE_LINE for s, c in zip(axis[1:], self.col[1:], strict=True))
        ]
        self.row = (across or free or [unit])[-1]
        if self.row[0] * self.col[0] < _SMALL_TILE:
            self.row = max([self.row, *free], key=lambda axis: axis[0])
        least_rows = min(self.row[0], CACHE_LINE // 2) if across else 1
        is_large = self.col[-1] or (is_chain and set(self.col[1:]) <= {0, widest})
        room *= _LARGE_TILES if is_large else 2 if across else 1
        is_whole = nest.has_rows or self.col[-1]
        self.cols = self.col[0] if is_whole else min(self.col[0], room // least_rows)
        self.rows = max(1, min(self.row[0], room // self.cols, _DEEPEST_SUM if self.col[-1] else _MOST_ROWS))
        # From the innermost outwards: each is a count, and the stride of each operand.
        self.grid = [_blocked(self.col, self.cols)]
        self.grid += [_blocked(axis, self.rows) if axis is self.row else axis for axis in reversed(outer)]
        self.row_dimension = 1 + next((i for i, axis in enumerate(reversed(outer)) if axis is self.row), len(outer))
        self.grid += [unit] * (self.row is unit)


def _blocked(axis: tuple[int, ...], block: int) -> tuple[int, ...]:
    return -(-axis[0] // block), *[step * block for step in axis[1:]]
