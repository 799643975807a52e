"""A factor that is a constant zero stops an infinite slope, and one that is tracked does not.

Eagerly, `w = 0.0` is a constant until it takes a tracked value, and `zeros(n)` until one is written to it. A procedure
tracks them for their whole lives. So each has a *flag*, which says whether it would be tracked by now, and where such a
factor is zero and its flag is not set, no derivative passes through the other. That holds for first derivatives only.
"""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING

from arrayx._control.bodies import STEEP
from arrayx._derivatives.activity import Activity, Shadowing, joins_of
from arrayx._derivatives.composing import Composer, is_dot
from arrayx._derivatives.timeline import is_severed
from arrayx._dtypes import bool as bool_
from arrayx._procedures.aliasing import targets_of
from arrayx._procedures.pruning import pruned
from arrayx._procedures.statements import Block, Order, Procedure, Value, walk

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from arrayx._procedures.statements import Operand, Statement
    from arrayx.devices import Device


def _doubtful(block: Block, given: Sequence[int], marks: Activity) -> set[Value]:
    """Return the tracked values that may be constants for a time."""
    found, count = {x for x, mark in zip(block.params, given, strict=True) if marks(x) and not mark}, -1
    while count != (count := len(found)):
        for statement in walk(block):
            if statement.blocks:
                found.update([x for x, y in joins_of(statement) if marks(x) and (y in found or not marks(y))])
            elif is_severed(statement) or found.issuperset(filter(marks, statement.operands)):
                found.update(filter(marks, statement.results))
    return found


