"""Tiny arrays that loops carry and branches yield, as their elements. They then need no memory."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

from arrayx._compiler.procedures.lowering.nests import is_tiny
from arrayx._loops.rows import looped_as
from arrayx._procedures.statements import Block, Value, walk
from arrayx._procedures.writer import Copier

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._compiler.procedures.lowering.layouts import Layouts
    from arrayx._compiler.procedures.lowering.uses import Uses
    from arrayx._procedures.statements import Operand, Statement
    from arrayx.devices import Device


def tiny_results(block: Block, uses: Uses, layouts: Layouts) -> set[Value]:
    """Return those of which a row-major copy would do as well."""
    statements, roots = list(walk(block)), uses.aliasing.roots
    known = uses.written.union(*[roots(x) for each in statements if each.kind == "overlap" for x in each.operands])
    found = set()
    for statement in statements:
        carried = statement.blocks[0].params[1:] if statement.kind == "loop" else statement.results
        for x, inner in zip(statement.results, carried, strict=True) if statement.blocks else ():
            if x.shape is None or None in x.shape or not is_tiny(x.shape) or looped_as(x.dtype) is not x.dtype:
                continue
            if known.isdisjoint(roots(x) | roots(inner)) and (len(x.shape) < 2 or layouts.is_row_major(x)):
                found.add(x)
    return found


def _points(x: Value) -> list[tuple[int, ...]]:
    shape: Any = x.shape
    return list(itertools.product(*map(range, shape)))


class Carrying(Copier):
    def __init__(self, params: Sequence[Value], tiny: set[Value], device: Device) -> None:
        super().__init__(params)
        self._tiny, self._device = tiny, device

    def _likes(self, results: Sequence[Value]) -> list[Value]:
        return [y for x in results for y in ([Value(x.dtype) for _ in _points(x)] if x in self._tiny else [x.like()])]

    def _opened(self, results: Sequence[Value], given: Sequence[Operand]) -> list[Operand]:
        opened = []
        for x, y in zip(results, given, strict=True):
            opened += [self.load(y, point) for point in _points(x)] if x in self._tiny else [y]
        return opened

    def _closed(self, results: Sequence[Value], given: Sequence[Operand]) -> list[Operand]:
        closed, rest = [], iter(given)
        for x in results:
            closed.append(self.new("empty", x.shape or (), x.dtype, self._device) if x in self._tiny else next(rest))
            for point in _points(x) if x in self._tiny else ():
                self.store(closed[-1], point, next(rest))
        return closed

    def copy(self, statement: Statement) -> Sequence[Operand]:
        results = statement.results
        if self._tiny.isdisjoint(results):
            return super().copy(statement)
        args, old = self.arguments(statement), statement.blocks[0]
        if statement.kind == "branch":
            arms = [lambda arm=arm: self._opened(results, self.inline(arm, ())) for arm in statement.blocks]
            return self._closed(results, self.branch(args[0], self._likes(results), *arms))
        first = self._opened(results, args[3:])
        with self.inside(Block([self.counter(*args[:3]), *self._likes(results)])) as block:
            goes_on, *given = self.inline(old, [block.params[0], *self._closed(results, block.params[1:])])
            block.yields = [goes_on, *self._opened(results, given)]
        last = self.add("loop", statement.name, (*args[:3], *first), self._likes(results), [block])
        return self._closed(results, last)
