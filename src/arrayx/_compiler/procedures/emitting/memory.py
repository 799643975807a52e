"""Arrays, and their elements. What was loaded or stored lately is still in its register."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._compiler.procedures.emitting.conditions import Test
from arrayx._compiler.procedures.emitting.words import Sum, Whole
from arrayx._table.machine import When

if TYPE_CHECKING:
    from collections.abc import Hashable, Sequence

    from arrayx._compiler.procedures.emitting.conditions import Conditions
    from arrayx._compiler.procedures.emitting.scopes import ScopedBuilder
    from arrayx._compiler.procedures.emitting.words import Words
    from arrayx._dtypes import DType

_MOST_KNOWN = 12


class Strided(NamedTuple):
    """Strides are in bytes. Arrays whose `memory` differs do not overlap, unless that of either is None."""

    address: Whole
    lengths: tuple[Whole, ...]
    strides: tuple[Whole, ...]
    memory: Hashable = None
    owner: Whole = 0  # for whoever makes arrays. Views keep it, and loops and branches carry it.


class Element(NamedTuple):
    address: Whole
    dtype: DType
    memory: Hashable = None

    def may_overlap(self, other: Element) -> bool:
        if self.memory is not None and other.memory is not None and self.memory != other.memory:
            return False
        x, y = self.address, other.address
        if not isinstance(x, Sum) or not isinstance(y, Sum) or x.terms != y.terms:
            return True
        return -self.dtype.itemsize < x.offset - y.offset < other.dtype.itemsize


class Memory:
    def __init__(self, b: ScopedBuilder, w: Words, c: Conditions) -> None:
        self._b, self._w, self._c = b, w, c
        self.known: dict[Element, Any] = {}

    def address(self, x: Strided, indices: Sequence[Whole]) -> Whole:
        address = x.address
        for i, stride in zip(indices, x.strides, strict=True):
            address += self._w.product(i, stride)
        return address

    def view(
        self, x: Strided, starts: Sequence[Whole], steps: Sequence[Sequence[int]], lengths: Sequence[Whole]
    ) -> Strided:
        strides = [sum([stride * step for stride, step in zip(x.strides, row, strict=True)]) for row in steps]
        return Strided(self.address(x, starts), tuple(lengths), tuple(strides), x.memory, x.owner)

    def read(self, address: Whole, dtype: DType) -> Any:
        b, at = self._b, self._w.address(address)
        if dtype.kind in "fc":
            return b.load(dtype, at)
        word = b.load_word(at, dtype.itemsize, dtype.kind == "i")
        return Test(When.UNEQUAL, word, b.word(0)) if dtype.kind == "b" else self._w.of(word)

    def _note(self, element: Element, x: Any) -> None:
        if len(self.known) == _MOST_KNOWN:
            del self.known[next(iter(self.known))]
        self.known[element] = x

    def load(self, element: Element) -> Any:
        if (x := self.known.get(element)) is None:
            self._note(element, x := self.read(element.address, element.dtype))
        return x

    def store(self, element: Element, x: Any) -> None:
        dtype = element.dtype
        if dtype.kind in "fc":
            self._b.store(dtype, self._w.address(element.address), x)
        else:
            word = self._c.word(x) if dtype.kind == "b" else self._w.register(x)
            self._b.store_word(self._w.address(element.address), word, dtype.itemsize)
        self.known = {other: y for other, y in self.known.items() if not element.may_overlap(other)}
        self._note(element, x)
