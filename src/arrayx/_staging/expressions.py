"""The hooks that pieces call: for what would need a value, and for each callee, which is interpreted in its turn."""

from __future__ import annotations

import builtins
import operator
import sys
from functools import partial, reduce
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from types import CellType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from arrayx._dispatch.stand_ins import class_attribute
from arrayx._graph.hosts import MOST_UNROLLED
from arrayx._observer import known
from arrayx._observer.varying import is_ndarray
from arrayx._operands.conversion import is_array
from arrayx._procedures.statements import Value
from arrayx._recording.numbers import Staged, kind_of
from arrayx._staging.flows import CHOICE, RESULT, Exit, only
from arrayx._staging.folds import ITEMS, TOTAL, is_fold, scope_of_fold
from arrayx._staging.forms import UNBOUND
from arrayx._staging.frames import contents, fill, is_staged, observe
from arrayx._staging.functions import replacement
from arrayx._staging.iterables import Iterables
from arrayx._staging.loops import Loops
from arrayx._staging.mixed import on_either
from arrayx._staging.optional import OrNone
from arrayx._staging.passing import settled
from arrayx._staging.pieces import binder_of
from arrayx._staging.scopes import LOOKING, Scope, own_nodes
from arrayx._staging.source import scope_of
from arrayx._staging.statements import is_unstaged
from arrayx._staging.tables import SEQUENCES, Table

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from arrayx._procedures.statements import Operand
    from arrayx._staging.flows import Flow

_DEEPEST = 24  # calls
_MOST_SUMMED = 16  # items of a generator that are written out, so that a sum of constants is one
_SUSPENDING = CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR
_HOOKS = "_forward_hooks", "_forward_pre_hooks"
_LOOKING = frozenset(id(getattr(builtins, name)) for name in LOOKING)


def cells_of(function: Any) -> dict[str, CellType]:
    pairs = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell for name, cell in pairs if name[0] != "<"}


def is_hooked(function: Any) -> bool:
    """Return whether it is a lambda or a generator that a piece has made."""
    code = getattr(function, "__code__" if type(function) is FunctionType else "gi_code", None)
    return code is not None and any(name[0] == "<" for name in code.co_freevars)


