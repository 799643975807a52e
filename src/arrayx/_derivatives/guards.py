"""The rules of a few rows hold only for usual values, such as a matrix that is not singular.

It is too late to leave the others to Python when the backward procedure runs. So the forward one checks for them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._derivatives.composing import Composer, is_elementwise
from arrayx._derivatives.rules import assumptions_of
from arrayx._procedures.statements import Procedure, walk

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._derivatives.activity import Activity
    from arrayx._procedures.statements import Block, Operand, Statement
    from arrayx.devices import Device


class _Guard(Composer):
    assumptions: dict[Statement, Block]

    def copy(self, statement: Statement) -> Sequence[Operand]:
        results = super().copy(statement)
        if statement in self.assumptions:
            self.splice(self.assumptions[statement], [*map(self.typed, statement.operands), *results], False)
        return results


def guarded(procedure: Procedure, device: Device, marks: Activity) -> Procedure | None:
    """Return one that fails where its reverse rules would, or None if they cannot."""
    writer = _Guard([x.like() for x in procedure.block.params], device)
    writer.assumptions = {
        each: block
        for each in walk(procedure.block)
        if each.kind == "row" and not (each.is_cut or is_elementwise(each)) and any(map(marks, each.operands))
        if (block := assumptions_of(writer, each, list(map(marks, each.operands)))) is not None
    }
    if not writer.assumptions:
        return None
    writer.block.yields = writer.inline(procedure.block, writer.block.params)
    return Procedure(writer.block, procedure.written, procedure.outputs)
