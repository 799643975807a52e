"""The nodes of a graph, the ops that only graphs have, and running nodes one at a time."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._base.loading import loaded
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import VIEWS, holds_anywhere
from arrayx._ffi import active, placeholder, set_pending, set_scalar, twin
from arrayx._operands.conversion import is_array
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence

    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx.devices import Device
    from arrayx.random._stream import Stream

    Axes = tuple[int, ...]
    # Each is a view op and its arguments after the array.
    Views = tuple[tuple[Callable[..., Array], tuple[Any, ...], dict[str, Any]], ...]


FILLS = ("empty", "zeros", "ones", "full")
_CHECKED = frozenset(name for name, row in ROWS.items() if row.fails_by)


class Node:
    """One value of a graph: `op(*args, **kwargs)`, where an argument may be an earlier node or a tuple of them."""

    __module__ = "arrayx"
    __slots__ = ("_form", "args", "device", "kwargs", "op")

    def __init__(
        self, op: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], form: Any, device: Device | None
    ) -> None:
        self.op, self.args, self.kwargs, self.device = op, args, kwargs, device
        self._form = form  # the result on `meta`, with its layout, if it is one array

    @property
    def name(self) -> str:
        """The name of the op."""
        return self.op.__name__

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The shape of the value, or None if it is not one array."""
        return self._form.shape if is_array(self._form) else None

    @property
    def dtype(self) -> DType | None:
        """The dtype of the value, or None if it is not one array."""
        return self._form.dtype if is_array(self._form) else None

    @property
    def operands(self) -> list[Node]:
        """The nodes among the arguments."""
        return _nodes_in(self.args)

    def __repr__(self) -> str:
        return f"<Node {self.name}{'' if self.shape is None else f' {self.dtype}{list(self.shape)}'}>"


def _nodes_in(args: Iterable[Any]) -> list[Node]:
    found = []
    for arg in args:
        if type(arg) is Node:
            found.append(arg)
        elif type(arg) is tuple:
            found += _nodes_in(arg)
    return found


def argument(place: int) -> Array:
    """Stand for one of the arrays that the graph is called with."""
    raise error(RuntimeError, f"argument {place} has no value outside a call of its graph")


def constant(values: Array) -> Array:
    """Return values that were known while tracing."""
    if active.modes:
        listeners.on_literal(values := twin(values))
    return values


def captured(x: Array) -> Array:
    """Return an array that the function reached without being given it. It is read afresh in each call."""
    return x


def is_view(node: Node) -> bool:
    """A `reshape` that has to copy says so."""
    return (node.name in VIEWS and node.kwargs.get("copy") is not True) or node.name == "bitcast"


def can_fail(node: Node) -> bool:
    if node.op is ops.pow:
        return node._form.dtype.kind in "iu" and type(node.args[1]) is Node
    return (node.args[3].__name__ if node.op is written else node.name) in _CHECKED


def viewed(x: Array, views: Views) -> Array:
    for op, args, kwargs in views:
        x = op(x, *args, **kwargs)
    return x


def written(x: Array, layout: tuple[Axes, Axes], views: Views, write: Callable[..., None], *args: Any) -> Array:
    """Return a copy of `x` after a write to a view of that copy.

    `layout` is the order of the copy's axes in memory, and those that run backwards, on which a `reshape` may depend.
    """
    order, backward = layout
    if backward or order != tuple(range(x.ndim)):
        copy = ops.cast(ops.permute_dims(ops.flip(x, axis=backward), order), x.dtype, row_major=True)
        copy = ops.flip(ops.permute_dims(copy, sorted(range(x.ndim), key=order.__getitem__)), axis=backward)
    else:
        copy = set_scalar(ops.cast(x, x.dtype, row_major=True), False)
    write(viewed(copy, views), *args)
    return copy


