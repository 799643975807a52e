"""Staging a statement that a compiled function offers, and running the procedure that it becomes."""

from __future__ import annotations

import ast
from functools import partial
from types import CellType, GeneratorType
from typing import TYPE_CHECKING, Any

from arrayx._control.effects import reachable
from arrayx._control.flow import writing
from arrayx._dispatch.stand_ins import ABSENT
from arrayx._graph.hosts import Unrolled, current_host
from arrayx._observer import known
from arrayx._operands.conversion import is_array
from arrayx._procedures.statements import Value, values_in
from arrayx._recording.numbers import Staged
from arrayx._recording.stage import current_stage, record
from arrayx._staging import observed
from arrayx._staging.explicit import Explicit
from arrayx._staging.expressions import Interpreter, cells_of, is_hooked
from arrayx._staging.flows import RESULT, Exit, Outcome, Raises, only
from arrayx._staging.forms import UNBOUND, Perhaps
from arrayx._staging.frames import Session, contents, fill, is_staged
from arrayx._staging.functions import number_of
from arrayx._staging.leaving import leaving
from arrayx._staging.optional import OrNone
from arrayx._staging.passing import settled
from arrayx._staging.pieces import TRUTH, VALUE
from arrayx._staging.regular import run
from arrayx._staging.scopes import has_own, own_nodes, reads_in
from arrayx._staging.source import scope_of
from arrayx._staging.tables import are_numpys
from arrayx._transforms import trees
from arrayx.devices import as_device

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from arrayx._procedures.statements import Block
    from arrayx._recording.stage import Stage
    from arrayx._staging.flows import Flow

    Interpret = Callable[[Interpreter, Any], Flow]


def _is_in_order(block: Block, around: set[Value]) -> bool:
    """Whether each value is set before its uses, as it is unless an object took one out of its block."""
    seen = around | set(block.params)
    for statement in block.statements:
        if not seen.issuperset(statement.operands) or not all(_is_in_order(x, seen) for x in statement.blocks):
            return False
        seen.update(statement.results)
    return seen.issuperset(values_in(block.yields))


