"""Calls. One of a Python function needs nothing, as its frame is observed. Any other must be of a known kind."""

from __future__ import annotations

import collections
import importlib
import operator
import sys
import weakref
from abc import ABCMeta, get_cache_token
from functools import partial
from importlib.util import resolve_name
from types import FunctionType, GeneratorType, MethodType, UnionType
from typing import TYPE_CHECKING, Any, NewType, Protocol, get_args

from arrayx import ops
from arrayx._array import Array
from arrayx._base.afresh import FORMULAS
from arrayx._base.naming import SPELLINGS
from arrayx._dispatch.stand_ins import ABSENT, class_attribute
from arrayx._graph.layout_reads import SYMBOLIC, kind_of_reader
from arrayx._observer import known
from arrayx._observer.guards import is_unbound
from arrayx._observer.known import Doubt, called_name, is_observed, nature_of
from arrayx._observer.lengths import lengths_among
from arrayx._observer.methods import Methods
from arrayx._observer.state import origin_of
from arrayx._observer.steps import called
from arrayx._observer.uses import CALLS, PASSES, READS, SHOWS, can_construct
from arrayx._observer.varying import is_ndarray
from arrayx._standard.creation import asarray, full, full_like
from arrayx._standard.elementwise import clip
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._observer.methods import Keywords
    from arrayx._observer.varying import After

_ACCESSORS = ("__getattribute__", "__setattr__", "__delattr__", "__dir__", "__subclasses__")
_SHOWING = (ascii, format, repr, str)
_ELEMENTWISE = {getattr(ops, name) for name, row in ROWS.items() if row.formula} | {clip}
# The modules whose functions only pass on or import the arrays of NumPy's that they are given.
_IMPORTING = ("arrayx._transforms.gradients", "arrayx._compiler.compiled")
# The argument that each of these only makes into an array.
_CONVERTING = {asarray: (0, "obj"), full: (1, "fill_value"), full_like: (1, "fill_value")}


def _is_plain(x: Any) -> bool:
    return type(x) in (int, float) or nature_of(type(x)) == known.ARRAY


def _is_operand(x: Any) -> bool:
    return _is_plain(x) or is_ndarray(x)


