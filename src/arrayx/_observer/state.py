"""The places that outlive a call, beyond the items of containers: attributes, slots, cells and classes."""

from __future__ import annotations

import gc
import threading
from types import CellType, FrameType, FunctionType, GenericAlias, MemberDescriptorType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

from arrayx._base.afresh import Stepped
from arrayx._dispatch.stand_ins import ABSENT, class_attribute, stand_in_cell, stand_ins_in_force
from arrayx._ffi import Handle
from arrayx._observer import known
from arrayx._observer.guards import Guards
from arrayx._observer.items import Items
from arrayx._observer.journal import put_field, put_in_class, put_item
from arrayx._observer.known import Doubt, nature_of
from arrayx._observer.steps import called
from arrayx._observer.varying import Memory, Varying
from arrayx._table.codes import By, Check

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._observer.history import History

_CELL = vars(CellType)["cell_contents"]


def field_of(thing: Any, name: str) -> Any:
    try:
        return object.__getattribute__(thing, name)
    except (AttributeError, ValueError):  # the second for an empty cell
        return ABSENT


def slots_of(kind: type) -> list[str]:
    members = [member for base in kind.__mro__ for member in vars(base).values()]
    return [each.__name__ for each in members if type(each) is MemberDescriptorType and each.__name__ != "__dict__"]


def origin_of(alias: Any) -> Any:
    """Return the class of an alias such as `Box[int]`, or None."""
    kind = type(alias)
    is_alias = kind is GenericAlias or (kind.__module__ == "typing" and not issubclass(kind, type))
    return getattr(alias, "__origin__", None) if is_alias else None


def _dict_of_class(kind: type) -> dict[str, Any]:
    return gc.get_referents(type.__getattribute__(kind, "__dict__"))[0]  # type: ignore[no-any-return]


def _is_data_descriptor(found: object) -> bool:
    return found is not ABSENT and class_attribute(type(found), "__set__") is not ABSENT


