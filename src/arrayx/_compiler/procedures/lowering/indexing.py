"""Reads and writes through arrays of indices, each of which is checked where it is used."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._compiler.procedures.lowering.elementwise import can_write, written
from arrayx._compiler.procedures.lowering.nests import Sink, run_sinks
from arrayx._compiler.procedures.lowering.terms import (
    Apply,
    Place,
    Read,
    Term,
    arranged,
    broadcast_grid,
    cast_to,
    known_size,
    memory_of,
    reads_of,
    size_bounds,
    weight_of,
)
from arrayx._dtypes import int64, uint64
from arrayx._procedures.statements import Order, Value

if TYPE_CHECKING:
    from arrayx._compiler.procedures.lowering.arrays import Arrays
    from arrayx._compiler.procedures.lowering.terms import Node
    from arrayx._procedures.statements import Statement


def _selection(w: Arrays, statement: Statement) -> Term | None:
    """Return None unless the loops would meet just the indices that the core checks."""
    x, indices, axis = statement.args[:3]
    if x.shape is None or any(index.dtype.kind not in "iu" or index.dtype is uint64 for index in indices):
        return None
    lengths, inner = w.grid_of(x), broadcast_grid([w.grid_of(index) for index in indices])
    axis %= len(lengths)
    before, after = lengths[:axis], lengths[axis + len(indices) :]
    if not size_bounds(before + after)[0] or any(index.shape == () for index in indices):
        return None
    grid, is_alone = (*before, *inner, *after), known_size(before + after) == 1
    own = [None] * len(before) + list(range(len(inner))) + [None] * len(after)
    places: list[Node] = [Place(0, tuple([int(i == j) for j in range(len(grid))])) for i in range(len(grid))]
    checked: list[Node] = []
    for index, length in zip(indices, lengths[axis:], strict=False):
        if index.shape is None:
            checked.append(Place(w.index(w.cast(w.typed(index), int64), length), (0,) * len(grid)))
            continue
        if not is_alone and weight_of(w.term_of(index).node) > 1:
            w.array_of(index)
        node = arranged(w, Term(w.spread(index, inner), inner), own, grid).node
        checked.append(Apply("index", (cast_to(node, int64), length), int64))
    read = Read(w.array_of(x), [*places[: len(before)], *checked, *places[len(grid) - len(after) :]])
    if not read.is_regular:
        return Term(read, grid)
    steps = [[place.steps[i] for place in read.operands] for i in range(len(grid))]
    return Term(memory_of(w, w.view(read.base, [place.start for place in read.operands], steps, grid)).node, grid)


def gather(w: Arrays, statement: Statement) -> bool:
    if (term := _selection(w, statement)) is None:
        return False
    w.define(statement.results[0], term)
    return True


def scatter(w: Arrays, statement: Statement) -> bool:
    """`place` and `accumulate`, in row-major order."""
    x, indices, _, value = statement.args
    if not can_write(value, x.dtype):
        return False
    if any(index.shape is not None and w.aliasing.may_share(x, index) for index in indices):
        return False
    for index in indices:
        if any(w.may_share(w.array_of(x), read.base) for read in reads_of(w.term_of(index).node)):
            w.array_of(index)
    if (term := _selection(w, statement)) is None:
        return False
    target, grid = term
    node = written(w, value, x.dtype, grid)
    if type(node) is not Value and any(w.may_share(target.base, read.base) for read in reads_of(node)):
        node = w.copy_of(node, grid)
    w.settle_for(target, grid)
    w.groups.flush()
    node = Apply("add", (target, node), x.dtype) if statement.name == "accumulate" else node
    run_sinks(w, grid, [Sink(node, target)], Order.SERIAL)
    return True
