"""Compiling one expression or simple statement of a function, to run on variables that are cells.

A piece keeps its file, its lines and its globals. Whatever in it would ask for the truth or the identity of a value,
and each callee, goes through a *hook*, which is one more cell.
"""

from __future__ import annotations
import __future__

import ast
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._staging.scopes import COMPREHENSIONS, Names, bound_in, parameters_of, reads_in
from arrayx._staging.source import codes_in

if TYPE_CHECKING:
    from types import CodeType

    from arrayx._staging.scopes import Scope

VALUE, TRUTH, ITERABLE = range(3)  # what an expression is wanted for
GIVEN = "<given>"  # the variable by which a value goes into a piece, or comes out
SOURCES = frozenset(("range", "prange", "enumerate", "zip", "reversed", "ndindex", "ndenumerate", "product"))
FOLDS = frozenset(("sum", "any", "all", "min", "max"))
_DEFINITIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef


class Piece(NamedTuple):
    code: CodeType
    reads: tuple[str, ...]  # the variables that it is sure to read


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def assignment(name: str, value: ast.expr) -> ast.Assign:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def hook(name: str, *args: Any) -> ast.Call:
    return ast.Call(load(f"<{name}>"), [x if isinstance(x, ast.expr) else ast.Constant(x) for x in args], [])


