"""A mode that records ops in place of running them.

The function gets real arrays over memory that is never touched, and the tracer knows each by its storage and layout. So
views need no tracking, the levels above work as ever, and the graph holds just what would have reached the backend. A
write gives its buffer a new node, and a view is taken again from that.

An op on constants runs at once. When the function needs a value, the tracer computes all that it has put off, and lets
the rest of the call run eagerly.
"""

from __future__ import annotations

import operator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._compiler import nodes
from arrayx._compiler.assumptions import Assumptions
from arrayx._compiler.nodes import Node, OtherBranch, evaluate, needed_for, overlap, stand_in_for
from arrayx._conversion import as_scalar, is_array
from arrayx._dtypes import as_dtype, supported_on
from arrayx._ffi import active, hollow, separate
from arrayx._layouts import structure
from arrayx._levels import VIEWS, concrete, copy_of, differentiably, is_batched, plan_row
from arrayx._modes import Mode, as_call
from arrayx._rules.compositions import run_composed
from arrayx._table import ROWS
from arrayx._transforms.anomaly import caller
from arrayx.backend import BACKENDS
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Iterable

    from arrayx._array import Array
    from arrayx._compiler.nodes import Views
    from arrayx._stream import Stream
    from arrayx._transforms.anomaly import Origin
    from arrayx.devices import Device

_VALUE_NEEDS = {
    "item": "needs the value of an array",
    "compress": "needs the length of what a mask selects",
    "coordinates": "needs the number of nonzero elements",
    "repeat_indices": "needs the sum of the counts",
}
FILLS = ("empty", "zeros", "ones", "full")
# In elements. A larger fill costs nothing once it is fused, and a larger constant would hold too much memory.
_MOST_FILLED, _MOST_FOLDED = 1 << 12, 1 << 22


class NeedsValue(TypeError):
    """The function cannot be traced as a whole."""

    def __init__(self, reason: str, origin: Origin) -> None:
        super().__init__(f'{reason} in file "{origin[0]}", line {origin[1]}, which a trace cannot record')
        self.reason, self.origin = reason, origin


class Buffer:
    """One storage, or for an array from outside the trace, its part of one."""

    __slots__ = ("first", "is_exported", "is_known", "node", "root", "views")

    def __init__(self, root: Array, node: Node | None, is_outside: bool = False) -> None:
        self.root, self.node = separate(root, False), node
        self.first = node if is_outside else None
        self.is_known, self.is_exported = node is None, False  # whether its memory holds its values
        self.views: dict[Place, Node] = {}  # of its present value

    @property
    def is_written_outside(self) -> bool:
        return self.first is not None and self.node is not self.first


class Place:
    """A buffer's root, or a view of another place."""

    __slots__ = ("buffer", "form", "parent", "step")

    def __init__(self, buffer: Buffer, x: Array, parent: Place | None = None, step: Any = None) -> None:
        self.buffer, self.form, self.parent, self.step = buffer, hollow(x), parent, step

    @property
    def views(self) -> Views:
        steps, place = [], self
        while place.parent is not None:
            steps.append(place.step)
            place = place.parent
        return tuple(reversed(steps))


def _key(x: Array) -> tuple[Any, ...]:
    return x._storage, x._offset, x.shape, x._strides, x.dtype.name


def _repeats(name: str, arrays: list[Array]) -> bool:
    """Return whether all the elements of the result are the same."""
    return name in FILLS or (
        (name == "cast" or ROWS[name].formula is not None) and not any(any(x._strides) for x in arrays)
    )


def _narrowed(form: Any, device: Device) -> Any:
    """Return a plan in the dtypes that its device has."""
    if type(form) is tuple:
        return tuple([_narrowed(each, device) for each in form])
    dtype = supported_on(form.dtype, device)
    return form if dtype is form.dtype else BACKENDS["meta"].cast(form, dtype, False)


def _overwrite(buffer: Buffer, values: Array | int) -> None:
    """The values that graphs had saved were copied when the write was recorded."""
    BACKENDS[buffer.root.device.type].assign(buffer.root, values)


