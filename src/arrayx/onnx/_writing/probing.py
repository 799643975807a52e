"""Tracing a function at several lengths, and finding those for which one graph holds."""

from __future__ import annotations

import warnings
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from arrayx._dtypes import int64
from arrayx._graph import nodes
from arrayx._graph.tracing import NeedsValue
from arrayx.devices import CPU
from arrayx.onnx._writing.builder import COMPLEX, Builder, Unexportable, Value
from arrayx.onnx._writing.checking import agrees
from arrayx.onnx._writing.lengths import ENOUGH, Lengths, changing, rounds, shorter
from arrayx.onnx._writing.merging import Merger, outline, require_alike
from arrayx.onnx._writing.tracing import Style, Trace, blank
from arrayx.onnx._writing.translating import translate

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from arrayx._base.typing import Array

Axes = dict[tuple[int, int], int]  # for each dynamic axis of each input, its place among the lengths
Probes = dict[Lengths, Builder]

_MOST_COMPUTED = 1024  # or four times the example's length, for a function that leaves arrays behind


def _has_empty(trace: Trace) -> bool:
    return any(0 in (node.shape or ()) for node in trace.graph.nodes)


def _computing(trace: Trace) -> list[list[str]]:
    needed = nodes.needed_for(trace.graph.nodes, trace.graph.outputs)
    return [[node.name] for node in needed if not nodes.is_view(node) and node.name != "reshape"]


def _merges(probes: Probes) -> bool:
    with suppress(Unexportable):
        return bool(Merger({}, ()).graph(list(probes.values())))
    return False


