"""What a tracer does for the loops and branches within its function: their nodes, and their draws.

How many draws a loop takes may depend on values. So from the first that draws, an array holds the stream's position.
The trace reserves more draws than any loop could take, and the rest are given back when the program has run.
"""

from __future__ import annotations

import operator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dispatch.levels import local
from arrayx._dispatch.stand_ins import ABSENT
from arrayx._dtypes import int64
from arrayx._ffi import active
from arrayx._graph import nodes
from arrayx._graph.tracing import Tracer
from arrayx._operands.conversion import asarray
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from types import CellType, CodeType, FunctionType

    from arrayx._base.callers import Origin
    from arrayx._base.typing import Array
    from arrayx._graph.nodes import Node
    from arrayx._graph.pending import RunFused
    from arrayx.devices import Device
    from arrayx.random._stream import Stream

PLENTY = 1 << 44  # draws
MOST_UNROLLED = 1000  # turns


class Unrolled(BaseException):
    """A body cannot be traced, so Python must run each turn. This passes the body's `except Exception`."""

    def __init__(self, reason: str, origin: Origin) -> None:
        super().__init__(reason)
        self.reason, self.origin = reason, origin


def position_form() -> Array:
    return ops.empty(3, dtype=int64, device=META)


@dataclass(slots=True)
class Clock:
    """A stream's position when the trace began to count, and its latest, since which some more draws were taken."""

    start: Array
    latest: Array
    taken: int = 0

    def after(self, count: int) -> Array:
        return self.latest + asarray([0, count, 0], dtype=int64, device=self.latest.device) if count else self.latest

    def now(self) -> Array:
        return self.after(self.taken)


