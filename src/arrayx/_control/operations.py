"""What loops, branches and callbacks share: the way down through the levels, each of which applies a rule."""

from __future__ import annotations

import operator
from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._control.bodies import STEEP, TRACKED, UNTRACKED, Body, Composite, row_major
from arrayx._control.closures import derive
from arrayx._control.following import Following
from arrayx._control.recorder import Recorder, Slot
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import Level, local, unmasked
from arrayx._dispatch.modes import apart_from_modes
from arrayx._dtypes import HALVES, float32
from arrayx._ffi import backend_among
from arrayx._graph import nodes
from arrayx._graph.hosts import Unrolled, current_host
from arrayx._graph.nodes import Node
from arrayx._observer.frames import users_line
from arrayx._rules.rule import Form, as_dtype_of, form_of, zeros_for
from arrayx._rules.zeros import unused_for
from arrayx._transforms import graph as records
from arrayx._transforms.batch import Batch
from arrayx._transforms.cotangents import as_array
from arrayx._transforms.forward import Forward
from arrayx._transforms.nodes import SavedTuple
from arrayx._transforms.reverse import Reverse

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence
    from typing import TypeVar

    from arrayx._base.typing import Array
    from arrayx._rules.rule import Shaped
    from arrayx.devices import Device

    _Item = TypeVar("_Item")
    Arrays = Sequence[Array]
    # Takes the residuals, a cotangent for each tracked result, and by their places, sums for some operands to add to.
    # Returns a cotangent or a sum for each operand, or None.
    Pullback = Callable[[Arrays, Arrays, Mapping[int, Array]], Sequence[Array | None]]


def chosen(items: Iterable[_Item], marks: Iterable[int]) -> list[_Item]:
    return [item for item, mark in zip(items, marks, strict=True) if mark]


def spread(items: Iterable[_Item], marks: Iterable[int]) -> list[_Item | None]:
    """Undo `chosen`."""
    remaining = iter(items)
    return [next(remaining) if mark else None for mark in marks]


def split(items: Sequence[_Item], *counts: int) -> list[list[_Item]]:
    """Return so many items in turn, and then the rest."""
    parts, start = [], 0
    for count in counts:
        parts.append(list(items[start : start + count]))
        start += count
    return [*parts, list(items[start:])]


def slot_like(node: Node) -> Slot:
    assert node.device is not None
    return Slot(apart_from_modes(row_major, node._form), node.device)


def nothing_for(form: Shaped, mark: int) -> Array:
    """Return a cotangent that nothing has added to."""
    return unused_for(form) if mark == STEEP else zeros_for(form)


class Sums:
    """The tracked operands from some place on, whose cotangents each turn adds to."""

    def __init__(self, operands: Arrays, marks: list[int], first: int) -> None:
        self._places = [(i, form_of(operands[i]), marks[i]) for i in range(first, len(marks)) if marks[i]]

    def __len__(self) -> int:
        return len(self._places)

    def first(self, given: Mapping[int, Array]) -> list[Array]:
        """A sum for half precision is kept in float32."""
        return [
            given[i]
            if i in given
            else nothing_for(form._replace(dtype=float32) if form.dtype in HALVES else form, mark)
            for i, form, mark in self._places
        ]

    def last(self, totals: Arrays) -> list[Array]:
        return [as_dtype_of(total, form.dtype) for total, (_, form, _) in zip(totals, self._places, strict=True)]


