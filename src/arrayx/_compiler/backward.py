"""The backward pass of a compiled call, which is traced along with it and is one node of the caller's graph."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.loading import loaded
from arrayx._compiler.programs import Program
from arrayx._compiler.unfolding import Template, cast_of
from arrayx._dispatch.levels import concrete, local, trackers
from arrayx._ffi import active, save
from arrayx._graph import nodes
from arrayx._graph.nodes import Node, ancestors, evaluate, needed_for
from arrayx._observer import known
from arrayx._observer.known import Doubt
from arrayx._rules.rule import form_of, total
from arrayx._transforms import graph as records
from arrayx._transforms.cotangents import Detour
from arrayx._transforms.kinks import size_at
from arrayx._transforms.nodes import Write
from arrayx._transforms.tape import TAPE, no_grad
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array
    from arrayx._compiler.traces import CallTracer
    from arrayx._compiler.training import TrainingTracer
    from arrayx._compiler.walks import Walk
    from arrayx._observer.state import State
    from arrayx._transforms.reverse import Reverse

_MOST_PASSES = 8  # from one result each, for when the others are not used


def parents_of(record: records.Node) -> list[records.Node]:
    return [parent.root if type(parent) is records.View else parent for parent in filter(None, record.parents or ())]


def records_behind(
    tracer: TrainingTracer, results: Sequence[records.Node]
) -> tuple[set[records.Node], list[records.Node]]:
    """Return the trace's own records up to these, and the outside ones that they lead to."""
    pending, own, outside = list(results), set[records.Node](), dict[records.Node, None]()
    while pending:
        record = pending.pop()
        if record.order > tracer.first_order or record in tracer.tracked.entries:
            outside[record] = None
        elif record not in own:
            own.add(record)
            pending += parents_of(record)
    return own, list(outside)


def spent_among(tracer: CallTracer, results: Sequence[records.Node]) -> set[records.Node]:
    """Return the records of the trace, up to these, from which a backward pass would come to a freed one."""
    own, _ = records_behind(tracer, results)
    spent = {record for record in own if record.parents is None}
    for record in sorted(own, key=lambda record: -record.order) if spent else ():
        is_replaced = type(record) is Write and record.place is None and record.name == "assign"
        if not spent.isdisjoint(parents_of(record)[-1:] if is_replaced else parents_of(record)):
            spent.add(record)
    return spent


class _Spent(records.Node):
    """A graph that is freed in part. Its parents are the inputs that the rest of it leads to."""

    __slots__ = ()

    def backward(self, total: Any, rewrap: records.Rewrap) -> Sequence[Any]:
        raise records.freed()


def track_as_spent(level: Reverse, values: Array, *inputs: Array) -> Array:
    record = _Spent(values, list(map(level.node_of, inputs)))
    record.parents = record.parents or None
    return level.track(values, record)


class Survey:
    """The graph of some results, as far as the inputs of the trace."""

    def __init__(self, tracer: CallTracer, results: Sequence[Array]) -> None:
        self.inner, self.ends = list[records.Node](), list[records.Node]()
        self.used: set[object] = set()  # the records and the views' lineages that it goes through
        pending = list(seen := {y._tracker.node: None for y in results})
        while pending:
            record = pending.pop()
            if record in tracer.tracked.entries:
                self.ends.append(record)
                continue
            self._require_own(tracer, record)
            self.inner.append(record)
            for parent in filter(None, record.parents):
                if type(parent) is records.View:
                    self._use(parent.lineage)
                    parent = parent.root
                self.used.add(parent)
                if parent not in seen:
                    seen[parent] = pending.append(parent)  # type: ignore[func-returns-value]
        self.inner.sort(key=lambda record: -record.order)

    def sharers(self, results: Sequence[records.Node]) -> list[int]:
        """Return for each result, as a set of bits, the results whose graphs a pass from it leaves freed."""
        reaching: dict[Any, int] = defaultdict(int)
        for i, result in enumerate(results):
            reaching[result] |= 1 << i
        spoiled: dict[Any, int] = defaultdict(int)
        for record in reversed(self.inner):
            for parent in parents_of(record):
                reaching[parent] |= reaching[record]
        for record in self.inner:
            spoiled[record] = reaching[record] * (type(record).free is not records.Node.free)
            for parent in parents_of(record):
                spoiled[record] |= spoiled[parent]
        return [spoiled[result] for result in results]

    def _use(self, lineage: records.Lineage | None) -> None:
        while lineage is not None and lineage not in self.used:
            self.used.add(lineage)
            lineage = lineage.parent

    @staticmethod
    def _require_own(tracer: CallTracer, record: Any) -> None:
        if record.order > tracer.first_order:
            raise Doubt("reaches a graph from outside by a way that was not observed")
        if not record.parents:
            raise Doubt("makes a leaf of the tape")


