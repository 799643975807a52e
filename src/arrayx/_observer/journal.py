"""What a call changed in outside objects, so that it can be undone, and done again."""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

from arrayx._dispatch.stand_ins import ABSENT
from arrayx._observer import known
from arrayx._observer.known import native_base, nature_of

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    # Stores a value under a key, or removes the key for ABSENT. It runs none of the user's code.
    Put = Callable[[Any, Any, Any], None]


def put_item(container: Any, key: Any, value: Any) -> None:
    base = native_base(type(container))
    if value is not ABSENT:
        base.__setitem__(container, key, value)
    elif base.__contains__(container, key):
        base.__delitem__(container, key)


def put_field(thing: Any, descriptor: Any, value: Any) -> None:
    if value is not ABSENT:
        descriptor.__set__(thing, value)
        return
    with suppress(AttributeError):
        descriptor.__delete__(thing)


def put_in_class(kind: type, name: str, value: Any) -> None:
    if value is not ABSENT:
        type.__setattr__(kind, name, value)
    elif name in vars(kind):
        type.__delattr__(kind, name)


def keys_in(container: Any) -> tuple[Any, ...]:
    """Return what iterating gives, whatever a subclass says. It is one native call, which no other thread can enter."""
    return tuple(chain.from_iterable(map(native_base(type(container)).__iter__, (container,))))


def contents_of(container: Any) -> list[Any]:
    """Return its items, or for a dict, each key and its value in turn."""
    if nature_of(type(container)) != known.DICT:
        return list(keys_in(container))
    return list(chain.from_iterable(native_base(type(container)).items(container)))


def extend(container: Any, *contents: Any) -> None:
    base, nature = native_base(type(container)), nature_of(type(container))
    if nature != known.DICT:
        (base.update if nature == known.SET else base.extend)(container, contents)
        return
    for key, value in zip(contents[::2], contents[1::2], strict=True):
        base.__setitem__(container, key, value)


def refill(container: Any, *contents: Any) -> None:
    native_base(type(container)).clear(container)
    extend(container, *contents)


@dataclass(slots=True)
class _Store:
    put: Put
    target: Any
    key: Any
    old: Any
    value: Any
    was_removed: bool  # so a dict has it in another place


class Journal:
    """A container is changed by keys, by appending, or else as a whole. The first two read nothing of it."""

    def __init__(self) -> None:
        self.stores: dict[tuple[int, Any], _Store] = {}  # by the `id` of what holds the key, and the key
        self.appended: dict[int, list[Any]] = {}
        self.rewritten: set[int] = set()
        self._before: dict[int, tuple[Any, list[Any]]] = {}

    @property
    def is_empty(self) -> bool:
        return not (self.stores or self._before)

    def has_changed(self, container: object) -> bool:
        return id(container) in self._before

    def first_contents(self, container: Any) -> list[Any]:
        return self._before[id(container)][1] if id(container) in self._before else contents_of(container)

    def _keep(self, container: Any) -> None:
        if id(container) not in self._before:
            self._before[id(container)] = container, contents_of(container)

    def store(self, holder: Any, put: Put, target: Any, key: Any, old: Any, value: Any) -> None:
        """`holder` is the dict or the list that has the key, or else the target."""
        if nature_of(type(holder)) in known.CONTAINERS and put is not put_field:
            self._keep(holder)
        location = id(holder), key
        earlier = self.stores.get(location) or _Store(put, target, key, old, old, False)
        if earlier.value is ABSENT or value is ABSENT:
            self.stores.pop(location, None)
        earlier.value, earlier.was_removed = value, earlier.was_removed or value is ABSENT
        self.stores[location] = earlier

    def append(self, container: Any, items: Sequence[Any]) -> None:
        self._keep(container)
        self.appended.setdefault(id(container), []).extend(items)

    def rewrite(self, container: Any) -> None:
        self._keep(container)
        self.rewritten.add(id(container))

    def changed_whole(self) -> list[Any]:
        return [held for key, (held, _) in self._before.items() if key in self.rewritten or key in self.appended]

    def _keyed(self) -> list[_Store]:
        return [s for (holder, _), s in self.stores.items() if holder not in self.rewritten or s.put is not put_item]

    def effects(self) -> Iterator[tuple[Callable[..., None], Any, Sequence[Any]]]:
        """Yield calls that make the changes: a function, the outside object, and the other arguments."""
        for store in self._keyed():
            put = partial(_put_under, store.put, store.key)
            if store.was_removed and store.value is not ABSENT:
                yield put, store.target, (ABSENT,)
            if store.value is not ABSENT and store.put is put_field:  # the commonest stores need no frame
                yield store.key.__set__, store.target, (store.value,)
            elif store.value is not ABSENT and type(store.target) is dict and type(store.key) is str:
                yield dict.__setitem__, store.target, (store.key, store.value)
            else:
                yield put, store.target, (store.value,)
        for key, (container, _) in self._before.items():
            if key in self.rewritten:
                yield refill, container, contents_of(container)
            elif key in self.appended:
                yield extend, container, self.appended[key]

    def undo(self) -> None:
        """Another thread may be using the same containers, so no more is touched than was changed."""
        for store in reversed(self._keyed()):
            store.put(store.target, store.key, store.old)
        reordered = {id(store.target) for store in self._keyed() if store.was_removed and store.put is put_item}
        for key, (container, contents) in self._before.items():
            if key in self.rewritten:
                refill(container, *contents)
            elif key in self.appended:
                _take_back(container, self.appended[key], contents)
            elif key in reordered and dict.keys(container) == set(contents[::2]):
                refill(container, *[x for name in contents[::2] for x in (name, dict.__getitem__(container, name))])


def _put_under(put: Put, key: Any, target: Any, value: Any) -> None:
    put(target, key, value)


def _take_back(container: Any, items: list[Any], before: list[Any]) -> None:
    base = native_base(type(container))
    for item in reversed(items):
        backwards = enumerate(base.__reversed__(container), 1)
        if (place := next((place for place, held in backwards if held is item), None)) is not None:
            base.__delitem__(container, -place)
    if base is deque:  # whose limit may have pushed some out
        deque.extendleft(container, reversed(before[: max(0, len(before) - deque.__len__(container))]))
