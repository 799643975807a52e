"""The running sums and extremes of a line, in registers."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from arrayx._compiler.machine.builder import BYTES, F32, F64, SPREAD
from arrayx._compiler.machine.lanes import Lanes, both, either, limits_of
from arrayx._table.machine import Code

if TYPE_CHECKING:
    from arrayx._compiler.machine.builder import Builder, Held
    from arrayx._dtypes import DType


def combined(b: Builder, name: str, dtype: DType, total: int, x: int) -> int:
    if dtype.kind == "b":
        return (either if name == "max" else both)(b, total, x)
    t, code = Lanes(b, dtype), Code.LARGER if name == "max" else Code.SMALLER
    if name == "sum":
        return t.add(total, x)
    if not t.is_real:
        return t.extreme(code, x, total)
    return t.on_bits(Code.OR, b.op(code, t.kind, x, total), b.op(Code.UNEQUAL, t.kind, x, x))  # all bits set is a NaN


def identity(b: Builder, name: str, dtype: DType) -> Held:
    if name == "sum" or dtype.kind == "b":
        return b.number(dtype, name == "min")
    lowest, highest = (-math.inf, math.inf) if dtype.kind == "f" else limits_of(dtype)
    return b.number(dtype, lowest if name == "max" else highest)


class Accumulator:
    """It has the builder's lanes and copies. A full vector of float32 is added as two of float64."""

    def __init__(self, b: Builder, name: str, dtype: DType, source: DType) -> None:
        self._b, self._name, self._dtype, self._widens = b, name, dtype, source is not dtype
        halves = 2 if b.lanes * BYTES[b.kind_of(dtype)] > b.emitter.vector_bytes else 1
        lanes, self._lanes, self._copies = b.lanes, b.lanes // halves, b.copies
        b.set_lanes(self._lanes, b.copies, b.mask)
        self._totals = [b.variable(dtype, identity(b, name, dtype)) for _ in range(halves)]
        b.set_lanes(lanes, b.copies, b.mask)

    def add(self, x: int) -> None:
        b, lanes = self._b, self._b.lanes
        b.set_lanes(self._lanes, b.copies, b.mask)
        for half, total in enumerate(self._totals):
            term = b.op(Code.CONVERT, F64, x, number=F32, extra=half) if self._widens else x
            result = combined(b, self._name, self._dtype, total, term)
            if result in b.known:
                b.assign(self._dtype, total, result)
            elif result != total:
                b.reset_last(total)
        b.set_lanes(lanes, b.copies, b.mask)

    def narrow(self) -> None:
        """Go on with one lane, which has the fold of all."""
        b, kind = self._b, self._b.kind_of(self._dtype)
        b.set_lanes(self._lanes, 1, b.mask)
        parts = [total % SPREAD + copy for total in self._totals for copy in range(self._copies)]
        while len(parts) > 1:
            parts = [*parts[2:], combined(b, self._name, self._dtype, *parts[:2])]
        (x,) = parts
        while self._lanes > 1:
            self._lanes //= 2
            x = combined(b, self._name, self._dtype, x, b.op(Code.EXCHANGE, kind, x, number=self._lanes * BYTES[kind]))
        b.set_lanes(1, 1, b.mask)
        self._totals, self._copies = [b.variable(self._dtype, x)], 1

    @property
    def result(self) -> Held:
        return self._totals[0]
