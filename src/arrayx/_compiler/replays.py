"""A finished trace: its program, what it assumed, and how one run of it stands in for a call of the function."""

from __future__ import annotations

from array import array
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._compiler import nodes
from arrayx._compiler.assembly import Program
from arrayx._compiler.backward import Backward
from arrayx._compiler.nodes import viewed
from arrayx._compiler.traces import Result, Run
from arrayx._ffi import backend_for_write, may_overlap, separate
from arrayx._levels import concrete, protect_saved
from arrayx._transforms.tape import TAPE
from arrayx._transforms.trees import unflatten

if TYPE_CHECKING:
    from collections.abc import Iterator

    from arrayx._array import Array
    from arrayx._compiler.nodes import Views
    from arrayx._compiler.tracing import Tracer


class Assumptions:
    """What a trace took for granted beyond its arguments."""

    def __init__(self, tracer: Tracer) -> None:
        self.outcomes = tuple(tracer.outcomes)
        self._modules = list(tracer.modules.values())
        self._handles = [(ref, x._base) for ref in tracer.handles if (x := ref()) is not None]
        self._rebindings = TAPE.rebindings if tracer.handles else None

    def hold(self) -> bool:
        if self._rebindings not in (None, TAPE.rebindings):
            return False
        for ref, base in self._handles:
            if (x := ref()) is not None and (x._base is not base or x._tracker is not None):
                return False
        return all(snapshot.holds() for snapshot in self._modules)


class _Placed(NamedTuple):
    """A `Result`, whose buffer is at this place among a run's inputs and results."""

    place: int
    views: Views
    is_tracked: bool


class Unreplayable(Exception):
    """The call must be made eagerly."""


class Replay:
    def __init__(self, name: str, run: Run, leaves: list[Any], skeleton: Any, backward: Backward | None) -> None:
        """The run has been closed, so the tracer alone holds what the function made and dropped."""
        tracer, self._backward, self._skeleton = run.tracer, backward, skeleton
        graph = backward.forward_nodes if backward else tracer.nodes
        outside = [b for b in tracer.outside if b.first]
        captured = outside[len(run.arguments) :]
        shared = {
            b.root._storage
            for b in captured
            if b.root._sharers > sum(b.root._storage == c.root._storage for c in captured)
        }
        own = {b for b in captured if b.root._storage not in shared}  # made by the function, from data that no op gave
        if any(b.is_written_outside for b in own):
            raise Unreplayable("writes to an array that it imported")
        self._captured = tuple(b.root for b in captured)
        self._written = [place for place, b in enumerate(outside) if b.is_written_outside]
        self._reservations = [node.args for node in graph if node.op is nodes.reserve]
        made = list(
            {
                leaf.buffer: None
                for leaf in leaves
                if type(leaf) is Result and (leaf.buffer.first is None or leaf.buffer in own)
            }
        )
        inputs, results = [b.first for b in outside if b.first], [b.node for b in made if b.node]
        kept = [node for node in (backward.residuals if backward else ()) if node not in inputs and node not in results]
        writes = [(b.first, b.node) for b in outside if b.is_written_outside and b.first and b.node]
        self.program = Program(name, graph, inputs, results + kept, writes)
        places = {b: i for i, b in enumerate(outside)} | {b: len(outside) + i for i, b in enumerate(made)}
        self._leaves = [_Placed(places[leaf.buffer], *leaf[1:]) if type(leaf) is Result else leaf for leaf in leaves]
        if backward:
            self._residuals = [[*inputs, *results, *kept].index(node) for node in backward.residuals]
            self._tracked = [places[b] for b in backward.buffers]
            if set(self._residuals) & set(self._written):
                raise Unreplayable("overwrites a value that its gradient needs")
            backward.buffers, backward.forward_nodes = [], []

    def is_current(self) -> bool:
        return self._backward is None or self._backward.is_current()

    def __call__(self, arrays: list[Array], reserved: list[tuple[int, int]] | None = None) -> Any:
        """Return the function's result in a tuple, or the number of a guard that failed, or None if inputs overlap."""
        inputs = (*[x if x._tracker is None else concrete(x) for x in arrays], *self._captured)
        for place in self._written:
            x = inputs[place]
            if any(may_overlap(x, other) for i, other in enumerate(inputs) if i != place):
                return None
            backend_for_write(x)  # which counts the write
            protect_saved(x)
        if reserved is None:
            reserved = [nodes.reserve(*args) for args in self._reservations]
        results = self.program.run(
            inputs, array("Q", [n for pair in reserved for n in pair]).tobytes() if reserved else b""
        )
        if type(results) is int:
            for (stream, count), (_, first) in zip(self._reservations[::-1], reserved[::-1], strict=True):
                stream.give_back(first, count)
            return results
        return (unflatten(self._skeleton, self._results(arrays, inputs + results, len(inputs))),)

    def _results(self, arrays: list[Array], values: tuple[Array, ...], inputs: int) -> Iterator[Any]:
        level: Any = next((x._tracker.level for x in arrays if x._tracker is not None), TAPE)
        tracked = {place: x for place, x in enumerate(arrays) if x._tracker is not None}
        if self._backward is not None:
            roots, residuals = ([values[i] for i in places] for places in (self._tracked, self._residuals))
            tracked |= zip(self._tracked, self._backward.track(level, arrays, roots, residuals), strict=True)
        for leaf in self._leaves:
            if type(leaf) is not _Placed:
                yield leaf
            elif leaf.is_tracked and not level.batches:
                yield viewed(tracked[leaf.place], leaf.views)
            else:  # tracking this result later must not reach an array that a level or the trace holds
                is_held = leaf.place in tracked or len(arrays) <= leaf.place < inputs
                y = viewed(separate(values[leaf.place], False) if is_held else values[leaf.place], leaf.views)
                yield level.track(y, owned=False) if leaf.is_tracked else y
