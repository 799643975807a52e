"""The steps that find each outside object again in a later call, and check that it is as the trace found it.

An object that can change counts by its class and by the path to it, and not by its identity. So a new dict, a new
closure or another array of the same layout needs no new trace.
"""

from __future__ import annotations

import gc
from functools import partial
from types import FunctionType, MappingProxyType, MethodType
from typing import TYPE_CHECKING, Any

from arrayx._dispatch.stand_ins import ABSENT
from arrayx._ffi import layout_of
from arrayx._observer import known
from arrayx._observer.known import SIMPLE, nature_of
from arrayx._observer.steps import Fetch, Steps, called
from arrayx._table.codes import By, Check

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

_PARTS = {MethodType: ("__func__", "__self__"), partial: ("func", "args", "keywords")}


def is_simple(value: Any) -> bool:
    kind = type(value)
    return kind in SIMPLE or (kind is tuple and all(map(is_simple, value)))


def _is_plain(value: Any) -> bool:
    if type(value) in (tuple, frozenset, slice):
        return all(map(_is_plain, gc.get_referents(value)))
    return nature_of(type(value)) == known.VALUE


def exactly(value: Any) -> object:
    return type(value), value.tobytes() if hasattr(value, "tobytes") else repr(value)


def _numpy_layout(a: Any) -> object:
    return a.shape, a.strides, a.dtype.str, a.flags.writeable


def _layout_but_for(axes: int | None, x: Any) -> object:
    return layout_of(x, axes)


def _numpy_kind(a: Any) -> object:
    return a.ndim, a.dtype.str, a.flags.writeable


def is_unbound(function: Any) -> bool:
    """Return whether a built-in function belongs to a module or a class."""
    owner = function.__self__
    return owner is None or (nature_of(type(owner)) == known.FIXED and not known.is_pure_in_numpy(owner))


