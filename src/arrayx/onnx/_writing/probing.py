"""The lengths at which a function with dynamic axes is traced. A trace computes nothing, so some can be huge."""

from __future__ import annotations

import random
from typing import TYPE_CHECKING, Any

from arrayx._graph import nodes
from arrayx._graph.tracing import NeedsValue
from arrayx.devices import CPU
from arrayx.onnx._writing.builder import COMPLEX, Builder, Unexportable, Value
from arrayx.onnx._writing.merging import outline, require_alike
from arrayx.onnx._writing.tracing import Trace, blank
from arrayx.onnx._writing.translating import translate

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from arrayx._base.typing import Array
    from arrayx._graph.graph import Graph

Axes = dict[tuple[int, int], str]  # the name of each dynamic axis of each input
_Probes = list[tuple[dict[str, int], Builder]]

_ENOUGH = 12  # traces, for a formula that fits them all to be believed
_MOST_COMPUTED = 1024  # or four times the example's length, for a function that leaves arrays behind
_LARGEST = 1 << 40  # the product of the lengths


def _rounds(example: dict[str, int]) -> Iterator[list[dict[str, int]]]:
    """Yield lists of lengths. The later ones are for a function that refuses most, such as one that cuts patches.

    Consecutive lengths show how a quotient is rounded. No length is 0 or 1, at which functions often take shortcuts.
    """
    rng, most = random.Random(0), int(_LARGEST ** (1 / len(example)))

    def near(n: int) -> int:
        return rng.randint(2, 2 * n + 40)

    def multiple(n: int, unit: int) -> int:
        unit = min(unit, n & -n)
        return unit * rng.randint(1 + (unit == 1), n // unit + 8)

    def changing(name: str, length: int) -> dict[str, int]:
        return {other: length if other == name else max(n, 2) for other, n in example.items()}

    long = [changing(name, min(n, most)) for name in example for n in (211, 1013, 5003, 100_003)]
    consecutive = [{name: n + 2 + i + 11 * k for k, (name, n) in enumerate(example.items())} for i in range(8)]
    yield [*consecutive, *[{name: near(n) for name, n in example.items()} for _ in range(8)], *long]
    yield [{name: rng.randint(2, max(n, 9)) for name, n in example.items()} for _ in range(2 * _ENOUGH)]
    for unit in (8, 64):
        yield [{name: multiple(max(n, 1), unit) for name, n in example.items()} for _ in range(2 * _ENOUGH)]
    yield [{name: max(n, 1) * rng.randint(2, 30) for name, n in example.items()} for _ in range(2 * _ENOUGH)]
    for name, n in example.items():  # with the others as they are, where one has a limit or a unit and another has not
        yield [changing(name, length) for length in (*range(2, 10), *[max(n, 1) * k for k in range(2, 8)])]


def _has_empty(graph: Graph) -> bool:
    return any(0 in (node.shape or ()) for node in graph.nodes)


def _computing(graph: Graph) -> list[str]:
    needed = nodes.needed_for(graph.nodes, graph.outputs)
    return [node.name for node in needed if not nodes.is_view(node) and node.name != "reshape"]


class Prober:
    def __init__(self, f: Callable[..., Any], arrays: list[Array], axes: Axes, example: dict[str, int]) -> None:
        self.f, self.arrays, self.axes, self.example = f, arrays, axes, example
        self.computes, self.outcomes, self.refusal = False, list[bool](), ""

    def _traced(self, lengths: dict[str, int], folds: bool) -> Trace:
        def shape(place: int, x: Array) -> tuple[int, ...]:
            return tuple(
                [lengths[self.axes[place, i]] if (place, i) in self.axes else n for i, n in enumerate(x.shape)]
            )

        arrays = [blank(shape(place, x), x.dtype, x.device) for place, x in enumerate(self.arrays)]
        trace = (
            Trace(self.f, self.arrays, folds, None)
            if lengths is self.example
            else Trace(self.f, arrays, folds, self.outcomes)
        )
        self.computes |= trace.has_computed
        return trace

    def _written(self, graph: Graph, folds: bool) -> Builder:
        if any(target.op is nodes.captured for target, _ in graph.writes):
            raise Unexportable(
                "writes to an array that it keeps, such as a cache; take that as an input, and return it"
            )
        if not graph.outputs:
            raise Unexportable("returns no array")
        inputs = [Value(x._form.dtype, x._form.shape, True) for x in graph.inputs]
        b = Builder(self.arrays[0].device if self.arrays else CPU, folds, inputs)
        return b.finish(translate(b, graph, inputs))

    def _tried(self, lengths: dict[str, int], folds: bool) -> Trace | None:
        if self.computes and any(n > max(_MOST_COMPUTED, 4 * self.example[name]) for name, n in lengths.items()):
            return None
        try:
            return self._traced(lengths, folds)
        except NeedsValue:
            raise
        except Exception as cause:  # the function refuses these lengths
            self.refusal = self.refusal or f" (at {lengths} it raises {cause!r})"
            return None

    def _probes(self, folds: bool) -> _Probes:
        """Lengths at which two views happen to be one, as when a slice takes a whole table, are left out."""
        example, traces, steps = self.example, dict[tuple[int, ...], Trace](), None
        first = self._traced(example, folds).graph
        self.outcomes = [node.args[1] for node in first.nodes if node.op is nodes.assume]
        for candidates in _rounds(example):
            for lengths in [example] * (min(example.values()) > 1) + candidates:
                trace = None if tuple(lengths.values()) in traces else self._tried(lengths, folds)
                if trace and (_has_empty(first) or not _has_empty(trace.graph)):  # or else too short for its slices
                    traces[tuple(lengths.values())] = trace
                    require_alike(steps := steps or _computing(trace.graph), _computing(trace.graph))
            fewest = min((trace.coincidences for trace in traces.values()), default=0)
            kept = [key for key, trace in traces.items() if trace.coincidences == fewest]
            if len(kept) >= _ENOUGH and all(len(set(series)) > 3 for series in zip(*kept, strict=True)):
                found = [
                    (dict(zip(example, key, strict=True)), self._written(traces[key].graph, folds)) for key in kept
                ]
                outlines = [outline(b) for _, b in found]
                for other in outlines:
                    require_alike(outlines[0], other)
                return found
        raise Unexportable(f"takes too few other lengths{self.refusal}; axes that must be equal need the same name")

    def builders(self) -> _Probes:
        """Return the operators for each set of lengths."""
        if any(x.dtype.kind == "c" for x in self.arrays):
            raise Unexportable(COMPLEX)
        if not self.axes:
            return [({}, self._written(self._traced(self.example, True).graph, True))]
        try:
            return self._probes(False)
        except NeedsValue:  # of a constant
            return self._probes(True)
        finally:
            if self.computes:  # so that what it leaves behind is the example's
                self._traced(self.example, True)
