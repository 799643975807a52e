"""Booleans as the comparisons that would give them, so that a jump or a choice needs no value in between."""

from __future__ import annotations

from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from arrayx._compiler.machine.builder import ABSENT, I64, WORD
from arrayx._compiler.machine.lanes import both, either, negation
from arrayx._compiler.procedures.emitting.words import Sum, Whole, wrapped
from arrayx._table.machine import Code, When

if TYPE_CHECKING:
    from collections.abc import Iterator

    from arrayx._compiler.procedures.emitting.scopes import ScopedBuilder
    from arrayx._compiler.procedures.emitting.words import Words

_MOST_JOINED = 4


class Test(NamedTuple):
    """Two registers of a kind compare so. Without any, the last instruction's condition is so."""

    when: int
    a: int = ABSENT
    b: int = ABSENT
    kind: int = WORD


class Flag(NamedTuple):
    """A word that is 0 or 1, or the mask of one I64."""

    register: int
    kind: int = WORD
    is_set: bool = True


class Joined(NamedTuple):
    needs_all: bool
    parts: tuple[Condition, ...]


Condition = bool | Test | Flag | Joined


def negated(c: Condition) -> Condition:
    if isinstance(c, Test):
        return Test(c.when ^ 1, c.a, c.b, c.kind)
    if isinstance(c, Flag):
        return Flag(c.register, c.kind, not c.is_set)
    return Joined(not c.needs_all, tuple(map(negated, c.parts))) if isinstance(c, Joined) else not c


def _size(c: Condition) -> int:
    return sum(map(_size, c.parts)) if isinstance(c, Joined) else 1


def registers_in(c: Condition) -> list[int]:
    if isinstance(c, Joined):
        return [register for part in c.parts for register in registers_in(part)]
    return [c.a, c.b] if isinstance(c, Test) else [c.register] if isinstance(c, Flag) else []


