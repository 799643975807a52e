"""What a compiled function remembers of its loops and branches: what became of each, and those compiled alone."""

from __future__ import annotations

import ast
import math
from collections import Counter
from typing import TYPE_CHECKING, Any

from arrayx._rewriting.foresight import is_gathering
from arrayx._staging.scopes import own_nodes

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from arrayx._base.callers import Origin
    from arrayx._graph.hosts import Unrolled
    from arrayx._rewriting.eager import Alone
    from arrayx._rewriting.sites import Site

    # Takes a function, the names of its numbers that vary, and a record.
    Compile = Callable[[Callable[..., Any], frozenset[str], "Record"], Callable[..., Any]]

_MOST_LINES = 60
_KINDS = {ast.For: "loop", ast.While: "loop", ast.If: "branch"}


def _kind_of(node: ast.AST) -> str:
    return _KINDS.get(type(node)) or ("comprehension" if is_gathering(node) else "choice")


def _because(why: Unrolled, origin: Origin) -> str:
    file, line = why.origin
    place = "" if why.origin == origin else f" (line {line})" if file == origin[0] else f' (file "{file}", line {line})'
    return f"as it {why.reason}{place}"


class Record:
    def __init__(self, compile_alone: Compile) -> None:
        self.compile_alone = compile_alone
        self._notes: dict[tuple[Origin, str], str] = {}
        self._unrolled_within: set[Origin] = set()  # the statement that is being staged
        self._first_turns: dict[Site, float] = {}
        self._loose = Counter["Site"]()
        self.alone: dict[Site, Alone] = {}

    def has_varied(self, site: Site, turns: float) -> bool:
        """Return whether an earlier trace came to a loop with another count."""
        return self._first_turns.setdefault(site, turns) != turns

    def count_loose(self, site: Site, is_new: bool) -> int:
        """Return how many traces have come to a loop while lengths varied."""
        self._loose[site] += is_new
        return self._loose[site]

    # What `explain` says

    def note(self, site: Site, text: str) -> None:
        self._notes[site.origin, _kind_of(site.node)] = text

    def begin(self) -> None:
        self._unrolled_within.clear()

    def compiled(self, site: Site, how: str = "is compiled") -> None:
        for node in own_nodes([site.node]) if self._notes.get((site.origin, _kind_of(site.node))) != how else ():
            origin = site.origin[0], getattr(node, "lineno", 0)
            if type(node) in _KINDS and origin not in self._unrolled_within:
                self._notes[origin, _kind_of(node)] = f"is compiled with line {site.origin[1]}"
        self.note(site, how)

    def refused(self, site: Site, why: Unrolled, fate: str) -> None:
        self.note(site, f"{fate}, {_because(why, site.origin)}")

    def unrolled(self, site: Site, turns: float | None) -> None:
        if type(site.node) is ast.While:
            self.note(site, "is unrolled, as it is short and its test needs no values")
        elif turns is None or not math.isfinite(turns):
            self.note(site, "is unrolled, as it runs over Python's objects")
        else:
            self.note(site, f"is unrolled, as it has only {turns} turn{'s' * (turns != 1)}")

    def unrolled_within(self, loop: Origin, why: Unrolled | None) -> None:
        self._unrolled_within.add(loop)
        because = "as it is short, or runs over Python's objects" if why is None else _because(why, loop)
        self._notes[loop, "loop"] = f"is unrolled, {because}"

    def serial(self, loop: Origin, why: str) -> None:
        self._notes[loop, "prange"] = f"runs on one thread, as it {why}"

    def lines(self) -> Iterator[str]:
        latest = None
        for ((file, line), kind), text in sorted(self._notes.items())[:_MOST_LINES]:
            if file != latest:
                yield f'Loops and branches in file "{(latest := file)}":'
            yield f"  line {line}: the {kind} {text}"
        if len(self._notes) > _MOST_LINES:
            yield f"  and {len(self._notes) - _MOST_LINES} more"
