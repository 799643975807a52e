"""A finished trace: its program, and how one run of it stands in for a call of the function."""

from __future__ import annotations

import itertools
from array import array
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from arrayx._compiler.programs import Program, Unreplayable
from arrayx._compiler.results import Results, needs_fixed_lengths
from arrayx._compiler.scheduling import Varied
from arrayx._compiler.stages import Stages
from arrayx._dispatch.levels import protect_saved
from arrayx._ffi import count_writes, overlap
from arrayx._graph import nodes
from arrayx._observer.known import Doubt
from arrayx._observer.outcomes import Outcome

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array
    from arrayx._compiler.traces import CallTracer


def _has_tracked_results(tracer: CallTracer, result: Any) -> bool:
    found = list["Array"]()
    outcome = Outcome(tracer.state, lambda _, y: found.append(y) or 0)  # type: ignore[func-returns-value]
    outcome.make(result)
    outcome.add_effects()
    return any(needs_fixed_lengths(tracer, y) for y in found)


def _taker(places: list[int]) -> Callable[[list[Any]], tuple[Any, ...]]:
    return itemgetter(*places) if len(places) > 1 else lambda values: tuple([values[place] for place in places])


class Replay:
    def __init__(self, name: str, tracer: CallTracer, result: Any) -> None:
        if tracer.symbols.values and (not tracer.has_free_lengths or _has_tracked_results(tracer, result)):
            tracer.fix_lengths()
        results = Results(name, tracer, result)
        if len(tracer.inputs) < len(tracer.pending.outside):
            raise Doubt("comes to an array by a way that was not observed")
        graph = results.backward.forward_nodes if results.backward else tracer.nodes
        outside = list(tracer.inputs)
        inputs = [buffer.first for buffer in outside if buffer.first]
        self._take_inputs = _taker(list(tracer.inputs.values()))
        self._written = tuple(place for place, buffer in enumerate(outside) if buffer.is_written_outside)
        self._reservations = [node.args for node in graph if node.op is nodes.reserve]
        stored = [buffer for buffer in outside if buffer.is_written_outside and buffer not in results.counts]
        writes = [(buffer.first, buffer.node) for buffer in stored if buffer.first and buffer.node]
        made = [buffer.node for buffer in results.buffers if buffer.node]
        residuals = results.backward.residuals if results.backward else []
        places = {node: place for place, node in enumerate([*inputs, *made])}
        kept = [node for node in residuals if node not in places]
        places.update((node, place) for place, node in enumerate(kept, len(inputs) + len(made)))
        if not set(self._written).isdisjoint(places[node] for node in residuals):
            raise Doubt("overwrites a value that its gradient needs")
        symbols = tracer.symbols
        symbols.results.clear()  # some of those that were found may have been pinned since
        self._make, self._result = results.steps(len(inputs), [places[node] for node in residuals])
        self._numbers = list(symbols.inputs.values())
        self.program: Program | Stages
        try:
            if not (tracer.moving or tracer.has_free_lengths):
                self.program = Program(name, graph, inputs, made + kept, writes)
            else:
                ends = inputs, list(symbols.inputs), [*made, *kept, *reversed(symbols.results)], writes
                known = tracer.moving, tracer.varying, symbols.values, symbols.checks
                self.program = Stages(name, Varied(graph, *ends, *known))
        except Unreplayable as reason:
            raise Doubt(str(reason)) from None
        self.stages = self.program if isinstance(self.program, Stages) else None
        self.outcomes, self.effects = tracer.outcomes, tracer.state.changed_names()
        self.accumulates = tracer.accumulates

    def __call__(self, values: list[Any], reserved: list[tuple[int, int]] | None = None) -> Any:
        """Return the function's result in a tuple. Or else do nothing, and return the number of a branch that goes the
        other way, text if a length does, or None if an op fails. `values` are the guards'."""
        inputs = self._take_inputs(values)
        if self._written and overlap(inputs, self._written):
            return None
        if reserved is None:
            reserved = [nodes.reserve(*args) for args in self._reservations] if self._reservations else []
        try:
            for target in count_writes(inputs, self._written) if self._written else ():
                protect_saved(target)
            draws = array("Q", itertools.chain(*reserved)).tobytes() if reserved else b""
            if self.stages is None:
                results = self.program.run(inputs, draws)
            else:
                results = self.stages.run(inputs, draws, [values[place] for place in self._numbers])
        except (IndexError, ValueError):  # nothing is written yet, and the function may handle this or stop halfway
            results = None
        if type(results) is not tuple:
            for (stream, count), (_, first) in zip(self._reservations[::-1], reserved[::-1], strict=True):
                stream.give_back(first, count)
            return results
        self._make(made := [values, inputs + results])
        return (made[self._result],)
