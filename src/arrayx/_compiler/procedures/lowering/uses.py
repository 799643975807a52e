"""Where the elements of each array of a procedure are used."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._procedures.aliasing import Aliasing
from arrayx._procedures.statements import values_in

if TYPE_CHECKING:
    from arrayx._procedures.statements import Block, Value


def whole_of(x: Value) -> Value:
    while x.source is not None and x.source.kind == "view":
        x = x.source.args[0]
    return x


class Uses:
    """A use of a view counts as one of the whole."""

    def __init__(self, block: Block) -> None:
        self.aliasing = Aliasing(block)
        self.written = self.aliasing.written_in(block)
        self._homes: dict[Value, Block] = {}
        self._blocks: dict[Value, list[Block | None]] = {}  # of each use, or None for one that needs memory
        self._follow(block)

    def _note(self, values: list[Value], block: Block | None) -> None:
        for x in dict.fromkeys(values):
            if x.shape is not None:
                self._blocks.setdefault(whole_of(x), []).append(block)

    def _follow(self, block: Block) -> None:
        for statement in block.statements:
            self._homes.update(dict.fromkeys(statement.results, block))
            if statement.kind not in ("view", "length"):
                self._note(statement.operands, block if statement.kind in ("row", "write") else None)
            for inner in statement.blocks:
                self._follow(inner)
        self._note(values_in(block.yields), None)

    def can_wait(self, x: Value) -> bool:
        """Whether one row or write of its own block reads a row's result, and nothing else touches it."""
        return x not in self.written and self._blocks.get(x) == [self._homes[x]]
