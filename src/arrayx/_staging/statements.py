"""Interpreting statements. A test that is known is followed as Python would, and any other becomes a branch."""

from __future__ import annotations

import ast
import copy
from functools import partial
from types import CodeType
from typing import TYPE_CHECKING, Any

from arrayx._procedures.statements import Value
from arrayx._staging.flows import RESULT, Exit, Raises, only, onwards
from arrayx._staging.forms import UNBOUND
from arrayx._staging.frames import contents, fill
from arrayx._staging.joins import Joins
from arrayx._staging.optional import OrNone
from arrayx._staging.pieces import hook
from arrayx._staging.scopes import Scope, Test, Turn, always_leaves

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._procedures.statements import Operand
    from arrayx._staging.flows import Flow, Live

_UNSTAGED = ast.AsyncFor, ast.AsyncWith, ast.AsyncFunctionDef, ast.ClassDef, ast.TryStar


def is_unstaged(node: ast.AST) -> bool:
    return isinstance(node, (*_UNSTAGED, ast.Yield, ast.YieldFrom, ast.Await)) or bool(getattr(node, "finalbody", ()))


def _with_hooks(node: ast.With | ast.Match) -> ast.stmt:
    """Return a copy whose blocks only call a hook, with their places."""
    made = copy.copy(node)
    if isinstance(made, ast.Match):
        made.subject, made.cases = hook("subject", made.subject), list(map(copy.copy, made.cases))
    holders: list[Any] = made.cases if isinstance(made, ast.Match) else [made]
    for place, holder in enumerate(holders):
        holder.body = [ast.copy_location(ast.Expr(hook("body", place)), holder.body[0])]
    return made


class Statements(Joins):
    _body: Callable[[int], None]
    optional: Any = None  # UNBOUND while the running call may give an `OrNone`, and then that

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
        return onwards()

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
                fill(self.cells[RESULT], node.value and self._passed(node.value))
                return only(Exit.RETURN)
            case ast.Assign([ast.Name(name) as target], ast.Name() | ast.Call()) if self._is_own(name):
                self.assign(target, self._passed(node.value))
            case ast.Expr(ast.Call()):
                self._passed(node.value)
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
        return onwards()

    def _is_own(self, name: str) -> bool:
        return name in self.scope.names and name not in self.scope.shared

    def test(self, node: ast.expr) -> Operand:
        match node:
            case ast.Compare(ast.Call() as call, [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]):
                thing = self._passed(call)
                is_thing = thing.held.flag if type(thing) is OrNone else thing is not None
                return self.negated(is_thing) if type(op) is ast.Is else is_thing
        return super().test(node)

    def _passed(self, node: ast.expr) -> Any:
        """Evaluate what only goes to a variable or to the caller, and so may be None on some paths."""
        if type(node) is ast.Name and self._is_own(node.id) and type(thing := contents(self.cells[node.id])) is OrNone:
            return thing
        if type(node) is not ast.Call or sum(type(each) is ast.Call for each in ast.walk(node)) > 1:
            return self.evaluate(node)
        try:
            self.optional = UNBOUND
            if (thing := self.evaluate(node)) is not self.optional and self.optional is not UNBOUND:
                raise self.refuse("uses a result that may be None, outside a test of that")
            return thing
        finally:
            self.optional = None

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
        self.narrow(test, True)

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
        if (flow := flows[0] if flows else onwards()) is None:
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

    def loop(self, node: ast.For | ast.While, live: Live) -> Flow:
        raise NotImplementedError
