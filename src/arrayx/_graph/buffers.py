"""The memory that a trace knows: each storage, the views of it, and which arrays from outside overlap."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from arrayx._ffi import extent, hollow, separate

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx._graph.nodes import Node, Views


def key_of(x: Array) -> tuple[Any, ...]:
    return x._storage, x._offset, x.shape, x._strides, x.dtype.name


class Buffer:
    """One storage, or for an array from outside the trace, its part of one."""

    __slots__ = ("first", "is_exported", "is_known", "node", "root", "views")

    def __init__(self, root: Array, node: Node | None, is_outside: bool = False) -> None:
        self.root, self.node = separate(root, False), node
        self.first = node if is_outside else None
        self.is_known, self.is_exported = node is None, False  # whether its memory holds its values
        self.views: dict[Place, Node] = {}  # of its present value

    @property
    def is_written_outside(self) -> bool:
        return self.first is not None and self.node is not self.first

    @property
    def is_awaited(self) -> bool:
        """Whether it is the trace's own, lacks its values, and is still held by something else."""
        return self.first is None and not self.is_known and self.root._sharers > 1


class Place:
    """A buffer's root, or a view of another place."""

    __slots__ = ("buffer", "form", "parent", "step")

    def __init__(self, buffer: Buffer, x: Array, parent: Place | None = None, step: Any = None) -> None:
        self.buffer, self.form, self.parent, self.step = buffer, hollow(x), parent, step

    @property
    def views(self) -> Views:
        steps, place = [], self
        while place.parent is not None:
            steps.append(place.step)
            place = place.parent
        return tuple(reversed(steps))


@dataclass(slots=True)
class _Run:
    low: int
    high: int
    only: Buffer | None  # None if several buffers overlap in it


class Overlaps:
    """The address ranges that buffers from outside cover, in order. A buffer that overlaps another is never written."""

    def __init__(self) -> None:
        self._runs: list[_Run] = []

    def _meeting(self, x: Array) -> slice:
        low, high = extent(x) if x.size else (0, 0)
        first = bisect_right(self._runs, low, key=attrgetter("high"))
        return slice(first, bisect_left(self._runs, high, first, key=attrgetter("low")))

    def add(self, buffer: Buffer) -> None:
        if buffer.root.size:
            (low, high), met = extent(buffer.root), self._runs[where := self._meeting(buffer.root)]
            low, high = min([low, *[run.low for run in met[:1]]]), max([high, *[run.high for run in met[-1:]]])
            self._runs[where] = [_Run(low, high, None if met else buffer)]

    def is_shared(self, buffer: Buffer) -> bool:
        return any(run.only is not buffer for run in self._runs[self._meeting(buffer.root)])

    def is_written(self, x: Array) -> bool:
        return any(run.only is not None and run.only.is_written_outside for run in self._runs[self._meeting(x)])
