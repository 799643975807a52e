"""NumPy's arrays, where an index that is staged reads them. They are imported, so their elements are arrayx's."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from arrayx._base.sizes import replaced
from arrayx._operands.conversion import asarray
from arrayx._procedures.statements import Value, values_in, walk
from arrayx._recording.stand_ins import memory_of
from arrayx._staging.frames import is_staged, observe

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._procedures.statements import Block
    from arrayx._recording.stage import Stage


class Table:
    def __init__(self, ndarray: Any, stage: Stage, tables: set[Value]) -> None:
        self._ndarray, self._stage, self._tables = ndarray, stage, tables

    def __getitem__(self, key: Any) -> Any:
        if replaced(key, type, is_staged) is key:
            return observe(operator.getitem, self._ndarray, key)
        x = observe(asarray, self._ndarray)
        self._tables.add(memory_of(self._stage.value_of(x)))
        return observe(operator.getitem, x, key)


def are_numpys(values: Sequence[Value], block: Block, tables: set[Value]) -> bool:
    """Return whether some value may be computed from tables and no other array, so that Python would have NumPy's."""
    sources: dict[Value, list[Any]] = {}
    for each in walk(block):
        if each.kind == "loop":
            (body,) = each.blocks
            for param, result, *given in zip(
                body.params[1:], each.results, each.args[3:], body.yields[1:], strict=True
            ):
                sources[param] = sources[result] = given
        elif each.kind == "branch":
            sources |= {x: given for x, *given in zip(each.results, *[arm.yields for arm in each.blocks], strict=True)}
        else:
            is_part, is_choice = each.kind in ("load", "view"), each.name == "where"
            sources |= dict.fromkeys(each.results, list(each.args[:1] if is_part else each.args[is_choice:]))
    for value in values:
        pending, seen = [value], set[Value]()
        while pending:
            if (x := pending.pop()) not in seen:
                seen.add(x)
                pending += values_in(sources.get(x, []))
        if seen & tables and not any(x.shape is not None and x not in sources for x in seen - tables):
            return True
    return False
