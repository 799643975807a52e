"""Arithmetic on integers in words: NumPy's, which wraps, and Python's, which fails instead.

A word has a narrow integer extended to 64 bits. `bounds` has the least and the greatest value of each operand.
"""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

from arrayx._compiler.machine.lanes import limits_of
from arrayx._compiler.procedures.emitting.conditions import Condition, Test, negated
from arrayx._compiler.procedures.emitting.words import Sum, Whole, wrapped
from arrayx._dtypes import int64
from arrayx._procedures.bounds import interval_of
from arrayx._procedures.statements import HIGHEST, LOWEST
from arrayx._table.machine import Code, Division, When

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._compiler.procedures.emitting.conditions import Conditions
    from arrayx._compiler.procedures.emitting.scopes import ScopedBuilder
    from arrayx._compiler.procedures.emitting.words import Words
    from arrayx._dtypes import DType
    from arrayx._procedures.bounds import Interval

    Fail = Callable[[Condition], None]  # leaves the routine if that holds

# For each, whether the operands change places, and the relation.
COMPARISONS = {
    "equal": (False, When.EQUAL),
    "not_equal": (False, When.UNEQUAL),
    "less": (False, When.LESS),
    "greater_equal": (False, When.AT_LEAST),
    "greater": (True, When.LESS),
    "less_equal": (True, When.AT_LEAST),
}
_BITS = {
    "bitwise_and": (Code.AND, operator.and_),
    "bitwise_or": (Code.OR, operator.or_),
    "bitwise_xor": (Code.XOR, operator.xor),
}
_CHECKED = {"add": Code.ADD, "subtract": Code.SUBTRACT, "multiply": Code.MULTIPLY}
_OVERFLOWED = Test(When.OVERFLOWED)


