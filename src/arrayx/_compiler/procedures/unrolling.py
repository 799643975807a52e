"""Writing out the few turns of an inner loop, so that the loop around it can have the vectors."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from arrayx._procedures.statements import Order, values_in, walk
from arrayx._procedures.writer import Copier, is_on_numbers

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._procedures.statements import Operand, Procedure, Statement

_PLAIN = "check", "constant", "exact", "index", "load", "math", "store"
_MOST_SERIAL, _MOST_INDEPENDENT = 8, 3  # turns. More of the second sort fill a vector.
_LONGEST = 160  # statements


def _size(statement: Statement) -> int:
    """Return how many statements it has when its loops are written out, or more than the limit if they cannot be."""
    if not statement.blocks:
        return 1 if statement.kind in _PLAIN or is_on_numbers(statement) else _LONGEST + 1
    size = 1 + sum(_size(each) for block in statement.blocks for each in block.statements)
    if statement.kind == "branch":
        return size
    if statement.kind != "loop" or values_in(statement.args[:3]) or statement.blocks[0].yields[0] is not True:
        return _LONGEST + 1
    turns = range(*statement.args[:3])
    return (
        _LONGEST + 1
        if turns[_MOST_SERIAL if statement.name == Order.SERIAL else _MOST_INDEPENDENT :]
        else size * len(turns)
    )


class _Unroller(Copier):
    def __init__(self, procedure: Procedure, loops: set[Statement]) -> None:
        super().__init__(procedure.block.params)
        self._loops = loops

    def copy(self, statement: Statement) -> Sequence[Operand]:
        if statement not in self._loops:
            return super().copy(statement)
        carried = self.copied(list(statement.args[3:]))
        for counter in range(*statement.args[:3]):
            _, *carried = self.inline(statement.blocks[0], [counter, *carried])
        return carried  # type: ignore[no-any-return]


def unrolled(procedure: Procedure) -> Procedure:
    outer = [each for each in walk(procedure.block) if each.kind == "loop"]
    inner = {each for loop in outer for each in walk(loop.blocks[0]) if each.kind == "loop"}
    if not (loops := {loop for loop in inner if _size(loop) <= _LONGEST}):
        return procedure
    writer = _Unroller(procedure, loops)
    writer.block.yields = writer.inline(procedure.block, procedure.block.params)
    return replace(procedure, block=writer.block)
