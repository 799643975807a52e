"""The mode under which arrayx's functions, run on stand-ins, write the statements of a procedure.

It takes the place of the thread's modes, and is the fence to which the running levels hand their ops. So each array
from outside, tracked or not, is an opaque parameter.
"""

from __future__ import annotations

import sys
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._base.callers import package_of
from arrayx._base.sizes import is_symbol, replaced
from arrayx._control.closures import guard
from arrayx._control.recorder import Recorder, Unobserved
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import concrete, copy_of, differentiably, is_batched, local, new_rank, run_row, trackers
from arrayx._dispatch.modes import apart_from_modes, as_call
from arrayx._dtypes import int64
from arrayx._ffi import Handle, active, give_memory, hollow, set_pending
from arrayx._graph import nodes
from arrayx._graph.buffers import key_of
from arrayx._graph.hosts import Host, Unrolled, current_host
from arrayx._graph.layout_reads import is_watched, watch_reads
from arrayx._observer.frames import users_line
from arrayx._procedures.aliasing import Aliasing
from arrayx._procedures.statements import Value
from arrayx._recording.constants import evaluated
from arrayx._recording.draws import Draws
from arrayx._recording.numbers import DTYPES, Staged
from arrayx._recording.outside import Input, Inputs, store
from arrayx._recording.stand_ins import Unreadable, memory_of
from arrayx._table import ROWS
from arrayx.backend import CORE
from arrayx.devices import CPU, META

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Iterator, Sequence

    from arrayx._base.typing import Array
    from arrayx._procedures.statements import Procedure
    from arrayx._procedures.writer import Writer
    from arrayx._recording.stand_ins import Held
    from arrayx.devices import Device

_WIDEST = {"b": DTYPES[bool], "i": int64, "u": int64, "f": DTYPES[float], "c": DTYPES[complex]}
_is_users: dict[str, bool] = {}  # by the name of a module


class Recorded(NamedTuple):
    """`store` takes the procedure's results, writes back those that it changed, and returns the others."""

    procedure: Procedure
    operands: list[Array]
    store: Callable[[Sequence[Array]], Sequence[Array]]


