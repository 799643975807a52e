"""Which values of a body its backward pass is given, and which it computes again."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._control.bodies import Body, Composite
from arrayx._graph import nodes
from arrayx._graph.nodes import Node, needed_for
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._control.operations import Joint

_SMALL = 64  # elements, up to which any row is quicker to compute again than to store and load
_WORTH_SAVING = 8  # times less memory
_CHEAP = frozenset("cast concat stack written gather zeros ones full empty constant eye arange philox_at".split())  # noqa: SIM905
_SLOW = frozenset("exp expm1 log log1p sin cos tan tanh sinh cosh pow erf sigmoid logaddexp atan atan2".split())  # noqa: SIM905


def _is_costly(node: Node) -> bool:
    if node.op is operator.getitem:
        return isinstance(node.args[0].op, Composite) or node._form.size > _SMALL
    if node._form.size <= _SMALL and all(x.shape is None or x._form.size <= _SMALL for x in node.operands):
        return False
    is_elementwise = node.name in ROWS and ROWS[node.name].formula is not None
    return node.name in _SLOW or not (is_elementwise or node.name in _CHEAP)


def residuals_of(
    joint: Joint, changing: list[Node], sliced: list[Node], outputs: Sequence[Node], keeps_draws: bool = False
) -> list[Node]:
    """Return the values that the forward pass keeps. The backward pass computes the others again from those.

    Keeping one of the `changing` inputs costs its size. The `sliced` ones, and loop invariants, cost nothing.
    """
    graph = needed_for(joint.body.nodes, outputs)
    saved: dict[Node, frozenset[Node]] = {node: frozenset((node,)) for node in changing}
    none = frozenset[Node]()
    varying = {*changing, *sliced}
    for node in graph:
        if node in joint.linear or varying.isdisjoint(operands := node.operands):
            continue
        varying.add(node)
        saved[node] = sources = none.union(*[saved.get(x, none) for x in operands])
        if node.shape is None or nodes.is_view(node):
            continue
        is_smaller = _WORTH_SAVING * node._form.nbytes < sum(x._form.nbytes for x in sources)
        if is_smaller or _is_costly(node) or (keeps_draws and node.op is ops.philox_at):
            saved[node] = frozenset((node,))
    used = [*outputs, *[x for node in graph if node in joint.linear for x in node.operands]]
    wanted = none.union(*[saved.get(x, none) for x in used])
    return [node for node in (*changing, *graph) if node in wanted]


def needed_inputs(body: Body, inputs: Sequence[Node], outputs: Sequence[Node]) -> list[Node]:
    """Return those of some inputs that these outputs depend on."""
    used = {*outputs, *[x for node in needed_for(body.nodes, outputs, body.inputs) for x in node.operands]}
    return [node for node in inputs if node in used]
