"""Integers that only count. One that starts within 62 bits and moves by small steps takes decades to overflow."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

from arrayx._dtypes import int64
from arrayx._procedures.bounds import interval
from arrayx._procedures.statements import Value

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from arrayx._procedures.statements import Operand, Statement

_LARGEST, _LONGEST_STEP = 2**62, 4


def _is_within(x: Operand, most: int) -> bool:
    low, high = interval(x)
    return -most <= low and high <= most


def _counted(statement: Statement) -> Operand | None:
    """Return the operand of an exact sum or difference whose other one is a small step."""
    if statement.kind != "exact" or statement.name not in ("add", "subtract"):
        return None
    x, y = statement.args
    return x if _is_within(y, _LONGEST_STEP) else y if _is_within(x, _LONGEST_STEP) else None


def _origins(statement: Statement) -> Iterator[tuple[Value, Sequence[Operand]]]:
    """Yield each value that is no more than a step from one of some others, with those."""
    if statement.kind == "branch":
        for result, *yields in zip(statement.results, *[arm.yields for arm in statement.blocks], strict=True):
            yield result, yields
    elif statement.kind == "loop":
        (block,) = statement.blocks
        for place, result in enumerate(statement.results, 1):
            yield result, (param := block.params[place],)
            yield param, (statement.args[place + 2], block.yields[place])
    elif (x := _counted(statement)) is not None:
        yield statement.results[0], (x,)
    elif statement.kind == "row" and statement.name in ("where", "minimum", "maximum"):
        yield statement.results[0], statement.args[-2:]


def harmless_steps(statements: Sequence[Statement]) -> set[Statement]:
    """Return the exact sums and differences that only count. The statements include those within them."""
    followers, derived = defaultdict[object, list[Value]](list), set[Value]()
    for statement in statements:
        for value, origins in _origins(statement):
            if value.dtype is int64 and value.shape is None and not _is_within(value, _LARGEST):
                derived.add(value)
                for origin in origins:
                    followers[origin].append(value)
    large = [x for x in followers if x not in derived and not _is_within(x, _LARGEST)]
    while large:
        found = derived.intersection(followers[large.pop()])
        derived -= found
        large += found
    return {each for each in statements if each.kind == "exact" and each.results[0] in derived}