class Stage(Draws):
    _takes_keys = True

    def __init__(self, writer: Writer | None = None, device: Device = CPU) -> None:
        super().__init__(writer, device, new_rank())
        state, self.parent = local.state, current_host() if writer is None else None
        self.root: Host = self.parent.root if isinstance(self.parent, Recorder) else self.parent or Unobserved()
        self._around = active.modes, state.fence, state.batches, state.checkpoint
        self._is_alone, self.is_batched = writer is not None, bool(state.batches)
        self.inputs = Inputs(self._is_operand, self.refuse)
        self._closed: dict[Hashable, Held] = {}
        self._shifts: dict[Hashable, list[tuple[int, int]]] = {}  # for a storage from outside, stand-ins and offsets
        self._varying: dict[int, Value] = {}
        self.has_rules: str | None = None  # what has rules of its own, which a procedure does not keep

    @classmethod
    @contextmanager
    def over(cls, writer: Writer, device: Device = CPU) -> Iterator[Stage]:
        """Record ops with another's writer. Any array that is not a stand-in must be a constant."""
        with (stage := cls(writer, device)).entered():
            yield stage

    @contextmanager
    def entered(self) -> Iterator[None]:
        state, unreadable = local.state, Unreadable(self._storages, self.refuse)
        before, cutoff = (active.modes, state.fence, state.batches, state.checkpoint), state.cutoff
        try:
            active.modes, state.fence, state.batches, state.checkpoint = (self,), self, (), None
            if self.parent is not None and is_watched(self.root):
                self.watch()
            yield
        finally:
            (active.modes, state.fence, state.batches, state.checkpoint), state.cutoff = before, cutoff
            unreadable.close()
            if self.is_watching:
                self.is_watching = False
                watch_reads(self, False)

    # The fence

    def outside(self, function: Callable[..., Any], *args: Any) -> Any:
        state = local.state
        before = active.modes, state.fence, state.batches, state.checkpoint
        try:
            active.modes, state.fence, state.batches, state.checkpoint = self._around
            return function(*args)
        finally:
            active.modes, state.fence, state.batches, state.checkpoint = before

    def _within(self, function: Callable[..., Any], *args: Any) -> Any:
        modes, was_on = active.modes, self.root.suspend()
        try:
            active.modes = ()
            return function(*args)
        finally:
            active.modes = modes
            if was_on:
                self.root.resume()

    def _at_users_line(self, function: Callable[..., Any], *args: Any) -> Any:
        frame: Any = sys._getframe(2)
        while not self._is_alone and frame is not None:
            if (is_users := _is_users.get(module := frame.f_globals.get("__name__"))) is None:
                is_users = _is_users[module] = (package := package_of(frame)) != "arrayx" and (
                    package not in sys.stdlib_module_names
                )
            if is_users:
                self.writer.origin = frame.f_code.co_filename, frame.f_lineno
                break
            frame = frame.f_back
        self.has_levels |= self._state.innermost > self.rank
        return self._within(function, *args)

    def hear(self, method: Callable[..., Any], *details: Any) -> Any:
        return self._at_users_line(method, *details)

    def is_foreign(self, x: Array) -> bool:
        if (tracker := x._tracker) is not None:
            return tracker.level.rank < self.rank  # type: ignore[no-any-return]
        return x._storage not in self._storages and x.device is not META

    def local(self, x: Array) -> Array:
        return self._within(lambda: self._own(x, self.held(x))) if self.is_foreign(x) else x  # type: ignore[no-any-return]

    def _localized(self, arg: Any) -> Any:
        if type(arg) is tuple or type(arg) is list:
            return tuple(map(self._localized, arg))
        return self.local(arg) if isinstance(arg, Handle) else arg  # type: ignore[arg-type]

    def run(self, name: str, args: tuple[Any, ...]) -> Any:
        args = self._localized(args)
        if not ROWS[name].targets:
            return run_row(name, args)
        op, positional, keywords = as_call(name, args)
        return op(*positional, **keywords)

    def _run_row(self, name: str, args: tuple[Any, ...]) -> Any:
        first = args[-1] if ROWS[name].kind == "defdevice" else args[0][0] if name in ("concat", "stack") else args[0]
        if (first.device if isinstance(first, Handle) else first) is META:
            op, positional, keywords = as_call(name, args)
            return op(*positional, **keywords)
        return self._at_users_line(self._record, name, args)

    def read(self, x: Array, key: Any) -> Array | None:
        """Return `x[key]`, or None if that must go the usual way."""
        return self._at_users_line(self._read, x, key)  # type: ignore[no-any-return]

    def write(self, x: Array, key: Any, value: Any) -> bool:
        return self._at_users_line(self._write, x, key, value)  # type: ignore[no-any-return]

    def answer(self, x: Array, part: str, is_symbolic: bool) -> Any:
        if not self.is_foreign(x):
            return self._within(super().answer, x, part, is_symbolic)
        if self.parent is not None and is_watched(self.root) and not is_batched(x):
            self._within(self.outside, hollow, x)  # so the trace holds only for its lengths
        return None

    # Arrays from outside

    def may_share(self, x: Value, y: Value) -> bool:
        kinds = ["input" if each in self.inputs.all else each.source and each.source.kind for each in (x, y)]
        return x is y or not set(kinds) <= {"input", "row"} or kinds == ["input", "input"]

    def _known(self, x: Array) -> Array | None:
        if x._tracker is not None or (x._is_pending and self.parent is None):
            return None
        return x if self.parent is None else self.outside(self.parent.known, x)  # type: ignore[no-any-return]

    def _is_operand(self, x: Array) -> bool:
        return self.parent is None or is_batched(x) or self.parent.has_met(concrete(x))

    def _close(self, x: Array) -> Held:
        if self.is_followed(x):
            raise self.refuse("keeps an array that a transform within it tracks")
        if not self.is_foreign(x):
            raise self.refuse("uses an array on `meta`" if x.device is META else "takes a view behind the trace's back")
        if x._is_hooked or x._deleted or (x._tracker and not x._tracker.level.alive):
            raise self.refuse("uses an array that has more or less than its values")
        if x.device is not self.device:
            raise self.refuse("uses another device")
        if isinstance(self.parent, Recorder) and not self._has_view(x):
            given, x = x, self.outside(self.parent.local, x)
            self._closed[given._tracker, key_of(given)] = held = self._closed.get((x._tracker, key_of(x))) or self._new(
                x
            )
            return self._shifted(given, held)
        return self._has_view(x) or self._shifted(x, self._new(x))

    def _has_view(self, x: Array) -> Held | None:
        """A level takes its own view of an array from outside, after showing the stage the same one."""
        storage, offset, *layout = key = key_of(x)
        if (held := self._closed.get((x._tracker, key))) is not None:
            return held
        shifts = self._shifts.get((x._tracker, storage), ()) if self.has_levels or self._state.batches else ()
        return next(filter(None, (self._held.get((own, offset + shift, *layout)) for own, shift in shifts)), None)

    def _shifted(self, x: Array, held: Held) -> Held:
        shift = held.handle._storage, held.handle._offset - x._offset
        self._shifts.setdefault((x._tracker, x._storage), []).append(shift)
        return held

    def _new(self, x: Array) -> Held:
        """The parameter belongs to no block, and is not cut off."""
        self.outside(hollow, x)
        values = x if self._is_alone else self._known(x) if x._is_scalar and self.parent is not None else None
        again = None if values is None else partial(self._constant, values)
        value = again() if again else self.inputs.add(x, Value(x.dtype, None if x._is_scalar else x.shape))
        held = self.held(self.stand_in(value, hollow(x), x.shape))
        held.is_fixed, held.again = value.shape is None, again
        self._closed[x._tracker, key_of(x)] = held
        self._kept.append(x)
        return held

    def _constant(self, x: Array) -> Value:
        """Write the elements of an array, for a procedure that can have no more parameters."""
        if x._is_pending or x._tracker is not None:
            raise self.refuse("uses an array from outside")
        if not x.ndim:
            return self.writer.number(CORE.item(x), x.dtype)
        value = self.writer.new("empty", (x.size,), x.dtype, self.device)
        for i, number in enumerate(CORE.reshape(x, -1, None).tolist()):
            self.writer.store(value, (i,), self.writer.number(number, x.dtype))
        return value if x.ndim == 1 else self._alias("reshape", value, (x.shape, False), x.dtype, x.shape)

    def outside_array(self, value: Value) -> Array | None:
        source = value in self.inputs.all and self.inputs.all[value].source
        return source if isinstance(source, Handle) else None  # type: ignore[return-value]

    def varying_value(self, number: Any) -> Value | None:
        """Return the parameter for a number that differs between calls."""
        if self.parent is None or type(number) not in (int, float):
            return None
        if id(number) not in self._varying:
            if (x := self.outside(self.root.varying_input, number)) is None:
                return None
            self._kept.append(number)
            self._varying[id(number)] = self.value_of(x)
        return self._varying[id(number)]

    def _index(self, part: Any) -> Any:
        if is_symbol(part) and not isinstance(part, Staged):  # of the trace, whose procedures have known lengths
            return self.outside(part.pinned)
        return super()._index(part)

    # Arrays that the body makes of Python's and NumPy's data

    def on_literal(self, x: Array, source: Any = None) -> None:
        if x.device is META:
            return
        if source is not None:
            replaced(source, self.numbers.pinned, lambda each: isinstance(each, Staged))
        if self.parent is not None:
            self.outside(listeners.on_literal, x, source)
        if not x.ndim and self._known(x) is not None:
            self.adopt(x, self.writer.number(CORE.item(x), x.dtype), ())
            return
        held = self.held(x)
        value = self.operand(held, x._is_scalar)
        if x.ndim:
            value = self.writer.add("row", "cast", (value, x.dtype, False), [value.like()])[0]
        self.adopt(x, value, x.shape)

    def on_import(self, x: Array, source: Any) -> Array | None:
        imported = self.outside(listeners.on_import, x, source)
        x = x if imported is None else imported
        if not x.ndim and type(source).__name__ != "ndarray" and self._known(x) is not None:
            return self._array_for(self.writer.number(CORE.item(x), x.dtype))
        if self.is_foreign(x) and not self.root.is_outside(source):
            self.frozen[memory_of(self.held(x).value)] = "writes to an array that NumPy shares"
        return imported

    # What needs values

    def _values_of(self, x: Array) -> Array | None:
        """Return the values of an array that are the same in every turn and call. It can then no longer be written."""
        held = self.held(concrete(x) if self.is_followed(x) else x)
        if held.varies or is_batched(x):
            return None
        arrays = {
            value: self._known(each.source)
            for value, each in self.inputs.all.items()
            if self.outside_array(value) is not None
        }
        found = apart_from_modes(evaluated, self.operand(held, x._is_scalar), arrays, self.device)
        if found is None or any(
            self.may_share(x, y)
            for x in found[1]
            for y in self.written
            if x is y or y.source is None or y.source.kind != "row"
        ):
            return None
        self.frozen.update(dict.fromkeys(found[1], "writes to an array whose values Python has read"))
        return found[0]

    def known_item(self, x: Array) -> Any:
        if (values := self._values_of(x)) is not None:
            return CORE.item(values)
        frame = next(each for each in _frames() if not each.f_globals["__name__"].startswith(_PASSED))
        if frame.f_code.co_name != "item" or package_of(frame.f_back) == "arrayx" or self.held(x).varies or x.size != 1:
            raise self.refuse(f"needs {ROWS['item'].needs}")
        x = self._as_body(ops.reshape, x, ())
        if x.dtype.kind in "iu":
            return self.numbers.wrap(self.integer(x))
        number = self.writer.cast(self.operand(self.held(x), True), _WIDEST[x.dtype.kind])
        if x.dtype.kind in "fc":
            number = self.writer.add("alias", "detach", (number,), [number.like()])[0]
        return self.numbers.wrap(number)

    def on_read(self, x: Array) -> None:
        if x.device is META:
            return
        if (values := self._values_of(x)) is None:
            raise self.refuse("needs the values of an array")
        if not self.is_foreign(x) and (x := concrete(x))._is_pending:
            root = self._storages[x._storage].handle
            if x._read_only:
                raise self.refuse("needs the values of an array")
            give_memory(root, None)
            set_pending(root, False)
        if not self.is_foreign(x) and not x._read_only and not self._is_literal(x):
            CORE.assign(concrete(x), values)

    def _is_literal(self, x: Array) -> bool:
        return any(
            self.outside_array(value) is not None and each.source._storage == x._storage
            for value, each in self.inputs.all.items()
        )

    def on_branch(self, condition: Array) -> bool | None:
        """arrayx's own functions branch for errors and for rare values, so the procedure checks that there are none."""
        if (values := self._values_of(condition)) is not None:
            return bool(CORE.item(values))
        holds = self.operand(self.held(condition), True)
        self.writer.check(self.writer.compute("logical_not", holds), "has arrayx branch on values")
        return False

    def on_is_traced(self, x: Array) -> bool:
        return x.device is not META

    def on_protection(self, saved: Array) -> Array | None:
        if not self.is_foreign(saved):
            return self._as_body(differentiably, copy_of, saved)  # type: ignore[no-any-return]
        if self.has_levels:
            raise self.refuse("writes to an array from outside that a graph has saved")
        made = self.outside(listeners.on_protection, saved)
        return self.outside(differentiably, copy_of, saved) if made is None else made  # type: ignore[no-any-return]

    def on_saving(self, saved: Any) -> bool:
        return True

    def on_custom_rules(self, name: str) -> None:
        if self._state.cutoff <= self.rank or name == "custom_vmap":
            self.has_rules = name

    def on_tracked_write(self, x: Array) -> None:
        held = self.held(concrete(x) if self.is_followed(x) else x)
        memory = memory_of(self.memory(held))
        others = [first for value, first in self._first.items() if memory_of(value) is memory]
        is_own = memory.source is not None and memory.source.kind == "row"
        if not is_own or any(
            first.handle._storage != held.handle._storage and first.handle._sharers > 1 for first in others
        ):
            raise self.refuse("writes under a transform of its own to an array from outside that, or to a moving view")

    def on_tracked_view(self, name: str, args: tuple[Any, ...], inner: Array) -> Array | None:
        if concrete(inner)._storage != self.held(concrete(args[0])).handle._storage:
            raise self.refuse("takes a moving view of an array that a transform within it tracks")
        return None

    def on_hook(self, level: Any) -> None:
        if level.rank < self.rank:
            raise self.refuse("registers a hook")

    def on_callback(self) -> None:
        self.outside(listeners.on_callback)

    def on_change(self, x: Array, what: str) -> None:
        raise self.refuse(f"{what} an array")

    # The end

    def _operand_for(self, each: Input) -> Array:
        if isinstance(each.source, Handle):
            return each.source  # type: ignore[return-value]
        if self.parent is None:
            return nodes.position(nodes.reserve(each.source, 0), self.device)
        if each.source is None:
            return self.parent.member(self.device)
        return self.parent.position_of(each.source, self.device)

    def _finished(self, yields: Sequence[Value]) -> Recorded:
        block = self.top
        block.yields = list(yields)
        for look in self.numbers.last_looks:
            look(block)
        for memory in Aliasing(block).written_in(block) & self.frozen.keys():
            raise self.refuse(self.frozen[memory])
        if any(None in (y.shape or ()) for y in yields):
            raise self.refuse("leaves an array whose length differs between turns")
        procedure, used = apart_from_modes(self.inputs.procedure, block, [y.like() for y in yields])
        changed = [used[place] for place in procedure.written]
        for x in [each.source for each in changed if isinstance(each.source, Handle)]:
            if x._read_only or (x._tracker is None and self.parent is not None and self.parent.is_exported(x)):
                raise self.refuse("writes to an array that is read-only, or that NumPy shares")
        arrays = [each.source for each in used if isinstance(each.source, Handle)]
        levels = [tracker.level for x in arrays for tracker in trackers(x)]
        is_wanted = any(level.batches == (self.has_rules == "custom_vmap") for level in levels)
        if self.has_rules and (is_wanted or isinstance(self.parent, Recorder)):
            raise self.refuse("calls a function that has rules of its own")
        return Recorded(procedure, list(map(self._operand_for, used)), partial(store, self.parent, changed))


