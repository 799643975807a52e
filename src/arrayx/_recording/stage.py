"""The mode under which arrayx's functions, run on stand-ins, write the statements of a procedure.

It takes the place of the thread's modes, and is the fence to which the running levels hand their ops. So each array
from outside, tracked or not, is an opaque parameter.
"""

from __future__ import annotations

import sys
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._base.callers import package_of
from arrayx._control.closures import guard
from arrayx._control.recorder import Recorder
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import concrete, copy_of, differentiably, is_batched, local, run_row, trackers
from arrayx._dispatch.modes import apart_from_modes, as_call
from arrayx._ffi import Handle, active, hollow, set_scalar
from arrayx._graph import nodes
from arrayx._graph.hosts import Unrolled
from arrayx._graph.layout_reads import is_watched, watch_reads
from arrayx._observer.frames import users_line
from arrayx._operands.conversion import is_array
from arrayx._procedures.aliasing import Aliasing, targets_of
from arrayx._procedures.statements import Value, walk
from arrayx._recording.closing import Closing
from arrayx._recording.outside import Input, store
from arrayx._recording.stand_ins import Unreadable, is_new, memory_of
from arrayx._table import ROWS
from arrayx.devices import CPU, META

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from arrayx._base.typing import Array
    from arrayx._procedures.statements import Block, Procedure
    from arrayx._procedures.writer import Writer
    from arrayx.devices import Device

_is_users: dict[str, bool] = {}  # by the name of a module


class Recorded(NamedTuple):
    """`store` takes the procedure's results, writes back those that it changed, and returns the others."""

    procedure: Procedure
    operands: list[Array]
    store: Callable[[Sequence[Array]], Sequence[Array]]


def _refusing(reason: str) -> Callable[..., Any]:
    def refuse(self: Stage, *details: Any) -> None:
        raise self.refuse(reason)

    return refuse