class _Region:
    def __init__(self, function: Any, node: Any, variables: Mapping[str, Any], cells: Mapping[str, CellType]) -> None:
        scope = scope_of(function)
        assert scope is not None
        self._function, self.scope, self._node = function, scope, node
        self._cells = {name: CellType(variables[name]) if name in variables else CellType() for name in scope.names}
        self._cells |= cells_of(function) | dict(cells)
        is_statement = isinstance(node, ast.stmt)
        self._start = scope.before[node] if is_statement else reads_in(node) | scope.always
        self._live = {Exit.NEXT: scope.after.get(node, scope.always), Exit.RETURN: scope.at_return}
        if is_statement and (loop := scope.loop_around(node)) is not None:  # a `finally` may come before either
            self._live |= {Exit.BREAK: scope.after[loop] | scope.last, Exit.CONTINUE: scope.heads[loop] | scope.last}
        self._live[Exit.RETURN] |= scope.last
        self._exit, self._names = Exit.NEXT, list[str]()

    def statement(self, frame: Interpreter, head: Any) -> Flow:
        scope, node = self.scope, self._node
        live, rest = self._live, None
        if any(type(each) is ast.Return for each in own_nodes([node])):
            rest = scope.rest_after(node)
        elif has_own(ast.Continue, [node]) and not has_own(ast.Break, [node]):
            rest = scope.rest_after(node, within_turn=True)
        if head is ABSENT:
            return frame.block([node, *(rest or ())], live)
        if isinstance(node, ast.If):
            return frame.conditional(node, frame.truth(head), rest or (), live, False)
        flow = frame.loop(node, live, head)
        return frame.go_on(flow, rest, live, False) if rest else flow

    def expression(self, is_test: bool, is_number: bool, frame: Interpreter, head: Any) -> Flow:
        thing = frame.evaluate(
            self._node, TRUTH if is_test else VALUE, number_of(frame.stage, head) if is_number else head
        )
        if is_test and type(thing := frame.truth(thing)) is Value:
            thing = frame.stage.array_for(thing)
        fill(frame.cells[RESULT], thing)
        return only(Exit.RETURN)

    def _changes(self, stage: Stage, interpret: Interpret, head: Any) -> list[Any]:
        """Stage it, and return what the variables in `_names` then hold. The cells are left as they were."""
        session = self._session = Session(stage)
        frame = Interpreter(session, self._function, self.scope, self._cells, None)
        before, frame.offered = frame.things(), self._node
        frame.leaving = frozenset[str]().union(*self._live.values())
        session.frames.append(frame)
        frame.at(self._node)
        for helper in (observed.call, observed.advance, observed.item):
            stage.root.enter(self._function, helper.__code__)
        try:
            with writing(stage, Explicit(session.frames)):
                self._exit, *others = interpret(frame, head)
            after = frame.things()
        except Raises as raises:
            raise Unrolled(f"raises {raises.what}", raises.origin) from None
        finally:
            frame.put(before)
            frame.at(self._node)
            origin, variables = frame.origin, frame.variables
            session.close()
        if others:
            raise Unrolled("leaves a loop, a `with` or a `try` around it, depending on values", origin)
        live = self._live[self._exit]
        triples = zip(variables, before, after, strict=True)
        changed = {name: new for (name, _), old, new in triples if new is not old and name and name in live}
        self._names = list(changed)
        return list(changed.values())

    def _require_plain(self, stage: Stage, thing: Any, old: set[int]) -> None:
        """Refuse an object that would take stand-ins out of the stage, or the cells of its variables."""
        thing = thing.thing if type(thing) is Perhaps else thing
        if is_array(thing) or isinstance(thing, Staged) or type(thing) in known.ATOMS or stage.root.is_outside(thing):
            return
        if (children := trees.parts_of(thing)) is not None:
            for child in children.values():
                self._require_plain(stage, child, old)
            return
        for held, nature in reachable([thing], lambda x: id(x) in old or stage.root.is_outside(x), False):
            is_made = isinstance(held, Staged) or (nature == known.ARRAY and not stage.is_foreign(held))
            if is_made or nature == known.FUNCTION or type(held) is GeneratorType or is_hooked(held):
                raise stage.refuse(f"leaves a new {type(thing).__name__} that holds its variables")

    def _yields(self, interpret: Interpret, head: Any, sources: list[Any], stage: Stage) -> list[Value]:
        things = self._changes(stage, interpret, head)
        self._optional = [place for place, thing in enumerate(things) if type(thing) is OrNone]
        things = [thing.held if type(thing) is OrNone else thing for thing in things]
        if not all(is_staged(x) or type(x) in known.ATOMS for x in things):
            old = {id(x) for x, _ in reachable(sources, stage.root.is_outside, False)}
            for thing in things:
                self._require_plain(stage, thing, old)
        values, self._make = leaving(stage, things)
        numbers = {thing.number for thing in things if isinstance(thing, Staged)}
        if self._session.ndarrays and are_numpys(
            [x for x in values if x not in numbers], stage.top, self._session.ndarrays
        ):
            raise stage.refuse("leaves what it computed from an array of NumPy's alone")
        return values

    def _outcome(self, things: Sequence[Any]) -> Outcome:
        assigned = dict(zip(self._names, things, strict=True))
        value = assigned.pop(RESULT, None)
        for name, thing in assigned.items():
            fill(self._cells[name], thing)
        return Outcome({name: ABSENT if x is UNBOUND else x for name, x in assigned.items()}, self._exit, value)

    def perform(self, interpret: Interpret, head: Any) -> Outcome:
        if (stage := current_stage()) is not None:
            changes = self._changes(stage, interpret, head)
            if OrNone in map(type, changes):
                raise stage.refuse("leaves a variable that may be None")
            return self._outcome([settled(stage, thing) for thing in changes])
        host, cells = current_host(), [self._cells[name] for name in sorted(self._start & self.scope.names)]
        assert host is not None
        sources = [head, *[contents(cell) for cell in cells if not host.is_outside(cell)]]
        device = next((x.device for x in sources if is_array(x)), None) or as_device(None)
        recorded = record(partial(self._yields, interpret, head, sources), sources, device)
        if not _is_in_order(recorded.procedure.block, set()):
            origin = self._function.__code__.co_filename, self._node.lineno
            raise Unrolled("has an object that holds a value of an earlier turn, or of one arm", origin)
        results = recorded.store(run(recorded.procedure, recorded.operands, device))
        for origin, why in self._session.serial.items():
            host.note_serial(why, origin)
        things = enumerate(self._make(results))
        return self._outcome([None if x is UNBOUND and place in self._optional else x for place, x in things])


def offer(
    function: Any, statement: ast.stmt, variables: Mapping[str, Any], cells: Mapping[str, CellType], head: Any = ABSENT
) -> Outcome:
    """Do what a statement of `tree_of(function)` does, as one operation of the running trace, or raise `Unrolled`.

    `variables` are the frame's bound ones, and `cells` those that it shares. `head` is its test or its iterable,
    if that has been evaluated. A statement that may return takes the rest of the function with it.
    """
    region = _Region(function, statement, variables, cells)
    return region.perform(region.statement, head)


def offer_expression(
    function: Any,
    expression: ast.expr,
    variables: Mapping[str, Any],
    cells: Mapping[str, CellType],
    head: Any,
    is_test: bool,
    is_number: bool = False,
) -> Any:
    """Likewise return the value of an expression with no `:=`, in which `GIVEN` is `head`, or else its truth.

    With `is_number`, `head` is a scalar that stands for one of Python's numbers.
    """
    region = _Region(function, expression, variables, cells)
    return region.perform(partial(region.expression, is_test, is_number), head).value
