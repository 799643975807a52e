"""Which memory each array of a procedure may be in, and which its statements may read and write."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._procedures.bounds import has_turns as has_turns
from arrayx._procedures.statements import Value, values_in, walk
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from arrayx._procedures.statements import Block, Operand, Statement

Roots = frozenset[Value]


def targets_of(statement: Statement) -> list[Value]:
    """Return the arrays that the statement itself writes to."""
    count = 1 if statement.kind == "store" else ROWS[statement.name].targets if statement.kind == "write" else 0
    return values_in(statement.args[:count])


def sources_of(statement: Statement) -> list[Value]:
    """Return the arrays whose elements the statement itself reads."""
    if statement.kind not in ("load", "row", "write"):
        return []
    args = statement.args[statement.kind == "write" and statement.name == "assign" :]
    return [x for x in values_in(args) if x.shape is not None]


class Aliasing:
    """A *root* is an array from outside the block, or the result of a row, which stands for that in every turn."""

    def __init__(self, block: Block) -> None:
        self._roots: dict[Value, Roots] = {}
        self._has_grown = True
        while self._has_grown:
            self._has_grown = False
            self._follow(block)

    def roots(self, x: Value) -> Roots:
        if x not in self._roots and x.source is not None and x.source.kind in ("view", "alias"):
            return self.roots(x.source.args[0])
        return self._roots.get(x, frozenset((x,)))

    def _join(self, values: Sequence[Value], given: Iterable[Operand]) -> None:
        for value, x in zip(values, given, strict=True):
            if value.shape is not None:
                before = self._roots.get(value, frozenset())
                self._roots[value] = before | self.roots(x)
                self._has_grown |= self._roots[value] != before

    def _follow(self, block: Block) -> None:
        for statement in block.statements:
            for inner in statement.blocks:
                if statement.kind == "branch":
                    self._follow(inner)
                    self._join(statement.results, inner.yields)
                    continue
                self._join(inner.params[1:], statement.args[3:])
                self._follow(inner)
                self._join(inner.params[1:], inner.yields[1:])
                self._join(statement.results, inner.yields[1:])
                if not has_turns(statement):
                    self._join(statement.results, statement.args[3:])

    def may_share(self, x: Value, y: Value) -> bool:
        return not self.roots(x).isdisjoint(self.roots(y))

    def written_in(self, block: Block) -> Roots:
        return frozenset[Value]().union(*[self.roots(x) for each in walk(block) for x in targets_of(each)])

    def read_in(self, block: Block) -> Roots:
        return frozenset[Value]().union(*[self.roots(x) for each in walk(block) for x in sources_of(each)])
