"""A loop nest as a routine for one tile, and the words with which `native/machine/tiles.c` runs it over the grid."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._compiler.machine.builder import NEAR
from arrayx._compiler.machine.folds import folded
from arrayx._compiler.machine.grids import Axis, Grid, merged
from arrayx._compiler.machine.schedules import Schedule
from arrayx._compiler.machine.terms import COMBINES, Access, Term, Terms
from arrayx._compiler.machine.tiles import Stream, Tile
from arrayx._dtypes import int32
from arrayx._loops.nest import Nest

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Sequence

    from arrayx._compiler.machine.routines import Emitter
    from arrayx._dtypes import DType
    from arrayx._loops.nest import Op

_UNCACHED = 1 << 18  # elements
_MOST_STREAMS = 4


class Partials(NamedTuple):
    """A row-major array, with a row for each of the tiles that fold into the same results."""

    fold: str
    dtype: DType


class Kernel:
    """`arrays` has the memory and the offset of each of the nest's arrays, and after those, of its total.

    A total that takes several tiles is instead left in `partials`. Once their rows are folded, `finish` is the nest
    that reads those and stores the total.
    """

    def __init__(
        self, emitter: Emitter, nest: Nest, arrays: Sequence[tuple[Hashable, int]], numbers: Sequence[complex]
    ) -> None:
        self._nest, self._arrays, self._numbers, self._terms = nest, arrays, numbers, Terms()
        total = nest.total
        apart = nest.steps_between_results(total.axes, 1) if total and total.axes else (0,) * len(nest.shape)
        axes = [Axis(n, tuple(steps), step) for n, step, *steps in zip(nest.shape, apart, *nest.strides, strict=True)]
        lanes = emitter.vector_bytes // min(8, max(4, *[op.dtype.itemsize for op in nest.ops]))
        axes = merged(axes, nest.order, nest.has_rows)
        self._grid = grid = Grid(axes, len(nest.strides), nest.has_rows, bool(total), len(nest.ops), lanes)
        self._pointers: dict[Any, tuple[int, int, int]] = {}  # the place of each, of its first array, and its offset
        self.partials: list[Partials] = []
        self._after, self._places = Terms(), range(grid.unrolled.length)
        self._read = {arrays[op.args[-1]][0] for op in nest.ops if op.name in ("read", "gather")}
        self._values: list[list[Term]] = []  # of each op, one for each place on the unrolled axis
        for op in nest.ops:
            self._values.append(self._total(op) if op is total else self._value(op))
        schedule = Schedule(self._terms)
        self._cost = sum(term.cost for term in self._terms.all.values() if term.varies) or 1
        grid.cut(schedule.bytes_for_each_element, self._cost)
        name = " ".join(dict.fromkeys(op.name for op in nest.ops if op.name not in ("read", "number", "store")))
        self.routine = Tile(emitter, grid, schedule, self._streams()).builder.finish(name or "copy")

    def _streams(self) -> list[Stream]:
        """Return the large arrays whose tiles are dense: this tile of one that is stored, and else the next."""
        grid, streams = self._grid, dict[int, Stream]()
        step = next((axis for axis in grid.dimensions[0] if axis.length > 1), None)
        if step is None or math.prod(self._nest.shape) < _UNCACHED:
            return []
        arrays = {pointer: array for pointer, array, _ in self._pointers.values()}
        for term in self._terms.all.values():
            if term.kind in ("read", "store") and arrays[term.detail.pointer] < len(step.strides):
                (pointer, offset, row, col), distance = term.detail, step.strides[arrays[term.detail.pointer]]
                if 0 < col <= 16 and (grid.rows == 1 or row == col * grid.cols) and distance:
                    streams.setdefault(pointer, Stream(pointer, offset + distance * (term.kind == "read"), col))
        return list(streams.values())[:_MOST_STREAMS]

    def _access(self, array: int, place: int) -> Access:
        """Views of one array that have the same strides share a pointer."""
        grid, (memory, offset) = self._grid, self._arrays[array]
        key = memory, self._nest.strides[array], offset // (NEAR >> 2)
        pointer, _, start = self._pointers.setdefault(key, (len(self._pointers), array, offset))
        shift = offset - start + place * grid.unrolled.strides[array]
        return Access(pointer, shift, grid.row.strides[array], grid.col.strides[array])

    def _value(self, op: Op) -> list[Term]:
        t, places, values = self._terms, self._places, self._values
        if op.name == "number":
            return [t.number(op.dtype, self._numbers[op.args[0]])] * len(places)
        if op.name == "read":
            return [t.read(op.dtype, self._access(op.args[0], i)) for i in places]
        if op.name == "gather":
            return [t.read(op.dtype, self._access(op.args[1], i), values[op.args[0]][i]) for i in places]
        if op.name == "store":
            is_last = self._arrays[op.args[1]][0] in self._read
            for i in places:
                t.store(values[op.args[0]][i], self._access(op.args[1], i), is_last=is_last)
            return []
        if op.axes is not None:
            rest = (lambda _, x: x) if self._grid.is_unrolled else t.fold
            return [self._folded(op, places, t, rest)] * len(places)
        if op.name == "cast":
            return [t.cast(x, op.dtype) for x in values[op.args[0]]]
        return list(map(partial(t.row, op.name), *map(values.__getitem__, op.args)))

    def _folded(self, op: Op, places: range, after: Terms, rest: Callable[[str, Term], Term]) -> Term:
        """Fold these places of the unrolled axis, and leave the other axes to `rest`."""
        t, xs = self._terms, self._values[op.args[0]]

        def fold(name: str, term_of: Callable[[Term, Term], Term]) -> Term:
            column = t.add("place", int32, (), None, True)
            parts = [term_of(xs[i], t.number(int32, i) if self._grid.is_unrolled else column) for i in places]
            while len(parts) > 1:
                parts = [*parts[2:], t.row(COMBINES[name], *parts[:2])]
            return rest(name, parts[0])

        return folded(t, after, fold, op.name, xs[0].dtype, op.dtype, self._nest.count(op.axes or ()))

    def _result(self, key: Hashable, array: int, size: int, place: int) -> Access:
        grid = self._grid
        pointer, _, _ = self._pointers.setdefault(key, (len(self._pointers), array, 0))
        return Access(pointer, place * grid.unrolled.apart * size, grid.row.apart * size, grid.col.apart * size)

    def _total(self, op: Op) -> list[Term]:
        t, grid, first = self._terms, self._grid, len(self._nest.strides)
        count = grid.unrolled.length
        for places in [range(i, i + 1) for i in range(count)] if grid.unrolled.apart else [range(count)]:
            if not grid.has_partials:
                x = self._folded(op, places, t, t.fold if grid.total_is_by_row else lambda _, x: x)
                t.store(x, self._result("total", first, op.dtype.itemsize, places[0]))
                continue
            self.partials.clear()

            def add_partial(name: str, x: Term, place: int = places[0]) -> Term:
                number = len(self.partials)
                self.partials.append(Partials(name, x.dtype))
                t.total(name, x, self._result(number, first + number, x.dtype.itemsize, place))
                return self._after.read(x.dtype, Access(number, 0, 0, 1))

            self._finished = self._folded(op, places, self._after, add_partial)
        return []

    @property
    def partial_shape(self) -> tuple[int, int]:
        assert self._nest.total and self._nest.total.axes
        tiles = math.prod(axis.length for axis in self._grid.dimensions[0] if not axis.apart)
        return tiles, math.prod(self._nest.shape) // self._nest.count(self._nest.total.axes)

    def finish(self, dtypes: Sequence[DType]) -> tuple[Nest, list[complex]] | None:
        """Return the nest and its numbers, or None if the folded partials, of these dtypes, are the total."""
        if self._finished.kind == "read" and dtypes[0] is self._finished.dtype:
            return None
        shape = (self.partial_shape[1],) * (self.partial_shape[1] > 1)
        nest, numbers, places = Nest(shape, order=(1,) * len(shape)), list[complex](), dict[Term, int]()
        reads = [nest.read(dtype, (dtype.itemsize,) * len(shape)) for dtype in dtypes]
        for term in self._after.all.values():
            if term.kind == "read":
                places[term] = reads[term.detail.pointer]
            elif term.kind == "number":
                numbers.append(term.detail[0])
                places[term] = nest.number(term.dtype)
            elif term.kind == "cast":
                places[term] = nest.cast(places[term.args[0]], term.dtype)
            else:
                places[term] = nest.add(term.detail, term.dtype, *[places[x] for x in term.args])
        dtype = self._finished.dtype
        nest.store(places[self._finished], dtype, (dtype.itemsize,) * len(shape))
        return nest, numbers

    def words(self, slots: Sequence[int]) -> list[int]:
        """There is a slot for each array, and then for the total or for each of the partials."""
        grid, (axes, row_dimension), first = self._grid, self._grid.dimensions, len(self._nest.strides)
        words = [self.routine.address, grid.row.length, grid.col.length, grid.rows, grid.cols, len(axes), row_dimension]
        words += [len(self._pointers), grid.rows * grid.cols * self._cost, *[axis.length for axis in axes]]
        for _, array, offset in self._pointers.values():
            words += slots[array], offset
            if array < first:
                words += [axis.strides[array] for axis in axes]
                continue
            size = (self.partials[array - first] if self.partials else self._nest.ops[-1]).dtype.itemsize
            between = size * self.partial_shape[1]
            for axis in axes:
                words.append(axis.apart * size or between)
                between *= 1 if axis.apart else axis.length
        return words
