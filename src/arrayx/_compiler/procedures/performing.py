"""Running a procedure by itself."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._compiler.programs import Program
from arrayx._ffi import hollow
from arrayx._graph import control, nodes
from arrayx._graph.nodes import Node
from arrayx.devices import META

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx._procedures.statements import Procedure
    from arrayx.devices import Device


def perform(procedure: Procedure, operands: tuple[Array, ...], device: Device) -> tuple[Array, ...]:
    inputs = tuple([Node(nodes.argument, (i,), {}, hollow(x), x.device) for i, x in enumerate(operands)])
    given = [*[procedure.block.params[place] for place in procedure.written], *procedure.outputs]
    forms = tuple([ops.empty(y.shape or (), dtype=y.dtype, device=META) for y in given])  # type: ignore[arg-type]
    node = Node(control.perform, (procedure, inputs), {}, forms, device)
    items = [Node(operator.getitem, (node, i), {}, form, device) for i, form in enumerate(forms)]
    results: tuple[Array, ...] = Program("procedure", [node, *items], inputs, items).run(operands)
    return results
