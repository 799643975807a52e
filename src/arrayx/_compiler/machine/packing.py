"""Passes over bytes or 16-bit integers, with several in each lane.

A value of a wider dtype qualifies if bounds show that it fits in 16 bits. Bytes that need those are computed in two
phases, the even ones and the odd.
"""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING, Any

from arrayx._compiler.machine.builder import I32, Address, Builder
from arrayx._compiler.machine.lanes import Lanes, NoInstructions, limits_of
from arrayx._compiler.machine.rows import maker_of
from arrayx._dtypes import uint8, uint16
from arrayx._table.machine import Code

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._compiler.machine.routines import Emitter
    from arrayx._compiler.machine.terms import Term
    from arrayx._dtypes import DType

# These are extreme at the corners of their operands' bounds.
_MONOTONE: dict[str, Callable[..., int]] = {
    "add": int.__add__,
    "subtract": int.__sub__,
    "multiply": int.__mul__,
    "negative": int.__neg__,
    "floor_divide": int.__floordiv__,
    "maximum": max,
    "minimum": min,
    "clamp": lambda x, low, high: min(max(x, low), high),
    "where": lambda condition, x, y: x if condition else y,
    "bitwise_right_shift": lambda x, count: x >> count if 0 <= count < 16 else 2**16,
}