class Guards(Steps):
    """The list starts with the function, its arguments and its keyword arguments."""

    def __init__(self, given: list[Any], on_meeting: Callable[[Any, int], None]) -> None:
        """`on_meeting` is told of each outside object and its place."""
        super().__init__(len(given))
        self.values, self.names = given.copy(), ["the function", "the arguments", "the keyword arguments"]
        self.layouts: set[int] = set()  # the places whose checks are of an array's layout
        self.origins: list[tuple[int, tuple[str, int]]] = []  # the line that led to the values before each place
        self.sources: dict[int, list[int]] = {}  # where each value was found, by its `id`
        self._places: dict[int, int] = {}
        self._strangers: dict[int, Any] = {}
        self._pinned: set[int] = set()
        self._on_meeting = on_meeting

    def step(self, name: str, value: Any, fetch: Fetch, check: int = Check.ANY, expected: Any = None) -> int:
        self.values.append(value)
        self.names.append(name)
        return self.add(fetch, check, expected)

    def require(self, function: Callable[..., Any], *places: int, name: str = "") -> Any:
        """Return a simple fact about some values, which must stay as it is."""
        fact = function(*[self.values[place] for place in places])
        self.step(name or self.names[places[0]], fact, called(function, *places), Check.EQUALS, fact)
        return fact

    def require_layout(self, function: Callable[..., Any], *places: int) -> None:
        self.require(function, *places)
        self.layouts.add(len(self.values) - 1)

    def require_value(self, name: str, value: Any, fetch: Fetch) -> None:
        if type(value) is float or is_simple(value):
            place = self.step(name, value, fetch, Check.EQUALS, value)
        else:
            self.require(exactly, place := self.step(name, value, fetch, Check.TYPE, type(value)))
        self.sources.setdefault(id(value), []).append(place)

    def pin_value(self, value: Any) -> None:
        """Have a value count by its identity, wherever it was found."""
        for place in self.sources.pop(id(value), ()):
            self.step(self.names[place], value, (By.SAME, place, None), Check.IS, value)

    def add_array(self, name: str, x: Any, fetch: Fetch) -> int:
        if nature_of(type(x)) == known.NDARRAY:
            self.require_layout(_numpy_layout, place := self.step(name, x, fetch, Check.OBJECT, type(x)))
        else:
            self.layouts.add(place := self.step(name, x, fetch, Check.LAYOUT, layout_of(x)))
        return place

    def add_values(self, name: str, x: Any, fetch: Fetch) -> int:
        """Guard the layout of an array that may be one of the others."""
        self.require_layout(layout_of, place := self.step(name, x, fetch))
        return place

    def loosen_layout(self, places: Iterable[int], axes: int | None) -> None:
        """Let arrays have any strides, and any lengths along the axes that have a bit. None takes that back."""
        for place in places:
            expected, is_inner = layout_of(self.values[place], axes), place not in self.layouts
            self.steps[place + is_inner - self.given] = (
                (*called(partial(_layout_but_for, axes), place), Check.EQUALS, expected)
                if is_inner
                else (*self.steps[place - self.given][:4], expected)
            )

    def loosen_ndarray(self, place: int, is_loose: bool) -> None:
        """Let an array of NumPy's have any lengths and strides, or take that back."""
        fact = _numpy_kind if is_loose else _numpy_layout
        self.steps[place + 1 - self.given] = *called(fact, place), Check.EQUALS, fact(self.values[place])

    # Outside objects

    def is_outside(self, thing: object) -> bool:
        return id(thing) in self._places or id(thing) in self._strangers

    def place_of(self, thing: object) -> int | None:
        """Return None for a fresh object."""
        place = self._places.get(id(thing))
        return self.constant(thing) if place is None and id(thing) in self._strangers else place

    def name_of(self, thing: object) -> str:
        place = self.place_of(thing)
        return type(thing).__name__ if place is None else self.names[place]

    def add_stranger(self, thing: object) -> None:
        """Note an outside object that is held by one that cannot change, in case the function comes to it."""
        nature = nature_of(type(thing))
        if nature in (known.ARRAY, known.NDARRAY) or id(thing) in self._places:
            self.constant(thing)
        elif nature != known.VALUE and not is_simple(thing):
            self._strangers[id(thing)] = thing

    def constant(self, thing: Any, name: str | None = None) -> int:
        """Return the place of an object that is the same in every call."""
        if id(thing) not in self._places:
            self._pinned.add(id(thing))
            self.take(type(thing).__name__ if name is None else name, thing, (By.CONSTANT, None, thing))
        self.pin(thing)
        return self._places[id(thing)]

    def pin(self, thing: object) -> None:
        """Have an outside object count by its identity."""
        if (place := self.place_of(thing)) is not None and id(thing) not in self._pinned:
            self._pinned.add(id(thing))
            if nature_of(type(thing)) == known.ARRAY:  # which the trace must not keep alive
                self.require(id, place)
            else:
                self.step(self.names[place], thing, (By.SAME, place, None), Check.IS, thing)

    def take_object(self, name: str, thing: object, fetch: Fetch) -> int:
        """Guard only the class of an object, and which of the others it is."""
        if (place := self._places.get(id(thing))) is not None:
            self.step(name, thing, fetch, Check.ALIAS, place)
        else:
            place = self._places[id(thing)] = self.step(name, thing, fetch, Check.OBJECT, type(thing))
        return place

    def take(self, name: str, value: Any, fetch: Fetch, *, is_pinned: bool = False) -> None:
        """Guard a value that was read from outside."""
        kind = type(value)
        nature = nature_of(kind)
        if value is ABSENT:
            self.step(name, value, fetch, Check.IS, value)
        elif kind in (frozenset, slice) and not _is_plain(value):
            self.step(name, value, fetch, Check.IS, value)
            self._take_members(value)
        elif nature == known.VALUE or (kind is tuple and is_simple(value)):
            self.require_value(name, value, fetch)
        elif id(value) in self._places:
            self.take_object(name, value, fetch)
        else:
            is_pinned = is_pinned or self._never_changes(value, nature)
            if nature == known.ARRAY or (nature == known.NDARRAY and known.is_numeric(value)):
                place = self.add_array(name, value, fetch)
            elif is_pinned:
                place = self.step(name, value, fetch, Check.IS, value)
                self._pinned.add(id(value))
            else:
                place = self.step(name, value, fetch, Check.TYPE if nature == known.TUPLE else Check.OBJECT, kind)
            self._places[id(value)] = place
            self._take_parts(value, nature, place, is_pinned)
            self._on_meeting(value, place)

    def _take_members(self, holder: Any) -> None:
        for held in gc.get_referents(holder):
            if type(held) in (tuple, frozenset, slice):
                self._take_members(held)
            self.add_stranger(held)

    @staticmethod
    def _never_changes(value: Any, nature: int) -> bool:
        if nature == known.INSTANCE:
            return known.is_trusted_class(type(value))
        if type(value) in known.NATIVE_CALLABLES:
            return is_unbound(value)
        return nature == known.FIXED or known.is_trusted(value) or known.is_our_own(value)

    def _take_parts(self, value: Any, nature: int, place: int, is_pinned: bool) -> None:
        kind, parts = type(value), tuple[str, ...]()
        if nature == known.BOUND and not (is_pinned and kind in known.NATIVE_CALLABLES):
            parts = _PARTS.get(known.native_base(kind), ("__name__", "__self__"))
        elif kind is FunctionType and not is_pinned:
            parts = ("__code__",)
        elif issubclass(kind, property | classmethod | staticmethod | MappingProxyType):
            self._take_members(value)
        for part in parts:
            name = self.names[place] if part in ("__func__", "func") else f"{self.names[place]}.{part}"
            if part == "__self__" and place == self.given:
                name = "self"
            self.take(name, object.__getattribute__(value, part), (By.ATTRIBUTE, place, part))
