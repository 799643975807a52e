"""How a kernel's elements are visited: which axes merge, which is unrolled, and how the rest are cut into tiles."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._loops.nest import Shape

_CACHE_LINE = 64
_MOST_UNROLLED, _MOST_UNROLLED_OPS = 8, 1536
_BUFFER_BYTES = 16 << 10  # of all that waits between the passes over one tile
_LARGEST_TILE, _SMALL_TILE, _MOST_ROWS = 8192, 256, 512
_DEEPEST_SUM, _LEAST_DEPTH = 128, 32  # the rows of a tile whose columns are folded


class Axis(NamedTuple):
    length: int
    strides: Shape  # of each array
    apart: int  # the step between the results of the total, or 0 if that folds this axis

    def blocked(self, block: int) -> Axis:
        return Axis(-(-self.length // block), tuple([step * block for step in self.strides]), self.apart * block)


def merged(axes: Sequence[Axis], order: Shape, has_rows: bool) -> list[Axis]:
    """Return the axes from the outermost in memory, joined where every array allows it. Rows stay whole and last."""
    count = len(axes) - has_rows
    joined: list[Axis] = []
    for axis in (axes[i] for i in sorted(range(count), key=lambda i: -(order[i] or math.inf))):
        if joined and joined[-1][1:] == axis.blocked(axis.length)[1:]:
            axis = axis._replace(length=axis.length * joined.pop().length)
        joined.append(axis)
    return [*joined, *axes[count:]]


class Grid:
    """A tile has part of `row` and of `col`, along which the vectors lie. Each place on `unrolled` has its ops."""

    def __init__(self, axes: list[Axis], arrays: int, has_rows: bool, has_total: bool, ops: int, lanes: int) -> None:
        unit = Axis(1, (0,) * arrays, 1)
        last = axes[-1].length if len(axes) > 1 else math.inf
        is_short = last <= 4 or (
            last < _MOST_UNROLLED * (1 + has_rows) and (last % lanes or (has_rows and last == lanes))
        )
        unrolls = is_short and last * ops <= _MOST_UNROLLED_OPS and axes[-2].length >= lanes
        self.is_unrolled, self.unrolled = bool(unrolls), axes.pop() if unrolls else unit
        self.has_rows = has_rows and not unrolls
        self.col = axes.pop() if axes else unit
        self.folds_columns = has_total and bool(self.col.apart) and any(not axis.apart for axis in axes)
        choices = [axis for axis in axes if not (self.folds_columns and axis.apart)]
        across = [
            axis
            for axis in choices
            if any(
                0 < abs(s) <= 16 and abs(c) >= _CACHE_LINE for s, c in zip(axis.strides, self.col.strides, strict=True)
            )
        ]
        self.row, self._is_transposed = (across or choices or [unit])[-1], bool(across)
        if self.row.length * self.col.length < _SMALL_TILE:
            self.row = max([self.row, *choices], key=lambda axis: axis.length)
        self.outer = [axis for axis in reversed(axes) if axis is not self.row]
        self._row_place = next((i for i, axis in enumerate(reversed(axes)) if axis is self.row), 0)
        is_one_line = all(axis.apart for axis in axes) and self.col.length <= _LARGEST_TILE
        self.total_is_by_row = has_total and is_one_line and not self.col.apart
        self.has_partials = has_total and not self.total_is_by_row and not all(a.apart for a in (*axes, self.col))
        self.rows = self.cols = 1

    def cut(self, buffer_bytes: int, cost: int) -> None:
        """Choose the size of a tile, from what each element takes."""
        room = min(_LARGEST_TILE, max(_SMALL_TILE, _BUFFER_BYTES // max(1, buffer_bytes)))
        room = min(room, max(_SMALL_TILE, (1 << 18) // cost))  # so that the threads can share the work
        if self.folds_columns and not buffer_bytes:
            room *= 4
        least_rows = min(self.row.length, _LEAST_DEPTH if self.folds_columns else 16 if self._is_transposed else 1)
        self.cols = self.col.length
        if not (self.has_rows or self.total_is_by_row) and self.cols > (widest := max(64, room // least_rows)) * 5 // 4:
            self.cols = widest // 64 * 64
        most_rows = _DEEPEST_SUM if self.folds_columns else _MOST_ROWS
        self.rows = max(1, min(self.row.length, room // self.cols, most_rows))
        if 8 < self.rows < self.row.length:
            self.rows -= self.rows % 8

    @property
    def dimensions(self) -> tuple[list[Axis], int]:
        """The axes of the grid of tiles, from the columns outwards, and the place of the rows among them."""
        outer = self.outer.copy()
        outer.insert(self._row_place, self.row.blocked(self.rows))
        return [self.col.blocked(self.cols), *outer], 1 + self._row_place
