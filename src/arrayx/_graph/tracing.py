"""A mode that records ops in place of running them.

The function gets arrays that have no memory, and the tracer knows each by its storage and layout. So views need no
tracking, the levels above work as ever, and the graph holds just what would have reached the backend. A write gives its
buffer a new node, and a view is taken again from that. An op on constants runs at once.
"""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.callers import caller
from arrayx._dispatch.events import Listener
from arrayx._dispatch.layouts import structure
from arrayx._dispatch.levels import VIEWS, concrete, copy_of, differentiably, is_batched, plan_on, plan_row
from arrayx._dispatch.modes import Mode, as_call
from arrayx._dtypes import DType, as_dtype
from arrayx._ffi import hollow, set_scalar
from arrayx._graph import nodes
from arrayx._graph.buffers import Buffer, Overlaps, Place, key_of
from arrayx._graph.nodes import FILLS, Node, stand_in_for
from arrayx._graph.pending import Pending
from arrayx._operands.conversion import as_scalar, is_array
from arrayx._rules.compositions import run_composed
from arrayx._table import ROWS
from arrayx.backend import BACKENDS
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.callers import Origin
    from arrayx._base.typing import Array
    from arrayx._ffi import Saved
    from arrayx._graph.pending import RunFused
    from arrayx.devices import Device
    from arrayx.random._stream import Stream

_CONVERSIONS: dict[str, Any] = {"dtype": as_dtype, "scalar": as_scalar, "float": float, "bool": bool}
_INTEGERS = frozenset((int,))
# For each row, the role of each parameter, or None where that takes operands.
_ROLES = {
    name: [None if param.role in ("array", "operand", "arrays") else param.role for param in row.params]
    for name, row in ROWS.items()
}
# In elements. A larger fill costs nothing once it is fused, and a larger constant would hold too much memory.
_MOST_FILLED, _MOST_FOLDED = 1 << 12, 1 << 22


class NeedsValue(TypeError):
    """The function cannot be traced as a whole."""

    def __init__(self, reason: str, origin: Origin, ending: str = ", which a trace cannot record") -> None:
        super().__init__(f'{reason} in file "{origin[0]}", line {origin[1]}{ending}')
        self.reason, self.origin = reason, origin


def _repeats(name: str, arrays: list[Array]) -> bool:
    """Return whether all the elements of the result are the same."""
    return name in FILLS or (
        (name == "cast" or ROWS[name].formula is not None) and not any(any(x._strides) for x in arrays)
    )


