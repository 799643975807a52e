"""The rows that reduce. As in the core, float32 is summed in float64."""

from __future__ import annotations

import math
from functools import partial, reduce
from typing import TYPE_CHECKING

from arrayx._compiler.machine.casts import can_cast
from arrayx._compiler.procedures.lowering.folds import (
    LOOP_WEIGHT,
    SCALE,
    TUNED,
    define_fold,
    identity_of,
    mean_of,
    others,
    wide,
)
from arrayx._compiler.procedures.lowering.nests import Fold, Nest, Sink, is_tiny, run_sinks
from arrayx._compiler.procedures.lowering.terms import (
    Apply,
    Term,
    arranged,
    cast_to,
    element,
    indices_of,
    memory_of,
)
from arrayx._dtypes import bool as bool_
from arrayx._dtypes import float64, int64, promote
from arrayx._procedures.statements import Order, Value
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._compiler.procedures.lowering.arrays import Arrays
    from arrayx._compiler.procedures.lowering.terms import Grid, Node
    from arrayx._procedures.statements import Operand, Statement

_SHORT_SEARCH = 48  # elements, among which the place of the extreme is found one by one


def axes_of(w: Arrays, axis: int | Sequence[int] | None, rank: int) -> list[int] | None:
    given = range(rank) if axis is None else w.copied(axis if isinstance(axis, tuple | list) else (axis,))
    return None if any(type(each) is Value for each in given) or not rank else sorted(each % rank for each in given)


def count_of(w: Arrays, lengths: Sequence[Operand]) -> Operand:
    return reduce(partial(w.exact, "multiply"), lengths, 1)


def limit_of(w: Arrays, statement: Statement) -> tuple[Grid, int] | None:
    """Return lengths, and the product of them from which the core's kernel is quicker."""
    x, stated = statement.args[0], ROWS[statement.name].reduction
    grid = w.grid_of(x)
    if stated and stated.locates:
        return tuple([grid[axis] for axis in axes_of(w, statement.args[1], len(grid)) or ()]), _SHORT_SEARCH
    return (grid, TUNED) if w.is_in_memory(x) or statement.name in ("var", "std") else None


def reduction(w: Arrays, statement: Statement) -> bool:
    name, x, (result,) = statement.name, statement.args[0], statement.results
    stated, grid = ROWS[name].reduction, w.grid_of(x)
    assert stated is not None
    axes = axes_of(w, statement.args[1], len(grid))
    if axes is None:
        return False
    row, is_mean, is_choice = stated.combine, name == "mean", stated.identity is None
    if (x.dtype.kind == "c" and (is_mean or is_choice)) or not can_cast(x.dtype, result.dtype):
        return False
    folded = [grid[axis] for axis in axes]
    may_overflow = is_mean and x.dtype is float64
    if may_overflow and len(axes) < len(grid) and not is_tiny(folded):
        return False
    for length in folded if is_choice else ():
        w.check(w.compute("greater", length, 0), "has no element to choose")
    node = w.term_of(x).node
    if stated.locates:
        _locate(w, result, Term(node, grid), axes, row, statement.args[-1])
        return True
    if stated.of_truths:
        node = cast_to(cast_to(node, bool_), result.dtype)
    elif is_mean or promote(x.dtype, result.dtype) is result.dtype:
        node = cast_to(node, result.dtype if is_choice else wide(result.dtype))
    else:
        node = cast_to(cast_to(node, result.dtype), wide(result.dtype))
    terms = [Term(node, grid)] + [Term(Apply("multiply", (node, SCALE), float64), grid)] * may_overflow
    count = w.cast(w.number(count_of(w, folded), int64), float64) if is_mean else None

    def finish(total: Node, scaled: Node | None = None) -> Node:
        return mean_of(total, scaled, count) if is_mean else total

    define_fold(w, result, terms, axes, row, finish, statement.args[-1])
    return True


def _sum_now(w: Arrays, node: Node, grid: Grid) -> Value:
    return run_sinks(w, grid, [Sink(node, fold=Fold("add", w.number(0.0, float64)))])[0]


def _is_in_range(w: Arrays, squares: Operand) -> Operand:
    """Whether no square that matters can have overflowed or underflowed."""
    return w.compute(
        "logical_and", w.compute("greater_equal", squares, 2.0**-900), w.compute("less", squares, math.inf)
    )


