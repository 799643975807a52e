"""The code that finds memory for a procedure's arrays. See `native/programs/workspaces.h`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx._compiler.machine.builder import FRAME, Address
from arrayx._compiler.procedures.emitting.emission import Emission
from arrayx._compiler.procedures.emitting.memory import Strided
from arrayx._compiler.procedures.homes import Homes
from arrayx._dtypes import CODES
from arrayx._ffi import procedure_calls
from arrayx._procedures.bounds import interval
from arrayx._procedures.statements import HIGHEST
from arrayx._table.codes import Outcome
from arrayx._table.machine import When

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._compiler.machine.routines import Emitter
    from arrayx._compiler.procedures.emitting.words import Whole
    from arrayx._procedures.statements import Block, Operand, Statement, Value
    from arrayx.devices import Device

FIT_CELL, CALL_AT, GIVE_AT, RUN_TURNS = procedure_calls()
GIVEN, FOLDS, CELLS, _JOURNAL = 0, 8, 16, 24  # in a workspace
_CELL_BYTES, _ENTRY_BYTES = 24, 32


class Allocating(Emission):
    def __init__(self, emitter: Emitter, device: Device, block: Block, first_owner: int) -> None:
        super().__init__(emitter, device)
        self.homes = Homes(block, first_owner)
        self._places = self.b.local(self.homes.frame_bytes)

    def in_frame(self, offset: int) -> Whole:
        return self.w.of(self.b.plus(FRAME, offset))

    def in_workspace(self, field: int) -> int:
        return self.b.load_word(Address(self.b.argument(0), field))

    def read_words(self, base: int, offset: int, count: int) -> list[Whole]:
        return [self.w.of(self.b.load_word(Address(base, offset + 8 * i))) for i in range(count)]

    def write_words(self, offset: int, words: Sequence[Whole]) -> None:
        for i, word in enumerate(words):
            self.b.store_word(Address(FRAME, offset + 8 * i), self.w.register(word))

    def row_major(self, lengths: Sequence[Whole], itemsize: int) -> tuple[Whole, ...]:
        """Return the size in bytes, and then the strides."""
        steps: list[Whole] = [itemsize]
        for length in reversed(lengths):
            steps.append(self.w.product(steps[-1], length))
        return tuple(steps[::-1])

    def heed(self, outcome: int, statement: Statement | None) -> None:
        """Stop unless a call of the core is done. Without a statement, only memory or a signal can be the cause."""
        if statement is not None:
            self.unless(self.w.of(outcome), When.UNEQUAL, Outcome.GAVE_UP, self.failure(statement))
        self.unless(self.w.of(outcome), When.EQUAL, Outcome.DONE, self.exit(Outcome.INTERRUPTED))

    def free_owner(self, x: Value) -> Whole:
        """Return the first place in an array's home that no carried array has."""
        b, home = self.b, self.homes.of[x]
        owners = [self.array(rival).owner for rival in home.rivals]
        if all(type(owner) is int for owner in owners):
            return next(owner for owner in range(home.owner, home.owner + len(owners) + 1) if owner not in owners)
        taken, owner = list(map(self.w.register, owners)), b.move_word(b.word(home.owner))
        again, is_taken, is_free = b.new_label(), b.new_label(), b.new_label()
        b.label(again)
        for each in taken:
            b.jump_if(owner, When.EQUAL, each, is_taken)
        b.jump(is_free)
        b.label(is_taken)
        b.plus(owner, 1, out=owner)
        b.jump(again)
        b.label(is_free)
        return self.w.of(owner)

    def place_for(self, x: Value) -> tuple[Whole, Whole]:
        """Return its owner, and the number of its cell or else its address."""
        home, owner = self.homes.of[x], self.free_owner(x)
        if home.size:
            return owner, self.in_frame(self._places + home.first) + (owner - home.owner) * home.size
        return owner, owner + (home.first - home.owner)

    def _bounded(self, lengths: Sequence[Operand], itemsize: int) -> list[tuple[Operand, int]]:
        """Return lengths that must lie from zero to below a bound, for their product to be the size."""
        if math.prod(max(interval(n)[1], 1) for n in lengths) * itemsize < HIGHEST:
            return [(n, HIGHEST) for n in lengths if interval(n)[0] < 0]
        varying = [n for n in lengths if interval(n)[0] != interval(n)[1]]
        fixed = math.prod(max(interval(n)[1], 1) for n in lengths if n not in varying) * itemsize
        bits = max(62 - fixed.bit_length(), 0) // max(len(varying), 1)
        return [(n, 1 << bits) for n in varying or lengths]

    def empty(self, statement: Statement) -> Strided:
        (x,), b, w = statement.results, self.b, self.w
        shape = statement.args[0] if type(statement.args[0]) in (tuple, list) else statement.args[:1]
        lengths = tuple(map(self.whole, shape))
        (owner, place), (size, *strides) = self.place_for(x), self.row_major(lengths, x.dtype.itemsize)
        bounded = [(self.whole(n), bound) for n, bound in self._bounded(shape, x.dtype.itemsize)]
        if self.homes.of[x].size:
            for length, bound in bounded:
                self.unless(length, When.BELOW, bound, self.failure(statement))
            return Strided(place, lengths, tuple(strides), statement, owner)
        cell, words = w.register(w.of(self.in_workspace(CELLS)) + place * _CELL_BYTES), b.local(8 * len(lengths))

        def fit(*comparison: Any) -> None:
            with self.seldom(*comparison):
                self.write_words(words, lengths)
                details = b.word(CODES[x.dtype.name]), b.word(len(lengths)), b.plus(FRAME, words)
                self.heed(b.call(FIT_CELL, cell, *details), statement if bounded else None)

        for length, bound in bounded:
            fit(length, When.NOT_BELOW, bound)
        fit(*self.read_words(cell, 8, 1), When.BELOW, size)
        return Strided(self.read_words(cell, 0, 1)[0], lengths, tuple(strides), statement, owner)

    def keep(self, x: Value, indices: Sequence[Operand]) -> None:
        b, address, size = self.b, self.element(x, indices).address, x.dtype.itemsize
        entry, source = self.in_workspace(_JOURNAL), self.w.register(address)
        b.store_word(Address(entry), source)
        b.store_word(Address(entry, 8), b.word(size))
        for part in range(0, size, 8):
            b.store_word(Address(entry, 16 + part), b.load_word(Address(source, part), min(size, 8)), min(size, 8))
        b.store_word(Address(b.argument(0), _JOURNAL), b.plus(entry, _ENTRY_BYTES))

    def overlap(self, x: Value, y: Value) -> Whole:
        first, second, b, w = self.array(x), self.array(y), self.b, self.w
        if type(first.owner) is int is type(second.owner) and first.owner != second.owner:
            return 0
        result, end = b.move_word(b.word(0)), b.new_label()
        with b.scope():
            b.jump_if(w.register(first.owner), When.UNEQUAL, w.register(second.owner), end)
            for length in (n for n in (*first.lengths, *second.lengths) if type(n) is not int or not n):
                b.jump_if(w.register(length), When.EQUAL, b.word(0), end)
            b.plus(result, 1, out=result)
            if x.dtype is y.dtype and len(first.lengths) == len(second.lengths):
                gaps = [first.address - second.address]
                for n, m, own, other in zip(first.lengths, second.lengths, first.strides, second.strides, strict=True):
                    gaps += n - m, w.product(n - 1, own - other)
                for gap in gaps:
                    b.jump_if(w.register(gap), When.UNEQUAL, b.word(0), end)
                b.plus(result, 1, out=result)
        b.label(end)
        return w.of(result)
