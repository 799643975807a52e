"""The loop that runs while a flag is true, and its rules."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._control.bodies import TRACKED, Body, row_major
from arrayx._control.branches import branched, selected
from arrayx._control.closures import derive, slot_of
from arrayx._control.operations import (
    Joint,
    Operation,
    Sums,
    chosen,
    run_batched,
    run_pushed,
    split,
    spread,
)
from arrayx._control.scans import settled
from arrayx._dispatch.modes import apart_from_modes
from arrayx._dtypes import float32, int64
from arrayx._graph import control, nodes
from arrayx._graph.nodes import Node
from arrayx._rules.zeros import unused_for

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from arrayx._base.typing import Array
    from arrayx._control.closures import Flat
    from arrayx._control.operations import Arrays, Pullback
    from arrayx._transforms.batch import Batch
    from arrayx._transforms.reverse import Reverse

# The reverse pass keeps as many states as fit in so many bytes, within these bounds.
_MOST_KEPT, _FEWEST_STATES, _MOST_STATES = 1 << 24, 32, 256


def repeated(function: Flat, carried: Arrays, fixed: Arrays, shared: frozenset[int], sources: list[Any]) -> Arrays:
    """Return the last values of a loop that a rule has made."""
    slots = [*map(slot_of, carried), *[slot_of(x, is_carried=False) for x in fixed]]
    (body,), extras = derive([function], slots, sources, [*carried, *fixed])
    return Repeat(body, shared)([*carried, *fixed, *extras])


class Repeat(Operation):
    """Its operands are the carried arrays, of which the first is the flag, and the fixed ones.

    The `shared` ones are the same for all members of a batch, and go on changing until the last member has finished.
    """

    __name__ = "repeat"

    def __init__(self, body: Body, shared: frozenset[int]) -> None:
        self._body, self._shared, self._count = body, shared, len(body.outputs)
        self.forms = [apart_from_modes(row_major, y._form) for y in body.outputs]
        self.devices = [y.device for y in body.outputs if y.device]
        self.can_fail, self.sources, self.summed = body.can_fail, body.sources, self._count

    def call(self, operands: tuple[Any, ...]) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return control.repeat, (self._body.graph, operands[: self._count], operands[self._count :])

    def _settled(self, marks: Sequence[int], is_batch: bool) -> list[int]:
        marks = settled(self._body, self._count, marks, is_batch)[0]
        if marks[0]:
            marks = [mark if i in self._shared or i >= self._count else TRACKED for i, mark in enumerate(marks)]
        return marks

    def flow(self, marks: Sequence[int], is_batch: bool) -> list[int]:
        return self._settled(marks, is_batch)[: self._count]

    def batched(self, level: Batch, operands: Arrays, marks: list[int]) -> Arrays:
        given, marks, count = marks, self._settled(marks, True), self._count
        triples = zip(operands, given, marks, strict=True)
        carried, fixed = split([level.members_of(x) if mark > was else x for x, was, mark in triples], count)
        if not marks[0]:

            def together(*arrays: Array) -> Arrays:
                return run_batched(self._body, level.size, level.mask, marks, marks[:count], arrays)

            return repeated(together, carried, fixed, self._shared, self.sources)

        def apart(*arrays: Array) -> Arrays:
            _, old, (flags,), fixed = split(arrays, 1, count - 1, 1)
            still, *new = run_batched(self._body, level.size, flags, marks, marks[:count], [flags, *old, *fixed])
            pairs = enumerate(zip(new, old, strict=True), 1)
            kept = [y if place in self._shared else selected(flags, y, x) for place, (y, x) in pairs]
            return [ops.any(still := still & flags), *kept, still]

        flags = carried[0] if level.mask is None else carried[0] & level.mask
        _, *last, flags = repeated(apart, [ops.any(flags), *carried[1:], flags], fixed, self._shared, self.sources)
        return [flags, *last]

    def pushed(self, operands: Arrays, tangents: Sequence[Array | None]) -> tuple[Arrays, Arrays]:
        marks, count = self._settled([TRACKED * (t is not None) for t in tangents], False), self._count
        changes = [unused_for(x) if t is None else t for x, t in chosen(zip(operands, tangents, strict=True), marks)]
        tracked = sum(map(bool, marks[:count]))

        def step(*arrays: Array) -> Arrays:
            carried, changes, fixed, others = split(arrays, count, tracked, len(marks) - count)
            outputs, found = run_pushed(self._body, marks[:count], carried + fixed, spread(changes + others, marks))
            return [*outputs, *found]

        carried, fixed = [*operands[:count], *changes[:tracked]], [*operands[count:], *changes[tracked:]]
        results = repeated(step, carried, fixed, self._shared, self.sources)
        return results[:count], results[count:]

    def _counting(self, body: Body) -> Repeat:
        """Return this loop over a body, with the number of its turns as the last carried value."""
        device = self.devices[0]
        form = apart_from_modes(lambda: ops.empty((), dtype=int64, device="meta"))
        turns = Node(nodes.argument, (0,), {}, form, device)
        inputs, more = (
            [*body.inputs[: self._count], turns, *body.inputs[self._count :]],
            Node(ops.add, (turns, 1), {}, form, device),
        )
        return Repeat(Body(inputs, [*body.nodes, more], [*body.outputs, more], body.cuts), self._shared | {self._count})

    def linearized(self, level: Reverse, operands: Arrays, marks: list[int]) -> tuple[Arrays, Arrays, Pullback]:
        given, marks, count = marks, self._settled(marks, False), self._count
        joint = Joint(level, self._body, marks, marks[:count], count, operands)
        backward, summed = joint.backward(), Sums(operands, marks, count)
        forward = joint.forward()
        zero = ops.zeros((), dtype=int64, device=self.devices[0])
        *results, turns = self._counting(forward)([*operands[:count], zero, *operands[count:], *joint.extras])

        def pullback(residuals: Arrays, cotangents: Arrays, starts: Mapping[int, Array]) -> Sequence[Array | None]:
            (turns,), first, fixed, extras = split(residuals, 1, count, len(marks) - count)
            parts = [*cotangents, *summed.first(starts)]
            walk = _Reversal(forward, backward, self._shared, fixed, extras)
            parts, totals = split(walk.run(turns, first, parts), len(cotangents))
            each = spread([*parts, *summed.last(totals)], marks)
            return [g if mark else None for g, mark in zip(each, given, strict=True)]

        return results, [turns, *operands, *joint.extras], pullback


def stride_for(gap: Array, free: Array) -> Array:
    """Return how many turns to go before keeping a state, with so many turns to the last one and so many free places.

    Strides that shrink with the places give two runs of each turn, for up to half the square of their number. Enough
    places are held back to halve the gap from then on, so a longer loop costs a logarithm.
    """
    spare = ops.maximum(free - ops.cast(ops.log2(ops.cast(gap, float32)), int64), 4)
    return ops.where(gap <= free, 1, ops.where(free == 1, gap, (2 * gap + spare - 1) // spare))


class _Reversal:
    """The way back through a loop whose length is a value. It stacks some states, and runs the turns between again.

    All members of a batch keep in step, as they did on the way forward, so they draw the same numbers again.
    """

    def __init__(self, body: Body, backward: Body, shared: frozenset[int], fixed: Arrays, extras: Arrays) -> None:
        self._body, self._backward, self._shared, self._fixed, self._extras = body, backward, shared, fixed, extras
        self._sources, self._count = [*body.sources, *backward.sources], len(body.outputs)

    def _repeated(self, function: Flat, *carried: Array) -> Arrays:
        return repeated(function, carried, (), frozenset(), self._sources)

    def run(self, turns: Array, first: Arrays, parts: Arrays) -> Arrays:
        size = max(1, sum(x.nbytes for x in first))
        self._room = min(max(_MOST_KEPT // size, _FEWEST_STATES), _MOST_STATES)
        top = ops.zeros((), dtype=int64, device=turns.device)
        stacks = [ops.empty((self._room, *x.shape), dtype=x.dtype, device=x.device) for x in (top, *first)]
        for stack, x in zip(stacks, (top, *first), strict=True):
            ops.assign(ops.subview(stack, (0, ...)), x)
        return self._repeated(self._back, turns > 0, turns - 1, top, *stacks, *parts)[4 + self._count :]

    def _back(self, _: Array, turn: Array, top: Array, *rest: Array) -> Arrays:
        """Pull the cotangents back through one turn. The first stack has the turn before which each state was kept."""
        stacks, parts = split(rest, 1 + self._count)
        is_short = ops.gather(stacks[0], (top,), 0) < turn
        _, top, *stacks = self._repeated(lambda _, *arrays: self._keep(turn, *arrays), is_short, top, *stacks)
        state = [ops.gather(stack, (top,), 0) for stack in stacks[1:]]
        functions: list[Flat] = [
            lambda *parts: parts,
            lambda *parts: self._backward.run([*state, *self._fixed, *parts, *self._extras]),
        ]
        return [turn > 0, turn - 1, top - 1, *stacks, *branched(state[0], functions, parts, {}, self._sources)]

    def _keep(self, turn: Array, top: Array, *stacks: Array) -> Arrays:
        """Push a state that is nearer to a turn."""
        place, *state = (ops.gather(stack, (top,), 0) for stack in stacks)
        stride = stride_for(turn - place, self._room - 1 - top)
        _, _, *state = self._repeated(self._advance, stride > 0, stride, *state)
        place, top = place + stride, top + 1
        for stack, x in zip(stacks, (place, *state), strict=True):
            ops.place(stack, (top,), 0, x)
        return [place < turn, top, *stacks]

    def _advance(self, _: Array, left: Array, *state: Array) -> Arrays:
        functions: list[Flat] = [
            lambda *state: state,
            lambda *state: self._body.run([*state, *self._fixed, *self._extras]),
        ]
        shared = {place: place for place in self._shared}
        return [left > 1, left - 1, *branched(state[0], functions, state, shared, self._sources)]
