"""Division by a known number without the divider, for passes that would wait for that.

With r = 1 / d rounded and q = x r, two fused multiply-adds give q + (x - q d) r, which is x / d correctly rounded
(Brisebarre, Muller and Raina, 2004), unless something underflows or overflows. Those rare vectors are divided.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from arrayx._compiler.machine.builder import F32, SPREAD
from arrayx._compiler.machine.lanes import Lanes, both, negation
from arrayx._table.machine import Code, When

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._compiler.machine.builder import Builder
    from arrayx._compiler.machine.terms import Term
    from arrayx._dtypes import DType

_DIVISION, _REPLACEMENT = 14, 6  # in the times of simple instructions


def _divisor(term: Term) -> float:
    is_known = term.detail == "divide" and term.dtype.kind == "f" and term.args[1].kind == "number"
    return abs(term.args[1].detail[0]) if is_known else math.nan


def quotients_by_reciprocal(terms: Sequence[Term]) -> set[Term]:
    """A power of two needs only a product anyway."""
    slow = [term for term in terms if term.detail in ("divide", "sqrt") and math.frexp(_divisor(term))[0] != 0.5]
    known = {term for term in slow if 2**-20 < _divisor(term) < 2**20}
    return known if _DIVISION * len(slow) > len(terms) + _REPLACEMENT * len(known) else set()


def divided(b: Builder, dtype: DType, x: int, divisor: int) -> int:
    t, lanes, copies = Lanes(b, dtype), b.lanes, b.copies
    inverse = t.number(1 / b.known[divisor])
    near = b.op(Code.MULTIPLY, t.kind, x, inverse)
    rest = b.op(Code.MULTIPLY_ADD, t.kind, near, t.negative(divisor), x)
    quotient = b.op(Code.MULTIPLY_ADD, t.kind, rest, inverse, near)
    is_safe = t.test(">", t.magnitude(quotient), t.number(2.0 ** (-60 if t.kind == F32 else -900)))  # and is not NaN
    b.set_lanes(lanes, 1, b.mask)
    is_safe = first = is_safe % SPREAD
    for copy in range(1, copies):
        is_safe = both(b, is_safe, first + copy)
    b.jump_if(b.any_lane(negation(b, is_safe)), When.EQUAL, b.word(0), done := b.new_label())
    b.set_lanes(lanes, copies, b.mask)
    b.op(Code.DIVIDE, t.kind, x, divisor)
    b.reset_last(quotient)
    b.label(done)
    return quotient