class Packed(Lanes):
    __slots__ = ("_size",)

    def __init__(self, b: Builder, dtype: DType, size: int) -> None:
        super().__init__(b, dtype)
        self._size, self.kind, self.width = size, I32, 8 * size
        self.is_unsigned = dtype.kind == "u" and dtype.itemsize == size

    def number(self, number: float) -> int:
        return self.b.bits(I32, int(number) % 2**self.width * ((2**32 - 1) // (2**self.width - 1)))

    def known(self, x: int) -> Any:
        bits, half = self.b.known.get(x), 2 ** (self.width - 1) * (not self.is_unsigned)
        return None if bits is None else (bits + half) % 2**self.width - half

    def op(self, code: int, x: int, y: int) -> int:
        if code == Code.MULTIPLY and self._size == 1:
            raise NoInstructions
        out = self.b.op(code, I32, x, y)
        self.b.words[-7] |= self._size << 32
        return out

    def wrapped(self, x: int) -> int:
        if self.dtype.itemsize >= self._size:
            return x
        x, sign = self.on_bits(Code.AND, x, self.number(255)), self.number(128)
        return self.subtract(self.on_bits(Code.XOR, x, sign), sign) if self.dtype.kind == "i" else x

    def sign_bit(self) -> int:
        return self.number(1 << self.width - 1)

    def choose(self, mask: int, x: int, y: int) -> int:
        if mask in self.b.known or 0 in (self.known(x), self.known(y)):
            return super().choose(mask, x, y)
        return self.on_bits(Code.OR, self.on_bits(Code.AND, mask, x), self.on_bits(Code.AND_NOT, mask, y))

    def shift(self, code: int, x: int, count: int) -> int:
        if code == Code.SHIFT_SIGNED or not count:
            return super().shift(code, x, count)
        kept = -1 << count if code == Code.SHIFT_LEFT else 2**self.width - 1 >> count
        return self.on_bits(Code.AND, super().shift(code, x, count), self.number(kept))

    def _upper_product(self, x: int, factor: int) -> int:
        if self._size == 1:
            raise NoInstructions
        b, low = self.b, self.b.bits(I32, 2**16 - 1)
        even, odd = self.on_bits(Code.AND, x, low), b.op(Code.SHIFT_RIGHT, I32, x, number=16)
        even, odd = (b.op(Code.MULTIPLY, I32, each, b.bits(I32, factor)) for each in (even, odd))
        return self.on_bits(Code.OR, b.op(Code.SHIFT_RIGHT, I32, even, number=16), self.on_bits(Code.AND_NOT, low, odd))


class Packing:
    """Memory has elements of `stride` bytes, and the registers of `size`."""

    def __init__(self, terms: Sequence[Term], stride: int, size: int) -> None:
        self._terms, self._stride, self._size, self.elements = terms, stride, size, 4 // stride
        self._own, self._bounds = set(terms), dict["Term", tuple[int, int]]()

    def _require_fit(self, term: Term) -> None:
        """Find the bounds of a term, from those of its arguments."""
        if term.dtype.kind not in "biu" or term.kind == "place":
            raise NoInstructions
        bounds = limits = limits_of(term.dtype)
        args = [self._bounds[x] for x in term.args] if term.is_source or term in self._own else []
        if term.kind == "number":
            bounds = int(term.detail[0]), int(term.detail[0])
        elif args and (term.kind != "row" or term.detail in _MONOTONE):
            corners = [_MONOTONE[term.detail](*each) if term.kind == "row" else each[0] for each in product(*args)]
            bounds = min(corners), max(corners)
        elif args and term.detail == "abs":
            bounds = 0, max(map(abs, args[0]))
        self._bounds[term] = bounds = bounds if limits[0] <= bounds[0] and bounds[1] <= limits[1] else limits
        is_small = self._size == 2 and bounds[0] >= -(2**15) and bounds[1] < 2**15
        if term.dtype.itemsize > self._size and not is_small:
            raise NoInstructions

    def _computed(self, b: Builder, term: Term, args: Sequence[int]) -> int:
        t, source = Packed(b, term.dtype, self._size), term.args[-1].dtype
        if term.kind == "row":
            make = maker_of(term.detail, source.name)
            assert make is not None
            return make(Packed(b, source, self._size), args)  # type: ignore[no-any-return]
        if term.kind in ("copy", "store"):
            return args[0]
        if term.kind != "cast":
            raise NoInstructions
        if term.dtype.kind == "b":
            return t.test("!=", args[0], t.number(0))
        return t.choose(args[0], t.number(1), t.number(0)) if source.kind == "b" else t.wrapped(args[0])

    def _load(self, b: Builder, dtype: DType, at: Address) -> list[int]:
        if dtype.itemsize != self._stride or at.stride != self._stride:
            raise NoInstructions
        t, x = Packed(b, dtype, self._size), b.load_bytes(I32, 4, at._replace(stride=4))
        phases = [x] if self._size == self._stride else [x, b.op(Code.SHIFT_RIGHT, I32, x, number=8)]
        return [t.test("!=", t.wrapped(x), t.number(0)) if dtype.kind == "b" else t.wrapped(x) for x in phases]

    def _store(self, b: Builder, dtype: DType, at: Address, phases: Sequence[int]) -> None:
        if dtype.itemsize != self._stride or at.stride != self._stride:
            raise NoInstructions
        t = Packed(b, uint8 if self._size == 1 else uint16, self._size)
        if dtype.kind == "b" or (dtype.kind == "i" and len(phases) > 1):
            phases = [t.on_bits(Code.AND, x, t.number(1 if dtype.kind == "b" else 255)) for x in phases]
        x = phases[0]
        if len(phases) > 1:
            x = t.on_bits(Code.OR, x, b.op(Code.SHIFT_LEFT, I32, phases[1], number=8))
        b.store_bytes(I32, 4, at._replace(stride=4), x)

    def emit(self, b: Builder, address_of: Callable[[Term], Address]) -> None:
        values: dict[Term, list[int]] = {}

        def find(term: Term) -> list[int]:
            if term not in values:
                args = [find(x) for x in term.args] if term.is_source or term in self._own else []
                self._require_fit(term)
                if term.kind == "number":
                    number = -bool(term.detail[0]) if term.dtype.kind == "b" else term.detail[0]
                    values[term] = [Packed(b, term.dtype, self._size).number(number)] * (self._size // self._stride)
                elif args:
                    values[term] = [self._computed(b, term, each) for each in zip(*args, strict=True)]
                else:
                    values[term] = self._load(b, term.dtype, address_of(term))
            return values[term]

        for term in self._terms:
            phases = find(term)
            if term.kind == "store" or term.buffer:
                self._store(b, term.dtype, address_of(term), phases)


def packing_for(emitter: Emitter, terms: Sequence[Term], stride: int) -> Packing | None:
    """Return the narrowest way to compute a pass whose memory all has this stride, if there is any."""
    for size in range(stride, 3):
        try:
            (packing := Packing(terms, stride, size)).emit(Builder(emitter), lambda term: Address(0, stride=stride))
        except NoInstructions:
            continue
        return packing
    return None
