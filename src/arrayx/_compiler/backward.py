"""The backward pass of a compiled call, which is traced along with it and is one node of the caller's graph."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._compiler import nodes
from arrayx._compiler.nodes import Node, needed_for
from arrayx._compiler.programs import Program
from arrayx._conversion import is_array
from arrayx._errors import error
from arrayx._ffi import active, save, separate
from arrayx._levels import concrete
from arrayx._rules.rule import form_of, total
from arrayx._transforms import graph as records
from arrayx._transforms.tape import TAPE, leaf_of, no_grad
from arrayx._transforms.trees import flatten
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._array import Array
    from arrayx._compiler.traces import Run
    from arrayx._compiler.tracing import Buffer, Tracer
    from arrayx._transforms.reverse import Reverse

_MOST_RESULTS = 8  # each has a pass of its own, for when the others are not used


class Untraceable(Exception):
    """The levels know more of the results than one node can stand for."""


def _roots(run: Run) -> dict[Buffer, Array]:
    """Return the tracked results that the function made, each as its whole buffer."""
    outputs = [y for y in flatten(run.result)[0] if is_array(y) and y._tracker is not None]
    roots: dict[Buffer, Array] = {}
    for y in outputs:
        if y._tracker.level is not outputs[0]._tracker.level or y._tracker.value._tracker is not None:
            raise Untraceable
        buffer = run.tracer.place_of(concrete(y)).buffer
        if y._tracker.node not in run.entries and (
            buffer.first is not None or roots.setdefault(buffer, separate(y, True))._tracker is not y._tracker
        ):
            raise Untraceable
    if len(roots) > _MOST_RESULTS:
        raise Untraceable
    return roots


def _ends(run: Run, outputs: Sequence[Array], start: float) -> list[records.Node]:
    """Return where the graph of the outputs leaves the trace: at arguments, and at leaves of the tape."""
    ends, pending = list[records.Node](), [y._tracker.node for y in outputs]
    seen = set(pending)
    while pending:
        node = pending.pop()
        is_old = node.order > start
        if node in run.entries or (type(node) is records.Leaf and is_old and outputs[0]._tracker.level is TAPE):
            ends.append(node)
            continue
        if is_old or not node.parents:
            raise Untraceable
        for parent in (p.root if type(p) is records.View else p for p in node.parents if p is not None):
            pending += [parent] * (parent not in seen)
            seen.add(parent)
    return ends


class _Pass:
    """The way back from some of the results. It reaches those of the ends that are listed in `reached`."""

    def __init__(self, tracer: Tracer, roots: Sequence[Array], ends: list[records.Node]) -> None:
        forms = [ops.empty(root.shape, dtype=root.dtype, device=META) for root in roots]
        self.seeds = [
            tracer.add(nodes.argument, (0,), {}, form, y.device) for form, y in zip(forms, roots, strict=True)
        ]
        with tracer, no_grad():
            pairs = [(root._tracker.node, tracer.result(seed)) for root, seed in zip(roots, self.seeds, strict=True)]
            found = roots[0]._tracker.level.backpropagate(pairs, retain=True, ends=set(ends), is_part=True)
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


class Backward:
    """Traces the backward pass from a run's tracked results. The forward program must also return `residuals`."""

    def __init__(self, name: str, run: Run, start: float) -> None:
        tracer, roots = run.tracer, _roots(run)
        outputs, self.forward_nodes = list(roots.values()), list(tracer.nodes)
        self.buffers, ends = list(roots), _ends(run, outputs, start)
        self.is_steep = any(y._tracker.node.is_steep for y in outputs)
        self.parents: list[Any] = [run.entries.get(end, end) for end in ends]  # each an argument's place, or a leaf
        choices = [[y] for y in outputs] + [outputs] * (len(outputs) > 1)
        outcomes = tracer.assumptions.outcomes
        branches, allowed, tracer.may_give_up = len(outcomes), tracer.may_give_up, False
        try:
            self.passes = [_Pass(tracer, chosen, ends) for chosen in choices]
            if len(outcomes) > branches:  # a backward pass cannot start again eagerly
                raise Untraceable
        except Exception:
            del tracer.nodes[len(self.forward_nodes) :], outcomes[branches:]
            tracer.forget_after(self.forward_nodes)
            raise Untraceable from None
        finally:
            tracer.may_give_up = allowed
        stored = {
            n for n in self.forward_nodes if n.shape is not None and not nodes.is_view(n) and n.op is not nodes.constant
        }
        stored |= {node for node in tracer.nodes if node.op is nodes.captured}
        for each in self.passes:
            each.name, each.graph = f"{name}, backward", needed_for(tracer.nodes, each.results, [*stored, *each.seeds])
        used = [operand for each in self.passes for node in each.graph for operand in node.operands]
        self.residuals: list[Node] = list(dict.fromkeys(operand for operand in used if operand in stored))
        for each in self.passes:
            each.residuals = self.residuals

    def is_current(self) -> bool:
        """Return whether each leaf that it leads to is still its array's latest node."""
        leaves = [leaf for leaf in self.parents if type(leaf) is not int]
        return all((x := leaf.owner()) is not None and leaf_of(x) is leaf is x._tracker.node for leaf in leaves)

    def track(
        self, level: Reverse, arrays: Sequence[Array], roots: Sequence[Array], residuals: Sequence[Array]
    ) -> list[Array]:
        """Return the values of `buffers` as the results of one node."""
        if not roots:
            return []
        node = _Call(roots[0], [level.node_of(arrays[end]) if type(end) is int else end for end in self.parents])
        node.passes, node.forms, node.saved = self.passes, list(map(form_of, roots)), list(map(save, residuals))
        node.is_steep |= self.is_steep
        node.unused = set(range(len(roots)))
        return [level.track(y, records.Output(y, node, i)) for i, y in enumerate(roots)]


class _Call(records.Node):
    __slots__ = ("forms", "passes", "saved", "unused")
    name = "a compiled function"
    can_be_recorded = False
    forms: list[Any]
    passes: list[_Pass]
    saved: list[Any]
    unused: set[int]  # the results that no backward pass has come from

    def backward(self, seeds: Any, rewrap: records.Rewrap) -> Sequence[Any]:
        if rewrap is not None:
            raise error(
                RuntimeError,
                "create_graph=True cannot pass through a compiled function; call the function itself, or nest grad()",
            )
        values, given = [saved.value for saved in self.saved], [i for i, g in enumerate(seeds) if g is not None]
        self.unused.difference_update(given)
        if len(given) == len(seeds):
            found = [self.passes[-1]((*values, *seeds))]
        else:
            found = [self.passes[i]((*values, seeds[i])) for i in given]
        return [total(*[parts.get(place) for parts in found]) for place in range(len(self.parents or ()))]

    def free(self) -> None:
        if not self.unused:
            self.parents = None
            del self.saved
