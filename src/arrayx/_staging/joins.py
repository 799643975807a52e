"""Writing a branch or a loop, and giving the variables what they hold where its paths join."""

from __future__ import annotations

import ast
from contextlib import suppress
from functools import reduce
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._dtypes import bool as bool_
from arrayx._graph.hosts import Unrolled
from arrayx._procedures.statements import Block, Order, Value
from arrayx._staging.flows import CHOICE, RESULT, Exit, Raises, only, without
from arrayx._staging.forms import UNBOUND, Either, Maybe, Same, Tree
from arrayx._staging.frames import Frame, contents, fill
from arrayx._staging.guesses import guessed, is_tight
from arrayx._staging.optional import (
    Optional,
    OrNone,
    fillers,
    form_of,
    joined,
    lasting,
    operands_of,
    rebuilt,
    values_for,
)

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Sequence

    from arrayx._procedures.statements import Operand
    from arrayx._staging.flows import Flow, Live
    from arrayx._staging.optional import Form
    from arrayx._staging.scopes import Names

_MOST_PASSES = 12  # over the body of one loop


class Unjoined(Unrolled):
    """A variable is one kind of thing on one path, and another on the other."""


class Unlike(Unrolled):
    """A loop's first turn makes a variable into another kind of thing."""


class Path(NamedTuple):
    """A block, and how things stand at its end."""

    block: Block
    flow: Flow
    things: list[Any]


class Loop(NamedTuple):
    bounds: tuple[Operand, Operand, int]
    turn: Callable[[Value], Flow]
    start: Names  # what is live as a turn begins
    live: Live  # and as it ends
    finish: Names | None  # and after a loop of no turns, unless there is sure to be one
    told: tuple[Exit, ...]  # the early exits that must be told from its normal end
    key: Any
    held: Sequence[Any] = ()  # objects that a turn can come to, beside the variables


def _is_plain(form: Form) -> bool:
    """Whether it holds no object that belongs to one pass over the statements around it."""
    if isinstance(form, Either | Maybe | Optional):
        return _is_plain(form.lower if isinstance(form, Either) else form.inner)
    return type(form.thing) in (bool, int, float, complex) if type(form) is Same else type(form) is not Tree


def _has_either(form: Form) -> bool:
    inner = form.children if type(form) is Tree else (form.inner,) if isinstance(form, Maybe | Optional) else ()
    return type(form) is Either or any(map(_has_either, inner))


def _implied(condition: Operand, holds: bool) -> dict[Value, bool]:
    """Return the flags that are known where a condition holds, or where it does not."""
    if type(condition) is not Value:
        return {}
    known, source = {condition: holds}, condition.source
    if source is not None and source.name == "logical_not":
        return known | _implied(source.args[0], not holds)
    if source is not None and source.kind == "branch":  # as `and` and `or` are
        for place, block in enumerate(source.blocks):
            given = block.yields[source.results.index(condition)]
            if type(given) is Value and given.low == given.high != holds:
                known |= _implied(source.args[0], bool(place))
    return known


