"""Staging a statement that a compiled function offers, and running the procedure that it becomes."""

from __future__ import annotations

import ast
from types import CellType, GeneratorType
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._control.effects import reachable
from arrayx._control.flow import writing
from arrayx._dispatch.stand_ins import ABSENT
from arrayx._graph.hosts import Unrolled, current_host
from arrayx._observer import known
from arrayx._operands.conversion import is_array
from arrayx._procedures.statements import Value, values_in
from arrayx._recording.numbers import Staged
from arrayx._recording.stage import current_stage, record
from arrayx._staging.explicit import Explicit
from arrayx._staging.expressions import Interpreter, cells_of, is_hooked, scope_of
from arrayx._staging.flows import RESULT, Exit, Raises
from arrayx._staging.forms import UNBOUND, Perhaps, settled
from arrayx._staging.frames import Session, contents, fill
from arrayx._staging.leaving import leaving
from arrayx._staging.regular import run
from arrayx._staging.scopes import own_nodes
from arrayx._transforms import trees
from arrayx.devices import as_device

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from arrayx._procedures.statements import Block
    from arrayx._recording.stage import Stage
    from arrayx._staging.flows import Flow
    from arrayx._staging.scopes import Scope


class Outcome(NamedTuple):
    assigned: dict[str, Any]  # the variables that have changed and may yet be read. ABSENT stands for no value.
    exit: Exit
    value: Any  # what is returned


def _is_in_order(block: Block, around: set[Value]) -> bool:
    """Whether each value is set before its uses, as it is unless an object took one out of its block."""
    seen = around | set(block.params)
    for statement in block.statements:
        if not seen.issuperset(statement.operands) or not all(_is_in_order(x, seen) for x in statement.blocks):
            return False
        seen.update(statement.results)
    return seen.issuperset(values_in(block.yields))


class _Region:
    def __init__(self, function: Any, scope: Scope, statement: ast.stmt, cells: dict[str, CellType], head: Any) -> None:
        self._function, self._scope, self._statement, self._cells, self._head = function, scope, statement, cells, head
        self.exit, self.names = Exit.NEXT, list[str]()
        self.make: Callable[[Sequence[Any]], list[Any]]
        self.session: Session

    def _flow(self, frame: Interpreter) -> Flow:
        scope, node, head = self._scope, self._statement, self._head
        after = scope.after[node]
        live = {Exit.NEXT: after, Exit.BREAK: scope.names, Exit.CONTINUE: scope.names, Exit.RETURN: scope.at_return}
        rest = scope.rest_after(node) if any(type(each) is ast.Return for each in own_nodes([node])) else None
        whole = live if rest is None else live | {Exit.NEXT: scope.always}
        frame.offered = node
        frame.at(node)
        if head is ABSENT or isinstance(node, ast.For):
            return frame.block([node, *(rest or ())], whole)
        if isinstance(node, ast.If):
            return frame.conditional(node, frame.truth(head), rest or (), whole, False)
        assert isinstance(node, ast.While)
        flow = frame.loop(node, live, frame.truth(head))
        return frame.go_on(flow, rest, whole, False) if rest else flow

    def changes(self, stage: Stage) -> list[Any]:
        """Stage it, and return what `names` then hold. The cells are left as they were."""
        self.session = Session(stage)
        frame = Interpreter(self.session, self._function, self._scope, self._cells, None)
        before = frame.things()
        self.session.frames.append(frame)
        try:
            with writing(stage, Explicit(self.session.frames)):
                self.exit, *others = self._flow(frame)
            after = frame.things()
        except Raises as raises:
            raise Unrolled(f"raises {raises.what}", raises.origin) from None
        finally:
            frame.put(before)
        frame.at(self._statement)
        if others:
            raise frame.refuse("leaves a loop, a `with` or a `try` around it, depending on values")
        scope = self._scope
        live = {Exit.NEXT: scope.after[self._statement], Exit.RETURN: scope.at_return}.get(self.exit, scope.names)
        triples = zip(frame.variables, before, after, strict=True)
        changed = {name: new for (name, _), old, new in triples if new is not old and name and name in live}
        self.names = list(changed)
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

    def yields(self, stage: Stage, sources: list[Any]) -> list[Value]:
        things = self.changes(stage)
        if not all(is_array(x) or isinstance(x, Staged) or type(x) in known.ATOMS for x in things):
            old = {id(x) for x, _ in reachable(sources, stage.root.is_outside, False)}
            for thing in things:
                self._require_plain(stage, thing, old)
        values, self.make = leaving(stage, things)
        return values

    def outcome(self, things: Sequence[Any]) -> Outcome:
        assigned = dict(zip(self.names, things, strict=True))
        value = assigned.pop(RESULT, None)
        for name, thing in assigned.items():
            fill(self._cells[name], thing)
        return Outcome({name: ABSENT if x is UNBOUND else x for name, x in assigned.items()}, self.exit, value)


def offer(
    function: Any, statement: ast.AST, variables: Mapping[str, Any], cells: Mapping[str, CellType], head: Any = ABSENT
) -> Outcome:
    """Do what a statement of `tree_of(function)` does, as one operation of the running trace, or raise `Unrolled`.

    `variables` are the frame's bound ones, and `cells` those that it shares. `head` is the value of the statement's
    test, if that has been evaluated. A statement that may return takes the rest of the function with it.
    """
    scope, host = scope_of(function), current_host()
    assert scope is not None and host is not None
    node = statement if isinstance(statement, ast.stmt) else scope.body[0]
    own = {name: CellType(variables[name]) if name in variables else CellType() for name in scope.names}
    own |= cells_of(function) | dict(cells)
    region = _Region(function, scope, node, own, head)
    if (stage := current_stage()) is not None:
        return region.outcome([settled(stage, thing) for thing in region.changes(stage)])
    sources = [
        contents(own[name]) for name in sorted(scope.before[node] & scope.names) if not host.is_outside(own[name])
    ]
    device = next((x.device for x in (head, *sources) if is_array(x)), None) or as_device(None)
    recorded = record(lambda stage: region.yields(stage, sources), sources, device)
    procedure, origin = recorded.procedure, (function.__code__.co_filename, node.lineno)
    if not _is_in_order(procedure.block, set()):
        raise Unrolled("has an object that holds a value of an earlier turn, or of one arm", origin)
    results = recorded.store(run(procedure, recorded.operands, device))
    for origin, why in region.session.serial.items():
        host.note_serial(why, origin)
    return region.outcome(region.make(results))
