"""The loops of a call that runs eagerly. Each long one is compiled alone, as a function of the variables it uses."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

from arrayx._base.loading import loaded
from arrayx._dispatch.stand_ins import ABSENT
from arrayx._graph.hosts import Unrolled, current_host
from arrayx._operands.conversion import is_array
from arrayx._rewriting.foresight import Foresight, turns_of
from arrayx._rewriting.sites import Variables
from arrayx._staging.flows import Exit, Outcome
from arrayx._staging.scopes import bound_in, reads_in
from arrayx._staging.source import scope_of

if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

    from arrayx._rewriting.records import Record
    from arrayx._rewriting.sites import Site

_LONG, _HUGE = 32, 20_000  # turns, with those of the loops within
_MOST_COPIED = 2000  # elements for each turn, as a compiled loop works on copies of what it writes to
_MOST_REFUSALS = 2
_MOST_TRUSTED = 1024  # how many times a loop begins before its length is estimated again


class Alone:
    """What is known of one loop, across calls."""

    def __init__(self) -> None:
        self.compiled: Any = None
        self.names = frozenset[str]()
        self.refusals = 0
        self.is_worth, self.trusted = False, 0  # the latest estimate, and how many more times it will be used
        self.trust = 8  # how many times that was at first
        self.limit = 0  # the turns above which an estimate that it is not worth compiling no longer holds
        self.is_hidden = False  # its iterable does not show its length, so each call estimates that


def _stager(site: Site, record: Record) -> Callable[..., Any]:
    def loop(function: Any, /, *head: Any, **variables: Any) -> Any:
        """Return None unless it is traced and staged, having done nothing."""
        if (host := current_host()) is None or not host.observes:
            return None
        record.begin()
        try:
            assigned, way, value = loaded("regions").offer(function, site.node, variables, {}, *head)
        except Unrolled as why:
            if host.gave_up is None:  # or else it fails for these values alone
                record.alone[site].refusals += 1
                record.refused(site, why, "is left to Python")
                host.give_up(why.reason, why.origin)
            return None
        record.compiled(site, "is compiled alone, as the call runs eagerly")
        deleted = tuple(name for name, thing in assigned.items() if thing is ABSENT)
        return {name: thing for name, thing in assigned.items() if thing is not ABSENT}, deleted, way.value, value

    return loop


def _is_huge(site: Site, variables: Variables) -> bool:
    """Return whether a trace is quicker than Python, even for one run."""
    return Foresight(variables.function, variables.values).all_turns(site.node, _LONG) > _HUGE


class EagerLoops:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._turns: dict[Site, int] = {}  # for each loop that has begun, which for a `while` count up to its offer

    def enter(self, site: Site, frame: FrameType) -> Outcome | None:
        alone = self._record.alone.get(site) or self._record.alone.setdefault(site, Alone())
        if alone.refusals >= _MOST_REFUSALS:
            return None
        alone.trusted -= 1
        if alone.trusted < 0 or (alone.is_hidden and site not in self._turns):
            self._estimate(site, alone, Variables(frame), None)
        self._turns[site] = _LONG * alone.is_worth
        return self._run(site, alone, frame) if alone.is_worth else None

    def iterate(self, site: Site, frame: FrameType, iterable: Any) -> Outcome | None:
        """Offer a loop that turns out to be longer than was thought."""
        alone = self._record.alone.get(site)
        if alone is None or alone.is_worth or alone.refusals >= _MOST_REFUSALS:
            return None
        if (turns := turns_of(iterable)) is None:
            alone.is_hidden = alone.limit > 0
        if turns is None or turns <= alone.limit:
            return None
        if type(iterable) is range and 0 < turns < _LONG * alone.limit:  # a trace would hold for this range alone
            alone.trusted = 0
            return None
        self._estimate(site, alone, Variables(frame), turns)
        is_worth, alone.is_worth, alone.trusted = alone.is_worth, False, 0 if alone.is_worth else alone.trusted
        return self._run(site, alone, frame, iterable) if is_worth else None

    def turn(self, site: Site, frame: FrameType, test: Any) -> Outcome | None:
        if (turns := self._turns.get(site, _LONG)) >= _LONG:
            return None
        self._turns[site] = turns + 1
        if turns + 1 < _LONG or not (test is True or (is_array(test) and test.size == 1)):
            return None
        return self._run(site, self._record.alone[site], frame, test)

    def _estimate(self, site: Site, alone: Alone, variables: Variables, turns: float | None) -> None:
        sight, node = Foresight(variables.function, variables.values), site.node
        alone.trusted = alone.trust = min(2 * alone.trust, _MOST_TRUSTED)
        if type(node) is ast.While:
            alone.is_worth = sight.needs_values(node) or sum(sight.inner_turns(node)) > _LONG
        elif (turns := sight.turns(node.iter) if turns is None else turns) is None:
            alone.is_worth, alone.limit = False, 0
        else:
            needed = max(_LONG, sight.written_elements(node) / _MOST_COPIED)
            alone.limit = max(1, int(needed / max(1, sum(sight.inner_turns(node)))))
            alone.is_worth = turns > alone.limit
            if not alone.is_worth and alone.compiled is None:
                because = "is short" if turns <= _LONG else "writes to a small part of a large array"
                self._record.note(site, f"is left to Python, as it {because}")

    def _run(self, site: Site, alone: Alone, frame: FrameType, *head: Any) -> Outcome | None:
        variables = Variables(frame)
        if alone.compiled is None:
            self._prepare(site, alone, variables.function)
        given = {name: value for name, value in variables.values.items() if name in alone.names}
        if alone.compiled is None:
            return None
        made = alone.compiled(variables.function, *head, **given)
        if made is None and _is_huge(site, variables) and alone.compiled.forgive():
            made = alone.compiled(variables.function, *head, **given)
        if made is None:
            return None
        assigned, deleted, way, value = made
        variables.assign(assigned := assigned | dict.fromkeys(deleted, ABSENT))
        return Outcome(assigned, Exit(way), value)

    def _prepare(self, site: Site, alone: Alone, function: Any) -> None:
        """The numbers that the loops around it set are inputs from the first trace."""
        scope, node = scope_of(function), site.node
        assert scope is not None
        if not scope.shared.isdisjoint(bound_in(node)):
            alone.refusals = _MOST_REFUSALS
            self._record.note(site, "is left to Python, as it sets a variable that another function shares")
            return
        used = scope.names if site.may_return else reads_in(node) | bound_in(node)
        alone.names = (scope.before[node] & used).difference(function.__code__.co_freevars)
        outermost = site
        while outermost.outer is not None:
            outermost = outermost.outer
        varying = bound_in(outermost.node) if outermost is not site or type(node) is ast.While else frozenset()
        alone.compiled = self._record.compile_alone(_stager(site, self._record), varying, self._record)
