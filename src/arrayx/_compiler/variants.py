"""The traces that a compiled function keeps, and whether it is worth making another."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._observer.history import History
from arrayx._transforms.tape import accumulation_lock

if TYPE_CHECKING:
    from collections.abc import Hashable

    from arrayx._base.callers import Origin
    from arrayx._compiler.replays import Replay
    from arrayx._graph.tracing import NeedsValue
    from arrayx._observer.guards import Guards

_MOST_VARIANTS = 64
_MOST_FAILURES = 7  # that lengthen the pause between traces
# The traces that one cause may bring about, if it is a value and if it is a layout. So many calls that need no trace
# earn one back, as a trace takes about that much longer than an eager call.
_ALLOWED, _ALLOWED_LAYOUTS, _CALLS_FOR_ONE = 16, 64, 64


class Cause(NamedTuple):
    """Why a call found no trace."""

    text: str
    origin: Origin | None = None
    is_layout: bool = False


_FIRST_CALL = Cause("no earlier trace holds for a later call")
_OTHER_CONTEXT = Cause("grad mode, a default or the running transforms changed")
_OTHER_VALUES = Cause("the values of arrays led another way")


class Variant:
    __slots__ = ("context", "holds", "layouts", "names", "need", "origins", "replay", "steps")

    def __init__(self, context: Hashable, guards: Guards, replay: Replay | None, need: NeedsValue | None) -> None:
        """Without a replay, such calls are made eagerly."""
        self.context, self.holds, self.replay, self.need = context, guards.finished(), replay, need
        self.steps, self.names, self.layouts, self.origins = guards.steps, guards.names, guards.layouts, guards.origins

    def cause_at(self, place: int) -> Cause:
        """Return what it means that the step for this value failed."""
        origin = next((origin for end, origin in self.origins if place < end), None)
        part = "the shape, dtype or layout of " if place in self.layouts else ""
        return Cause(f"{part}{self.names[place]} changed", origin, bool(part))


class Variants:
    def __init__(self) -> None:
        self.kept: tuple[Variant, ...] = ()  # the latest to be used is first
        self.hits, self.history = 0, History()
        self.log: deque[str] = deque(maxlen=_MOST_VARIANTS)
        self.was_eager = False  # the latest trace was given up
        self.warned: set[Any] = set()
        self._failures = self._rest = 0  # traces in a row whose loops failed, and calls that are to go without one
        self._debts: dict[str, tuple[float, int]] = {}  # each as it was after so many hits

    def put_first(self, variant: Variant) -> None:
        self.kept = (variant, *[other for other in self.kept if other is not variant])[:_MOST_VARIANTS]

    def run(
        self, context: Hashable, function: Any, args: Any, kwargs: Any, is_locked: bool = False
    ) -> tuple[Any] | Cause | None:
        """Return the result of a trace in a tuple, None if the call is known to be eager, or else why none would do.

        A branch that goes the other way leads to the trace that took that way.
        """
        known: list[bool] = []
        missed = None
        nearest, furthest, cause = None, 0, _OTHER_CONTEXT if self.kept else _FIRST_CALL
        for variant in self.kept:
            replay = variant.replay
            if variant.context != context or (known and (replay is None or replay.outcomes[: len(known)] != known)):
                continue
            if replay is not None and replay.accumulates and not is_locked:
                with accumulation_lock():
                    return self.run(context, function, args, kwargs, True)
            try:
                holds = variant.holds(values := [function, args, kwargs])
            except Exception:  # as a division by a number that is now 0 raises, which the function will meet itself
                holds = False
            if not holds:
                nearest, furthest = (variant, len(values)) if len(values) > furthest else (nearest, furthest)
                continue
            outcome = None if replay is None else replay(values)
            if replay is None or type(outcome) is tuple:
                self.hits += 1
                if self.kept[0] is not variant:
                    self.put_first(variant)
                return outcome
            if outcome is None:
                return _OTHER_VALUES
            if type(outcome) is str:
                missed = Cause(outcome, None, True)
                continue
            cause, known = _OTHER_VALUES, [*replay.outcomes[:outcome], not replay.outcomes[outcome]]
        if missed is not None and not known:
            return missed
        return cause if nearest is None or known else nearest.cause_at(furthest)

    def _debt(self, cause: Cause) -> float:
        debt, hits = self._debts.get(cause.text, (0, self.hits))
        return max(0, debt - (self.hits - hits) / _CALLS_FOR_ONE)

    def can_afford(self, cause: Cause) -> bool:
        return self._debt(cause) + 1 <= (_ALLOWED_LAYOUTS if cause.is_layout else _ALLOWED)

    def charge(self, cause: Cause, *, is_eager: bool) -> None:
        self.was_eager = is_eager
        self._debts[cause.text] = self._debt(cause) + 1, self.hits
        if cause is not _FIRST_CALL:
            self.note(f"It was traced again, as {cause.text}.")

    def count_failure(self, has_failed: bool) -> None:
        self._failures = min(self._failures + 1, _MOST_FAILURES) if has_failed else 0
        self._rest = 2**self._failures - 2

    def rests(self) -> bool:
        """Return whether a call should go without a trace, which would most likely fail again."""
        self._rest -= 1
        return self._rest >= 0

    def forgive(self) -> None:
        self._debts.clear()

    def note(self, line: str) -> None:
        if line not in self.log:
            self.log.append(line)
