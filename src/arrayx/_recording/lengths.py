"""Lengths that vary by turn: those of slices, those that must agree, and those of a row's results."""

from __future__ import annotations

import itertools
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from arrayx._base.callers import walk_out
from arrayx._procedures.bounds import difference, interval
from arrayx._procedures.statements import Value, substituted
from arrayx._recording.numbers import Staged

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._procedures.statements import Operand
    from arrayx._procedures.writer import Writer
    from arrayx._recording.numbers import Numbers

    # Plans a row, given an integer for each length that varies. Returns the forms of its results.
    Plan = Callable[[dict[Value, int]], Sequence[Any]]

DISAGREE = "has lengths that do not agree"
_LONGEST_EXAMPLE, _FAR = 1 << 14, 1 << 50
_FIRST_TRIAL, _BETWEEN_TRIALS, _MOST_TIED = 1009, 210, 5
# These compare a length with 1 only to broadcast it or to leave it out, which is never needed of one that varies.
_BROADCASTING = frozenset(
    f"arrayx.{name}"
    for name in (
        "_numpy.einsum",
        "_rules.rule",
        "_standard.manipulation",
        "_transforms.cotangents",
        "_transforms.graph",
    )
)
_MISFITS = ValueError, IndexError


def _is_asked_to_broadcast() -> bool:
    frame = walk_out(lambda frame: frame.f_globals is globals())[-1]
    return frame.f_globals.get("__name__") in _BROADCASTING


class Length(Staged):
    """Where arrayx asks whether it equals another, the usual answer is yes, unless that is 0 or 1."""

    __slots__ = ()
    __hash__ = Staged.__hash__

    def _expecting(self, truth: Any, other: Any, if_equal: bool) -> Any:
        if not isinstance(truth, Staged):
            return truth
        if type(other) is int and other == 1 and _is_asked_to_broadcast():
            return not if_equal
        return self.ledger.wrap(truth.number, if_equal != (type(other) is int and other <= 1))

    def __eq__(self, other: object) -> Any:
        return self._expecting(super().__eq__(other), other, True)

    def __ne__(self, other: object) -> Any:
        return self._expecting(super().__ne__(other), other, False)


class Shape(tuple[Any, ...]):
    """For arrayx's own code. A plain tuple would compare its first lengths, even if the later ones surely differ."""

    __slots__ = ()
    __hash__ = tuple.__hash__

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, tuple) or len(self) != len(other):
            return False
        truths = [n == m for n, m in zip(self, other, strict=True)]
        return not any(truth is False for truth in truths) and all(truths)

    def __ne__(self, other: object) -> bool:
        return not self == other


def as_length(numbers: Numbers, n: Operand) -> Any:
    return Length(numbers, n, max(min(n.high, _LONGEST_EXAMPLE), n.low)) if type(n) is Value else n


def plain(n: Operand) -> Operand:
    return n.low if type(n) is Value and n.low == n.high else n


def narrowed(n: Operand, low: int, high: int) -> Operand:
    """State bounds that hold wherever a value is computed."""
    if type(n) is Value:
        n.low, n.high = max(n.low, low), min(n.high, high)
    return plain(n)


def are_same(x: Operand, y: Operand) -> bool:
    return x is y or difference(x, y) == (0, 0)


def agreed(writer: Writer, x: Operand, y: Operand) -> Operand:
    """Check that two lengths are equal, and return the better known."""
    if x is not y:
        writer.check(writer.compute("equal", x, y), DISAGREE)
    return y if type(x) is Value and type(y) is not Value else x


def is_at_most_one(n: Operand) -> bool:
    """Such as that of `x[i : i + 1]`, which is meant to be broadcast."""
    return type(n) is Value and n.high <= 1


def broadcast(writer: Writer, shapes: Sequence[Sequence[Operand]]) -> tuple[Operand, ...]:
    """Known lengths that differ are left for the core to refuse."""
    lengths: list[Operand] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, n in enumerate(shape, len(lengths) - len(shape)):
            if type(met := lengths[axis]) is int and met == 1:
                lengths[axis] = n
            elif is_at_most_one(met) != is_at_most_one(n) and n != 1:
                lengths[axis] = n if is_at_most_one(met) else met
            elif type(n) is Value or (type(met) is Value and n != 1):
                lengths[axis] = agreed(writer, met, n)
    return tuple(lengths)


def counted(writer: Writer, span: Operand, step: Operand) -> Operand:
    """Return how many positive steps begin within a span, which may be negative."""
    span = span if interval(span)[0] >= 0 else writer.compute("maximum", span, 0)
    if step == 1:
        return plain(span)
    return plain(writer.exact("floor_divide", writer.exact("add", span, writer.exact("subtract", step, 1)), step))