def signature(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def definition(name: str, arguments: ast.arguments, body: list[ast.stmt]) -> ast.FunctionDef:
    node = ast.parse("def f(): pass").body[0]
    assert isinstance(node, ast.FunctionDef)
    node.name, node.args, node.body = name, arguments, body
    return node


def _last_name(node: ast.expr) -> str | None:
    return node.attr if type(node) is ast.Attribute else getattr(node, "id", None)


def _is_none(node: ast.expr) -> bool:
    return type(node) is ast.Constant and node.value is None


class _Hooking:
    """Copies nodes with hooks in them."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._depth = 0  # of the scopes within the piece
        self._is_in_lambda = False  # one of the user's
        self.reads: dict[str, None] = {}

    def copy(self, node: Any, wanted: int = VALUE) -> Any:
        if type(node) is list:
            return [self.copy(each) for each in node]
        if not isinstance(node, ast.AST) or not node._fields or isinstance(node, (*_DEFINITIONS, ast.pattern)):
            return node
        made = self._changed(node, wanted) or self._plain(node)
        return ast.copy_location(made, node)

    def _plain(self, node: Any, **given: Any) -> Any:
        fields = {name: self.copy(value) for name, value in ast.iter_fields(node) if name not in given}
        return type(node)(**fields, **given)

    def _within(self, node: Any, wanted: int = VALUE) -> Any:
        self._depth += 1
        made = self.copy(node, wanted)
        self._depth -= 1
        return made

    def _later(self, node: ast.expr, wanted: int) -> ast.Lambda:
        return ast.Lambda(signature(), self._within(node, wanted))

    def _changed(self, node: ast.AST, wanted: int) -> Any:
        if type(node) is ast.Call:
            return self._call(node, wanted)
        if wanted == ITERABLE and type(node) is ast.Attribute and node.attr == "flat":
            return hook("flat", self.copy(node.value))
        is_test = wanted == TRUTH
        wanted = TRUTH if is_test else VALUE
        match node:
            case ast.Name(name, ast.Load()) if name in self._scope.names:
                if self._depth:
                    return hook("read", load(name))
                self.reads[name] = None
            case ast.AugAssign(ast.Name(name)) | ast.Name(name, ast.Del()) if name in self._scope.names:
                self.reads[name] = None
            case ast.AnnAssign():
                return ast.Assign([self.copy(node.target)], self.copy(node.value)) if node.value else ast.Pass()
            case ast.NamedExpr() if self._depth:
                is_ours = not self._is_in_lambda and node.target.id in self._scope.names
                return hook("bind", node.target.id if is_ours else None, self.copy(node.value))
            case ast.BoolOp(op, [first, *others]):
                rest = others[0] if len(others) == 1 else ast.copy_location(ast.BoolOp(op, others), node)
                return hook("either", type(op) is ast.Or, is_test, self.copy(first, wanted), self._later(rest, wanted))
            case ast.IfExp():
                arms = self._later(node.body, wanted), self._later(node.orelse, wanted)
                return hook("choose", is_test, self.copy(node.test, TRUTH), *arms)
            case ast.UnaryOp(ast.Not()):
                return hook("negate", self.copy(node.operand, TRUTH))
            case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot() as op], [right]) if _is_none(right):
                if name in self._scope.names:
                    test = hook("is_none", load(name))
                    return hook("negate", test) if type(op) is ast.IsNot else test
            case ast.Compare():
                return self._comparison(self.copy(node.left), node.ops, node.comparators, is_test)
            case ast.Subscript(ctx=ast.Load()) if type(node.slice) is not ast.Constant:
                return self._plain(node, value=hook("indexed", self.copy(node.value)))
            case ast.Lambda():
                arguments, before, self._is_in_lambda = self.copy(node.args), self._is_in_lambda, True
                body, self._is_in_lambda = self._within(node.body), before
                return ast.Lambda(arguments, body)
            case ast.comprehension():
                tests = [hook("decide", self.copy(test, TRUTH)) for test in node.ifs]
                return self._plain(node, iter=hook("bounded", self.copy(node.iter)), ifs=tests)
            case ast.match_case(guard=ast.expr() as guard):
                return self._plain(node, guard=hook("decide", self.copy(guard, TRUTH)))
        if isinstance(node, COMPREHENSIONS):
            self._depth += 1
            made = self._plain(node)
            self._depth -= 1
            return made
        return None

    def _call(self, node: ast.Call, wanted: int) -> ast.expr:
        name, args, scope = _last_name(node.func), node.args, self._scope
        if name and name[0] == "<":  # a hook that is already there
            return ast.Call(node.func, self.copy(args), [])
        if name == "super" and not args and "__class__" in scope.names and scope.parameters and not self._is_in_lambda:
            return ast.Call(self.copy(node.func), [load("__class__"), load(scope.parameters[0])], [])
        is_whole = args and type(args[0]) is ast.ListComp and name not in ("any", "all")
        if name in FOLDS and args and (is_whole or type(args[0]) is ast.GeneratorExp) and not node.keywords:
            scope.generators.append(args[0])
            place = len(scope.generators) - 1
            return hook("fold", place, self.copy(node.func), self._later(args[0], VALUE), *self.copy(args[1:]))
        is_source = wanted == ITERABLE and name in SOURCES
        callee = hook("source" if is_source else "callee", self.copy(node.func))
        given = [self.copy(arg, ITERABLE if is_source else VALUE) for arg in args]
        return ast.Call(callee, given, self.copy(node.keywords))

    def _comparison(self, left: ast.expr, ops: list[ast.cmpop], rights: list[ast.expr], is_test: bool) -> ast.expr:
        op, right = ops[0], self.copy(rights[0])
        if len(ops) == 1:
            return _compared(left, op, right)
        self._depth += 1
        rest = ast.Lambda(signature(), self._comparison(load("<right>"), ops[1:], rights[1:], is_test))
        self._depth -= 1
        both = hook("either", False, is_test, _compared(load("<left>"), op, load("<right>")), rest)
        return ast.Call(ast.Lambda(signature("<left>", "<right>"), both), [left, right], [])


def _compared(left: ast.expr, op: ast.cmpop, right: ast.expr) -> ast.expr:
    if isinstance(op, ast.In | ast.NotIn):
        made = hook("among", left, right)
    elif isinstance(op, ast.Is | ast.IsNot) and not (_is_none(left) or _is_none(right)):
        made = hook("same", left, right)
    else:
        return ast.Compare(left, [op], [right])
    return hook("negate", made) if isinstance(op, ast.NotIn | ast.IsNot) else made


def _compiled(function: ast.FunctionDef, cells: Names, like: CodeType, place: ast.AST) -> CodeType:
    outer = definition("<outer>", signature(*cells), [function])
    for node in (outer, function):
        ast.copy_location(node, place)
    module = ast.fix_missing_locations(ast.Module([outer], []))
    flags = like.co_flags & __future__.annotations.compiler_flag
    _, _, code, *_ = codes_in(compile(module, like.co_filename, "exec", flags, dont_inherit=True))
    return code.replace(co_name=like.co_name, co_qualname=like.co_qualname)


def piece_of(scope: Scope, like: CodeType, node: ast.stmt | ast.expr, wanted: int = VALUE) -> Piece:
    """An expression's piece leaves its value in `GIVEN`."""
    hooking = _Hooking(scope)
    made = hooking.copy(node, wanted)
    statement = ast.copy_location(assignment(GIVEN, made), node) if isinstance(made, ast.expr) else made
    bound, read = bound_in(statement), reads_in(statement)
    hooks = Names(name for name in read if name[0] == "<") - {"<left>", "<right>"}
    cells = (scope.names | {GIVEN}) & (bound | read) | hooks
    declared = [
        kind(sorted(names)) for kind, names in ((ast.Nonlocal, bound & cells), (ast.Global, bound - cells)) if names
    ]
    code = _compiled(definition("<piece>", signature(), [*declared, statement]), cells, like, node)
    return Piece(code, tuple(hooking.reads))


def binder_of(scope: Scope, like: CodeType) -> CodeType:
    """Return the code of a function with the same parameters, which gives their values."""
    old = scope.tree.args
    first, second, named = ([ast.arg(x.arg) for x in each] for each in (old.posonlyargs, old.args, old.kwonlyargs))
    rest, others = (each and ast.arg(each.arg) for each in (old.vararg, old.kwarg))
    arguments = ast.arguments(first, second, rest, named, [None] * len(named), others, [])
    body = ast.Return(ast.Tuple([load(name) for name in parameters_of(old)], ast.Load()))
    return _compiled(definition("<binder>", arguments, [body]), Names(), like, scope.tree)