class Operation(Composite):
    forms: Sequence[Array]  # of the results, on `meta`
    devices: Sequence[Device]
    summed: int  # the first operand whose cotangent is added to a sum
    skips_unused = False  # its pullback takes None for the cotangent of a result that nothing has used

    @abstractmethod
    def call(self, operands: tuple[Any, ...]) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """Return its op in `_graph/control.py`, and that op's arguments."""

    @abstractmethod
    def batched(self, level: Batch, operands: Arrays, marks: list[int]) -> Arrays:
        """Return the results. They and the operands have a leading axis where the level tracks them."""

    @abstractmethod
    def pushed(self, operands: Arrays, tangents: Sequence[Array | None]) -> tuple[Arrays, Arrays]:
        """Return the results, and the tangents of those that are tracked."""

    @abstractmethod
    def linearized(self, level: Reverse, operands: Arrays, marks: list[int]) -> tuple[Arrays, Arrays, Pullback]:
        """Return the results, the arrays that the pullback needs, and the pullback, which holds no arrays."""

    def lowered(self, operands: tuple[Node, ...], like: Node, graph: list[Node]) -> Sequence[Node]:
        op, args = self.call(operands)
        graph.append(node := Node(op, args, {}, like._form, like.device))
        items = [Node(operator.getitem, (node, i), {}, y, self.devices[i]) for i, y in enumerate(like._form)]
        graph += items
        return items

    def __call__(self, operands: Arrays) -> Arrays:
        state = local.state
        operands = tuple(operands if state.fence is None else map(state.fence.local, operands))
        level = backend_among(operands)
        if not isinstance(level, Level):
            return self.record(operands)
        if not level.alive:
            raise level.escaped()
        if isinstance(level, Batch):
            marks = [int(level.owns(x)) for x in operands]
            pairs = zip(
                unmasked(self.batched, level, level.unwrap(operands), marks), self.flow(marks, True), strict=True
            )
            return [level.track(y, owned=False) if mark else y for y, mark in pairs]
        marks = [UNTRACKED if not level.owns(x) else STEEP if x._tracker.is_steep else TRACKED for x in operands]
        if level.rank < state.cutoff or not any(result_marks := self.flow(marks, False)):
            return self(level.unwrap(operands))
        if isinstance(level, Following):
            results = level.recording(self.record, level.operand(operands))
            return [level.track(y) if mark else y for y, mark in zip(results, result_marks, strict=True)]
        if isinstance(level, Reverse):
            return self._in_reverse(level, operands, marks, result_marks)
        assert isinstance(level, Forward)
        return self._forward(level, operands, result_marks)

    def record(self, operands: tuple[Array, ...]) -> Arrays:
        """Return the results for operands that no level tracks."""
        host = current_host()
        if isinstance(host, Recorder):
            return host.record_op(self, (operands,), self.forms, self.devices)
        if host is None:
            op, args = self.call(operands)
            return apart_from_modes(op, *args)  # type: ignore[no-any-return]
        with host.quietly():
            return host.record_op(*apart_from_modes(self.call, operands), self.forms, self.devices, self.can_fail)

    def _forward(self, level: Forward, operands: tuple[Array, ...], marks: list[int]) -> Arrays:
        if level._has_probes:
            raise Unrolled("follows repeated eigenvalues", users_line())
        results, tangents = self.pushed(level.unwrap(operands), list(map(level.tangent_of, operands)))
        level.is_steep |= STEEP in marks
        return [y if t is None else level.track(y, t) for y, t in zip(results, spread(tangents, marks), strict=True)]

    def _in_reverse(self, level: Reverse, operands: tuple[Array, ...], marks: list[int], found: list[int]) -> Arrays:
        if self.sources:
            listeners.on_callback()
        inner = level.unwrap(operands)
        results, residuals, pullback = self.linearized(level, inner, marks)
        record = _Record(results[0], [level.node_of(x) if level.owns(x) else None for x in operands])
        record.operation, record.level, record.pullback = self, level, pullback
        record.forms, record.marks, record.result_marks = list(map(form_of, results)), marks, found
        record.operands = SavedTuple(inner if level.rank == 0 or level.has_repeats else ())
        record.residuals = SavedTuple(residuals)
        tracked = list(results)
        for place in chosen(range(len(found)), found):
            output = records.Output(results[place], record, place)
            output.is_steep = found[place] == STEEP
            tracked[place] = level.track(results[place], output)
        return tracked


class _Record(records.Node):
    """An operation's place in the graph of reverse mode."""

    __slots__ = ("forms", "level", "marks", "operands", "operation", "pullback", "residuals", "result_marks")
    name, adds_to_sums = "a loop or a branch", True
    forms: list[Form]
    level: Reverse
    marks: list[int]
    operands: SavedTuple  # only where its backward pass may be recorded
    operation: Operation
    pullback: Pullback
    residuals: SavedTuple
    result_marks: list[int]

    def backward(self, total: Any, rewrap: records.Rewrap) -> Sequence[Any]:
        return self._pull(total, rewrap, {})

    def backward_onto(self, total: Any, rewrap: records.Rewrap, sums: dict[records.Node, Any]) -> Sequence[Any]:
        """So a loop within a loop that reads a few elements of a large array costs only those."""
        places = {
            parent: place
            for place, parent in enumerate(self.parents or ())
            if place >= self.operation.summed and parent in sums and parent and parent.dtype not in HALVES
        }
        parts = list(self._pull(total, rewrap, {place: as_array(sums[parent]) for parent, place in places.items()}))
        for parent, place in places.items():
            sums[parent], parts[place] = parts[place], None
        return parts

    def _pull(self, total: Any, rewrap: records.Rewrap, sums: Mapping[int, Array]) -> Sequence[Any]:
        triples = zip(total, self.forms, self.result_marks, strict=True)
        fills = not self.operation.skips_unused
        cotangents = [nothing_for(form, mark) if g is None and fills else g for g, form, mark in triples if mark]
        try:
            if rewrap is None:
                return self.pullback(self.residuals.value, cotangents, sums)
            pairs = zip(self.operands.value, self.parents or (), strict=True)
            operands = [x if parent is None else rewrap(x, parent) for x, parent in pairs]
            _, residuals, pullback = self.operation.linearized(self.level, operands, self.marks)
            return pullback(residuals, cotangents, sums)
        except Unrolled as why:
            message = f"the backward pass of a compiled loop or branch {why.reason}; call the function without compile"
            raise error(TypeError, message) from None

    def free(self) -> None:
        self.parents = None
        del self.operands, self.residuals, self.pullback, self.operation


