"""The arrays that a call returns or keeps, and how each is made again from the arrays of its program.

A tracked array is made from the inside out, level by level. Tangents and the saved values of graphs are results too.
They are *hidden*: nothing writes to them, so they need not share what they shared in the trace.
"""

from __future__ import annotations

from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._array import Array
from arrayx._compiler.backward import Backward, Survey, records_behind, spent_among, track_as_spent
from arrayx._compiler.counting import Count, as_count
from arrayx._compiler.varying_backward import VaryingBackward, can_vary
from arrayx._dispatch.layouts import covers, locate, reselect
from arrayx._dispatch.levels import concrete, copy_of, differentiably, is_batched
from arrayx._ffi import hollow, instance_over, separate, set_scalar, view_as
from arrayx._graph.buffers import key_of
from arrayx._graph.nodes import viewed
from arrayx._observer.known import Doubt
from arrayx._observer.outcomes import Outcome
from arrayx._observer.steps import called
from arrayx._table.codes import By
from arrayx._transforms.accumulation import rounded_from, unrounded_sum
from arrayx._transforms.escapes import is_loss, note_loss
from arrayx._transforms.reverse import Reverse
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable

    from arrayx._compiler.traces import CallTracer
    from arrayx._dispatch.layouts import Frame, Layout
    from arrayx._dispatch.levels import Level
    from arrayx._graph.buffers import Buffer
    from arrayx._graph.nodes import Views
    from arrayx._transforms.graph import Lineage

_WHOLE: Views = ((ops.subview, (...,), {}),)


class _Found(NamedTuple):
    array: Array
    buffer: Buffer | None  # which `views` start from, if it is no batch
    views: Views = ()
    members: Array | None = None
    is_hidden: bool = False


class _Graph(NamedTuple):
    """The results that one level of reverse mode tracks."""

    backward: Backward
    roots: list[Array]


def _apart(x: Array) -> Array:
    return separate(x, False)


def _read_only(x: Array) -> Array:
    return ops.broadcast_to(x, x.shape)


def _view(views: Views, x: Array) -> Array:
    return differentiably(viewed, x, views)


def _part(root: Array, frame: Frame, layout: Layout) -> Array:
    return reselect(root, frame, frame.root, layout)


def _as_batch(plan: Array | None, is_copied: bool, level: Any, members: Array) -> Array:
    members = differentiably(copy_of, members) if is_copied else members
    return level.track(members, owned=False, plan=plan)  # type: ignore[no-any-return]


def _with_tangent(level: Any, value: Array, tangent: Array, size: Any) -> Array:
    y: Array = level.track(value, tangent)
    y._tracker.size = size
    return y


def _count_as_loss(y: Array) -> None:
    note_loss(y._tracker.node)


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


def _tracked(backward: Backward, count: int, residuals: list[int], level: Any, values: Any, *arrays: Any) -> Any:
    """`arrays` are the program's as a tuple, so many inner results, and then any saved values that are tracked."""
    saved = [*[arrays[0][place] for place in residuals], *arrays[1 + count :]]
    return backward.track(level, values, arrays[1 : 1 + count], saved)


def needs_fixed_lengths(tracer: CallTracer, y: Array) -> bool:
    """Return whether a result is tracked in a way that holds for one length alone."""
    return y._tracker is not None and not can_vary(tracer, y)


