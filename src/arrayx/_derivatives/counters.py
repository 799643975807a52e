"""What the bounds of loops say of indices, such as that `i` is beyond `k` within `for i in range(k + 1, n)`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._procedures.bounds import bounds_of, combined, linear
from arrayx._procedures.statements import walk

if TYPE_CHECKING:
    from arrayx._procedures.bounds import Linear
    from arrayx._procedures.statements import Block


class Counters:
    def __init__(self, block: Block) -> None:
        self._loops = [each for each in walk(block) if each.kind == "loop"][::-1]  # each before those around it

    def is_less(self, first: Linear, second: Linear) -> bool:
        """Whether it is in every turn."""
        gap = combined(second, first, -1)
        for loop in self._loops:
            if (counter := loop.blocks[0].params[0]) in gap and bounds_of(gap)[0] <= 0:
                (start, stop, step), factor = loop.args[:3], gap.pop(counter)
                last = combined(linear(stop), {None: 1}, -1 if step > 0 else 1)
                gap = combined(gap, linear(start) if (factor > 0) == (step > 0) else last, factor)
        return bounds_of(gap)[0] > 0
