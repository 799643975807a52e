"""Moves slices from the result of an elementwise op to its operands, so that the op can fuse with what reads them."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dispatch.levels import plan_row
from arrayx._graph import nodes
from arrayx._graph.nodes import Node
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

_MOST_REPEATS = 2  # an element may then be computed once for each slice that has it


def _is_elementwise(node: Node) -> bool:
    return (node.name in ROWS and ROWS[node.name].formula is not None) or _widens(node)


def _widens(node: Node) -> bool:
    """Such a cast is done as its operand is read, from less memory than its result would take."""
    return node.op is ops.cast and node._form.dtype.itemsize > node.args[0]._form.dtype.itemsize


def _viewed(node: Node, op: Any, argument: Any) -> Node:
    return Node(op, (node, argument), {}, op(node._form, argument), node.device)


def push_slices(graph: Sequence[Node], kept: Iterable[Node]) -> list[Node]:
    """Return the nodes, of which some slices are now elementwise ops. Nothing that is `kept` changes its layout."""
    if not any(node.op is ops.subview and _is_elementwise(node.args[0]) for node in graph):
        return list(graph)
    users: dict[Node, list[Node]] = defaultdict(list)
    for node in graph:
        for operand in node.operands:
            users[operand].append(node)
    fixed, before = set(kept), dict[Node, list[Node]]()

    def is_free(view: Node) -> bool:
        """Return whether nothing counts on the slice's strides."""
        is_slice = view.op is ops.subview and view not in fixed
        return is_slice and not any(nodes.is_view(user) or user.op is nodes.written for user in users[view])

    for node in reversed(graph):
        slices = users[node]
        if not (slices and _is_elementwise(node) and node not in fixed and all(map(is_free, slices))):
            continue
        if sum(view._form.size for view in slices) > _MOST_REPEATS * node._form.size and not _widens(node):
            continue
        for operand in set(node.operands):
            users[operand] = [user for user in users[operand] if user is not node]
        for view in slices:
            args, added = list(node.args), before.setdefault(view, [])
            for i, arg in enumerate(args):
                if type(arg) is Node:
                    whole = arg if arg.shape == node.shape else _viewed(arg, ops.broadcast_to, node.shape)
                    args[i] = _viewed(whole, ops.subview, view.args[1])
                    added += [args[i]] if whole is arg else [whole, args[i]]
                    users[arg].append(args[i] if whole is arg else whole)
                    users[args[i]] = [view]
            view.op, view.args, view.kwargs = node.op, tuple(args), node.kwargs
            forms = [arg._form if type(arg) is Node else arg for arg in args]
            view._form = plan_row(node.name, [*forms, *node.kwargs.values()])

    ordered: list[Node] = []
    pending = [(node, False) for node in reversed(graph)]
    while pending:
        node, is_ready = pending.pop()
        if is_ready or node not in before:
            ordered.append(node)
        else:
            pending += [(node, True), *[(each, False) for each in reversed(before[node])]]
    return ordered