class Calls(Methods):
    def call(self, callee: Any, args: list[Any], kwargs: Keywords, can_replace: bool = True) -> After | None:
        """With `can_replace`, the arguments are on the stack, where `replacements` reach them."""
        kind = type(callee)
        spelt = SPELLINGS.get(callee) if kind is FunctionType or kind.__module__ == "arrayx.numpy" else None
        if spelt is not None and len(args) == spelt[1] and not kwargs and all(map(_is_plain, args)):
            return self._function(spelt[0], args, kwargs, can_replace)
        if kind is FunctionType:
            return self._function(callee, args, kwargs, can_replace)
        if kind is MethodType:
            return self.call(callee.__func__, [callee.__self__, *args], kwargs, can_replace)
        if kind in known.NATIVE_METHODS and args:
            return self.method(args[0], callee.__name__, args[1:], kwargs)
        if kind in known.NATIVE_CALLABLES and (not is_unbound(callee) or callee.__name__ in _ACCESSORS):
            return self.method(callee.__self__, callee.__name__, args, kwargs)
        if (origin := origin_of(callee)) is not None:
            return self.call(origin, args, kwargs, can_replace)
        if kind is NewType:
            return None
        method = self.state.inherited(kind, "__call__")
        if issubclass(type(method), type):  # as for a `TypedDict`
            return self.call(method, args, kwargs, False)
        if type(method) is staticmethod:
            return self.call(method.__func__, args, kwargs, False)
        if type(method) is FunctionType:
            return self._function(method, [callee, *args], kwargs, can_replace)
        if issubclass(kind, partial):
            self.state.read_whole(callee.keywords)
            return self.call(callee.func, [*callee.args, *args], callee.keywords | kwargs, False)
        if kind is known.LRU_CACHE:
            return self._cached(callee, args, kwargs)
        if kind is weakref.ref and self.guards.is_outside(callee):
            return self.source(callee(), operator.call, callee)
        if known.takes_seed(callee):
            self.seed(callee, [*args, *kwargs.values()])
            return None
        if issubclass(kind, type) and not known.is_native(callee) and not known.is_pure_in_numpy(callee):
            return self._construct(callee, [*args, *kwargs.values()])
        return self._native(callee, args, kwargs)

    def call_on_unknown(self, callee: Any, sources: list[Any]) -> None:
        """Note a call whose arguments some iterators have yet to give."""
        if not is_observed(callee.__func__ if type(callee) is MethodType else callee):
            self.uses.use([callee, *sources], CALLS)

    # Python

    def _function(self, function: Any, args: list[Any], kwargs: Keywords, can_replace: bool) -> After | None:
        if function in FORMULAS and (after := self.derive(function, args, kwargs)):
            self.is_paused = True
            return after
        if function is Array.item and len(args) == 1 and (after := self.convert(function, args)):
            return after
        standing = known.function_standing(function)
        if standing not in (known.TRUSTED, known.PASSING):
            self.is_direct = True
            if function is importlib.import_module:
                self.uses.use([*args, *kwargs.values()])
                self.import_module(*args, **kwargs)
            return None
        given, is_ours = [*args, *kwargs.values()], function.__globals__["__name__"].startswith("arrayx")
        if not is_ours and known.is_pure_in_numpy(function):
            return self.numpy(function, args, kwargs)
        if function.__closure__ is not None or not is_ours:
            self.uses.use((function,), PASSES)
        if standing == known.PASSING:
            self.uses.use(given, PASSES, reads_shapes=function.__globals__["__name__"] not in _IMPORTING)
            return None
        if self.varying.places and can_replace and kind_of_reader(function.__globals__["__name__"]) == SYMBOLIC:
            self.as_symbols(lengths_among(function.__code__, args, kwargs), self.varying.is_integer)
            self.as_symbols(given * (function in _CONVERTING), self.varying.is_late)
        if self.varying.places and function in _CONVERTING:
            place, name = _CONVERTING[function]
            given = [self.replacements.get(id(x), x) for x in given]
            labelled: dict[Any, Any] = dict(zip([*range(len(args)), *kwargs], given, strict=True))
            self.uses.use([x for label, x in labelled.items() if label not in (place, name)], CALLS)
            reads_shapes = function is not asarray or not is_ndarray(given[0] if given else None)
            return self.unless_consumed(self.uses.use(given, PASSES, reads_shapes=reads_shapes), self.varying.pin)
        if self.varying.places and can_replace:
            self._replace_numbers(function, given)
        return self.hand_over(given, reads_shapes=function not in _ELEMENTWISE or not all(map(_is_operand, given)))

    def import_module(self, name: str, package: str | None = None) -> None:
        self.guards.constant(sys.modules, "sys.modules")
        self.state.item(sys.modules, resolve_name(name, package))
        self.is_paused = True

    def _replace_numbers(self, function: Any, given: list[Any]) -> None:
        x = next((x for x in given if nature_of(type(x)) == known.ARRAY), None)
        if x is None or not any(y in self.varying for y in given):
            return
        if x.dtype.kind == "f" and x is given[0] if function.__name__ == "clip" else function in _ELEMENTWISE:
            operands = [y for y in given[function is ops.where :] if y is not None]
            self.as_operands(operands, x, function is ops.pow)

    def _construct(self, kind: type, given: list[Any]) -> After | None:
        if not can_construct(kind):
            raise Doubt(f"makes a {called_name(kind)}")
        self.state.meet_class(kind)
        makers = [self.state.inherited(kind, name) for name in ("__new__", "__init__")]
        makers = [maker.__func__ if type(maker) is staticmethod else maker for maker in makers]
        if any(map(known.is_trusted, makers)):
            return self.hand_over(given)
        if nature_of(kind) == known.TUPLE and hasattr(kind, "_fields"):
            return None
        if nature_of(kind) != known.INSTANCE and not all(map(is_observed, makers)):
            self.uses.use(given, CALLS if nature_of(kind) == known.DICT else READS)
        return None

    def _cached(self, function: Any, args: list[Any], kwargs: Keywords) -> After:
        """The guard calls it too. It may fill the cache only if nothing would have happened before that."""
        self.uses.use(given := [*args, *kwargs.values()])
        for arg in given:
            self.guards.pin(arg)
        if not all(self.guards.is_outside(x) or self.state.is_key(x) for x in (function, *given)):
            raise Doubt(f"calls the cached function {called_name(function)} with a new object")
        self.is_paused, misses = True, function.cache_info().misses

        def after(result: Any) -> Any:
            if result is ABSENT or function.cache_info().misses != misses:
                self.is_repeatable = False
                return result
            if not self.state.journal.is_empty or self.varying.memory.has_effects():
                self.guards.require(_extent_of_cache, self.guards.constant(function))
            self.varying.take(f"{function.__name__}()", result, called(partial(function, *args, **kwargs)), False)
            return result

        return after

    # Functions that are not Python

    def _native(self, function: Any, args: list[Any], kwargs: Keywords) -> After | None:
        key, given = id(function), [*args, *kwargs.values()]
        if key in _LIKE_INSTRUCTIONS and len(args) in _LIKE_INSTRUCTIONS[key][0] and not kwargs:
            return _LIKE_INSTRUCTIONS[key][1](self, *args)
        if key in known.BLIND:
            return None
        is_copy = known.is_among(function, known.COPYING)
        if key in known.SHALLOW or (is_copy and all(type(x) is dict for x in args)):
            for arg in args if is_copy else given:
                self.uses.look(arg)
            self.is_direct = len(given) == 1 and type(given[0]) is GeneratorType
            return None
        is_conversion = key in known.CONVERSIONS and not kwargs and (function is not round or len(args) == 1)
        if is_conversion and (after := self.convert(function, args)):
            return after
        if key in known.ARITHMETIC and (after := self.derive(function, args, kwargs)):
            return after
        is_exception = issubclass(type(function), type) and issubclass(function, BaseException)
        if known.is_pure(function) or is_exception or type(function) is operator.itemgetter:
            self.uses.use(
                given, CALLS if key in known.CALLING else SHOWS if known.is_among(function, _SHOWING) else READS
            )
            return None
        if known.is_pure_in_numpy(function):
            return self.numpy(function, args, kwargs)
        is_cythons = type(function).__name__.startswith("cython_function")
        if is_cythons and args and class_attribute(type(args[0]), function.__name__) is function:
            return self.method(args[0], function.__name__, args[1:], kwargs)
        self._class_method(function, args, given)
        return None

    def _class_method(self, function: Any, args: list[Any], given: list[Any]) -> None:
        """Doubt all but a method of a known class, such as `object.__new__` or `dict.fromkeys`."""
        owner = function.__self__ if type(function) in known.NATIVE_CALLABLES else None
        is_new = owner is not None and function.__name__ == "__new__"
        made: Any = args[0] if is_new and args else owner
        if not issubclass(type(made), type) or not (can_construct(made) or (made is type and not is_new)):
            raise Doubt(f"calls {called_name(function)}")
        self.state.meet_class(made)
        if not is_new:
            self.uses.use(given)
        for arg in args[1:] if is_new else ():
            self.uses.look(arg)

    def _identify(self, thing: Any) -> None:
        if nature_of(type(thing)) in (known.VALUE, known.TUPLE):
            self.uses.use((thing,))
        else:
            self.guards.pin(thing)

    def _test_class(self, thing: Any, kinds: Any) -> None:
        """A class may be registered with an abstract one later, and a protocol asks for attributes."""
        if type(kinds) is tuple or type(kinds) is UnionType:
            for kind in kinds if type(kinds) is tuple else get_args(kinds):
                self._test_class(thing, kind)
        elif issubclass(type(kinds), ABCMeta):
            self.state.require_once(get_cache_token, "the registry of abstract classes")
            if Protocol in kinds.__bases__ and nature_of(type(thing)) not in (known.VALUE, known.NDARRAY):
                for name in _members_of(kinds):
                    self.state.attribute(thing, name)

    def _recursion_limit(self) -> None:
        self.state.require_once(sys.getrecursionlimit, "the recursion limit")

    def _vars(self, thing: Any) -> None:
        self.state.attribute(thing, "__dict__")

    def _get(self, thing: Any, name: Any, default: Any = None) -> After | None:
        return self.get_attribute(thing, _as_name(name))

    def _has(self, thing: Any, name: Any) -> None:
        self.get_attribute(thing, _as_name(name))

    def _set(self, thing: Any, name: Any, value: Any = ABSENT) -> None:
        self.set_attribute(thing, _as_name(name), value)

    def _count(self, counts: Any, items: Any) -> None:
        self.uses.use((counts, items))
        self.state.rewrite(counts)

    def _evaluate(self, source: Any, *scopes: Any) -> None:
        if not all(type(scope) is dict for scope in scopes):
            raise Doubt("evaluates code in a scope that is not a dict")
        self.is_direct = self.is_evaluating = True

    def _iterate(self, thing: Any) -> None:
        self.uses.look(thing)


