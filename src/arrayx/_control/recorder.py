"""The tracer of one body. It stands above the running levels, so each array from outside is an opaque input.

It takes the place of the thread's modes, and is the fence to which the levels hand their ops. Where derivatives may be
wanted, a level of its own tracks the inputs, which shows the nodes that `detach` and `no_grad` cut off.
"""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from arrayx import ops
from arrayx._control.bodies import dense
from arrayx._control.following import Following
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import copy_of, differentiably, local, new_rank, run_row, trackers
from arrayx._dispatch.modes import apart_from_modes, as_call
from arrayx._ffi import Handle, active, set_scalar
from arrayx._graph import nodes
from arrayx._graph.buffers import key_of
from arrayx._graph.hosts import MOST_UNROLLED, Clock, Host, Unrolled, current_host, position_form
from arrayx._observer.frames import users_line
from arrayx._table import ROWS
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Sequence

    from arrayx._base.callers import Origin
    from arrayx._base.typing import Array
    from arrayx._graph.nodes import Node
    from arrayx.devices import Device
    from arrayx.random._stream import Stream

_Result = TypeVar("_Result")


class Slot(NamedTuple):
    """An argument of a body."""

    form: Array
    device: Device
    is_scalar: bool = False
    is_followed: bool = True


@dataclass(slots=True)
class Closed:
    """What a body uses from outside: an array, a stream's position, or for None, its member of a `vmap`."""

    source: Any
    device: Device
    stand_in: Array
    first: Node | None  # None for a constant
    last: Node | None = None  # if the body changes it
    is_written: bool = False
    is_recorded: bool = False  # the write is one that derivatives follow


@dataclass
class Lessons:
    """What one pass over a body tells the next."""

    follows: bool
    changing: set[int] = field(default_factory=set)  # the storages of constants that it writes to
    recorded: set[Hashable] = field(default_factory=set)  # the arrays that a write makes tracked, for the next turn
    protected: set[int] = field(default_factory=set)  # those of which no graph from outside has saved a part


def _key(x: Array) -> Hashable:
    return x._tracker, key_of(x), x._read_only


class Unobserved(Host):
    """Stands for the trace of a whole function, where a body is recorded without one."""

    def __init__(self) -> None:
        super().__init__()
        self.pending.close()


