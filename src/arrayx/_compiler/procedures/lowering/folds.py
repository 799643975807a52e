"""Reductions and products. As in the core, float32 is summed in float64, but for the short sums of a product."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from arrayx._compiler.machine.casts import can_cast
from arrayx._compiler.procedures.lowering.nests import SHORT, Fold, Nest, Sink, is_tiny, loop_order, run_sinks
from arrayx._compiler.procedures.lowering.terms import (
    Apply,
    Term,
    along,
    arranged,
    broadcast_grid,
    cast_to,
    element,
    indices_of,
    is_one,
    known_size,
    memory_of,
    reads_of,
    size_bounds,
    viewed,
    weight_of,
)
from arrayx._dtypes import bool as bool_
from arrayx._dtypes import complex128, float64, int64, integer_range, promote
from arrayx._procedures.bounds import interval
from arrayx._procedures.statements import Order, Value
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._compiler.procedures.lowering.arrays import Arrays
    from arrayx._compiler.procedures.lowering.terms import Grid, Node
    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Operand, Statement

SCALE = 2.0**-64  # of the terms of a mean whose sum overflows
_EXPANDED = 96  # statements, of a fold that is written out as a formula
_TUNED = 2**15  # elements of memory, from which the core's own kernels repay their call
_SMALL_PRODUCT = 2**11  # multiplications, likewise
_SHORT_SUM = 1024  # terms of a product, which keep their precision
_SHORT_SEARCH = 48  # elements, among which the place of the extreme is found one by one
_LOOP = 200  # the weight of a body that holds a loop, which is then not unrolled
_ON_TRUTHS = {"add": "logical_or", "maximum": "logical_or", "multiply": "logical_and", "minimum": "logical_and"}


def wide(dtype: DType) -> DType:
    return {"f": float64, "c": complex128}.get(dtype.kind, dtype)


def identity_of(row: str, dtype: DType) -> complex:
    if dtype.kind == "b":
        return _ON_TRUTHS.get(row, row) == "logical_and"
    if row in ("add", "multiply"):
        return {"f": float, "c": complex}.get(dtype.kind, int)(row == "multiply")  # type: ignore[no-any-return]
    return ((-math.inf, math.inf) if dtype.kind == "f" else integer_range(dtype))[row == "minimum"]


def mean_of(total: Node, scaled: Node | None, count: Node) -> Node:
    """`scaled` is the sum of the terms times `SCALE`, where theirs may overflow."""
    mean = Apply("divide", (total, count), float64)
    if scaled is None:
        return mean
    other = Apply("divide", (scaled, Apply("multiply", (count, SCALE), float64)), float64)
    return Apply("where", (Apply("isfinite", (total,), bool_), mean, other), float64)


def _expanded(w: Arrays, term: Term, axis: int, count: int, row: str) -> Term:
    """Return a term in which each `count` neighbours along an axis are one."""
    rank = len(term.lengths)
    steps = [[step * (count if i == axis else 1) for step in each] for i, each in enumerate(along(range(rank), rank))]
    lengths = [n // count if i == axis else n for i, n in enumerate(term.lengths)]
    parts = [viewed(w, term, [k * (i == axis) for i in range(rank)], steps, lengths).node for k in range(count)]
    while len(parts) > 1:
        pairs = [parts[i : i + 2] for i in range(0, len(parts), 2)]
        parts = [Apply(row, pair, pair[0].dtype) if len(pair) == 2 else pair[0] for pair in pairs]
    return Term(parts[0], tuple(lengths))


def _without_short_axes(w: Arrays, term: Term, axes: Sequence[int], row: str) -> Term:
    is_small = is_tiny([term.lengths[axis] for axis in axes])
    for axis in reversed(axes):
        n = term.lengths[axis]
        if type(n) is not Value and n > 1 and (is_small or n <= SHORT) and n * (weight_of(term.node) + 1) <= _EXPANDED:
            term = _expanded(w, term, axis, n, row)
    return term


def _by_lines(w: Arrays, term: Term, axes: Sequence[int], fold: Fold) -> Node:
    """Return the totals in a temporary, on the term's own grid."""
    grid, rank = term.lengths, len(term.lengths)
    order = [axis for axis in loop_order(w, grid, reads_of(term.node)) if not is_one(grid[axis])]
    kept, folded = [axis for axis in order if axis not in axes], [axis for axis in order if axis in axes]
    lengths = [1 if axis in axes else n for axis, n in enumerate(grid)]
    totals = memory_of(w, w.allocate(lengths, fold.identity.dtype, [*axes, *_others(rank, [*axes, *kept]), *kept])).node
    is_across = order[-1] not in axes and interval(grid[order[-1]])[1] > SHORT
    if is_across and type(n := grid[folded[-1]]) is not Value and weight_of(term.node) * 4 <= _EXPANDED // 2:
        count = next((count for count in (4, 5, 3, 2) if n and n % count == 0), 1)  # fewer trips through the totals
        term = _expanded(w, term, folded[-1], count, fold.row)
    node, grid = term
    weight = weight_of(node) + 1

    def put(point: list[Operand], number: Operand) -> list[Value]:
        w.store(totals.base, indices_of(w, totals, point), number)
        return []

    def along_line(point: list[Operand]) -> list[Value]:
        nest = Nest(w, grid, folded, weight, [fold])
        return put(point, nest.run(point, lambda at: [element(w, node, at)], Order.INDEPENDENT)[0])

    def across_lines(point: list[Operand]) -> list[Value]:
        line, step = Nest(w, grid, kept[-1:], weight), Apply(fold.row, (totals, node), totals.dtype)

        def add(at: list[Operand]) -> list[Value]:
            return line.run(at, lambda at: put(at, element(w, step, at)), Order.INDEPENDENT, [totals.base])

        line.run(point, lambda at: put(at, fold.identity), Order.INDEPENDENT, [totals.base])
        return Nest(w, grid, folded, _LOOP).run(point, add, Order.SERIAL, [totals.base])

    w.groups.flush()
    outer, inner = (kept[:-1], [*folded, kept[-1]]) if is_across else (kept, folded)
    work = max(_LOOP, weight * size_bounds([grid[axis] for axis in inner])[0])
    Nest(w, grid, outer, work).run([0] * rank, across_lines if is_across else along_line, Order.PARALLEL, [totals.base])
    return totals


