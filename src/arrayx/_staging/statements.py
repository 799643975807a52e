"""Interpreting statements. A test that is known is followed as Python would, and any other becomes a branch."""

from __future__ import annotations

import ast
import copy
from functools import partial
from types import CodeType
from typing import TYPE_CHECKING, Any

from arrayx._graph.hosts import MOST_UNROLLED, Unrolled
from arrayx._procedures.statements import HIGHEST, Value
from arrayx._staging import observed
from arrayx._staging.flows import RESULT, Exit, Raises, only
from arrayx._staging.frames import fill, observe
from arrayx._staging.iterables import Grid, Iterables
from arrayx._staging.joins import Joins, Loop, Unlike
from arrayx._staging.parallel import Dependent, as_parallel
from arrayx._staging.pieces import ITERABLE, hook
from arrayx._staging.scopes import Scope, Test, Turn, always_leaves

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from arrayx._procedures.statements import Block, Operand
    from arrayx._staging.flows import Flow, Live
    from arrayx._staging.iterables import Turns
    from arrayx._staging.scopes import Names

_MOST_PEELED = 2  # turns
_MOST_INNER = 64  # turns of an inner loop that is written out, as it cannot stay one
_UNSTAGED = ast.AsyncFor, ast.AsyncWith, ast.AsyncFunctionDef, ast.ClassDef, ast.TryStar


def is_unstaged(node: ast.AST) -> bool:
    return isinstance(node, (*_UNSTAGED, ast.Yield, ast.YieldFrom, ast.Await)) or bool(getattr(node, "finalbody", ()))


def _next() -> Flow:
    return only(Exit.NEXT)


def _items(iterable: Any) -> Iterator[Any]:
    iterator = observe(iter, iterable)
    while True:
        observed.advance(found := list[Any](), iterator)
        if not found:
            return
        yield found[0]


def _with_hooks(node: ast.With | ast.Match) -> ast.stmt:
    """Return a copy whose blocks only call a hook, with their places."""
    made = copy.copy(node)
    if isinstance(made, ast.Match):
        made.subject, made.cases = hook("subject", made.subject), list(map(copy.copy, made.cases))
    for place, holder in enumerate(made.cases if isinstance(made, ast.Match) else [made]):
        holder.body = [ast.copy_location(ast.Expr(hook("body", place)), holder.body[0])]
    return made


