"""Turning the nodes of a graph into operators.

A writer takes the builder, the plan of the result and the node's arguments, with values for arrays. One that returns
None leaves the node to its formula, which is in arrayx's own ops, and is traced and translated in turn.
"""

from __future__ import annotations

import operator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from arrayx import ops
from arrayx._dispatch.modes import KEYWORDS
from arrayx._graph import nodes
from arrayx._operands.conversion import is_array
from arrayx._rules.compositions import COMPOSITIONS, run_composed
from arrayx._transforms.trees import flatten, unflatten
from arrayx.onnx._writing.builder import COMPLEX, Builder, Unexportable, Value
from arrayx.onnx._writing.tracing import Style, Trace, blank, of_leaves

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._graph.graph import Graph

_Function = TypeVar("_Function", bound="Callable[..., Any]")

WRITERS: dict[str, Callable[..., Any]] = {}
FORMULAS: dict[str, Callable[..., Any]] = {}
_DRAWS = "draws random numbers; call `eval()` on its modules, or pass the numbers as an input"
_REFUSED = {
    **dict.fromkeys(("draw", "reserve", "position", "philox", "philox_at", "philox_position"), _DRAWS),
    "callback": "calls back into Python",
    "perform": "has a compiled loop of Python's; export the function before `compile`, or use `scan` or `while_loop`",
}


def _entering(table: dict[str, Callable[..., Any]], names: str) -> Callable[[_Function], _Function]:
    def enter(function: _Function) -> _Function:
        table.update(dict.fromkeys(names.split(), function))
        return function

    return enter


writer, formula = partial(_entering, WRITERS), partial(_entering, FORMULAS)


def planned(x: Value, shape: tuple[int, ...]) -> Value:
    x.shape, x.is_planned = shape, True
    return x


def inline(b: Builder, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Return what a function of arrays gives for some planned values."""
    call, values = of_leaves(partial(function, **kwargs), args, lambda x: type(x) is Value)
    graph = Trace(call, [blank(x.shape, x.dtype, b.device) for x in values], Style(b.folds, False), []).graph
    return unflatten(graph._result[1], translate(b, graph, values))


def _written(b: Builder, node: nodes.Node, args: tuple[Any, ...]) -> Any:
    name, form = node.name, node._form
    if name in _REFUSED:
        raise Unexportable(_REFUSED[name])
    if any(is_array(y) and y.dtype.kind == "c" for y in flatten(form)[0]):
        raise Unexportable(COMPLEX)
    if is_array(form) and not form.size:
        return b.op("Expand", b.cast(0, form.dtype), form.shape)
    if name in WRITERS and (y := WRITERS[name](b, form, *args, **node.kwargs)) is not None:
        return y
    if name in FORMULAS:
        return inline(b, FORMULAS[name], *args, **node.kwargs)
    if name in COMPOSITIONS:
        return inline(b, lambda *given: run_composed(name, given), *args, *[node.kwargs[key] for key in KEYWORDS[name]])
    raise Unexportable(f"uses `{name}`, for which ONNX has no operator")


def translate(b: Builder, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
    def fitted(y: Value, form: Array) -> Value:
        return planned(b.cast(y, form.dtype), form.shape)

    def run(node: nodes.Node, args: tuple[Any, ...]) -> Any:
        if node.op is operator.getitem:
            return args[0][args[1]]
        y = _written(b, node, args)
        return fitted(y, node._form) if is_array(node._form) else tuple(map(fitted, y, node._form or ()))

    checks = [node for node in graph.nodes if node.op is nodes.assume]
    given = dict(zip(graph.inputs, inputs, strict=True))
    needed = nodes.needed_for(graph.nodes, [*graph.outputs, *checks], given)
    return nodes.evaluate(needed, given, graph.outputs, run)


@writer("constant captured")
def _constant(b: Builder, y: Array, x: Array) -> Value:
    return b.constant(x, x.dtype)


@writer("assume")
def _assume(b: Builder, y: None, condition: Value, outcome: bool) -> tuple[()]:
    b.check(inline(b, lambda c: ops.any(~c if outcome else c), condition))
    return ()
