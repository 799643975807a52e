"""Loops and branches."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._dtypes import bool as bool_
from arrayx._dtypes import int64
from arrayx.onnx._writing.builder import Builder, Value
from arrayx.onnx._writing.translating import inline, planned, translate, writer

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx._graph.graph import Graph

    Plans = tuple[Array, ...]

_Values = tuple[Value, ...]


def _turn(b: Builder, carried: _Values) -> Builder:
    """Return a body whose inputs are the turn's number, the condition and the carried values."""
    return b.body(*[Value(x.dtype, x.shape, True) for x in (Value(int64), Value(bool_), *carried)])


@writer("scan")
def _scan(
    b: Builder, y: Plans, graph: Graph, length: int, reverse: bool, carried: _Values, sliced: _Values, fixed: _Values
) -> list[Value]:
    if not length:
        return [*carried, *[b.op("Expand", b.cast(0, each.dtype), each.shape) for each in y[len(carried) :]]]
    body = _turn(b, carried)
    turn, goes_on, *state = body.inputs
    turn = body.op("Sub", length - 1, turn) if reverse else turn
    items = [planned(body.op("Gather", x, turn), x.shape[1:]) for x in sliced]
    body.finish([goes_on, *translate(body, graph, [*state, *items, *fixed])])
    results = b.add("Loop", (b.cast(length, int64), b.cast(True, bool_), *carried), *[x.dtype for x in y], body=body)
    return [
        inline(b, lambda x: x[::-1], planned(x, form.shape)) if reverse and i >= len(carried) else x
        for i, (x, form) in enumerate(zip(results, y, strict=True))
    ]


@writer("repeat")
def _repeat(b: Builder, y: Plans, graph: Graph, carried: _Values, fixed: _Values) -> _Values:
    body = _turn(b, carried)
    state = translate(body, graph, [*body.inputs[2:], *fixed])
    body.finish([state[0], *state])
    return b.add("Loop", (b.cast(2**63 - 1, int64), carried[0], *carried), *[x.dtype for x in y], body=body)


@writer("branch")
def _branch(
    b: Builder, y: Plans, graphs: tuple[Graph, ...], index: Value, operands: _Values, first: int = 0
) -> _Values:
    """Halving the bodies keeps the nesting shallow, as protobuf requires."""
    if len(graphs) == 1:
        return tuple(translate(b, graphs[0], operands))
    half, lower, upper = len(graphs) // 2, b.body(), b.body()
    lower.finish(list(_branch(lower, y, graphs[:half], index, operands, first)))
    upper.finish(list(_branch(upper, y, graphs[half:], index, operands, first + half)))
    return b.add(
        "If", (b.op("Less", index, first + half),), *[x.dtype for x in y], then_branch=lower, else_branch=upper
    )
