"""The power of a size, such as `abs(x)**2`, as one statement. `_transforms/kinks.py` says why its rule needs that."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._procedures.statements import Block, Statement
from arrayx._transforms.kinks import FOLLOWED, POWERS

if TYPE_CHECKING:
    from arrayx._derivatives.activity import Activity
    from arrayx._derivatives.timeline import Timeline
    from arrayx._procedures.statements import Value

_SCALINGS = ("multiply", "divide", "negative", "cast")
_SIZES = FOLLOWED.difference(_SCALINGS, ("square",))
_LONGEST = 5


def _from_size(x: Value, home: Block, marks: Activity, timeline: Timeline) -> list[Statement]:
    """Return the statements from a size to this multiple of it, or none."""
    chain = list[Statement]()
    while len(chain) < _LONGEST and (source := x.source) is not None and source.kind in ("row", "math"):
        if timeline.homes[source] is not home or source.is_cut:
            break
        chain.append(source)
        if source.name in _SIZES and (source.name != "pow" or source.args[1] == 0.5):
            return chain
        if source.name not in _SCALINGS or len(tracked := list(filter(marks, source.operands))) != 1:
            break
        x = tracked[0]
    return []


def with_its_size(statement: Statement, marks: Activity, timeline: Timeline) -> Statement:
    """Return a power of a size as a statement whose block computes both, and any other as it is."""
    if statement.name not in POWERS:
        return statement
    home, order = timeline.homes[statement], timeline.order
    chains = [_from_size(x, home, marks, timeline) for x in filter(marks, statement.operands)]
    if not all(chains) or len(chains) != 1 + (statement.name == "multiply"):
        return statement
    steps = [*sorted({each for chain in chains for each in chain}, key=order.__getitem__), statement]
    made = {each.results[0] for each in steps}
    leaves = dict.fromkeys([x for each in steps for x in each.operands if x not in made])
    read = [marks.roots(x) for x in (*leaves, *made) if x.shape is not None]
    if any(
        marks.roots(x) & roots for x in timeline.written_between(order[steps[0]], order[statement]) for roots in read
    ):
        return statement
    return Statement("row", statement.name, tuple(leaves), statement.results, (Block([], steps),), statement.origin)
