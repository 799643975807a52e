"""The recorded body of a loop or a branch, which can be run again under any levels."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dispatch.levels import local, new_rank
from arrayx._ffi import hollow
from arrayx._graph import nodes
from arrayx._graph.graph import closed_graph
from arrayx._graph.nodes import Node, evaluate, needed_for
from arrayx._rules import RULES
from arrayx._rules.compositions import COMPOSITIONS
from arrayx._rules.linear import JOINS

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._graph.graph import Graph

# How a level tracks a value. One that is steep has the marks of `_rules/zeros.py`.
UNTRACKED, TRACKED, STEEP = range(3)


class Composite(ABC):
    """The op of a node that holds bodies. Its one argument is the tuple of its operands."""

    __name__ = "composite"
    can_fail: bool
    sources: list[Any]  # the user's objects whose code it may run

    @abstractmethod
    def __call__(self, operands: Sequence[Array]) -> Sequence[Array]: ...

    @abstractmethod
    def flow(self, marks: Sequence[int], is_batch: bool) -> list[int]:
        """Return how a level tracks the results, given how it tracks the operands."""

    @abstractmethod
    def lowered(self, operands: tuple[Node, ...], like: Node, graph: list[Node]) -> Sequence[Node]:
        """Add the nodes of a plain graph that do its work, and return those of its results."""


def input_like(node: Node) -> Node:
    return Node(nodes.argument, (0,), {}, node._form, node.device)


def may_fail(node: Node) -> bool:
    return node.op.can_fail if isinstance(node.op, Composite) else node.op is nodes.assume or nodes.can_fail(node)


def row_major(form: Array, *lengths: int) -> Array:
    """Return a plan with these leading axes."""
    return ops.empty((*lengths, *form.shape), dtype=form.dtype, device="meta")


def dense(x: Array) -> Array:
    """Return a plan with the same order of axes in memory, and no gaps."""
    return ops.cast(hollow(x), x.dtype) if all(x._strides) else row_major(x)


def _as_constant(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    state = local.state
    cutoff, state.cutoff = state.cutoff, new_rank()
    try:
        return function(*args, **kwargs)
    finally:
        state.cutoff = cutoff


def _is_steep(node: Node, found: dict[Node, Any]) -> bool:
    if (rule := RULES.get(node.name)) is None:
        return node.name in COMPOSITIONS
    if rule.is_steep is None or node.name in JOINS:
        return False
    args = (*node.args, *node.kwargs.values())
    wanted = [arg._form if type(arg) is Node and found[arg] else None for arg in args]
    return rule.is_steep(wanted, *[arg._form if type(arg) is Node else arg for arg in args])


class Body:
    def __init__(
        self,
        inputs: Sequence[Node],
        graph: Sequence[Node],
        outputs: Sequence[Node],
        cuts: set[Node],
        *,
        is_checkpointed: bool = False,
        has_checks: bool = True,
    ) -> None:
        """No derivative passes the `cuts`. With `has_checks`, what may fail is kept though nothing reads it."""
        self.inputs, self.outputs, self.cuts, self.is_checkpointed = list(inputs), list(outputs), cuts, is_checkpointed
        self.nodes = needed_for(graph, [*outputs, *filter(may_fail, graph if has_checks else ())], inputs)
        self._flows: dict[Any, list[int]] = {}

    @cached_property
    def can_fail(self) -> bool:
        return any(map(may_fail, self.nodes))

    @cached_property
    def sources(self) -> list[Any]:
        return [source for node in self.nodes if isinstance(node.op, Composite) for source in node.op.sources]

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        """Return the outputs, which may be the inputs themselves."""
        values = dict(zip(self.inputs, arrays, strict=True))
        return evaluate(self.nodes, values, self.outputs, self._step if self.cuts else None)

    def _step(self, node: Node, args: tuple[Any, ...]) -> Any:
        if node not in self.cuts:
            return node.op(*args, **node.kwargs)
        if node.op is nodes.written:  # the copy stays tracked, as the target of such a write would
            return node.op(*args[:3], partial(_as_constant, args[3]), *args[4:])
        return _as_constant(node.op, *args, **node.kwargs)

    def flow(self, marks: Sequence[int], is_batch: bool) -> list[int]:
        """Return how a level tracks the outputs, given how it tracks the inputs."""
        if (key := (tuple(marks), is_batch)) not in self._flows:
            found: dict[Node, Any] = dict(zip(self.inputs, marks, strict=True))
            for node in self.nodes:
                found[node] = self._mark(node, found, is_batch)
            self._flows[key] = [found[node] for node in self.outputs]
        return self._flows[key].copy()

    def _mark(self, node: Node, found: dict[Node, Any], is_batch: bool) -> Any:
        if not is_batch and type(node._form) is not tuple and (node._form is None or node._form.dtype.kind not in "fc"):
            return UNTRACKED
        if node.op is operator.getitem:
            return marks[node.args[1]] if type(marks := found[node.args[0]]) is list else marks
        if not is_batch and node in self.cuts:
            return found[node.args[0]] if node.op is nodes.written else UNTRACKED
        marks = [found[operand] for operand in node.operands]
        if isinstance(node.op, Composite):
            return node.op.flow(marks, is_batch)
        mark = max(marks, default=UNTRACKED)
        return STEEP if mark == TRACKED and not is_batch and _is_steep(node, found) else mark

    def inlined(self, given: Sequence[Node], graph: list[Node]) -> list[Node]:
        """Add plain copies of the nodes to a graph, and return those of the outputs."""
        copies: dict[Node, Any] = dict(zip(self.inputs, given, strict=True))
        for node in self.nodes:
            if node.op is operator.getitem and type(copies[node.args[0]]) is not Node:
                copies[node] = copies[node.args[0]][node.args[1]]
                continue
            args = nodes.with_values(node.args, copies)
            if isinstance(node.op, Composite):
                copies[node] = node.op.lowered(args[0], node, graph)
            else:
                graph.append(copy := Node(node.op, args, node.kwargs, node._form, node.device))
                copies[node] = copy
        return [copies[node] for node in self.outputs]

    @cached_property
    def graph(self) -> Graph:
        """Its values alone, for a program."""
        inputs, graph = list(map(input_like, self.inputs)), list[Node]()
        return closed_graph(inputs, graph, self.inlined(inputs, graph))
