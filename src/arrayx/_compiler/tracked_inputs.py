"""The inputs of a trace that levels track: their guards, and where their graphs, tangents and batches begin.

An input is taken apart one level at a time. Its inner array and its tangent are inputs in turn.

A tracked view leads to its whole root, which would tie a trace to one offset. So for the length of the trace its handle
holds a root of its own over the same elements. That cannot be done above a batch, which has no bytes.
"""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx._compiler.unfolding import cast_of
from arrayx._dispatch.layouts import Mirror, can_be_root, locate
from arrayx._dispatch.levels import concrete, copy_of, differentiably, is_batched, local
from arrayx._dispatch.modes import apart_from_modes
from arrayx._ffi import exchange, layout_of, list_saved, rejoin, root_of, set_tracker
from arrayx._observer.known import Doubt
from arrayx._observer.steps import called
from arrayx._table.codes import By, Check
from arrayx._transforms.forward import Forward
from arrayx._transforms.members import Argument, Detached, Reinterpreted
from arrayx._transforms.reverse import Reverse
from arrayx._transforms.tape import TAPE, leaf_of, set_requires_grad

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from arrayx._base.typing import Array
    from arrayx._dispatch.levels import Level
    from arrayx._observer.guards import Guards
    from arrayx._transforms.batch import Batch
    from arrayx._transforms.graph import Node as Record

_FLAGS = "is_steep", "_has_sizes"  # of forward mode, which its ops set


def _tracking(x: Array) -> tuple[Any, ...]:
    tracker = x._tracker
    level = tracker.level
    facts: tuple[Any, ...]
    facts = x._is_root, type(level).__name__, level.rank >= local.state.cutoff, level is TAPE, level.alive
    facts += ((tracker.members if level.batches else tracker).value._tracker is None,)
    if type(level) is Reverse:
        return *facts, tracker.is_steep, tracker.leaf is None
    return (*facts, tracker.tangents[0].owned) if type(level) is Forward else facts


def _level_of(x: Array) -> Level:
    return x._tracker.level  # type: ignore[no-any-return]


def _latest_batch() -> Level:
    return local.state.batches[-1]  # type: ignore[no-any-return]


def _is_above(level: Level, other: Level) -> bool:
    return level.rank > other.rank


def _flags_of(level: Forward) -> tuple[bool, ...]:
    return level.is_steep, level._has_sizes, level._has_probes


def _inner(x: Array) -> Array:
    return differentiably(x._tracker.inner, x)  # type: ignore[no-any-return]


def _tangent(x: Array) -> Array:
    return differentiably(x._tracker.tangents[0].like, x)  # type: ignore[no-any-return]


def _size(x: Array) -> Any:
    return x._tracker.size


def _place_in_root(x: Array) -> tuple[Any, ...]:
    return *locate(x)[1], getattr(x._tracker.level, "has_view_hooks", False)


def _set_flag(name: str, level: Level) -> None:
    setattr(level, name, True)


def _make_steep(x: Array) -> None:
    x._tracker.node.is_steep = True


def _put_back(mirror: Mirror, value: Array) -> None:
    mirror.value = value
    mirror.forget_views()


def _remember(tracker: Any, taken: Any) -> None:
    tracker.taken = taken
    if taken is None:
        del tracker.taken


def _copy_for_graphs(stand_in: Array) -> None:
    """A higher level may have saved the stand-in, which would pass for the whole root once it has rejoined that."""
    for saved in list_saved(stand_in):
        with suppress(RuntimeError):  # another library changed it, which is for the backward pass to report
            if saved.value._is_root and saved.value._base is stand_in._base:
                saved.value = differentiably(copy_of, stand_in)


