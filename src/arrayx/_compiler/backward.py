"""The backward pass of a compiled call, which is traced along with it and is one node of the caller's graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._compiler import nodes
from arrayx._compiler.assembly import Program
from arrayx._compiler.nodes import Node, needed_for
from arrayx._conversion import is_array
from arrayx._errors import error
from arrayx._ffi import active, save, separate
from arrayx._levels import concrete
from arrayx._rules.rule import form_of, zeros_for
from arrayx._transforms import graph as records
from arrayx._transforms.tape import TAPE, leaf_of, no_grad
from arrayx._transforms.trees import flatten
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._array import Array
    from arrayx._compiler.traces import Run
    from arrayx._compiler.tracing import Buffer
    from arrayx._transforms.reverse import Reverse


class Untraceable(Exception):
    """The levels know more of the results than one node can stand for."""


def _ends(run: Run, outputs: Sequence[Array], start: float) -> list[records.Node]:
    """Return where the graph of the outputs leaves the trace: at arguments, and at leaves of the tape."""
    ends, pending = dict[records.Node, None](), [y._tracker.node for y in outputs]
    seen = set(pending)
    while pending:
        node = pending.pop()
        if node in run.entries or (
            type(node) is records.Leaf and node.order > start and outputs[0]._tracker.level is TAPE
        ):
            ends[node] = None
            continue
        if node.order > start or not node.parents:
            raise Untraceable
        parents = [p.root if type(p) is records.View else p for p in node.parents if p is not None]
        pending += [parent for parent in parents if parent not in seen]
        seen.update(parents)
    return list(ends)


class Backward:
    """Traces the backward pass from a run's tracked results. The forward program must also return `residuals`."""

    def __init__(self, name: str, run: Run, start: float) -> None:
        tracer, outputs = run.tracer, [y for y in flatten(run.result)[0] if is_array(y) and y._tracker is not None]
        self.level: Reverse = outputs[0]._tracker.level
        if any(y._tracker.level is not self.level or y._tracker.inner(y)._tracker for y in outputs):
            raise Untraceable
        roots: dict[Buffer, Array] = {}
        for y in outputs:
            buffer = tracer.place_of(concrete(y)).buffer
            if buffer.first is not None and y._tracker.node not in run.entries:
                raise Untraceable
            if buffer.first is None and roots.setdefault(buffer, separate(y, True))._tracker is not y._tracker:
                raise Untraceable
        self.buffers, ends = list(roots), _ends(run, list(roots.values()), start)
        self.parents: list[Any] = [
            run.entries.get(end, end) for end in ends
        ]  # each the place of an argument, or a leaf
        self.forward_nodes = list(tracer.nodes)
        seeds, outcomes = list[Node](), len(tracer.outcomes)
        for root in roots.values():
            form = ops.empty(root.shape, dtype=root.dtype, device=META)
            seeds.append(tracer.add(nodes.argument, (len(seeds),), {}, form, root.device))
        tracer.may_give_up, allowed = False, tracer.may_give_up
        try:
            with tracer, no_grad():
                pairs = [
                    (root._tracker.node, tracer.result(seed)) for root, seed in zip(roots.values(), seeds, strict=True)
                ]
                found = records.backpropagate(
                    pairs, retain=True, has_view_hooks=self.level.has_view_hooks, ends=set(ends)
                )
                parts = [found[end] if end in found else zeros_for(end) for end in ends]
                results = [tracer.node_at(tracer.place_of(ops.cast(g, g.dtype))) for g in parts]
            if len(tracer.outcomes) > outcomes:
                raise Untraceable
        except Exception:
            found = pairs = parts = None  # type: ignore[assignment]
            del tracer.nodes[len(self.forward_nodes) :], tracer.outcomes[outcomes:]
            tracer.forget_after(self.forward_nodes)
            raise Untraceable from None
        finally:
            tracer.may_give_up = allowed
        stored = {node for node in self.forward_nodes if node.shape is not None and not nodes.is_view(node)}
        stored = {node for node in stored if node.op is not nodes.constant} | {
            n for n in tracer.nodes if n.op is nodes.captured
        }
        graph = needed_for(tracer.nodes, results, [*stored, *seeds])
        self.residuals: list[Node] = list(
            {operand: None for node in graph for operand in node.operands if operand in stored}
        )
        self.program = Program(f"{name}, backward", graph, [*self.residuals, *seeds], results)

    def is_current(self) -> bool:
        """Return whether each leaf that it leads to is still its array's latest node."""
        for leaf in self.parents:
            if type(leaf) is not int and not (
                (x := leaf.owner()) is not None and leaf_of(x) is leaf is x._tracker.node
            ):
                return False
        return True

    def track(
        self, level: Reverse, arrays: Sequence[Array], roots: Sequence[Array], residuals: Sequence[Array]
    ) -> list[Array]:
        """Return the values of `buffers` as the results of one node."""
        if not roots:
            return []
        node = _Call(roots[0], [level.node_of(arrays[end]) if type(end) is int else end for end in self.parents])
        node.program, node.forms, node.saved = self.program, list(map(form_of, roots)), list(map(save, residuals))
        return [level.track(y, records.Output(y, node, i)) for i, y in enumerate(roots)]


class _Call(records.Node):
    __slots__ = ("forms", "program", "saved")
    name = "a compiled function"
    forms: list[Any]
    program: Program
    saved: list[Any]

    def backward(self, total: Any, rewrap: records.Rewrap) -> Sequence[Any]:
        if rewrap is not None:
            raise error(
                RuntimeError,
                "create_graph=True cannot pass through a compiled function; call the function itself, or nest grad()",
            )
        seeds = [zeros_for(form) if g is None else g for g, form in zip(total, self.forms, strict=True)]
        arrays = (*[saved.value for saved in self.saved], *seeds)
        if any(x._tracker is not None for x in arrays) or not all(mode._sees_programs for mode in active.modes):
            return self.program.interpret(arrays)
        parts: Sequence[Array] = self.program.run(arrays)
        return parts

    def free(self) -> None:
        self.parents = None
        del self.saved
