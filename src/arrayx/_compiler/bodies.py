"""What the tracer of a compiled call does for the bodies of loops and branches."""

from __future__ import annotations

from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from arrayx._dispatch.modes import apart_from_modes
from arrayx._graph.hosts import MOST_UNROLLED, PLENTY, Host, Unrolled
from arrayx._graph.nodes import OtherBranch
from arrayx._graph.pending import is_from_signal
from arrayx._observer.frames import users_line
from arrayx._observer.journal import Journal
from arrayx._observer.known import Doubt
from arrayx._procedures.statements import Failed

if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CellType, CodeType, FunctionType

    from arrayx._base.callers import Origin
    from arrayx._base.typing import Array
    from arrayx._graph.tracing import NeedsValue
    from arrayx._observer.frames import Frames
    from arrayx._observer.state import State
    from arrayx._rewriting.records import Record
    from arrayx.random._stream import Stream


class _Closed(Journal):
    """A journal that can be read, and refuses changes before they are made."""

    def __init__(self, journal: Journal) -> None:
        vars(self).update(vars(journal))

    def store(self, *change: Any, **named: Any) -> None:
        raise Doubt("changes a Python object")

    append = rewrite = store


def _release(stream: Stream, name: str, clock: tuple[Array, Array, int] | None) -> None:
    if clock is not None:
        apart_from_modes(stream.release, clock[0], PLENTY, *clock[1:])


class BodyTracer(Host):
    observes = True
    has_failed = False  # a loop or a branch has, for the values of this call
    frames: Frames
    is_speculating: bool
    loops: Record
    refused: list[NeedsValue]
    state: State

    def finish_eagerly(self, need: NeedsValue | None = None) -> None:
        raise NotImplementedError

    def doubt(self, reason: str, origin: Origin | None = None) -> None:
        raise NotImplementedError

    def _hold_for_this_call_alone(self) -> None:
        raise NotImplementedError

    @contextmanager
    def watching(self) -> Iterator[None]:
        before = self.is_strict, self.state.journal, len(self.refused)
        self.is_strict, self.state.journal = True, _Closed(self.state.journal)
        try:
            yield
        finally:
            self.is_strict, self.state.journal, count = before
            refused, self.refused[count:] = self.refused[count:], []
            if refused:
                raise Unrolled(refused[0].reason, refused[0].origin) from None

    @contextmanager
    def quietly(self) -> Iterator[None]:
        was_on = self.suspend()
        try:
            yield
        finally:
            if was_on:
                self.resume()

    def suspend(self) -> bool:
        return self.frames.events.suspend()

    def resume(self) -> None:
        self.frames.events.resume()

    def is_outside(self, thing: object) -> bool:
        return self.state.guards.is_outside(thing)

    def kept(self) -> list[Any]:
        return [thing for _, _, things in self.state.journal.effects() for thing in things]

    def pin(self, thing: object) -> None:
        self.hear(self.state.varying.pin, thing)
        self.state.guards.pin(thing)

    def read(self, thing: object) -> None:
        self.hear(self.frames.uses.look, thing)

    def enter(self, function: FunctionType, code: CodeType) -> None:
        self.hear(self.frames.enter, function, code)

    def read_cell(self, cell: CellType) -> Any:
        return self.state.field(cell, "cell_contents")

    def check(self, first: int) -> None:
        wanted = [each for node, items, can_fail in self.recorded[first:] if can_fail for each in items or [node]]
        if self.is_speculating or not wanted:
            return
        try:
            with self.quietly():
                self.pending.values_of(wanted)
        except OtherBranch:
            raise Unrolled("has arrayx branch on values", users_line()) from None
        except Exception as failure:  # which the function must meet where it stands, after the earlier turns
            if is_from_signal(failure):
                raise
            self.abandon(first)
            self.has_failed = True
            self._hold_for_this_call_alone()
            self.finish_eagerly()
            what = (
                f"fails for these values ({failure})" if type(failure) is Failed else f"raises {type(failure).__name__}"
            )
            raise Unrolled(what, users_line()) from None

    def note_unrolling(self, why: Unrolled, turns: int) -> None:
        if turns > MOST_UNROLLED and not (self.is_strict or self.is_speculating) and self.gave_up is None:
            self.give_up(f"has a long loop whose body {why.reason}", why.origin)

    def note_unrolled(self, loop: Origin, why: Unrolled | None) -> None:
        self.loops.unrolled_within(loop, why)

    def note_serial(self, why: str, loop: Origin) -> None:
        self.loops.serial(loop, why)

    def _note_clock(self, stream: Stream) -> None:
        if id(stream) not in self._seeded:
            clock = self.clocks[stream]
            self.state.guards.constant(stream, "a generator")
            self.state.journal.store(
                stream, _release, stream, "position", None, (clock.start, clock.latest, clock.taken)
            )

    def release_draws(self) -> None:
        """Give back the draws that the trace's loops did not take."""
        for stream, clock in self.clocks.items():
            _release(stream, "position", (clock.start, clock.latest, clock.taken))