class _Prober:
    def __init__(self, f: Callable[..., Any], arrays: list[Array], axes: Axes, example: Lengths, style: Style) -> None:
        self.f, self.arrays, self.axes, self.example, self.style = f, arrays, axes, example, style
        self.first = Trace(f, arrays, style, None)
        self.outcomes = [node.args[1] for node in self.first.graph.nodes if node.op is nodes.assume]
        self.computes = self.first.has_computed
        self.traces: dict[Lengths, Trace] = {}
        self.refusals: dict[Lengths, str] = {}

    def written(self, trace: Trace) -> Builder:
        graph = trace.graph
        if any(target.op is nodes.captured for target, _ in graph.writes):
            raise Unexportable("writes to an array that it keeps, such as a cache; make that an input and a result")
        if not graph.outputs:
            raise Unexportable("returns no array")
        inputs = [Value(x._form.dtype, x._form.shape, True) for x in graph.inputs]
        b = Builder(self.arrays[0].device if self.arrays else CPU, self.style.folds, inputs)
        return b.finish(translate(b, graph, inputs))

    def _shapes(self, lengths: Lengths) -> list[tuple[int, ...]]:
        return [
            tuple([lengths[self.axes[place, i]] if (place, i) in self.axes else n for i, n in enumerate(x.shape)])
            for place, x in enumerate(self.arrays)
        ]

    def _traced(self, lengths: Lengths) -> Trace | None:
        is_long = any(n > max(_MOST_COMPUTED, 4 * m) for n, m in zip(lengths, self.example, strict=True))
        if lengths in self.refusals or (self.computes and is_long):
            return None
        arrays = [blank(shape, x.dtype, x.device) for shape, x in zip(self._shapes(lengths), self.arrays, strict=True)]
        try:
            trace = Trace(self.f, arrays, self.style, self.outcomes)
        except NeedsValue:
            raise
        except Exception as cause:  # the function refuses these lengths
            self.refusals[lengths] = repr(cause)
            return None
        self.computes |= trace.has_computed
        return trace

    def _try(self, candidates: Iterable[Lengths]) -> None:
        for lengths in candidates:
            trace = None if lengths in self.traces else self._traced(lengths)
            if trace and (_has_empty(self.first) or not _has_empty(trace)):  # or else it is too short for its slices
                self.traces[lengths] = trace
                require_alike(_computing(next(iter(self.traces.values()))), _computing(trace))

    def _try_the_limit(self, place: int) -> None:
        """Find the greatest length that it takes, as a table of positions sets one."""
        low = max(lengths[place] for lengths in self.traces)
        beyond = [
            ns[place] for ns in self.refusals if ns[place] > low and ns == changing(self.example, place, ns[place])
        ]
        high = min(beyond, default=low)
        while high - low > 1:
            self._try([lengths := changing(self.example, place, middle := (low + high) // 2)])
            low, high = (middle, high) if lengths in self.traces else (low, middle)
        self._try(changing(self.example, place, n) for n in (low - 1, low - 2) if beyond and n > self.example[place])

    def _general(self) -> list[Lengths]:
        """Leave out the lengths at which two views happen to be one."""
        fewest = min((trace.coincidences for trace in self.traces.values()), default=0)
        return [lengths for lengths, trace in self.traces.items() if trace.coincidences == fewest]

    def _usual_probes(self) -> Probes:
        for candidates in rounds(self.example):
            self._try(candidates)
            if len(kept := self._general()) >= ENOUGH and all(len(set(ns)) > 3 for ns in zip(*kept, strict=True)):
                break
        else:
            causes = "".join([f" (at {lengths} it raises {cause})" for lengths, cause in self.refusals.items()][:1])
            raise Unexportable(f"takes too few other lengths{causes}; axes that must be equal need the same name")
        for place in range(len(self.example)):
            self._try_the_limit(place)
        probes = {lengths: self.written(self.traces[lengths]) for lengths in self._general()}
        first, *others = map(outline, probes.values())
        for other in others:
            require_alike(first, other)
        return probes

    def _add_shorter(self, probes: Probes, place: int) -> int:
        """Add shorter lengths for as long as the graph holds. If it stops holding, return the least, and else 0."""
        usual, wanted = self.traces[next(iter(probes))], outline(next(iter(probes.values())))
        least, fails, found = min(lengths[place] for lengths in probes), False, Probes()
        for lengths in (changing(self.example, place, n) for n in shorter(least)):
            if trace := self._traced(lengths):
                if outline(b := self.written(trace)) == wanted:
                    found[lengths] = b
                elif lengths[place] == 1:  # where shortcuts are common, and mostly give the same values
                    fails = not agrees(self.f, self.arrays, self._shapes(lengths), list(probes.values()))
                else:
                    is_chance = trace.coincidences > usual.coincidences and _computing(trace) == _computing(usual)
                    if fails := not is_chance or _has_empty(trace) > _has_empty(usual):
                        break
        while found and not _merges(probes | found):
            fails, _ = True, found.popitem()
        probes |= found
        return min(lengths[place] for lengths in probes) if fails else 0

    def probes(self, names: list[str]) -> Probes:
        probes = self._usual_probes()
        Merger({}, ()).graph(list(probes.values()))  # which raises if no formula fits
        floors = {place: least for place in range(len(names)) if (least := self._add_shorter(probes, place))}
        for place, least in floors.items():
            warnings.warn(f"the file holds for {names[place]!r} of {least} or more, and raises for less", stacklevel=6)
        for b in probes.values() if floors else ():
            b.checks = []
            for (which, axis), place in self.axes.items():
                length = b.op("Gather", b.add("Shape", (b.inputs[which],), int64)[0], axis)
                b.check(b.op("Less", length, floors.get(place, 0)))
            b.finish(b.outputs)
        return probes


def probed(f: Callable[..., Any], arrays: list[Array], axes: Axes, example: dict[str, int]) -> Probes:
    """Return the operators for each set of lengths."""
    if any(x.dtype.kind == "c" for x in arrays):
        raise Unexportable(COMPLEX)
    *preferred, plain = [Style(False, True), Style(False, False)] * bool(axes) + [Style(True, False)]

    def in_style(style: Style) -> Probes:
        prober = _Prober(f, arrays, axes, tuple(example.values()), style)
        try:
            return prober.probes(list(example)) if axes else {(): prober.written(prober.first)}
        finally:
            if axes and prober.computes:  # so that what it leaves behind is the example's
                Trace(f, arrays, plain, None)

    for style in preferred:
        with suppress(NeedsValue):
            return in_style(style)
    return in_style(plain)
