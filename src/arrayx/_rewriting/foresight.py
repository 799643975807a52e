"""Guesses about a loop that is about to run: how many turns it has, and whether it branches on values.

They come from its text and its variables. None of the user's code runs, and a wrong guess costs only time.
"""

from __future__ import annotations

import ast
import builtins
import math
import operator
from inspect import getattr_static
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._base.sizes import is_symbol
from arrayx._dispatch.modes import apart_from_modes
from arrayx._observer.known import CONVERSIONS
from arrayx._observer.varying import is_ndarray
from arrayx._operands.conversion import is_array
from arrayx._staging.pieces import FOLDS, SOURCES
from arrayx._staging.scopes import bound_in, has_own, own_nodes, reads_in

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

_PLAIN_CALLS = frozenset(("isinstance", "issubclass", "hasattr", "callable", "len"))
_PLAIN_ATTRIBUTES = frozenset(("shape", "ndim", "size", "dtype", "device", "requires_grad", "training"))
_CONVERSIONS = frozenset(("min", "max", "float", "int", "bool", "item"))
_IDENTITIES = ast.Is, ast.IsNot, ast.In, ast.NotIn
_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv}
_FEW = 16  # numbers in a list
_CALL_OPS = 20  # what a function of the user's is taken to run
_UNKNOWN: Any = object()


class _Shaped(NamedTuple):
    """Stands for an array, some of whose lengths may not be known."""

    lengths: tuple[Any, ...]


class Work(NamedTuple):
    ops: int
    elements: float  # of the largest array, unless some of the work is not elementwise


def last_name(node: ast.expr) -> str | None:
    return node.attr if type(node) is ast.Attribute else getattr(node, "id", None)


def is_plain_test(node: ast.expr) -> bool:
    """Return whether its text shows that it is no array."""
    match node:
        case ast.UnaryOp(ast.Not(), operand):
            return is_plain_test(operand)
        case ast.BoolOp():
            return all(map(is_plain_test, node.values))
        case ast.Compare():
            has_text = any(type(getattr(x, "value", None)) is str for x in node.comparators)
            return has_text or all(isinstance(op, _IDENTITIES) for op in node.ops)
        case ast.Call(ast.Name(name)):
            return name in _PLAIN_CALLS - {"len"}
    return type(node) is ast.Constant or (type(node) is ast.Attribute and node.attr in _PLAIN_ATTRIBUTES)


def _seen(thing: Any) -> Any:
    if is_array(thing):
        return _Shaped(tuple(_UNKNOWN if is_symbol(n) else n for n in thing.shape))
    return _UNKNOWN if is_symbol(thing) else thing


def _is_ours(thing: Any) -> bool:
    name = thing.__name__ if type(thing) is ModuleType else thing.__module__ if type(thing) is FunctionType else ""
    return (name or type(thing).__module__).startswith("arrayx")


def _tests_in(node: ast.AST) -> Sequence[ast.expr]:
    """Return the parts of a node whose values Python needs."""
    if isinstance(node, ast.If | ast.While | ast.IfExp):
        return [node.test]
    if type(node) is ast.BoolOp:
        return node.values[:-1]
    if type(node) is not ast.Call:
        return []
    is_math = type(node.func) is ast.Attribute and last_name(node.func.value) == "math"
    return [*node.args, node.func] if is_math or last_name(node.func) in _CONVERSIONS else []


def _settings_in(node: ast.AST) -> Iterable[tuple[ast.AST, ast.expr]]:
    """Return the targets of a statement, each with what it is set from."""
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(sources)):
            return zip(targets, sources, strict=False)
        case ast.For(ast.Tuple([_, target]), ast.Call(ast.Name("enumerate"), [source, *_])):
            return [(target, source)]
        case ast.For(target, source):
            return [(target, source)] * (last_name(getattr(source, "func", source)) != "range")
        case ast.Assign() | ast.AugAssign():
            return [(node, node.value)]
    return ()


def may_leave(body: Sequence[ast.AST]) -> bool:
    """Return whether some statements of a loop hold a `break` of its own, or a `return`."""
    return has_own(ast.Break, body) or any(type(node) is ast.Return for node in own_nodes(body))


