"""A call within a body of a function that has rules of its own. The body keeps it whole until a program is made."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._control.bodies import STEEP, Body, Composite
from arrayx._graph.nodes import Node

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array

    Listed = Callable[[Sequence[Array]], Sequence[Array]]


def _copied(node: Node, form: Array, graph: list[Node]) -> Node:
    graph.append(copy := Node(ops.cast, (node, node.dtype), {"row_major": True}, form, node.device))
    return copy


class Called(Composite):
    """Its operands are the function's arguments, and then what it closes over."""

    __name__ = "call"

    def __init__(self, body: Body, again: Listed, count: int, sources: list[Any], is_steep: bool) -> None:
        self._body, self._again, self._count, self._is_steep = body, again, count, is_steep
        self.can_fail, self.sources = body.can_fail, sources

    def __call__(self, operands: Sequence[Array]) -> Sequence[Array]:
        return self._again(operands[: self._count])

    def flow(self, marks: Sequence[int], is_batch: bool) -> list[int]:
        mark = max(marks, default=0)
        return [STEEP if mark and self._is_steep and not is_batch else mark] * len(self._body.outputs)

    def lowered(self, operands: tuple[Node, ...], like: Node, graph: list[Node]) -> Sequence[Node]:
        pairs = zip(operands[: self._count], self._body.inputs, strict=False)
        given = [*[_copied(x, own._form, graph) for x, own in pairs], *operands[self._count :]]
        return [_copied(y, form, graph) for y, form in zip(self._body.inlined(given, graph), like._form, strict=True)]
