"""Rewriting a function, so that it offers its loops and branches, and otherwise does just what it did.

The twin has the function's variables and no others. Its hooks are constants of its code. What a hook is given, it
keeps for `take`, so that each expression is evaluated once:

    if test: A          if offer(test): <its exits>
    else: B             elif take(): A
                        else: B
"""

from __future__ import annotations

import ast
import builtins
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any

from arrayx._array import Array
from arrayx._rewriting import sites
from arrayx._rewriting.foresight import is_gathering, is_plain_test, last_name, may_leave
from arrayx._rewriting.sites import Site
from arrayx._staging.flows import Exit
from arrayx._staging.pieces import GIVEN, SOURCES
from arrayx._staging.scopes import COMPREHENSIONS, FUNCTIONS, has_own, own_nodes
from arrayx._staging.source import codes_in, compiled_like, tree_of

if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FunctionType

_KEPT = (*FUNCTIONS, ast.ClassDef, ast.pattern, ast.Constant, ast.Name, ast.arguments)
_METHODS = frozenset(name for kind in (Array, list, dict, str) for name in dir(kind)) - {"update", "get", "__call__"}
_LIBRARIES = ("arrayx", "numpy", "math")
_FEW_TURNS = 8
_LISTS = ast.List, ast.Tuple, ast.Set, ast.Dict, ast.Constant, *COMPREHENSIONS


def _placed(made: Any, node: ast.AST) -> Any:
    """Put new nodes at the start of an old one, where a debugger would stop anyway."""
    pending = [made]
    while pending:
        if isinstance(each := pending.pop(), ast.expr | ast.stmt) and not hasattr(each, "lineno"):
            ast.copy_location(each, node)
            if isinstance(node, ast.stmt):
                each.end_lineno, each.end_col_offset = node.lineno, node.col_offset
            pending += ast.iter_child_nodes(each)
    return made


def _given() -> ast.Name:
    return ast.Name(GIVEN, ast.Load())


def _has_walrus(*nodes: ast.AST) -> bool:
    return any(type(each) is ast.NamedExpr for each in own_nodes(nodes))