def _require_lasting(state: State, call: Any) -> None:
    """A later call of a custom function must be the same, apart from its arrays."""
    for thing in call.held():
        if state.guards.is_outside(thing):
            state.guards.pin(thing)
        elif not (state.varying.is_lasting(thing) or known.is_trusted(getattr(thing, "fun", None))):
            raise Doubt(f"is differentiated through {call.name}, whose rule holds a new object or an array")


class _Pass:
    """The way back from some of the results. It reaches those of the ends that are listed in `reached`."""

    def __init__(self, tracer: CallTracer, level: Reverse, results: Sequence[Array], ends: list[records.Node]) -> None:
        forms = [ops.empty(y.shape, dtype=y.dtype, device=META) for y in results]
        self.seeds = [
            tracer.add(nodes.argument, (0,), {}, form, y.device) for form, y in zip(forms, results, strict=True)
        ]
        with tracer, no_grad():
            pairs = [(level.node_of(y), tracer.result(seed)) for y, seed in zip(results, self.seeds, strict=True)]
            found = level.backpropagate(pairs, retain=True, ends=set(ends), is_part=True)
            self.reached = [place for place, end in enumerate(ends) if end in found]
            parts = [ops.cast(found[ends[place]], ends[place].dtype) for place in self.reached]
        self.results = [tracer.node_at(tracer.place_of(g)) for g in parts]
        self.name, self.graph, self.residuals = "", list[Node](), list[Node]()

    @cached_property
    def program(self) -> Program:
        return Program(self.name, self.graph, [*self.residuals, *self.seeds], self.results)

    def __call__(self, arrays: tuple[Array, ...]) -> dict[int, Array]:
        is_followed = any(x._tracker is not None for x in arrays) or not all(m._sees_programs for m in active.modes)
        parts = self.program.interpret(arrays) if is_followed else self.program.run(arrays)
        return dict(zip(self.reached, parts, strict=True))


def _is_followed(x: Array) -> bool:
    return any(tracker.level.batches or tracker.level.rank >= local.state.cutoff for tracker in trackers(x))


