"""Arithmetic on the lanes of one real or integer dtype, with the bits that the core's C gives."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from arrayx._compiler.machine.builder import BYTES, F64, I32, I64, KINDS
from arrayx._table.machine import Code

if TYPE_CHECKING:
    from arrayx._compiler.machine.builder import Builder
    from arrayx._dtypes import DType

_TESTS = {
    "==": (Code.EQUAL, operator.eq),
    "!=": (Code.UNEQUAL, operator.ne),
    "<": (Code.LESS, operator.lt),
    "<=": (Code.AT_MOST, operator.le),
    ">": (Code.GREATER, operator.gt),
    ">=": (Code.AT_LEAST, operator.ge),
}


class NoInstructions(Exception):
    """The core's loop must compute this."""


def limits_of(dtype: DType) -> tuple[int, int]:
    """Return the least and the greatest integer or boolean."""
    lowest = -(256**dtype.itemsize // 2) * (dtype.kind == "i")
    return lowest, 1 if dtype.kind == "b" else lowest + 256**dtype.itemsize - 1


def both(b: Builder, x: int, y: int) -> int:
    if x in b.known or y in b.known:
        sure, other = (x, y) if x in b.known else (y, x)
        return other if b.known[sure] else sure
    return b.op(Code.AND, b.mask, x, y)


def either(b: Builder, x: int, y: int) -> int:
    if x in b.known or y in b.known:
        sure, other = (x, y) if x in b.known else (y, x)
        return sure if b.known[sure] else other
    return b.op(Code.OR, b.mask, x, y)


def negation(b: Builder, x: int) -> int:
    return b.bits(b.mask, ~b.known[x]) if x in b.known else b.op(Code.XOR, b.mask, x, b.bits(b.mask, -1))


class Lanes:
    """An integer narrower than its lane is extended there, as C promotes it. A complex dtype stands for its parts."""

    __slots__ = ("b", "dtype", "is_real", "is_unsigned", "kind", "width")

    def __init__(self, b: Builder, dtype: DType) -> None:
        self.b, self.dtype, self.kind = b, dtype, KINDS[dtype.name]
        self.is_real, self.width = self.kind <= F64, 8 * BYTES[self.kind]
        self.is_unsigned = dtype.kind == "u" and dtype.itemsize >= 4

    def number(self, number: float) -> int:
        return self.b.constant(self.kind, number)

    def known(self, x: int) -> Any:
        """Return the number in a constant, and otherwise None."""
        return self.b.known.get(x)

    def op(self, code: int, x: int, y: int) -> int:
        return self.b.op(code, self.kind, x, y)

    def wrapped(self, x: int) -> int:
        return self.b.wrapped(self.dtype, x)

    def sign_bit(self) -> int:
        return self.b.bits(self.kind, 1 << self.width - 1)

    def add(self, x: int, y: int) -> int:
        if not self.is_real and 0 in (self.known(x), self.known(y)):
            return y if self.known(x) == 0 else x
        return self.op(Code.ADD, x, y)

    def subtract(self, x: int, y: int) -> int:
        return self.op(Code.SUBTRACT, x, y)

    def multiply(self, x: int, y: int) -> int:
        b = self.b
        x, y = (y, x) if x in b.known else (x, y)
        factor = self.known(y)
        if factor == 1:
            return x
        if not self.is_real and factor is not None and factor > 0 and factor.bit_count() == 1:
            return self.shift(Code.SHIFT_LEFT, x, factor.bit_length() - 1)
        if self.kind != I64:
            return self.op(Code.MULTIPLY, x, y)
        cross = self._halves(self._high(x), y)
        if factor is None or factor >> 32:
            cross = self.add(cross, self._halves(x, self._high(y)))
        return self.add(self._halves(x, y), self.shift(Code.SHIFT_LEFT, cross, 32))

    def _halves(self, x: int, y: int) -> int:
        return self.b.op(Code.MULTIPLY_HALVES, I64, x, y)

    def _high(self, x: int) -> int:
        known = self.b.known
        return self.number(known[x] % 2**64 >> 32) if x in known else self.shift(Code.SHIFT_RIGHT, x, 32)

    def divide(self, x: int, y: int) -> int:
        """The reciprocal of a power of two is exact, and so the product by it has the same bits."""
        if not self.is_real:
            raise NoInstructions
        divisor = abs(self.b.known.get(y, 0))
        if 2**-100 < divisor < 2**100 and all(n.bit_count() == 1 for n in divisor.as_integer_ratio()):
            return self.multiply(x, self.number(1 / self.b.known[y]))
        return self.b.op(Code.DIVIDE, self.kind, x, y)

    def negative(self, x: int) -> int:
        if x in self.b.known and self.b.known[x] == self.b.known[x]:
            return self.number(-self.known(x))
        return self.on_bits(Code.XOR, x, self.sign_bit()) if self.is_real else self.subtract(self.number(0), x)

    def magnitude(self, x: int) -> int:
        return self.on_bits(Code.AND_NOT, self.sign_bit(), x)

    def with_sign(self, x: int, like: int) -> int:
        return self.on_bits(Code.OR, self.magnitude(x), self.on_bits(Code.AND, like, self.sign_bit()))

    def has_sign(self, x: int) -> int:
        kind = I64 if self.width == 64 else I32
        return self.b.resized(self.b.op(Code.GREATER, kind, self.b.bits(kind, 0), x), kind, self.b.mask)

    def on_bits(self, code: int, x: int, y: int) -> int:
        return self.b.op(code, self.kind, x, y)

    def test(self, relation: str, x: int, y: int) -> int:
        b, kind = self.b, self.kind
        code, holds = _TESTS[relation]
        if x in b.known and y in b.known and not self.is_unsigned:
            return b.bits(b.mask, -holds(self.known(x), self.known(y)))
        if self.is_real:
            return b.resized(b.op(code, kind, x, y), kind, b.mask)
        if code in (Code.EQUAL, Code.UNEQUAL):
            mask = self.op(Code.EQUAL, x, y)
        else:
            if self.is_unsigned:
                x, y = (self.on_bits(Code.XOR, each, self.sign_bit()) for each in (x, y))
            mask = self.op(Code.GREATER, *((y, x) if code in (Code.LESS, Code.AT_LEAST) else (x, y)))
        mask = b.resized(mask, kind, b.mask)
        return negation(b, mask) if code in (Code.UNEQUAL, Code.AT_MOST, Code.AT_LEAST) else mask

    def choose(self, mask: int, x: int, y: int) -> int:
        b = self.b
        if mask in b.known:
            return x if b.known[mask] else y
        mask, zero = b.resized(mask, b.mask, self.kind), b.bits(self.kind, 0)
        if zero in (x, y):
            return self.on_bits(Code.AND, mask, x) if y == zero else self.on_bits(Code.AND_NOT, mask, y)
        return b.op(Code.SELECT, self.kind, y, x, mask)

    def extreme(self, code: int, x: int, y: int) -> int:
        """Return `y` if they are equal, and a NaN if either is one."""
        b, kind = self.b, self.kind
        if not self.is_real:
            if kind == I32 and not self.is_unsigned:
                return self.op(code, x, y)
            return self.choose(self.test(">" if code == Code.LARGER else "<", x, y), x, y)
        if abs(b.known.get(y, 0)) > 0:
            return b.op(code, kind, y, x)
        return b.op(Code.SELECT, kind, b.op(code, kind, x, y), x, b.op(Code.UNEQUAL, kind, x, x))

    # Integers

    def shift(self, code: int, x: int, count: int) -> int:
        if code == Code.SHIFT_SIGNED and self.width != 32:
            sign = self.op(Code.GREATER, self.number(0), x)
            return self.on_bits(Code.XOR, self.shift(Code.SHIFT_RIGHT, self.on_bits(Code.XOR, x, sign), count), sign)
        return self.b.op(code, self.kind, x, number=count) if count else x

    def shifted(self, code: int, x: int, count: int) -> int:
        """Shift by a register. A count that is negative, or not less than the dtype's width, leaves only the sign."""
        b, most = self.b, 8 * self.dtype.itemsize - 1
        keeps_sign = code == Code.SHIFT_RIGHT and self.dtype.kind == "i"
        if count in b.known:
            fits = 0 <= self.known(count) <= most
            if keeps_sign:
                return self.shift(Code.SHIFT_SIGNED, x, self.known(count) if fits else most)
            return self.shift(code, x, self.known(count)) if fits else self.number(0)
        if self.width < 32:
            raise NoInstructions
        sign = b.op(Code.GREATER, self.kind, self.number(0), x) if keeps_sign else None
        moved = b.op(code, self.kind, x if sign is None else self.on_bits(Code.XOR, x, sign), count)
        fits = b.op(Code.EQUAL, self.kind, self.on_bits(Code.AND, count, self.number(~most)), self.number(0))
        moved = self.on_bits(Code.AND, moved, fits)
        return moved if sign is None else self.on_bits(Code.XOR, moved, sign)

    def _upper_product(self, x: int, factor: int) -> int:
        y = self.number(factor)
        if self.kind == I32:
            return self.b.op(Code.MULTIPLY_HIGH, I32, x, y)
        x_high, y_high = self._high(x), self._high(y)
        middle = self.add(self._halves(x_high, y), self._high(self._halves(x, y)))
        other = self.add(self._halves(x, y_high), self.on_bits(Code.AND, middle, self.number(2**32 - 1)))
        return self.add(self.add(self._halves(x_high, y_high), self._high(middle)), self._high(other))

    def _divisor(self, y: int) -> int:
        divisor: int = 0 if self.is_real else self.known(y) or 0
        if divisor <= 0:
            raise NoInstructions
        return divisor

    def floor_divide(self, x: int, y: int) -> int:
        """By a known positive number, with Granlund and Montgomery's reciprocals. A negative `x` is inverted first."""
        divisor = self._divisor(y)
        bits = (divisor - 1).bit_length()
        if divisor.bit_count() == 1:
            return self.shifted(Code.SHIFT_RIGHT, x, self.number(bits))
        if self.is_unsigned:
            upper = self._upper_product(x, (2**bits - divisor << self.width) // divisor + 1)
            mean = self.add(self.shift(Code.SHIFT_RIGHT, self.subtract(x, upper), 1), upper)
            return self.shift(Code.SHIFT_RIGHT, mean, bits - 1)
        factor = 2 ** (self.width - 1 + bits) // divisor + 1
        if self.dtype.kind == "u":
            return self.shift(Code.SHIFT_RIGHT, self._upper_product(x, factor), bits - 1)
        sign = self.op(Code.GREATER, self.number(0), x)
        upper = self._upper_product(self.on_bits(Code.XOR, x, sign), factor)
        return self.on_bits(Code.XOR, self.shift(Code.SHIFT_RIGHT, upper, bits - 1), sign)

    def remainder(self, x: int, y: int) -> int:
        if (divisor := self._divisor(y)).bit_count() == 1:
            return self.on_bits(Code.AND, x, self.number(divisor - 1))
        return self.subtract(x, self.multiply(self.floor_divide(x, y), y))