class TrackedInputs:
    def __init__(self, guards: Guards) -> None:
        self.entries: dict[Record, int] = {}  # where the graph passes to each input, and that one's place
        self.leaves: dict[Record, tuple[int, int]] = {}  # those of the tape, with their own places and their arrays'
        self.levels: dict[Level, int | None] = {TAPE: None}  # the places of those that may track a result
        self.roots: dict[int, Array | None] = {}  # by the `id` of a tracker: its outside root, or None for a stand-in
        self._guards, self._cutoff = guards, local.state.cutoff
        self._exchanged: list[tuple[Array, Array]] = []  # each handle, and the one that keeps what it held
        self._mirrors: set[int] = set()
        self._flags: list[tuple[Any, str, Callable[[Any], None], int]] = []  # that are false, and how each is set
        self._switched: dict[int, tuple[Array, bool, int]] = {}  # with whether each was tracked, and its place
        self._undoings: list[Callable[[], None]] = []
        if local.state.batches:
            self.levels[_latest_batch()] = guards.take_object("vmap", _latest_batch(), called(_latest_batch))

    def take(self, x: Array, place: int) -> tuple[Array, int]:
        """Return the array that holds the values, and its place among the guards' values."""
        if x._is_root and leaf_of(x) is getattr(x._tracker, "node", False):
            return self._take_leaf(x, place)
        state = local.state
        cutoff, state.cutoff = state.cutoff, self._cutoff  # as it is when guards run
        try:
            return apart_from_modes(self._take, x, place, min(cutoff, self._cutoff))
        finally:
            state.cutoff = cutoff

    def _take_leaf(self, x: Array, place: int) -> tuple[Array, int]:
        """A model has many of these, so their guards call no Python."""
        guards, tracker, name = self._guards, x._tracker, self._guards.names[place]

        def step(holder: int, field: str, check: int, expected: Any) -> int:
            value = getattr(guards.values[holder], field)
            guards.layouts.add(found := guards.step(name, value, (By.ATTRIBUTE, holder, field), check, expected))
            return found

        step(place, "_is_root", Check.IS, True)
        held = step(place, "_tracker", Check.TYPE, type(tracker))
        leaf = step(held, "leaf", Check.TYPE, type(tracker.leaf))  # which only the tape sets
        step(held, "node", Check.ALIAS, leaf)
        self._enter(x, place)
        self.leaves[tracker.leaf] = leaf, place
        return tracker.value, step(held, "value", Check.LAYOUT, layout_of(tracker.value))

    def _take(self, x: Array, place: int, cutoff: int) -> tuple[Array, int]:
        guards, level, name = self._guards, _level_of(x), self._guards.names[place]
        guards.require_layout(_tracking, place)
        if not (level.alive and (level.batches or type(level) in (Reverse, Forward))):
            raise Doubt(f"is called on an array that {level.transform}() tracks")
        self._take_level(level, place)
        if not (x._is_root or level.batches) and is_batched(x):
            guards.require_layout(_place_in_root, place)
            guards.take(name, x := root_of(x), called(root_of, place))
            return (values := concrete(x)), guards.add_values(name, values, called(concrete, guards.place_of(x) or 0))
        values, inner = concrete(x), _inner(x)
        found = guards.add_values(name, values, called(concrete, place))
        if inner._tracker is not None:
            guards.take(name, inner, called(_inner, place))
        if level.batches:
            self._enter_batch(x, inner, level)  # type: ignore[arg-type]
        elif x._is_root or level.rank >= cutoff or inner._tracker is not None:
            if not (x._is_root or can_be_root(x)):
                raise Doubt("is given a broadcast view that is differentiated")
            if type(level) is Forward:
                self._enter_tangent(x, inner, level, place)
            else:
                self._enter_graph(x, inner, level, place)  # type: ignore[arg-type]
        return values, found

    def _take_level(self, level: Level, place: int) -> None:
        if level is TAPE:
            return
        guards = self._guards
        found = guards.take_object(guards.names[place], level, called(_level_of, place))
        if level in self.levels:
            return
        for other in filter(None, self.levels.values()):
            guards.require(_is_above, found, other)
        self.levels[level] = found
        if type(level) is Forward:
            if guards.require(_flags_of, found)[-1]:
                raise Doubt("is differentiated in forward mode after repeated eigenvalues")
            self._flags += [(level, n, partial(_set_flag, n), found) for n in _FLAGS if not getattr(level, n)]

    def _enter_batch(self, x: Array, members: Array, level: Batch) -> None:
        """Each view of its members must be taken within the trace."""
        mirror = x._tracker.members
        if is_plain := type(mirror) in (Mirror, Argument):
            mirror.forget_views()
        if not (is_plain and x._is_root):
            self._stand_in(x, level.track_argument(members))
            x._tracker.members.given = self._exchanged[-1][1]
        self._mirrors.add(id(x._tracker.members))

    def _enter_tangent(self, x: Array, inner: Array, level: Forward, place: int) -> None:
        guards, tracker, name = self._guards, x._tracker, f"the tangent of {self._guards.names[place]}"
        (mirror,), tangent = tracker.tangents, _tangent(x)
        guards.take(name, tangent, called(_tangent, place))
        mirror.forget_views()
        if not x._is_root:
            self._stand_in(x, level.track(inner, tangent))
            x._tracker.tangents[0].owned = mirror.owned  # so that no result keeps it
            return
        guards.take(name, tracker.size, called(_size, place))
        self.roots[id(tracker)] = x
        self._undoings += (
            partial(_put_back, mirror, tangent),
            partial(_remember, tracker, getattr(tracker, "taken", None)),
        )
        _remember(tracker, None)

    def _enter_graph(self, x: Array, inner: Array, level: Reverse, place: int) -> None:
        if not x._is_root:
            self._stand_in(x, level.track(inner, cast_of(level.node_of(x))))
        elif not x._tracker.is_steep:
            self._flags.append((x._tracker.node, "is_steep", _make_steep, place))
        self._enter(x, place)

    def _enter(self, x: Array, place: int) -> None:
        if self.entries.setdefault(x._tracker.node, place) != place:
            raise Doubt("is given two arrays that are one in the graph")
        self.roots.setdefault(id(x._tracker), x)

    def _stand_in(self, x: Array, stand_in: Array) -> None:
        try:
            exchange(x, stand_in)
        except RuntimeError:
            raise Doubt("is given a tracked view that another thread is using") from None
        self._exchanged.append((x, stand_in))
        self.roots[id(x._tracker)] = None

    def switch(self, x: Array, place: int) -> None:
        """Note that an outside root is about to start or stop requiring a gradient."""
        self._switched[id(x)] = x, x._tracker is not None, place
        self._undoings.append(partial(set_tracker, x, x._tracker))

    def is_switched(self, x: Array) -> bool:
        return id(x) in self._switched

    def is_input(self, x: Array) -> bool:
        """Return whether it is a batch that has the members of an input."""
        members = getattr(x._tracker, "members", None)
        while type(members) in (Detached, Reinterpreted):
            members = members.source if type(members) is Detached else members._source._tracker.members  # type: ignore[union-attr]
        return id(members) in self._mirrors

    def changes(self) -> Iterator[tuple[Callable[[Any], None], int]]:
        """Yield the calls, on guards' values, that change levels, graphs and leaves as the trace has."""
        if any(type(level) is Forward and level._has_probes for level in self.levels):
            raise Doubt("is differentiated in forward mode at repeated eigenvalues")
        yield from ((change, place) for holder, name, change, place in self._flags if getattr(holder, name))
        for x, was_tracked, place in self._switched.values():
            if was_tracked is (x._tracker is None):
                yield partial(set_requires_grad, wanted=not was_tracked), place

    def restore(self, *, is_for_use: bool) -> None:
        """Give each handle back what it held. With `is_for_use`, what the trace has done meanwhile stays true."""
        while self._exchanged:
            x, stand_in = self._exchanged.pop()
            exchange(x, stand_in)
            if not stand_in._tracker.level.batches:
                if is_for_use:
                    _copy_for_graphs(stand_in)
                rejoin(stand_in, x)
                continue
            stand_in._tracker.members.given = x
            if is_for_use:
                stand_in._tracker.members = Reinterpreted(x, x.dtype)
        flags, undoings, self._flags, self._undoings = self._flags, self._undoings, [], []
        if not is_for_use:
            for holder, name, _, _ in flags:
                setattr(holder, name, False)
            for undo in undoings:
                undo()
