"""The inputs of a trace that a level tracks: their guards, and where their graphs and batches begin.

A tracked view leads to its whole root, which would tie a trace to one offset. So for the length of the trace its handle
holds a root of its own over the same elements.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx._dispatch.layouts import Mirror, can_be_root
from arrayx._dispatch.levels import concrete, local, trackers
from arrayx._dispatch.modes import apart_from_modes
from arrayx._ffi import exchange, rejoin
from arrayx._observer.known import Doubt
from arrayx._observer.steps import called
from arrayx._rules import RULES
from arrayx._transforms.members import Argument, Detached, Reinterpreted
from arrayx._transforms.reverse import Reverse, op_node
from arrayx._transforms.tape import TAPE

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx._dispatch.levels import Level
    from arrayx._observer.guards import Guards
    from arrayx._transforms.batch import Batch
    from arrayx._transforms.graph import Node as Record


def _is_recording(level: Level) -> bool:
    return level.batches or not level.alive or level.rank >= local.state.cutoff


def _tracking(x: Array) -> tuple[Any, ...]:
    facts: tuple[Any, ...] = (x._is_root,)
    cutoff = local.state.cutoff
    while (tracker := x._tracker) is not None:
        level = tracker.level
        facts += type(level).__name__, level.rank and level.rank >= cutoff, level is TAPE, level.alive, tracker.is_steep
        facts += (getattr(tracker, "leaf", None) is None,)
        x = tracker.inner(x)
    return facts


def _level_of(x: Array) -> Level:
    return x._tracker.level  # type: ignore[no-any-return]


def _latest_batch() -> Level:
    return local.state.batches[-1]  # type: ignore[no-any-return]


class TrackedInputs:
    def __init__(self, guards: Guards) -> None:
        self.entries: dict[Record, int] = {}  # where the graph passes to each input, and that one's place
        self.levels: dict[Level, int | None] = {TAPE: None}  # the places of those that may track a result
        self.has_tape = False
        self._guards = guards
        self._exchanged: list[tuple[Array, Array]] = []  # each handle, and the one that keeps what it held
        self._mirrors: set[int] = set()
        if local.state.batches:
            self.levels[_latest_batch()] = guards.take_object("vmap", _latest_batch(), called(_latest_batch))

    def take(self, x: Array, place: int) -> tuple[Array, int]:
        """Return the array that holds the values, and its place among the guards' values."""
        return apart_from_modes(self._take, x, place)

    def _take(self, x: Array, place: int) -> tuple[Array, int]:
        guards, level, name = self._guards, _level_of(x), self._guards.names[place]
        guards.require_layout(_tracking, place)
        recording = [tracker.level for tracker in trackers(x) if _is_recording(tracker.level)]
        if len(recording) > 1 or (recording and recording[0] is not level):
            raise Doubt("is called under two transforms that track one array")
        if recording and not (level.alive and (level.batches or type(level) is Reverse)):
            raise Doubt(f"is called on an array that {level.transform}() tracks")
        values = concrete(x)
        inner = guards.add_values(name, values, called(concrete, place))
        self.has_tape |= any(tracker.level is TAPE for tracker in trackers(x))
        if level is not TAPE:
            self.levels[level] = guards.take_object(name, level, called(_level_of, place))
        if level.batches:
            self._enter_batch(x, level)  # type: ignore[arg-type]
        elif recording:
            self._enter_graph(x, values, level, place)  # type: ignore[arg-type]
        return values, inner

    def _enter_batch(self, x: Array, level: Batch) -> None:
        """Each view of its members must be taken within the trace."""
        if x._is_root and type(x._tracker.members) in (Mirror, Argument):
            x._tracker.members.forget_views()
        else:
            self._stand_in(x, level.track_argument(x._tracker.inner(x)))
            x._tracker.members.given = self._exchanged[-1][1]
        self._mirrors.add(id(x._tracker.members))

    def _enter_graph(self, x: Array, values: Array, level: Reverse, place: int) -> None:
        if not x._is_root:
            if not can_be_root(x):
                raise Doubt("is given a broadcast view that requires a gradient")
            self._stand_in(x, level.track(values, op_node(RULES["cast"], values, [level.node_of(x)], [None] * 4, [])))
        if self.entries.setdefault(x._tracker.node, place) != place:
            raise Doubt("is given two arrays that are one in the graph")

    def _stand_in(self, x: Array, stand_in: Array) -> None:
        try:
            exchange(x, stand_in)
        except RuntimeError:
            raise Doubt("is given a tracked view that another thread is using") from None
        self._exchanged.append((x, stand_in))

    def is_input(self, x: Array) -> bool:
        """Return whether it is a batch that has the members of an input."""
        members = getattr(x._tracker, "members", None)
        while type(members) in (Detached, Reinterpreted):
            members = members.source if type(members) is Detached else members._source._tracker.members  # type: ignore[union-attr]
        return id(members) in self._mirrors

    def restore(self, *, is_for_use: bool) -> None:
        """Give each handle back what it held. With `is_for_use`, the views that were taken meanwhile stay true."""
        while self._exchanged:
            x, stand_in = self._exchanged.pop()
            exchange(x, stand_in)
            if not stand_in._tracker.level.batches:
                rejoin(stand_in, x)
                continue
            stand_in._tracker.members.given = x
            if is_for_use:
                stand_in._tracker.members = Reinterpreted(x, x.dtype)
