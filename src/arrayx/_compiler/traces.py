"""The tracer of one call of a compiled function, which runs beside the observer of its Python.

The call is the real one. Whatever can fail is checked where it stands. When the function does what cannot be recorded,
all that was put off is done, and the rest of the call runs eagerly.
"""

from __future__ import annotations

import gc
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.sizes import with_examples
from arrayx._compiler.index_checks import is_in_bounds, run_on_zeros
from arrayx._compiler.numbers import NumberTracer
from arrayx._compiler.programs import run_part
from arrayx._compiler.tracked_inputs import TrackedInputs
from arrayx._dispatch.levels import concrete, is_batched, new_rank
from arrayx._dispatch.sharing import watch
from arrayx._ffi import hollow
from arrayx._graph import nodes
from arrayx._graph.buffers import key_of
from arrayx._graph.tracing import NeedsValue
from arrayx._observer.frames import Frames, users_line
from arrayx._observer.journal import Journal
from arrayx._observer.known import Doubt
from arrayx._observer.state import State
from arrayx._table import ROWS
from arrayx._transforms.graph import next_order
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from arrayx._base.callers import Origin
    from arrayx._base.typing import Array
    from arrayx._dispatch.levels import Level
    from arrayx._ffi import Saved
    from arrayx._graph.buffers import Buffer, Place
    from arrayx._observer.history import History
    from arrayx._rewriting.records import Record


_MOST_LATE_PINS = 3  # traces, each of which a call may start to run in vain
_MOST_GUESSES, _MOST_WRONG_GUESSES = 32, 8  # of numbers from arrays: in one trace, and such traces


class Refusal(BaseException):
    """Leaves a function that must compile whole, past its `except Exception`."""


def _relation(first: Array, second: Array) -> tuple[bool, int]:
    return first._storage == second._storage, first._offset - second._offset


