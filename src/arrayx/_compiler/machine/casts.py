"""Casts as instructions, with the results of `native/kernels/cast.c`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._compiler.machine.builder import F32, F64, I32, I64, KINDS
from arrayx._compiler.machine.lanes import Lanes, both, either
from arrayx._dtypes import bfloat16, float32, float64, int32, int64, real_of, uint32, uint64
from arrayx._table.machine import Code, Rounding

if TYPE_CHECKING:
    from arrayx._compiler.machine.builder import Builder, Held
    from arrayx._dtypes import DType


def can_cast(source: DType, dtype: DType) -> bool:
    """Return whether it needs no loop of the core's."""
    if source is dtype or (source is bfloat16 and dtype is float32):
        return True
    if any(each.kind == "f" and each.itemsize == 2 for each in (source, dtype)):
        return False
    if source.kind in "fc":
        return dtype is not uint32 and dtype is not uint64
    return (KINDS[source.name], KINDS[dtype.name]) != (I64, F32)


def _converted(b: Builder, x: int, source: int, kind: int) -> int:
    return x if source == kind else b.op(Code.CONVERT, kind, x, number=source)


def _integer_to_real(b: Builder, x: int, source: DType, dtype: DType) -> int:
    """A wide integer is the sum of two halves that convert exactly, so it is rounded once."""
    t, whole = Lanes(b, dtype), Lanes(b, source)
    if whole.kind == I32 and not whole.is_unsigned:
        return _converted(b, x, I32, t.kind)
    half = whole.width // 2
    low, high = whole.on_bits(Code.AND, x, whole.number(2**half - 1)), whole.shift(Code.SHIFT_RIGHT, x, half)
    if whole.kind == I32:
        return t.add(t.multiply(_converted(b, high, I32, t.kind), t.number(2**16)), _converted(b, low, I32, t.kind))
    bias = 0 if whole.is_unsigned else 2**63  # each half becomes the last bits of a double
    high, low = t.on_bits(Code.XOR, high, t.number(2**84 + bias)), t.on_bits(Code.OR, low, t.number(2**52))
    return t.add(t.subtract(high, t.number(2**84 + bias + 2**52)), low)


def _real_to_integer(b: Builder, x: int, source: DType, dtype: DType) -> int:
    t, limit = Lanes(b, source), 2.0 ** (63 if dtype is int64 else 31)
    x = t.choose(both(b, t.test(">=", x, t.number(-limit)), t.test("<", x, t.number(limit))), x, t.number(-limit))
    if dtype is not int64:
        return b.wrapped(dtype, _converted(b, x, t.kind, I32))
    x, t, whole = _converted(b, x, t.kind, F64), Lanes(b, float64), Lanes(b, int64)
    x = b.op(Code.ROUND, F64, x, number=Rounding.TOWARDS_ZERO)
    high = b.op(Code.ROUND, F64, t.multiply(x, t.number(2**-32)), number=Rounding.DOWN)
    low = t.subtract(x, t.multiply(high, t.number(2**32)))
    high, low = (t.add(each, t.number(1.5 * 2**52)) for each in (high, low))  # which leaves them in the last bits
    return whole.add(whole.shift(Code.SHIFT_LEFT, high, 32), whole.on_bits(Code.AND, low, whole.number(2**32 - 1)))


def cast(b: Builder, x: Held, source: DType, dtype: DType) -> Held:
    if source is dtype:
        return x
    if source is bfloat16:
        return Lanes(b, int32).shift(Code.SHIFT_LEFT, x, 16)
    if dtype.kind == "c":
        part = real_of(dtype)
        if source.kind == "c":
            return tuple([cast(b, each, real_of(source), part) for each in x])
        return cast(b, x, source, part), b.number(part, 0)
    if source.kind == "c":
        real = cast(b, x[0], real_of(source), dtype)
        return either(b, real, cast(b, x[1], real_of(source), dtype)) if dtype.kind == "b" else real
    old, new = Lanes(b, source), Lanes(b, dtype)
    if dtype.kind == "b":
        return old.test("!=", x, old.number(0))
    if source.kind == "b":
        return new.choose(x, new.number(1), new.number(0))
    if old.is_real != new.is_real:
        return (_integer_to_real if new.is_real else _real_to_integer)(b, x, source, dtype)
    x = _converted(b, x, old.kind, new.kind)
    if source is uint32 and new.kind == I64:
        return new.on_bits(Code.AND, x, new.number(2**32 - 1))
    return b.wrapped(dtype, x)