class Recorder(Host):
    is_mask = False

    def __init__(self, lessons: Lessons) -> None:
        super().__init__()
        state, self.parent = local.state, current_host()
        self.root: Host = self.parent.root if isinstance(self.parent, Recorder) else self.parent or Unobserved()
        self._cutoff = state.cutoff
        self.rank, self._lessons = new_rank(), lessons
        self._around = active.modes, state.fence, state.batches, state.checkpoint
        self.level: Following | None = None
        self.closed: dict[Hashable, Closed] = {}
        self.held: list[Array] = []  # those that custom rules may come to
        self.cuts: set[Node] = set()
        self.is_checkpointed, self.is_stale = state.checkpoint is not None, False
        self.failure: Unrolled | None = None
        self._owners: dict[int, Closed] = {}  # by the storage of the stand-in
        self._taken: dict[Stream, int] = {}  # draws that were wanted before their device was known
        self._unwritable: list[Array] = []
        self._protected: set[int] = set()

    def give_up(self, reason: str, origin: Origin | None = None) -> BaseException:
        self.failure = self.failure or Unrolled(reason, origin or users_line())
        return self.failure

    def record(self, function: Callable[..., Sequence[Array]], slots: Sequence[Slot]) -> tuple[list[Node], list[Node]]:
        """Return the nodes of the arguments, and those of the results."""
        try:
            return self._within(((self,), self, (), None), self._record_call, function, slots)
        finally:
            self._lessons.protected |= self._protected
            self.pending.close()

    def _record_call(self, function: Callable[..., Any], slots: Sequence[Slot]) -> tuple[list[Node], list[Node]]:
        inputs = [self.add(nodes.argument, (i,), {}, slot.form, slot.device) for i, slot in enumerate(slots)]
        with self.level or nullcontext():
            pairs = zip(inputs, slots, strict=True)
            results = function(*[set_scalar(self._entered(x, slot.is_followed), slot.is_scalar) for x, slot in pairs])
            outputs = list(map(self._output, results))
            for stream, clock in self.clocks.items():
                if stream in self.closed:
                    self.closed[stream].last = self._output(clock.now())
            for each in self.closed.values():
                each.last = self._output(each.stand_in) if each.is_written else each.last
        if self._taken:
            raise self.give_up("reserves draws that it does not make")
        return inputs, outputs

    def _entered(self, node: Node, is_followed: bool) -> Array:
        x = self.result(node)
        return self.level.track(x) if self.level and is_followed and x.dtype.kind in "fc" else x

    def _output(self, y: Array) -> Node:
        y = self.local(y)
        y = y if self.level is None else self.level.operand(y)
        if y._tracker is not None:
            raise y._tracker.level.escaped()
        return self.node_at(self.place_of(y))

    def add(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any], form: Any, device: Device | None) -> Node:
        if op is ops.reshape and not kwargs["copy"]:  # the body may be run on other layouts
            kwargs = {"copy": None}
        node = super().add(op, args, kwargs, form, device)
        if self.level is not None and not self.level.is_recording and not nodes.is_view(node):
            self.cuts.add(node)
        return node

    # The fence

    def _within(self, context: tuple[Any, ...], function: Callable[..., _Result], *args: Any) -> _Result:
        state = local.state
        before = active.modes, state.fence, state.batches, state.checkpoint
        try:
            active.modes, state.fence, state.batches, state.checkpoint = context
            return function(*args)
        finally:
            active.modes, state.fence, state.batches, state.checkpoint = before

    def outside(self, function: Callable[..., _Result], *args: Any) -> _Result:
        return self._within(self._around, function, *args)

    def is_foreign(self, x: Array) -> bool:
        if (tracker := x._tracker) is not None:
            return tracker.level.rank < self.rank  # type: ignore[no-any-return]
        return x._storage not in self._storages and x.device is not META

    def is_enclosed(self, x: Array) -> bool:
        """Return whether an array is this body's own, or that of a body around it."""
        return not self.is_foreign(x) or (isinstance(self.parent, Recorder) and self.parent.is_enclosed(x))

    def hold(self, arrays: list[Array]) -> None:
        self.held += arrays
        if isinstance(self.parent, Recorder):
            self.parent.hold(arrays)

    def local(self, x: Array) -> Array:
        if not self.is_foreign(x):
            return x
        if isinstance(self.parent, Recorder):
            x = self.outside(self.parent.local, x)
        if (key := _key(x)) not in self.closed:
            self.closed[key] = self._within(((self,), self, (), None), self._close, x)
        return self.closed[key].stand_in

    def _close(self, x: Array) -> Closed:
        if x._is_hooked or x._deleted or x.device is META or (x._tracker and not x._tracker.level.alive):
            raise self.give_up("uses an array that has more or less than its values")
        is_followed = _key(x) in self._lessons.recorded or (
            x._tracker is not None and self.outside(self._has_derivative, x)
        )
        if is_followed and self.level is None:
            self._lessons.follows = self.is_stale = True
            raise self.give_up("uses a tracked array")
        values = None
        if x._tracker is None and self.parent is not None and x._storage not in self._lessons.changing:
            values = self.outside(self.parent.known, x)
        if values is None:
            first = self.add(nodes.argument, (0,), {}, apart_from_modes(dense, x), x.device)
            closed = Closed(x, x.device, self._entered(first, is_followed), first)
        else:
            closed = Closed(x, x.device, self._known(apart_from_modes(copy_of, values)), None)
        self._owners[closed.stand_in._storage] = closed
        set_scalar(closed.stand_in, False)
        if x._read_only:
            closed.stand_in = differentiably(ops.broadcast_to, closed.stand_in, x.shape)
        return closed

    def _has_derivative(self, x: Array) -> bool:
        return any(not each.level.batches and each.level.rank >= self._cutoff for each in trackers(x))

    def localized(self, args: Sequence[Any]) -> Any:
        """Return the same arguments, if none is from outside."""
        changed = None
        for place, arg in enumerate(args):
            if isinstance(arg, Handle):
                new = self.local(arg)  # type: ignore[arg-type]
            elif (type(arg) is tuple or type(arg) is list) and arg and isinstance(arg[0], Handle):
                new = self.localized(arg)
            else:
                continue
            if new is not arg:
                changed = changed or list(args)
                changed[place] = new
        return args if changed is None else tuple(changed)

    def run(self, name: str, args: tuple[Any, ...]) -> Any:
        args = self.localized(args)
        if not ROWS[name].targets:
            return run_row(name, args)
        op, positional, keywords = as_call(name, args)
        return op(*positional, **keywords)

    def _run_row(self, name: str, args: tuple[Any, ...]) -> Any:
        was_on = self.root.suspend()
        try:
            if (localized := self.localized(args)) is not args:
                with self:
                    return self.run(name, localized)
            self.is_checkpointed |= local.state.checkpoint is not None
            for target in args[: ROWS[name].targets]:
                if isinstance(target, Handle) and target._storage in self._owners:
                    self._note_write(self._owners[target._storage])
            return super()._run_row(name, args)
        finally:
            if was_on:
                self.root.resume()

    def _note_write(self, closed: Closed) -> None:
        x = closed.source
        if not closed.is_written and x._tracker is None:
            is_shared = self.parent is not None and self.outside(self.parent.is_exported, x)
            if is_shared or any(x._storage == other._storage for other in self._unwritable):
                raise self.give_up("writes to an array that it made of a number that varies, or that NumPy shares")
        if closed.first is None:
            self._lessons.changing.add(x._storage)
            self.is_stale = True
        closed.is_written = True
        if self.level is not None and self.level.is_recording:
            closed.is_recorded = True
            if closed.stand_in._tracker is None:
                self._lessons.recorded.add(_key(x))
                self.is_stale = True

    def _capture(self, x: Array) -> Any:
        if not self.is_foreign(x):
            return super()._capture(x)
        stand_in = self.local(x)
        return self.place_of(stand_in if self.level is None else self.level.unwrap(stand_in))

    def _is_dynamic(self, x: Array) -> bool:
        return super()._is_dynamic(self.local(x))

    def known(self, x: Array) -> Array | None:
        return None if (x := self.local(x))._tracker is not None else super().known(x)

    # Draws

    def _start_clock(self, stream: Stream, device: Device) -> None:
        if id(stream) in self._seeded:
            start = self._known(apart_from_modes(lambda: nodes.position(nodes.reserve(stream, 0), device)))
        else:
            start = self.result(first := self.add(nodes.argument, (0,), {}, position_form(), device))
            self.closed[stream] = Closed(stream, device, start, first)
        self.clocks[stream] = Clock(start, start, self._taken.pop(stream, 0))

    def _outer_member(self, device: Device) -> Array:
        if device not in self.closed:
            first = self.add(nodes.argument, (0,), {}, position_form(), device)
            self.closed[device] = Closed(None, device, self.result(first), first)
        return self.closed[device].stand_in

    def on_take(self, stream: Stream, count: int) -> int | None:
        if stream in self.clocks:
            return super().on_take(stream, count)
        self._taken[stream] = self._taken.get(stream, 0) + count
        return self._taken[stream] - count

    def on_position(self, stream: Stream, number: int, device: Device) -> Array | None:
        if stream in self._taken:
            self._start_clock(stream, device)
        return super().on_position(stream, number, device)

    def quietly(self) -> AbstractContextManager[None]:
        return self.root.quietly()

    def pin(self, thing: object) -> None:
        self.root.pin(thing)

    def note_unrolling(self, why: Unrolled, turns: int) -> None:
        if turns > MOST_UNROLLED:
            raise self.give_up(why.reason, why.origin)

    # Events

    def on_literal(self, x: Array, source: Any = None) -> None:
        if x.device is META:
            return
        if source is not None and self.parent is not None:
            self.outside(listeners.on_literal, x, source)
            if self.outside(self.parent.known, x) is None:
                self._unwritable.append(x)
                return
        self.adopt(x, None)

    def on_import(self, x: Array, source: Any) -> Array | None:
        imported = self.outside(listeners.on_import, x, source)
        self._unwritable.append(x if imported is None else imported)
        return imported

    def on_export(self, x: Array) -> None:
        if self.is_foreign(x) or x._storage in self._owners:
            raise self.give_up("exports an array")
        super().on_export(x)

    def on_protection(self, saved: Array) -> Array | None:
        """The first pass gives copies to the graphs from outside. What is saved in the next is the body's own."""
        if not self.is_foreign(saved) or saved._storage in self._lessons.protected:
            return None
        self._protected.add(saved._storage)
        self.is_stale = True
        made = self.outside(listeners.on_protection, saved)
        return self.outside(differentiably, copy_of, saved) if made is None else made

    def on_tracked_write(self, x: Array) -> None:
        if self.is_foreign(x) or (x._storage in self._owners and not (self.level and self.level.is_running)):
            raise self.give_up("writes to an array from outside under a transform of its own")

    def on_requires_grad(self, x: Array) -> None:
        if any(isinstance(each.level, Following) for each in trackers(x)):
            raise self.give_up("asks whether an array requires a gradient")

    def on_hook(self, level: Any) -> None:
        if level.rank < self.rank or level is self.level:
            raise self.give_up("registers a hook")

    def on_callback(self) -> None:
        self.outside(listeners.on_callback)

    def on_base(self, x: Array) -> None:
        raise self.give_up("asks for the base of an array")

    def on_change(self, x: Array, what: str) -> None:
        raise self.give_up(f"{what} an array")

    def on_gradient(self, x: Array) -> None:
        raise self.give_up("uses the `grad` of an array")

    def on_backward_from(self, root: Any) -> None:
        raise self.give_up("calls `backward`")

    def on_warning(self) -> None:
        raise self.give_up("makes arrayx warn")