class Integers:
    def __init__(self, b: ScopedBuilder, w: Words, c: Conditions) -> None:
        self._b, self._w, self._c = b, w, c

    def narrowed(self, x: Whole, dtype: DType, bounds: Interval | None = None) -> Whole:
        """Return the integer of a dtype that has the low bits of one that lies within any `bounds`."""
        b, (low, high) = self._b, limits_of(dtype)
        if not isinstance(x, Sum):
            return wrapped((x - low) % (high - low + 1) + low)
        if dtype.itemsize == 8 or (bounds is not None and low <= bounds[0] and bounds[1] <= high):
            return self._w.kept(x)
        word = self._w.register(x)
        return self._w.of(b.once((dtype.name, word), lambda: b.extended(word, dtype.itemsize, low < 0), word))

    def compared(self, name: str, xs: Sequence[Whole], bounds: Sequence[Interval]) -> Condition:
        """It is exact, also between signed and unsigned."""
        is_turned, when = COMPARISONS[name]
        (x, y), (first, second) = (xs[::-1], bounds[::-1]) if is_turned else (xs, bounds)
        c, relation = self._c, when & ~1
        if first[1] < second[0] or second[1] < first[0]:
            return (relation == When.LESS and first[1] < second[0]) != bool(when & 1)
        if max(first[1], second[1]) <= HIGHEST:
            return c.test(x, when, y)
        found = c.test(x, When.BELOW if relation == When.LESS else relation, y)
        if first[0] < 0 and relation == When.LESS:
            found = c.joined(False, c.test(x, When.LESS, 0), found)
        elif min(first[0], second[0]) < 0:
            found = c.joined(True, c.test(x if first[0] < 0 else y, When.AT_LEAST, 0), found)
        return negated(found) if when & 1 else found

    def _on_bits(self, name: str, x: Whole, y: Whole) -> Whole:
        code, function = _BITS[name]
        if not isinstance(x, Sum):
            x, y = y, x
        return self._w.op(code, x, y) if isinstance(x, Sum) else function(x, y)

    def _multiplied(self, x: Whole, y: Whole) -> Whole:
        return self._w.op(Code.MULTIPLY, x, y) if isinstance(x, Sum) and isinstance(y, Sum) else self._w.product(x, y)

    def _right(self, x: Whole, count: int, is_signed: bool) -> Whole:
        if not isinstance(x, Sum):
            return wrapped((x if is_signed else x % 2**64) >> count)
        return self._w.op(Code.SHIFT_SIGNED if is_signed else Code.SHIFT_RIGHT, x, count) if count else x

    def _shifted(self, code: int, x: Whole, count: Whole, counts: Interval) -> Whole:
        """A count that is negative, or 64 or more, leaves only the sign."""
        fits = (isinstance(count, Sum) and counts[0] >= 0 and counts[1] < 64) or self._c.test(count, When.BELOW, 64)
        if code == Code.SHIFT_SIGNED:
            count, fits = self._c.choose(fits, count, 63), True
        if fits is False:
            return 0
        if isinstance(count, Sum):
            return self._c.choose(fits, self._w.op(code, x, count), 0)
        return x * (1 << count) if code == Code.SHIFT_LEFT else self._right(x, count, code == Code.SHIFT_SIGNED)

    def _by_number(self, x: Whole, divisor: int, bounds: Interval) -> Whole:
        """As `Lanes.floor_divide`."""
        w, bits = self._w, (divisor - 1).bit_length()
        if divisor.bit_count() == 1:
            return self._right(x, bits, bounds[0] < 0)
        if bounds[1] > HIGHEST:
            upper = w.op(Code.MULTIPLY_HIGH, x, (2**bits - divisor << 64) // divisor + 1)
            return self._right(self._right(x - upper, 1, False) + upper, bits - 1, False)
        factor = 2 ** (63 + bits) // divisor + 1
        if bounds[0] >= 0:
            return self._right(w.op(Code.MULTIPLY_HIGH, x, factor), bits - 1, False)
        sign = self._right(x, 63, True)
        upper = w.op(Code.MULTIPLY_HIGH, w.op(Code.XOR, x, sign), factor)
        return w.op(Code.XOR, self._right(upper, bits - 1, False), sign)

    def _instruction(self, x: Whole, y: Whole, way: int) -> Whole:
        return self._w.of(self._b.word_op(Code.DIVIDE, self._w.register(x), self._w.register(y), way))

    def _either(self, is_odd: Condition, odd: Callable[[], Whole], usual: Callable[[], Whole]) -> Whole:
        if isinstance(is_odd, bool):
            return odd() if is_odd else usual()
        b, result, done = self._b, self._b.new_register(), self._b.new_label()
        with self._c.seldom(is_odd):
            b.move_word(self._w.register(odd()), result)
            b.jump(done)
        with b.scope():
            b.move_word(self._w.register(usual()), result)
        b.label(done)
        return self._w.of(result)

    def _divided(self, is_remainder: bool, x: Whole, y: Whole, bounds: Sequence[Interval]) -> Whole:
        """It rounds down. By zero, both results are zero."""
        w, c, low = self._w, self._c, bounds[1][0]
        if not isinstance(y, Sum) and y > 0:
            if is_remainder and y.bit_count() == 1:
                return self._on_bits("bitwise_and", x, y - 1)
            quotient = self._by_number(x, y, bounds[0])
            return w.kept(x - quotient * y if is_remainder else quotient)

        def unsigned() -> Whole:
            return self._instruction(x, y, Division.UNSIGNED | Division.REMAINDER * is_remainder)

        def signed() -> Whole:
            quotient = self._instruction(x, y, 0)
            rest = w.kept(x - w.op(Code.MULTIPLY, quotient, y))
            down = c.choose(c.test(rest, When.EQUAL, 0), 0, self._right(w.op(Code.XOR, rest, y), 63, True))
            return w.kept(rest + w.op(Code.AND, down, y) if is_remainder else quotient + down)

        def by_any() -> Whole:
            would_trap = low <= 0 and c.test(y + 1, When.BELOW, 2)
            return self._either(would_trap, lambda: 0 if is_remainder else self._multiplied(x, y), signed)

        if min(bounds[0][0], low) >= 0:
            return self._either(low == 0 and c.test(y, When.EQUAL, 0), lambda: 0, unsigned)
        is_odd = c.joined(False, low <= 0 and c.test(y, When.LESS, 1), bounds[0][0] < 0 and c.test(x, When.LESS, 0))
        return self._either(is_odd, by_any, unsigned)

    def _power(self, x: Whole, power: Whole, fail: Fail | None) -> Whole:
        """By squaring. With `fail`, it may not overflow."""
        b, w = self._b, self._w
        if not isinstance(power, Sum):
            total: Whole = x if power else 1
            for digit in f"{power % 2**64:b}"[1:]:
                for factor in [total, *[x] * int(digit)]:
                    total = self._checked("multiply", total, factor, fail) if fail else self._multiplied(total, factor)
            return total
        result, base, left = (b.move_word(w.register(each)) for each in (1, x, power))
        again, even, done = b.new_label(), b.new_label(), b.new_label()

        def multiply_by_base(variable: int) -> None:
            b.word_op(Code.MULTIPLY, variable, base, fail is not None)
            b.reset_last(variable)
            if fail:
                fail(_OVERFLOWED)

        b.label(again)
        b.jump_if(b.word_op(Code.AND, left, b.word(1)), When.EQUAL, b.word(0), even)
        multiply_by_base(result)
        b.label(even)
        b.move_word(b.word_op(Code.SHIFT_RIGHT, left, b.word(1)), left)
        b.jump_if(left, When.EQUAL, b.word(0), done)
        multiply_by_base(base)
        b.jump(again)
        b.label(done)
        return w.of(result)

    def row(self, name: str, dtype: DType, xs: Sequence[Whole], bounds: Sequence[Interval]) -> Whole | None:
        """Return None unless the row is one of the usual ones, whose result has the same dtype."""
        x, y, c = xs[0], xs[-1], self._c
        true_bounds = interval_of(name, *bounds) if len(xs) == 2 and name != "pow" else None
        match name:
            case "add" | "subtract":
                result = x + y if name == "add" else x - y
            case "multiply" | "square":
                result = self._multiplied(x, y)
            case "negative":
                result = x * -1
            case "abs":
                result = x if bounds[0][0] >= 0 else c.choose(c.test(x, When.LESS, 0), x * -1, x)
            case "bitwise_invert":
                result = -1 - x
            case "pow":
                result = self._power(x, y, None)
            case "bitwise_left_shift":
                result = self._shifted(Code.SHIFT_LEFT, x, y, bounds[1])
            case "floor_divide":
                result = self._divided(False, x, y, bounds)
            case _:
                return self._within_range(name, xs, bounds)
        return self.narrowed(result, dtype, true_bounds)

    def _within_range(self, name: str, xs: Sequence[Whole], bounds: Sequence[Interval]) -> Whole | None:
        x, y = xs[0], xs[-1]
        if name in _BITS:
            return self._on_bits(name, x, y)
        if name in ("minimum", "maximum"):
            is_less = self.compared("less", xs, bounds)
            return self._c.choose(is_less, *((x, y) if name == "minimum" else (y, x)))
        if name == "bitwise_right_shift":
            return self._shifted(Code.SHIFT_SIGNED if bounds[0][0] < 0 else Code.SHIFT_RIGHT, x, y, bounds[1])
        return self._divided(True, x, y, bounds) if name == "remainder" else x if name == "positive" else None

    def _checked(self, name: str, x: Whole, y: Whole, fail: Fail) -> Whole:
        if not isinstance(x, Sum) and name != "subtract":
            x, y = y, x
        b, w = self._b, self._w
        result = b.word_op(_CHECKED[name], w.register(x), w.register(y), extra=1)
        fail(_OVERFLOWED)
        if isinstance(y, Sum) or name == "subtract":
            return w.of(result)
        return w.beside(x * y if name == "multiply" else x + y, result)

    def exact(self, name: str, x: Whole, y: Whole, bounds: Sequence[Interval], fail: Fail | None) -> Whole:
        """Python's arithmetic. There is no `fail` if it cannot."""
        c, (low, high) = self._c, bounds[1]
        if fail and name in _CHECKED:
            return self._checked(name, x, y, fail)
        if name == "multiply":
            return self._w.kept(self._w.product(x, y))
        if fail and name in ("floor_divide", "remainder"):
            fail(low <= 0 <= high and c.test(y, When.EQUAL, 0))
            if name == "floor_divide" and bounds[0][0] == LOWEST and low <= -1 <= high:
                with c.seldom(c.test(y, When.EQUAL, -1)):
                    fail(c.test(x, When.EQUAL, LOWEST))
            bounds = [bounds[0], (low or 1, max(high, 1) if not low else high)]
        elif fail:
            fail(low < 0 and c.test(y, When.LESS, 0))
            bounds = [bounds[0], (max(low, 0), max(high, 0))]
        result = self._power(x, y, fail) if name == "pow" else self.row(name, int64, (x, y), bounds)
        assert result is not None
        if fail and name == "bitwise_left_shift":
            fail(c.test(self._shifted(Code.SHIFT_SIGNED, result, y, bounds[1]), When.UNEQUAL, x))
        return result
