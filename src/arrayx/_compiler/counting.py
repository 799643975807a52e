"""Arithmetic on single elements, such as an optimiser's counts, as steps that run apart from the program."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._dispatch.levels import copy_of
from arrayx._dispatch.modes import apart_from_modes
from arrayx._graph import nodes
from arrayx._graph.nodes import Node, ancestors, evaluate
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array
    from arrayx._compiler.training import TrainingTracer


class Count(NamedTuple):
    """A function of some of the guards' values, which gives a new array."""

    compute: Callable[..., Array]
    places: list[int]

    def number(self, *arrays: Array) -> Any:
        return apart_from_modes(ops.item, self.compute(*arrays))


def _is_plain(node: Node) -> bool:
    if node.shape is None or node._form.size != 1:
        return False
    is_map = node.name in ROWS and (node.name == "cast" or ROWS[node.name].formula is not None)
    return (is_map or node.op in (nodes.constant, nodes.written) or nodes.is_view(node)) and not nodes.can_fail(node)


def _computed(graph: list[Node], inputs: list[Node], wanted: Node, *arrays: Array) -> Array:
    return copy_of(evaluate(graph, dict(zip(inputs, arrays, strict=True)), [wanted])[0])


def as_count(tracer: TrainingTracer, node: Node) -> Count | None:
    """Return how to compute a node, unless that takes more than arithmetic on single elements of the inputs."""
    graph, given = ancestors([node], ({buffer.first: at for buffer, at in tracer.inputs.items() if buffer.first},))
    if not (tracer.moving.isdisjoint(graph) and all(map(_is_plain, graph))):
        return None
    copies = {first: first for first in given}  # as assembling changes nodes
    for each in graph:
        copies[each] = Node(each.op, nodes.with_values(each.args, copies), each.kwargs, each._form, each.device)
    compute = partial(apart_from_modes, _computed, [copies[each] for each in graph], list(given), copies[node])
    return Count(compute, list(given.values()))