class State(Items):
    def __init__(self, given: list[Any], history: History, memory: Memory, on_array: Callable[..., None]) -> None:
        """`on_array` is told of each outside array and its place among the guards' values."""
        guards = Guards(given, self._meet)
        super().__init__(guards, Varying(guards, history, memory))
        self._on_array, self._has_stand_ins = on_array, stand_ins_in_force() is not None
        self._classes: dict[int, type] = {}
        self._inherited: dict[tuple[int, str], Any] = {}
        self._attributes: dict[int, dict[str, Any]] = {}
        self._has_changed_a_class = False

    def _meet(self, thing: Any, place: int) -> None:
        nature = nature_of(type(thing))
        self.meet_class(type(thing))
        if nature == known.ARRAY:
            self._on_array(thing, place)
        elif nature == known.NDARRAY and known.is_numeric(thing):
            self.varying.follow(thing, place)
        elif nature == known.TUPLE:
            self.read_whole(thing)
        elif issubclass(type(thing), Stepped):
            self._changing.update((id(holder), key) for holder, key in thing._changing_numbers())

    def meet_class(self, kind: type) -> None:
        """Guard the special methods of a class, which Python finds with no instruction."""
        if id(kind) in self._classes:
            return
        self._classes[id(kind)] = kind
        functions: dict[str, Any] = {}
        for base in kind.__mro__:
            if not (known.is_immutable(base) or known.is_trusted_class(base)):
                for name, member in list(vars(base).items()):
                    if name[:2] != "__" or name[-2:] != "__":
                        continue
                    if known.is_our_own(found := class_attribute(kind, name)):
                        functions[name] = found
                    else:
                        self._meet_special(kind, name, member)
        if functions:  # one step for all, as each layer has many
            found, fetch = tuple(functions.values()), (By.INHERITED, kind, tuple(functions))
            self.guards.step(f"{kind.__qualname__}.__*__", found, fetch, Check.EQUALS, found)

    def _meet_special(self, kind: type, name: str, member: Any) -> None:
        is_borrowed = known.is_borrowed(name, member) and name not in ("__wrapped__", "__annotate_func__")
        if is_borrowed and not known.is_among(member, known.ITEMS_AS_ATTRIBUTES.get(name, ())):
            raise Doubt(f"uses a {kind.__name__}, whose {name} is not written in Python")
        if is_borrowed or type(member) in (FunctionType, staticmethod):
            self.inherited(kind, name)

    def require_transparent(self, thing: object) -> None:
        nature = nature_of(type(thing))
        is_opaque = nature == known.OPAQUE or (nature == known.NDARRAY and thing not in self.varying)
        if (is_opaque and self.guards.is_outside(thing)) or type(thing) is FrameType:
            raise Doubt(f"uses {self.guards.name_of(thing)}, a {type(thing).__name__} whose state is hidden")

    def changed_names(self) -> list[str]:
        names = [self.guards.name_of(container) for container in self.journal.changed_whole()]
        for store in self.journal.stores.values():
            name = self.guards.name_of(store.target)
            if store.put is put_item:
                name = self.name_of_item(self.guards.place_of(store.target) or 0, store.key)
            elif type(store.target) is not CellType:
                name += f".{getattr(store.key, '__name__', store.key)}"
            names.append(name)
        return names

    # Reads

    def field(self, thing: Any, name: str, is_direct: bool = False) -> Any:
        """Return a slot, the contents of a cell, or another member that is not in a dict."""
        value = field_of(thing, name)
        if (place := self.guards.place_of(thing)) is None:
            return value
        label = self.guards.names[place] + ("" if type(thing) is CellType else f".{name}")
        return self._read(
            thing, class_attribute(type(thing), name), label, value, (By.ATTRIBUTE, place, name), is_direct
        )

    def attributes(self, thing: Any) -> dict[str, Any] | None:
        """Return the `__dict__` of an outside object, if it has one. Every module is outside."""
        if id(thing) in self._attributes:
            return self._attributes[id(thing)]
        kind, guards = type(thing), self.guards
        place = guards.constant(thing, thing.__name__) if issubclass(kind, ModuleType) else guards.place_of(thing)
        if place is None or issubclass(kind, type):
            return None
        found: dict[str, Any]
        if issubclass(kind, threading.local):
            found, fetch = vars(thing), called(vars, place)
        elif type(class_attribute(kind, "__dict__")) in known.FIELDS:
            found, fetch = field_of(thing, "__dict__"), (By.ATTRIBUTE, place, "__dict__")
        elif kind.__dictoffset__:
            raise Doubt(f"uses {guards.names[place]}, whose class has its own __dict__")
        else:
            return None
        guards.take(f"{guards.names[place]}.__dict__", found, fetch)
        if self._has_stand_ins:  # which are known by the identity of this dict
            guards.pin(found)
        return self._attributes.setdefault(id(thing), found)

    def class_dict(self, kind: type) -> dict[str, Any]:
        self.guards.constant(found := _dict_of_class(kind), f"{kind.__qualname__}.__dict__")
        return found

    def inherited(self, kind: type, name: str) -> Any:
        """Return an attribute of a class or of its bases, or ABSENT."""
        stores, location = self.journal.stores, (id(kind), name)
        if self._has_changed_a_class and any((id(_dict_of_class(base)), name) in stores for base in kind.__mro__):
            return class_attribute(kind, name)
        if location not in self._inherited:
            self._classes.setdefault(-id(kind), kind)  # so that no other takes its identity
            value = self._inherited[location] = class_attribute(kind, name)
            label, fetch = f"{kind.__qualname__}.{name}", (By.INHERITED, kind, name)
            if type(value) is FunctionType and not known.is_immutable(kind):
                self.guards.take(label, value, fetch, is_pinned=True)
            elif not known.is_immutable(kind):
                self._inherited[location] = self.varying.take(label, value, fetch, True)
        return self._inherited[location]

    def attribute(self, thing: Any, name: str) -> Any:
        """Return what an attribute is before any descriptor is called, or ABSENT."""
        kind = type(thing)
        if kind is super:
            return self._attribute_after(thing.__thisclass__, thing.__self_class__, name)
        found = self.inherited(kind, name)
        if issubclass(kind, type):
            return self._attribute_of_class(thing, name, found)
        if found is ABSENT and kind is MethodType:
            return self.attribute(thing.__func__, name)
        if found is ABSENT and name[:2] != "__" and (origin := origin_of(thing)) is not None:
            return self.attribute(origin, name)
        if id(thing) not in self._attributes:
            self.require_transparent(thing)
        if name == "__dict__":
            return self.attributes(thing)
        if type(found) in known.FIELDS:
            is_guarded = found.__objclass__ is Handle or name == "__class__"
            return found if is_guarded or not self.guards.is_outside(thing) else self.field(thing, name, True)
        if (attributes := self.attributes(thing)) is None or _is_data_descriptor(found):
            return found
        cell = stand_in_cell(attributes, name)
        if cell is not None:
            return self.element(cell, 0)
        if (value := self.item(attributes, name)) is ABSENT and issubclass(kind, ModuleType):
            self.item(attributes, "__getattr__")
        return found if value is ABSENT else value

    def _attribute_of_class(self, kind: type, name: str, in_metaclass: Any) -> Any:
        if name == "__dict__":
            return self.class_dict(kind)
        if type(in_metaclass) in known.FIELDS and name != "__class__" and not known.is_immutable(kind):
            self.guards.constant(kind, kind.__qualname__)
            return self.field(kind, name, True)
        found = self.inherited(kind, name)
        return in_metaclass if found is ABSENT or _is_data_descriptor(in_metaclass) else found

    def _attribute_after(self, this: type, kind: type | None, name: str) -> Any:
        for base in kind.__mro__[kind.__mro__.index(this) + 1 :] if kind else ():
            found = vars(base).get(name, ABSENT) if known.is_immutable(base) else self.item(self.class_dict(base), name)
            if found is not ABSENT:
                return found
        return ABSENT

    # Writes. ABSENT stands for a deletion, which reads too, as it may fail.

    def set_field(self, thing: Any, name: str, value: Any) -> None:
        if self.guards.place_of(thing) is not None:
            if value is ABSENT:
                self.field(thing, name, True)
            descriptor = class_attribute(type(thing), name)
            self.journal.store(thing, put_field, thing, descriptor, field_of(thing, name), value)

    def set_attribute(self, thing: Any, name: str, value: Any) -> None:
        """Note what `object.__setattr__` or `type.__setattr__` does."""
        kind = type(thing)
        found, is_class, attributes = self.inherited(kind, name), issubclass(kind, type), self.attributes(thing)
        self.require_transparent(thing)
        if not is_class and not self.guards.is_outside(thing):
            return
        if found is _CELL or (type(found) is MemberDescriptorType and not is_class):
            self.set_field(thing, name, value)
        elif type(found) in known.FIELDS:
            raise Doubt(f"sets the {name} of a {kind.__name__}")
        elif _is_data_descriptor(found):
            return  # its own code is observed
        elif is_class:
            self._set_in_class(thing, name, value)
        elif attributes is not None and (cell := stand_in_cell(attributes, name)) is not None:
            self.set_element(cell, 0, value)
        elif attributes is not None and (value is not ABSENT or self.item(attributes, name) is not ABSENT):
            self.set_item(attributes, name, value)

    def _set_in_class(self, kind: type, name: str, value: Any) -> None:
        if known.is_immutable(kind):
            return
        self.guards.constant(kind, kind.__qualname__)
        holder, self._has_changed_a_class = self.class_dict(kind), True
        if value is not ABSENT or self.item(holder, name) is not ABSENT:
            self.journal.store(holder, put_in_class, kind, name, holder.get(name, ABSENT), value)

    # Functions

    def read_function(self, function: Any) -> None:
        """Guard what an outside function has beside its attributes, as it starts to run."""
        if id(function) in self._whole:
            return
        self._whole.add(id(function))
        if known.is_our_own(function):
            self.guards.add_stranger(function.__globals__)
            return
        guards, place = self.guards, self.guards.place_of(function)
        code = self.field(function, "__code__")
        guards.take("__dict__", function.__globals__, (By.ATTRIBUTE, place, "__globals__"))
        guards.pin(function.__globals__)
        self.read_whole(self.field(function, "__defaults__"))
        self.read_whole(self.field(function, "__kwdefaults__"))
        if code.co_freevars:
            closure = guards.step(function.__name__, function.__closure__, (By.ATTRIBUTE, place, "__closure__"))
            for index, (name, cell) in enumerate(zip(code.co_freevars, function.__closure__, strict=True)):
                guards.take_object(name, cell, (By.ITEM, closure, index))

    def read_arguments(self, names: list[str]) -> tuple[Any, list[Any], dict[str, Any]]:
        """Guard the call itself. Return the function, and the arguments that it must be given."""
        guards, take = self.guards, self.varying.take
        function, args, kwargs = guards.values[: guards.given]
        guards.take(function.__name__ if type(function) is FunctionType else "self", function, (By.SAME, 0, None))
        guards.require(len, 1, name="the number of arguments")
        guards.require(tuple, 2, name="the names of the arguments")
        labels = [*names, *[f"args[{i}]" for i in range(len(names), len(args))]]
        given = [take(labels[i], arg, (By.ITEM, 1, i), True) for i, arg in enumerate(args)]
        return function, given, {key: take(key, arg, (By.ITEM, 2, key), True) for key, arg in kwargs.items()}
