"""What a trace takes for granted beyond its arguments' signature."""

from __future__ import annotations

import operator
import weakref
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from arrayx._conversion import is_array
from arrayx._stand_ins import overlaid, redirects
from arrayx._transforms.tape import TAPE

if TYPE_CHECKING:
    from arrayx._array import Array


def is_module(thing: object) -> bool:
    """Return whether it is an `nn.Module`, without importing that package."""
    return hasattr(type(thing), "_with_call")


class _Snapshot:
    """An object's attributes, and if it is a module, its hooks."""

    def __init__(self, thing: object) -> None:
        self._attributes = vars(thing)
        self.renew()

    def _current(self) -> list[Any]:
        attributes = overlaid(self._attributes) if redirects else self._attributes
        return [*attributes.values(), *attributes.get("_forward_hooks", ()), *attributes.get("_forward_pre_hooks", ())]

    def renew(self) -> None:
        self._values = self._current()
        self._state = self._current_state()
        self._trackers = [(x, x._tracker) for x in self._state if is_array(x)]

    def _current_state(self) -> list[Any]:
        """Return the arrays and modules among the attributes, also those in a tuple, as a recurrent state is."""
        values = [item for x in overlaid(self._attributes).values() for item in (x if type(x) is tuple else (x,))]
        return [x for x in values if is_array(x) or is_module(x)]

    def has_its_state(self) -> bool:
        return _are_same(self._current_state(), self._state)

    def holds(self) -> bool:
        return _are_same(self._current(), self._values) and all(x._tracker is old for x, old in self._trackers)


def _are_same(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


class Assumptions:
    def __init__(self) -> None:
        self.outcomes: list[bool] = []  # of the library's own branches
        self._snapshots: dict[int, _Snapshot] = {}
        self._handles: dict[int, tuple[weakref.ref[Array], object]] = {}
        self._rebindings, self._captures = TAPE.rebindings, False

    def watch_array(self, x: Array) -> None:
        """Assume that a captured array stays untracked, and keeps its memory."""
        self._handles[id(x)] = weakref.ref(x), x._base

    def watch(self, thing: Any) -> None:
        """Assume that a module and all below it, or another object and its modules, keep their attributes."""
        is_plain = isinstance(thing, type | FunctionType | ModuleType) or is_array(thing)
        if is_plain or not isinstance(getattr(thing, "__dict__", None), dict) or id(vars(thing)) in self._snapshots:
            return
        self._snapshots[id(vars(thing))] = _Snapshot(thing)
        for child in filter(is_module, list(vars(thing).values())):
            self.watch(child)

    def have_their_state(self) -> bool:
        """Return whether no array or module that is an attribute has been replaced."""
        return all(snapshot.has_its_state() for snapshot in self._snapshots.values())

    def settle(self) -> None:
        """Take in the plain attributes that the traced call set, and forget the arrays that it dropped."""
        for snapshot in self._snapshots.values():
            snapshot.renew()
        self._captures = bool(self._handles)
        self._handles = {key: pair for key, pair in self._handles.items() if pair[0]() is not None}

    def can_hold(self) -> bool:
        return not (self._captures and self._rebindings != TAPE.rebindings) and self.have_their_state()

    def hold(self) -> bool:
        if self._captures and self._rebindings != TAPE.rebindings:
            return False
        for ref, base in self._handles.values():
            if (x := ref()) is not None and (x._base is not base or x._tracker is not None):
                return False
        return not self._snapshots or all(map(_Snapshot.holds, self._snapshots.values()))
