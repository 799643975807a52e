"""The logs of reverse mode, and the forward sweep that fills them.

Each kept value has an array of its own, with an item for each run of its block. Where loops have known counts, the
item follows from their counters. Elsewhere a *top* counts the runs, as one counts the elements of a value whose lengths
vary. A first sweep that only counts gives the sizes, so no log has to grow, and the second is as plain as the original.
"""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING

from arrayx._derivatives.composing import Composer
from arrayx._derivatives.timeline import is_select
from arrayx._dtypes import int64
from arrayx._procedures.statements import Block, Order, Value, values_in

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._derivatives.recovery import Plan
    from arrayx._derivatives.references import Separated
    from arrayx._procedures.statements import Operand, Statement
    from arrayx.devices import Device

    Top = Block | Value

_OVERRUN = "takes more turns when it runs again for its gradient"


def varies(x: Value) -> bool:
    return None in (x.shape or ())


class Logging(Composer):
    def __init__(self, separated: Separated, plan: Plan, device: Device) -> None:
        super().__init__((), device)
        self.plan, self.timeline, self.stops = plan, separated.timeline, separated.stops
        self.tops: dict[Top, Operand] = {}
        self.items: dict[Block, Operand] = {self.timeline.top: 0}  # where the present run of each block is logged
        self.logs: dict[Value, Value] = {}
        self._sizes: dict[Top, Operand] | None = None  # None while the sweep only counts
        self._kept = {x for values in plan.kept.values() for x in values}
        self._counts: dict[Block, int] = {self.timeline.top: 1}  # the runs of the blocks that need no top
        self._shared: dict[Block, Block] = {}  # for an arm that is logged as the block around it is, that block
        self._tops_in: dict[Statement, list[Top]] = {}
        self._lay_out(self.timeline.top)

    def _items_in(self, block: Block) -> list[Value]:
        return [x for x in self.plan.kept.get(block, ()) if not varies(x)]

    def _lay_out(self, block: Block) -> list[Top]:
        """Return the tops within a block."""
        tops: list[Top] = [x for x in self.plan.kept.get(block, ()) if varies(x)]
        has_item = bool(self._items_in(block)) or block in self._shared
        for statement in block.statements:
            own = self._tops_in[statement] = []
            for inner in statement.blocks:
                items = self._items_in(inner)
                if statement.kind == "loop" and block in self._counts:
                    if not values_in([statement.args[0], self.stops[statement]]):
                        self._counts[inner] = self._counts[block] * len(range(*statement.args[:3]))
                elif statement.kind == "branch" and has_item and all(x.shape is None for x in items):
                    self._shared[inner] = self._shared.get(block, block)
                own += [inner] * (bool(items) and inner not in self._counts and inner not in self._shared)
                own += self._lay_out(inner)
            tops += own
        return tops

    def tops_in(self, statement: Statement) -> list[Top]:
        return self._tops_in[statement]

    def item_of(self, block: Block) -> Operand:
        return self.items[self._shared.get(block, block)]

    def enter(self, loop: Statement, turn: Operand, first: Operand | None) -> None:
        """Note where a turn is logged, given the top of its block before the loop."""
        block = loop.blocks[0]
        if block in self._counts:
            first = self.exact("multiply", self.items[self.timeline.homes[loop]], len(range(*loop.args[:3])))
        if first is not None:
            self.items[block] = self.exact("add", first, turn)

    def flat(self, x: Value, start: Operand) -> tuple[Value, Operand]:
        """Return the part of its log that has the lengths of a value, and the size."""
        lengths = self.copied(self.plan.extents[x])
        size = self.size_of(x)
        part = self.view(self.logs[x], [start], [[1]], [size])
        if len(lengths) > 1:
            (part,) = self.add("alias", "reshape", (part, lengths, False), [x.like()])
            self.extents[part] = lengths
        return part, size

    def size_of(self, x: Value) -> Operand:
        return reduce(lambda size, n: self.exact("multiply", size, n), self.copied(self.plan.extents[x]))

    # The forward sweep

    def sweep(self, operands: Sequence[Value], written: Sequence[int]) -> None:
        """Count, make the logs, and fill them."""
        top = self.timeline.top
        tops = [each for statement in top.statements for each in self._tops_in[statement]]
        for is_counting in (True, False) if tops else (False,):
            if not is_counting:
                self._allocate(dict(self.tops))
            self.tops = dict.fromkeys(tops, 0)
            self.copies.update(zip(top.params, operands, strict=True))
            self.copies.update({top.params[place]: self.copy_of(operands[place]) for place in written})
            self._follow(top)

    def _allocate(self, sizes: dict[Top, Operand]) -> None:
        self._sizes = sizes
        for block, values in self.plan.kept.items():
            block = self._shared.get(block, block)
            for x in values:
                lengths = (sizes[x],) if varies(x) else (self._counts.get(block, sizes.get(block)), *(x.shape or ()))
                self.logs[x] = self.new("empty", lengths, x.dtype, self.device)

    def _check_room(self, top: Top, end: Operand) -> None:
        """The compiler may order a sum otherwise in the two sweeps, and a condition may turn on its last bit."""
        if self._sizes is not None:
            self.check(self.compute("less_equal", end, self._sizes[top]), _OVERRUN)

    def _log(self, values: Sequence[Value], is_at_end: bool = False) -> None:
        for x in values:
            if x not in self._kept or (x in self.plan.at_end) != is_at_end:
                continue
            if varies(x):
                start, self.tops[x] = self.tops[x], self.exact("add", self.tops[x], self.size_of(x))
                self._check_room(x, self.tops[x])
            if self._sizes is None:
                continue
            if varies(x):
                self.write("assign", self.flat(x, start)[0], self.copies[x])
            else:
                self.set_item(self.logs[x], self.item_of(self.timeline.homes[x]), x, self.copies[x])

    def _log_copies(self, statement: Statement, is_after: bool) -> None:
        for copying in self.plan.copies.get((statement, is_after), ()):
            (y,) = copying.results
            is_direct = copying.name == "cast" and y in self._kept
            self.copies[y] = self.copied(copying.args[0]) if is_direct else self.copy(copying)[0]
            self._log([y])

    def _follow(self, block: Block) -> None:
        """A value is logged as soon as its lengths are known."""
        waiting: list[tuple[Statement | None, Sequence[Value]]] = [(None, block.params)]
        for statement in (*block.statements, None):
            if statement is None or statement.kind != "length":
                for source, values in waiting:
                    self._log(values)
                    if source is not None:
                        self._log_copies(source, True)
                waiting = []
            if statement is not None:
                self.origin = statement.origin
                self._log_copies(statement, False)
                self.copies.update(zip(statement.results, self._statement(statement), strict=True))
                waiting.append((statement, statement.results))
        self._log(self.plan.kept.get(block, ()), True)

    def _statement(self, statement: Statement) -> Sequence[Operand]:
        if statement.blocks and not is_select(statement):
            return self._loop(statement) if statement.kind == "loop" else self._branch(statement)
        self.is_cut = statement.is_cut
        results = self.copy(statement)
        self.is_cut = False
        return results

    def _loop(self, statement: Statement) -> Sequence[Operand]:
        old, args = statement.blocks[0], self.copied(statement.args)
        start, stop, step = args[:3]
        tops = [top for top in self._tops_in[statement] if top is not old]
        first, may_break, count = self.tops.get(old), old.yields[0] is not True, len(statement.results)
        if first is not None and not may_break:
            self._check_room(old, self.exact("add", first, self.turns(start, stop, step)))
        args = (*args, *[self.tops[top] for top in tops])
        like = [*statement.results, *[Value(int64) for _ in tops]]
        with self.inside(Block([self.counter(start, stop, step), *[x.like() for x in like]])) as block:
            self.copies.update(zip(old.params, block.params, strict=False))
            self.tops.update(zip(tops, block.params[count + 1 :], strict=True))
            self.enter(statement, self.turn(block.params[0], start, step), first)
            if first is not None and may_break:
                self._check_room(old, self.exact("add", self.items[old], 1))
            self._follow(old)
            block.yields = [*self.copied(old.yields), *[self.tops[top] for top in tops]]
        order = Order.SERIAL if tops or not self._kept.isdisjoint(old.params) else statement.name
        results = self.add("loop", order, args, [x.like() for x in like], [block])
        self.tops.update(zip(tops, results[count:], strict=True))
        if first is not None:
            end = results[statement.results.index(self.stops[statement])] if may_break else stop
            self.tops[old] = self.exact("add", first, self.turns(start, end, step))
        return results[:count]

    def _branch(self, statement: Statement) -> Sequence[Operand]:
        tops, before = self._tops_in[statement], dict(self.tops)

        def arm(old: Block) -> list[Operand]:
            self.tops = dict(before)
            if old in before:
                self.items[old], self.tops[old] = before[old], self.exact("add", before[old], 1)
                self._check_room(old, self.tops[old])
            self._follow(old)
            return [*self.copied(old.yields), *[self.tops[top] for top in tops]]

        (first, second), like = statement.blocks, [*statement.results, *[Value(int64) for _ in tops]]
        results = self.branch(self.copied(statement.args[0]), like, lambda: arm(first), lambda: arm(second))
        self.tops = before | dict(zip(tops, results[len(statement.results) :], strict=True))
        return results[: len(statement.results)]
