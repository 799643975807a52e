"""Instructions that are wanted again, as the passes of an unrolled loop are. Copying them is quicker than emitting."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._compiler.machine.builder import FRAME, SPREAD
from arrayx._table.machine import Code

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._compiler.machine.builder import Builder


class Repeat:
    """The instructions set no earlier register, and meet the `areas` of the frame by offsets alone."""

    def __init__(self, b: Builder, emit: Callable[[], None], areas: Sequence[range]) -> None:
        start, self._register, self._label = b.position()
        emit()
        end, registers, labels = b.position()
        self._b, self._areas, self._counts = b, areas, (registers - self._register, labels - self._label)
        orders = [b.words[i : i + 7] for i in range(start, end, 7) if b.words[i + 1] not in b.known]
        own = {out % SPREAD + copy for head, out, *_ in orders if out >= 0 for copy in range(head >> 24 & 0xFF)}
        self._words = [word for order in orders for word in order]
        self._places: list[list[int]] = [[] for _ in range(2 + len(areas))]  # of registers, labels and each area
        for i, (head, *named, number, _) in enumerate(orders):
            code = head & 0xFF
            named = named[:3] if code == Code.JUMP_IF else named
            self._places[0] += [7 * i + k for k, each in enumerate(named, 1) if each >= 0 and each % SPREAD in own]
            self._places[1] += [7 * i + 6] * (Code.LABEL <= code <= Code.JUMP_IF)
            for area, places in zip(areas, self._places[2:], strict=True) if named[1] == FRAME else ():
                places += [7 * i + 5] * (number in area)

    def add(self, areas: Sequence[range]) -> None:
        """Add them with new registers, on other areas."""
        words, (_, register, label) = self._words.copy(), self._b.position()
        shifts = [new.start - old.start for new, old in zip(areas, self._areas, strict=True)]
        for places, shift in zip(self._places, (register - self._register, label - self._label, *shifts), strict=True):
            for i in places:
                words[i] += shift
        self._b.extend(words, *self._counts)
