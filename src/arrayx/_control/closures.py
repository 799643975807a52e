"""Tracing bodies, and making operands of what they use from outside."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._control.bodies import Body, dense, input_like, row_major
from arrayx._control.calls import Called
from arrayx._control.effects import Snapshot, reachable
from arrayx._control.following import Following
from arrayx._control.recorder import Closed, Lessons, Recorder, Slot, Unobserved
from arrayx._dispatch.levels import concrete, detach, is_differentiated, local
from arrayx._dispatch.modes import apart_from_modes
from arrayx._ffi import overlap, set_scalar
from arrayx._graph.hosts import Host, Unrolled, current_host
from arrayx._observer import known
from arrayx._observer.frames import users_line
from arrayx._operands.conversion import is_array

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Sequence

    from arrayx._base.typing import Array
    from arrayx._control.calls import Listed
    from arrayx._graph.nodes import Node

    Flat = Callable[..., Sequence[Array]]


class Trace(NamedTuple):
    inputs: list[Node]
    outputs: list[Node]
    nodes: list[Node]
    cuts: set[Node]
    closed: dict[Hashable, Closed]
    held: list[Array]
    is_checkpointed: bool


def slot_of(x: Array, *, is_carried: bool = True) -> Slot:
    """A carried array is row-major. Any other keeps the order of its axes."""
    return Slot(apart_from_modes(row_major if is_carried else dense, x), x.device, x._is_scalar)


def item_of(x: Array) -> Slot:
    form = apart_from_modes(lambda: ops.empty(x.shape[1:], dtype=x.dtype, device="meta"))
    return Slot(form, x.device, x.ndim == 1)


def guard(root: Host, sources: Sequence[Any]) -> tuple[AbstractContextManager[None], Snapshot | None]:
    if not sources:
        return root.quietly(), None
    with root.quietly():
        snapshot = Snapshot([*sources, *root.kept()], root.is_outside, not root.observes)
    if snapshot.hidden is not None and not isinstance(root, Unobserved):
        raise Unrolled(f"can come to a {snapshot.hidden.__name__}, whose state is hidden", users_line())
    return root.watching(), snapshot


def _pass(recorder: Recorder, function: Flat, slots: Sequence[Slot], sources: Sequence[Any]) -> Trace:
    watching, snapshot = guard(recorder.root, sources)
    try:
        with watching:
            inputs, outputs = recorder.record(function, slots)
    except Exception as raised:  # which the body will raise again, if it comes to run
        raise recorder.failure or Unrolled(f"raises {raised!r}", users_line()) from None
    finally:
        with recorder.root.quietly():
            has_changed = snapshot is not None and snapshot.restore()
    if recorder.failure or (has_changed and not isinstance(recorder.root, Unobserved)):  # else only its forms count
        raise recorder.failure or Unrolled("changes a Python object", users_line())
    return Trace(
        inputs, outputs, recorder.nodes, recorder.cuts, recorder.closed, recorder.held, recorder.is_checkpointed
    )


def trace(function: Flat, slots: Sequence[Slot], sources: Sequence[Any], follows: bool) -> Trace:
    """Record a function of flat arrays, or raise `Unrolled`. Either way it has had no effect.

    `sources` are the user's objects whose code it runs. Unless it `follows`, no derivative is expected.
    """
    lessons = Lessons(follows)
    while True:
        recorder = Recorder(lessons)
        recorder.level = Following(recorder, call_within) if lessons.follows else None
        try:
            found = _pass(recorder, function, slots, sources)
            if not recorder.is_stale:
                return found
        except Unrolled:
            if not recorder.is_stale:
                raise
        finally:
            vars(recorder).clear()  # it and its level point to each other, and it holds the function's arrays


def _may_overlap(first: Array, second: Array) -> bool:
    first, second = concrete(first), concrete(second)
    if first._storage == second._storage:
        return True
    return not (first._is_pending or second._is_pending) and overlap((first, second), (0,))


class Closure:
    """All that some bodies use from outside. What any of them changes is *state*, which they take and return."""

    def __init__(self, traces: Sequence[Trace]) -> None:
        self._traces = traces
        self._state: dict[Hashable, Closed] = {}
        self._fixed: dict[Hashable, Closed] = {}
        self._recorded: set[Hashable] = set()
        arrays = {}
        for each in traces:
            for key, closed in each.closed.items():
                if closed.first is not None:
                    (self._fixed if closed.last is None else self._state)[key] = closed
                if closed.is_recorded:
                    self._recorded.add(key)
                if is_array(closed.source):
                    arrays[key] = closed.source
        self._fixed = {key: closed for key, closed in self._fixed.items() if key not in self._state}
        for key in arrays.keys() & self._state.keys():
            if any(_may_overlap(arrays[key], x) for other, x in arrays.items() if other != key):
                raise Unrolled("writes to one of two arrays from outside that share memory", users_line())
        held = [x for each in traces for x in each.held]
        if any(_may_overlap(arrays[key], x) for key in arrays.keys() & self._state.keys() for x in held):
            raise Unrolled("writes to an array that a function with custom rules closes over", users_line())
        self.count = len(self._state)

    def clocks(self, first: int) -> frozenset[int]:
        """Return the places of the streams' positions, if the state begins at this one."""
        return frozenset(i for i, closed in enumerate(self._state.values(), first) if not is_array(closed.source))

    def body(self, place: int = 0, carried: int = 0) -> Body:
        """The state follows so many of its arguments and of its results. The fixed arrays come last."""
        inputs, outputs, graph, cuts, closed, _, is_checkpointed = self._traces[place]

        def first(key: Hashable, like: Closed) -> Node:
            assert like.first is not None
            return (key in closed and closed[key].first) or input_like(like.first)

        state, fixed = ([first(*pair) for pair in each.items()] for each in (self._state, self._fixed))
        pairs = zip(self._state, state, strict=True)
        changed = [(key in closed and closed[key].last) or node for key, node in pairs]
        return Body(
            [*inputs[:carried], *state, *inputs[carried:], *fixed],
            graph,
            [*outputs[:carried], *changed, *outputs[carried:]],
            cuts,
            is_checkpointed=is_checkpointed,
        )

    @staticmethod
    def _operand(closed: Closed) -> Array:
        if is_array(closed.source):
            return closed.source
        if (host := current_host()) is None:
            raise Unrolled("draws random numbers", users_line())
        return host.member(closed.device) if closed.source is None else host.position_of(closed.source, closed.device)

    def state(self) -> list[Array]:
        return list(map(self._operand, self._state.values()))

    def fixed(self) -> list[Array]:
        return list(map(self._operand, self._fixed.values()))

    def store(self, host: Host, results: Sequence[Array]) -> None:
        for (key, closed), y in zip(self._state.items(), results, strict=True):
            if not is_array(x := closed.source):
                host.move(x, y)
            elif key in self._recorded or not is_differentiated(x):
                ops.assign(x, y)
            else:
                ops.assign(set_scalar(detach(x), False), detach(y))


