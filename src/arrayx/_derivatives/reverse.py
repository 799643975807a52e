"""Reverse mode. The backward procedure runs forwards again with logs, and then goes back."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._derivatives.activity import Activity, Tracking
from arrayx._derivatives.adjoints import reversed_sweep
from arrayx._derivatives.logs import Logging, varies
from arrayx._derivatives.pruning import prune
from arrayx._derivatives.recovery import planned
from arrayx._derivatives.references import separated
from arrayx._derivatives.rules import ASSUMED
from arrayx._derivatives.steady import with_steady_reads
from arrayx._derivatives.timeline import shadow_roots_of
from arrayx._derivatives.widening import widened
from arrayx._dtypes import int64
from arrayx._procedures.statements import Block, Order, Procedure, Statement, Value

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._derivatives.adjoints import Sweep
    from arrayx._procedures.statements import Operand
    from arrayx.devices import Device


class _Returning(Logging):
    def go_back(self, block: Block) -> list[Operand]:
        plan = self.plan
        for statement in block.statements:
            self.origin = statement.origin
            self._recover(plan.due.get(statement, ()))
            if statement.kind == "undo":
                if statement.args[0] in plan.undoing:
                    self.copy(plan.undoing[statement.args[0]])
            elif statement.kind == "recall":
                self.copies[statement.results[0]] = self.copies[plan.recalled[statement]]
            elif statement not in plan.mirrors:
                self.copies.update(zip(statement.results, self.copy(statement), strict=True))
            elif statement not in plan.skipped:
                back = self._back_through_loop if statement.kind == "loop" else self._back_through_branch
                self.copies.update(zip(statement.results, back(statement, plan.mirrors[statement]), strict=True))
        self._recover(plan.due.get(block, ()))
        return self.copied(block.yields)  # type: ignore[no-any-return]

    def _recover(self, due: Sequence[Value | Statement]) -> None:
        for each in due:
            if isinstance(each, Value):
                self.copies[each] = self._fetched(each)
            else:
                self.is_cut = each.is_cut
                self.copies.update(zip(each.results, self.copy(each), strict=True))
                self.is_cut = False

    def _fetched(self, x: Value) -> Value:
        if varies(x):
            self.tops[x] = self.exact("subtract", self.tops[x], self.size_of(x))
            y = self.flat(x, self.tops[x])[0]
        else:
            y = self.item(self.logs[x], self.item_of(self.timeline.homes[x]), x)
        if x.shape is None:
            y.low, y.high = x.low, x.high
        return self.copy_of(y) if x in self.plan.at_end else y

    def _back_through_loop(self, statement: Statement, loop: Statement) -> Sequence[Operand]:
        (own,), (old,) = statement.blocks, loop.blocks
        start, stop, step = self.copied((loop.args[0], self.stops[loop], loop.args[2]))
        turns, tops = self.turns(start, stop, step), [top for top in self.tops_in(loop) if top is not old]
        if old in self.tops:
            self.tops[old] = self.exact("subtract", self.tops[old], turns)
        end = stop if abs(step) == 1 else self.exact("add", start, self.exact("multiply", turns, step))
        bounds = self.exact("subtract", end, step), self.exact("subtract", start, 1 if step > 0 else -1), -step
        args = (*bounds, *self.copied(statement.args[3:]), *[self.tops[top] for top in tops])
        like, count = [*statement.results, *[Value(int64) for _ in tops]], len(statement.results)
        counter = self.counter(*bounds)
        counter.low, counter.high = max(counter.low, old.params[0].low), min(counter.high, old.params[0].high)
        with self.inside(
            Block([counter if counter.low <= counter.high else Value(int64), *[x.like() for x in like]])
        ) as block:
            self.copies.update(zip(own.params, block.params, strict=False))
            self.copies[old.params[0]] = block.params[0]
            self.tops.update(zip(tops, block.params[count + 1 :], strict=True))
            self.enter(loop, self.turn(block.params[0], start, step), self.tops.get(old))
            block.yields = [*self.go_back(own), *[self.tops[top] for top in tops]]
        results = self.add("loop", Order.SERIAL, args, [x.like() for x in like], [block])
        self.tops.update(zip(tops, results[count:], strict=True))
        return results[:count]

    def _back_through_branch(self, statement: Statement, branch: Statement) -> Sequence[Operand]:
        tops, before = self.tops_in(branch), dict(self.tops)

        def arm(place: int) -> list[Operand]:
            self.tops, old = dict(before), branch.blocks[place]
            if old in before:
                self.items[old] = self.tops[old] = self.exact("subtract", before[old], 1)
            return [*self.go_back(statement.blocks[place]), *[self.tops[top] for top in tops]]

        like = [*statement.results, *[Value(int64) for _ in tops]]
        results = self.branch(self.copied(branch.args[0]), like, lambda: arm(0), lambda: arm(1))
        self.tops = before | dict(zip(tops, results[len(statement.results) :], strict=True))
        return results[: len(statement.results)]


class Reversal:
    """The backward procedures of one whose parameters a level tracks so."""

    def __init__(self, procedure: Procedure, device: Device, marks: Sequence[int], is_nested: bool) -> None:
        self._is_nested, self._device = is_nested, device
        self._separated = separated(with_steady_reads(widened(procedure, device), device), device)
        block = self._separated.procedure.block
        self._activity = Activity(block, marks, shadow_roots_of)
        self._results = [*[block.params[place] for place in procedure.written], *block.yields]
        self._forms = [*self._results[: len(procedure.written)], *procedure.outputs]
        self._wanted = [x for x, mark in zip(block.params, marks, strict=True) if mark]
        self._sweeps: dict[tuple[int, ...], Sweep] = {}

    def sweep(self, places: tuple[int, ...]) -> Sweep:
        """Return the sweep from the results at these places, or raise `Unrolled`."""
        if places not in self._sweeps:
            ends = [(self._results[place], self._forms[place].like()) for place in places]
            tracking = Tracking(self._separated.procedure.block, self._activity, [y for y, _ in ends])
            self._sweeps[places] = reversed_sweep(
                self._separated, tracking, self._device, ends, self._wanted, self._is_nested
            )
        return self._sweeps[places]

    def backward(self, places: tuple[int, ...]) -> Procedure:
        """Return one from the operands and the cotangents of these results, to those of the tracked operands."""
        sweep, primal = self.sweep(places), self._separated.procedure
        prune(sweep.block, ("undo", ASSUMED))
        writer = _Returning(self._separated, planned(self._separated, sweep), self._device)
        operands, cotangents = ([x.like() for x in block.params] for block in (primal.block, sweep.block))
        writer.block.params = [*operands, *cotangents]
        writer.sweep(operands, primal.written)
        writer.copies.update(zip(sweep.block.params, cotangents, strict=True))
        writer.block.yields = writer.go_back(sweep.block)
        prune(writer.block, (ASSUMED,))
        return Procedure(writer.block, (), [x.like() for x in self._wanted])
