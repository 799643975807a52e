"""Dots, and small products of matrices."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._compiler.machine.casts import can_cast
from arrayx._compiler.procedures.lowering.folds import (
    TUNED,
    define_fold,
    wide,
)
from arrayx._compiler.procedures.lowering.nests import is_tiny
from arrayx._compiler.procedures.lowering.terms import (
    Apply,
    Term,
    arranged,
    broadcast_grid,
    cast_to,
    is_one,
    known_size,
    size_bounds,
)
from arrayx._procedures.bounds import interval
from arrayx._procedures.statements import Value

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._compiler.procedures.lowering.arrays import Arrays
    from arrayx._compiler.procedures.lowering.terms import Grid, Node
    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Statement

_SMALL_PRODUCT = 2**11  # multiplications, from which the core's kernels repay their call
_SHORT_SUM = 1024  # terms of a product, which keep their precision


def _factor(w: Arrays, x: Value, axes: Sequence[int | None], grid: Grid, dtype: DType) -> Node:
    own = w.grid_of(x)
    axes = [None if axis is None or is_one(own[axis]) else axis for axis in axes]
    is_repeated = any(axis is None and not is_one(n) for axis, n in zip(axes, grid, strict=True))
    return cast_to(arranged(w, w.term_of(x, is_repeated=is_repeated), axes, grid).node, dtype)


def matmul(w: Arrays, statement: Statement) -> bool:
    """The grid has the leading axes, the rows, the columns and then the terms."""
    (x, y), (result,) = statement.args, statement.results
    first, second, dtype = w.grid_of(x), w.grid_of(y), result.dtype
    leading = broadcast_grid([first[:-2], second[:-2]])
    rows, columns = first[-2:-1], second[-1:] if len(second) > 1 else ()
    count = first[-1] if type(first[-1]) is not Value else second[-2 if columns else -1]
    grid = (*leading, *rows, *columns, count)
    is_dot = known_size(rows + columns) == 1
    is_matrices = bool(rows and columns) and not is_one(rows[0]) and not is_one(columns[0])
    most = size_bounds(grid[len(leading) :] if is_tiny(rows + columns) else grid)[1]
    if is_dot and w.is_in_memory(x) and w.is_in_memory(y) and size_bounds(grid)[0] >= TUNED:
        return False
    if not is_dot and most > _SMALL_PRODUCT * (1 if is_matrices else 4) and (is_matrices or w.is_in_memory(x)):
        return False
    if not (can_cast(x.dtype, dtype) and can_cast(y.dtype, dtype)):
        return False

    def batch(own: Grid) -> list[int | None]:
        return [None] * (len(leading) - len(own[:-2])) + list(range(len(own[:-2])))

    left = [*batch(first), *[len(first) - 2] * len(rows), *[None] * len(columns), len(first) - 1]
    right = [*batch(second), *[None] * len(rows), *[len(second) - 1] * len(columns), len(second) - 1 - len(columns)]
    factors = _factor(w, x, left, grid, dtype), _factor(w, y, right, grid, dtype)
    node: Node = Apply("multiply", factors, dtype)
    node = cast_to(node, wide(dtype)) if interval(count)[1] > _SHORT_SUM else node
    define_fold(w, result, [Term(node, grid)], [len(grid) - 1], "add", lambda total: total)
    return True