class Statements(Joins):
    offered: ast.AST | None = None  # the statement that Python can run itself, with its inner loops offered in turn
    _body: Callable[[int], None]
    most_unrolled = 1  # turns of a loop that could stay one

    def block(self, statements: Sequence[ast.stmt], live: Live, is_last: bool = False) -> Flow:
        """With `is_last`, the turn of a loop ends after them."""
        for place, node in enumerate(statements):
            rest = statements[place + 1 :]
            self.at(node)
            if type(node) is ast.If:
                return self.conditional(node, self.test(node.test), rest, live, is_last)
            if not rest:
                return self._statement(node, live, is_last)
            flow = self._statement(node, live | {Exit.NEXT: self.scope.before[rest[0]]}, False)
            if flow.keys() != {Exit.NEXT}:
                return self.go_on(flow, rest, live, is_last)
        return _next()

    def go_on(self, flow: Flow, rest: Sequence[ast.stmt], live: Live, is_last: bool) -> Flow:
        return self.then(flow, partial(self.block, rest, live, is_last), self.scope.before[rest[0]], live)

    def conditional(self, node: ast.If, test: Operand, rest: Sequence[ast.stmt], live: Live, is_last: bool) -> Flow:
        """Where one arm leaves, what follows joins the other, which spares a flag."""
        arms, start = [node.body, node.orelse], self.scope.before[node]
        if type(test) is not Value:
            return self.block([*arms[not test], *rest], live, is_last)
        if not rest or any(map(always_leaves, arms)):
            arms = [arm if always_leaves(arm) else [*arm, *rest] for arm in arms]
            for place, arm in enumerate(arms):
                if arm and type(arm[0]) is ast.Raise and not self.session.handlers:
                    origin = self.origin[0], arm[0].lineno
                    self.avoid(self.negated(test) if place else test, Raises("an exception", origin))
                    return self.block(arms[1 - place], live, is_last)
            return self.branch(test, [partial(self.block, arm, live, is_last) for arm in arms], start, live)
        inner = live | {Exit.NEXT: self.scope.before[rest[0]]}
        flow = self.branch(test, [partial(self.block, arm, inner) for arm in arms], start, inner)
        return self.go_on(flow, rest, live, is_last)

    def _statement(self, node: ast.stmt, live: Live, is_last: bool) -> Flow:
        if is_unstaged(node):
            raise self.refuse("has a statement that only Python can run")
        match node:
            case ast.For() | ast.While():
                return self.loop(node, live)
            case Turn():
                flow = self.block(node.body, live | {Exit.CONTINUE: live[Exit.NEXT]}, True)
                return self.renamed(flow, Exit.CONTINUE, Exit.NEXT)
            case Test():
                test = self.test(node.test)
                if type(test) is Value:
                    return self.completed({Exit.NEXT: test}, Exit.STOP)
                return only(Exit.NEXT if test else Exit.STOP)
            case ast.Break():
                return only(Exit.BREAK)
            case ast.Continue():
                return only(Exit.NEXT if is_last else Exit.CONTINUE)
            case ast.Return():
                fill(self.cells[RESULT], node.value and self.evaluate(node.value))
                return only(Exit.RETURN)
            case ast.Raise():
                self.fail()
            case ast.Assert():
                self._assert(self.test(node.test) if __debug__ else True)
            case ast.With() | ast.Match():
                return self._around(node, live, is_last)
            case ast.Try():
                return self._try(node, live)
            case ast.FunctionDef():
                self._define(node)
            case ast.Pass() | ast.Global() | ast.Nonlocal() | ast.Expr(ast.Constant()):
                pass
            case _:
                self.run(self.piece(node, lambda: node))
        return _next()

    def _define(self, node: ast.FunctionDef) -> None:
        piece = self.piece(node, lambda: node)
        for code in piece.code.co_consts:
            if type(code) is CodeType and code.co_name == node.name:
                if id(code) not in self.scope.cache:
                    self.scope.cache[id(code)] = Scope(node, code.co_freevars, code.co_cellvars)
                self.session.scopes[id(code)] = self.scope.cache[id(code)]
        self.run(piece)

    def _assert(self, test: Operand) -> None:
        if test is False or (test is not True and self.session.handlers):
            self.fail("AssertionError")
        self.writer.check(test, "raises AssertionError")

    def hook_body(self, place: int) -> None:
        self._body(place)

    def _around(self, node: ast.With | ast.Match, live: Live, is_last: bool) -> Flow:
        """Python runs the statement, and its blocks call back."""
        bodies = [each.body for each in node.cases] if isinstance(node, ast.Match) else [node.body]
        flows: list[Flow | None] = []

        def body(place: int) -> None:
            flows.append(None)
            flows[0] = self.block(bodies[place], live, is_last)

        self._body = body
        self.run(self.piece(node, partial(_with_hooks, node)))
        if (flow := flows[0] if flows else _next()) is None:
            raise self.refuse("has an exception that a context manager swallows")
        return flow

    def _try(self, node: ast.Try, live: Live) -> Flow:
        """No handler is staged. An error that values cause fails the procedure, and Python then handles it."""
        self.session.handlers += 1
        try:
            flow = self.block(node.body, live | {Exit.NEXT: self.scope.after[node.body[-1]]})
        finally:
            self.session.handlers -= 1
        return self.go_on(flow, node.orelse, live, False) if node.orelse else flow

    # Loops. Until its `else` has been staged, a loop's flow tells its normal end from a `break`, if it has one.

    def loop(self, node: ast.For | ast.While, live: Live, head: Operand | None = None) -> Flow:
        scope = self.scope
        inner = {Exit.NEXT: scope.ends[node], Exit.BREAK: scope.after[node], Exit.RETURN: scope.at_return}
        if isinstance(node, ast.While):
            flow = self._while(node, inner, self.test(node.test) if head is None else head)
        else:
            flow = self._for(node, inner)
        if not node.orelse:
            return self.renamed(flow, Exit.BREAK, Exit.NEXT)
        flow = self.renamed(flow, Exit.BREAK, Exit.STOP)
        flow = self.go_on(flow, node.orelse, live | {Exit.STOP: live[Exit.NEXT]}, False)
        return self.renamed(flow, Exit.STOP, Exit.NEXT)

    def _told(self, node: ast.For | ast.While, is_inner: bool = False) -> tuple[Exit, ...]:
        return (Exit.RETURN, Exit.BREAK) if node.orelse or is_inner else (Exit.RETURN,)

    def _staged(self, loop: Loop, peeled: int, can_unroll: bool, is_parallel: bool = False) -> Flow | Unrolled:
        """Return the flow of a loop, or why its first turn must be written out, to spare those around it."""
        session, can_unroll = self.session, can_unroll and loop.key[0] is not self.offered
        if can_unroll and loop.key in session.unrolled:
            return session.unrolled[loop.key]
        outer, failure = session.parallel, self.stage.failure
        try:
            session.parallel = loop.key if is_parallel and outer is None else outer
            return self.repeat(loop)
        except Unrolled as why:
            if type(why) is Unlike and peeled < _MOST_PEELED:
                return why
            if not can_unroll:
                raise
            self.stage.root.note_unrolled(self.origin, why)
            self.stage.failure, session.unrolled[loop.key] = failure, Unrolled(why.reason, why.origin)
            return session.unrolled[loop.key]
        finally:
            session.parallel = outer

    def _while(self, node: ast.While, live: Live, test: Operand) -> Flow:
        start, body = self.scope.at_start(node), self.scope.turns[node]
        within = live | {Exit.NEXT: start, Exit.STOP: live[Exit.NEXT]}

        def turn(counter: Value | None = None) -> Flow:
            return self.block(body, within)

        def staged(peeled: int) -> Flow:
            loop = Loop((0, HIGHEST, 1), turn, start, within, None, self._told(node), (node, self.path))
            if not isinstance(why := self._staged(loop, peeled, test is True), Unrolled):
                return self.renamed(why, Exit.NEXT, Exit.STOP)
            flow = turn()
            if type(why) is Unlike:
                return self.then(flow, partial(staged, peeled + 1), start, within)
            for _ in range(_MOST_INNER):
                if Exit.NEXT in flow and Exit.STOP not in flow:
                    flow = self.then(flow, turn, start, within)
            if Exit.NEXT in flow:
                raise why
            return flow

        arms = lambda: self.renamed(staged(0), Exit.STOP, Exit.NEXT), _next
        return self.branch(test, arms, self.scope.before[node], live)

    def _for(self, node: ast.For, live: Live) -> Flow:
        thing = self.evaluate(node.iter, ITERABLE)
        within = live | {Exit.NEXT: self.scope.heads[node]}

        def turn(item: Any) -> Flow:
            self.at(node)
            self.assign(node.target, item)
            return self.block(self.scope.turns[node], within)

        def along(axes: Sequence[Turns], *outer: Any) -> Flow:
            if not axes:
                return turn(outer)
            start = self.scope.at_start(node) | (within[Exit.NEXT] if len(axes) > 1 else frozenset())
            return self._counted(node, axes[0], partial(along, axes[1:], *outer), start, within, len(outer))

        if type(thing) is Grid:
            return along(thing.axes)
        if (turns := Iterables(self.stage).turns_of(thing)) is not None:
            return self._counted(node, turns, turn, self.scope.at_start(node), within, 0)
        return self._unrolled(_items(thing), turn, within)

    def _unrolled(self, items: Iterator[Any], turn: Callable[[Any], Flow], live: Live) -> Flow:
        flow, end = _next(), object()

        def advance() -> Flow:
            nonlocal item
            item = self.attempt(next, items, end)
            return _next() if item is end else turn(item)

        item = None
        for _ in range(MOST_UNROLLED + 1):
            flow = self.then(flow, advance, self.scope.names, live)
            if item is end or Exit.NEXT not in flow:
                return flow
        raise self.refuse(f"has a loop over more than {MOST_UNROLLED} of Python's objects")

    def _counted(
        self, node: ast.For, turns: Turns, turn: Callable[[Any], Flow], start: Names, live: Live, depth: int
    ) -> Flow:
        writer, told, key = self.writer, self._told(node, depth > 0), (node, self.path, depth)

        def at(counter: Operand) -> Flow:
            return turn(self.attempt(turns.item, self.stage.numbers.wrap(counter)))

        def staged(first: Operand, peeled: int) -> Flow:
            known = turns._replace(start=first).known
            if known is not None and not known[self.most_unrolled :]:
                return self._unrolled(iter(known), at, live)
            has_turns = bool(known) or writer.compute("less" if turns.step > 0 else "greater", first, turns.stop)
            if has_turns is False:
                return _next()
            finish = None if has_turns is True else live[Exit.NEXT]
            loop = Loop((first, turns.stop, turns.step), at, start, live, finish, told, key)
            try:
                why = self._staged(loop, peeled, known is not None and not known[_MOST_INNER:], turns.is_parallel)
            except Raises as raises:
                if has_turns is True:
                    raise
                self.avoid(has_turns, raises)
                return _next()
            if not isinstance(why, Unrolled):
                return why
            if type(why) is not Unlike:
                return self._unrolled(iter(known or ()), at, live)

            def peel() -> Flow:
                return self.then(
                    at(first), lambda: staged(writer.exact("add", first, turns.step), peeled + 1), start, live
                )

            return self.branch(has_turns, (peel, _next), start | live[Exit.NEXT], live)

        return staged(turns.start, 0)

    def write_loop(self, loop: Loop, first: list[Operand], block: Block) -> list[Value]:
        if self.session.parallel == loop.key:
            try:
                return as_parallel(self.writer, loop.bounds, first, block)
            except Dependent as why:
                self.session.serial[self.origin] = str(why)
        return super().write_loop(loop, first, block)