def _others(rank: int, axes: Sequence[int]) -> list[int]:
    return [axis for axis in range(rank) if axis not in axes]


def _fold(
    w: Arrays,
    result: Value,
    terms: Sequence[Term],
    axes: Sequence[int],
    row: str,
    finish: Callable[..., Node],
    keepdims: bool = False,
) -> None:
    """Define a result as `finish` of the folds of some terms on one grid."""
    dtype, grid = terms[0].node.dtype, terms[0].lengths
    row = _ON_TRUTHS[row] if dtype.kind == "b" else row
    fold = Fold(row, w.number(identity_of(row, dtype), dtype))
    kept = range(len(grid)) if keepdims else _others(len(grid), axes)
    lengths = tuple([1 if axis in axes else grid[axis] for axis in kept])
    is_whole = known_size(lengths) == 1
    if not is_whole or is_tiny(grid):
        terms = [_without_short_axes(w, term, axes, row) for term in terms]
    if all(is_one(term.lengths[axis]) for term in terms for axis in axes):
        is_signed = row == "add" and dtype.kind in "fc"  # a sum is never -0.0
        nodes = [Apply(row, (term.node, fold.identity), dtype) if is_signed else term.node for term in terms]
    elif not is_whole:
        nodes = [_by_lines(w, term, axes, fold) for term in terms]
    else:
        totals: list[Value] = []

        def take(total: Value) -> None:
            totals.append(total)
            if len(totals) == len(terms) and result.shape is None:
                w.bind(result, element(w, cast_to(finish(*totals), result.dtype), ()))

        for term in terms:
            w.groups.add(term.lengths, Sink(term.node, fold=fold), take)
        w.awaited.add(result)
        if result.shape is not None:
            w.groups.flush()
            w.define(result, Term(element(w, cast_to(finish(*totals), result.dtype), ()), lengths))
        return
    node = cast_to(finish(*nodes), result.dtype)
    w.define(result, arranged(w, Term(node, grid), kept, lengths))


