"""Lets a procedure that writes a few elements of a large operand keep those, so that no copy of it all is needed.

A `keep` statement takes an array and indices, and adds that element to the journal of `native/programs/undoing.h`.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from arrayx._compiler.procedures.outlining import is_worth_threads, most_turns
from arrayx._procedures.aliasing import Aliasing, targets_of
from arrayx._procedures.statements import Block, Order, Statement, Value

if TYPE_CHECKING:
    from arrayx._procedures.statements import Procedure

# A cost is the bytes that could be copied in the same time.
_LEAST_BYTES, _COST_PER_ENTRY, _COST_PER_STATEMENT, _NEVER = 1 << 15, 64, 8, 1 << 64


class Journal(NamedTuple):
    places: frozenset[int]  # of the operands whose overwritten elements it holds
    entries: int  # at most


class _Survey:
    def __init__(self, block: Block) -> None:
        self._aliasing = Aliasing(block)
        self.costs, self.entries = Counter[Value](), Counter[Value]()
        self.stores: dict[Statement, Value] = {}
        self._follow(block, 1, _COST_PER_ENTRY)

    def _follow(self, block: Block, times: int, cost: int) -> None:
        """A loop that keeps elements runs on one thread, and without vectors."""
        for statement in block.statements:
            for target in targets_of(statement):
                roots = self._aliasing.roots(target)
                for root in roots:
                    self.costs[root] += times * cost if statement.kind == "store" and len(roots) == 1 else _NEVER
                    self.entries[root] += times
                    self.stores[statement] = root
            for inner in statement.blocks:
                if statement.kind == "branch":
                    self._follow(inner, times, cost)
                    continue
                lost = _COST_PER_STATEMENT * len(inner.statements) * (statement.name != Order.SERIAL)
                own = _NEVER if cost >= _NEVER or is_worth_threads(statement) else _COST_PER_ENTRY + lost
                self._follow(inner, times * most_turns(statement), own)


def _keeping(block: Block, stores: set[Statement]) -> Block:
    statements = []
    for statement in block.statements:
        if statement in stores:
            statements.append(Statement("keep", "", statement.args[:2], []))
        blocks = tuple([_keeping(inner, stores) for inner in statement.blocks])
        statements.append(statement if blocks == statement.blocks else replace(statement, blocks=blocks))
    return block if statements == block.statements else Block(block.params, statements, block.yields)


def with_journal(procedure: Procedure) -> tuple[Block, Journal]:
    block = procedure.block
    sizes = {
        (x := block.params[place]): math.prod(filter(None, x.shape or ())) * x.dtype.itemsize
        for place in procedure.written
    }
    if max(sizes.values(), default=0) < _LEAST_BYTES:
        return block, Journal(frozenset(), 0)
    survey = _Survey(block)
    kept = {x for x, size in sizes.items() if size >= max(survey.costs[x], _LEAST_BYTES)}
    journal = Journal(frozenset(map(block.params.index, kept)), sum(survey.entries[x] for x in kept))
    return _keeping(block, {store for store, root in survey.stores.items() if root in kept}), journal
