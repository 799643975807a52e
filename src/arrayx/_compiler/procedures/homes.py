"""Where a procedure's own arrays live.

Each statement that makes one has a *home*, which serves it in every turn, and serves others before and after. Where
loops carry its arrays on to later turns, the home has a place more than they can hold at once. So nothing is counted or
freed while the code runs: an array has the number of its place as its *owner*, and a new one takes a place whose number
no carried array has.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from arrayx._procedures.aliasing import Aliasing, Roots
from arrayx._procedures.bounds import interval
from arrayx._procedures.statements import Value, values_in, walk

if TYPE_CHECKING:
    from arrayx._procedures.statements import Block, Statement

_MOST_IN_FRAME, _LEAST_IN_FRAME = 1024, 64  # bytes


class Home(NamedTuple):
    owner: int  # of its first place
    size: int  # of each place in the frame, or 0 if they are cells
    first: int  # the offset among the frame's places, or the cell
    rivals: tuple[Value, ...]  # the carried arrays that may be in it


@dataclass(slots=True)
class _Span:
    start: int
    end: int


def _may_be_new(x: Value) -> bool:
    """A `reshape` or a `bitcast` may be left to the core, and a view of a number needs memory."""
    if x.source is None or x.source.kind != "alias":
        return x.source is not None and x.source.kind == "row"
    return x.source.name in ("reshape", "bitcast") or x.source.args[0].shape is None


class _Memory(Aliasing):
    def roots(self, x: Value) -> Roots:
        return super().roots(x) | {x} if _may_be_new(x) else super().roots(x)


def _most_bytes(statement: Statement) -> int | None:
    """Return a bound on the size of an array that the code itself lays out, or None for one that the core makes."""
    itemsize = statement.results[0].dtype.itemsize
    if statement.kind == "alias":
        return 16 if statement.args[0].shape is None else None
    if statement.name != "empty":
        return None
    lengths = statement.args[0] if type(statement.args[0]) in (tuple, list) else statement.args[:1]
    return itemsize * math.prod(max(interval(length)[1], 1) for length in lengths)


class Homes:
    def __init__(self, block: Block, first_owner: int) -> None:
        self.of: dict[Value, Home] = {}
        self.cells = self.frame_bytes = 0
        self._memory, self._time = _Memory(block), 0
        viewed = [each.args[0] for each in walk(block) if each.kind == "alias" and each.name in ("reshape", "bitcast")]
        # Their layouts decide whether an alias is a view, and so must be those that the core gives them.
        self.as_laid_out = frozenset[Value]().union(*map(self._memory.roots, viewed))
        self._made: dict[Value, tuple[int, list[tuple[_Span, list[Value]]]]] = {}  # when, and within which loops
        self._uses: list[tuple[Value, int, list[_Span]]] = []
        self._survey(block, [])
        self._assign(first_owner)

    def _note(self, arg: object, loops: list[tuple[_Span, list[Value]]]) -> None:
        self._time += 1
        self._uses += [(x, self._time, [span for span, _ in loops]) for x in values_in(arg) if x.shape is not None]

    def _survey(self, block: Block, loops: list[tuple[_Span, list[Value]]]) -> None:
        for statement in block.statements:
            self._note(statement.args, loops)
            self._made.update({x: (self._time, loops) for x in statement.results if _may_be_new(x)})
            for inner in statement.blocks:
                span = _Span(self._time, self._time)
                carried = [x for x in inner.params if x.shape is not None]
                self._survey(inner, [*loops, (span, carried)] if statement.kind == "loop" else loops)
                span.end = self._time
        self._note(block.yields, loops)

    def _lives(self) -> dict[Value, _Span]:
        """An array that a later loop reads lasts through all its turns."""
        lives = {x: _Span(time, time) for x, (time, _) in self._made.items()}
        for x, time, loops in self._uses:
            for root in self._memory.roots(x) & lives.keys():
                end = next((loop.end for loop in loops if loop.start > self._made[root][0]), time)
                lives[root].end = max(lives[root].end, end)
        return lives

    def _assign(self, owner: int) -> None:
        lives, rivals = self._lives(), dict[Value, list[Value]]()
        for x, (_, loops) in self._made.items():
            for loop, carried in loops:
                if holders := [each for each in carried if x in self._memory.roots(each)]:
                    rivals.setdefault(x, []).extend(holders)
                    lives[x] = _Span(min(lives[x].start, loop.start), max(lives[x].end, loop.end))
        taken: dict[tuple[int, int], dict[Home, int]] = {}  # until when, for each magnitude and number of places
        for x, life in sorted(lives.items(), key=lambda pair: pair[1].start):
            assert x.source is not None
            most, count = _most_bytes(x.source), len(rivals.get(x, ())) + 1
            rounded = 0 if most is None else max(1 << (most - 1).bit_length(), _LEAST_IN_FRAME)
            alike = taken.setdefault((min(rounded, 1 << 32), count), {})
            home = next((home for home, end in alike.items() if end < life.start), None)
            if home is None:
                size = rounded if rounded <= _MOST_IN_FRAME else 0
                home, owner = Home(owner, size, self.frame_bytes if size else self.cells, ()), owner + count
                self.frame_bytes, self.cells = self.frame_bytes + size * count, self.cells + count * (not size)
            alike[home], self.of[x] = life.end, home._replace(rivals=tuple(rivals.get(x, ())))