class Backward:
    """The way back from the tracked roots of one level.

    Mostly the passes are traced at once, and the forward program must also return `residuals`. If the call `is_nested`
    in other levels, it must give `saved_arrays` as those levels track them, and the passes are traced when they run.
    If a pass cannot be traced, or hooks must be able to see the uses of `lineages`, each call has the graph itself.
    """

    numbers: Sequence[Any] = ()  # of one call, for the symbols in the template

    def __init__(
        self,
        name: str,
        tracer: CallTracer,
        roots: Sequence[Array],
        lineages: list[records.Lineage],
        survey: Survey,
        shown: Sequence[Array],
        is_alone: bool,
    ) -> None:
        """`shown` are the results that the caller gets. Unless it `is_alone`, a higher level has a graph too."""
        results = [y._tracker.node for y in roots]
        self.name, self.forward_nodes = f"{name}, backward", list(tracer.nodes)
        self.parents = [tracer.tracked.entries[end] for end in survey.ends]  # places among the guards' values
        self.is_steep = any(result.is_steep for result in results)
        self.has_repeats = any(record.has_repeats for record in survey.inner)
        self.is_used_within = [result in survey.used for result in results]
        self.sharers = survey.sharers(results)
        self.passes: dict[tuple[int, ...], _Pass] = {}
        self.saved_arrays, self.residuals, self._saved_nodes = list["Array"](), list[Node](), list[Node]()
        with tracer.speculating():
            with tracer:
                self.template = Template(survey.inner, survey.ends, [*results, *lineages], self.saved_arrays)
            for call in self.template.calls:
                _require_lasting(tracer.state, call)
            inner = [*self.saved_arrays, *[y._tracker.value for y in roots]]
            self.is_nested = not is_alone or any(map(_is_followed, inner))
            has_callbacks = any(call.transposed is None for call in self.template.calls)
            self.is_one_node = not (lineages or self.has_repeats or has_callbacks)
            if self.is_nested:  # where the caller may square a size, and must then see how that was made
                self.is_one_node &= not any(size_at(y._tracker.node, None) for y in shown)
            else:
                self._trace_passes(tracer, roots, survey.ends)

    def _trace_passes(self, tracer: CallTracer, roots: Sequence[Array], ends: list[records.Node]) -> None:
        self._saved_nodes = [tracer.node_at(tracer.place_of(concrete(x))) for x in self.saved_arrays]
        self.saved_arrays, level = [], roots[0]._tracker.level
        alone = [i for i, is_used in enumerate(self.is_used_within) if len(roots) <= _MOST_PASSES or not is_used]
        choices = dict.fromkeys([*[(i,) for i in alone[:_MOST_PASSES]], tuple(range(len(roots)))])
        with suppress(ArithmeticError, RuntimeError, TypeError, ValueError):  # which the graph itself will meet
            if self.is_one_node:
                self.passes = {each: _Pass(tracer, level, [roots[i] for i in each], ends) for each in choices}
        self.is_one_node = bool(self.passes)
        stored = {
            n for n in self.forward_nodes if n.shape is not None and not nodes.is_view(n) and n.op is not nodes.constant
        }
        for each in self.passes.values():
            each.name, each.graph = self.name, needed_for(tracer.nodes, each.results, [*stored, *each.seeds])
        used = [operand for each in self.passes.values() for node in each.graph for operand in node.operands]
        used += ancestors(self._saved_nodes, (dict.fromkeys(stored),))[1]
        self.residuals = list(dict.fromkeys(operand for operand in used if operand in stored))
        for each in self.passes.values():
            each.residuals = self.residuals

    @cached_property
    def walk(self) -> Walk:
        return loaded("walks").Walk(self.name, self)  # type: ignore[no-any-return]

    def with_numbers(self, numbers: Sequence[Any]) -> Backward:
        return self

    def unfolded(self, ends: Sequence[records.Node], saved: Sequence[Array]) -> list[Any]:
        """Return the records of the results in a new graph that begins at `ends`, and then the lineages."""
        if not self.is_nested:
            given = dict(zip(self.residuals, saved, strict=True))
            saved = evaluate(*ancestors(self._saved_nodes, (given,)), self._saved_nodes)
        return self.template.unfold(saved, ends)

    def track(
        self, level: Reverse, values: Sequence[Any], results: Sequence[Array], kept: Sequence[Array]
    ) -> list[Any]:
        """Return the results tracked, and then the lineages. `values` are the guards'."""
        parents = [level.node_of(values[place]) for place in self.parents]
        if not self.is_one_node:
            level.has_repeats |= self.has_repeats
            made = self.unfolded(list(map(cast_of, parents)), kept)
            return [*map(level.track, results, made), *made[len(results) :]]
        node = _Call(results[0], parents)
        node.source, node.level, node.spent, node.late_hooks = self, level, 0, {}
        node.forms, node.is_steep = list(map(form_of, results)), node.is_steep or self.is_steep
        saved, tracked = list(map(save, kept)), []
        for i, y in enumerate(results):
            output = (_UsedOutput if self.is_used_within[i] else _Output)(y, node, i)
            output.saved = saved
            if self.is_used_within[i]:
                output.hooks = node.late_hooks[i] = {}
            tracked.append(level.track(y, output))
        return tracked


