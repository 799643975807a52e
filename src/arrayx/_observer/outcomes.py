"""The steps that make a call's result and its changes again, from the guards' values and the program's arrays."""

from __future__ import annotations

from collections import OrderedDict, defaultdict, deque
from enum import Enum
from functools import partial
from re import Pattern
from types import MethodType, ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

from arrayx._array import Array
from arrayx._base.sizes import is_symbol, replaced, with_examples
from arrayx._dispatch.stand_ins import ABSENT, class_attribute
from arrayx._observer import known
from arrayx._observer.guards import is_unbound
from arrayx._observer.journal import contents_of, extend
from arrayx._observer.known import Doubt, native_base, nature_of
from arrayx._observer.state import field_of, slots_of
from arrayx._observer.steps import Steps, called
from arrayx._table.codes import By

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._observer.state import State

_MADE_EMPTY = (object, SimpleNamespace, list, deque, dict, OrderedDict, defaultdict, set)


def _listed(*items: Any) -> tuple[Any, ...]:
    return items


def _new_tuple(kind: Any, *items: Any) -> Any:
    return tuple.__new__(kind, items)


def _new(kind: Any, maxlen: int | None) -> Any:
    made = native_base(kind).__new__(kind)
    if maxlen is not None:
        deque.__init__(made, (), maxlen)
    return made


def _set_attributes(names: tuple[str, ...], thing: Any, *values: Any) -> None:
    object.__getattribute__(thing, "__dict__").update(zip(names, values, strict=True))


class Outcome(Steps):
    """The list starts with the list of the guards' values, and the tuple of the program's arrays."""

    def __init__(self, state: State, make_array: Callable[[Outcome, Any], int]) -> None:
        """`make_array` adds the steps for a fresh array, and returns its place."""
        super().__init__(2)
        self._state, self._make_array = state, make_array
        self._places: dict[int, int] = {}
        self._held: list[Any] = []
        self._owners: dict[int, Any] = {}

    def guarded(self, place: int) -> int:
        return self.add((By.ITEM, 0, place))

    def make(self, thing: Any) -> int:
        """Return the place of what stands for an object of the trace in a later call."""
        if id(thing) not in self._places:
            self._held.append(thing)
            self._places[id(thing)] = self._make(thing)
        return self._places[id(thing)]

    def with_numbers(self, thing: Any) -> int:
        """Return the place of a constant, in whose tuples and slices each symbol gives way to the call's number."""
        symbols = self._state.varying.symbols
        thing = replaced(thing, symbols.simplest, is_symbol)
        if is_symbol(thing):
            return self.add((By.ITEM, 1, symbols.place_of_result(symbols.as_nodes(thing))))
        if with_examples(thing) is thing:
            return self.add((By.CONSTANT, None, thing))
        maker, parts = (slice, (thing.start, thing.stop, thing.step)) if type(thing) is slice else (_listed, thing)
        return self.add(called(maker, *map(self.with_numbers, parts)))

    def add_effects(self) -> None:
        """All the values are made before the first change."""
        effects = [(f, list(map(self.make, (target, *args)))) for f, target, args in self._state.journal.effects()]
        for function, places in effects:
            self.add(called(function, *places))

    def _make(self, thing: Any) -> int:
        kind, guards, varying = type(thing), self._state.guards, self._state.varying
        nature = nature_of(kind)
        if id(thing) in varying.late or is_symbol(thing):
            return self.with_numbers(varying.late.get(id(thing), thing))
        if (place := varying.source_of(thing) or guards.place_of(thing)) is not None:
            return self.guarded(place)
        if thing is ABSENT or varying.is_constant(thing) or self._is_lasting(thing):
            return self.add((By.CONSTANT, None, thing))
        if nature == known.ARRAY:
            return self._with_attributes(thing, self._make_array(self, thing))
        if nature == known.TUPLE:
            maker = _listed if kind is tuple else partial(_new_tuple, kind)
            return self._with_attributes(thing, self.add(called(maker, *map(self.make, contents_of(thing)))))
        if kind is slice:
            return self.add(called(slice, *map(self.make, (thing.start, thing.stop, thing.step))))
        if kind is MethodType:
            return self.add(called(MethodType, self.make(thing.__func__), self.make(thing.__self__)))
        if nature == known.NDARRAY and known.is_numeric(thing) and self._is_alone(thing):
            return self.add(called(partial(thing.copy(order="K").copy, order="K")))
        is_ours = known.is_trusted_class(kind) and not hasattr(kind, "__dataclass_fields__")
        if native_base(kind) not in _MADE_EMPTY or is_ours:
            raise Doubt(f"returns or keeps a new {kind.__name__}")
        maxlen = thing.maxlen if native_base(kind) is deque else None
        place = self._places[id(thing)] = self.add(called(partial(_new, kind, maxlen)))
        if nature in known.CONTAINERS:
            self.add(called(extend, place, *map(self.make, contents_of(thing))))
        return self._with_attributes(thing, place)

    def _is_alone(self, a: Any) -> bool:
        """Return whether nothing that lasts shares the memory of a fresh NumPy array."""
        owner = a if a.base is None else a.base
        is_plain = type(owner) is type(a) and owner.base is None and a.flags.writeable
        return is_plain and not self._state.varying.is_numpy_shared and self._owners.setdefault(id(owner), a) is a

    @staticmethod
    def _is_lasting(thing: Any) -> bool:
        """Return whether it can only have been found, as a class or a module is."""
        if type(thing) in known.NATIVE_CALLABLES:
            return is_unbound(thing)
        if known.is_trusted(thing):
            return thing.__closure__ is None
        return issubclass(type(thing), type | Enum | ModuleType | Pattern)

    def _with_attributes(self, thing: Any, place: int) -> int:
        self._places[id(thing)] = place
        kind = type(thing)
        attributes = field_of(thing, "__dict__") if kind.__dictoffset__ else None
        if attributes is not None and (id(attributes) in self._places or self._state.guards.is_outside(attributes)):
            self.add(called(object.__setattr__, place, self.make("__dict__"), self.make(attributes)))
        elif attributes:
            self.add(called(partial(_set_attributes, tuple(attributes)), place, *map(self.make, attributes.values())))
        for name in slots_of(kind) if kind is not Array else ():
            field = class_attribute(kind, name)
            if field.__objclass__ is not Array and (value := field_of(thing, name)) is not ABSENT:
                self.add(called(field.__set__, place, self.make(value)))
        return place
