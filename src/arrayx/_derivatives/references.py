"""Making plain which memory each reference is to, so that reverse mode can find it again.

Afterwards, an array that a loop carries or a branch yields is *own*: no write is seen through both it and another, so
it counts as new memory that holds a copy. Any other reference becomes an integer tag, by which a *select* chooses among
arrays from before the statement, views of those, and an own array.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from arrayx._derivatives.activity import joins_of
from arrayx._derivatives.composing import Composer, is_array, repeats_elements
from arrayx._derivatives.timeline import SELECT, Timeline, base_of
from arrayx._dtypes import int64
from arrayx._graph.hosts import Unrolled
from arrayx._observer.frames import users_line
from arrayx._procedures.aliasing import Aliasing
from arrayx._procedures.statements import Block, Procedure, Value, substituted, values_in, walk

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from arrayx._derivatives.composing import Extents
    from arrayx._procedures.statements import Operand, Statement
    from arrayx.devices import Device


class Separated(NamedTuple):
    procedure: Procedure
    timeline: Timeline
    extents: dict[Value, Extents]  # the lengths of every array
    stops: dict[Statement, Operand]  # of each loop, the `stop` of a range of the turns that it took


class _Option(NamedTuple):
    """What a reference may be. `origin` is a value of the old procedure."""

    origin: Value
    own: Value | None = None
    numbers: Sequence[Operand] | None = None  # for a view that is made anew, what its starts and lengths depend on


@dataclass
class _Slot:
    """A tagged array. It is passed as a tag, the numbers of each of the `views`, and perhaps an own array."""

    like: Value
    outside: list[Value] = field(default_factory=list)
    views: list[Value] = field(default_factory=list)
    has_own: bool = False

    def values(self) -> list[Value]:
        count = 1 + sum(len(_numbers_of(x)) for x in self.views)
        return [*[Value(int64) for _ in range(count)], *[self.like.like()] * self.has_own]


class _Passed(NamedTuple):
    tag: Operand
    numbers: dict[Value, Sequence[Operand]]
    own: Value | None
    memory: frozenset[Value]  # what the own array may be, in the old procedure


def _numbers_of(view: Value) -> list[Value]:
    assert view.source is not None
    return list(dict.fromkeys(values_in(view.source.args[1:])))


def _refusal(statement: Statement) -> Unrolled:
    return Unrolled(
        "is differentiated, and passes on arrays that share memory which it writes to", statement.origin or users_line()
    )


class _Separator(Composer):
    def __init__(self, block: Block, device: Device) -> None:
        super().__init__([x.like() for x in block.params], device)
        self._roots, self._timeline = Aliasing(block).roots, Timeline(block)
        self._joins: dict[Value, list[Value]] = {}
        self._results: dict[Value, Value] = {}  # by the parameter of a loop
        for statement in walk(block):
            for x, given in joins_of(statement):
                self._joins.setdefault(x, []).append(given)
            if statement.kind == "loop":
                self._results.update(zip(statement.blocks[0].params[1:], statement.results, strict=True))
        self._slots: dict[Value, _Slot | None] = {}
        self._selects: dict[Value, tuple[Operand, list[_Option]]] = {}  # by the old value
        self.stops: dict[Statement, Operand] = {}

    # Choosing

    def _is_as_good_as_a_copy(self, y: Value, statement: Statement) -> bool:
        """Whether its memory is written only before it is passed on."""
        place, timeline = statement.results.index(y), self._timeline
        roots = self._roots(y).union(*map(self._roots, statement.blocks[0].params[place + 1 : place + 2]))
        for write, target in timeline.writes:
            for root in roots & self._roots(target):
                is_earlier = timeline.is_within(root, statement) or timeline.time(write, root) < timeline.time(
                    statement, root
                )
                if base_of(target) is not root or not is_earlier:
                    return False
        return True

    def _origins(self, y: Value, statement: Statement) -> list[Value]:
        """Return what a result may be, looking through the tagged arrays within its statement."""
        seen, pending, found = {y}, [y], list[Value]()
        while pending:
            for x in self._joins[pending.pop()]:
                if x not in seen:
                    seen.add(x)
                    result = self._results.get(x, x)
                    is_passed = x in self._joins and self._timeline.is_within(x, statement)
                    (pending if is_passed and (result.source is statement or self._slot(result)) else found).append(x)
        return found

    def _slot(self, y: Value) -> _Slot | None:
        """Return how a result is tagged, or None if it is passed as it is."""
        if y not in self._slots:
            self._slots[y] = None if y.shape is None else self._chosen(y)
        return self._slots[y]

    def _chosen(self, y: Value) -> _Slot | None:
        statement, is_within = y.source, self._timeline.is_within
        assert statement is not None
        origins, slot = self._origins(y, statement), _Slot(y)
        is_awkward = any(is_within(x, statement) or repeats_elements(x) for x in origins)
        if is_awkward and self._is_as_good_as_a_copy(y, statement):
            return None
        for x in origins:
            if repeats_elements(x):
                raise _refusal(statement)
            if not is_within(x, statement):
                slot.outside.append(x)
            elif x in self._joins or all(is_within(root, statement) for root in self._roots(x)):
                slot.has_own = True
            elif (
                x.source and x.source.kind == "view" and not (x.source.is_cut or is_within(x.source.args[0], statement))
            ):
                slot.views.append(x)
            else:
                raise _refusal(statement)
        return slot

    # Selects

    def _select(self, tag: Operand, like: Value, arms: Mapping[int, Callable[[], Value]]) -> Value:
        """The last arm also stands for any other tag."""
        (key, first), *others = arms.items()
        if type(condition := self.compute("equal", tag, key) if others else True) is not Value:
            return first() if condition else self._select(tag, like, dict(others))
        (y,) = self.branch(condition, [like], lambda: [first()], lambda: [self._select(tag, like, dict(others))])
        y.source.name = SELECT
        return y  # type: ignore[no-any-return]

    def _array_of(self, option: _Option) -> Value:
        if option.numbers is None:
            return option.own or self.copies[option.origin]
        assert option.origin.source is not None
        base, *rest = option.origin.source.args
        numbers = dict(zip(_numbers_of(option.origin), option.numbers, strict=True))
        return self.view(self.copies[base], *substituted(rest, numbers))

    def _bind(self, values: Sequence[Value], slots: Sequence[_Slot | None], given: Sequence[Operand]) -> None:
        remaining = iter(given)
        for x, slot in zip(values, slots, strict=True):
            self.copies[x] = tag = next(remaining)
            if slot is not None:
                options = [_Option(each) for each in slot.outside]
                options += [_Option(each, None, [next(remaining) for _ in _numbers_of(each)]) for each in slot.views]
                if slot.has_own:
                    options.append(_Option(x, self._measured(next(remaining))))
                self._selects[x] = tag, options
                arms = {i: partial(self._array_of, each) for i, each in enumerate(options)}
                self.copies[x] = self._select(tag, x, arms)
            self._measured(self.copies[x])

    def _either(self, tag: Operand, choices: dict[int, Operand]) -> Operand:
        *others, (_, result) = choices.items()
        for key, x in others:
            result = self.compute("where", self.compute("equal", tag, key), x, result)
        return result

    def _resolved(self, option: _Option, slot: _Slot) -> _Passed:
        x, last = option.origin, len(slot.outside) + len(slot.views)
        if option.own is not None:
            return _Passed(last, {}, option.own, frozenset((x,)))
        if x in slot.outside:
            return _Passed(slot.outside.index(x), {}, None, frozenset())
        if x in slot.views:
            numbers = self.copied(_numbers_of(x)) if option.numbers is None else option.numbers
            return _Passed(len(slot.outside) + slot.views.index(x), {x: numbers}, None, frozenset())
        if x not in self._selects:
            if option.numbers is not None:
                raise _refusal(slot.like.source)  # type: ignore[arg-type]
            memory = frozenset((x,)) if x in self._joins else self._roots(x) | {base_of(x)}
            return _Passed(last, {}, self.copies[x], memory)
        tag, options = self._selects[x]
        each = dict(enumerate([self._resolved(option, slot) for option in options]))
        numbers = {
            view: [
                self._either(tag, {key: one.numbers[view][i] for key, one in each.items() if view in one.numbers})
                for i in range(len(_numbers_of(view)))
            ]
            for view in slot.views
            if any(view in one.numbers for one in each.values())
        }
        owns = {key: lambda own=one.own: own for key, one in each.items() if one.own is not None}
        return _Passed(
            self._either(tag, {key: one.tag for key, one in each.items()}),
            numbers,
            self._measured(self._select(tag, x, owns)) if owns else None,
            frozenset[Value]().union(*[one.memory for one in each.values()]),
        )

    def _passed(self, given: Sequence[Operand], slots: Sequence[_Slot | None]) -> list[Operand]:
        """Where a slot's own array is not in use, an empty one stands in its place."""
        operands, taken = list["Operand"](), set[Value]()
        for x, slot in zip(given, slots, strict=True):
            if slot is None:
                operands.append(self.copied(x))
                continue
            tag, numbers, own, memory = self._resolved(_Option(x), slot)
            if taken & memory:
                raise _refusal(slot.like.source)  # type: ignore[arg-type]
            taken |= memory
            operands += [tag, *[n for view in slot.views for n in numbers.get(view, [0] * len(_numbers_of(view)))]]
            if slot.has_own:
                lengths = [length or 0 for length in slot.like.shape or ()]
                operands.append(own or self._measured(self.new("empty", lengths, x.dtype, self.device)))
        return operands

    # Copying

    def _measured(self, x: Operand) -> Operand:
        if is_array(x) and x not in self.extents:
            self.extents[x] = self.lengths(x)
        return x

    def follow(self, block: Block) -> None:
        for statement in block.statements:
            self.origin = statement.origin
            if statement.blocks:
                slots = list(map(self._slot, statement.results))
                pairs = zip(statement.results, slots, strict=True)
                like = [x for y, slot in pairs for x in (slot.values() if slot else [y.like()])]
                found = (self._loop if statement.kind == "loop" else self._branch)(statement, slots, like)
                self._bind(statement.results, slots, found)
            else:
                self.is_cut = statement.is_cut
                self.copies.update(zip(statement.results, map(self._measured, self.copy(statement)), strict=True))
                self.is_cut = False

    def _branch(self, statement: Statement, slots: list[_Slot | None], like: list[Value]) -> Sequence[Operand]:
        def arm(block: Block) -> list[Operand]:
            self.follow(block)
            return self._passed(block.yields, slots)

        first, second = statement.blocks
        return self.branch(self.copied(statement.args[0]), like, lambda: arm(first), lambda: arm(second))

    def _loop(self, statement: Statement, slots: list[_Slot | None], like: list[Value]) -> Sequence[Operand]:
        old, (start, stop, step) = statement.blocks[0], self.copied(statement.args[:3])
        first, counter = self._passed(statement.args[3:], slots), self.counter(start, stop, step)
        with self.inside(Block([counter, *[x.like() for x in like]])) as block:
            self.copies[old.params[0]] = counter
            self._bind(old.params[1:], slots, block.params[1:])
            self.follow(old)
            block.yields = [self.copied(old.yields[0]), *self._passed(old.yields[1:], slots)]
            if may_break := block.yields[0] is not True:
                block.params.append(Value(int64))
                block.yields.append(self.exact("add", counter, 1 if step > 0 else -1))
        args = start, stop, step, *first, *[start] * may_break
        results = self.add("loop", statement.name, args, [x.like() for x in block.params[1:]], [block])
        self.stops[self.block.statements[-1]] = results[-1] if may_break else stop
        return results[: len(like)]


def separated(procedure: Procedure, device: Device) -> Separated:
    writer = _Separator(procedure.block, device)
    writer.copies.update(zip(procedure.block.params, writer.block.params, strict=True))
    writer.follow(procedure.block)
    writer.block.yields = writer.copied(procedure.block.yields)
    new = Procedure(writer.block, procedure.written, procedure.outputs)
    return Separated(new, Timeline(new.block), writer.extents, writer.stops)
