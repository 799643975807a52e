"""A finished trace: its program, and how one run of it stands in for a call of the function."""

from __future__ import annotations

import itertools
from array import array
from typing import TYPE_CHECKING, Any

from arrayx._compiler.programs import Program, Unreplayable
from arrayx._compiler.results import Results
from arrayx._dispatch.levels import protect_saved
from arrayx._ffi import backend_for_write
from arrayx._graph import nodes
from arrayx._observer.known import Doubt

if TYPE_CHECKING:
    from arrayx._compiler.traces import CallTracer


class Replay:
    def __init__(self, name: str, tracer: CallTracer, result: Any) -> None:
        results = Results(name, tracer, result)
        if len(tracer.inputs) < len(tracer.pending.outside):
            raise Doubt("comes to an array by a way that was not observed")
        graph = results.backward.forward_nodes if results.backward else tracer.nodes
        outside = list(tracer.inputs)
        inputs = [buffer.first for buffer in outside if buffer.first]
        self._places = list(tracer.inputs.values())
        self._written = {place for place, buffer in enumerate(outside) if buffer.is_written_outside}
        self._reservations = [node.args for node in graph if node.op is nodes.reserve]
        writes = [(b.first, b.node) for b in outside if b.is_written_outside and b.first and b.node]
        made = [buffer.node for buffer in results.buffers if buffer.node]
        residuals = results.backward.residuals if results.backward else []
        places = {node: place for place, node in enumerate([*inputs, *made])}
        kept = [node for node in residuals if node not in places]
        places.update((node, place) for place, node in enumerate(kept, len(inputs) + len(made)))
        if not self._written.isdisjoint(places[node] for node in residuals):
            raise Doubt("overwrites a value that its gradient needs")
        try:
            self.program = Program(name, graph, inputs, made + kept, writes)
        except Unreplayable as reason:
            raise Doubt(str(reason)) from None
        self._make, self._result = results.steps(len(inputs), [places[node] for node in residuals])
        self.outcomes, self.effects = tracer.outcomes, tracer.state.changed_names()

    def __call__(self, values: list[Any], reserved: list[tuple[int, int]] | None = None) -> Any:
        """Return the function's result in a tuple. Or else do nothing, and return the number of a branch that goes the
        other way, or None if an op fails. `values` are the guards'."""
        inputs = tuple([values[place] for place in self._places])
        if self._written and nodes.overlap(inputs, self._written):
            return None
        if reserved is None:
            reserved = [nodes.reserve(*args) for args in self._reservations] if self._reservations else []
        try:
            for place in self._written:
                backend_for_write(inputs[place])  # which counts the write
                protect_saved(inputs[place])
            results = self.program.run(inputs, array("Q", itertools.chain(*reserved)).tobytes() if reserved else b"")
        except (IndexError, ValueError):  # nothing is written yet, and the function may handle this or stop halfway
            results = None
        if type(results) is not tuple:
            for (stream, count), (_, first) in zip(self._reservations[::-1], reserved[::-1], strict=True):
                stream.give_back(first, count)
            return results
        self._make(made := [values, inputs + results])
        return (made[self._result],)
