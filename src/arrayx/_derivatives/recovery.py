"""Planning how a reverse sweep gets the values of the forward one.

A value is computed again if it can be, and is otherwise *kept* in a log. Memory that the sweep reads is either put back
as the sweep goes, from a log of what each write overwrote, or else copied where it was read: whichever logs less. What
the outermost block sets is still there.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from arrayx._derivatives.activity import writes_in
from arrayx._derivatives.composing import broadcast, is_array, is_elementwise, is_floating
from arrayx._derivatives.timeline import inputs_of, is_reference, roots_of
from arrayx._procedures.bounds import difference, interval
from arrayx._procedures.statements import Statement, Value, substituted, values_in, walk
from arrayx._procedures.writer import known

if TYPE_CHECKING:
    from collections.abc import Iterable

    from arrayx._derivatives.adjoints import Sweep
    from arrayx._derivatives.composing import Extents
    from arrayx._derivatives.references import Separated
    from arrayx._procedures.statements import Block, Operand

_USUAL, _UNBOUNDED = 100, 1 << 40  # the guess for a count that may be this large
_FEW_TURNS = 16


def _guess(high: int) -> int:
    return max(high, 1) if high < _UNBOUNDED else _USUAL


class _Facts:
    """What does not depend on the plan."""

    def __init__(self, separated: Separated) -> None:
        self.timeline, self.extents = separated.timeline, dict(separated.extents)
        self.roots = cache(roots_of)
        self.writes: dict[Value, list[Statement]] = defaultdict(list)  # by their roots
        for write, x in self.timeline.writes:
            for root in self.roots(x):
                self.writes[root].append(write)
        self.writes = dict(self.writes)
        self.inexact = set[Value]()  # those whose last bits may depend on how the compiler orders a sum
        for statement in self.timeline.order:
            is_summing = statement.kind == "row" and statement.operands and not is_elementwise(statement)
            is_summing = is_summing and any(map(is_floating, statement.results))
            if is_summing or any(x in self.inexact for x in inputs_of(statement) if not statement.blocks):
                self.inexact.update(statement.results)
            elif (
                statement.blocks
                and any(
                    each.kind == "row" and not is_elementwise(each)
                    for block in statement.blocks
                    for each in walk(block)
                )
            ) or (statement.blocks and not self.inexact.isdisjoint(inputs_of(statement))):
                self.inexact.update(filter(is_floating, statement.results))

    def lengths(self, x: Value) -> Extents:
        return self.extents.get(x, x.shape or ())

    def size(self, x: Value) -> int:
        return x.dtype.itemsize * math.prod([_guess(interval(n)[1]) for n in self.lengths(x)])

    def runs(self, block: Block) -> int:
        bounds = [loop.args[:3] for loop in self.timeline.loops[block]]
        return math.prod(
            [_guess(difference(*(b, a)[:: 1 if step > 0 else -1])[1] // abs(step)) for a, b, step in bounds]
        )

    def is_written(self, root: Value, start: int, end: int) -> bool:
        """Whether it is by a statement with a number in this range."""
        return any(start <= self.timeline.order[write] < end for write in self.writes.get(root, ()))

    def is_changed_after(self, root: Value, statement: Statement) -> bool:
        time = self.timeline.time
        return any(time(write, root) >= time(statement, root) for write in self.writes.get(root, ()))

    def copying(self, x: Value, origin: Statement) -> Statement:
        """Return a statement that is not in the procedure, and copies an array."""
        return self._reading("row", "cast", (x, x.dtype, True), x, self.lengths(x), origin)

    def overwritten(self, write: Statement) -> Statement:
        """Return a statement that is not in the procedure, and copies what a write is about to change."""
        x = write.args[0]
        if write.kind == "store":
            return self._reading("load", "", write.args[:2], x, None, write)
        if write.name not in ("place", "accumulate"):
            return self.copying(x, write)
        _, indices, axis, _ = write.args
        own, axis = self.lengths(x), axis % len(x.shape)
        lengths = (*own[:axis], *broadcast(list(map(self.lengths, indices))), *own[axis + len(indices) :])
        return self._reading("row", "gather", (x, indices, axis), x, lengths or None, write)

    def _reading(
        self, kind: str, name: str, args: tuple[object, ...], x: Value, lengths: Extents | None, origin: Statement
    ) -> Statement:
        y = Value(x.dtype, None if lengths is None else known(lengths))
        y.source = Statement(kind, name, args, [y], (), origin.origin)
        if lengths is not None:
            self.extents[y] = lengths
        return y.source


class Plan:
    def __init__(
        self,
        facts: _Facts,
        sweep: Sweep,
        stops: dict[Statement, Operand],
        copied: set[Value],
        undone: set[Statement],
        keeps_results: bool,
    ) -> None:
        self._keeps_results = keeps_results  # an array is kept, and not computed again from memory that changes
        self._facts, self._timeline, self._stops, self.mirrors = facts, facts.timeline, stops, sweep.mirrors
        self._copied, self._undone = copied, undone  # roots that are copied where they are read; writes
        self.extents = facts.extents
        self.kept: dict[Block, list[Value]] = defaultdict(list)
        self.at_end = set[Value]()  # those that are kept as they are when their block ends
        self.copies: dict[tuple[Statement, bool], list[Statement]] = defaultdict(list)  # before a statement, or after
        # What is to be done before a statement of the sweep: a kept value is fetched, and a statement runs again.
        self.due: dict[Statement | Block, list[Value | Statement]] = defaultdict(list)
        self.recalled: dict[Statement, Value] = {}
        self.undoing: dict[Statement, Statement] = {}  # for each write that is undone, the write that does it
        self.skipped = set[Statement]()
        self.first_reads: dict[Value, int] = {}  # the time of each root's first read that needs it put back
        self.reads = Counter[Value]()  # the bytes that copying them would log
        self._known, self._copy_of = set[Value](), dict[tuple[Statement, Value], Value]()
        self._places: dict[Value | Statement, float] = {}
        self._cursors: dict[Block, tuple[Statement | Block, int]] = {}  # where the sweep is, and the writes still done
        self._is_free: dict[Value, bool] = {}
        self._follow(sweep.block, self._timeline.top)
        for due in self.due.values():
            due.sort(key=self._places.__getitem__)

    def _follow(self, block: Block, home: Block) -> None:
        order, time = self._timeline.order, self._timeline.ends[home]
        for statement in block.statements:
            self._cursors[home] = statement, time
            if statement.kind == "undo":
                self._undo(statement.args[0])
                time = order[statement.args[0]]
            elif statement.kind == "recall":
                self.recalled[statement] = self._read(*statement.args)
                self._need([self.recalled[statement]])
            elif statement in self.mirrors:
                self._control(statement)
                time = order[self.mirrors[statement]]
            else:
                self._need(inputs_of(statement))
        self._cursors[home] = block, time
        self._need(values_in(block.yields))

    def _control(self, statement: Statement) -> None:
        old, inner = self.mirrors[statement], [each for block in statement.blocks for each in walk(block)]
        busy = [
            each for each in inner if each not in self.mirrors and (each.kind != "undo" or each.args[0] in self._undone)
        ]
        if not (statement.results or busy):
            self.skipped.add(statement)
            return
        self._need(values_in([statement.args, old.args[0], self._stops.get(old)]))
        self._known.update(old.blocks[0].params[:1])
        for block, home in zip(statement.blocks, old.blocks, strict=True):
            self._follow(block, home)

    def _undo(self, write: Statement) -> None:
        if write not in self._undone:
            return
        old = self._add_copy(self._facts.overwritten(write), write, False)
        x, where = write.args[:2]
        if write.name in ("place", "accumulate"):
            indices = tuple([self._copy(each, write) if is_array(each) else each for each in where])
            undoing = replace(write, name="place", args=(x, indices, write.args[2], old))
        else:
            undoing = (
                replace(write, args=(x, where, old))
                if write.kind == "store"
                else replace(write, name="assign", args=(x, old))
            )
        self.undoing[write] = replace(undoing, is_cut=False)
        self._need(undoing.operands)

    # Memory

    def _add_copy(self, copying: Statement, statement: Statement, is_after: bool) -> Value:
        (y,) = copying.results
        self.copies[statement, is_after].append(copying)
        self._places[y] = self._timeline.order[statement] + is_after - 0.5
        self._timeline.homes[y] = self._timeline.homes[statement]
        return y

    def _copy(self, x: Value, statement: Statement) -> Value:
        if (key := (statement, x)) not in self._copy_of:
            self._copy_of[key] = self._add_copy(self._facts.copying(x, statement), statement, x in statement.results)
        return self._copy_of[key]

    def _changing(self, x: Value, statement: Statement) -> list[Value]:
        """Return the roots of an array whose elements, as a statement found them, do not last."""
        facts, timeline = self._facts, self._timeline
        roots = [root for root in facts.roots(x) if root in facts.writes]
        return [
            root
            for root in roots
            if timeline.homes[root] is not timeline.top or facts.is_changed_after(root, statement)
        ]

    def _note_read(self, x: Value, statement: Statement, size: int) -> None:
        for root in self._changing(x, statement):
            time = self._timeline.time(statement, root)
            self.first_reads[root] = min(self.first_reads.get(root, time), time)
            self.reads[root] += size * self._facts.runs(self._timeline.homes[statement])

    def _read(self, x: Value, statement: Statement) -> Value:
        """Return what holds the elements of an array, while the sweep is at a statement that read them."""
        if not self._copied.isdisjoint(self._changing(x, statement)):
            return self._copy(x, statement)
        self._note_read(x, statement, self._facts.size(x))
        return x

    def _is_lost(self, x: Value, statement: Statement) -> bool:
        """Whether the elements that a statement read are not in the array, where the sweep now is."""
        span = sorted((self._timeline.order[statement], self._cursors[self._timeline.homes[statement]][1]))
        return any(root in self._copied or self._facts.is_written(root, *span) for root in self._changing(x, statement))

    # Values

    def _need(self, values: Iterable[Value]) -> None:
        homes, pending = self._timeline.homes, list(values)
        while pending:
            if (x := pending.pop()) in self._known or homes.get(x, self._timeline.top) is self._timeline.top:
                continue
            due, again = self.due[self._cursors[homes[x]][0]], None if x in self._places else self._again(x)
            if again is None:
                self._keep(x)
                due.append(x)
                pending += values_in(self._facts.lengths(x))
            else:
                self._known.update(again.results)
                self._places[again] = self._timeline.order[x.source]  # type: ignore[index]
                due.append(again)
                pending += inputs_of(again)

    def _keep(self, x: Value) -> None:
        home = self._timeline.homes[x]
        self._known.add(x)
        self.kept[home].append(x)
        if x in self._facts.writes:
            self.at_end.add(x)
        if x.shape is None:
            self._places[x] = -1
        elif x not in self._places:
            self._places[x] = self._timeline.order[x.source or self._timeline.owners[home]]

    def _can_run_again(self, statement: Statement) -> bool:
        if statement.kind in ("length", "overlap") or any(y in self._facts.writes for y in statement.results):
            return False
        if not statement.blocks:
            return True
        loops = [
            each
            for each in (statement, *[each for block in statement.blocks for each in walk(block)])
            if each.kind == "loop"
        ]
        if any(values_in(loop.args[:2]) or len(range(*loop.args[:3])) > _FEW_TURNS for loop in loops):
            return False
        return not (writes_in(statement) or any(map(is_array, statement.results)))

    def _costs_nothing(self, x: Value) -> bool:
        """Whether computing it again needs nothing more to be kept for each run of its block, but for integers."""
        facts, home = self._facts, self._timeline.homes[x]
        span = self._timeline.order[self._timeline.owners[home]], self._timeline.ends[home]
        pending, seen = [x], {x}
        while pending:
            y = pending.pop()
            if y.shape is not None and any(
                root in self._copied or facts.is_written(root, *span) for root in facts.roots(y)
            ):
                return False
            if y in self._known or self._timeline.homes[y] is not home:
                continue
            if y.source is not None and (is_reference(y.source) or self._can_run_again(y.source)):
                pending += [each for each in inputs_of(y.source) if each not in seen]
                seen.update(pending)
            elif y.dtype.kind in "fc" or y.shape is not None:
                return False
        return True

    def _reads_what_changes(self, row: Statement) -> bool:
        """Whether it does, or a row of its block that it needs."""
        homes, pending, seen = self._timeline.homes, [row], {row}
        while pending:
            for x in filter(is_array, (each := pending.pop()).operands):
                if self._changing(x, each):
                    return True
                if (source := x.source) is None or source.kind != "row" or homes[x] is not homes[row]:
                    continue
                if x not in self._known and source not in seen:
                    seen.add(source)
                    pending.append(source)
        return False

    def size(self) -> int:
        """Return an estimate of the bytes that are logged."""
        return sum(self._facts.size(x) * self._facts.runs(home) for home, values in self.kept.items() for x in values)

    def _again(self, x: Value) -> Statement | None:
        """Return a statement that computes a value where the sweep now is, or None if it is to be kept."""
        facts, source = self._facts, x.source
        if source is None or is_reference(source):
            return source
        if not self._can_run_again(source):
            return None
        if self._keeps_results and is_array(x) and source.kind == "row" and self._reads_what_changes(source):
            return None
        inputs = inputs_of(source)
        arrays, size = list(filter(is_array, inputs)), sum(map(facts.size, source.results))
        decides = not is_floating(x) and any(map(is_floating, inputs))
        if decides and not facts.inexact.isdisjoint(inputs):  # the sweep must go the very way that the forward one did
            return None
        shrinks = source.kind == "row" and any(size < facts.size(each) for each in arrays)
        if (decides or shrinks or source.blocks) and not self._costs_nothing(x):
            return None
        lost = [each for each in arrays if self._is_lost(each, source)]
        if lost and (source.kind != "row" or size <= sum(map(facts.size, lost))):
            return None
        for each in arrays:
            if each not in lost:
                self._note_read(each, source, min(size, facts.size(each)))
        return (
            replace(source, args=substituted(source.args, {each: self._copy(each, source) for each in lost}))
            if lost
            else source
        )


def _undone_for(facts: _Facts, root: Value, time: int) -> list[Statement]:
    return [write for write in facts.writes[root] if facts.timeline.time(write, root) >= time]


def _cost_of_restoring(facts: _Facts, root: Value, time: int) -> int:
    homes, writes = facts.timeline.homes, _undone_for(facts, root, time)
    cost = sum(facts.size(facts.overwritten(write).results[0]) * facts.runs(homes[write]) for write in writes)
    return cost + facts.size(root) * facts.runs(homes[root]) * (homes[root] is not facts.timeline.top)


def _settled(facts: _Facts, separated: Separated, sweep: Sweep, keeps_results: bool) -> Plan:
    """Undoing a write may need more reads, so the plan is made again until it holds."""
    copied, undone = set[Value](), set[Statement]()
    while True:
        plan = Plan(facts, sweep, separated.stops, copied, undone, keeps_results)
        reads = plan.first_reads.items()
        if cheaper := {root for root, time in reads if plan.reads[root] < _cost_of_restoring(facts, root, time)}:
            copied, undone = copied | cheaper, set()
        elif (wanted := {write for root, time in reads for write in _undone_for(facts, root, time)}) <= undone:
            return plan
        else:
            undone = undone | wanted


def planned(separated: Separated, sweep: Sweep) -> Plan:
    """Keeping a stencil's result spares both putting its operand back and computing it again, if that logs no more."""
    facts = _Facts(separated)
    plan = _settled(facts, separated, sweep, False)
    if not any(is_array(x) for values in plan.kept.values() for x in values):
        return plan
    return min(_settled(facts, separated, sweep, True), plan, key=Plan.size)
