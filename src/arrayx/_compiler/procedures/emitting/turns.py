"""The counter of a loop."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._compiler.machine.builder import ABSENT
from arrayx._compiler.procedures.emitting.conditions import Test, negated
from arrayx._compiler.procedures.emitting.words import Sum, Whole
from arrayx._dtypes import uint64
from arrayx._procedures.bounds import difference, interval
from arrayx._procedures.statements import HIGHEST, LOWEST
from arrayx._table.machine import Code, When

if TYPE_CHECKING:
    from arrayx._compiler.procedures.emitting.branches import Branches
    from arrayx._compiler.procedures.emitting.variables import Variables
    from arrayx._procedures.statements import Statement

_ENDLESS = 2**62  # turns, which no program lives to see


class Turns:
    """Making one writes the jump to the `end` if there are none. There are at `most` so many, if that is not None."""

    def __init__(self, e: Branches, loop: Statement, start: Whole, stop: Whole, variables: Variables) -> None:
        self._e, self.block, self.variables = e, loop.blocks[0], variables
        self.start, self.stop, self.step, self.end = start, stop, int(loop.args[2]), e.b.new_label()
        low, high = (start, stop) if self.step > 0 else (stop, start)
        self._span = high - low
        span = difference(*(loop.args[1::-1] if self.step > 0 else loop.args[:2]))[1]
        is_known = not isinstance(low, Sum) and not isinstance(high, Sum)
        if is_known or (isinstance(self._span, int) and 0 <= self._span <= span):
            span = self._span  # type: ignore[assignment]
        most = max(-(-span // abs(self.step)), 0)
        self.most = most if most < _ENDLESS else None
        self.is_counted = not is_known or most < _ENDLESS or e.uses[self.block.params[0]] > 0
        least, greatest = interval(loop.args[1])
        self.may_overflow = not LOWEST <= self.step + (greatest - 1 if self.step > 0 else least + 1) <= HIGHEST
        e.c.jump(e.c.test(low, When.AT_LEAST, high), self.end)
        self.counter = e.b.move_word(e.w.register(start))

    def span(self) -> Whole:
        """Return the distance from the start to the stop, which is unsigned."""
        return self._span

    def last(self) -> Whole:
        if abs(self.step) == 1:
            return self.stop - self.step
        size, integers = abs(self.step), self._e.numbers.integers
        steps = integers.row("floor_divide", uint64, (self._span - 1, size), [(0, 2**64 - 1), (size, size)])
        assert steps is not None
        return self.start + steps * self.step

    def comes_before(self, limit: Whole) -> Test:
        """Return a test of the counter, as it is whenever that is used."""
        e = self._e
        if self.step > 0:
            return Test(When.LESS, self.counter, e.w.register(limit))
        if not isinstance(limit, Sum) and limit < HIGHEST:
            return Test(When.AT_LEAST, self.counter, e.b.word(limit + 1))
        return Test(When.LESS, e.w.register(limit), self.counter)

    def leave_if_done(self) -> None:
        self._e.c.jump(negated(self.comes_before(self.stop)), self.end)

    def repeat(self, top: int) -> None:
        b = self._e.b
        if not self.is_counted:
            b.jump(top)
            return
        goes_on = self.comes_before(self.stop)
        b.word_op(Code.ADD, self.counter, b.word(self.step), extra=self.may_overflow)
        b.reset_last(self.counter)
        if self.may_overflow:
            b.jump_if(ABSENT, When.FITS, ABSENT, fits := b.new_label(), is_usual=True)
            b.jump(self.end)
            b.label(fits)
        self._e.c.jump(goes_on, top)