class Host(Tracer):
    observes = False  # whether it knows which objects are outside, and stops any change to them
    has_late_numbers = False  # whether `late_number` can answer for values that differ between calls
    guards_branches = False  # whether it holds only for the outcomes of Python's branches on values
    has_loose_arrays = False  # whose lengths may differ between calls
    is_strict = False  # whether it never gives up

    def __init__(self, run_fused: RunFused | None = None) -> None:
        super().__init__(run_fused)
        self.clocks: dict[Stream, Clock] = {}
        self.recorded: list[tuple[Node, list[Node], bool]] = []  # each op, its results, and whether it can fail
        self.truths: list[Node] = []  # those that `late_number` has given, and so checks

    def record_op(
        self, op: Any, args: Any, forms: Sequence[Array], devices: Sequence[Device], can_fail: bool = False
    ) -> tuple[Array, ...]:
        node = self.add(op, self._as_nodes(args), {}, tuple(forms), devices[0] if devices else None)
        items = [self.add(operator.getitem, (node, i), {}, y, devices[i]) for i, y in enumerate(forms)]
        self.recorded.append((node, items, can_fail))
        return tuple(map(self.result, items))

    def abandon(self, first: int) -> None:
        """Take back what was recorded from some place on, so that nothing can run it."""
        for node, items, _ in self.recorded[first:]:
            self.nodes.remove(node)
            for item in items:
                item.op, item.args, item.kwargs = ops.zeros, (item.shape,), {"dtype": item.dtype, "device": item.device}
        del self.recorded[first:]

    def known(self, x: Array) -> Array | None:
        """Return an array with the values of an untracked one, if they are the same in every call."""
        return x if self.place_of(x).buffer.is_known else None

    def is_exported(self, x: Array) -> bool:
        return self.place_of(x).buffer.is_exported

    # Draws

    def position_of(self, stream: Stream, device: Device) -> Array:
        if stream not in self.clocks:
            self._start_clock(stream, device)
        position = self.clocks[stream].now()
        return position if position.device is device else ops.transfer(position, device)

    def _start_clock(self, stream: Stream, device: Device) -> None:
        reserved = nodes.reserve(stream, PLENTY)
        if id(stream) in self._seeded:
            start = nodes.position(reserved, device)
        else:
            reservation = next(reversed(self.pending.reserved))
            start = self.result(self.add(nodes.position, (reservation, device), {}, position_form(), device))
        self.clocks[stream] = Clock(start, start)
        self._note_clock(stream)

    def move(self, stream: Stream, position: Array) -> None:
        self.clocks[stream].latest, self.clocks[stream].taken = position, 0
        self._note_clock(stream)

    def _note_clock(self, stream: Stream) -> None:
        """Learn that a stream's position has changed."""

    def _outer_member(self, device: Device) -> Array:
        return ops.zeros(3, dtype=int64, device=device)

    def member(self, device: Device) -> Array:
        """Return what each member of the running `vmap`s adds to a position."""
        member = self._outer_member(device)
        for level in local.state.batches:
            places = ops.arange(level.size, device=device)[:, None] * asarray([0, 0, 1], device=device)
            member = member * level.size + level.track(places, owned=True)
        return member

    def on_take(self, stream: Stream, count: int) -> int | None:
        if (clock := self.clocks.get(stream)) is None:
            return None
        clock.taken += count
        self._note_clock(stream)
        return clock.taken - count

    def on_position(self, stream: Stream, number: int, device: Device) -> Array | None:
        if (clock := self.clocks.get(stream)) is None:
            return None
        with self:
            position = clock.after(number)
            return (position if position.device is device else ops.transfer(position, device)) + self.member(device)

    def on_generator_state(self, stream: Stream) -> None:
        if stream in self.clocks:
            raise self.give_up("uses the state of a random generator")
        super().on_generator_state(stream)

    # What a subclass that observes Python, and runs the call itself, adds

    def watching(self) -> AbstractContextManager[None]:
        """Raise `Unrolled` before Python changes an outside object, or does what cannot be recorded."""
        return nullcontext()

    def quietly(self) -> AbstractContextManager[None]:
        """Run none of the user's code."""
        return nullcontext()

    def suspend(self) -> bool:
        """Stop observing, and return whether `resume` must follow."""
        return False

    def resume(self) -> None: ...

    def is_outside(self, thing: object) -> bool:
        return False

    def kept(self) -> list[Any]:
        """Return what the function has put in outside objects."""
        return []

    def pin(self, thing: object) -> None:
        """Have the trace hold only for this number, or this very outside object."""

    def read(self, thing: object) -> None:
        """Guard the items of a container, for code that is not observed."""

    def enter(self, function: FunctionType, code: CodeType) -> None:
        """Learn that some code is about to run as a piece of a function."""

    def late_number(self, x: Array) -> Any:
        """Return the Python number in a 0-d array, which later calls compute afresh."""
        return ops.item(x)

    def varying_input(self, number: Any) -> Array | None:
        """Return a scalar for a Python number that differs between calls, or None if the trace holds for it alone."""
        self.pin(number)
        return None

    def varies(self, thing: object) -> bool:
        """Return whether it is a Python number that differs between calls."""
        return False

    def condition_of(self, test: Any) -> tuple[Array, Callable[[], None]] | None:
        """Return a scalar for a number or a truth that Python has just computed from elements of arrays.

        The trace then holds for either outcome, unless the function that comes with it is called.
        """
        return None

    def read_cell(self, cell: CellType) -> Any:
        """Return what a cell holds, or ABSENT, for code that is not observed."""
        try:
            return cell.cell_contents
        except ValueError:
            return ABSENT

    def check(self, first: int) -> None:
        """Raise `Unrolled` if what was recorded from some place on would fail for its values."""

    def note_unrolling(self, why: Unrolled, turns: int) -> None: ...

    def note_unrolled(self, loop: Origin, why: Unrolled | None) -> None:
        """Learn that a loop within a staged statement is unrolled. It has no `why` if that is the better way."""

    def note_serial(self, why: str, loop: Origin) -> None:
        """Learn why a `prange` runs on one thread."""


def current_host() -> Host | None:
    """Return the tracer that gets this thread's ops, unless another mode must see them first."""
    modes = active.modes
    return modes[-1] if modes and isinstance(modes[-1], Host) and modes[-1].gave_up is None else None
