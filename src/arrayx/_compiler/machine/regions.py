"""Which steps on small arrays share a routine.

A step that fits waits in an open region until something outside that needs its result, and other steps go ahead.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from arrayx._compiler.control_steps import Control, Region, all_within, reads
from arrayx._compiler.machine.elements import member
from arrayx._compiler.machine.small_loops import Writer
from arrayx._compiler.machine.small_matrices import FACTORIZATIONS
from arrayx._compiler.machine.surveys import Survey
from arrayx._compiler.steps import Step, Value, lengths

if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Mapping, Sequence

    from arrayx._base.typing import Array
    from arrayx._compiler.machine.routines import Emitter

# In elements of one member. Within a loop, a routine saves the cost of its steps in each turn.
SMALL, SMALL_IN_LOOPS = 16, 64
_MIDDLING = 256  # for a whole loop, if the calls of the core would take longer still
_LEAST_BATCH = 4
_MOST_WORK = 1 << 13  # of a routine without loops, which runs each instruction once
_WORK_PER_STEP, _WORK_PER_CALL = 160, 1000  # that take as long as the start of a kernel, and of a row
_BY_MEMBER = frozenset(("stack", "concat", "matmul", "philox_at", *FACTORIZATIONS))


def _is_by_member(step: Step) -> bool:
    """Return whether the core would do little work on each of many short lines."""
    return (step.kind == "call" and step.name in _BY_MEMBER) or step.kind == "assign"


def _is_small(step: Step, limit: int, batch: int = 0) -> bool:
    refs = (*[value.whole for value in step.results[:1]], *step.refs())
    return all(math.prod(member(ref.shape, batch)) <= limit for ref in refs)


def _kernels(steps: Iterable[Step]) -> int:
    """Return how many kernels and calls some steps would take, at least."""
    return len({lengths(step.domain) if step.kind == "map" else step for step in steps})


def _batches(step: Step, emitter: Emitter) -> list[int]:
    """Return the lengths that could be a batch's."""
    least = max(emitter.vector_bytes // 8, _LEAST_BATCH)
    values = [y for body in step.bodies for y in body.results] if type(step) is Control else step.results[:1]
    return sorted({n for value in values for n in value.whole.shape if n >= least}, reverse=True)


def _promising_batches(steps: Sequence[Step], emitter: Emitter, limit: int) -> set[int]:
    pairs = [(step, n) for step in steps if _is_by_member(step) for n in _batches(step, emitter)[:1]]
    return {n for step, n in pairs if _is_small(step, limit, n)}


def may_have_regions(emitter: Emitter, steps: Sequence[Step]) -> bool:
    """A quick test for steps without loops, which spares most programs the search."""
    small = [step for step in steps if step.results and step.results[0].form.size <= SMALL]
    is_mixed = (
        _kernels(small) > 1 and _kernels(step for step in small if _is_small(step, SMALL) or step.name == "gather") > 1
    )
    return is_mixed or bool(_promising_batches(steps, emitter, SMALL))


def _pays(survey: Survey, is_in_loop: bool) -> bool:
    steps = survey.steps
    if any(type(step) is Control for step in steps):
        return True
    kernels = _kernels(steps)
    if survey.batch:
        return any(_is_by_member(step) and (step.kind == "call" or kernels > 2) for step in steps)
    return kernels > (not is_in_loop) and survey.work <= _WORK_PER_STEP * kernels + 4 * len(steps)


class _Grouping:
    """`order` has the steps that are left, and the surveys of the others."""

    def __init__(
        self, emitter: Emitter, steps: Sequence[Step], wanted: Collection[Value], is_in_loop: bool, left: set[Step]
    ) -> None:
        self.order: list[Step | Survey] = []
        self._open: dict[int, Survey] = {}  # by batch
        self._made: dict[Value, Survey] = {}
        self._read: dict[Value, set[Survey]] = {}
        self._emitter = emitter
        self._is_in_loop, self._limit = is_in_loop, SMALL_IN_LOOPS if is_in_loop else SMALL
        self._last_readers: dict[Value, Step | None] = {value: step for step in steps for value in reads(step)}
        self._last_readers |= dict.fromkeys(wanted)
        self._batches = _promising_batches(steps, emitter, self._limit)
        for step in steps:
            survey = None if step in left else self._survey_for(step)
            self._close(self._needed_by(step) - {survey})
            if survey is None:
                self.order.append(step)
                continue
            self._made.update(dict.fromkeys(step.results, survey))
            for value in reads(step):
                self._read.setdefault(value, set()).add(survey)
            if any(y not in survey.held and y not in survey.roots for y in step.results) or survey.work > _MOST_WORK:
                self._close({survey})  # as it has stacks, which are read from memory, or as it is full
        self._close(set(self._open.values()))

    def _needed_by(self, step: Step) -> set[Survey | None]:
        """A write waits for those who read the old values, which it would otherwise have to copy."""
        written = [each.outer for each in step.bodies[0].passed] if type(step) is Control else [step.base]
        readers = [survey for value in written if value for survey in self._read.get(value, ())]
        return {*readers, *[self._made.get(value) for value in reads(step)]}

    def _close(self, surveys: Collection[Survey | None]) -> None:
        for survey in [survey for survey in self._open.values() if survey in surveys]:
            self.order.append(self._open.pop(survey.batch))

    def _survey_for(self, step: Step) -> Survey | None:
        is_control = type(step) is Control
        batches = [n for n in _batches(step, self._emitter) if is_control or n in self._batches]
        if not (batches or is_control or step.base) and any(y.form.size > SMALL_IN_LOOPS for y in step.results):
            return None
        if batches and not is_control and _is_small(step, SMALL):
            batches = [n for n in batches if n in self._open]
        for batch in (*batches[:2], 0):
            survey = self._open.get(batch)

            def can_take(value: Value, survey: Survey | None = survey) -> bool:
                """Outside loops, a write to an argument is made in place only by a step of its own."""
                is_ours = survey is not None and self._made.get(value) is survey
                return (is_control or self._is_in_loop) and (not is_ours or self._last_readers[value] is step)

            if survey is not None and not is_control and survey.add(step, can_take):
                return survey
            if survey is not None and step.name == "branch" and self._is_in_loop and survey.add(step, can_take):
                return survey
            fresh = Survey(batch, SMALL_IN_LOOPS if is_control else self._limit)
            if fresh.add(step, lambda value: is_control or self._is_in_loop):
                return self._opened(fresh)
        if type(step) is Control and step.name != "branch" and (fresh := Survey(0, _MIDDLING)).add(step, bool):
            steps = list(all_within(step.bodies[0].steps))
            calls = sum(each.kind in ("call", "mutate") for each in steps)
            if fresh.work <= min(_WORK_PER_STEP * _kernels(steps) + _WORK_PER_CALL * calls, 2 * _MOST_WORK):
                return self._opened(fresh)
        return None

    def _opened(self, survey: Survey) -> Survey:
        self._close({self._open.get(survey.batch)})
        self._open[survey.batch] = survey
        return survey


def _region(emitter: Emitter, survey: Survey, needed: set[Value], constants: Mapping[Value, Array]) -> Region:
    made = [value for step in survey.steps for value in step.results]
    stored = {value for value in made if value in needed and value in survey.held}
    writer = Writer(emitter, survey, stored, constants)
    finals = {survey.roots[value]: value for value in made if value in survey.roots and value not in survey.stale}
    region = Region(survey.steps, survey.batch, writer.routine, writer.chunks, writer.cost, fails=writer.can_give_up)
    region.passed = [each._replace(inner=finals.get(each.inner, each.inner)) for each in survey.passed]
    region.pointers = [finals.get(value, value) for value in writer.pointers]
    region.results = [value for value in made if value in stored or not (value in survey.held or value in survey.roots)]
    region.results += [each.inner for each in region.passed]
    own = set(region.results)
    region.args = region.row_args = [
        *[value.whole for value in region.pointers if value not in own],
        *[each.outer.whole for each in region.passed],
    ]
    for value in region.results:
        value.step = region
    return region


def with_regions(
    emitter: Emitter,
    steps: Sequence[Step],
    wanted: Collection[Value],
    constants: Mapping[Value, Array],
    *,
    is_in_loop: bool = False,
) -> list[Step]:
    """Return the steps, of which each group that is better done by one routine has become a `Region`."""
    left = set[Step]()
    while True:
        order = _Grouping(emitter, steps, wanted, is_in_loop, left).order
        surveys = [each for each in order if isinstance(each, Survey)]
        if not (idle := [step for each in surveys if not _pays(each, is_in_loop) for step in each.steps]):
            break
        left.update(idle)
        if len(idle) == sum(len(each.steps) for each in surveys):
            order = [*steps]
            break
    homes = {value: each for each in order if isinstance(each, Survey) for s in each.steps for value in s.results}
    needed, made = set(wanted), list[Step]()
    for each in order:
        for step in each.steps if isinstance(each, Survey) else [each]:
            needed.update(value for value in reads(step) if homes.get(value, each) is not each)
    for each in order:
        made.append(_region(emitter, each, needed, constants) if isinstance(each, Survey) else each)
        if type(each) is Control:
            for body in each.bodies:
                repeats = is_in_loop or each.name != "branch"
                body.steps = with_regions(emitter, body.steps, body.results, constants, is_in_loop=repeats)
            each.list_reads()
    return made
