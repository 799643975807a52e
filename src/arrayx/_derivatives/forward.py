"""Forward mode. Each tracked array has a shadow that holds its tangent, and goes wherever references to it go."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from arrayx._derivatives.composing import Composer, is_array, is_dot
from arrayx._derivatives.kinks import with_its_size
from arrayx._derivatives.rules import refusal, tangents_of
from arrayx._derivatives.timeline import Timeline, is_reference, is_severed
from arrayx._procedures.aliasing import targets_of
from arrayx._procedures.statements import Block, Order, Procedure, Value
from arrayx._rules.zeros import mark_of

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._derivatives.activity import Activity
    from arrayx._procedures.statements import Operand, Statement
    from arrayx.devices import Device


def _is_summed(param: Value, given: Operand) -> bool:
    source = given.source if type(given) is Value else None
    return source is not None and (source.kind, source.name) == ("row", "add") and param in source.operands


class _Pusher(Composer):
    def __init__(self, block: Block, activity: Activity, device: Device, is_nested: bool) -> None:
        super().__init__((), device)
        self.is_nested, self._timeline = is_nested, Timeline(block)
        self._marks, self._shadows = activity, dict[Value, Value]()

    def doubled(self, values: Sequence[Value]) -> list[Value]:
        """Return new values like these, and then one for the tangent of each that is tracked."""
        return [x.like() for x in (*values, *filter(self._marks, values))]

    def bind(self, values: Sequence[Value], both: Sequence[Operand]) -> None:
        self.copies.update(zip(values, both, strict=False))
        self._shadows.update(zip(filter(self._marks, values), both[len(values) :], strict=True))

    def given(self, operands: Sequence[Operand], like: Sequence[Value]) -> list[Operand]:
        """Return the copies of operands, and then their tangents where those that they become are tracked."""
        tangents = [self._tangent(x, y) for x, y in zip(operands, like, strict=True) if self._marks(y)]
        return [*self.copied(list(operands)), *tangents]

    def _tangent(self, x: Operand, like: Value) -> Value:
        return self._shadows[x] if self._marks(x) else self._unused(self.copied(x), like)

    def _unused(self, x: Operand, like: Value) -> Value:
        mark = mark_of(like.dtype)
        return self.filled(self.lengths(x), mark, like.dtype) if is_array(x) else self.number(mark, like.dtype)

    def follow(self, block: Block) -> None:
        for statement in block.statements:
            self.origin = statement.origin
            if statement.kind == "loop":
                self._loop(statement)
            elif statement.kind == "branch":
                self._branch(statement)
            else:
                self.is_cut = statement.is_cut
                self.copies.update(zip(statement.results, self.copy(statement), strict=True))
                self.is_cut = False
                self._push(statement)

    def _loop(self, statement: Statement) -> None:
        old, bounds = statement.blocks[0], self.copied(statement.args[:3])
        carried = old.params[1:]
        first = self.given(statement.args[3:], carried)
        with self.inside(Block([self.counter(*bounds), *self.doubled(carried)])) as block:
            self.bind(old.params, block.params)
            self.follow(old)
            block.yields = [self.copied(old.yields[0]), *self.given(old.yields[1:], carried)]
        count = len(old.params)
        are_sums = all(map(_is_summed, block.params[count:], block.yields[count:])) and all(
            _is_summed(x, y) for x, y in zip(old.params, old.yields, strict=True) if self._marks(x)
        )
        order = statement.name if are_sums else Order.SERIAL
        results = self.add("loop", order, (*bounds, *first), self.doubled(carried), [block])
        self.copies.update(zip(statement.results, results, strict=False))
        tracked = [y for x, y in zip(carried, statement.results, strict=True) if self._marks(x)]
        self._shadows.update(zip(tracked, results[len(carried) :], strict=True))

    def _branch(self, statement: Statement) -> None:
        def arm(block: Block) -> list[Operand]:
            self.follow(block)
            return self.given(block.yields, statement.results)

        (first, second), like = statement.blocks, self.doubled(statement.results)
        condition = self.copied(statement.args[0])
        self.bind(statement.results, self.branch(condition, like, lambda: arm(first), lambda: arm(second)))

    def _push(self, statement: Statement) -> None:
        if targets := targets_of(statement):
            if not statement.is_cut and any(map(self._marks, targets)):
                self._write(statement)
            return
        if not any(map(self._marks, statement.results)):
            return
        found: Sequence[Operand | None] = [None] * len(statement.results)
        if is_severed(statement) or not any(map(self._marks, statement.operands)):
            pass
        elif statement.kind in ("view", "alias", "load"):
            found = self._on_shadow(statement, {statement.args[0]: self._shadows[statement.args[0]]})
            if is_reference(statement):
                self._shadows[statement.results[0]] = found[0]
                return
        else:
            statement = with_its_size(statement, self._marks, self._timeline) if self.is_nested else statement
            tangents = [self._shadows[x] if self._marks(x) else None for x in statement.operands]
            found = self._of_dot(statement, tangents) if is_dot(statement) else tangents_of(self, statement, tangents)
        for y, tangent in zip(statement.results, found, strict=True):
            if self._marks(y):
                self._shadows[y] = self._unused(self.copies[y], y) if tangent is None else self._own(tangent, y)

    def _of_dot(self, dot: Statement, tangents: Sequence[Value | None]) -> list[Operand]:
        """As a sum of products, it is one loop. The rule of a product does not read its result."""
        (terms,) = tangents_of(self, replace(dot, name="multiply"), tangents)
        return [self.summed(terms, self.lengths(self.copied(dot.args[0])), [0], True)]

    def _own(self, tangent: Operand, y: Value) -> Value:
        """A rule may pass on another array's tangent, which either of them may go on to change."""
        tangent = self.as_kind_of(self.converted(tangent, y.dtype), y, self.shape_of(self.copies[y]))
        if y.shape is None or (tangent.source is self.block.statements[-1] and tangent.source.kind == "row"):
            return tangent if y.shape is None or tangent not in self._shadows.values() else self.copy_of(tangent)
        return self.copy_of(tangent)

    def _on_shadow(self, statement: Statement, shadows: dict[Value, Operand]) -> Sequence[Operand]:
        before = {x: self.copied(x) for x in shadows}
        self.copies.update(shadows)
        results = self.copy(statement)
        self.copies.update(before)
        return results

    def _write(self, statement: Statement) -> None:
        """A write is linear, so the tangent is written in the same way."""
        if len(targets_of(statement)) > 1:
            raise refusal(statement)
        target, value, where = statement.args[0], statement.args[-1], self.arguments(statement)[1:-1]
        if not self._marks(value) and statement.name in ("update", "accumulate"):
            return
        tangent = self._shadows[value] if self._marks(value) else self.number(mark_of(target.dtype), target.dtype)
        if statement.kind == "store":
            self.store(self._shadows[target], where[0], tangent)
        else:
            self.write(statement.name, self._shadows[target], *where, tangent)


def with_tangents(procedure: Procedure, device: Device, activity: Activity, is_nested: bool) -> Procedure:
    """Return one that also takes a tangent for each tracked parameter.

    The tangents of the written parameters come after those in its results, and those of the yields after the yields.
    """
    old, writer = procedure.block, _Pusher(procedure.block, activity, device, is_nested)
    writer.block.params = writer.doubled(old.params)
    writer.bind(old.params, writer.block.params)
    writer.follow(old)
    writer.block.yields = writer.given(old.yields, old.yields)
    places = [place for place, x in enumerate(old.params) if activity(x)]
    shadows = [len(old.params) + places.index(place) for place in procedure.written if place in places]
    changes = [like for like, y in zip(procedure.outputs, old.yields, strict=True) if activity(y)]
    return Procedure(writer.block, (*procedure.written, *shadows), [*procedure.outputs, *changes])
