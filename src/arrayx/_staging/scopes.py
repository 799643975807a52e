"""The variables of a function: which are its own, which a closure shares, and where each may yet be read."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

from arrayx._staging.flows import RESULT

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

Names = frozenset[str]

FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda
COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
LOOKING = frozenset(("locals", "vars", "dir", "eval", "exec", "breakpoint"))  # which can read any variable
_CONSUMERS = frozenset(("sum", "any", "all", "min", "max", "tuple", "list", "set", "dict", "sorted"))
_NONE = Names()


class Turn(ast.stmt):
    """A loop's body, after which a `continue` has ended as any turn does."""

    _fields = ("body",)

    def __init__(self, body: list[ast.stmt]) -> None:
        self.body = body


class Test(ast.stmt):
    """The test of a `while`, which follows each turn."""

    _fields = ("test",)

    def __init__(self, test: ast.expr) -> None:
        self.test = test


def parameters_of(arguments: ast.arguments) -> list[str]:
    named = *arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg
    return [each.arg for each in named if each is not None]


def reads_in(*nodes: ast.AST | None) -> Names:
    """Return the names that may be read, also by the functions that are made there."""
    found = set[str]()
    for node in (inner for each in nodes if each is not None for inner in ast.walk(each)):
        if type(node) is ast.Name and type(node.ctx) is not ast.Store:
            found.add(node.id)
        elif type(node) is ast.AugAssign and type(node.target) is ast.Name:
            found.add(node.target.id)
        elif type(node) is ast.Nonlocal:
            found.update(node.names)
    return Names(found)


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield all but the bodies of functions and classes, and the targets of comprehensions."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        if isinstance(node, FUNCTIONS):
            pending += [*getattr(node, "decorator_list", ()), node.args]
        elif type(node) is ast.comprehension:
            pending += [node.iter, *node.ifs]
        elif type(node) is not ast.ClassDef:
            pending += ast.iter_child_nodes(node)


def _bound_by(node: ast.AST) -> str | None:
    if type(node) is ast.Name:
        return None if type(node.ctx) is ast.Load else node.id
    if type(node) is ast.alias:
        return node.asname or node.name.partition(".")[0]
    return node.rest if type(node) is ast.MatchMapping else getattr(node, "name", None)


def bound_in(*nodes: ast.AST) -> Names:
    return Names(filter(None, map(_bound_by, own_nodes(nodes))))


def _surely_bound(*targets: ast.expr | None) -> Names:
    found = set[str]()
    for target in targets:
        if type(target) is ast.Name:
            found.add(target.id)
        elif isinstance(target, ast.Tuple | ast.List):
            found |= _surely_bound(*target.elts)
    return Names(found)


def _captured(body: Sequence[ast.AST]) -> Names:
    """Return the names in functions and generators, which may be read at any later time."""
    nodes = list(own_nodes(body))
    calls = [node for node in nodes if type(node) is ast.Call and getattr(node.func, "id", None) in _CONSUMERS]
    consumed = {id(call.args[0]) for call in calls if call.args}
    kinds = *FUNCTIONS, ast.ClassDef, ast.GeneratorExp
    return reads_in(*[node for node in nodes if isinstance(node, kinds) and id(node) not in consumed])


def always_leaves(statements: Sequence[ast.stmt]) -> bool:
    """Return whether it is plain that nothing after these statements runs next."""
    last = statements[-1] if statements else None
    if type(last) is ast.If:
        return always_leaves(last.body) and always_leaves(last.orelse)
    return isinstance(last, ast.Break | ast.Continue | ast.Return | ast.Raise)


def has_own(kind: type, statements: Sequence[ast.AST]) -> bool:
    """Return whether a loop's body has a `break` or a `continue` of its own."""
    for node in statements:
        inner = node.orelse if isinstance(node, ast.For | ast.While) else list(ast.iter_child_nodes(node))
        if type(node) is kind or (not isinstance(node, ast.expr) and has_own(kind, inner)):
            return True
    return False