class _Rewriter:
    """Makes changed copies, and leaves the tree as it is."""

    def __init__(self, function: FunctionType, offers_loops: bool, offers_branches: bool) -> None:
        code = function.__code__
        self._globals, self._locals = function.__globals__, {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        self._offers_loops, self._offers_branches = offers_loops, offers_branches
        self._file = code.co_filename
        self._loop: Site | None = None
        self.hooks: dict[str, Callable[..., Any]] = {}

    def _hook(self, function: Callable[..., Any], *args: ast.expr) -> ast.Call:
        self.hooks[key := f"\0hook {len(self.hooks)}"] = function
        return ast.Call(ast.Constant(key), list(args), [])

    def _take(self) -> ast.Call:
        return self._hook(sites.take)

    def _site(self, node: Any, rest: ast.expr | None = None, is_test: bool = False) -> Site:
        return Site(self._file, node, self._loop, rest and _placed(rest, node), is_test)

    def copy(self, node: Any) -> Any:
        if type(node) is list:
            return [self.copy(each) for each in node]
        if not isinstance(node, ast.AST) or not node._fields or isinstance(node, _KEPT):
            return node
        made = self._changed(node)
        return self._plain(node) if made is None else _placed(made, node)

    def _plain(self, node: Any, **given: Any) -> Any:
        fields = {name: self.copy(value) for name, value in ast.iter_fields(node) if name not in given}
        for name, value in given.items():
            _placed(*[each[0] if type(each) is list else each for each in (value, getattr(node, name))])
        return ast.copy_location(type(node)(**fields, **given), node)

    def _changed(self, node: ast.AST) -> Any:
        match node:
            case _ if self._can_gather(node):
                return self._gathering(node, False)
            case ast.Call():
                return self._call(node)
            case ast.For() if self._offers_loops and self._may_be_offered(node):
                return self._for(node)
            case ast.While() if self._offers_loops:
                return self._while(node)
            case ast.If() if self._offers_branches and not is_plain_test(node.test):
                offer = self._hook((site := self._site(node)).branch, self._test(node.test))
                return ast.If(offer, self._exits(site), [self._plain(node, test=self._take())])
            case ast.Assert() if self._offers_branches and not is_plain_test(node.test):
                return self._plain(node, test=self._hook(sites.assured, self._test(node.test)))
            case ast.IfExp() if self._can_offer(node.test, node.body, node.orelse):
                site = self._site(node, ast.IfExp(_given(), node.body, node.orelse))
                offer = self._hook(site.branch, self._test(node.test))
                return ast.IfExp(offer, self._take(), self._plain(node, test=self._take()))
            case ast.BoolOp() if self._offers_branches:
                return self._either(node, False)
            case ast.Compare(ops=[_, _, *_]) if self._offers_branches:
                return self._chain(node, False)
        if isinstance(node, COMPREHENSIONS) and self._offers_branches:  # whose variables are not the frame's
            return self._with_calls_alone(node)
        return None

    def _with_calls_alone(self, node: ast.AST) -> Any:
        self._offers_branches = False
        made, self._offers_branches = self._plain(node), True
        return made

    # Statements

    def _may_be_offered(self, node: ast.For) -> bool:
        """An eager call spares the hooks of loops that are plainly short."""
        match node.iter:
            case ast.Call(ast.Name("range"), [ast.Constant(int(count))]) if not self._offers_branches:
                return count > _FEW_TURNS
        return not isinstance(node.iter, _LISTS) or (self._offers_branches and may_leave(node.body))

    def _exits(self, site: Site) -> list[ast.stmt]:
        ways: list[tuple[Exit, ast.stmt]] = [(Exit.CONTINUE, ast.Continue())] * site.may_continue
        if site.may_continue or has_own(ast.Break, [site.node]):
            ways.append((Exit.BREAK, ast.Break()))
        if site.may_return:
            ways.append((Exit.RETURN, ast.Return(self._take())))
        return [ast.If(self._hook(sites.LEAVES[way]), [leave], []) for way, leave in ways] or [ast.Pass()]

    def _body(self, site: Site) -> Any:
        before, self._loop = self._loop, site
        made, self._loop = self.copy(site.node.body), before
        return made

    def _for(self, node: ast.For) -> ast.stmt:
        site = self._site(node)
        offer = ast.BoolOp(ast.Or(), [self._hook(site.enter), self._hook(site.iterate, self.copy(node.iter))])
        return ast.If(offer, self._exits(site), [self._plain(node, iter=self._take(), body=self._body(site))])

    def _while(self, node: ast.While) -> ast.stmt:
        site = self._site(node)
        offer = ast.UnaryOp(ast.Not(), self._hook(site.turn, self._test(node.test)))
        ending = ast.If(self._hook(site.was_staged), self._exits(site), self.copy(node.orelse))
        loop = ast.While(ast.BoolOp(ast.And(), [offer, self._take()]), self._body(site), [ending])
        return ast.If(self._hook(site.enter), self._exits(site), [loop])

    # Expressions

    def _can_offer(self, test: ast.expr, *rest: ast.expr) -> bool:
        return self._offers_branches and not is_plain_test(test) and not _has_walrus(*rest)

    def _test(self, node: ast.expr) -> Any:
        """Return an expression with the same truth, which is an array if that depends on values."""
        match node:
            case _ if not self._offers_branches or is_plain_test(node):
                return self.copy(node)
            case _ if self._can_gather(node):
                return _placed(self._gathering(node, True), node)
            case ast.UnaryOp(ast.Not()):
                offer = self._hook(sites.negate, self._test(node.operand))
                return _placed(ast.IfExp(offer, self._take(), ast.UnaryOp(ast.Not(), self._take())), node)
            case ast.BoolOp():
                return _placed(self._either(node, True), node)
            case ast.Compare(ops=[_, _, *_]):
                return _placed(self._chain(node, True), node)
        return self.copy(node)

    def _can_gather(self, node: ast.AST) -> bool:
        return self._offers_branches and is_gathering(node) and not _has_walrus(node)

    def _gathering(self, node: Any, is_test: bool) -> ast.expr:
        offer = self._hook(self._site(node, node, is_test).gather)
        return ast.IfExp(offer, self._take(), self._with_calls_alone(node))

    def _either(self, node: ast.BoolOp, is_test: bool) -> ast.expr:
        first, *others = node.values
        rest = others[0] if len(others) == 1 else _placed(ast.BoolOp(node.op, others), node)
        head, tail = map(self._test if is_test else self.copy, (first, rest))

        def joined(head: ast.expr) -> ast.expr:
            if not is_test:
                return ast.BoolOp(node.op, [head, tail])
            is_or = type(node.op) is ast.Or
            return ast.IfExp(head, ast.Constant(True), tail) if is_or else ast.IfExp(head, tail, ast.Constant(False))

        if not self._can_offer(first, rest):
            return joined(head)
        site = self._site(node, ast.BoolOp(node.op, [_given(), rest]), is_test)
        return ast.IfExp(self._hook(site.branch, head), self._take(), joined(self._take()))

    def _chain(self, node: ast.Compare, is_test: bool) -> Any:
        """`a < b < c` is offered with `a` and `b`, once those are evaluated."""
        if _has_walrus(*node.comparators[1:]):
            return self._plain(node)
        left, middle = (ast.Subscript(_given(), ast.Constant(i), ast.Load()) for i in range(2))
        site = self._site(node, ast.Compare(left, node.ops, [middle, *node.comparators[1:]]), is_test)
        offer = self._hook(site.among, self.copy(node.left), self.copy(node.comparators[0]))
        others = [self._take(), *self.copy(node.comparators[1:])]
        return ast.IfExp(offer, self._take(), self._plain(node, left=self._take(), comparators=others))

    def _call(self, node: ast.Call) -> Any:
        is_simple = not node.keywords and not any(type(arg) in (ast.Starred, ast.GeneratorExp) for arg in node.args)
        if self._offers_branches and is_simple and getattr(node.func, "id", None) in ("min", "max"):
            callee, *args = (ast.Subscript(_given(), ast.Constant(i), ast.Load()) for i in range(len(node.args) + 1))
            site = self._site(node, ast.Call(callee, list(args), []))
            offer = self._hook(site.extreme, node.func, *self.copy(node.args))
            return ast.IfExp(offer, self._take(), ast.Call(self._take(), [self._take() for _ in args], []))
        if not self._may_be_users(node.func):
            return None
        return self._plain(node, func=self._hook(sites.callee, self.copy(node.func)))

    def _may_be_users(self, callee: ast.expr) -> bool:
        """A wrong guess loses only speed."""
        root = callee
        while type(root) is ast.Attribute:
            root = root.value
        if type(root) is ast.Name and root.id not in self._locals:
            found = self._globals.get(root.id)
            if type(found) is ModuleType:
                return found.__name__.partition(".")[0] not in _LIBRARIES
            if found is None and root is callee:
                return not hasattr(builtins, root.id)
        return last_name(callee) not in (SOURCES if root is callee else _METHODS)


def _with_hooks(code: CodeType, hooks: dict[str, Any], originals: dict[CodeType, CodeType]) -> CodeType:
    """The functions that the twin makes have the very code that they always had."""

    def constant(each: Any) -> Any:
        if type(each) is CodeType:
            return originals.get(each) or _with_hooks(each, hooks, originals)
        return hooks.get(each, each) if type(each) is str else each

    return code.replace(co_consts=tuple(map(constant, code.co_consts)))


def rewritten(function: FunctionType, offers_loops: bool, offers_branches: bool) -> CodeType | None:
    """Return the code of a function's twin, or None if it has no source or would be no different."""
    code, tree = function.__code__, tree_of(function)
    if tree is None:
        return None
    rewriter = _Rewriter(function, offers_loops, offers_branches)
    try:
        twin = ast.copy_location(type(tree)(**dict(ast.iter_fields(tree)) | {"body": rewriter.copy(tree.body)}), tree)
        made = compiled_like(code, twin) if rewriter.hooks else None
    except (RecursionError, SyntaxError):  # as its statements are nested more deeply
        return None
    if made is None or made.co_freevars != code.co_freevars:
        return None
    return _with_hooks(made, rewriter.hooks, {each: each for each in codes_in(code) if each is not code})