class Tracer(Mode, Listener):
    """On its own it computes nothing, and takes each of arrayx's branches to be false."""

    _only_observes = True

    def __init__(self, run_fused: RunFused | None = None) -> None:
        self.gave_up: NeedsValue | None = None
        self.nodes: list[Node] = []
        self.outcomes: list[bool] = []  # of the branches on values
        self.pending = Pending(run_fused)
        self._overlaps, self._seeded = Overlaps(), dict[int, object]()
        self._draws: dict[tuple[int, int], tuple[Node, int] | None] = {}  # by the operands of `philox`
        self._places: dict[tuple[Any, ...], Place] = {}
        self._storages = self.pending.buffers

    @property
    def _is_over(self) -> bool:  # type: ignore[override]
        return self.gave_up is not None

    def give_up(self, reason: str, origin: Origin | None = None) -> BaseException:
        """Return the exception that leads out of the tracer."""
        return NeedsValue(reason, origin or caller())

    # Buffers and their nodes

    def add(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any], form: Any, device: Device | None) -> Node:
        form = form if device is None or device._has_float64 else plan_on(device, form)
        self.nodes.append(node := Node(op, args, kwargs, form, device))
        return node

    def adopt(self, x: Array, node: Node | None, *, is_outside: bool = False) -> Place:
        buffer = Buffer(x, node, is_outside)
        if is_outside:
            self.pending.add_outside(buffer)
            self._overlaps.add(buffer)
        else:
            self._storages[x._storage] = buffer
        if node is not None:
            self.pending.holders[node] = buffer
        place = self._places[key_of(x)] = Place(buffer, x)
        return place

    def place_of(self, x: Array) -> Place:
        return self._places.get(key_of(x)) or self._capture(x)

    def has_met(self, x: Array) -> bool:
        return key_of(x) in self._places

    def _capture(self, x: Array) -> Place:
        if x._storage in self._storages:
            raise self.give_up("takes a view behind the trace's back")
        if self._overlaps.is_written(x):
            raise self.give_up("reads memory that it wrote through another array")
        place = self.adopt(x, node := self.add(nodes.captured, (), {}, hollow(x), x.device), is_outside=True)
        node.args = (place.buffer.root,)
        return place

    def root_of(self, buffer: Buffer) -> Place:
        return self._places[key_of(buffer.root)]

    def node_at(self, place: Place) -> Node:
        buffer, pending = place.buffer, []
        if place.parent is None and buffer.node is not None:
            return buffer.node
        while place.parent is not None and place not in buffer.views:
            pending.append(place)
            place = place.parent
        if buffer.node is None:
            values = ops.cast(buffer.root, buffer.root.dtype)
            buffer.node = self.add(nodes.constant, (values,), {}, hollow(buffer.root), values.device)
        node = buffer.views.get(place, buffer.node)
        for place in reversed(pending):
            op, args, kwargs = place.step
            node = buffer.views[place] = self.add(op, (node, *args), kwargs, place.form, node.device)
        return node

    def _as_nodes(self, arg: Any) -> Any:
        if type(arg) is tuple:
            return tuple(map(self._as_nodes, arg))
        return self.node_at(self.place_of(arg)) if is_array(arg) else arg

    def result(self, node: Node) -> Array:
        """Return an array that stands for a new node."""
        assert node.device is not None
        self.adopt(x := stand_in_for(node._form, node.device), node)
        return x

    # Ops

    def _run_row(self, name: str, args: tuple[Any, ...]) -> Any:
        if self.gave_up is None and name != "is_contiguous":
            try:
                y = self._record_map(name, args) if ROWS[name].formula else None
                return self._record(name, args) if y is None else y
            except NeedsValue as need:
                if need is not self.gave_up:
                    raise
        op, positional, keywords = as_call(name, args)
        return op(*positional, **keywords)

    def _plain(self, arg: Any, role: str) -> Any:
        """Return an argument that is not an operand as values that cannot change."""
        if arg is None or arg is ... or type(arg) in (int, bool, float, str) or role == "device":
            return arg
        if type(arg) is DType or (type(arg) is tuple and _INTEGERS.issuperset(map(type, arg))):
            return arg
        if is_array(arg) and not self._make_known(concrete(arg)):
            raise self.give_up(f"needs {ROWS['item'].needs}")
        if type(arg) is slice:
            return slice(*[self._plain(part, "int") for part in (arg.start, arg.stop, arg.step)])
        if role in ("ints", "key") and hasattr(arg, "__len__") and getattr(arg, "ndim", None) != 0 and len(arg) <= 200:
            return tuple([self._plain(item, role if role == "key" else "int") for item in arg])
        return _CONVERSIONS.get(role, operator.index)(arg)

    def _record_map(self, name: str, args: tuple[Any, ...]) -> Array | None:
        """Record the commonest op in few steps: an elementwise one on numbers and on arrays that the trace has met."""
        operands, forms, device = list(args), list(args), None
        for i, arg in enumerate(args):
            if type(arg) not in (int, float):
                place = self._places.get(key_of(arg)) if is_array(arg) else None
                if place is None or place.buffer.is_known:
                    return None
                operands[i], forms[i], device = self.node_at(place), place.form, arg.device
        if device is None:
            return None
        plan = getattr(BACKENDS["meta"], name)(*forms)
        if name == "pow" and plan.dtype.kind in "iu":
            return None
        return self.result(self.add(getattr(ops, name), tuple(operands), {}, plan, device))

    def _record(self, name: str, given: tuple[Any, ...]) -> Any:
        row, args, arrays = ROWS[name], list[Any](), list["Array"]()
        for role, arg in zip(_ROLES[name], given, strict=True):
            if role is None and type(arg) is tuple:
                arrays += arg
            elif role is None and is_array(arg):
                arrays.append(arg)
            args.append(arg if role is None else self._plain(arg, role))
        op, positional, keywords = as_call(name, tuple(args))
        source = arrays[0].device if arrays else args[-1]
        device = args[1] if name == "transfer" else source
        if source is META or device is META:
            return op(*positional, **keywords)
        places = [self.place_of(x) for x in arrays]
        if name in VIEWS or name == "bitcast":
            if name != "reshape" or not plan_row(name, args)._is_root:
                return self._view(places[0], op, positional, keywords)
            keywords = {"copy": True}
        is_known = self._can_fold(places, args)
        if row.targets:
            return self._write(name, tuple(args), places, is_known)
        if row.needs:
            if all(x.size for x in arrays) and not all(map(self._make_known, arrays)):
                raise self.give_up(f"needs {row.needs}")
            return self._known(op(*positional, **keywords))
        if row.kind == "defdevice":
            plan = getattr(BACKENDS["meta"], name)(*args[:-1], META)
        else:
            plan = plan_row(name, args) if name != "transfer" else plan_row("cast", (args[0], args[0].dtype, True))
        if name == "philox" and (drawn := self._draws.get((args[1], args[2]))):
            shape = args[0] if type(args[0]) is tuple else (args[0],)
            return self.result(self.add(nodes.draw, (shape, *drawn, plan.dtype, device), {}, plan, device))
        plans = plan if type(plan) is tuple else (plan,)
        if is_known and max(y.size for y in plans) <= (_MOST_FILLED if _repeats(name, arrays) else _MOST_FOLDED):
            return self._known(op(*positional, **keywords))
        node = self.add(op, self._as_nodes(positional), keywords, plan, device)
        if nodes.can_fail(node):
            self._check(name, tuple(args), node)
        if type(plan) is not tuple:
            return self.result(node)
        return tuple([self.result(self.add(operator.getitem, (node, i), {}, y, device)) for i, y in enumerate(plan)])

    def _known(self, result: Any) -> Any:
        for x in result if type(result) is tuple else [result] * is_array(result):
            self.adopt(x, None)
        return result

    def _view(self, parent: Place, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Array:
        view: Array = op(*args, **kwargs)
        if view._storage != args[0]._storage:  # the imaginary part of real numbers
            zero = self._known(ops.zeros((), dtype=view.dtype, device=view.device))
            zeros = self._view(self.place_of(zero), ops.broadcast_to, (zero, self.shape_of(args[0])), {})
            return set_scalar(zeros, view)
        if (met := self._places.get(key := key_of(view))) is None:
            self._places[key] = Place(parent.buffer, view, parent, (op, args[1:], kwargs))
        elif met.buffer is not parent.buffer:
            self._coincide(met, parent)
        return view

    def _write(self, name: str, args: tuple[Any, ...], places: list[Place], is_known: bool) -> None:
        target, buffer = args[0], places[0].buffer
        if is_known:
            getattr(ops, name)(*args)
            for place in places[: ROWS[name].targets]:
                place.buffer.node, place.buffer.views = None, {}
            return
        plan_row(name, args)
        if name == "assign" and is_array(args[1]) and key_of(args[1]) == key_of(target):  # the end of `x[key] += y`
            return
        if buffer.is_exported:
            raise self.give_up("writes to memory that it imported or exported")
        if buffer.first and self._overlaps.is_shared(buffer):
            raise self._overlapping("writes to memory that another array shares")
        if ROWS[name].fails_by:
            self._check(name, args, None)
        if name in ("assign", "place", "accumulate"):
            value = (
                args[-1]
                if is_array(args[-1])
                else self._known(ops.full((), args[-1], dtype=target.dtype, device=target.device))
            )
            rest, form = self._as_nodes((*args[1:-1], value)), hollow(buffer.root)
            before = self.node_at(self.root_of(buffer))
            how = structure(form.shape, form._strides)[:2], places[0].views, getattr(ops, name)
            buffer.node = self.add(nodes.written, (before, *how, *rest), {}, form, target.device)
            buffer.is_known, buffer.views, self.pending.holders[buffer.node] = False, {}, buffer
            return
        with self:  # the other writes are pure ops and an assignment
            if name == "update":
                ops.assign(target, getattr(ops, args[1])(target, args[2]))
            elif name == "masked_fill":
                fill = (
                    ops.cast(args[2], target.dtype)
                    if is_array(args[2])
                    else ops.full((), args[2], dtype=target.dtype, device=target.device)
                )
                ops.assign(target, ops.where(args[1], fill, target))
            else:
                run_composed(name, args)

    # What a subclass that runs the call itself adds

    def _check(self, name: str, args: tuple[Any, ...], node: Node | None) -> None:
        """Raise what a row would raise for its values."""

    def shape_of(self, x: Array) -> tuple[Any, ...]:
        return x.shape

    def _can_fold(self, places: list[Place], args: Any) -> bool:
        return all([place.buffer.is_known for place in places])  # noqa: C419

    def _make_known(self, x: Array) -> bool:
        """Return whether an array's memory holds its values, which are then the same in every call."""
        return self.place_of(x).buffer.is_known

    def _decide(self, condition: Node) -> bool:
        return False

    def _coincide(self, met: Place, parent: Place) -> None:
        """Learn that a view of one array from outside has the very elements of another."""

    def _overlapping(self, reason: str) -> BaseException:
        return self.give_up(reason)

    # Events

    def hear(self, method: Callable[..., Any], *details: Any) -> Any:
        try:
            return None if self.gave_up is not None else method(*details)
        except NeedsValue as need:
            if need is not self.gave_up:
                raise
            return None

    def _is_dynamic(self, x: Array) -> bool:
        return x.device is not META and not self.place_of(concrete(x)).buffer.is_known

    def _is_from_outside(self, x: Array) -> bool:
        return x.device is not META and not is_batched(x) and self.place_of(concrete(x)).buffer.first is not None

    def on_literal(self, x: Array, source: Any = None) -> None:
        if x.device is not META:
            self.adopt(x, None)

    def on_read(self, x: Array) -> None:
        if self._is_dynamic(x) and not self._make_known(concrete(x)):
            raise self.give_up("needs the values of an array")

    def on_export(self, x: Array) -> None:
        self.on_read(x)
        if x.device is not META:
            buffer = self.place_of(x).buffer
            buffer.is_exported, buffer.node, buffer.views = True, None, {}

    def on_communicate(self) -> None:
        raise self.give_up("communicates with other ranks")

    def on_branch(self, condition: Array) -> bool | None:
        if not self._is_dynamic(condition):
            return None
        self.outcomes.append(outcome := self._decide(node := self._as_nodes(condition)))
        self.add(nodes.assume, (node, outcome), {}, None, None)
        return outcome

    def on_gradient(self, x: Array) -> None:
        if self._is_from_outside(x):
            raise self.give_up("uses the `grad` of an array from outside")

    def on_tracked_write(self, x: Array) -> None:
        if self._is_from_outside(x):
            raise self.give_up("writes to an array from outside while that is recorded for a gradient")

    def on_rebinding(self) -> None:
        raise self.give_up("gives an array other memory or another layout")

    def on_outside_pick(self) -> None:
        raise self.give_up("writes to one of two arrays that a scalar index linked outside")

    def on_hooked(self, x: object) -> None:
        raise self.give_up("uses an array with its own `__arrayx_dispatch__`")

    def on_saving(self, saved: Saved) -> bool:
        """A program reads shared memory afresh in each call, and nothing else runs meanwhile."""
        return True

    def on_protection(self, saved: Array) -> Array | None:
        """What an earlier graph saved is copied at once, unless the trace has met it."""
        values = concrete(saved)
        return (
            None
            if key_of(values) in self._places or values._storage in self._storages
            else differentiably(copy_of, saved)
        )

    def on_is_traced(self, x: Array) -> bool:
        return self._is_dynamic(x)

    def on_seed(self, stream: Stream) -> None:
        self._seeded[id(stream)] = stream

    def on_reserve(self, stream: Stream, first: int, count: int) -> None:
        if id(stream) not in self._seeded:
            self.pending.reserved[self.add(nodes.reserve, (stream, count), {}, None, None)] = stream.key, first

    def on_draw(self, stream: Stream, key: int, number: int) -> None:
        """Two generators with one seed have the same numbers, so those do not say whose draw it is."""
        self._draws[key, number] = None
        for node, (_, first) in reversed(self.pending.reserved.items()):
            if node.args[0] is stream and (place := (number - first) % 2**64) < node.args[1]:
                self._draws[key, number] = node, place
                return

    def on_generator_state(self, stream: Stream) -> None:
        if id(stream) not in self._seeded:
            raise self.give_up("uses the state of a random generator")
