"""Which loops and branches of a trace are staged, and what becomes of those that are refused.

A short loop is unrolled, which lets its turns fuse. So is one that is refused, until that would take too long.
"""

from __future__ import annotations

import ast
import math
from collections import Counter
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.loading import loaded
from arrayx._base.sizes import is_symbol
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import holds_anywhere, is_batched
from arrayx._dispatch.modes import apart_from_modes
from arrayx._dispatch.stand_ins import ABSENT
from arrayx._graph.hosts import MOST_UNROLLED, Unrolled, current_host
from arrayx._operands.conversion import is_array
from arrayx._recording.stage import current_stage
from arrayx._rewriting.flags import place_in_result
from arrayx._rewriting.foresight import Foresight, as_loop, turns_of
from arrayx._rewriting.sites import Variables
from arrayx._staging.flows import Exit, Outcome

if TYPE_CHECKING:
    from types import FrameType

    from arrayx._base.typing import Array
    from arrayx._graph.hosts import Host
    from arrayx._graph.nodes import Node
    from arrayx._rewriting.records import Record
    from arrayx._rewriting.sites import Site

_SHORT, _SHORT_NEST = 16, 32  # the most turns that are unrolled by choice: of a loop, and with those within it
_FUSED, _FUSED_LARGE = (64, 600), (256, 2000)  # and the turns and ops of arithmetic: on middling and large arrays
_MIDDLING, _LARGE = 128, 1 << 15  # elements. Smaller arrays are as quick in a loop.
_MOST_CHOSEN = 256  # turns in all that are unrolled by choice, of loops that begin again
_MOST_REFUSALS = 2  # of one site, before it is offered no more
_MOST_REPEATS = 100  # times that a trace stages a site again
_MOST_PINS = 4  # traces in which a loop holds for one length of its arrays, before it is unrolled to hold for any
_PATIENCE = 4  # how many times more is unrolled, in all, of a function that must compile whole
_STAGING = 25  # what it costs to compile a loop, in turns that are unrolled
_PLAIN_TURN = 1 / 64  # and to unroll a turn that uses no arrays


