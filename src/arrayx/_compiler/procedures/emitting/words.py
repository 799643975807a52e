"""Integers as sums of words, which get instructions only where they are needed. All arithmetic wraps at 64 bits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from arrayx._compiler.machine.builder import ABSENT, Address
from arrayx._table.machine import Code

if TYPE_CHECKING:
    from arrayx._compiler.procedures.emitting.scopes import ScopedBuilder

Terms = tuple[tuple[int, int], ...]  # registers in order, each with a factor that is not zero
_SCALES = {1: 0, 2: 1, 4: 2, 8: 3}


def wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


@dataclass(slots=True, unsafe_hash=True)
class Sum:
    terms: Terms
    offset: int = 0

    def __add__(self, other: Whole) -> Whole:
        if not isinstance(other, Sum):
            return Sum(self.terms, wrapped(self.offset + other)) if other else self
        factors = dict(self.terms)
        for register, factor in other.terms:
            factors[register] = wrapped(factors[register] + factor) if register in factors else factor
        return _whole(tuple(sorted([term for term in factors.items() if term[1]])), self.offset + other.offset)

    def __mul__(self, number: int) -> Whole:
        if number == 1:
            return self
        terms = [(register, product) for register, factor in self.terms if (product := wrapped(factor * number))]
        return _whole(tuple(terms), self.offset * number)

    def __sub__(self, other: Whole) -> Whole:
        return self + other * -1

    def __rsub__(self, other: int) -> Whole:
        return self * -1 + other

    __radd__, __rmul__ = __add__, __mul__


Whole = int | Sum


def _whole(terms: Terms, offset: int) -> Whole:
    return Sum(terms, wrapped(offset)) if terms else wrapped(offset)


def _is_address(x: Sum) -> bool:
    """Whether one instruction gives it, with its register as both base and index."""
    return len(x.terms) == 1 and x.terms[0][1] - 1 in _SCALES


class Words:
    def __init__(self, b: ScopedBuilder) -> None:
        self._b = b

    def of(self, register: int) -> Whole:
        return self._b.known[register] if register in self._b.known else Sum(((register, 1),))

    def register(self, x: Whole) -> int:
        if not isinstance(x, Sum):
            return self._b.word(x)
        if not x.offset and len(x.terms) == 1 and x.terms[0][1] == 1:
            return x.terms[0][0]
        return self._b.once((x.terms, x.offset), lambda: self._summed(x), *[register for register, _ in x.terms])

    def split(self, terms: Terms) -> tuple[Terms, Terms]:
        """Return those that are the same in each turn of the present loop, and the others."""
        depth, loop = self._b.depth, self._b.loop_depth
        steady = tuple([term for term in terms if depth(term[0]) < loop])
        return steady, tuple([term for term in terms if term not in steady])

    def kept(self, x: Whole) -> Whole:
        """Return the same number. A sum of several that change is computed now, so that those need not be kept."""
        if not isinstance(x, Sum):
            return wrapped(x)
        return self.of(self.register(x)) if len(x.terms) > 1 and len(self.split(x.terms)[1]) > 1 else x

    def beside(self, x: Whole, register: int) -> Whole:
        """Return a number that a register also has. An address is ready sooner than a product, and a sum of that."""
        if not isinstance(x, Sum) or not _is_address(x):
            return self.of(register)
        if not x.offset and (x.terms, 0) not in self._b.seen and self._b.depth(x.terms[0][0]) >= self._b.loop_depth:
            self._b.remember((x.terms, 0), register)
        return x

    def _scaled(self, register: int, factor: int) -> int:
        b = self._b
        if factor > 0 and factor.bit_count() == 1:
            return b.word_op(Code.SHIFT_LEFT, register, b.word(factor.bit_length() - 1))
        return b.times(register, factor)

    def _summed(self, x: Sum) -> int:
        b, terms, offset = self._b, x.terms, x.offset
        if _is_address(x):
            return b.address_word(Address(terms[0][0], offset, terms[0][0], scale=_SCALES[terms[0][1] - 1]))
        if len(terms) == 1 and not offset:
            return self._scaled(*terms[0])
        if len(terms) == 1 and terms[0][1] == -1:
            return b.word_op(Code.SUBTRACT, b.word(offset), terms[0][0])
        if len(terms) == 1 or (terms, 0) in b.seen:
            return b.plus(self.register(Sum(terms)), offset)
        steady, moving = self.split(terms)
        if not steady:
            last = max(moving, key=lambda term: (term[1] != 1, term[0]))
            steady, moving = tuple([term for term in moving if term != last]), (last,)
        if len(moving) == 1 and moving[0][1] == -1:
            return b.word_op(Code.SUBTRACT, self.register(Sum(steady, offset)), moving[0][0])
        return b.address_word(self._joined(steady, moving, offset))

    def _joined(self, first: Terms, second: Terms, offset: int) -> Address:
        base = self.register(Sum(first))
        if len(second) == 1 and second[0][1] in _SCALES:
            return Address(base, offset, second[0][0], scale=_SCALES[second[0][1]])
        return Address(base, offset, self.register(Sum(second)))

    def address(self, x: Whole) -> Address:
        if not isinstance(x, Sum):
            return Address(self._b.word(x))
        steady, moving = self.split(x.terms)
        if len(moving) > 1 or not steady:
            index = max(moving, key=lambda term: (term[1] in _SCALES, term[1] != 1, term[0]))
            steady, moving = tuple([term for term in x.terms if term != index]), (index,)
        if not steady or not moving:
            return Address(self.register(Sum(x.terms)), x.offset, ABSENT)
        return self._joined(steady, moving, x.offset)

    def op(self, code: int, x: Whole, y: Whole) -> Whole:
        """An instruction that cannot trap."""
        b, first, second = self._b, self.register(x), self.register(y)
        return self.of(b.once((code, first, second), lambda: b.word_op(code, first, second), first, second))

    def product(self, x: Whole, y: Whole) -> Whole:
        """Multiply out the one that changes more often, so that neighbouring elements share the instructions."""
        if not isinstance(y, Sum):
            return x * y
        if not isinstance(x, Sum):
            return y * x
        if max(self._b.depth(term[0]) for term in x.terms) < max(self._b.depth(term[0]) for term in y.terms):
            x, y = y, x
        factor = self.of(self.register(y))
        parts = [self.op(Code.MULTIPLY, Sum(terms), factor) for terms in self.split(x.terms) if terms]
        return sum(parts, factor * x.offset)
