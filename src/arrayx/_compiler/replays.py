"""A finished trace: its program, and how one run of it stands in for a call of the function."""

from __future__ import annotations

import itertools
from array import array
from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._compiler import nodes
from arrayx._compiler.backward import Backward
from arrayx._compiler.nodes import viewed
from arrayx._compiler.programs import Program, Unreplayable
from arrayx._compiler.traces import Result, Run
from arrayx._ffi import backend_for_write, separate, set_scalar
from arrayx._levels import concrete, protect_saved
from arrayx._transforms.tape import TAPE
from arrayx._transforms.trees import is_leaf, unflatten

if TYPE_CHECKING:
    from collections.abc import Iterator

    from arrayx._array import Array
    from arrayx._compiler.nodes import Views


class _Placed(NamedTuple):
    """A `Result`, whose buffer is at this place among a run's inputs and results."""

    place: int
    views: Views
    is_tracked: bool
    is_apart: bool
    is_scalar: bool | None


def _as_returned(y: Array, leaf: _Placed) -> Array:
    """Return a scalar or a 0-d array, as the function did. This handle may also be another result."""
    if leaf.is_scalar is None or leaf.is_scalar == y._is_scalar:
        return y
    return set_scalar(ops.subview(y, ...), leaf.is_scalar)


class Replay:
    def __init__(self, name: str, run: Run, leaves: list[Any], skeleton: Any, backward: Backward | None) -> None:
        """The run has been closed, so the tracer alone holds what the function made and dropped."""
        tracer, self._backward, self._skeleton = run.tracer, backward, skeleton
        graph = backward.forward_nodes if backward else tracer.nodes
        outside = [b for b in tracer.outside if b.first]
        captured = outside[len(run.arguments) :]
        holds = Counter(b.root._storage for b in captured)
        # These were made by the function, from data that no op gave.
        own = {b for b in captured if b.root._sharers <= holds[b.root._storage]}
        if any(b.is_written_outside for b in own):
            raise Unreplayable("writes to an array that it imported")
        if not all(b.root._is_foreign for b in own):
            raise Unreplayable("uses up an array that it did not make itself, such as another thread's result")
        self._captured = tuple(b.root for b in captured)
        self._written = {place for place, b in enumerate(outside) if b.is_written_outside}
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
        # The commonest results need no more than picking: arrays of their own, alone or in one tuple.
        is_flat = type(skeleton) is tuple and len(skeleton) == len(leaves) and all(map(is_leaf, skeleton))
        fresh = [
            _Placed(len(outside) + i, (), False, False, None if b.root.ndim else True)
            for i, b in enumerate(made)
            if b.node
        ]
        is_fresh = not backward and all(type(leaf) is _Placed for leaf in self._leaves) and self._leaves == fresh
        self._picked = (0 if is_leaf(skeleton) else slice(None) if is_flat else None) if is_fresh else None
        if backward:
            self._residuals = [[*inputs, *results, *kept].index(node) for node in backward.residuals]
            self._tracked = [places[b] for b in backward.buffers]
            if set(self._residuals) & self._written:
                raise Unreplayable("overwrites a value that its gradient needs")
            backward.buffers, backward.forward_nodes = [], []

    def is_current(self) -> bool:
        return self._backward is None or self._backward.is_current()

    def __call__(self, arrays: list[Array], reserved: list[tuple[int, int]] | None = None) -> Any:
        """Return the function's result in a tuple, the number of a guard that failed, or None if it must be called."""
        inputs = (*[x if x._tracker is None else concrete(x) for x in arrays], *self._captured)
        if self._written and nodes.overlap(inputs, self._written):
            return None
        for place in self._written:
            backend_for_write(inputs[place])  # which counts the write
            protect_saved(inputs[place])
        if reserved is None:
            reserved = [nodes.reserve(*args) for args in self._reservations] if self._reservations else []
        try:
            results = self.program.run(inputs, array("Q", itertools.chain(*reserved)).tobytes() if reserved else b"")
        except (IndexError, ValueError):  # nothing is written yet, and the function may handle this or stop halfway
            results = None
        if type(results) is not tuple:
            for (stream, count), (_, first) in zip(self._reservations[::-1], reserved[::-1], strict=True):
                stream.give_back(first, count)
            return results
        if self._picked is not None:
            return (results[self._picked],)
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
                yield _as_returned(viewed(tracked[leaf.place], leaf.views), leaf)
            else:  # tracking this result later must not reach an array that a level or the trace holds
                is_held = leaf.is_apart or leaf.place in tracked or len(arrays) <= leaf.place < inputs
                y = viewed(separate(values[leaf.place], False) if is_held else values[leaf.place], leaf.views)
                yield _as_returned(level.track(y, owned=False) if leaf.is_tracked else y, leaf)