class Scope:
    """A variable is *live* where some path leads on to a read of it."""

    def __init__(self, tree: ast.FunctionDef | ast.Lambda, free: Iterable[str] = (), cells: Iterable[str] = ()) -> None:
        self.tree = tree
        ending = ast.copy_location(ast.Return(tree.body if type(tree) is ast.Lambda else None), tree)
        self.body: list[ast.stmt] = [*tree.body, ending] if isinstance(tree, ast.FunctionDef) else [ending]
        nodes = list(own_nodes(self.body))
        self.globals = Names(name for node in nodes if type(node) is ast.Global for name in node.names)
        self.parameters = parameters_of(tree.args)
        self.names = (bound_in(*self.body) - self.globals).union(self.parameters, free)
        self.shared = (_captured(self.body) & self.names.intersection(cells)).union(free)
        looks = any(type(node) is ast.Name and node.id in LOOKING - self.names for node in nodes)
        self.always = self.names if looks else self.shared
        self.last = reads_in(*[each for node in nodes for each in getattr(node, "finalbody", ())])  # in any `finally`
        self.before: dict[ast.AST, Names] = {}
        self.after: dict[ast.AST, Names] = {}
        self.heads: dict[ast.AST, Names] = {}  # of loops, between their turns
        self.ends: dict[ast.AST, Names] = {}  # and before their `else`
        self.turns: dict[ast.For | ast.While, list[ast.stmt]] = {}
        self.at_return = self.always | {RESULT}
        self.generators: list[Any] = []  # and list comprehensions, that its pieces fold
        self.cache: dict[Any, Any] = {}  # for what is made of its nodes
        self._block(self.body, self.always, (_NONE, _NONE), self.always)

    def _block(self, body: Sequence[ast.stmt], live: Names, loop: tuple[Names, Names], always: Names) -> Names:
        """`loop` is what is live after a `break` and a `continue`, and `always` what a handler or a closure reads."""
        live |= always
        for node in reversed(body):
            self.after[node] = live
            live = self.before[node] = self._statement(node, live, loop, always) | always
        return live

    def _statement(self, node: ast.stmt, live: Names, loop: tuple[Names, Names], always: Names) -> Names:
        match node:
            case ast.Assign():
                return (live - _surely_bound(*node.targets)) | reads_in(node)
            case ast.AnnAssign(value=ast.expr()):
                return (live - _surely_bound(node.target)) | reads_in(node.target, node.value)
            case ast.Break() | ast.Continue():
                return loop[type(node) is ast.Continue]
            case ast.Return() | ast.Raise():
                return reads_in(node)
            case ast.If():
                first, second = (self._block(arm, live, loop, always) for arm in (node.body, node.orelse))
                return first | second | reads_in(node.test)
            case ast.For() | ast.While():
                return self._loop(node, live, loop, always)
            case ast.With():  # whose manager may swallow an exception
                return self._block(node.body, live, loop, always | live) | reads_in(*node.items)
            case ast.Try() | ast.TryStar():
                last = self._block(node.finalbody, live, loop, always)
                always |= reads_in(*node.finalbody)
                handled = [self._block(each.body, last, loop, always) | reads_in(each.type) for each in node.handlers]
                return self._block(
                    node.body, self._block(node.orelse, last, loop, always), loop, always.union(*handled)
                )
            case ast.Match():
                cases = [self._block(each.body, live, loop, always) for each in node.cases]
                return live.union(*cases, reads_in(node))
        return live | reads_in(node)

    def _loop(self, node: ast.For | ast.While, live: Names, loop: tuple[Names, Names], always: Names) -> Names:
        end = self.ends[node] = self._block(node.orelse, live, loop, always)
        if isinstance(node, ast.For):
            bound, head = _surely_bound(node.target), end | reads_in(node.target)
        else:
            is_endless = type(node.test) is ast.Constant and bool(node.test.value)
            bound, head = _NONE, always if is_endless else end | reads_in(node.test)
        head |= self._block(node.body, head, (live, head), always) - bound
        start = self._block(node.body, head, (live, head), always)
        self.heads[node] = head
        if node not in self.turns:
            whole = ast.copy_location(Turn(node.body), node)
            tests = [ast.copy_location(Test(node.test), node)] if isinstance(node, ast.While) else []
            self.turns[node] = [*(node.body if tests and not has_own(ast.Continue, node.body) else [whole]), *tests]
        for made in self.turns[node]:
            if type(made) is Turn:
                self.before[made], self.after[made] = start, head
            elif type(made) is Test:
                self.before[made], self.after[made] = head, start
        return head | reads_in(node.iter) if isinstance(node, ast.For) else head

    def at_start(self, node: ast.For | ast.While) -> Names:
        """Return what a turn may read before it sets it, or may leave as it is for a later read."""
        start = self.before[node.body[0]]
        if isinstance(node, ast.While):
            return start
        return (start - _surely_bound(node.target)) | reads_in(node.target)

    def rest_after(self, statement: ast.stmt, within_turn: bool = False) -> list[ast.stmt] | None:
        """Return all that the function, or the turn of a loop, runs after a statement that only `if` encloses."""

        def search(body: list[ast.stmt]) -> list[ast.stmt] | None:
            for place, node in enumerate(body, 1):
                if node is statement:
                    return body[place:]
                for arm in (node.body, node.orelse) if type(node) is ast.If else ():
                    if (found := search(arm)) is not None:
                        return found + body[place:]
            return None

        loop = self.loop_around(statement) if within_turn else None
        if loop is None:
            return search(self.body)
        self.before[ending := ast.copy_location(ast.Continue(), loop)] = self.heads[loop]
        return search([*loop.body, ending])

    def loop_around(self, statement: ast.stmt) -> ast.For | ast.While | None:
        """Return the innermost one whose body holds a statement."""
        around = [loop for loop in self.turns if any(node is statement for node in own_nodes(loop.body))]
        return max(around, key=lambda loop: loop.lineno, default=None)
