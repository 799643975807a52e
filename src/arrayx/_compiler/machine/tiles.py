"""The routine for one tile: its buffers, its passes, and the calls of the core's loops between them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._compiler.machine.builder import ABSENT, FRAME, Address, Builder
from arrayx._compiler.machine.lines import Count
from arrayx._compiler.machine.passes import Pass
from arrayx._compiler.machine.repeats import Repeat
from arrayx._compiler.machine.terms import Access
from arrayx._table.machine import Code, Frame, When

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._compiler.machine.grids import Grid
    from arrayx._compiler.machine.routines import Emitter
    from arrayx._compiler.machine.schedules import Buffer, Schedule
    from arrayx._compiler.machine.terms import Term


_CHUNK = 256  # elements


class Stream(NamedTuple):
    """Dense memory that a later pass or tile will need."""

    pointer: int
    offset: int
    itemsize: int


class Tile:
    """The routine takes the list of pointers, the rows and the columns. A pointer is its place in that list, or for the
    buffers, which are dense, whether they vary along a row and the size of an element."""

    def __init__(self, emitter: Emitter, grid: Grid, schedule: Schedule, streams: Sequence[Stream]) -> None:
        self.builder = b = Builder(emitter)
        self.rows, self.cols = self._count(grid.row.length, grid.rows, 1), self._count(grid.col.length, grid.cols, 2)
        self.has_one_line = grid.row.length == 1 and not grid.outer  # in all the grid
        self.is_small = self.has_one_line and grid.col.length <= 4096
        self._pointers = b.argument(0)
        self._starts: dict[tuple[bool, int], tuple[int, int]] = {}  # of each sort of buffer, and the bytes of one
        for (varies, size), count in schedule.buffers.items():
            nbytes = -(-grid.rows * (grid.cols if varies else 1) * size // 128) * 128
            self._starts[varies, size] = b.local(nbytes * count), nbytes
        self._seen: dict[Any, Repeat | None] = {}
        calls = sorted([t for t in schedule.terms if t.kind == "call" and t.varies], key=lambda term: -term.cost)
        shares = {call: streams[i :: len(calls)] for i, call in enumerate(calls[: len(streams)])}
        for time in sorted(schedule.passes):
            terms = schedule.passes[time]
            if inline := [term for term in terms if term.kind != "call"]:
                self._pass(inline)
            for term in terms:
                if term.kind == "call":
                    self._call(term, shares.get(term, ()))
        b.leave(b.word(0))

    def _pass(self, terms: list[Term]) -> None:
        """With one row, the buffers are met by their offsets in the frame, so a repeat may have other ones."""
        places, areas, parts = dict["Term", int](), dict[Any, int](), list[Any]()

        def name_of(buffer: Buffer | None) -> Any:
            if buffer is None or self.rows.values != (1,):
                return buffer
            return buffer.varies, buffer.is_planar, areas.setdefault(buffer[:3], len(areas))

        for term in terms:
            parts += term.kind, term.dtype.name, term.detail, term.varies, term.buffer and name_of(term.buffer)
            for x in term.args:
                parts.append(x if x.is_source else places.get(x) or (x.dtype.name, name_of(x.buffer)))
            places[term] = len(parts)
        if (repeat := self._seen.get(key := tuple(parts))) is not None:
            repeat.add([self._area(*each) for each in areas])
        elif key in self._seen:
            self._seen[key] = Repeat(self.builder, Pass(self, terms).emit, [self._area(*each) for each in areas])
        else:
            self._seen[key] = None
            Pass(self, terms).emit()

    def _area(self, varies: bool, size: int, number: int) -> range:
        start, nbytes = self._starts[varies, size]
        return range(start + number * nbytes, start + (number + 1) * nbytes)

    def _count(self, length: int, block: int, argument: int) -> Count:
        rest = length % block
        return Count((block, rest), self.builder.argument(argument)) if rest else Count((block,), ABSENT)

    def access_of(self, term: Term, part: int = 0) -> Access:
        varies, size, number, is_planar = term.buffer
        area, step = self._area(varies, size, number), size // (1 + is_planar)
        offset = area.start + part * len(area) // 2
        return Access((varies, step), offset, step * (self.cols.values[0] if varies else 1), step * varies)

    def start_of(self, pointer: Any, moves: bool) -> int:
        b = self.builder
        if type(pointer) is int:
            return b.load_word(Address(self._pointers, 8 * pointer))
        return b.plus(b.plus(FRAME, Frame.LOCALS), -Frame.LOCALS) if moves else FRAME

    def next_row(self, access: Access, word: int) -> None:
        b = self.builder
        if type(access.pointer) is tuple and access.col and len(self.cols.values) > 1:
            b.on_words(Code.ADD, word, b.times(self.cols.word, access.col), out=word)
        else:
            b.plus(word, access.row, out=word)

    def _call(self, term: Term, streams: Sequence[Stream]) -> None:
        """While a loop works in the cache, memory would stand idle, so the streams are fetched between its chunks."""
        b, (rows, cols) = self.builder, (self.rows, self.cols if term.varies else Count((1,), ABSENT))
        if len(rows.values) == len(cols.values) == 1:
            count = b.word(rows.values[0] * cols.values[0])
        else:
            count = b.on_words(
                Code.MULTIPLY, *[b.word(n.values[0]) if n.word == ABSENT else n.word for n in (rows, cols)]
            )
        buffers = [(b.plus(FRAME, self._area(*x.buffer[:3]).start), x.dtype.itemsize) for x in (term, *term.args)]
        args = [*[word for word, _ in buffers], *[b.word(0)] * (4 - len(buffers))]
        if streams:
            count = b.move_word(count)
            ahead = [(b.plus(self.start_of(x.pointer, True), x.offset), x.itemsize) for x in streams]
            with b.loop(count, When.AT_LEAST, b.word(_CHUNK + 1)):
                for word, size in ahead:
                    for offset in range(0, _CHUNK * size, 64):
                        b.prefetch(Address(word, offset))
                b.call(term.detail.address, b.word(_CHUNK), *args)
                for word, size in (*buffers, *ahead, (count, -1)):
                    b.plus(word, _CHUNK * size, out=word)
        b.call(term.detail.address, count, *args)