def _from_start(writer: Writer, bound: Operand, length: Operand, least: int) -> Operand:
    """Return a slice's bound, counted from the start of the axis. It may lie beyond the end."""
    bound = max(min(bound, _FAR), -_FAR) if type(bound) is int else bound
    bound = writer.compute("minimum", bound, length) if type(bound) is Value and bound.high >= _FAR else bound
    if interval(bound)[0] >= 0:
        return bound
    wrapped = writer.compute("maximum", writer.exact("add", bound, length), least)
    if interval(bound)[1] < 0:
        return wrapped
    return narrowed(writer.compute("where", writer.compute("less", bound, 0), wrapped, bound), least, 2**63)


def sliced(writer: Writer, start: Any, stop: Any, step: Operand, length: Operand) -> tuple[Operand, Operand]:
    """Return the first index and the count of Python's slice. A step that varies must be positive."""
    if Value not in map(type, (start, stop, step, length)):
        indices = range(length)[start:stop:step]
        return max(indices.start, 0), len(indices)
    if type(step) is Value or step > 0:
        first = 0 if start is None else _from_start(writer, start, length, 0)
        end = length if stop is None else _from_start(writer, stop, length, 0)
        low, high = (0, 0) if end is length else difference(end, length)
        span = writer.exact("subtract", end if high <= 0 else length, first)
        if low < 0 < high:
            span = writer.compute("minimum", writer.exact("subtract", end, first), span)
        return first, counted(writer, span, step)
    first = writer.exact("subtract", length, 1)
    first = first if start is None else writer.compute("minimum", _from_start(writer, start, length, -1), first)
    end = -1 if stop is None else _from_start(writer, stop, length, -1)
    return first, counted(writer, writer.exact("subtract", first, end), -step)


def _tried(plan: Plan, trial: dict[Value, int]) -> Sequence[Any] | None:
    with suppress(*_MISFITS):
        return plan(trial)
    return None


def _ties(plan: Plan, varying: list[Value], known: list[int]) -> dict[Value, Operand] | None:
    """Return what each length must equal, which is itself for as many as the row allows."""
    rare: dict[Any, Any] = {n: _FIRST_TRIAL + _BETWEEN_TRIALS * i for i, n in enumerate(varying)}
    for count in range(min(len(varying), _MOST_TIED) + 1):
        for tied in itertools.combinations(reversed(varying), count):
            free = [n for n in varying if n not in tied]
            for others in itertools.product([*free, *known], repeat=count):
                ties: dict[Any, Any] = {n: n for n in free} | dict(zip(tied, others, strict=True))
                if _tried(plan, {n: rare.get(other, other) for n, other in ties.items()}) is not None:
                    return ties
    return None


def planned(
    writer: Writer, plan: Plan, met: Sequence[Operand]
) -> tuple[Sequence[Any], list[list[Operand | None]]] | None:
    """Check what a row needs of the lengths that it meets. Return its results' forms, and the lengths that are certain.

    The row is planned with long, short and no lengths, to see where each turns up.
    """
    varying, same = list[Value](), dict[Value, Value]()
    for n in dict.fromkeys(n for n in met if type(n) is Value):
        same[n] = next((other for other in varying if are_same(n, other)), n)
        varying += [n] * (same[n] is n)
    known = sorted({n for n in met if type(n) is int}, reverse=True)
    if (ties := _ties(lambda trial: plan({n: trial[same[n]] for n in same}), varying, known)) is None:
        return None
    for n, other in ties.items():
        agreed(writer, n, other)
    free = [n for n in varying if ties[n] is n]

    def outcome(lengths: Sequence[int]) -> tuple[dict[Value, int], Sequence[Any] | None]:
        trial: dict[Any, Any] = dict(zip(free, lengths, strict=True))
        return trial, _tried(plan, {n: substituted(ties[same[n]], trial) for n in same})

    long = [_FIRST_TRIAL + _BETWEEN_TRIALS * varying.index(n) for n in free]
    outcomes = [outcome(long), outcome(range(len(free) + 1, 1, -1))]
    for i, n in enumerate(free):
        outcomes.append(outcome([*long[:i], 0, *long[i + 1 :]]))
        if outcomes[-1][1] is None:
            writer.check(writer.compute("greater", n, 0), "has an op on no elements that needs some")
            outcomes.append(outcome([*long[:i], 1, *long[i + 1 :]]))
    found = [(trial, forms) for trial, forms in outcomes if forms is not None]

    def length(result: int, axis: int) -> Operand | None:
        seen = [forms[result].shape[axis] for _, forms in found]
        guesses = [*free, seen[0]] if len(found) > len(free) or not free else free
        return next((n for n in guesses if seen == [trial.get(n, n) for trial, _ in found]), None)

    forms = found[0][1]
    return forms, [[length(i, axis) for axis in range(form.ndim)] for i, form in enumerate(forms)]
