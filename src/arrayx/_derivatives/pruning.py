"""Removing the work that a procedure's results do not need, where it is known that nothing fails."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._derivatives.composing import is_floating
from arrayx._procedures.aliasing import Aliasing, sources_of, targets_of
from arrayx._procedures.statements import Value, values_in
from arrayx._procedures.writer import is_on_numbers

if TYPE_CHECKING:
    from collections.abc import Container

    from arrayx._procedures.statements import Block, Operand, Statement


class _Liveness:
    def __init__(self, block: Block, kinds: Container[str]) -> None:
        self._roots, self._kinds = Aliasing(block).roots, kinds
        self._values, self._statements = set(values_in(block.yields)), set["Statement"]()
        self._read = {root for x in self._values if x.shape is not None for root in self._roots(x)}
        count = -1
        while count != (count := len(self._values) + len(self._statements)):
            self._follow(block)

    def _follow(self, block: Block) -> bool:
        """Return whether any of its statements is needed."""
        has_any = False
        for statement in reversed(block.statements):
            if statement.blocks:
                self._control(statement)
            elif statement not in self._statements and self._is_needed(statement):
                self._statements.add(statement)
                self._values.update(statement.operands)
                self._read.update(*map(self._roots, sources_of(statement)))
            has_any |= statement in self._statements
        return has_any

    def _is_needed(self, statement: Statement) -> bool:
        if (
            statement.kind in self._kinds
            or statement.name in self._kinds
            or not self._values.isdisjoint(statement.results)
        ):
            return True
        return any(not self._read.isdisjoint(self._roots(x)) for x in targets_of(statement))

    def _places(self, statement: Statement) -> list[int]:
        params = statement.blocks[0].params[1:] or statement.results
        return [i for i, y in enumerate(statement.results) if y in self._values or params[i] in self._values]

    def _control(self, statement: Statement) -> None:
        is_loop, places = statement.kind == "loop", self._places(statement)
        for block in statement.blocks:
            self._values.update(values_in([block.yields[i + is_loop] for i in places]))
        if sum(map(self._follow, statement.blocks)) or places:
            self._statements.add(statement)
            self._values.update(values_in(statement.args[:3]))
            if is_loop:
                self._values.update(
                    values_in([statement.blocks[0].yields[0], *[statement.args[i + 3] for i in places]])
                )

    def _is_at_hand(self, x: Operand) -> bool:
        """Whether it follows from integers that are needed anyway."""
        if type(x) is not Value or is_floating(x) or x in self._values:
            return not is_floating(x)
        if (source := x.source) is None or not (source.kind in ("exact", "constant") or is_on_numbers(source)):
            return False
        return all(map(self._is_at_hand, source.operands))

    def _keep(self, statement: Statement) -> None:
        self._statements.add(statement)
        for x in statement.operands:
            if x not in self._values and x.source is not None:
                self._values.add(x)
                self._keep(x.source)

    def sweep(self, block: Block) -> None:
        for statement in reversed(block.statements):
            if statement.kind == "check" and self._is_at_hand(statement.args[0]):
                self._keep(statement)
            elif statement.blocks and statement in self._statements:
                self._narrow(statement)
        block.statements = [statement for statement in block.statements if statement in self._statements]

    def _narrow(self, statement: Statement) -> None:
        places, fixed = self._places(statement), int(statement.kind == "loop")
        statement.results = [statement.results[i] for i in places]
        for block in statement.blocks:
            block.yields = [*block.yields[:fixed], *[block.yields[i + fixed] for i in places]]
            if fixed:
                block.params = [block.params[0], *[block.params[i + 1] for i in places]]
                statement.args = (*statement.args[:3], *[statement.args[i + 3] for i in places])
            self.sweep(block)


def prune(block: Block, kinds: Container[str] = ()) -> None:
    """Statements of these `kinds` or names stay. So do the checks of integers that stay, as those may guard memory."""
    _Liveness(block, kinds).sweep(block)
