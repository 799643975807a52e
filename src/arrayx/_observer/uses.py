"""What code that is not observed can read, once it is handed an object."""

from __future__ import annotations

import gc
import re
from types import (
    CellType,
    CodeType,
    FunctionType,
    GeneratorType,
    MappingProxyType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import TYPE_CHECKING, Any

from arrayx._dispatch.stand_ins import ABSENT, class_attribute
from arrayx._observer import known
from arrayx._observer.guards import is_simple, is_unbound
from arrayx._observer.journal import contents_of
from arrayx._observer.known import ATOMS, Doubt, called_name, nature_of
from arrayx._observer.state import field_of, slots_of

if TYPE_CHECKING:
    from collections.abc import Iterable

    from arrayx._observer.state import State

# What the code may do beside reading all of it. With IMPORTS it may make an array of NumPy's into one of ours, and
# with PASSES it does nothing else with that or with a number. With SHOWS it makes text, which may hold an address.
READS, SHOWS, CALLS, IMPORTS, PASSES = range(5)

_FIELD_OF_FIELD = re.compile(r"\{[^{}:]*\.")  # as in "{0.name}"
_NUMPY_CLASSES = ("errstate.", "finfo.", "iinfo.")
_VIEWERS = ("builtins", "collections", "_collections", "itertools")
# The methods of containers that change nothing.
READERS = known.words(
    """copy count difference get index intersection isdisjoint issubset issuperset items keys symmetric_difference
    union values __add__ __contains__ __eq__ __getitem__ __iter__ __len__ __ne__ __or__ __reduce__ __reduce_ex__
    __repr__ __reversed__"""
)


def reads_attributes(text: Any, method: str) -> bool:
    """Return whether a method of a string may. `text` is ABSENT if it is not known."""
    is_format = method in ("format", "format_map")
    return is_format and (text is ABSENT or (issubclass(type(text), str) and bool(_FIELD_OF_FIELD.search(text))))


def can_construct(kind: type) -> bool:
    base = known.native_base(kind)
    is_plain = nature_of(kind) in (known.INSTANCE, known.ARRAY) or issubclass(kind, BaseException)
    return (is_plain or is_harmless(base)) and class_attribute(kind, "__del__") is ABSENT


def is_harmless(function: object) -> bool:
    """Return whether something that is not written in Python changes nothing and reads only its arguments."""
    key = id(function)
    return known.is_pure(function) or key in known.SHALLOW or key in known.BLIND or known.is_pure_in_numpy(function)


class Uses:
    def __init__(self, state: State) -> None:
        self._state, self._guards, self._varying = state, state.guards, state.varying
        self._searched: dict[int, object] = {}  # the library's own objects

    @property
    def has_searched(self) -> bool:
        """Whether the function has come to an object of ours that may hold a graph."""
        return bool(self._searched)

    def look(self, thing: Any) -> None:
        """Note a use of a number, or of a container's items but not of what those hold."""
        if thing in self._varying:
            self._varying.pin(thing)
        elif nature_of(type(thing)) in known.CONTAINERS:
            self._state.read_whole(thing)
        elif type(thing) is MappingProxyType:
            self.look(*gc.get_referents(thing))
        else:
            self._state.require_transparent(thing)

    def use(self, things: Iterable[Any], how: int = READS, *, reads_shapes: bool = True) -> list[Any]:
        """Note a use of all that they hold. Return the varying values among that which were not pinned.

        Unless the code `reads_shapes` of NumPy's arrays, it imports those at once.
        """
        places, spared, seen = self._varying.places, [], set[int]()
        pending = list(things)
        while pending:
            thing = pending.pop()
            kind = type(thing)
            if id(thing) in places:
                if how == PASSES or (how == IMPORTS and nature_of(kind) == known.NDARRAY and thing.ndim):
                    spared.append(thing)
                    if reads_shapes:
                        self._varying.pin_shape(thing)
                else:
                    self._varying.pin(thing)
            elif kind not in ATOMS and (nature := nature_of(kind)) != known.ARRAY and id(thing) not in seen:
                seen.add(id(thing))
                pending += self._parts(thing, nature, how)
        return spared

    def _parts(self, thing: Any, nature: int, how: int) -> Iterable[Any]:
        kind, state = type(thing), self._state
        if nature in known.CONTAINERS:
            state.read_whole(thing)
            contents = contents_of(thing)
            is_plain = not self._varying.places and ATOMS.issuperset(map(type, contents))
            return () if is_plain else contents
        if how == SHOWS and not known.is_observed(class_attribute(kind, "__repr__")):
            self._guards.pin(thing)
        if nature == known.INSTANCE:
            return self._parts_of_instance(thing, how)
        if kind in (slice, frozenset, MappingProxyType):
            return gc.get_referents(thing)
        if nature in (known.OPAQUE, known.NDARRAY):
            state.require_transparent(thing)
            is_view = kind.__module__ in _VIEWERS and kind is not GeneratorType  # as an iterator is of its list
            return [held for held in gc.get_referents(thing) if held is not kind] if is_view else ()
        return self._parts_of_callable(thing, nature) if how >= CALLS else ()

    def _parts_of_instance(self, thing: Any, how: int) -> Iterable[Any]:
        kind, state = type(thing), self._state
        attributes = state.attributes(thing)
        if kind is SimpleNamespace:
            return (vars(thing),)
        if hasattr(kind, "__dataclass_fields__"):
            for name in slots_of(kind):
                state.field(thing, name)
            held = vars(thing) if attributes is None and kind.__dictoffset__ else attributes
            return [held, *[field_of(thing, name) for name in slots_of(kind)]]
        if attributes is not None and how == IMPORTS and not known.is_trusted_class(kind):
            state.read_whole(attributes)  # it may stand for a number, a dtype or an array
        if not (known.is_trusted_class(kind) and self._guards.is_outside(thing)):
            return ()
        if attributes is not None and getattr(kind, "_is_traceable", False):
            return [state.item(attributes, name) for name in thing._operand_state()]
        if not callable(thing):
            self._search(thing)
            return ()
        names = [name for name, x in (attributes or {}).items() if callable(x) or type(x) in (tuple, list)]
        return [state.item(attributes, name) for name in names]

    def _search(self, thing: object) -> None:
        """Find the arrays and the user's objects that one of ours holds, as a recorded graph does."""
        pending: list[Any] = [thing]
        while pending:
            held = pending.pop()
            kind = type(held)
            if kind in ATOMS or id(held) in self._searched or issubclass(kind, type | ModuleType | CodeType):
                continue
            self._searched[id(held)] = held
            nature = nature_of(kind)
            if known.is_trusted(held):
                pending += held.__closure__ or ()
                continue
            self._guards.add_stranger(held)
            is_holder = nature in (*known.CONTAINERS, known.BOUND) or kind is CellType
            if nature != known.ARRAY and (is_holder or known.is_trusted_class(kind)):
                pending += gc.get_referents(held)

    def _parts_of_callable(self, thing: Any, nature: int) -> Iterable[Any]:
        """Doubt it unless it can be called where nobody looks."""
        kind = type(thing)
        if kind is FunctionType:
            return self.held_by(thing)
        if kind is MethodType:
            return thing.__func__, thing.__self__
        if nature == known.BOUND and kind not in known.NATIVE_CALLABLES:
            return thing.func, thing.args, thing.keywords
        if kind in known.NATIVE_CALLABLES and not is_unbound(thing):
            can_change = self._guards.is_outside(thing.__self__) and thing.__name__ not in READERS
            if not can_change and not reads_attributes(thing.__self__, thing.__name__):
                return (thing.__self__,)
        elif issubclass(kind, type):
            self._state.meet_class(thing)
            if can_construct(thing) or thing is type:
                return ()
        elif kind in known.NATIVE_METHODS:
            if thing.__name__ in READERS or (
                thing.__objclass__ in ATOMS and not reads_attributes(ABSENT, thing.__name__)
            ):
                return ()
        elif not callable(thing) or is_harmless(thing) or thing is len:
            return ()
        raise Doubt(f"hands {called_name(thing)} to code that is not observed")

    def held_by(self, function: Any) -> list[Any]:
        """Return what a trusted function from outside closes over, as the result of `grad` does."""
        if not known.is_trusted(function):
            return []
        is_numpys = not function.__globals__["__name__"].startswith("arrayx")
        if is_numpys and not known.is_pure_in_numpy(function) and not function.__qualname__.startswith(_NUMPY_CLASSES):
            raise Doubt(f"calls {called_name(function)}")
        if function.__closure__ is None or not self._guards.is_outside(function):
            return []
        held = [field_of(cell, "cell_contents") for cell in function.__closure__]  # which ours never rebind
        for name, thing in zip(function.__code__.co_freevars, held, strict=True):
            if nature_of(type(thing)) != known.VALUE and not is_simple(thing) and thing is not ABSENT:
                self._guards.constant(thing, name)
        return held
