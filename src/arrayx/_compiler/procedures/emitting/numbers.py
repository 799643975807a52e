"""Single numbers. An integer is held as a `Whole`, a boolean as a `Condition`, and any other as a lane."""

from __future__ import annotations

import ctypes
from functools import cache
from typing import TYPE_CHECKING, Any

from arrayx._compiler.machine.builder import F32, F64, I32, I64, KINDS
from arrayx._compiler.machine.lanes import limits_of
from arrayx._compiler.procedures.emitting.conditions import Condition, Test, negated
from arrayx._compiler.procedures.emitting.integers import COMPARISONS, Integers
from arrayx._compiler.procedures.emitting.rows import Plan, Rows
from arrayx._compiler.procedures.emitting.words import Sum, wrapped
from arrayx._dtypes import float32, float64, int64
from arrayx._procedures.statements import HIGHEST, Value
from arrayx._table.machine import Code, When

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._compiler.machine.builder import Held
    from arrayx._compiler.procedures.emitting.conditions import Conditions
    from arrayx._compiler.procedures.emitting.scopes import ScopedBuilder
    from arrayx._compiler.procedures.emitting.words import Words
    from arrayx._dtypes import DType
    from arrayx._procedures.bounds import Interval
    from arrayx._procedures.statements import Operand

_NEEDS_ALL = dict.fromkeys(("logical_and", "bitwise_and", "multiply", "minimum"), True)
_NEEDS_ALL |= dict.fromkeys(("logical_or", "bitwise_or", "add", "maximum"), False)


@cache
def _address_in_c(name: str) -> int:
    """Python itself is linked with the C library's mathematics."""
    return ctypes.cast(ctypes.CDLL(None)["tgamma" if name == "gamma" else name], ctypes.c_void_p).value or 0


def bounds_as(x: Operand, dtype: DType) -> Interval:
    """Return what an operand lies within, as an integer of a dtype."""
    low, high = limits_of(dtype)
    if type(x) is not Value:
        return int(x), int(x)
    return (x.low, x.high) if x.dtype.kind in "biu" and low <= x.low and x.high <= high else (low, high)


class Numbers:
    def __init__(self, b: ScopedBuilder, w: Words, c: Conditions) -> None:
        self._b, self._w, self._c = b, w, c
        self.integers, self._rows = Integers(b, w, c), Rows(b, is_wide=False)

    def constant(self, number: Any, dtype: DType) -> Any:
        if dtype.kind in "biu":
            return bool(number) if dtype.kind == "b" else wrapped(int(number))
        return self._rows.number(number, dtype)

    def as_lane(self, x: Any, dtype: DType) -> Held:
        if dtype.kind not in "iu":
            return self._c.mask(x) if dtype.kind == "b" else x
        return self._b.from_word(self._w.register(x)) if isinstance(x, Sum) else self._b.number(dtype, x)

    def of_lane(self, x: Held, dtype: DType) -> Any:
        b = self._b
        if dtype.kind not in "iu":
            return self._c.of_mask(x) if dtype.kind == "b" else x
        if x in b.known:
            return self.integers.narrowed(b.known[x], dtype)
        if dtype.itemsize == 8:
            return self._w.of(b.to_word(x))
        return self.integers.narrowed(self._w.of(b.to_word(b.op(Code.CONVERT, I64, x, number=I32))), dtype)

    def cast(self, x: Any, source: DType, dtype: DType, bounds: Interval | None = None) -> Any:
        """An integer lies within any `bounds`."""
        if source is dtype:
            return x
        b, w, is_real = self._b, self._w, dtype is float64 or dtype is float32
        if source.kind == "b" and (is_real or dtype.kind in "iu"):
            return self.choose(x, self.constant(1, dtype), self.constant(0, dtype), dtype)
        if source.kind in "iu":
            bounds = bounds or limits_of(source)
            if dtype.kind in "biu":
                return (
                    self._c.test(x, When.UNEQUAL, 0) if dtype.kind == "b" else self.integers.narrowed(x, dtype, bounds)
                )
            if is_real and bounds[1] <= HIGHEST:
                is_exact = not isinstance(x, Sum) and abs(x) < 2**53
                return self.constant(x, dtype) if is_exact else b.from_word(w.register(x), KINDS[dtype.name])
        elif dtype is int64 and (source is float64 or source is float32):
            return w.of(b.truncated(x, KINDS[source.name]))
        return self.of_lane(self._rows.cast(self.as_lane(x, source), source, dtype), dtype)

    def choose(self, condition: Condition, x: Any, y: Any, dtype: DType) -> Any:
        b, c, kind = self._b, self._c, KINDS[dtype.name]
        if isinstance(condition, bool) or x == y:
            return x if condition else y
        if dtype.kind in "iu":
            return c.choose(condition, x, y)
        if dtype.kind == "b":
            if x is True or y is True:
                return c.joined(False, condition, y) if x is True else c.joined(False, negated(condition), x)
            return c.joined(False, c.joined(True, condition, x), c.joined(True, negated(condition), y))
        if isinstance(condition, Test) and condition.when & 1:
            condition, x, y = negated(condition), y, x
        if condition in (Test(When.EXCEEDS, x, y, kind), Test(When.EXCEEDS, y, x, kind)):
            return b.op(Code.LARGER if condition == Test(When.EXCEEDS, x, y, kind) else Code.SMALLER, kind, x, y)
        mask = c.mask(condition, kind)
        if dtype.kind == "c":
            return tuple([b.op(Code.SELECT, kind, other, chosen, mask) for chosen, other in zip(x, y, strict=True)])
        return b.op(Code.SELECT, kind, y, x, mask)

    def _on_booleans(self, name: str, xs: Sequence[Condition]) -> Condition | None:
        if name in ("logical_not", "bitwise_invert"):
            return negated(xs[0])
        if name in ("logical_xor", "bitwise_xor"):
            return self._c.test(self._w.of(self._c.word(xs[0])), When.UNEQUAL, self._w.of(self._c.word(xs[1])))
        return self._c.joined(_NEEDS_ALL[name], *xs) if name in _NEEDS_ALL else None

    def row(self, plan: Plan, xs: Sequence[Any], operands: Sequence[Operand], result: DType) -> Any:
        """`xs` has the operands in the plan's dtypes."""
        name, dtype = plan.row, plan.dtypes[-1]
        found: Any = None
        if name == "where":
            return self.cast(self.choose(xs[0], xs[1], xs[2], dtype), dtype, result)
        if dtype.kind in "iu":
            found = self.integers.row(name, dtype, xs, [bounds_as(x, dtype) for x in operands[: len(xs)]])
        elif dtype.kind == "b":
            found = self._on_booleans(name, xs)
        elif name in COMPARISONS and dtype.kind == "f" and (kind := KINDS[dtype.name]) in (F32, F64):
            x, y = xs[::-1] if name.startswith("less") else xs
            if COMPARISONS[name][1] in (When.LESS, When.AT_LEAST):
                found = Test(When.REACHES if name.endswith("equal") else When.EXCEEDS, x, y, kind)
        if found is not None:
            return found
        if dtype.kind in "fc":
            return self.of_lane(self._rows.apply(plan, xs, result), result)
        return self.of_lane(self._rows.apply(plan, [self.as_lane(x, dtype) for x in xs], result), result)

    def math(self, name: str, xs: Sequence[int]) -> int:
        if name == "sqrt":
            return self._b.op(Code.ROOT, F64, xs[0])
        return self._b.op(Code.CALL, F64, xs[0], xs[-1], number=_address_in_c(name))
