"""Where the elements of each array of a procedure are used."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._procedures.aliasing import Aliasing
from arrayx._procedures.statements import Block, values_in

if TYPE_CHECKING:
    from arrayx._procedures.aliasing import Roots
    from arrayx._procedures.statements import Value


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
        self._outlived: set[Value] = set()  # copies that are used after a write to their source
        self._follow(block)

    def _note(self, values: list[Value], block: Block | None) -> None:
        for x in dict.fromkeys(values):
            if x.shape is not None:
                self._blocks.setdefault(whole_of(x), []).append(block)

    def _follow(self, block: Block) -> None:
        copies: dict[Value, Roots] = {}
        stale: set[Value] = set()
        for statement in block.statements:
            self._homes.update(dict.fromkeys(statement.results, block))
            if statement.kind not in ("view", "length"):
                self._note(statement.operands, block if statement.kind in ("row", "write") else None)
                self._outlived.update(stale.intersection(map(whole_of, statement.operands)))
            for inner in statement.blocks:
                self._follow(inner)
            if statement.name == "cast" and statement.args[0].shape:
                copies[statement.results[0]] = self.aliasing.roots(statement.args[0])
            elif copies and (statement.blocks or statement.kind in ("write", "store")):
                written = self.aliasing.written_in(Block([], [statement]))
                stale.update([x for x, roots in copies.items() if not written.isdisjoint(roots)])
        self._note(values_in(block.yields), None)

    def can_wait(self, x: Value) -> bool:
        """Whether one row or write of its own block reads a row's result, and nothing else touches it."""
        return x not in self.written and self._blocks.get(x) == [self._homes[x]]

    def steady_source(self, x: Value) -> Value | None:
        """Return what it is a `cast` of, if both stay the same for all the rows and writes that read it."""
        if x.source is None or x.source.name != "cast" or x in self.written or x in self._outlived:
            return None
        return x.source.args[0] if all(block is self._homes[x] for block in self._blocks.get(x, ())) else None
