"""What a compiled function remembers of its loops and branches: what became of each, and those compiled alone."""

from __future__ import annotations

import ast
import math
from collections import Counter
from typing import TYPE_CHECKING, Any

from arrayx._dispatch.stand_ins import ABSENT
from arrayx._graph.hosts import Unrolled, current_host
from arrayx._staging import regions
from arrayx._staging.expressions import scope_of
from arrayx._staging.flows import Exit
from arrayx._staging.regions import Outcome
from arrayx._staging.scopes import bound_in, own_nodes, reads_in

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from arrayx._base.callers import Origin
    from arrayx._rewriting.sites import Site, Variables

    # Takes a function, the names of its numbers that vary, and a record.
    Compile = Callable[[Callable[..., Any], frozenset[str], "Record"], Callable[..., Any]]

_MOST_REFUSALS, _MOST_LINES = 2, 60
_KINDS = {ast.For: "loop", ast.While: "loop", ast.If: "branch"}


def _kind_of(node: ast.AST) -> str:
    return _KINDS.get(type(node), "choice")


def _because(why: Unrolled, origin: Origin) -> str:
    file, line = why.origin
    place = "" if why.origin == origin else f" (line {line})" if file == origin[0] else f' (file "{file}", line {line})'
    return f"as it {why.reason}{place}"


class Record:
    def __init__(self, compile_alone: Compile) -> None:
        self._compile = compile_alone
        self._notes: dict[tuple[Origin, str], str] = {}
        self._unrolled_within: set[Origin] = set()  # the statement that is being staged
        self._first_turns: dict[Site, float] = {}
        self._facts: dict[Site, bool] = {}
        self._alone: dict[Site, tuple[Callable[..., Any], frozenset[str]] | None] = {}
        self._refusals, self._work = Counter["Site"](), Counter["Site"]()

    def has_varied(self, site: Site, turns: float) -> bool:
        """Return whether an earlier trace came to a loop with another count."""
        return self._first_turns.setdefault(site, turns) != turns

    def fact(self, site: Site, find: Callable[[Any], bool]) -> bool:
        if site not in self._facts:
            self._facts[site] = find(site.node)
        return self._facts[site]

    def count(self, site: Site, turns: float) -> int:
        self._work[site] += int(turns)
        return self._work[site]

    # What `explain` says

    def note(self, site: Site, text: str) -> None:
        self._notes[site.origin, _kind_of(site.node)] = text

    def begin(self, site: Site) -> None:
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

    # Loops of a call that runs eagerly

    def is_hopeless(self, site: Site) -> bool:
        return self._refusals[site] >= _MOST_REFUSALS

    def refuse(self, site: Site, why: Unrolled) -> None:
        self._refusals[site] += 1
        self.refused(site, why, "is left to Python")

    def run_alone(self, site: Site, variables: Variables, head: Any) -> Outcome | None:
        """Run a loop as a compiled function of its variables. Return None if nothing has happened."""
        if site not in self._alone:
            self._alone[site] = self._function_for(site, variables.function)
        if (found := self._alone[site]) is None:
            return None
        compiled, names = found
        given = {name: value for name, value in variables.values.items() if name in names}
        if (made := compiled(variables.function, *[head] * (head is not ABSENT), **given)) is None:
            return None
        assigned, deleted, way, value = made
        return Outcome(assigned | dict.fromkeys(deleted, ABSENT), Exit(way), value)

    def _function_for(self, site: Site, function: Any) -> tuple[Callable[..., Any], frozenset[str]] | None:
        scope, node = scope_of(function), site.node
        assert scope is not None
        if not scope.shared.isdisjoint(bound_in(node)):
            self._refusals[site] = _MOST_REFUSALS
            self.note(site, "is left to Python, as it sets a variable that another function shares")
            return None
        names = scope.before[node] & (scope.names if site.may_return else reads_in(node) | bound_in(node))
        outermost = site
        while outermost.outer is not None:
            outermost = outermost.outer

        def loop(function: Any, /, *head: Any, **variables: Any) -> Any:
            if (host := current_host()) is None or not host.observes:
                return None
            self.begin(site)
            try:
                assigned, way, value = regions.offer(function, node, variables, {}, *head)
            except Unrolled as why:
                if host.gave_up is None:  # or else it fails for these values alone
                    self.refuse(site, why)
                    host.give_up(why.reason, why.origin)
                return None
            self.compiled(site, "is compiled alone, as the call runs eagerly")
            deleted = tuple(name for name, thing in assigned.items() if thing is ABSENT)
            return {name: thing for name, thing in assigned.items() if thing is not ABSENT}, deleted, way.value, value

        varying = bound_in(outermost.node) if outermost is not site or type(node) is ast.While else frozenset()
        return self._compile(loop, varying, self), names - set(function.__code__.co_freevars)