_PASSED = ("arrayx._recording", "arrayx._dispatch", "arrayx._generated")


def _frames() -> Iterator[Any]:
    frame: Any = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def _refusing(reason: str) -> Callable[..., None]:
    def refuse(self: Stage, *details: Any) -> None:
        raise self.refuse(reason)

    return refuse


for _event, _reason in {
    "on_export": "exports an array",
    "on_base": "asks for the base of an array",
    "on_number": "has an optimiser read its count",
    "on_rebinding": "gives an array other memory or another layout",
    "on_outside_pick": "writes to one of two arrays that a scalar index linked outside",
    "on_hooked": "uses an array with its own `__arrayx_dispatch__`",
    "on_warning": "makes arrayx warn",
    "on_communicate": "communicates with other ranks",
    "on_gradient": "uses the `grad` of an array",
    "on_requires_grad": "asks whether an array requires a gradient",
    "on_backward_from": "calls `backward`",
}.items():
    setattr(Stage, _event, _refusing(_reason))


def current_stage() -> Stage | None:
    """Return the stage that gets this thread's ops, unless another mode must see them first."""
    modes = active.modes
    return modes[-1] if modes and type(modes[-1]) is Stage else None


def record(function: Callable[[Stage], Sequence[Value]], sources: Sequence[Any], device: Device = CPU) -> Recorded:
    """Return the procedure that yields what a function returns, or raise `Unrolled`. Either way it has had no effect.

    `sources` are the user's objects whose code it runs.
    """
    stage = Stage(None, device)
    watching, snapshot = guard(stage.root, sources)
    try:
        with watching, stage.entered():
            yields = function(stage)
    except Exception as raised:  # which the body will raise again, if it comes to run
        raise stage.failure or Unrolled(f"raises {raised!r}", stage.writer.origin or users_line()) from raised
    finally:
        with stage.root.quietly():
            has_changed = snapshot is not None and snapshot.restore()
    if stage.failure or has_changed:
        raise stage.failure or Unrolled("changes a Python object", users_line())
    with stage.root.quietly():
        return stage._finished(yields)
