"""The passes of lowering, in order."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._compiler.procedures.lowering.carrying import Carrying, tiny_results
from arrayx._compiler.procedures.lowering.layouts import Layout, Layouts, dense
from arrayx._compiler.procedures.lowering.masks import Unmasking
from arrayx._compiler.procedures.lowering.statements import Lowering
from arrayx._compiler.procedures.lowering.uses import Uses
from arrayx._procedures.pruning import pruned
from arrayx._procedures.statements import Procedure, walk

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._procedures.statements import Statement, Value
    from arrayx._procedures.writer import Copier
    from arrayx.devices import Device


def _is_on_arrays(statement: Statement) -> bool:
    values = (*statement.results, *statement.operands) if statement.kind in ("row", "write") else ()
    return any(x.shape is not None for x in values)


def _given(procedure: Procedure, strides: Sequence[Sequence[int]]) -> dict[Value, Layout]:
    layouts = {}
    for place, (x, own) in enumerate(zip(procedure.block.params, strides, strict=True)):
        if x.shape is not None:
            size = x.dtype.itemsize
            found = Layout(tuple([stride // size for stride in own]), not any(stride % size for stride in own))
            layouts[x] = dense(x.shape) if place in procedure.written else found
    return layouts


def _tells_layout(statement: Statement, uses: Uses) -> bool:
    """Whether a program could notice that an alias is a copy, or fails."""
    if statement.name != "reshape" or statement.args[2] is False:
        return statement.name != "view_as_real"
    return not uses.written.isdisjoint(uses.aliasing.roots(statement.args[0]))


def _copied(procedure: Procedure, w: Copier) -> Procedure:
    w.block.yields = w.inline(procedure.block, procedure.block.params)
    return pruned(Procedure(w.block, procedure.written, procedure.outputs))


def lowered(procedure: Procedure, strides: Sequence[Sequence[int]], device: Device) -> Procedure:
    """Return a procedure that means the same for parameters with these strides, in bytes."""
    params, given = procedure.block.params, _given(procedure, strides)
    if not (names := {statement.name for statement in walk(procedure.block) if _is_on_arrays(statement)}):
        return procedure
    if "compress" in names or "coordinates" in names:
        procedure = _copied(procedure, Unmasking(procedure.block))
    uses, layouts = Uses(procedure.block), Layouts(procedure.block, given)
    if tiny := tiny_results(procedure.block, uses, layouts):
        procedure = _copied(procedure, Carrying(params, tiny, device))
        uses, layouts = Uses(procedure.block), Layouts(procedure.block, given)
    w = Lowering(params, uses, layouts, device)
    w.keeps_guesses = any(_tells_layout(statement, uses) for statement in layouts.observers)
    return _copied(procedure, w)
