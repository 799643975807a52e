"""Calls of the methods that are not written in Python, and of NumPy's functions."""

from __future__ import annotations

import re
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx._dispatch.stand_ins import ABSENT
from arrayx._observer import known
from arrayx._observer.known import Doubt, called_name, nature_of
from arrayx._observer.operations import Operations
from arrayx._observer.state import slots_of
from arrayx._observer.steps import called
from arrayx._observer.uses import CALLS, IMPORTS, READERS, READS, SHOWS, reads_attributes
from arrayx._observer.varying import is_ndarray
from arrayx._table.codes import By

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._observer.varying import After

    Keywords = dict[str, Any]

_COMPARING = ("count", "index", "remove", "sort", "__eq__", "__ne__", "__repr__")  # so they read within the items
_SHOWING = ("format", "__format__", "__repr__", "__str__")
_PICKLING = ("__reduce_ex__", "__reduce__", "__getstate__")
_OF_ANY_OBJECT = READERS | {"__get__", "__hash__", "__str__", "__format__", "__getstate__"}
_NDARRAY_EFFECTS = ("tofile", "dump", "setflags", "resize", "__setstate__")
_UNBOUNDED = ("__call__", "__dir__", "__subclasses__")  # in what they read
_STATEFUL = (ContextVar, known.LRU_CACHE, *known.FIELDS)


def _with_keywords(function: Callable[..., Any], names: tuple[str, ...], *values: Any) -> Any:
    count = len(values) - len(names)
    return function(*values[:count], **dict(zip(names, values[count:], strict=True)))


def _by_name(name: str, receiver: Any, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(receiver, name)(*args, **kwargs)


def _value_of(variable: ContextVar[Any]) -> Any:
    try:
        return variable.get()
    except LookupError:
        return ABSENT


class Methods(Operations):
    def source(self, value: Any, function: Callable[..., Any], *operands: Any) -> After | None:
        """Guard what a call reads from outside."""
        places = [self.guards.place_of(x) or self.guards.step("", x, (By.CONSTANT, None, x)) for x in operands]
        name = f"{self.guards.names[places[0]]}()"
        return self.varying.in_place_of_original(self.varying.take(name, value, called(function, *places), True))

    def derive(self, function: Callable[..., Any], args: list[Any], kwargs: Keywords) -> After | None:
        if not self.varying.places and not any(type(arg) is list for arg in args):
            return None
        whole = partial(_with_keywords, function, tuple(kwargs)) if kwargs else function
        return self.compute(whole, [*args, *kwargs.values()], known.is_pure_in_numpy(function))

    def seed(self, function: Any, given: list[Any]) -> None:
        """Note a call that seeds a fresh generator of Python's or NumPy's."""
        self.uses.use(given)
        if not given or given[0] is None:
            raise Doubt(f"calls {called_name(function)} with no seed")
        self.is_paused = True

    def numpy(self, function: Callable[..., Any], args: list[Any], kwargs: Keywords) -> After | None:
        """Note a call that may write to the arrays of NumPy's that it is given, and does nothing else."""
        given = [*args, *kwargs.values()]
        if after := self.derive(function, args, kwargs):
            return after
        if any(nature_of(type(x)) == known.ARRAY for x in given):  # so arrayx answers it, or else NumPy after all
            return self.unless_consumed(self.uses.use(given, IMPORTS), self.change_ndarray)
        self.uses.use(given, CALLS)
        has_array = any(is_ndarray(x) for arg in given for x in (arg if type(arg) is tuple else (arg,)))
        if has_array and self.varying.is_numpy_shared:
            if not all(is_ndarray(x) or self.varying.is_lasting(x) for x in given):
                raise Doubt(f"calls {called_name(function)}, which may write to memory that an array shares")
            self.varying.rehearse(partial(_with_keywords, function, tuple(kwargs)), given)
        return None

    def method(self, receiver: Any, name: str, args: list[Any], kwargs: Keywords) -> After | None:
        kind = type(receiver)
        nature, is_fresh = nature_of(kind), not self.guards.is_outside(receiver)
        if name == "__getattribute__" and args and type(args[0]) is str:
            return self.get_attribute(receiver, args[0])
        if name in ("__setattr__", "__delattr__") and args and type(args[0]) is str:
            self.set_attribute(receiver, args[0], [*args, ABSENT][1], is_raw=True)
            return None
        if name in _PICKLING and nature in (known.INSTANCE, *known.CONTAINERS):
            self.state.read_whole(self.state.attributes(receiver))
            for slot in slots_of(kind):
                self.state.field(receiver, slot)
        if nature in known.CONTAINERS:
            return self._method_of_container(receiver, name, args, kwargs)
        if nature == known.OPAQUE and is_fresh and name == "seed":
            self.seed(kind, [*args, *kwargs.values()])
        if nature == known.NDARRAY or (is_fresh and kind.__module__.startswith("numpy.random")):
            self.state.require_transparent(receiver)
            if name in _NDARRAY_EFFECTS:
                raise Doubt(f"calls ndarray.{name}")
            return self.numpy(partial(_by_name, name), [receiver, *args], kwargs)
        if known.is_pure_in_numpy(receiver):
            return self.numpy(getattr(receiver, name), args, kwargs)
        if kind is ContextVar and name == "get":
            if args or (value := _value_of(receiver)) is ABSENT:
                return self.source(receiver.get(ABSENT), ContextVar.get, receiver, ABSENT)
            return self.source(value, ContextVar.get, receiver)
        if receiver in self.varying and (after := self.derive(partial(_by_name, name), [receiver, *args], kwargs)):
            return after
        cannot_change = is_fresh or nature in (known.VALUE, known.FIXED) or name in _OF_ANY_OBJECT
        if reads_attributes(receiver, name) or name in _UNBOUNDED or kind in _STATEFUL or not cannot_change:
            raise Doubt(f"calls {kind.__name__}.{name} on {self.guards.name_of(receiver)}")
        self.uses.use(
            [receiver, *args, *kwargs.values()], CALLS if kind is re.Pattern else SHOWS if name in _SHOWING else READS
        )
        return None

    def _method_of_container(self, container: Any, name: str, args: list[Any], kwargs: Keywords) -> After | None:
        is_dict, is_exact = nature_of(type(container)) == known.DICT, known.is_native(type(container))
        match name, -1 if kwargs else len(args):
            case "__getitem__", 1:
                return self.get_item(container, args[0], is_raw=True)
            case ("__setitem__", 2) | ("__delitem__", 1):
                return self.set_item(container, args[0], [*args, ABSENT][1], is_raw=True)
            case "__contains__", 1:
                self.contains(container, args[0], is_raw=True)
            case "__len__", 0:
                return self.length(container, is_raw=True)
            case "append", 1:
                self.state.append(container, args)
            case "extend", 1:
                self.extend(container, args[0])
            case "get" | "pop" | "setdefault", 1 | 2 if is_dict and (is_exact or name == "get"):
                found = self.find(container, args[0])
                if name == "pop" or (name == "setdefault" and found is ABSENT):
                    self.put(container, args[0], ABSENT if name == "pop" else [*args, None][1])
                return self.varying.in_place_of_original(found)
            case "update", _ if is_dict and is_exact and all(type(x) is dict for x in args):
                for source in (*args, kwargs):
                    self.state.read_whole(source)
                    for key, value in list(source.items()):
                        self.put(container, key, value)
            case _:
                (self.state.read_whole if name in READERS else self.state.rewrite)(container)
                read = [*args, *kwargs.values(), *[container] * (name in _COMPARING)]
                self.uses.use(read, CALLS if kwargs or name == "__init__" else READS)
        return None
