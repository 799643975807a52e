"""The loops over a grid: their order, which are unrolled or merged, and which goes to the pool."""

from __future__ import annotations

import itertools
import math
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._compiler.procedures.lowering.layouts import dense
from arrayx._compiler.procedures.lowering.terms import (
    Place,
    Read,
    Term,
    arranged,
    element,
    indices_of,
    is_one,
    is_switch,
    known_size,
    likely_size,
    position,
    reads_of,
    rebuilt,
    size_bounds,
    weight_of,
)
from arrayx._procedures.bounds import interval
from arrayx._procedures.statements import Order, Value

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    from arrayx._compiler.procedures.lowering.memory import Memory
    from arrayx._compiler.procedures.lowering.terms import Formula, Grid, Node
    from arrayx._procedures.statements import Operand

    # Writes the work of one point, and returns the terms of the folds.
    Body = Callable[[list[Operand]], Sequence[Value]]

SHORT = 4  # an axis that is unrolled, as no vector would fill
_MERGED = 32  # below this, a line's start and tail cost as much as its vectors
_UNROLLED = 320  # statements
_BLOCK = 4096  # points. Sums of sums keep the error small.
_WORTH_THREADS = 2**17  # statements that are run


class Fold(NamedTuple):
    row: str
    identity: Value


class Sink(NamedTuple):
    """What becomes of a formula at each point: it is stored, or folded."""

    node: Node
    target: Read | None = None
    fold: Fold | None = None

    @property
    def touched(self) -> tuple[Read, ...]:
        return reads_of(self.node) + reads_of(self.target)


def is_tiny(lengths: Sequence[Operand]) -> bool:
    """Whether so many elements are better kept as numbers."""
    size = known_size(lengths)
    return size is not None and (size <= 9 or (size <= SHORT**2 and max(lengths) <= SHORT))


def strides_of(w: Memory, read: Read, rank: int) -> list[int]:
    total = [0] * rank
    for index, stride in zip(read.operands, w.strides(read.base), strict=True):
        for place in index.operands[1:] if is_switch(index) else [index] * (type(index) is Place):
            if any(place.steps):
                total = [before + step * stride for before, step in zip(total, place.steps, strict=True)]
                break
    return total


def loop_order(w: Memory, grid: Grid, reads: Iterable[Read]) -> list[int]:
    """Return the axes from the outermost. The last is the one along which vectors move the least memory."""
    if len(grid) < 2:
        return list(range(len(grid)))
    strides = [[abs(stride) for stride in strides_of(w, read, len(grid))] for read in reads]

    def cost(axis: int) -> tuple[float, int]:
        each = [own[axis] if own[axis] < 2 else 4 + math.log2(own[axis]) / 4 for own in strides]
        return math.inf if is_one(grid[axis]) else sum(each), -axis

    inner = min(range(len(grid)), key=cost)
    outer = [axis for axis in range(len(grid)) if axis != inner]
    return [*sorted(outer, key=lambda axis: -sum([own[axis] for own in strides])), inner]


def _unrolled_axes(lengths: Sequence[Operand], weight: int) -> int:
    """Return how many of the innermost."""
    if is_tiny(lengths) and math.prod(lengths) * weight <= _UNROLLED:
        return len(lengths)
    count = 0
    for length in reversed(lengths):
        if type(length) is Value or length > SHORT or (weight := weight * length) > _UNROLLED // 2:
            break
        count += 1
    return count