def _extent_of_cache(function: Any) -> tuple[int, int]:
    info = function.cache_info()
    return info.misses, info.currsize


def _members_of(protocol: type) -> list[str]:
    bases = protocol.__mro__[: protocol.__mro__.index(Protocol)]
    return [name for base in bases for name in (*vars(base), *base.__annotations__) if name[0] != "_"]


def _as_name(name: Any) -> str:
    if type(name) is not str:
        raise Doubt("names an attribute by something other than a string")
    return name


def _nothing(*args: Any) -> None:
    return None


# The built-in functions that do what an instruction does, with the numbers of arguments that they may have.
_LIKE_INSTRUCTIONS: dict[int, tuple[tuple[int, ...], Callable[..., After | None]]] = {
    id(getattr): ((2, 3), Calls._get),
    id(hasattr): ((2,), Calls._has),
    id(setattr): ((3,), Calls._set),
    id(delattr): ((2,), Calls._set),
    id(isinstance): ((2,), Calls._test_class),
    id(issubclass): ((2,), Calls._test_class),
    id(operator.is_): ((2,), Calls.compare_identities),
    id(operator.is_not): ((2,), Calls.compare_identities),
    id(vars): ((1,), Calls._vars),
    id(sys.getrecursionlimit): ((0,), Calls._recursion_limit),
    id(len): ((1,), Calls.length),
    id(bool): ((1,), Calls.truth),
    id(iter): ((1,), Calls._iterate),
    id(eval): ((2, 3), Calls._evaluate),
    id(exec): ((2, 3), Calls._evaluate),
    id(id): ((1,), Calls._identify),
    id(hash): ((1,), Calls._identify),
    id(type): ((1,), _nothing),
    id(weakref.ref): ((1,), _nothing),
    id(globals): ((0,), _nothing),
    id(vars(collections)["_count_elements"]): ((2,), Calls._count),
}
