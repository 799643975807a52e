"""Work that waits, so that statements on the same grid share one nest of loops."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._compiler.procedures.lowering.nests import loop_order, run_sinks, squeezed
from arrayx._compiler.procedures.lowering.overlaps import are_apart, are_equal, can_fuse
from arrayx._compiler.procedures.lowering.terms import weight_of

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from arrayx._base.callers import Origin
    from arrayx._compiler.procedures.lowering.memory import Memory
    from arrayx._compiler.procedures.lowering.nests import Sink
    from arrayx._compiler.procedures.lowering.terms import Grid, Read
    from arrayx._procedures.statements import Value

_WAITING = 4  # groups. Each new sink is compared with all of them.
_HEAVIEST = 160  # beyond which a loop has too many addresses for the registers


class _Group:
    def __init__(self, grid: Grid, inner: list[int], origin: Origin | None) -> None:
        self.grid, self.inner, self.origin, self.weight = grid, inner, origin, 0
        self.sinks: list[Sink] = []
        self.takers: list[Callable[[Value], None]] = []  # of the folds

    def pairs(self, target: Read | None, touched: tuple[Read, ...]) -> Iterator[tuple[Read, Read]]:
        """Yield each of its accesses beside one of these, where either is a write."""
        for sink in self.sinks:
            if sink.target is not None:
                yield from ((sink.target, read) for read in touched)
            if target is not None:
                yield from ((read, target) for read in sink.touched)


class Groups:
    def __init__(self, w: Memory) -> None:
        self._w, self._waiting = w, list[_Group]()

    @property
    def has_work(self) -> bool:
        return bool(self._waiting)

    def is_to_write(self, x: Value) -> bool:
        targets = [sink.target for group in self._waiting for sink in group.sinks if sink.target]
        return any(self._w.may_share(x, target.base) for target in targets)

    def add(self, grid: Grid, sink: Sink, taker: Callable[[Value], None] | None = None) -> None:
        """The sink's own points must be independent. `taker` gets a fold's total, once that has been written."""
        w = self._w
        grid, sink = squeezed(w, grid, sink)
        inner, weight = loop_order(w, grid, sink.touched)[-1:], weight_of(sink.node) + 1
        chosen = None
        for group in reversed(self._waiting):
            pairs = list(group.pairs(sink.target, sink.touched))
            is_alike = len(grid) == len(group.grid) and all(map(are_equal, grid, group.grid)) and inner == group.inner
            if is_alike and group.weight + weight <= _HEAVIEST and all(can_fuse(w, a, b, grid) for a, b in pairs):
                chosen = group
            if chosen or not all(are_apart(w, a, group.grid, b, grid) for a, b in pairs):
                break
        if chosen is None:
            self.flush(_WAITING - 1)
            self._waiting.append(chosen := _Group(grid, inner, w.origin))
        chosen.sinks.append(sink)
        chosen.takers += [taker] if taker else []
        chosen.weight += weight

    def flush(self, left: int = 0) -> None:
        w, origin = self._w, self._w.origin
        while len(self._waiting) > left:
            group = self._waiting.pop(0)
            w.origin = group.origin
            for taker, total in zip(group.takers, run_sinks(w, group.grid, group.sinks), strict=True):
                taker(total)
        w.origin = origin

    def flush_for(self, target: Read | None, touched: tuple[Read, ...]) -> None:
        """Write the groups that must come before these accesses of single elements."""
        for left, group in enumerate(reversed(self._waiting)):
            if not all(are_apart(self._w, a, group.grid, b, ()) for a, b in group.pairs(target, touched)):
                self.flush(left)
                return
