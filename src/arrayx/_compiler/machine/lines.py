"""The loops along one line of a tile: several vectors at a time, then single ones, and then single elements."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from arrayx._compiler.machine.builder import ABSENT, Address
from arrayx._table.machine import When

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._compiler.machine.builder import Builder


class Count(NamedTuple):
    """A length of a tile. It has two values if the last tile has another, and is then in a word."""

    values: tuple[int, ...]
    word: int


class Line:
    """For each stride, a word holds the bytes so far. A loop of one turn needs none, and adds to the offsets."""

    def __init__(self, builder: Builder, count: Count, strides: Sequence[int]) -> None:
        self._b, self._count, self._left = builder, count, count.values
        self._strides = list(strides) if any(stride > 0 for stride in strides) else [*strides, 1]
        self._indices: dict[int, int] = {}
        self.uncounted = 0  # the elements that are done, beyond what the words hold

    @property
    def most_left(self) -> int:
        return max(self._left)

    def address(self, base: int, offset: int, stride: int) -> Address:
        return Address(base, offset + self.uncounted * stride, self._indices.get(stride, ABSENT), stride)

    def advance(self, lanes: int, copies: int, mask: int, body: Callable[[], None], packed: int = 1) -> None:
        """Run the body for as long as so many elements are left. A lane may have several `packed` in it."""
        b, step = self._b, lanes * copies * packed
        turns, self._left = {n // step for n in self._left}, tuple({n % step for n in self._left})
        b.set_lanes(lanes, copies, mask)
        if turns == {1}:
            body()
            self.uncounted += step
        elif turns != {0}:
            self._indices = self._indices or {stride: b.move_word(b.word(0)) for stride in self._strides}
            unit, beyond = max(self._strides), self.uncounted + step - 1
            if len(self._count.values) == 1:
                limit = b.word((self._count.values[0] - beyond) * unit)
            else:
                limit = b.plus(b.times(self._count.word, unit), -beyond * unit)
            with b.loop(self._indices[unit], When.LESS, limit, may_skip=0 in turns):
                body()
                for stride, index in self._indices.items():
                    b.plus(index, step * stride, out=index)

    def in_vectors(self, lanes: int, copies: int, mask: int, body: Callable[[], None], is_once: bool) -> None:
        """Each further loop takes time to generate, so a short tail of a long line is left to single elements."""
        is_long = self.most_left >= 32 * lanes * copies and self._count.values[0] % (lanes * copies) < lanes
        self.advance(lanes, copies, mask, body)
        if self.most_left >= lanes and not (is_long and is_once):
            self.advance(lanes, min(self._left) // lanes if len(self._left) == 1 else 1, mask, body)