class CallTracer(NumberTracer):
    def __init__(self, given: list[Any], history: History, is_strict: bool, loops: Record) -> None:
        """`given` is the function, its arguments and its keyword arguments. With `is_strict` it never gives up."""
        super().__init__(run_part)
        self.is_strict, self.refused, self.loops = is_strict, list[NeedsValue](), loops
        self.state = State(given, history, self, self._take_array)
        self.symbols.pins_early = history.late_pins >= _MOST_LATE_PINS
        self.symbols.guesses = _MOST_GUESSES if history.wrong_guesses < _MOST_WRONG_GUESSES else 0
        self.frames, self.tracked = Frames(self.state, self.doubt), TrackedInputs(self.state.guards)
        self.inputs: dict[Buffer, int] = {}  # each with its place among the guards' values
        self.handles: dict[Buffer, list[Array]] = {}  # the outside arrays that are all of an input
        self.failure: Origin | None = None  # where an op raised for its values
        self.borrowed: set[Buffer] = set()  # constants in the memory of an outside NumPy array
        self.is_speculating, self._unwatched = False, list["Saved"]()
        self.first_order, self._first_rank = next_order(), new_rank()
        self._was_probed = self._has_callbacks = self._pauses_collector = False

    @property
    def _sees_programs(self) -> bool:  # type: ignore[override]
        return self.gave_up is not None

    @property
    def is_repeatable(self) -> bool:
        """Whether a later call that passes the guards would do the same."""
        return self.frames.calls.is_repeatable

    @property
    def guards_branches(self) -> bool:  # type: ignore[override]
        return self._was_probed

    def _hold_for_this_call_alone(self) -> None:
        self.frames.calls.is_repeatable = False

    def run(self) -> Any:
        """Call the function. A collection would run finalizers, which would pass for part of it."""
        self._pauses_collector = gc.isenabled()
        gc.disable()
        with self:
            return self.frames.run()

    def _resume_collector(self) -> None:
        if self._pauses_collector:
            self._pauses_collector = False
            gc.enable()

    def close(self) -> None:
        """Its parts point to one another, and hold the call's arrays."""
        self.release_gradients()
        self.tracked.restore(is_for_use=False)
        self.pending.close()
        self.end_lengths()
        self.symbols.close()
        pauses_collector = self._pauses_collector
        for part in (self.state, self.frames, self):
            vars(part).clear()
        if pauses_collector:
            gc.enable()
        self.gave_up = NeedsValue("has ended", ("", 0))

    # Giving up

    def give_up(self, reason: str, origin: Origin | None = None) -> BaseException:
        need = NeedsValue(reason, origin or users_line())
        if self.is_strict or self.is_speculating:
            self.refused += [need] * (not self.is_speculating)
            return need if self.is_speculating else Refusal()
        self.finish_eagerly(need)
        return need

    def finish_eagerly(self, need: NeedsValue | None = None) -> None:
        if self.gave_up is None:
            self.frames.events.close()
            self._resume_collector()
            self.release_gradients()
            self.gave_up = need or NeedsValue("", ("", 0))
            self.end_lengths()
            self.pending.flush()
            self.release_draws()
            self.tracked.restore(is_for_use=True)
            for saved in self._unwatched:
                watch(saved, False)

    def doubt(self, reason: str, origin: Origin | None = None) -> None:
        if self.gave_up is None and (raised := self.give_up(reason, origin)) is not self.gave_up:
            raise raised

    def undo(self) -> None:
        """Take back the call's changes to Python's objects. It has written to no array from outside."""
        self.end_lengths()
        self.state.journal.undo()
        self.state.journal = Journal()
        self.tracked.restore(is_for_use=False)
        self.pending.fill_awaited()

    @contextmanager
    def speculating(self) -> Iterator[None]:
        """Record what may never run, and so must neither be computed nor make the trace give up."""
        before, self.is_speculating = self.is_speculating, True
        try:
            yield
        finally:
            self.is_speculating = before

    def _run_row(self, name: str, args: tuple[Any, ...]) -> Any:
        was_on = self.frames.events.suspend()
        try:
            return super()._run_row(name, args)
        finally:
            if was_on:
                self.frames.events.resume()

    def _around_walk(self, walk: Callable[[], Any]) -> Any:
        """Listening slows all Python, and is not needed for a graph that holds none of the user's."""
        was_on = not (self._has_callbacks or self.frames.uses.has_searched) and self.frames.events.suspend()
        try:
            return walk()
        finally:
            if was_on:
                self.frames.events.resume()

    def hear(self, method: Callable[..., Any], *details: Any) -> Any:
        was_on = self.frames.events.suspend()
        try:
            return super().hear(method, *details)
        except Doubt as doubt:
            self.doubt(str(doubt))
            return None
        finally:
            if was_on:
                self.frames.events.resume()

    # Inputs

    def _take_array(self, x: Array, place: int) -> None:
        """Make an input of an outside array that the function has come to."""
        if x._is_hooked or x._deleted or x.device is META:  # an op on it is never recorded
            return
        outer = place
        values, place = (x, place) if x._tracker is None else self.tracked.take(x, place)
        if values._storage in self._storages:  # which code that was not observed has kept
            self._hold_for_this_call_alone()
            return
        if (met := self._places.get(key_of(values))) is not None:
            self._require_relation(met, place)
            if self.is_loose(values):
                self.fix_lengths()
        elif self.has_pending_write(values):
            raise Doubt("reads memory that it wrote through another array")
        else:
            met = self.adopt(values, self.add(nodes.argument, (0,), {}, hollow(values), x.device), is_outside=True)
            self.inputs[met.buffer] = place
            self._take_lengths(x, met, {outer: None, place: None})
        if met.parent is None:
            self.handles.setdefault(met.buffer, []).append(x)

    def _require_relation(self, met: Place, place: int | None) -> None:
        """The trace takes two arrays with the same elements for one, so they must go on sharing them."""
        if (other := self.inputs.get(met.buffer)) is None or place is None:
            self._hold_for_this_call_alone()
        else:
            self.state.guards.require(_relation, place, other)

    def _coincide(self, met: Place, parent: Place) -> None:
        self._require_relation(met, self.inputs.get(parent.buffer))

    def _capture(self, x: Array) -> Place:
        """Code that was not observed has found this array, and a later call might find another."""
        self._hold_for_this_call_alone()
        if x._is_pending and x._storage not in self._storages:
            raise self.give_up("uses an array of another thread's trace")
        return super()._capture(x)

    def _overlapping(self, reason: str) -> BaseException:
        """No guard says which arrays overlap, so a later call may compile."""
        self._hold_for_this_call_alone()
        return self.give_up(reason)

    def has_pending_write(self, x: Array) -> bool:
        is_written = self._overlaps.is_written(x)
        if is_written:
            self._hold_for_this_call_alone()
        return is_written

    def has_effects(self) -> bool:
        return bool(self.pending.reserved) or any(buffer.is_written_outside for buffer in self.inputs)

    def _record(self, name: str, given: tuple[Any, ...]) -> Any:
        if name == "full" and given[1] in self.state.varying and given[3] is not META:
            form = ops.full(with_examples(given[0]), given[1], dtype=given[2], device=META)
            if (number := self.state.varying.as_scalar(given[1], form.dtype, given[3])) is not None:
                with self:
                    return ops.cast(ops.broadcast_to(number, given[0]), number.dtype, row_major=True)
        return super()._record(name, given)

    # What depends on values

    def _check(self, name: str, args: tuple[Any, ...], node: nodes.Node | None) -> None:
        if self.is_speculating or name == "cross_entropy_backward":
            return
        try:
            if node is not None and ROWS[name].fails_by == "values":
                self.pending.values_of([node])
            else:
                self._check_indices(name, args)
        except (IndexError, ValueError):
            self._note_failure()
            raise

    def _note_failure(self) -> None:
        self.failure = users_line()
        self._hold_for_this_call_alone()

    def _check_indices(self, name: str, args: tuple[Any, ...]) -> None:
        """Check a row whose second operand alone can make it fail. The others need not be computed."""
        indices = self._as_nodes(args[1])
        found = self.pending.values_of(indices if type(indices) is tuple else [indices])
        if not is_in_bounds(name, args, found):
            run_on_zeros(name, args, tuple(found) if type(indices) is tuple else found[0])

    def _decide(self, condition: nodes.Node) -> bool:
        if self.is_speculating:
            raise self.give_up("branches")
        return bool(self.pending.values_of([condition])[0])

    # Events

    def on_truth(self, x: Array) -> bool | None:
        """A library that asks whether arrays have a truth is told that they do. Its branches then become guards."""
        self._was_probed |= self.frames.is_probing
        if is_batched(x) or not self._was_probed or not self._is_dynamic(x):
            return None
        with self:
            condition = None if self.frames.is_probing else ops.any(concrete(x))
        return condition is None or self.on_branch(condition)

    def on_literal(self, x: Array, source: Any = None) -> None:
        if self.state.varying.is_late(source) and x.device.type == "cpu":
            self.state.varying.consumed.add(id(source))
            given = ((), self.state.varying.symbol_of(source)), {"dtype": x.dtype, "device": x.device}
            self.adopt(x, self.add(ops.full, *given, hollow(x), x.device))
            return
        if x.device is not META and self.state.varying.places:
            if self.state.varying.adopt_literal(source, x):
                return
            self.frames.calls.uses.use((source,))
        super().on_literal(x)

    def on_import(self, x: Array, source: Any) -> Array | None:
        """Memory that the function made is a constant, which another library may still read."""
        if source in self.state.varying:
            return self.state.varying.imported(source, x)
        self.frames.calls.uses.look(source)
        buffer = self.adopt(x, None).buffer
        buffer.is_exported = self.state.varying.is_numpy_shared = True
        if self.state.varying.is_part_of_pinned(source):
            self.borrowed.add(buffer)
        return None

    def on_saving(self, saved: Saved) -> bool:
        self._unwatched.append(saved)
        return True

    def on_base(self, x: Array) -> None:
        if self._is_from_outside(x):
            raise self.give_up("asks for the base of an array from outside")

    def on_export(self, x: Array) -> None:
        super().on_export(x)
        self.state.varying.is_numpy_shared = True

    def on_tracked_write(self, x: Array) -> None:
        if self.tracked.is_input(x):
            raise self.give_up("writes to a batch from outside")
        super().on_tracked_write(x)

    def on_callback(self) -> None:
        self._has_callbacks = True

    def on_hook(self, level: Level) -> None:
        self._has_callbacks = True
        if level.rank < self._first_rank:
            raise self.give_up("registers a hook for a later backward pass")

    def on_change(self, x: Array, what: str) -> None:
        if self.state.guards.is_outside(x):
            raise self.give_up(f"{what} an array from outside")

    def on_warning(self) -> None:
        raise self.give_up("makes arrayx warn")