class Policy:
    def __init__(self, record: Record, tracer: Host) -> None:
        self._record, self._tracer = record, tracer
        self._turns: dict[Site, float | None] = {}  # of each `for` as it last began, and of each `while` so far
        self._refusals: dict[Site, Unrolled] = {}  # for the loops that are running natively
        self._refused = Counter["Site"]()
        self._weights: dict[Site, float] = {}
        self.flags: dict[int, Node] = {}  # the truths that need no check, by their places in the result
        self._staged: set[Site] = set()
        self._loose: set[Site] = set()
        self._unrolled = self._chosen = self._repeats = 0.0

    @property
    def is_traced(self) -> bool:
        return self._tracer.gave_up is None

    def _host(self) -> Host | None:
        return current_host() if self.is_traced else None

    # Offers

    def _offer(self, site: Site, variables: Variables, head: Any = ABSENT, is_number: bool = False) -> Outcome | None:
        if self._refused[site] >= _MOST_REFUSALS:
            return None
        self._repeats += site in self._staged and current_stage() is None
        if self._repeats > (MOST_UNROLLED if self._tracer.is_strict else _MOST_REPEATS):
            self._refusals[site] = Unrolled("is reached too often from code that is unrolled", site.origin)
            self._give_up(site, "a loop or a branch that")
            return None
        node: Any = site.rest or site.node
        given = variables.function, node, variables.values, variables.cells, head
        self._record.begin()
        self._tracer.truths.clear()
        try:
            if site.rest is None:
                outcome: Outcome = loaded("regions").offer(*given)
            else:
                outcome = Outcome(
                    {}, Exit.RETURN, loaded("regions").offer_expression(*given, site.is_test, is_number=is_number)
                )
        except Unrolled as why:
            self._refused[site] += 1
            self._refusals[site] = Unrolled(why.reason, why.origin)
            self._record.refused(site, why, "is left to Python")
            return None
        variables.assign(outcome.assigned)
        self._staged.add(site)
        has_flag = len(self._tracer.truths) == 1 and site.rest is None and variables.are_outermost
        if has_flag and (place := place_in_result(variables.function, site.node, outcome)) is not None:
            self.flags[place] = self._tracer.truths[0]
        self._record.compiled(site)
        return outcome

    def _give_up(self, site: Site, what: str) -> None:
        if (host := self._host()) is not None:
            self._record.refused(site, why := self._refusals[site], "is left to Python")
            if (raised := host.give_up(f"has {what} {why.reason}", why.origin)) is not host.gave_up:
                raise raised

    # Branches

    def _is_dynamic(self, thing: Any) -> bool:
        if is_symbol(thing):
            return current_stage() is not None
        return is_array(thing) and not thing._is_hooked and bool(listeners.on_is_traced(thing))

    def _on_test(self, site: Site, frame: FrameType, test: Any, what: str) -> Outcome | None:
        """Offer what depends on a test, if that depends on values."""
        if self._host() is None or self._tracer.guards_branches:
            return None
        if not self._is_dynamic(test):
            found = self._tracer.condition_of(test)
            outcome = found and self._offer(site, Variables(frame), found[0], True)
            if found and outcome is None:
                found[1]()
                if site.outer is not None or type(site.node) is ast.While:  # where a guess would seldom hold
                    self._give_up(site, what)
            return outcome
        if is_array(test) and test.ndim and test.size != 1:
            return None
        if (outcome := self._offer(site, Variables(frame), test)) is None:
            self._give_up(site, what)
        return outcome

    def branch(self, site: Site, frame: FrameType, test: Any) -> Outcome | None:
        return self._on_test(site, frame, test, "a branch that")

    def among(self, site: Site, frame: FrameType, operands: tuple[Any, ...]) -> Outcome | None:
        """Offer `min`, `max` or a chain of comparisons."""
        if self._host() is None or self._tracer.guards_branches:
            return None
        items = [item for x in operands for item in (x if type(x) in (list, tuple) else (x,))]
        if not any(map(self._is_dynamic, items)):
            return None
        if (outcome := self._offer(site, Variables(frame), operands)) is None:
            self._give_up(site, "a choice that")
        return outcome

    def gather(self, site: Site, frame: FrameType) -> Outcome | None:
        """Offer a comprehension, or a call that folds a generator."""
        if self._host() is None or self._tracer.guards_branches:
            return None
        variables, loop = Variables(frame), as_loop(site.node)
        with self._tracer.quietly():
            sight = Foresight(variables.function, variables.values)
            is_wanted = apart_from_modes(_wants_gathering, site, sight, loop)
        return self._offer(site, variables, None) if is_wanted else None

    def negated(self, test: Any) -> Array | None:
        if self._host() is None or self._tracer.guards_branches:
            return None
        if is_array(test):
            return test == 0 if test.size == 1 and self._is_dynamic(test) else None
        found = self._tracer.condition_of(test)
        return found and ops.logical_not(found[0])

    def assured(self, test: Any) -> Any:
        """Return the truth of an assertion, which each call then checks."""
        negated = self.negated(test) if is_array(test) and not is_batched(test) else None
        return test if negated is None else not holds_anywhere(negated)

    # Loops

    def enter(self, site: Site, frame: FrameType) -> Outcome | None:
        is_for = type(site.node) is ast.For
        if self._refused[site] < _MOST_REFUSALS:
            self._refusals.pop(site, None)
        was_met, self._turns[site] = site in self._turns, None if is_for else 0
        if self._host() is None:
            return None
        variables = Variables(frame)
        with self._tracer.quietly():
            sight = Foresight(variables.function, variables.values, self._tracer.varies)
            is_wanted = apart_from_modes(self._wants_for if is_for else _wants_while, site, sight, was_met)
        return self._offer(site, variables) if is_wanted else None

    def _wants_for(self, site: Site, sight: Foresight, was_met: bool) -> bool:
        if (turns := sight.turns(site.node.iter)) is None:
            return site.may_leave and sight.needs_values(site.node, to_leave=True)
        self._turns[site] = turns
        if (not was_met and self._record.has_varied(site, turns)) or sight.branches_on_varying(site.node):
            return True
        is_pinning = self._tracer.has_loose_arrays and self._record.count_loose(site, not was_met) > _MOST_PINS
        if is_pinning and sight.all_turns(site.node) <= MOST_UNROLLED and not sight.needs_values(site.node):
            self._loose.add(site)
            return False
        return self._is_long(site, sight, turns, was_met)

    def _is_long(self, site: Site, sight: Foresight, turns: float, was_met: bool) -> bool:
        if turns > _SHORT and not _fuses(sight, site.node, turns):
            return True
        if turns and turns * sum(sight.inner_turns(site.node)) > _SHORT_NEST:
            return True
        if turns and (sight.needs_values(site.node) or (was_met and self._chosen > _MOST_CHOSEN and turns > 4)):
            return True
        self._chosen += turns * was_met
        return False

    def iterate(self, site: Site, frame: FrameType, iterable: Any) -> Outcome | None:
        """Learn what a `for` runs over, and offer it if that was not foreseen."""
        turns, was_foreseen = turns_of(iterable), self._turns[site] is not None
        if self._host() is None:
            return None
        if not was_foreseen and turns is not None and site not in self._refusals:
            variables = Variables(frame)
            with self._tracer.quietly():
                sight = Foresight(variables.function, variables.values)
                is_wanted = apart_from_modes(self._is_long, site, sight, turns, False)
            if is_wanted and (outcome := self._offer(site, variables, iterable)) is not None:
                return outcome
        count = self._turns[site] = self._turns[site] if turns is None else turns
        if site in self._refusals:
            self._unroll(site, frame, _SHORT if count is None or count == math.inf else count)
        elif site in self._loose:
            self._record.note(site, "is unrolled, as the lengths of its arrays keep changing")
        else:
            self._record.unrolled(site, count)
        return None

    def turn(self, site: Site, frame: FrameType, test: Any) -> Outcome | None:
        turns = self._turns[site] = (self._turns[site] or 0) + 1
        if (outcome := self._on_test(site, frame, test, "a loop whose body")) is not None or self._host() is None:
            return outcome
        if site in self._refusals:
            self._unroll(site, frame, 1)
        elif turns == _SHORT_NEST and type(test) in (bool, int) and test:
            return self._offer(site, Variables(frame), True)
        elif turns == 1:
            self._record.unrolled(site, None)
        return None

    def _unroll(self, site: Site, frame: FrameType, turns: float) -> None:
        """Pay for turns of a loop that was refused. If there are too many, the call goes on eagerly."""
        if not self.is_traced:
            return
        if site not in self._weights:
            variables = Variables(frame)
            sight = Foresight(variables.function, variables.values)
            with self._tracer.quietly():
                self._weights[site] = apart_from_modes(self._weight, site, sight)
        cost, repeats, outer = turns * self._weights[site], 1.0, site.outer
        while outer is not None:
            count = self._turns.get(outer) if type(outer.node) is ast.For else None
            repeats, outer = repeats * (count if count and math.isfinite(count) else 1), outer.outer
        self._unrolled += cost
        self._record.refused(site, self._refusals[site], "is unrolled")
        if max(self._unrolled / (_PATIENCE if self._tracer.is_strict else 1), cost * repeats) > MOST_UNROLLED:
            self._give_up(site, "a long loop whose body")

    def _weight(self, site: Site, sight: Foresight) -> float:
        """A function that must compile whole may take its time over the loops within this one."""
        if not sight.uses_arrays(site.node):
            return _PLAIN_TURN
        staging = 1 if self._tracer.is_strict else _STAGING
        return max(1, sum(turns if turns <= _SHORT_NEST else staging for turns in sight.inner_turns(site.node)))


def _fuses(sight: Foresight, loop: ast.For, turns: float) -> bool:
    """Return whether a loop has so few ops in all that one pass over its arrays is better."""
    if turns > _FUSED_LARGE[0] or (work := sight.work_of(loop)) is None or not sight.uses_arrays(loop):
        return False
    most_turns, most_ops = _FUSED_LARGE if work.elements >= _LARGE else _FUSED
    return not 0 < work.elements < _MIDDLING and turns <= most_turns and turns * work.ops <= most_ops


def _wants_gathering(site: Site, sight: Foresight, loop: ast.For) -> bool:
    """Only a fold can be a real loop."""
    is_long = type(site.node) is ast.Call and sight.all_turns(loop) > _SHORT_NEST and sight.uses_arrays(loop)
    return is_long or sight.needs_values(loop)


def _wants_while(site: Site, sight: Foresight, was_met: bool) -> bool:
    node = site.node
    return sight.branches_on_varying(node) or sight.needs_values(node) or sum(sight.inner_turns(node)) > _SHORT_NEST