def stand_in_for(form: Array, device: Device) -> Array:
    """Return an array with the layout of a plan, which has no memory until it is filled."""
    if not device._is_accelerator:
        return placeholder(form, device)
    x: Array = loaded("accelerator").unallocated(form, device)
    set_pending(x, True)
    return x


class _Heard(tuple[int, int]):
    """Draws that were reserved while a trace may be running, which must then learn whose each draw is."""

    stream: Stream


def reserve(stream: Stream, count: int) -> tuple[int, int]:
    """Return a generator's key, and the first of some draws that are now this call's."""
    if active.modes and listeners.on_take(stream, 0) is not None:  # a loop has left its position in an array
        listeners.on_generator_state(stream)
    first = stream.reserve(count)
    if not active.modes:
        return stream.key, first
    reserved = _Heard((stream.key, first))
    reserved.stream = stream
    return reserved


def draw(shape: tuple[int, ...], reserved: tuple[int, int], number: int, dtype: DType, device: Device) -> Array:
    """Return one of the reserved draws."""
    key, first = ((each + 2**63) % 2**64 - 2**63 for each in (reserved[0], reserved[1] + number))
    if type(reserved) is _Heard:
        listeners.on_draw(reserved.stream, key, first)
    return ops.philox(shape, key, first, dtype=dtype, device=device)


def position(reserved: tuple[int, int], device: Device) -> Array:
    """Return where the reserved draws begin, for a loop or a branch that takes as many of them as it needs."""
    return ops.philox_position(*((each + 2**63) % 2**64 - 2**63 for each in reserved), device=device)


def release(stream: Stream, start: Array, count: int, end: Array) -> None:
    """Give back the draws that loops and branches did not take."""
    stream.release(start, count, end)


class OtherBranch(RuntimeError):
    """The values would have led the traced function another way."""


def assume(condition: Array, outcome: bool) -> None:
    """Check that one of arrayx's own functions would take the branch that it took while it was traced."""
    if holds_anywhere(~condition if outcome else condition):
        raise OtherBranch(
            "these values need another branch of an arrayx function than the graph holds; call the function"
        )


def needed_for(nodes: Sequence[Node], wanted: Iterable[Node], given: Iterable[Node] = ()) -> list[Node]:
    """Return those of the nodes that the wanted ones are or depend on, in their order, short of the given ones."""
    needed, known = set(wanted), set(given)
    for node in reversed(nodes):
        if node in needed and node not in known:
            needed.update(_nodes_in(node.args))
    return [node for node in nodes if node in needed and node not in known]


def ancestors(wanted: Iterable[Node], known: Sequence[Mapping[Node, Any]]) -> tuple[list[Node], dict[Node, Any]]:
    """Like `needed_for`, but in a time that follows its result. Also return the known values that those nodes read."""
    order, given, seen = list[Node](), dict[Node, Any](), set[Node]()
    pending = [(node, False) for node in reversed(list(wanted))]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            if (values := next((values for values in known if node in values), None)) is not None:
                given[node] = values[node]
            else:
                pending += [(node, True), *[(operand, False) for operand in reversed(_nodes_in(node.args))]]
    return order, given


def with_values(arg: Any, values: dict[Node, Any]) -> Any:
    if type(arg) is tuple:
        return tuple([with_values(item, values) for item in arg])
    return values[arg] if type(arg) is Node else arg


def evaluate(
    nodes: Sequence[Node], values: dict[Node, Any], wanted: Sequence[Node], run: Callable[..., Any] | None = None
) -> list[Any]:
    """Run the nodes that have no value yet, by `run(node, args)` or else by their ops. Each dies at its last use."""
    last_users = {operand: node for node in nodes for operand in _nodes_in(node.args)}
    kept = set(wanted)

    for node in nodes:
        if node not in values:
            args = with_values(node.args, values)
            values[node] = node.op(*args, **node.kwargs) if run is None else run(node, args)
            del args
        for operand in _nodes_in(node.args):
            if last_users[operand] is node and operand not in kept:
                values.pop(operand, None)
    return [values[node] for node in wanted]
