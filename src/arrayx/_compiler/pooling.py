"""Moves a `relu` from before a maximum over windows to after it, where there are fewer elements.

The bits stay the same. The places differ only in windows with nothing positive, to which the gradient is zero.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._dispatch.levels import plan_row
from arrayx._graph.nodes import Node

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence


def _is_masked_by(relu: Node, user: Node, users: dict[Node, list[Node]]) -> bool:
    """Return whether a user of the places is a transpose of the pool, and goes only to the transpose of the `relu`."""
    if user.op is not ops.unpool or len(users[user]) != 1:
        return False
    (mask,) = users[user]
    return mask.op is ops.where_positive and mask.args == (user, relu) and mask.dtype is user.dtype is relu.dtype


def pool_before_relu(graph: list[Node], kept: Iterable[Node]) -> Sequence[Node]:
    """Return the nodes, of which some have changed. Nothing that is `kept` changes its values."""
    pools = [node for node in graph if node.op is ops.max_pool and node.args[0].op is ops.relu]
    if not pools:
        return graph
    users: dict[Node, list[Node]] = defaultdict(list)
    for node in graph:
        for operand in node.operands:
            users[operand].append(node)
    own, fixed, before = set(graph), set(kept), dict[Node, Node]()
    for pool in pools:
        relu, parts = pool.args[0], {part.args[1]: part for part in users[pool]}
        peaks, places = parts.get(0), parts.get(1)
        unpools = users[places] if places else []
        if peaks is None or relu not in own or not fixed.isdisjoint([relu, places, *unpools]):
            continue
        if not all(_is_masked_by(relu, each, users) for each in unpools) or len(users[relu]) != 1 + len(unpools):
            continue
        pool.args = (relu.args[0], *pool.args[1:])
        before[peaks] = Node(operator.getitem, peaks.args, {}, peaks._form, peaks.device)
        peaks.op, peaks.args = ops.relu, (before[peaks],)
        for unpool in unpools:
            (mask,), (g, *rest) = users[unpool], unpool.args
            mask.op, mask.args = ops.unpool, (unpool, *rest)
            unpool.op, unpool.args = ops.where_positive, (g, peaks)
            unpool._form = plan_row("where_positive", (g._form, peaks._form))
    return [each for node in graph for each in (before.get(node), node) if each is not None]
