"""Computing a value that is the same in every turn, where Python needs it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._procedures.interpreter import interpret
from arrayx._procedures.statements import Block, Failed, Procedure

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array
    from arrayx._procedures.statements import Statement, Value
    from arrayx.devices import Device


def evaluated(value: Value, known: Callable[[Value], Array | None], device: Device) -> tuple[Array, list[Value]] | None:
    """Return a value that follows from constants and known inputs, and the memory that must be unwritten for that."""
    statements, params, pending = dict["Statement", None](), dict["Value", "Array"](), [(value, False)]
    while pending:
        x, is_ready = pending.pop()
        if x.source is None:
            if (given := known(x)) is None:
                return None
            params[x] = given
        elif x.source.blocks or x.source.name == "empty":
            return None
        elif is_ready:
            statements[x.source] = None
        elif x.source not in statements:
            pending += [(x, True), *[(operand, False) for operand in x.source.operands]]
    procedure = Procedure(Block(list(params), list(statements), [value]), (), [value])
    try:
        (found,) = interpret(procedure, list(params.values()), device)
    except Failed:
        return None
    made = [y for each in statements if each.kind == "row" for y in each.results]
    return found, [x for x in (*params, *made) if x.shape is not None]
