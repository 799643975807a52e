"""The instructions for one pass over a tile."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx._compiler.machine.accumulators import Accumulator, combined, identity
from arrayx._compiler.machine.builder import ABSENT, BYTES, F64, I32, I64, KINDS, NEAR, Address, Held
from arrayx._compiler.machine.casts import cast
from arrayx._compiler.machine.lines import Count, Line
from arrayx._compiler.machine.packing import packing_for
from arrayx._compiler.machine.quotients import divided, quotients_by_reciprocal
from arrayx._compiler.machine.rows import inlined
from arrayx._compiler.machine.schedules import is_odd
from arrayx._dtypes import real_of
from arrayx._table.machine import Code, When

if TYPE_CHECKING:
    from arrayx._compiler.machine.terms import Access, Term
    from arrayx._compiler.machine.tiles import Tile

_SHORT_LINE = 128
_LONG_CHAIN = 16  # of terms that wait for one another, beyond which the CPU cannot overlap the turns of a loop


def _fold_of(term: Term) -> str | None:
    """A total down the rows is folded like a row."""
    return term.detail if term.kind == "fold" else term.detail[0] if term.kind == "total" and not term.varies else None


def _is_by_row(term: Term) -> bool:
    """Whether it gathers whole rows."""
    return term.kind == "gather" and term.varies and not term.args[0].varies


def _dividing(count: Count, lanes: int) -> int:
    """Return so many copies that no vectors are left over."""
    return next(n for n in (4, 3, 2, 1) if max(count.values) // lanes % n == 0)


class Pass:
    """An odd pass has a line for each row. An even one has a single line, down the rows."""

    def __init__(self, tile: Tile, terms: list[Term]) -> None:
        self._tile, self._terms, self._b, self._is_odd = tile, terms, tile.builder, is_odd(terms[0])
        own = set(terms)
        self._gathers = list(filter(_is_by_row, terms))
        self._given = list(dict.fromkeys([x for t in terms if t not in self._gathers for x in t.args if x not in own]))
        self._folds = {term: name for term in terms if (name := _fold_of(term))}
        met = [*terms, *self._given, *[x for term in self._given if term.is_source for x in term.args]]
        kinds = {KINDS[term.dtype.name] for term in met if term not in self._folds}
        self._mask = I64 if F64 in kinds or I64 in kinds else I32
        accesses = [
            t.detail[1] if t.kind == "total" else t.detail for t in terms if t.kind in ("store", "total", "gather")
        ]
        accesses += [term.detail for term in met if term.kind == "read"]
        accesses += [tile.access_of(t) for t in (*met, *[each.args[0] for each in self._gathers]) if t.buffer]
        self._accesses: list[Access] = accesses
        self._has_places = any(term.kind == "place" for term in self._given)
        self._strides = list(dict.fromkeys(filter(None, map(self._along, accesses))))
        is_near = all(abs(stride) < NEAR >> 8 for stride in self._strides)
        is_edge = tile.is_small and all(abs(stride) >= 64 for stride in self._strides)  # vectors would gain nothing
        self._lanes = self._b.emitter.vector_bytes // BYTES[self._mask] if is_near and not is_edge else 1
        is_narrow = self._is_odd and self._strides in ([1], [2]) and self._mask == I32 and all(x.col for x in accesses)
        self._packing = packing_for(self._b.emitter, terms, self._strides[0]) if is_narrow else None
        self._quotients = quotients_by_reciprocal(terms)
        self._pointers: dict[Any, int] = {}
        self._fixed: dict[Term, Held] = {}  # what is the same along the line
        self._starts: dict[Term, int] = {}  # of the rows that are gathered
        self._totals: dict[Term, Accumulator] = {}

    def _memory_of(self, term: Term) -> Access:
        return term.detail if term.kind in ("read", "store") else self._tile.access_of(term)

    def _along(self, access: Access) -> int:
        return access.col if self._is_odd else access.row

    def _copies(self) -> int:
        """Return how many vectors of each value to have in flight. Copies that do not fit side by side take turns."""
        last = {x: i for i, term in enumerate(self._terms) for x in term.args}
        fixed = {x for x in self._given if x.kind == "number" or (self._is_odd and not x.varies)}
        alive, depths, most = dict["Term", int](), dict["Term", int](), 1
        for i, term in enumerate(self._terms):
            alive.update({x: 1 + (x.dtype.kind == "c") for x in term.args if x not in fixed})
            most = max(most, sum(alive.values()))
            depths[term] = max([depths.get(x, 0) for x in term.args]) + 1 + (term.dtype.kind == "c")
            for x in term.args:
                if last[x] == i:
                    alive.pop(x, None)
            if term in last:
                alive[term] = 1 + (term.dtype.kind == "c")
            if most > 32:
                break
        most += sum(1 + (term.dtype is not term.args[0].dtype) for term in self._folds)
        room = self._b.emitter.vectors - min(len(fixed), 2) - 1
        if max(depths.values()) < _LONG_CHAIN:
            return max(1, min(3 * room // 2 // most, 4))
        return max(1, min(3 * room // most, 8 if most <= 2 else 6))

    def emit(self) -> None:
        b, tile = self._b, self._tile
        rows, cols = (tile.rows, tile.cols) if self._is_odd else (Count((1,), ABSENT), tile.rows)
        is_plain = len(cols.values) == 1 and not (self._folds or self._gathers or self._has_places)
        if is_plain and rows.values != (1,) and all(x.row == x.col * cols.values[0] for x in self._accesses):
            word = ABSENT if len(rows.values) == 1 else b.times(rows.word, cols.values[0])
            rows, cols = Count((1,), ABSENT), Count(tuple([n * cols.values[0] for n in rows.values]), word)
        moving = {x.pointer: x for x in self._accesses if x.row and rows.values != (1,)}
        for access in self._accesses:
            if access.pointer not in self._pointers:
                self._pointers[access.pointer] = tile.start_of(access.pointer, access.pointer in moving)
        copies = (
            self._copies() if max(cols.values) > _SHORT_LINE or not tile.has_one_line else _dividing(cols, self._lanes)
        )
        for term in self._terms:
            if term.kind == "total" and term.varies:
                self._clear(term, cols)
        if rows.values == (1,):
            self._emit_line(cols, copies)
            return
        left = b.move_word(rows.word if len(rows.values) > 1 else b.word(rows.values[0]))
        with b.loop(left, When.UNEQUAL, b.word(0), may_skip=False):
            self._emit_line(cols, copies)
            for pointer, access in moving.items():
                tile.next_row(access, self._pointers[pointer])
            b.plus(left, -1, out=left)

    def _clear(self, total: Term, count: Count) -> None:
        b, (name, access) = self._b, total.detail
        self._line = line = Line(b, count, [access.col])
        for lanes in (self._lanes, 1):
            line.advance(
                lanes, 1, self._mask, lambda: b.store(total.dtype, self._at(access), identity(b, name, total.dtype))
            )

    def _emit_line(self, count: Count, copies: int) -> None:
        b, mask = self._b, self._mask
        self._line = line = Line(b, count, [*self._strides, *[1] * (self._has_places and 1 not in self._strides)])
        if self._packing and line.most_left >= (each := self._lanes * self._packing.elements):
            body = partial(self._packing.emit, b, lambda term: self._at(self._memory_of(term)))
            for several in {min(copies, line.most_left // each, 2): None, 1: None}:
                line.advance(self._lanes, several, mask, body, self._packing.elements)
        lanes = self._lanes if line.most_left >= self._lanes else 1
        copies = max(1, min(copies, line.most_left // lanes)) if lanes > 1 else 1
        b.set_lanes(lanes, 1, mask)
        self._fixed = {}
        for term in self._given:
            if term.kind == "number" or (self._is_odd and not term.varies):
                self._fixed[term] = self._fetch(term)
        for term in self._gathers:
            offset = b.load_word(self._at(self._tile.access_of(term.args[0])))
            self._starts[term] = b.on_words(Code.ADD, self._pointers[term.detail.pointer], offset)
        b.set_lanes(lanes, copies, mask)
        self._totals = {t: Accumulator(b, name, t.dtype, t.args[0].dtype) for t, name in self._folds.items()}
        if lanes > 1:
            line.in_vectors(lanes, copies, mask, self._body, self._tile.has_one_line)
        for total in self._totals.values():
            total.narrow()
        line.advance(1, 1, mask, self._body)
        for term, total in self._totals.items():
            access = self._tile.access_of(term) if term.kind == "fold" else term.detail[1]
            b.store(term.dtype, self._at(access), total.result)

    def _at(self, access: Access) -> Address:
        return self._line.address(self._pointers[access.pointer], access.offset, self._along(access))

    def _fetch(self, term: Term) -> Held:
        b = self._b
        if term.kind == "number":
            return b.number(term.dtype, term.detail[0])
        if term.kind == "place":
            here = self._line.address(b.word(0), 0, 1)
            first = b.from_word(b.plus(here.base if here.index == ABSENT else here.index, here.offset))
            return b.op(Code.ADD, I32, b.op(Code.SPLAT, I32, first), b.places(I32, 1))
        if term.is_source and term.args:
            return cast(b, self._fetch(term.args[0]), term.args[0].dtype, term.dtype)
        if term.is_source:
            return b.load(term.dtype, self._at(term.detail))
        if term.buffer.is_planar:
            return tuple([b.load(real_of(term.dtype), self._at(self._tile.access_of(term, part))) for part in (0, 1)])
        return b.load(term.dtype, self._at(self._tile.access_of(term)))

    def _keep(self, term: Term, x: Held) -> None:
        for part in (0, 1) if term.buffer.is_planar else ():
            self._b.store(real_of(term.dtype), self._at(self._tile.access_of(term, part)), x[part])
        if not term.buffer.is_planar:
            self._b.store(term.dtype, self._at(self._tile.access_of(term)), x)

    def _gather(self, term: Term, offsets: int) -> int:
        b, at = self._b, self._at(term.detail)
        base = b.plus(at.base if at.index == ABSENT else b.on_words(Code.ADD, at.base, at.index), at.offset)
        return b.gather(
            term.dtype, base, b.op(Code.ADD, I64, offsets, b.places(I64, at.stride)) if at.stride else offsets
        )

    def _body(self) -> None:
        b, values = self._b, self._fixed.copy()
        for term in self._terms:
            kind, dtype = term.kind, term.dtype
            if term in self._starts:
                x = b.load(dtype, self._at(term.detail)._replace(base=self._starts[term]))
            else:
                values.update({x: self._fetch(x) for x in dict.fromkeys(term.args) if x not in values})
                args = [values[x] for x in term.args]
                x = args[0]
                if term in self._quotients and b.lanes > 1:
                    x = divided(b, dtype, *args)
                elif kind == "row":
                    x = inlined(b, term.detail, term.args[-1].dtype, args)
                elif kind == "cast":
                    x = cast(b, x, term.args[0].dtype, dtype)
                elif kind == "store":
                    b.store(dtype, self._at(term.detail), x)
                elif term in self._totals:
                    self._totals[term].add(x)
                    continue
                elif kind == "total":
                    at = self._at(term.detail[1])
                    b.store(dtype, at, combined(b, term.detail[0], dtype, b.load(dtype, at), x))
                elif kind != "copy":
                    x = x[term.detail] if kind == "part" else self._gather(term, x)
            values[term] = x
            if term.buffer:
                self._keep(term, x)
