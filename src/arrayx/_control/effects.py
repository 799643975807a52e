"""The Python objects that a body can come to, and taking back what it does to them while it is traced.

The observer stops a change to an outside object. Those that the traced function made itself are found here.
"""

from __future__ import annotations

import gc
from types import CellType, CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from arrayx._dispatch.stand_ins import ABSENT
from arrayx._observer import known
from arrayx._observer.journal import contents_of, refill
from arrayx._observer.state import field_of, slots_of

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

_CHANGING = (known.LIST, known.DICT, known.SET)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if type(inner) is CodeType:
            yield from _names_in(inner)


def _global_names(function: Any) -> Iterable[str]:
    is_users = known.function_standing(function) == known.OBSERVED
    return _names_in(function.__code__) if is_users and not str(function.__module__).startswith("arrayx") else ()


def _fields(thing: Any) -> list[str]:
    return ["cell_contents"] if type(thing) is CellType else [n for n in slots_of(type(thing)) if n != "__weakref__"]


def _parts(thing: Any, nature: int, with_globals: bool) -> list[Any]:
    kind = type(thing)
    if nature == known.FUNCTION:
        named = [thing.__globals__.get(name) for name in _global_names(thing)] if with_globals else []
        return [thing.__closure__, thing.__defaults__, thing.__kwdefaults__, vars(thing), *named]
    if nature == known.BOUND:
        return gc.get_referents(thing)
    if nature == known.INSTANCE and known.is_trusted_class(kind):  # which holds the user's only as functions
        held = getattr(thing, "__dict__", {}).values() if callable(thing) else ()
        return [each for each in held if callable(each) or type(each) is tuple]
    parts = contents_of(thing) if nature in known.CONTAINERS else []
    if (nature == known.INSTANCE or nature in known.CONTAINERS) and kind not in (tuple, list, dict):
        parts += [field_of(thing, name) for name in (*_fields(thing), "__dict__")]
        if with_globals:
            parts += [each for base in kind.__mro__ for each in vars(base).values() if type(each) is FunctionType]
    return parts


def reachable(roots: Iterable[Any], is_end: Callable[[Any], bool], with_globals: bool) -> Iterator[tuple[Any, int]]:
    """Yield the objects that code can come to from the roots, each with its nature, short of the ends."""
    pending, seen = list(roots), dict[int, Any]()
    while pending:
        thing = pending.pop()
        if type(thing) in known.ATOMS or thing is ABSENT or id(thing) in seen or is_end(thing):
            continue
        seen[id(thing)] = thing
        if (nature := known.nature_of(type(thing))) not in (known.VALUE, known.FIXED):
            yield thing, nature
            pending += _parts(thing, nature, with_globals)


def _are_same(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(a is b for a, b in zip(first, second, strict=True))


class Snapshot:
    def __init__(self, roots: Iterable[Any], is_outside: Callable[[Any], bool], with_globals: bool) -> None:
        self.hidden: type | None = None  # the class of an object whose state cannot be kept
        self._containers: list[tuple[Any, list[Any]]] = []
        self._fields: list[tuple[Any, str, Any]] = []
        self._globals: list[tuple[dict[str, Any], str, Any]] = []
        self._ndarrays: list[tuple[Any, Any]] = []
        for thing, nature in reachable(roots, is_outside, with_globals):
            if nature in _CHANGING:
                self._containers.append((thing, contents_of(thing)))
            elif nature == known.INSTANCE and not known.is_trusted_class(type(thing)):
                self._fields += [(thing, name, field_of(thing, name)) for name in _fields(thing)]
            elif nature == known.FUNCTION and with_globals:
                space = thing.__globals__
                self._globals += [(space, name, space.get(name, ABSENT)) for name in _global_names(thing)]
            elif nature == known.NDARRAY:
                self._ndarrays += [(thing, thing.copy())] if thing.flags.writeable else []
            elif nature == known.OPAQUE and not callable(thing):
                self.hidden = type(thing)

    def restore(self) -> bool:
        """Put all back as it was, and return whether anything had changed."""
        containers = [each for each in self._containers if not _are_same(contents_of(each[0]), each[1])]
        fields = [each for each in self._fields if field_of(each[0], each[1]) is not each[2]]
        names = [each for each in self._globals if each[0].get(each[1], ABSENT) is not each[2]]
        ndarrays = [each for each in self._ndarrays if each[0].tobytes() != each[1].tobytes()]
        for container, contents in containers:
            refill(container, *contents)
        for thing, name, value in fields:
            if value is ABSENT:
                object.__delattr__(thing, name)
            else:
                object.__setattr__(thing, name, value)
        for space, name, value in names:
            if value is ABSENT:
                space.pop(name, None)
            else:
                space[name] = value
        for a, values in ndarrays:
            a[...] = values
        return bool(containers or fields or names or ndarrays)
