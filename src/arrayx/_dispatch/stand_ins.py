"""Attributes that have other values for the length of one call, and only within it.

An object's `__dict__` is never changed, so other threads see it as it is. While any call stands in for a name, the
object's class has a descriptor of that name, which looks in the caller's context first. At other times there is none,
and reading an attribute costs nothing extra.
"""

from __future__ import annotations

import os
import threading
from collections.abc import MutableMapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from arrayx._base.errors import error
from arrayx._dispatch.twins import original_class

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    # The stand-ins of one object. Each is in a list of its own, which nested calls share.
    _Cells = dict[str, list[Any]]

ABSENT: Any = object()
_in_force: ContextVar[dict[int, _Cells] | None] = ContextVar("stand-ins", default=None)  # by the id of a `__dict__`
redirects: dict[tuple[type, str], Redirect] = {}  # empty unless some thread has stand-ins
_redirecting = threading.RLock()
os.register_at_fork(after_in_child=lambda: globals().update(_redirecting=threading.RLock()))


def _cells_of(attributes: dict[str, Any]) -> _Cells | None:
    everything = _in_force.get()
    return everything.get(id(attributes)) if everything else None


stand_ins_in_force = _in_force.get


def stand_in_cell(attributes: dict[str, Any], name: str) -> list[Any] | None:
    """Return the list that holds a name's stand-in, if it has one."""
    return (_cells_of(attributes) or {}).get(name) if redirects else None


def class_attribute(kind: type, name: str, start: int = 0) -> Any:
    """Return what a class or its bases have under a name, past any redirect, or ABSENT. No descriptor is called."""
    for base in kind.__mro__[start:]:
        found = vars(base).get(name, ABSENT)
        if (found := found.hidden if type(found) is Redirect else found) is not ABSENT:
            return found
    return ABSENT


class Redirect:
    """Gives a name's stand-in if the caller has one, and otherwise acts as if it were not there."""

    def __init__(self, kind: type, name: str) -> None:
        self._kind, self._name, self.hidden = kind, name, vars(kind).get(name, ABSENT)
        self.calls: set[object] = set()

    def _behind(self, kind: type) -> Any:
        """Return the class attribute that would be found without any redirect."""
        return class_attribute(kind, self._name, kind.__mro__.index(self._kind))

    def __get__(self, instance: object, kind: type) -> Any:
        name, attributes = self._name, {} if instance is None else instance.__dict__
        if (cells := _cells_of(attributes)) and name in cells:
            return cells[name][0]
        behind = self._behind(kind)
        if name in attributes and (behind is ABSENT or not hasattr(type(behind), "__set__")):
            return attributes[name]
        if behind is ABSENT:
            raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}")
        return type(behind).__get__(behind, instance, kind) if hasattr(type(behind), "__get__") else behind

    def __set__(self, instance: object, value: Any) -> None:
        behind = self._behind(type(instance))
        if hasattr(type(behind), "__set__") and not has_stand_in(instance, self._name):
            behind.__set__(instance, value)
        else:
            attributes_of(instance)[self._name] = value

    def __delete__(self, instance: object) -> None:
        behind = self._behind(type(instance))
        if hasattr(type(behind), "__delete__"):
            behind.__delete__(instance)
        elif attributes_of(instance).pop(self._name, ABSENT) is ABSENT:
            raise AttributeError(f"{type(instance).__name__!r} object has no attribute {self._name!r}")


class _Overlaid(MutableMapping[str, Any]):
    """An object's attributes, with its stand-ins."""

    def __init__(self, attributes: dict[str, Any], cells: _Cells) -> None:
        self._attributes, self._cells = attributes, cells

    def __getitem__(self, name: str) -> Any:
        return self._cells[name][0] if name in self._cells else self._attributes[name]

    def __setitem__(self, name: str, value: Any) -> None:
        if name in self._cells:
            self._cells[name][0] = value
        else:
            self._attributes[name] = value

    def __delitem__(self, name: str) -> None:
        if name in self._cells:
            raise error(RuntimeError, f"{name!r} was given to functional_call(), so it cannot be deleted; assign None")
        del self._attributes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._attributes | self._cells)

    def __len__(self) -> int:
        return len(self._attributes | self._cells)


def overlaid(attributes: dict[str, Any]) -> MutableMapping[str, Any]:
    """Return an object's `__dict__` as the caller sees it."""
    return _Overlaid(attributes, cells) if (cells := _cells_of(attributes)) else attributes


def attributes_of(thing: object) -> MutableMapping[str, Any]:
    return overlaid(thing.__dict__) if redirects else thing.__dict__


def has_stand_in(thing: object, name: str) -> bool:
    return name in (_cells_of(thing.__dict__) or ())


def _release(keys: set[tuple[type, str]], call: object) -> None:
    for kind, name in keys & redirects.keys():
        redirect = redirects[kind, name]
        redirect.calls.discard(call)
        if not redirect.calls:
            if redirect.hidden is not ABSENT:
                type.__setattr__(kind, name, redirect.hidden)
            elif name in vars(kind):
                type.__delattr__(kind, name)
            del redirects[kind, name]


def call_with(stand_ins: Sequence[tuple[Any, str, Any]], function: Callable[[], Any]) -> Any:
    """Call a function while each `(object, name, value)` holds for it."""
    outer = _in_force.get()
    everything = {key: cells.copy() for key, cells in (outer or {}).items()}
    for thing, name, value in stand_ins:
        everything.setdefault(id(thing.__dict__), {})[name] = [value]
    # A compiled module shares its attributes with the original, whose class is the base of its own.
    keys = {(original_class(thing), name) for thing, name, _ in stand_ins}
    call = object()
    try:
        with _redirecting:
            for key in keys:
                if key not in redirects:
                    redirects[key] = Redirect(*key)
                    type.__setattr__(*key, redirects[key])
                redirects[key].calls.add(call)
        _in_force.set(everything)
        return function()
    finally:
        _in_force.set(outer)
        everything.clear()  # a copy of the context may outlive the call
        with _redirecting:
            _release(keys, call)