def derive(
    functions: Sequence[Flat], slots: Sequence[Slot], sources: Sequence[Any], operands: Sequence[Array]
) -> tuple[list[Body], list[Array]]:
    """Record bodies that a rule makes of others. Also return the arrays that they take after their arguments."""
    follows = any(map(is_differentiated, operands))
    closure = Closure([trace(function, slots, sources, follows) for function in functions])
    if closure.count:
        raise Unrolled("has a custom rule that writes or draws", users_line())
    return [closure.body(place) for place in range(len(functions))], closure.fixed()


def call_within(
    primal: Listed, again: Listed, inputs: Sequence[Array], sources: list[Any], is_steep: bool
) -> Sequence[Array]:
    """Record a call. `again` makes it anew, under whatever levels there are then."""
    recorder = local.state.fence
    assert isinstance(recorder, Recorder)
    with recorder.root.quietly():
        held = [x for x, nature in reachable(sources, _never, True) if nature == known.ARRAY]
    if any(x._tracker is not None or recorder.is_enclosed(x) for x in held):
        raise recorder.give_up(
            "has a function with custom rules that closes over an array of its own, or a tracked one"
        )
    recorder.hold(held)
    traced = trace(lambda *arrays: primal(arrays), list(map(slot_of, inputs)), sources, False)
    closure = Closure([traced])
    if closure.count or any(closed.is_written for closed in traced.closed.values()):
        raise recorder.give_up("has a function with custom rules that writes or draws")
    called = Called(body := closure.body(), again, len(inputs), sources, is_steep)
    if any(node.op.__name__ == "written" and node.args[0] in body.inputs for node in body.nodes):
        raise recorder.give_up("has a function with custom rules that writes to its arguments")
    operands = tuple(map(recorder.local, (*inputs, *closure.fixed())))
    forms = [slot_of(y._form).form for y in body.outputs]
    devices, level = [y.device for y in body.outputs if y.device], recorder.level
    if level is None or level.rank < local.state.cutoff or not any(map(level.owns, operands)):
        return recorder.record_op(called, (operands if level is None else level.unwrap(operands),), forms, devices)
    results = level.recording(recorder.record_op, called, (level.operand(operands),), forms, devices)
    return [level.track(y) if y.dtype.kind in "fc" else y for y in results]


def _never(thing: object) -> bool:
    return False
