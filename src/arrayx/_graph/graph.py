"""`make_graph`, and the graphs that it gives."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error, reporting_as
from arrayx._dispatch.levels import concrete, detach, is_batched
from arrayx._dispatch.modes import apart_from_modes
from arrayx._ffi import give_memory, overlap, set_pending
from arrayx._graph import control, nodes
from arrayx._graph.graph_calls import GraphTracer
from arrayx._graph.nodes import Node, evaluate
from arrayx._graph.signatures import as_array_if_numpys, signature
from arrayx._operands.conversion import is_array
from arrayx._transforms.arguments import require_callable
from arrayx._transforms.trees import flatten, unflatten
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array


def _form(x: Array) -> tuple[Any, ...]:
    return x.shape, x.dtype, x.device


class Graph:
    """The ops of one call of a function, as pure values. Make one with `make_graph`.

    `inputs`, `nodes` and `outputs` are lists of `Node`. `writes` pairs each array from outside that the function wrote
    to with its last value; a call stores those at its end.
    """

    __module__ = "arrayx"
    inputs: list[Node]
    nodes: list[Node]
    outputs: list[Node]
    writes: list[tuple[Node, Node]]
    _signature: object
    _arguments: tuple[list[Any], Any]  # their leaves, with a node for each array, and their skeleton
    _result: tuple[list[Any], Any]  # the same

    def __new__(cls, *args: object, **kwargs: object) -> Graph:
        raise TypeError("Graph cannot be instantiated. Use arrayx.make_graph().")

    def __copy__(self, memo: object = None) -> Graph:
        """Return a graph with lists of its own. Like a function's copy, it shares the arrays that were captured."""
        duplicate = object.__new__(Graph)
        vars(duplicate).update({name: x.copy() if type(x) is list else x for name, x in vars(self).items()})
        return duplicate

    __deepcopy__ = __copy__

    @reporting_as("Graph")
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the ops one at a time, on arguments like those that were traced."""
        return self._run(args, kwargs, None)

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any], run: Callable[..., Any] | None) -> Any:
        arrays: list[Array] = []
        if signature((args, kwargs), _form, arrays) != self._signature:
            traced, given = (
                ", ".join(f"{x.dtype}{list(x.shape or ())}" for x in each) for each in (self.inputs, arrays)
            )
            raise error(
                ValueError,
                f"the arguments must have the structure, plain values, shapes, dtypes and devices that were traced; "
                f"the graph takes arrays ({traced}), and was given ({given})",
            )
        written = {place for place, node in enumerate(self.inputs) if any(node is to for to, _ in self.writes)}
        if written and not any(map(is_batched, arrays)) and overlap(tuple(map(concrete, arrays)), tuple(written)):
            raise error(ValueError, "an argument that the graph writes to shares memory with another; pass a copy")
        wanted = [*self.outputs, *[node for pair in self.writes for node in pair]]
        values = evaluate(self.nodes, dict(zip(self.inputs, arrays, strict=True)), wanted, run)
        results, targets, sources = values[: len(self.outputs)], *[values[len(self.outputs) + i :: 2] for i in (0, 1)]
        if targets:  # a result may be a view of what is about to be overwritten
            results = [ops.cast(y, y.dtype) for y in results]
        for target, source in zip(targets, sources, strict=True):
            ops.assign(target, source)
        remaining = iter(results)
        leaves, skeleton = self._result
        return unflatten(skeleton, [next(remaining) if type(leaf) is Node else leaf for leaf in leaves])

    def rewrite(self, rule: Callable[[Node, tuple[Any, ...]], Any]) -> Graph:
        """Return a graph in which each node is what `rule(node, args)` computes, or stays as it is if that gives None.

        `args` are the node's, with arrays in place of nodes.

        >>> graph = arrayx.make_graph(lambda x: arrayx.exp(x) * 2, arrayx.zeros(2))
        >>> cheap = graph.rewrite(lambda node, args: 1 + args[0] if node.op is arrayx.exp else None)
        >>> [node.name for node in cheap.nodes], cheap(arrayx.ones(2))
        (['add', 'multiply'], Array([4., 4.]))
        """
        require_callable(rule)

        def within(arg: Any) -> Any:
            return arg.rewrite(rule) if type(arg) is Graph else tuple(map(within, arg)) if type(arg) is tuple else arg

        def run(node: Node, args: tuple[Any, ...]) -> Any:
            args = apart_from_modes(within, args) if node.op in control.OPS else args
            return node.op(*args, **node.kwargs) if (replaced := rule(node, args)) is None else replaced

        leaves, skeleton = self._arguments
        args, kwargs = unflatten(skeleton, [_blank(x) if type(x) is Node else x for x in leaves])
        return make_graph(lambda *args, **kwargs: self._run(args, kwargs, run), *args, **kwargs)

    def __repr__(self) -> str:
        names = {node: f"x{i}" for i, node in enumerate(self.inputs)} | {
            node: f"v{i}" for i, node in enumerate(self.nodes)
        }

        def text(arg: Any) -> str:
            if type(arg) is Node:
                return names.get(arg, repr(arg))
            if type(arg) is Graph:
                return "{" + repr(arg).replace("\n", "\n    ") + "}"
            if type(arg) is tuple:
                return f"({', '.join(map(text, arg))}{',' * (len(arg) == 1)})"
            if type(arg) is slice:
                return ":".join("" if n is None else str(n) for n in (arg.start, arg.stop, arg.step)).removesuffix(":")
            if is_array(arg):
                return str(arg.tolist()) if arg.size <= 6 else "..."
            return "..." if arg is ... else getattr(arg, "__name__", None) or (repr if type(arg) is str else str)(arg)

        def call(name: str, args: list[str], kwargs: dict[str, Any]) -> str:
            given = [
                f"{key}={text(value)}" for key, value in kwargs.items() if value is not None and value is not False
            ]
            return f"{name}({', '.join(args + given)})"

        def typed(node: Node) -> str:
            return names[node] + ("" if node.shape is None else f": {node.dtype}{list(node.shape)}")

        def line(node: Node) -> str:
            args = [] if node.op is nodes.captured else list(map(text, node.args))
            if node.op is nodes.written:
                view = args[0]
                for op, rest, kwargs in node.args[2]:
                    view = call(op.__name__, [view, *map(text, rest)], kwargs)
                args = [args[0], call(args[3], [view, *args[4:]], {})]
            return f"{typed(node)} = {call(node.name, args, node.kwargs)}"

        body = [*map(line, self.nodes), *[f"{text(to)}[...] = {text(value)}" for to, value in self.writes]]
        body.append(f"return {', '.join(map(text, self.outputs))}".rstrip())
        return "\n    ".join([f"graph({', '.join(map(typed, self.inputs))}):", *body])


def make_graph(fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Graph:
    """Return the graph of `fun` on arguments like these. It computes nothing, and leaves them as they are.

    >>> def clipped(x):
    ...     x[x < 0] = 0
    ...     return arrayx.sum(x[1:])
    >>> arrayx.make_graph(clipped, arrayx.ones(3))
    graph(x0: float64[3]):
        v0: bool[3] = less(x0, 0)
        v1: float64[] = constant(0.0)
        v2: float64[3] = where(v0, v1, x0)
        v3: float64[3] = written(x0, assign(x0, v2))
        v4: float64[2] = subview(v3, 1:)
        v5: float64[] = sum(v4)
        x0[...] = v3
        return v5
    """
    require_callable(fun)
    return traced_by(GraphTracer, fun, args, kwargs)


def traced_by(
    kind: Callable[[list[Array]], GraphTracer], fun: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Graph:
    graph, arrays = object.__new__(Graph), list["Array"]()
    graph._signature = signature((args, kwargs), _form, arrays)
    if any(is_batched(x) or x.device is META for x in arrays):
        raise error(ValueError, "an array on 'meta' or under vmap cannot be traced; give one that holds values")
    tracer = kind([concrete(detach(x)) for x in arrays])
    graph._result = tracer.record(fun, args, kwargs)
    graph.inputs, graph.outputs = tracer.arguments, [leaf for leaf in graph._result[0] if type(leaf) is Node]
    graph.nodes = [node for node in tracer.nodes if node.op is not nodes.argument]
    graph.writes = [(b.first, b.node) for b in tracer.pending.outside if b.is_written_outside and b.first and b.node]
    remaining, (leaves, skeleton) = iter(graph.inputs), flatten((args, kwargs))
    graph._arguments = [next(remaining) if is_array(as_array_if_numpys(x)) else x for x in leaves], skeleton
    return graph


def closed_graph(inputs: list[Node], body: list[Node], outputs: list[Node]) -> Graph:
    """Return the graph of a function that takes some arrays and returns a list of them, with no other effect."""
    graph = object.__new__(Graph)
    graph.inputs, graph.nodes, graph.outputs, graph.writes = inputs, body, outputs, []
    examples = tuple([nodes.stand_in_for(node._form, node.device) for node in inputs if node.device])
    graph._signature = signature((examples, {}), _form, [])
    graph._arguments, graph._result = flatten((tuple(inputs), {})), flatten(outputs)
    return graph


def _blank(node: Node) -> Array:
    """Return an array of zeros with the layout of an input."""
    assert node.device is not None
    x = nodes.stand_in_for(node._form, node.device)
    give_memory(x, None)
    set_pending(x, False)
    ops.assign(x, False)
    return x
