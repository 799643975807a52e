"""Reads and writes of the items of outside containers.

Each is noted before it happens, and nothing here runs the user's code. A read gives a guard, unless the call itself
wrote that place. The methods do nothing for a fresh container.
"""

from __future__ import annotations

import operator
import weakref
from collections import deque
from enum import Enum
from types import ModuleType
from typing import TYPE_CHECKING, Any

from arrayx._dispatch.stand_ins import ABSENT, class_attribute
from arrayx._observer import known
from arrayx._observer.journal import Journal, contents_of, keys_in, put_item
from arrayx._observer.known import native_base, nature_of
from arrayx._observer.steps import Fetch, called
from arrayx._table.codes import By, Check

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._observer.guards import Guards
    from arrayx._observer.varying import Varying

_LENGTH, _TRUTH, _LIMIT = object(), object(), object()  # keys that no container has
# One step compares more plain items than the first. Up to the second, that is only until one of them changes.
_MANY, _MOST = 32, 1024


def _all_contents(container: Any) -> tuple[Any, ...]:
    return tuple(contents_of(container))


class Items:
    def __init__(self, guards: Guards, varying: Varying) -> None:
        self.guards, self.varying, self.journal = guards, varying, Journal()
        self._reads: dict[int, dict[Any, Any]] = {}  # what the function is given, by the `id` of a holder and a key
        self._whole: set[int] = set()
        self._changing: set[tuple[int, Any]] = set()  # the holders and keys of numbers that are expected to vary

    def _read(self, holder: object, key: Any, name: str, value: Any, fetch: Fetch, is_direct: bool = True) -> Any:
        """Return the value, or a copy from `Varying.take`. Only a read that `is_direct` can give the function that."""
        if (id(holder), key) in self.journal.stores:
            return value
        reads = self._reads.setdefault(id(holder), {})
        if key not in reads:
            if (id(holder), key) in self._changing:
                self.varying.has_varied(name, None)  # which every number differs from
            reads[key] = self.varying.take(name, value, fetch, is_direct)
        elif not is_direct and reads[key] is not value:
            self.varying.pin(reads[key])
        return reads[key]

    def require_once(self, fact: Callable[[], Any], name: str) -> None:
        if id(fact) not in self._whole:
            self._whole.add(id(fact))
            self.guards.require(fact, name=name)

    def is_key(self, key: Any) -> bool:
        """Return whether a step can look for it in an outside dict. That may pin it."""
        kind = type(key)
        if kind is str or self.varying.is_constant(key) or issubclass(kind, type | Enum | ModuleType):
            return True
        if kind is tuple or kind is weakref.ref:
            return all(map(self.is_key, key if kind is tuple else [key()]))
        if class_attribute(kind, "__hash__") is not object.__hash__ or not self.guards.is_outside(key):
            return False
        self.guards.pin(key)
        return True

    def name_of_item(self, place: int, key: Any) -> str:
        name = self.guards.names[place]
        if type(key) is str and name.endswith("__dict__"):
            return name.removesuffix("__dict__") + key
        return f"{name}[{key!r}]" if type(key) in (str, int) else f"{name}[a {type(key).__name__}]"

    # Reads

    def item(self, container: Any, key: Any) -> Any:
        """Return an item of a dict, or ABSENT."""
        reads = self._reads.get(id(container))
        if reads is not None and key in reads and not self.journal.has_changed(container):
            return reads[key]
        value = dict.get(container, key, ABSENT)
        if (place := self.guards.place_of(container)) is None or id(container) in self.journal.rewritten:
            return value
        return self._read(container, key, self.name_of_item(place, key), value, (By.ITEM, place, key))

    def element(self, container: Any, index: int) -> Any:
        """Return an item of a sequence, or ABSENT if the function gets what is there."""
        if (place := self.guards.place_of(container)) is None:
            return ABSENT
        base, appended = native_base(type(container)), self.journal.appended.get(id(container))
        length, is_rewritten = base.__len__(container), id(container) in self.journal.rewritten
        if appended and not is_rewritten and -min(length, len(appended)) <= index < 0:
            return ABSENT
        if appended or is_rewritten or base is not list:
            self.read_whole(container)
            return ABSENT
        if self.journal.has_changed(container) and -length <= index < 0:  # so its length is guarded
            index += length
        value = list.__getitem__(container, index) if -length <= index < length else ABSENT
        return self._read(container, index, self.name_of_item(place, index), value, (By.ITEM, place, index))

    def length(self, container: Any) -> Any:
        """Return the length, or ABSENT if the function gets what it is."""
        if (place := self.guards.place_of(container)) is None:
            return ABSENT
        base, journal, name = native_base(type(container)), self.journal, f"len({self.guards.names[place]})"
        if id(container) in journal.rewritten or (journal.has_changed(container) and base is not list):
            self.read_whole(container)
            return ABSENT
        length, added = base.__len__(container), len(journal.appended.get(id(container), ()))
        first = self._read(container, _LENGTH, name, length - added, called(base.__len__, place))
        if not added:
            return first
        after = self.varying.derive(operator.add, (first, added))
        return ABSENT if after is None else after(length)

    def truth(self, container: Any) -> None:
        if self.journal.has_changed(container) or not known.is_native(type(container)):
            self.read_whole(container)
        elif (place := self.guards.place_of(container)) is not None:
            self._read(container, _TRUTH, f"bool({self.guards.names[place]})", bool(container), called(bool, place))

    def member(self, container: Any, key: Any) -> None:
        """Note a search of a set."""
        if self.journal.has_changed(container):
            self.read_whole(container)
        elif (place := self.guards.place_of(container)) is not None:
            self.guards.require(lambda held: set.__contains__(held, key), place)

    def read_whole(self, container: Any) -> None:
        if id(container) in self._whole or (place := self.guards.place_of(container)) is None:
            return
        self._whole.add(id(container))
        base, name = native_base(type(container)), self.guards.names[place]
        contents = self.journal.first_contents(container)
        for key, given in self._reads.get(id(container), {}).items():
            if key is not _LENGTH and self.varying.is_copy(given):  # as the function may now get the original
                self.varying.pin(given)
        if base is deque:
            self._read(container, _LIMIT, f"{name}.maxlen", container.maxlen, (By.ATTRIBUTE, place, "maxlen"), False)
        is_plain = len(contents) > _MANY and known.ATOMS.issuperset(map(type, contents))
        if is_plain and (len(contents) > _MOST or not self.varying.has_varied(name, hash(tuple(contents)))):
            self.varying.fix(map(id, contents))
            listed = called(tuple if type(container) is list else _all_contents, place)
            self.guards.step(name, None, listed, Check.EQUALS, tuple(contents))
        elif nature_of(base) in (known.DICT, known.SET):
            self._read_keyed(container, place, contents)
        else:
            self.guards.step(f"len({name})", None, called(base.__len__, place), Check.EQUALS, len(contents))
            place = self.guards.step(name, tuple(contents), called(keys_in, place)) if base is deque else place
            for index, value in enumerate(contents):
                self._read(container, index, self.name_of_item(place, index), value, (By.ITEM, place, index), False)

    def _read_keyed(self, container: Any, place: int, contents: list[Any]) -> None:
        is_dict = nature_of(type(container)) == known.DICT
        keys = tuple(contents[::2] if is_dict else contents)
        listed = called(tuple if known.is_native(type(container)) else keys_in, place)
        self.guards.step(f"the keys of {self.guards.names[place]}", keys, listed, Check.EQUALS, keys)
        self.varying.fix(map(id, keys))
        pending = [key for key in keys if type(key) not in known.ATOMS]
        while pending:
            self.guards.add_stranger(key := pending.pop())
            pending += key if type(key) is tuple else ()
        for key, value in zip(keys, contents[1::2], strict=True) if is_dict else ():
            self._read(container, key, self.name_of_item(place, key), value, (By.ITEM, place, key), False)

    # Writes

    def set_item(self, container: Any, key: Any, value: Any) -> None:
        """Note a store in a dict, or a removal for ABSENT."""
        if self.guards.place_of(container) is not None:
            self.journal.store(container, put_item, container, key, dict.get(container, key, ABSENT), value)

    def set_element(self, container: Any, index: int, value: Any) -> None:
        if (place := self.guards.place_of(container)) is None:
            return
        base, journal = native_base(type(container)), self.journal
        length = base.__len__(container)
        if id(container) in journal.appended or id(container) in journal.rewritten or not -length <= index < length:
            self.rewrite(container)
            return
        if not journal.has_changed(container):
            self.guards.require(base.__len__, place, name=f"len({self.guards.names[place]})")
        journal.store(container, put_item, container, index % length, base.__getitem__(container, index), value)

    def append(self, container: Any, items: list[Any]) -> None:
        if self.guards.place_of(container) is None:
            return
        is_stored_in = self.journal.has_changed(container) and id(container) not in self.journal.appended
        if is_stored_in:
            self.rewrite(container)
        else:
            self.journal.append(container, items)

    def rewrite(self, container: Any) -> None:
        """Note any other change."""
        if self.guards.place_of(container) is not None:
            self.read_whole(container)
            self.journal.rewrite(container)
