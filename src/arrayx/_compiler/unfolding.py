"""A copy of the graph that a trace recorded for reverse mode, from which a call can have that graph again.

A compiled backward pass goes straight from all the results to the inputs. The graph itself is needed to record that
pass, to show a hook the uses of its result within the call, to run the user's backward rule, and to take a branch
that depends on values.
"""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._base.identity_cache import cached_by_identity
from arrayx._ffi import Saved
from arrayx._observer.state import slots_of
from arrayx._operands.conversion import is_array
from arrayx._rules import RULES
from arrayx._transforms import graph as records
from arrayx._transforms.cotangents import as_array
from arrayx._transforms.nodes import Custom, SavedTuple, keep
from arrayx._transforms.replay import Replayed
from arrayx._transforms.reverse import op_node

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array


class Cut(records.Node):
    """Passes its cotangent on. No rule can see its parent through it."""

    __slots__ = ()

    def backward(self, total: Any, rewrap: records.Rewrap) -> Sequence[Any]:
        return (as_array(total),)


def cast_of(parent: Any) -> records.Node:
    """Return a record that changes nothing, and has hooks and an order of its own."""
    return op_node(RULES["cast"], parent, [parent], [None] * 4, [])


class _Place(NamedTuple):
    """Of a saved array."""

    number: int


class _Value(NamedTuple):
    """Takes the place of what was saved: a `_Place`, a tuple of them, or something plain."""

    held: Any


@cached_by_identity
def _slots(kind: type) -> list[str]:
    return [name for name in slots_of(kind) if not isinstance(getattr(kind, name), property)]


class Copier:
    """Copies records, parents first. Each that is in `copies` already is replaced by what that has."""

    def __init__(self, copies: dict[Any, Any], convert: Callable[[Any], Any]) -> None:
        self.copies, self._convert = copies, convert
        self.calls: list[Any] = []  # of custom functions

    def __call__(self, field: Any) -> Any:
        kind = type(field)
        if kind in (Saved, SavedTuple, Replayed, _Value):
            return self._convert(field)
        if kind is list or kind is tuple:
            return kind(map(self, field))
        if not isinstance(field, records.Node | records.Lineage):
            return field
        if field not in self.copies:
            duplicate = self.copies[field] = object.__new__(kind)
            for name in _slots(kind):
                if hasattr(field, name):
                    setattr(duplicate, name, self(getattr(field, name)))
            if kind is Custom:
                self._copy_call(duplicate)
            if kind is records.Lineage:
                duplicate.hooks = {}
            elif kind is not records.View:
                duplicate.order = records.next_order()
        return self.copies[field]

    def _copy_call(self, record: Any) -> None:
        self.calls.append(call := copy.copy(record.function))
        if call.transposed is not None:
            call.transposed = call.transposed._make(map(self, call.transposed))
        record.function = call


class Template:
    def __init__(
        self,
        inner: Sequence[records.Node],
        ends: Sequence[records.Node],
        results: Sequence[records.Node | records.Lineage],
        saved: list[Array],
    ) -> None:
        """`inner` are the records between the ends and the results, from the first to the last. The arrays that they
        saved are added to `saved`."""
        places: dict[int, _Place] = {}

        def places_of(value: Any) -> Any:
            if not is_array(value):
                return tuple(map(places_of, value)) if type(value) is tuple else value
            if id(value) not in places:
                places[id(value)] = _Place(len(saved))
                saved.append(value)
            return places[id(value)]

        self.ends = list(map(records.Leaf, ends))
        copier = Copier(dict(zip(ends, self.ends, strict=True)), lambda held: _Value(places_of(held.value)))
        self.inner, self.results = copier(list(inner)), copier(list(results))
        self.calls = copier.calls

    def unfold(self, saved: Sequence[Array], ends: Sequence[records.Node]) -> list[Any]:
        """Return the records of the results, in a new graph over these saved arrays."""

        def restored(held: Any) -> Any:
            kind = type(held)
            return saved[held.number] if kind is _Place else tuple(map(restored, held)) if kind is tuple else held

        copier = Copier(dict(zip(self.ends, ends, strict=True)), lambda value: keep(restored(value.held)))
        copier(self.inner)  # in order, so that it does not recurse far
        return copier(self.results)  # type: ignore[no-any-return]
