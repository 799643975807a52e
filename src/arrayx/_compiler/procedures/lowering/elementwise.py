"""The rows and writes that work an element at a time. Each function returns whether it has lowered its statement."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any

from arrayx._compiler.machine.casts import can_cast
from arrayx._compiler.machine.rows import can_inline
from arrayx._compiler.procedures.lowering.terms import (
    Apply,
    Place,
    Read,
    Term,
    along,
    broadcast_grid,
    cast_to,
    is_one,
    likely_size,
    memory_of,
    size_bounds,
    viewed,
)
from arrayx._compiler.procedures.lowering.uses import whole_of
from arrayx._dtypes import as_dtype, int64, integer_range
from arrayx._dtypes import bool as bool_
from arrayx._loops.rows import loop_for, result_of
from arrayx._procedures.bounds import interval
from arrayx._procedures.statements import Value
from arrayx._procedures.writer import may_fail
from arrayx.backend import BACKENDS
from arrayx.devices import CPU, META

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._compiler.procedures.lowering.arrays import Arrays
    from arrayx._compiler.procedures.lowering.terms import Grid, Node
    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Operand, Statement
    from arrayx._procedures.writer import Writer

_FEW = 128  # elements, up to which a row that has no instructions is quicker a vector at a time
_MANY = 2**16  # elements, from which such a row should have the core's threads
_FRESH_PAGES = 2**20  # bytes of zeros, which the core need not touch
_MOST_PARTS = 16  # of a join


@lru_cache(1024)
def _plan(name: str, *operands: Any) -> tuple[DType, bool] | None:
    """Return the result's dtype, and whether it is quick. An operand is a dtype's name, or a type and a number."""
    forms = [BACKENDS["meta"].empty((), as_dtype(x), META) if type(x) is str else x[1] for x in operands]
    if (loop := loop_for(name, forms, CPU)) is None:
        return None
    last = None if type(operands[-1]) is str else forms[-1]
    row = "square" if name == "pow" and type(last) in (int, float) and last == 2 else loop.row
    return result_of(row, loop.common), can_inline(row, loop.common, None if type(last) is complex else last)


def _plan_of(name: str, operands: Sequence[Any]) -> tuple[DType, bool] | None:
    keys: list[Any] = [x.dtype.name if type(x) is Value else (type(x), x) for x in operands]
    return _plan(name, *keys)


def is_quick(name: str, operands: Sequence[Any]) -> bool:
    return (plan := _plan_of(name, operands)) is not None and plan[1]


def result_dtype(name: str, operands: Sequence[Any], grid: Grid) -> DType | None:
    """Return None for an elementwise row that is better left to the core."""
    plan = _plan_of(name, operands)
    if plan is None or plan[1]:
        return plan[0] if plan else None
    is_quicker = plan[0].kind in "iu" or likely_size(grid) <= _FEW
    return plan[0] if is_quicker and size_bounds(grid)[1] < _MANY else None


def _applied(w: Arrays, name: str, operands: Sequence[Any], grid: Grid, dtype: DType) -> Node:
    spread = {x: w.spread(x, grid) for x in operands if type(x) is Value}
    nodes = [spread[x] if type(x) is Value else x for x in operands]
    if name == "pow" and type(nodes[1]) in (int, float) and nodes[1] == 2:
        return Apply("square", (cast_to(nodes[0], dtype),), dtype)
    return Apply(name, nodes, dtype)


def row(w: Arrays, statement: Statement) -> bool:
    grid = broadcast_grid([w.grid_of(x) for x in statement.args])
    if may_fail(statement) or (dtype := result_dtype(statement.name, statement.args, grid)) is None:
        return False
    w.define(statement.results[0], Term(_applied(w, statement.name, statement.args, grid, dtype), grid))
    return True


def cast(w: Arrays, statement: Statement) -> bool:
    x, (result,) = statement.args[0], statement.results
    if not can_cast(x.dtype, result.dtype):
        return False
    term = w.term_of(x)
    w.define(result, Term(cast_to(term.node, result.dtype), term.lengths))
    return True


def can_write(value: Any, dtype: DType) -> bool:
    """Whether a cast gives what writing it to an array of this dtype does."""
    if type(value) is Value:
        return can_cast(value.dtype, dtype)
    if dtype.kind in "iu":
        low, high = integer_range(dtype)
        return type(value) in (bool, int) and low <= value <= high
    return dtype.kind == "c" or type(value) in (bool, float) or (type(value) is int and abs(value) <= 2**53)


def constant(w: Writer, number: Any, dtype: DType) -> Value:
    return w.number({"b": bool, "f": float, "c": complex}.get(dtype.kind, int)(number), dtype)


def written(w: Arrays, value: Any, dtype: DType, grid: Grid) -> Node:
    return cast_to(w.spread(value, grid), dtype) if type(value) is Value else constant(w, value, dtype)


def assign(w: Arrays, statement: Statement) -> bool:
    x, value = statement.args
    if not can_write(value, x.dtype):
        return False
    target, grid = w.term_of(x)
    w.put(target, written(w, value, x.dtype, grid), grid)
    return True


def update(w: Arrays, statement: Statement) -> bool:
    x, name, value = statement.args
    dtype = result_dtype(name, (x, value), w.grid_of(x))
    if dtype is None or not can_cast(dtype, x.dtype):
        return False
    target, grid = w.term_of(x)
    w.put(target, cast_to(_applied(w, name, (x, value), grid, dtype), x.dtype), grid)
    return True


def masked_fill(w: Arrays, statement: Statement) -> bool:
    """It writes the other elements too, which another thread may own."""
    x, mask, value = statement.args
    if w.is_shared or not can_write(value, x.dtype):
        return False
    target, grid = w.term_of(x)
    w.put(target, Apply("where", (w.spread(mask, grid), written(w, value, x.dtype, grid), target), x.dtype), grid)
    return True


def fill(w: Arrays, statement: Statement) -> bool:
    (result,), grid = statement.results, tuple(w.copied(statement.args[0]))
    value = {"zeros": 0, "ones": 1}.get(statement.name, statement.args[1])
    is_checked = type(value) is Value and result.dtype.kind in "iu" and value.dtype is not result.dtype
    is_large = statement.name == "zeros" and size_bounds(grid)[0] * result.dtype.itemsize > _FRESH_PAGES
    if is_checked or (is_large and not w.uses.can_wait(result)) or not can_write(value, result.dtype):
        return False
    w.define(result, Term(written(w, value, result.dtype, grid), grid))
    return True


def arange(w: Arrays, statement: Statement) -> bool:
    start, stop, step = w.copied(statement.args[:3])
    start, stop = (0, start) if stop is None else (start, stop)
    is_whole = all(x.dtype is int64 if type(x) is Value else type(x) is int for x in (start, stop))
    dtype = statement.results[0].dtype
    if not is_whole or type(step) is not int or dtype.kind not in "iu":
        return False
    if not all(can_write(end, dtype) and can_write(end, int64) for x in (start, stop) for end in interval(x)):
        return False
    distance = w.exact("subtract", *((stop, start) if step > 0 else (start, stop)))
    length = w.compute("maximum", w.exact("floor_divide", w.exact("add", distance, abs(step) - 1), abs(step)), 0)
    w.define(statement.results[0], Term(cast_to(Place(start, (0 if is_one(length) else step,)), dtype), (length,)))
    return True


def eye(w: Arrays, statement: Statement) -> bool:
    rows, columns, k = w.copied(statement.args[:3])
    is_on = Apply("equal", (Place(k, (1, 0)), Place(0, (0, 1))), bool_)
    result = statement.results[0]
    w.define(result, Term(cast_to(is_on, result.dtype), (rows, rows if columns is None else columns)))
    return True


def _rolled(w: Arrays, parts: Sequence[Value], axis: int) -> Read | None:
    """Return two slices of one array, one after the other, as one read."""
    if len(parts) != 2 or whole_of(parts[0]) is not whole_of(parts[1]):
        return None
    (first, grid), (second, other) = map(w.term_of, parts)
    if type(first) is not Read or type(second) is not Read or first.base is not second.base:
        return None
    if not (first.is_regular and second.is_regular) or Value in (type(grid[axis]), type(other[axis])):
        return None
    beyond = Place(-grid[axis], tuple([int(i == axis) for i in range(len(grid))]))
    indices = []
    for a, b in zip(first.operands, second.operands, strict=True):
        b = Place(w.exact("subtract", b.start, grid[axis] * b.steps[axis]), b.steps)
        indices.append(a if a == b else Apply("switch", (beyond, a, b), int64))
    return Read(first.base, indices)


def join(w: Arrays, statement: Statement) -> bool:
    """`concat` and `stack`."""
    (parts, axis), (result,) = statement.args, statement.results
    if axis is None or len(parts) > _MOST_PARTS or not all(can_cast(x.dtype, result.dtype) for x in parts):
        return False
    rank, is_stack = len(result.shape or ()), statement.name == "stack"
    axis, grids = axis % rank, [w.grid_of(x) for x in parts]
    starts: list[Operand] = [0]
    for grid in grids:
        starts.append(w.exact("add", starts[-1], 1 if is_stack else grid[axis]))
    lengths = (*grids[0][:axis], starts[-1], *grids[0][axis + (not is_stack) :])
    if not is_stack and w.uses.can_wait(result) and (node := _rolled(w, parts, axis)) is not None:
        w.define(result, Term(node, lengths))
        return True
    w.bind(result, w.allocate(lengths, result.dtype))
    whole = memory_of(w, w.copies[result])
    steps = along([i for i in range(rank) if i != axis or not is_stack], rank)
    for x, grid, start in zip(parts, grids, starts, strict=False):
        target = viewed(w, whole, [start if i == axis else 0 for i in range(rank)], steps, grid).node
        w.put(target, cast_to(w.term_of(x).node, result.dtype), grid)
    return True
