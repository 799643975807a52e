"""The arrays that a call returns or keeps, and how each is made again from the arrays of its program."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._array import Array
from arrayx._compiler.backward import Backward, Survey
from arrayx._dispatch.levels import concrete, differentiably
from arrayx._ffi import instance_over, separate, set_scalar, view_as
from arrayx._graph.buffers import key_of
from arrayx._graph.nodes import viewed
from arrayx._observer.known import Doubt
from arrayx._observer.outcomes import Outcome
from arrayx._observer.steps import called
from arrayx._table.codes import By
from arrayx._transforms.reverse import Reverse
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Callable, Collection

    from arrayx._compiler.traces import CallTracer
    from arrayx._dispatch.levels import Level
    from arrayx._graph.buffers import Buffer
    from arrayx._graph.nodes import Views
    from arrayx._transforms.graph import Lineage

_WHOLE: Views = ((ops.subview, (...,), {}),)


class _Found(NamedTuple):
    array: Array
    buffer: Buffer
    views: Views


def _apart(x: Array) -> Array:
    return separate(x, False)


def _view(views: Views, x: Array) -> Array:
    return differentiably(viewed, x, views)


def _as_batch(level: Any, members: Array) -> Array:
    return level.track(members, owned=False)  # type: ignore[no-any-return]


def _with(function: Callable[[Any, Any], Any], second: Any, first: Any) -> Any:
    return function(first, second)


def _descends(lineage: Lineage, others: Collection[Lineage]) -> bool:
    while lineage.parent is not None:
        if (lineage := lineage.parent) in others:
            return True
    return False


def _with_lineage(view: Array, lineage: Lineage) -> Array:
    view._lineage = lineage
    return view


def _tracked(backward: Backward, roots: list[int], residuals: list[int], level: Any, values: Any, arrays: Any) -> Any:
    return backward.track(level, values, *[[arrays[place] for place in places] for places in (roots, residuals)])


class Results:
    """Finds the arrays at once, and gives their steps when the program is known."""

    def __init__(self, name: str, tracer: CallTracer, result: Any) -> None:
        self._tracer, self._result = tracer, result
        self._found: dict[int, _Found] = {}
        self._outcome(self._find)
        own = [each for each in self._found.values() if each.buffer.first is None]
        self.buffers = {buffer: place for place, buffer in enumerate(dict.fromkeys(each.buffer for each in own))}
        self._level = self._common_level()
        self._roots: dict[Buffer, Array] = {}  # those that reverse mode tracks
        self._lineages: dict[int, int] = {}  # for views whose hooks must see other uses, the place in what it gives
        tracked = [each for each in own if each.array._tracker is not None]
        self.backward = self._trace_backward(name, tracked) if type(self._level) is Reverse else None

    def _outcome(self, make_array: Callable[[Outcome, Array], int]) -> tuple[Outcome, int]:
        outcome = Outcome(self._tracer.state, make_array)
        place = outcome.make(self._result)
        outcome.add_effects()
        return outcome, place

    def _find(self, outcome: Outcome, y: Array) -> int:
        tracer = self._tracer
        if y._is_hooked or y._deleted or y.device is META or getattr(y, "_grad", None) is not None:
            raise Doubt("returns or keeps an array that has more than its values")
        with tracer.speculating(), tracer:  # the members of a view are found by ops
            place = tracer.place_of(concrete(y))
        if place.buffer.first is not None and place.buffer not in tracer.inputs:
            raise Doubt("comes to an array by a way that was not observed")
        if place.buffer in tracer.borrowed:
            raise Doubt("returns or keeps a part of an outside NumPy array")
        tracer.node_at(tracer.root_of(place.buffer))
        self._found[id(y)] = _Found(y, place.buffer, place.views)
        return 0

    def _common_level(self) -> Level | None:
        """Return the one level that tracks results of the trace's own, if any does."""
        tracked = [each for each in self._found.values() if each.array._tracker is not None]
        trackers = [y._tracker for y, buffer, _ in tracked if buffer.first is None or y._tracker.level.batches]
        levels = {tracker.level for tracker in trackers}
        if not levels:
            return None
        level = levels.pop()
        inner = [(t.members if t.level.batches else t).value for t in trackers]
        if levels or level not in self._tracer.tracked.levels or any(x._tracker is not None for x in inner):
            raise Doubt("has results that two transforms track, or one that has ended")
        has_input = any(self._tracer.tracked.is_input(each.array) for each in tracked)
        if level.batches and (has_input or len(set(map(id, trackers))) < len(trackers)):
            raise Doubt("has results that share a batch")
        return level  # type: ignore[no-any-return]

    def _trace_backward(self, name: str, tracked: list[_Found]) -> Backward:
        for y, buffer, _ in tracked:
            root = self._roots.setdefault(buffer, separate(y, True))
            if key_of(root) != key_of(buffer.root) or y._tracker is not root._tracker:
                raise Doubt("has results that share memory and not their graph")
        survey = Survey(self._tracer, list(self._roots.values()))
        lineages = {id(y): y._lineage for y, _, _ in tracked if hasattr(y, "_lineage")}
        if any(each in survey.used or _descends(each, lineages.values()) for each in lineages.values()):
            self._lineages = {key: place for place, key in enumerate(lineages, len(self._roots))}
        wanted = [lineages[key] for key in self._lineages]
        return Backward(name, self._tracer, list(self._roots.values()), wanted, survey)

    def steps(self, first: int, residuals: list[int]) -> tuple[Callable[[list[Any]], bool], int]:
        """Return the steps of an `Outcome`, and the place of the result. The program has `first` inputs."""
        self._first, self._residuals = first, residuals
        self._bases: dict[tuple[Buffer, object], int] = {}
        self._tracked: int | None = None
        self._root_places = {buffer: place for place, buffer in enumerate(self._roots)}
        self._taken = set(self._roots)
        outcome, place = self._outcome(self._make)
        if self.backward is not None:
            self.backward.forward_nodes = []
        return outcome.finished(), place

    def _level_place(self, outcome: Outcome) -> int:
        place = self._tracer.tracked.levels[self._level]  # type: ignore[index]
        return outcome.add((By.CONSTANT, None, self._level)) if place is None else outcome.guarded(place)

    def _from_backward(self, outcome: Outcome, index: int) -> int:
        """Return the place of one of the things that `Backward.track` gives."""
        if self._tracked is None:
            assert self.backward is not None
            roots = [self._first + self.buffers[buffer] for buffer in self._roots]
            track = partial(_tracked, self.backward, roots, self._residuals)
            self._tracked = outcome.add(called(track, self._level_place(outcome), 0, 1))
        return outcome.add((By.ITEM, self._tracked, index))

    def _base(self, outcome: Outcome, y: Array, buffer: Buffer) -> int:
        """Return the place of an untracked array over a whole buffer, which shares its base record as `y` does."""
        inputs = self._tracer.inputs
        if (key := (buffer, y._base)) not in self._bases:
            is_own = buffer.first is None
            place = outcome.add(
                (By.ITEM, 1, self._first + self.buffers[buffer]) if is_own else (By.ITEM, 0, inputs[buffer])
            )
            self._bases[key] = place if is_own and buffer not in self._taken else outcome.add(called(_apart, place))
            self._taken.add(buffer)
        return self._bases[key]

    def _make(self, outcome: Outcome, y: Array) -> int:
        _, buffer, views = self._found[id(y)]
        is_batch = y._tracker is not None and y._tracker.level.batches
        handle = next((x for x in self._tracer.handles.get(buffer, ()) if x._base is y._base), None)
        if handle is not None:
            place, views = outcome.make(handle), views or _WHOLE
        elif y._tracker is None or is_batch:
            place = self._base(outcome, y, buffer)
        elif buffer in self._roots:
            place = self._from_backward(outcome, self._root_places[buffer])
        else:
            raise Doubt("returns or keeps a tracked alias of an array from outside")
        if y._read_only and not is_batch:
            views += ((ops.broadcast_to, (y.shape,), {}),)
        if views or not (y._is_root or is_batch):
            place = outcome.add(called(partial(_view, views or _WHOLE), place))
        if id(y) in self._lineages:
            place = outcome.add(called(_with_lineage, place, self._from_backward(outcome, self._lineages[id(y)])))
        if is_batch:
            place = outcome.add(called(_as_batch, self._level_place(outcome), place))
        if type(y) is not Array:
            place = outcome.add(called(partial(_with, instance_over if y._is_root else view_as, type(y)), place))
        return place if y.ndim else outcome.add(called(partial(_with, set_scalar, y._is_scalar), place))