class Joins(Frame):
    def negated(self, flag: Operand) -> Operand:
        source = flag.source if type(flag) is Value else None
        is_double = source is not None and source.name == "logical_not" and source.args[0].dtype is bool_
        return source.args[0] if source and is_double else self.writer.compute("logical_not", flag)

    def completed(self, flow: Flow, way: Exit) -> Flow:
        """Add the way that is taken when no other is."""
        flags = list(flow.values()) or [False]
        return flow | {way: self.negated(reduce(lambda a, b: self.writer.compute("logical_or", a, b), flags))}

    def renamed(self, flow: Flow, old: Exit, new: Exit) -> Flow:
        if old not in flow or new not in flow:
            return {new if way is old else way: flag for way, flag in flow.items()}
        return self.completed({way: flag for way, flag in flow.items() if way not in (old, new)}, new)

    def _is_needed(self, place: int, flow: Flow, live: Live) -> bool:
        return any(self.is_live(place, live[way]) for way in flow)

    def _form(self, path: Path, place: int) -> Form:
        with self.writer.inside(path.block):
            return form_of(self.stage, path.things[place])

    def _kept(self, path: Path, place: int, before: Sequence[Any]) -> Form:
        """Return the form of a variable that matters on one path alone."""
        form = self._form(path, place)
        return form if any(path.things[place] is thing for thing in before) else lasting(form)

    def _joined(self, first: Form, second: Form, place: int, kind: type[Unrolled] = Unjoined) -> Form:
        """A loop whose first turn replaces None is better peeled."""
        failure, name = self.stage.failure, self.variables[place][0]
        is_own = name is not None and name != CHOICE and name not in self.scope.shared
        try:
            return joined(self.stage, first, second, is_own and kind is Unjoined)
        except Unrolled as why:
            self.stage.failure = failure
            named = "a result" if name in (CHOICE, RESULT) else f"a variable, {name}," if name else "a variable"
            raise kind(why.reason.replace("a variable", named), self.origin) from None

    def _operands(self, thing: Any, form: Form, is_needed: bool) -> list[Operand]:
        """What nothing will read stays as it is, if it can."""
        if not values_for(form):
            return []
        if is_needed or (thing is not UNBOUND and lasting(form_of(self.stage, thing)) == form):
            return operands_of(self.stage, thing, form)
        return fillers(self.stage, form)

    def _bind(self, things: list[Any], forms: dict[int, Form], values: Iterator[Value]) -> None:
        for place, form in forms.items():
            things[place] = rebuilt(self.stage, form, list(islice(values, len(values_for(form)))))
        self.put(things)

    # Branches

    def branch(
        self, condition: Operand, arms: Sequence[Callable[[], Flow]], start: Names, live: Live, held: Iterable[Any] = ()
    ) -> Flow:
        """Stage the first of two arms for where a condition holds, and the second for where it does not."""
        if type(condition) is not Value:
            return arms[not condition]()
        node, paths = self.node, list[Path]()
        for place, arm in enumerate(arms):
            try:
                with self.writer.inside(Block()) as block, self.undone(start, held):
                    try:
                        paths.append(Path(block, *self._arm(arm, condition, not place)))
                    finally:
                        self.at(node)
            except Raises as raises:
                self.avoid(self.negated(condition) if place else condition, raises)
                return arms[1 - place]()
        return self._merge(condition, paths, live)

    def narrow(self, condition: Operand, holds: bool) -> None:
        """A variable that a condition tests for None is now known to be that, or not to be."""
        for _, cell in self.variables:
            if type(x := contents(cell)) is OrNone and x.held.flag in (known := _implied(condition, holds)):
                fill(cell, x.held.thing if known[x.held.flag] else None)

    def _arm(self, arm: Callable[[], Flow], condition: Value, holds: bool) -> tuple[Flow, list[Any]]:
        before = self.things()
        self.narrow(condition, holds)
        narrowed, flow = self.things(), arm()
        return flow, [x if z is y else z for x, y, z in zip(before, narrowed, self.things(), strict=True)]

    def avoid(self, condition: Operand, raises: Raises) -> None:
        self.writer.origin = raises.origin
        self.writer.check(self.negated(condition), f"raises {raises.what}")
        self.narrow(condition, False)
        self.at(self.node)

    def _merge(self, condition: Value, paths: list[Path], live: Live) -> Flow:
        things, forms = self.things(), dict[int, "Form"]()
        before = list(things)
        for place, thing in enumerate(before):
            if all(path.things[place] is thing for path in paths):
                continue
            needing = [path for path in paths if self._is_needed(place, path.flow, live)]
            if len(needing) == 2:
                forms[place] = self._joined(self._form(paths[0], place), self._form(paths[1], place), place)
            elif needing:
                forms[place] = self._kept(needing[0], place, before)
            else:
                things[place] = UNBOUND
        ways = [way for way in Exit if any(way in path.flow for path in paths)]
        pairs = {way: tuple([path.flow.get(way, False) for path in paths]) for way in ways}
        ways.sort(key=lambda way: any(type(flag) is Value for flag in pairs[way]))
        yielded = [way for way in ways[:-1] if any(type(flag) is Value for flag in pairs[way])]
        for path in paths:
            with self.writer.inside(path.block) as block:
                block.yields = [self.writer.number(path.flow.get(way, False), bool_) for way in yielded]
                for place, form in forms.items():
                    block.yields += self._operands(path.things[place], form, self._is_needed(place, path.flow, live))
        likes = [*[Value(bool_) for _ in yielded], *[x for form in forms.values() for x in values_for(form)]]
        results = iter(self._chosen(condition, paths, likes, any(map(_has_either, forms.values()))))
        flow: Flow = {}
        for way in ways[:-1]:
            flow[way] = next(results) if way in yielded else condition if pairs[way][0] else self.negated(condition)
        self._bind(things, forms, results)
        return self.completed(flow, ways[-1])

    def _chosen(self, condition: Value, paths: list[Path], likes: list[Value], has_either: bool) -> list[Value]:
        """Arms that compute nothing need no branch."""
        writer, blocks = self.writer, [path.block for path in paths]
        within = [*blocks[0].statements, *blocks[1].statements]
        if has_either or any(x.shape is not None for x in likes) or any(each.kind != "constant" for each in within):
            return writer.add("branch", "", (condition,), likes, blocks)
        constants = {each.results[0]: each.args[0] for each in within}
        chosen = []
        for like, *pair in zip(likes, blocks[0].yields, blocks[1].yields, strict=True):
            x, y = (writer.number(constants.get(each, each), like.dtype) for each in pair)
            chosen.append(x if x is y else writer.number(writer.compute("where", condition, x, y), like.dtype))
        return chosen

    def then(self, flow: Flow, rest: Callable[[], Flow], start: Names, live: Live) -> Flow:
        """Stage what follows some statements, for where they end in the ordinary way."""
        if Exit.NEXT not in flow:
            return flow
        everything = start.union(*[live[way] for way in flow])
        return self.branch(flow[Exit.NEXT], (rest, lambda: without(flow, Exit.NEXT)), everything, live)

    # Loops

    def repeat(self, loop: Loop) -> Flow:
        """Stage a turn again until the forms of its variables are those that it leaves them in."""
        if loop.key not in self.session.forms and (flow := self._as_guessed(loop)) is not None:
            return flow
        before, remembered = self.things(), self.session.forms.get(loop.key, {})
        self.session.forms[loop.key] = {}
        forms: dict[int, Form] = {}
        for place, form in remembered.items():
            with suppress(Unlike):
                forms[place] = self._joined(form_of(self.stage, before[place]), form, place, Unlike)
        try:
            for _ in range(_MOST_PASSES):
                path, entered = self._turn(loop, forms)
                if not self._widen(loop, path, entered, forms):
                    return self._close(loop, path, forms)
        except Unlike:
            if not remembered:
                raise
            return self.repeat(loop)
        raise self.refuse("has variables that go on changing their kinds")

    def _as_guessed(self, loop: Loop) -> Flow | None:
        """Write a loop if the forms that are guessed prove to be those that it needs."""
        before, failure = self.things(), self.stage.failure
        try:
            if not isinstance(self.node, ast.For | ast.While) or not (forms := guessed(self, self.node, loop.start)):
                return None
            path, entered = self._turn(loop, forms)
            for place, form in forms.items():
                last = self._form(path, place)
                is_changed = path.things[place] is not entered[place] and is_tight(lasting(last))
                if not is_changed or joined(self.stage, form_of(self.stage, before[place]), last) != form:
                    return None
            if self._widen(loop, path, entered, forms):
                self._remember(loop, forms)
                return None
        except Unrolled:
            self.stage.failure = failure
            return None
        return self._close(loop, path, forms)

    def _remember(self, loop: Loop, forms: dict[int, Form]) -> None:
        self.session.forms[loop.key] = {place: form for place, form in forms.items() if _is_plain(form)}

    def _turn(self, loop: Loop, forms: dict[int, Form]) -> tuple[Path, list[Any]]:
        params, node = [x for form in forms.values() for x in values_for(form)], self.node
        with (
            self.writer.inside(Block([self.writer.counter(*loop.bounds), *params])) as block,
            self.undone(loop.start, loop.held),
        ):
            try:
                self._bind(entered := self.things(), forms, iter(params))
                return Path(block, loop.turn(block.params[0]), self.things()), entered
            except Unlike as why:  # which is an inner loop's
                raise Unrolled(why.reason, why.origin) from None
            finally:
                self.at(node)

    def _widen(self, loop: Loop, path: Path, entered: list[Any], forms: dict[int, Form]) -> bool:
        is_wider = False
        for place, (first, last) in enumerate(zip(entered, path.things, strict=True)):
            if last is not first and self.is_live(place, loop.start) and self._is_needed(place, path.flow, loop.live):
                old = forms[place] if place in forms else form_of(self.stage, first)
                if (new := self._joined(old, self._form(path, place), place, Unlike)) != old:
                    forms[place], is_wider = new, True
        return is_wider

    def _close(self, loop: Loop, path: Path, carried: dict[int, Form]) -> Flow:
        """Variables that a turn sets before it reads them are carried too, if they are read after the loop."""
        writer, things, forms, first = self.writer, self.things(), dict(carried), list[Any]()
        before, block = list(things), path.block
        self._remember(loop, carried)
        for place, form in carried.items():
            first += operands_of(self.stage, before[place], form)
        for place, thing in enumerate(before):
            if place in carried or path.things[place] is thing:
                continue
            if not self._is_needed(place, path.flow, loop.live):
                things[place] = thing if self.is_live(place, loop.start) else UNBOUND
            elif not self.is_live(place, loop.start):
                form = self._kept(path, place, before)
                if is_needed := loop.finish is not None and self.is_live(place, loop.finish):
                    form = self._joined(form_of(self.stage, thing), form, place)
                forms[place] = form
                first += self._operands(thing, form, is_needed)
                block.params += values_for(form)
        told = [way for way in loop.told if way in path.flow]
        can_finish = Exit.STOP in path.flow or loop.finish is not None
        can_finish |= Exit.NEXT in path.flow and Exit.STOP not in loop.live
        can_finish |= Exit.BREAK in path.flow and Exit.BREAK not in told
        if not (told or can_finish):
            raise self.refuse("never ends")
        last = Exit.NEXT if can_finish else told.pop()
        block.params += [Value(bool_) for _ in told]
        first += [writer.number(False, bool_) for _ in told]
        with writer.inside(block):
            block.yields = [path.flow.get(Exit.NEXT, False)]
            for place, form in forms.items():
                block.yields += self._operands(path.things[place], form, self._is_needed(place, path.flow, loop.live))
            block.yields += [writer.number(path.flow[way], bool_) for way in told]
        results = iter(self.write_loop(loop, first, block))
        self._bind(things, forms, results)
        return self.completed({way: next(results) for way in told}, last) if told else only(last)

    def write_loop(self, loop: Loop, first: list[Operand], block: Block) -> list[Value]:
        results = [x.like() for x in block.params[1:]]
        return self.writer.add("loop", Order.SERIAL, (*loop.bounds, *first), results, [block])
