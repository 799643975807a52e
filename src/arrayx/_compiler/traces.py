"""One run of a function under the tracer, and what it leaves: nodes, and how its results follow from them."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._compiler import nodes
from arrayx._compiler.nodes import Node
from arrayx._compiler.signatures import as_array_if_numpys
from arrayx._compiler.tracing import NeedsValue, Tracer
from arrayx._conversion import is_array
from arrayx._ffi import hollow, twin
from arrayx._levels import concrete, differentiably, is_batched
from arrayx._rules import RULES
from arrayx._transforms.reverse import Reverse, op_node
from arrayx._transforms.tape import leaf_of
from arrayx._transforms.trees import flatten, tree_map

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._array import Array
    from arrayx._compiler.nodes import Views
    from arrayx._compiler.tracing import Buffer
    from arrayx._transforms.graph import Node as Record


class Result(NamedTuple):
    """An array that the function returned: some views of a buffer."""

    buffer: Buffer
    views: Views
    is_tracked: bool


class Run:
    """Calls a function on stand-ins for its arrays, each untracked or tracked by one level: reverse mode, or `vmap`."""

    def __init__(self, tracer: Tracer, arrays: list[Array]) -> None:
        self.tracer, self.arrays = tracer, arrays
        self.arguments: list[Node] = []
        self.entries: dict[Record, int] = {}  # where the level's graph passes to each tracked argument
        self._stand_ins = [self._stand_in(place, x) for place, x in enumerate(arrays)]
        self._states = [self._state_of(x) for x in self._stand_ins]
        self.result: Any = None

    def _stand_in(self, place: int, x: Array) -> Array:
        inner = twin(concrete(x))
        self.arguments.append(node := self.tracer.add(nodes.argument, (place,), {}, hollow(inner), x.device))
        self.tracer.adopt(inner, node, is_outside=True)
        if is_batched(x):
            inner = x._tracker.level.track(inner, owned=False)
        elif x._tracker is not None:
            level: Reverse = x._tracker.level
            entry = op_node(RULES["cast"], inner, [level.node_of(x)], [None] * 4, [])
            self.entries[entry], inner = place, level.track(inner, entry)
        self.tracer.originals[id(inner)] = x
        return inner

    @staticmethod
    def _state_of(x: Array) -> object:
        """Return something that changes if a level records a write to `x`, or starts to track it."""
        tracker = x._tracker
        return tracker and (
            tracker.members.owned or tracker if tracker.level.batches else getattr(tracker, "node", tracker)
        )

    def call(self, fun: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        remaining = iter(self._stand_ins)
        args, kwargs = tree_map(lambda x: next(remaining) if is_array(as_array_if_numpys(x)) else x, (args, kwargs))
        with self.tracer:
            self.result = fun(*args, **kwargs)

    def has_changed_tracking(self) -> bool:
        return any(self._state_of(x) is not state for x, state in zip(self._stand_ins, self._states, strict=True))

    def has_plain_batches(self, outputs: list[Array]) -> bool:
        """Return whether each output that is tracked is a batch of the arguments' level, and shares it with nothing."""
        levels = {x._tracker.level for x in self.arrays if is_batched(x)}
        trackers = [x._tracker for x in (*outputs, *self._stand_ins) if x._tracker is not None]
        is_plain = all(t.level in levels and t.members.value._tracker is None for t in trackers)
        return is_plain and len(set(map(id, trackers))) == len(trackers)

    def finish_eagerly(self) -> Any:
        """Return the result of a run that the tracer gave up on, and pass on what the levels know of the stand-ins."""
        for x, stand_in, state in zip(self.arrays, self._stand_ins, self._states, strict=True):
            if self._state_of(stand_in) is not state:
                x.requires_grad_() if leaf_of(stand_in) else differentiably(ops.assign, x, stand_in)
        leaves = flatten(self.result)[0]
        if not any(id(leaf) in self.tracer.originals for leaf in leaves):
            return self.result
        return tree_map(lambda leaf: self.tracer.originals.get(id(leaf), leaf), self.result)

    def results(self) -> tuple[list[Any], Any]:
        """Return the leaves of the result, with a `Result` for each array, and its skeleton."""
        leaves, skeleton = flatten(self.result)
        for i, y in enumerate(leaves):
            if is_array(y):
                with self.tracer:  # the members of a view are found by ops
                    values = concrete(y)
                place = self.tracer.place_of(values)
                self.tracer.node_at(self.tracer.root_of(place.buffer))
                leaves[i] = Result(place.buffer, place.views, y._tracker is not None)
        return leaves, skeleton

    def close(self) -> None:
        """Drop the result, and give their values to whichever of the trace's arrays are still held."""
        self.result = None
        if self.tracer.gave_up is None:
            self.tracer.fill_escaped()

    def abandon(self) -> None:
        """Undo a run that will be repeated eagerly. Its writes to arrays from outside were never made."""
        with suppress(NeedsValue):
            self.close()
        self.tracer.give_back_draws()