class Tracer(Mode):
    _only_observes = True

    def __init__(self, *, may_give_up: bool, outcomes: tuple[bool, ...] = ()) -> None:
        """`outcomes` are those of the first branches; the later ones are taken to be false."""
        self.may_give_up = may_give_up
        self.gave_up: NeedsValue | None = None
        self.nodes: list[Node] = []
        self.buffers: list[Buffer] = []
        self.outside: list[Buffer] = []
        self.assumptions = Assumptions()
        self.originals: dict[int, Array] = {}  # the arguments, by the `id` of what stands in for them
        self.reserved: dict[Node, tuple[int, int]] = {}
        self._forced, self._seeded = outcomes, dict[int, object]()
        self._places: dict[tuple[Any, ...], Place] = {}
        self._storages: set[int] = set()  # all but the captured ones

    # Buffers and their nodes

    def add(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any], form: Any, device: Device | None) -> Node:
        form = form if device is None or device._has_float64 else _narrowed(form, device)
        self.nodes.append(node := Node(op, args, kwargs, form, device))
        return node

    def adopt(self, x: Array, node: Node | None, *, is_outside: bool = False) -> Place:
        self.buffers.append(buffer := Buffer(x, node, is_outside))
        if is_outside:
            self.outside.append(buffer)
        if node is None or node.op is not nodes.captured:
            self._storages.add(x._storage)
        place = self._places[_key(x)] = Place(buffer, x)
        return place

    def place_of(self, x: Array) -> Place:
        place = self._places.get(_key(x))
        if x._storage not in self._storages:
            self.assumptions.watch_array(x)
        if place is not None:
            return place
        if x._storage in self._storages:
            raise self.give_up("takes a view behind the trace's back")
        if any(other.is_written_outside and overlap([x, other.root], [0]) for other in self.outside):
            raise self.give_up("reads memory that it wrote through another array")
        place = self.adopt(x, node := self.add(nodes.captured, (), {}, hollow(x), x.device), is_outside=True)
        node.args = (place.buffer.root,)
        return place

    def root_of(self, buffer: Buffer) -> Place:
        return self._places[_key(buffer.root)]

    def forget_after(self, kept: list[Node]) -> None:
        """Drop all but some of the first nodes, and the buffers that came with the others."""
        known = set(kept)
        self.buffers = [b for b in self.buffers if b.is_known or b.first or b.node in known]
        for buffer in self.buffers:
            buffer.node, buffer.views = None if buffer.is_known else buffer.node, {}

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
        if is_array(arg) and not self.place_of(concrete(arg)).buffer.is_known:
            raise self.give_up(_VALUE_NEEDS["item"])
        if type(arg) is slice:
            return slice(*[self._plain(part, "int") for part in (arg.start, arg.stop, arg.step)])
        if role in ("ints", "key") and hasattr(arg, "__len__") and getattr(arg, "ndim", None) != 0 and len(arg) <= 200:
            return tuple([self._plain(item, role if role == "key" else "int") for item in arg])
        convert = {"dtype": as_dtype, "scalar": as_scalar, "float": float, "bool": bool}.get(role, operator.index)
        return convert(arg)

    def _record_map(self, name: str, args: tuple[Any, ...]) -> Array | None:
        """Record the commonest op in few steps: an elementwise one on numbers and on the trace's own results."""
        operands, forms, device = list(args), list(args), None
        for i, arg in enumerate(args):
            if type(arg) not in (int, float):
                place = self._places.get(_key(arg)) if is_array(arg) and arg._storage in self._storages else None
                if place is None or place.buffer.is_known:
                    return None
                operands[i], forms[i], device = self.node_at(place), place.form, arg.device
        if device is None:
            return None
        plan = getattr(BACKENDS["meta"], name)(*forms)
        return self.result(self.add(getattr(ops, name), tuple(operands), {}, plan, device))

    def _record(self, name: str, given: tuple[Any, ...]) -> Any:
        row, args, arrays = ROWS[name], list[Any](), list["Array"]()
        for param, arg in zip(row.params, given, strict=True):
            if param.role in ("array", "operand", "arrays"):
                arrays += arg if param.role == "arrays" else [arg] * is_array(arg)
            args.append(arg if param.role in ("array", "operand", "arrays") else self._plain(arg, param.role))
        op, positional, keywords = as_call(name, tuple(args))
        source = arrays[0].device if arrays else args[-1]
        device = args[1] if name == "transfer" else source
        if META in (source, device):
            return op(*positional, **keywords)
        places = [self.place_of(x) for x in arrays]
        if name in VIEWS or name == "bitcast":
            if name != "reshape" or not plan_row(name, args)._is_root:
                return self._view(places[0], op, positional, keywords)
            keywords = {"copy": True}
        is_known = all(place.buffer.is_known for place in places)
        if row.targets:
            return self._write(name, tuple(args), places, is_known)
        if name in _VALUE_NEEDS:
            if not is_known and all(x.size for x in arrays):
                raise self.give_up(_VALUE_NEEDS[name])
            return self._known(op(*positional, **keywords))
        if row.kind == "defdevice":
            plan = getattr(BACKENDS["meta"], name)(*args[:-1], META)
        else:
            plan = plan_row(name, args) if name != "transfer" else plan_row("cast", (args[0], args[0].dtype, True))
        if name == "philox" and (drawn := self._drawn(args[1], args[2])):
            return self.result(self.add(nodes.draw, (plan.shape, *drawn, plan.dtype, device), {}, plan, device))
        plans = plan if type(plan) is tuple else (plan,)
        if is_known and max(y.size for y in plans) <= (_MOST_FILLED if _repeats(name, arrays) else _MOST_FOLDED):
            return self._known(op(*positional, **keywords))
        node = self.add(op, self._as_nodes(positional), keywords, plan, device)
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
            return self._view(self.place_of(zero), ops.broadcast_to, (zero, view.shape), {})
        if _key(view) not in self._places:
            self._places[_key(view)] = Place(parent.buffer, view, parent, (op, args[1:], kwargs))
        return view

    def _write(self, name: str, args: tuple[Any, ...], places: list[Place], is_known: bool) -> None:
        target, buffer = args[0], places[0].buffer
        if is_known:
            getattr(ops, name)(*args)
            for place in places[: ROWS[name].targets]:
                place.buffer.node, place.buffer.views = None, {}
            return
        plan_row(name, args)
        if name == "assign" and is_array(args[1]) and _key(args[1]) == _key(target):  # the end of `x[key] += y`
            return
        if buffer.is_exported or (
            buffer.first
            and any(other is not buffer and overlap([buffer.root, other.root], [0]) for other in self.outside)
        ):
            raise self.give_up("writes to memory that another array shares")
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
            buffer.is_known, buffer.views = False, {}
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

    def _drawn(self, key: int, number: int) -> tuple[Node, int] | None:
        for node, (own, first) in reversed(self.reserved.items()):
            if (key - own) % 2**64 == 0 and (number - first) % 2**64 < node.args[1]:
                return node, (number - first) % 2**64
        return None

    # Events

    def _hear(self, event: str, *details: Any) -> Any:
        if event == "gradient" and self.gave_up is not None:
            return self.originals.get(id(details[0]))
        if self.gave_up is not None:
            return None
        try:
            return getattr(self, f"_on_{event}")(*details)
        except NeedsValue as need:
            if need is not self.gave_up:
                raise
            return self._hear(event, *details)

    def _is_dynamic(self, x: Array) -> bool:
        return x.device is not META and not self.place_of(concrete(x)).buffer.is_known

    def _on_literal(self, x: Array) -> None:
        if x.device is not META:
            self.adopt(x, None)

    def _on_read(self, x: Array) -> None:
        if self._is_dynamic(x):
            raise self.give_up("needs the values of an array")

    def _on_export(self, x: Array) -> None:
        self._on_read(x)
        if x.device is not META:
            buffer = self.place_of(x).buffer
            buffer.is_exported, buffer.node, buffer.views = True, None, {}

    def _on_communicate(self) -> None:
        raise self.give_up("communicates with other ranks")

    def _on_truth(self, x: Array) -> None:
        """Libraries take this error to mean that arrays are lazy, and go another way."""
        if not is_batched(x) and self._is_dynamic(x):
            raise NeedsValue("takes the truth of an array", caller())

    def _on_branch(self, condition: Array) -> bool | None:
        if not self._is_dynamic(condition):
            return None
        outcome = self._forced[len(self.assumptions.outcomes) :][:1] == (True,)
        self.assumptions.outcomes.append(outcome)
        self.add(nodes.assume, (self._as_nodes(condition), outcome), {}, None, None)
        return outcome

    def _on_gradient(self, x: Array) -> None:
        if x.device is not META and not is_batched(x) and self.place_of(concrete(x)).buffer.first is not None:
            raise self.give_up("uses the `grad` of an array from outside")

    def _on_tracked_write(self, x: Array) -> None:
        if x.device is not META and not is_batched(x) and self.place_of(concrete(x)).buffer.first is not None:
            raise self.give_up("writes to an array from outside while that is recorded for a gradient")

    def _on_module(self, module: object) -> None:
        self.assumptions.watch(module)

    def _on_rebinding(self) -> None:
        raise self.give_up("gives a parameter other memory")

    def _on_hooked(self, x: object) -> None:
        raise self.give_up("uses an array with its own `__arrayx_dispatch__`")

    def _on_saving(self) -> bool:
        """A program reads shared memory afresh in each call, and nothing else runs meanwhile."""
        return True

    def _on_protection(self, saved: Array) -> Array | None:
        """What an earlier graph saved is copied at once, unless the trace has met it."""
        values = concrete(saved)
        return (
            None
            if _key(values) in self._places or values._storage in self._storages
            else differentiably(copy_of, saved)
        )

    _on_is_traced = _is_dynamic

    def _on_seed(self, stream: Stream) -> None:
        self._seeded[id(stream)] = stream

    def _on_reserve(self, stream: Stream, first: int, count: int) -> None:
        if id(stream) not in self._seeded:
            self.reserved[self.add(nodes.reserve, (stream, count), {}, None, None)] = stream.key, first

    def _on_generator_state(self, stream: Stream) -> None:
        if id(stream) not in self._seeded:
            raise self.give_up("uses the state of a random generator")

    # Computing after all

    def give_up(self, reason: str, origin: Origin | None = None) -> NeedsValue:
        """Do all that was put off, if that is allowed, and return the exception that leads out of the tracer."""
        need = NeedsValue(reason, origin or caller())
        if self.may_give_up:
            self.may_give_up = False
            with suppress(OtherBranch):
                changed = [b for b in self.buffers if b.is_written_outside or self._has_escaped(b)]
                self._fill(changed, [node for node in self.nodes if node.op is nodes.assume])
                self.gave_up = need
        return need

    @staticmethod
    def _has_escaped(buffer: Buffer) -> bool:
        return buffer.first is None and not buffer.is_known and buffer.root._sharers > 1

    def has_made_state(self) -> bool:
        """Return whether the function kept a constant or a written array, which a later call would find there."""
        own = [buffer for buffer in self.buffers if buffer.first is None and buffer.root._sharers > 1]
        return any(b.is_known or (b.node and (b.node.op is nodes.written or b.node.name in FILLS)) for b in own)

    def _fill(self, buffers: list[Buffer], checks: Iterable[Node] = ()) -> None:
        wanted = [buffer.node for buffer in buffers if buffer.node]
        given: dict[Node, Any] = {b.first: b.root for b in self.outside if b.first} | self.reserved
        modes, active.modes = active.modes, tuple(mode for mode in active.modes if not isinstance(mode, Tracer))
        try:
            values = evaluate(needed_for(self.nodes, [*wanted, *checks], given), given, wanted)
            for buffer, x in zip(buffers, values, strict=True):
                _overwrite(buffer, x)
        finally:
            active.modes = modes

    def fill_escaped(self) -> None:
        """Give their values to the arrays that the function left behind, such as in a list or an attribute."""
        escaped = list(filter(self._has_escaped, self.buffers))
        try:
            self._fill(escaped)
        except Exception:  # the call itself will meet this error, and the arrays before it must still be whole
            for buffer in escaped:
                _overwrite(buffer, 0)
                with suppress(Exception):
                    self._fill([buffer])

    def give_back_draws(self) -> None:
        for node, (_, first) in reversed(self.reserved.items()):
            node.args[0].give_back(first, node.args[1])