class Stage(Closing):
    _takes_keys = True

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

    def local(self, x: Array) -> Array:
        return self._within(lambda: self._own(x, self.held(x))) if self.is_foreign(x) else x

    def _localized(self, arg: Any) -> Any:
        if type(arg) is tuple or type(arg) is list:
            return tuple(map(self._localized, arg))
        return self.local(arg) if is_array(arg) else arg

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

    # Events

    on_export = _refusing("exports an array")
    on_base = _refusing("asks for the base of an array")
    on_number = _refusing("has an optimiser read its count")
    on_rebinding = _refusing("gives an array other memory or another layout")
    on_outside_pick = _refusing("writes to one of two arrays that a scalar index linked outside")
    on_hooked = _refusing("uses an array with its own `__arrayx_dispatch__`")
    on_warning = _refusing("makes arrayx warn")
    on_communicate = _refusing("communicates with other ranks")
    on_gradient = _refusing("uses the `grad` of an array")
    on_requires_grad = _refusing("asks whether an array requires a gradient")
    on_backward_from = _refusing("calls `backward`")

    def on_effect(self, what: str) -> None:
        raise self.refuse(what)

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
            self.unfit[name == "custom_vmap"] = "calls a function that has rules of its own"

    def on_tracked_write(self, x: Array) -> None:
        held = self.held(concrete(x) if self.is_followed(x) else x)
        memory = memory_of(self.memory(held))
        if not is_new(memory) or self.is_held(memory, held.handle._storage):
            raise self.refuse("writes, under a transform of its own, to an array from outside or a moving view")

    def on_tracked_view(self, name: str, args: tuple[Any, ...], inner: Array) -> Array | None:
        """A level finds a view by its layout, which one that moves does not have. It gets a copy by `gather`."""
        held = self.held(concrete(args[0])) if not is_batched(args[0]) else None
        if held is None or self.held(concrete(inner)).handle._storage == held.handle._storage:
            return None
        copy = self.gathered(name, args, held, self.held(concrete(inner)).lengths)
        self.doubt(self.memory(held, args[0]._is_scalar), concrete(copy))
        return set_scalar(copy, inner)

    def on_hook(self, level: Any) -> None:
        if level.rank < self.rank:
            raise self.refuse("registers a hook")

    def on_callback(self) -> None:
        self.outside(listeners.on_callback)

    def on_change(self, x: Array, what: str) -> None:
        raise self.refuse(f"{what} an array")

    # The end

    def _operand_for(self, each: Input) -> Array:
        if is_array(each.source):
            return each.source
        if self.parent is None:
            return nodes.position(nodes.reserve(each.source, 0), self.device)
        if each.source is None:
            return self.parent.member(self.device)
        return self.parent.position_of(each.source, self.device)

    def _require_writable(self, block: Block) -> None:
        aliasing = Aliasing(block)
        for x in [x for each in walk(block) if each not in self.first_stores for x in targets_of(each)]:
            for memory in aliasing.roots(x) & self.frozen.keys():
                raise self.refuse(self.frozen[memory])
            if memory_of(x) not in aliasing.roots(x) and any(aliasing.may_share(x, y) for y in self.read_only):
                raise self.refuse("writes to an array that may be read-only")

    def close(self) -> None:
        """Its parts point to one another, and hold the call's arrays."""
        for held in self._held.values():
            held.again = None
        for part in (
            self._held,
            self._storages,
            self._first,
            self._closed,
            self._kept,
            self._doubtful,
            self.containers,
            self.on_dtype,
            self.inputs.all,
        ):
            part.clear()

    def finished(self, yields: Sequence[Value]) -> Recorded:
        block = self.top
        block.yields = list(yields)
        for look in self.numbers.last_looks:
            look(block)
        self._require_writable(block)
        if any(None in (y.shape or ()) for y in yields):
            raise self.refuse("leaves an array whose length differs between turns")
        procedure, used = apart_from_modes(self.inputs.procedure, block, [y.like() for y in yields])
        changed = [used[place] for place in procedure.written]
        for x in [each.source for each in changed if is_array(each.source)]:
            if x._read_only or (x._tracker is None and self.parent is not None and self.parent.is_exported(x)):
                raise self.refuse("writes to an array that is read-only, or that NumPy shares")
        levels = [tracker.level for each in used if is_array(each.source) for tracker in trackers(each.source)]
        for is_batch, why in self.unfit.items():
            if isinstance(self.parent, Recorder) or any(level.batches == is_batch for level in levels):
                raise self.refuse(why)
        return Recorded(procedure, list(map(self._operand_for, used)), partial(store, self.parent, changed))


def current_stage() -> Stage | None:
    """Return the stage that gets this thread's ops, unless another mode must see them first."""
    modes = active.modes
    return modes[-1] if modes and type(modes[-1]) is Stage else None


def _guarded(stage: Stage, function: Callable[[Stage], Sequence[Value]], sources: Sequence[Any]) -> Sequence[Value]:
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
    return yields


def _attempt(function: Callable[[Stage], Sequence[Value]], sources: Sequence[Any], stage: Stage) -> Recorded:
    with closing(stage):
        yields = _guarded(stage, function, sources)
        with stage.root.quietly():
            return stage.finished(yields)


def record(function: Callable[[Stage], Sequence[Value]], sources: Sequence[Any], device: Device = CPU) -> Recorded:
    """Return the procedure that yields what a function returns, or raise `Unrolled`. Either way it has had no effect.

    `sources` are the user's objects whose code it runs. Where it would show that a variable starts as another kind of
    number, the function runs again to write out those first turns, or else to branch on the kind.
    """
    recorded = _attempt(function, sources, first := Stage(None, device))
    if not first.doubted:
        return recorded
    for avoided, splits in (first.doubted, False), (set(), True):
        stage = Stage(None, device)
        stage.avoided, stage.splits = avoided, splits
        with suppress(Unrolled):
            return _attempt(function, sources, stage)
    return _attempt(function, sources, Stage(None, device))