class _Flagger(Composer):
    def __init__(self, block: Block, given: Sequence[int], device: Device, is_reverse: bool) -> None:
        super().__init__([x.like() for x in block.params], device)
        self._is_reverse = is_reverse  # a dot's rule for tangents stops nothing
        self._marks = Activity(block, given, Shadowing(block).roots)
        self._doubtful, self.has_changed = _doubtful(block, given, self._marks), False
        self._flags: dict[Value, Operand] = {}  # as the values were set
        self._written: dict[Value, Operand] = {}  # whether a tracked value has been written to a root since

    def places_to_stop(self, statement: Statement) -> list[int]:
        """Return those of the steep factors of a product, whose other factor may be a constant."""
        is_product = statement.name == "multiply" or (self._is_reverse and is_dot(statement))
        if statement.kind != "row" or statement.is_cut or not is_product:
            return []
        args = statement.args
        return [i for i in (0, 1) if self._marks(args[i]) == STEEP and args[1 - i] in self._doubtful]

    def _any(self, flags: Iterable[Operand]) -> Operand:
        return reduce(lambda a, b: self.compute("logical_or", a, b), dict.fromkeys(flags), False)

    def _flag(self, x: Operand) -> Operand:
        if x not in self._doubtful:
            return bool(self._marks(x))
        roots = () if x.shape is None else self._marks.roots(x)
        return self._any([self._flags.get(x, False), *[flag for root, flag in self._written.items() if root in roots]])

    def _roots_written_in(self, statement: Statement) -> list[Value]:
        targets = [x for each in walk(Block([], [statement])) for x in targets_of(each) if not each.is_cut]
        roots = frozenset[Value]().union(*map(self._marks.roots, targets))
        return [root for root in self._written if root in roots]

    def begin(self, values: Iterable[Value], flag: Operand) -> None:
        for x in filter(self._doubtful.__contains__, values):
            self._flags[x] = flag
            if x.shape is not None and x in self._marks.roots(x):
                self._written[x] = False

    def copy(self, statement: Statement) -> Sequence[Operand]:
        if statement.blocks:
            return self._loop(statement) if statement.kind == "loop" else self._branch(statement)
        for root in self._roots_written_in(statement):
            self._written[root] = self._any([self._written[root], self._flag(statement.args[-1])])
        if not self._doubtful.isdisjoint(statement.results):
            self.begin(statement.results, not is_severed(statement) and self._any(map(self._flag, statement.operands)))
        if not (places := self.places_to_stop(statement)):
            return super().copy(statement)
        args = list(self.arguments(statement))
        for i in places:
            if (flag := self._flag(other := statement.args[1 - i])) not in (True, self._flag(statement.args[i])):
                passes = self.apply(
                    "logical_or", self.apply("not_equal", self.typed(other), 0), self.number(flag, bool_)
                )
                self.is_cut, self.has_changed = True, True
                stopped, self.is_cut = self.apply("positive", args[i]), False
                args[i] = self.apply("where", passes, args[i], stopped)
        return self.add("row", statement.name, args, [statement.results[0].like()])

    def _state(self, values: Sequence[Operand], places: Sequence[int], roots: Sequence[Value]) -> list[Operand]:
        return [*[self._flag(values[i]) for i in places], *[self._written[root] for root in roots]]

    def _restore(
        self, values: Sequence[Value], places: Sequence[int], roots: Sequence[Value], state: Sequence[Operand]
    ) -> None:
        self._flags.update(zip([values[i] for i in places], state, strict=False))
        self._written.update(zip(roots, state[len(places) :], strict=True))

    def _branch(self, statement: Statement) -> Sequence[Operand]:
        places = [i for i, y in enumerate(statement.results) if y in self._doubtful]
        roots, before, count = self._roots_written_in(statement), self._written, len(statement.results)
        states = []

        def arm(block: Block) -> list[Operand]:
            self._written = dict(before)
            yields = self.inline(block, ())
            states.append(self._state(block.yields, places, roots))
            return [*yields, *states[-1]]

        (first, second), like = statement.blocks, [*statement.results, *[Value(bool_) for _ in (*places, *roots)]]
        results = self.branch(self.copied(statement.args[0]), like, lambda: arm(first), lambda: arm(second))
        self._written = before
        state = [a if a is b else y for a, b, y in zip(states[0], states[-1], results[count:], strict=True)]
        self._restore(statement.results, places, roots, state)
        return results[:count]

    def _loop(self, statement: Statement) -> Sequence[Operand]:
        (old,), args, count = statement.blocks, self.arguments(statement), len(statement.results)
        places = [i for i, x in enumerate(old.params[1:]) if x in self._doubtful]
        roots = [root for root in self._roots_written_in(statement) if self._written[root] is not True]
        first, before = self._state(statement.args[3:], places, roots), self._written
        flags, counter = [Value(bool_) for _ in first], self.counter(*args[:3])
        with self.inside(Block([counter, *[x.like() for x in old.params[1:]]])) as block:
            self._written = dict(before)
            self._restore(old.params[1:], places, roots, flags)
            block.yields = self.inline(old, block.params)
            last = self._state(old.yields[1:], places, roots)
        # A flag that any turn sets follows from the counter, and so needs no log. A parallel loop can carry no other.
        carried = [i for i, flag in enumerate(last) if flag is not True and statement.name == Order.SERIAL]
        with self.inside(Block()) as start:
            for i, flag in enumerate(flags):
                if i not in carried:
                    is_later = self.number(self.compute("not_equal", counter, args[0]), bool_)
                    self.add("row", "logical_or", (self.number(first[i], bool_), is_later), [flag])
        block.statements[:0] = start.statements
        block.params += [flags[i] for i in carried]
        block.yields += [last[i] for i in carried]
        given = [self.number(first[i], bool_) for i in carried]
        results = self.add("loop", statement.name, (*args, *given), [x.like() for x in block.params[1:]], [block])
        has_run, ends = self.compute("greater", self.turns(*args[:3]), 0), iter(results[count:])
        state = [next(ends) if i in carried else self._any([flag, has_run]) for i, flag in enumerate(first)]
        self._written = before
        self._restore(statement.results, places, roots, state)
        return results[:count]


def with_constant_zeros(procedure: Procedure, device: Device, marks: Sequence[int], is_reverse: bool) -> Procedure:
    """Return one with the same results, whose first derivatives stop at constant zeros as eager ones do."""
    old = procedure.block
    writer = _Flagger(old, marks, device, is_reverse)
    if not any(map(writer.places_to_stop, walk(old))):
        return procedure
    writer.begin(old.params, False)
    writer.block.yields = writer.inline(old, writer.block.params)
    if not writer.has_changed:
        return procedure
    block = pruned(Procedure(writer.block, procedure.written, procedure.outputs)).block
    copier = Composer([x.like() for x in block.params], device)  # pruning leaves older statements as sources
    copier.block.yields = copier.inline(block, copier.block.params)
    return Procedure(copier.block, procedure.written, procedure.outputs)
