"""Division by a known number without the divider, for passes that would wait for that.

With r = 1 / d rounded and q = x r, two fused multiply-adds give q + (x - q d) r, which is x / d correctly rounded. If
the last two bits of d are zero, no quotient is near a tie, and the product by 1 / d in two parts is enough (Brisebarre,
Muller and Raina, 2004). Both fail if something underflows, so those rare vectors are divided.
"""

from __future__ import annotations

import math
from functools import partial, reduce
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


def _by_pair(t: Lanes, x: int, divisor: float) -> int | None:
    """The pair is 1 / d cut short, and the rest. They have one sign, so an infinity gives no NaN."""
    digits = 24 if t.kind == F32 else 53
    if abs(math.frexp(divisor)[0]) * 2**digits % 4:
        return None
    (top, bottom), shift = abs(divisor).as_integer_ratio(), digits - math.frexp(1 / divisor)[1]
    (high, rest), unit = divmod(bottom << shift, top), math.copysign(2.0**-shift, divisor)
    low = t.b.op(Code.MULTIPLY, t.kind, x, t.number(rest / top * unit))
    return t.b.op(Code.MULTIPLY_ADD, t.kind, x, t.number(high * unit), low)


def _by_remainder(t: Lanes, x: int, divisor: float) -> int:
    inverse = t.number(1 / divisor)
    near = t.b.op(Code.MULTIPLY, t.kind, x, inverse)
    rest = t.b.op(Code.MULTIPLY_ADD, t.kind, near, t.number(-divisor), x)
    return t.b.op(Code.MULTIPLY_ADD, t.kind, rest, inverse, near)


def divided(b: Builder, dtype: DType, x: int, divisor: int) -> int:
    t, lanes, copies = Lanes(b, dtype), b.lanes, b.copies
    by_pair = _by_pair(t, x, b.known[divisor])
    quotient = _by_remainder(t, x, b.known[divisor]) if by_pair is None else by_pair
    sizes, least = t.magnitude(quotient) % SPREAD, t.number(2.0 ** (-60 if t.kind == F32 else -900))
    b.set_lanes(lanes, 1, b.mask)
    if by_pair is None:  # a NaN is not safe either
        is_rare = negation(b, reduce(partial(both, b), [t.test(">", sizes + i, least) for i in range(copies)]))
    else:
        is_rare = t.test("<", reduce(lambda low, i: t.op(Code.SMALLER, sizes + i, low), range(copies), least), least)
    b.jump_if(b.any_lane(is_rare), When.EQUAL, b.word(0), done := b.new_label())
    b.set_lanes(lanes, copies, b.mask)
    b.op(Code.DIVIDE, t.kind, x, divisor)
    b.reset_last(quotient)
    b.label(done)
    return quotient