class Conditions:
    def __init__(self, b: ScopedBuilder, w: Words) -> None:
        self._b, self._w = b, w

    def test(self, x: Whole, when: int, y: Whole) -> Condition:
        relation, is_opposite = when & ~1, bool(when & 1)
        if not isinstance(x, Sum) and not isinstance(y, Sum):
            x, y = (x % 2**64, y % 2**64) if relation == When.BELOW else (wrapped(x), wrapped(y))
            return (x == y if relation == When.EQUAL else x < y) != is_opposite
        if x == y:
            return (relation == When.EQUAL) != is_opposite
        if not isinstance(x, Sum) and relation == When.EQUAL:
            x, y = y, x
        elif not isinstance(x, Sum) and 0 <= x + 2**30 * (relation == When.LESS) < 2**31:  # only `b` can be a number
            x, y, when = y, x + 1, when ^ 1
        return Test(when, self._w.register(x), self._w.register(y))

    def _within(self, *both: Condition) -> Test | None:
        """Return one test for two, if they say that a word lies from zero to some constant."""
        known = self._b.known
        for low, high in (both, both[::-1]):
            if isinstance(high, Test) and high.when == When.LESS and known.get(high.b, -1) >= 0:
                return Test(When.BELOW, high.a, high.b) if low == Test(When.AT_LEAST, high.a, self._b.word(0)) else None
        return None

    def assume(self, c: Condition) -> None:
        """Note that it holds in the rest of the scope."""
        if isinstance(c, Joined) and c.needs_all:
            for part in c.parts:
                self.assume(part)
        elif isinstance(c, Flag) or (isinstance(c, Test) and c.a != ABSENT):
            self._b.remember(("holds", c))

    def is_assumed(self, c: Condition) -> bool:
        return c is True or ("holds", c) in self._b.seen

    def joined(self, needs_all: bool, x: Condition, y: Condition) -> Condition:
        if isinstance(x, bool) or isinstance(y, bool):
            sure, other = (x, y) if isinstance(x, bool) else (y, x)
            return other if sure is needs_all else sure
        if (within := self._within(*((x, y) if needs_all else map(negated, (x, y))))) is not None:
            return within if needs_all else negated(within)
        whole = Joined(needs_all, (x, y))
        return whole if _size(whole) <= _MOST_JOINED else Flag(self.word(whole))

    def _set(self, c: Condition) -> int:
        """Set the CPU's condition, and return when this one holds."""
        test = self._as_test(c)
        if test.a != ABSENT:
            self._b.compare(test.a, test.b, test.kind)
        return test.when

    def _as_test(self, c: Condition) -> Test:
        b = self._b
        if isinstance(c, Test):
            return c
        if not isinstance(c, Flag):
            return Test(When.UNEQUAL, self.word(c), b.word(0))
        word = c.register if c.kind == WORD else b.to_word(c.register)
        return Test(When.UNEQUAL if c.is_set else When.EQUAL, word, b.word(0))

    def word(self, c: Condition) -> int:
        """Return a register that has 0 or 1."""
        b = self._b
        if isinstance(c, bool):
            return b.word(c)
        if isinstance(c, Flag) and c.kind == WORD and c.is_set:
            return c.register
        if isinstance(c, Joined):
            first, second = (self._w.of(self.word(part)) for part in c.parts)
            return self._w.register(self._w.op(Code.AND if c.needs_all else Code.OR, first, second))
        return b.once(("truth", c), lambda: b.truth(self._set(c)), *registers_in(c))

    def mask(self, c: Condition, kind: int = I64) -> int:
        """Return one lane, as wide as a kind."""
        b = self._b
        if isinstance(c, bool):
            return b.resized(b.bits(I64, -c), I64, kind)
        if isinstance(c, Test) and c.kind != WORD:
            found = b.op(Code.GREATER if c.when & ~1 == When.EXCEEDS else Code.AT_LEAST, c.kind, c.a, c.b)
            if not c.when & 1:
                return b.resized(found, c.kind, kind)
            found = negation(b, b.resized(found, c.kind, I64))
        elif isinstance(c, Flag) and c.kind != WORD:
            found = c.register if c.is_set else negation(b, c.register)
        elif isinstance(c, Joined):
            found = (both if c.needs_all else either)(b, *map(self.mask, c.parts))
        else:
            return b.from_word(self._w.register(self._w.of(self.word(c)) * -1))
        return b.resized(found, I64, kind)

    def of_mask(self, mask: int) -> Condition:
        return bool(self._b.known[mask]) if mask in self._b.known else Flag(mask, I64)

    def choose(self, c: Condition, x: Whole, y: Whole) -> Whole:
        if isinstance(c, bool) or x == y:
            return x if c else y
        if isinstance(gap := x - y, int) and gap in (1, -1):
            return self._w.kept(y + self._w.of(self.word(c)) * gap)
        b, chosen, other = self._b, self._w.register(x), self._w.register(y)
        key, operands = ("choice", c, chosen, other), (chosen, other, *registers_in(c))
        return self._w.of(b.once(key, lambda: b.select_word(self._set(c), chosen, other), *operands))

    def jump(self, c: Condition, label: int, *, is_usual: bool = False) -> None:
        """Jump if it holds."""
        b = self._b
        if c is True:
            b.jump(label)
        elif isinstance(c, Joined):
            onwards = b.new_label()
            self.jump(negated(c.parts[0]), onwards) if c.needs_all else self.jump(c.parts[0], label)
            self.jump(c.parts[1], label, is_usual=is_usual)
            if c.needs_all:
                b.label(onwards)
        elif c is not False:
            test = self._as_test(c)
            if test.kind != WORD:
                test = Test(self._set(test))
            b.jump_if(test.a, test.when, test.b, label, is_usual=is_usual)

    @contextmanager
    def seldom(self, c: Condition) -> Iterator[None]:
        """Run a block only if it holds, away from the usual way."""
        self.jump(negated(c), onwards := self._b.new_label(), is_usual=True)
        with self._b.scope():
            yield
        self._b.label(onwards)
