"""Dropping the statements, and the carried values, that nothing needs."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from arrayx._procedures.aliasing import Aliasing, sources_of, targets_of
from arrayx._procedures.statements import Block, Value, values_in
from arrayx._procedures.writer import may_fail

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._procedures.statements import Procedure, Statement


class _Needs:
    def __init__(self, procedure: Procedure) -> None:
        block = procedure.block
        self._aliasing = Aliasing(block)
        self.needed: set[Value | Statement] = set(values_in(block.yields))
        self._read = {x for x in block.params if x.shape is not None}  # roots
        self._note_reads([x for x in values_in(block.yields) if x.shape is not None])
        count = -1
        while count < (count := len(self.needed) + len(self._read)):
            self._mark(block)

    def _note_reads(self, arrays: Sequence[Value]) -> None:
        self._read.update(*map(self._aliasing.roots, arrays))

    def _has_effect(self, statement: Statement) -> bool:
        if may_fail(statement) or (statement.kind == "loop" and statement.blocks[0].yields[0] is not True):
            return True
        return any(not self._read.isdisjoint(self._aliasing.roots(x)) for x in targets_of(statement))

    def _mark(self, block: Block) -> bool:
        """Return whether it has any statement that is needed."""
        needed, has_any = self.needed, False
        for statement in reversed(block.statements):
            is_needed = statement in needed
            if statement.blocks:
                is_needed |= self._mark_within(statement)
            if not is_needed and needed.isdisjoint(statement.results) and not self._has_effect(statement):
                continue
            has_any = True
            if statement not in needed:
                needed.add(statement)
                self._note_reads(sources_of(statement))
                is_loop = statement.kind == "loop"
                needed.update(
                    values_in((statement.args[:3], statement.blocks[0].yields[0]) if is_loop else statement.args)
                )
        return has_any

    def _mark_within(self, statement: Statement) -> bool:
        needed, first = self.needed, statement.blocks[0]
        if statement.kind == "loop":
            for result, param, *given in zip(
                statement.results, first.params[1:], statement.args[3:], first.yields[1:], strict=True
            ):
                if result in needed or param in needed:
                    needed.update(values_in([result, *given]))
            needed.update(values_in(first.yields[0]))
        else:
            for result, *given in zip(statement.results, first.yields, statement.blocks[1].yields, strict=True):
                needed.update(values_in(given) if result in needed else ())
        return any([self._mark(block) for block in statement.blocks])  # noqa: C419

    def kept(self, block: Block) -> list[Statement]:
        return [self._thinned(each) if each.blocks else each for each in block.statements if each in self.needed]

    def _thinned(self, statement: Statement) -> Statement:
        def chosen(items: Sequence[Any], first: int = 0) -> list[Any]:
            pairs = zip(items[first:], statement.results, strict=True)
            return [*items[:first], *[item for item, result in pairs if result in self.needed]]

        if statement.kind == "branch":
            blocks = tuple([Block([], self.kept(block), chosen(block.yields)) for block in statement.blocks])
            return replace(statement, results=chosen(statement.results), blocks=blocks)
        (old,) = statement.blocks
        block = Block(chosen(old.params, 1), self.kept(old), chosen(old.yields, 1))
        return replace(
            statement, args=tuple(chosen(statement.args, 3)), results=chosen(statement.results), blocks=(block,)
        )


def pruned(procedure: Procedure) -> Procedure:
    """The result shares its values with the original, so the `source` of one may be a loop that has more."""
    block = procedure.block
    return replace(procedure, block=Block(block.params, _Needs(procedure).kept(block), block.yields))
