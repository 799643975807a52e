"""Division by a known number without the divider, for passes that would wait for that.

With r = 1 / d rounded and q = x r, two fused multiply-adds give q + (x - q d) r, which is x / d correctly rounded. If
the last two bits of d are zero, no quotient is near a tie, and the product by 1 / d in two parts is enough (Brisebarre,
Muller and Raina, 2004). Both fail if something underflows, and the first if it overflows,
so those rare vectors are divided.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from arrayx._compiler.machine.builder import F32, F64, SPREAD
from arrayx._compiler.machine.lanes import Lanes, either
from arrayx._table.machine import Code, When

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._compiler.machine.builder import Builder
    from arrayx._compiler.machine.terms import Term
    from arrayx._dtypes import DType

_DIGITS = {F32: 24, F64: 53}
_DIVISION, _REPLACEMENT = 14, 6  # in the times of simple instructions


def _divisor(term: Term) -> float:
    is_known = term.detail == "divide" and term.dtype.kind == "f" and term.args[1].kind == "number"
    return abs(term.args[1].detail[0]) if is_known else math.nan


def quotients_by_reciprocal(terms: Sequence[Term]) -> set[Term]:
    """A power of two needs only a product anyway."""
    slow = [term for term in terms if term.detail in ("divide", "sqrt") and math.frexp(_divisor(term))[0] != 0.5]
    known = {term for term in slow if 2**-20 < _divisor(term) < 2**20}
    return known if _DIVISION * len(slow) > len(terms) + _REPLACEMENT * len(known) else set()


def _has_pair(t: Lanes, divisor: float) -> bool:
    return not abs(math.frexp(divisor)[0]) * 2 ** _DIGITS[t.kind] % 4


def _by_pair(t: Lanes, x: int, divisor: float) -> int:
    """The pair is 1 / d cut short, and the rest. They have one sign, so an infinity gives no NaN."""
    (top, bottom), shift = abs(divisor).as_integer_ratio(), _DIGITS[t.kind] - math.frexp(1 / divisor)[1]
    (high, rest), unit = divmod(bottom << shift, top), math.copysign(2.0**-shift, divisor)
    low = t.b.op(Code.MULTIPLY, t.kind, x, t.number(rest / top * unit))
    return t.b.op(Code.MULTIPLY_ADD, t.kind, x, t.number(high * unit), low)


def _by_remainder(t: Lanes, x: int, divisor: float) -> int:
    inverse = t.number(1 / divisor)
    near = t.b.op(Code.MULTIPLY, t.kind, x, inverse)
    rest = t.b.op(Code.MULTIPLY_ADD, t.kind, near, t.number(-divisor), x)
    return t.b.op(Code.MULTIPLY_ADD, t.kind, rest, inverse, near)


def _any_beyond(t: Lanes, x: int, copies: int, relation: str, bound: float) -> int:
    """Return a mask of the lanes in which some copy is that small or that large. A NaN is neither."""
    code, extreme = Code.SMALLER if relation == "<" else Code.LARGER, t.number(bound)
    for copy in range(copies):
        extreme = t.op(code, t.magnitude(x % SPREAD + copy * (x >= SPREAD)), extreme)
    return t.test(relation, extreme, t.number(bound))


def divided(b: Builder, dtype: DType, x: int, divisor: int) -> int:
    """The dividend is checked, and not the quotient, so that the two never need registers at once."""
    t, lanes, copies, number = Lanes(b, dtype), b.lanes, b.copies, b.known[divisor]
    has_pair, reach = _has_pair(t, number), 2.0 ** (60 if t.kind == F32 else 900)
    b.set_lanes(lanes, 1, b.mask)
    is_rare = _any_beyond(t, x, copies, "<", abs(number) / reach)
    if not has_pair:
        is_rare = either(b, is_rare, _any_beyond(t, x, copies, ">", abs(number) * reach))
    b.jump_if(b.any_lane(is_rare), When.UNEQUAL, b.word(0), rare := b.new_label())
    b.set_lanes(lanes, copies, b.mask)
    quotient = (_by_pair if has_pair else _by_remainder)(t, x, number)
    b.jump(done := b.new_label())
    b.label(rare)
    b.op(Code.DIVIDE, t.kind, x, divisor)
    b.reset_last(quotient)
    b.label(done)
    return quotient