class Results:
    """Finds the arrays at once, and gives their steps when the program is known."""

    def __init__(self, name: str, tracer: CallTracer, result: Any) -> None:
        self._tracer, self._result = tracer, result
        self._changes = list(tracer.tracked.changes())
        self._found: dict[int, _Found] = {}
        self._own: dict[int, Array] = {}  # an array for each tracker of the trace's own, by the tracker's `id`
        self._is_hiding = False
        self._graphs: dict[Level, _Graph] = {}
        self._spent: set[int] = set()  # the trackers whose graphs a backward pass has freed
        self._lineages: dict[int, int] = {}  # for views whose hooks must see other uses, the place in what it gives
        self.backward: Backward | None = None  # the one that takes its residuals from the program
        outcome, _ = self._outcome(self._find)
        levels = [level for level in tracer.tracked.levels if type(level) is Reverse]
        for level in sorted(levels, key=attrgetter("rank"), reverse=True):
            self._trace_backward(name, outcome, level)
        own = [each.buffer for each in self._found.values() if each.array._tracker is None]
        made = dict.fromkeys(buffer for buffer in own if buffer and buffer.first is None)
        self.counts = self._counts_among([*made, *[buffer for buffer in tracer.inputs if buffer.is_written_outside]])
        self.buffers = {buffer: place for place, buffer in enumerate(b for b in made if b not in self.counts)}

    def _counts_among(self, buffers: list[Buffer]) -> dict[Buffer, Count]:
        """Return those that the host must compute beside an accelerator's program, as it does an optimiser's counts."""
        if not any(buffer.root.device._is_accelerator for buffer in buffers):
            return {}
        found = {b: as_count(self._tracer, b.node) for b in buffers if b.node and not b.root.device._is_accelerator}
        return {buffer: count for buffer, count in found.items() if count is not None}

    def _outcome(self, make_array: Callable[[Outcome, Array], int]) -> tuple[Outcome, int]:
        outcome = Outcome(self._tracer.state, make_array)
        place = outcome.make(self._result)
        outcome.add_effects()
        return outcome, place

    # Finding

    def _find(self, outcome: Outcome, y: Array) -> int:
        tracer, tracker = self._tracer, y._tracker
        if y._is_hooked or y._deleted or y.device is META or getattr(y, "_grad", None) is not None:
            raise Doubt("returns or keeps an array that has more than its values")
        if tracker is not None and tracker.level not in tracer.tracked.levels:
            raise Doubt("has results that a transform tracks which it was not given, or which has ended")
        found = self._found[id(y)] = self._in_batch(y) if is_batched(y) else self._in_buffer(y)
        if tracker is None:
            self._hide(outcome, [unrounded_sum(y)])
        elif found.members is not None:
            self._hide(outcome, [found.members])
        elif id(tracker) in tracer.tracked.roots:
            if tracer.tracked.roots[id(tracker)] is None and self._handle_for(found) is None:
                raise Doubt("returns or keeps a tracked alias of an array from outside")
        elif self._own.setdefault(id(tracker), y) is y:
            outcome.make(tracker.value)
            if type(tracker.level) is not Reverse:
                self._hide(outcome, [tracker.tangents[0].value, tracker.size])
        return 0

    def _hide(self, outcome: Outcome, things: Iterable[Any]) -> None:
        before, self._is_hiding = self._is_hiding, True
        for thing in things:
            outcome.make(thing)
        self._is_hiding = before

    def _in_buffer(self, y: Array) -> _Found:
        tracer = self._tracer
        with tracer.speculating(), tracer:
            place = tracer.place_of(concrete(y))
        if place.buffer.first is not None and place.buffer not in tracer.inputs:
            raise Doubt("comes to an array by a way that was not observed")
        if place.buffer in tracer.borrowed:
            raise Doubt("returns or keeps a part of an outside NumPy array")
        tracer.node_at(tracer.root_of(place.buffer))
        found = _Found(y, place.buffer, place.views, None, self._is_hiding)
        if y._tracker is None or key_of(y._tracker.value) == key_of(place.buffer.root) or self._handle_for(found):
            return found
        return self._in_root(y)

    def _in_root(self, y: Array) -> _Found:
        frame, layout = locate(y)
        if not (y._is_root or covers(frame.root, frame)):
            raise Doubt("has a result that is a view of a tracked array with gaps")
        return _Found(y, None, () if y._is_root else ((_part, (frame, layout), {}),), None, self._is_hiding)

    def _in_batch(self, y: Array) -> _Found:
        tracer, tracker = self._tracer, y._tracker
        if not tracker.level.batches:
            return self._in_root(y)
        if not self._is_hiding and (tracer.tracked.is_input(y) or self._own.setdefault(id(tracker), y) is not y):
            raise Doubt("has results that share a batch")
        with tracer.speculating(), tracer:  # the members of a view are found by ops
            return _Found(y, None, (), differentiably(tracker.inner, y), self._is_hiding)

    def _handle_for(self, found: _Found) -> tuple[Array] | None:
        """Return the outside array that it is a view of, in a tuple."""
        handles = self._tracer.handles.get(found.buffer, ()) if found.buffer else ()
        return next(((x,) for x in handles if x._base is found.array._base), None)

    def _trace_backward(self, name: str, outcome: Outcome, level: Reverse) -> None:
        tracer = self._tracer
        roots = [separate(y, True) for y in self._own.values() if y._tracker.level is level]
        spent = spent_among(tracer, [y._tracker.node for y in roots])
        self._spent.update(id(y._tracker) for y in roots if y._tracker.node in spent)
        if not (roots := [y for y in roots if y._tracker.node not in spent]):
            return
        survey, trackers = Survey(tracer, roots), {id(y._tracker) for y in roots}
        shown = [
            each.array for each in self._found.values() if not each.is_hidden and id(each.array._tracker) in trackers
        ]
        lineages = {id(y): y._lineage for y in shown if hasattr(y, "_lineage")}
        if not any(each in survey.used or _descends(each, lineages.values()) for each in lineages.values()):
            lineages = {}
        self._lineages |= {key: place for place, key in enumerate(lineages, len(roots))}
        kind = VaryingBackward if tracer.has_free_lengths else Backward
        backward = kind(name, tracer, roots, list(lineages.values()), survey, shown, is_alone=not self._graphs)
        self._graphs[level] = _Graph(backward, roots)
        if not backward.is_nested:
            self.backward = backward
        self._hide(outcome, backward.saved_arrays)

    # Making

    def steps(self, first: int, residuals: list[int]) -> tuple[Callable[[list[Any]], bool], int]:
        """Return the steps of an `Outcome`, and the place of the result. The program has `first` inputs."""
        self._first, self._residuals = first, residuals
        self._bases: dict[tuple[object, object], int] = {}
        self._taken: dict[object, int] = {}  # the first array over each buffer, and with each tracker
        self._tracked: dict[Level, int] = {}
        outcome, place = self._outcome(self._make)
        written = {buffer: self._counted(outcome, buffer) for buffer in self.counts if buffer.first is not None}
        for buffer, source in written.items():
            outcome.add(called(ops.assign, outcome.guarded(self._tracer.inputs[buffer]), source))
        for change, source in self._changes:
            outcome.add(called(change, outcome.guarded(source)))
        for graph in self._graphs.values():
            graph.backward.forward_nodes, graph.backward.saved_arrays = [], []
        return outcome.finished(), place

    def _counted(self, outcome: Outcome, buffer: Buffer) -> int:
        return outcome.add(called(self.counts[buffer].compute, *map(outcome.guarded, self.counts[buffer].places)))

    def _level_place(self, outcome: Outcome, level: Level) -> int:
        place = self._tracer.tracked.levels[level]
        return outcome.add((By.CONSTANT, None, level)) if place is None else outcome.guarded(place)

    def _from_backward(self, outcome: Outcome, level: Level, index: int) -> int:
        """Return the place of one of the things that `Backward.track` gives."""
        if level not in self._tracked:
            backward, roots = self._graphs[level]
            arrays = list(map(outcome.make, [*[y._tracker.value for y in roots], *backward.saved_arrays]))
            track = partial(_tracked, backward, len(roots), self._residuals if backward is self.backward else [])
            self._tracked[level] = outcome.add(called(track, self._level_place(outcome, level), 0, 1, *arrays))
        return outcome.add((By.ITEM, self._tracked[level], index))

    def _root(self, outcome: Outcome, tracker: Any) -> int:
        level = tracker.level
        if (given := self._tracer.tracked.roots.get(id(tracker))) is not None:
            return outcome.make(given)
        if type(level) is not Reverse:
            parts = list(map(outcome.make, (tracker.value, tracker.tangents[0].value, tracker.size)))
            return outcome.add(called(_with_tangent, self._level_place(outcome, level), *parts))
        if id(tracker) in self._spent:
            entries, (_, ends) = self._tracer.tracked.entries, records_behind(self._tracer, [tracker.node])
            parts = [outcome.make(tracker.value), *[outcome.guarded(entries[end]) for end in ends if end in entries]]
            place = outcome.add(called(track_as_spent, self._level_place(outcome, level), *parts))
        else:
            place = self._from_backward(outcome, level, [y._tracker for y in self._graphs[level].roots].index(tracker))
        if tracker.node.parents is not None and is_loss(tracker.node):
            outcome.add(called(_count_as_loss, place))
        return place

    def _whole(self, outcome: Outcome, found: _Found) -> int:
        """Return the place of a whole buffer or a tracked root, which shares its base record as the array does."""
        y, buffer = found.array, found.buffer
        whole: object = buffer if y._tracker is None else y._tracker
        if (key := (whole, y._base)) in self._bases:
            return self._bases[key]
        is_new = whole not in self._taken
        if y._tracker is not None:
            given = self._tracer.tracked.roots.get(id(whole))
            place = self._root(outcome, whole) if is_new else self._taken[whole]
            is_new = is_new if given is None else given._base is y._base
        elif buffer in self.buffers:
            place = outcome.add((By.ITEM, 1, self._first + self.buffers[buffer]))
        elif buffer is not None and buffer.first is None:
            place = self._counted(outcome, buffer) if is_new else self._taken[whole]
        else:
            place, is_new = outcome.guarded(self._tracer.inputs[buffer]), False  # type: ignore[index]
        self._taken[whole] = place
        self._bases[key] = place if is_new else outcome.add(called(_apart, place))
        return self._bases[key]

    def _make(self, outcome: Outcome, y: Array) -> int:
        found = self._found[id(y)]
        if found.members is None:
            place = self._make_view(outcome, found)
        else:
            batch = partial(_as_batch, hollow(y) if y._is_root else None, self._tracer.tracked.is_input(y))
            place = outcome.add(
                called(batch, self._level_place(outcome, y._tracker.level), outcome.make(found.members))
            )
        if y._tracker is None and (total := unrounded_sum(y)) is not None:
            outcome.add(called(rounded_from, outcome.make(total), place))
        if type(y) is not Array:
            place = outcome.add(called(partial(_with, instance_over if y._is_root else view_as, type(y)), place))
        return place if y.ndim else outcome.add(called(set_scalar, place, outcome.make(y._is_scalar)))

    def _make_view(self, outcome: Outcome, found: _Found) -> int:
        y, views = found.array, found.views
        if (handle := self._handle_for(found)) is None:
            place = self._whole(outcome, found)
        else:
            place, views = outcome.make(*handle), views or _WHOLE
        if y._read_only:
            views += ((_read_only, (), {}),)
        if views or not y._is_root:
            place = outcome.add(called(_view, outcome.with_numbers(views or _WHOLE), place))
        if id(y) in self._lineages:
            lineage = self._from_backward(outcome, y._tracker.level, self._lineages[id(y)])
            place = outcome.add(called(_with_lineage, place, lineage))
        return place
