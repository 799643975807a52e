"""Folding a formula along some of its axes: written out, in registers, or through an array of totals."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from arrayx._compiler.procedures.lowering.nests import SHORT, Fold, Nest, Sink, is_tiny, loop_order
from arrayx._compiler.procedures.lowering.terms import (
    Apply,
    Term,
    along,
    arranged,
    cast_to,
    element,
    indices_of,
    is_one,
    known_size,
    likely_size,
    memory_of,
    reads_of,
    viewed,
    weight_of,
)
from arrayx._dtypes import bool as bool_
from arrayx._dtypes import complex128, float64, integer_range
from arrayx._procedures.bounds import interval
from arrayx._procedures.statements import Order, Value

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._compiler.procedures.lowering.arrays import Arrays
    from arrayx._compiler.procedures.lowering.terms import Node
    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Operand

SCALE = 2.0**-64  # of the terms of a mean whose sum overflows
_EXPANDED = 96  # statements, of a fold that is written out as a formula
TUNED = 2**15  # elements of memory, from which the core's own kernels repay their call
LOOP_WEIGHT = 200  # the weight of a body that holds a loop, which is then not unrolled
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
    totals = memory_of(w, w.allocate(lengths, fold.identity.dtype, [*axes, *others(rank, [*axes, *kept]), *kept])).node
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
        return Nest(w, grid, folded, LOOP_WEIGHT).run(point, add, Order.SERIAL, [totals.base])

    w.groups.flush()
    outer, inner = (kept[:-1], [*folded, kept[-1]]) if is_across else (kept, folded)
    work = max(LOOP_WEIGHT, weight * likely_size([grid[axis] for axis in inner]))
    Nest(w, grid, outer, work).run([0] * rank, across_lines if is_across else along_line, Order.PARALLEL, [totals.base])
    return totals


def others(rank: int, axes: Sequence[int]) -> list[int]:
    return [axis for axis in range(rank) if axis not in axes]


def define_fold(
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
    kept = range(len(grid)) if keepdims else others(len(grid), axes)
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