def _axes_of(w: Arrays, axis: int | Sequence[int] | None, rank: int) -> list[int] | None:
    given = range(rank) if axis is None else w.copied(axis if isinstance(axis, tuple | list) else (axis,))
    return None if any(type(each) is Value for each in given) or not rank else sorted(each % rank for each in given)


def _count(w: Arrays, lengths: Sequence[Operand]) -> Operand:
    count: Operand = 1
    for length in lengths:
        count = w.exact("multiply", count, length)
    return count


def reduction(w: Arrays, statement: Statement) -> bool:
    name, x, (result,) = statement.name, statement.args[0], statement.results
    stated, grid = ROWS[name].reduction, w.grid_of(x)
    assert stated is not None
    axes = _axes_of(w, statement.args[1], len(grid))
    if axes is None or (w.is_in_memory(x) and size_bounds(grid)[0] >= _TUNED):
        return False
    row, is_mean, is_choice = stated.combine, name == "mean", stated.identity is None
    if (x.dtype.kind == "c" and (is_mean or is_choice)) or not can_cast(x.dtype, result.dtype):
        return False
    folded = [grid[axis] for axis in axes]
    if stated.locates and size_bounds(folded)[1] > _SHORT_SEARCH:
        return False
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
    count = w.cast(w.number(_count(w, folded), int64), float64) if is_mean else None

    def finish(total: Node, scaled: Node | None = None) -> Node:
        return mean_of(total, scaled, count) if is_mean else total

    _fold(w, result, terms, axes, row, finish, statement.args[-1])
    return True


def norm(w: Arrays, statement: Statement) -> bool:
    """Squares that leave the range of float64 are summed again, scaled."""
    x, (result,) = statement.args[0], statement.results
    grid = w.grid_of(x)
    axes = _axes_of(w, statement.args[1], len(grid))
    if axes is None or x.dtype.kind != "f" or size_bounds(grid)[0] >= _TUNED:
        return False
    if x.dtype is float64 and len(axes) < len(grid):
        return False
    node, zero = cast_to(w.term_of(x).node, float64), w.number(0.0, float64)
    if x.dtype is not float64:
        squares = Term(Apply("square", (node,), float64), grid)
        _fold(w, result, [squares], axes, "add", lambda total: Apply("sqrt", (total,), float64), statement.args[2])
        return True

    def sum_of_squares(node: Node) -> Value:
        return run_sinks(w, grid, [Sink(Apply("square", (node,), float64), fold=Fold("add", zero))])[0]

    def rescaled() -> list[Operand]:
        scale = w.compute("where", w.compute("less", total, 1.0), w.number(2.0**600, float64), 2.0**-600)
        return [
            w.compute("divide", w.compute("sqrt", sum_of_squares(Apply("multiply", (node, scale), float64))), scale)
        ]

    w.groups.flush()
    total = sum_of_squares(node)
    fits = w.compute("logical_and", w.compute("greater_equal", total, 2.0**-900), w.compute("less", total, math.inf))
    (found,) = w.branch(fits, [zero], lambda: [w.compute("sqrt", total)], rescaled)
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
    Nest(w, grid, _others(rank, axes), _LOOP).run([0] * rank, line, Order.INDEPENDENT, [places.base])
    kept = range(rank) if keepdims else _others(rank, axes)
    w.define(result, arranged(w, Term(places, grid), kept, [lengths[axis] for axis in kept]))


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
    if is_dot and w.is_in_memory(x) and w.is_in_memory(y) and size_bounds(grid)[0] >= _TUNED:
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
    _fold(w, result, [Term(node, grid)], [len(grid) - 1], "add", lambda total: total)
    return True