class Nest:
    """Loops over some axes of a grid, from the outermost. `weight` is that of the body."""

    def __init__(self, w: Memory, grid: Grid, axes: Sequence[int], weight: int, folds: Sequence[Fold] = ()) -> None:
        self._w, self._grid, self._folds, self._weight = w, grid, folds, max(weight, 1)
        self.cuts: set[int] = set()  # of the innermost axis, at which a loop is to end and another to start
        self._axes = [axis for axis in axes if not is_one(grid[axis])]
        self._looped = len(self._axes) - _unrolled_axes([grid[axis] for axis in self._axes], self._weight)

    def run(self, point: Sequence[Operand], body: Body, order: Order, written: Sequence[Value] = ()) -> list[Value]:
        """Return the totals. `PARALLEL` allows the pool, and `point` has the indices of the other axes."""
        w = self._w
        if self._looped:
            w.forget(lambda base: any(w.may_share(base, x) for x in written))
        lengths = [self._grid[axis] for axis in self._axes]
        most = size_bounds(lengths)[1]
        work = self._weight * max(likely_size(lengths), most // 4 if self._looped > 1 else 0)
        if order == Order.PARALLEL and (w.is_shared or work < _WORTH_THREADS):
            order = Order.INDEPENDENT
        return self._from(0, list(point), body, order) if most else [fold.identity for fold in self._folds]

    def _combined(self, totals: Sequence[Value], terms: Sequence[Value]) -> list[Value]:
        w, triples = self._w, zip(self._folds, totals, terms, strict=True)
        return [w.number(w.compute(fold.row, total, term), total.dtype) for fold, total, term in triples]

    def _loop(
        self, bounds: tuple[Operand, Operand, int], order: Order, turn: Callable[[Value], Sequence[Value]]
    ) -> list[Value]:
        def body(counter: Value, *totals: Value) -> list[Value]:
            counter.low, counter.high = max(counter.low, 0), max(min(counter.high, 2**48), 0)  # as no array is longer
            return self._combined(totals, turn(counter))

        return self._w.loop(bounds, [fold.identity for fold in self._folds], body, order)

    def _from(self, depth: int, point: list[Operand], body: Body, order: Order) -> list[Value]:
        axes = self._axes[depth:]
        if depth == self._looped:
            totals: list[Value] | None = [fold.identity for fold in self._folds] if not depth else None
            for indices in itertools.product(*[range(self._grid[axis]) for axis in axes]):
                for axis, i in zip(axes, indices, strict=True):
                    point[axis] = i
                totals = list(body(point)) if totals is None else self._combined(totals, body(point))
            assert totals is not None
            return totals
        length, inner = self._grid[axes[0]], Order.SERIAL if order == Order.SERIAL else Order.INDEPENDENT

        def turn(i: Operand) -> list[Value]:
            point[axes[0]] = i
            return self._from(depth + 1, point, body, inner)

        if depth < self._looped - 1:
            return self._loop((0, length, 1), order, turn)
        cuts = sorted(cut for cut in self.cuts if 0 < cut < interval(length)[0]) if len(axes) == 1 else []
        parts = [self._line(start, stop, order, turn) for start, stop in itertools.pairwise([0, *cuts, length])]
        return reduce(self._combined, parts)

    def _line(self, start: int, stop: Operand, order: Order, turn: Callable[[Operand], list[Value]]) -> list[Value]:
        w, most = self._w, interval(stop)[1] - start
        if type(stop) is not Value and most == 1:
            return turn(start)

        def block(first: Value) -> list[Value]:
            return self._loop((first, w.compute("minimum", w.exact("add", first, _BLOCK), stop), 1), inner, turn)

        inner = Order.SERIAL if order == Order.SERIAL else Order.INDEPENDENT
        is_rounded = any(fold.row == "add" and fold.identity.dtype.kind in "fc" for fold in self._folds)
        if most > _BLOCK and (order == Order.PARALLEL or (is_rounded and most > 16 * _BLOCK)):
            return self._loop((start, stop, _BLOCK), order, block)
        return self._loop((start, stop, 1), inner, turn)


def _flat(w: Memory, x: Value) -> Value | None:
    """Return a row-major array as a vector."""
    assert x.shape is not None
    if len(x.shape) < 2:
        return x
    if None in x.shape or not all(map(w.layouts.is_row_major, [x, *w.roots(x)])):
        return None
    size = math.prod(x.shape)  # type: ignore[arg-type]
    (flat,) = w.add("alias", "reshape", (x, (size,), None), [Value(x.dtype, (size,))])
    w.layouts[flat] = dense((size,))
    return flat


def _merged(w: Memory, grid: Grid, axes: list[int], sinks: list[Sink]) -> tuple[Grid, list[Sink]]:
    """Return the same work with the innermost axis as long as several, if it is short and memory is dense."""
    if len(axes) < 2 or type(grid[axes[-1]]) is Value or grid[axes[-1]] >= _MERGED or is_tiny(grid):
        return grid, sinks
    reads = {read for sink in sinks for read in sink.touched}
    counters: list[Place] = []

    def note(part: Node) -> Node | None:
        counters.extend([part] * (type(part) is Place))
        return part if type(part) is Read else None

    for sink in sinks:
        rebuilt(sink.node, note)
    if not all(read.is_regular for read in reads):
        return grid, sinks
    strides: list[Sequence[int]] = [strides_of(w, read, len(grid)) for read in reads]
    strides += [place.steps for place in counters]
    inner, lengths = axes[-1], list(grid)
    for axis in reversed(axes[:-1]):
        if type(grid[axis]) is Value or any(own[axis] != own[inner] * lengths[inner] for own in strides):
            break
        lengths[inner], lengths[axis] = lengths[inner] * grid[axis], 1
    flats = {base: _flat(w, base) for base in dict.fromkeys(r.base for r in reads)} if lengths != list(grid) else {}
    if not flats or None in flats.values():
        return grid, sinks

    def flattened(read: Any) -> Node | None:
        if type(read) is not Read or (flat := flats[read.base]) is read.base:
            return None
        assert flat is not None
        start = position(w, Place(0, w.strides(read.base)), [index.start for index in read.operands])
        return Read(flat, [Place(start, tuple(strides_of(w, read, len(grid))))])

    return tuple(lengths), [Sink(rebuilt(s.node, flattened), rebuilt(s.target, flattened), s.fold) for s in sinks]


def run_sinks(w: Memory, grid: Grid, sinks: list[Sink], order: Order = Order.PARALLEL) -> list[Value]:
    """Write loops that do each in turn at each point, and return the folds. `SERIAL` ones go in row-major order."""
    axes = list(range(len(grid)))
    if order != Order.SERIAL:
        reads = [read for sink in sinks for read in (*sink.touched, *reads_of(sink.target))]
        axes = [axis for axis in loop_order(w, grid, reads) if not is_one(grid[axis])]
        grid, sinks = _merged(w, grid, axes, sinks)

    def body(point: list[Operand]) -> list[Value]:
        terms = []
        for sink in sinks:
            made: dict[Formula, Value] = {}
            number = element(w, sink.node, point, made)
            if sink.target is None:
                terms.append(number)
            else:
                w.store(sink.target.base, indices_of(w, sink.target, point, made), number)
        return terms

    weight = sum([weight_of(sink.node) + 1 for sink in sinks])
    nest = Nest(w, grid, axes, weight, [sink.fold for sink in sinks if sink.fold])
    switches = [index for sink in sinks for read in sink.touched for index in read.operands if is_switch(index)]
    for start, steps in [switch.operands[0] for switch in switches]:
        if type(start) is not Value and axes and steps[axes[-1]] == 1 == sum(map(abs, steps)):
            nest.cuts.add(-start)
    return nest.run([0] * len(grid), body, order, [sink.target.base for sink in sinks if sink.target])


def squeezed(w: Memory, grid: Grid, sink: Sink) -> tuple[Grid, Sink]:
    """Return the same without the axes that have one point."""
    axes = [axis for axis, length in enumerate(grid) if not is_one(length)]
    lengths = tuple([grid[axis] for axis in axes])
    node, target = (arranged(w, Term(each, grid), axes, lengths).node for each in (sink.node, sink.target))
    return lengths, Sink(node, target, sink.fold)
