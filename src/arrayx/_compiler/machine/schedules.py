"""When each term of a tile is computed, and where it waits between two passes.

Even passes go down the rows, and compute what does not vary along them. Odd ones visit every element. The core's loops
are called between passes, on the whole tile. Each call, fold and store comes as early as it can, and all else as late.
"""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from arrayx._compiler.machine.terms import Term, Terms


class Buffer(NamedTuple):
    """The parts of complex numbers are kept apart, unless a loop of the core's meets them."""

    varies: bool
    size: int  # of an element
    number: int
    is_planar: bool


def is_odd(term: Term) -> bool:
    return term.varies or term.kind == "fold"


def _from(time: int, term: Term) -> int:
    return time + (time + is_odd(term)) % 2


class Schedule:
    def __init__(self, terms: Terms) -> None:
        live = {*terms.sinks, *terms.last_sinks}
        for term in reversed(terms.all.values()):
            if term in live:
                live.update(term.args)
        self.terms = [term for term in terms.all.values() if term in live and not term.is_source]
        ready: dict[Term, int] = {}
        for term in self.terms:
            time = 0
            for x in term.args:
                if x in ready and ready[x] > time:
                    time = ready[x]
            time = _from(time, term)
            if term.kind in ("call", "fold", "store", "total"):
                term.time = time
            ready[term] = time + (term.kind in ("call", "fold"))
        end = max(term.time for term in self.terms)
        for term in sorted(terms.last_sinks, key=is_odd, reverse=True):  # as an odd pass reads what does not vary too
            term.time = end = _from(end, term)

        waiting, joined = set["Term"](), set["Term"]()
        for term in reversed(self.terms):
            odd = is_odd(term)
            if term.kind == "call":
                joined.update((term, *term.args))
            for x in term.args:
                if not x.is_source:
                    if x.kind not in ("call", "fold"):
                        time = term.time - (x.varies != odd)
                        if not 0 <= x.time <= time:
                            x.time = time
                    if x.last < term.time:
                        x.last = term.time
            if term.last > term.time or term in joined:
                waiting.add(term)
        self.passes: dict[int, list[Term]] = defaultdict(list)
        for term in sorted(self.terms, key=set(terms.last_sinks).__contains__):
            self.passes[term.time].append(term)
        self.buffers: dict[tuple[bool, int], int] = defaultdict(int)  # how many there are of each sort
        self._house(waiting, joined)

    def _house(self, waiting: set[Term], joined: set[Term]) -> None:
        free: dict[tuple[bool, int], list[int]] = defaultdict(list)
        ending: dict[int, list[Buffer]] = defaultdict(list)
        for time in sorted(self.passes):
            for term in self.passes[time]:
                if term in waiting:
                    sort = term.varies, term.dtype.itemsize
                    number = free[sort].pop() if free[sort] else self.buffers[sort]
                    self.buffers[sort] = max(self.buffers[sort], number + 1)
                    term.buffer = Buffer(*sort, number, term.dtype.kind == "c" and term not in joined)
                    ending[term.last].append(term.buffer)
            for buffer in ending.pop(time, ()):
                free[buffer[:2]].append(buffer.number)

    @property
    def bytes_for_each_element(self) -> int:
        return sum(size * count for (varies, size), count in self.buffers.items() if varies)