# One turn of a body under each kind of level


def run_batched(
    body: Body, size: int, mask: Array | None, marks: list[int], wanted: list[int], arrays: Arrays
) -> Arrays:
    """Return the outputs, with a leading axis where that is `wanted`."""
    level = Batch(size, draws_apart=False)
    level.mask = mask
    with level:
        outputs = body.run([level.track(x, owned=False) if m else x for x, m in zip(arrays, marks, strict=True)])
        return [level.members_of(y) if mark else y for y, mark in zip(outputs, wanted, strict=True)]


def run_pushed(
    body: Body, wanted: list[int], arrays: Arrays, tangents: Sequence[Array | None]
) -> tuple[Arrays, Arrays]:
    """Return the outputs, and the tangents of those that are `wanted`."""
    level = Forward("jvp")
    with level:
        outputs = body.run([x if t is None else level.track(x, t) for x, t in zip(arrays, tangents, strict=True)])
        changes = [unused_for(y) if (t := level.tangent_of(y)) is None else t for y in chosen(outputs, wanted)]
    return level.unwrap(tuple(outputs)), changes


class Joint:
    """A body and its backward pass, as one body.

    It takes the inputs, the cotangents of the tracked outputs, the sums for the tracked inputs from `summed` on, and
    then `extras`. It gives the outputs, and the cotangent or the new sum of each tracked input.
    """

    def __init__(
        self, level: Reverse, body: Body, marks: list[int], wanted: list[int], summed: int, operands: Arrays
    ) -> None:
        self._kind, self._source, self._marks, self._wanted = (type(level), level.transform), body, marks, wanted
        self._summed = sum(map(bool, marks[:summed]))
        slots = [Slot(node._form, node.device) for node in body.inputs if node.device]
        slots += map(slot_like, chosen(body.outputs, wanted))
        for form, device, *_ in map(slot_like, chosen(body.inputs, marks)[self._summed :]):
            slots.append(Slot(apart_from_modes(ops.cast, form, float32) if form.dtype in HALVES else form, device))
        (self.body,), self.extras = derive([self._run], slots, body.sources, operands)
        self.cotangents = self.body.inputs[len(body.inputs) : len(slots)]
        self.linear = set(self.cotangents)  # the nodes of the backward pass
        for node in self.body.nodes:
            if not self.linear.isdisjoint(node.operands):
                self.linear.add(node)
                if node.op is nodes.assume:
                    raise Unrolled("has a derivative that branches on values", users_line())

    def _run(self, *arrays: Array) -> Arrays:
        inputs, cotangents, sums = split(arrays, len(self._marks), sum(map(bool, self._wanted)))
        level, leaves = self._kind[0](self._kind[1]), [records.Leaf(x) for x in chosen(inputs, self._marks)]
        for leaf, mark in zip(leaves, filter(None, self._marks), strict=True):
            leaf.is_steep = mark == STEEP
        with level:
            pairs = zip(inputs, spread(leaves, self._marks), strict=True)
            outputs = self._source.run([x if leaf is None else level.track(x, leaf) for x, leaf in pairs])
        # A leaf that starts with its sum is added to in place.
        totals = dict(zip(leaves[self._summed :], sums, strict=True))
        seeds: list[tuple[records.Node, Array]] = [(leaf, g) for leaf, g in totals.items() if g.dtype is leaf.dtype]
        ends = zip(chosen(outputs, self._wanted), cotangents, strict=True)
        found = level.backpropagate(
            [*seeds, *[(level.node_of(y), g) for y, g in ends if level.owns(y)]], retain=False, is_part=True
        )
        parts = [found[leaf] if leaf in found else nothing_for(leaf, STEEP * leaf.is_steep) for leaf in leaves]
        for place, leaf in enumerate(leaves):
            if leaf in totals and totals[leaf].dtype is not leaf.dtype:
                parts[place] = totals[leaf] + parts[place]
        return [*level.unwrap(tuple(outputs)), *parts]

    def forward(self) -> Body:
        """Return a body from the inputs and the extras to the outputs. It checks what the rules assume."""
        inputs, graph = (
            [node for node in each if node not in self.linear] for each in (self.body.inputs, self.body.nodes)
        )
        return Body(inputs, graph, self.body.outputs[: len(self._source.outputs)], self.body.cuts)

    def backward(self) -> Body:
        """Return a body with the same inputs, which gives only the cotangents."""
        whole, outputs = self.body, self.body.outputs[len(self._source.outputs) :]
        return Body(whole.inputs, whole.nodes, outputs, whole.cuts, has_checks=False)
