"""The routine for a survey's steps, with its loops and branches; see `native/programs/routines.c`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from arrayx._compiler.control_steps import Body, Control, all_within
from arrayx._compiler.machine import small_indexing, small_matrices, small_rows
from arrayx._compiler.machine.builder import I64, Builder, Held
from arrayx._compiler.machine.elements import Elements, member
from arrayx._compiler.machine.lanes import negation
from arrayx._compiler.steps import Step, Value
from arrayx._ffi import pause_address
from arrayx._table.codes import Outcome
from arrayx._table.machine import When

if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Mapping, Sequence

    from arrayx._base.typing import Array
    from arrayx._compiler.machine.routines import Emitter
    from arrayx._compiler.machine.surveys import Survey

_ROWS = {**small_rows.CALLS, **small_matrices.FACTORIZATIONS}
_ROWS |= {"matmul": small_matrices.product, "gather": small_indexing.gather}
_BETWEEN_PAUSES = 1 << 21  # instructions


def _parts(xs: Iterable[Held]) -> set[int]:
    return {part for x in xs for part in (x if type(x) is tuple else (x,))}


def _copies_for(survey: Survey, lanes: int) -> int:
    """Members side by side hide the waits of a short recurrence, and share the cost of a call."""
    steps = list(all_within(survey.steps))
    carried = [each.inner for step in steps if type(step) is Control for body in step.bodies for each in body.passed]
    held = sum(math.prod(member(x.whole.shape, survey.batch)) for x in carried)
    copies = 4 if any(step.loop and step.loop.cost > 16 for step in steps) or 0 < held <= 4 else 2 if held <= 12 else 1
    while copies > 1 and (2 * lanes * copies > survey.batch or copies * survey.work > 4096):
        copies //= 2
    return copies


class Writer:
    """Its routine stores the `stored` values, and takes the address of each of `pointers`."""

    def __init__(
        self, emitter: Emitter, survey: Survey, stored: Collection[Value], constants: Mapping[Value, Array]
    ) -> None:
        self._b = b = Builder(emitter)
        self._survey, self._stored, batch = survey, stored, survey.batch
        if batch:
            lanes = emitter.vector_bytes // 8
            b.set_lanes(lanes, _copies_for(survey, lanes), I64)
        self._e = e = Elements(b, batch, constants, survey.roots)
        self._stopped, self._fuel, width = b.new_label(), b.move_word(b.word(_BETWEEN_PAUSES)), b.lanes * b.copies
        self.chunks = -(-batch // width) or 1
        if batch:
            self._for_chunks(width)
        else:
            self._run(survey.steps)
        self.cost, self.pointers, self.can_give_up = self._cost, list(e.pointers), e.can_give_up
        b.leave(b.word(Outcome.DONE))
        for label, outcome in ((e.failure, Outcome.GAVE_UP), (self._stopped, Outcome.INTERRUPTED)):
            b.label(label)
            b.leave(b.word(outcome))
        self.routine = b.finish(" ".join(dict.fromkeys(step.name for step in all_within(survey.steps))))

    @property
    def _cost(self) -> int:
        return len(self._b.words) // 7 * self._b.copies + self._e.extra_cost

    def _for_chunks(self, width: int) -> None:
        """The last chunk overlaps the one before it, and stores the same values again."""
        b, e, last = self._b, self._e, self._survey.batch - width
        start, end = b.times(b.argument(1), width), b.times(b.argument(2), width)
        with b.loop(start, When.LESS, end, may_skip=False):
            e.first_member, fits = b.move_word(start), b.new_label()
            b.jump_if(start, When.LESS, b.word(last), fits)
            b.move_word(b.word(last), out=e.first_member)
            b.label(fits)
            self._run(self._survey.steps)
            b.plus(start, width, out=start)

    def _run(self, steps: Sequence[Step]) -> None:
        e = self._e
        for step in steps:
            e.spread_for(step.results[0].whole.shape if step.results else ())
            if type(step) is Control:
                (self._branch if step.name == "branch" else self._loop)(step)
            elif step.kind == "guard":
                (x,) = e.read(step.args[0])
                e.give_up_if(negation(e.b, x) if step.args[1] else x)
            elif step.base is not None:
                small_indexing.write(e, step, is_in_place=step.results[0] not in self._survey.held)
            else:
                compute = _ROWS[step.name] if step.kind == "call" else small_rows.fused_fold
                ys = (small_rows.mapped if step.kind == "map" else compute)(e, step)
                count = len(ys) // len(step.results)
                for place, value in enumerate(step.results):
                    e.define(value, ys[place * count : (place + 1) * count])
            for value in step.results:
                if value in self._stored:
                    e.store(value.whole, e.read(value.whole))

    def _read(self, value: Value) -> list[Held]:
        self._e.spread_for(value.whole.shape)
        return self._e.read(value.whole)

    def _variables(self, value: Value) -> list[Held]:
        return [self._b.variable(value.whole.dtype, x) for x in self._read(value)]

    def _assign(self, variables: Sequence[list[Held]], values: Sequence[Value]) -> None:
        """Set them as if all at once."""
        b, changing, moves = self._b, _parts(x for xs in variables for x in xs), []
        for xs, value in zip(variables, values, strict=True):
            for x, y in zip(xs, self._read(value), strict=True):
                if x != y:
                    moves.append((value.whole, x, b.variable(value.whole.dtype, y) if changing & _parts([y]) else y))
        for whole, x, y in moves:
            self._e.spread_for(whole.shape)
            b.assign(whole.dtype, x, y)

    def _load_invariants(self, loop: Control) -> None:
        outside = {ref.value for ref in loop.args}
        for step in all_within(loop.bodies[0].steps):
            for ref in small_rows.operands_of(step) if type(step) is not Control else ():
                if ref.value in outside and ref.value not in self._e.held:
                    self._e.spread_for(ref.shape)
                    self._e.read(ref)

    def _loop(self, loop: Control) -> None:
        b, e, (body,) = self._b, self._e, loop.bodies
        places = [place for place, (_, inner) in enumerate(body.passed) if inner in self._survey.held]
        variables = [self._variables(body.passed[place].outer) for place in places]
        for place, xs in zip(places, variables, strict=True):
            e.define(body.passed[place].inner, xs)
            e.define(loop.results[place], xs)
        self._load_invariants(loop)
        is_scan, step = loop.name == "scan", -1 if loop.reverse else 1
        first, end = (loop.length - 1, -1) if loop.reverse else (0, loop.length)
        turn, before = b.move_word(b.word(first)) if is_scan else b.to_word(variables[0][0]), self._cost
        with b.loop(turn, When.UNEQUAL, b.word(end), may_skip=not loop.length), e.scope():
            e.items.update((item, (whole, turn)) for whole, item in loop.sliced)
            self._run(body.steps)
            for stack, y in list(zip(loop.results, body.results, strict=True))[len(body.passed) :]:
                e.items[item := Value(y.form, y.device)] = stack.whole, turn
                e.store(item.whole._replace(strides=stack.whole.strides[1:]), self._read(y))
            self._assign(variables, [body.results[place] for place in places])
            cost = self._cost - before + 1
            if not is_scan or cost * loop.length > _BETWEEN_PAUSES:
                self._pause_after(cost)
            b.plus(turn, step, out=turn) if is_scan else b.move_word(b.to_word(variables[0][0]), out=turn)
        e.extra_cost += cost * max(loop.length - 1, 0)

    def _pause_after(self, cost: int) -> None:
        b, onwards = self._b, self._b.new_label()
        b.plus(self._fuel, -min(cost, _BETWEEN_PAUSES), out=self._fuel)
        b.jump_if(self._fuel, When.AT_LEAST, b.word(0), onwards)
        b.jump_if(b.call(pause_address()), When.UNEQUAL, b.word(Outcome.DONE), self._stopped)
        b.move_word(b.word(_BETWEEN_PAUSES), out=self._fuel)
        b.label(onwards)

    def _way(self, body: Body, places: Sequence[int], variables: list[list[Held]]) -> None:
        with self._e.scope():
            for outer, inner in body.passed:
                if inner in self._survey.held:
                    self._e.define(inner, self._read(outer))
            self._run(body.steps)
            if variables:
                self._assign(variables, [body.results[place] for place in places])
            else:
                variables += [self._variables(body.results[place]) for place in places]

    def _branch(self, branch: Control) -> None:
        assert branch.index is not None
        b, variables = self._b, list[list[Held]]()
        places = [place for place, value in enumerate(branch.results) if value in self._survey.held]
        index, end = b.to_word(self._e.read(branch.index)[0]), b.new_label()
        for number, body in enumerate(branch.bodies[:-1], 1):
            b.jump_if(index, When.AT_LEAST, b.word(number), others := b.new_label())
            self._way(body, places, variables)
            b.jump(end)
            b.label(others)
        self._way(branch.bodies[-1], places, variables)
        b.label(end)
        for place, xs in zip(places, variables, strict=True):
            self._e.define(branch.results[place], xs)