def variance(w: Arrays, statement: Statement) -> bool:
    """`var` and `std` of all the elements. The core does those that are zero, NaN or out of range."""
    (x, _, correction, _), (result,) = statement.args, statement.results
    grid = w.grid_of(x)
    if result.shape is not None or not grid or x.dtype.kind == "c":
        return False
    if type(correction) is Value or not can_cast(x.dtype, float64):
        return False
    w.copies[x] = w.array_of(x)
    w.groups.flush()
    node, count = cast_to(w.term_of(x).node, float64), w.cast(count_of(w, grid), int64)
    mean = w.compute("divide", _sum_now(w, node, grid), w.cast(count, float64))
    squares = _sum_now(w, Apply("square", (Apply("subtract", (node, mean), float64),), float64), grid)
    found = w.compute("divide", squares, w.compute("subtract", w.cast(count, float64), float(correction)))
    rounded = w.cast(found, result.dtype)
    fits = _is_in_range(w, found)
    if result.dtype is not float64:
        fits = w.compute("equal", w.compute("clamp", found, 2.0**-126, 2.0**127), found)

    def finished() -> list[Operand]:
        return [w.compute("sqrt", rounded) if statement.name == "std" else rounded]

    w.bind(result, w.branch(fits, [result], finished, lambda: w.copy(statement))[0])
    return True


def norm(w: Arrays, statement: Statement) -> bool:
    """Squares that leave the range of float64 are summed again, scaled."""
    x, (result,) = statement.args[0], statement.results
    grid = w.grid_of(x)
    axes = axes_of(w, statement.args[1], len(grid))
    if axes is None or x.dtype.kind != "f":
        return False
    if x.dtype is float64 and len(axes) < len(grid):
        return False
    node = cast_to(w.term_of(x).node, float64)
    if x.dtype is not float64:
        squares = Term(Apply("square", (node,), float64), grid)
        define_fold(
            w, result, [squares], axes, "add", lambda total: Apply("sqrt", (total,), float64), statement.args[2]
        )
        return True

    def sum_of_squares(node: Node) -> Value:
        return _sum_now(w, Apply("square", (node,), float64), grid)

    def rescaled() -> list[Operand]:
        scale = w.compute("where", w.compute("less", total, 1.0), w.number(2.0**600, float64), 2.0**-600)
        return [
            w.compute("divide", w.compute("sqrt", sum_of_squares(Apply("multiply", (node, scale), float64))), scale)
        ]

    w.groups.flush()
    total = sum_of_squares(node)
    (found,) = w.branch(_is_in_range(w, total), [total], lambda: [w.compute("sqrt", total)], rescaled)
    w.define(result, Term(found, result.shape or ()))
    return True


def _locate(w: Arrays, result: Value, term: Term, axes: Sequence[int], row: str, keepdims: bool) -> None:
    """The first extreme, or the first NaN."""
    (node, grid), rank = term, len(term.lengths)
    lengths = [1 if axis in axes else n for axis, n in enumerate(grid)]
    places = memory_of(w, w.allocate(lengths, int64)).node

    def search(point: list[Operand], left: Sequence[int], best: Value, place: Value) -> Sequence[Value]:
        if left:

            def turn(i: Value, *carried: Value) -> Sequence[Value]:
                return search([i if axis == left[0] else at for axis, at in enumerate(point)], left[1:], *carried)

            return w.loop((0, grid[left[0]], 1), [best, place], turn)
        x, at = element(w, node, point), 0
        for axis in axes:
            at = w.exact("add", w.exact("multiply", at, grid[axis]), point[axis])
        stays = w.compute("less_equal" if row == "maximum" else "greater_equal", x, best)
        if x.dtype.kind == "f":
            stays = w.compute("logical_or", stays, w.compute("isnan", best))
        pairs = (best, x), (place, w.number(at, int64))
        return [w.number(w.compute("where", w.number(stays, bool_), old, new), old.dtype) for old, new in pairs]

    def line(point: list[Operand]) -> list[Value]:
        first = w.number(identity_of(row, node.dtype), node.dtype)
        w.store(places.base, indices_of(w, places, point), search(point, axes, first, w.number(0, int64))[1])
        return []

    w.groups.flush()
    Nest(w, grid, others(rank, axes), LOOP_WEIGHT).run([0] * rank, line, Order.INDEPENDENT, [places.base])
    kept = range(rank) if keepdims else others(rank, axes)
    w.define(result, arranged(w, Term(places, grid), kept, [lengths[axis] for axis in kept]))