class Interpreter(Loops):
    # Truth

    def _as_bool(self, thing: Any) -> Any:
        return self.stage.numbers.wrap(self.truth(thing))

    def choice(self, condition: Operand, *arms: Callable[[], Any], held: Any = ()) -> Any:
        """Return what the first function gives where a condition holds, and elsewhere what the second does."""
        if type(condition) is not Value:
            return arms[not condition]()
        cell, live = self.cells[CHOICE], self.scope.names

        def staged(arm: Callable[[], Any]) -> Flow:
            fill(cell, self.attempt(arm))
            return only(Exit.NEXT)

        fill(cell, UNBOUND)
        self.branch(condition, [partial(staged, arm) for arm in arms], frozenset(), {Exit.NEXT: live | {CHOICE}}, held)
        return contents(cell)

    def _operand(self, is_test: bool, later: Callable[[], Any]) -> Any:
        return self._as_bool(observe(later)) if is_test else observe(later)

    def hook_choose(self, is_test: bool, test: Any, *arms: Callable[[], Any]) -> Any:
        return self.choice(self.truth(test), *[partial(self._operand, is_test, arm) for arm in arms], held=arms)

    def hook_either(self, is_or: bool, is_test: bool, first: Any, rest: Callable[[], Any]) -> Any:
        is_flag = is_test or kind_of(first) is bool
        arms = (lambda: is_or if is_flag else first), partial(self._operand, is_test, rest)
        return self.choice(self.truth(first), *arms[:: 1 if is_or else -1], held=(rest,))

    def hook_negate(self, thing: Any) -> Any:
        return self.stage.numbers.wrap(self.negated(self.truth(thing)))

    def hook_decide(self, thing: Any) -> bool:
        if type(truth := self.truth(thing)) is Value:
            raise self.refuse("filters a comprehension, or guards a `case`, by values")
        return bool(truth)

    def hook_subject(self, thing: Any) -> Any:
        if any(map(is_staged, thing if type(thing) is tuple else (thing,))):
            raise self.refuse("has a `match` on values")
        return thing

    def _is_made(self, x: Any) -> bool:
        """Whether it stands for objects that are not always the same."""
        return isinstance(x, Staged) or (is_array(x) and not self.stage.is_foreign(x))

    def hook_same(self, left: Any, right: Any) -> Any:
        if left is right:
            return True
        if kind_of(left) is bool is kind_of(right):
            return left == right
        is_alike = all(is_staged(x) or kind_of(x) for x in (left, right))
        is_joined = type(left) is type(right) and not self.stage.containers.keys().isdisjoint((id(left), id(right)))
        if is_joined or (is_alike and (self._is_made(left) or self._is_made(right))):
            raise self.refuse("compares the identities of values")
        return observe(operator.is_, left, right)

    def hook_among(self, item: Any, container: Any) -> Any:
        wrap, compute = self.stage.numbers.wrap, self.writer.compute
        if is_array(container) and (is_staged(item) or kind_of(item)):
            return self._as_bool(observe(operator.eq, container, item).any())
        if type(container) is range and kind_of(item) is int and is_staged(item) and container:
            low, high = sorted((container[0], container[-1]))
            return (item >= low) & (item <= high) & (item % container.step == low % container.step)
        is_listed = type(container) in (tuple, list) or (type(container) in (set, frozenset) and not is_array(item))
        if is_listed and (is_staged(item) or any(map(is_staged, container))):
            tests = [x is item or self.truth(observe(operator.eq, item, x)) for x in observe(list, container)]
            return wrap(reduce(partial(compute, "logical_or"), tests, False))
        return observe(operator.contains, container, item)

    # Variables

    def hook_is_none(self, thing: Any) -> Any:
        if type(thing) is OrNone:
            return self.stage.numbers.wrap(self.negated(thing.held.flag))
        return settled(self.stage, thing) is None

    def hook_bind(self, name: str | None, thing: Any) -> Any:
        if name is None or self.stage.root.is_outside(self.cells[name]):
            raise self.refuse("has `:=` within a lambda, or on a variable that is not its own")
        fill(self.cells[name], thing)
        return thing

    def hook_indexed(self, thing: Any) -> Any:
        return Table(thing, self.session) if type(thing) in SEQUENCES or is_ndarray(thing) else thing

    # Iterables

    def hook_source(self, function: Any) -> Callable[..., Any]:
        def source(*args: Any, **options: Any) -> Any:
            return Iterables(self.session).made_by(function, args, options, self.hook_callee(function))

        return source

    def hook_flat(self, thing: Any) -> Any:
        return Iterables(self.session).elements(thing, False) or observe(getattr, thing, "flat")

    def hook_bounded(self, iterable: Any) -> Any:
        is_counted = type(iterable) is range or (is_array(iterable) and iterable.ndim)
        if is_counted and len(iterable) > MOST_UNROLLED:
            raise self.refuse(f"has a comprehension of more than {MOST_UNROLLED} items")
        return iterable

    def _fold(self, function: Any, key: Any, cells: dict[str, CellType], start: tuple[Any, ...]) -> Any:
        if (function, key) not in self.scope.cache:
            generator = self.scope.generators[key] if type(key) is int else None
            self.scope.cache[function, key] = scope_of_fold(function, generator, [*cells.keys() - {ITEMS}], self.node)
        if (scope := self.scope.cache[function, key]) is None or len(start) > (function is sum):
            return UNBOUND
        cells |= {TOTAL: CellType(*start or (0,))} if function is sum else {}
        total = self._interpret(self.function, scope, cells, _MOST_SUMMED)
        if function is sum and kind_of(total) in (float, complex) and sys.version_info >= (3, 12):
            raise self.refuse("sums Python's floats, whose rounding errors Python makes up for")
        return total

    def hook_fold(self, place: int, function: Any, generator: Callable[[], Any], *start: Any) -> Any:
        total = self._fold(function, place, cells_of(generator), start) if is_fold(function) else UNBOUND
        return observe(self.hook_callee(function), generator(), *start) if total is UNBOUND else total

    # Calls

    def hook_callee(self, function: Any) -> Any:
        if function is type or function is id or id(function) in _LOOKING:
            return partial(self._looking, function)
        if replacement(function) is not None or is_fold(function):
            return partial(self._built_in, function)
        is_split = self.stage.splits and str(getattr(function, "__module__", "")).startswith("arrayx")
        return self.interpreted(function) or (partial(_on_each_kind, function) if is_split else function)

    def _looking(self, function: Any, /, *args: Any, **options: Any) -> Any:
        if function is type and len(args) == 1 and is_staged(args[0]):
            return on_either(lambda x: x.__class__, args[0])
        if function is not type and (function not in (id, vars, dir) or not args or is_staged(args[0])):
            raise self.refuse(f"calls {function.__name__}")
        return observe(function, *args, **options)

    def _built_in(self, function: Any, /, *args: Any, **options: Any) -> Any:
        replaced, given = replacement(function), args
        if function in (min, max) and len(args) == 1 and not is_array(args[0]):
            args = (given := observe(tuple, args[0]),)
        if replaced is not None and (any(map(is_staged, given)) or "key" in options):
            return replaced(*args, **options)
        if is_fold(function) and args and not options and (is_array(args[0]) or function in (any, all)):
            total = self._fold(function, self.node, {ITEMS: CellType(args[0])}, args[1:])
            if total is not UNBOUND:
                return total
        return observe(function, *args, **options)

    def interpreted(self, callee: Any) -> Callable[..., Any] | None:
        """Return what interprets a callable, if it is the user's and has source."""
        kind = type(callee)
        if kind is MethodType:
            inner = self.interpreted(callee.__func__)
            return inner and partial(inner, callee.__self__)
        if kind is partial and not known.is_trusted(callee.func):
            inner, args, options = self.hook_callee(observe(getattr, callee, "func")), *_held_by(callee)
            return partial(inner, *args, **options)
        if kind is not FunctionType:
            if issubclass(kind, type) or type(method := class_attribute(kind, "__call__")) is not FunctionType:
                return None
            if method.__module__ == "arrayx._compiler.compiled":
                return self.interpreted(observe(getattr, callee, "_fun"))
            if method.__qualname__ == "Module.__call__" and known.is_our_own(method):
                has_hooks = any(self.truth(observe(getattr, callee, name)) for name in _HOOKS)
                return None if has_hooks else self.interpreted(observe(getattr, callee, "forward"))
            return self.interpreted(MethodType(method, callee))
        code = callee.__code__
        if code.co_flags & _SUSPENDING or known.function_standing(callee) != known.OBSERVED or is_hooked(callee):
            return None
        if (scope := self.session.scopes.get(id(code)) or scope_of(callee)) is None:
            return None
        if "binder" not in scope.cache:
            scope.cache["binder"] = None if any(map(is_unstaged, own_nodes(scope.body))) else binder_of(scope, code)
        return scope.cache["binder"] and partial(self._inline, callee, scope)

    def _inline(self, function: Any, scope: Scope, /, *args: Any, **options: Any) -> Any:
        self.stage.root.enter(function, function.__code__)
        binder = FunctionType(scope.cache["binder"], globals(), None, function.__defaults__)
        binder.__kwdefaults__ = function.__kwdefaults__
        given = dict(zip(scope.parameters, map(CellType, binder(*args, **options)), strict=True))
        return self._interpret(function, scope, given | cells_of(function), self.__class__.most_unrolled)

    def _interpret(self, function: Any, scope: Scope, cells: Mapping[str, CellType], most_unrolled: int) -> Any:
        if len(self.path) == _DEEPEST:
            raise self.refuse("recurses on values, or too deeply")
        frame = Interpreter(self.session, function, scope, cells, self)
        frame.most_unrolled = most_unrolled
        self.session.frames.append(frame)
        try:
            frame.block(scope.body, {Exit.NEXT: scope.always, Exit.RETURN: scope.at_return})
        finally:
            self.session.frames.pop()
            self.at(self.node)
        if type(result := contents(frame.cells[RESULT])) is OrNone:
            if self.optional is not UNBOUND:
                return self.hook_read(result)
            self.optional = result
        return result


def _on_each_kind(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    return on_either(partial(observe, function, **options), *args)


def _held_by(callee: partial[Any]) -> tuple[Any, Any]:
    return observe(getattr, callee, "args"), observe(dict, observe(getattr, callee, "keywords"))