def as_loop(node: Any) -> ast.For:
    """Return the loops that a comprehension stands for, or a fold of a generator."""
    whole: Any = node.args[0] if type(node) is ast.Call else node
    item = whole.value if type(whole) is ast.DictComp else whole.elt
    made: Any = ast.If(item, [], []) if whole is not node and last_name(node.func) != "sum" else ast.Expr(item)
    for each in reversed(whole.generators):
        made = ast.For(each.target, each.iter, [*[ast.If(test, [], []) for test in each.ifs], made], [])
    return made  # type: ignore[no-any-return]


def is_gathering(node: ast.AST) -> bool:
    """Return whether it is a fold of a generator, or a comprehension that may branch on values."""
    if type(node) is ast.Call:
        is_fold = type(node.func) is ast.Name and node.func.id in FOLDS and not node.keywords
        return is_fold and bool(node.args) and type(node.args[0]) is ast.GeneratorExp
    if not isinstance(node, ast.ListComp | ast.DictComp):
        return False
    return not all(is_plain_test(test) for each in own_nodes([as_loop(node)]) for test in _tests_in(each))


def loops_in(body: Sequence[ast.AST]) -> Iterator[ast.For | ast.While]:
    """Yield the outermost."""
    for node in body:
        if isinstance(node, ast.For | ast.While):
            yield node
        elif not isinstance(node, ast.expr | ast.FunctionDef | ast.ClassDef):
            yield from loops_in(list(ast.iter_child_nodes(node)))


def _never(thing: object) -> bool:
    return False


def turns_of(iterable: Any) -> int | None:
    """Return the length of what a real loop can run over: a range, an array, or many numbers."""
    if type(iterable) is range:
        return _length(iterable)
    if type(iterable) in (list, tuple):
        is_many = len(iterable) > _FEW and type(iterable[0]) in (int, float) and type(iterable[-1]) is type(iterable[0])
        return len(iterable) if is_many else None
    if is_ndarray(iterable):
        return len(iterable) if iterable.ndim else None
    turns = apart_from_modes(lambda: iterable.shape[0]) if is_array(iterable) and iterable.ndim else None
    return turns if type(turns) is int else None