class _Output(records.Output):
    """The results hold what the call saved, so that goes when no result that could need it is left."""

    __slots__ = ("saved",)
    saved: list[Any] | None

    def backward(self, total: Any, rewrap: records.Rewrap) -> Sequence[Any]:
        if self.saved is None:
            raise records.freed()
        self.parents[0].saved = self.saved  # type: ignore[index, union-attr]
        return super().backward(total, rewrap)

    def free(self) -> None:
        self.saved = None


class _UsedOutput(_Output):
    """A result that leads to another within the call, so that its gradient is not whole before that is entered."""

    __slots__ = ()
    runs_its_hooks = False


class _Call(records.Node):
    __slots__ = ("forms", "late_hooks", "latest", "level", "saved", "source", "spent")
    name = "a compiled function"
    forms: list[Any]
    late_hooks: dict[int, records.Hooks]
    latest: list[int]  # the results that the latest pass came from
    level: Reverse
    saved: list[Any]
    source: Backward
    spent: int  # a bit for each result whose graph is freed, at least in part

    def backward(self, seeds: Any, rewrap: records.Rewrap) -> Sequence[Any]:
        values = [saved.value for saved in self.saved]
        self.latest = given = [i for i, g in enumerate(seeds) if g is not None]
        if self.spent and any(self.spent >> i & 1 for i in given):
            raise records.freed()
        passes, parents = self.source.passes, self.parents or ()
        is_differentiated = rewrap is not None or self.source.is_nested
        sizes = [size.square for parent in parents if is_differentiated and (size := size_at(parent, None))]
        if sizes or any(self.late_hooks.values()) or rewrap not in (None, TAPE.rewrap):
            return self._through_graph(values, seeds, rewrap, sizes)
        choices = [tuple(given)] if tuple(given) in passes else [(i,) for i in given]
        is_tracked = any(seeds[i]._tracker is not None for i in given)
        if is_differentiated or is_tracked or not all(chosen in passes for chosen in choices):
            walk: Walk = self.source.walk
            return walk.parts(values, seeds, parents, rewrap is not None, *self.source.numbers)
        found = [passes[chosen]((*values, *[seeds[i] for i in chosen])) for chosen in choices]
        return [total(*[parts.get(place) for parts in found]) for place in range(len(parents))]

    def _through_graph(
        self, values: list[Array], seeds: Any, rewrap: records.Rewrap, sizes: list[records.Node]
    ) -> Sequence[Any]:
        """The cotangent of a power of one of the `sizes` goes past the call's parents, to those of the size."""
        ends = list(map(cast_of, parents := self.parents or ()))
        results, beyond = self.source.unfolded(ends, values), [each for size in sizes for each in parents_of(size)]
        for i, hooks in self.late_hooks.items():
            results[i].hooks = hooks
        pairs = [(result, g) for result, g in zip(results, seeds, strict=False) if g is not None]
        found = self.level.backpropagate(pairs, retain=True, rewrap=rewrap, ends={*ends, *beyond}, is_part=True)
        targets = dict(zip([*ends, *beyond], [*parents, *beyond], strict=True))
        return [Detour([(target, found[end]) for end, target in targets.items() if end in found])]

    def free(self) -> None:
        for i in self.latest:
            self.spent |= self.source.sharers[i]
        if self.spent.bit_count() == len(self.source.sharers):
            self.parents = None
            self.saved.clear()
        del self.saved
