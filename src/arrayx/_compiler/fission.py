"""Takes slow rows that are not on a loop's recurrence out of its turns, so that vector loops do them for all at once.

The work falls into phases. The even ones are *lifted* steps, with a leading axis for the turns, and each odd one is a
loop, with some of the carried values. What passes from one phase to another is stacked. No result changes by a bit.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._compiler.control_steps import Body, Control, Passed, Sliced, reads, rename
from arrayx._compiler.machine.rows import can_inline
from arrayx._compiler.steps import Ref, Step, Value
from arrayx._ffi import new_form

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence

_LEAST_TURNS, _MOST_ELEMENTS = 48, 32  # a larger step fills its vectors within a turn
_BYTES_PER_ELEMENT = 96  # that may be stacked for each one that a slow row no longer computes alone
_BLOCK_BYTES, _LEAST_BLOCKS, _MOST_BYTES = 1 << 18, 16, 1 << 25


def _bytes(values: Iterable[Value]) -> int:
    return sum(value.form.size * value.form.dtype.itemsize for value in values)


def _is_slow(step: Step) -> bool:
    if (loop := step.loop) is None:
        return step.name == "philox_at"
    number = step.args[-1].value.number
    return not can_inline(loop.row, loop.common, number and number[0])


def _stack_of(value: Value, length: int) -> Value:
    whole = value.whole
    return Value(new_form(whole.dtype, (length, *whole.shape), (_bytes([value]), *whole.strides)), value.device)


class _Phases:
    def __init__(self, loop: Control) -> None:
        (self._body,), self._loop = loop.bodies, loop
        self._nexts = {inner: y for (_, inner), y in zip(self._body.passed, self._body.results, strict=False)}
        self._own, self._items = loop.own_values(self._body), {item for _, item in loop.sliced}
        self._reads = {step: [x for x in reads(step) if x in self._own] for step in self._body.steps}
        self.slow = self._off_the_recurrence([s for s in self._body.steps if self._can_lift(s) and _is_slow(s)])
        self._lifted = set(self.slow)
        self._phases: dict[Step | Value, int] = {}
        self.crossing: set[Value] = set()  # what needs a new stack
        if self.slow:
            self._lift_sources()
            self._earliest()
            self._delay()
            users: list[tuple[Step | Value, list[Value]]] = [
                *self._reads.items(),
                *[(x, [y]) for x, y in self._nexts.items()],
            ]
            self.crossing = {
                x for user, xs in users for x in xs if self._phases.get(x, self._phases[user]) != self._phases[user]
            }
            self.crossing |= {x for step in self._lifted for x in (*step.results, *self._reads[step])}
            self.crossing -= self._items

    @staticmethod
    def _can_lift(step: Step) -> bool:
        is_elementwise = step.kind == "map" and step.detail is None
        return (is_elementwise or step.name == "philox_at") and 0 < step.results[0].form.size <= _MOST_ELEMENTS

    def _off_the_recurrence(self, steps: list[Step]) -> list[Step]:
        """A set of carried values is an integer, with a bit for each."""
        needs = {inner: 1 << i for i, inner in enumerate(self._nexts)}
        feeds = dict[Value, int]()
        for step, operands in self._reads.items() if steps else ():
            needs.update(dict.fromkeys(step.results, _union(needs.get(x, 0) for x in operands)))
        for i, y in enumerate(self._nexts.values()):
            feeds[y] = feeds.get(y, 0) | 1 << i
        for step in reversed(self._body.steps) if steps else ():
            fed = _union(feeds.get(y, 0) for y in step.results)
            feeds.update((x, feeds.get(x, 0) | fed) for x in self._reads[step])
        earlier = [needs.get(y, 0) | 1 << i for i, y in enumerate(self._nexts.values())]
        for i in range(len(earlier)):  # Warshall's closure
            earlier = [each | earlier[i] if each >> i & 1 else each for each in earlier]
        return [
            step
            for step in steps
            if not feeds.get(y := step.results[0], 0)
            & _union(each for i, each in enumerate(earlier) if needs[y] >> i & 1)
        ]

    def _lift_sources(self) -> None:
        """Lift the quick steps between the slices and the slow ones too, which would otherwise need a loop."""
        ready, wanted = set(self._items), set[Value]()
        for step, operands in self._reads.items():
            if step in self._lifted or (self._can_lift(step) and ready.issuperset(operands)):
                ready.update(step.results)
        for step in reversed(self._body.steps):
            if step in self._lifted or (step.results and step.results[0] in ready and step.results[0] in wanted):
                self._lifted.add(step)
                wanted.update(self._reads[step])

    def _earliest(self) -> None:
        phases, carried = self._phases, dict.fromkeys(self._nexts, 1)
        while not phases or any(phases[inner] != phase for inner, phase in carried.items()):
            phases.update(carried.items())
            for step, operands in self._reads.items():
                phase = max([0, *[phases.get(x, 0) for x in operands]])
                phase = phase + phase % 2 if step in self._lifted else phase | 1
                phases.update(dict.fromkeys((step, *step.results), phase))
            carried = {inner: max(phases[inner], phases.get(y, 0) | 1) for inner, y in self._nexts.items()}

    def _delay(self) -> None:
        """A step whose operands are stacked anyway waits for its first user."""
        phases, free = self._phases, list[Step]()
        stacked = self._items | {x for step in self._lifted for x in (*step.results, *self._reads[step])}
        for step, operands in self._reads.items():
            if step not in self._lifted and stacked.issuperset(operands):
                stacked.update(step.results)
                free.append(step)
        needed, last = dict[Value, int](), max(phases.values()) | 1
        for inner, y in self._nexts.items():
            needed[y] = min(needed.get(y, last), phases[inner])
        for step in reversed(self._body.steps):
            if free and step is free[-1]:
                phase = min([needed[y] for y in free.pop().results if y in needed], default=phases[step])
                phases.update(dict.fromkeys((step, *step.results), phase))
            needed.update((x, min(needed.get(x, last), (phases[step] - 1) | 1)) for x in self._reads[step])

    def _lift(self, step: Step, wholes: Mapping[Value, Ref]) -> Step:
        def widened(ref: Ref) -> Ref:
            whole, added = wholes[ref.value], max(len(step.domain) - len(ref.shape), 0)
            kept = slice(max(len(ref.shape) - len(step.domain), 0) if step.kind == "map" else 0, None)
            shape, strides = (
                (length, *[1] * added, *ref.shape[kept]),
                (whole.strides[0], *[0] * added, *ref.strides[kept]),
            )
            return Ref(whole.value, whole.offset + ref.offset, shape, strides, ref.dtype)

        length, args = self._loop.length, list(step.args)
        args = [widened(arg) if type(arg) is Ref and arg.value in wholes else arg for arg in args]
        lifted = Step(step.kind, step.name, args, (length, *step.domain))
        lifted.loop, lifted.results = step.loop, [wholes[step.results[0]].value]
        return lifted

    def _part(self, phase: int, wholes: Mapping[Value, Ref], stacks: list[tuple[Value, Value]]) -> Control:
        loop, body, part = self._loop, self._body, Control("scan")
        part.length, part.reverse = loop.length, loop.reverse
        places = [i for i, (_, inner) in enumerate(body.passed) if self._phases[inner] == phase]
        steps = [step for step in body.steps if self._phases[step] == phase]
        results = [*[body.results[i] for i in places], *[y for y, _ in stacks]]
        given = [x for x in (*results, *[x for step in steps for x in self._reads[step]]) if x in self._own]
        names = {x: Value(x.form, x.device, part) for x in given if self._phases.get(x) != phase}
        for step in steps:
            rename(step, names)
        part.sliced = [Sliced(wholes[x], item) for x, item in names.items()]
        part.bodies = [Body([body.passed[i] for i in places], steps, [names.get(y, y) for y in results])]
        part.results = [*[loop.results[i] for i in places], *[stack for _, stack in stacks]]
        for _, inner in part.bodies[0].passed:
            inner.step = part
        part.list_reads()
        return part

    def steps(self) -> list[Step]:
        loop, body, count = self._loop, self._body, len(self._body.passed)
        stacks, others, made = dict[Value, Value](), list[tuple[Value, Value]](), list[Step]()
        for y, stack in zip(body.results[count:], loop.results[count:], strict=True):
            if y not in self._phases or stacks.setdefault(y, stack) is not stack:
                others.append((y, stack))
        for x in self._phases:
            if type(x) is Value and x in self.crossing and x not in stacks:
                stacks[x] = _stack_of(x, loop.length)
        wholes = {item: whole for whole, item in loop.sliced} | {x: stack.whole for x, stack in stacks.items()}
        for phase in range((last := max(self._phases.values()) | 1) + 1):
            if phase % 2 == 0:
                made += [self._lift(step, wholes) for step in body.steps if self._phases[step] == phase]
            elif phase in self._phases.values() or (phase == last and others):
                own = [each for each in stacks.items() if self._phases[each[0]] == phase]
                made.append(self._part(phase, wholes, own + others * (phase == last)))
        for step in made:
            for value in step.results:
                value.step = step
        return made


def _union(sets: Iterable[int]) -> int:
    bits = 0
    for each in sets:
        bits |= each
    return bits


def _in_blocks(loop: Control, turns: int) -> Control:
    """Shorten a loop to so many turns, and return the loop around it that does them all."""
    (body,), outer = loop.bodies, Control("scan")
    outer.length, outer.reverse, outer.results = loop.length // turns, loop.reverse, loop.results
    passed = [Passed(start, Value(inner.form, inner.device, outer)) for start, inner in body.passed]
    for place, (whole, item) in enumerate(loop.sliced):
        block = Value(new_form(whole.dtype, (turns, *whole.shape[1:]), whole.strides), item.device, outer)
        shape, strides = (outer.length, *block.whole.shape), (turns * whole.strides[0], *whole.strides)
        outer.sliced.append(Sliced(whole._replace(shape=shape, strides=strides), block))
        loop.sliced[place] = Sliced(block.whole, item)
    body.passed = [Passed(start, inner) for (_, start), (_, inner) in zip(passed, body.passed, strict=True)]
    loop.length, loop.results = turns, [Value(inner.form, inner.device) for _, inner in passed]
    loop.results += [_stack_of(y, turns) for y in body.results[len(passed) :]]
    outer.bodies = [Body(passed, [], loop.results)]
    for value in outer.results:
        value.step = outer
    return outer


def _split(loop: Control) -> list[Step]:
    phases, (body,) = _Phases(loop), loop.bodies
    stacked = body.results[len(body.passed) :]
    added = _bytes(phases.crossing.difference(stacked))
    if not phases.slow or added > _BYTES_PER_ELEMENT * sum(step.results[0].form.size for step in phases.slow):
        return [loop]
    if any(not x.form.size or min(x.whole.strides, default=0) < 0 for x in phases.crossing):
        return [loop]
    most = _BLOCK_BYTES // max(added, 1)
    is_long = loop.length > _LEAST_BLOCKS * most
    if is_long and (
        turns := next((n for n in range(most, max(most // 16, _LEAST_TURNS), -1) if loop.length % n == 0), 0)
    ):
        outer = _in_blocks(loop, turns)
        outer.bodies[0].steps = phases.steps()
        outer.list_reads()
        return [outer]
    in_use = _bytes([*stacked, *[item for _, item in loop.sliced]])
    return phases.steps() if added <= 4 * in_use or added * loop.length <= _MOST_BYTES else [loop]


def with_fission(steps: Sequence[Step]) -> list[Step]:
    made = list[Step]()
    for step in steps:
        if type(step) is Control:
            for body in step.bodies:
                body.steps = with_fission(body.steps)
            step.list_reads()
        made += _split(step) if type(step) is Control and step.length >= _LEAST_TURNS else [step]
    return made