class Foresight:
    def __init__(
        self, function: FunctionType, variables: Mapping[str, Any], varies: Callable[[Any], bool] = _never
    ) -> None:
        self._spaces: list[Mapping[str, Any]] = [variables, function.__globals__, vars(builtins)]
        self._counters: dict[str, Any] = {}
        self._varies, self._has_varied = varies, False

    def _named(self, name: str) -> Any:
        return next((space[name] for space in (self._counters, *self._spaces) if name in space), _UNKNOWN)

    def _value(self, node: ast.expr | None) -> Any:
        found: Any = _UNKNOWN
        match node:
            case None | ast.Constant():
                return getattr(node, "value", None)
            case ast.Name(name):
                found = self._named(name)
                self._has_varied |= self._varies(found)
            case ast.Attribute(owner, name):
                found = self._attribute(self._value(owner), name)
            case ast.Subscript(owner, key):
                found = self._item(self._value(owner), key)
            case ast.UnaryOp(ast.USub(), operand) if type(n := self._value(operand)) is int:
                found = -n
            case ast.BinOp(left, op, right):
                pair = self._value(left), self._value(right)
                if type(pair[0]) is int is type(pair[1]) and (pair[1] or type(op) is not ast.FloorDiv):
                    found = _ARITHMETIC[type(op)](*pair) if type(op) in _ARITHMETIC else _UNKNOWN
                found = next((x for x in pair if type(x) is _Shaped and x.lengths), found)
            case ast.Call(callee, args, []):
                found = self._result(self._value(callee), list(map(self._value, args)))
        return _seen(found)

    @staticmethod
    def _attribute(owner: Any, name: str) -> Any:
        if type(owner) is not _Shaped:
            found = _UNKNOWN if owner is _UNKNOWN else getattr_static(owner, name, _UNKNOWN)
            return found if type(found) is FunctionType or not hasattr(type(found), "__get__") else _UNKNOWN
        lengths = owner.lengths
        size = math.prod(lengths) if _UNKNOWN not in lengths else _UNKNOWN
        views = {"T": _Shaped(lengths[::-1]), "flat": _Shaped((size,))}
        return {"shape": lengths, "size": size, "ndim": len(lengths), **views}.get(name, _UNKNOWN)

    def _item(self, owner: Any, key: ast.expr) -> Any:
        if type(owner) is _Shaped:
            lengths, kept = list(owner.lengths), []
            for part in (key.elts if type(key) is ast.Tuple else [key])[: len(lengths)]:
                if type(part) is ast.Slice:
                    kept.append(self._sliced(lengths[0], part))
                del lengths[0]
            return _Shaped((*kept, *lengths))
        if type(owner) in (tuple, list) and type(key) is ast.Slice:
            return owner
        if type(owner) not in (tuple, list, dict) or not owner:
            return _UNKNOWN
        place = self._value(key)
        if type(owner) is dict:
            return owner.get(place, _UNKNOWN) if type(place) in (int, str) else next(iter(owner.values()))
        return owner[place % len(owner) if type(place) is int else 0]

    def _sliced(self, length: Any, part: ast.Slice) -> Any:
        ends = [self._value(each) for each in (part.lower, part.upper, part.step)]
        is_known = type(length) is int and all(n is None or type(n) is int for n in ends) and ends[2] != 0
        return len(range(length)[slice(*ends)]) if is_known else _UNKNOWN

    @staticmethod
    def _result(callee: Any, args: list[Any]) -> Any:
        if callee is len and len(args) == 1:
            is_sized = type(args[0]) in (tuple, list, dict, range)
            return len(args[0]) if is_sized else (*getattr(args[0], "lengths", ()), _UNKNOWN)[0]
        if (callee is min or callee is max) and len(args) > 1 and all(type(n) is int for n in args):
            return callee(args)
        return _Shaped((_UNKNOWN,)) if type(callee) is FunctionType and _is_ours(callee) else _UNKNOWN

    # Turns

    def turns(self, iterable: ast.expr) -> float | None:
        """Return infinity for a count that varies or cannot be told, and None unless it may be arrays or a range."""
        if type(iterable) is ast.Call and last_name(iterable.func) == "ndenumerate" and iterable.args:
            return _count(self._attribute(self._value(iterable.args[0]), "size"))
        if type(iterable) is not ast.Call or (name := last_name(iterable.func)) not in SOURCES:
            thing = self._value(iterable)
            if type(thing) is not _Shaped:
                return turns_of(thing)
            return _count(thing.lengths[0]) if thing.lengths else None
        if name in ("range", "prange"):
            self._has_varied = False
            ends = list(map(self._value, iterable.args))
            is_known = 0 < len(ends) < 4 and all(type(n) is int for n in ends) and 0 not in ends[2:]
            return _length(range(*ends)) if is_known and not self._has_varied else math.inf
        if name == "ndindex":
            given = list(map(self._value, iterable.args))
            return math.prod(max(_count(n), 1) for x in given for n in (x if type(x) is tuple else (x,)))
        counts: list[Any] = [self.turns(arg) for arg in iterable.args[: 1 if name == "enumerate" else None]]
        return None if None in counts or not counts else math.prod(counts) if name == "product" else min(counts)

    def inner_turns(self, loop: ast.For | ast.While, unknown: float = math.inf) -> list[float]:
        """Return all the turns of each loop in a typical turn of this one."""
        before, self._counters = self._counters, self._counters | dict.fromkeys(bound_in(loop), _UNKNOWN)
        if type(loop) is ast.For and type(loop.target) is ast.Name and type(loop.iter) is ast.Call:
            ends = list(map(self._value, loop.iter.args[:2]))
            if last_name(loop.iter.func) == "range" and all(type(n) is int for n in ends):
                self._counters[loop.target.id] = sum(ends) // 2
        found = [self.all_turns(inner, unknown) for inner in loops_in(loop.body)]
        self._counters = before
        return found

    def all_turns(self, loop: ast.For | ast.While, unknown: float = math.inf) -> float:
        """Return how often its innermost bodies run, with `unknown` for each count that cannot be told."""
        turns = self.turns(loop.iter) if isinstance(loop, ast.For) else math.inf
        turns = unknown if turns == math.inf else turns
        return 0 if turns == 0 else (turns or 1) * max(1, sum(self.inner_turns(loop, unknown)))

    # Values

    def _may_be_array(self, node: ast.AST, names: set[str]) -> bool:
        if isinstance(node, ast.expr) and (is_plain_test(node) or last_name(getattr(node, "func", node)) == "len"):
            return False
        if type(node) is ast.Name and node.id in names:
            return True
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
            thing = self._value(node)
            first = thing[0] if type(thing) in (list, tuple) and thing else None
            if type(thing) is _Shaped or is_array(first) or is_symbol(self._named(getattr(node, "id", ""))):
                return True
        if type(node) is ast.Call and _is_ours(self._value(node.func)):
            return True
        return any(self._may_be_array(part, names) for part in ast.iter_child_nodes(node))

    def _array_names(self, nodes: list[ast.AST]) -> set[str]:
        names = set[str]()
        for target, source in [pair for node in nodes[::-1] for pair in _settings_in(node)] * 2:
            if not (bound := bound_in(target)) <= names and self._may_be_array(source, names):
                names |= bound
        return names

    def needs_values(self, loop: ast.For | ast.While, *, to_leave: bool = False) -> bool:
        nodes = list(own_nodes([loop]))
        asking = [node for node in nodes if type(node) is ast.If and may_leave([node])] if to_leave else nodes
        tests = [test for node in asking for test in _tests_in(node)]
        calls = [node for node in asking if type(node) is ast.Call]
        tests += [arg for call in calls if id(self._value(call.func)) in CONVERSIONS for arg in call.args]
        tests += [end for node in asking if type(node) is ast.Slice for end in (node.lower, node.upper) if end]
        names = self._array_names(nodes) if tests else set()
        return any(self._may_be_array(test, names) for test in tests)

    def branches_on_varying(self, loop: ast.For | ast.While) -> bool:
        """Return whether a number that differs between calls may lead each turn another way, and so to a new trace."""
        if not (names := {name for name in reads_in(loop) if self._varies(self._named(name))}):
            return False
        nodes, changing = list(own_nodes([loop])), bound_in(loop)
        for target, source in [pair for node in nodes[::-1] for pair in _settings_in(node)] * 2:
            names |= bound_in(target) if names & reads_in(source) else set()
        tests = [reads_in(node.test) for node in nodes if isinstance(node, ast.If | ast.While | ast.IfExp)]
        return any(read & names and read & changing for read in tests)

    def uses_arrays(self, loop: ast.For | ast.While) -> bool:
        return self._may_be_array(loop, set())

    def work_of(self, loop: ast.For) -> Work | None:
        """Return what a turn does, if that is arithmetic on whole arrays and their items."""
        ops, size, is_elementwise = 0, 0.0, True
        for node in own_nodes(loop.body):
            is_store = type(node) is ast.Subscript and type(node.ctx) is ast.Store
            if is_store or isinstance(node, ast.For | ast.While | ast.Slice | ast.comprehension):
                return None
            is_users = type(node) is ast.Call and not _is_ours(self._value(node.func)) and type(node.func) is ast.Name
            is_elementwise &= not (is_users or type(node) is ast.MatMult)
            ops += _CALL_OPS if is_users else isinstance(node, ast.operator | ast.cmpop | ast.Call | ast.Subscript)
            if type(node) is ast.Name and type(x := self._value(node)) is _Shaped and _UNKNOWN not in x.lengths:
                size = max(size, math.prod(x.lengths))
        return Work(ops, size * is_elementwise)

    def written_elements(self, loop: ast.For | ast.While) -> float:
        """Return the size of the arrays to whose parts it assigns."""
        stores = [x for x in own_nodes([loop]) if type(x) is ast.Subscript and type(x.ctx) is ast.Store]
        arrays = [self._value(owner) for owner in {ast.dump(x.value): x.value for x in stores}.values()]
        return sum(math.prod(x.lengths) for x in arrays if type(x) is _Shaped and _UNKNOWN not in x.lengths)


def _count(length: Any) -> float:
    return length if type(length) is int else math.inf


def _length(numbers: range) -> int:
    """`len` cannot count beyond 63 bits."""
    return min(max(0, -((numbers.start - numbers.stop) // numbers.step)), 1 << 62)
