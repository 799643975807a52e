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
)
from arrayx._procedures.bounds import interval
from arrayx._procedures.statements import Value

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._compiler.procedures.lowering.arrays import Arrays
    from arrayx._compiler.procedures.lowering.terms import Grid, Node
    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Operand, Statement

_SMALL_PRODUCT = 2**11  # multiplications, from which the core's kernels repay their call
_SHORT_SUM = 1024  # terms of a product, which keep their precision


def _factor(w: Arrays, x: Value, axes: Sequence[int | None], grid: Grid, dtype: DType) -> Node:
    own = w.grid_of(x)
    axes = [None if axis is None or is_one(own[axis]) else axis for axis in axes]
    is_repeated = any(axis is None and not is_one(n) for axis, n in zip(axes, grid, strict=True))
    return cast_to(arranged(w, w.term_of(x, is_repeated=is_repeated), axes, grid).node, dtype)


def _parts(w: Arrays, statement: Statement) -> tuple[Grid, Grid, Grid, Operand]:
    """Return the lengths of the leading axes, of the rows and of the columns, and the number of terms."""
    first, second = map(w.grid_of, statement.args)
    columns = second[-1:] if len(second) > 1 else ()
    count = first[-1] if type(first[-1]) is not Value else second[-2 if columns else -1]
    return broadcast_grid([first[:-2], second[:-2]]), first[-2:-1], columns, count


def limit_of(w: Arrays, statement: Statement) -> tuple[Grid, int] | None:
    """Return lengths, and the product of them from which the core's kernels are quicker."""
    leading, rows, columns, count = _parts(w, statement)
    long = [x for x, lengths in zip(statement.args, (rows, columns), strict=True) if known_size(lengths) != 1]
    if is_tiny((*rows, *columns)) and is_tiny((count,)):
        return None
    if len(long) < 2 and not all(map(w.is_in_memory, long or statement.args)):
        return None
    return (*leading, *rows, *columns, count), (TUNED, 4 * _SMALL_PRODUCT, _SMALL_PRODUCT)[len(long)]


def matmul(w: Arrays, statement: Statement) -> bool:
    (x, y), (result,) = statement.args, statement.results
    first, second, dtype = w.grid_of(x), w.grid_of(y), result.dtype
    leading, rows, columns, count = _parts(w, statement)
    grid = (*leading, *rows, *columns, count)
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
